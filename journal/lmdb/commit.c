/* Committing through the ring, and the mover, which takes batches on into LMDB. */
#include "journal/lmdb/store.h"

#include "base/error.h"

enum {
    MOVE_AT_FRACTION = 8, /* of the ring */
    MOVE_AFTER_MS = 250,  /* however little it holds */
    GIVE_WAY_MS = 1,
};

static bool is_worth_moving(const struct generation *generation)
{
    const struct queue *queue = &generation->queue;
    return atomic_load(&queue->ring_used) >= generation->ring.bytes / MOVE_AT_FRACTION ||
           atomic_load(&queue->records) >= generation->site->settings.index_run_entries;
}

static relive_status commit_directly(struct store *store, const struct batch *batch,
                                     relive_error *error)
{
    rl_store_lock_writes(store);
    /* Drained apart, so that a store that cannot be written to says so for certain. */
    relive_status status = RELIVE_NOT_STORED;
    if (rl_generation_settle(store->owned, INDEX_BOUNDED, error) == RELIVE_OK) {
        status = rl_generation_advance(store->owned, &(struct advance){.direct = batch}, error);
        status = status == RELIVE_OK ? RELIVE_OK : RELIVE_UNKNOWN;
    }
    rl_reclaimer_wake(store);
    pthread_mutex_unlock(&store->write_mutex);
    rl_task_wake(store->mover);
    return status == RELIVE_OK ? RELIVE_OK : rl_context(error, status, "the commit failed");
}

static bool has_room(const struct generation *generation, const struct batch *batch)
{
    return atomic_load(&generation->queue.ring_used) + batch->ring_span <= generation->ring.bytes;
}

/* The mover has fallen behind, or cannot run: the committer does its work. */
static relive_status make_room(struct store *store, const struct batch *batch, relive_error *error)
{
    rl_store_lock_writes(store);
    relive_status status = has_room(store->owned, batch)
                               ? RELIVE_OK
                               : rl_generation_settle(store->owned, INDEX_BOUNDED, error);
    rl_reclaimer_wake(store);
    pthread_mutex_unlock(&store->write_mutex);
    if (status != RELIVE_OK)
        return rl_context(error, RELIVE_NOT_STORED, "the commit ring is full");
    return RELIVE_OK;
}

/* Takes the batch over if it succeeds. */
static relive_status commit_to_ring(struct store *store, struct batch *batch, relive_error *error)
{
    struct generation *generation = store->owned;
    rl_ring_place(&generation->ring, generation->ring_head, batch);
    relive_status status = has_room(generation, batch) ? RELIVE_OK : make_room(store, batch, error);
    if (status == RELIVE_OK)
        status = rl_ring_write(&generation->ring, batch, error);
    if (status != RELIVE_OK) {
        atomic_store(&generation->broken, true);
        return status;
    }
    generation->head = batch->end;
    generation->ring_head = batch->ring_end;
    if (rl_queue_add(&generation->queue, batch) == 0 || is_worth_moving(generation))
        rl_task_wake(store->mover);
    return RELIVE_OK;
}

/* With the commit mutex. */
static relive_status commit_batch(struct store *store, struct commit *commit, size_t agenda_bytes,
                                  relive_error *error)
{
    const struct allocator *allocator = store->site.host.allocator;
    struct batch *batch;
    if (rl_batch_pack(allocator, &store->owned->head, commit, &batch, error) != RELIVE_OK)
        return rl_context(error, RELIVE_NOT_STORED, "the commit failed");
    batch->agenda_bytes = agenda_bytes;
    relive_status status = RELIVE_OK;
    if (!rl_ring_takes(&store->owned->ring, batch)) {
        status = commit_directly(store, batch, error);
    } else if (batch->size) {
        status = commit_to_ring(store, batch, error);
        if (status == RELIVE_OK)
            return RELIVE_OK;
    }
    rl_release(allocator, batch);
    return status;
}

