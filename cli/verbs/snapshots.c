/* relive snapshots: lists them, or drops those that replay can do without. */
#include "cli/confirm.h"
#include "cli/listing.h"
#include "cli/near_actor.h"
#include "cli/owner.h"
#include "cli/report.h"
#include "cli/store.h"

#include <inttypes.h>
#include <relive/snapshot.h>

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
static relive_status on_dropped(void *context, uint8_t goes, struct reader *row,
                                relive_error *error)
{
    (void)error;
    relive_snapshot snapshot = {.actor = rl_read_text(row)};
    snapshot.seq = rl_read_varint(row);
    snapshot.bytes = rl_read_varint(row);
    snapshot.position = rl_read_varint(row);
    snapshot.time = (int64_t)rl_read_varint(row);
    snapshot.state_version = (uint32_t)rl_read_varint(row);
    snapshot.partial = rl_read_varint(row);
    const char *damage = rl_read_text(row);
    snapshot.damage = damage && *damage ? damage : NULL;
    if (row->failed)
        return RELIVE_OK;
    if (goes)
        print_snapshot(&((struct shelf *)context)->listing, &snapshot);
    else
        report_note("actor '%s', snapshot %" PRIu64 " stays: replay cannot do without it",
                    snapshot.actor, snapshot.seq);
    return RELIVE_OK;
}

static relive_status on_counted(void *context, uint8_t goes, struct reader *row,
                                relive_error *error)
{
    (void)row, (void)error;
    *(uint64_t *)context += goes;
    return RELIVE_OK;
}

static relive_status request_drop(const struct invocation *call, bool is_dry_run,
                                  owner_row_fn *on_row, void *context, relive_error *error)
{
    struct buffer arguments = rl_buffer(rl_system_allocator());
    rl_control_append_optional(&arguments, call->operands[0]);
    rl_buffer_append_varint(&arguments, call->flags[FLAG_AFTER].count);
    rl_buffer_append_varint(&arguments, is_dry_run);
    const struct owner_request request = {.operation = "drop-snapshots",
                                          .arguments = &arguments,
                                          .only_reads = is_dry_run,
                                          .on_row = on_row,
                                          .context = context};
    relive_status status = owner_try(call, &request, error);
    rl_buffer_free(&arguments);
    return status;
}

static bool is_confirmed(const struct invocation *call)
{
    if (call->flags[FLAG_DRY_RUN].given || call->flags[FLAG_YES].given)
        return true;
    uint64_t count = 0;
    relive_error error;
    return confirm_is_possible("--drop deletes snapshots") &&
           report_check(request_drop(call, true, on_counted, &count, &error), &error) &&
           (count == 0 || confirm("Drop", count, "snapshot"));
}

static void drop(struct shelf *shelf)
{
    bool is_dry_run = shelf->call->flags[FLAG_DRY_RUN].given;
    relive_error error;
    relive_status status = request_drop(shelf->call, is_dry_run, on_dropped, shelf, &error);
    listing_flush(&shelf->listing);
    uint64_t count = shelf->listing.rows;
    if (report_check(status, &error) && shelf->listing.layout != LAYOUT_JSON)
        report_note("%s %" PRIu64 " snapshot%s", is_dry_run ? "would drop" : "dropped", count,
                    count == 1 ? "" : "s");
}

static void list(struct shelf *shelf)
{
    relive_error error;
    relive_status status =
        relive_list_snapshots(shelf->journal, shelf->call->operands[0], on_listed, shelf, &error);
    listing_flush(&shelf->listing);
    if (status != RELIVE_END)
        report_check(status, &error);
}

static void run(const struct invocation *call)
{
    struct shelf shelf = {.call = call};
    bool drops = call->flags[FLAG_DROP].given;
    if (!drops)
        shelf.journal = store_open(call, RELIVE_READ);
    if (drops ? !is_confirmed(call) : !shelf.journal)
        return;
    if (!drops)
        near_actor_suggest(shelf.journal, call->operands[0]);
    listing_open(&shelf.listing, call, LAYOUT_TABLE, columns);
    if (drops)
        drop(&shelf);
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
