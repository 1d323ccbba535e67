/* The back end in memory: its log, and the faults that a test can ask for. */
#include "journal/memory_store.h"

#include "base/error.h"

#include <inttypes.h>
#include <unistd.h>

enum {
    RECORDS_PER_READ = 64, /* few, so that tests cross many reads */
    FORMAT = 1,
};

/* The records of the subjects that share one hash, as rising indexes into the log. */
struct postings {
    size_t *records;
    size_t count;
    size_t capacity;
};

struct memory_store *rl_memory_store_create(const struct host *host)
{
    struct memory_store *store = rl_allocate(host->allocator, sizeof *store);
    if (!store)
        return NULL;
    *store = (struct memory_store){.allocator = host->allocator,
                                   .log = rl_record_list(host->allocator),
                                   .index = rl_table(host->allocator),
                                   .agenda = rl_agenda_tree(host->allocator, true),
                                   .snapshots = rl_table(host->allocator)};
    rl_random(host, store->id, sizeof store->id);
    pthread_mutex_init(&store->change_lock, NULL);
    pthread_mutex_init(&store->lock, NULL);
    return store;
}

static void drop_index(struct memory_store *store)
{
    for (size_t i = 0; i < store->index.capacity; i++) {
        struct postings *postings = store->index.slots[i].item;
        if (postings)
            rl_release(store->allocator, postings->records);
    }
    rl_table_free_items(&store->index);
    rl_agenda_tree_free(&store->agenda);
    store->indexed = store->folded = 0;
}

void rl_memory_store_free(struct memory_store *store)
{
    if (!store)
        return;
    drop_index(store);
    rl_table_free_items(&store->snapshots);
    rl_record_list_free(&store->log);
    pthread_mutex_destroy(&store->lock);
    pthread_mutex_destroy(&store->change_lock);
    rl_release(store->allocator, store);
}

void rl_memory_store_fail_commit(struct memory_store *store, enum commit_fault fault,
                                 unsigned failed_reopens)
{
    pthread_mutex_lock(&store->lock);
    store->has_fault = true;
    store->fault = fault;
    store->failed_reopens = failed_reopens;
    pthread_mutex_unlock(&store->lock);
}

void rl_memory_store_crash(struct memory_store *store)
{
    pthread_mutex_lock(&store->lock);
    store->has_crashed = store->needs_reopening = true;
    pthread_mutex_unlock(&store->lock);
}

void rl_memory_store_damage_record(struct memory_store *store, uint64_t position)
{
    pthread_mutex_lock(&store->lock);
    store->damaged_position = position;
    pthread_mutex_unlock(&store->lock);
}

uint64_t rl_memory_store_commits(struct memory_store *store)
{
    pthread_mutex_lock(&store->lock);
    uint64_t commits = store->commits;
    pthread_mutex_unlock(&store->lock);
    return commits;
}

/* ---- Writing ---- */

static void lock_for_change(struct memory_store *store)
{
    pthread_mutex_lock(&store->change_lock);
    pthread_mutex_lock(&store->lock);
}

static void unlock_after_change(struct memory_store *store)
{
    pthread_mutex_unlock(&store->lock);
    pthread_mutex_unlock(&store->change_lock);
}

static void publish(struct memory_store *store)
{
    for (; store->visible < store->log.count; store->visible++) {
        struct record record = rl_record_list_get(&store->log, store->visible);
        rl_totals_add(&store->totals, &record, store->log.places[store->visible].position);
    }
}

static void derive_again(struct memory_store *store)
{
    drop_index(store);
    store->totals = (struct totals){0};
    store->visible = 0;
    publish(store);
}

/* All or nothing. */
static bool add_turns(struct memory_store *store, struct commit *commit)
{
    size_t count_before = store->log.count, size_before = store->log.bytes.size;
    uint64_t position = store->last_position;
    int64_t stamp = commit->now > store->last_stamp ? commit->now : store->last_stamp;
    struct reader records = rl_reader(commit->records);
    for (size_t i = 0; i < commit->turn_count; i++) {
        struct reader turn = rl_reader(rl_read_bytes(&records, commit->turns[i].size));
        for (struct record record; turn.left;) {
            bool well_formed = rl_record_read(&turn, &record);
            position += rl_record_positions(&record);
            if (!well_formed || !rl_record_list_add(&store->log, record.bytes, position, stamp)) {
                store->log.count = count_before;
                store->log.bytes.size = size_before;
                store->log.bytes.failed = false;
                return false;
            }
        }
        commit->turns[i].position = position;
    }
    store->last_position = position;
    store->last_stamp = stamp;
    return true;
}

