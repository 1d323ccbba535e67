/* The mover's step: it takes the ring's batches on into LMDB, and keeps the index tidy. */
#include "journal/lmdb/store.h"

enum {
    MOVE_AT_FRACTION = 8, /* of the ring */
    MOVE_AFTER_MS = 250,  /* however little it holds */
    GIVE_WAY_MS = 1,
};

bool rl_is_worth_moving(const struct generation *generation)
{
    const struct queue *queue = &generation->queue;
    return atomic_load(&queue->ring_used) >= generation->ring.bytes / MOVE_AT_FRACTION ||
           atomic_load(&queue->records) >= generation->site->settings.index_run_entries;
}

/* With the write mutex. */
static int64_t next_move(struct store *store)
{
    struct generation *generation = store->owned;
    if (!generation || atomic_load(&generation->broken))
        return DEADLINE_NEVER;
    if (rl_is_worth_moving(generation) || !rl_indexer_reached(generation, INDEX_TIDY))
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
