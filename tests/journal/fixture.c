/* What the journal's tests share. */
#include "tests/journal/fixture.h"

#include <inttypes.h>
#include <relive/limits.h>
#include <stdio.h>

enum {
    TEXT_BYTES = sizeof((struct fixture){0}.text)
};

static void say(char text[TEXT_BYTES], const char *format, ...) RELIVE_PRINTF(2, 3);

static void say(char text[TEXT_BYTES], const char *format, ...)
{
    size_t used = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + used, TEXT_BYTES - used, format, arguments);
    va_end(arguments);
}

static struct fixture *create_fixture(void)
{
    struct fixture *fixture = calloc(1, sizeof *fixture);
    assert_non_null(fixture);
    faulty_allocator_init(&fixture->faulty);
    return fixture;
}

static int set_up_on_backend(void **state)
{
    struct fixture *fixture = create_fixture();
    test_store_create(&fixture->store, *state, NULL);
    fixture->journal = test_store_open(&fixture->store, RELIVE_WRITE);
    *state = fixture;
    return 0;
}

static void keep_entry(void *log, const relive_log_entry *entry)
{
    say(log, "%s\n", entry->text);
}

int set_up_by_hand(void **state)
{
    struct fixture *fixture = create_fixture();
    rl_manual_host_init(&fixture->manual, 1);
    fixture->manual.host.allocator = &fixture->faulty.allocator;
    test_store_create(&fixture->store, &test_backends[BACKEND_MEMORY], &fixture->manual.host);
    fixture->store.options.log = keep_entry;
    fixture->store.options.log_context = fixture->log;
    fixture->journal = test_store_open(&fixture->store, RELIVE_WRITE);
    *state = fixture;
    return 0;
}

int tear_down(void **state)
{
    struct fixture *fixture = *state;
    relive_error error;
    assert_ok(relive_journal_close(fixture->journal, &error));
    test_store_destroy(&fixture->store);
    long live = fixture->faulty.live;
    free(fixture);
    assert_int_equal(live, 0);
    return 0;
}

int run_on_backends(const struct CMUnitTest *tests, size_t count, bool compacted_too)
{
    struct CMUnitTest *copies = calloc(count, sizeof *copies);
    char(*names)[200] = calloc(count, sizeof *names);
    int failures = !copies || !names;
    for (size_t which = 0; copies && names && which < BACKEND_COUNT; which++) {
        struct test_backend backend = test_backends[which];
        if (backend.compacts && !compacted_too)
            continue;
        for (size_t i = 0; i < count; i++) {
            snprintf(names[i], sizeof names[i], "%s (%s)", tests[i].name, backend.name);
            copies[i] = (struct CMUnitTest){names[i], tests[i].test_func, set_up_on_backend,
                                            tear_down, &backend};
        }
        failures += _cmocka_run_group_tests(backend.name, copies, count, NULL, NULL);
    }
    free(names);
    free(copies);
    return failures;
}

void age(struct fixture *fixture)
{
    fixture->journal = test_store_age(&fixture->store, fixture->journal);
}

relive_append try_append(relive_journal *journal, const char *actor, uint64_t expected_seq,
                         size_t count, relive_error *error)
{
    relive_raw note = relive_json("note", "{}");
    relive_new_event *events = calloc(count + 1, sizeof *events);
    assert_non_null(events);
    for (size_t i = 0; i < count; i++)
        events[i] = (relive_new_event){RELIVE_NEW_EVENT_INIT, .payload = &note.base};
    relive_append append = {RELIVE_APPEND_INIT, .actor = actor, .expected_seq = expected_seq,
                            .events = events, .event_count = count};
    relive_status status = relive_journal_append(journal, &append, 1, error);
    append.events = NULL;
    free(events);
    assert_int_equal(append.status, status);
    return append;
}

uint64_t append_notes(struct fixture *fixture, const char *actor, size_t count)
{
    relive_error error;
    relive_append append = try_append(fixture->journal, actor, RELIVE_ANY_SEQ, count, &error);
    assert_ok(append.status);
    return append.position;
}

relive_append try_payload(relive_journal *journal, const char *actor,
                          const ProtobufCMessage *payload, const relive_pair *pairs,
                          relive_error *error)
{
    relive_new_event event = {RELIVE_NEW_EVENT_INIT, .payload = payload, .pairs = pairs};
    relive_append append = {RELIVE_APPEND_INIT, .actor = actor, .expected_seq = RELIVE_ANY_SEQ,
                            .events = &event, .event_count = 1};
    relive_status status = relive_journal_append(journal, &append, 1, error);
    assert_int_equal(append.status, status);
    append.events = NULL;
    return append;
}

