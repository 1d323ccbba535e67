/* An actor's slice of a worker. */
#include "runtime/core/run.h"

#include "runtime/core/core.h"
#include "runtime/core/handling.h"
#include "runtime/core/lifecycle.h"
#include "runtime/core/mailbox.h"
#include "runtime/core/supervision.h"

/* A shutdown waits for an actor that has mail, and sits out its own backoff or an ancestor's. */
static void note_backoff(relive_system *system, struct cell *cell, bool is_backing_off)
{
    if (is_backing_off == cell->is_backing_off)
        return;
    cell->is_backing_off = is_backing_off;
    if (is_backing_off)
        atomic_fetch_add(&system->backing_off, 1);
    else
        atomic_fetch_sub(&system->backing_off, 1);
}

/* With the cell's lock held, and no orders. `is_waiting`: its phase has nothing to do for now. */
static bool has_work(const struct cell *cell, bool is_waiting)
{
    if (cell->phase == PHASE_RUNNING)
        return !cell->held && ((cell->mail.first && !cell->hold_count) || cell->reports);
    if (cell->phase == PHASE_ASLEEP)
        return !is_waiting || (cell->mail.first && !cell->awaits_seat);
    return !is_waiting || (cell->phase == PHASE_STARTING && cell->mail_count);
}

struct share {
    uint32_t turns_left;
    int64_t deadline; /* 0 for none */
    bool is_waiting;
    bool has_worked;
    bool has_rested; /* since its last work or order */
};

static bool is_used_up(const relive_system *system, const struct share *share)
{
    return !share->turns_left || (share->deadline && share->has_worked &&
                                  rl_monotonic_ns(&system->host) >= share->deadline);
}

/* One piece of work. With PACE_IDLE the cell is no longer scheduled. */
static enum pace step(struct worker *worker, struct cell *cell, struct share *share)
{
    relive_turn *turn = &worker->turn;
    rl_lock(&cell->lock);
    if (cell->orders && !cell->must_start) {
        unsigned orders = cell->orders;
        struct failure *cause = cell->restart_cause;
        cell->orders = 0;
        cell->restart_cause = NULL;
        rl_unlock(&cell->lock);
        share->is_waiting = share->has_rested = false;
        rl_lifecycle_obey(turn, orders, cause);
        if (cell->phase == PHASE_RUNNING && rl_is_collector(cell))
            cell->actor_class->stage_hooks->look(turn);
        return PACE_DONE;
    }
    if (!has_work(cell, share->is_waiting)) {
        if (cell->is_moving && cell->phase < PHASE_STOPPING && !share->has_rested) {
            rl_unlock(&cell->lock);
            share->has_rested = true;
            return rl_lifecycle_move_out(turn);
        }
        if (cell->actor_class->sleep_hooks && cell->phase == PHASE_RUNNING && !share->has_rested) {
            rl_unlock(&cell->lock);
            share->has_rested = true;
            return cell->actor_class->sleep_hooks->rest(turn);
        }
        note_backoff(turn->system, cell, cell->mail_count != 0);
        cell->scheduled = false;
        rl_unlock(&cell->lock);
        return PACE_IDLE;
    }
    if (is_used_up(turn->system, share)) {
        rl_unlock(&cell->lock);
        return PACE_YIELD;
    }
    share->has_rested = false;
    bool is_running = cell->phase == PHASE_RUNNING;
    struct envelope *envelope = NULL;
    if (is_running && !cell->reports)
        envelope = rl_is_collector(cell) ? rl_queue_pop(&cell->mail)
                                         : rl_mailbox_pop_locked(turn->courier, cell);
    rl_mailbox_unlock_after_taking(turn->system, cell);

    rl_worker_note_progress(worker);
    if (is_running) {
        /* This actor keeps the worker, so whom it woke is better off on another. */
        if (share->has_worked)
            rl_worker_share_next(worker);
        share->has_worked = true;
        share->turns_left--;
        if (envelope && cell->actor_class->stage_hooks)
            return cell->actor_class->stage_hooks->handle(worker, envelope, &share->turns_left);
        return envelope ? rl_handle(worker, envelope, &share->turns_left) : rl_supervise(turn);
    }
    enum pace pace = rl_lifecycle_advance(turn);
    share->is_waiting = pace == PACE_IDLE;
    /* A parent on another thread could otherwise keep it restarting here for ever. */
    if (pace == PACE_IDLE)
        share->turns_left -= share->turns_left > 0;
    return pace == PACE_IDLE ? PACE_DONE : pace;
}

FLATTENED bool rl_actor_run(struct worker *worker, struct cell *cell)
{
    relive_turn *turn = &worker->turn;
    relive_system *system = turn->system;
    struct share share = {.turns_left = worker->is_lent ? 1 : system->options.throughput};
    if (system->options.throughput_deadline_us)
        share.deadline =
            rl_monotonic_ns(&system->host) + (int64_t)system->options.throughput_deadline_us * 1000;
    note_backoff(system, cell, false);
    turn->cell = cell;
    enum pace pace;
    while ((pace = step(worker, cell, &share)) == PACE_DONE || pace == PACE_RELOAD)
        if (pace == PACE_RELOAD)
            rl_lifecycle_reload(turn);
    turn->cell = NULL;
    if (pace == PACE_PARK)
        cell->actor_class->extension->park(cell);
    return pace == PACE_YIELD;
}
