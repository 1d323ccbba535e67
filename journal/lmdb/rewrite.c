/* Writing again what is there: compaction into a new generation, and rebuilding the index. */
#include "journal/lmdb/store.h"

#include "base/error.h"

enum {
    RANGE_MAX_BYTES = 160 << 20,
    /* Merging would leave dead pages in the new file, so its runs are made this much larger. */
    BULK_RUN_FACTOR = 16,
};

struct compaction {
    struct store *store;
    struct generation *target;
    uint64_t range_events;
    keep_fn *keep;
    void *context;
    struct record_list kept; /* for the next range */
    uint64_t kept_positions;
    struct totals before; /* of the store */
    struct totals after;  /* of all that has been kept */
    bool keeps_agenda;
};

static relive_status seal_kept(struct compaction *compaction, uint64_t last, relive_error *error)
{
    const struct chain *log = &compaction->store->owned->head;
    /* Reclaiming drops deletions that nothing counts afterwards. These two totals never fall. */
    struct totals carried = {0};
    if (last == log->position) {
        carried.position = compaction->before.position;
        if (compaction->before.deletions > compaction->after.deletions)
            carried.deletions = compaction->before.deletions - compaction->after.deletions;
    }
    relive_status status =
        rl_range_seal(compaction->target, &compaction->kept, last, log, &carried, error);
    rl_record_list_clear(&compaction->kept);
    compaction->kept_positions = 0;
    return status;
}

relive_status rl_keep_record(keep_fn *keep, void *context, const struct record *record,
                             const struct record_place *place, struct record_list *list,
                             struct record *kept, relive_error *error)
{
    struct slice bytes = record->bytes;
    *kept = (struct record){0};
    relive_status status = keep(context, record, place->position, &bytes, error);
    if (status != RELIVE_OK || !bytes.size)
        return status;
    struct reader reader = rl_reader(bytes);
    if (!rl_record_read(&reader, kept) || reader.left)
        return rl_fail(error, RELIVE_INVALID, "compaction was given a malformed record to keep");
    if (!rl_record_list_add(list, bytes, place->position, place->recorded))
        return rl_no_memory(error);
    return RELIVE_OK;
}

static relive_status consider_record(struct compaction *compaction, const struct record *record,
                                     const struct record_place *place, relive_error *error)
{
    struct record kept;
    relive_status status = rl_keep_record(compaction->keep, compaction->context, record, place,
                                          &compaction->kept, &kept, error);
    if (status != RELIVE_OK || !kept.bytes.size)
        return status;
    rl_totals_add(&compaction->after, &kept, place->position);
    compaction->keeps_agenda |= (kept.flags & RECORD_AGENDA) != 0;
    compaction->kept_positions += rl_record_positions(&kept);
    /* A range is reclaimed whole, so under a budget it must fit the reserve. */
    const struct budget *budget = &compaction->store->owned->budget;
    size_t max_bytes = budget->max_bytes ? budget->stretch_bytes / 2 : RANGE_MAX_BYTES;
    if (compaction->kept_positions >= compaction->range_events ||
        compaction->kept.bytes.size >= max_bytes)
        return seal_kept(compaction, place->position, error);
    return RELIVE_OK;
}

static relive_status copy_log(struct compaction *compaction, relive_error *error)
{
    struct store *store = compaction->store;
    struct record_list list = rl_record_list(store->site.host.allocator);
    relive_status status = rl_store_totals(&store->backend, &compaction->before, error);
    /* The read below says better what is damaged. */
    if (status == RELIVE_DAMAGED)
        status = RELIVE_OK;
    for (struct scan scan = {.more = true}; scan.more && status == RELIVE_OK;) {
        rl_record_list_clear(&list);
        status = rl_store_read_log(&store->backend, &scan, &list, error);
        for (size_t i = 0; i < list.count && status == RELIVE_OK; i++) {
            struct record record = rl_record_list_get(&list, i);
            status = consider_record(compaction, &record, &list.places[i], error);
        }
    }
    rl_record_list_free(&list);
    if (status == RELIVE_OK && compaction->target->sealed_to < store->owned->head.position)
        status = seal_kept(compaction, store->owned->head.position, error);
    return status;
}

static relive_status copy_snapshots(struct generation *source, struct generation *target,
                                    relive_error *error)
{
    static const uint8_t lowest[1] = {0};
    struct buffer puts = rl_buffer(source->host->allocator);
    struct view view = rl_view(source);
    struct item item;
    uint64_t snapshots = 0;
    relive_status status =
        rl_view_seek(&view, TABLE_SNAPSHOTS, rl_slice(lowest, sizeof lowest), &item, error);
    while (status == RELIVE_OK && item.key.size) {
        rl_snapshot_copy_chunk(&item, &puts, &snapshots);
        if (puts.size >= BULK_BYTES)
            status = rl_generation_store(target, &puts, NULL, error);
        if (status == RELIVE_OK)
            status = rl_view_next(&view, TABLE_SNAPSHOTS, &item, error);
    }
    rl_view_end(&view);
    struct state state = target->state;
    state.snapshots = snapshots;
    if (status == RELIVE_OK && (state.snapshots || puts.size || puts.failed))
        status = rl_generation_store(target, &puts, &state, error);
    rl_buffer_free(&puts);
    return status;
}

