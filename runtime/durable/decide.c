/* A durable turn: a repeated command gets its stored answer; any other is decided, its events are
 * applied, and all that is to be stored is written into the turn's draft. */
#include "base/error.h"
#include "runtime/durable/actor.h"

static struct durable *durable_of(const relive_turn *turn)
{
    return rl_turn_is_live(turn) ? turn->cell->durable : NULL;
}

uint64_t relive_seq(const relive_turn *turn)
{
    const struct durable *durable = durable_of(turn);
    return durable ? durable->seq : 0;
}

const void *relive_state(const relive_turn *turn)
{
    const struct durable *durable = durable_of(turn);
    return durable ? durable->state.value : NULL;
}

static relive_status check_deciding(relive_turn *turn, const char *call)
{
    if (!rl_turn_is_live(turn))
        return RELIVE_MISUSE;
    if (turn->wishes.is_deciding)
        return RELIVE_OK;
    return rl_turn_break(turn, rl_fail(&turn->error, RELIVE_MISUSE,
                                       "%s belongs in a durable actor's `decide`", call));
}

/* A store that is reopening is no fault of the actor's. */
static relive_status give_up(relive_turn *turn, relive_status status)
{
    if (status != RELIVE_NOT_STORED)
        return rl_turn_break(turn, status);
    return rl_turn_refuse(turn, status);
}

static relive_status note_type(relive_turn *turn, const ProtobufCMessageDescriptor *descriptor)
{
    const struct durable *durable = turn->cell->durable;
    if (!descriptor)
        return RELIVE_OK;
    return rl_writer_note_type(rl_kind_of_cell(turn->cell)->durables->writer, descriptor,
                               durable->failures, &turn->error);
}

relive_status relive_persist(relive_turn *turn, const ProtobufCMessage *event)
{
    relive_status status = check_deciding(turn, "relive_persist");
    if (status != RELIVE_OK)
        return status;
    const struct model *model = &rl_kind_of_cell(turn->cell)->model;
    const ProtobufCMessageDescriptor *descriptor = NULL;
    struct payload payload;
    status = rl_turn_check_payload(turn, &payload, event);
    if (status == RELIVE_OK &&
        !rl_model_knows_event(model, payload.type, payload.encoding, &descriptor))
        status = rl_fail(&turn->error, RELIVE_INVALID, "its kind does not list the type " QUOTED,
                         (const char *)payload.type.data);
    if (status == RELIVE_OK)
        status = note_type(turn, descriptor);
    if (status == RELIVE_OK)
        status = rl_draft_add_event(&turn->draft, &payload, NULL, NULL, &turn->error);
    if (status != RELIVE_OK)
        return give_up(turn, rl_context(&turn->error, status, "cannot persist an event"));
    return RELIVE_OK;
}

static relive_status check_can_save(relive_turn *turn, const char *call)
{
    if (!rl_turn_is_live(turn))
        return RELIVE_MISUSE;
    if (turn->cell->durable && rl_model_can_save(&rl_kind_of_cell(turn->cell)->model))
        return RELIVE_OK;
    return rl_turn_break(turn, rl_fail(&turn->error, RELIVE_MISUSE,
                                       "%s needs a durable actor whose state can be saved", call));
}

relive_status relive_reply_state(relive_turn *turn)
{
    relive_status status = check_can_save(turn, "relive_reply_state");
    if (status != RELIVE_OK)
        return status;
    if (!turn->envelope)
        return check_deciding(turn, "relive_reply_state");
    turn->wishes.replies_with_state = true;
    return RELIVE_OK;
}

relive_status relive_take_snapshot(relive_turn *turn)
{
    relive_status status = check_can_save(turn, "relive_take_snapshot");
    if (status == RELIVE_OK)
        turn->wishes.wants_snapshot = true;
    return status;
}

relive_status relive_then(relive_turn *turn, relive_then_fn *then)
{
    relive_status status = check_deciding(turn, "relive_then");
    if (status == RELIVE_OK)
        turn->wishes.then = then;
    return status;
}

