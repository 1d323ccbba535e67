/* The durable actor of every row. */
#include "account.h"

static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    const Ledger__Account *account = state;
    const Ledger__Post *post = relive_message_as(command, &ledger__post__descriptor);
    if (!post)
        return relive_unhandled(turn);
    if (post->cents < 0 || account->cents > INT64_MAX - post->cents)
        return relive_reject(turn, "the amount is out of range");

    Ledger__Posted event = LEDGER__POSTED__INIT;
    event.cents = post->cents;
    event.booked_at = post->booked_at;
    event.reference = post->reference;
    event.counterparty = post->counterparty;
    event.memo = post->memo;
    relive_persist(turn, &event.base);
    return relive_reply_state(turn);
}

static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    Ledger__Account *account = state;
    const Ledger__Posted *posted = relive_message_as(event, &ledger__posted__descriptor);
    if (!posted)
        return relive_edit_fail(edit, "not a ledger.Posted");
    account->cents += posted->cents;
    account->entries++;
    return RELIVE_OK;
}

static const ProtobufCMessageDescriptor *const events[] = {&ledger__posted__descriptor, NULL};
static const ProtobufCMessageDescriptor *const commands[] = {&ledger__post__descriptor, NULL};

const relive_kind account_kind = {
    RELIVE_KIND_INIT,     .name = "account",     .state = &ledger__account__descriptor,
    .commands = commands, .events = events,      .decide = decide,
    .apply = apply,       .snapshot_every = 100, /* as in the bank example */
};
