/* A bank account: how it decides, and how an event changes its balance. */
#include "account.h"

#include "bank.pb-c.h"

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

static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    relive_reply_state(turn);
    const Bank__Deposit *in = relive_message_as(command, &bank__deposit__descriptor);
    if (in)
        return deposit(turn, state, in->cents);
    const Bank__Withdraw *out = relive_message_as(command, &bank__withdraw__descriptor);
    if (out)
        return withdraw(turn, state, out->cents);
    if (relive_message_as(command, &bank__get_balance__descriptor))
        return RELIVE_OK;
    if (relive_message_as(command, &bank__fail__descriptor))
        return relive_fail(turn, 1, "it was told to fail");
    return relive_unhandled(turn);
}

static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    Bank__Account *account = state;
    const Bank__Deposited *in = relive_message_as(event, &bank__deposited__descriptor);
    const Bank__Withdrawn *out = relive_message_as(event, &bank__withdrawn__descriptor);
    if (in && !__builtin_add_overflow(account->cents, in->cents, &account->cents))
        return RELIVE_OK;
    if (out && !__builtin_sub_overflow(account->cents, out->cents, &account->cents))
        return RELIVE_OK;
    return relive_edit_fail(edit, "the balance overflows");
}

static const ProtobufCMessageDescriptor *const commands[] = {
    &bank__deposit__descriptor, &bank__withdraw__descriptor, &bank__get_balance__descriptor,
    &bank__fail__descriptor, NULL};

static const ProtobufCMessageDescriptor *const events[] = {&bank__deposited__descriptor,
                                                           &bank__withdrawn__descriptor, NULL};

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
