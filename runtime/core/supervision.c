/* Deciding on children's failures. */
#include "runtime/core/supervision.h"

#include "runtime/core/core.h"
#include "runtime/core/family.h"
#include "runtime/core/lifecycle.h"
#include "runtime/core/mailbox.h"

/* A child's past, kept by its parent only if there is a budget or a backoff. */
struct restart_record {
    int64_t window_start_ns;
    uint64_t in_window;
    uint32_t in_row;
    int64_t restart_at_ns;
};

void rl_supervision_report(struct courier *courier, struct cell *cell)
{
    relive_system *system = courier->system;
    struct failure *failure = rl_failure_hold(cell->failure);
    struct cell *parent = cell->parent;
    if (!parent) {
        struct failure *none = NULL;
        rl_failure_log(system, &failure->seen, rl_cell_label(cell).text, "stop");
        if (!atomic_compare_exchange_strong(&system->fatal, &none, failure))
            rl_failure_release(system, failure);
        rl_core_stop(system, courier);
        return;
    }
    failure->child = rl_cell_ref(cell);

    /* A restart can overtake a report. A resume that is meant for that one must not end this one.
     */
    rl_family_lock(&system->cells, parent);
    failure->report_number = ++cell->report_count;
    cell->marks &= (uint8_t)~MARK_UNDECIDED;
    rl_family_unlock(&system->cells, parent);
    rl_lock(&cell->lock);
    cell->orders &= (uint8_t)~ORDER_RESUME;
    rl_unlock(&cell->lock);

    rl_lock(&parent->lock);
    failure->next = parent->reports ? parent->reports->next : failure;
    if (parent->reports)
        parent->reports->next = failure;
    parent->reports = failure;
    rl_order_locked(courier, parent, ORDER_LOOK);
    rl_unlock(&parent->lock);
}

static struct failure *take_report(struct cell *cell)
{
    rl_lock(&cell->lock);
    struct failure *oldest = cell->reports ? cell->reports->next : NULL;
    if (oldest == cell->reports)
        cell->reports = NULL;
    else
        cell->reports->next = oldest->next;
    rl_unlock(&cell->lock);
    return oldest;
}

void rl_supervision_drop_reports(relive_system *system, struct cell *cell, const char *decision)
{
    for (struct failure *failure; (failure = take_report(cell));) {
        rl_failure_log(system, &failure->seen, failure->seen.path, decision);
        rl_failure_release(system, failure);
    }
}

int64_t rl_supervision_restart_time(relive_system *system, struct cell *cell)
{
    rl_family_lock(&system->cells, cell->parent);
    int64_t time = cell->restarts ? cell->restarts->restart_at_ns : 0;
    rl_family_unlock(&system->cells, cell->parent);
    return time;
}

/* With the parent's family lock held: the child, unless it has stopped or is about to. */
static struct cell *find_child_locked(relive_system *system, relive_ref ref)
{
    struct cell *child = rl_cell_lock(&system->cells, ref);
    if (!child)
        return NULL;
    bool is_closed = child->closed;
    rl_unlock(&child->lock);
    return is_closed || (child->marks & MARK_ASKED_TO_STOP) ? NULL : child;
}

static uint64_t backoff_ms(relive_system *system, const relive_supervision *rules, uint32_t in_row)
{
    uint64_t wait = in_row < 32 ? (uint64_t)rules->backoff_min_ms << in_row : UINT64_MAX;
    if (wait > rules->backoff_max_ms)
        wait = rules->backoff_max_ms;
    uint64_t chance = 0;
    if (rules->backoff_jitter_percent)
        rl_random(&system->host, &chance, sizeof chance);
    return wait + chance % (wait * rules->backoff_jitter_percent / 100 + 1);
}

/* False if the child has used up its restarts, or there is no memory to count them. */
static bool charge_locked(relive_system *system, const relive_supervision *rules,
                          struct cell *child, int64_t now)
{
    if (!rules->has_max_restarts && !rules->backoff_min_ms)
        return true;
    if (!child->restarts)
        child->restarts = rl_allocate_zeroed(system->host.allocator, 1, sizeof *child->restarts);
    struct restart_record *record = child->restarts;
    if (!record)
        return false;

    if (!record->in_window ||
        (rules->window_ms && now > rl_deadline_after(record->window_start_ns, rules->window_ms))) {
        record->window_start_ns = now;
        record->in_window = 0;
    }
    if (++record->in_window > rules->max_restarts && rules->has_max_restarts)
        return false;

    if (rules->backoff_min_ms) {
        if (now >= rl_deadline_after(record->restart_at_ns, rules->backoff_reset_ms))
            record->in_row = 0;
        record->restart_at_ns = rl_deadline_after(now, backoff_ms(system, rules, record->in_row));
        record->in_row += record->in_row < UINT32_MAX;
    }
    return true;
}

