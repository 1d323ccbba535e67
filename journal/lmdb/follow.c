/* Following: learning from the files what has been committed, as a reader does before each read and
 * an owner does once, when it opens. */
#include "journal/lmdb/generation.h"

#include "base/error.h"

#include <inttypes.h>

static relive_status adopt_transaction(struct view *view, relive_error *error)
{
    struct generation *generation = view->generation;
    struct state state;
    relive_status status = rl_state_read(view, &state, error);
    if (status != RELIVE_OK)
        return status;
    if (state.chain.epoch != generation->head.epoch) {
        if (state.chain.position <= generation->head.position)
            return rl_fail(error, RELIVE_DAMAGED,
                           "the log has lost positions up to %" PRIu64
                           ", which this handle has read from the commit ring; open it again",
                           generation->head.position);
        /* A new owner may have made the ring anew, and smaller. */
        rl_ring_close(&generation->ring);
        if (generation->ring.bytes > state.ring_bytes)
            generation->ring.bytes = (size_t)state.ring_bytes;
    }
    if (state.chain.position > generation->head.position) {
        generation->head = state.chain;
        generation->ring_head = (size_t)state.ring_offset;
        generation->ring_damaged = false;
    }
    bool was_reclaimed = state.pass.stretches != generation->state.pass.stretches;
    generation->state = state;
    generation->sealed_to = state.sealed_to;
    atomic_store(&generation->snapshots, state.snapshots);
    rl_queue_release(&generation->queue, state.chain.position);

    /* Without a manifest, the whole log is the tail. */
    struct manifest manifest;
    status = rl_manifest_read(view, &manifest, error);
    if (status == RELIVE_DAMAGED && view->spoiled)
        generation->database.has_index = false;
    if (status != RELIVE_OK && (status != RELIVE_DAMAGED || view->spoiled))
        return status;
    generation->index_lost = status == RELIVE_DAMAGED;
    rl_index_adopt(&generation->index, &manifest);
    if (generation->index_lost && was_reclaimed)
        rl_index_forget_tail(&generation->index);
    generation->seen_transaction = mdb_txn_id(view->transaction);
    return RELIVE_OK;
}

static relive_status renew_view(struct view *view, relive_error *error)
{
    struct generation *generation = view->generation;
    rl_view_end(view);
    relive_status status =
        rl_database_begin_read(&generation->database, true, &view->transaction, error);
    if (status == RELIVE_OK && mdb_txn_id(view->transaction) != generation->seen_transaction)
        status = adopt_transaction(view, error);
    return status;
}

static relive_status open_ring(struct generation *generation, relive_error *error)
{
    relive_error *cause = &generation->ring_damage;
    struct path path = rl_folder_path(&generation->site->folder, generation->number, RING_FILE);
    relive_status status = rl_ring_open(&generation->ring, path.text, generation->owner, cause);
    generation->ring_damaged = status == RELIVE_DAMAGED;
    if (generation->ring_damaged)
        rl_error_set(cause, RELIVE_DAMAGED,
                     "%s, and the last owner did not close the store, so turns after position "
                     "%" PRIu64 " may be lost; put the file back, or restore a backup",
                     cause->message, generation->head.position);
    else if (status != RELIVE_OK)
        return rl_fail(error, status, "%s", cause->message);
    return RELIVE_OK;
}

/* Batches are seen only once the ring is synced, since their writer may still be doing that. */
static relive_status read_ring(struct generation *generation, relive_error *error)
{
    struct queue *queue = &generation->queue;
    relive_status status =
        generation->ring.descriptor < 0 ? open_ring(generation, error) : RELIVE_OK;
    if (status != RELIVE_OK || generation->ring.descriptor < 0)
        return status;
    struct chain head = generation->head;
    size_t offset = generation->ring_head;
    size_t start = atomic_load(&queue->end), end = start;
    /* One lap holds all that was acknowledged and not in LMDB when the transaction began. */
    for (size_t used = atomic_load(&queue->ring_used); used < generation->ring.bytes;) {
        struct batch *batch;
        status = rl_ring_read(&generation->ring, &head, offset, &batch, error);
        if (!batch)
            break;
        rl_queue_stage(queue, end++, batch);
        head = batch->end;
        offset = batch->ring_end;
        used += batch->ring_span;
    }
    if (status == RELIVE_OK && end > start)
        status = rl_ring_sync(&generation->ring, error);
    for (size_t i = start; i < end; i++) {
        if (status == RELIVE_OK)
            rl_queue_add(queue, rl_queue_at(queue, i));
        else
            rl_release(queue->allocator, rl_queue_at(queue, i));
    }
    if (status == RELIVE_OK && end > start) {
        generation->head = head;
        generation->ring_head = offset;
        generation->ring_damaged = false;
    }
    return status;
}

relive_status rl_generation_follow(struct view *view, relive_error *error)
{
    struct generation *generation = view->generation;
    struct database *database = &generation->database;
    for (bool followed = false;; followed = true) {
        uint64_t reached = generation->head.position;
        bool had_index = database->has_index;
        relive_status status = renew_view(view, error);
        /* A bad page of the index has cost the transaction, and the next does without it. */
        if (had_index && !database->has_index)
            status = renew_view(view, error);
        /* The owner writes over a batch only once LMDB has it. So the chain's end in the ring was
         * real if LMDB has not passed it since. */
        if (status != RELIVE_OK || generation->state.clean ||
            (followed && generation->head.position == reached))
            return status;
        status = read_ring(generation, error);
        if (status != RELIVE_OK ||
            rl_database_last_transaction(database) == generation->seen_transaction)
            return status;
    }
}

relive_status rl_generation_check_ring(struct view *view, relive_error *error)
{
    struct generation *generation = view->generation;
    uint64_t reached = generation->head.position, later;
    relive_status status = rl_ring_find_later(&generation->ring, &generation->head, &later, error);
    /* An owner that reopens needs no later batch to know that its last one was acknowledged. */
    if (!later && generation->site->acknowledged > reached)
        later = generation->site->acknowledged + 1;
    if (status != RELIVE_OK || !later)
        return status;
    /* An owner may have started meanwhile. */
    status = rl_generation_follow(view, error);
    if (status != RELIVE_OK || generation->head.position != reached)
        return status;
    generation->ring_damaged = true;
    rl_error_set(
        &generation->ring_damage, RELIVE_DAMAGED,
        "the commit ring is damaged at offset %zu: positions %" PRIu64 " to %" PRIu64
        " were acknowledged and cannot be read, nor can later ones be used; keep the files "
        "as they are, and restore a backup",
        generation->ring_head % generation->ring.bytes, reached + 1, later - 1);
    return RELIVE_OK;
}
