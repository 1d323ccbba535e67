/* The output gate. An actor does not wait for the disk; its outputs do.
 *
 * A turn's outputs are a chain of envelopes, and the first carries the submission. The writer
 * completes submissions in order, so each actor's outputs leave in order, behind its last write. A
 * turn that stores nothing goes through as a barrier, unless nothing of the actor's is in flight.
 * Under leases it always does, since only the writer can tell that no other node has the actor. */
#include "runtime/durable/actor.h"

static struct writer *writer_of(const struct cell *cell)
{
    return rl_kind_of_cell(cell)->durables->writer;
}

bool rl_durable_is_settled(struct cell *cell)
{
    const struct durable *durable = cell->durable;
    return !durable || durable->ticket <= rl_writer_settled(writer_of(cell));
}

bool rl_durable_is_stale(const struct cell *cell)
{
    const struct durable *durable = cell->durable;
    uint64_t failures;
    if (durable->only_reads && !rl_writer_only_reads(writer_of(cell), &failures))
        return true;
    if (!rl_cluster_has_held_since(rl_kind_of_cell(cell)->durables->cluster, durable->shard,
                                   durable->mark))
        return true;
    return durable->failures != rl_writer_failures(writer_of(cell)) ||
           (durable->stream && durable->era != rl_stream_era(durable->stream));
}

static void release_outputs(struct submission *first, const char *cause)
{
    struct courier courier = rl_courier(CONTAINER_OF(first, struct envelope, submission)->system);
    courier.is_writer = true;
    courier.needs_lease = rl_durables(courier.system)->cluster != NULL;
    for (struct submission *next; first; first = next) {
        next = first->next;
        if (next)
            __builtin_prefetch(next);
        bool is_conflict = first->status == RELIVE_CONFLICT;
        courier.status = is_conflict ? RELIVE_NOT_STORED : first->status;
        courier.cause = is_conflict
                            ? "the actor was erased, or events were appended from outside it"
                        : cause ? cause
                                : "the turn was not stored";
        courier.position = first->position;
        rl_courier_release(&courier, CONTAINER_OF(first, struct envelope, submission));
    }
    rl_courier_flush(&courier);
}

/* Takes the turn's outputs. */
static struct turn_request *request_for(relive_turn *turn)
{
    const struct durable *durable = turn->cell->durable;
    struct envelope *first = turn->outputs.first;
    struct turn_request *request = &turn->request;
    *request =
        (struct turn_request){.stream = rl_draft_is_empty(&turn->draft) ? NULL : durable->stream,
                              .draft = &turn->draft,
                              .expected_seq = turn->seq - turn->draft.event_count,
                              .failures = durable->failures,
                              .has_era = true,
                              .era = durable->era,
                              .shards = rl_shard_bit(durable->shard),
                              .mark = durable->mark,
                              .held_bytes = turn->has_reply ? turn->reply.size : 0,
                              .commits_here = turn->courier->worker->is_lent,
                              .submission = &first->submission};
    for (const struct envelope *each = first; each; each = each->next)
        request->held_bytes += sizeof *each + each->size;
    first->submission.complete = release_outputs;
    turn->outputs.first = NULL;
    return request;
}

void rl_durable_emit(relive_turn *first)
{
    struct cell *cell = first->cell;
    bool stores = false;
    for (relive_turn *turn = first; turn; turn = turn->next_item) {
        if (turn->wishes.pledges.first) {
            rl_queue_append(&turn->wishes.pledges, &turn->outputs);
            rl_queue_append(&turn->outputs, &turn->wishes.pledges);
        }
        /* The state is as the last turn of a batch leaves it. */
        if (turn->next_item)
            turn->next_item->wishes.wants_snapshot |= turn->wishes.wants_snapshot;
        else
            rl_durable_consider_snapshot(turn);
        stores |= !rl_draft_is_empty(&turn->draft);
    }
    struct durable *durable = cell->durable;
    if (durable && !stores)
        durable->needs_writes = false;
    /* In this order: a turn that fails raises the count before it settles. */
    if (!durable || (!stores && !rl_kind_of_cell(cell)->durables->cluster &&
                     rl_durable_is_settled(cell) && !rl_durable_is_stale(cell)))
        return;

    const struct turn_request *requests = NULL, **end = &requests;
    for (relive_turn *turn = first; turn; turn = turn->next_item) {
        if (turn->outputs.first) {
            *end = request_for(turn);
            end = &turn->request.next;
        }
    }
    if (!requests)
        return;
    struct receipt receipt = rl_writer_submit_together(writer_of(cell), requests);
    durable->ticket = receipt.ticket;
    for (relive_turn *turn = first; turn && stores; turn = turn->next_item)
        rl_draft_clear(&turn->draft);
    if (!receipt.accepted)
        rl_durable_unload(first);
}

static void wake_parked(struct submission *first, const char *cause)
{
    (void)cause;
    for (struct submission *next; first; first = next) {
        next = first->next;
        struct cell *cell = CONTAINER_OF(first, struct durable, barrier)->cell;
        rl_schedule(NULL, cell);
    }
}

void rl_durable_wait_for_writer(struct cell *cell)
{
    struct durable *durable = cell->durable;
    struct writer *writer = writer_of(cell);
    const struct turn_request request = {.failures = rl_writer_failures(writer),
                                         .only_waits = true};
    durable->barrier.complete = wake_parked;
    rl_writer_submit(writer, &request, &durable->barrier);
}

void rl_durables_flush(const struct durables *durables)
{
    if (!durables)
        return;
    const struct turn_request barrier = {.failures = rl_writer_failures(durables->writer),
                                         .only_waits = true};
    (void)rl_writer_commit(durables->writer, &barrier, NULL);
}
