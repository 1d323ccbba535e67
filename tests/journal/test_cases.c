/* The behaviour that every back end must show, before and after compaction. */
#include "tests/journal/fixture.h"

#include <relive/limits.h>

#define ALL UINT64_MAX

struct read_case {
    relive_range range;
    const char *expected;
};

/* The actor "a" gets events 1 to 5; 4 and 5 come in one turn. */
static struct fixture *with_five_events(void **state)
{
    struct fixture *fixture = *state;
    for (int i = 0; i < 3; i++)
        append_notes(fixture, "a", 1);
    append_notes(fixture, "a", 2);
    return fixture;
}

static void check_reads(struct fixture *fixture, const char *actor, uint64_t highest,
                        const struct read_case *cases, size_t count)
{
    age(fixture);
    for (size_t i = 0; i < count; i++) {
        relive_error error;
        relive_cursor *cursor;
        assert_ok(relive_journal_read(fixture->journal, actor, &cases[i].range, &cursor, &error));
        assert_string_equal(drain(fixture, cursor, &error), cases[i].expected);
        assert_int_equal(relive_cursor_head(cursor).seq, highest);
        relive_cursor_close(cursor);
    }
    assert_string_equal(find_problems(fixture), "");
}

static void a_read_keeps_to_its_bounds_and_limit(void **state)
{
    static const struct read_case cases[] = {
        {RELIVE_WHOLE_HISTORY, "a1 a2 a3 a4 a5"},
        {{3, ALL, ALL}, "a3 a4 a5"},
        {{1, 3, ALL}, "a1 a2 a3"},
        {{1, ALL, 3}, "a1 a2 a3"},
        {{2, 3, ALL}, "a2 a3"},
        {{2, 5, 2}, "a2 a3"},
        {{2, 2, ALL}, "a2"},
        {{2, 4, 1}, "a2"},
        {{1, ALL, 0}, ""},
        {{3, 2, ALL}, ""},
        {{0, 4, ALL}, "a1 a2 a3 a4"},
        {{5, ALL, ALL}, "a5"},
        {{ALL, ALL, ALL}, ""},
    };
    check_reads(with_five_events(state), "a", 5, cases, COUNT_OF(cases));
}

static void an_unknown_actor_has_nothing(void **state)
{
    static const struct read_case nothing = {RELIVE_WHOLE_HISTORY, ""};
    struct fixture *fixture = with_five_events(state);
    delete_to(fixture, "nobody", 3);
    check_reads(fixture, "nobody", 0, &nothing, 1);
    assert_string_equal(list_actors(fixture, RELIVE_OK), "a:1-5");
}

static void deleted_events_are_not_read(void **state)
{
    static const struct read_case cases[] = {
        {RELIVE_WHOLE_HISTORY, "a4 a5"},
        {{3, ALL, ALL}, "a4 a5"},
        {{4, ALL, ALL}, "a4 a5"},
        {{1, 4, ALL}, "a4"},
        {{1, 3, ALL}, ""},
        {{1, 2, ALL}, ""},
    };
    struct fixture *fixture = with_five_events(state);
    delete_to(fixture, "a", 3);
    delete_to(fixture, "a", 1); /* brings nothing back */
    check_reads(fixture, "a", 5, cases, COUNT_OF(cases));
}

static void a_delete_past_the_end_hides_no_later_event(void **state)
{
    static const struct read_case nothing = {RELIVE_WHOLE_HISTORY, ""};
    static const struct read_case the_next = {RELIVE_WHOLE_HISTORY, "a6"};
    struct fixture *fixture = with_five_events(state);
    delete_to(fixture, "a", 100);
    delete_to(fixture, "a", UINT64_MAX);
    check_reads(fixture, "a", 5, &nothing, 1);
    assert_int_equal(try_append(fixture->journal, "a", 5, 1, NULL).seq, 6);
    fixture->journal = test_store_reopen(&fixture->store, fixture->journal);
    check_reads(fixture, "a", 6, &the_next, 1);
    assert_string_equal(read_feed(fixture, NULL), "a6");
}

