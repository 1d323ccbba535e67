/* relive backup: a consistent, verified copy of a store, which may be live. */
#include "cli/copying.h"
#include "cli/listing.h"
#include "cli/store.h"

#include <relive/backup.h>

static const struct column columns[] = {
    {.key = "position", .title = "Position"},
    {0},
};

static void run(const struct invocation *call)
{
    const char *destination = call->operands[0];
    if (!destination || strcmp(destination, "-") == 0) {
        report_usage("backup needs DEST, a new folder; to write to a pipe, use 'relive export'");
        return;
    }
    relive_journal *journal = store_open(call, RELIVE_READ);
    uint64_t position;
    relive_error error;
    if (journal && report_check(relive_backup(journal, destination, &position, &error), &error)) {
        struct listing listing;
        listing_open(&listing, call, LAYOUT_FACTS, columns);
        listing_count(&listing, position);
        listing_end_row(&listing);
        listing_close(&listing);
    }
    store_close(journal);
    advise_salvage(call->store);
}

const struct verb backup_verb = {
    .name = "backup",
    .operands = "DEST",
    .max_operands = 1,
    .operand_is_store = true,
    .summary = "Make a consistent, verified copy, also of a live store",
    .details =
        "DEST must not exist, or be an empty folder. The copy is a store of its own, with a\n"
        "new id. It is synced and verified before it appears, whole or not at all.",
    .example = "relive backup bank.db monday.db",
    .flags = (const struct verb_flag[]){{0}},
    .advises_on_damage = true,
    .run = run,
};
