/* Opening and closing the store that an invocation names. */
#include "cli/store.h"

#include "cli/report.h"

#include <inttypes.h>
#include <string.h>

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool store_check_location(const char *store)
{
    if (!starts_with(store, "postgresql://") && !starts_with(store, "postgres://"))
        return true;
    /* The URL is left out: it may hold a password. */
    report_failure(RELIVE_INVALID, "this build has no PostgreSQL back end; give a folder as STORE");
    return false;
}

static void on_log(void *context, const relive_log_entry *entry)
{
    if (entry->status == RELIVE_DAMAGED)
        report_status(RELIVE_DAMAGED);
    report_log(context, entry);
}

relive_status store_try_open(const struct invocation *call, relive_access access,
                             relive_journal **journal, relive_error *error)
{
    relive_journal_options options = {RELIVE_JOURNAL_OPTIONS_INIT, .log = on_log,
                                      .check_pages = call->verb->checks_pages};
    *journal = NULL;
    return relive_journal_open(call->store, access, &options, journal, error);
}

relive_journal *store_open(const struct invocation *call, relive_access access)
{
    relive_journal *journal;
    relive_error error;
    return report_check(store_try_open(call, access, &journal, &error), &error) ? journal : NULL;
}

bool store_close(relive_journal *journal)
{
    relive_error error;
    return report_check(relive_journal_close(journal, &error), &error);
}

bool store_tell_room(const struct invocation *call)
{
    enum {
        MB = 1000000
    };
    relive_journal *journal = store_open(call, RELIVE_READ);
    relive_rewrite_room room;
    /* The rewrite looks again, and reports what stands in its way. */
    if (journal && relive_journal_rewrite_room(journal, &room, NULL) == RELIVE_OK)
        report_note("the rewrite needs up to %" PRIu64 " MB beside the present files",
                    (room.needed + MB - 1) / MB);
    return journal && store_close(journal);
}
