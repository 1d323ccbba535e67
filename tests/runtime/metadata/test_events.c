/* What a durable actor stores about its events. */
#include "tests/runtime/durable/tally.h"

#include <stdio.h>
#include <string.h>

/* "with" persists an event with these; all else is a tally's command. */
static relive_persist_options with;
static relive_status (*tally_decide)(relive_turn *, const void *, const relive_message *);

static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    relive_raw one = relive_json("added", "1");
    if (strcmp(relive_message_text(command), "with") == 0)
        return relive_persist_with(turn, &one.base, &with);
    return tally_decide(turn, state, command);
}

static int set_up(void **state)
{
    rig_set_up(state);
    tally_init();
    tally_decide = tally.kind.decide;
    tally.kind.decide = decide;
    with = (relive_persist_options){RELIVE_PERSIST_OPTIONS_INIT};
    tally_open(*state);
    return 0;
}

static void send_traced(struct rig *rig, const char *words, const char *id, const char *correlation)
{
    relive_error error;
    relive_raw command = relive_bytes("words", words, strlen(words));
    const relive_send_options options = {RELIVE_SEND_OPTIONS_INIT, .id = id,
                                         .correlation = correlation};
    assert_ok(
        relive_send(rig->inbox, relive_to_name("tally/1"), &command.base, &options, 0, &error));
}

static void run(struct rig *rig, const char *words)
{
    tally_send(rig, words, NULL);
    tally_take(rig, RELIVE_OK);
}

static const char *or_dash(const char *text)
{
    return text ? text : "-";
}

/* Each event as "actor correlation cause tag value;". */
static void expect_feed(struct rig *rig, const char *expected)
{
    relive_error error;
    relive_cursor *cursor;
    char text[512] = "";
    rig_settle(rig);
    assert_ok(relive_journal_feed(relive_system_journal(rig->system), NULL, &cursor, &error));
    for (const relive_event *event; relive_cursor_next(cursor, &event, NULL) == RELIVE_OK;)
        snprintf(text + strlen(text), sizeof text - strlen(text), "%s %s %s %s %s;",
                 event->actor + strlen("tally/"), or_dash(event->correlation),
                 or_dash(event->cause), or_dash(event->tags[0]), or_dash(event->pairs[0].value));
    relive_cursor_close(cursor);
    assert_string_equal(text, expected);
}

static void events_store_their_turns_correlation_and_cause(void **state)
{
    struct rig *rig = *state;
    send_traced(rig, "add 1 add 2", "id1", "c");
    send_traced(rig, "add 1", "id2", NULL);
    send_traced(rig, "add 1 pass", NULL, "d");
    tally_open(rig);
    expect_feed(rig, "1 c id1 - -;1 c id1 - -;1 - - - -;1 d - - -;2 d - - -;");
}

static void a_stashed_command_keeps_its_own_correlation(void **state)
{
    struct rig *rig = *state;
    send_traced(rig, "add 1 stash", NULL, "c");
    send_traced(rig, "unstash", NULL, "d");
    expect_feed(rig, "1 c - - -;1 c - - -;");
}

static void a_repeat_under_another_correlation_is_still_a_repeat(void **state)
{
    struct rig *rig = *state;
    send_traced(rig, "add 1", "id", "c");
    send_traced(rig, "add 1", "id", "d");
    tally_take(rig, RELIVE_OK);
    tally_take(rig, RELIVE_OK);
    expect_feed(rig, "1 c id - -;");
}

static void tags_and_pairs_are_stored_with_their_event_or_not_at_all(void **state)
{
    static const char *const tags[] = {"red", NULL}, *const bad_tags[] = {"", NULL};
    static const relive_pair pairs[] = {{"user", "ada"}, {0}};
    struct rig *rig = *state;
    with.tags = tags;
    with.pairs = pairs;
    rl_memory_store_fail_commit(rig->store, COMMIT_REFUSED, 0);
    send_traced(rig, "with", NULL, "lost");
    tally_take(rig, RELIVE_NOT_STORED);
    send_traced(rig, "with", NULL, "c");
    tally_take(rig, RELIVE_OK);
    run(rig, "add 1");
    with.tags = bad_tags;
    tally_send(rig, "with", NULL);
    tally_take(rig, RELIVE_FAILED);
    assert_contains(rig->log, "a tag");
    expect_feed(rig, "1 c - red ada;1 - - - -;");
}

static void expect_past(struct rig *rig, int64_t time, uint64_t seq, uint64_t snapshot_seq)
{
    relive_error error;
    relive_replayed *replayed;
    const relive_replay_options options = {RELIVE_REPLAY_OPTIONS_INIT, .has_time = true,
                                           .time = time};
    assert_ok(relive_replay(relive_system_journal(rig->system), &tally.kind, "tally/1", &options,
                            &replayed, &error));
    assert_int_equal(replayed->seq, seq);
    assert_int_equal(replayed->snapshot_seq, snapshot_seq);
    relive_replayed_free(replayed);
}

static void run_at(struct rig *rig, int64_t time)
{
    with.has_time = true;
    with.time = time;
    run(rig, "with");
}

static void a_snapshot_knows_the_latest_own_time_of_live_events(void **state)
{
    struct rig *rig = *state;
    run_at(rig, 10);
    run_at(rig, 30);
    run_at(rig, 20);
    run(rig, "snapshot");
    tally_open(rig);
    expect_past(rig, 25, 1, 0);
    expect_past(rig, 30, 3, 3);
}

static void an_early_own_time_does_not_hide_the_stamps_before_it(void **state)
{
    struct rig *rig = *state;
    run_at(rig, 10);
    run(rig, "add 1");
    run_at(rig, 20);
    run(rig, "snapshot");
    tally_open(rig);
    expect_past(rig, 25, 1, 0);
    expect_past(rig, INT64_MAX - 1, 3, 3);
}

#define EVENT_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, rig_tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        EVENT_TEST(events_store_their_turns_correlation_and_cause),
        EVENT_TEST(a_stashed_command_keeps_its_own_correlation),
        EVENT_TEST(a_repeat_under_another_correlation_is_still_a_repeat),
        EVENT_TEST(tags_and_pairs_are_stored_with_their_event_or_not_at_all),
        EVENT_TEST(a_snapshot_knows_the_latest_own_time_of_live_events),
        EVENT_TEST(an_early_own_time_does_not_hide_the_stamps_before_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
