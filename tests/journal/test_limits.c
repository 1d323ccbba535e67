/* Large input up to the limits, refusal past them, and calls that are made wrongly. */
#include "tests/journal/fixture.h"

#include <relive/limits.h>
#include <sys/stat.h>

static void fill_with(char *text, size_t size, const char *letter)
{
    size_t width = strlen(letter);
    for (size_t i = 0; i < size; i++)
        text[i] = (char)(i < size - size % width ? letter[i % width] : '/');
    text[size] = '\0';
}

static void long_names_in_any_script_are_kept_apart(void **state)
{
    static const char *const letters[] = {"x", "\xd0\xb6", "\xe6\x97\xa5", "\xf0\x9f\x8f\xa6"};
    static const size_t sizes[] = {1000, 1001, RELIVE_MAX_NAME_BYTES};
    struct fixture *fixture = *state;
    char name[RELIVE_MAX_NAME_BYTES + 1];
    for (size_t i = 0; i < COUNT_OF(letters) * COUNT_OF(sizes); i++) {
        fill_with(name, sizes[i % COUNT_OF(sizes)], letters[i / COUNT_OF(sizes)]);
        append_notes(fixture, name, 100 * i + 1);
    }
    age(fixture);
    for (size_t i = 0; i < COUNT_OF(letters) * COUNT_OF(sizes); i++) {
        fill_with(name, sizes[i % COUNT_OF(sizes)], letters[i / COUNT_OF(sizes)]);
        relive_error error;
        relive_cursor *cursor;
        const relive_event *event;
        assert_ok(relive_journal_read(fixture->journal, name, NULL, &cursor, &error));
        for (size_t seq = 1; seq <= 100 * i + 1; seq++) {
            assert_ok(relive_cursor_next(cursor, &event, &error));
            assert_string_equal(event->actor, name);
        }
        assert_status(relive_cursor_next(cursor, &event, &error), RELIVE_END, NULL);
        relive_cursor_close(cursor);
    }
}

static void an_event_of_16_mb_comes_back_whole(void **state)
{
    struct fixture *fixture = *state;
    size_t size = (size_t)16 << 20, read_size;
    uint64_t *words = malloc(size), seed = 1;
    assert_non_null(words);
    for (size_t i = 0; i < size / sizeof *words; i++)
        words[i] = random_below(&seed, UINT64_MAX);
    relive_raw scan = relive_bytes("scan", words, size);
    relive_error error;
    append_notes(fixture, "a", 1);
    assert_ok(try_payload(fixture->journal, "a", &scan.base, NULL, &error).status);
    append_notes(fixture, "a", 1);
    age(fixture);

    relive_cursor *cursor;
    const relive_event *event;
    assert_ok(
        relive_journal_read(fixture->journal, "a", &(relive_range){2, 3, 2}, &cursor, &error));
    assert_ok(relive_cursor_next(cursor, &event, &error));
    const void *data = relive_message_data(event->message, &read_size);
    assert_true(read_size == size && memcmp(data, words, size) == 0);
    assert_string_equal(drain(fixture, cursor, &error), "a3");
    relive_cursor_close(cursor);
    free(words);
}

static void check_numbered(relive_cursor *cursor, uint64_t first, uint64_t last, uint64_t position)
{
    relive_error error;
    const relive_event *event;
    for (uint64_t seq = first; seq <= last; seq++) {
        assert_ok(relive_cursor_next(cursor, &event, &error));
        assert_int_equal(event->seq, seq);
        assert_int_equal(event->position, position - (last - seq));
        assert_int_equal(event->time, seq);
    }
    assert_status(relive_cursor_next(cursor, &event, &error), RELIVE_END, NULL);
    relive_cursor_close(cursor);
}

