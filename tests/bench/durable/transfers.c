/* The row `transfers`, in the protocol of ../candidate.py: the work of the durable rows, either as
 * deposits, or as transfers that take the money from one account and post it to another. */
#include "bank.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum {
    PRELOAD_IN_FLIGHT = 8192,
};

/* What a set of events comes to. The sums wrap around. */
struct books {
    uint64_t events;
    uint64_t cents;
    uint64_t by_actor; /* each amount weighted by a hash of whose it is */
};

struct teller {
    struct bank bank;
    struct work work;
    struct books expected;
};

static void book(struct books *books, const char *actor, int64_t cents)
{
    books->events++;
    books->cents += (uint64_t)cents;
    books->by_actor += (uint64_t)cents * XXH3_64bits(actor, strlen(actor));
}

static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    (void)state;
    const Ledger__Order *order = relive_message_as(command, &ledger__order__descriptor);
    if (!order)
        return relive_unhandled(turn);
    if (order->cents < 0)
        return relive_reject(turn, "the amount is below 0");

    Ledger__Posted event = LEDGER__POSTED__INIT;
    event.cents = *order->to ? -order->cents : order->cents;
    event.booked_at = order->booked_at;
    event.reference = order->reference;
    event.counterparty = order->counterparty;
    event.memo = order->memo;
    relive_persist(turn, &event.base);
    if (*order->to) {
        Ledger__Order credit = *order;
        credit.to = NULL;
        relive_post(turn, order->to, &credit.base);
    }
    return relive_reply_state(turn);
}

static void take_answer(struct bank *bank)
{
    relive_answer *answer = bank_take(bank);
    bank_reply(answer);
    relive_answer_free(answer);
}

static void send_next(struct teller *teller, bool is_transfer, uint64_t in_flight)
{
    struct item item;
    char to[ACTOR_NAME_BYTES];
    work_next(&teller->work, &item);
    Ledger__Order order = LEDGER__ORDER__INIT;
    order.cents = item.event.cents;
    order.booked_at = item.event.booked_at;
    order.reference = item.event.reference;
    order.counterparty = item.event.counterparty;
    order.memo = item.event.memo;
    book(&teller->expected, item.actor, is_transfer ? -order.cents : order.cents);
    if (is_transfer) {
        actor_name(XXH3_64bits(item.reference, REFERENCE_DIGITS) % teller->work.actors, to);
        order.to = to;
        book(&teller->expected, to, order.cents);
    }
    if (teller->bank.unanswered == in_flight)
        take_answer(&teller->bank);
    bank_send(&teller->bank, item.actor, &order.base, NULL, 0);
}

/* A transfer counts only once its credit has been consumed. */
static void drain(struct bank *bank)
{
    while (bank->unanswered)
        take_answer(bank);
    bank_require(bank, relive_await_mail(bank->system, BANK_TIMEOUT_MS, &bank->error));
}

static void run(struct teller *teller, bool are_transfers, uint64_t in_flight, double seconds)
{
    uint64_t before = teller->work.made;
    double start = now_seconds();
    do {
        for (uint64_t i = 0; i < in_flight; i++)
            send_next(teller, are_transfers, in_flight);
    } while (now_seconds() - start < seconds);
    drain(&teller->bank);
    printf("{\"value\":%.1f}\n", (double)(teller->work.made - before) / (now_seconds() - start));
}

static void check(struct teller *teller)
{
    struct bank *bank = &teller->bank;
    relive_journal *journal;
    relive_cursor *cursor;
    const relive_event *event;
    struct books found = {0};
    bank_require(bank, relive_journal_open(bank->store, RELIVE_READ, NULL, &journal, &bank->error));
    bank_require(bank, relive_journal_feed(journal, NULL, &cursor, &bank->error));
    relive_status status;
    while ((status = relive_cursor_next(cursor, &event, &bank->error)) != RELIVE_END) {
        bank_require(bank, status);
        const Ledger__Posted *posted =
            relive_message_as(event->message, &ledger__posted__descriptor);
        if (!posted)
            die("%s: event %" PRIu64 " is no ledger.Posted", event->actor, event->seq);
        book(&found, event->actor, posted->cents);
    }
    relive_cursor_close(cursor);
    bank_require(bank, relive_journal_close(journal, &bank->error));
    if (found.events != teller->expected.events)
        die("the store has %" PRIu64 " events, not %" PRIu64, found.events,
            teller->expected.events);
    if (found.cents != teller->expected.cents)
        die("money was not conserved");
    if (found.by_actor != teller->expected.by_actor)
        die("money went to the wrong accounts");
}

int main(int argc, char **argv)
{
    bool are_transfers = argc == 5 && strcmp(argv[4], "transfers") == 0;
    if (argc != 5 || (!are_transfers && strcmp(argv[4], "deposits") != 0))
        die("usage: STORE ACTORS PRELOAD transfers|deposits; "
            "each line of input is SECONDS IN_FLIGHT");
    setvbuf(stdout, NULL, _IOLBF, 0);
    relive_kind account = account_kind;
    account.commands = NULL;
    account.decide = decide;
    const relive_kind *const kinds[] = {&account, NULL};
    struct teller teller = {0};
    work_open(&teller.work, parse_count(argv[2]));
    bank_open(&teller.bank,
              (relive_options){RELIVE_OPTIONS_INIT, .store = argv[1], .kinds = kinds});
    for (uint64_t left = parse_count(argv[3]); left; left--)
        send_next(&teller, false, PRELOAD_IN_FLIGHT);
    drain(&teller.bank);
    puts("ready");

    char line[64];
    while (fgets(line, sizeof line, stdin)) {
        line[strcspn(line, "\n")] = '\0';
        char *rest;
        double seconds = strtod(line, &rest);
        run(&teller, are_transfers, parse_count(rest), seconds);
    }
    bank_close(&teller.bank);
    check(&teller);
    work_close(&teller.work);
    return 0;
}
