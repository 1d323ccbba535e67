/* An actor's slice of a worker. */
#include "runtime/core/run.h"

#include "runtime/core/behaviour.h"
#include "runtime/core/core.h"
#include "runtime/core/family.h"
#include "runtime/core/lifecycle.h"
#include "runtime/core/mailbox.h"
#include "runtime/core/supervision.h"
#include "runtime/core/timers.h"
#include "runtime/core/watch.h"

/* Timers, notices and answers can be called off while they are queued, so they count as sent only
 * here. Returns what is to be handled, if anything. */
static struct envelope *take(relive_turn *turn, struct envelope *envelope)
{
    struct cell *cell = turn->cell;
    switch (envelope->kind) {
    case ENVELOPE_TIMER:
        envelope = rl_timers_take(turn->system, cell, envelope);
        break;
    case ENVELOPE_NOTICE:
        if (!rl_watch_take(cell, envelope)) {
            rl_envelope_free(envelope);
            return NULL;
        }
        envelope->kind = ENVELOPE_TAKEN_NOTICE;
        break;
    case ENVELOPE_ANSWER:
        if (!rl_timers_end_ask(turn->system, cell, envelope->asking->actor.timer_id)) {
            rl_dead_answer(turn->courier, envelope, RELIVE_TIMEOUT,
                           "the answer came after its ask had timed out");
            return NULL;
        }
        envelope->kind = ENVELOPE_TAKEN_ANSWER;
        break;
    case ENVELOPE_POISON:
        rl_envelope_free(envelope);
        rl_family_stop(turn->courier, rl_cell_ref(cell));
        return NULL;
    case ENVELOPE_KILL:
        rl_envelope_free(envelope);
        rl_turn_begin(turn, NULL);
        relive_fail(turn, RELIVE_CAUSE_KILLED, "it was killed");
        rl_lifecycle_end_turn(turn);
        return NULL;
    default:
        return envelope;
    }
    if (envelope && envelope->kind != ENVELOPE_CHORE)
        rl_count(turn->courier, COUNT_SENT);
    return envelope;
}

/* For an actor with an extension. */
static enum pace admit(struct cell *cell, const struct envelope *envelope)
{
    const struct actor_extension *extension = cell->actor_class->extension;
    if (!cell->awaits_own_stop)
        return extension->admit(cell, envelope);
    if (!extension->is_settled(cell))
        return PACE_PARK;
    /* The stop is among its orders now, unless its turn was dropped. */
    cell->awaits_own_stop = false;
    return PACE_YIELD;
}

static enum pace handle(relive_turn *turn, struct envelope *envelope)
{
    struct cell *cell = turn->cell;
    const struct actor_extension *extension = cell->actor_class->extension;
    enum pace pace = extension ? admit(cell, envelope) : PACE_DONE;
    if (pace != PACE_DONE) {
        struct envelope_queue one = {0};
        rl_queue_push(&one, envelope);
        rl_mailbox_put_back(cell, &one);
        return pace;
    }
    if (envelope->kind != ENVELOPE_MAIL && !(envelope = take(turn, envelope)))
        return PACE_DONE;

    bool is_chore = envelope->kind == ENVELOPE_CHORE;
    const relive_message *message = rl_turn_begin(turn, envelope);
    if (extension)
        extension->handle(turn, message);
    else
        rl_turn_conclude(turn, rl_behaviour(cell)(turn, cell->context, message));
    rl_lifecycle_end_turn(turn);
    if (cell->extras && cell->extras->receive_timeout_ms && !is_chore)
        cell->extras->last_message_ns = rl_monotonic_ns(&turn->system->host);
    return PACE_DONE;
}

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
        return !cell->held && (cell->mail.first || cell->reports);
    return !is_waiting || (cell->phase == PHASE_STARTING && cell->mail_count);
}

struct share {
    uint32_t turns_left;
    int64_t deadline; /* 0 for none */
    bool is_waiting;
    bool has_worked;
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
    pthread_mutex_lock(&cell->lock);
    if (cell->orders && !cell->must_start) {
        unsigned orders = cell->orders;
        struct failure *cause = cell->restart_cause;
        cell->orders = 0;
        cell->restart_cause = NULL;
        pthread_mutex_unlock(&cell->lock);
        share->is_waiting = false;
        rl_lifecycle_obey(turn, orders, cause);
        return PACE_DONE;
    }
    if (!has_work(cell, share->is_waiting)) {
        note_backoff(turn->system, cell, cell->mail_count != 0);
        cell->scheduled = false;
        pthread_mutex_unlock(&cell->lock);
        return PACE_IDLE;
    }
    if (is_used_up(turn->system, share)) {
        pthread_mutex_unlock(&cell->lock);
        return PACE_YIELD;
    }
    bool is_running = cell->phase == PHASE_RUNNING;
    struct envelope *envelope = is_running && !cell->reports ? rl_mailbox_pop_locked(cell) : NULL;
    pthread_mutex_unlock(&cell->lock);

    rl_worker_note_progress(worker);
    if (is_running) {
        /* This actor keeps the worker, so whom it woke is better off on another. */
        if (share->has_worked)
            rl_worker_share_next(worker);
        share->has_worked = true;
        share->turns_left--;
        return envelope ? handle(turn, envelope) : rl_supervise(turn);
    }
    enum pace pace = rl_lifecycle_advance(turn);
    share->is_waiting = pace == PACE_IDLE;
    /* A parent on another thread could otherwise keep it restarting here for ever. */
    if (pace == PACE_IDLE)
        share->turns_left -= share->turns_left > 0;
    return pace == PACE_IDLE ? PACE_DONE : pace;
}

bool rl_actor_run(struct worker *worker, struct cell *cell)
{
    relive_turn *turn = &worker->turn;
    relive_system *system = turn->system;
    struct share share = {.turns_left = system->options.throughput};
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
