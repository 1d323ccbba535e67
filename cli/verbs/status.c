/* relive status: the store at a glance. */
#include "cli/listing.h"
#include "cli/report.h"
#include "cli/store.h"

static const struct column columns[] = {
    {.key = "events", .title = "Events"},
    {.key = "actors", .title = "Actors"},
    {.key = "snapshots", .title = "Snapshots"},
    {.key = "position", .title = "Position"},
    {.key = "bytes", .title = "Bytes"},
    {.key = "format", .title = "Format"},
    {.key = "owner", .title = "Owner"},
    {.key = "unclean", .title = "Unclean stop"},
    {.key = "store_id", .title = "Store id"},
    {.key = "used_bytes", .title = "Bytes in use"},
    {.key = "max_bytes", .title = "Budget"},
    {.key = "health", .title = "Health"},
    {0},
};

static void print_info(const struct invocation *call, const relive_journal_info *info)
{
    char id[2 * sizeof info->store_id + 1] = {0};
    for (size_t i = 0; i < sizeof info->store_id; i++) {
        id[2 * i] = "0123456789abcdef"[info->store_id[i] >> 4];
        id[2 * i + 1] = "0123456789abcdef"[info->store_id[i] & 15];
    }
    struct listing listing;
    listing_open(&listing, call, LAYOUT_FACTS, columns);
    listing_count(&listing, info->events);
    listing_count(&listing, info->actors);
    listing_count(&listing, info->snapshots);
    listing_count(&listing, info->position);
    listing_bytes(&listing, info->bytes);
    listing_count(&listing, info->format);
    if (info->owner)
        listing_count(&listing, (uint64_t)info->owner);
    else
        listing_null(&listing);
    listing_bool(&listing, info->unclean);
    listing_text(&listing, id);
    listing_bytes(&listing, info->used_bytes);
    if (info->max_bytes)
        listing_bytes(&listing, info->max_bytes);
    else
        listing_null(&listing);
    listing_text(&listing, relive_health_name(info->health));
    listing_end_row(&listing);
    listing_close(&listing);
}

static void run(const struct invocation *call)
{
    relive_journal *journal = store_open(call, RELIVE_READ);
    if (!journal)
        return;
    relive_journal_info info = {RELIVE_JOURNAL_INFO_INIT};
    relive_error error;
    relive_status status = relive_journal_describe(journal, &info, &error);
    if (status == RELIVE_OK || status == RELIVE_DAMAGED)
        print_info(call, &info);
    report_check(status, &error);
    store_close(journal);
}

const struct verb status_verb = {
    .name = "status",
    .summary = "Show the store at a glance",
    .details =
        "Prints the retained events, the actors, the snapshots, the newest position, the\n"
        "size of the files, their format, and the process that owns the store, if any.\n"
        "Then the bytes in use, the disk budget if there is one, and the health: ok, low or\n"
        "full.",
    .example = "relive status bank.db",
    .flags = (const struct verb_flag[]){{0}},
    .run = run,
};
