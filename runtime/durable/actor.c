/* What makes an actor durable: the table that the core calls. */
#include "runtime/durable/actor.h"

#include "runtime/durable/residents.h"

static enum pace admit(struct cell *cell, const struct envelope *envelope)
{
    const struct durable *durable = cell->durable;
    struct writer *writer = rl_kind_of_cell(cell)->durables->writer;
    __builtin_prefetch(durable->state.value, 1);
    __builtin_prefetch(durable->stream, 1);
    /* In this order: a turn that fails raises the count before it settles. */
    bool is_settled = rl_durable_is_settled(cell);
    if (!durable->state.value || rl_durable_is_stale(cell))
        return PACE_RELOAD;
    if (!envelope)
        return is_settled ? PACE_DONE : PACE_PARK;
    if (!rl_writer_has_room(writer))
        return PACE_PARK;
    if (envelope->kind == ENVELOPE_DELIVERY)
        return rl_kind_of_cell(cell)->durables->delivery_hooks->admit(cell, envelope);
    /* The first use of the id may be on its way to the disk, where a look-up cannot see it. */
    if (envelope->kind == ENVELOPE_MAIL && envelope->note && !is_settled &&
        rl_writer_may_hold_command(writer, rl_slice(cell->name, cell->name_size),
                                   rl_slice_of(envelope->note)))
        return PACE_PARK;
    return PACE_DONE;
}

static bool take(struct cell *cell, struct envelope *envelope)
{
    return rl_kind_of_cell(cell)->durables->delivery_hooks->take(cell, envelope);
}

static void doom(struct cell *cell, const struct envelope *envelope)
{
    rl_kind_of_cell(cell)->durables->delivery_hooks->doom(envelope);
}

static relive_status loaded(relive_turn *turn)
{
    relive_hook_fn *recovered = rl_kind_of_cell(turn->cell)->model.kind.recovered;
    struct durable *durable = turn->cell->durable;
    durable->needs_writes = durable->only_reads; /* until this turn ends with nothing to store */
    return recovered ? recovered(turn, turn->cell->context) : RELIVE_OK;
}

static void park(struct cell *cell)
{
    const struct durable *durable = cell->durable;
    if (durable->wants_place)
        rl_durable_wait_for_place(cell);
    else
        rl_durable_wait_for_writer(cell);
}

static void leaving(relive_turn *turn)
{
    struct cell *cell = turn->cell;
    struct durable *durable = cell->durable;
    struct durables *durables = rl_kind_of_cell(cell)->durables;
    durable->has_snapshot_timer = true; /* none is worth setting now */
    /* The hook gets no state that the disk may lack, and so what it sends can leave. */
    if (rl_durable_is_stale(cell)) {
        rl_durable_unload(turn);
        durable->failures = rl_writer_failures(durables->writer);
        durable->only_reads = false;
        durable->era = durable->stream ? rl_stream_era(durable->stream) : 0;
    }
    /* A snapshot that is due now has no later turn to be put off to. */
    if (rl_durable_is_snapshot_due(cell) && !rl_snapshotter_has_room(durables->snapshotter))
        rl_snapshotter_flush(durables->snapshotter);
}

static bool is_hollow(const struct cell *cell)
{
    const struct durable *durable = cell->durable;
    return durable && durable->is_hollow;
}

static void end(struct cell *cell)
{
    struct durable *durable = cell->durable;
    struct durables *durables = rl_kind_of_cell(cell)->durables;
    if (durable)
        rl_durable_close_stream(cell);
    rl_release(durables->system->host.allocator, durable);
    cell->durable = NULL;
    if (rl_cluster_is_shared(durables->cluster))
        rl_resident_leave(durables, rl_slice(cell->name, cell->name_size));
}

const struct actor_extension *rl_durable_extension(void)
{
    static const struct actor_extension extension = {
        .load = rl_durable_load,
        .loaded = loaded,
        .unload = rl_durable_unload,
        .admit = admit,
        .take = take,
        .doom = doom,
        .handle = rl_durable_handle,
        .emit = rl_durable_emit,
        .is_settled = rl_durable_is_settled,
        .park = park,
        .leaving = leaving,
        .is_hollow = is_hollow,
        .end = end,
    };
    return &extension;
}
