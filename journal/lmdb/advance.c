/* The owner's one kind of LMDB transaction. Whatever else it does, it moves the ring's batches in,
 * so that nothing in LMDB is ever ahead of LMDB's own log. */
#include "journal/lmdb/generation.h"

#include "base/error.h"
#include "journal/lmdb/segments.h"

struct step {
    struct generation *generation;
    const struct advance *advance;
    size_t queue_end;
    struct buffer index_puts;
    struct agenda_move agenda;
    struct state state; /* as the transaction leaves it */
};

static int put_block(const struct database *database, MDB_txn *transaction, const struct item *item)
{
    int code =
        rl_database_put(database, transaction, TABLE_LOG, item->key, item->value, MDB_APPEND);
    /* A damaged last key must not stop all writing. */
    if (code == MDB_KEYEXIST)
        code = rl_database_put(database, transaction, TABLE_LOG, item->key, item->value,
                               MDB_NOOVERWRITE);
    return code;
}

static int put_batch(const struct database *database, MDB_txn *transaction,
                     const struct batch *batch, struct state *state)
{
    int code = 0;
    struct block block;
    for (size_t offset = 0; code == 0 && rl_batch_next(batch, &offset, &block);) {
        uint8_t bytes[sizeof block.last];
        rl_put_u64(bytes, block.last);
        struct slice key = rl_slice(bytes, sizeof bytes);
        struct slice value = rl_slice(block.payload.data - BLOCK_HEADER_BYTES,
                                      BLOCK_HEADER_BYTES + block.payload.size);
        struct segments segments = {.whole = {key, value}};
        if (!database->max_map_bytes)
            code = put_block(database, transaction, &segments.whole);
        else
            for (struct item item; code == 0 && rl_segments_next(&segments, &item);)
                code = put_block(database, transaction, &item);
    }
    state->chain = batch->end;
    return code;
}

static int put_state(const struct database *database, MDB_txn *transaction, struct state *state)
{
    state->used_bytes = rl_database_used_bytes(database, transaction);
    return rl_state_put(database, transaction, state);
}

static int fill_transaction(void *context, MDB_txn *transaction)
{
    struct step *step = context;
    struct generation *generation = step->generation;
    const struct database *database = &generation->database;
    const struct advance *advance = step->advance;
    struct state *state = &step->state;
    *state = generation->state;
    int code = 0;
    for (size_t i = generation->queue.start; i < step->queue_end && code == 0; i++) {
        const struct batch *batch = rl_queue_at(&generation->queue, i);
        code = put_batch(database, transaction, batch, state);
        state->ring_offset = batch->ring_end;
    }
    if (code == 0 && advance->direct) {
        code = put_batch(database, transaction, advance->direct, state);
        state->clean = false;
    }
    if (code == 0)
        code = rl_agenda_apply(&step->agenda, database, transaction);
    if (code == 0 && advance->amend)
        code = advance->amend(advance->context, database, transaction, state);
    if (code == 0)
        code = rl_puts_apply(&step->index_puts, database, transaction);
    if (code == 0)
        code = rl_indexer_sweep(generation, transaction);
    state->next_run = generation->indexer.next_run;
    return code == 0 ? put_state(database, transaction, state) : code;
}

static int fill_with_agenda(void *context, MDB_txn *transaction)
{
    struct step *step = context;
    const struct database *database = &step->generation->database;
    int code = rl_agenda_apply(&step->agenda, database, transaction);
    return code == 0 ? put_state(database, transaction, &step->state) : code;
}

static void publish(const struct step *step)
{
    struct generation *generation = step->generation;
    /* What came past the queue has yet to be folded. */
    if (step->advance->direct ||
        (!step->advance->swap && step->state.sealed_to != generation->sealed_to)) {
        generation->head = step->state.chain;
        generation->indexer.behind = true;
    }
    generation->state = step->state;
    rl_budget_measure(generation);
    if (step->agenda.lost_table)
        generation->agenda.health = AGENDA_LOST;
    rl_database_close_gate(&generation->database);
    generation->sealed_to = step->state.sealed_to;
    atomic_store(&generation->snapshots, step->state.snapshots);
    rl_queue_release(&generation->queue, step->state.chain.position);
    rl_indexer_publish(generation);
    rl_database_open_gate(&generation->database);
}

relive_status rl_generation_advance(struct generation *generation, const struct advance *advance,
                                    relive_error *error)
{
    if (atomic_load(&generation->broken))
        return rl_fail(error, RELIVE_IO, "a write has just failed, and the store must be reopened");
    struct step step = {.generation = generation,
                        .advance = advance,
                        .index_puts = rl_buffer(generation->host->allocator)};
    relive_status status =
        advance->swap ? rl_indexer_prepare_swap(generation, advance->swap, &step.index_puts, error)
                      : rl_indexer_prepare(generation, advance->goal, &step.index_puts, error);
    /* After the indexer, so that this transaction holds all that it has folded. */
    step.queue_end = atomic_load(&generation->queue.end);
    if (status == RELIVE_OK)
        status =
            rl_agenda_prepare(generation, step.queue_end, advance->direct, &step.agenda, error);
    bool needed = step.queue_end > generation->queue.start || step.index_puts.size ||
                  generation->indexer.sweep_due || advance->direct || advance->amend;
    if (status == RELIVE_OK && needed)
        status = rl_database_write(&generation->database, fill_transaction, &step, error);
    /* With batches in the queue this would free them too soon; but those come with a direct one
     * only while the store is being taken over, when nobody reads. */
    if (status == RELIVE_OK && step.agenda.is_announcing &&
        step.queue_end == generation->queue.start)
        publish(&step);
    while (status == RELIVE_OK && rl_agenda_move_on(&step.agenda))
        status = rl_database_write(&generation->database, fill_with_agenda, &step, error);
    if (status == RELIVE_OK && needed)
        publish(&step);
    if (status != RELIVE_OK)
        atomic_store(&generation->broken, true);
    rl_agenda_move_free(&step.agenda);
    rl_buffer_free(&step.index_puts);
    return status;
}

relive_status rl_generation_settle(struct generation *generation, enum index_goal goal,
                                   relive_error *error)
{
    relive_status status;
    do
        status = rl_generation_advance(generation, &(struct advance){.goal = goal}, error);
    while (status == RELIVE_OK && !rl_indexer_reached(generation, goal));
    return status;
}

struct bulk {
    const struct buffer *puts;
    const struct state *state;
};

static int put_bulk(const void *context, const struct database *database, MDB_txn *transaction,
                    struct state *state)
{
    const struct bulk *bulk = context;
    if (bulk->state)
        *state = *bulk->state;
    return rl_puts_apply(bulk->puts, database, transaction);
}

relive_status rl_generation_store(struct generation *generation, struct buffer *puts,
                                  const struct state *state, relive_error *error)
{
    if (puts->failed)
        return rl_no_memory(error);
    struct bulk bulk = {puts, state};
    relive_status status = rl_generation_advance(
        generation, &(struct advance){.amend = put_bulk, .context = &bulk}, error);
    puts->size = 0;
    return status;
}