static struct payload payload_of(const relive_message *message)
{
    return (struct payload){.type = message->type,
                            .encoding = message->encoding,
                            .descriptor = message->descriptor,
                            .data = message->data.data,
                            .size = message->data.size};
}

static void repeat_answer(relive_turn *turn, const struct stored_answer *answer,
                          const relive_message *command)
{
    if (answer->command_hash != rl_command_hash(command)) {
        rl_turn_refuse(turn, rl_fail(&turn->error, RELIVE_INVALID,
                                     "the id " QUOTED " was used before, for another command",
                                     turn->envelope->note));
        return;
    }
    turn->is_duplicate = true;
    turn->seq = answer->seq;
    if (answer->status == RELIVE_REJECTED) {
        relive_reject(turn, "%.*s", (int)answer->rejection.size,
                      (const char *)answer->rejection.data);
    } else if (answer->has_reply) {
        struct payload reply = payload_of(&answer->reply);
        rl_turn_set_reply(turn, &reply);
    }
}

/* True if that settles the command. */
static bool answer_from_store(relive_turn *turn, const relive_message *command)
{
    const struct cell *cell = turn->cell;
    struct record_list scratch = rl_record_list(turn->system->host.allocator);
    struct stored_answer answer;
    relive_status status = rl_journal_find_answer(
        rl_kind_of_cell(cell)->durables->journal, rl_slice(cell->name, cell->name_size),
        rl_slice_of(turn->envelope->note), &scratch, &answer, &turn->error);
    if (status != RELIVE_OK) {
        status = status == RELIVE_DAMAGED ? status : RELIVE_NOT_STORED;
        rl_turn_refuse(turn, rl_context(&turn->error, status,
                                        "cannot tell if the id " QUOTED " was used before",
                                        turn->envelope->note));
    } else if (answer.found) {
        repeat_answer(turn, &answer, command);
    }
    rl_record_list_free(&scratch);
    return status != RELIVE_OK || answer.found;
}

/* From their bytes, as replay will, so that the two cannot differ. */
static void apply_events(relive_turn *turn)
{
    struct durable *durable = turn->cell->durable;
    const struct model *model = &rl_kind_of_cell(turn->cell)->model;
    struct reader sections = rl_reader(rl_buffer_slice(&turn->draft.sections));
    relive_message event;
    while (rl_draft_next_event(&sections, &event)) {
        relive_status status = rl_state_apply(model, &durable->state,
                                              rl_message_lend(&event, &turn->arena), &turn->error);
        if (status != RELIVE_OK) {
            rl_turn_break(turn,
                          rl_context(&turn->error, status, "the event " QUOTED " was not stored",
                                     (const char *)event.type.data));
            return;
        }
        durable->seq++;
    }
}

static void reply_with_state(relive_turn *turn)
{
    const struct durable *durable = turn->cell->durable;
    const struct model *model = &rl_kind_of_cell(turn->cell)->model;
    if (model->kind.state) {
        relive_reply(turn, durable->state.value);
        return;
    }
    struct buffer saved = rl_buffer(turn->system->host.allocator);
    const ProtobufCMessageDescriptor *descriptor = NULL;
    relive_message state;
    relive_status status = rl_state_save(model, &durable->state, &saved, &descriptor, &turn->error);
    if (status == RELIVE_OK && (!rl_message_parse(&state, rl_buffer_slice(&saved)) ||
                                state.data.size > RELIVE_MAX_PAYLOAD_BYTES))
        status = rl_fail(&turn->error, RELIVE_INVALID, "the state is too large for a reply");
    if (status == RELIVE_OK) {
        state.descriptor = descriptor;
        struct payload reply = payload_of(&state);
        rl_turn_set_reply(turn, &reply);
    } else {
        rl_turn_break(turn, status);
    }
    rl_buffer_free(&saved);
}

