/* Durable timers: setting, replacing, cancelling and listing them. */
#include "tests/runtime/schedule/alarm.h"

#include <stdio.h>
#include <string.h>

static void a_timer_fires_once_at_its_time(void **state)
{
    struct rig *rig = *state;
    alarm_do(rig, "in late 5000 at middle 300 > ring");
    alarm_do(rig, "in early 100 > ring");
    assert_fired(rig, 99, "");
    assert_fired(rig, 1, "early ");
    assert_fired(rig, 199, "");
    assert_fired(rig, 1, "middle ");
    assert_fired(rig, 4699, "");
    assert_fired(rig, 1, "late ");
    alarm_reopen_after(rig, HOUR_MS);
    assert_fired(rig, HOUR_MS, "");
    assert_int_equal(alarm_rings(rig->system, "alarm/1"), 3);
    assert_int_equal(alarm_pending(rig->system), 0);
}

static void a_delay_is_not_cut_short_by_a_fraction_of_a_microsecond(void **state)
{
    struct rig *rig = *state;
    rig->manual.now_ns += 500;
    alarm_do(rig, "in a 100");
    rig->manual.now_ns += 100 * NANOSECONDS_PER_MS - 1;
    rl_manual_host_wake_timed(&rig->manual);
    assert_fired(rig, 0, "");
    assert_fired(rig, 1, "a ");
}

static void a_time_that_has_passed_fires_at_once(void **state)
{
    struct rig *rig = *state;
    alarm_do(rig, "in a 0 in b 0");
    assert_fired(rig, 0, "a b ");
    alarm_do(rig, "at c -10 at d -86400000");
    assert_fired(rig, 0, "d c ");
}

static void a_key_names_one_timer_of_one_actor(void **state)
{
    struct rig *rig = *state;
    alarm_do(rig, "in a 100 in b 100 in c 100 cancel c cancel never");
    alarm_ask(rig, "alarm/2", "in b 150", RELIVE_OK);
    alarm_do(rig, "at a 200 cancel b");
    assert_fired(rig, 149, "");
    assert_fired(rig, 1, "b ");
    assert_fired(rig, 50, "a ");
    assert_int_equal(alarm_pending(rig->system), 0);
}

static void a_turn_that_rejects_or_fails_changes_no_timer(void **state)
{
    struct rig *rig = *state;
    alarm_do(rig, "in a 100");
    alarm_ask(rig, "alarm/1", "cancel a in b 10 reject", RELIVE_REJECTED);
    alarm_ask(rig, "alarm/1", "in a 10 in c 10 fail", RELIVE_FAILED);
    assert_fired(rig, 99, "");
    assert_fired(rig, MINUTE_MS, "a ");
}

/* The timer is queued behind the command, and the command's turn stays short of the disk. */
static void overtake_timer(struct rig *rig, const char *words)
{
    alarm_do(rig, "in a 100 in b 100");
    rig->manual.paused = RIG_WORKERS;
    alarm_send(rig, "alarm/1", words);
    assert_fired(rig, 100, "");
    rig->manual.paused = RIG_WRITER;
    assert_fired(rig, 0, "");
    rig->manual.paused = NULL;
}

static void a_cancelled_timer_never_arrives_even_if_it_was_queued(void **state)
{
    struct rig *rig = *state;
    overtake_timer(rig, "cancel a");
    assert_fired(rig, 0, "b ");
    assert_fired(rig, MINUTE_MS, "");
}

static void a_replaced_timer_arrives_only_as_the_new_one(void **state)
{
    struct rig *rig = *state;
    overtake_timer(rig, "in a 500 > ring");
    assert_fired(rig, 499, "b ");
    assert_fired(rig, 1, "a ");
    assert_int_equal(alarm_rings(rig->system, "alarm/1"), 1);
}

static void a_queued_timer_arrives_if_its_cancellation_is_not_stored(void **state)
{
    struct rig *rig = *state;
    overtake_timer(rig, "cancel a");
    rl_memory_store_fail_commit(rig->store, COMMIT_REFUSED, 0);
    relive_answer_free(rig_take(rig, RELIVE_NOT_STORED));
    assert_fired(rig, MINUTE_MS, "a b ");
}

