/* relive compact: rewrites the store smaller, and keeps all history. */
#include "cli/listing.h"
#include "cli/owner.h"
#include "cli/report.h"
#include "cli/store.h"

static const struct column columns[] = {
    {.key = "bytes_before", .title = "Bytes before"},
    {.key = "bytes_after", .title = "Bytes after"},
    {0},
};

/* With the store closed, as `status` finds it: opening and closing it for writing both write. */
static bool measure(const struct invocation *call, uint64_t *bytes)
{
    relive_journal *journal = store_open(call, RELIVE_READ);
    if (!journal)
        return false;
    relive_journal_info info = {RELIVE_JOURNAL_INFO_INIT};
    relive_error error;
    bool is_known = report_check(relive_journal_describe(journal, &info, &error), &error);
    *bytes = info.bytes;
    return store_close(journal) && is_known;
}

static bool rewrite(const struct invocation *call)
{
    struct buffer arguments = rl_buffer(rl_system_allocator());
    rl_buffer_append_varint(&arguments, call->flags[FLAG_RANGE_EVENTS].count);
    rl_buffer_append_varint(&arguments, call->flags[FLAG_EXCEED_BUDGET].given);
    bool is_done =
        owner_run(call, &(struct owner_request){.operation = "compact", .arguments = &arguments});
    rl_buffer_free(&arguments);
    return is_done;
}

static void run(const struct invocation *call)
{
    uint64_t before = 0;
    uint64_t after = 0;
    if (!measure(call, &before) || !store_tell_room(call) || !rewrite(call) ||
        !measure(call, &after))
        return;
    struct listing listing;
    listing_open(&listing, call, LAYOUT_FACTS, columns);
    listing_bytes(&listing, before);
    listing_bytes(&listing, after);
    listing_end_row(&listing);
    listing_close(&listing);
}

static const struct verb_flag flags[] = {
    {.flag = FLAG_RANGE_EVENTS, .help = "events in a sealed range, read back at once (1000000)"},
    {.flag = FLAG_EXCEED_BUDGET, .help = "even if both copies together pass the disk budget"},
    {0},
};

const struct verb compact_verb = {
    .name = "compact",
    .summary = "Shrink the store, keeping all history",
    .details = "Rewrites the log compressed and grouped by actor. Positions stay as they are.\n"
               "It works on a live store, and needs room for the new files beside the old ones.\n"
               "A kill at any point leaves the store whole.",
    .example = "relive compact bank.db",
    .flags = flags,
    .checks_pages = true,
    .run = run,
};
