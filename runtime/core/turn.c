/* A turn while its callback runs: its beginning, its verdict and its reply. */
#include "runtime/core/turn.h"

#include "base/error.h"
#include "runtime/core/core.h"

void rl_turn_init(relive_turn *turn, struct courier *courier)
{
    const struct allocator *allocator = courier->system->host.allocator;
    turn->system = courier->system;
    turn->courier = courier;
    turn->arena = rl_arena(allocator);
    turn->draft = rl_draft(allocator);
}

void rl_turn_free(relive_turn *turn)
{
    rl_arena_free(&turn->arena);
    rl_draft_free(&turn->draft);
}

bool rl_turn_is_live(const relive_turn *turn)
{
    return turn &&
           pthread_equal(atomic_load_explicit(&turn->thread, memory_order_relaxed),
                         pthread_self()) &&
           turn->is_open && turn->cell;
}

static const relive_message *lend(relive_turn *turn, const struct envelope *envelope)
{
    static const struct envelope answer = {
        .type = RELIVE_ANSWER, .type_size = sizeof RELIVE_ANSWER - 1, .encoding = RELIVE_BYTES};
    static const struct envelope letter = {.type = RELIVE_DEAD_LETTER,
                                           .type_size = sizeof RELIVE_DEAD_LETTER - 1,
                                           .encoding = RELIVE_BYTES};
    if (envelope->kind == ENVELOPE_TAKEN_ANSWER) {
        envelope = &answer;
    } else if (envelope->kind == ENVELOPE_DEAD_LETTER) {
        turn->letter = (relive_dead_letter){
            .to = {envelope->number},
            .sender = envelope->sender,
            .reason = envelope->reason,
            .text = envelope->note,
            .message = rl_envelope_lend(envelope, &turn->letter_message, &turn->arena)};
        envelope = &letter;
    }
    return rl_envelope_lend(envelope, &turn->message, &turn->arena);
}

const relive_message *rl_turn_begin(relive_turn *turn, struct envelope *envelope)
{
    turn->is_open = true;
    turn->envelope = envelope;
    turn->now = 0;
    turn->trace = (struct trace){envelope ? rl_envelope_correlation(envelope) : NULL, NULL};
    turn->is_gated = turn->cell->actor_class->extension != NULL;
    turn->disposal = DISPOSAL_ANSWER;
    turn->unstashes = false;
    turn->has_reply = false;
    turn->is_duplicate = false;
    turn->seq = 0;
    turn->wishes = (struct durable_wishes){0};
    turn->verdict = RELIVE_OK;
    turn->has_failed = turn->shares_failure = false;
    turn->next_item = NULL;
    turn->is_staged = false;
    turn->courier->repeated_sends = 0;
    turn->cause = 0;
    turn->error.status = RELIVE_OK;
    turn->error.retry_after_ms = 0;
    turn->error.message[0] = '\0';
    return envelope ? lend(turn, envelope) : NULL;
}

/* ---- Verdicts. A failure is final; of the others, the last one counts. ---- */

static relive_status set_verdict(relive_turn *turn, relive_status status, bool fails,
                                 const char *text)
{
    if (!turn->has_failed) {
        turn->verdict = status;
        /* A hook has nobody to say no to. */
        turn->has_failed = fails || !turn->envelope;
        rl_error_set(&turn->verdict_text, status, "%s", text);
    }
    return status;
}

OUT_OF_LINE relive_status rl_turn_break(relive_turn *turn, relive_status status)
{
    set_verdict(turn, RELIVE_FAILED, true, turn->error.message);
    return status;
}

relive_status rl_turn_refuse(relive_turn *turn, relive_status status)
{
    return set_verdict(turn, status, false, turn->error.message);
}

relive_status relive_reject(relive_turn *turn, const char *format, ...)
{
    if (!rl_turn_is_live(turn))
        return RELIVE_MISUSE;
    va_list arguments;
    va_start(arguments, format);
    rl_error_set_list(&turn->error, RELIVE_REJECTED, format ? format : "rejected", arguments);
    va_end(arguments);
    return rl_turn_refuse(turn, RELIVE_REJECTED);
}

relive_status relive_fail(relive_turn *turn, int cause, const char *format, ...)
{
    if (!rl_turn_is_live(turn))
        return RELIVE_MISUSE;
    va_list arguments;
    va_start(arguments, format);
    rl_error_set_list(&turn->error, RELIVE_FAILED, format ? format : "failed", arguments);
    va_end(arguments);
    if (!turn->has_failed)
        turn->cause = cause;
    return rl_turn_break(turn, RELIVE_FAILED);
}

