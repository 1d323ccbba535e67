/* The collector: sorting mail into the queue, and waking performers when a batch is due. */
#include "base/error.h"
#include "runtime/core/core.h"
#include "runtime/core/family.h"
#include "runtime/core/handling.h"
#include "runtime/core/lifecycle.h"
#include "runtime/core/mailbox.h"
#include "runtime/core/overflow.h"
#include "runtime/core/timers.h"
#include "runtime/stages/stage.h"

bool rl_stage_is_draining_locked(relive_system *system, const struct stage *stage)
{
    return stage->is_finishing || atomic_load(&system->state) != SYSTEM_OPEN;
}

bool rl_stage_is_due_locked(relive_system *system, const struct cell *collector, int64_t now)
{
    struct stage *stage = rl_stage_of(collector);
    struct backlog *backlog = &stage->backlog;
    bool waits = stage->max_age_ns && !rl_stage_is_draining_locked(system, stage);
    rl_backlog_ripen(backlog, waits ? now - stage->max_age_ns : DEADLINE_NEVER);
    /* A full queue lets in nothing that could fill a batch, and those it holds send nothing. */
    if (!rl_backlog_is_due(backlog) && (stage->was_full || collector->has_held_senders ||
                                        collector->mail_count >= rl_mailbox_bound(collector)))
        rl_backlog_ripen(backlog, rl_backlog_young_since(backlog));
    return rl_backlog_is_due(backlog);
}

struct envelope *rl_stage_take_oldest_locked(struct courier *courier, struct cell *collector)
{
    struct envelope *envelope = rl_backlog_take_oldest(&rl_stage_of(collector)->backlog);
    rl_mailbox_count_out(courier, collector, envelope);
    return envelope;
}

/* The count alone does not show a queue that is full in bytes. Busy performers see this when they
 * next pull. */
static void note_full_locked(struct courier *courier, struct cell *cell)
{
    struct stage *stage = rl_stage_of(cell);
    if (!stage)
        return;
    stage->was_full = true;
    if (stage->idle.first)
        rl_order_locked(courier, cell, ORDER_LOOK);
}

static struct envelope *evict_locked(struct courier *courier, struct cell *cell, int64_t now)
{
    const struct stage *stage = rl_stage_of(cell);
    const struct envelope *oldest = stage ? rl_backlog_oldest(&stage->backlog) : NULL;
    bool goes = oldest && (cell->actor_class->mailbox.when_full == RELIVE_DROP_OLDEST ||
                           rl_has_expired(cell->actor_class, oldest, now));
    return goes ? rl_stage_take_oldest_locked(courier, cell) : NULL;
}

/* ---- Waking performers ---- */

/* It cannot fail, since the start has made the alarm. */
static void set_alarm(relive_turn *turn, int64_t deadline)
{
    rl_stage_of(turn->cell)->alarm_at = deadline;
    rl_timers_set_alarm(turn, deadline);
}

/* All of the idle are woken, because any one of them may be held, or be about to restart. */
static void review_and_unlock(relive_turn *turn)
{
    struct cell *cell = turn->cell;
    struct stage *stage = rl_stage_of(cell);
    struct envelope_queue tokens = {0};
    int64_t since = DEADLINE_NEVER;
    if (stage->idle.first) {
        if (rl_stage_is_due_locked(turn->system, cell, rl_monotonic_ns(&turn->system->host)))
            rl_queue_append(&tokens, &stage->idle);
        else
            since = rl_backlog_young_since(&stage->backlog);
    }
    rl_mailbox_unlock_after_taking(turn->system, cell);

    for (struct envelope *token; (token = rl_queue_pop(&tokens));)
        if (!rl_mailbox_post(turn->courier, token))
            rl_envelope_free(token);
    if (since != DEADLINE_NEVER && since + stage->max_age_ns < stage->alarm_at)
        set_alarm(turn, since + stage->max_age_ns);
}

static void give_up(relive_turn *turn)
{
    struct stage *stage = rl_stage_of(turn->cell);
    /* Its supervisor has resumed it, which brings no performer back. */
    if (stage->has_given_up) {
        rl_family_stop(turn->courier, rl_cell_ref(turn->cell));
        return;
    }
    stage->has_given_up = true;
    rl_turn_begin(turn, NULL);
    relive_fail(turn, RELIVE_CAUSE_DEATH_PACT, "all of the stage's performers have stopped");
    rl_lifecycle_end_turn(turn);
}

static bool is_empty_locked(const struct stage *stage)
{
    return !stage->backlog.count && !stage->batches_out;
}

static void look(relive_turn *turn)
{
    struct cell *cell = turn->cell;
    struct stage *stage = rl_stage_of(cell);
    /* First, so that a shutdown either finds the alarm or is seen below. */
    set_alarm(turn, DEADLINE_NEVER);
    rl_lock(&cell->lock);
    if (stage->is_finishing && is_empty_locked(stage)) {
        stage->is_finishing = false;
        cell->hold_count--;
    }
    bool has_performers = stage->living != 0;
    review_and_unlock(turn);
    if (!has_performers)
        give_up(turn);
}

/* ---- Mail ---- */

