/* relive projections: lists the stored projections, or resets or forgets one. */
#include "cli/confirm.h"
#include "cli/listing.h"
#include "cli/owner.h"
#include "cli/report.h"
#include "cli/store.h"

#include <relive/projection.h>

static const struct column columns[] = {
    {"projection", "PROJECTION", false}, {"state", "STATE", false},
    {"position", "POSITION", true},      {"lag", "LAG", true},
    {"generation", NULL, true},          {"last_error_at", NULL, false},
    {"last_error", "LAST ERROR", false}, {0},
};

struct survey {
    const char *only; /* a name, or NULL for all */
    struct listing listing;
};

static relive_status list_projection(void *context, const relive_projection_info *projection)
{
    struct survey *survey = context;
    struct listing *listing = &survey->listing;
    if (survey->only && strcmp(survey->only, projection->name) != 0)
        return RELIVE_OK;
    listing_text(listing, projection->name);
    listing_text(listing, relive_projection_state_name(projection->state));
    listing_count(listing, projection->position);
    listing_count(listing, projection->lag);
    listing_count(listing, projection->generation);
    if (projection->last_error) {
        listing_time(listing, projection->last_error_at);
        listing_text(listing, projection->last_error);
    } else {
        listing_null(listing);
        listing_null(listing);
    }
    return listing_end_row(listing);
}

static void list(const struct invocation *call, const char *only)
{
    relive_journal *journal = store_open(call, RELIVE_READ);
    if (!journal)
        return;
    struct survey survey = {.only = only};
    listing_open(&survey.listing, call, LAYOUT_TABLE, columns);
    relive_error error;
    relive_status status = relive_list_projections(journal, list_projection, &survey, &error);
    bool is_missing = status == RELIVE_OK && only && !survey.listing.rows;
    listing_close(&survey.listing);
    if (is_missing)
        report_failure(RELIVE_NOT_FOUND, "no projection '%s' is stored", only);
    else if (status != RELIVE_END)
        report_check(status, &error);
    store_close(journal);
}

static void change(const struct invocation *call, const char *name, bool resets)
{
    if (!resets && !call->flags[FLAG_YES].given &&
        !(confirm_is_possible("--forget deletes the projection's offset") &&
          confirm("Forget", 1, "projection")))
        return;
    struct buffer arguments = rl_buffer(rl_system_allocator());
    rl_control_append_text(&arguments, name);
    if (resets)
        rl_buffer_append_varint(&arguments, call->flags[FLAG_AFTER].count);
    const struct owner_request request = {
        .operation = resets ? "reset-projection" : "forget-projection", .arguments = &arguments};
    bool is_done = owner_run(call, &request);
    rl_buffer_free(&arguments);
    if (is_done && resets)
        list(call, name);
    else if (is_done && !call->flags[FLAG_JSON].given)
        report_note("forgot the projection '%s'", name);
}

static void run(const struct invocation *call)
{
    const struct flag_value *given = call->flags;
    bool resets = given[FLAG_RESET].given;
    const char *name = given[resets ? FLAG_RESET : FLAG_FORGET].text;
    if (name && !given[FLAG_DRY_RUN].given)
        change(call, name, resets);
    else if (!name && (given[FLAG_DRY_RUN].given || given[FLAG_YES].given))
        report_usage("--dry-run and --yes need --reset or --forget");
    else
        list(call, name);
}

static const struct verb_flag flags[] = {
    {.flag = FLAG_RESET, .help = "clear this one, and build it again", .excludes = FLAG_FORGET},
    {.flag = FLAG_AFTER, .help = "from here on, not from the start", .needs = FLAG_RESET},
    {.flag = FLAG_FORGET, .help = "remove the offset of one that no longer runs"},
    {.flag = FLAG_DRY_RUN, .help = "print the projection, and leave it"},
    {.flag = FLAG_YES, .help = "do not ask; --forget needs it off a terminal"},
    {0},
};

const struct verb projections_verb = {
    .name = "projections",
    .summary = "List the projections, and how far behind they are",
    .details = "Prints each stored projection as it was last saved, running or not: its state,\n"
               "the position that it has handled, how many positions it has yet to pass, and\n"
               "its last error. A reset takes effect at once in a live owner that runs the\n"
               "projection, and else when it next runs.",
    .example = "relive projections bank.db",
    .flags = flags,
    .run = run,
};