relive_status relive_unhandled(relive_turn *turn)
{
    if (!rl_turn_is_live(turn))
        return RELIVE_MISUSE;
    if (!turn->envelope)
        return relive_fail(turn, 0, "relive_unhandled was called with no message to handle");
    const char *type = relive_message_type(&turn->message);
    if (turn->envelope->kind == ENVELOPE_TAKEN_NOTICE && strcmp(type, RELIVE_TERMINATED) == 0)
        return relive_fail(
            turn, RELIVE_CAUSE_DEATH_PACT,
            "an actor that it watched has stopped, and it did not handle the notice");
    if (turn->message.decode_failure == RELIVE_NO_MEMORY)
        return rl_turn_refuse(turn, rl_no_memory(&turn->error));
    struct label label = rl_cell_label(turn->cell);
    rl_error_set(&turn->error, RELIVE_INVALID,
                 turn->message.decode_failure ? "%s got a malformed " QUOTED
                                              : "%s does not handle " QUOTED,
                 label.text, type);
    return rl_turn_refuse(turn, RELIVE_INVALID);
}

void rl_turn_conclude(relive_turn *turn, relive_status returned)
{
    if (returned == RELIVE_OK || returned == turn->verdict || turn->has_failed)
        return;
    if (returned == RELIVE_REJECTED) {
        set_verdict(turn, returned, false, "rejected");
        return;
    }
    if (turn->error.status != returned)
        rl_error_set(&turn->error, returned, "its callback returned '%s'",
                     relive_status_name(returned));
    rl_turn_break(turn, returned);
}

/* ---- Replies ---- */

relive_status rl_turn_check_payload(relive_turn *turn, struct payload *payload,
                                    const ProtobufCMessage *given)
{
    return rl_payload_check(payload, given, RELIVE_MAX_PAYLOAD_BYTES, turn->system->host.allocator,
                            &turn->error);
}

bool rl_turn_tell_reply(relive_turn *turn, relive_ref to, const struct payload *reply)
{
    struct envelope *envelope =
        rl_envelope_take(turn->courier, reply, NULL, turn->trace.correlation, false);
    if (!envelope)
        return false;
    envelope->sender = envelope->origin = rl_cell_ref(turn->cell);
    envelope->to = to;
    rl_turn_output(turn, envelope, rl_release_send);
    return true;
}

static bool keep_reply(relive_turn *turn, const struct payload *reply)
{
    struct asking *asking = turn->envelope->asking;
    turn->reply = *reply;
    turn->reply.unpacked = NULL;
    if (asking) {
        if (!rl_answer_set_reply(asking, reply))
            return false;
        turn->reply.type = asking->reply.type;
        turn->reply.data = asking->reply.data.data;
    } else {
        uint8_t *data = rl_arena_allocate(&turn->arena, reply->size);
        char *type = rl_arena_copy_text(&turn->arena, reply->type.data, reply->type.size);
        if (!data || !type)
            return false;
        rl_payload_encode(reply, data);
        turn->reply.type.data = (const uint8_t *)type;
        turn->reply.data = data;
    }
    turn->has_reply = true;
    return true;
}

relive_status rl_turn_set_reply(relive_turn *turn, const struct payload *reply)
{
    const struct envelope *envelope = turn->envelope;
    if (envelope->kind != ENVELOPE_MAIL)
        return RELIVE_OK;
    bool is_set = true;
    /* A durable actor's reply is kept for the end: it may be stored, or give way to a rejection. */
    if (envelope->asking || turn->is_staged || turn->cell->actor_class->extension)
        is_set = keep_reply(turn, reply);
    else if (envelope->sender.id)
        is_set = rl_turn_tell_reply(turn, envelope->sender, reply);
    return is_set ? RELIVE_OK : rl_turn_break(turn, rl_no_memory(&turn->error));
}

relive_status relive_reply(relive_turn *turn, const ProtobufCMessage *reply)
{
    if (!rl_turn_is_live(turn))
        return RELIVE_MISUSE;
    if (!turn->envelope)
        return rl_turn_break(
            turn, rl_fail(&turn->error, RELIVE_MISUSE, "a hook has no message to reply to"));
    struct payload payload;
    relive_status status = rl_turn_check_payload(turn, &payload, reply);
    if (status != RELIVE_OK)
        return rl_turn_break(turn, rl_context(&turn->error, status, "the reply"));
    turn->wishes.replies_with_state = false;
    return rl_turn_set_reply(turn, &payload);
}
