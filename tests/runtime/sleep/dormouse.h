/* The tally, for tests of sleep. It notes its hooks, and takes these commands too, each alone:
 *
 *   timer   set a timer of a minute      ask        ask an actor that never answers
 *   watch   watch the listener           subscribe  to dead letters
 *   self    note its reference           orphan     stop its children */
#ifndef RELIVE_TESTS_RUNTIME_DORMOUSE_H
#define RELIVE_TESTS_RUNTIME_DORMOUSE_H

#include "tests/runtime/durable/tally.h"

struct dormouse_world {
    relive_system *system;
    relive_ref self;
    relive_ref silent; /* an actor that never answers */
    char slept[256];   /* the ids of those that fell asleep, in order, as far as there is room */
    long starts, stops, sleeps, contexts;
    void (*on_sleep)(relive_turn *turn);
};

extern struct dormouse_world dormouse;

/* Opens the rig, or opens it again, with these settings. */
void dormouse_open(struct rig *rig, uint32_t sleep_after_ms, uint32_t max_awake);
int dormouse_set_up(void **state);
#define DORMOUSE_TEST(test) cmocka_unit_test_setup_teardown(test, dormouse_set_up, rig_tear_down)

void send_to(struct rig *rig, const char *name, const char *words);
/* Sends, and returns as tally_take does. */
long call(struct rig *rig, const char *name, const char *words);
relive_store_metrics figures(struct rig *rig);

#endif
