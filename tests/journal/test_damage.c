/* Reading a log that is damaged, or that makes no sense though its back end has no complaint. */
#include "tests/journal/fixture.h"

/* Commits a record behind the writer's back. It says that it has `claimed` events. */
static void plant(struct fixture *fixture, const char *actor, uint8_t flags, uint64_t seq_before,
                  uint64_t claimed, size_t events)
{
    struct draft draft = rl_draft(rl_system_allocator());
    struct buffer bytes = rl_buffer(rl_system_allocator());
    for (size_t i = 0; i < events; i++)
        draft_note(&draft, 1);
    rl_record_write(&bytes, &(struct record){.flags = flags,
                                             .name = rl_slice_of(actor),
                                             .seq_before = seq_before,
                                             .event_count = claimed,
                                             .sections = rl_buffer_slice(&draft.sections)});
    struct commit_turn turn = {.size = bytes.size};
    struct commit commit = {.records = rl_buffer_slice(&bytes), .turns = &turn, .turn_count = 1};
    struct backend *backend = rl_journal_backend(fixture->journal);
    relive_error error;
    assert_ok(backend->table->commit(backend, &commit, &error));
    rl_buffer_free(&bytes);
    rl_draft_free(&draft);
}

static void damage_stands_in_the_place_of_its_events_only(void **state)
{
    struct fixture *fixture = *state;
    relive_error error;
    append_notes(fixture, "a", 1);
    uint64_t position = append_notes(fixture, "a", 2);
    append_notes(fixture, "b", 1);
    append_notes(fixture, "a", 1);
    rl_memory_store_damage_record(fixture->store.memory, position);
    assert_string_equal(read_history(fixture, "a", NULL, &error), "a1 damaged a4");
    assert_string_equal(error.message,
                        "'a': events 2 to 3 cannot be read: positions 2 to 3 are damaged");
    assert_string_equal(read_history(fixture, "a", &(relive_range){1, 1, 9}, &error), "a1");
    assert_string_equal(read_history(fixture, "a", &(relive_range){4, 9, 9}, &error), "a4");
    assert_string_equal(read_history(fixture, "b", NULL, &error), "b1");
    assert_string_equal(read_feed(fixture, NULL), "a1 damaged b1 a4");
    assert_string_equal(find_problems(fixture),
                        "positions 2 to 3 are damaged\n'a': its history lacks events 2 to 3\n");
    assert_int_equal(relive_journal_compact(fixture->journal, NULL, NULL), RELIVE_DAMAGED);
}

static void an_actor_whose_newest_record_is_damaged_takes_no_number_again(void **state)
{
    struct fixture *fixture = *state;
    relive_error error;
    relive_cursor *cursor;
    append_notes(fixture, "a", 1);
    rl_memory_store_damage_record(fixture->store.memory, append_notes(fixture, "a", 1));
    assert_status(try_append(fixture->journal, "a", RELIVE_ANY_SEQ, 1, &error).status,
                  RELIVE_DAMAGED, &error);
    assert_contains(error.message, "'a'");
    assert_int_equal(relive_journal_read(fixture->journal, "a", NULL, &cursor, NULL),
                     RELIVE_DAMAGED);
    append_notes(fixture, "b", 1);
    assert_string_equal(list_actors(fixture, RELIVE_DAMAGED), "a:1-1? b:1-1");
}

static void a_history_that_ends_short_of_its_head_is_damaged(void **state)
{
    struct fixture *fixture = *state;
    relive_error error;
    relive_cursor *cursor;
    append_notes(fixture, "a", 1);
    assert_ok(rl_journal_read_from(fixture->journal, rl_slice_of("a"), (relive_head){.seq = 2},
                                   NULL, 0, &cursor, &error));
    assert_string_equal(drain(fixture, cursor, &error), "a1 damaged");
    assert_contains(error.message, "'a': event 2 cannot be read: missing");
    relive_cursor_close(cursor);
}

static void a_gap_is_found_without_the_back_end(void **state)
{
    struct fixture *fixture = *state;
    relive_error error;
    plant(fixture, "a", RECORD_END, 4, 1, 1);
    delete_to(fixture, "a", 2);
    assert_string_equal(read_history(fixture, "a", NULL, &error), "damaged a5");
    assert_contains(error.message, "'a': events 3 to 4");
    assert_string_equal(find_problems(fixture), "'a': its history lacks events 3 to 4\n");
}

