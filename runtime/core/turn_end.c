/* The end of a turn: what becomes of its message, and how its outputs and its answer leave. */
#include "runtime/core/turn.h"

#include "base/error.h"
#include "runtime/core/behaviour.h"
#include "runtime/core/core.h"
#include "runtime/core/mailbox.h"

void rl_turn_output(relive_turn *turn, struct envelope *envelope, release_fn *release)
{
    envelope->release = release;
    if (turn->is_gated)
        rl_queue_push(&turn->outputs, envelope);
    else
        release(turn->courier, envelope);
}

relive_status rl_turn_check_disposable(relive_turn *turn, const char *call)
{
    if (!rl_turn_is_live(turn))
        return RELIVE_MISUSE;
    if (!turn->envelope)
        return rl_fail(&turn->error, RELIVE_MISUSE, "%s: a hook has no message", call);
    if (turn->envelope->kind == ENVELOPE_TAKEN_DELIVERY)
        return rl_fail(&turn->error, RELIVE_MISUSE,
                       "%s: a durable message is consumed by the turn that gets it", call);
    if (turn->disposal != DISPOSAL_ANSWER)
        return rl_fail(&turn->error, RELIVE_MISUSE,
                       "%s: the message is forwarded, deferred or stashed already", call);
    return RELIVE_OK;
}

relive_status rl_turn_check_keepable(relive_turn *turn, const char *call)
{
    relive_status status = rl_turn_check_disposable(turn, call);
    if (status == RELIVE_OK && turn->is_staged)
        return rl_fail(&turn->error, RELIVE_MISUSE,
                       "%s: a performer cannot keep an item of its stage; forward it instead",
                       call);
    return status;
}

static struct asking *asking_of(const struct envelope *envelope)
{
    return envelope->kind == ENVELOPE_MAIL ? envelope->asking : NULL;
}

void rl_release_answer(struct courier *courier, struct envelope *envelope)
{
    struct asking *asking = asking_of(envelope);
    /* A duplicate's answer is on disk already, whatever became of the turns around it. */
    if (courier->status != RELIVE_OK &&
        !(asking && asking->answer.duplicate && !courier->needs_lease)) {
        if (asking) {
            asking->answer.seq = 0;
            asking->answer.duplicate = false;
        }
        rl_dead_letter(courier, envelope, courier->status, courier->cause);
        return;
    }
    if (envelope->reason == RELIVE_OK)
        rl_count(courier, COUNT_HANDLED);
    else
        rl_dead_letter_publish(courier, envelope, envelope->reason,
                               asking ? asking->answer.error : "the actor did not handle it");
    if (asking)
        rl_courier_answer(courier, envelope);
    else
        rl_envelope_give_back(courier, envelope);
}

static void release_chore(struct courier *courier, struct envelope *envelope)
{
    (void)courier;
    rl_envelope_free(envelope);
}

static void release_forward(struct courier *courier, struct envelope *envelope)
{
    if (courier->status != RELIVE_OK) {
        rl_release(courier->system->host.allocator, envelope->to_name);
        rl_release_answer(courier, envelope);
        return;
    }
    rl_count(courier, COUNT_HANDLED);
    rl_release_send(courier, envelope);
}

void rl_turn_answer(relive_turn *turn, struct envelope *envelope)
{
    struct asking *asking = asking_of(envelope);
    relive_status verdict = turn->verdict;
    if (asking) {
        asking->answer.seq = turn->seq;
        asking->answer.duplicate = turn->is_duplicate;
        if (verdict != RELIVE_OK)
            rl_answer_set_error(asking, verdict, turn->verdict_text.message);
    } else if (turn->has_reply && verdict == RELIVE_OK && envelope->sender.id &&
               !rl_turn_tell_reply(turn, envelope->sender, &turn->reply)) {
        rl_count(turn->courier, COUNT_SENT);
        rl_count(turn->courier, COUNT_DEAD);
    }
    envelope->reason = turn->has_failed || verdict == RELIVE_REJECTED ? RELIVE_OK : verdict;
    if (envelope->kind == ENVELOPE_TAKEN_DELIVERY)
        rl_turn_output(turn, envelope, envelope->release);
    else
        rl_turn_output(turn, envelope,
                       envelope->kind == ENVELOPE_CHORE ? release_chore : rl_release_answer);
}

/* A turn that did not end well answers its message after all. */
static void withdraw_disposal(relive_turn *turn)
{
    if (turn->disposal == DISPOSAL_STASH)
        turn->cell->extras->stashing_count--;
    if (turn->disposal == DISPOSAL_DEFER)
        rl_promise_withdraw(turn->system, turn->promise);
    if (turn->disposal == DISPOSAL_FORWARD) {
        rl_release(turn->system->host.allocator, turn->forward_name);
        rl_envelope_free(turn->forward_content);
        rl_queue_append(&turn->before_forward, &turn->outputs);
        rl_queue_append(&turn->outputs, &turn->before_forward);
    }
    turn->disposal = DISPOSAL_ANSWER;
}

