/* The phases of an actor's life, and the hooks that run on the way. */
#include "runtime/core/lifecycle.h"

#include "base/error.h"
#include "runtime/core/behaviour.h"
#include "runtime/core/core.h"
#include "runtime/core/family.h"
#include "runtime/core/mailbox.h"
#include "runtime/core/supervision.h"
#include "runtime/core/timers.h"
#include "runtime/core/watch.h"

enum {
    RETRY_LOAD_MS = 100
};

#define FROM(phase) (1U << (phase))

/* The phases that each one can be entered from. An order that asks for another move is stale. */
static const unsigned entered_from[] = {
    [PHASE_STARTING] = FROM(PHASE_RUNNING) | FROM(PHASE_RESTARTING) | FROM(PHASE_ASLEEP),
    [PHASE_RUNNING] = FROM(PHASE_STARTING) | FROM(PHASE_FAILED),
    [PHASE_FAILING] = FROM(PHASE_STARTING) | FROM(PHASE_RUNNING),
    [PHASE_FAILED] = FROM(PHASE_FAILING),
    [PHASE_RESTARTING] = FROM(PHASE_ASLEEP) - 1,
    [PHASE_ASLEEP] = FROM(PHASE_RUNNING),
    [PHASE_STOPPING] = FROM(PHASE_STOPPING) - 1,
    [PHASE_ENDING] = FROM(PHASE_STOPPING) | FROM(PHASE_ASLEEP),
    [PHASE_ENDED] = FROM(PHASE_ENDING),
};

static bool move(struct cell *cell, enum phase phase)
{
    if (!(entered_from[phase] & FROM(cell->phase)))
        return false;
    cell->phase = (uint8_t)phase;
    return true;
}

static void set_failure(relive_turn *turn, struct failure *failure)
{
    rl_failure_release(turn->system, turn->cell->failure);
    turn->cell->failure = failure;
}

static bool is_settled(struct cell *cell)
{
    const struct actor_extension *extension = cell->actor_class->extension;
    return !extension || extension->is_settled(cell);
}

static bool is_hollow(const struct cell *cell)
{
    const struct actor_extension *extension = cell->actor_class->extension;
    return extension && extension->is_hollow(cell);
}

static void set_adopting(struct cell *cell, bool adopting)
{
    rl_lock(&cell->lock);
    cell->adopting = adopting;
    rl_unlock(&cell->lock);
}

/* ---- Orders ---- */

/* An order can overtake a failure that the parent has not heard of yet. */
static void log_overtaken(relive_turn *turn, const char *decision)
{
    const struct cell *cell = turn->cell;
    if (cell->phase == PHASE_FAILING)
        rl_failure_log(turn->system, &cell->failure->seen, cell->failure->seen.path, decision);
}

/* A stop waits for its children, who may be waiting for its place among those that replay. A
 * restart gives that up at once too, since a stop can overtake it before its first step. */
static void abandon_load(relive_turn *turn)
{
    const struct cell *cell = turn->cell;
    if (cell->phase == PHASE_STARTING && cell->actor_class->extension)
        cell->actor_class->extension->unload(turn);
}

static void begin_stop(relive_turn *turn)
{
    struct cell *cell = turn->cell;
    log_overtaken(turn, "stop");
    abandon_load(turn);
    if (move(cell, PHASE_STOPPING))
        set_adopting(cell, false);
}

/* False if it is to wait for its mail, and has some. */
static bool shut_door(struct cell *cell, bool leaves_mail)
{
    rl_lock(&cell->lock);
    bool is_shut = cell->phase < PHASE_STOPPING && (leaves_mail || !cell->mail.first);
    cell->has_moved |= is_shut;
    rl_unlock(&cell->lock);
    return is_shut;
}

