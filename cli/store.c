/* Opening and closing the store that an invocation names. */
#include "cli/store.h"

#include "base/error.h"
#include "base/url.h"
#include "cli/passwords.h"
#include "cli/report.h"
#include "journal/rewrite_room.h"

#include <inttypes.h>
#include <string.h>

bool store_is_url(const char *store)
{
    return rl_is_database_url(store);
}

static bool check_store(const char *word)
{
    if (store_is_url(word) || !passwords_is_address(word))
        return true;
    report_failure(RELIVE_INVALID,
                   QUOTED " looks like an address, but a store's begins with postgresql://; for a "
                          "folder of that name, put ./ before it",
                   word);
    return false;
}

/* As a file's name or an actor's, it could end up on disk or in the output. */
static bool check_other(const struct invocation *call, const char *word, bool is_path)
{
    if (!word)
        return true;
    bool holds_password = passwords_is_address(word) && passwords_may_be_in(word);
    if (is_path ? !holds_password && !store_is_url(word)
                : !holds_password || !strcasestr(word, "postgres"))
        return true;
    report_usage("%s takes no database's address where " QUOTED " stands; see 'relive %s --help'",
                 call->verb->name, word, call->verb->name);
    return false;
}

bool store_check_places(const struct invocation *call)
{
    const struct verb *verb = call->verb;
    bool is_good = check_store(call->store);
    for (char *const *word = call->operands; *word && is_good; word++)
        is_good = verb->operand_is_store ? check_store(*word) : check_other(call, *word, false);
    for (int flag = 0; flag < FLAG_COUNT && is_good; flag++)
        is_good = check_other(call, call->flags[flag].text,
                              flag == FLAG_ARCHIVE || flag == FLAG_PLUGIN || flag == FLAG_SALVAGE ||
                                  flag == FLAG_SPARK_DIR || flag == FLAG_SOURCE);
    return is_good;
}

bool store_check_folder(const struct invocation *call, const char *what, const char *instead)
{
    if (store_is_url(call->store))
        report_failure(RELIVE_INVALID, "%s makes no sense on PostgreSQL: %s", what, instead);
    return !store_is_url(call->store);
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
    struct rewrite_room room;
    /* The rewrite looks again, and reports what stands in its way. */
    if (journal && !store_is_url(call->store) &&
        rl_journal_rewrite_room(journal, &room, NULL) == RELIVE_OK)
        report_note("the rewrite needs up to %" PRIu64 " MB beside the present files",
                    (room.needed + MB - 1) / MB);
    return journal && store_close(journal);
}