static void a_repeated_number_is_never_lent_twice(void **state)
{
    struct fixture *fixture = *state;
    relive_error error;
    append_notes(fixture, "a", 2);
    plant(fixture, "a", RECORD_END, 1, 1, 1);
    plant(fixture, "a", RECORD_END, 2, 1, 1);
    assert_string_equal(read_history(fixture, "a", NULL, &error), "a1 a2 damaged a3");
    assert_contains(error.message, "event 2 is stored a second time");
    assert_string_equal(find_problems(fixture), "'a': its numbers go back from 2 to 1\n");
}

static void half_a_turn_is_not_a_history(void **state)
{
    struct fixture *fixture = *state;
    relive_head head;
    plant(fixture, "a", 0, 0, 2, 2);
    assert_int_equal(relive_journal_head(fixture->journal, "a", &head, NULL), RELIVE_DAMAGED);
    assert_string_equal(find_problems(fixture), "'a': the turn that holds event 2 never ends\n");
    append_notes(fixture, "b", 1);
    assert_string_equal(find_problems(fixture), "'a': the turn that holds event 2 never ends\n");
}

static void malformed_records_are_named_and_passed(void **state)
{
    struct fixture *fixture = *state;
    relive_error error;
    plant(fixture, "a", RECORD_END, 0, 3, 1);
    append_notes(fixture, "a", 1);
    plant(fixture, "b", RECORD_END | RECORD_COMMAND, 0, 1, 1);
    plant(fixture, "c", RECORD_END | RECORD_DELETION, 0, 0, 0);
    plant(fixture, "shop.Order", RECORD_END | RECORD_SYSTEM, 0, 0, 0);
    assert_string_equal(read_history(fixture, "a", NULL, &error), "a1 damaged a4");
    assert_contains(error.message, "'a': events 2 to 3");
    assert_string_equal(read_feed(fixture, NULL), "a1 damaged a4 b1");
    const char *problems = find_problems(fixture);
    assert_contains(problems, "'a': the record at position 3 holds another number of events");
    assert_contains(problems, "'b': the record at position 5 holds a malformed command id");
    assert_contains(problems, "'c': the record at position 6 holds a malformed deletion");
    assert_contains(problems, "the schema of 'shop.Order' cannot be read");
}

/* Reads on after running out of memory, and counts the events. */
static size_t count_patiently(relive_cursor *cursor)
{
    size_t count = 0;
    const relive_event *event;
    for (relive_status status; (status = relive_cursor_next(cursor, &event, NULL)) != RELIVE_END;) {
        assert_true(status == RELIVE_OK || status == RELIVE_NO_MEMORY);
        if (status == RELIVE_OK)
            assert_int_equal(event->seq, 11 + count++);
    }
    relive_cursor_close(cursor);
    return count;
}

static void running_out_of_memory_loses_no_event_from_a_read_or_a_compaction(void **state)
{
    struct fixture *fixture = *state;
    for (int i = 0; i < 50; i++)
        append_notes(fixture, "a", 3);
    delete_to(fixture, "a", 10);
    bool failed_one = true;
    for (long countdown = 1; failed_one; countdown++) {
        relive_cursor *cursor;
        fixture->faulty.countdown = countdown;
        relive_status status = relive_journal_compact(fixture->journal, NULL, NULL);
        assert_true(status == RELIVE_OK || status == RELIVE_NO_MEMORY);
        if (relive_journal_read(fixture->journal, "a", NULL, &cursor, NULL) == RELIVE_OK)
            assert_int_equal(count_patiently(cursor), 140);
        if (relive_journal_feed(fixture->journal, NULL, &cursor, NULL) == RELIVE_OK)
            assert_int_equal(count_patiently(cursor), 140);
        failed_one = atomic_exchange(&fixture->faulty.countdown, 0) == 0;
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        test_by_hand(damage_stands_in_the_place_of_its_events_only),
        test_by_hand(an_actor_whose_newest_record_is_damaged_takes_no_number_again),
        test_by_hand(a_history_that_ends_short_of_its_head_is_damaged),
        test_by_hand(a_gap_is_found_without_the_back_end),
        test_by_hand(a_repeated_number_is_never_lent_twice),
        test_by_hand(half_a_turn_is_not_a_history),
        test_by_hand(malformed_records_are_named_and_passed),
        test_by_hand(running_out_of_memory_loses_no_event_from_a_read_or_a_compaction),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