static void a_timer_can_cancel_the_one_queued_behind_it(void **state)
{
    struct rig *rig = *state;
    alarm_do(rig, "in a 100 in b 100 in c 100 > cancel b");
    assert_fired(rig, 100, "a c ");
}

static void a_periodic_timer_does_not_drift_and_skips_missed_periods(void **state)
{
    struct rig *rig = *state;
    alarm_do(rig, "every 1000 in tick 500");
    assert_fired(rig, 2500, "tick tick tick ");
    rig->manual.paused = RIG_WORKERS;
    assert_fired(rig, 5300, "");
    rig->manual.paused = NULL;
    assert_fired(rig, 699, "tick ");
    assert_fired(rig, 1, "tick ");

    alarm_reopen_after(rig, HOUR_MS + 400);
    assert_fired(rig, 590, "tick ");
    assert_fired(rig, 10, "tick ");
    alarm_do(rig, "cancel tick");
    assert_fired(rig, MINUTE_MS, "");
}

static void a_periodic_timers_handler_has_the_last_word(void **state)
{
    struct rig *rig = *state;
    alarm_do(rig, "every 100 at a 100 > cancel a");
    alarm_do(rig, "every 100 at b 100 > in b 250");
    assert_fired(rig, 349, "a b ");
    assert_fired(rig, MINUTE_MS, "b ");
}

static void a_rejection_consumes_a_timer_but_does_not_end_a_period(void **state)
{
    struct rig *rig = *state;
    alarm_do(rig, "in once 50 every 100 in tick 100 > reject");
    assert_fired(rig, 300, "once tick tick tick ");
}

static void a_timer_wakes_a_sleeping_actor(void **state)
{
    struct rig *rig = *state;
    alarms.kind.sleep_after_ms = 10;
    alarm_reopen_after(rig, 0);
    uint64_t at_rest = rig_counts(rig).actors;
    alarm_do(rig, "ring in a 60000 > ring");
    assert_fired(rig, MINUTE_MS - 1, "");
    assert_int_equal(rig_counts(rig).actors, at_rest);
    assert_fired(rig, 1, "a ");
    assert_int_equal(alarm_rings(rig->system, "alarm/1"), 2);
}

static void a_timer_carries_the_correlation_on_through_its_periods(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    const char *words = "every 100 in a 100 > ring";
    relive_raw command = relive_bytes("words", words, strlen(words));
    const relive_send_options options = {RELIVE_SEND_OPTIONS_INIT, .correlation = "order-9"};
    assert_ok(
        relive_ask(rig->system, relive_to_name("alarm/1"), &command.base, &options, NULL, &error));
    alarm_reopen_after(rig, 0);
    assert_fired(rig, 250, "a a ");
    relive_cursor *cursor;
    const relive_event *event;
    assert_ok(
        relive_journal_read(relive_system_journal(rig->system), "alarm/1", NULL, &cursor, &error));
    for (int i = 0; i < 2; i++) {
        assert_ok(relive_cursor_next(cursor, &event, &error));
        assert_string_equal(event->correlation, "order-9");
    }
    relive_cursor_close(cursor);
}

static void a_timer_waits_until_its_actor_is_spawned_again(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    alarm_do(rig, "in a 100 in b 200");
    rig_close(rig);
    alarms.kind.spawned = true;
    rig_open(rig, alarms.kinds);
    assert_fired(rig, MINUTE_MS, "");
    const relive_props props = {RELIVE_PROPS_INIT, .kind = &alarms.kind};
    const relive_spawn_options options = {RELIVE_SPAWN_OPTIONS_INIT, .name = "alarm/1"};
    assert_ok(relive_spawn(rig->system, &props, &options, NULL, &error));
    assert_fired(rig, 10000, "a b ");
}

static void a_finished_actors_timers_end_unseen(void **state)
{
    struct rig *rig = *state;
    alarm_do(rig, "in once 100 every 100 in tick 100");
    alarm_do(rig, "finish");
    assert_fired(rig, 100, "");
    assert_int_equal(alarm_pending(rig->system), 0);
}

