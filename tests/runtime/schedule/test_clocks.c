/* Durable timers across downtime, steps of the wall clock, and a clock that is not trusted. */
#include "runtime/schedule/entry.h"
#include "tests/runtime/schedule/alarm.h"

static void trust(struct rig *rig)
{
    relive_error error;
    assert_ok(relive_trust_clock(rig->system, &error));
}

static void downtime_counts_and_overdue_timers_fire_once_in_order(void **state)
{
    struct rig *rig = *state;
    alarm_do(rig, "in d 4000 at c 3000 in later 20000");
    alarm_do(rig, "at e 5000 in b 2000 at a 1000");
    alarm_reopen_after(rig, 10000);
    assert_fired(rig, 0, "a b c d e ");
    alarm_reopen_after(rig, 0);
    assert_fired(rig, 9990, "");
    assert_fired(rig, 10, "later ");
}

static void a_step_forward_fires_only_absolute_timers(void **state)
{
    struct rig *rig = *state;
    alarm_do(rig, "in relative 60000 at absolute 60000");
    alarm_step_wall_clock(rig, HOUR_MS);
    assert_fired(rig, 1000, "absolute ");
    assert_fired(rig, 58999, "");
    assert_fired(rig, 1, "relative ");
}

static void a_step_back_delays_only_absolute_timers(void **state)
{
    struct rig *rig = *state;
    alarm_do(rig, "in relative 60000 at absolute 60000");
    alarm_step_wall_clock(rig, -HOUR_MS);
    assert_fired(rig, MINUTE_MS, "relative ");
    assert_fired(rig, HOUR_MS - 1, "");
    assert_fired(rig, 1, "absolute ");
}

static void a_step_while_running_is_not_taken_for_downtime(void **state)
{
    struct rig *rig = *state;
    alarm_do(rig, "in a 60000");
    alarm_step_wall_clock(rig, HOUR_MS);
    alarm_reopen_after(rig, 10000);
    assert_fired(rig, 49990, "");
    assert_fired(rig, 10, "a ");
}

static void a_step_is_stored_once_and_a_steady_clock_never(void **state)
{
    struct rig *rig = *state;
    alarm_do(rig, "in a 600000");
    uint64_t commits = rl_memory_store_commits(rig->store);
    assert_fired(rig, MINUTE_MS, "");
    assert_int_equal(rl_memory_store_commits(rig->store), commits);
    alarm_step_wall_clock(rig, -HOUR_MS);
    assert_fired(rig, MINUTE_MS, "");
    assert_int_equal(rl_memory_store_commits(rig->store), commits + 1);
}

static void a_step_is_stored_again_if_its_commit_fails(void **state)
{
    struct rig *rig = *state;
    alarm_do(rig, "in a 60000");
    alarm_step_wall_clock(rig, HOUR_MS);
    rl_memory_store_fail_commit(rig->store, COMMIT_UNKNOWN_LOST, 1);
    assert_fired(rig, 30000, "");
    alarm_reopen_after(rig, 0);
    assert_fired(rig, 29990, "");
    assert_fired(rig, 10, "a ");
}

static void held_timers_wait_until_the_clock_is_trusted(void **state)
{
    struct rig *rig = *state;
    alarm_do(rig, "in due 1000 at also 2000 in later 100000 at last 200000");
    rig->options.hold_timers = true;
    alarm_reopen_after(rig, 24 * HOUR_MS); /* the clock is wrong */
    alarm_do(rig, "in new 500 at past 0");
    assert_fired(rig, 499, "");
    assert_fired(rig, 1, "new ");
    assert_fired(rig, 9500, "");

    alarm_step_wall_clock(rig, -24 * HOUR_MS);
    trust(rig);
    trust(rig);
    assert_fired(rig, 0, "past due also ");
    assert_fired(rig, 89990, "");
    assert_fired(rig, 10, "later ");
    assert_fired(rig, 100000, "last ");
}

static void an_open_that_never_trusts_its_clock_leaves_old_timers_as_they_were(void **state)
{
    struct rig *rig = *state;
    alarm_do(rig, "in old 60000");
    rig->options.hold_timers = true;
    alarm_reopen_after(rig, -1000 * HOUR_MS);
    alarm_do(rig, "in new 30000");
    alarm_step_wall_clock(rig, 1000 * HOUR_MS);
    assert_fired(rig, 10000, "");
    rig->options.hold_timers = false;
    alarm_reopen_after(rig, 0);
    assert_fired(rig, 19990, "");
    assert_fired(rig, 10, "new ");
    assert_fired(rig, 29980, "");
    assert_fired(rig, 20, "old ");
}

static void timers_of_several_held_opens_fire_in_one_order(void **state)
{
    struct rig *rig = *state;
    rig->options.hold_timers = true;
    static const char *const lines[] = {"in b 2000 in e 5000 in f 6000", "in a 1000 in g 7000",
                                        "in c 3000 at d 4000 in h 8000"};
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        alarm_reopen_after(rig, HOUR_MS);
        alarm_do(rig, lines[i]);
        alarm_step_wall_clock(rig, -HOUR_MS);
    }
    alarm_reopen_after(rig, MINUTE_MS);
    assert_fired(rig, 1000, "");
    trust(rig);
    assert_fired(rig, 0, "a b c d e f g h ");
}

static void a_lane_that_has_emptied_is_used_again(void **state)
{
    struct rig *rig = *state;
    rig->options.hold_timers = true;
    for (int i = 0; i < 3; i++) {
        alarm_reopen_after(rig, 0);
        alarm_do(rig, "in a 5000");
        alarm_step_wall_clock(rig, HOUR_MS);
        assert_fired(rig, 4999, "");
        assert_fired(rig, 1, "a ");
    }
    relive_error error;
    struct lane_offsets offsets;
    assert_ok(rl_lane_offsets_read(relive_system_journal(rig->system), &offsets, &error));
    assert_int_equal(offsets.lane_count, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ALARM_TEST(downtime_counts_and_overdue_timers_fire_once_in_order),
        ALARM_TEST(a_step_forward_fires_only_absolute_timers),
        ALARM_TEST(a_step_back_delays_only_absolute_timers),
        ALARM_TEST(a_step_while_running_is_not_taken_for_downtime),
        ALARM_TEST(a_step_is_stored_once_and_a_steady_clock_never),
        ALARM_TEST(a_step_is_stored_again_if_its_commit_fails),
        ALARM_TEST(held_timers_wait_until_the_clock_is_trusted),
        ALARM_TEST(an_open_that_never_trusts_its_clock_leaves_old_timers_as_they_were),
        ALARM_TEST(timers_of_several_held_opens_fire_in_one_order),
        ALARM_TEST(a_lane_that_has_emptied_is_used_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
