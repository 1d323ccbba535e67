/* An actor's own side of sleeping and waking.
 *
 * It takes its leave while it still has its name and an open mailbox. Only then does it give up its
 * cell, in one step that fails if anything has reached it; in that case it wakes again. So no mail
 * is ever moved, and a name never has two instances. A sender that had the reference just before
 * that step looks the name up again. */
#include "runtime/sleep/sleep.h"

#include "base/error.h"
#include "runtime/core/lifecycle.h"
#include "runtime/core/mailbox.h"
#include "runtime/core/timers.h"
#include "runtime/durable/actor.h"
#include "runtime/sleep/roster.h"

/* Kinds that never sleep pay for none of this. */
struct sleeper {
    struct durable durable; /* first: it is what the cell points to, and frees */
    struct roster_entry entry;
    bool is_busy;    /* the roster knows so */
    bool is_kept;    /* it was asked to sleep, and could not */
    bool is_leaving; /* its instance has ended, and it still has its seat */
};

static struct durables *durables_of(const struct cell *cell)
{
    return rl_kind_of_cell(cell)->durables;
}

static void stir(struct cell *cell)
{
    struct sleeper *sleeper = cell->durable;
    if (!sleeper->is_busy)
        rl_roster_note_busy(durables_of(cell)->roster, &sleeper->entry);
    sleeper->is_busy = true;
}

/* Whether it holds anything that a replay would not bring back. Whatever ends one of these either
 * is a turn of its own, or sends it an ORDER_LOOK. */
static bool is_kept_awake(relive_system *system, struct cell *cell)
{
    rl_lock(&cell->lock);
    bool is_kept = cell->mail.first || cell->held || cell->hold_count || cell->reports;
    rl_unlock(&cell->lock);
    rl_family_lock(&system->cells, cell);
    is_kept |= cell->first_child != NULL;
    rl_family_unlock(&system->cells, cell);
    const struct extras *extras = cell->extras;
    if (!is_kept && extras)
        is_kept = extras->stash.first || extras->watches.count || rl_timers_has_users(cell) ||
                  rl_promises_look_when_kept(system, cell);
    return is_kept || rl_dead_letters_has_subscriber(system, rl_cell_ref(cell));
}

static enum pace rest(relive_turn *turn)
{
    struct cell *cell = turn->cell;
    struct sleeper *sleeper = cell->durable;
    struct roster *roster = durables_of(cell)->roster;
    /* Its timers could only be rejected. Until the finish is on disk, they may still be needed. */
    bool is_finished = sleeper->durable.is_finished;
    if (is_finished && !rl_durable_is_settled(cell))
        return PACE_PARK;
    if (is_finished && !rl_durable_is_stale(cell) && sleeper->durable.state.value)
        rl_timers_cancel(turn->system, cell, true);
    if (sleeper->is_kept && is_kept_awake(turn->system, cell))
        return PACE_DONE;
    sleeper->is_kept = sleeper->is_busy = false;
    if (!rl_roster_note_idle(roster, &sleeper->entry) && !is_finished)
        return PACE_DONE;
    /* First, since what is behind the gate may yet be a child, or mail to itself. */
    if (!rl_durable_is_settled(cell))
        return PACE_PARK;
    if (is_kept_awake(turn->system, cell)) {
        sleeper->is_kept = true;
        stir(cell);
        return PACE_DONE;
    }
    /* The timer that would have brought the snapshot ends here. */
    sleeper->durable.is_snapshot_wanted |=
        rl_kind_of_cell(cell)->model.kind.snapshot_interval_ms != 0;
    sleeper->is_leaving = true;
    rl_lifecycle_fall_asleep(turn);
    return PACE_DONE;
}

static void finish_leaving(relive_turn *turn)
{
    struct cell *cell = turn->cell;
    struct sleeper *sleeper = cell->durable;
    sleeper->is_leaving = false;
    rl_lifecycle_free_extras(turn);
    rl_durable_close_stream(cell);
    atomic_fetch_add_explicit(&durables_of(cell)->sleeps, 1, memory_order_relaxed);
    rl_roster_withdraw(durables_of(cell)->roster, &sleeper->entry);
}

static void turn_mail_away(relive_turn *turn)
{
    rl_error_set(&turn->error, RELIVE_OVERLOADED,
                 "%.200s cannot be woken: max_awake is %u, and for %d ms none of those that are "
                 "awake could be put to sleep",
                 turn->cell->name, turn->system->options.max_awake, RELIVE_MAX_WAKE_WAIT_MS);
    rl_mailbox_turn_away(turn->courier, turn->cell, &turn->error);
    rl_courier_flush(turn->courier);
}

/* Closes the mailbox and frees the name, unless somebody has a use for the cell. With the family's
 * lock, which whoever stops it holds from finding it open to giving the order. */