OUT_OF_LINE enum pace rl_lifecycle_move_out(relive_turn *turn)
{
    struct cell *cell = turn->cell;
    /* What is behind the gate may yet be mail to itself, or a promise. */
    if (!is_settled(cell))
        return PACE_PARK;
    if (cell->extras && rl_promises_look_when_kept(turn->system, cell))
        return PACE_DONE;
    if (!shut_door(cell, false))
        return PACE_DONE;
    begin_stop(turn);
    return PACE_YIELD;
}

static void resume(relive_turn *turn)
{
    struct cell *cell = turn->cell;
    if (cell->phase != PHASE_FAILED)
        return;
    /* One that failed to start has nothing to resume: it starts over. */
    if (!cell->has_instance) {
        move(cell, PHASE_RESTARTING);
        return;
    }
    move(cell, PHASE_RUNNING);
    set_failure(turn, NULL);
    rl_children_resume(turn->courier, cell);
}

OUT_OF_LINE void rl_lifecycle_obey(relive_turn *turn, unsigned orders, struct failure *cause)
{
    struct cell *cell = turn->cell;
    if (orders & ORDER_FORGET)
        cell->is_forgotten = true;
    if ((orders & ORDER_STOP) || ((orders & ORDER_MOVE) && shut_door(cell, true)))
        begin_stop(turn);
    if (cause) {
        log_overtaken(turn, "restart");
        abandon_load(turn);
    }
    if (cause && move(cell, PHASE_RESTARTING))
        set_failure(turn, cause);
    else
        rl_failure_release(turn->system, cause);
    if (orders & ORDER_RESUME)
        resume(turn);
    if (cell->phase < PHASE_STOPPING)
        rl_children_update_hold(turn->courier, cell);
}

/* ---- Failing ---- */

void rl_lifecycle_fail_with(relive_turn *turn, struct failure *failure)
{
    set_failure(turn, failure);
    move(turn->cell, PHASE_FAILING);
    rl_children_update_hold(turn->courier, turn->cell);
}

OUT_OF_LINE static void fail_for(relive_turn *turn, const relive_turn *culprit)
{
    struct failure *failure = rl_failure_create(culprit);
    if (failure) {
        rl_lifecycle_fail_with(turn, failure);
    } else if (turn->cell->phase == PHASE_FAILING) {
        rl_failure_log_turn(turn, "escalate");
    } else {
        /* With no memory to tell its parent, the one safe decision is taken here. */
        rl_failure_log_turn(culprit, "stop");
        if (turn->cell->parent)
            begin_stop(turn);
        else
            rl_core_stop(turn->system, turn->courier);
    }
}

void rl_lifecycle_end_turn(relive_turn *turn)
{
    const relive_turn *culprit = turn->has_failed || turn->next_item ? rl_bulk_culprit(turn) : NULL;
    if (culprit)
        fail_for(turn, culprit);
    rl_turn_end(turn);
}

static enum pace report(relive_turn *turn)
{
    if (!is_settled(turn->cell))
        return PACE_PARK;
    move(turn->cell, PHASE_FAILED);
    rl_supervision_report(turn->courier, turn->cell);
    return PACE_IDLE;
}

/* ---- Starting ---- */

static relive_status call(relive_hook_fn *hook, relive_turn *turn)
{
    return hook ? hook(turn, turn->cell->context) : RELIVE_OK;
}

/* Frees all that belongs to one instance, however far it got. */
static void drop_instance(relive_turn *turn)
{
    struct cell *cell = turn->cell;
    const struct actor_class *actor_class = cell->actor_class;
    if (cell->has_context && actor_class->release)
        actor_class->release(cell->context);
    rl_release(turn->system->host.allocator, cell->context);
    cell->context = NULL;
    cell->has_context = false;
    cell->has_instance = false;
    if (actor_class->extension)
        actor_class->extension->unload(turn);
    rl_behaviour_reset(turn);
}

