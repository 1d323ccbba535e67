/* The indexer: flushing, merging and sweeping, each in slices. */
#include "journal/lmdb/indexer.h"

#include "base/error.h"
#include "journal/lmdb/generation.h"

enum {
    SLICE_BYTES = 1 << 20,
    SWEEP_PAGES = 2048,
    /* Closing finishes a merge of up to this many entries, and any merge past this many runs. */
    SHORT_MERGE_ENTRIES = 1 << 21,
    MANY_RUNS = 24,
};

struct flush {
    struct coverage covered;
    struct entry *sorted;
    size_t count;
    size_t written;
    struct run_writer writer;
};

struct merge {
    struct run *inputs[MERGE_WIDTH];
    struct run_writer writer;
};

static void free_flush(struct generation *generation)
{
    struct flush *flush = generation->indexer.flush;
    if (flush)
        rl_release(generation->host->allocator, flush->sorted);
    rl_release(generation->host->allocator, flush);
    generation->indexer.flush = NULL;
}

/* Frees the manifest, and those of its runs that the other lacks. */
static void free_unshared(const struct allocator *allocator, struct manifest *manifest,
                          const struct manifest *other)
{
    for (size_t i = 0; i < manifest->count; i++)
        if (rl_manifest_find(other, manifest->runs[i]->shape.id) < other->count)
            manifest->runs[i] = NULL;
    rl_manifest_free(allocator, manifest);
}

void rl_indexer_free(struct generation *generation)
{
    const struct allocator *allocator = generation->host->allocator;
    free_flush(generation);
    for (size_t level = 0; level < RUN_LEVELS; level++)
        rl_release(allocator, generation->indexer.merges[level]);
    free_unshared(allocator, &generation->indexer.next, &generation->index.manifest);
}

/* Puts a finished run, if there is one, in the place of `removed` runs of the next manifest. */
static relive_status change_manifest(struct generation *generation, const struct run_shape *shape,
                                     size_t at, size_t removed, relive_error *error)
{
    const struct allocator *allocator = generation->host->allocator;
    const struct manifest *now = &generation->index.manifest;
    struct manifest *next = &generation->indexer.next;
    if (!generation->indexer.changed) {
        /* A slice makes the list at most one longer. */
        next->runs = rl_allocate(allocator, (now->count + 1) * sizeof *next->runs);
        if (!next->runs)
            return rl_no_memory(error);
        for (next->count = 0; next->count < now->count; next->count++)
            next->runs[next->count] = now->runs[next->count];
        next->covered = now->covered;
        generation->indexer.changed = true;
    }
    struct run *run = shape ? rl_run_create(allocator, shape) : NULL;
    if (shape && !run)
        return rl_no_memory(error);
    size_t added = run != NULL;
    memmove(next->runs + at + added, next->runs + at + removed,
            (next->count - at - removed) * sizeof *next->runs);
    if (run)
        next->runs[at] = run;
    next->count = next->count + added - removed;
    return RELIVE_OK;
}

/* ---- Flushing ---- */

/* A large run starts at the level of its size, but never above the run before it. */
static uint8_t level_of_flush(const struct generation *generation, size_t entries)
{
    const struct manifest *manifest = &generation->index.manifest;
    uint8_t highest =
        manifest->count ? manifest->runs[manifest->count - 1]->shape.level : RUN_LEVELS - 1;
    uint8_t level = 0;
    for (entries /= generation->indexer.run_entries; entries >= MERGE_WIDTH && level < highest;
         entries /= MERGE_WIDTH)
        level++;
    return level;
}

static void start_run(struct run_writer *writer, struct run_shape plan, const struct entry *sorted,
                      size_t count)
{
    uint32_t highest_chunk = 0;
    for (size_t i = 0; i < count; i++) {
        plan.keys += i == 0 || sorted[i].key != sorted[i - 1].key;
        if (sorted[i].chunk > highest_chunk)
            highest_chunk = sorted[i].chunk;
    }
    rl_run_writer_init(writer, &plan, highest_chunk);
}

static relive_status plan_flush(struct generation *generation, const struct coverage *covered,
                                relive_error *error)
{
    const struct allocator *allocator = generation->host->allocator;
    const struct memtable *frozen = &generation->index.frozen;
    struct flush *flush = rl_allocate_zeroed(allocator, 1, sizeof *flush);
    generation->indexer.flush = flush;
    if (flush)
        flush->sorted = rl_entries_sorted(allocator, frozen->entries, frozen->count);
    if (!flush || !flush->sorted)
        return rl_no_memory(error);
    flush->covered = *covered;
    flush->count = frozen->count;

    struct run_shape plan = {.id = generation->indexer.next_run++,
                             .first_position = generation->index.manifest.covered.position + 1,
                             .last_position = covered->position,
                             .level = level_of_flush(generation, flush->count)};
    start_run(&flush->writer, plan, flush->sorted, flush->count);
    return RELIVE_OK;
}

