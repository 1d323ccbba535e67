/* relive_finish: the actor rejects for good, and in time all but its name and number goes. */
#include "journal/journal.h"
#include "journal/walk.h"
#include "recovery/check.h"
#include "tests/runtime/retention/mortal.h"

static struct rig *open_keeping(void **state, uint64_t finished_kept_ms)
{
    tally.kind.finished_kept_ms = finished_kept_ms;
    tally_open(*state);
    return *state;
}

static void expect_finished(struct rig *rig)
{
    tally_send(rig, "add 1", NULL);
    relive_answer *answer = rig_take(rig, RELIVE_REJECTED);
    assert_contains(answer->error, "'tally/1' is finished");
    relive_answer_free(answer);
    assert_true(mortal_head(rig).finished);
}

static void a_finished_actor_rejects_all_but_repeats_even_after_reopening(void **state)
{
    struct rig *rig = open_keeping(state, 0);
    rig->manual.paused = RIG_WRITER;
    tally_send(rig, "finish add 5 reply", "last");
    tally_send(rig, "add 1", "late");
    rig_expect_silence(rig);
    rig->manual.paused = NULL;
    assert_int_equal(tally_take(rig, RELIVE_OK), 5);
    tally_take(rig, RELIVE_REJECTED);
    mortal_pass(rig, 1000 * HOUR_MS);
    mortal_compact(rig);
    expect_finished(rig);
    assert_int_equal(mortal_ask(rig, "finish add 5 reply", "last", RELIVE_OK), 5);
    assert_int_equal(mortal_info(rig).events, 1);
    assert_int_equal(tally.applied, 0);

    relive_error error;
    relive_raw added = relive_json("added", "1");
    const relive_new_event event = {RELIVE_NEW_EVENT_INIT, .payload = &added.base};
    relive_append append = {RELIVE_APPEND_INIT, .actor = "tally/1", .expected_seq = 1,
                            .events = &event, .event_count = 1};
    assert_status(relive_journal_append(relive_system_journal(rig->system), &append, 1, &error),
                  RELIVE_CONFLICT, &error);
    assert_contains(error.message, "is finished");
}

static void a_turn_that_is_not_stored_finishes_nothing(void **state)
{
    struct rig *rig = open_keeping(state, 1);
    mortal_ask(rig, "finish reject", "a", RELIVE_REJECTED);
    mortal_ask(rig, "finish fail", NULL, RELIVE_FAILED);
    mortal_ask(rig, "finish bad", NULL, RELIVE_FAILED);
    mortal_ask(rig, "finish sour", NULL, RELIVE_FAILED);
    rl_memory_store_fail_commit(rig->store, COMMIT_UNKNOWN_LOST, 0);
    mortal_ask(rig, "finish add 1", NULL, RELIVE_UNKNOWN);
    mortal_pass(rig, 5000);
    assert_int_equal(mortal_ask(rig, "add 2 reply", NULL, RELIVE_OK), 2);
    assert_int_equal(mortal_expiries(rig), 0);

    rl_memory_store_fail_commit(rig->store, COMMIT_UNKNOWN_KEPT, 2);
    mortal_ask(rig, "finish", NULL, RELIVE_UNKNOWN);
    mortal_pass(rig, 5000);
    expect_finished(rig);
    assert_true(mortal_head(rig).gone);
}

static void an_actor_without_events_can_finish(void **state)
{
    struct rig *rig = open_keeping(state, 1);
    mortal_ask(rig, "finish", NULL, RELIVE_OK);
    mortal_pass(rig, 1000);
    mortal_compact(rig);
    expect_finished(rig);
    assert_int_equal(mortal_info(rig).actors + mortal_expiries(rig), 0);
}

static relive_status count_bytes(void *bytes, const struct record *record, uint64_t position,
                                 relive_error *error)
{
    (void)position;
    (void)error;
    if (!(record->flags & RECORD_SYSTEM))
        *(size_t *)bytes += record->bytes.size;
    return RELIVE_OK;
}

static size_t log_bytes(struct rig *rig)
{
    relive_error error;
    size_t bytes = 0;
    const struct walk walk = {.record = count_bytes, .context = &bytes};
    assert_ok(rl_walk(rl_journal_backend(relive_system_journal(rig->system)), rl_system_allocator(),
                      &walk, &error));
    return bytes;
}