static void put_aside(relive_turn *turn, struct envelope *envelope)
{
    struct extras *extras = turn->cell->extras;
    rl_queue_push(turn->unstashes ? &extras->unstashed : &extras->stash, envelope);
    extras->stashing_count--;
    extras->stash_count += !turn->unstashes;
}

static void dispose(relive_turn *turn, struct envelope *envelope)
{
    if (turn->disposal != DISPOSAL_ANSWER && asking_of(envelope))
        envelope->asking->answer.reply = NULL;
    switch (turn->disposal) {
    case DISPOSAL_ANSWER:
        rl_turn_answer(turn, envelope);
        break;
    case DISPOSAL_FORWARD:
        if (turn->forward_content)
            rl_envelope_rewrite(envelope, turn->forward_content);
        envelope->kind = ENVELOPE_MAIL;
        envelope->origin = rl_cell_ref(turn->cell);
        envelope->to = turn->forward_ref;
        envelope->to_name = turn->forward_name;
        envelope->release = release_forward;
        rl_queue_push(&turn->before_forward, envelope);
        rl_queue_append(&turn->before_forward, &turn->outputs);
        rl_queue_append(&turn->outputs, &turn->before_forward);
        break;
    case DISPOSAL_DEFER:
        if (envelope->asking)
            envelope->asking->answer.seq = turn->seq;
        envelope->number = turn->promise.id;
        rl_turn_output(turn, envelope, rl_release_deferred);
        break;
    case DISPOSAL_STASH:
        put_aside(turn, envelope);
        break;
    }
}

static void drop_outputs(relive_turn *turn)
{
    struct courier *courier = turn->courier;
    struct envelope *first = turn->outputs.first;
    turn->outputs.first = NULL;
    courier->status = RELIVE_NOT_STORED;
    courier->cause = "the turn that sent it did not end well";
    rl_courier_release(courier, first);
    courier->status = RELIVE_OK;
}

void rl_turn_withdraw(relive_turn *turn)
{
    withdraw_disposal(turn);
    drop_outputs(turn);
}

static void gather_outputs(relive_turn *turn)
{
    if (turn->verdict != RELIVE_OK) {
        withdraw_disposal(turn);
        if (turn->cell->actor_class->extension &&
            (turn->has_failed || turn->verdict != RELIVE_REJECTED))
            drop_outputs(turn);
    }
    if (turn->envelope && !(turn->is_staged && turn->has_failed))
        dispose(turn, turn->envelope);
    turn->envelope = NULL;
    turn->is_open = false;
}

static void foresee_outputs(const relive_turn *first)
{
    for (const relive_turn *turn = first; turn; turn = turn->next_item)
        for (struct envelope *output = turn->outputs.first; output; output = output->next)
            if (output->release == rl_release_send || output->release == release_forward)
                rl_mailbox_foresee(turn->system, output);
}

static bool has_unstashed(const relive_turn *turn)
{
    return turn->cell->extras && turn->cell->extras->unstashed.first;
}

/* Most turns of plain actors: it went well, nobody is to be answered, and all it sent has left. */
static bool leaves_nothing(const relive_turn *turn)
{
    const struct envelope *envelope = turn->envelope;
    return !turn->is_gated && !turn->next_item && turn->verdict == RELIVE_OK &&
           turn->disposal == DISPOSAL_ANSWER && !turn->has_reply && !has_unstashed(turn) &&
           (!envelope || (envelope->kind == ENVELOPE_MAIL && !envelope->asking));
}

static void end_simply(relive_turn *turn)
{
    if (turn->envelope) {
        rl_count(turn->courier, COUNT_HANDLED);
        rl_envelope_give_back(turn->courier, turn->envelope);
    }
    turn->envelope = NULL;
    turn->is_open = false;
    if (turn->arena.used)
        rl_arena_reset(&turn->arena);
}

OUT_OF_LINE static void end_batch(relive_turn *first)
{
    const struct actor_extension *extension = first->cell->actor_class->extension;
    for (relive_turn *turn = first; turn; turn = turn->next_item)
        gather_outputs(turn);
    if (has_unstashed(first))
        rl_unstash(first);
    if (extension && atomic_load(&first->system->has_key_functions))
        foresee_outputs(first);
    if (extension)
        extension->emit(first);
    for (relive_turn *turn = first; turn; turn = turn->next_item) {
        if (turn->outputs.first)
            rl_courier_release(turn->courier, turn->outputs.first);
        turn->outputs.first = NULL;
        if (turn != first)
            rl_bulk_shed(turn);
        if (turn->arena.used)
            rl_arena_reset(&turn->arena);
    }
}

void rl_turn_end(relive_turn *first)
{
    if (leaves_nothing(first))
        end_simply(first);
    else
        end_batch(first);
    rl_courier_flush(first->courier);
}