static void make_instance(relive_turn *turn)
{
    struct cell *cell = turn->cell;
    const struct actor_class *actor_class = cell->actor_class;
    if (actor_class->context_size) {
        cell->context =
            rl_allocate_zeroed(turn->system->host.allocator, 1, actor_class->context_size);
        if (!cell->context) {
            rl_turn_break(turn, rl_no_memory(&turn->error));
            return;
        }
    }
    cell->has_context = true;
    if (!is_hollow(cell))
        rl_turn_conclude(turn,
                         cell->is_restart && actor_class->post_restart
                             ? actor_class->post_restart(turn, cell->context, &cell->failure->seen)
                             : call(actor_class->pre_start, turn));
    cell->has_instance = !turn->has_failed;
}

/* The store cannot be read just now. Whoever waits is told, and the next message tries again. */
static enum pace put_off_start(relive_turn *turn)
{
    struct cell *cell = turn->cell;
    rl_mailbox_turn_away(turn->courier, cell, &turn->error);
    rl_courier_flush(turn->courier);
    rl_lock(&cell->lock);
    bool has_duties = cell->mail.first || cell->reports || !cell->actor_class->lingers;
    rl_unlock(&cell->lock);
    /* It would keep its seat for ever: only one that is running can fall asleep. */
    has_duties |= cell->actor_class->sleep_hooks != NULL;
    int64_t deadline = rl_deadline_in(&turn->system->host, RETRY_LOAD_MS);
    if (has_duties && !rl_timers_set_alarm(turn, deadline))
        rl_timer_queue_look_later(turn->system, cell, deadline);
    return PACE_IDLE;
}

static void take_leave(relive_turn *turn);

/* Its context, stash, timers, asks and children could all store again what was erased. */
static enum pace renew(relive_turn *turn)
{
    rl_stash_turn_away(turn, RELIVE_NOT_STORED, "the actor was erased while it was in the stash");
    take_leave(turn);
    drop_instance(turn);
    rl_timers_cancel(turn->system, turn->cell, false);
    rl_courier_flush(turn->courier);
    move(turn->cell, PHASE_RESTARTING);
    /* As in any restart. Only a parent that holds its children hears that they have stopped. */
    rl_children_update_hold(turn->courier, turn->cell);
    return PACE_DONE;
}

static enum pace start(relive_turn *turn)
{
    struct cell *cell = turn->cell;
    const struct actor_extension *extension = cell->actor_class->extension;
    cell->must_start = false;
    rl_turn_begin(turn, NULL);
    enum pace pace = extension ? extension->load(turn) : PACE_DONE;
    if (pace == PACE_NOT_NOW)
        return put_off_start(turn);
    if (pace == PACE_RENEW)
        return renew(turn);
    if (pace != PACE_DONE)
        return pace;

    if (!turn->has_failed && !cell->has_instance)
        make_instance(turn);
    if (!turn->has_failed && extension && !is_hollow(cell))
        rl_turn_conclude(turn, extension->loaded(turn));
    if (cell->has_instance && cell->is_restart) {
        cell->is_restart = false;
        rl_children_restart(turn->courier, cell, cell->failure);
    }
    if (!turn->has_failed) {
        move(cell, PHASE_RUNNING);
        if (cell->failure || cell->holds_children) {
            set_failure(turn, NULL);
            rl_children_update_hold(turn->courier, cell);
        }
    }
    rl_lifecycle_end_turn(turn);
    /* It must not keep a state that it was not allowed to finish starting with. */
    if (cell->phase == PHASE_FAILING && extension)
        extension->unload(turn);
    return PACE_DONE;
}

OUT_OF_LINE void rl_lifecycle_reload(relive_turn *turn)
{
    turn->cell->actor_class->extension->unload(turn);
    move(turn->cell, PHASE_STARTING);
}

/* ---- Restarting and stopping ---- */

