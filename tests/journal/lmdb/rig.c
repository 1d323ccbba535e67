/* The rig: opening a store, writing known events to it, and reading them back. */
#include "tests/journal/lmdb/rig.h"

#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static void count_entry(void *context, const relive_log_entry *entry)
{
    (void)entry;
    struct rig *rig = context;
    rig->logged++;
}

int set_up(void **state)
{
    struct rig *rig = calloc(1, sizeof *rig);
    assert_non_null(rig);
    scratch_create(&rig->scratch);
    faulty_allocator_init(&rig->faulty);
    rl_manual_host_init(&rig->manual, 1);
    rig->host = rig->manual.host;
    rig->host.allocator = &rig->faulty.allocator;
    rig->host.log = count_entry;
    rig->host.log_context = rig;
    rig->settings.ring_bytes = SMALL_RING_BYTES;
    rig->event_bytes = 60;
    rig->acknowledged = mmap(NULL, sizeof *rig->acknowledged, PROT_READ | PROT_WRITE,
                             MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    *state = rig;
    return 0;
}

int tear_down(void **state)
{
    struct rig *rig = *state;
    close_store(rig);
    long leaked = rig->faulty.live;
    scratch_remove(&rig->scratch);
    munmap(rig->acknowledged, sizeof *rig->acknowledged);
    free(rig);
    return leaked != 0;
}

void use_real_threads(struct rig *rig)
{
    struct host system = rl_system_host();
    rig->host.clock = system.clock;
    rig->host.executor = system.executor;
}

relive_status try_open(struct rig *rig, relive_access access, relive_error *error)
{
    return rl_lmdb_open(&rig->host, rig->scratch.store, access, &rig->settings, &rig->backend,
                        error);
}

void open_store(struct rig *rig, relive_access access)
{
    relive_error error;
    close_store(rig);
    assert_ok(try_open(rig, access, &error));
}

void close_store(struct rig *rig)
{
    relive_error error;
    struct backend *backend = rig->backend;
    rig->backend = NULL;
    if (backend)
        assert_ok(backend->table->close(backend, &error));
}

void start_over(struct rig *rig)
{
    close_store(rig);
    scratch_remove(&rig->scratch);
    scratch_create(&rig->scratch);
    memset(rig->acknowledged, 0, sizeof *rig->acknowledged);
}

struct name name_of(size_t actor)
{
    struct name name;
    snprintf(name.text, sizeof name.text, "actor/%zu", actor);
    return name;
}

/* Partly random, so that it compresses about as real events do. */
static void fill_content(uint8_t *to, size_t size, size_t actor, uint64_t seq)
{
    uint64_t seed = seq * MAX_ACTORS + actor;
    for (size_t i = 0; i < size; i++)
        to[i] = i % 16 < 3 ? (uint8_t)random_below(&seed, 256) : (uint8_t)i;
}

static void assert_content(struct slice content, size_t actor, uint64_t seq)
{
    uint8_t *expected = malloc(content.size + 1);
    assert_non_null(expected);
    fill_content(expected, content.size, actor, seq);
    bool equal = rl_slice_equal(content, rl_slice(expected, content.size));
    free(expected);
    assert_true(equal);
}

static void append_turn(struct buffer *records, size_t actor, uint64_t seq, size_t bytes)
{
    struct name name = name_of(actor);
    struct buffer section = rl_buffer(records->allocator);
    rl_buffer_append_u8(&section, SECTION_EVENT);
    rl_buffer_append_varint(&section, bytes);
    uint8_t *content = rl_buffer_extend(&section, bytes);
    assert_non_null(content);
    fill_content(content, bytes, actor, seq);
    rl_record_write(records, &(struct record){.flags = RECORD_END,
                                              .name = rl_slice_of(name.text),
                                              .seq_before = seq - 1,
                                              .event_count = 1,
                                              .sections = rl_buffer_slice(&section)});
    rl_buffer_free(&section);
}

relive_status try_commit(struct rig *rig, size_t first, size_t actors, size_t turns,
                         relive_error *error)
{
    _Atomic uint64_t *heads = rig->acknowledged->heads;
    struct buffer records = rl_buffer(rl_system_allocator());
    struct commit commit = {.turns = calloc(turns, sizeof *commit.turns),
                            .turn_count = turns,
                            .now = rl_wall_us(&rig->host)};
    assert_non_null(commit.turns);
    for (size_t i = 0; i < turns; i++) {
        size_t start = records.size, actor = first + i % actors;
        append_turn(&records, actor, heads[actor] + i / actors + 1, rig->event_bytes);
        commit.turns[i].size = records.size - start;
    }
    commit.records = rl_buffer_slice(&records);
    relive_status status = rig->backend->table->commit(rig->backend, &commit, error);
    for (size_t i = 0; i < turns && status == RELIVE_OK; i++)
        heads[first + i % actors]++;
    free(commit.turns);
    rl_buffer_free(&records);
    return status;
}

void commit_turns(struct rig *rig, size_t first, size_t actors, size_t turns)
{
    relive_error error;
    assert_ok(try_commit(rig, first, actors, turns, &error));
}

void let_move(struct rig *rig)
{
    rl_manual_host_advance(&rig->manual, 1000);
}

static relive_status keep_all(void *context, const struct record *record, uint64_t position,
                              struct slice *kept, relive_error *error)
{
    (void)context;
    (void)position;
    (void)error;
    *kept = record->bytes;
    return RELIVE_OK;
}

relive_status try_compact(struct rig *rig, uint64_t range_events, relive_error *error)
{
    return rig->backend->table->compact(rig->backend, range_events, keep_all, NULL, error);
}

void compact_store(struct rig *rig, uint64_t range_events)
{
    relive_error error;
    assert_ok(try_compact(rig, range_events, &error));
}

relive_status try_snapshot(struct rig *rig, size_t actor, uint64_t seq, size_t bytes,
                           relive_error *error)
{
    struct name name = name_of(actor);
    uint8_t *content = malloc(bytes + 1);
    assert_non_null(content);
    fill_content(content, bytes, actor, seq);
    struct snapshot_change change = {.entry = {.name = rl_slice_of(name.text), .seq = seq},
                                     .content = rl_slice(content, bytes)};
    relive_status status = rig->backend->table->change_snapshots(rig->backend, &change, 1, error);
    free(content);
    return status;
}

relive_status check_snapshot(struct rig *rig, size_t actor, uint64_t seq, size_t bytes)
{
    struct name name = name_of(actor);
    struct snapshot_entry entry;
    struct buffer content = rl_buffer(rl_system_allocator());
    relive_status status = rig->backend->table->read_snapshot(rig->backend, rl_slice_of(name.text),
                                                              seq, &entry, &content, NULL);
    assert_int_equal(content.size, status == RELIVE_OK ? bytes : 0);
    assert_content(rl_buffer_slice(&content), actor, seq);
    rl_buffer_free(&content);
    return status;
}

/* Returns the event's number. */
static uint64_t check_record(const struct record_list *list, size_t index, size_t actor)
{
    struct name name = name_of(actor);
    struct record record = rl_record_list_get(list, index);
    struct slice content = {0};
    assert_string_equal(record.name.data, name.text);
    assert_true(rl_record_find_section(&record, SECTION_EVENT, &content));
    assert_content(content, actor, record.seq_before + 1);
    return record.seq_before + 1;
}

uint64_t head_of(struct rig *rig, size_t actor, relive_error *error)
{
    struct name name = name_of(actor);
    struct subject subject = {.kind = SUBJECT_HISTORY, .name = rl_slice_of(name.text)};
    struct record_list list = rl_record_list(rl_system_allocator());
    relive_status status = rig->backend->table->find_last(rig->backend, &subject, &list, error);
    if (status != RELIVE_DAMAGED)
        assert_status(status, RELIVE_OK, error);
    assert_in_range(list.count, 0, 1);
    uint64_t head = list.count ? check_record(&list, 0, actor) : 0;
    rl_record_list_free(&list);
    return status == RELIVE_OK ? head : REFUSED;
}

uint64_t read_history(struct rig *rig, size_t actor, uint64_t from_seq, relive_error *error)
{
    struct name name = name_of(actor);
    struct subject subject = {.kind = SUBJECT_HISTORY, .name = rl_slice_of(name.text)};
    struct record_list list = rl_record_list(rl_system_allocator());
    relive_status status = RELIVE_OK;
    uint64_t last = from_seq - 1;
    for (struct scan scan = {.more = true}; scan.more && status == RELIVE_OK;) {
        rl_record_list_clear(&list);
        status = rig->backend->table->read_subject(rig->backend, &subject, from_seq, &scan, &list,
                                                   error);
        for (size_t i = 0; i < list.count; i++) {
            uint64_t seq = check_record(&list, i, actor);
            if (seq >= from_seq)
                assert_int_equal(seq, ++last);
        }
    }
    rl_record_list_free(&list);
    if (status != RELIVE_DAMAGED)
        assert_status(status, RELIVE_OK, error);
    return status == RELIVE_OK ? last : REFUSED;
}

uint64_t read_whole_log(struct rig *rig, struct scan *damage)
{
    struct record_list list = rl_record_list(rl_system_allocator());
    uint64_t events = 0, position = 0;
    *damage = (struct scan){0};
    for (struct scan scan = {.more = true}; scan.more;) {
        relive_error error;
        rl_record_list_clear(&list);
        relive_status status = rig->backend->table->read_log(rig->backend, &scan, &list, &error);
        if (status == RELIVE_DAMAGED)
            *damage = scan;
        else
            assert_ok(status);
        for (size_t i = 0; i < list.count; i++) {
            struct record record = rl_record_list_get(&list, i);
            assert_true(list.places[i].position > position);
            position = list.places[i].position;
            if (record.flags & RECORD_SYSTEM)
                continue;
            check_record(&list, i,
                         strtoul(strchr((const char *)record.name.data, '/') + 1, NULL, 10));
            events++;
        }
    }
    rl_record_list_free(&list);
    return events;
}

static void note_problem(void *context, const relive_problem *problem)
{
    struct findings *findings = context;
    findings->problems++;
    findings->derived += problem->derived;
    findings->spare += problem->spare;
    snprintf(findings->text, sizeof findings->text, "%s", problem->text);
}

struct findings verify_store(struct rig *rig)
{
    relive_error error;
    struct findings findings = {0};
    assert_ok(rig->backend->table->verify(rig->backend, note_problem, &findings, &error));
    return findings;
}

relive_journal_info describe_store(struct rig *rig)
{
    relive_error error;
    relive_journal_info info = {RELIVE_JOURNAL_INFO_INIT};
    assert_ok(rig->backend->table->describe(rig->backend, &info, &error));
    return info;
}

size_t count_refusing(struct rig *rig, size_t actors)
{
    size_t refusing = 0;
    for (size_t actor = 0; actor < actors; actor++) {
        relive_error error;
        uint64_t head = head_of(rig, actor, &error);
        uint64_t last = head == REFUSED ? REFUSED : read_history(rig, actor, 1, &error);
        if (head != REFUSED)
            assert_int_equal(head, rig->acknowledged->heads[actor]);
        if (last != REFUSED)
            assert_int_equal(last, head);
        refusing += last == REFUSED;
    }
    return refusing;
}

void assert_whole(struct rig *rig)
{
    uint64_t events = 0, actors = 0;
    size_t span = 0;
    for (size_t actor = 0; actor < MAX_ACTORS; actor++) {
        uint64_t head = rig->acknowledged->heads[actor];
        events += head;
        actors += head > 0;
        span = head ? actor + 1 : span;
    }
    assert_int_equal(count_refusing(rig, span + 1), 0);
    struct scan damage;
    assert_int_equal(read_whole_log(rig, &damage), events);
    assert_int_equal(damage.last_damaged, 0);
    relive_journal_info info = describe_store(rig);
    assert_int_equal(info.events, events);
    assert_int_equal(info.actors, actors);
    struct findings findings = verify_store(rig);
    assert_string_equal(findings.text, "");
}

pid_t start_child(struct rig *rig, void (*work)(struct rig *rig))
{
    assert_null(rig->backend);
    fflush(NULL);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child > 0)
        return child;
    /* A failed assertion must end the child, not send it on to the next test. */
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    signal(SIGSEGV, SIG_DFL);
    signal(SIGBUS, SIG_DFL);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    work(rig);
    raise(SIGKILL);
    return 0;
}

void await_child(pid_t child)
{
    int ending;
    assert_int_equal(waitpid(child, &ending, 0), child);
    assert_true(WIFSIGNALED(ending));
    assert_int_equal(WTERMSIG(ending), SIGKILL);
}

void run_and_kill(struct rig *rig, void (*work)(struct rig *rig))
{
    close_store(rig);
    await_child(start_child(rig, work));
}
