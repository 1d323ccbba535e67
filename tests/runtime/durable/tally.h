/* A durable actor for tests. Its state is a sum, and a command is a line of words that it obeys in
 * order, such as "add 5 tell reply":
 *
 *   add N     persist an event that adds N       bad       persist one that `apply` fails on
 *   stray     persist a type that is not listed  reply     reply with the state after the events
 *   reject    reject                             fail      fail
 *   tell      tell the listener the sum          spawn     spawn a child that notes its start
 *   snapshot  ask for a snapshot                 stop      stop itself
 *   then      reply "seq:sum" from relive_then   sour      fail in relive_then
 *   pass      forward to tally/2                 defer     defer the reply
 *   stash     stash it, unless the sum is above 0          unstash
 *   finish    finish for good */
#ifndef RELIVE_TESTS_RUNTIME_TALLY_H
#define RELIVE_TESTS_RUNTIME_TALLY_H

#include "tests/runtime/rig.h"

/* What the actors let a test see. Each test starts it afresh with tally_open. */
struct tally_world {
    relive_kind kind; /* may be changed before opening again */
    const relive_kind *kinds[2];
    relive_ref listener;
    relive_promise promise;
    long heard;      /* messages that reached the listener */
    long last_heard; /* the sum in the last one */
    long children_started;
    long recoveries;
    long applied;
    long states, most_states; /* alive */
};

extern struct tally_world tally;

void tally_init(void);
/* Opens the rig, or opens it again, with a listener. */
void tally_open(struct rig *rig);
int tally_set_up(void **state);
#define TALLY_TEST(test) cmocka_unit_test_setup_teardown(test, tally_set_up, rig_tear_down)

/* To "tally/1". `id` may be NULL. */
void tally_send(struct rig *rig, const char *words, const char *id);
/* Takes an answer with this status, and returns the number in its reply, or -1 without one. */
long tally_take(struct rig *rig, relive_status status);
/* The sum that "tally/1" reports. */
long tally_sum(struct rig *rig);
/* Its highest number in the journal. */
uint64_t tally_stored(struct rig *rig);

#endif
