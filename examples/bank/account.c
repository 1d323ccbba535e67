/* A bank account: how it decides, and how an event changes its balance. */
#include "account.h"

#include "bank.pb-c.h"

#include <string.h>

enum {
    OVERDRAFT_CENTS = 10000000
};

static relive_status deposit(relive_turn *turn, const Bank__Account *account, int64_t cents)
{
    if (cents < 0)
        return relive_reject(turn, "the amount is below 0");
    if (account->cents > INT64_MAX - cents)
        return relive_reject(turn, "the balance would overflow");

    Bank__Deposited event = BANK__DEPOSITED__INIT;
    event.cents = cents;
    return relive_persist(turn, &event.base);
}

static relive_status withdraw(relive_turn *turn, const Bank__Account *account, int64_t cents)
{
    if (cents < 0)
        return relive_reject(turn, "the amount is below 0");
    if (cents - OVERDRAFT_CENTS > account->cents)
        return relive_reject(turn, "over the overdraft limit");

    Bank__Withdrawn event = BANK__WITHDRAWN__INIT;
    event.cents = cents;
    return relive_persist(turn, &event.base);
}

/* The event and the message commit together, so the money is always in one place. */
static relive_status transfer(relive_turn *turn, const Bank__Account *account,
                              const Bank__Transfer *order)
{
    if (order->cents < 0)
        return relive_reject(turn, "the amount is below 0");
    if (order->cents - OVERDRAFT_CENTS > account->cents)
        return relive_reject(turn, "over the overdraft limit");

    Bank__Credit credit = BANK__CREDIT__INIT;
    credit.cents = order->cents;
    if (strncmp(order->to, "account/", strlen("account/")) != 0 ||
        relive_post(turn, order->to, &credit.base) == RELIVE_INVALID)
        return relive_reject(turn, "`to` is not the name of an account, such as account/25");

    Bank__Sent event = BANK__SENT__INIT;
    event.to = order->to;
    event.cents = order->cents;
    return relive_persist(turn, &event.base);
}

static relive_status receive(relive_turn *turn, const Bank__Account *account, int64_t cents)
{
    if (account->cents > INT64_MAX - cents)
        return relive_reject(turn, "the balance would overflow");

    Bank__Received event = BANK__RECEIVED__INIT;
    event.from = (char *)relive_posted_by(turn);
    event.cents = cents;
    return relive_persist(turn, &event.base);
}

/* If the balance has no room for it, `apply` fails, and the news is parked with the money in it. */
static relive_status refund(relive_turn *turn, const relive_returned *returned)
{
    const Bank__Credit *credit = relive_message_as(returned->message, &bank__credit__descriptor);
    if (!credit)
        return relive_fail(turn, 0, "what came back is no credit");

    Bank__Refunded event = BANK__REFUNDED__INIT;
    event.to = (char *)returned->to;
    event.cents = credit->cents;
    return relive_persist(turn, &event.base);
}

static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    relive_reply_state(turn);
    const Bank__Deposit *in = relive_message_as(command, &bank__deposit__descriptor);
    if (in)
        return deposit(turn, state, in->cents);
    const Bank__Withdraw *out = relive_message_as(command, &bank__withdraw__descriptor);
    if (out)
        return withdraw(turn, state, out->cents);
    const Bank__Transfer *order = relive_message_as(command, &bank__transfer__descriptor);
    if (order)
        return transfer(turn, state, order);
    const Bank__Credit *credit = relive_message_as(command, &bank__credit__descriptor);
    if (credit && relive_posted_by(turn))
        return receive(turn, state, credit->cents);
    const relive_returned *returned = relive_turn_returned(turn);
    if (returned)
        return relive_message_is(command, RELIVE_RETURNED) ? refund(turn, returned) : RELIVE_OK;
    if (relive_message_as(command, &bank__get_balance__descriptor))
        return RELIVE_OK;
    if (relive_message_as(command, &bank__fail__descriptor))
        return relive_fail(turn, 1, "it was told to fail");
    return relive_unhandled(turn);
}

static int64_t change_of(const relive_message *event)
{
    const Bank__Deposited *deposited = relive_message_as(event, &bank__deposited__descriptor);
    if (deposited)
        return deposited->cents;
    const Bank__Withdrawn *withdrawn = relive_message_as(event, &bank__withdrawn__descriptor);
    if (withdrawn)
        return -withdrawn->cents;
    const Bank__Sent *sent = relive_message_as(event, &bank__sent__descriptor);
    if (sent)
        return -sent->cents;
    const Bank__Received *received = relive_message_as(event, &bank__received__descriptor);
    if (received)
        return received->cents;
    const Bank__Refunded *refunded = relive_message_as(event, &bank__refunded__descriptor);
    return refunded ? refunded->cents : 0;
}

static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    Bank__Account *account = state;
    if (__builtin_add_overflow(account->cents, change_of(event), &account->cents))
        return relive_edit_fail(edit, "the balance overflows");
    return RELIVE_OK;
}

static const ProtobufCMessageDescriptor *const commands[] = {
    &bank__deposit__descriptor,     &bank__withdraw__descriptor, &bank__transfer__descriptor,
    &bank__get_balance__descriptor, &bank__fail__descriptor,     NULL};

static const ProtobufCMessageDescriptor *const events[] = {
    &bank__deposited__descriptor, &bank__withdrawn__descriptor, &bank__sent__descriptor,
    &bank__received__descriptor,  &bank__refunded__descriptor,  NULL};

const relive_kind bank_account = {
    RELIVE_KIND_INIT,
    .name = "account",
    .state = &bank__account__descriptor, /* or a struct of your own */
    .commands = commands,
    .events = events,
    .decide = decide,
    .apply = apply,
    .snapshot_every = 100,
    .snapshots_kept = 2,
};