static void an_invalid_turn_is_refused_alone_and_leaves_no_hole(void **state)
{
    struct fixture *fixture = with_five_events(state);
    relive_raw good = relive_json("note", "{}"), bad = relive_json("note", "{");
    relive_new_event events[] = {{RELIVE_NEW_EVENT_INIT, .payload = &good.base},
                                 {RELIVE_NEW_EVENT_INIT, .payload = &bad.base}};
    relive_append appends[3];
    for (size_t i = 0; i < 3; i++)
        appends[i] = (relive_append){RELIVE_APPEND_INIT, .actor = "a", .events = events,
                                     .expected_seq = RELIVE_ANY_SEQ, .event_count = i == 1 ? 2 : 1};
    relive_error error;
    assert_status(relive_journal_append(fixture->journal, appends, 3, &error), RELIVE_INVALID,
                  &error);
    assert_contains(error.message, "append 2 of 3: 'a': event 2 of the turn");
    assert_int_equal(appends[0].seq, 6);
    assert_int_equal(appends[1].status, RELIVE_INVALID);
    assert_int_equal(appends[2].status, RELIVE_OK);
    assert_int_equal(appends[2].seq, 7);
    age(fixture);
    assert_string_equal(read_history(fixture, "a", NULL, &error), "a1 a2 a3 a4 a5 a6 a7");
}

static void a_conflict_names_the_number_and_stores_nothing(void **state)
{
    struct fixture *fixture = with_five_events(state);
    age(fixture);
    relive_error error;
    relive_append append = try_append(fixture->journal, "a", 4, 1, &error);
    assert_status(append.status, RELIVE_CONFLICT, &error);
    assert_int_equal(append.seq, 5);
    assert_contains(error.message, "'a' is at sequence number 5, not the expected 4");
    assert_int_equal(try_append(fixture->journal, "new", 1, 1, NULL).status, RELIVE_CONFLICT);
    assert_string_equal(read_feed(fixture, NULL), "a1 a2 a3 a4 a5");
}

static void an_event_comes_back_with_its_own_metadata_and_time(void **state)
{
    struct fixture *fixture = *state;
    relive_raw price = relive_json("price", "{\"cents\": 0.10}");
    relive_raw empty = relive_bytes("empty", NULL, 0);
    const relive_pair first[] = {{"user", "bob"}, {0}}, second[] = {{"user", "ada"}, {0}};
    relive_new_event events[] = {
        {RELIVE_NEW_EVENT_INIT, .payload = &empty.base, .pairs = first},
        {RELIVE_NEW_EVENT_INIT, .payload = &price.base, .pairs = second, .has_time = true,
         .time = -7},
        {RELIVE_NEW_EVENT_INIT, .payload = &empty.base},
    };
    relive_append append = {RELIVE_APPEND_INIT, .actor = "a", .events = events, .event_count = 3};
    relive_error error;
    assert_ok(relive_journal_append(fixture->journal, &append, 1, &error));
    delete_to(fixture, "a", 1);
    age(fixture);

    relive_cursor *cursor;
    const relive_event *event;
    assert_ok(relive_journal_read(fixture->journal, "a", NULL, &cursor, &error));
    assert_ok(relive_cursor_next(cursor, &event, &error));
    assert_string_equal(relive_message_text(event->message), "{\"cents\": 0.10}");
    assert_int_equal(relive_message_encoding(event->message), RELIVE_JSON);
    assert_string_equal(event->pairs[0].key, "user");
    assert_string_equal(event->pairs[0].value, "ada");
    assert_int_equal(event->time, -7);
    assert_int_equal(event->position, append.position - 1);
    assert_ok(relive_cursor_next(cursor, &event, &error));
    assert_string_equal(relive_message_text(event->message), "");
    assert_null(event->pairs[0].key);
    assert_null(event->command_id);
    assert_true(event->recorded > 0 && event->time == event->recorded);
    assert_int_equal(event->position, append.position);
    relive_cursor_close(cursor);
}

static void positions_rise_across_reopening(void **state)
{
    struct fixture *fixture = *state;
    uint64_t positions[8];
    for (size_t i = 0; i < 8; i++) {
        if (i == 4) {
            age(fixture);
            fixture->journal = test_store_reopen(&fixture->store, fixture->journal);
        }
        positions[i] = append_notes(fixture, i % 2 ? "b" : "a", 1);
        assert_true(i == 0 || positions[i] > positions[i - 1]);
    }
    age(fixture);
    assert_string_equal(read_feed(fixture, NULL), "a1 b1 a2 b2 a3 b3 a4 b4");
    assert_string_equal(read_feed(fixture, &(relive_bookmark){.position = positions[3]}),
                        "a3 b3 a4 b4");
}

