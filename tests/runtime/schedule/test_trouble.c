/* Durable timers when actors, commits or memory fail, and when there are many. */
#include "journal/writer.h"
#include "runtime/schedule/entry.h"
#include "tests/runtime/schedule/alarm.h"

#include <stdio.h>
#include <string.h>

static void stop(struct rig *rig, const char *actor)
{
    relive_error error;
    assert_ok(relive_stop(rig->system, relive_to_name(actor), RELIVE_STOP_NOW, 1000, &error));
}

static relive_status keep_parked(void *text, const relive_letter *letter)
{
    size_t used = strlen(text);
    snprintf((char *)text + used, 200 - used, "%s %s %u;", letter->to, letter->timer,
             letter->attempts);
    return RELIVE_OK;
}

static void a_timer_that_keeps_failing_is_parked_and_the_next_one_follows(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    alarm_do(rig, "every 100 in bad 100 > fail");
    alarm_do(rig, "in good 100 > ring");
    assert_fired(rig, 10 * MINUTE_MS, "bad bad bad bad bad good ");
    char parked[200] = "";
    assert_ok(relive_list_parked(relive_system_journal(rig->system), keep_parked, parked, &error));
    assert_string_equal(parked, "alarm/1 bad 5;");
    assert_int_equal(alarm_pending(rig->system), 0);
}

static void a_failure_holds_up_only_that_actors_later_timers(void **state)
{
    struct rig *rig = *state;
    alarms.failures_left = 2;
    alarm_do(rig, "in a 100 in b 100 in c 150 > flaky ring");
    alarm_ask(rig, "alarm/2", "in x 160", RELIVE_OK);
    assert_fired(rig, 160, "a x ");
    assert_fired(rig, MINUTE_MS, "a a b c ");
    assert_int_equal(alarm_rings(rig->system, "alarm/1"), 3);
}

static void a_stopped_actors_timers_wait_in_the_store_and_block_nobody(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    alarm_do(rig, "many 5000 100 0 > rising");
    stop(rig, "alarm/1");
    long before = rig->memory.live;
    assert_fired(rig, 2000, "");
    assert_in_range(rig->memory.live, 0, before + 100);
    assert_contains(rig->log, "the timer '0' of 'alarm/1' is due");

    alarm_ask(rig, "alarm/2", "in a 10 at b -1000000", RELIVE_OK);
    assert_fired(rig, 0, "b ");
    assert_fired(rig, 10, "a ");

    alarms.fired = 0;
    assert_ok(relive_recreate(rig->system, "alarm/1", &error));
    rl_manual_host_advance(&rig->manual, 10000);
    assert_int_equal(alarms.fired, 5000);
    assert_int_equal(alarm_pending(rig->system), 0);
}

static void an_actor_that_is_stuck_holds_the_others_up_only_briefly(void **state)
{
    struct rig *rig = *state;
    static const relive_supervision patient = {RELIVE_SUPERVISION_INIT, .backoff_min_ms = 60000,
                                               .backoff_max_ms = 60000};
    alarms.kind.guardian = &patient;
    alarm_reopen_after(rig, 0);
    alarm_do(rig, "many 5000 100 0 > rising");
    alarm_ask(rig, "other/1", "in a 200", RELIVE_OK);
    alarm_ask(rig, "alarm/1", "fail", RELIVE_FAILED);
    assert_fired(rig, 600, "a ");
    alarms.fired = 0;
    rl_manual_host_advance(&rig->manual, 2 * MINUTE_MS);
    assert_int_equal(alarms.fired, 5000);
    assert_int_equal(alarm_pending(rig->system), 0);
}

static void timers_of_a_kind_that_is_gone_take_bounded_memory_and_are_kept(void **state)
{
    struct rig *rig = *state;
    enum {
        ACTORS = 6000
    };
    for (int i = 0; i < ACTORS; i++) {
        char name[32];
        snprintf(name, sizeof name, "other/%d", i);
        alarm_ask(rig, name, "in a 1000", RELIVE_OK);
    }
    alarms.kinds[1] = NULL;
    alarm_reopen_after(rig, 0);
    alarm_do(rig, "in b 1001");
    long before = rig->memory.live;
    assert_fired(rig, 1001, "b ");
    assert_fired(rig, 200, "");
    assert_in_range(rig->memory.live, 0, before + 4200);

    alarms.kinds[1] = &alarms.other;
    alarm_reopen_after(rig, 0);
    rig_settle(rig);
    assert_int_equal(alarms.fired, ACTORS + 1);
}

