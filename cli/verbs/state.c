/* relive state: replays one actor, or all. */
#include "base/error.h"
#include "cli/known_kinds.h"
#include "cli/listing.h"
#include "cli/near_actor.h"
#include "cli/output.h"
#include "cli/payload.h"
#include "cli/plugin.h"
#include "cli/report.h"
#include "cli/store.h"

#include <inttypes.h>
#include <relive/recovery.h>

static const struct column columns[] = {
    {"actor", "ACTOR", false},
    {"seq", "SEQ", true},
    {"replayed", "REPLAYED", true},
    {"snapshot_seq", NULL, false},
    {"state", "STATE", false},
    {"undecoded", NULL, false},
    {0},
};

struct inquiry {
    const struct invocation *call;
    relive_journal *journal;
    relive_replay_options options;
    struct known_kinds kinds;
    struct listing listing;
    uint64_t without_code; /* actors that need a plug-in; only the first is named */
};

/* Up to the state, which goes into the buffer. */
static struct buffer *begin_row(struct listing *listing, const char *actor,
                                const relive_replayed *found)
{
    listing_text(listing, actor);
    listing_count(listing, found->seq);
    listing_count(listing, found->events);
    listing_count(listing, found->snapshot_seq);
    return listing_begin_value(listing);
}

static relive_status print_state(struct inquiry *inquiry, const char *actor,
                                 const relive_replayed *found, struct schema_sources sources,
                                 relive_error *error)
{
    struct listing *listing = &inquiry->listing;
    relive_status status =
        payload_write(begin_row(listing, actor, found), found->saved, sources, error);
    listing_end_value(listing);
    listing_text(listing, status == RELIVE_OK ? NULL : error->message);
    listing_end_row(listing);
    if (status != RELIVE_OK)
        return rl_context(error, status, "the state of " QUOTED " is shown in base64", actor);
    return RELIVE_OK;
}

static void print_flow_state(struct listing *listing, const char *actor,
                             const relive_replayed *found)
{
    rl_flow_show(found->state, begin_row(listing, actor, found));
    listing_end_value(listing);
    listing_text(listing, NULL);
    listing_end_row(listing);
}

static relive_status print_replayed(struct inquiry *inquiry, const relive_kind *kind,
                                    const char *actor, relive_error *error)
{
    relive_replayed *replayed = NULL;
    relive_status status =
        relive_replay(inquiry->journal, kind, actor, &inquiry->options, &replayed, error);
    if (status != RELIVE_OK)
        return status;
    if (known_kinds_is_flow(&inquiry->kinds, kind))
        print_flow_state(&inquiry->listing, actor, replayed);
    else if (replayed->saved)
        status = print_state(inquiry, actor, replayed,
                             (struct schema_sources){kind, inquiry->journal, UINT64_MAX}, error);
    else
        status = rl_fail(error, RELIVE_INCOMPATIBLE,
                         "the state of " QUOTED " is a struct that only its code can read; give "
                         "kind " QUOTED " a `save` function",
                         actor, kind->name);
    relive_replayed_free(replayed);
    return status;
}

/* Without the kind's code, a state can only be read from a snapshot at that very event. */
static relive_status find_snapshot(struct inquiry *inquiry, const char *actor,
                                   relive_snapshot **snapshot, relive_error *error)
{
    const relive_replay_options *options = &inquiry->options;
    relive_head head;
    relive_status status = relive_journal_head(inquiry->journal, actor, &head, error);
    if (status != RELIVE_OK)
        return status;
    uint64_t seq = options->has_seq ? options->seq : head.seq;
    if (head.seq == 0)
        return rl_fail(error, RELIVE_NOT_FOUND,
                       "there is no actor " QUOTED "; 'relive actors' lists them", actor);
    if (seq > head.seq)
        return rl_fail(error, RELIVE_NOT_FOUND,
                       "actor " QUOTED " has no event %" PRIu64 "; its highest is %" PRIu64, actor,
                       seq, head.seq);
    if (head.gone)
        return rl_fail(error, RELIVE_HISTORY_GONE,
                       "actor " QUOTED " is finished, and its events and snapshots have gone",
                       actor);
    if (options->no_snapshot || options->has_time)
        return RELIVE_OK;
    relive_snapshot_bounds bounds = {seq, seq, INT64_MAX};
    return relive_snapshot_load(inquiry->journal, actor, &bounds, snapshot, error);
}

