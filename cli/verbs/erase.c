/* relive erase: takes all that some actors have stored out of the store's files. */
#include "cli/confirm.h"
#include "cli/listing.h"
#include "cli/near_actor.h"
#include "cli/owner.h"
#include "cli/report.h"
#include "cli/store.h"

static const struct column columns[] = {
    {.key = "actors", .title = "Actors"},
    {.key = "deleted", .title = "Events"},
    {.key = "timers", .title = "Timers"},
    {.key = "parked", .title = "Parked letters"},
    {.key = "dry_run"},
    {0},
};

struct erasing {
    uint64_t actors;
    uint64_t deleted;
    uint64_t timers;
    uint64_t parked;
};

static relive_status on_row(void *context, uint8_t tag, struct reader *row, relive_error *error)
{
    (void)tag;
    (void)error;
    struct erasing *erasing = context;
    rl_read_text(row);
    rl_read_varint(row);
    erasing->actors++;
    erasing->deleted += rl_read_varint(row);
    erasing->timers += rl_read_varint(row);
    erasing->parked += rl_read_varint(row);
    return RELIVE_OK;
}

static bool erase(const struct invocation *call, bool is_dry, struct erasing *erasing)
{
    size_t count = 0;
    while (call->operands[count])
        count++;
    struct buffer arguments = rl_buffer(rl_system_allocator());
    rl_buffer_append_varint(&arguments, is_dry);
    rl_buffer_append_varint(&arguments, call->flags[FLAG_EXCEED_BUDGET].given);
    rl_buffer_append_varint(&arguments, count);
    for (size_t i = 0; i < count; i++)
        rl_control_append_text(&arguments, call->operands[i]);
    *erasing = (struct erasing){0};
    bool is_done = owner_run(call, &(struct owner_request){.operation = "erase",
                                                           .arguments = &arguments,
                                                           .only_reads = is_dry,
                                                           .on_row = on_row,
                                                           .context = erasing});
    rl_buffer_free(&arguments);
    return is_done;
}

static void run(const struct invocation *call)
{
    bool is_dry = call->flags[FLAG_DRY_RUN].given;
    bool must_ask = !is_dry && !call->flags[FLAG_YES].given;
    struct erasing erasing;
    if (!call->operands[0]) {
        report_usage("erase needs an ACTOR, such as account/25");
        return;
    }
    near_actor_suggest_for(call);
    if ((must_ask && !confirm_is_possible("erase deletes actors for good")) ||
        !store_tell_room(call))
        return;
    if (must_ask && !(erase(call, true, &erasing) &&
                      confirm("Erase for good, with all their history,", erasing.actors, "actor")))
        return;
    /* Each node erases its own actors, so a refusal must come before any of them begins. */
    if (!must_ask && !is_dry && store_is_url(call->store) && !erase(call, true, &erasing))
        return;
    if (!erase(call, is_dry, &erasing))
        return;
    struct listing listing;
    listing_open(&listing, call, LAYOUT_FACTS, columns);
    listing_count(&listing, erasing.actors);
    listing_count(&listing, erasing.deleted);
    listing_count(&listing, erasing.timers);
    listing_count(&listing, erasing.parked);
    listing_bool(&listing, is_dry);
    listing_end_row(&listing);
    listing_close(&listing);
    report_note("%s; erase cannot reach backups, exports, archives, read models, or the copies "
                "that other actors have stored",
                is_dry                      ? "nothing was changed"
                : store_is_url(call->store) ? "their data is gone from the store's tables, though "
                                              "not from the server's write-ahead log"
                                            : "their data is gone from the store's files");
}

static const struct verb_flag flags[] = {
    {.flag = FLAG_EXCEED_BUDGET, .help = "even if both copies together pass the disk budget"},
    {.flag = FLAG_DRY_RUN, .help = "print what it would erase, or why it would refuse"},
    {.flag = FLAG_YES, .help = "do not ask; needed off a terminal"},
    {0},
};

const struct verb erase_verb = {
    .name = "erase",
    .operands = "ACTOR...",
    .max_operands = SIZE_MAX,
    .summary = "Remove all that some actors have stored, from every file",
    .details = "Rewrites the store without their events, snapshots, answers, timers and parked\n"
               "letters. Each goes on from an empty state at its old number, and a command that\n"
               "is sent again has no effect. It refuses while they have undelivered messages or\n"
               "unfinished effects. It works on a live store, and needs room as `compact` does.\n"
               "It cannot reach backups, archives, or other actors' copies.",
    .example = "relive erase bank.db account/25 account/26 --yes",
    .flags = flags,
    .checks_pages = true,
    .run = run,
};