static relive_status check_reopened(const struct memory_store *store, relive_error *error)
{
    if (store->needs_reopening)
        return rl_fail(error, RELIVE_NOT_STORED,
                       "the store has not reopened since a commit failed");
    return RELIVE_OK;
}

static relive_status try_commit(struct memory_store *store, struct commit *commit,
                                relive_error *error)
{
    bool has_fault = store->has_fault;
    store->has_fault = false;
    if ((!has_fault || store->fault == COMMIT_UNKNOWN_KEPT) && !add_turns(store, commit))
        return rl_fail(error, RELIVE_NOT_STORED, "out of memory, or a malformed record");
    if (has_fault)
        return rl_fail(error, store->fault == COMMIT_REFUSED ? RELIVE_NOT_STORED : RELIVE_UNKNOWN,
                       "the store in memory was told to fail");
    publish(store);
    store->commits++;
    return RELIVE_OK;
}

static relive_status commit_turns(struct backend *backend, struct commit *commit,
                                  relive_error *error)
{
    struct memory_store *store = rl_memory_store_of(backend);
    lock_for_change(store);
    relive_status status = check_reopened(store, error);
    if (status == RELIVE_OK)
        status = try_commit(store, commit, error);
    store->needs_reopening = status != RELIVE_OK;
    unlock_after_change(store);
    return status;
}

static relive_status reopen(struct backend *backend, relive_error *error)
{
    struct memory_store *store = rl_memory_store_of(backend);
    lock_for_change(store);
    bool fails = store->failed_reopens && !store->has_fault;
    store->failed_reopens -= fails;
    fails |= store->has_crashed;
    if (!fails) {
        store->needs_reopening = false;
        publish(store);
    }
    unlock_after_change(store);
    return fails ? rl_fail(error, RELIVE_IO, "the store in memory was told not to reopen")
                 : RELIVE_OK;
}

/* ---- Reading ---- */

static struct postings *find_postings(const struct memory_store *store, uint64_t hash)
{
    struct table_search search = rl_table_search(&store->index, hash);
    return rl_table_match(&store->index, &search);
}

static bool post(struct memory_store *store, uint64_t hash, size_t record)
{
    struct postings *postings = find_postings(store, hash);
    if (!postings) {
        postings = rl_allocate_zeroed(store->allocator, 1, sizeof *postings);
        if (!postings || !rl_table_insert(&store->index, hash, postings)) {
            rl_release(store->allocator, postings);
            return false;
        }
    }
    /* It is there already if memory ran out on a later subject of the same record. */
    if (postings->count && postings->records[postings->count - 1] == record)
        return true;
    size_t *records = rl_grow_array(store->allocator, postings->records, &postings->capacity,
                                    postings->count + 1, sizeof *records);
    if (!records)
        return false;
    postings->records = records;
    records[postings->count++] = record;
    return true;
}

/* The records that may be the subject's. For NULL, all records, and then `records` is NULL. */
static relive_status find_candidates(struct memory_store *store, const struct subject *subject,
                                     struct postings *candidates, relive_error *error)
{
    *candidates = (struct postings){.count = subject ? 0 : store->visible};
    if (!subject)
        return RELIVE_OK;
    for (; store->indexed < store->visible; store->indexed++) {
        struct record record = rl_record_list_get(&store->log, store->indexed);
        struct subject subjects[RECORD_MAX_SUBJECTS];
        for (size_t i = rl_record_subjects(&record, subjects); i > 0; i--)
            if (!post(store, rl_subject_hash(&subjects[i - 1]), store->indexed))
                return rl_no_memory(error);
    }
    const struct postings *postings = find_postings(store, rl_subject_hash(subject));
    if (postings)
        *candidates = *postings;
    return RELIVE_OK;
}

static size_t candidate_at(const struct postings *candidates, size_t at)
{
    return candidates->records ? candidates->records[at] : at;
}

