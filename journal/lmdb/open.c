/* Opening and closing the LMDB back end, and its table. */
#include "journal/lmdb/open.h"

#include "base/error.h"
#include "journal/lmdb/store.h"
#include "journal/lmdb/weigh.h"

#include <unistd.h>

#define DEFAULT_RING_BYTES ((size_t)16 << 20)
#define DEFAULT_RUN_ENTRIES ((size_t)256 << 10)
#define MAX_RUN_ENTRIES ((size_t)32 << 20)
#define DEFAULT_MAP_BYTES ((size_t)32 << 20)
#define MIN_MAP_BYTES ((size_t)64 << 10)

static relive_status reopen(struct backend *backend, relive_error *error)
{
    struct store *store = rl_store_of(backend);
    if (!store->owning)
        return rl_fail(error, RELIVE_MISUSE, "the store was opened only for reading");
    pthread_mutex_lock(&store->commit_mutex);
    rl_store_lock_writes(store);
    relive_status status = rl_store_take_up(store, false, error);
    rl_store_unlock_all(store);
    return status;
}

static relive_status describe(struct backend *backend, relive_journal_info *info,
                              relive_error *error)
{
    struct store *store = rl_store_of(backend);
    const struct folder *folder = &store->site.folder;
    *info = (relive_journal_info){.size = info->size,
                                  .format = STORE_FORMAT,
                                  .owner = store->owning ? getpid() : rl_folder_owner(folder),
                                  .unclean = store->unclean,
                                  .turns_taken_over = store->turns_taken_over};
    struct view view;
    relive_status status = rl_store_enter(store, &view, error);
    if (status != RELIVE_OK)
        return status;
    memcpy(info->store_id, view.generation->store_id, STORE_ID_BYTES);
    info->snapshots = atomic_load(&view.generation->snapshots);
    info->bytes = rl_folder_bytes(folder, view.generation->number);
    struct state state;
    if (rl_state_read(&view, &state, NULL) == RELIVE_OK) {
        info->used_bytes = rl_budget_used_in_all(state.used_bytes, state.ring_bytes);
        info->max_bytes = state.max_bytes;
        info->health = state.health;
    }
    rl_store_leave(store, &view);

    struct totals totals;
    status = rl_store_totals(backend, &totals, error);
    info->events = totals.events;
    info->actors = totals.actors;
    info->position = totals.position;
    return status;
}

static void free_store(struct store *store)
{
    rl_task_stop(store->mover);
    rl_task_stop(store->reclaimer.task);
    rl_generation_close(store->current);
    rl_folder_close(&store->site.folder);
    pthread_rwlock_destroy(&store->gate);
    pthread_mutex_destroy(&store->commit_mutex);
    pthread_mutex_destroy(&store->write_mutex);
    pthread_mutex_destroy(&store->fence_mutex);
    pthread_mutex_destroy(&store->reclaimer.mutex);
    rl_release(store->site.host.allocator, store);
}

static int mark_clean(const void *context, const struct database *database, MDB_txn *transaction,
                      struct state *state)
{
    (void)context;
    (void)database;
    (void)transaction;
    state->clean = true;
    return 0;
}

/* The tail is indexed too: the next open reads none, and later damage to it stops only the actors
 * that it touches. */
relive_status rl_store_leave_clean(struct store *store, relive_error *error)
{
    relive_status status = rl_store_lock_all(store, error);
    if (status != RELIVE_OK)
        return status;
    status = rl_generation_settle(store->owned, INDEX_CLOSABLE, error);
    if (status == RELIVE_OK)
        status = rl_generation_advance(
            store->owned, &(struct advance){.goal = INDEX_CLOSABLE, .amend = mark_clean}, error);
    store->owned = NULL; /* the mover may run once more, and must do nothing */
    rl_store_unlock_all(store);
    return status;
}

static relive_status close_store(struct backend *backend, relive_error *error)
{
    struct store *store = rl_store_of(backend);
    rl_reclaimer_halt(store);
    relive_status status = store->owning ? rl_store_leave_clean(store, error) : RELIVE_OK;
    if (status != RELIVE_OK)
        rl_error_prefix(error, status, "store " QUOTED " was not closed cleanly%s",
                        store->site.folder.path,
                        status == RELIVE_DAMAGED ? "" : ", but no acknowledged turn is lost");
    free_store(store);
    return status;
}

