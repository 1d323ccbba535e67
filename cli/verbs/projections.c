/* relive projections: lists the stored projections, and how far behind they are. */
#include "cli/listing.h"
#include "cli/report.h"
#include "cli/store.h"

#include <relive/projection.h>

static const struct column columns[] = {
    {"projection", "PROJECTION", false}, {"state", "STATE", false},
    {"position", "POSITION", true},      {"lag", "LAG", true},
    {"generation", NULL, true},          {"last_error_at", NULL, false},
    {"last_error", "LAST ERROR", false}, {0},
};

static relive_status list_projection(void *context, const relive_projection_info *projection)
{
    struct listing *listing = context;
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

static void run(const struct invocation *call)
{
    relive_journal *journal = store_open(call, RELIVE_READ);
    if (!journal)
        return;
    struct listing listing;
    listing_open(&listing, call, LAYOUT_TABLE, columns);
    relive_error error;
    relive_status status = relive_list_projections(journal, list_projection, &listing, &error);
    listing_close(&listing);
    if (status != RELIVE_END)
        report_check(status, &error);
    store_close(journal);
}

static const struct verb_flag flags[] = {{0}};

const struct verb projections_verb = {
    .name = "projections",
    .summary = "List the projections, and how far behind they are",
    .details = "Prints each stored projection as it was last saved, running or not: its state,\n"
               "the position that it has handled, how many positions it has yet to pass, and\n"
               "its last error.",
    .example = "relive projections bank.db",
    .flags = flags,
    .run = run,
};
