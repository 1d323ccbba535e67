/* The model of the agenda. It shares no code with what it checks but the calls of agenda.h. */
#include "tests/journal/agenda/model.h"

#include <stdio.h>

enum {
    LISTS = 3,
    OWNERS = 4,
    LANES = 2,
};

static int set_up_model(void **state, bool is_in_memory)
{
    struct model *model = calloc(1, sizeof *model);
    assert_non_null(model);
    set_up(state);
    model->rig = *state;
    model->seed = 1;
    model->memory = is_in_memory ? rl_memory_store_create(&model->rig->host) : NULL;
    model->page = rl_agenda_page(&model->rig->faulty.allocator);
    model->draft = rl_draft(&model->rig->faulty.allocator);
    open_journal(model, RELIVE_CREATE);
    *state = model;
    return 0;
}

int set_up_in_memory(void **state)
{
    return set_up_model(state, true);
}

int set_up_on_lmdb(void **state)
{
    return set_up_model(state, false);
}

int tear_down_model(void **state)
{
    struct model *model = *state;
    close_journal(model);
    rl_memory_store_free(model->memory);
    rl_agenda_page_free(&model->page);
    rl_draft_free(&model->draft);
    *state = model->rig;
    free(model);
    return tear_down(state);
}

void open_journal(struct model *model, relive_access access)
{
    relive_error error;
    struct rig *rig = model->rig;
    close_journal(model);
    assert_ok(model->memory ? rl_memory_open(model->memory, access, &rig->backend, &error)
                            : try_open(rig, access, &error));
    struct backend *backend = rig->backend;
    rig->backend = NULL;
    assert_ok(rl_journal_adopt(&rig->host, backend, access, NULL, &model->journal, &error));
}

void close_journal(struct model *model)
{
    relive_error error;
    relive_journal *journal = model->journal;
    model->journal = NULL;
    assert_ok(relive_journal_close(journal, &error));
}

/* ---- Writing ---- */

struct agenda_key key_of(uint8_t list, uint64_t owner, uint64_t major)
{
    return (struct agenda_key){list, rl_digest(rl_slice(&owner, sizeof owner)), major, 0};
}

static uint8_t value_byte(uint64_t seed, size_t at)
{
    return (uint8_t)((seed >> at % 4 * 8) + at);
}

static struct model_entry *next_change(struct model *model)
{
    if (rl_draft_is_empty(&model->draft))
        model->change_count = 0;
    assert_true(model->change_count < MODEL_CHANGES);
    return &model->changes[model->change_count++];
}

void add_put(struct model *model, struct agenda_put put)
{
    relive_error error;
    uint8_t *value;
    struct model_entry *change = next_change(model);
    *change = (struct model_entry){.put = put, .seed = random_below(&model->seed, UINT32_MAX)};
    assert_ok(rl_draft_put(&model->draft, &put, &value, &change->place.index, &error));
    for (size_t i = 0; i < put.size; i++)
        value[i] = value_byte(change->seed, i);
}

void add_remove(struct model *model, struct agenda_key key)
{
    relive_error error;
    *next_change(model) = (struct model_entry){.put.key = key, .is_remove = true};
    assert_ok(rl_draft_remove(&model->draft, &key, &error));
}

void add_events(struct model *model, size_t count, size_t bytes)
{
    static const char zeros[1024];
    relive_error error;
    relive_raw note = relive_bytes("note", zeros, bytes);
    struct payload payload;
    assert_ok(rl_payload_check(&payload, &note.base, sizeof zeros, rl_system_allocator(), &error));
    if (rl_draft_is_empty(&model->draft))
        model->change_count = 0;
    while (count--)
        assert_ok(rl_draft_add_event(&model->draft, &payload, NULL, NULL, &error));
}

static struct model_entry *find_entry(struct model *model, const struct agenda_key *key)
{
    for (size_t i = 0; i < model->count; i++)
        if (rl_agenda_key_compare(&model->entries[i].put.key, key) == 0)
            return &model->entries[i];
    return NULL;
}