static const struct backend_table table = {
    .commit = rl_store_commit,
    .reopen = reopen,
    .find_last = rl_store_find_last,
    .read_subject = rl_store_read_subject,
    .read_log = rl_store_read_log,
    .read_agenda = rl_store_read_agenda,
    .totals = rl_store_totals,
    .read_extent = rl_store_read_extent,
    .describe = describe,
    .weigh = rl_store_weigh,
    .read_near = rl_store_read_near,
    .list_snapshots = rl_store_list_snapshots,
    .read_snapshot = rl_store_read_snapshot,
    .change_snapshots = rl_store_change_snapshots,
    .verify = rl_store_verify,
    .rebuild = rl_store_rebuild,
    .compact = rl_store_compact,
    .measure_rewrite = rl_store_measure_rewrite,
    .check_may_compact = rl_store_check_may_compact,
    .attend = rl_reclaimer_start,
    .close = close_store,
};

static relive_status complete_settings(struct lmdb_settings *settings, relive_error *error)
{
    relive_status status = rl_budget_check_settings(settings, error);
    if (status != RELIVE_OK)
        return status;
    if (!settings->ring_bytes)
        settings->ring_bytes = DEFAULT_RING_BYTES;
    if (!settings->index_run_entries)
        settings->index_run_entries = DEFAULT_RUN_ENTRIES;
    if (!settings->first_map_bytes)
        settings->first_map_bytes = DEFAULT_MAP_BYTES;
    if (settings->first_map_bytes < MIN_MAP_BYTES)
        settings->first_map_bytes = MIN_MAP_BYTES;
    if (!settings->index_hash_bits || settings->index_hash_bits > 64)
        settings->index_hash_bits = 64;
    if (settings->ring_bytes < RING_MIN_BYTES || settings->ring_bytes > RING_MAX_BYTES)
        return rl_fail(error, RELIVE_INVALID, "ring_bytes is %zu, and must be from %zu to %zu",
                       settings->ring_bytes, RING_MIN_BYTES, RING_MAX_BYTES);
    if (settings->index_run_entries > MAX_RUN_ENTRIES)
        return rl_fail(error, RELIVE_INVALID, "index_run_entries is %zu, and may be at most %zu",
                       settings->index_run_entries, MAX_RUN_ENTRIES);
    settings->ring_bytes = rl_whole_pages(settings->ring_bytes);
    return RELIVE_OK;
}

static struct store *allocate_store(const struct host *host, const struct lmdb_settings *settings,
                                    bool owning)
{
    struct store *store = rl_allocate_zeroed(host->allocator, 1, sizeof *store);
    if (!store)
        return NULL;
    store->backend.table = &table;
    store->site.host = *host;
    store->site.folder.descriptor = -1;
    store->site.settings = *settings;
    store->owning = owning;
    /* Or a stream of reads could keep the ring from ever being freed. */
    pthread_rwlockattr_t writers_first;
    pthread_rwlockattr_init(&writers_first);
    pthread_rwlockattr_setkind_np(&writers_first, PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP);
    pthread_rwlock_init(&store->gate, &writers_first);
    pthread_rwlockattr_destroy(&writers_first);
    pthread_mutex_init(&store->commit_mutex, NULL);
    pthread_mutex_init(&store->write_mutex, NULL);
    pthread_mutex_init(&store->fence_mutex, NULL);
    pthread_mutex_init(&store->reclaimer.mutex, NULL);
    return store;
}

relive_status rl_store_allocate(const struct host *host, struct lmdb_settings *settings,
                                struct store **store, relive_error *error)
{
    relive_status status = complete_settings(settings, error);
    if (status == RELIVE_OK && !(*store = allocate_store(host, settings, true)))
        status = rl_no_memory(error);
    return status;
}

static relive_status open_reader(struct store *store, relive_error *error)
{
    struct view view;
    /* Asked before and after, since an owner may be just starting or just closing. */
    bool had_owner = rl_folder_owner(&store->site.folder) != 0;
    relive_status status = rl_store_enter(store, &view, error);
    if (status != RELIVE_OK)
        return status;
    store->unclean =
        !view.generation->state.clean && !had_owner && !rl_folder_owner(&store->site.folder);
    rl_store_leave(store, &view);
    return RELIVE_OK;
}

