/* A message's way to a mailbox: encoding it, finding or waking its receiver, and offering it. */
#include "runtime/core/send.h"

#include "base/error.h"
#include "base/options.h"
#include "runtime/core/core.h"
#include "runtime/core/family.h"
#include "runtime/core/mailbox.h"

enum {
    DEFAULT_TIMEOUT_MS = 30000
};

relive_status rl_sending_prepare(struct sending *sending, relive_system *system,
                                 const ProtobufCMessage *message,
                                 const relive_send_options *options, relive_error *error)
{
    relive_send_options ours = {0};
    relive_status status = RELIVE_OK;
    struct slice id, key = {0}, checked;
    if (options)
        status = rl_options_read(&ours, sizeof ours, options, "relive_send_options", error);
    if (status == RELIVE_OK && ours.id)
        status = rl_name_check(ours.id, RELIVE_MAX_ID_BYTES, "the command id", &id, error);
    if (status == RELIVE_OK && ours.key)
        status = rl_name_check(ours.key, RELIVE_MAX_ID_BYTES, "the key", &key, error);
    if (status == RELIVE_OK && ours.correlation)
        status = rl_name_check(ours.correlation, RELIVE_MAX_ID_BYTES, "the correlation", &checked,
                               error);
    struct payload payload;
    if (status == RELIVE_OK)
        status = rl_payload_check(&payload, message, RELIVE_MAX_PAYLOAD_BYTES,
                                  system->host.allocator, error);
    if (status != RELIVE_OK)
        return status;

    const char *correlation = ours.correlation ? ours.correlation : sending->correlation;
    sending->envelope =
        sending->courier
            ? rl_envelope_take(sending->courier, &payload, ours.id, correlation, sending->asked)
            : rl_envelope_create_correlated(system, &payload, ours.id, correlation, sending->asked);
    if (!sending->envelope)
        return rl_no_memory(error);
    sending->envelope->sender = ours.sender;
    if (ours.key)
        sending->envelope->key_slot = rl_key_slot(key);
    sending->timeout_ms = ours.timeout_ms ? ours.timeout_ms : DEFAULT_TIMEOUT_MS;
    sending->runs_here = ours.run_here;
    return RELIVE_OK;
}

static relive_status resolve(struct directory *directory, relive_address address, relive_ref *actor,
                             struct cell **woken, relive_error *error)
{
    *actor = address.ref;
    if (address.ref.id)
        return RELIVE_OK;
    if (!address.name)
        return rl_fail(error, RELIVE_MISUSE, "the address is null: it has no reference or name");
    if (!directory)
        return rl_fail(error, RELIVE_INVALID, "cannot wake " QUOTED ": this system has no store",
                       address.name);
    return directory->wake(directory, address.name, actor, woken, error);
}

relive_status rl_address_resolve(struct courier *courier, relive_address address, relive_ref *actor,
                                 relive_error *error)
{
    struct cell *woken = NULL;
    relive_status status = resolve(courier->system->directory, address, actor, &woken, error);
    if (woken)
        rl_schedule(courier->worker, woken);
    return status;
}

/* For an actor that was found closed: whether it fell asleep after its name was looked up. One that
 * was stopped keeps its name. */
static bool has_lost_name(relive_system *system, relive_address address, relive_ref actor)
{
    return !address.ref.id && address.name && actor.id &&
           rl_name_find(&system->names, NULL, rl_slice_of(address.name)).id != actor.id;
}

relive_status rl_address_pin(struct courier *courier, relive_address address, relive_ref *actor,
                             relive_error *error)
{
    for (;;) {
        relive_status status = rl_address_resolve(courier, address, actor, error);
        if (status != RELIVE_OK)
            return status;
        struct cell *cell = rl_cell_lock(&courier->system->cells, *actor);
        bool is_open = cell && !cell->closed;
        if (cell) {
            cell->pins += is_open;
            rl_unlock(&cell->lock);
        }
        if (is_open || !has_lost_name(courier->system, address, *actor))
            return RELIVE_OK;
    }
}

