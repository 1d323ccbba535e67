/* Nodes whose actors keep notes, for the tests of the services that follow shards.
 *
 * A "note" stores the text of each "add" as an event, requests an effect for a "call" and stores
 * its result, posts a "poison" to the actor that a "send" names, and fails on that. A "copy" stores
 * whatever it gets, and a "slip" is a note that is trimmed behind each of its snapshots. */
#ifndef RELIVE_TESTS_POSTGRES_NOTES_H
#define RELIVE_TESTS_POSTGRES_NOTES_H

#include "tests/postgres/nodes.h"

#include <time.h>

extern const relive_kind note_kind;

int notes_set_up(void **state);
#define NOTES_TEST(test) cmocka_unit_test_setup_teardown(test, notes_set_up, nodes_tear_down)

#define AWAIT(condition)                           \
    for (time_t began = time(NULL); !(condition);) \
    notes_pause(began, #condition)
void notes_pause(time_t began, const char *awaited);

relive_journal *notes_journal(const struct nodes *nodes, size_t node);
/* The `index`th name of the kind, from 0, among those whose shards are open on the node. */
struct account_name notes_name_on(const struct nodes *nodes, size_t node, const char *kind,
                                  size_t index);
/* The node on which the name's shard is open. */
size_t notes_holder(const struct nodes *nodes, const char *name);
/* To its holder, each shard then looks as if another node had had it. */
void notes_raise_epochs(const struct nodes *nodes);
void notes_ask(relive_system *system, const char *actor, const char *type, const char *text);
relive_head notes_head(relive_system *system, const char *actor);

#endif