static relive_status create_store(struct site *site, struct generation **generation,
                                  relive_error *error)
{
    struct current current = {.generation = 1};
    struct state model = {.ring_bytes = site->settings.ring_bytes,
                          .hash_bits = (uint8_t)site->settings.index_hash_bits};
    rl_random(&site->host, current.store_id, STORE_ID_BYTES);
    memcpy(model.chain.store_id, current.store_id, STORE_ID_BYTES);
    relive_status status = rl_folder_begin_store(&site->folder, error);
    if (status == RELIVE_OK)
        status = rl_generation_create(site, current.generation, &model, generation, error);
    if (status == RELIVE_OK)
        status = rl_generation_take_over(*generation, error);
    if (status == RELIVE_OK)
        status = rl_folder_write_current(&site->folder, &current, error);
    return status == RELIVE_OK ? rl_folder_put_in_place(&site->folder, error) : status;
}

static uint64_t count_queued_turns(const struct queue *queue)
{
    uint64_t turns = 0;
    struct block block;
    for (uint64_t after = queue->released_to; rl_queue_find(queue, after, &block);
         after = block.last) {
        struct records records = rl_block_records(&block);
        for (struct record record; rl_records_next(&records, &record);)
            turns += (record.flags & (RECORD_END | RECORD_SYSTEM)) == RECORD_END;
    }
    return turns;
}

static relive_status resume_store(struct store *store, const struct current *current,
                                  struct generation **generation, relive_error *error)
{
    relive_status status = rl_generation_open(&store->site, current, true, generation, error);
    if (status != RELIVE_OK)
        return status;
    store->unclean = !(*generation)->state.clean;
    store->turns_taken_over = count_queued_turns(&(*generation)->queue);
    /* Its creator may have died before the folder's name was durable. */
    if ((*generation)->head.epoch == 1)
        status = rl_folder_put_in_place(&store->site.folder, error);
    if (status == RELIVE_OK)
        status = rl_mend_if_broken(&store->site.folder, generation, error);
    if (status == RELIVE_OK)
        status = rl_generation_take_over(*generation, error);
    if (status == RELIVE_OK && (*generation)->index_lost)
        rl_log(&store->site.host, RELIVE_LOG_WARNING, RELIVE_DAMAGED, NULL,
               "The index of the store %s was missing, damaged or of another version, and has been "
               "rebuilt from the log",
               store->site.folder.path);
    return status == RELIVE_OK
               ? rl_folder_keep_only(&store->site.folder, (*generation)->number, error)
               : status;
}

static relive_status open_owner(struct store *store, relive_access access, relive_error *error)
{
    struct generation *generation = NULL;
    struct current current;
    relive_status status = rl_task_start(&store->site.host, "relive-mover", rl_store_move, store,
                                         &store->mover, error);
    if (status != RELIVE_OK)
        return status;
    status = rl_folder_read_current(&store->site.folder, &current, error);
    if (status == RELIVE_OK)
        status = resume_store(store, &current, &generation, error);
    else if (status == RELIVE_NOT_FOUND && access == RELIVE_CREATE)
        status = create_store(&store->site, &generation, error);
    if (status != RELIVE_OK) {
        rl_generation_close(generation);
        return status;
    }
    pthread_mutex_lock(&store->commit_mutex);
    rl_store_lock_writes(store);
    rl_store_switch(store, generation);
    rl_store_unlock_all(store);
    return RELIVE_OK;
}

relive_status rl_lmdb_open(const struct host *host, const char *path, relive_access access,
                           const struct lmdb_settings *settings, struct backend **backend,
                           relive_error *error)
{
    struct lmdb_settings complete = settings ? *settings : (struct lmdb_settings){0};
    if (access == RELIVE_READ)
        complete.max_bytes = 0;
    relive_status status = complete_settings(&complete, error);
    if (status != RELIVE_OK)
        return status;
    struct store *store = allocate_store(host, &complete, access != RELIVE_READ);
    if (!store)
        return rl_no_memory(error);
    /* Steps along the way may fail and be got round, and success must leave `error` alone. */
    relive_error cause;
    status = rl_folder_open(&store->site.folder, path, access, &cause);
    if (status == RELIVE_OK)
        status = store->owning ? open_owner(store, access, &cause) : open_reader(store, &cause);
    if (status != RELIVE_OK) {
        free_store(store);
        return rl_fail(error, status, "store " QUOTED ": %s", path, cause.message);
    }
    *backend = &store->backend;
    return RELIVE_OK;
}
