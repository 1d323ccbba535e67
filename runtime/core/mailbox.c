/* Mailboxes and orders. */
#include "runtime/core/mailbox.h"

#include "base/error.h"
#include "runtime/core/core.h"
#include "runtime/core/failure.h"
#include "runtime/core/overflow.h"

/* For an actor whose mailbox is closed; under its lock, or in its own turn. */
OUT_OF_LINE static relive_status explain_stop(relive_system *system, const struct cell *cell,
                                              bool in_own_turn, relive_error *error)
{
    if (atomic_load(&system->state) == SYSTEM_STOPPING)
        return rl_system_check_open(system, error);
    /* The path of any other actor runs through parents that may be gone. */
    if (!cell || !cell->actor_class || (!in_own_turn && !cell->actor_class->lingers))
        return rl_fail(error, RELIVE_STOPPED, "the actor has stopped, or the reference is stale");
    struct label label = rl_cell_label(cell);
    if (cell->has_moved)
        return rl_fail(error, RELIVE_STOPPED, "%s has left this node; send to it by name",
                       label.text);
    const relive_failure *failure = cell->failure ? &cell->failure->seen : NULL;
    if (!failure)
        return rl_fail(error, RELIVE_STOPPED, "%s has stopped", label.text);
    if (failure->status != RELIVE_FAILED)
        return rl_fail(error, failure->status, "%s", failure->text);
    return rl_fail(error, RELIVE_STOPPED, "%s was stopped after a failure: %s", label.text,
                   failure->text);
}

/* Decides whether the message is timed, and for how many it stands. */
static void stamp(struct courier *courier, struct cell *cell, struct envelope *envelope)
{
    const struct actor_class *actor_class = cell->actor_class;
    uint64_t service_ns = rl_pace_of(cell);
    envelope->weight = 1;
    bool has_plenty = (service_ns && service_ns < QUICK_NS) || cell->mail_count >= DEEP_MAILBOX;
    if (has_plenty && !actor_class->mailbox.time_to_live_ns &&
        !actor_class->mailbox.target_wait_ns && !actor_class->stage_hooks) {
        if (!HAS_METRICS || cell->until_sample-- != 0) {
            envelope->queued_at = 0;
            return;
        }
        bool is_instant = service_ns && service_ns < INSTANT_NS;
        envelope->weight = is_instant ? INSTANT_SAMPLE_EVERY : SAMPLE_EVERY;
        cell->until_sample = envelope->weight - 1;
    }
    envelope->queued_at = rl_monotonic_ns(&courier->system->host);
}

void rl_mailbox_count_in(struct courier *courier, struct cell *cell,
                         const struct envelope *envelope)
{
    cell->mail_count++;
    cell->mail_bytes += envelope->size;
    rl_meter_add(cell->actor_class->meter, courier->shard, TICK_QUEUED, 1);
}

void rl_mailbox_count_out(struct courier *courier, struct cell *cell,
                          const struct envelope *envelope)
{
    cell->mail_count--;
    cell->mail_bytes -= envelope->size;
    rl_meter_add(cell->actor_class->meter, courier->shard, TICK_DEQUEUED, 1);
}

void rl_mailbox_push_and_unlock(struct courier *courier, struct cell *cell,
                                struct envelope *envelope)
{
    if (rl_envelope_is_bounded(envelope)) {
        rl_mailbox_count_in(courier, cell, envelope);
        stamp(courier, cell, envelope);
    } else {
        envelope->queued_at = 0;
    }
    rl_queue_push(&cell->mail, envelope);
    bool wakes = !cell->scheduled;
    cell->scheduled = true;
    rl_unlock(&cell->lock);
    if (wakes) {
        cell->woken_by = envelope;
        /* A broadcast can go on to wait for room, which the actor must not wait behind. */
        if (envelope == courier->keeps_for && !courier->kept && !courier->is_broadcasting)
            courier->kept = cell;
        else
            rl_schedule_by(courier, cell);
    }
}