static bool give_up_name(relive_system *system, struct cell *cell)
{
    struct name_place place =
        rl_name_lock(&system->names, NULL, rl_slice(cell->name, cell->name_size));
    rl_family_lock(&system->cells, cell->parent);
    rl_lock(&cell->lock);
    bool is_unused = !cell->mail.first && !cell->orders && !cell->watchers && !cell->pins;
    if (is_unused) {
        cell->closed = true;
        rl_table_remove(&place.shard->table, place.hash, cell);
    }
    rl_unlock(&cell->lock);
    rl_family_unlock(&system->cells, cell->parent);
    rl_name_unlock(&place);
    return is_unused;
}

static enum pace doze(relive_turn *turn)
{
    struct cell *cell = turn->cell;
    struct sleeper *sleeper = cell->durable;
    if (!rl_durable_is_settled(cell))
        return PACE_PARK;
    if (sleeper->is_leaving)
        finish_leaving(turn);
    rl_lock(&cell->lock);
    bool has_mail = cell->mail.first != NULL;
    rl_unlock(&cell->lock);

    enum standing standing =
        rl_roster_seek_seat(durables_of(cell)->roster, &sleeper->entry, has_mail);
    cell->awaits_seat = standing == STANDING_WAITING;
    if (standing == STANDING_BUSY) {
        sleeper->is_busy = true;
        rl_lifecycle_wake(turn);
    } else if (standing == STANDING_REFUSED) {
        turn_mail_away(turn);
    } else if (standing == STANDING_OUT && give_up_name(turn->system, cell)) {
        rl_lifecycle_fade(turn);
    } else {
        return PACE_IDLE;
    }
    return PACE_DONE;
}

static void end(struct cell *cell)
{
    struct sleeper *sleeper = cell->durable;
    rl_roster_withdraw(durables_of(cell)->roster, &sleeper->entry);
}

/* It begins asleep, and wakes when it has a seat. */
static relive_status add(relive_system *system, const struct birth *given, struct cell **born,
                         relive_ref *actor, relive_error *error)
{
    struct durables *durables = rl_durables(system);
    struct sleeper *sleeper = rl_allocate(system->host.allocator, sizeof *sleeper);
    if (!sleeper)
        return rl_no_memory(error);
    const struct durable_kind *kind = (const struct durable_kind *)(const void *)given->actor_class;
    *sleeper = (struct sleeper){.entry.kind = (uint32_t)(kind - durables->kinds)};
    struct birth birth = *given;
    birth.durable = sleeper;
    relive_status status = rl_roster_enrol(durables->roster, &sleeper->entry, error);
    if (status == RELIVE_OK)
        status = rl_family_add(system, &birth, born, actor, error);
    if (status != RELIVE_OK) {
        rl_roster_withdraw(durables->roster, &sleeper->entry);
        rl_release(system->host.allocator, sleeper);
        return status;
    }
    sleeper->durable.cell = *born;
    sleeper->entry.actor = *actor;
    (*born)->phase = PHASE_ASLEEP;
    return RELIVE_OK;
}

bool relive_is_falling_asleep(const relive_turn *turn)
{
    if (!rl_turn_is_live(turn))
        return false;
    struct cell *cell = turn->cell;
    rl_lock(&cell->lock);
    bool will_be_back = cell->phase == PHASE_ASLEEP || cell->has_moved;
    rl_unlock(&cell->lock);
    return will_be_back;
}

static relive_status check_options(struct durables *durables, relive_error *error)
{
    const relive_options *options = &durables->system->options;
    if (options->max_awake >= options->max_actors)
        return rl_fail(error, RELIVE_INVALID,
                       "relive_options: `max_awake` must be below `max_actors`, which is %u",
                       options->max_actors);
    for (size_t i = 0; i < durables->kind_count; i++) {
        const relive_kind *kind = &durables->kinds[i].model.kind;
        if (kind->spawned && kind->sleep_after_ms)
            return rl_fail(error, RELIVE_INVALID,
                           "the kind " QUOTED " has `sleep_after_ms`, but it is `spawned`, and "
                           "nothing could wake it again",
                           kind->name);
    }
    return RELIVE_OK;
}

static relive_status open_roster(struct durables *durables, relive_error *error)
{
    static const struct sleep_hooks hooks = {.stir = stir, .rest = rest, .doze = doze, .end = end};
    for (size_t i = 0; i < durables->kind_count; i++) {
        struct durable_kind *kind = &durables->kinds[i];
        uint32_t idle_ms = kind->model.kind.sleep_after_ms;
        if (kind->model.kind.spawned ||
            !(idle_ms || kind->model.kind.finished_kept_ms || durables->system->options.max_awake))
            continue;
        relive_status status =
            durables->roster
                ? RELIVE_OK
                : rl_roster_open(durables->system, durables->kind_count, &durables->roster, error);
        if (status != RELIVE_OK)
            return status;
        rl_roster_set_idle_time(durables->roster, i, idle_ms);
        kind->actor_class.sleep_hooks = &hooks;
        kind->add = add;
    }
    return RELIVE_OK;
}

static void close_roster(struct durables *durables)
{
    rl_roster_close(durables->roster);
    durables->roster = NULL;
}

const struct service rl_sleep_service = {
    .check = check_options, .open = open_roster, .close = close_roster};
