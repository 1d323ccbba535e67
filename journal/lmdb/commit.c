/* Committing: a batch goes to the ring, or straight into LMDB if it is too large for that. */
#include "journal/lmdb/store.h"

#include "base/error.h"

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
    if (rl_queue_add(&generation->queue, batch) == 0 || rl_is_worth_moving(generation))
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
