/* relive restore: a new store from a backup or an export. Its first argument is that source. */
#include "base/error.h"
#include "cli/copying.h"
#include "cli/listing.h"
#include "cli/store.h"
#include "recovery/copy/portable.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

static const struct column columns[] = {
    {.key = "position", .title = "Position"},
    {.key = "events", .title = "Events"},
    {.key = "timers", .title = "Pending timers"},
    {.key = "messages", .title = "Pending messages"},
    {.key = "effects", .title = "Pending effects"},
    {0},
};

static bool open_source(const struct invocation *call, struct restore *restore)
{
    struct stat found;
    if (strcmp(call->store, "-") == 0) {
        restore->name = "standard input";
        restore->descriptor = STDIN_FILENO;
        return true;
    }
    if (store_is_url(call->store) || (stat(call->store, &found) == 0 && S_ISDIR(found.st_mode)))
        return (restore->backup = store_open(call, RELIVE_READ)) != NULL;
    restore->descriptor = open(call->store, O_RDONLY | O_CLOEXEC);
    relive_error error;
    return restore->descriptor >= 0 ||
           report_check(rl_fail_errno(&error, errno, "cannot open " QUOTED, call->store), &error);
}

static void print(const struct invocation *call, const struct restored *restored)
{
    struct listing listing;
    listing_open(&listing, call, LAYOUT_FACTS, columns);
    listing_count(&listing, restored->position);
    listing_count(&listing, restored->events);
    listing_count(&listing, restored->timers);
    listing_count(&listing, restored->messages);
    listing_count(&listing, restored->effects);
    listing_end_row(&listing);
    listing_close(&listing);
    report_note("warning: timers (%" PRIu64 "), messages (%" PRIu64 ") and effects (%" PRIu64
                ") that were pending will run again when the application starts, even if the "
                "original store has run them since",
                restored->timers, restored->messages, restored->effects);
    if (restored->projections)
        report_note("the store has a new id. Projections into actors go on. Those into a callback "
                    "stall, since their read model may be ahead: rebuild each with 'relive "
                    "projections %s --reset NAME'",
                    call->operands[0]);
}

static void run(const struct invocation *call)
{
    struct restore restore = {.descriptor = -1,
                              .name = store_is_url(call->store) ? "the source" : call->store,
                              .store = call->operands[0],
                              .scratch = scratch_folder(),
                              .has_position = call->flags[FLAG_TO_POSITION].given,
                              .position = call->flags[FLAG_TO_POSITION].count};
    if (!restore.store || strcmp(restore.store, "-") == 0) {
        report_usage("restore needs BACKUP and then STORE, a new folder");
        return;
    }
    if (!open_source(call, &restore)) {
        advise_salvage(call->store);
        return;
    }
    struct restored restored;
    relive_error error;
    if (report_check(rl_restore(&restore, &restored, &error), &error))
        print(call, &restored);
    if (restore.backup)
        advise_salvage(call->store);
    else if (restore.descriptor != STDIN_FILENO)
        close(restore.descriptor);
    store_close(restore.backup);
}

static const struct verb_flag flags[] = {
    {.flag = FLAG_TO_POSITION, .help = "stop at the last turn that ends at or before P"},
    {0},
};

const struct verb restore_verb = {
    .name = "restore",
    .source = "BACKUP",
    .operands = "STORE",
    .max_operands = 1,
    .operand_is_store = true,
    .summary = "Make a new store from a backup or an export",
    .details = "BACKUP is a backup's folder, an export's file, or - for an export on standard\n"
               "input. STORE must not exist, or be an empty folder. It gets a new id. Timers,\n"
               "messages and effects that were pending will run again. Either may be a\n"
               "postgresql:// URL, so this moves a store to PostgreSQL and back.",
    .example = "relive restore monday.db bank.db --to-position 5000",
    .flags = flags,
    .advises_on_damage = true,
    .run = run,
};
