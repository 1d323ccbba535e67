/* The row `transfers`, in the protocol of ../candidate.py: the work of the durable rows, either as
 * deposits, or as transfers that take the money from one account and post it to another. */
#include "program.h"
#include "work.h"

#include <inttypes.h>
#include <relive/relive.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum {
    PRELOAD_IN_FLIGHT = 8192,
    TIMEOUT_MS = 120000,
};

/* What a set of events comes to. The sums wrap around. */
struct books {
    uint64_t events;
    uint64_t cents;
    uint64_t by_actor; /* each amount weighted by a hash of whose it is */
};

struct bank {
    relive_system *system;
    relive_inbox *inbox;
    relive_error error;
    struct work work;
    uint64_t unanswered;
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

static const relive_kind account_kind = {
    RELIVE_KIND_INIT,      .name = "account", .state = &ledger__account__descriptor,
    .events = events,      .decide = decide,  .apply = apply,
    .snapshot_every = 100,
};

static const relive_kind *const kinds[] = {&account_kind, NULL};

static void require_ok(struct bank *bank, relive_status status)
{
    if (status != RELIVE_OK)
        die("%s: %s", relive_status_name(status), bank->error.message);
}

static void take_answer(struct bank *bank)
{
    relive_answer *answer = relive_inbox_take(bank->inbox, TIMEOUT_MS);
    if (!answer)
        die("%" PRIu64 " commands were never answered", bank->unanswered);
    if (answer->status != RELIVE_OK ||
        !relive_message_as(answer->reply, &ledger__account__descriptor))
        die("a command was answered %s: %s", relive_status_name(answer->status), answer->error);
    relive_answer_free(answer);
    bank->unanswered--;
}

static void send_next(struct bank *bank, bool is_transfer, uint64_t in_flight)
{
    struct item item;
    char to[ACTOR_NAME_BYTES];
    work_next(&bank->work, &item);
    Ledger__Order order = LEDGER__ORDER__INIT;
    order.cents = item.event.cents;
    order.booked_at = item.event.booked_at;
    order.reference = item.event.reference;
    order.counterparty = item.event.counterparty;
    order.memo = item.event.memo;
    book(&bank->expected, item.actor, is_transfer ? -order.cents : order.cents);
    if (is_transfer) {
        actor_name(XXH3_64bits(item.reference, REFERENCE_DIGITS) % bank->work.actors, to);
        order.to = to;
        book(&bank->expected, to, order.cents);
    }
    if (bank->unanswered == in_flight)
        take_answer(bank);
    require_ok(bank, relive_send(bank->inbox, relive_to_name(item.actor), &order.base, NULL, 0,
                                 &bank->error));
    bank->unanswered++;
}

/* A transfer counts only once its credit has been consumed. */
static void drain(struct bank *bank)
{
    while (bank->unanswered)
        take_answer(bank);
    require_ok(bank, relive_await_mail(bank->system, TIMEOUT_MS, &bank->error));
}

static void run(struct bank *bank, bool are_transfers, uint64_t in_flight, double seconds)
{
    uint64_t before = bank->work.made;
    double start = now_seconds();
    do {
        for (uint64_t i = 0; i < in_flight; i++)
            send_next(bank, are_transfers, in_flight);
    } while (now_seconds() - start < seconds);
    drain(bank);
    printf("{\"value\":%.1f}\n", (double)(bank->work.made - before) / (now_seconds() - start));
}

static void check(struct bank *bank, const char *store)
{
    relive_journal *journal;
    relive_cursor *cursor;
    const relive_event *event;
    struct books found = {0};
    require_ok(bank, relive_journal_open(store, RELIVE_READ, NULL, &journal, &bank->error));
    require_ok(bank, relive_journal_feed(journal, NULL, &cursor, &bank->error));
    relive_status status;
    while ((status = relive_cursor_next(cursor, &event, &bank->error)) != RELIVE_END) {
        require_ok(bank, status);
        const Ledger__Posted *posted =
            relive_message_as(event->message, &ledger__posted__descriptor);
        if (!posted)
            die("%s: event %" PRIu64 " is no ledger.Posted", event->actor, event->seq);
        book(&found, event->actor, posted->cents);
    }
    relive_cursor_close(cursor);
    require_ok(bank, relive_journal_close(journal, &bank->error));
    if (found.events != bank->expected.events)
        die("the store has %" PRIu64 " events, not %" PRIu64, found.events, bank->expected.events);
    if (found.cents != bank->expected.cents)
        die("money was not conserved");
    if (found.by_actor != bank->expected.by_actor)
        die("money went to the wrong accounts");
}

int main(int argc, char **argv)
{
    bool are_transfers = argc == 5 && strcmp(argv[4], "transfers") == 0;
    if (argc != 5 || (!are_transfers && strcmp(argv[4], "deposits") != 0))
        die("usage: STORE ACTORS PRELOAD transfers|deposits; "
            "each line of input is SECONDS IN_FLIGHT");
    setvbuf(stdout, NULL, _IOLBF, 0);
    struct bank bank = {0};
    work_open(&bank.work, parse_count(argv[2]));
    relive_options options = {RELIVE_OPTIONS_INIT, .store = argv[1], .kinds = kinds};
    require_ok(&bank, relive_open(&options, &bank.system, &bank.error));
    require_ok(&bank, relive_inbox_open(bank.system, &bank.inbox, &bank.error));
    for (uint64_t left = parse_count(argv[3]); left; left--)
        send_next(&bank, false, PRELOAD_IN_FLIGHT);
    drain(&bank);
    puts("ready");

    char line[64];
    while (fgets(line, sizeof line, stdin)) {
        line[strcspn(line, "\n")] = '\0';
        char *rest;
        double seconds = strtod(line, &rest);
        run(&bank, are_transfers, parse_count(rest), seconds);
    }
    relive_inbox_close(bank.inbox);
    require_ok(&bank, relive_close(bank.system, &bank.error));
    check(&bank, argv[1]);
    work_close(&bank.work);
    return 0;
}