static void a_timer_stands_or_falls_with_its_commit(void **state)
{
    struct rig *rig = *state;
    for (enum commit_fault fault = COMMIT_REFUSED; fault <= COMMIT_UNKNOWN_KEPT; fault++) {
        rl_memory_store_fail_commit(rig->store, fault, 2);
        alarm_ask(rig, "alarm/1", "in a 0",
                  fault == COMMIT_REFUSED ? RELIVE_NOT_STORED : RELIVE_UNKNOWN);
        assert_fired(rig, MINUTE_MS, fault == COMMIT_UNKNOWN_KEPT ? "a " : "");
    }
}

static void a_lane_is_found_again_though_its_first_commit_failed(void **state)
{
    struct rig *rig = *state;
    rig->options.hold_timers = true;
    alarm_do(rig, "in old 100000");
    alarm_reopen_after(rig, HOUR_MS);
    alarm_step_wall_clock(rig, -HOUR_MS);
    rl_memory_store_fail_commit(rig->store, COMMIT_REFUSED, 0);
    alarm_ask(rig, "alarm/1", "in a 1000", RELIVE_NOT_STORED);
    alarm_do(rig, "in b 1000");
    rig->options.hold_timers = false;
    alarm_reopen_after(rig, 0);
    assert_fired(rig, 1000, "b ");
}

static void a_timer_takes_effect_once_though_the_commit_of_its_turn_fails(void **state)
{
    struct rig *rig = *state;
    uint64_t rings = 0;
    for (enum commit_fault fault = COMMIT_REFUSED; fault <= COMMIT_UNKNOWN_KEPT; fault++) {
        alarm_do(rig, "in a 100 every 30000 in b 100 > ring");
        rl_memory_store_fail_commit(rig->store, fault, 2);
        rl_manual_host_advance(&rig->manual, 30000);
        assert_int_equal(alarm_rings(rig->system, "alarm/1"), rings += 2);
        rl_manual_host_advance(&rig->manual, 100);
        assert_int_equal(alarm_rings(rig->system, "alarm/1"), rings += 1);
    }
}

static void no_timer_is_lost_or_repeated_for_want_of_memory(void **state)
{
    struct rig *rig = *state;
    for (long countdown = 1;; countdown++) {
        uint64_t rings = alarm_rings(rig->system, "alarm/1");
        alarm_send(rig, "alarm/1", "in a 10 in b 10 > ring");
        rig->memory.countdown = countdown;
        rl_manual_host_advance(&rig->manual, 30000);
        bool has_failed = atomic_exchange(&rig->memory.countdown, 0) <= 0;
        relive_answer *answer = relive_inbox_take(rig->inbox, 0);
        assert_non_null(answer);
        rings += answer->status == RELIVE_OK ? 2 : 0;
        relive_answer_free(answer);
        assert_int_equal(alarm_rings(rig->system, "alarm/1"), rings);
        assert_int_equal(alarm_pending(rig->system), 0);
        if (!has_failed)
            break;
        alarm_reopen_after(rig, 0);
    }
}

static void ignore_completion(struct submission *first, const char *cause)
{
    (void)first;
    (void)cause;
}

static void store_rubbish(struct rig *rig, struct agenda_put put)
{
    relive_error error;
    uint8_t *value;
    struct draft draft = rl_draft(&rig->memory.allocator);
    draft.flags = RECORD_SYSTEM;
    put.size = 1;
    assert_ok(rl_draft_put(&draft, &put, &value, NULL, &error));
    *value = 0xff;
    struct submission submission = {.complete = ignore_completion};
    rl_writer_submit(rl_journal_writer(relive_system_journal(rig->system)),
                     &(struct turn_request){.draft = &draft}, &submission);
    rig_settle(rig);
    rl_draft_free(&draft);
    assert_int_equal(submission.status, RELIVE_OK);
}

