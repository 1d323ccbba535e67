/* Nothing leaves an actor before the events behind it are durable, and nothing of a lost turn. */
#include "tests/runtime/durable/tally.h"

/* Wakes the actor, then holds the disk still. */
static void pause_writer(struct rig *rig)
{
    assert_int_equal(tally_sum(rig), 0);
    rig->manual.paused = RIG_WRITER;
}

static void every_output_waits_for_the_commit_and_leaves_in_order(void **state)
{
    struct rig *rig = *state;
    pause_writer(rig);
    tally_send(rig, "add 5 reply", NULL);
    tally_send(rig, "tell spawn reply", NULL);
    tally_send(rig, "reject", NULL);
    tally_send(rig, "nonsense", NULL);
    tally_send(rig, "fail", NULL);
    rig_expect_silence(rig);
    assert_int_equal(tally.applied, 1);
    assert_int_equal(tally.heard + tally.children_started + (long)rig->log_entries, 0);

    rig->manual.paused = NULL;
    assert_int_equal(tally_take(rig, RELIVE_OK), 5);
    assert_int_equal(tally_take(rig, RELIVE_OK), 5);
    tally_take(rig, RELIVE_REJECTED);
    tally_take(rig, RELIVE_INVALID);
    tally_take(rig, RELIVE_FAILED);
    assert_int_equal(tally.last_heard, 5);
    assert_int_equal(tally.children_started, 1);
    assert_contains(rig->log, "/durable/tally/1 failed on words (restart): it was told to");
}

static void a_hot_actor_shares_one_commit_among_its_commands(void **state)
{
    struct rig *rig = *state;
    pause_writer(rig);
    uint64_t commits = rl_memory_store_commits(rig->store);
    for (int i = 0; i < 2000; i++)
        tally_send(rig, "add 1 reply", NULL);
    rig_expect_silence(rig);
    rig->manual.paused = NULL;
    for (int i = 1; i <= 2000; i++)
        assert_int_equal(tally_take(rig, RELIVE_OK), i);
    assert_int_equal(rl_memory_store_commits(rig->store), commits + 1);
}

static void a_read_with_nothing_in_flight_needs_no_writer(void **state)
{
    struct rig *rig = *state;
    pause_writer(rig);
    assert_int_equal(tally_sum(rig), 0);
}

static void turns_wait_past_the_bound_on_uncommitted_bytes(void **state)
{
    struct rig *rig = *state;
    const relive_journal_options journal = {RELIVE_JOURNAL_OPTIONS_INIT,
                                            .max_uncommitted_bytes = 4096};
    rig->options.journal = &journal;
    tally_open(rig);
    pause_writer(rig);
    for (int i = 0; i < 1000; i++)
        tally_send(rig, "add 1", NULL);
    rig_expect_silence(rig);
    assert_in_range(tally.applied, 1, 40);
    rig->manual.paused = NULL;
    for (int i = 0; i < 1000; i++)
        tally_take(rig, RELIVE_OK);
    assert_int_equal(tally_stored(rig), 1000);
}

static void check_failed_commit(struct rig *rig, enum commit_fault fault, relive_status told,
                                long sum_after)
{
    pause_writer(rig);
    tally_send(rig, "add 5 tell spawn snapshot reply", NULL);
    tally_send(rig, "reply", NULL);
    tally_send(rig, "reject", NULL);
    rig_expect_silence(rig);
    rl_memory_store_fail_commit(rig->store, fault, 0);
    rig->manual.paused = NULL;

    assert_int_equal(tally_take(rig, told), -1);
    assert_int_equal(tally_take(rig, RELIVE_NOT_STORED), -1);
    tally_take(rig, RELIVE_NOT_STORED);
    rl_manual_host_advance(&rig->manual, 1000);
    assert_int_equal(tally.heard + tally.children_started, 0);
    relive_error error;
    relive_journal_info info = {RELIVE_JOURNAL_INFO_INIT};
    assert_ok(relive_journal_describe(relive_system_journal(rig->system), &info, &error));
    assert_int_equal(info.snapshots, 0);

    tally_send(rig, "add 1 spawn reply", NULL);
    assert_int_equal(tally_take(rig, RELIVE_OK), sum_after + 1);
    assert_int_equal(tally.children_started, 1);
    assert_int_equal(tally.recoveries, 2);
}

static void nothing_of_a_refused_commit_is_seen(void **state)
{
    check_failed_commit(*state, COMMIT_REFUSED, RELIVE_NOT_STORED, 0);
}

static void a_commit_of_unknown_outcome_that_was_lost_is_forgotten(void **state)
{
    check_failed_commit(*state, COMMIT_UNKNOWN_LOST, RELIVE_UNKNOWN, 0);
}