static void a_feed_goes_on_from_a_bookmark_inside_a_turn(void **state)
{
    struct fixture *fixture = *state;
    append_notes(fixture, "a", 3);
    relive_error error;
    relive_cursor *cursor;
    const relive_event *event;
    assert_ok(relive_journal_feed(fixture->journal, NULL, &cursor, &error));
    assert_ok(relive_cursor_next(cursor, &event, &error));
    relive_bookmark bookmark = relive_cursor_bookmark(cursor);
    relive_cursor_close(cursor);
    append_notes(fixture, "b", 1);
    age(fixture);
    assert_string_equal(read_feed(fixture, &bookmark), "a2 a3 b1");
}

static void a_feed_has_more_after_its_end_and_hides_new_deletions(void **state)
{
    struct fixture *fixture = with_five_events(state);
    delete_to(fixture, "a", 1);
    delete_to(fixture, "a", 2);
    relive_error error;
    relive_cursor *cursor;
    assert_ok(relive_journal_feed(fixture->journal, NULL, &cursor, &error));
    assert_ok(relive_cursor_wait(cursor, 0, &error));
    assert_string_equal(drain(fixture, cursor, &error), "a3 a4 a5");
    assert_status(relive_cursor_wait(cursor, 0, &error), RELIVE_TIMEOUT, &error);
    assert_ok(relive_journal_compact(fixture->journal, NULL, &error));
    append_notes(fixture, "a", 3);
    delete_to(fixture, "a", 7);
    assert_ok(relive_cursor_wait(cursor, 0, &error));
    assert_string_equal(drain(fixture, cursor, &error), "a8");
    relive_cursor_close(cursor);
}

static void a_bookmark_of_another_store_or_past_the_end_is_refused(void **state)
{
    struct fixture *fixture = with_five_events(state);
    relive_error error;
    relive_cursor *cursor;
    assert_ok(relive_journal_feed(fixture->journal, NULL, &cursor, &error));
    drain(fixture, cursor, &error);
    relive_bookmark bookmark = relive_cursor_bookmark(cursor);
    relive_cursor_close(cursor);
    age(fixture);
    assert_string_equal(read_feed(fixture, &bookmark), "");

    struct test_store other;
    test_store_create(&other, fixture->store.backend, NULL);
    relive_journal *journal = test_store_open(&other, RELIVE_WRITE);
    assert_ok(try_append(journal, "a", 0, 10, &error).status);
    assert_status(relive_journal_feed(journal, &bookmark, &cursor, &error), RELIVE_CONFLICT,
                  &error);
    assert_contains(error.message, "another store");
    assert_ok(relive_journal_close(journal, &error));
    test_store_destroy(&other);

    bookmark.position++;
    assert_status(relive_journal_feed(fixture->journal, &bookmark, &cursor, &error),
                  RELIVE_CONFLICT, &error);
    assert_contains(error.message, "older copy");
}

static void a_history_ends_where_it_ended_when_it_was_opened(void **state)
{
    struct fixture *fixture = with_five_events(state);
    relive_error error;
    relive_cursor *cursor;
    assert_ok(relive_journal_read(fixture->journal, "a", NULL, &cursor, &error));
    append_notes(fixture, "a", 1);
    assert_string_equal(drain(fixture, cursor, &error), "a1 a2 a3 a4 a5");
    relive_cursor_close(cursor);
}

static void events_that_go_during_a_read_are_not_passed_over_in_silence(void **state)
{
    struct fixture *fixture = with_five_events(state);
    relive_error error;
    relive_cursor *cursor;
    assert_ok(relive_journal_read(fixture->journal, "a", NULL, &cursor, &error));
    delete_to(fixture, "a", 4);
    assert_ok(relive_journal_compact(fixture->journal, NULL, &error));
    assert_string_equal(drain(fixture, cursor, &error), "history_gone a5");
    assert_contains(error.message, "'a': events 1 to 4");
    relive_cursor_close(cursor);
}

static void compacting_and_rebuilding_change_no_total(void **state)
{
    struct fixture *fixture = with_five_events(state);
    append_notes(fixture, "\xc3\xa9", 2);
    append_notes(fixture, "B", 1);
    relive_error error;
    for (uint64_t round = 1; round <= 2; round++) {
        delete_to(fixture, "a", 2 * round - 1);
        delete_to(fixture, "a", 2 * round);
        delete_to(fixture, "B", ALL);
        struct totals before = totals_of(fixture);
        assert_int_equal(before.events, 7 - 2 * round);
        assert_int_equal(before.actors, 3);
        assert_ok(relive_journal_compact(fixture->journal, NULL, &error));
        struct totals compacted = totals_of(fixture);
        assert_memory_equal(&compacted, &before, sizeof before);
        assert_ok(relive_journal_rebuild(fixture->journal, &error));
        struct totals rebuilt = totals_of(fixture);
        assert_memory_equal(&rebuilt, &before, sizeof before);
    }
    age(fixture);
    assert_string_equal(list_actors(fixture, RELIVE_OK), "B:2-1 a:5-5 \xc3\xa9:1-2");
    assert_string_equal(find_problems(fixture), "");
    relive_journal_info info = {RELIVE_JOURNAL_INFO_INIT};
    assert_ok(relive_journal_describe(fixture->journal, &info, &error));
    assert_int_equal(info.events, 3);
    assert_int_equal(info.actors, 3);
}