static void a_long_turn_is_read_and_deleted_from_any_event(void **state)
{
    enum {
        EVENTS = 30000
    };
    struct fixture *fixture = *state;
    relive_raw note = relive_bytes("note", "abc", 3);
    relive_new_event *events = calloc(EVENTS, sizeof *events);
    assert_non_null(events);
    for (int64_t i = 0; i < EVENTS; i++)
        events[i] = (relive_new_event){RELIVE_NEW_EVENT_INIT, .payload = &note.base,
                                       .has_time = true, .time = i + 1};
    relive_append append = {RELIVE_APPEND_INIT, "a", 0, events, .event_count = EVENTS};
    relive_error error;
    assert_ok(relive_journal_append(fixture->journal, &append, 1, &error));
    free(events);
    delete_to(fixture, "a", 12345);
    age(fixture);

    relive_cursor *cursor;
    relive_range tail = {20001, UINT64_MAX, UINT64_MAX};
    assert_ok(relive_journal_read(fixture->journal, "a", &tail, &cursor, &error));
    check_numbered(cursor, 20001, EVENTS, append.position);
    assert_ok(relive_journal_feed(fixture->journal, NULL, &cursor, &error));
    check_numbered(cursor, 12346, EVENTS, append.position);
    assert_string_equal(find_problems(fixture), "");
}

static void a_long_turn_is_cut_into_records_that_fit_a_page(void **state)
{
    (void)state;
    char name[1001];
    fill_with(name, 1000, "x");
    struct draft draft = rl_draft(rl_system_allocator());
    struct buffer records = rl_buffer(rl_system_allocator());
    uint64_t seed = 2, seq = 7;
    for (int i = 0; i < 500; i++)
        draft_note(&draft, random_below(&seed, 1000));
    assert_status(rl_draft_set_answer(&draft, rl_slice_of("id"), 0, RELIVE_OK, NULL, NULL, NULL),
                  RELIVE_OK, NULL);
    assert_true(rl_draft_write(&draft, rl_slice_of(name), seq, &records));
    for (struct reader reader = rl_reader(rl_buffer_slice(&records)); reader.left;) {
        struct record record;
        assert_true(rl_record_read(&reader, &record));
        assert_in_range(record.bytes.size, reader.left ? 2900 : 1, RECORD_TARGET_BYTES);
        assert_int_equal(record.seq_before, seq);
        assert_int_equal(record.flags, RECORD_COMMAND | (reader.left ? 0 : RECORD_END));
        seq += record.event_count;
    }
    assert_int_equal(seq, 507);
    rl_buffer_free(&records);
    rl_draft_free(&draft);
}

static void a_bad_name_is_refused_by_every_call(void **state)
{
    struct fixture *fixture = *state;
    char too_long[RELIVE_MAX_NAME_BYTES + 2];
    fill_with(too_long, RELIVE_MAX_NAME_BYTES + 1, "x");
    const char *const names[] = {NULL, "", "caf\xe9", too_long};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        relive_error error;
        relive_head head;
        relive_cursor *cursor;
        relive_journal *journal = fixture->journal;
        assert_status(try_append(journal, names[i], 0, 1, &error).status, RELIVE_INVALID, &error);
        assert_contains(error.message, "the actor's name");
        assert_int_equal(relive_journal_delete(journal, names[i], 1, NULL), RELIVE_INVALID);
        assert_int_equal(relive_journal_head(journal, names[i], &head, NULL), RELIVE_INVALID);
        assert_int_equal(relive_journal_read(journal, names[i], NULL, &cursor, NULL),
                         RELIVE_INVALID);
    }
    assert_int_equal(rl_memory_store_commits(fixture->store.memory), 0);
}

