/* Loading a durable actor's state, a step at a time. */
#include "base/error.h"
#include "runtime/durable/actor.h"

static void end_replay(struct durables *durables, struct durable *durable)
{
    rl_replay_free(durable->replay);
    durable->replay = NULL;
    rl_durable_leave_place(durables, durable);
}

void rl_durable_unload(relive_turn *turn)
{
    struct durable *durable = turn->cell->durable;
    const struct durable_kind *kind = rl_kind_of_cell(turn->cell);
    if (!durable)
        return;
    end_replay(kind->durables, durable);
    rl_state_free(&kind->model, &durable->state);
    durable->state = (struct state){0};
}

static relive_status prepare(relive_turn *turn)
{
    struct cell *cell = turn->cell;
    if (!cell->durable) {
        struct durable *durable = rl_allocate(turn->system->host.allocator, sizeof *durable);
        if (!durable)
            return rl_no_memory(&turn->error);
        *durable = (struct durable){.cell = cell};
        cell->durable = durable;
    }
    struct durable *durable = cell->durable;
    if (durable->stream)
        return RELIVE_OK;
    struct durables *durables = rl_kind_of_cell(cell)->durables;
    if (rl_cluster_is_shared(durables->cluster))
        durable->shard = (uint8_t)rl_shard_of_name(rl_slice(cell->name, cell->name_size));
    relive_status status = rl_stream_open(durables->writer, rl_slice(cell->name, cell->name_size),
                                          &durable->stream, &turn->error);
    if (status == RELIVE_OK)
        atomic_fetch_add_explicit(&durables->wakes, 1, memory_order_relaxed);
    return status;
}

void rl_durable_close_stream(struct cell *cell)
{
    struct durable *durable = cell->durable;
    struct durables *durables = rl_kind_of_cell(cell)->durables;
    if (!durable->stream)
        return;
    rl_stream_close(durables->writer, durable->stream);
    durable->stream = NULL;
    atomic_fetch_add(&durables->departures, 1);
}

static relive_status finish(const struct cell *cell, const struct replay_result *result)
{
    struct durable *durable = cell->durable;
    durable->state = result->state;
    durable->seq = result->seq;
    durable->snapshot_seq = result->snapshot_seq;
    durable->is_snapshot_wanted = durable->has_waited_for_store = false;
    /* A restart has cancelled its timers; a reload has not. */
    durable->has_snapshot_timer &= cell->has_instance;
    return RELIVE_END;
}

/* A store that cannot reopen, as on a full disk, still serves commands that store nothing. */
static relive_status load_head(relive_turn *turn, relive_head *head)
{
    struct cell *cell = turn->cell;
    struct durable *durable = cell->durable;
    const struct durables *durables = rl_kind_of_cell(cell)->durables;
    durable->mark = (uint32_t)rl_cluster_mark(durables->cluster);
    relive_status status =
        rl_stream_load(durables->writer, durable->stream, head, &durable->failures, &turn->error);
    uint64_t failures;
    durable->only_reads = status == RELIVE_NOT_STORED && durable->has_waited_for_store &&
                          !durable->needs_writes &&
                          rl_writer_only_reads(durables->writer, &failures);
    if (!durable->only_reads)
        return status;
    durable->failures = failures;
    return relive_journal_head(durables->journal, cell->name, head, &turn->error);
}

/* RELIVE_END once the state is there, else as far as it could get for now. */
static relive_status load_some(relive_turn *turn)
{
    struct cell *cell = turn->cell;
    struct durable *durable = cell->durable;
    const struct durable_kind *kind = rl_kind_of_cell(cell);
    struct durables *durables = kind->durables;
    struct replay_result result = {0};
    relive_status status;
    if (!durable->replay) {
        relive_head head;
        status = load_head(turn, &head);
        if (status != RELIVE_OK)
            return rl_context(&turn->error, status, "%.200s", cell->name);
        /* It only rejects, so it needs no history: that may go at any moment. */
        durable->is_finished = durable->is_hollow = head.finished;
        if (head.seq == 0 || head.finished) {
            result.seq = result.snapshot_seq = head.seq;
            status = rl_state_create(&kind->model, cell->name, &result.state, &turn->error);
            return status == RELIVE_OK ? finish(cell, &result) : status;
        }
        if (!durable->has_place && !rl_durable_take_place(durables, durable)) {
            durable->wants_place = true;
            return RELIVE_OK;
        }
        durable->replay_began_ns = rl_monotonic_ns(&turn->system->host);
        status =
            rl_replay_begin(durables->journal, &kind->model, rl_slice(cell->name, cell->name_size),
                            NULL, &durable->replay, &turn->error);
        if (status != RELIVE_OK)
            return status;
    }
    status = rl_replay_step(durable->replay, &result, &turn->error);
    if (status != RELIVE_END)
        return status;
    int64_t took_ns = rl_monotonic_ns(&turn->system->host) - durable->replay_began_ns;
    rl_histogram_add(&durables->recovery_ns, (uint64_t)took_ns, 1);
    rl_counter_add(&durables->events_replayed, result.events);
    return finish(cell, &result);
}

/* Trouble with the machine or the store as a whole, which says nothing about this actor. */
static bool is_passing(relive_status status)
{
    return status == RELIVE_NOT_STORED || status == RELIVE_UNKNOWN || status == RELIVE_IO ||
           status == RELIVE_NO_MEMORY || status == RELIVE_OWNED;
}

enum pace rl_durable_load(relive_turn *turn)
{
    struct cell *cell = turn->cell;
    /* Or it would replay a history that lacks its own last turns. */
    if (!rl_durable_is_settled(cell))
        return PACE_PARK;
    relive_status status = prepare(turn);
    struct durable *durable = cell->durable;
    if (status == RELIVE_OK && !durable->replay) {
        uint32_t era = rl_stream_era(durable->stream);
        if (rl_era_is_held(era))
            return PACE_PARK;
        if (cell->has_instance && rl_was_erased_between(durable->era, era))
            return PACE_RENEW;
        durable->era = era;
    }
    if (status == RELIVE_OK) {
        status = load_some(turn);
        /* Its history may have gone from under the replay, and no hook is to see what was read. */
        if (status != RELIVE_OK && durable->era != rl_stream_era(durable->stream)) {
            rl_durable_unload(turn);
            return PACE_YIELD;
        }
    }
    if (status == RELIVE_OK)
        return durable->wants_place ? PACE_PARK : PACE_YIELD;

    if (durable) {
        end_replay(rl_kind_of_cell(cell)->durables, durable);
        /* Just after a failed commit the writer is about to reopen the store: give it that chance.
         */
        durable->has_waited_for_store =
            status == RELIVE_NOT_STORED && !durable->has_waited_for_store;
        if (durable->has_waited_for_store)
            return PACE_PARK;
    }
    if (is_passing(status)) {
        turn->error.status = RELIVE_NOT_STORED;
        return PACE_NOT_NOW;
    }
    if (status != RELIVE_END)
        rl_turn_refuse(turn, status);
    return PACE_DONE;
}
