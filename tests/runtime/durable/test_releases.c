/* Live actors whose code changes between two openings of the store, or whose replay goes wrong. */
#include "tests/runtime/durable/tally.h"

#include <string.h>

static void run(struct rig *rig, const char *words, int times)
{
    for (int i = 0; i < times; i++)
        tally_send(rig, words, NULL);
    for (int i = 0; i < times; i++)
        tally_take(rig, RELIVE_OK);
}

static void expect_refusal(struct rig *rig, relive_status status, const char *part)
{
    tally_send(rig, "reply", NULL);
    relive_answer *answer = rig_take(rig, status);
    assert_contains(answer->error, "tally/1");
    assert_contains(answer->error, part);
    relive_answer_free(answer);
}

static void delete_to(struct rig *rig, uint64_t seq)
{
    relive_error error;
    assert_ok(relive_journal_delete(relive_system_journal(rig->system), "tally/1", seq, &error));
}

/* Twelve events that each add 1, and a snapshot at 10. */
static void give_a_past(struct rig *rig)
{
    run(rig, "add 1", 10);
    run(rig, "snapshot", 1);
    run(rig, "add 1", 2);
    tally_open(rig);
}

static void a_new_state_version_replays_everything_with_one_warning(void **state)
{
    struct rig *rig = *state;
    give_a_past(rig);
    tally.kind.state_version = 1;
    tally_open(rig);
    assert_int_equal(tally_sum(rig), 12);
    assert_int_equal(tally.applied, 12);
    assert_int_equal(rig->log_entries, 1);
    assert_contains(rig->log, "state version 0");
}

static relive_status decline(relive_edit *edit, void *state, const relive_message *snapshot)
{
    (void)snapshot;
    *(long *)state = 1000;
    return relive_edit_fail(edit, "not this one");
}

static void a_declined_snapshot_skips_no_event(void **state)
{
    struct rig *rig = *state;
    give_a_past(rig);
    tally.kind.load = decline;
    tally_open(rig);
    assert_int_equal(tally_sum(rig), 12);
    assert_int_equal(tally.applied, 12);
}

static relive_status upgrade(relive_edit *edit, void *state, uint32_t version,
                             const relive_message *snapshot)
{
    (void)edit;
    assert_int_equal(version, 0);
    *(long *)state = 100 * strtol(relive_message_text(snapshot), NULL, 10);
    return RELIVE_OK;
}

static void a_trimmed_actor_needs_an_upgrade_for_a_new_state_version(void **state)
{
    struct rig *rig = *state;
    give_a_past(rig);
    delete_to(rig, 10);
    tally.kind.state_version = 1;
    tally_open(rig);
    expect_refusal(rig, RELIVE_INCOMPATIBLE, "no `upgrade`");
    tally.kind.upgrade = upgrade;
    tally_open(rig);
    run(rig, "add 1 snapshot", 1);
    tally.kind.upgrade = NULL;
    tally_open(rig);
    assert_int_equal(tally_sum(rig), 1003);
}

static void a_renamed_event_is_a_refusal_until_it_has_an_upcaster(void **state)
{
    static const char *const old_events[] = {"stray", "added", NULL};
    static const relive_upcaster upcasters[] = {RELIVE_RENAME("stray", "added"), {0}};
    struct rig *rig = *state;
    const char *const *events = tally.kind.raw_events;
    tally.kind.raw_events = old_events;
    tally_open(rig);
    run(rig, "add 5 stray", 1);
    tally.kind.raw_events = events;
    tally_open(rig);
    expect_refusal(rig, RELIVE_INCOMPATIBLE, "event 2 of type 'stray'");

    tally.kind.upcasters = upcasters;
    tally_open(rig);
    run(rig, "add 1", 1);
    assert_int_equal(tally_sum(rig), 6);
    assert_int_equal(tally.applied, 3);
    assert_int_equal(tally_stored(rig), 3);
    tally_send(rig, "stray", NULL);
    tally_take(rig, RELIVE_FAILED);
}

static relive_status (*tally_apply)(relive_edit *, void *, const relive_message *);

static relive_status stumble_at_50(relive_edit *edit, void *state, const relive_message *event)
{
    relive_status status = tally_apply(edit, state, event);
    return tally.applied == 50 ? relive_edit_fail(edit, "stumbled") : status;
}

static void a_replay_that_fails_halfway_starts_again_from_nothing(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    run(rig, "add 1", 100);
    tally_apply = tally.kind.apply;
    tally.kind.apply = stumble_at_50;
    tally_open(rig);
    expect_refusal(rig, RELIVE_STOPPED, "event 50");
    assert_ok(relive_recreate(rig->system, "tally/1", &error));
    assert_int_equal(tally_sum(rig), 100);
    assert_int_equal(tally.applied, 150);
}

static void an_event_that_cannot_be_applied_is_not_stored_and_the_next_command_works(void **state)
{
    struct rig *rig = *state;
    tally_send(rig, "add 1 bad", NULL);
    relive_answer *answer = rig_take(rig, RELIVE_FAILED);
    assert_contains(answer->error, "'bad' was not stored");
    relive_answer_free(answer);
    run(rig, "add 2", 1);
    assert_int_equal(tally_sum(rig), 2);
    assert_int_equal(tally_stored(rig), 1);
}

static void stash_three(struct rig *rig)
{
    for (int i = 0; i < 3; i++)
        tally_send(rig, "stash reply", NULL);
    rig_expect_silence(rig);
}

static void a_restart_keeps_the_stash(void **state)
{
    struct rig *rig = *state;
    stash_three(rig);
    tally_send(rig, "fail", NULL);
    tally_take(rig, RELIVE_FAILED);
    run(rig, "add 4 unstash", 1);
    for (int i = 0; i < 3; i++)
        assert_int_equal(tally_take(rig, RELIVE_OK), 4);
}

static void a_stop_answers_the_stash(void **state)
{
    struct rig *rig = *state;
    stash_three(rig);
    run(rig, "stop", 1);
    for (int i = 0; i < 3; i++)
        tally_take(rig, RELIVE_STOPPED);
    assert_int_equal(rig_counts(rig).dead_letters, 3);
}

static void an_event_after_a_delete_past_the_end_is_replayed(void **state)
{
    struct rig *rig = *state;
    run(rig, "add 1", 5);
    run(rig, "snapshot", 1);
    tally_open(rig);
    delete_to(rig, 100);
    run(rig, "add 10", 1);
    tally_open(rig);
    assert_int_equal(tally_sum(rig), 15);
    assert_int_equal(tally.applied, 1);
    assert_int_equal(tally_stored(rig), 6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TALLY_TEST(a_new_state_version_replays_everything_with_one_warning),
        TALLY_TEST(a_declined_snapshot_skips_no_event),
        TALLY_TEST(a_trimmed_actor_needs_an_upgrade_for_a_new_state_version),
        TALLY_TEST(a_renamed_event_is_a_refusal_until_it_has_an_upcaster),
        TALLY_TEST(a_replay_that_fails_halfway_starts_again_from_nothing),
        TALLY_TEST(an_event_that_cannot_be_applied_is_not_stored_and_the_next_command_works),
        TALLY_TEST(a_restart_keeps_the_stash),
        TALLY_TEST(a_stop_answers_the_stash),
        TALLY_TEST(an_event_after_a_delete_past_the_end_is_replayed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
