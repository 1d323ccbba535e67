/* Mailboxes and orders. */
#include "runtime/core/mailbox.h"

#include "base/error.h"
#include "runtime/core/core.h"
#include "runtime/core/failure.h"

/* For an actor whose mailbox is closed; under its lock, or in its own turn. */
static relive_status explain_stop(relive_system *system, const struct cell *cell, bool in_own_turn,
                                  relive_error *error)
{
    if (atomic_load(&system->state) == SYSTEM_STOPPING)
        return rl_system_check_open(system, error);
    /* The path of any other actor runs through parents that may be gone. */
    if (!cell || !cell->actor_class || (!in_own_turn && !cell->actor_class->lingers))
        return rl_fail(error, RELIVE_STOPPED, "the actor has stopped, or the reference is stale");
    struct label label = rl_cell_label(cell);
    const relive_failure *failure = cell->failure ? &cell->failure->seen : NULL;
    if (!failure)
        return rl_fail(error, RELIVE_STOPPED, "%s has stopped", label.text);
    if (failure->status != RELIVE_FAILED)
        return rl_fail(error, failure->status, "%s", failure->text);
    return rl_fail(error, RELIVE_STOPPED, "%s was stopped after a failure: %s", label.text,
                   failure->text);
}

static relive_status check_room(relive_system *system, const struct cell *cell,
                                const struct envelope *envelope, relive_error *error)
{
    if (cell->closed)
        return explain_stop(system, cell, false, error);
    uint32_t capacity = cell->actor_class->mailbox_capacity;
    if (cell->mail_count < capacity || !rl_envelope_is_bounded(envelope))
        return RELIVE_OK;
    if (!error)
        return RELIVE_OVERLOADED;
    struct label label = rl_cell_label(cell);
    return rl_fail(error, RELIVE_OVERLOADED, "the mailbox of %s is full, with %u messages",
                   label.text, capacity);
}

relive_status rl_mailbox_offer(struct courier *courier, struct envelope *envelope,
                               relive_error *error)
{
    relive_system *system = courier->system;
    struct cell *cell = rl_cell_lock(&system->cells, envelope->to);
    if (!cell)
        return explain_stop(system, NULL, false, error);
    relive_status status = check_room(system, cell, envelope, error);
    bool wakes = false;
    if (status == RELIVE_OK) {
        cell->mail_count += rl_envelope_is_bounded(envelope);
        rl_queue_push(&cell->mail, envelope);
        wakes = !cell->scheduled;
        cell->scheduled = true;
    }
    pthread_mutex_unlock(&cell->lock);
    if (wakes) {
        cell->woken_by = envelope;
        rl_schedule(system, courier->worker, cell);
    }
    return status;
}

void rl_order_locked(struct courier *courier, struct cell *cell, enum order order)
{
    cell->orders |= (uint8_t)order;
    if (!cell->scheduled) {
        cell->scheduled = true;
        rl_schedule(courier->system, courier->worker, cell);
    }
}

void rl_order_by_ref(struct courier *courier, relive_ref actor, enum order order)
{
    struct cell *cell = rl_cell_lock(&courier->system->cells, actor);
    if (cell) {
        rl_order_locked(courier, cell, order);
        pthread_mutex_unlock(&cell->lock);
    }
}

struct envelope *rl_mailbox_pop_locked(struct cell *cell)
{
    struct envelope *envelope = rl_queue_pop(&cell->mail);
    if (envelope)
        cell->mail_count -= rl_envelope_is_bounded(envelope);
    return envelope;
}

void rl_mailbox_put_back(struct cell *cell, struct envelope_queue *envelopes)
{
    uint32_t count = 0;
    for (const struct envelope *each = envelopes->first; each; each = each->next)
        count += rl_envelope_is_bounded(each);
    pthread_mutex_lock(&cell->lock);
    rl_queue_append(envelopes, &cell->mail);
    rl_queue_append(&cell->mail, envelopes);
    cell->mail_count += count;
    pthread_mutex_unlock(&cell->lock);
}

static struct envelope_queue take_all(struct cell *cell, bool close)
{
    struct envelope_queue all = {0};
    pthread_mutex_lock(&cell->lock);
    rl_queue_append(&all, &cell->mail);
    cell->mail_count = 0;
    cell->closed = close;
    pthread_mutex_unlock(&cell->lock);
    return all;
}

void rl_mailbox_turn_away(struct courier *courier, struct cell *cell, const relive_error *why)
{
    struct envelope_queue all = take_all(cell, false), kept = {0};
    for (struct envelope *envelope; (envelope = rl_queue_pop(&all));) {
        if (rl_envelope_is_bounded(envelope))
            rl_dead_letter(courier, envelope, why->status, why->message);
        else
            rl_queue_push(&kept, envelope);
    }
    rl_mailbox_put_back(cell, &kept);
}

void rl_mailbox_close(struct courier *courier, struct cell *cell)
{
    struct envelope_queue all = take_all(cell, true);
    if (!all.first)
        return;
    relive_error why;
    relive_status status = explain_stop(courier->system, cell, true, &why);
    for (struct envelope *envelope; (envelope = rl_queue_pop(&all));) {
        switch (envelope->kind) {
        case ENVELOPE_ANSWER:
            rl_dead_answer(courier, envelope, status, why.message);
            break;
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
