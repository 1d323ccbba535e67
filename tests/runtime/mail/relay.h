/* A durable actor for tests of messages. A command is a line of text:
 *
 *   post NAME LINE   post the line, and persist it      burst NAME N   post the numbers 1 to N
 *   regret NAME      post, then reject                  later NAME     post its count from `then`
 *   reject, fail, ignore, stash                         flaky          fail while `failures` last
 *
 * It persists any other line as "SENDER:LINE", and news as "TYPE:RECEIVER:REASON:LINE:TEXT". Its
 * state is a count of events. */
#ifndef RELIVE_TESTS_RUNTIME_RELAY_H
#define RELIVE_TESTS_RUNTIME_RELAY_H

#include "tests/runtime/rig.h"

struct relay_world {
    relive_kind kind; /* may be changed before opening */
    const relive_kind *kinds[2];
    atomic_long failures;
    atomic_long attempts; /* at lines that fail */
};

extern struct relay_world relay;

void relay_init(void);
int relay_set_up(void **state);
#define RELAY_TEST(test) cmocka_unit_test_setup_teardown(test, relay_set_up, rig_tear_down)

/* Sends the line, and takes an answer with this status. */
void relay_ask(struct rig *rig, const char *actor, const char *line, relive_status status);
/* The actor's events, with a space between them. It lasts until the next call. */
const char *relay_history(relive_system *system, const char *actor);
size_t relay_pending(relive_system *system);

#endif
