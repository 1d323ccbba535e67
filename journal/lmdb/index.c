/* The index: folding the log's tail into memory, and looking keys up there and in the runs. */
#include "journal/lmdb/index.h"

#include "base/error.h"
#include "base/lock.h"
#include "journal/lmdb/generation.h"

enum {
    RECENT_KEYS = 256,
    BYTES_A_WEIGHT = 256,
};

void rl_index_init(struct index *index, const struct allocator *allocator)
{
    *index =
        (struct index){.frozen = rl_memtable(allocator), .tail.memtable = rl_memtable(allocator)};
    rl_busy_mutex_init(&index->mutex);
}

void rl_index_free(struct index *index)
{
    rl_manifest_free(index->frozen.allocator, &index->manifest);
    rl_memtable_free(&index->frozen);
    rl_memtable_free(&index->tail.memtable);
    pthread_mutex_destroy(&index->mutex);
}

void rl_index_adopt(struct index *index, struct manifest *manifest)
{
    struct manifest *old = &index->manifest;
    /* A run that stays keeps the filter that it has loaded. */
    for (size_t i = 0; i < manifest->count; i++) {
        size_t at = rl_manifest_find(old, manifest->runs[i]->shape.id);
        if (at < old->count) {
            struct run *loaded = old->runs[at];
            loaded->shape.clipped_to = manifest->runs[i]->shape.clipped_to;
            old->runs[at] = manifest->runs[i];
            manifest->runs[i] = loaded;
        }
    }
    bool has_moved = memcmp(&old->covered, &manifest->covered, sizeof old->covered) != 0;
    rl_manifest_free(index->frozen.allocator, old);
    *old = *manifest;
    if (has_moved)
        rl_index_forget_tail(index);
}

void rl_index_forget_tail(struct index *index)
{
    rl_memtable_free(&index->tail.memtable);
    index->tail.covered = index->manifest.covered;
    index->tail.weight = 0;
}

uint64_t rl_index_key(const struct generation *generation, const struct subject *subject)
{
    return rl_subject_hash(subject) & generation->key_mask;
}

/* ---- Folding ---- */

static relive_status fail_fold(struct fold *fold, size_t count, const struct records *records,
                               relive_error *error)
{
    fold->memtable.count = count;
    if (records->reader.failed)
        return rl_fail_damaged(records->position, records->position + 1, error);
    return rl_no_memory(error);
}

static bool has_room_for_record(struct memtable *memtable)
{
    return memtable->capacity - memtable->count >= RECORD_MAX_SUBJECTS ||
           rl_memtable_reserve(memtable, RECORD_MAX_SUBJECTS);
}

relive_status rl_fold_block(const struct generation *generation, const struct block *block,
                            struct fold *fold, relive_error *error)
{
    struct memtable *memtable = &fold->memtable;
    struct totals totals = fold->covered.totals;
    size_t start = memtable->count;
    /* Where in this block's entries a key was last put. A repeat that slips by does no harm. */
    uint16_t recent[RECENT_KEYS] = {0};
    struct records records = rl_block_records(block);
    size_t weight = 0;
    for (struct record record; rl_records_next(&records, &record);) {
        if (!has_room_for_record(memtable))
            return fail_fold(fold, start, &records, error);
        struct subject subjects[RECORD_MAX_SUBJECTS];
        size_t count = rl_record_subjects(&record, subjects);
        for (size_t i = 0; i < count; i++) {
            uint64_t key = rl_index_key(generation, &subjects[i]);
            uint16_t *seen = &recent[key >> 56];
            if (*seen && memtable->entries[start + *seen - 1].key == key)
                continue;
            memtable->entries[memtable->count++] = (struct entry){key, block->last, 0};
            *seen = (uint16_t)(memtable->count - start);
        }
        rl_totals_add(&totals, &record, records.position);
        weight += (count ? count : 1) + record.bytes.size / BYTES_A_WEIGHT;
    }
    if (records.reader.failed)
        return fail_fold(fold, start, &records, error);
    fold->weight += weight;
    fold->covered.totals = totals;
    return RELIVE_OK;
}

