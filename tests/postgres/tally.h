/* A kind for tests of commands between nodes, whose actors notice one that is out of order. */
#ifndef RELIVE_TESTS_POSTGRES_TALLY_H
#define RELIVE_TESTS_POSTGRES_TALLY_H

#include "tests/postgres/nodes.h"

/* Commands, all plain bytes:
 *
 *     Count   the number that it must be, from 1; stored, or rejected as out of order
 *     Echo    replied as it is
 *     Facts   replied with the correlation, as text
 *     Typed   replied with a bank.Account of 42 cents, a type that the kind does not list
 *     Reject, Fail
 *     Block   waits while `tally_gate` is shut
 *     Relay   a name: stores an event, and tells that actor to Count this actor's own new number
 *     Pass    a name: forwarded there as an Echo of "passed"
 *
 * Any other is unhandled. */

struct tally_gate {
    atomic_bool is_shut;
    atomic_uint entered;
    atomic_uint out_of_order;
};

extern struct tally_gate tally_gate;

/* As nodes_set_up, with a copy of the kind that a test may change before it opens a node. */
int tally_set_up(void **state);
int tally_tear_down(void **state);
extern relive_kind tally_settings;
#define TALLY_TEST(test) cmocka_unit_test_setup_teardown(test, tally_set_up, tally_tear_down)

struct account_name tally_named(unsigned number);
/* The `index`th, from 0, among those whose shards are open on the node. */
struct account_name tally_on(const struct nodes *nodes, size_t node, size_t index);

#endif
