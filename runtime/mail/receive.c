/* A delivery in its actor's turn: whether it is handled, and what the turn stores of that. */
#include "runtime/mail/post_state.h"

#include "base/error.h"
#include "runtime/durable/actor.h"
#include "runtime/durable/wishes.h"
#include "runtime/mail/news.h"

#include <relive/effect.h>

const struct delivery *rl_turn_delivery(const relive_turn *turn)
{
    bool has_one =
        rl_turn_is_live(turn) && turn->envelope && turn->envelope->kind == ENVELOPE_TAKEN_DELIVERY;
    return has_one ? turn->envelope->pointer : NULL;
}

static enum pace admit(struct cell *cell, const struct envelope *envelope)
{
    const struct delivery *delivery = envelope->pointer;
    return delivery->source->admit ? delivery->source->admit(cell, delivery) : PACE_DONE;
}

static void doom(const struct envelope *envelope)
{
    const struct delivery *delivery = envelope->pointer;
    if (delivery->source->falter)
        delivery->source->falter(delivery);
}

static bool leave_line(const struct delivery *delivery)
{
    unsigned next = delivery->number;
    return atomic_compare_exchange_strong(&delivery->line->taken, &next, next + 1);
}

static bool take(struct cell *cell, struct envelope *envelope)
{
    struct delivery *delivery = envelope->pointer;
    const struct delivery_source *source = delivery->source;
    relive_error error;
    relive_status status = RELIVE_OK;
    if (!rl_delivery_claim(delivery) || !rl_delivery_is_wanted(delivery) || !leave_line(delivery))
        status = RELIVE_NOT_FOUND;
    else if (source->is_current)
        status = source->is_current(cell, delivery, &error);
    if (status == RELIVE_NOT_FOUND)
        rl_delivery_settle(delivery, DELIVERY_STALE, NULL);
    else if (status != RELIVE_OK)
        rl_delivery_settle(delivery, DELIVERY_DROPPED, error.message);
    return status == RELIVE_OK;
}

static relive_status consume(relive_turn *turn, const struct delivery *delivery)
{
    relive_status status = delivery->source->consume(turn, delivery);
    return status == RELIVE_OK ? rl_attempts_forget(&turn->draft, delivery, &turn->error) : status;
}

static const char *cause_of_parking(const struct delivery *delivery)
{
    return delivery->why ? delivery->why : "the process died while it was being handled";
}

static void trace(relive_turn *turn, const struct delivery *delivery)
{
    const struct letter *letter = &delivery->letter;
    struct place_text id = rl_place_text(delivery->place);
    const char *cause = rl_arena_copy_text(&turn->arena, id.text, strlen(id.text));
    if (!cause)
        rl_turn_refuse(turn, rl_no_memory(&turn->error));
    rl_turn_set_trace(turn, letter->correlation, cause);
}

/* These have nobody to be returned to, and may be the only word of money that has or has not moved.
 * NULL for a letter that a finished actor can reject. */
static const char *why_it_must_be_kept(const struct letter *letter)
{
    struct slice type = letter->payload.type;
    if (letter->sort == LETTER_EFFECT_RESULT &&
        !rl_slice_equal(type, rl_slice_of(RELIVE_EFFECT_DONE)))
        return "it is an effect's result, and its actor is finished";
    if (letter->sort == LETTER_NEWS && !letter->label &&
        rl_slice_equal(type, rl_slice_of(RELIVE_RETURNED)))
        return "it is a message that was returned, and its sender is finished";
    return NULL;
}

static void begin(relive_turn *turn)
{
    struct delivery *delivery = turn->envelope->pointer;
    const struct durable *durable = turn->cell->durable;
    const char *why = durable->is_finished ? why_it_must_be_kept(&delivery->letter) : NULL;
    if (why) {
        delivery->is_poison = true;
        rl_delivery_blame(delivery, why);
    }
    if (delivery->letter.correlation)
        trace(turn, delivery);
    if (turn->verdict != RELIVE_OK)
        return;
    if (delivery->is_poison)
        rl_turn_refuse(turn, rl_fail(&turn->error, RELIVE_FAILED, "parked after %u attempts: %s",
                                     delivery->attempts, cause_of_parking(delivery)));
    else if (consume(turn, delivery) != RELIVE_OK)
        rl_turn_refuse(turn, RELIVE_NOT_STORED);
}