/* Compaction has done all that a pass would. */
static relive_status start_budget(struct generation *target, relive_error *error)
{
    const struct coverage *covered = &target->index.manifest.covered;
    struct state state = target->state;
    struct buffer nothing = rl_buffer(target->host->allocator);
    relive_status status = rl_budget_impose(target, error);
    state.data_cap = target->state.data_cap;
    state.pass = (struct pass){.waste = covered->position - covered->totals.events,
                               .deletions = covered->totals.deletions,
                               .events = covered->totals.events,
                               .used_bytes = state.used_bytes};
    return status == RELIVE_OK ? rl_generation_store(target, &nothing, &state, error) : status;
}

static relive_status build_generation(struct compaction *compaction, relive_error *error)
{
    struct generation *source = compaction->store->owned;
    relive_status status = rl_generation_create(source->site, source->number + 1, &source->state,
                                                &compaction->target, error);
    if (status != RELIVE_OK)
        return status;
    struct generation *target = compaction->target;
    target->budget.merge_entries = source->budget.merge_entries;
    target->indexer.flush_entries =
        source->indexer.run_entries * (source->budget.max_bytes ? 1 : BULK_RUN_FACTOR);
    status = copy_snapshots(source, target, error);
    if (status == RELIVE_OK)
        status = copy_log(compaction, error);
    if (status == RELIVE_OK)
        status = rl_generation_settle(target, INDEX_COMPLETE, error);
    if (status == RELIVE_OK && compaction->keeps_agenda)
        status = rl_agenda_derive(target, error);
    target->indexer.flush_entries = target->indexer.run_entries;
    /* The index was folded from the new file, so every chunk has been read back once. */
    if (status == RELIVE_OK &&
        (target->index.manifest.covered.hole.last || target->agenda.health != AGENDA_SOUND))
        return rl_fail(error, RELIVE_IO, "the new file does not read back as it was written");
    return status == RELIVE_OK ? start_budget(target, error) : status;
}

static relive_status compact(struct compaction *compaction, relive_error *error)
{
    struct store *store = compaction->store;
    const struct folder *folder = &store->site.folder;
    struct current current = {.generation = store->owned->number};
    memcpy(current.store_id, store->owned->store_id, STORE_ID_BYTES);
    relive_status status = build_generation(compaction, error);
    if (status != RELIVE_OK) {
        rl_generation_close(compaction->target);
        (void)rl_folder_keep_only(folder, current.generation, NULL);
        return rl_context(error, status, "the store was not compacted, and is as it was");
    }
    current.generation++;
    status = rl_folder_write_current(folder, &current, error);
    if (status != RELIVE_OK) {
        /* Only the files know now which of the two is current. */
        rl_generation_close(compaction->target);
        (void)rl_store_take_up(store, false, NULL);
        return status;
    }
    rl_store_switch(store, compaction->target);
    return rl_folder_keep_only(folder, current.generation, error);
}

/* LMDB would pass over what a broken page hides, and compaction would make that final. */
static relive_status mend_pages(struct store *store, relive_error *error)
{
    struct view view = rl_view(store->owned);
    struct page_report report;
    relive_status status = rl_pages_walk(&view, NULL, NULL, &report, error);
    rl_view_end(&view);
    if (status == RELIVE_OK && rl_pages_broken(&report))
        status = rl_store_take_up(store, true, error);
    return status;
}

relive_status rl_store_compact(struct backend *backend, uint64_t range_events, keep_fn *keep,
                               void *context, relive_error *error)
{
    struct store *store = rl_store_of(backend);
    relive_status status = rl_store_lock_all(store, error);
    if (status != RELIVE_OK)
        return status;
    struct compaction compaction = {.store = store,
                                    .range_events = range_events,
                                    .keep = keep,
                                    .context = context,
                                    .kept = rl_record_list(store->site.host.allocator)};
    status = mend_pages(store, error);
    if (status == RELIVE_OK)
        status = compact(&compaction, error);
    rl_record_list_free(&compaction.kept);
    rl_store_unlock_all(store);
    return status;
}

relive_status rl_store_check_may_compact(struct backend *backend, relive_error *error)
{
    struct store *store = rl_store_of(backend);
    relive_status status = rl_store_lock_all(store, error);
    if (status != RELIVE_OK)
        return status;
    status = rl_budget_check_copy(store->owned, error);
    rl_store_unlock_all(store);
    return status;
}

static relive_status read_whole_log(struct store *store, relive_error *error)
{
    struct record_list list = rl_record_list(store->site.host.allocator);
    relive_status status = RELIVE_OK;
    for (struct scan scan = {.more = true}; scan.more && status == RELIVE_OK;) {
        rl_record_list_clear(&list);
        status = rl_store_read_log(&store->backend, &scan, &list, error);
    }
    rl_record_list_free(&list);
    return status;
}

relive_status rl_store_rebuild(struct backend *backend, relive_error *error)
{
    struct store *store = rl_store_of(backend);
    relive_status status = rl_store_lock_all(store, error);
    if (status != RELIVE_OK)
        return status;
    /* A new index could not say whose records the damage hides, so every actor would be suspect. */
    status = read_whole_log(store, error);
    if (status != RELIVE_OK)
        rl_error_prefix(error, status, "the index was kept as it is");
    if (status == RELIVE_OK)
        status = rl_store_take_up(store, true, error);
    if (status == RELIVE_OK)
        status = rl_generation_settle(store->owned, INDEX_COMPLETE, error);
    rl_store_unlock_all(store);
    return status;
}
