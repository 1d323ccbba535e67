/* What an actor sends during a turn: tell, ask, forward and stop. */
#include "base/error.h"
#include "runtime/core/core.h"
#include "runtime/core/family.h"
#include "runtime/core/send.h"
#include "runtime/core/timers.h"
#include "runtime/core/watch.h"

/* A name is resolved only when the output leaves: waking an actor is an effect too. */
static relive_status keep_address(relive_turn *turn, relive_address to, char **name)
{
    *name = NULL;
    if (to.ref.id)
        return RELIVE_OK;
    if (!to.name)
        return rl_fail(&turn->error, RELIVE_MISUSE,
                       "the address is null: it has no reference or name");
    struct slice checked;
    relive_status status =
        rl_name_check(to.name, RELIVE_MAX_NAME_BYTES, "the actor's name", &checked, &turn->error);
    if (status != RELIVE_OK)
        return status;
    *name = rl_copy_text(turn->system->host.allocator, checked.data, checked.size);
    return *name ? RELIVE_OK : rl_no_memory(&turn->error);
}

/* Takes the envelope. */
OUT_OF_LINE static relive_status output_to(relive_turn *turn, relive_address to,
                                           struct envelope *envelope, release_fn *release)
{
    envelope->to = to.ref;
    relive_status status = keep_address(turn, to, &envelope->to_name);
    if (status == RELIVE_OK)
        rl_turn_output(turn, envelope, release);
    else
        rl_envelope_free(envelope);
    return status;
}

void rl_release_send(struct courier *courier, struct envelope *envelope)
{
    char *name = envelope->to_name;
    if (courier->status == RELIVE_OK) {
        rl_send_late(courier, (relive_address){envelope->to, name}, envelope);
    } else {
        if (envelope->asking)
            rl_answer_set_error(envelope->asking, RELIVE_NOT_STORED, courier->cause);
        rl_courier_answer(courier, envelope);
    }
    rl_release(courier->system->host.allocator, name);
}

static relive_status send_from(relive_turn *turn, relive_address to, struct envelope *envelope)
{
    envelope->origin = rl_cell_ref(turn->cell);
    if (!envelope->sender.id)
        envelope->sender = envelope->origin;
    if (turn->is_gated)
        return output_to(turn, to, envelope, rl_release_send);
    return rl_send_now(turn->courier, to, envelope, &turn->error);
}

FLATTENED relive_status relive_turn_tell(relive_turn *turn, relive_address to,
                                         const ProtobufCMessage *message,
                                         const relive_send_options *options)
{
    if (!rl_turn_is_live(turn))
        return RELIVE_MISUSE;
    struct sending sending = {
        .asked = false, .courier = turn->courier, .correlation = turn->trace.correlation};
    relive_status status =
        rl_sending_prepare(&sending, turn->system, message, options, &turn->error);
    return status == RELIVE_OK ? send_from(turn, to, sending.envelope) : status;
}

relive_status relive_turn_ask(relive_turn *turn, relive_address to, const ProtobufCMessage *message,
                              const relive_send_options *options, uint64_t tag)
{
    if (!rl_turn_is_live(turn))
        return RELIVE_MISUSE;
    struct sending sending = {.asked = true, .correlation = turn->trace.correlation};
    relive_status status =
        rl_sending_prepare(&sending, turn->system, message, options, &turn->error);
    if (status != RELIVE_OK)
        return status;

    struct asking *asking = sending.envelope->asking;
    asking->answer.tag = tag;
    status = rl_timers_add_ask(turn, asking, sending.timeout_ms);
    if (status != RELIVE_OK) {
        rl_envelope_free(sending.envelope);
        return status;
    }
    uint64_t timer_id = asking->actor.timer_id;
    status = send_from(turn, to, sending.envelope);
    if (status != RELIVE_OK)
        rl_timers_end_ask(turn->system, turn->cell, timer_id);
    return status;
}

/* Takes `content`, which may be NULL. */
static relive_status forward(relive_turn *turn, relive_address to, struct envelope *content)
{
    relive_status status =
        turn->envelope->kind == ENVELOPE_MAIL || turn->envelope->kind == ENVELOPE_TAKEN_TIMER
            ? keep_address(turn, to, &turn->forward_name)
            : rl_fail(&turn->error, RELIVE_MISUSE,
                      "an answer, a death notice or a dead letter cannot be forwarded");
    if (status != RELIVE_OK) {
        rl_envelope_free(content);
        return status;
    }
    turn->forward_ref = to.ref;
    turn->forward_content = content;
    turn->disposal = DISPOSAL_FORWARD;
    /* The message is lent until the turn ends. What is sent from here on keeps its place behind. */
    rl_queue_append(&turn->before_forward, &turn->outputs);
    for (relive_turn *each = turn; each; each = each->next_item)
        each->is_gated = true;
    return RELIVE_OK;
}