static relive_status count_timer(void *count, const relive_timer *timer)
{
    (void)timer;
    ++*(int *)count;
    return RELIVE_OK;
}

static void a_malformed_timer_or_clock_is_named_and_the_others_fire(void **state)
{
    struct rig *rig = *state;
    alarm_do(rig, "in a 100 at b 200");
    store_rubbish(rig, (struct agenda_put){.key.list = LIST_TIMERS, .has_due = true});
    store_rubbish(rig, (struct agenda_put){.key = {.list = LIST_CLOCKS, .major = 1}});
    relive_error error;
    int count = 0;
    assert_status(
        relive_list_timers(relive_system_journal(rig->system), NULL, count_timer, &count, &error),
        RELIVE_DAMAGED, &error);
    assert_int_equal(count, 2);

    alarm_reopen_after(rig, 0);
    assert_fired(rig, 200, "a b ");
    assert_contains(rig->log, "will not fire: the timer at position");
    assert_contains(rig->log, "the clock at position");
}

static void a_shutdown_leaves_timers_that_it_has_not_handled(void **state)
{
    struct rig *rig = *state;
    alarm_do(rig, "many 300 100 0 > rising ring");
    rig->manual.paused = RIG_WORKERS;
    assert_fired(rig, 100, "");
    alarm_reopen_after(rig, 0);
    rig_settle(rig);
    assert_int_equal(alarms.fired, 300);
    assert_int_equal(alarm_rings(rig->system, "alarm/1"), 300);
}

/* Each actor's timer "k" is set, replaced and cancelled at random; the model knows when it is due.
 */
static void random_changes_fire_exactly_what_a_model_expects(void **state)
{
    struct rig *rig = *state;
    enum {
        ACTORS = 8
    };
    uint64_t seed = 7, rings[ACTORS] = {0};
    int64_t left[ACTORS] = {0};
    for (int round = 0; round < 1500; round++) {
        char name[32], words[64];
        uint64_t actor = random_below(&seed, ACTORS), choice = random_below(&seed, 100);
        snprintf(name, sizeof name, "alarm/%d", (int)actor);
        /* Halfway between two rounds, whatever a shutdown's few milliseconds add up to. */
        left[actor] = choice < 20 ? 0 : (int64_t)random_below(&seed, 20) + 1;
        snprintf(words, sizeof words, "in k %ld > ring", (long)left[actor] * 1000 - 500);
        alarm_ask(rig, name, left[actor] ? words : "cancel k", RELIVE_OK);
        if (choice % 10 == 1)
            alarm_step_wall_clock(rig, (int64_t)random_below(&seed, 2 * HOUR_MS) - HOUR_MS);
        if (choice % 25 == 1)
            alarm_reopen_after(rig, 1000);
        rl_manual_host_advance(&rig->manual, choice % 25 == 1 ? 0 : 1000);
        for (int i = 0; i < ACTORS; i++) {
            rings[i] += left[i] && --left[i] == 0;
            snprintf(name, sizeof name, "alarm/%d", i);
            assert_int_equal(alarm_rings(rig->system, name), rings[i]);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ALARM_TEST(a_timer_that_keeps_failing_is_parked_and_the_next_one_follows),
        ALARM_TEST(a_failure_holds_up_only_that_actors_later_timers),
        ALARM_TEST(a_stopped_actors_timers_wait_in_the_store_and_block_nobody),
        ALARM_TEST(an_actor_that_is_stuck_holds_the_others_up_only_briefly),
        ALARM_TEST(timers_of_a_kind_that_is_gone_take_bounded_memory_and_are_kept),
        ALARM_TEST(a_timer_stands_or_falls_with_its_commit),
        ALARM_TEST(a_lane_is_found_again_though_its_first_commit_failed),
        ALARM_TEST(a_timer_takes_effect_once_though_the_commit_of_its_turn_fails),
        ALARM_TEST(no_timer_is_lost_or_repeated_for_want_of_memory),
        ALARM_TEST(a_malformed_timer_or_clock_is_named_and_the_others_fire),
        ALARM_TEST(a_shutdown_leaves_timers_that_it_has_not_handled),
        ALARM_TEST(random_changes_fire_exactly_what_a_model_expects),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
