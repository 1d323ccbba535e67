/* The agenda's model on PostgreSQL, with up to two nodes that are journals and no more. They are on
 * the model's manual host, so nothing is reclaimed unless a test moves its clock.
 *
 * Each call fails the running test if it cannot do its work. */
#ifndef RELIVE_TESTS_POSTGRES_MODELLED_H
#define RELIVE_TESTS_POSTGRES_MODELLED_H

#include "journal/cluster.h"
#include "tests/journal/agenda/model.h"
#include "tests/support/postgres.h"

struct modelled {
    struct model *model; /* its journal is the sole owner at first, and later one of the nodes */
    struct test_database database;
    relive_journal *nodes[2];
};

int modelled_set_up(void **state);
int modelled_tear_down(void **state);
#define MODELLED_TEST(test) \
    cmocka_unit_test_setup_teardown(test, modelled_set_up, modelled_tear_down)

/* Opens the model's journal again, as the sole owner. */
void own_alone(struct modelled *modelled);
/* Closes it, and opens both nodes. They have shared the shards out when it returns. */
void share_out(struct modelled *modelled);
shard_set held_by(const relive_journal *journal);
/* An actor of a shard that the node holds. It lasts until the next call for that node. */
const char *actor_on(const struct modelled *modelled, size_t node);
/* The `index`th number for key_of that gives such a key. */
uint64_t owner_on(const struct modelled *modelled, size_t node, size_t index);

void compact_journal(relive_journal *journal);
/* The agenda is the model's, and verifying finds nothing. */
void assert_sound(struct model *model);

#endif
