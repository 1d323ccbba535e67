/* relive dead-letters: lists the parked or pending durable messages, or changes parked ones. */
#include "cli/confirm.h"
#include "cli/listing.h"
#include "cli/owner.h"
#include "cli/payload.h"
#include "cli/report.h"
#include "cli/store.h"

#include <inttypes.h>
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
    {"parked_at", "PARKED AT", false},
    {"last_error", "LAST ERROR", false},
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
    if (letter->last_error) {
        listing_count(listing, letter->attempts);
        listing_time(listing, letter->parked_at);
        listing_text(listing, letter->last_error);
    }
    return listing_end_row(listing);
}

static const struct column changed_columns[] = {
    {"id", "ID", false},
    {"actor", "TO", false},
    {"type", "TYPE", false},
    {0},
};

static relive_status on_changed(void *listing, uint8_t tag, struct reader *row, relive_error *error)
{
    (void)tag, (void)error;
    for (const struct column *column = changed_columns; column->key; column++)
        listing_text(listing, rl_read_text(row));
    listing_end_row(listing);
    return RELIVE_OK;
}

static relive_status on_counted(void *count, uint8_t tag, struct reader *row, relive_error *error)
{
    (void)tag, (void)row, (void)error;
    ++*(uint64_t *)count;
    return RELIVE_OK;
}

/* `request` has all but the operation and its arguments. */
static relive_status request_change(const struct invocation *call, const char *id, bool retries,
                                    struct owner_request request, relive_error *error)
{
    struct buffer arguments = rl_buffer(rl_system_allocator());
    rl_control_append_optional(&arguments, strcmp(id, "all") == 0 ? NULL : id);
    rl_buffer_append_varint(&arguments, retries);
    rl_buffer_append_varint(&arguments, request.only_reads);
    request.operation = "parked";
    request.arguments = &arguments;
    relive_status status = owner_try(call, &request, error);
    rl_buffer_free(&arguments);
    return status;
}

static bool may_discard(const struct invocation *call, const char *id)
{
    uint64_t count = 0;
    const struct owner_request request = {
        .only_reads = true, .on_row = on_counted, .context = &count};
    relive_error error;
    return confirm_is_possible("--discard gives messages up for good") &&
           report_check(request_change(call, id, false, request, &error), &error) &&
           (count == 0 || confirm("Discard", count, "message"));
}

static void change(const struct invocation *call, const char *id, bool retries)
{
    bool is_dry_run = call->flags[FLAG_DRY_RUN].given;
    if (!retries && !is_dry_run && !call->flags[FLAG_YES].given && !may_discard(call, id))
        return;
    struct listing listing;
    listing_open(&listing, call, LAYOUT_TABLE, changed_columns);
    const struct owner_request request = {
        .only_reads = is_dry_run, .on_row = on_changed, .context = &listing};
    relive_error error;
    relive_status status = request_change(call, id, retries, request, &error);
    listing_flush(&listing);
    static const char *const deeds[2][2] = {{"discarded", "would discard"},
                                            {"retrying", "would retry"}};
    if (report_check(status, &error) && listing.layout != LAYOUT_JSON)
        report_note("%s %" PRIu64 " message%s", deeds[retries][is_dry_run], listing.rows,
                    listing.rows == 1 ? "" : "s");
    listing_close(&listing);
}

static void list(const struct invocation *call)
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

static void run(const struct invocation *call)
{
    const struct flag_value *given = call->flags;
    bool retries = given[FLAG_RETRY].given;
    if (retries || given[FLAG_DISCARD].given)
        change(call, given[retries ? FLAG_RETRY : FLAG_DISCARD].text, retries);
    else if (given[FLAG_DRY_RUN].given || given[FLAG_YES].given)
        report_usage("--dry-run and --yes need --retry or --discard");
    else
        list(call);
}

static const struct verb_flag flags[] = {
    {.flag = FLAG_PENDING,
     .help = "those that are still to be delivered, by receiver",
     .excludes = FLAG_RETRY},
    {.flag = FLAG_RETRY,
     .help = "deliver this parked message again, or `all`",
     .excludes = FLAG_DISCARD},
    {.flag = FLAG_DISCARD, .help = "return it to its sender, or `all`", .excludes = FLAG_PENDING},
    {.flag = FLAG_DRY_RUN, .help = "print what would be retried or discarded"},
    {.flag = FLAG_YES, .help = "do not ask; --discard needs it off a terminal"},
    {0},
};

const struct verb dead_letters_verb = {
    .name = "dead-letters",
    .summary = "List, retry or discard the messages and timers that are parked",
    .details = "A message is parked when its handler has kept failing, or has kept killing the\n"
               "process. Prints each with its last error, oldest first. With no live owner,\n"
               "what is retried or returned is delivered when the application next starts.",
    .example = "relive dead-letters bank.db --json",
    .flags = flags,
    .run = run,
};
