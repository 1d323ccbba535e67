/* When a durable actor takes a snapshot. It saves its state in its own turn; the bytes then leave
 * through the gate, so a snapshot is never ahead of the events that it covers. */
#include "base/error.h"
#include "runtime/core/timers.h"
#include "runtime/durable/actor.h"
#include "runtime/durable/expiry.h"

#include <inttypes.h>

bool rl_durable_is_snapshot_due(const struct cell *cell)
{
    const struct durable *durable = cell->durable;
    if (!durable || !durable->state.value || durable->seq == durable->snapshot_seq)
        return false;
    /* At the multiples, so that a restart or a late snapshot does not shift the later ones. */
    uint64_t every = rl_kind_of_cell(cell)->model.kind.snapshot_every;
    return durable->is_snapshot_wanted ||
           (every && durable->seq - durable->snapshot_seq > durable->seq % every);
}

static void release_snapshot(struct courier *courier, struct envelope *envelope)
{
    struct snapshotter *snapshotter = rl_durables(courier->system)->snapshotter;
    /* Only a turn with events has the position of the last one. */
    bool has_events = envelope->reason == RELIVE_OK;
    if (courier->status == RELIVE_OK)
        rl_snapshotter_submit(snapshotter, envelope->pointer, has_events ? courier->position : 0);
    else
        rl_snapshot_job_discard(snapshotter, envelope->pointer);
    rl_envelope_free(envelope);
    rl_durables_note_expiry(rl_durables(courier->system));
}

/* Reminds the sweeper to trim behind the turn's snapshot, if the kind trims. */
static void add_expiry(relive_turn *turn)
{
    const struct cell *cell = turn->cell;
    const struct durable *durable = cell->durable;
    if (!rl_kind_of_cell(cell)->model.kind.trims)
        return;
    const struct expiry expiry = {.name = rl_slice(cell->name, cell->name_size),
                                  .cause = EXPIRY_SNAPSHOT,
                                  .snapshot_seq = durable->seq,
                                  .queue = QUEUE_TIME};
    relive_error error;
    relive_status status = rl_expiry_put(&turn->draft, &expiry, &error);
    if (status != RELIVE_OK)
        rl_log(&turn->system->host, RELIVE_LOG_WARNING, status, cell->name,
               QUOTED " will not be trimmed until the snapshot after that at %" PRIu64 ": %s",
               cell->name, durable->seq, error.message);
    /* Hooks, chores and repeats store nothing else, and so lack the number that it is stored at. */
    turn->seq = durable->seq;
}

static relive_status add_job(relive_turn *turn, struct slice saved, relive_error *error)
{
    const struct cell *cell = turn->cell;
    const struct durable *durable = cell->durable;
    const struct durable_kind *kind = rl_kind_of_cell(cell);
    const struct snapshot_request request = {
        .name = rl_slice(cell->name, cell->name_size),
        .seq = durable->seq,
        .state_version = kind->model.kind.state_version,
        .partial_for = durable->state.partial ? kind->model.fingerprint : 0,
        .keep = kind->model.kind.snapshots_kept,
        .state = saved,
        .has_latest_time = durable->state.stamps != STAMPS_EARLIER,
        .latest_time = durable->state.latest_time};
    struct envelope *envelope = rl_envelope_create(turn->system, NULL, NULL, false);
    if (envelope)
        envelope->pointer = rl_snapshot_job_create(kind->durables->snapshotter, &request);
    if (!envelope || !envelope->pointer) {
        rl_envelope_free(envelope);
        return rl_no_memory(error);
    }
    envelope->reason = turn->draft.event_count ? RELIVE_OK : RELIVE_NOT_FOUND;
    rl_turn_output(turn, envelope, release_snapshot);
    add_expiry(turn);
    return RELIVE_OK;
}

static void take_snapshot(relive_turn *turn)
{
    struct cell *cell = turn->cell;
    struct durable *durable = cell->durable;
    const struct durable_kind *kind = rl_kind_of_cell(cell);
    struct buffer saved = rl_buffer(turn->system->host.allocator);
    const ProtobufCMessageDescriptor *descriptor = NULL;
    relive_error error;
    relive_status status =
        rl_state_save(&kind->model, &durable->state, &saved, &descriptor, &error);
    if (status == RELIVE_OK && descriptor)
        status = rl_writer_note_type(kind->durables->writer, descriptor, durable->failures, &error);
    if (status == RELIVE_OK)
        status = add_job(turn, rl_buffer_slice(&saved), &error);
    rl_buffer_free(&saved);
    if (status != RELIVE_OK)
        rl_log(&turn->system->host, RELIVE_LOG_WARNING, status, cell->name,
               "%.200s took no snapshot at event %llu: %s", cell->name,
               (unsigned long long)durable->seq, error.message);
    /* Also after a failure, or every turn would try again. */
    durable->snapshot_seq = durable->seq;
    durable->is_snapshot_wanted = false;
}

void rl_durable_consider_snapshot(relive_turn *turn)
{
    enum {
        RETRY_MS = 100
    };
    struct cell *cell = turn->cell;
    struct durable *durable = cell->durable;
    const struct durable_kind *kind = rl_kind_of_cell(cell);
    if (!durable || !durable->state.value || durable->seq == durable->snapshot_seq)
        return;
    /* One that came later than the finish could outlast the actor's history. */
    if (durable->is_finished && !turn->wishes.finishes)
        return;
    durable->is_snapshot_wanted |= turn->wishes.wants_snapshot;
    uint32_t wait_ms = kind->model.kind.snapshot_interval_ms;
    if (rl_durable_is_snapshot_due(cell)) {
        if (cell->phase >= PHASE_RESTARTING ||
            rl_snapshotter_has_room(kind->durables->snapshotter)) {
            take_snapshot(turn);
            return;
        }
        wait_ms = RETRY_MS;
    }
    if (wait_ms && !durable->has_snapshot_timer)
        durable->has_snapshot_timer = rl_timers_add_chore(turn, wait_ms);
}