/* Workers that flood one mailbox are slower together than one is alone, because its memory moves
 * between their caches with every message. So one that finds another there steps back a moment. */
static struct cell *lock_receiver(struct courier *courier, relive_ref actor)
{
    enum {
        FLOOD_SENDS = 256,
        STEP_BACK_NS = 200000
    };
    const relive_system *system = courier->system;
    courier->repeated_sends =
        actor.id == courier->last_receiver.id ? courier->repeated_sends + 1 : 0;
    courier->last_receiver = actor;
    struct cell *cell = courier->worker && courier->repeated_sends > FLOOD_SENDS
                            ? rl_cell_at(&system->cells, actor)
                            : NULL;
    if (cell && rl_try_lock(&cell->lock))
        return rl_cell_check(cell, actor);
    if (cell) {
        struct latch never = {0};
        rl_wait(&system->host, &never, rl_monotonic_ns(&system->host) + STEP_BACK_NS);
    }
    return rl_cell_lock(&system->cells, actor);
}

/* The receiver's cell, locked; or NULL, with the reason. */
static struct cell *lock_open(struct courier *courier, relive_ref actor, relive_status *status,
                              relive_error *error)
{
    relive_system *system = courier->system;
    struct cell *cell = lock_receiver(courier, actor);
    if (cell && !cell->closed)
        return cell;
    *status = explain_stop(system, cell, false, error);
    if (cell)
        rl_unlock(&cell->lock);
    return NULL;
}

relive_status rl_mailbox_offer(struct courier *courier, struct envelope *envelope,
                               relive_error *error)
{
    relive_status status = RELIVE_END;
    for (struct cell *cell;
         status == RELIVE_END && (cell = lock_open(courier, envelope->to, &status, error));) {
        if (cell->actor_class->routing)
            return cell->actor_class->routing->offer(courier, cell, envelope, error);
        if (cell->has_moved && envelope->kind == ENVELOPE_MAIL) {
            status = explain_stop(courier->system, cell, false, error);
            rl_unlock(&cell->lock);
            return status;
        }
        if (!rl_envelope_is_bounded(envelope) || rl_mailbox_fits(cell, envelope)) {
            rl_mailbox_push_and_unlock(courier, cell, envelope);
            return RELIVE_OK;
        }
        status = rl_overflow(courier, cell, envelope, error);
    }
    return status;
}

relive_status rl_mailbox_check_open(struct courier *courier, relive_ref actor, relive_error *error)
{
    relive_status status = RELIVE_OK;
    struct cell *cell = lock_open(courier, actor, &status, error);
    if (cell)
        rl_unlock(&cell->lock);
    return status;
}

void rl_mailbox_foresee(relive_system *system, struct envelope *envelope)
{
    if (envelope->kind != ENVELOPE_MAIL || envelope->key_slot)
        return;
    struct cell *cell = rl_cell_lock(&system->cells, envelope->to);
    if (cell && !cell->closed && cell->actor_class->routing)
        cell->actor_class->routing->foresee(cell, envelope);
    else if (cell)
        rl_unlock(&cell->lock);
}

relive_status rl_mailbox_force(struct courier *courier, struct envelope *envelope,
                               relive_error *error)
{
    relive_status status = RELIVE_OK;
    struct cell *cell = lock_open(courier, envelope->to, &status, error);
    if (cell)
        rl_mailbox_push_and_unlock(courier, cell, envelope);
    return status;
}

void rl_order_locked(struct courier *courier, struct cell *cell, enum order order)
{
    cell->orders |= (uint8_t)order;
    if (!cell->scheduled) {
        cell->scheduled = true;
        rl_schedule(courier->worker, cell);
    }
}

void rl_order_by_ref(struct courier *courier, relive_ref actor, enum order order)
{
    struct cell *cell = rl_cell_lock(&courier->system->cells, actor);
    if (cell) {
        rl_order_locked(courier, cell, order);
        rl_unlock(&cell->lock);
    }
}