relive_status rl_fold_chunk(struct view *view, uint64_t range_last, uint32_t chunk,
                            struct fold *fold, relive_error *error)
{
    struct records records;
    relive_status status = rl_range_read_chunk(view, range_last, chunk, &records, error);
    return status == RELIVE_OK
               ? rl_fold_records(view->generation->key_mask, records, chunk, fold, error)
               : status;
}

relive_status rl_fold_records(uint64_t key_mask, struct records records, uint32_t chunk,
                              struct fold *fold, relive_error *error)
{
    struct memtable *memtable = &fold->memtable;
    struct totals totals = fold->covered.totals;
    size_t start = memtable->count;
    struct slice history_name = {0};
    size_t history = 0; /* that name's entry */
    for (struct record record; rl_records_next(&records, &record);) {
        if (!has_room_for_record(memtable))
            return fail_fold(fold, start, &records, error);
        struct subject subjects[RECORD_MAX_SUBJECTS];
        size_t count = rl_record_subjects(&record, subjects);
        for (size_t i = 0; i < count; i++) {
            if (subjects[i].kind == SUBJECT_HISTORY) {
                if (history_name.data && rl_slice_equal(history_name, record.name)) {
                    memtable->entries[history].position = records.position;
                    continue;
                }
                history_name = record.name;
                history = memtable->count;
            }
            memtable->entries[memtable->count++] = (struct entry){
                rl_subject_hash(&subjects[i]) & key_mask, records.position, chunk + 1};
        }
        rl_totals_add(&totals, &record, records.position);
    }
    if (records.reader.failed)
        return fail_fold(fold, start, &records, error);
    fold->covered.totals = totals;
    return RELIVE_OK;
}

/* With RELIVE_DAMAGED it has added the healthy chunks; with other failures, nothing. */
static relive_status fold_range(struct view *view, const struct piece *piece, struct fold *fold,
                                relive_error *error)
{
    const struct allocator *allocator = fold->memtable.allocator;
    struct fold range = {rl_memtable(allocator), fold->covered, 0};
    relive_status status = RELIVE_OK;
    bool damaged = false;
    struct range description = rl_range_parse(&piece->block);
    rl_range_open_totals(&description, &range.covered.totals);
    for (uint32_t chunk = 0; chunk < description.chunks && status == RELIVE_OK; chunk++) {
        status = rl_fold_chunk(view, piece->last, chunk, &range, error);
        if (status == RELIVE_DAMAGED) {
            damaged = true;
            status = RELIVE_OK;
        }
    }
    rl_range_close_totals(&range.covered.totals);
    /* Sorted, because subjects that share a key must still be entered by rising position. */
    size_t count = range.memtable.count;
    struct entry *sorted =
        status == RELIVE_OK ? rl_entries_sorted(allocator, range.memtable.entries, count) : NULL;
    rl_memtable_free(&range.memtable);
    if (sorted && rl_memtable_reserve(&fold->memtable, count)) {
        memcpy(fold->memtable.entries + fold->memtable.count, sorted, count * sizeof *sorted);
        fold->memtable.count += count;
        fold->weight += count;
        fold->covered = range.covered;
    } else if (status == RELIVE_OK) {
        status = rl_no_memory(error);
    }
    rl_release(allocator, sorted);
    return status == RELIVE_OK && damaged ? RELIVE_DAMAGED : status;
}

relive_status rl_index_fold(struct view *view, size_t limit, relive_error *error)
{
    struct fold *tail = &view->generation->index.tail;
    uint64_t end = atomic_load(&view->generation->queue.committed);
    while (tail->covered.position < end && tail->weight < limit) {
        struct piece piece;
        relive_status status = rl_view_piece(view, tail->covered.position, &piece, error);
        if (status != RELIVE_OK || piece.kind == PIECE_END)
            return status;
        if (piece.kind == PIECE_BLOCK)
            status = rl_fold_block(view->generation, &piece.block, tail, error);
        else if (piece.kind == PIECE_RANGE)
            status = fold_range(view, &piece, tail, error);
        if (piece.kind == PIECE_DAMAGE || status == RELIVE_DAMAGED) {
            struct hole *hole = &tail->covered.hole;
            *hole = (struct hole){hole->first ? hole->first : piece.first, piece.last};
        } else if (status != RELIVE_OK) {
            return status;
        }
        tail->covered.position = piece.last;
    }
    return RELIVE_OK;
}