static void an_actor_without_events_goes_with_its_ids(void **state)
{
    struct rig *rig = open_keeping(state, 1);
    mortal_ask(rig, "reject", "first", RELIVE_REJECTED);
    mortal_ask(rig, "finish", "last", RELIVE_OK);
    mortal_pass(rig, 1000);
    mortal_compact(rig);
    mortal_ask(rig, "finish", "last", RELIVE_OK);
    mortal_pass(rig, HOUR_MS * 24 * 7);
    mortal_compact(rig);
    assert_in_range(log_bytes(rig), 1, 20);
    assert_true(mortal_head(rig).gone);
    assert_int_equal(mortal_info(rig).actors, 0);
    expect_finished(rig);
}

static void after_its_time_only_a_tiny_healthy_mark_is_left(void **state)
{
    struct rig *rig = open_keeping(state, HOUR_MS);
    mortal_ask(rig, "add 1 add 1 snapshot", "first", RELIVE_OK);
    mortal_ask(rig, "add 1 snapshot", NULL, RELIVE_OK);
    mortal_ask(rig, "finish reply", "last", RELIVE_OK);
    mortal_pass(rig, HOUR_MS - 1000);
    assert_int_equal(mortal_info(rig).events, 3);
    tally_open(rig);
    mortal_pass(rig, 2000);
    assert_int_equal(mortal_info(rig).events + mortal_info(rig).snapshots, 0);
    assert_int_equal(mortal_expiries(rig), 0);
    mortal_compact(rig);
    assert_int_equal(mortal_ask(rig, "finish reply", "last", RELIVE_OK), 3);

    mortal_pass(rig, HOUR_MS * 24 * 7);
    mortal_compact(rig);
    assert_in_range(log_bytes(rig), 1, 20);
    mortal_ask(rig, "finish reply", "last", RELIVE_REJECTED);
    relive_head head = mortal_head(rig);
    assert_true(head.finished && head.gone && head.seq == 3);
    assert_int_equal(mortal_info(rig).actors, 1);

    relive_error error;
    relive_replayed *replayed;
    relive_journal *journal = relive_system_journal(rig->system);
    assert_ok(rl_check_recovery(journal, "tally/1", &error));
    assert_ok(relive_trim(journal,
                          &(relive_trim_options){RELIVE_TRIM_OPTIONS_INIT, .kinds = tally.kinds},
                          NULL, &error));
    assert_status(relive_replay(journal, &tally.kind, "tally/1", NULL, &replayed, &error),
                  RELIVE_HISTORY_GONE, &error);
    assert_contains(error.message, "finished");
    assert_string_equal(rig->log, "");
}

static void a_finish_outlasts_a_trim_of_its_turn(void **state)
{
    tally.kind.trims = true;
    struct rig *rig = open_keeping(state, 0);
    mortal_ask(rig, "finish add 4 snapshot", NULL, RELIVE_OK);
    mortal_pass(rig, 1000);
    mortal_compact(rig);
    expect_finished(rig);
    assert_true(mortal_head(rig).deleted_to == 1 && !mortal_head(rig).gone);
    assert_int_equal(mortal_info(rig).snapshots, 1);

    /* A time that is set later holds for those that have finished already. */
    open_keeping(state, 1);
    mortal_pass(rig, 1000);
    assert_true(mortal_head(rig).gone);
    assert_int_equal(mortal_info(rig).snapshots, 0);
}

static void a_finished_actor_waits_for_projections(void **state)
{
    struct rig *rig = open_keeping(state, 1);
    mortal_ask(rig, "add 1", NULL, RELIVE_OK);
    mortal_project_to(rig, mortal_info(rig).position);
    mortal_ask(rig, "finish add 1", NULL, RELIVE_OK);
    mortal_pass(rig, 1000);
    uint64_t commits = rl_memory_store_commits(rig->store);
    mortal_pass(rig, 100000);
    assert_int_equal(rl_memory_store_commits(rig->store), commits);
    assert_int_equal(mortal_info(rig).events, 2);
    mortal_project_to(rig, mortal_info(rig).position);
    mortal_pass(rig, 2000);
    assert_true(mortal_head(rig).gone);
}