static void store_command(struct fixture *fixture, const char *id, size_t events,
                          const char *rejection)
{
    relive_error error;
    relive_raw done = relive_json("done", "true");
    struct payload reply;
    struct draft draft = rl_draft(rl_system_allocator());
    for (size_t i = 0; i < events; i++)
        draft_note(&draft, 500);
    assert_ok(rl_payload_check(&reply, &done.base, RELIVE_MAX_PAYLOAD_BYTES, rl_system_allocator(),
                               &error));
    assert_ok(rl_draft_set_answer(&draft, rl_slice_of(id), 77,
                                  rejection ? RELIVE_REJECTED : RELIVE_OK,
                                  rejection ? NULL : &reply, rejection, &error));
    store_draft(fixture, "a", &draft);
    rl_draft_free(&draft);
}

static void answers_outlive_their_events(void **state)
{
    struct fixture *fixture = *state;
    store_command(fixture, "first", 20, NULL);
    store_command(fixture, "second", 0, "no funds");
    store_command(fixture, "third", 20, NULL);
    delete_to(fixture, "a", 22);
    age(fixture);

    relive_error error;
    struct stored_answer answer;
    struct record_list list = rl_record_list(rl_system_allocator());
    struct slice a = rl_slice_of("a"), first = rl_slice_of("first");
    assert_ok(rl_journal_find_answer(fixture->journal, a, first, &list, &answer, &error));
    assert_true(answer.found && answer.status == RELIVE_OK && answer.has_reply);
    assert_true(answer.seq == 20 && answer.command_hash == 77);
    assert_true(rl_slice_equal(answer.reply.data, rl_slice_of("true")));
    assert_ok(
        rl_journal_find_answer(fixture->journal, a, rl_slice_of("second"), &list, &answer, &error));
    assert_true(answer.found && answer.status == RELIVE_REJECTED && answer.seq == 20);
    assert_true(rl_slice_equal(answer.rejection, rl_slice_of("no funds")));
    assert_ok(
        rl_journal_find_answer(fixture->journal, rl_slice_of("b"), first, &list, &answer, &error));
    assert_false(answer.found);
    rl_record_list_free(&list);

    relive_cursor *cursor;
    const relive_event *event;
    assert_ok(relive_journal_read(fixture->journal, "a", NULL, &cursor, &error));
    for (uint64_t seq = 23; seq <= 40; seq++) {
        assert_ok(relive_cursor_next(cursor, &event, &error));
        assert_int_equal(event->seq, seq);
        assert_string_equal(event->command_id, "third");
    }
    relive_cursor_close(cursor);
    assert_string_equal(find_problems(fixture), "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_read_keeps_to_its_bounds_and_limit),
        cmocka_unit_test(an_unknown_actor_has_nothing),
        cmocka_unit_test(deleted_events_are_not_read),
        cmocka_unit_test(a_delete_past_the_end_hides_no_later_event),
        cmocka_unit_test(an_invalid_turn_is_refused_alone_and_leaves_no_hole),
        cmocka_unit_test(a_conflict_names_the_number_and_stores_nothing),
        cmocka_unit_test(an_event_comes_back_with_its_own_metadata_and_time),
        cmocka_unit_test(positions_rise_across_reopening),
        cmocka_unit_test(a_feed_goes_on_from_a_bookmark_inside_a_turn),
        cmocka_unit_test(a_feed_has_more_after_its_end_and_hides_new_deletions),
        cmocka_unit_test(a_bookmark_of_another_store_or_past_the_end_is_refused),
        cmocka_unit_test(a_history_ends_where_it_ended_when_it_was_opened),
        cmocka_unit_test(events_that_go_during_a_read_are_not_passed_over_in_silence),
        cmocka_unit_test(compacting_and_rebuilding_change_no_total),
        cmocka_unit_test(answers_outlive_their_events),
    };
    return run_on_backends(tests, COUNT_OF(tests), true);
}