/* The children that a restart or stop is for: the first, or the one after `after`. */
static struct cell *next_concerned(struct cell *child, struct cell *after)
{
    if (!child->parent->actor_class->supervision.all_for_one)
        return after ? NULL : child;
    struct cell *next = after ? after->next_sibling : child->parent->first_child;
    while (next && (next->marks & MARK_ASKED_TO_STOP))
        next = next->next_sibling;
    return next;
}

static bool may_restart(relive_system *system, struct cell *parent, relive_ref ref, bool alone)
{
    const relive_supervision *rules = &parent->actor_class->supervision;
    int64_t now = rl_monotonic_ns(&system->host);
    bool may = true;
    rl_family_lock(&system->cells, parent);
    struct cell *child = find_child_locked(system, ref);
    if (child && alone)
        may = charge_locked(system, rules, child, now);
    for (struct cell *each = NULL; child && !alone && (each = next_concerned(child, each));)
        may &= charge_locked(system, rules, each, now);
    rl_family_unlock(&system->cells, parent);
    return may;
}

static void carry_out(struct courier *courier, struct cell *parent, relive_ref ref,
                      relive_directive directive, struct failure *failure)
{
    rl_family_lock(&courier->system->cells, parent);
    struct cell *child = find_child_locked(courier->system, ref);
    bool is_latest = child && child->report_count == failure->report_number;
    if (is_latest && directive == RELIVE_RESUME) {
        rl_child_order_locked(courier, child, ORDER_RESUME);
    } else if (is_latest && directive == RELIVE_ESCALATE) {
        child->marks |= MARK_UNDECIDED;
    } else if (child && (directive == RELIVE_RESTART || directive == RELIVE_STOP)) {
        for (struct cell *each = NULL; (each = next_concerned(child, each));) {
            if (directive == RELIVE_RESTART)
                rl_child_restart_locked(courier, each, rl_failure_hold(failure));
            else
                rl_child_stop_locked(courier, each);
        }
    }
    rl_family_unlock(&courier->system->cells, parent);
}

/* The child's path, in the turn's arena; NULL if the child is past deciding on. */
static const char *path_of_child(relive_turn *turn, relive_ref ref)
{
    char *path = NULL;
    rl_family_lock(&turn->system->cells, turn->cell);
    const struct cell *child = find_child_locked(turn->system, ref);
    if (child) {
        size_t size = rl_cell_write_path(child, NULL, 0) + 1;
        path = rl_arena_allocate(&turn->arena, size);
        if (path)
            rl_cell_write_path(child, path, size);
    }
    rl_family_unlock(&turn->system->cells, turn->cell);
    return child && !path ? "a child" : path;
}

static relive_directive decide(relive_turn *turn, relive_ref child, const relive_failure *failure)
{
    relive_decider_fn *decider = turn->cell->actor_class->supervision.decider;
    relive_directive directive = decider ? decider(turn, turn->cell->context, child, failure)
                                         : relive_default_directive(failure);
    if (turn->has_failed ||
        (directive != RELIVE_RESUME && directive != RELIVE_RESTART && directive != RELIVE_STOP))
        return RELIVE_ESCALATE;
    /* To resume one that failed to start is to start it again, which the budget must bound too. */
    bool starts_over =
        directive == RELIVE_RESUME && failure->starting && failure->actor.id == child.id;
    if ((directive == RELIVE_RESTART || starts_over) &&
        !may_restart(turn->system, turn->cell, child, starts_over))
        return RELIVE_STOP;
    return directive;
}

OUT_OF_LINE enum pace rl_supervise(relive_turn *turn)
{
    static const char *const names[] = {[RELIVE_ESCALATE] = "escalate",
                                        [RELIVE_RESUME] = "resume",
                                        [RELIVE_RESTART] = "restart",
                                        [RELIVE_STOP] = "stop"};
    struct cell *cell = turn->cell;
    const struct actor_extension *extension = cell->actor_class->extension;
    /* A decision is an output too, and may rest on the state. */
    enum pace pace = extension ? extension->admit(cell, NULL) : PACE_DONE;
    if (pace != PACE_DONE)
        return pace;

    struct failure *failure = take_report(cell);
    relive_ref child = failure->child;
    rl_turn_begin(turn, NULL);
    const char *path = path_of_child(turn, child);
    relive_directive directive = path ? decide(turn, child, &failure->seen) : RELIVE_STOP;
    rl_failure_log(turn->system, &failure->seen, path ? path : failure->seen.path,
                   names[directive]);
    carry_out(turn->courier, cell, child, directive, failure);
    /* If the decider failed, that failure takes this one's place, provided there is memory for it.
     */
    if (directive == RELIVE_ESCALATE)
        rl_lifecycle_fail_with(turn, failure);
    else
        rl_failure_release(turn->system, failure);
    rl_lifecycle_end_turn(turn);
    return PACE_DONE;
}
