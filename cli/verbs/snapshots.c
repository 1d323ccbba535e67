/* relive snapshots: lists them, or drops those that replay can do without. */
#include "cli/confirm.h"
#include "cli/listing.h"
#include "cli/near_actor.h"
#include "cli/report.h"
#include "cli/store.h"

#include <inttypes.h>
#include <relive/recovery.h>

static const struct column columns[] = {
    {"actor", "ACTOR", false},      {"seq", "SEQ", true},    {"bytes", "BYTES", true},
    {"position", "POSITION", true}, {"time", "TIME", false}, {"state_version", "VERSION", true},
    {"partial", NULL, false},       {"damage", NULL, false}, {0},
};

struct shelf {
    const struct invocation *call;
    relive_journal *journal;
    struct listing listing;
};

static relive_status print_snapshot(struct listing *listing, const relive_snapshot *snapshot)
{
    listing_text(listing, snapshot->actor);
    listing_count(listing, snapshot->seq);
    listing_count(listing, snapshot->bytes);
    listing_count(listing, snapshot->position);
    listing_time(listing, snapshot->time);
    listing_count(listing, snapshot->state_version);
    listing_bool(listing, snapshot->partial);
    listing_text(listing, snapshot->damage);
    return listing_end_row(listing);
}

static relive_status on_listed(void *context, const relive_snapshot *snapshot)
{
    struct shelf *shelf = context;
    const struct flag_value *after = &shelf->call->flags[FLAG_AFTER];
    if (snapshot->damage)
        report_failure(RELIVE_DAMAGED, "actor '%s', snapshot %" PRIu64 ": %s", snapshot->actor,
                       snapshot->seq, snapshot->damage);
    else if (after->given && snapshot->position <= after->count)
        return RELIVE_OK;
    return print_snapshot(&shelf->listing, snapshot);
}

/* It goes on when nobody reads the output: what is dropped must not depend on that. */
static relive_status on_dropped(void *context, const relive_snapshot *snapshot)
{
    print_snapshot(&((struct shelf *)context)->listing, snapshot);
    return RELIVE_OK;
}

static relive_status on_kept(void *context, const relive_snapshot *snapshot)
{
    (void)context;
    report_note("actor '%s', snapshot %" PRIu64 " stays: replay cannot do without it",
                snapshot->actor, snapshot->seq);
    return RELIVE_OK;
}

static relive_status on_counted(void *context, const relive_snapshot *snapshot)
{
    (void)snapshot;
    ++*(uint64_t *)context;
    return RELIVE_OK;
}

static bool is_confirmed(struct shelf *shelf, relive_drop_options options)
{
    uint64_t count = 0;
    options.dry_run = true;
    options.dropped = on_counted;
    options.context = &count;
    relive_error error;
    if (!report_check(relive_drop_snapshots(shelf->journal, &options, &error), &error))
        return false;
    return count == 0 || confirm("Drop", count, "snapshot");
}

static void drop(struct shelf *shelf, bool must_ask)
{
    const struct invocation *call = shelf->call;
    relive_drop_options options = {
        RELIVE_DROP_OPTIONS_INIT,
        .actor = call->operands[0],
        .after_position = call->flags[FLAG_AFTER].count,
        .dry_run = call->flags[FLAG_DRY_RUN].given,
    };
    if (must_ask && !is_confirmed(shelf, options))
        return;
    options.dropped = on_dropped;
    options.kept = on_kept;
    options.context = shelf;
    relive_error error;
    relive_status status = relive_drop_snapshots(shelf->journal, &options, &error);
    listing_flush(&shelf->listing);
    uint64_t count = shelf->listing.rows;
    if (report_check(status, &error) && shelf->listing.layout != LAYOUT_JSON)
        report_note("%s %" PRIu64 " snapshot%s", options.dry_run ? "would drop" : "dropped", count,
                    count == 1 ? "" : "s");
}

static void list(struct shelf *shelf)
{
    relive_error error;
    relive_status status =
        relive_snapshot_list(shelf->journal, shelf->call->operands[0], on_listed, shelf, &error);
    listing_flush(&shelf->listing);
    if (status != RELIVE_END)
        report_check(status, &error);
}

static void run(const struct invocation *call)
{
    bool deletes = call->flags[FLAG_DROP].given && !call->flags[FLAG_DRY_RUN].given;
    bool must_ask = deletes && !call->flags[FLAG_YES].given;
    if (must_ask && !confirm_is_possible("--drop deletes snapshots"))
        return;
    struct shelf shelf = {
        .call = call,
        .journal = store_open(call, deletes ? RELIVE_WRITE : RELIVE_READ),
    };
    if (!shelf.journal)
        return;
    near_actor_suggest(shelf.journal, call->operands[0]);
    listing_open(&shelf.listing, call, LAYOUT_TABLE, columns);
    if (call->flags[FLAG_DROP].given)
        drop(&shelf, must_ask);
    else
        list(&shelf);
    listing_close(&shelf.listing);
    store_close(shelf.journal);
}

static const struct verb_flag flags[] = {
    {.flag = FLAG_AFTER, .help = "only those that cover a later position"},
    {.flag = FLAG_DROP, .help = "delete them, where replay can do without"},
    {.flag = FLAG_DRY_RUN, .help = "print what --drop would delete", .needs = FLAG_DROP},
    {.flag = FLAG_YES, .help = "do not ask; needed off a terminal", .needs = FLAG_DROP},
    {0},
};

const struct verb snapshots_verb = {
    .name = "snapshots",
    .operands = "[ACTOR]",
    .max_operands = 1,
    .summary = "List snapshots, or drop those that replay can do without",
    .details = "After a deploy whose code computed wrong states, drop the snapshots that it took.\n"
               "--drop prints those that go. One that stands in for deleted or damaged events\n"
               "stays.",
    .example = "relive snapshots bank.db --drop --after 30000 --dry-run",
    .flags = flags,
    .run = run,
};