static bool is_sound(const void *bytes, size_t size)
{
    return size <= RELIVE_MAX_NAME_BYTES && (bytes || !size);
}

/* What the traits point at lasts until the turn's arena is reset. */
static relive_status describe(relive_turn *turn, const struct envelope *envelope,
                              relive_traits *traits, relive_error *error)
{
    relive_describe_fn *callback = rl_stage_of(turn->cell)->describe;
    memset(traits, 0, offsetof(relive_traits, room));
    if (!callback)
        return RELIVE_OK;
    const relive_message *message = rl_envelope_lend(envelope, &turn->message, &turn->arena);
    relive_status status = callback(turn->cell->argument, message, traits);
    /* Else a message that could not be decoded would pass for one of another type. */
    if (status == RELIVE_NO_MEMORY || turn->message.decode_failure == RELIVE_NO_MEMORY)
        return rl_no_memory(error);
    if (status != RELIVE_OK)
        return rl_fail(error, RELIVE_INVALID,
                       "%s does not take this " QUOTED ": `describe` returned '%s'",
                       rl_cell_label(turn->cell).text, envelope->type, relive_status_name(status));
    if (!is_sound(traits->key, traits->key_size) || !is_sound(traits->group, traits->group_size))
        return rl_fail(error, RELIVE_INVALID,
                       "%s: `describe` gave this " QUOTED
                       " a key or group of more than %zu bytes, or a size without bytes",
                       rl_cell_label(turn->cell).text, envelope->type, RELIVE_MAX_NAME_BYTES);
    return RELIVE_OK;
}

static void collect(relive_turn *turn, struct envelope *envelope)
{
    struct cell *cell = turn->cell;
    relive_traits traits;
    relive_error error;
    relive_status status = describe(turn, envelope, &traits, &error);
    rl_lock(&cell->lock);
    if (status == RELIVE_OK && !rl_backlog_add(&rl_stage_of(cell)->backlog, envelope, &traits))
        status = rl_no_memory(&error);
    if (status != RELIVE_OK)
        rl_mailbox_count_out(turn->courier, cell, envelope);
    review_and_unlock(turn);
    if (turn->arena.used)
        rl_arena_reset(&turn->arena);
    if (status != RELIVE_OK) {
        rl_dead_letter(turn->courier, envelope, status, error.message);
        rl_courier_flush(turn->courier);
    }
}

/* A stop or a kill comes after the mail before it, so the collector holds itself until then. */
static void put_off_and_unlock(relive_turn *turn, struct envelope *envelope)
{
    struct envelope_queue one = {0};
    rl_stage_of(turn->cell)->is_finishing = true;
    turn->cell->hold_count++;
    review_and_unlock(turn);
    rl_queue_push(&one, envelope);
    rl_mailbox_put_back(turn->courier, turn->cell, &one);
}

static enum pace handle(struct worker *worker, struct envelope *envelope, uint32_t *turns_left)
{
    relive_turn *turn = &worker->turn;
    struct cell *cell = turn->cell;
    if (envelope->kind == ENVELOPE_MAIL) {
        collect(turn, envelope);
        return PACE_DONE;
    }
    rl_lock(&cell->lock);
    bool ends = envelope->kind == ENVELOPE_POISON || envelope->kind == ENVELOPE_KILL;
    if (ends && !is_empty_locked(rl_stage_of(cell))) {
        put_off_and_unlock(turn, envelope);
        return PACE_DONE;
    }
    if (rl_envelope_is_bounded(envelope))
        rl_mailbox_count_out(turn->courier, cell, envelope);
    rl_mailbox_unlock_after_taking(turn->system, cell);
    return rl_handle(worker, envelope, turns_left);
}

/* ---- Its life ---- */

relive_status rl_collector_start(relive_turn *turn, void *state)
{
    (void)state;
    struct stage *stage = rl_stage_of(turn->cell);
    stage->has_given_up = false;
    stage->alarm_at = DEADLINE_NEVER;
    relive_status status =
        rl_timers_set_alarm(turn, DEADLINE_NEVER) ? RELIVE_OK : rl_no_memory(&turn->error);
    for (uint32_t number = 1; status == RELIVE_OK && number <= stage->performers; number++)
        status = rl_performer_spawn(turn, number);
    return status;
}

/* The queue goes back into the mailbox, where it still counts, to share the fate of other mail. */
void rl_collector_ending(struct courier *courier, struct cell *cell)
{
    struct stage *stage = rl_stage_of(cell);
    struct envelope_queue left = {0};
    rl_lock(&cell->lock);
    while (stage->backlog.count)
        rl_queue_push(&left, rl_backlog_take_oldest(&stage->backlog));
    rl_queue_append(&left, &cell->mail);
    rl_queue_append(&cell->mail, &left);
    cell->durable = NULL;
    rl_unlock(&cell->lock);
    rl_backlog_free(&stage->backlog);
    rl_release(courier->system->host.allocator, stage);
}

const struct stage_hooks rl_collector_hooks = {.is_collector = true,
                                               .handle = handle,
                                               .look = look,
                                               .note_full_locked = note_full_locked,
                                               .evict_locked = evict_locked};