/* ---- Looking up ---- */

relive_status rl_index_coverage(struct view *view, struct coverage *covered, relive_error *error)
{
    struct index *index = &view->generation->index;
    pthread_mutex_lock(&index->mutex);
    relive_status status = rl_index_fold(view, SIZE_MAX, error);
    *covered = index->tail.covered;
    pthread_mutex_unlock(&index->mutex);
    return status;
}

/* The caller holds the mutex. */
static relive_status ready_memory(struct view *view, relive_error *error)
{
    struct index *index = &view->generation->index;
    relive_status status = rl_index_fold(view, SIZE_MAX, error);
    if (status == RELIVE_OK &&
        !(rl_memtable_link(&index->frozen) && rl_memtable_link(&index->tail.memtable)))
        return rl_no_memory(error);
    return status;
}

static relive_status find_in_run(struct view *view, struct run *run, struct entry target,
                                 struct entry *found, size_t *count, size_t limit,
                                 relive_error *error)
{
    if (run->shape.last_position < target.position || !rl_run_may_hold(view, run, target.key))
        return RELIVE_OK;
    if (target.position <= run->shape.clipped_to)
        target.position = run->shape.clipped_to + 1;
    struct run_cursor cursor;
    relive_status status = rl_run_seek(view, run, target, &cursor, error);
    while (status == RELIVE_OK && *count < limit) {
        struct entry entry;
        status = rl_run_next(view, &cursor, &entry, error);
        if (!entry.position || entry.key != target.key)
            break;
        found[(*count)++] = entry;
    }
    return status;
}

relive_status rl_index_find_after(struct view *view, uint64_t key, uint64_t after,
                                  struct entry *found, size_t *count, relive_error *error)
{
    struct index *index = &view->generation->index;
    size_t limit = *count;
    relive_status status = RELIVE_OK;
    *count = 0;
    if (after == UINT64_MAX)
        return RELIVE_OK;
    for (size_t i = 0; i < index->manifest.count && *count < limit && status == RELIVE_OK; i++)
        status = find_in_run(view, index->manifest.runs[i], (struct entry){key, after + 1, 0},
                             found, count, limit, error);
    if (status != RELIVE_OK || *count == limit)
        return status;

    pthread_mutex_lock(&index->mutex);
    status = ready_memory(view, error);
    const struct memtable *memtables[] = {&index->frozen, &index->tail.memtable};
    for (size_t i = 0; i < COUNT_OF(memtables) && *count < limit && status == RELIVE_OK; i++)
        *count += rl_memtable_find_after(memtables[i], key, after, found + *count, limit - *count);
    pthread_mutex_unlock(&index->mutex);
    return status;
}

relive_status rl_index_find_before(struct view *view, uint64_t key, uint64_t before,
                                   struct entry *found, struct hole *hole, relive_error *error)
{
    struct index *index = &view->generation->index;
    *found = (struct entry){0};
    pthread_mutex_lock(&index->mutex);
    /* A new command id is looked for everywhere, and the cache misses may as well overlap. */
    rl_memtable_prefetch(&index->tail.memtable, key);
    rl_memtable_prefetch(&index->frozen, key);
    for (size_t i = 0; i < index->manifest.count; i++)
        rl_run_prefetch_filter(index->manifest.runs[i], key);
    relive_status status = ready_memory(view, error);
    if (status == RELIVE_OK)
        rl_memtable_find_before(&index->tail.memtable, key, before, found);
    if (status == RELIVE_OK && !found->position)
        rl_memtable_find_before(&index->frozen, key, before, found);
    *hole = index->tail.covered.hole;
    pthread_mutex_unlock(&index->mutex);

    for (size_t i = index->manifest.count; i-- > 0 && !found->position && status == RELIVE_OK;) {
        struct run *run = index->manifest.runs[i];
        if (run->shape.first_position >= before || !rl_run_may_hold(view, run, key))
            continue;
        status = rl_run_find_before(view, run, (struct entry){key, before, 0}, found, error);
        if (found->key != key || found->position <= run->shape.clipped_to)
            *found = (struct entry){0};
    }
    return status;
}