static void a_commit_of_unknown_outcome_that_was_kept_is_replayed(void **state)
{
    check_failed_commit(*state, COMMIT_UNKNOWN_KEPT, RELIVE_UNKNOWN, 5);
}

static void commands_are_refused_while_the_store_reopens_and_then_work(void **state)
{
    struct rig *rig = *state;
    tally_send(rig, "add 1", NULL);
    tally_take(rig, RELIVE_OK);
    rl_memory_store_fail_commit(rig->store, COMMIT_REFUSED, 3);
    for (int i = 0; i < 3; i++) {
        tally_send(rig, "add 10", NULL);
        tally_take(rig, RELIVE_NOT_STORED);
    }
    rl_manual_host_advance(&rig->manual, 60000);
    assert_int_equal(tally_sum(rig), 1);
    assert_int_equal(rig_counts(rig).restarts, 0);
}

static void a_restart_waits_for_its_own_turns_in_flight(void **state)
{
    struct rig *rig = *state;
    pause_writer(rig);
    tally_send(rig, "add 1", NULL);
    tally_send(rig, "add 2", NULL);
    tally_send(rig, "add 100 tell fail", NULL);
    tally_send(rig, "reply", NULL);
    rig_expect_silence(rig);
    rig->manual.paused = NULL;
    tally_take(rig, RELIVE_OK);
    tally_take(rig, RELIVE_OK);
    tally_take(rig, RELIVE_FAILED);
    assert_int_equal(tally_take(rig, RELIVE_OK), 3);
    assert_int_equal(tally_stored(rig), 2);
    assert_int_equal(tally.heard, 0);
}

static void a_stop_is_not_seen_before_the_last_write(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    pause_writer(rig);
    tally_send(rig, "add 4 stop", NULL);
    tally_send(rig, "add 1", NULL);
    rig_expect_silence(rig);
    assert_status(relive_stop(rig->system, relive_to_name("tally/1"), RELIVE_STOP_NOW, 50, &error),
                  RELIVE_TIMEOUT, &error);
    rig->manual.paused = NULL;
    tally_take(rig, RELIVE_OK);
    tally_take(rig, RELIVE_STOPPED);
    assert_ok(relive_recreate(rig->system, "tally/1", &error));
    assert_int_equal(tally_sum(rig), 4);
}

static void a_forward_and_a_deferred_reply_wait_for_the_commit(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    pause_writer(rig);
    tally_send(rig, "add 1 defer", NULL);
    tally_send(rig, "add 2 pass reply", NULL);
    rig_settle(rig);
    relive_raw nine = relive_json("sum", "9");
    assert_ok(relive_fulfil(rig->system, tally.promise, &nine.base, NULL, &error));
    rig_expect_silence(rig);
    assert_int_equal(tally.applied, 2);
    rig->manual.paused = NULL;
    assert_int_equal(tally_take(rig, RELIVE_OK), 9);
    assert_int_equal(tally_take(rig, RELIVE_OK), 2);
    assert_int_equal(tally_sum(rig), 3);
}

static void an_append_from_outside_makes_the_actor_replay(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    assert_int_equal(tally_sum(rig), 0);
    relive_raw added = relive_json("added", "40");
    const relive_new_event event = {RELIVE_NEW_EVENT_INIT, .payload = &added.base};
    relive_append append = {RELIVE_APPEND_INIT, .actor = "tally/1", .events = &event,
                            .event_count = 1};
    assert_ok(relive_journal_append(relive_system_journal(rig->system), &append, 1, &error));
    tally_send(rig, "add 1", NULL);
    tally_take(rig, RELIVE_NOT_STORED);
    assert_int_equal(tally_sum(rig), 40);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TALLY_TEST(every_output_waits_for_the_commit_and_leaves_in_order),
        TALLY_TEST(a_hot_actor_shares_one_commit_among_its_commands),
        TALLY_TEST(a_read_with_nothing_in_flight_needs_no_writer),
        TALLY_TEST(turns_wait_past_the_bound_on_uncommitted_bytes),
        TALLY_TEST(nothing_of_a_refused_commit_is_seen),
        TALLY_TEST(a_commit_of_unknown_outcome_that_was_lost_is_forgotten),
        TALLY_TEST(a_commit_of_unknown_outcome_that_was_kept_is_replayed),
        TALLY_TEST(commands_are_refused_while_the_store_reopens_and_then_work),
        TALLY_TEST(a_restart_waits_for_its_own_turns_in_flight),
        TALLY_TEST(a_stop_is_not_seen_before_the_last_write),
        TALLY_TEST(a_forward_and_a_deferred_reply_wait_for_the_commit),
        TALLY_TEST(an_append_from_outside_makes_the_actor_replay),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