void accept_turn(struct model *model, uint64_t position)
{
    model->position = position;
    for (size_t i = 0; i < model->change_count; i++) {
        struct model_entry change = model->changes[i];
        change.place.position = position;
        if (change.put.is_placed) {
            change.put.key.major = position;
            change.put.key.minor = change.place.index;
        }
        struct model_entry *old = find_entry(model, &change.put.key);
        if (old)
            *old = model->entries[--model->count];
        assert_true(model->count < MODEL_ENTRIES);
        if (!change.is_remove)
            model->entries[model->count++] = change;
    }
}

struct awaited {
    struct submission submission;
    struct latch done;
    char *refusal;
};

static void open_latch(struct submission *only, const char *cause)
{
    snprintf(CONTAINER_OF(only, struct awaited, submission)->refusal, RELIVE_ERROR_BYTES, "%s",
             cause);
    rl_latch_open(&CONTAINER_OF(only, struct awaited, submission)->done);
}

relive_status try_turn(struct model *model, const char *actor)
{
    relive_error error;
    relive_head head;
    struct writer *writer = rl_journal_writer(model->journal);
    struct turn_request request = {.draft = &model->draft, .expected_seq = RELIVE_ANY_SEQ};
    struct awaited awaited = {.submission.complete = open_latch, .refusal = model->refusal};
    if (actor) {
        assert_ok(rl_stream_open(writer, rl_slice_of(actor), &request.stream, &error));
        assert_ok(rl_stream_load(writer, request.stream, &head, &request.failures, &error));
    } else {
        model->draft.flags |= RECORD_SYSTEM;
        request.failures = rl_writer_failures(writer);
    }
    rl_writer_submit(writer, &request, &awaited.submission);
    rl_draft_clear(&model->draft);
    assert_true(rl_wait(&model->rig->host, &awaited.done, DEADLINE_NEVER));
    rl_stream_close(writer, request.stream);
    if (awaited.submission.status == RELIVE_OK)
        accept_turn(model, awaited.submission.position);
    return awaited.submission.status;
}

void commit_turn(struct model *model, const char *actor)
{
    assert_status(try_turn(model, actor), RELIVE_OK, NULL);
}

static uint64_t pick(struct model *model, uint64_t bound)
{
    return random_below(&model->seed, bound);
}

static void change_at_random(struct model *model)
{
    uint8_t list = (uint8_t)(1 + pick(model, LISTS));
    uint64_t owner = pick(model, OWNERS);
    /* No position is as high as these, so a placed key is always new. */
    struct agenda_put put = {.key = key_of(list, owner, UINT64_MAX - pick(model, 6))};
    uint64_t choice = pick(model, 10);
    if (choice < 4 && model->count) {
        size_t among = choice < 2 && model->count > 3 ? 3 : model->count;
        add_remove(model, model->entries[model->count - 1 - pick(model, among)].put.key);
    } else if (choice == 4) {
        add_remove(model, put.key);
    } else {
        put.is_placed = choice < 8;
        put.has_due = pick(model, 2);
        put.due.lane = (uint32_t)pick(model, LANES);
        put.due.time = (int64_t)pick(model, 9) - 4;
        put.size = pick(model, 40) ? pick(model, 50) : 6000;
        add_put(model, put);
    }
}

const char *draft_at_random(struct model *model)
{
    static const char *const actors[] = {NULL, "a", "b", "c"};
    const char *actor = actors[pick(model, COUNT_OF(actors))];
    for (uint64_t count = 1 + pick(model, 5); count; count--)
        change_at_random(model);
    /* Some turns are cut into records, and some are too large for the ring. */
    if (actor && pick(model, 2))
        add_events(model, pick(model, 8) ? 1 : 1 + pick(model, 60), 1000);
    return actor;
}

void commit_at_random(struct model *model, size_t turns)
{
    while (turns--)
        commit_turn(model, draft_at_random(model));
}

/* ---- Reading ---- */

static void assert_listed(struct model *model, const struct agenda_entry *entry)
{
    const struct model_entry *wanted = find_entry(model, &entry->key);
    assert_non_null(wanted);
    assert_int_equal(entry->place.position, wanted->place.position);
    assert_int_equal(entry->place.index, wanted->place.index);
    assert_int_equal(entry->has_due, wanted->put.has_due);
    assert_true(!entry->has_due || (entry->due.lane == wanted->put.due.lane &&
                                    entry->due.time == wanted->put.due.time));
    assert_int_equal(entry->value.size, wanted->put.size);
    size_t same = 0;
    while (same < entry->value.size && entry->value.data[same] == value_byte(wanted->seed, same))
        same++;
    assert_int_equal(same, entry->value.size);
}