static void a_durable_message_to_a_finished_actor_is_returned(void **state)
{
    struct rig *rig = open_keeping(state, 1);
    mortal_ask(rig, "finish add 1", NULL, RELIVE_OK);
    mortal_pass(rig, 1000);
    mortal_ask_other(rig, 2, "post");
    tally_take(rig, RELIVE_OK);
    mortal_pass(rig, 1000);
    assert_contains(mortal_returned, "is finished");
}

static long hooks_run;

static relive_status count_hook(relive_turn *turn, void *context)
{
    (void)context;
    assert_int_equal(*(const long *)relive_state(turn), hooks_run ? 7 : 0);
    hooks_run++;
    return RELIVE_OK;
}

static void a_finished_actor_leaves_memory_and_runs_no_hook_again(void **state)
{
    tally.kind.pre_start = tally.kind.post_stop = count_hook;
    struct rig *rig = open_keeping(state, HOUR_MS);
    uint64_t others = rig_counts(rig).actors;
    mortal_ask(rig, "tick", NULL, RELIVE_OK);
    tally_send(rig, "stash", NULL);
    mortal_ask(rig, "finish add 7", NULL, RELIVE_OK);
    tally_take(rig, RELIVE_REJECTED);
    for (int i = 0; i < 2; i++) {
        rig_settle(rig);
        assert_int_equal(rig_counts(rig).actors, others);
        expect_finished(rig);
    }
    assert_int_equal(hooks_run, 2);
    assert_int_equal(tally.recoveries, 1);
}

static relive_status (*decide_one)(relive_turn *, const void *, const relive_message *);

static relive_status decide_each(const void *state, const relive_item *items, size_t count)
{
    for (size_t i = 0; i < count; i++)
        decide_one(items[i].turn, state, items[i].message);
    return RELIVE_OK;
}

static void items_after_the_finish_of_a_batch_are_rejected_and_send_nothing(void **state)
{
    decide_one = tally.kind.decide;
    tally.kind.decide = NULL;
    tally.kind.decide_bulk = decide_each;
    struct rig *rig = open_keeping(state, 0);
    tally_send(rig, "add 1", NULL);
    tally_send(rig, "finish add 1 snapshot", NULL);
    tally_send(rig, "add 1 tell", NULL);
    tally_take(rig, RELIVE_OK);
    tally_take(rig, RELIVE_OK);
    tally_take(rig, RELIVE_REJECTED);
    mortal_pass(rig, 1000);
    assert_int_equal(tally.heard, 0);
    assert_int_equal(tally_stored(rig), 2);
    assert_int_equal(mortal_info(rig).snapshots, 1);
}

static void thousands_of_finished_actors_go_in_a_few_commits(void **state)
{
    struct rig *rig = open_keeping(state, 5000);
    for (int i = 0; i < 1500; i++)
        mortal_ask_other(rig, i, "finish add 1");
    for (int i = 0; i < 1500; i++)
        tally_take(rig, RELIVE_OK);
    uint64_t commits = rl_memory_store_commits(rig->store);
    mortal_pass(rig, 5200);
    assert_int_equal(mortal_info(rig).events + mortal_expiries(rig), 0);
    assert_in_range(rl_memory_store_commits(rig->store) - commits, 1, 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        MORTAL_TEST(a_finished_actor_rejects_all_but_repeats_even_after_reopening),
        MORTAL_TEST(a_turn_that_is_not_stored_finishes_nothing),
        MORTAL_TEST(an_actor_without_events_can_finish),
        MORTAL_TEST(an_actor_without_events_goes_with_its_ids),
        MORTAL_TEST(after_its_time_only_a_tiny_healthy_mark_is_left),
        MORTAL_TEST(a_finish_outlasts_a_trim_of_its_turn),
        MORTAL_TEST(a_finished_actor_waits_for_projections),
        MORTAL_TEST(a_durable_message_to_a_finished_actor_is_returned),
        MORTAL_TEST(a_finished_actor_leaves_memory_and_runs_no_hook_again),
        MORTAL_TEST(items_after_the_finish_of_a_batch_are_rejected_and_send_nothing),
        MORTAL_TEST(thousands_of_finished_actors_go_in_a_few_commits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