static relive_status tell_sender(relive_turn *turn, const struct delivery *delivery,
                                 struct news news)
{
    return rl_news_add(delivery->post->durables, &turn->draft, &delivery->letter, news,
                       &turn->wishes.pledges, &turn->error);
}

static relive_status park(relive_turn *turn, const struct delivery *delivery)
{
    const struct parked parked = {.place = delivery->place,
                                  .time = relive_now(turn),
                                  .attempts = delivery->attempts,
                                  .cause = cause_of_parking(delivery),
                                  .stored_letter = delivery->stored};
    relive_status status = rl_parked_add(&turn->draft, &parked, &turn->error);
    if (status == RELIVE_OK)
        status =
            tell_sender(turn, delivery, (struct news){RELIVE_PARKED, RELIVE_FAILED, parked.cause});
    if (status == RELIVE_OK)
        rl_log(
            &turn->system->host, RELIVE_LOG_ERROR, RELIVE_STOPPED, delivery->letter.to,
            "the message %s to %.200s is parked after %u attempts; see `relive dead-letters`: %s",
            rl_place_text(delivery->place).text, delivery->letter.to, parked.attempts,
            parked.cause);
    return status;
}

/* For a turn that did not end well. */
static enum delivery_outcome outcome_of(const relive_turn *turn, const struct delivery *delivery)
{
    if (turn->has_failed)
        return DELIVERY_FAILED;
    if (turn->verdict == RELIVE_REJECTED || turn->verdict == RELIVE_FAILED)
        return DELIVERY_CONSUMED;
    if (turn->verdict != RELIVE_INVALID)
        return DELIVERY_DROPPED;
    /* An actor need not care for news. Any other letter that cannot be returned must not be lost.
     */
    enum letter_sort sort = delivery->letter.sort;
    return sort == LETTER_MESSAGE || sort == LETTER_NEWS ? DELIVERY_CONSUMED : DELIVERY_FAILED;
}

static relive_status consume_without_effect(relive_turn *turn, const struct delivery *delivery)
{
    relive_status status = consume(turn, delivery);
    if (status == RELIVE_OK && delivery->is_poison)
        return park(turn, delivery);
    if (status == RELIVE_OK && delivery->letter.sort == LETTER_MESSAGE)
        return tell_sender(
            turn, delivery,
            (struct news){RELIVE_RETURNED, turn->verdict, turn->verdict_text.message});
    return status;
}

static void conclude(relive_turn *turn)
{
    struct delivery *delivery = turn->envelope->pointer;
    delivery->outcome = DELIVERY_CONSUMED;
    if (turn->verdict == RELIVE_OK)
        return;
    rl_durable_discard_draft(turn);
    enum delivery_outcome outcome = outcome_of(turn, delivery);
    if (outcome == DELIVERY_CONSUMED && consume_without_effect(turn, delivery) != RELIVE_OK) {
        rl_durable_discard_draft(turn);
        rl_turn_refuse(turn, RELIVE_NOT_STORED);
        outcome = DELIVERY_DROPPED;
    }
    if (outcome == DELIVERY_FAILED)
        rl_delivery_blame(delivery, turn->verdict_text.message);
    if (outcome == DELIVERY_DROPPED)
        delivery->refusal = rl_copy_text(turn->system->host.allocator, turn->verdict_text.message,
                                         strlen(turn->verdict_text.message));
    if (outcome != DELIVERY_CONSUMED)
        rl_delivery_falter(delivery);
    delivery->outcome = (uint8_t)outcome;
}

void rl_release_delivery(struct courier *courier, struct envelope *envelope)
{
    struct delivery *delivery = envelope->pointer;
    enum delivery_outcome outcome = delivery->outcome;
    const char *why = delivery->why ? delivery->why : "its handler failed";
    if (outcome != DELIVERY_FAILED &&
        (outcome == DELIVERY_DROPPED || courier->status != RELIVE_OK)) {
        outcome = DELIVERY_DROPPED;
        why = courier->status != RELIVE_OK ? courier->cause
              : delivery->refusal          ? delivery->refusal
                                           : "its turn could not be stored";
    }
    if (envelope->kind == ENVELOPE_TAKEN_DELIVERY) {
        delivery->envelope = NULL;
        rl_release_answer(courier, envelope);
    }
    rl_delivery_settle(delivery, outcome, why);
}

const struct delivery_hooks *rl_delivery_hooks(void)
{
    static const struct delivery_hooks hooks = {admit, take, doom, begin, conclude};
    return &hooks;
}