static size_t first_candidate_after(const struct memory_store *store,
                                    const struct postings *candidates, uint64_t position)
{
    size_t low = 0, high = candidates->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (store->log.places[candidate_at(candidates, middle)].position <= position)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static relive_status check_record(const struct memory_store *store, const struct record *record,
                                  uint64_t position, struct scan *scan, relive_error *error)
{
    uint64_t first = position - rl_record_positions(record) + 1;
    if (store->damaged_position < first || store->damaged_position > position)
        return RELIVE_OK;
    scan->first_damaged = first;
    scan->last_damaged = position;
    return rl_fail(error, RELIVE_DAMAGED, "positions %" PRIu64 " to %" PRIu64 " are damaged", first,
                   position);
}

/* Adds the record to the list if it is wanted, and moves the scan past it. */
static relive_status copy_record(const struct memory_store *store, size_t index,
                                 const struct subject *subject, uint64_t from_seq,
                                 struct scan *scan, struct record_list *list, relive_error *error)
{
    struct record record = rl_record_list_get(&store->log, index);
    const struct record_place *place = &store->log.places[index];
    scan->after = place->position;
    if (subject &&
        (!rl_record_matches(&record, subject) ||
         (subject->kind == SUBJECT_HISTORY && record.seq_before + record.event_count < from_seq)))
        return RELIVE_OK;
    relive_status status = check_record(store, &record, place->position, scan, error);
    if (status == RELIVE_OK &&
        !rl_record_list_add(list, record.bytes, place->position, place->recorded))
        return rl_no_memory(error);
    return status;
}

static relive_status find_last(struct backend *backend, const struct subject *subject,
                               struct record_list *list, relive_error *error)
{
    struct memory_store *store = rl_memory_store_of(backend);
    struct postings candidates;
    struct scan scan;
    size_t count_before = list->count;
    pthread_mutex_lock(&store->lock);
    relive_status status = find_candidates(store, subject, &candidates, error);
    for (size_t at = candidates.count; status == RELIVE_OK && at && list->count == count_before;
         at--)
        status =
            copy_record(store, candidate_at(&candidates, at - 1), subject, 0, &scan, list, error);
    pthread_mutex_unlock(&store->lock);
    return status;
}

static relive_status read_subject(struct backend *backend, const struct subject *subject,
                                  uint64_t from_seq, struct scan *scan, struct record_list *list,
                                  relive_error *error)
{
    struct memory_store *store = rl_memory_store_of(backend);
    struct postings candidates;
    pthread_mutex_lock(&store->lock);
    relive_status status = find_candidates(store, subject, &candidates, error);
    size_t at = first_candidate_after(store, &candidates, scan->after);
    for (size_t end = at + RECORDS_PER_READ;
         status == RELIVE_OK && at < end && at < candidates.count; at++)
        status =
            copy_record(store, candidate_at(&candidates, at), subject, from_seq, scan, list, error);
    scan->more = at < candidates.count;
    pthread_mutex_unlock(&store->lock);
    return status;
}

static relive_status read_log(struct backend *backend, struct scan *scan, struct record_list *list,
                              relive_error *error)
{
    return read_subject(backend, NULL, 0, scan, list, error);
}

static relive_status read_totals(struct backend *backend, struct totals *totals,
                                 relive_error *error)
{
    (void)error;
    struct memory_store *store = rl_memory_store_of(backend);
    pthread_mutex_lock(&store->lock);
    *totals = store->totals;
    pthread_mutex_unlock(&store->lock);
    return RELIVE_OK;
}

static relive_status read_extent(struct backend *backend, struct extent *extent,
                                 relive_error *error)
{
    (void)error;
    struct memory_store *store = rl_memory_store_of(backend);
    pthread_mutex_lock(&store->lock);
    uint64_t last = store->visible ? store->log.places[store->visible - 1].position : 0;
    *extent = (struct extent){last,
                              store->compactions ? last : 0,
                              store->compactions,
                              {0, store->compactions ? last : 0}};
    pthread_mutex_unlock(&store->lock);
    return RELIVE_OK;
}

static relive_status describe(struct backend *backend, relive_journal_info *info,
                              relive_error *error)
{
    (void)error;
    struct memory_store *store = rl_memory_store_of(backend);
    pthread_mutex_lock(&store->lock);
    *info = (relive_journal_info){.size = info->size,
                                  .format = FORMAT,
                                  .events = store->totals.events,
                                  .actors = store->totals.actors,
                                  .snapshots = store->snapshots.count,
                                  .position = store->totals.position,
                                  .bytes = store->log.bytes.size + store->snapshot_bytes,
                                  .owner = store->owned ? getpid() : 0,
                                  .unclean = store->was_unclean};
    memcpy(info->store_id, store->id, sizeof info->store_id);
    pthread_mutex_unlock(&store->lock);
    return RELIVE_OK;
}

/* ---- The store as a whole ---- */

/* It has no checksums, and nothing derived that outlives a change, so it has nothing to check. */
static relive_status verify(struct backend *backend, relive_problem_fn *each, void *context,
                            relive_error *error)
{
    (void)backend;
    (void)each;
    (void)context;
    (void)error;
    return RELIVE_OK;
}

static relive_status rebuild(struct backend *backend, relive_error *error)
{
    struct memory_store *store = rl_memory_store_of(backend);
    lock_for_change(store);
    relive_status status = check_reopened(store, error);
    if (status == RELIVE_OK)
        derive_again(store);
    unlock_after_change(store);
    return status;
}

/* With only the change lock held, which keeps the log still and lets `keep` read. */
static relive_status copy_kept(struct memory_store *store, keep_fn *keep, void *context,
                               struct record_list *to, relive_error *error)
{
    for (size_t i = 0; i < store->log.count; i++) {
        struct record record = rl_record_list_get(&store->log, i);
        const struct record_place *place = &store->log.places[i];
        struct slice kept;
        struct scan scan;
        pthread_mutex_lock(&store->lock);
        relive_status status = check_record(store, &record, place->position, &scan, error);
        pthread_mutex_unlock(&store->lock);
        if (status == RELIVE_OK)
            status = keep(context, &record, place->position, &kept, error);
        if (status != RELIVE_OK)
            return status;
        if (kept.size && !rl_record_list_add(to, kept, place->position, place->recorded))
            return rl_no_memory(error);
    }
    return RELIVE_OK;
}

static relive_status compact(struct backend *backend, uint64_t range_events, keep_fn *keep,
                             void *context, relive_error *error)
{
    (void)range_events;
    struct memory_store *store = rl_memory_store_of(backend);
    struct record_list log = rl_record_list(store->allocator);
    pthread_mutex_lock(&store->change_lock);
    relive_status status = check_reopened(store, error);
    if (status == RELIVE_OK)
        status = copy_kept(store, keep, context, &log, error);
    pthread_mutex_lock(&store->lock);
    rl_record_list_free(status == RELIVE_OK ? &store->log : &log);
    if (status == RELIVE_OK) {
        store->log = log;
        store->compactions++;
        derive_again(store);
    }
    unlock_after_change(store);
    return status;
}

static relive_status close_backend(struct backend *backend, relive_error *error)
{
    (void)error;
    struct memory_backend *memory = CONTAINER_OF(backend, struct memory_backend, backend);
    struct memory_store *store = memory->store;
    pthread_mutex_lock(&store->lock);
    if (memory->is_owner)
        store->owned = false;
    pthread_mutex_unlock(&store->lock);
    rl_release(store->allocator, memory);
    return RELIVE_OK;
}

static bool take_ownership(struct memory_store *store)
{
    lock_for_change(store);
    bool is_free = !store->owned;
    if (is_free) {
        store->owned = true;
        store->was_unclean = store->has_crashed;
        store->has_crashed = false;
        store->needs_reopening = false;
        publish(store);
    }
    unlock_after_change(store);
    return is_free;
}

relive_status rl_memory_open(struct memory_store *store, relive_access access,
                             struct backend **backend, relive_error *error)
{
    static const struct backend_table table = {
        .commit = commit_turns,
        .reopen = reopen,
        .find_last = find_last,
        .read_subject = read_subject,
        .read_log = read_log,
        .read_agenda = rl_memory_read_agenda,
        .totals = read_totals,
        .read_extent = read_extent,
        .describe = describe,
        .list_snapshots = rl_memory_list_snapshots,
        .read_snapshot = rl_memory_read_snapshot,
        .change_snapshots = rl_memory_change_snapshots,
        .verify = verify,
        .rebuild = rebuild,
        .compact = compact,
        .close = close_backend,
    };
    struct memory_backend *memory = rl_allocate(store->allocator, sizeof *memory);
    if (!memory)
        return rl_no_memory(error);
    *memory = (struct memory_backend){{.table = &table}, store, access != RELIVE_READ};
    if (memory->is_owner && !take_ownership(store)) {
        rl_release(store->allocator, memory);
        return rl_fail(error, RELIVE_OWNED, "the store in memory is open for writing already");
    }
    *backend = &memory->backend;
    return RELIVE_OK;
}
