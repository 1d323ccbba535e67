/* Opens a system of accounts, sends it commands and checks their answers. */
#include "bank.h"

#include <inttypes.h>

void bank_require(const struct bank *bank, relive_status status)
{
    if (status != RELIVE_OK)
        die("%s: %s", relive_status_name(status), bank->error.message);
}

void bank_open(struct bank *bank, relive_options options)
{
    static const relive_kind *const kinds[] = {&account_kind, NULL};
    if (!options.kinds)
        options.kinds = kinds;
    *bank = (struct bank){.store = options.store};
    bank_require(bank, relive_open(&options, &bank->system, &bank->error));
    bank_require(bank, relive_inbox_open(bank->system, &bank->inbox, &bank->error));
}

void bank_close(struct bank *bank)
{
    relive_inbox_close(bank->inbox);
    bank_require(bank, relive_close(bank->system, &bank->error));
}

void bank_check_counts(struct bank *bank, uint64_t events, uint64_t actors)
{
    relive_journal *journal;
    relive_journal_info info = {RELIVE_JOURNAL_INFO_INIT};
    bank_require(bank, relive_journal_open(bank->store, RELIVE_READ, NULL, &journal, &bank->error));
    bank_require(bank, relive_journal_describe(journal, &info, &bank->error));
    bank_require(bank, relive_journal_close(journal, &bank->error));
    if (info.events != events || info.actors != actors)
        die("the store has %" PRIu64 " events of %" PRIu64 " actors, not %" PRIu64 " of %" PRIu64,
            info.events, info.actors, events, actors);
}

Ledger__Post bank_post_for(const struct item *item)
{
    Ledger__Post post = LEDGER__POST__INIT;
    post.cents = item->event.cents;
    post.booked_at = item->event.booked_at;
    post.reference = item->event.reference;
    post.counterparty = item->event.counterparty;
    post.memo = item->event.memo;
    return post;
}

void bank_send(struct bank *bank, const char *actor, const ProtobufCMessage *command,
               const relive_send_options *options, uint64_t tag)
{
    bank_require(
        bank, relive_send(bank->inbox, relive_to_name(actor), command, options, tag, &bank->error));
    bank->unanswered++;
}

relive_answer *bank_take(struct bank *bank)
{
    relive_answer *answer = relive_inbox_take(bank->inbox, BANK_TIMEOUT_MS);
    if (!answer)
        die("%" PRIu64 " commands were never answered", bank->unanswered);
    bank->unanswered--;
    return answer;
}

const Ledger__Account *bank_reply(const relive_answer *answer)
{
    if (answer->status != RELIVE_OK)
        die("a command was answered %s: %s", relive_status_name(answer->status), answer->error);
    const Ledger__Account *account = relive_message_as(answer->reply, &ledger__account__descriptor);
    if (!account)
        die("a reply is no ledger.Account");
    return account;
}

void bank_check_answer(relive_answer *answer, uint64_t seq)
{
    if (bank_reply(answer)->entries != seq || answer->seq != seq || answer->duplicate)
        die("the answer to an actor's command %" PRIu64 " is that of another", seq);
    relive_answer_free(answer);
}

void bank_settle(struct bank *bank, uint64_t left)
{
    while (bank->unanswered > left) {
        relive_answer *answer = bank_take(bank);
        bank_check_answer(answer, answer->tag);
    }
}
