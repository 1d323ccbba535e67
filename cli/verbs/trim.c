/* relive trim: deletes the events that nothing needs, and says what it kept and for whom. */
#include "runtime/control/trim.h"

#include "base/error.h"
#include "base/json.h"
#include "cli/archive.h"
#include "cli/confirm.h"
#include "cli/listing.h"
#include "cli/near_actor.h"
#include "cli/output.h"
#include "cli/owner.h"
#include "cli/report.h"

static const struct column summary_columns[] = {
    {.key = "deleted"}, {.key = "dry_run"}, {.key = "kept_for"}, {0}};
static const struct column kept_columns[] = {
    {"actor", "ACTOR", false}, {"events", "KEPT", true}, {"reason", "BECAUSE", false}, {0}};

struct trimming {
    struct archive archive;
    struct buffer kept; /* the rows of that kind, one after another */
    bool has_ended;
    uint64_t deleted;
};

static relive_status on_row(void *context, uint8_t tag, struct reader *row, relive_error *error)
{
    struct trimming *trimming = context;
    if (tag == TRIM_ROW_EVENT && trimming->archive.path)
        return archive_add(&trimming->archive, rl_slice(row->at, row->left), error);
    if (tag == TRIM_ROW_SYNC && trimming->archive.path)
        return archive_sync(&trimming->archive, error);
    if (tag == TRIM_ROW_KEPT)
        rl_buffer_append(&trimming->kept, row->at, row->left);
    if (tag == TRIM_ROW_DELETED) {
        trimming->deleted += rl_read_varint(row);
        trimming->has_ended = true;
    }
    return trimming->kept.failed ? rl_no_memory(error) : RELIVE_OK;
}

static bool trim(const struct invocation *call, bool is_dry, struct trimming *trimming)
{
    const struct flag_value *flags = call->flags;
    const uint64_t numbers[] = {flags[FLAG_TO_SEQ].given,
                                flags[FLAG_TO_SEQ].count,
                                flags[FLAG_BEFORE].given,
                                (uint64_t)flags[FLAG_BEFORE].time,
                                flags[FLAG_PLUGIN].given,
                                flags[FLAG_ARCHIVE].given,
                                is_dry};
    struct buffer arguments = rl_buffer(rl_system_allocator());
    rl_control_append_text(&arguments, call->operands[0]);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        rl_buffer_append_varint(&arguments, numbers[i]);
    *trimming = (struct trimming){.archive.path = flags[FLAG_ARCHIVE].text,
                                  .kept = rl_buffer(rl_system_allocator())};
    bool is_done = owner_run(call, &(struct owner_request){.operation = "trim",
                                                           .arguments = &arguments,
                                                           .only_reads = is_dry,
                                                           .replays_flows = true,
                                                           .actor = call->operands[0],
                                                           .on_row = on_row,
                                                           .context = trimming});
    archive_close(&trimming->archive);
    rl_buffer_free(&arguments);
    return is_done;
}

struct kept {
    const char *actor;
    const char *reason;
    uint64_t events;
};

static bool read_kept(struct reader *rows, struct kept *kept)
{
    kept->actor = rl_read_text(rows);
    kept->reason = rl_read_text(rows);
    kept->events = rl_read_varint(rows);
    return !rows->failed && kept->actor && kept->reason;
}

static void print_json(const struct invocation *call, const struct trimming *trimming)
{
    struct listing listing;
    listing_open(&listing, call, LAYOUT_JSON, summary_columns);
    listing_count(&listing, trimming->deleted);
    listing_bool(&listing, call->flags[FLAG_DRY_RUN].given);
    struct buffer *to = listing_begin_value(&listing);
    struct reader rows = rl_reader(rl_buffer_slice(&trimming->kept));
    const char *comma = "";
    rl_buffer_append_u8(to, '[');
    for (struct kept kept; read_kept(&rows, &kept); comma = ",") {
        rl_buffer_append_text(to, comma);
        rl_buffer_append_text(to, "{\"actor\":");
        rl_json_write_string(to, rl_slice_of(kept.actor));
        rl_buffer_append_text(to, ",\"events\":");
        rl_json_write_u64(to, kept.events);
        rl_buffer_append_text(to, ",\"reason\":");
        rl_json_write_string(to, rl_slice_of(kept.reason));
        rl_buffer_append_u8(to, '}');
    }
    rl_buffer_append_u8(to, ']');
    listing_end_value(&listing);
    listing_end_row(&listing);
    listing_close(&listing);
}

static void print_table(const struct invocation *call, const struct trimming *trimming)
{
    output_text(call->flags[FLAG_DRY_RUN].given ? "Would delete " : "Deleted ");
    output_count(trimming->deleted);
    output_text(trimming->deleted == 1 ? " event\n" : " events\n");
    if (!trimming->kept.size)
        return;
    struct listing listing;
    listing_open(&listing, call, LAYOUT_TABLE, kept_columns);
    struct reader rows = rl_reader(rl_buffer_slice(&trimming->kept));
    for (struct kept kept; read_kept(&rows, &kept);) {
        listing_text(&listing, kept.actor);
        listing_count(&listing, kept.events);
        listing_text(&listing, kept.reason);
        listing_end_row(&listing);
    }
    listing_close(&listing);
}

static bool is_confirmed(const struct invocation *call)
{
    if (!confirm_is_possible("trim deletes events"))
        return false;
    struct trimming trial;
    trim(call, true, &trial);
    rl_buffer_free(&trial.kept);
    return trial.has_ended && (!trial.deleted || confirm("Delete", trial.deleted, "event"));
}

static void run(const struct invocation *call)
{
    bool is_dry = call->flags[FLAG_DRY_RUN].given;
    if (call->operands[0] && !*call->operands[0]) {
        report_usage("the ACTOR is empty; leave it out to trim all actors");
        return;
    }
    near_actor_suggest_for(call);
    if (!is_dry && !call->flags[FLAG_YES].given && !is_confirmed(call))
        return;
    struct trimming trimming;
    trim(call, is_dry, &trimming);
    if (trimming.has_ended)
        (call->flags[FLAG_JSON].given ? print_json : print_table)(call, &trimming);
    rl_buffer_free(&trimming.kept);
}

static const struct verb_flag flags[] = {
    {.flag = FLAG_BEFORE, .help = "only events from before this time"},
    {.flag = FLAG_TO_SEQ, .help = "only events up to this number"},
    {.flag = FLAG_TIMEZONE, .help = "for a time without an offset (UTC)", .needs = FLAG_BEFORE},
    {.flag = FLAG_ARCHIVE, .help = "first add the events to this file, as JSON Lines"},
    {.flag = FLAG_PLUGIN, .help = "first take a snapshot of each actor"},
    {.flag = FLAG_DRY_RUN, .help = "print what it would delete and keep"},
    {.flag = FLAG_YES, .help = "do not ask; needed off a terminal"},
    {0},
};

const struct verb trim_verb = {
    .name = "trim",
    .operands = "[ACTOR]",
    .max_operands = 1,
    .summary = "Delete the events that snapshots have made needless",
    .details = "Deletes up to the least of the bounds, the oldest good snapshot that is kept, and\n"
               "what projections need. An actor without a snapshot keeps all. It lists who keeps\n"
               "more than was asked for, and why. It works on a live store. `compact` then\n"
               "shrinks the file.",
    .example = "relive trim bank.db --before 2024-01-01 --archive 2023.jsonl --yes",
    .flags = flags,
    .run = run,
};
