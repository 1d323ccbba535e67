/* A system of accounts, and the commands that are in flight to it. A failure ends the program. */
#ifndef BENCH_DURABLE_BANK_H
#define BENCH_DURABLE_BANK_H

#include "account.h"
#include "program.h"
#include "work.h"

enum {
    BANK_TIMEOUT_MS = 120000,
};

struct bank {
    const char *store;
    relive_system *system;
    relive_inbox *inbox;
    uint64_t unanswered;
    relive_error error;
};

/* For a call that was given the bank's `error`. */
void bank_require(const struct bank *bank, relive_status status);

/* Options without kinds get the account. */
void bank_open(struct bank *bank, relive_options options);
void bank_close(struct bank *bank);
/* Once it is closed. */
void bank_check_counts(struct bank *bank, uint64_t events, uint64_t actors);

/* The command that leads to the item's event. It points into the item. */
Ledger__Post bank_post_for(const struct item *item);
void bank_send(struct bank *bank, const char *actor, const ProtobufCMessage *command,
               const relive_send_options *options, uint64_t tag);

/* The next answer, which the caller frees. */
relive_answer *bank_take(struct bank *bank);
/* The reply in an answer that must be ok. */
const Ledger__Account *bank_reply(const relive_answer *answer);
/* Frees an answer that must show its actor after `seq` events. */
void bank_check_answer(relive_answer *answer, uint64_t seq);
/* Takes and checks answers, whose tags are such numbers, until at most `left` are to come. */
void bank_settle(struct bank *bank, uint64_t left);

#endif