void rl_address_unpin(struct courier *courier, relive_ref actor)
{
    struct cell *cell = rl_cell_lock(&courier->system->cells, actor);
    if (!cell)
        return;
    if (!cell->closed && --cell->pins == 0 && cell->actor_class->sleep_hooks)
        rl_order_locked(courier, cell, ORDER_LOOK);
    rl_unlock(&cell->lock);
}

static relive_status offer(struct courier *courier, relive_address to, struct envelope *envelope,
                           relive_error *error)
{
    struct cell *woken = NULL;
    relive_status status = resolve(courier->system->directory, to, &envelope->to, &woken, error);
    /* Others can fill its mailbox first, and nobody may be held for an actor that cannot run. */
    if (woken && woken->actor_class->mailbox.when_full != RELIVE_REFUSE) {
        rl_schedule(courier->worker, woken);
        woken = NULL;
    }
    if (status == RELIVE_OK)
        status = rl_mailbox_offer(courier, envelope, error);
    /* Only now, so that it starts and handles its first message in one go. */
    if (woken)
        rl_schedule_by(courier, woken);
    return status;
}

OUT_OF_LINE relive_status rl_send_uncounted(struct courier *courier, relive_address to,
                                            struct envelope *envelope, relive_error *error)
{
    relive_status status;
    do
        status = offer(courier, to, envelope, error);
    while (status == RELIVE_STOPPED && has_lost_name(courier->system, to, envelope->to));
    return status;
}

static relive_status send_anywhere(struct courier *courier, relive_address to,
                                   struct envelope *envelope, relive_error *error)
{
    if (to.ref.id) {
        envelope->to = to.ref;
        return rl_mailbox_offer(courier, envelope, error);
    }
    struct switchboard *switchboard = courier->system->switchboard;
    if (switchboard && to.name)
        return switchboard->send(switchboard, courier, to.name, envelope, error);
    return rl_send_uncounted(courier, to, envelope, error);
}

relive_status rl_send_now(struct courier *courier, relive_address to, struct envelope *envelope,
                          relive_error *error)
{
    rl_count(courier, COUNT_SENT);
    relive_status status = send_anywhere(courier, to, envelope, error);
    if (status == RELIVE_OK)
        return RELIVE_OK;
    if (status == RELIVE_STOPPED)
        rl_dead_letter_publish(courier, envelope, status,
                               error ? error->message : "the actor has stopped");
    else
        rl_count(courier, COUNT_REFUSED);
    rl_envelope_free(envelope);
    return status;
}

void rl_send_late(struct courier *courier, relive_address to, struct envelope *envelope)
{
    relive_error error;
    rl_count(courier, COUNT_SENT);
    relive_status status = send_anywhere(courier, to, envelope, &error);
    if (status == RELIVE_OK)
        return;
    if (envelope->asking)
        envelope->asking->answer.retry_after_ms = error.retry_after_ms;
    rl_dead_letter(courier, envelope, status, error.message);
}

relive_status rl_stop_prepare(relive_system *system, relive_stop_mode mode,
                              struct envelope **envelope, relive_error *error)
{
    if (mode != RELIVE_STOP_NOW && mode != RELIVE_STOP_AFTER_MAIL && mode != RELIVE_KILL)
        return rl_fail(error, RELIVE_INVALID, "%d is no relive_stop_mode", (int)mode);
    *envelope = rl_envelope_create_signal(
        system, mode == RELIVE_KILL ? ENVELOPE_KILL : ENVELOPE_POISON, "relive.Stop", false);
    if (!*envelope)
        return rl_no_memory(error);
    (*envelope)->reason = mode == RELIVE_STOP_NOW ? RELIVE_STOPPED : RELIVE_OK;
    return RELIVE_OK;
}

void rl_stop_deliver(struct courier *courier, struct envelope *envelope)
{
    bool goes_first = envelope->reason == RELIVE_STOPPED;
    if (goes_first)
        rl_family_stop(courier, envelope->to);
    if (goes_first || !rl_family_may_stop(courier->system, envelope->to) ||
        !rl_mailbox_post(courier, envelope))
        rl_envelope_free(envelope);
}