relive_status relive_forward(relive_turn *turn, relive_address to)
{
    relive_status status = rl_turn_check_disposable(turn, "relive_forward");
    if (status != RELIVE_OK)
        return status;
    if (turn->trace.correlation == rl_envelope_correlation(turn->envelope))
        return forward(turn, to, NULL);
    /* The turn has set another, for which its envelope has no room. */
    struct payload payload = rl_envelope_payload(turn->envelope);
    struct envelope *content =
        rl_envelope_create_correlated(turn->system, &payload, NULL, turn->trace.correlation, false);
    return content ? forward(turn, to, content) : rl_no_memory(&turn->error);
}

relive_status relive_forward_as(relive_turn *turn, relive_address to,
                                const ProtobufCMessage *message)
{
    relive_status status = rl_turn_check_disposable(turn, "relive_forward_as");
    if (status != RELIVE_OK)
        return status;
    struct sending sending = {.asked = false, .correlation = turn->trace.correlation};
    status = rl_sending_prepare(&sending, turn->system, message, NULL, &turn->error);
    return status == RELIVE_OK ? forward(turn, to, sending.envelope) : status;
}

/* Its turn is over, and cannot be told that the name could not be woken to be stopped. */
static void give_up_stop(struct courier *courier, struct envelope *envelope, const char *name,
                         const relive_error *why)
{
    rl_log(&courier->system->host, RELIVE_LOG_ERROR, why->status, name,
           QUOTED " was not stopped: %s", name, why->message);
    rl_count(courier, COUNT_SENT);
    rl_dead_letter(courier, envelope, why->status, why->message);
}

static void release_stop(struct courier *courier, struct envelope *envelope)
{
    char *name = envelope->to_name;
    relive_address to = {envelope->to, name};
    relive_error error;
    relive_status status = courier->status;
    if (status == RELIVE_OK)
        status = rl_address_pin(courier, to, &envelope->to, &error);
    if (status == RELIVE_OK) {
        relive_ref pinned = envelope->to;
        rl_stop_deliver(courier, envelope);
        rl_address_unpin(courier, pinned);
    } else if (courier->status == RELIVE_OK && status != RELIVE_STOPPED &&
               status != RELIVE_CLOSED) {
        give_up_stop(courier, envelope, name, &error);
    } else {
        rl_envelope_free(envelope);
    }
    rl_release(courier->system->host.allocator, name);
}

static bool is_self(const struct cell *cell, relive_address address)
{
    if (address.ref.id)
        return address.ref.id == rl_cell_ref(cell).id;
    return address.name && strcmp(address.name, cell->name) == 0;
}

relive_status relive_turn_stop(relive_turn *turn, relive_address actor, relive_stop_mode mode)
{
    if (!rl_turn_is_live(turn))
        return RELIVE_MISUSE;
    if (!rl_family_may_stop(turn->system, actor.ref))
        return rl_fail(&turn->error, RELIVE_MISUSE, "a guardian stops only with relive_shutdown");
    if (mode == RELIVE_STOP_NOW && !turn->is_gated && actor.ref.id == rl_cell_ref(turn->cell).id) {
        rl_family_stop_self(turn->courier, turn->cell);
        return RELIVE_OK;
    }
    struct envelope *stop;
    relive_ref found; /* only to report a bad address now: it may be asleep in a moment */
    relive_status status =
        turn->is_gated ? RELIVE_OK : rl_address_resolve(turn->courier, actor, &found, &turn->error);
    if (status == RELIVE_OK)
        status = rl_stop_prepare(turn->system, mode, &stop, &turn->error);
    if (status != RELIVE_OK)
        return status == RELIVE_STOPPED ? RELIVE_OK : status;
    if (mode == RELIVE_STOP_NOW && turn->cell->actor_class->extension && is_self(turn->cell, actor))
        turn->cell->awaits_own_stop = true;
    return output_to(turn, actor, stop, release_stop);
}

relive_status relive_stop_children(relive_turn *turn)
{
    if (!rl_turn_is_live(turn))
        return RELIVE_MISUSE;
    struct cell *cell = turn->cell;
    struct envelope_queue stops = {0};
    relive_status status = RELIVE_OK;
    rl_family_lock(&turn->system->cells, cell);
    for (struct cell *child = cell->first_child; child && status == RELIVE_OK;
         child = child->next_sibling) {
        struct envelope *stop;
        status = rl_stop_prepare(turn->system, RELIVE_STOP_NOW, &stop, &turn->error);
        if (status == RELIVE_OK) {
            stop->to = rl_cell_ref(child);
            rl_queue_push(&stops, stop);
        }
    }
    rl_family_unlock(&turn->system->cells, cell);

    for (struct envelope *stop; (stop = rl_queue_pop(&stops));) {
        if (cell->phase == PHASE_RESTARTING)
            rl_watch_cancel(turn->system, cell, stop->to);
        rl_turn_output(turn, stop, release_stop);
    }
    return status;
}
