/* The PostgreSQL server of a test. */
#include "tests/support/postgres.h"

#include <libpq-fe.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    PATIENCE_SECONDS = 180,
    STATEMENT_BYTES = 4096
};

static const char *setting(const char *name)
{
    const char *value = getenv(name);
    if (!value)
        fail_msg("%s is not set: run this under tests/support/postgres.py", name);
    assert_non_null(value);
    return value;
}

bool test_postgres_is_there(void)
{
    return getenv("RELIVE_TEST_POSTGRES") != NULL;
}

void test_database_create(struct test_database *database, unsigned lease_ms)
{
    static atomic_uint count;
    snprintf(database->schema, sizeof database->schema, "test_%d_%u", (int)getpid(),
             atomic_fetch_add(&count, 1));
    snprintf(database->url, sizeof database->url, "%s&relive_schema=%s&relive_lease_ms=%u",
             setting("RELIVE_TEST_POSTGRES"), database->schema, lease_ms);
}

void test_database_remove(const struct test_database *database)
{
    test_database_sql(database, "DROP SCHEMA IF EXISTS %s CASCADE", database->schema);
}

static int64_t run(const struct test_database *database, const char *statements)
{
    char options[200];
    snprintf(options, sizeof options, "-c client_min_messages=error -c search_path=%s",
             database->schema);
    const char *const keys[] = {"dbname", "options", NULL};
    const char *const values[] = {setting("RELIVE_TEST_POSTGRES"), options, NULL};
    PGconn *connection = PQconnectdbParams(keys, values, 1);
    PGresult *rows = PQexec(connection, statements);
    bool has_run =
        PQresultStatus(rows) == PGRES_TUPLES_OK || PQresultStatus(rows) == PGRES_COMMAND_OK;
    if (!has_run)
        print_error("%s: %s", statements, PQerrorMessage(connection));
    const char *text = PQntuples(rows) > 0 && PQnfields(rows) > 0 ? PQgetvalue(rows, 0, 0) : "";
    int64_t value = strcmp(text, "t") == 0 ? 1 : strtoll(text, NULL, 10);
    PQclear(rows);
    PQfinish(connection);
    assert_true(has_run);
    return value;
}

int64_t test_database_sql(const struct test_database *database, const char *format, ...)
{
    char statements[STATEMENT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(statements, sizeof statements, format, arguments);
    va_end(arguments);
    assert_in_range(size, 1, sizeof statements - 1);
    return run(database, statements);
}

void test_database_await(const struct test_database *database, const char *format, ...)
{
    char statements[STATEMENT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(statements, sizeof statements, format, arguments);
    va_end(arguments);
    assert_in_range(size, 1, sizeof statements - 1);
    for (time_t began = time(NULL); !run(database, statements); usleep(20000))
        if (time(NULL) - began > PATIENCE_SECONDS)
            fail_msg("never came true: %s", statements);
}

static void order(const char *line)
{
    int keeper = (int)strtol(setting("RELIVE_TEST_POSTGRES_KEEPER"), NULL, 10);
    assert_int_equal(write(keeper, line, strlen(line)), strlen(line));
    char answer[STATEMENT_BYTES] = "";
    assert_true(read(keeper, answer, sizeof answer - 1) > 0);
    assert_string_equal(answer, "\n");
}

void test_postgres_stop(void)
{
    order("stop immediate\n");
}

void test_postgres_start(void)
{
    order("start\n");
}
