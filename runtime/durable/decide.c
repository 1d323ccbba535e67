/* A durable turn: a repeated command gets its stored answer; any other is decided, its events are
 * applied, and all that is to be stored is written into the turn's draft. */
#include "base/error.h"
#include "runtime/durable/actor.h"
#include "runtime/durable/finish.h"
#include "runtime/durable/wishes.h"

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
    if (!answer->is_erased && answer->command_hash != rl_command_hash(command)) {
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

/* Gives the turn a verdict, or marks it as a duplicate, unless the id is new. */
static void answer_from_store(relive_turn *turn, const relive_message *command)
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
}

/* From their bytes, as replay will, so that the two cannot differ. */
static void apply_events(relive_turn *turn)
{
    struct durable *durable = turn->cell->durable;
    const struct model *model = &rl_kind_of_cell(turn->cell)->model;
    struct reader sections = rl_reader(rl_buffer_slice(&turn->draft.sections));
    for (struct stored_event event; rl_event_read(&sections, &event);) {
        relive_status status = rl_state_apply(
            model, &durable->state, rl_message_lend(&event.message, &turn->arena), &turn->error);
        if (status != RELIVE_OK) {
            rl_turn_break(turn,
                          rl_context(&turn->error, status, "the event " QUOTED " was not stored",
                                     (const char *)event.message.type.data));
            return;
        }
        rl_state_note_time(&durable->state, event.has_time ? &event.time : NULL);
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
        turn->wishes.is_storing = true;
        rl_turn_conclude(turn, turn->wishes.then(turn, durable->state.value, command));
        turn->wishes.is_storing = false;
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
    relive_status status = rl_durable_note_type(turn, reply ? reply->descriptor : NULL);
    if (status == RELIVE_OK)
        status = rl_draft_set_answer(&turn->draft, rl_slice_of(turn->envelope->note),
                                     rl_command_hash(command), turn->verdict, reply,
                                     turn->verdict == RELIVE_OK ? NULL : turn->verdict_text.message,
                                     &turn->error);
    if (status != RELIVE_OK)
        rl_durable_give_up(turn, status);
}

static void release_nothing(struct courier *courier, struct envelope *envelope)
{
    (void)courier;
    rl_envelope_free(envelope);
}

/* For a command that is not answered by this turn. */
static void pass_on(relive_turn *turn, bool has_command_id)
{
    if (rl_draft_is_empty(&turn->draft))
        return;
    if (has_command_id) {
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

static bool has_id(const relive_turn *turn)
{
    return turn->envelope->kind == ENVELOPE_MAIL && turn->envelope->note;
}

static void call_decide(relive_turn *first)
{
    const relive_kind *kind = &rl_kind_of_cell(first->cell)->model.kind;
    const void *state = ((const struct durable *)first->cell->durable)->state.value;
    relive_item alone;
    const relive_item *items;
    size_t count = rl_bulk_items(first, &alone, &items);
    for (size_t i = 0; i < count; i++)
        items[i].turn->wishes.is_deciding = true;
    if (count && kind->decide_bulk)
        rl_bulk_conclude(first, kind->decide_bulk(state, items, count));
    else if (count)
        rl_turn_conclude(first, kind->decide(first, state, &first->message));
    for (size_t i = 0; i < count; i++)
        items[i].turn->wishes.is_deciding = false;
}

/* Before the state is touched, so that a full store costs no reload. */
static void check_budget(relive_turn *turn)
{
    bool is_ok = turn->verdict == RELIVE_OK;
    bool adds = (is_ok && (turn->draft.event_count || turn->draft.put_count)) ||
                ((is_ok || turn->verdict == RELIVE_REJECTED) && has_id(turn));
    if (adds && rl_writer_check_budget(rl_kind_of_cell(turn->cell)->durables->writer,
                                       &turn->error) != RELIVE_OK)
        rl_turn_refuse(turn, RELIVE_NOT_STORED);
}

/* Applies the turn's events and writes its answer down. True if it has touched the state. */
static bool carry_out(relive_turn *turn)
{
    const struct durable *durable = turn->cell->durable;
    if (durable->is_finished)
        rl_finish_overrule(turn);
    check_budget(turn);
    if (turn->verdict != RELIVE_OK)
        rl_durable_discard_draft(turn);
    bool changes_state = turn->draft.event_count != 0;
    if (turn->verdict == RELIVE_OK)
        after_deciding(turn, &turn->message);
    if (turn->verdict == RELIVE_OK && (turn->draft.flags & RECORD_FINISHED)) {
        rl_finish_carry_out(turn);
        changes_state = true;
    }
    bool is_answered = turn->verdict == RELIVE_REJECTED ||
                       (turn->verdict == RELIVE_OK && turn->disposal == DISPOSAL_ANSWER);
    if (is_answered && has_id(turn))
        store_answer(turn, &turn->message);
    else if (!is_answered && turn->verdict == RELIVE_OK)
        pass_on(turn, has_id(turn));
    return changes_state;
}

/* Nothing of the batch is stored. */
static void abandon(relive_turn *first, const relive_turn *culprit, uint64_t seq_before)
{
    struct durable *durable = first->cell->durable;
    durable->seq = seq_before;
    rl_bulk_share_verdict(first, culprit);
    for (relive_turn *turn = first; turn; turn = turn->next_item) {
        rl_durable_discard_draft(turn);
        if (!turn->is_duplicate)
            turn->seq = seq_before;
    }
}

void rl_durable_handle(relive_turn *first)
{
    struct durable *durable = first->cell->durable;
    if (first->envelope->kind == ENVELOPE_CHORE) {
        durable->has_snapshot_timer = false;
        first->wishes.wants_snapshot =
            rl_kind_of_cell(first->cell)->model.kind.snapshot_interval_ms;
        return;
    }
    const struct delivery_hooks *hooks =
        first->envelope->kind == ENVELOPE_TAKEN_DELIVERY
            ? rl_kind_of_cell(first->cell)->durables->delivery_hooks
            : NULL;
    if (hooks)
        hooks->begin(first);
    uint64_t seq_before = durable->seq;
    for (relive_turn *turn = first; turn; turn = turn->next_item) {
        turn->seq = seq_before;
        if (has_id(turn))
            answer_from_store(turn, &turn->message);
        if (durable->is_finished)
            rl_finish_reject(turn);
    }
    call_decide(first);

    bool has_changed_state = false;
    const relive_turn *culprit = rl_bulk_culprit(first);
    for (relive_turn *turn = first; turn && !culprit; turn = turn->next_item) {
        if (!turn->is_item)
            continue;
        has_changed_state |= carry_out(turn);
        turn->seq = durable->seq;
        if (turn->has_failed || turn->verdict == RELIVE_NOT_STORED)
            culprit = turn;
    }
    if (culprit)
        abandon(first, culprit, seq_before);
    if (hooks)
        hooks->conclude(first);
    /* Half applied, or applied and not stored: the next message finds no state, and reloads. */
    if (culprit && has_changed_state)
        rl_durable_unload(first);
}