static bool belongs(const struct agenda_scan *scan, const struct agenda_key *key, bool has_due,
                    struct due due)
{
    if (key->list != scan->key.list)
        return false;
    if (scan->order == AGENDA_BY_DUE)
        return has_due && due.lane == scan->due.lane;
    return scan->order == AGENDA_BY_KEY || key->owner.low == scan->key.owner.low;
}

static bool is_before(enum agenda_order order, const struct agenda_entry *a,
                      const struct agenda_entry *b)
{
    if (order != AGENDA_BY_DUE)
        return rl_agenda_key_compare(&a->key, &b->key) < 0;
    if (a->due.time != b->due.time)
        return a->due.time < b->due.time;
    return a->place.position != b->place.position ? a->place.position < b->place.position
                                                  : a->place.index < b->place.index;
}

static size_t check_scan(struct model *model, const struct agenda_scan start)
{
    struct agenda_scan scan = start;
    struct agenda_entry last = {0};
    size_t seen = 0, wanted = 0, refusals = 0;
    do {
        relive_error error;
        scan.limit = 1 + pick(model, 20);
        relive_status status = rl_agenda_read(model->journal, &scan, &model->page, &error);
        refusals += status == RELIVE_DAMAGED;
        assert_ok(status == RELIVE_DAMAGED ? RELIVE_OK : status);
        assert_true(model->page.count <= scan.limit && refusals < MODEL_ENTRIES);
        for (size_t i = 0; i < model->page.count; i++) {
            const struct agenda_entry *entry = &model->page.entries[i];
            assert_listed(model, entry);
            assert_true(belongs(&start, &entry->key, entry->has_due, entry->due));
            assert_true(!seen++ || is_before(scan.order, &last, entry));
            last = *entry;
        }
    } while (scan.more);
    for (size_t i = 0; i < model->count; i++) {
        const struct agenda_put *put = &model->entries[i].put;
        wanted += belongs(&start, &put->key, put->has_due, put->due);
    }
    if (!refusals)
        assert_int_equal(seen, wanted);
    return refusals;
}

static size_t check_get(struct model *model, struct agenda_key key)
{
    relive_error error;
    relive_status status = rl_agenda_get(model->journal, &key, &model->page, &error);
    if (status == RELIVE_DAMAGED)
        return 1;
    assert_ok(status);
    assert_int_equal(model->page.count, find_entry(model, &key) != NULL);
    if (model->page.count)
        assert_listed(model, &model->page.entries[0]);
    return 0;
}

size_t count_refusals(struct model *model)
{
    size_t refusals = 0;
    for (unsigned number = 1; number <= LISTS; number++) {
        uint8_t list = (uint8_t)number;
        refusals += check_scan(model, (struct agenda_scan){AGENDA_BY_KEY, .key.list = list});
        for (uint32_t lane = 0; lane < LANES; lane++)
            refusals += check_scan(model, (struct agenda_scan){AGENDA_BY_DUE, .key.list = list,
                                                               .due = {lane, INT64_MIN}});
        for (uint64_t owner = 0; owner < OWNERS; owner++) {
            refusals += check_scan(
                model, (struct agenda_scan){AGENDA_OF_OWNER, .key = key_of(list, owner, 0)});
            refusals += check_get(model, key_of(list, owner, UINT64_MAX - pick(model, 6)));
        }
    }
    for (size_t i = 0; i < model->count; i++)
        refusals += check_get(model, model->entries[i].put.key);
    return refusals;
}

void assert_agrees(struct model *model)
{
    assert_int_equal(count_refusals(model), 0);
}

static void note_problem(void *context, const relive_problem *problem)
{
    struct findings *findings = context;
    findings->problems++;
    findings->derived += problem->derived;
    snprintf(findings->text, sizeof findings->text, "%s", problem->text);
}

struct findings find_problems(struct model *model)
{
    relive_error error;
    struct findings findings = {0};
    assert_ok(rl_journal_verify(model->journal, note_problem, &findings, &error));
    return findings;
}