static relive_status start_flush_if_due(struct view *view, enum index_goal goal,
                                        relive_error *error)
{
    struct generation *generation = view->generation;
    struct indexer *indexer = &generation->indexer;
    struct index *index = &generation->index;
    pthread_mutex_lock(&index->mutex);
    relive_status status = rl_index_fold(view, indexer->flush_entries, error);
    struct coverage covered = index->tail.covered;
    indexer->behind = index->tail.weight >= indexer->flush_entries;
    bool due = status == RELIVE_OK && covered.position > index->manifest.covered.position &&
               (indexer->behind || goal >= INDEX_CLOSABLE);
    if (due) {
        index->frozen = index->tail.memtable;
        index->tail.memtable = rl_memtable(generation->host->allocator);
        index->tail.weight = 0;
    }
    pthread_mutex_unlock(&index->mutex);
    return due ? plan_flush(generation, &covered, error) : status;
}

static relive_status advance_flush(struct generation *generation, struct buffer *puts,
                                   relive_error *error)
{
    struct flush *flush = generation->indexer.flush;
    /* The more of the log this transaction takes, the more of the index, or it would fall behind.
     */
    size_t limit = puts->size + SLICE_BYTES + atomic_load(&generation->queue.ring_used) / 2;
    while (flush->written < flush->count && puts->size < limit)
        rl_run_writer_add(&flush->writer, &flush->sorted[flush->written++], puts);
    if (flush->written < flush->count)
        return RELIVE_OK;
    if (flush->count)
        rl_run_writer_finish(&flush->writer, puts);
    relive_status status = change_manifest(generation, flush->count ? &flush->writer.shape : NULL,
                                           generation->index.manifest.count, 0, error);
    generation->indexer.next.covered = flush->covered;
    generation->indexer.flushed = true;
    return status;
}

/* ---- Merging ---- */

/* Whether reclaiming is about to replace some of the runs, or would find their merger in its way.
 */
static bool is_ahead_of_pass(const struct generation *generation, struct run *const *inputs)
{
    const struct pass *pass = &generation->state.pass;
    return inputs[0]->shape.first_position <= pass->end &&
           inputs[MERGE_WIDTH - 1]->shape.last_position > pass->at;
}

static bool may_merge(const struct run *run, uint8_t level)
{
    return run->shape.level == level && !run->stuck && !run->shape.clipped_to;
}

/* The inputs of the merge to work on: that of the lowest level, whether begun or only due. */
static struct run *const *choose_merge(const struct generation *generation, enum index_goal goal)
{
    const struct manifest *manifest = &generation->index.manifest;
    struct run *const *chosen = NULL;
    for (size_t i = 0; i + MERGE_WIDTH <= manifest->count; i++) {
        struct run *const *inputs = manifest->runs + i;
        uint8_t level = inputs[0]->shape.level;
        size_t alike = 0;
        uint64_t entries = 0;
        for (; alike < MERGE_WIDTH && may_merge(inputs[alike], level); alike++)
            entries += inputs[alike]->shape.entries;
        const struct merge *begun = generation->indexer.merges[level];
        if (alike < MERGE_WIDTH || level + 1 == RUN_LEVELS ||
            (begun && begun->inputs[0] != inputs[0]))
            continue;
        if (entries > generation->budget.merge_entries || is_ahead_of_pass(generation, inputs))
            continue;
        if (goal == INDEX_CLOSABLE && entries > SHORT_MERGE_ENTRIES && manifest->count <= MANY_RUNS)
            continue;
        if (!chosen || level < chosen[0]->shape.level)
            chosen = inputs;
    }
    return chosen;
}

static struct merge *plan_merge(struct generation *generation, struct run *const *inputs)
{
    struct merge *merge = rl_allocate(generation->host->allocator, sizeof *merge);
    if (!merge)
        return NULL;
    struct run_shape plan = {.id = generation->indexer.next_run++,
                             .first_position = inputs[0]->shape.first_position,
                             .last_position = inputs[MERGE_WIDTH - 1]->shape.last_position,
                             .level = (uint8_t)(inputs[0]->shape.level + 1)};
    uint64_t highest_chunk = 0;
    for (size_t i = 0; i < MERGE_WIDTH; i++) {
        merge->inputs[i] = inputs[i];
        plan.keys += inputs[i]->shape.keys;
        highest_chunk |= (UINT64_C(1) << 8 * inputs[i]->shape.chunk_bytes) - 1;
    }
    rl_run_writer_init(&merge->writer, &plan, (uint32_t)highest_chunk);
    return merge;
}

