/* Several nodes of the bank in one process, on real threads, over one store.
 *
 * Each call fails the running test if it cannot do its work. */
#ifndef RELIVE_TESTS_POSTGRES_NODES_H
#define RELIVE_TESTS_POSTGRES_NODES_H

#include "journal/cluster.h"
#include "tests/support/postgres.h"

#include <relive/relive.h>

enum {
    MAX_NODES = 4,
    NODES_PATIENCE_MS = 120000
};

struct nodes {
    struct test_database database;     /* may be made again, with another lease, before opening */
    relive_options options;            /* may be changed before opening a node */
    relive_system *systems[MAX_NODES]; /* NULL while closed */
};

struct account_name {
    char text[32];
};

/* As cmocka's setup and teardown, with the nodes as the state. None is open at first. */
int nodes_set_up(void **state);
int nodes_tear_down(void **state);
#define NODES_TEST(test) cmocka_unit_test_setup_teardown(test, nodes_set_up, nodes_tear_down)

relive_system *nodes_open(struct nodes *nodes, size_t node);
void nodes_close(struct nodes *nodes, size_t node);
/* Opens the first `count`, and waits as nodes_await_shares does. */
void nodes_start(struct nodes *nodes, size_t count);
/* Until every shard is open on one of the open nodes, and each has its fair share. */
void nodes_await_shares(const struct nodes *nodes);

struct cluster *nodes_cluster(const struct nodes *nodes, size_t node);
/* The `index`th account, from 0, among those whose shards are open on the node. */
struct account_name nodes_account_on(const struct nodes *nodes, size_t node, size_t index);

/* `id` may be NULL. */
relive_status bank_deposit(relive_system *system, const char *account, int64_t cents,
                           const char *id, relive_error *error);
relive_status bank_transfer(relive_system *system, const char *from, const char *to, int64_t cents,
                            const char *id, relive_error *error);
int64_t bank_balance(relive_system *system, const char *account);
void bank_await_balance(relive_system *system, const char *account, int64_t cents);

#endif