struct envelope *rl_mailbox_pop_locked(struct courier *courier, struct cell *cell)
{
    struct envelope *envelope = rl_queue_pop(&cell->mail);
    rl_prefetch_along(envelope, cell->mail.first);
    if (envelope && rl_envelope_is_bounded(envelope))
        rl_mailbox_count_out(courier, cell, envelope);
    return envelope;
}

void rl_mailbox_unlock_after_taking(relive_system *system, struct cell *cell)
{
    bool releases = cell->has_held_senders && rl_mailbox_has_drained(cell);
    if (releases)
        cell->has_held_senders = false;
    rl_unlock(&cell->lock);
    if (releases)
        rl_holds_release(system, rl_cell_ref(cell));
}

OUT_OF_LINE void rl_mailbox_put_back(struct courier *courier, struct cell *cell,
                                     struct envelope_queue *envelopes)
{
    rl_lock(&cell->lock);
    for (const struct envelope *each = envelopes->first; each; each = each->next)
        if (rl_envelope_is_bounded(each))
            rl_mailbox_count_in(courier, cell, each);
    rl_queue_append(envelopes, &cell->mail);
    rl_queue_append(&cell->mail, envelopes);
    rl_unlock(&cell->lock);
}

static struct envelope_queue take_all(struct courier *courier, struct cell *cell, bool close)
{
    struct envelope_queue all = {0};
    rl_lock(&cell->lock);
    rl_queue_append(&all, &cell->mail);
    rl_meter_add(cell->actor_class->meter, courier->shard, TICK_DEQUEUED, cell->mail_count);
    cell->mail_count = 0;
    cell->mail_bytes = 0;
    cell->closed = close;
    /* A closed cell's name can be recreated at once, and later deliveries go to the new actor. */
    for (const struct envelope *each = close ? all.first : NULL; each; each = each->next)
        if (each->kind == ENVELOPE_DELIVERY)
            cell->actor_class->extension->doom(cell, each);
    rl_mailbox_unlock_after_taking(courier->system, cell);
    return all;
}

void rl_mailbox_turn_away(struct courier *courier, struct cell *cell, const relive_error *why)
{
    struct envelope_queue all = take_all(courier, cell, false), kept = {0};
    for (struct envelope *envelope; (envelope = rl_queue_pop(&all));) {
        if (rl_envelope_is_bounded(envelope))
            rl_dead_letter(courier, envelope, why->status, why->message);
        else
            rl_queue_push(&kept, envelope);
    }
    rl_mailbox_put_back(courier, cell, &kept);
}

void rl_mailbox_close(struct courier *courier, struct cell *cell)
{
    struct envelope_queue all = take_all(courier, cell, true);
    if (!all.first)
        return;
    relive_error why;
    rl_lock(&cell->lock);
    relive_status status =
        cell->has_moved ? rl_fail(&why, RELIVE_NOT_STORED,
                                  "%s left this node before it got to the message; try again",
                                  rl_cell_label(cell).text)
                        : explain_stop(courier->system, cell, true, &why);
    rl_unlock(&cell->lock);
    for (struct envelope *envelope; (envelope = rl_queue_pop(&all));) {
        switch (envelope->kind) {
        case ENVELOPE_ANSWER:
            rl_dead_answer(courier, envelope, status, why.message);
            break;
        case ENVELOPE_DELIVERY: {
            struct courier refusing = rl_courier(courier->system);
            refusing.status = status;
            refusing.cause = why.message;
            envelope->release(&refusing, envelope);
            break;
        }
        case ENVELOPE_TIMER: /* cancelled by the stop, as the watches are */
        case ENVELOPE_NOTICE:
        case ENVELOPE_POISON:
        case ENVELOPE_KILL:
        case ENVELOPE_CHORE:
            rl_envelope_free(envelope);
            break;
        default:
            rl_dead_letter(courier, envelope, status, why.message);
        }
    }
}