/* It goes on from the last entry written, so it keeps nothing of the inputs between slices. */
static relive_status merge_slice(struct view *view, struct merge *merge, struct buffer *puts,
                                 bool *finished, relive_error *error)
{
    struct run_cursor cursors[MERGE_WIDTH];
    struct entry heads[MERGE_WIDTH];
    struct entry target = {merge->writer.last.key, merge->writer.last.position + 1, 0};
    relive_status status = RELIVE_OK;
    for (size_t i = 0; i < MERGE_WIDTH && status == RELIVE_OK; i++) {
        status = rl_run_seek(view, merge->inputs[i], target, &cursors[i], error);
        if (status == RELIVE_OK)
            status = rl_run_next(view, &cursors[i], &heads[i], error);
    }
    for (size_t limit = puts->size + 2 * (size_t)SLICE_BYTES;
         status == RELIVE_OK && puts->size < limit;) {
        /* The inputs are in order of position, so among equal keys the first wins. */
        size_t least = MERGE_WIDTH;
        for (size_t i = 0; i < MERGE_WIDTH; i++)
            if (heads[i].position && (least == MERGE_WIDTH || heads[i].key < heads[least].key))
                least = i;
        if (least == MERGE_WIDTH) {
            rl_run_writer_finish(&merge->writer, puts);
            *finished = true;
            break;
        }
        rl_run_writer_add(&merge->writer, &heads[least], puts);
        status = rl_run_next(view, &cursors[least], &heads[least], error);
    }
    return status;
}

static relive_status advance_merge(struct view *view, struct run *const *inputs,
                                   struct buffer *puts, relive_error *error)
{
    struct generation *generation = view->generation;
    struct merge **slot = &generation->indexer.merges[inputs[0]->shape.level];
    if (!*slot)
        *slot = plan_merge(generation, inputs);
    struct merge *merge = *slot;
    if (!merge)
        return rl_no_memory(error);
    bool finished = false;
    relive_status status = merge_slice(view, merge, puts, &finished, error);
    if (status == RELIVE_DAMAGED) {
        /* Look-ups and verify report it. It must not stop the writes of everyone else. */
        for (size_t i = 0; i < MERGE_WIDTH; i++)
            inputs[i]->stuck = true;
        generation->indexer.sweep_due = true;
        status = RELIVE_OK;
    } else if (finished) {
        size_t at = (size_t)(inputs - generation->index.manifest.runs);
        status = change_manifest(generation, &merge->writer.shape, at, MERGE_WIDTH, error);
    } else {
        return status;
    }
    rl_release(generation->host->allocator, merge);
    *slot = NULL;
    return status;
}

/* ---- Swapping ---- */

static void give_up_merges_ahead(struct generation *generation)
{
    for (size_t level = 0; level < RUN_LEVELS; level++) {
        struct merge **slot = &generation->indexer.merges[level];
        if (*slot && is_ahead_of_pass(generation, (*slot)->inputs)) {
            rl_release(generation->host->allocator, *slot);
            *slot = NULL;
        }
    }
}

/* Reads go on with the run as it is, until the swap is published. */
static void put_manifest_clipped(struct indexer *indexer, size_t at, uint64_t clipped_to,
                                 struct buffer *puts)
{
    indexer->clipped = indexer->next.runs[at];
    indexer->clipped_to = clipped_to;
    struct run stand_in = {.shape = indexer->clipped->shape};
    stand_in.shape.clipped_to = clipped_to;
    indexer->next.runs[at] = &stand_in;
    rl_manifest_put(&indexer->next, puts);
    indexer->next.runs[at] = indexer->clipped;
}

relive_status rl_indexer_prepare_swap(struct generation *generation, const struct run_swap *swap,
                                      struct buffer *puts, relive_error *error)
{
    struct indexer *indexer = &generation->indexer;
    const struct manifest *now = &generation->index.manifest;
    give_up_merges_ahead(generation);
    size_t at = 0, removed = 0;
    while (at < now->count && now->runs[at]->shape.last_position < swap->first)
        at++;
    while (at + removed < now->count && now->runs[at + removed]->shape.last_position <= swap->last)
        removed++;

