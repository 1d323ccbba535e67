/* The bank as a program: `bank STORE` reads one order a line, and answers each once it is durable.
 *
 *     deposit NAME CENTS | withdraw NAME CENTS | balance NAME | fail NAME | stop NAME | recreate
 * NAME
 */
#include "account.h"
#include "bank.pb-c.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    STOP_TIMEOUT_MS = 10000
};

static void report(const char *name, relive_status status, const relive_error *error,
                   const char *success)
{
    if (status == RELIVE_OK)
        printf("%s: %s\n", name, success);
    else
        printf("%s: %s: %s\n", name, relive_status_name(status), error->message);
}

static void ask(relive_system *system, const char *name, const ProtobufCMessage *command)
{
    relive_answer *answer;
    relive_error error;
    relive_status status = relive_ask(system, relive_to_name(name), command, NULL, &answer, &error);
    const Bank__Account *account =
        status == RELIVE_OK ? relive_message_as(answer->reply, &bank__account__descriptor) : NULL;
    if (account)
        printf("%s: ok, balance %" PRId64 " cents, seq %" PRIu64 "\n", name, account->cents,
               answer->seq);
    else
        report(name, status, &error, "ok");
    relive_answer_free(answer);
}

static bool parse_cents(const char *text, int64_t *cents)
{
    char *end;
    errno = 0;
    *cents = strtoll(text, &end, 10);
    return errno == 0 && *end == '\0';
}

/* False if the line is no order. */
static bool obey(relive_system *system, const char *verb, const char *name, const char *amount)
{
    Bank__Deposit deposit = BANK__DEPOSIT__INIT;
    Bank__Withdraw withdraw = BANK__WITHDRAW__INIT;
    Bank__GetBalance balance = BANK__GET_BALANCE__INIT;
    Bank__Fail fail = BANK__FAIL__INIT;
    relive_error error;

    if (amount && strcmp(verb, "deposit") == 0 && parse_cents(amount, &deposit.cents))
        ask(system, name, &deposit.base);
    else if (amount && strcmp(verb, "withdraw") == 0 && parse_cents(amount, &withdraw.cents))
        ask(system, name, &withdraw.base);
    else if (!amount && strcmp(verb, "balance") == 0)
        ask(system, name, &balance.base);
    else if (!amount && strcmp(verb, "fail") == 0)
        ask(system, name, &fail.base);
    else if (!amount && strcmp(verb, "stop") == 0)
        report(name,
               relive_stop(system, relive_to_name(name), RELIVE_STOP_NOW, STOP_TIMEOUT_MS, &error),
               &error, "stopped");
    else if (!amount && strcmp(verb, "recreate") == 0)
        report(name, relive_recreate(system, name, &error), &error, "recreated");
    else
        return false;
    return true;
}

/* False if any line was no order. */
static bool serve(relive_system *system)
{
    static const char blanks[] = " \t\r\n";
    bool all_understood = true;
    char *line = NULL, *rest;
    size_t capacity = 0;
    for (unsigned long number = 1; getline(&line, &capacity, stdin) >= 0; number++) {
        const char *verb = strtok_r(line, blanks, &rest);
        const char *name = strtok_r(NULL, blanks, &rest);
        const char *amount = strtok_r(NULL, blanks, &rest);
        if (verb && (!name || strtok_r(NULL, blanks, &rest) || !obey(system, verb, name, amount))) {
            printf("line %lu: expected deposit or withdraw NAME CENTS, or balance, fail, stop or "
                   "recreate NAME\n",
                   number);
            all_understood = false;
        }
        fflush(stdout);
    }
    free(line);
    return all_understood;
}

int main(int argc, char **argv)
{
    if (argc != 2 || argv[1][0] == '-') {
        fprintf(stderr, "usage: echo 'deposit account/7 900' | bank STORE\n");
        return 2;
    }
    const relive_kind *const kinds[] = {&bank_account, NULL};
    const relive_options options = {RELIVE_OPTIONS_INIT, .store = argv[1], .kinds = kinds};
    relive_system *system;
    relive_error error;
    bool all_understood = false;
    relive_status status = relive_open(&options, &system, &error);
    if (status == RELIVE_OK) {
        all_understood = serve(system);
        status = relive_close(system, &error);
    }
    if (status != RELIVE_OK)
        fprintf(stderr, "bank: %s\n", error.message);
    return status == RELIVE_OK && all_understood ? 0 : 1;
}