void delete_to(struct fixture *fixture, const char *actor, uint64_t to_seq)
{
    relive_error error;
    assert_ok(relive_journal_delete(fixture->journal, actor, to_seq, &error));
}

void draft_note(struct draft *draft, size_t size)
{
    static const char zeros[1024];
    assert_true(size <= sizeof zeros);
    relive_error error;
    relive_raw note = relive_bytes("note", zeros, size);
    struct payload payload;
    assert_ok(rl_payload_check(&payload, &note.base, RELIVE_MAX_PAYLOAD_BYTES,
                               rl_system_allocator(), &error));
    assert_ok(rl_draft_add_event(draft, &payload, NULL, NULL, &error));
}

struct awaited {
    struct submission submission;
    struct latch done;
};

static void open_latch(struct submission *only, const char *cause)
{
    (void)cause;
    rl_latch_open(&CONTAINER_OF(only, struct awaited, submission)->done);
}

void store_draft(struct fixture *fixture, const char *actor, const struct draft *draft)
{
    relive_error error;
    struct writer *writer = rl_journal_writer(fixture->journal);
    struct turn_request request = {.draft = draft, .expected_seq = RELIVE_ANY_SEQ};
    struct awaited awaited = {.submission.complete = open_latch};
    relive_head head;
    assert_ok(rl_stream_open(writer, rl_slice_of(actor), &request.stream, &error));
    assert_ok(rl_stream_load(writer, request.stream, &head, &request.failures, &error));
    rl_writer_submit(writer, &request, &awaited.submission);
    assert_true(rl_wait(&fixture->store.host, &awaited.done, DEADLINE_NEVER));
    rl_stream_close(writer, request.stream);
    assert_status(awaited.submission.status, RELIVE_OK, NULL);
}

static const char *separator(const struct fixture *fixture)
{
    return fixture->text[0] ? " " : "";
}

const char *drain(struct fixture *fixture, relive_cursor *cursor, relive_error *error)
{
    fixture->text[0] = '\0';
    const relive_event *event;
    for (relive_status status;
         (status = relive_cursor_next(cursor, &event, error)) != RELIVE_END;) {
        assert_true(strlen(fixture->text) < TEXT_BYTES - 1);
        if (status == RELIVE_OK)
            say(fixture->text, "%s%s%" PRIu64, separator(fixture), event->actor, event->seq);
        else
            say(fixture->text, "%s%s", separator(fixture), relive_status_name(status));
    }
    return fixture->text;
}

const char *read_history(struct fixture *fixture, const char *actor, const relive_range *range,
                         relive_error *error)
{
    relive_cursor *cursor;
    assert_status(relive_journal_read(fixture->journal, actor, range, &cursor, error), RELIVE_OK,
                  error);
    drain(fixture, cursor, error);
    relive_cursor_close(cursor);
    return fixture->text;
}

const char *read_feed(struct fixture *fixture, const relive_bookmark *after)
{
    relive_error error;
    relive_cursor *cursor;
    assert_ok(relive_journal_feed(fixture->journal, after, &cursor, &error));
    drain(fixture, cursor, &error);
    relive_cursor_close(cursor);
    return fixture->text;
}

static relive_status say_actor(void *context, const relive_actor_info *actor)
{
    struct fixture *fixture = context;
    say(fixture->text, "%s%s:%" PRIu64 "-%" PRIu64 "%s", separator(fixture), actor->actor,
        actor->head.deleted_to + 1, actor->head.seq, actor->damage ? "?" : "");
    return RELIVE_OK;
}

const char *list_actors(struct fixture *fixture, relive_status expected)
{
    relive_error error;
    fixture->text[0] = '\0';
    assert_status(relive_list_actors(fixture->journal, say_actor, fixture, &error), expected,
                  &error);
    return fixture->text;
}

static void say_problem(void *text, const relive_problem *problem)
{
    say(text, "%s\n", problem->text);
}

const char *find_problems(struct fixture *fixture)
{
    relive_error error;
    fixture->text[0] = '\0';
    assert_ok(rl_journal_verify(fixture->journal, say_problem, fixture->text, &error));
    return fixture->text;
}

relive_head head_of(struct fixture *fixture, const char *actor)
{
    relive_error error;
    relive_head head;
    assert_ok(relive_journal_head(fixture->journal, actor, &head, &error));
    return head;
}

struct totals totals_of(struct fixture *fixture)
{
    relive_error error;
    struct totals totals;
    struct backend *backend = rl_journal_backend(fixture->journal);
    assert_ok(backend->table->totals(backend, &totals, &error));
    return totals;
}
