/* relive dead-letters: lists the durable messages that are parked, or those that are pending. */
#include "cli/listing.h"
#include "cli/payload.h"
#include "cli/report.h"
#include "cli/store.h"

#include <relive/mail.h>

static const struct column parked_columns[] = {
    {"id", "ID", false},
    {"actor", "TO", false},
    {"from", "FROM", false},
    {"timer", "TIMER", false},
    {"correlation", NULL, false},
    {"type", "TYPE", false},
    {"data", "DATA", false},
    {"attempts", "ATTEMPTS", true},
    {"parked", "PARKED", false},
    {"cause", "CAUSE", false},
    {0},
};

static const struct column pending_columns[] = {
    {"id", "ID", false},          {"actor", "TO", false},
    {"from", "FROM", false},      {"timer", "TIMER", false},
    {"correlation", NULL, false}, {"type", "TYPE", false},
    {"data", "DATA", false},      {0},
};

struct letters {
    relive_journal *journal;
    struct listing listing;
};

static relive_status list_letter(void *context, const relive_letter *letter)
{
    struct letters *letters = context;
    struct listing *listing = &letters->listing;
    listing_text(listing, letter->id);
    listing_text(listing, letter->to);
    listing_text(listing, letter->from);
    listing_text(listing, letter->timer);
    listing_text(listing, letter->correlation);
    listing_text(listing, relive_message_type(letter->message));
    const struct schema_sources sources = {.journal = letters->journal,
                                           .position = letter->position};
    relive_error error;
    relive_status status =
        payload_write(listing_begin_value(listing), letter->message, sources, &error);
    listing_end_value(listing);
    if (status != RELIVE_OK)
        report_failure(status, "the message %s: %s", letter->id, error.message);
    if (letter->cause) {
        listing_count(listing, letter->attempts);
        listing_time(listing, letter->parked_at);
        listing_text(listing, letter->cause);
    }
    return listing_end_row(listing);
}

static void run(const struct invocation *call)
{
    struct letters letters = {.journal = store_open(call, RELIVE_READ)};
    if (!letters.journal)
        return;
    bool is_pending = call->flags[FLAG_PENDING].given;
    listing_open(&letters.listing, call, LAYOUT_TABLE,
                 is_pending ? pending_columns : parked_columns);
    relive_error error;
    relive_status status = (is_pending ? relive_list_pending : relive_list_parked)(
        letters.journal, list_letter, &letters, &error);
    listing_close(&letters.listing);
    if (status != RELIVE_END)
        report_check(status, &error);
    store_close(letters.journal);
}

static const struct verb_flag flags[] = {
    {.flag = FLAG_PENDING, .help = "those that are still to be delivered, by receiver"},
    {0},
};

const struct verb dead_letters_verb = {
    .name = "dead-letters",
    .summary = "List the durable messages and timers that are parked",
    .details = "A message is parked when its handler has kept failing, or has kept killing the\n"
               "process. Prints each with its cause, oldest first.",
    .example = "relive dead-letters bank.db --json",
    .flags = flags,
    .run = run,
};
