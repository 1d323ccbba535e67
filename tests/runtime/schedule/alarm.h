/* A durable actor that sets timers. A command is a line of words that it obeys in order. What
 * follows a ">" is the message of the line's timers, which it obeys in turn when they fire.
 *
 *   in KEY MS         at KEY MS (from `alarms.epoch`)      cancel KEY
 *   every MS          the period of the timers that follow
 *   many N MS STEP    timers "0" to "N-1", from MS on
 *   ring              persist an event                     reject, fail, finish
 *   flaky             fail while `alarms.failures_left` lasts
 *   rising            fail unless the key is the number of timers that have fired before */
#ifndef RELIVE_TESTS_RUNTIME_ALARM_H
#define RELIVE_TESTS_RUNTIME_ALARM_H

#include "tests/runtime/rig.h"

#define MINUTE_MS INT64_C(60000)
#define HOUR_MS (60 * MINUTE_MS)

struct alarm_world {
    relive_kind kind;  /* "alarm"; may be changed before opening again */
    relive_kind other; /* the same, called "other" */
    const relive_kind *kinds[3];
    int64_t epoch;
    long failures_left;
    bool keeps_keys; /* not on real threads */
    char keys[4096]; /* of the timers that reached a handler */
    atomic_long fired;
};

extern struct alarm_world alarms;

void alarm_init(void);
int alarm_set_up(void **state);
#define ALARM_TEST(test) cmocka_unit_test_setup_teardown(test, alarm_set_up, rig_tear_down)

void alarm_send(struct rig *rig, const char *actor, const char *words);
/* Sends, and takes an answer with this status. */
void alarm_ask(struct rig *rig, const char *actor, const char *words, relive_status status);
/* To "alarm/1", which must answer RELIVE_OK. */
void alarm_do(struct rig *rig, const char *words);

/* Moves the clock on, checks the keys that have fired since the last check, such as "a b ", and
 * forgets them. */
#define assert_fired(rig, milliseconds, expected)             \
    do {                                                      \
        rl_manual_host_advance(&(rig)->manual, milliseconds); \
        assert_string_equal(alarms.keys, expected);           \
        alarms.keys[0] = '\0';                                \
    } while (0)

void alarm_step_wall_clock(struct rig *rig, int64_t milliseconds);
/* Closes the system, and opens it when the wall clock has moved by so much. */
void alarm_reopen_after(struct rig *rig, int64_t milliseconds);

size_t alarm_pending(relive_system *system);
/* How many events the actor has stored. */
uint64_t alarm_rings(relive_system *system, const char *actor);

#endif