static void a_payload_or_turn_past_its_limit_is_refused(void **state)
{
    struct fixture *fixture = *state;
    relive_error error;
    char *zeros = calloc(1, RELIVE_MAX_PAYLOAD_BYTES + 1);
    assert_non_null(zeros);
    relive_raw large = relive_bytes("scan", zeros, RELIVE_MAX_PAYLOAD_BYTES + 1);
    assert_int_equal(try_payload(fixture->journal, "a", &large.base, NULL, NULL).status,
                     RELIVE_INVALID);

    large.size--;
    relive_new_event event = {RELIVE_NEW_EVENT_INIT, .payload = &large.base};
    relive_new_event events[] = {event, event, event, event};
    relive_append append = {RELIVE_APPEND_INIT, "a", 0, events, .event_count = 4};
    assert_status(relive_journal_append(fixture->journal, &append, 1, &error), RELIVE_INVALID,
                  &error);
    assert_contains(error.message, "split it");
    free(zeros);
    assert_int_equal(try_append(fixture->journal, "a", 0, 0, NULL).status, RELIVE_INVALID);
    assert_int_equal(try_payload(fixture->journal, "a", NULL, NULL, NULL).status, RELIVE_INVALID);
    assert_int_equal(rl_memory_store_commits(fixture->store.memory), 0);
}

static void structs_of_a_later_version_work_until_they_use_it(void **state)
{
    struct fixture *fixture = *state;
    relive_raw note = relive_json("note", "1");
    relive_new_event event = {RELIVE_NEW_EVENT_INIT, .payload = &note.base};
    struct {
        relive_append append;
        uint64_t later;
    } appends[3] = {0};
    for (size_t i = 0; i < 3; i++)
        appends[i].append = (relive_append){sizeof appends[i], "a", i, &event, .event_count = 1};
    appends[2].later = 1;
    relive_error error;
    assert_status(relive_journal_append(fixture->journal, &appends[0].append, 3, &error),
                  RELIVE_INVALID, &error);
    assert_contains(error.message, "append 3 of 3");
    assert_int_equal(appends[1].append.seq, 2);

    relive_append unset = {.actor = "a", .events = &event, .event_count = 1};
    assert_status(relive_journal_append(fixture->journal, &unset, 1, &error), RELIVE_INVALID,
                  &error);
    assert_contains(error.message, "_INIT");
    assert_int_equal(relive_journal_describe(fixture->journal, &(relive_journal_info){0}, NULL),
                     RELIVE_INVALID);
}

static void null_handles_are_misuse(void **state)
{
    struct fixture *fixture = *state;
    relive_head head;
    relive_cursor *cursor;
    relive_journal *journal;
    const relive_event *event;
    const ProtobufCMessageDescriptor *descriptor;
    const relive_status statuses[] = {
        relive_journal_open(NULL, RELIVE_READ, NULL, &journal, NULL),
        relive_journal_open("store", RELIVE_READ, NULL, NULL, NULL),
        try_append(NULL, "a", 0, 1, NULL).status,
        relive_journal_append(fixture->journal, NULL, 1, NULL),
        relive_journal_delete(NULL, "a", 1, NULL),
        relive_journal_read(NULL, "a", NULL, &cursor, NULL),
        relive_journal_read(fixture->journal, "a", NULL, NULL, NULL),
        relive_journal_feed(NULL, NULL, &cursor, NULL),
        relive_journal_head(NULL, "a", &head, NULL),
        relive_journal_schema(NULL, "t", 0, &descriptor, NULL),
        relive_list_actors(fixture->journal, NULL, NULL, NULL),
        relive_journal_describe(fixture->journal, NULL, NULL),
        relive_journal_compact(NULL, NULL, NULL),
        relive_journal_rebuild(NULL, NULL),
        relive_cursor_next(NULL, &event, NULL),
        relive_cursor_wait(NULL, 0, NULL),
    };
    for (size_t i = 0; i < COUNT_OF(statuses); i++)
        assert_int_equal(statuses[i], RELIVE_MISUSE);
    assert_int_equal(relive_cursor_bookmark(NULL).position + relive_cursor_head(NULL).seq, 0);
    assert_int_equal(relive_journal_close(NULL, NULL), RELIVE_OK);
    relive_cursor_close(NULL);
}

static void check_changes_are_misuse(relive_journal *journal, const char *reason)
{
    relive_error error;
    assert_status(try_append(journal, "a", 0, 1, &error).status, RELIVE_MISUSE, &error);
    assert_contains(error.message, reason);
    assert_int_equal(relive_journal_delete(journal, "a", 1, NULL), RELIVE_MISUSE);
    assert_int_equal(relive_journal_compact(journal, NULL, NULL), RELIVE_MISUSE);
    assert_int_equal(relive_journal_rebuild(journal, NULL), RELIVE_MISUSE);
}