static relive_status call_pre_restart(relive_turn *turn)
{
    struct cell *cell = turn->cell;
    const struct actor_class *actor_class = cell->actor_class;
    if (!actor_class->pre_restart) {
        rl_watch_cancel_children(turn->system, cell, 0);
        rl_children_stop(turn->courier, cell, 0);
        return call(actor_class->post_stop, turn);
    }
    const struct failure *failure = cell->failure;
    bool has_message = failure->message && failure->seen.actor.id == rl_cell_ref(cell).id;
    relive_message message;
    return actor_class->pre_restart(
        turn, cell->context, &failure->seen,
        has_message ? rl_envelope_lend(failure->message, &message, &turn->arena) : NULL);
}

/* The last hook of an instance. Its failure changes nothing. */
static void take_leave(relive_turn *turn)
{
    struct cell *cell = turn->cell;
    if (turn->system->skips_stop_hooks)
        return;
    rl_turn_begin(turn, NULL);
    if (cell->actor_class->extension)
        cell->actor_class->extension->leaving(turn);
    if (!is_hollow(cell))
        rl_turn_conclude(turn, cell->phase == PHASE_RESTARTING
                                   ? call_pre_restart(turn)
                                   : call(cell->actor_class->post_stop, turn));
    if (turn->has_failed)
        rl_failure_log_turn(turn, "carry on");
    rl_turn_end(turn);
}

static bool has_children_stopping(relive_system *system, struct cell *cell)
{
    rl_family_lock(&system->cells, cell);
    bool has = cell->children_stopping != 0;
    rl_family_unlock(&system->cells, cell);
    return has;
}

static enum pace restart(relive_turn *turn)
{
    struct cell *cell = turn->cell;
    relive_system *system = turn->system;
    if (!is_settled(cell))
        return PACE_PARK;
    if (cell->has_instance) {
        take_leave(turn);
        rl_children_mark(turn->courier, cell, MARK_SURVIVOR);
        cell->is_restart = true;
        drop_instance(turn);
        return PACE_DONE;
    }
    /* After a start that failed, these are the instance and the children that it left. */
    drop_instance(turn);
    rl_watch_cancel_children(system, cell, MARK_SURVIVOR);
    rl_children_stop(turn->courier, cell, MARK_SURVIVOR | MARK_ASKED_TO_STOP);
    rl_timers_cancel(system, cell, true);
    rl_promises_break(turn->courier, cell);
    rl_courier_flush(turn->courier);
    if (has_children_stopping(system, cell))
        return PACE_IDLE;

    int64_t time = rl_supervision_restart_time(system, cell);
    if (time && time > rl_monotonic_ns(&system->host) && rl_timers_set_alarm(turn, time))
        return PACE_IDLE;
    rl_supervision_drop_reports(system, cell, "restart");
    atomic_fetch_add_explicit(&system->restarts, 1, memory_order_relaxed);
    rl_meter_add(cell->actor_class->meter, turn->courier->shard, TICK_RESTARTS, 1);
    move(cell, PHASE_STARTING);
    return PACE_DONE;
}

static enum pace end(relive_turn *turn);
static enum pace vanish(relive_turn *turn);

static enum pace stop(relive_turn *turn)
{
    struct cell *cell = turn->cell;
    if (!is_settled(cell))
        return PACE_PARK;
    if (cell->has_adopted) {
        /* Only now, so that it follows all that the actor has sent them and stored. */
        if (!cell->has_stopped_children)
            rl_children_stop(turn->courier, cell, 0);
        cell->has_stopped_children = true;
        if (has_children_stopping(turn->system, cell))
            return PACE_IDLE;
        rl_supervision_drop_reports(turn->system, cell, "stop");
    }
    if (cell->has_instance)
        take_leave(turn);
    drop_instance(turn);
    move(cell, PHASE_ENDING);
    return end(turn);
}

void rl_lifecycle_free_extras(relive_turn *turn)
{
    struct cell *cell = turn->cell;
    if (!cell->extras)
        return;
    rl_timers_cancel(turn->system, cell, false);
    rl_watch_cancel_all(turn->system, cell);
    rl_promises_break(turn->courier, cell);
    rl_table_free(&cell->extras->timers);
    rl_table_free(&cell->extras->watches);
    rl_release(turn->system->host.allocator, cell->extras->behaviours);
    rl_release(turn->system->host.allocator, cell->extras);
    cell->extras = NULL;
}