    struct run_writer writer;
    struct run_shape plan = {
        .id = indexer->next_run++, .first_position = swap->first, .last_position = swap->last};
    start_run(&writer, plan, swap->entries, swap->count);
    for (size_t i = 0; i < swap->count; i++)
        rl_run_writer_add(&writer, &swap->entries[i], puts);
    if (swap->count)
        rl_run_writer_finish(&writer, puts);
    relive_status status =
        change_manifest(generation, swap->count ? &writer.shape : NULL, at, removed, error);
    if (status != RELIVE_OK)
        return status;
    indexer->swapped = true;
    size_t after = at + (swap->count != 0);
    const struct run *next = after < indexer->next.count ? indexer->next.runs[after] : NULL;
    if (next && next->shape.first_position <= swap->last && next->shape.clipped_to < swap->last)
        put_manifest_clipped(indexer, after, swap->last, puts);
    else
        rl_manifest_put(&indexer->next, puts);
    return puts->failed ? rl_no_memory(error) : RELIVE_OK;
}

/* ---- A slice ---- */

bool rl_indexer_reached(struct generation *generation, enum index_goal goal)
{
    const struct indexer *indexer = &generation->indexer;
    if (indexer->flush || indexer->behind)
        return false;
    if (goal >= INDEX_CLOSABLE &&
        generation->index.manifest.covered.position < atomic_load(&generation->queue.committed))
        return false;
    return goal == INDEX_BOUNDED || (!indexer->sweep_due && !choose_merge(generation, goal));
}

relive_status rl_indexer_prepare(struct generation *generation, enum index_goal goal,
                                 struct buffer *puts, relive_error *error)
{
    struct indexer *indexer = &generation->indexer;
    struct view view = rl_view(generation);
    relive_status status = indexer->flush ? RELIVE_OK : start_flush_if_due(&view, goal, error);
    if (status == RELIVE_OK && indexer->flush)
        status = advance_flush(generation, puts, error);
    struct run *const *inputs = choose_merge(generation, goal);
    if (status == RELIVE_OK && inputs)
        status = advance_merge(&view, inputs, puts, error);
    rl_view_end(&view);
    if (status == RELIVE_OK && indexer->changed)
        rl_manifest_put(&indexer->next, puts);
    return status == RELIVE_OK && puts->failed ? rl_no_memory(error) : status;
}

static bool is_in_use(const struct generation *generation, uint64_t id)
{
    const struct indexer *indexer = &generation->indexer;
    const struct manifest *published = &generation->index.manifest;
    for (size_t level = 0; level < RUN_LEVELS; level++)
        if (indexer->merges[level] && indexer->merges[level]->writer.shape.id == id)
            return true;
    return id == 0 || (indexer->flush && indexer->flush->writer.shape.id == id) ||
           rl_manifest_find(published, id) < published->count ||
           rl_manifest_find(&indexer->next, id) < indexer->next.count;
}

int rl_indexer_sweep(struct generation *generation, MDB_txn *transaction)
{
    generation->indexer.swept = false;
    if (!generation->indexer.sweep_due)
        return 0;
    MDB_cursor *cursor;
    int code = mdb_cursor_open(transaction, generation->database.tables[TABLE_INDEX], &cursor);
    uint64_t from = 1;
    for (size_t steps = 0; code == 0 && steps < SWEEP_PAGES; steps++) {
        uint8_t prefix[sizeof from];
        rl_put_u64(prefix, from);
        MDB_val key = {sizeof prefix, prefix}, value;
        code = mdb_cursor_get(cursor, &key, &value, MDB_SET_RANGE);
        /* A damaged key ends the sweep too. Rebuilding drops the table whole. */
        uint64_t id = code == 0 && key.mv_size > sizeof prefix ? rl_get_u64(key.mv_data) : 0;
        if (code == MDB_NOTFOUND || (code == 0 && id < from)) {
            generation->indexer.swept = true;
            return 0;
        }
        if (code == 0 && is_in_use(generation, id))
            from = id + 1;
        else if (code == 0)
            code = mdb_cursor_del(cursor, 0);
    }
    return code;
}

void rl_indexer_publish(struct generation *generation)
{
    struct indexer *indexer = &generation->indexer;
    struct index *index = &generation->index;
    if (indexer->swept)
        indexer->sweep_due = false;
    if (indexer->flushed) {
        rl_memtable_free(&index->frozen);
        free_flush(generation);
    }
    if (indexer->changed) {
        /* The inputs of a merge are swept only now that no view can want them. */
        indexer->sweep_due |= indexer->swapped || indexer->next.count < index->manifest.count;
        free_unshared(generation->host->allocator, &index->manifest, &indexer->next);
        index->manifest = indexer->next;
        indexer->next = (struct manifest){0};
    }
    if (indexer->clipped)
        indexer->clipped->shape.clipped_to = indexer->clipped_to;
    indexer->clipped = NULL;
    indexer->swept = indexer->flushed = indexer->swapped = indexer->changed = false;
}
