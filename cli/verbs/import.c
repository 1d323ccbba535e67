/* relive import: rows of CSV or JSON become events. */
#include "recovery/import/import.h"

#include "base/error.h"
#include "cli/listing.h"
#include "cli/reading.h"
#include "cli/report.h"
#include "cli/store.h"

#include <inttypes.h>

static const struct column columns[] = {
    {.key = "imported", .title = "Imported"},
    {.key = "skipped", .title = "Already stored"},
    {.key = "bad", .title = "Bad"},
    {0},
};

struct session {
    const struct invocation *call;
    struct reading reading;
};

static relive_status open_store(void *context, relive_access access, relive_journal **journal,
                                relive_error *error)
{
    return store_try_open(((struct session *)context)->call, access, journal, error);
}

static bool check_usage(const struct import_request *request, const struct invocation *call)
{
    if (!call->operands[0])
        report_usage("import needs a FILE, or - for standard input");
    else if (!request->actor && !call->flags[FLAG_ACTOR_FROM_FILENAME].given)
        report_usage("import needs --actor FIELD or --actor-from-filename");
    else if (!request->kind[0] || strchr(request->kind, '/'))
        report_usage("--kind takes a word without a slash, not " QUOTED, request->kind);
    else
        return true;
    return false;
}

static void say_what_is_kept(const struct import_request *request,
                             const struct import_counts *counts, relive_status status)
{
    if (status == RELIVE_UNKNOWN)
        report_note("%" PRIu64 " rows were stored and are kept, and perhaps some after them",
                    counts->imported);
    else if (counts->imported && !request->is_dry_run)
        report_note("%" PRIu64 " %s stored before that, and %s kept", counts->imported,
                    counts->imported == 1 ? "row was" : "rows were",
                    counts->imported == 1 ? "is" : "are");
    else {
        report_note("nothing was stored");
        return;
    }
    if (counts->rows.has_unnamed_rows)
        report_note("sending them again would store them twice: only --source or --id lets import "
                    "know the rows of a pipe");
    else
        report_note("run the same import again to add only what is missing");
}

static void perform(struct session *session, struct import_request *request)
{
    request->input = session->reading.request;
    struct import_counts counts;
    relive_error error;
    relive_status status = rl_import(request, &counts, &error);
    progress_clear(&session->reading.progress);
    if (!report_check(status, &error))
        say_what_is_kept(request, &counts, status);
    else if (request->is_dry_run)
        report_note("this was a dry run: nothing was stored");
    if (status != RELIVE_OK && !counts.imported)
        return;
    struct listing listing;
    listing_open(&listing, session->call, LAYOUT_FACTS, columns);
    listing_count(&listing, counts.imported);
    listing_count(&listing, counts.rows.skipped);
    listing_count(&listing, counts.rows.bad);
    listing_end_row(&listing);
    listing_close(&listing);
}

static void run(const struct invocation *call)
{
    const struct flag_value *given = call->flags;
    struct session session = {.call = call};
    struct import_request request = {
        .kind = given[FLAG_KIND].given ? given[FLAG_KIND].text : "item",
        .actor = given[FLAG_ACTOR].text,
        .type = given[FLAG_TYPE].text,
        .id = given[FLAG_ID].text,
        .is_dry_run = given[FLAG_DRY_RUN].given,
        .open_store = open_store,
        .context = &session,
    };
    if (check_usage(&request, call) &&
        reading_open(&session.reading, call, call->operands, "Importing"))
        perform(&session, &request);
    reading_close(&session.reading);
}

static const struct verb_flag flags[] = {
    {.flag = FLAG_ACTOR,
     .help = "the field that says whose event a row is",
     .excludes = FLAG_ACTOR_FROM_FILENAME},
    {.flag = FLAG_ACTOR_FROM_FILENAME, .help = "one actor a file, named after it"},
    {.flag = FLAG_KIND, .help = "actors are named K/value (item)"},
    {.flag = FLAG_TYPE, .help = "the field with the event's type (else 'row')"},
    {.flag = FLAG_TIME, .help = "the field with the event's time"},
    {.flag = FLAG_TIME_FORMAT,
     .help = "such as %d/%m/%Y; or s, ms, us or ns since 1970",
     .needs = FLAG_TIME},
    {.flag = FLAG_TIMEZONE, .help = "of times without an offset (UTC)"},
    {.flag = FLAG_ID, .help = "a field; skip rows whose actor has had that id"},
    {.flag = FLAG_SOURCE, .help = "know the input by this name, not the file's"},
    {.flag = FLAG_SKIP_BAD, .help = "list bad rows and go on"},
    {.flag = FLAG_DRY_RUN, .help = "check and count, but store nothing"},
    {0},
};

const struct verb import_verb = {
    .name = "import",
    .operands = "FILE...",
    .max_operands = SIZE_MAX,
    .summary = "Store rows of CSV or JSON as events",
    .details = "Each row becomes one event, in file order, with the whole row as its data.\n"
               "A field is a column or key, else a dotted path. The store remembers how much\n"
               "of each file it has, so running again adds only what is missing. A bad row in\n"
               "any file stops it before anything is stored; a pipe (-) keeps the rows before.",
    .example = "relive import shop.db orders.csv --kind order --actor order_id --time placed",
    .flags = flags,
    .run = run,
};