static void a_timer_that_cannot_be_recorded_fails_the_turn(void **state)
{
    struct rig *rig = *state;
    static const char *const cases[][2] = {
        {"in a -1", "delay"},
        {"every -1 in a 1", "period"},
        {"at a 300000000000000", "9999"},
        {"in \xff 1", "key"},
        {"cancel", "key"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        alarm_send(rig, "alarm/1", cases[i][0]);
        relive_answer *answer = rig_take(rig, RELIVE_FAILED);
        assert_contains(answer->error, cases[i][1]);
        relive_answer_free(answer);
        assert_fired(rig, MINUTE_MS, "");
    }
    assert_int_equal(alarm_pending(rig->system), 0);
    assert_int_equal(relive_unschedule(NULL, "a"), RELIVE_MISUSE);
    assert_null(relive_turn_timer(NULL));
}

static relive_status ignore(relive_turn *turn, void *state, const relive_message *message)
{
    (void)state;
    (void)message;
    return relive_unhandled(turn);
}

static relive_status set_from_hook(relive_turn *turn, void *context)
{
    (void)context;
    relive_raw message = relive_bytes("words", "", 0);
    alarms.failures_left += relive_schedule_in(turn, "a", &message.base, 1, 0) == RELIVE_MISUSE;
    return RELIVE_OK;
}

static void a_plain_actor_cannot_set_one(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    relive_ref actor;
    const relive_props props = {RELIVE_PROPS_INIT, .receive = ignore, .pre_start = set_from_hook};
    assert_ok(relive_spawn(rig->system, &props, NULL, &actor, &error));
    rig_settle(rig);
    assert_true(alarms.failures_left > 0);
}

static relive_status describe(void *text, const relive_timer *timer)
{
    snprintf(text, 100, "%s %s %ld %lu %d %s", timer->actor, timer->key,
             (long)(timer->due - alarms.epoch) / 1000, (unsigned long)timer->period_ms,
             timer->relative, relive_message_text(timer->message));
    return RELIVE_END;
}

static void the_listing_gives_times_on_the_wall_clock(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    char text[100] = "";
    relive_journal *journal = relive_system_journal(rig->system);
    alarm_do(rig, "every 7 in a 9000 >ring");
    alarm_ask(rig, "alarm/2", "at b 90000", RELIVE_OK);
    alarm_step_wall_clock(rig, 20000);
    assert_fired(rig, 1000, "");
    assert_ok(relive_list_timers(journal, "alarm/3", describe, text, &error));
    assert_status(relive_list_timers(journal, "alarm/1", describe, text, &error), RELIVE_END,
                  &error);
    assert_string_equal(text, "alarm/1 a 29000 7 1 ring");
    assert_status(relive_list_timers(journal, "alarm/2", describe, text, &error), RELIVE_END,
                  &error);
    assert_string_equal(text, "alarm/2 b 90000 0 0 ");
    assert_status(relive_list_timers(journal, "", describe, text, &error), RELIVE_INVALID, &error);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ALARM_TEST(a_timer_fires_once_at_its_time),
        ALARM_TEST(a_delay_is_not_cut_short_by_a_fraction_of_a_microsecond),
        ALARM_TEST(a_time_that_has_passed_fires_at_once),
        ALARM_TEST(a_key_names_one_timer_of_one_actor),
        ALARM_TEST(a_turn_that_rejects_or_fails_changes_no_timer),
        ALARM_TEST(a_cancelled_timer_never_arrives_even_if_it_was_queued),
        ALARM_TEST(a_replaced_timer_arrives_only_as_the_new_one),
        ALARM_TEST(a_queued_timer_arrives_if_its_cancellation_is_not_stored),
        ALARM_TEST(a_timer_can_cancel_the_one_queued_behind_it),
        ALARM_TEST(a_periodic_timer_does_not_drift_and_skips_missed_periods),
        ALARM_TEST(a_periodic_timers_handler_has_the_last_word),
        ALARM_TEST(a_rejection_consumes_a_timer_but_does_not_end_a_period),
        ALARM_TEST(a_timer_wakes_a_sleeping_actor),
        ALARM_TEST(a_timer_carries_the_correlation_on_through_its_periods),
        ALARM_TEST(a_timer_waits_until_its_actor_is_spawned_again),
        ALARM_TEST(a_finished_actors_timers_end_unseen),
        ALARM_TEST(a_timer_that_cannot_be_recorded_fails_the_turn),
        ALARM_TEST(a_plain_actor_cannot_set_one),
        ALARM_TEST(the_listing_gives_times_on_the_wall_clock),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
