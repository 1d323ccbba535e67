/* relive effects: lists the effects that have not been finished. */
#include "cli/listing.h"
#include "cli/payload.h"
#include "cli/report.h"
#include "cli/store.h"

#include <relive/effect.h>

static const struct column columns[] = {
    {"key", "KEY", false},
    {"actor", "ACTOR", false},
    {"type", "TYPE", false},
    {"requested_at", "REQUESTED AT", false},
    {"attempts", "ATTEMPTS", true},
    {"retry_at", "RETRY AT", false},
    {"last_error", "LAST ERROR", false},
    {"correlation", NULL, false},
    {"position", NULL, true},
    {"data", "DATA", false},
    {0},
};

struct survey {
    relive_journal *journal;
    struct listing listing;
};

static relive_status print_effect(void *context, const relive_effect *effect)
{
    struct survey *survey = context;
    struct listing *listing = &survey->listing;
    listing_text(listing, effect->key);
    listing_text(listing, effect->actor);
    listing_text(listing, relive_message_type(effect->request));
    listing_time(listing, effect->requested_at);
    listing_count(listing, effect->attempt);
    if (effect->retry_at)
        listing_time(listing, effect->retry_at);
    else
        listing_null(listing);
    listing_text(listing, *effect->last_error ? effect->last_error : NULL);
    listing_text(listing, effect->correlation);
    listing_count(listing, effect->position);

    struct schema_sources sources = {NULL, survey->journal, effect->position};
    relive_error error;
    relive_status status =
        payload_write(listing_begin_value(listing), effect->request, sources, &error);
    listing_end_value(listing);
    if (status != RELIVE_OK)
        report_failure(status, "effect %s, in base64: %s", effect->key, error.message);
    return listing_end_row(listing);
}

static void run(const struct invocation *call)
{
    struct survey survey = {.journal = store_open(call, RELIVE_READ)};
    if (!survey.journal)
        return;
    listing_open(&survey.listing, call, LAYOUT_TABLE, columns);
    relive_error error;
    relive_status status = relive_list_effects(survey.journal, print_effect, &survey, &error);
    listing_flush(&survey.listing);
    if (status != RELIVE_END)
        report_check(status, &error);
    listing_close(&survey.listing);
    store_close(survey.journal);
}

static const struct verb_flag flags[] = {{0}};

const struct verb effects_verb = {
    .name = "effects",
    .summary = "List the effects that the host has not finished",
    .details = "Oldest first, each with its idempotency key and the attempts that have begun.\n"
               "Only the application performs them: `relive send` leaves them in the store.",
    .example = "relive effects shop.db --json",
    .flags = flags,
    .run = run,
};