static void after_deciding(relive_turn *turn, const relive_message *command)
{
    const struct durable *durable = turn->cell->durable;
    apply_events(turn);
    if (turn->verdict == RELIVE_OK && turn->wishes.then) {
        rl_turn_conclude(turn, turn->wishes.then(turn, durable->state.value, command));
        if (turn->verdict != RELIVE_OK && !turn->has_failed)
            relive_fail(turn, 0, "`then` comes after the events, too late to refuse: %s",
                        turn->verdict_text.message);
    }
    if (turn->verdict == RELIVE_OK && turn->wishes.replies_with_state)
        reply_with_state(turn);
}

static void store_answer(relive_turn *turn, const relive_message *command)
{
    const struct payload *reply =
        turn->verdict == RELIVE_OK && turn->has_reply ? &turn->reply : NULL;
    relive_status status = note_type(turn, reply ? reply->descriptor : NULL);
    if (status == RELIVE_OK)
        status = rl_draft_set_answer(&turn->draft, rl_slice_of(turn->envelope->note),
                                     rl_command_hash(command), turn->verdict, reply,
                                     turn->verdict == RELIVE_OK ? NULL : turn->verdict_text.message,
                                     &turn->error);
    if (status != RELIVE_OK)
        give_up(turn, status);
}

static void release_nothing(struct courier *courier, struct envelope *envelope)
{
    (void)courier;
    rl_envelope_free(envelope);
}

/* For a command that is not answered by this turn. */
static void pass_on(relive_turn *turn, bool has_id)
{
    if (!turn->draft.event_count)
        return;
    if (has_id) {
        relive_fail(turn, 0,
                    "a command with an id cannot both persist and be forwarded or stashed");
        return;
    }
    /* A submission rides on an output, and a stashed message is none. */
    struct envelope *carrier = rl_envelope_create(turn->system, NULL, NULL, false);
    if (carrier)
        rl_turn_output(turn, carrier, release_nothing);
    else
        rl_turn_break(turn, rl_no_memory(&turn->error));
}

static void decide(relive_turn *turn, const relive_message *command, bool has_id)
{
    struct durable *durable = turn->cell->durable;
    turn->wishes.is_deciding = true;
    rl_turn_conclude(
        turn, rl_kind_of_cell(turn->cell)->model.kind.decide(turn, durable->state.value, command));
    turn->wishes.is_deciding = false;
    if (turn->verdict != RELIVE_OK)
        rl_draft_clear(&turn->draft);

    bool changes_state = turn->draft.event_count != 0;
    uint64_t seq_before = durable->seq;
    if (turn->verdict == RELIVE_OK)
        after_deciding(turn, command);
    bool is_answered = turn->verdict == RELIVE_REJECTED ||
                       (turn->verdict == RELIVE_OK && turn->disposal == DISPOSAL_ANSWER);
    if (is_answered && has_id)
        store_answer(turn, command);
    else if (!is_answered && turn->verdict == RELIVE_OK)
        pass_on(turn, has_id);

    if (turn->verdict != RELIVE_OK && turn->verdict != RELIVE_REJECTED) {
        rl_draft_clear(&turn->draft);
        durable->seq = seq_before;
        /* Half applied, or applied and not stored: the next message finds no state, and reloads. */
        if (changes_state)
            rl_durable_unload(turn);
    }
    turn->seq = durable->seq;
}

void rl_durable_handle(relive_turn *turn, const relive_message *message)
{
    struct durable *durable = turn->cell->durable;
    const struct envelope *envelope = turn->envelope;
    if (envelope->kind == ENVELOPE_CHORE) {
        durable->has_snapshot_timer = false;
        turn->wishes.wants_snapshot = rl_kind_of_cell(turn->cell)->model.kind.snapshot_interval_ms;
        return;
    }
    bool has_id = envelope->kind == ENVELOPE_MAIL && envelope->note;
    turn->seq = durable->seq;
    if (!has_id || !answer_from_store(turn, message))
        decide(turn, message, has_id);
}
