/* The PostgreSQL server of a test that runs under tests/support/postgres.py.
 *
 * Each call fails the running test if it cannot do its work. */
#ifndef RELIVE_TESTS_POSTGRES_H
#define RELIVE_TESTS_POSTGRES_H

#include "tests/support/support.h"

/* So long that no load on the machine lets a lease pass. */
enum {
    TEST_LONG_LEASE_MS = 60000
};

struct test_database {
    char schema[64];
    char url[600];
};

/* Whether the test has a server. */
bool test_postgres_is_there(void);
/* Names a store that does not exist yet. */
void test_database_create(struct test_database *database, unsigned lease_ms);
void test_database_remove(const struct test_database *database);
/* Runs statements with the store's schema as the search path. It returns the first value of the
 * last one's first row as a number, with 1 for true, and 0 if there is none. */
int64_t test_database_sql(const struct test_database *database, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* Runs them again and again until they give other than 0. */
void test_database_await(const struct test_database *database, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* As `pg_ctl stop -m immediate`. */
void test_postgres_stop(void);
/* Returns once the server takes connections. */
void test_postgres_start(void);

#endif