static enum pace end(relive_turn *turn)
{
    struct cell *cell = turn->cell;
    const struct actor_class *actor_class = cell->actor_class;
    if (!is_settled(cell))
        return PACE_PARK;
    if (actor_class->sleep_hooks)
        actor_class->sleep_hooks->end(cell);
    if (actor_class->extension)
        actor_class->extension->end(cell);
    rl_lifecycle_free_extras(turn);
    rl_pool_leave(turn->system, cell);
    /* Whoever hears that it has stopped can use its name at once. */
    if (!actor_class->lingers)
        rl_name_release(&turn->system->names, cell);
    if (actor_class->ending)
        actor_class->ending(turn->courier, cell);
    rl_mailbox_close(turn->courier, cell);
    rl_courier_flush(turn->courier);
    if (actor_class->lingers)
        rl_watch_notify(turn->courier, rl_watch_detach(cell));
    move(cell, PHASE_ENDED);
    /* Only what becomes of a name that lingers can depend on an order. */
    return actor_class->lingers ? PACE_DONE : vanish(turn);
}

static bool keeps_its_name(struct cell *cell)
{
    if (!cell->actor_class->lingers || cell->is_forgotten)
        return false;
    rl_lock(&cell->parent->lock);
    bool is_wanted = cell->parent->adopting;
    rl_unlock(&cell->parent->lock);
    return is_wanted;
}

static enum pace vanish(relive_turn *turn)
{
    struct cell *cell = turn->cell;
    relive_system *system = turn->system;
    if (keeps_its_name(cell))
        return PACE_IDLE;
    if (cell->actor_class->lingers)
        rl_name_release(&system->names, cell);

    rl_lock(&cell->lock);
    struct failure *failures[] = {cell->failure, cell->restart_cause};
    cell->failure = NULL;
    cell->restart_cause = NULL;
    cell->actor_class = NULL;
    struct envelope *notices = rl_watch_detach_locked(cell);
    rl_unlock(&cell->lock);
    for (size_t i = 0; i < COUNT_OF(failures); i++)
        rl_failure_release(system, failures[i]);

    bool is_guardian = !cell->parent;
    turn->cell = NULL;
    if (is_guardian)
        rl_cell_give_back(&system->cells, cell);
    else
        rl_family_leave(turn->courier, cell);
    rl_watch_notify(turn->courier, notices);
    if (is_guardian)
        rl_core_guardian_ended(system);
    return PACE_GONE;
}

/* ---- Sleeping ---- */

void rl_lifecycle_fall_asleep(relive_turn *turn)
{
    move(turn->cell, PHASE_ASLEEP);
    set_adopting(turn->cell, false);
    take_leave(turn);
    drop_instance(turn);
}

void rl_lifecycle_wake(relive_turn *turn)
{
    set_adopting(turn->cell, true);
    move(turn->cell, PHASE_STARTING);
}

void rl_lifecycle_fade(relive_turn *turn)
{
    turn->cell->is_forgotten = true;
    move(turn->cell, PHASE_ENDING);
}

static enum pace doze(relive_turn *turn)
{
    return turn->cell->actor_class->sleep_hooks->doze(turn);
}

OUT_OF_LINE enum pace rl_lifecycle_advance(relive_turn *turn)
{
    static enum pace (*const steps[])(relive_turn *) = {
        [PHASE_STARTING] = start, [PHASE_FAILING] = report, [PHASE_RESTARTING] = restart,
        [PHASE_STOPPING] = stop,  [PHASE_ENDING] = end,     [PHASE_ENDED] = vanish,
        [PHASE_ASLEEP] = doze,
    };
    return steps[turn->cell->phase] ? steps[turn->cell->phase](turn) : PACE_IDLE;
}