static void a_reader_cannot_change_the_store(void **state)
{
    struct fixture *fixture = *state;
    relive_journal *reader = test_store_open(&fixture->store, RELIVE_READ);
    check_changes_are_misuse(reader, "RELIVE_READ");
    assert_int_equal(relive_journal_close(reader, NULL), RELIVE_OK);
}

static int64_t try_to_wait(void *context)
{
    struct fixture *fixture = context;
    relive_cursor *cursor;
    check_changes_are_misuse(fixture->journal, "from an actor");
    assert_int_equal(relive_journal_close(fixture->journal, NULL), RELIVE_MISUSE);
    assert_int_equal(relive_journal_feed(fixture->journal, NULL, &cursor, NULL), RELIVE_OK);
    assert_int_equal(relive_cursor_wait(cursor, 1, NULL), RELIVE_MISUSE);
    relive_cursor_close(cursor);
    return DEADLINE_NEVER;
}

static void calls_that_wait_are_refused_inside_a_step(void **state)
{
    struct fixture *fixture = *state;
    relive_error error;
    struct task *task;
    assert_ok(rl_task_start(&fixture->store.host, "actor", try_to_wait, fixture, &task, &error));
    rl_task_wake(task);
    assert_true(rl_manual_host_step(&fixture->manual));
    rl_task_stop(task);
}

static void a_bad_address_or_setting_makes_no_store(void **state)
{
    (void)state;
    relive_error error;
    relive_journal *journal;
    const char *const addresses[] = {"postgresql://ada:secret/books", "postgres://:x@secret@/"};
    for (size_t i = 0; i < COUNT_OF(addresses); i++) {
        assert_status(relive_journal_open(addresses[i], RELIVE_READ, NULL, &journal, &error),
                      RELIVE_INVALID, &error);
        assert_contains(error.message, "PostgreSQL");
        assert_null(strstr(error.message, "secret"));
    }
    struct scratch scratch;
    scratch_create(&scratch);
    relive_journal_options options = {RELIVE_JOURNAL_OPTIONS_INIT, .ring_bytes = 100};
    assert_status(relive_journal_open(scratch.store, RELIVE_CREATE, &options, &journal, &error),
                  RELIVE_INVALID, &error);
    assert_contains(error.message, "ring_bytes");
    assert_int_equal(relive_journal_open(scratch.store, 0, NULL, &journal, NULL), RELIVE_INVALID);
    assert_int_equal(relive_journal_open("", RELIVE_CREATE, NULL, &journal, NULL), RELIVE_INVALID);
    assert_int_not_equal(stat(scratch.store, &(struct stat){0}), 0);
    scratch_remove(&scratch);
}

int main(void)
{
    const struct CMUnitTest large[] = {
        cmocka_unit_test(long_names_in_any_script_are_kept_apart),
        cmocka_unit_test(an_event_of_16_mb_comes_back_whole),
        cmocka_unit_test(a_long_turn_is_read_and_deleted_from_any_event),
    };
    const struct CMUnitTest refusals[] = {
        cmocka_unit_test(a_long_turn_is_cut_into_records_that_fit_a_page),
        test_by_hand(a_bad_name_is_refused_by_every_call),
        test_by_hand(a_payload_or_turn_past_its_limit_is_refused),
        test_by_hand(structs_of_a_later_version_work_until_they_use_it),
        test_by_hand(null_handles_are_misuse),
        test_by_hand(a_reader_cannot_change_the_store),
        test_by_hand(calls_that_wait_are_refused_inside_a_step),
        cmocka_unit_test(a_bad_address_or_setting_makes_no_store),
    };
    return cmocka_run_group_tests(refusals, NULL, NULL) +
           run_on_backends(large, COUNT_OF(large), true);
}
