/* A store for the tests of snapshots and of recovery. */
#include "tests/snapshot/fixture.h"

#include <inttypes.h>
#include <stdio.h>

static void hear(void *context, const relive_log_entry *entry)
{
    struct fixture *fixture = context;
    if (entry->level != RELIVE_LOG_WARNING)
        return;
    fixture->warnings++;
    snprintf(fixture->warning, sizeof fixture->warning, "%s", entry->text);
}

static int set_up(void **state)
{
    struct fixture *fixture = calloc(1, sizeof *fixture);
    assert_non_null(fixture);
    rl_manual_host_init(&fixture->manual, 1);
    faulty_allocator_init(&fixture->faulty);
    fixture->manual.host.allocator = &fixture->faulty.allocator;
    fixture->manual.host.log = hear;
    fixture->manual.host.log_context = fixture;
    test_store_create(&fixture->store, &test_backends[*(int *)*state], &fixture->manual.host);
    fixture->journal = test_store_open(&fixture->store, RELIVE_WRITE);
    *state = fixture;
    return 0;
}

static int tear_down(void **state)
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

int run_on_backends(const struct CMUnitTest *tests, size_t count, int first, int last)
{
    enum {
        MOST_CASES = 256
    };
    static struct CMUnitTest cases[MOST_CASES];
    static char names[MOST_CASES][160];
    static int backends[MOST_CASES];
    size_t total = 0;
    for (int backend = first; backend <= last; backend++) {
        for (size_t i = 0; i < count && total < MOST_CASES; i++, total++) {
            snprintf(names[total], sizeof names[total], "%s (%s)", tests[i].name,
                     test_backends[backend].name);
            backends[total] = backend;
            cases[total] = (struct CMUnitTest){names[total], tests[i].test_func, set_up, tear_down,
                                               &backends[total]};
        }
    }
    return total == MOST_CASES ? 1 : _cmocka_run_group_tests("cases", cases, total, NULL, NULL);
}

void fixture_age(struct fixture *fixture)
{
    fixture->journal = test_store_age(&fixture->store, fixture->journal);
}

void fixture_intercept(struct fixture *fixture)
{
    struct backend *backend = rl_journal_backend(fixture->journal);
    fixture->real = backend->table;
    fixture->table = *backend->table;
    backend->table = &fixture->table;
}

struct fixture *fixture_of(struct backend *backend)
{
    return CONTAINER_OF(backend->table, struct fixture, table);
}

uint64_t append_copies(relive_journal *journal, const char *actor, const ProtobufCMessage *event,
                       size_t count)
{
    relive_new_event *events = calloc(count, sizeof *events);
    assert_non_null(events);
    for (size_t i = 0; i < count; i++)
        events[i] = (relive_new_event){RELIVE_NEW_EVENT_INIT, .payload = event};
    relive_append append = {RELIVE_APPEND_INIT, .actor = actor, .expected_seq = RELIVE_ANY_SEQ,
                            .events = events, .event_count = count};
    relive_error error;
    relive_status status = relive_journal_append(journal, &append, 1, &error);
    free(events);
    assert_ok(status);
    return append.position;
}

void put_snapshot(relive_journal *journal, const struct snapshot_entry *entry, struct slice content)
{
    struct backend *backend = rl_journal_backend(journal);
    struct snapshot_change change = {.entry = *entry, .content = content};
    relive_error error;
    assert_ok(backend->table->change_snapshots(backend, &change, 1, &error));
}

void corrupt_snapshot(relive_journal *journal, const char *actor, uint64_t seq)
{
    struct backend *backend = rl_journal_backend(journal);
    struct snapshot_entry entry;
    struct buffer content = rl_buffer(rl_system_allocator());
    relive_error error;
    assert_ok(
        backend->table->read_snapshot(backend, rl_slice_of(actor), seq, &entry, &content, &error));
    content.data[content.size - 1] ^= 1;
    put_snapshot(journal, &entry, rl_buffer_slice(&content));
    rl_buffer_free(&content);
}

relive_status note_number(void *buffer, const relive_snapshot *snapshot)
{
    struct buffer *text = buffer;
    rl_buffer_printf(text, "%s%" PRIu64, text->size ? " " : "", snapshot->seq);
    return RELIVE_OK;
}

const char *snapshot_numbers(relive_journal *journal, const char *actor)
{
    static char numbers[256];
    struct buffer text = rl_buffer(rl_system_allocator());
    relive_error error;
    relive_status status = relive_list_snapshots(journal, actor, note_number, &text, &error);
    assert_true(status == RELIVE_OK || status == RELIVE_DAMAGED);
    snprintf(numbers, sizeof numbers, "%s", text.size ? (const char *)text.data : "");
    rl_buffer_free(&text);
    return numbers;
}
