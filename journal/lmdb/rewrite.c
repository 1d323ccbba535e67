/* Writing again what is there: compaction into a new generation, and rebuilding the index.
 *
 * Compaction seals the log up to a cut while commits go on, catches up in rounds, and takes the
 * commit mutex for the last round and the swap. */
#include "journal/lmdb/catch_up.h"

#include "base/error.h"

#include <errno.h>
#include <sys/resource.h>
#include <sys/statvfs.h>

enum {
    RANGE_MAX_BYTES = 160 << 20,
    /* Merging would leave dead pages in the new file, so its runs are made this much larger. */
    BULK_RUN_FACTOR = 16,
    /* A round that copies less than this was so short that writers can wait for the next. */
    SHORT_ROUND_BYTES = 256 << 10,
    MOST_ROUNDS = 16,
    SPARE_BYTES = 1 << 20,
};

struct compaction {
    struct store *store;
    struct generation *target;
    uint64_t range_events;
    keep_fn *keep;
    void *context;
    struct record_list kept; /* for the next range */
    uint64_t kept_positions;
    size_t range_bytes;
    uint64_t installs; /* the store's count at the cut */
    struct chain cut;
    struct totals before; /* of the store, at the cut */
    struct totals after;  /* of all that has been kept */
    bool keeps_agenda;
    struct forgotten forgotten;
    struct changed_snapshots changed; /* under the write mutex */
};