/* With the commit mutex. Only a commit that is short of room has its records looked at. */
static relive_status admit(struct store *store, struct commit *commit, size_t agenda_bytes,
                           relive_error *error)
{
    uint64_t bytes = rl_budget_on_disk(commit->records.size + agenda_bytes);
    if (rl_budget_has_room(store->owned, CLAIM_TURNS, bytes))
        return RELIVE_OK;
    relive_status status =
        rl_budget_admit(store, rl_budget_claim_of(commit->records), bytes, error);
    commit->found_no_room = status != RELIVE_OK;
    if (status == RELIVE_OK && !rl_store_is_sound(store))
        return rl_fail(error, RELIVE_NOT_STORED, "a write failed while room was being made");
    return status;
}

relive_status rl_store_commit(struct backend *backend, struct commit *commit, relive_error *error)
{
    struct store *store = rl_store_of(backend);
    pthread_mutex_lock(&store->commit_mutex);
    if (!rl_store_is_sound(store)) {
        /* A write in the background failed. No turn was lost by that, so none need fail now. */
        pthread_mutex_unlock(&store->commit_mutex);
        if (rl_store_lock_all(store, error) != RELIVE_OK)
            return rl_context(error, RELIVE_NOT_STORED, "the store cannot take commits");
        pthread_mutex_unlock(&store->write_mutex);
    }
    size_t agenda_bytes = store->owned->budget.max_bytes ? rl_agenda_growth(commit->records) : 0;
    relive_status status = admit(store, commit, agenda_bytes, error);
    if (status == RELIVE_OK)
        status = commit_batch(store, commit, agenda_bytes, error);
    pthread_mutex_unlock(&store->commit_mutex);
    return status;
}

/* With the write mutex. */
static int64_t next_move(struct store *store)
{
    struct generation *generation = store->owned;
    if (!generation || atomic_load(&generation->broken))
        return DEADLINE_NEVER;
    if (is_worth_moving(generation) || !rl_indexer_reached(generation, INDEX_TIDY))
        return DEADLINE_NOW;
    if (!atomic_load(&generation->queue.ring_used)) {
        store->move_at = 0;
        return DEADLINE_NEVER;
    }
    if (!store->move_at)
        store->move_at = rl_deadline_in(&store->site.host, MOVE_AFTER_MS);
    return rl_monotonic_ns(&store->site.host) >= store->move_at ? DEADLINE_NOW : store->move_at;
}

/* With the write mutex. LMDB refuses reads too once it has failed to write a meta page, or to map
 * its file again. */
static bool refuses_reads(struct store *store)
{
    MDB_txn *transaction;
    if (!store->owned || rl_store_is_sound(store))
        return false;
    if (rl_database_begin_read(&store->owned->database, false, &transaction, NULL) != RELIVE_OK)
        return true;
    mdb_txn_abort(transaction);
    return false;
}

/* This cannot wait for the next write, which may need a read first. If it fails, reads follow the
 * files. The second look is for a store that has closed meanwhile. */
static void reopen_for_reads(struct store *store)
{
    relive_error ignored;
    pthread_mutex_lock(&store->commit_mutex);
    rl_store_lock_writes(store);
    if (refuses_reads(store))
        (void)rl_store_take_up(store, false, &ignored);
    rl_store_unlock_all(store);
}

int64_t rl_store_move(void *context)
{
    struct store *store = context;
    const struct host *host = &store->site.host;
    /* A mutex is not fair, and a long merge would take it again and again. */
    if (atomic_load(&store->waiting))
        return rl_deadline_in(host, GIVE_WAY_MS);
    relive_error error;
    relive_status status = RELIVE_OK;
    pthread_mutex_lock(&store->write_mutex);
    int64_t deadline = next_move(store);
    if (deadline == DEADLINE_NOW) {
        store->move_at = 0;
        status = rl_generation_advance(store->owned, &(struct advance){.goal = INDEX_TIDY}, &error);
        rl_reclaimer_wake(store);
        /* The next write then takes the store up again, which derives it. */
        if (store->owned->agenda.health == AGENDA_LOST)
            atomic_store(&store->owned->broken, true);
    }
    bool must_reopen = refuses_reads(store);
    pthread_mutex_unlock(&store->write_mutex);
    if (must_reopen)
        reopen_for_reads(store);
    if (status != RELIVE_OK)
        rl_log(host, RELIVE_LOG_ERROR, status, NULL,
               "The store %s could not empty its commit ring, and will reopen at the next write; "
               "no turn is lost: %s",
               store->site.folder.path, error.message);
    return deadline;
}
