/* Makes a bank's store whose bytes are the same in every run, so that seeded damage hits the same
 * place. Threads and a real clock would change how commands fall into blocks and pages. Its ring is
 * the smallest, which makes it quick to copy.
 *
 *     steady_bank STORE DEPOSITS [RANGE_EVENTS]     with the latter, it is compacted
 *
 * With a RANGE_EVENTS of 0 it ends as if it were killed.
 */
#include "account.h"
#include "bank.pb-c.h"
#include "base/manual_host.h"
#include "journal/lmdb/open.h"
#include "journal/lmdb/ring.h"
#include "runtime/system.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    ACCOUNTS = 4,
    DEPOSITS_A_COMMIT = 50,
};

/* Deposit N is of N cents, under the id N, to account N % ACCOUNTS. */
static relive_status deposit(relive_system *system, long number, relive_error *error)
{
    char actor[32];
    char id[32];
    snprintf(actor, sizeof actor, "account/%ld", number % ACCOUNTS);
    snprintf(id, sizeof id, "%ld", number);
    Bank__Deposit command = BANK__DEPOSIT__INIT;
    command.cents = number;
    relive_send_options options = {RELIVE_SEND_OPTIONS_INIT, .id = id};
    return relive_tell(system, relive_to_name(actor), &command.base, &options, error);
}

int main(int count, char **words)
{
    if (count < 3)
        return 2;
    struct manual_host manual;
    rl_manual_host_init(&manual, 1);
    const relive_kind *const kinds[] = {&bank_account, NULL};
    relive_options options = {RELIVE_OPTIONS_INIT, .kinds = kinds};
    struct lmdb_settings settings = {.ring_bytes = RING_MIN_BYTES};
    struct backend *backend = NULL;
    relive_system *system = NULL;
    relive_error error;
    relive_status status =
        rl_lmdb_open(&manual.host, words[1], RELIVE_CREATE, &settings, &backend, &error);
    if (status == RELIVE_OK)
        status = rl_system_open_on(&manual.host, backend, &options, &system, &error);

    long deposits = strtol(words[2], NULL, 10);
    for (long number = 0; number < deposits && status == RELIVE_OK; number++) {
        status = deposit(system, number, &error);
        if (number % DEPOSITS_A_COMMIT == 0 || number == deposits - 1)
            rl_manual_host_settle(&manual);
    }
    if (status == RELIVE_OK && count > 3 && strcmp(words[3], "0") == 0)
        _Exit(0);
    if (status == RELIVE_OK && count > 3) {
        relive_compact_options compaction = {RELIVE_COMPACT_OPTIONS_INIT,
                                             .range_events = strtoull(words[3], NULL, 10)};
        status = relive_journal_compact(relive_system_journal(system), &compaction, &error);
    }
    if (status != RELIVE_OK)
        fprintf(stderr, "steady_bank: %s\n", error.message);
    return relive_close(system, NULL) != RELIVE_OK || status != RELIVE_OK;
}