static relive_status print_stored(struct inquiry *inquiry, const char *actor, relive_error *error)
{
    const relive_kind *const *kinds = inquiry->call->kinds;
    const relive_kind *kind = NULL;
    relive_snapshot *snapshot = NULL;
    relive_status status = find_snapshot(inquiry, actor, &snapshot, error);
    if (status != RELIVE_OK)
        return status;
    if (snapshot && !snapshot->partial) {
        relive_replayed found = {
            .seq = snapshot->seq, .snapshot_seq = snapshot->seq, .saved = snapshot->state};
        status = print_state(inquiry, actor, &found,
                             (struct schema_sources){NULL, inquiry->journal, UINT64_MAX}, error);
    } else if (kinds) {
        status = plugin_find_kind(kinds, actor, &kind, error);
    } else if (inquiry->without_code++ == 0) {
        status = rl_fail(error, RELIVE_INCOMPATIBLE,
                         "the state of " QUOTED " must be replayed from its events, which takes "
                         "its code; give --plugin SO. Imported rows have no code: 'relive events' "
                         "with --until TIME --last 1 shows an actor's latest",
                         actor);
    }
    if (snapshot)
        relive_snapshot_free(snapshot);
    return status;
}

static void print_actor(struct inquiry *inquiry, const char *actor)
{
    const relive_kind *kind;
    relive_error error;
    relive_status status = known_kinds_find(&inquiry->kinds, actor, &kind, &error);
    if (status == RELIVE_OK)
        status = kind ? print_replayed(inquiry, kind, actor, &error)
                      : print_stored(inquiry, actor, &error);
    report_check(status, &error);
}

static relive_status print_each(void *context, const relive_actor_info *info)
{
    struct inquiry *inquiry = context;
    if (!info->head.gone && !known_kinds_is_ledger(&inquiry->kinds, info->actor))
        print_actor(inquiry, info->actor);
    return output_is_open() ? RELIVE_OK : RELIVE_END;
}

static void run(const struct invocation *call)
{
    const struct flag_value *flags = call->flags;
    struct inquiry inquiry = {.call = call, .journal = store_open(call, RELIVE_READ)};
    if (!inquiry.journal)
        return;
    inquiry.kinds = (struct known_kinds){.call = call, .journal = inquiry.journal};
    inquiry.options = (relive_replay_options){
        RELIVE_REPLAY_OPTIONS_INIT,          .no_snapshot = flags[FLAG_NO_SNAPSHOT].given,
        .has_seq = flags[FLAG_AT_SEQ].given, .seq = flags[FLAG_AT_SEQ].count,
        .has_time = flags[FLAG_AT].given,    .time = flags[FLAG_AT].time,
    };
    listing_open(&inquiry.listing, call, LAYOUT_TABLE, columns);
    relive_error error;
    relive_status status = RELIVE_OK;
    if (call->operands[0])
        print_actor(&inquiry, call->operands[0]);
    else
        status = relive_list_actors(inquiry.journal, print_each, &inquiry, &error);
    listing_close(&inquiry.listing);
    near_actor_suggest(inquiry.journal, call->operands[0]);
    if (inquiry.without_code > 1)
        report_note("the same goes for %" PRIu64 " more", inquiry.without_code - 1);
    if (status != RELIVE_END)
        report_check(status, &error);
    known_kinds_free(&inquiry.kinds);
    store_close(inquiry.journal);
}

static const struct verb_flag flags[] = {
    {.flag = FLAG_PLUGIN, .help = "the shared object whose code applies the events"},
    {.flag = FLAG_AT_SEQ, .help = "as it was after event N", .excludes = FLAG_AT},
    {.flag = FLAG_AT, .help = "as it was at this time, such as 2011-10-11T11:45:40Z"},
    {.flag = FLAG_TIMEZONE, .help = "of a time without an offset, such as Europe/Prague (UTC)"},
    {.flag = FLAG_NO_SNAPSHOT, .help = "replay every event from the first"},
    {.flag = FLAG_CSV, .help = "print CSV that is safe in a spreadsheet", .excludes = FLAG_JSON},
    {0},
};

const struct verb state_verb = {
    .name = "state",
    .operands = "[ACTOR]",
    .max_operands = 1,
    .summary = "Replay one actor, or all, and print the state",
    .details = "Without a plug-in it prints a snapshot that covers the whole history, and refuses\n"
               "if there is none. An actor that refuses is reported, and the others still print.",
    .example = "relive state bank.db account/25 --plugin bank.so --at-seq 100",
    .flags = flags,
    .run = run,
};