static relive_status seal_kept(struct compaction *compaction, uint64_t last, relive_error *error)
{
    const struct chain *log = &compaction->cut;
    /* Reclaiming drops deletions that nothing counts afterwards. These two totals never fall. */
    struct totals carried = {0};
    if (last == log->position) {
        carried.position = compaction->before.position;
        if (compaction->before.deletions > compaction->after.deletions)
            carried.deletions = compaction->before.deletions - compaction->after.deletions;
        /* A deletion past the cut is copied as it is, and will take off events that are gone. */
        struct totals now;
        relive_status status = rl_store_totals(&compaction->store->backend, &now, error);
        if (status != RELIVE_OK && status != RELIVE_DAMAGED)
            return status;
        if (status == RELIVE_OK && now.deletions != compaction->before.deletions) {
            carried.events = compaction->before.events - compaction->after.events;
            carried.actors = compaction->before.actors - compaction->after.actors;
            carried.deletions = compaction->before.deletions - compaction->after.deletions;
        }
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
    if (record->flags & RECORD_AGENDA) {
        compaction->forgotten.before = place->position;
        if (!compaction->forgotten.from && !rl_slice_equal(kept.bytes, record->bytes))
            compaction->forgotten.from = place->position;
    }
    if (status != RELIVE_OK || !kept.bytes.size)
        return status;
    rl_totals_add(&compaction->after, &kept, place->position);
    compaction->keeps_agenda |= (kept.flags & RECORD_AGENDA) != 0;
    compaction->kept_positions += rl_record_positions(&kept);
    if (compaction->kept_positions >= compaction->range_events ||
        compaction->kept.bytes.size >= compaction->range_bytes)
        return seal_kept(compaction, place->position, error);
    return RELIVE_OK;
}

/* What made a put dead is a later change to the agenda, which may have come since the cut. */
static relive_status note_forgotten(struct compaction *compaction, relive_error *error)
{
    struct extent now = {0};
    relive_status status = rl_store_read_extent(&compaction->store->backend, &now, error);
    if (now.last > compaction->cut.position)
        compaction->forgotten.before = now.last;
    rl_forgotten_widen(&compaction->target->state.forgotten, compaction->forgotten);
    return status;
}

static relive_status copy_log(struct compaction *compaction, relive_error *error)
{
    struct store *store = compaction->store;
    uint64_t end = compaction->cut.position;
    struct record_list list = rl_record_list(store->site.host.allocator);
    relive_status status = RELIVE_OK;
    for (struct scan scan = {.more = true}; scan.more && scan.after < end && status == RELIVE_OK;) {
        rl_record_list_clear(&list);
        status = rl_store_read_log(&store->backend, &scan, &list, error);
        for (size_t i = 0; i < list.count && list.places[i].position <= end && status == RELIVE_OK;
             i++) {
            struct record record = rl_record_list_get(&list, i);
            status = consider_record(compaction, &record, &list.places[i], error);
        }
    }
    rl_record_list_free(&list);
    if (status == RELIVE_OK && compaction->target->sealed_to < end)
        status = seal_kept(compaction, end, error);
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

static relive_status check_read_back(const struct generation *target, relive_error *error)
{
    if (target->index.manifest.covered.hole.last || target->agenda.health != AGENDA_SOUND)
        return rl_fail(error, RELIVE_IO, "the new file does not read back as it was written");
    return RELIVE_OK;
}

static relive_status build_generation(struct compaction *compaction, relive_error *error)
{
    struct generation *target = compaction->target;
    relive_status status = rl_copy_snapshots(compaction->store, target, error);
    if (status == RELIVE_OK)
        status = copy_log(compaction, error);
    if (status == RELIVE_OK)
        status = note_forgotten(compaction, error);
    if (status == RELIVE_OK)
        status = rl_generation_settle(target, INDEX_COMPLETE, error);
    if (status == RELIVE_OK && compaction->keeps_agenda)
        status = rl_agenda_derive(target, error);
    target->indexer.flush_entries = target->indexer.run_entries;
    /* The index was folded from the new file, so every chunk has been read back once. */
    if (status == RELIVE_OK)
        status = check_read_back(target, error);
    return status == RELIVE_OK ? start_budget(target, error) : status;
}

/* With either mutex. Reopening removes the new files. */
static relive_status check_undisturbed(const struct compaction *compaction, relive_error *error)
{
    if (compaction->store->installs == compaction->installs && rl_store_is_sound(compaction->store))
        return RELIVE_OK;
    return rl_fail(error, RELIVE_IO, "a write failed meanwhile; try again");
}

/* LMDB would pass over what a broken page hides, and compaction would make that final. Commits go
 * on into the ring during the walk. */
static relive_status mend_pages(struct store *store, relive_error *error)
{
    relive_status status = rl_store_lock_all(store, error);
    if (status != RELIVE_OK)
        return status;
    pthread_mutex_unlock(&store->commit_mutex);
    struct view view = rl_view(store->owned);
    struct page_report report;
    status = rl_pages_walk(&view, NULL, NULL, &report, error);
    rl_view_end(&view);
    pthread_mutex_unlock(&store->write_mutex);
    if (status != RELIVE_OK || !rl_pages_broken(&report))
        return status;
    status = rl_store_lock_all(store, error);
    if (status != RELIVE_OK)
        return status;
    status = rl_store_take_up(store, true, error);
    rl_store_unlock_all(store);
    return status;
}

/* Takes the cut, and makes the new files with the write mutex, so that no reopening does too. */
static relive_status begin(struct compaction *compaction, relive_error *error)
{
    struct store *store = compaction->store;
    relive_status status = rl_store_lock_all(store, error);
    if (status != RELIVE_OK)
        return status;
    const struct generation *source = store->owned;
    compaction->installs = store->installs;
    compaction->cut = source->head;
    status = rl_store_totals(&store->backend, &compaction->before, error);
    pthread_mutex_unlock(&store->commit_mutex);
    /* Reading the log says better what is damaged. */
    if (status == RELIVE_OK || status == RELIVE_DAMAGED)
        status = rl_generation_create(source->site, source->number + 1, &source->state,
                                      &compaction->target, error);
    if (status == RELIVE_OK) {
        const struct budget *budget = &source->budget;
        /* A range is reclaimed whole, so under a budget it must fit the reserve. */
        compaction->range_bytes = budget->max_bytes ? budget->stretch_bytes / 2 : RANGE_MAX_BYTES;
        compaction->target->budget.merge_entries = budget->merge_entries;
        compaction->target->indexer.flush_entries =
            source->indexer.run_entries * (budget->max_bytes ? 1 : BULK_RUN_FACTOR);
        store->changed = &compaction->changed;
    }
    pthread_mutex_unlock(&store->write_mutex);
    return status;
}

/* Copies what has happened up to now. Unless the caller has both mutexes, more happens meanwhile.
 */
static relive_status run_round(struct compaction *compaction, bool has_mutexes, uint64_t *bytes,
                               relive_error *error)
{
    struct store *store = compaction->store;
    if (!has_mutexes)
        rl_store_lock_writes(store);
    struct changed_snapshots changed = compaction->changed;
    compaction->changed.list = rl_snapshot_list(store->site.host.allocator);
    relive_status status = check_undisturbed(compaction, error);
    if (!has_mutexes) {
        pthread_mutex_unlock(&store->write_mutex);
        pthread_mutex_lock(&store->commit_mutex);
    }
    uint64_t end = store->owned ? store->owned->head.position : 0;
    if (!has_mutexes)
        pthread_mutex_unlock(&store->commit_mutex);

    if (status == RELIVE_OK && changed.is_incomplete)
        status = rl_no_memory(error);
    if (status == RELIVE_OK)
        status = rl_catch_up_log(store, end, compaction->target, bytes, error);
    if (status == RELIVE_OK)
        status = rl_catch_up_snapshots(store, &changed.list, compaction->target, bytes, error);
    rl_snapshot_list_free(&changed.list);
    return status == RELIVE_OK ? check_read_back(compaction->target, error) : status;
}

static relive_status prepare(struct compaction *compaction, relive_error *error)
{
    relive_status status = mend_pages(compaction->store, error);
    if (status == RELIVE_OK)
        status = begin(compaction, error);
    if (status == RELIVE_OK)
        status = build_generation(compaction, error);
    uint64_t bytes = SHORT_ROUND_BYTES;
    for (int i = 0; status == RELIVE_OK && bytes >= SHORT_ROUND_BYTES && i < MOST_ROUNDS; i++) {
        bytes = 0;
        status = run_round(compaction, false, &bytes, error);
    }
    return status;
}

/* With both mutexes. */
static relive_status swap(struct compaction *compaction, relive_error *error)
{
    struct store *store = compaction->store;
    struct current current = {.generation = compaction->target->number};
    memcpy(current.store_id, store->owned->store_id, STORE_ID_BYTES);
    relive_status status = rl_folder_write_current(&store->site.folder, &current, error);
    if (status == RELIVE_OK) {
        rl_store_switch(store, compaction->target);
        return RELIVE_OK;
    }
    /* Only the files know now which of the two is current. */
    rl_generation_close(compaction->target);
    (void)rl_store_take_up(store, false, NULL);
    return status;
}

static relive_status compact(struct compaction *compaction, relive_error *error)
{
    struct store *store = compaction->store;
    relive_status status = prepare(compaction, error);
    pthread_mutex_lock(&store->commit_mutex);
    rl_store_lock_writes(store);
    uint64_t bytes = 0;
    if (status == RELIVE_OK)
        status = run_round(compaction, true, &bytes, error);
    store->changed = NULL;
    if (status == RELIVE_OK) {
        status = swap(compaction, error);
    } else {
        rl_generation_close(compaction->target);
        rl_error_prefix(error, status, "the store was not compacted, and is as it was");
    }
    /* Removing a large file takes long, and commits need not wait for it. */
    pthread_mutex_unlock(&store->commit_mutex);
    if (store->owned && status == RELIVE_OK)
        status = rl_folder_keep_only(&store->site.folder, store->owned->number, error);
    else if (store->owned)
        (void)rl_folder_keep_only(&store->site.folder, store->owned->number, NULL);
    if (store->owned && status == RELIVE_OK)
        status = rl_folder_check_only(&store->site.folder, store->owned->number, error);
    pthread_mutex_unlock(&store->write_mutex);
    return status;
}

relive_status rl_store_compact(struct backend *backend, uint64_t range_events, keep_fn *keep,
                               void *context, relive_error *error)
{
    struct store *store = rl_store_of(backend);
    if (!store->owning)
        return rl_fail(error, RELIVE_MISUSE, "the store was opened only for reading");
    struct compaction compaction = {.store = store,
                                    .range_events = range_events,
                                    .keep = keep,
                                    .context = context,
                                    .kept = rl_record_list(store->site.host.allocator),
                                    .changed.list = rl_snapshot_list(store->site.host.allocator)};
    rl_reclaimer_stand_aside(store, true);
    relive_status status = compact(&compaction, error);
    rl_reclaimer_stand_aside(store, false);
    rl_record_list_free(&compaction.kept);
    rl_snapshot_list_free(&compaction.changed.list);
    return status;
}

relive_status rl_store_measure_rewrite(struct backend *backend, struct rewrite_room *room,
                                       relive_error *error)
{
    struct store *store = rl_store_of(backend);
    struct view view;
    struct state state;
    relive_status status = rl_store_enter(store, &view, error);
    if (status != RELIVE_OK)
        return status;
    status = rl_state_read(&view, &state, error);
    uint64_t in_ring = atomic_load(&view.generation->queue.ring_used);
    uint64_t file_bytes = rl_database_file_bytes(&view.generation->database);
    rl_store_leave(store, &view);
    if (status != RELIVE_OK)
        return status;
    struct statvfs disk;
    if (statvfs(store->site.folder.path, &disk) != 0)
        return rl_fail(error, RELIVE_IO, "cannot tell how much room the disk has (error %d)",
                       errno);
    /* It comes from LMDB's counts of pages, which damage can make absurd. */
    uint64_t used_bytes = state.used_bytes < file_bytes ? state.used_bytes : file_bytes;
    room->needed = used_bytes + in_ring + state.ring_bytes + SPARE_BYTES;
    /* Some file systems have no size to tell. */
    room->available = disk.f_blocks ? (uint64_t)disk.f_bavail * disk.f_frsize : UINT64_MAX;
    /* The new ring is written whole, so this rewrite could only fail. */
    struct rlimit file_size;
    if (getrlimit(RLIMIT_FSIZE, &file_size) == 0 && file_size.rlim_cur < state.ring_bytes &&
        file_size.rlim_cur < room->available)
        room->available = file_size.rlim_cur;
    return RELIVE_OK;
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
