/* One node of the bank: `node STORE`. Start it as often as you like on one postgresql:// URL.
 * Nothing here knows of the others, and on a folder it is the only one.
 *
 * It reads an order a line, for any account, and does not wait for one before it takes the next.
 * ID is a number that the client chooses, and uses again when it sends the order again.
 *
 *     ID deposit ACCOUNT CENTS
 *     ID transfer ACCOUNT CENTS TO
 *     ID balance ACCOUNT
 *
 * Each gets one line in answer: ID STATUS first|repeat SEQ CENTS [WHY]. */
#include "account.h"
#include "auditor.h"
#include "bank.pb-c.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_WORDS = 5,
    DRAIN_MS = 30000,
    LOOK_UP_MS = 100
};

static atomic_bool has_shut_down;

static void print_answer(const relive_answer *answer)
{
    const Bank__Account *account =
        answer->reply ? relive_message_as(answer->reply, &bank__account__descriptor) : NULL;
    printf("%" PRIu64 " %s %s %" PRIu64 " %" PRId64 " %s\n", answer->tag,
           relive_status_name(answer->status), answer->duplicate ? "repeat" : "first", answer->seq,
           account ? account->cents : 0, answer->error);
}

static void *print_answers(void *inbox)
{
    for (;;) {
        bool are_all_in = atomic_load(&has_shut_down);
        relive_answer *answer = relive_inbox_take(inbox, are_all_in ? 0 : LOOK_UP_MS);
        if (answer)
            print_answer(answer);
        else if (are_all_in)
            return NULL;
        relive_answer_free(answer);
    }
}

static bool parse_number(const char *text, int64_t *number)
{
    char *end;
    errno = 0;
    *number = strtoll(text, &end, 10);
    return errno == 0 && *end == '\0';
}

/* False if the words are no order. */
static bool send_order(relive_inbox *inbox, char **words, size_t count)
{
    Bank__Deposit deposit = BANK__DEPOSIT__INIT;
    Bank__Transfer transfer = BANK__TRANSFER__INIT;
    Bank__GetBalance balance = BANK__GET_BALANCE__INIT;
    relive_send_options options = {RELIVE_SEND_OPTIONS_INIT};
    const ProtobufCMessage *command;
    int64_t id;

    if (count < 3 || !parse_number(words[0], &id) || id < 0)
        return false;
    if (count == 3 && strcmp(words[1], "balance") == 0) {
        command = &balance.base;
    } else if (count == 4 && strcmp(words[1], "deposit") == 0 &&
               parse_number(words[3], &deposit.cents)) {
        command = &deposit.base;
        options.id = words[0];
    } else if (count == 5 && strcmp(words[1], "transfer") == 0 &&
               parse_number(words[3], &transfer.cents)) {
        command = &transfer.base;
        transfer.to = words[4];
        options.id = words[0];
    } else {
        return false;
    }

    relive_error error;
    relive_status status =
        relive_send(inbox, relive_to_name(words[2]), command, &options, (uint64_t)id, &error);
    if (status != RELIVE_OK)
        print_answer(
            &(relive_answer){.status = status, .tag = (uint64_t)id, .error = error.message});
    return true;
}

/* False if any line was no order. */
static bool take_orders(relive_inbox *inbox)
{
    bool were_all_orders = true;
    char *line = NULL;
    size_t room = 0;
    for (size_t number = 1; getline(&line, &room, stdin) >= 0; number++) {
        char *words[MAX_WORDS + 1], *rest = NULL;
        size_t count = 0;
        while (count <= MAX_WORDS && (words[count] = strtok_r(count ? NULL : line, " \n", &rest)))
            count++;
        if (!send_order(inbox, words, count)) {
            fprintf(stderr, "node: line %zu is no order\n", number);
            were_all_orders = false;
        }
    }
    free(line);
    return were_all_orders;
}

static bool report(relive_status status, const relive_error *error)
{
    if (status != RELIVE_OK)
        fprintf(stderr, "node: %s\n", error->message);
    return status == RELIVE_OK;
}

static bool serve(relive_system *system, relive_inbox *inbox)
{
    pthread_t printer;
    if (pthread_create(&printer, NULL, print_answers, inbox) != 0) {
        fprintf(stderr, "node: no thread could be started\n");
        return false;
    }
    relive_error error;
    bool went_well = take_orders(inbox);
    went_well &= report(relive_shutdown(system, DRAIN_MS, &error), &error);
    atomic_store(&has_shut_down, true);
    pthread_join(printer, NULL);
    return went_well;
}

int main(int count, char **words)
{
    if (count != 2) {
        fprintf(stderr, "usage: node STORE\n");
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);

    const relive_kind *const kinds[] = {&bank_account, &auditor_kind, NULL};
    const relive_projection *const projections[] = {&audit_projection, NULL};
    const relive_options options = {RELIVE_OPTIONS_INIT, .store = words[1], .kinds = kinds,
                                    .projections = projections};
    relive_system *system;
    relive_inbox *inbox = NULL;
    relive_error error;
    if (!report(relive_open(&options, &system, &error), &error))
        return 1;
    bool went_well =
        report(relive_inbox_open(system, &inbox, &error), &error) && serve(system, inbox);
    relive_inbox_close(inbox);
    went_well &= report(relive_close(system, &error), &error);
    return went_well ? 0 : 1;
}
