/* relive status: the store at a glance. */
#include "base/json.h"
#include "base/text.h"
#include "cli/listing.h"
#include "cli/nodes.h"
#include "cli/report.h"
#include "cli/store.h"
#include "journal/survey.h"

#include <inttypes.h>
#include <relive/effect.h>
#include <relive/mail.h>
#include <relive/projection.h>
#include <relive/schedule.h>

enum {
    MOST_COUNTED = 1000 /* of each sort of pending work, without --exact */
};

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
    {.key = "space", .title = "Space"},
    {.key = "largest", .title = "Most events"},
    {.key = "slowest", .title = "Most to replay"},
    {.key = "compact_gain_bytes", .title = "Compact frees"},
    {.key = "trim_events"},
    {.key = "trim_gain_bytes", .title = "Trim frees"},
    {.key = "work", .title = "Work"},
    {.key = "estimated", .title = "Estimates"},
    {.key = "nodes"},
    {.key = "shards"},
    {0},
};

struct count {
    uint64_t value;
    uint64_t most;
};

struct work {
    struct count messages, parked, timers, effects;
    uint64_t projections, troubled, lag;
};

/* One of several numbers in a field. */
struct part {
    const char *key;
    const char *words;
    uint64_t value;
    bool is_cut_short;
};

static relive_status count_one(struct count *count)
{
    return ++count->value < count->most ? RELIVE_OK : RELIVE_END;
}

static relive_status count_letter(void *context, const relive_letter *letter)
{
    (void)letter;
    return count_one(context);
}

static relive_status count_timer(void *context, const relive_timer *timer)
{
    (void)timer;
    return count_one(context);
}

static relive_status count_effect(void *context, const relive_effect *effect)
{
    (void)effect;
    return count_one(context);
}

static relive_status count_projection(void *context, const relive_projection_info *projection)
{
    struct work *work = context;
    work->projections++;
    work->troubled += projection->state == RELIVE_PROJECTION_RETRYING ||
                      projection->state == RELIVE_PROJECTION_STALLED;
    if (projection->lag > work->lag)
        work->lag = projection->lag;
    return RELIVE_OK;
}

/* One damaged block may stand in the way of every figure, and is told once. */
static void check(relive_status status, const relive_error *error)
{
    if (status != RELIVE_END && (status != RELIVE_DAMAGED || report_exit_code() != EXIT_DAMAGE))
        report_check(status, error);
}

static struct work count_work(relive_journal *journal, bool is_exact)
{
    struct count none = {.most = is_exact ? UINT64_MAX : MOST_COUNTED};
    struct work work = {.messages = none, .parked = none, .timers = none, .effects = none};
    relive_error error;
    check(relive_list_pending(journal, count_letter, &work.messages, &error), &error);
    check(relive_list_parked(journal, count_letter, &work.parked, &error), &error);
    check(relive_list_timers(journal, NULL, count_timer, &work.timers, &error), &error);
    check(relive_list_effects(journal, count_effect, &work.effects, &error), &error);
    check(relive_list_projections(journal, count_projection, &work, &error), &error);
    return work;
}

/* An object; for people a list of those that are not zero. */
static void put_parts(struct listing *listing, const struct part *parts, size_t count,
                      bool are_bytes)
{
    struct buffer *to = listing_begin_value(listing);
    size_t shown = 0;
    for (const struct part *part = parts; part < parts + count; part++) {
        if (listing->layout == LAYOUT_JSON) {
            rl_buffer_printf(to, "%s\"%s\":%" PRIu64, shown++ ? "," : "{", part->key, part->value);
        } else if (part->value) {
            rl_buffer_printf(to, "%s%s ", shown++ ? ", " : "", part->words);
            if (are_bytes)
                listing_write_size(to, part->value);
            else
                rl_buffer_printf(to, "%" PRIu64 "%s", part->value,
                                 part->is_cut_short ? " or more" : "");
        }
    }
    rl_buffer_append_text(to, listing->layout == LAYOUT_JSON ? "}" : shown ? "" : "none");
    listing_end_value(listing);
}

static void put_space(struct listing *listing, const struct space *space, uint64_t bytes,
                      bool is_in_database)
{
    uint64_t known = space->log + space->compacted + space->snapshots + space->index +
                     space->agenda + space->free;
    const struct part parts[] = {
        {"log", "log", space->log, false},
        {"compacted", "compacted log", space->compacted, false},
        {"snapshots", "snapshots", space->snapshots, false},
        {"index", "index", space->index, false},
        {"work", "pending work", space->agenda, false},
        {"free", "free", space->free, false},
        {"fixed", is_in_database ? "other tables" : "commit ring and headers",
         bytes > known ? bytes - known : 0, false},
    };
    put_parts(listing, parts, COUNT_OF(parts), true);
}

static struct part part_of(const char *key, const char *words, struct count count)
{
    return (struct part){key, words, count.value, count.value == count.most};
}

/* True if a count was cut short. */
static bool put_work(struct listing *listing, const struct work *work)
{
    const struct part parts[] = {
        part_of("messages", "messages to deliver", work->messages),
        part_of("parked", "dead letters", work->parked),
        part_of("timers", "timers", work->timers),
        part_of("effects", "effects", work->effects),
        {"projections", "projections", work->projections, false},
        {"failing_projections", "failing", work->troubled, false},
        {"lag", "greatest lag", work->lag, false},
    };
    put_parts(listing, parts, COUNT_OF(parts), false);
    bool is_cut_short = false;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        is_cut_short |= parts[i].is_cut_short;
    return is_cut_short;
}

static void put_ranking(struct listing *listing, const struct ranking *ranking, bool by_tail)
{
    struct buffer *to = listing_begin_value(listing);
    bool is_json = listing->layout == LAYOUT_JSON;
    rl_buffer_append_text(to, is_json ? "[" : ranking->count ? "" : "none");
    for (size_t i = 0; i < ranking->count; i++) {
        const struct ranked_actor *actor = &ranking->actors[i];
        if (is_json) {
            rl_buffer_append_text(to, i ? ",{\"actor\":" : "{\"actor\":");
            rl_json_write_string(to, rl_slice_of(actor->name));
            rl_buffer_printf(to, ",\"events\":%" PRIu64 ",\"to_replay\":%" PRIu64 "}",
                             actor->events, actor->tail);
        } else {
            rl_buffer_append_text(to, i ? ", " : "");
            rl_text_append_printable(to, rl_slice_of(actor->name));
            rl_buffer_printf(to, " (%" PRIu64 ")", by_tail ? actor->tail : actor->events);
        }
    }
    rl_buffer_append_text(to, is_json ? "]" : "");
    listing_end_value(listing);
}

static void put_gains(struct listing *listing, const struct survey *survey)
{
    if (listing->layout == LAYOUT_JSON) {
        listing_count(listing, survey->compact_gain);
        listing_count(listing, survey->trimmable);
        listing_count(listing, survey->trim_gain);
        return;
    }
    struct buffer *to = listing_begin_value(listing);
    rl_buffer_append_text(to, "about ");
    listing_write_size(to, survey->compact_gain);
    listing_end_value(listing);
    listing_text(listing, NULL);
    to = listing_begin_value(listing);
    if (survey->trimmable) {
        rl_buffer_append_text(to, "about ");
        listing_write_size(to, survey->trim_gain);
        rl_buffer_printf(to, " more, in %s %" PRIu64 " events",
                         survey->is_sampled ? "about" : "up to", survey->trimmable);
    } else {
        rl_buffer_append_text(to, "nothing without new snapshots");
    }
    listing_end_value(listing);
}

static void put_info(struct listing *listing, const relive_journal_info *info)
{
    char id[2 * sizeof info->store_id + 1] = {0};
    for (size_t i = 0; i < sizeof info->store_id; i++) {
        id[2 * i] = "0123456789abcdef"[info->store_id[i] >> 4];
        id[2 * i + 1] = "0123456789abcdef"[info->store_id[i] & 15];
    }
    listing_count(listing, info->events);
    listing_count(listing, info->actors);
    listing_count(listing, info->snapshots);
    listing_count(listing, info->position);
    listing_bytes(listing, info->bytes);
    listing_count(listing, info->format);
    if (info->owner)
        listing_count(listing, (uint64_t)info->owner);
    else
        listing_null(listing);
    listing_bool(listing, info->unclean);
    listing_text(listing, id);
    listing_bytes(listing, info->used_bytes);
    if (info->max_bytes)
        listing_bytes(listing, info->max_bytes);
    else
        listing_null(listing);
    listing_text(listing, relive_health_name(info->health));
}

static void print_status(const struct invocation *call, relive_journal *journal,
                         const relive_journal_info *info)
{
    bool is_exact = call->flags[FLAG_EXACT].given;
    struct survey survey;
    relive_error error;
    check(rl_survey(journal, is_exact, &survey, &error), &error);
    struct work work = count_work(journal, is_exact);
    struct nodes nodes;
    check(nodes_read(journal, store_is_url(call->store), &nodes, &error), &error);

    struct listing listing;
    listing_open(&listing, call, LAYOUT_FACTS, columns);
    put_info(&listing, info);
    put_space(&listing, &survey.space, info->bytes, store_is_url(call->store));
    put_ranking(&listing, &survey.largest, false);
    put_ranking(&listing, &survey.slowest, true);
    put_gains(&listing, &survey);
    bool is_cut_short = put_work(&listing, &work);
    if (listing.layout == LAYOUT_JSON)
        listing_bool(&listing, survey.is_sampled || is_cut_short);
    else if (survey.is_sampled)
        listing_text(&listing, "actors and gains come from a sample; --exact reads everything");
    else
        listing_text(&listing, is_cut_short ? "--exact counts all the work" : NULL);
    nodes_put(&listing, &nodes);
    listing_end_row(&listing);
    listing_close(&listing);
    if (listing.layout != LAYOUT_JSON && store_is_url(call->store))
        nodes_print(call, &nodes);
    nodes_free(&nodes);
}

static void run(const struct invocation *call)
{
    relive_journal *journal = store_open(call, RELIVE_READ);
    if (!journal)
        return;
    relive_journal_info info = {RELIVE_JOURNAL_INFO_INIT};
    relive_error error;
    relive_status status = relive_journal_describe(journal, &info, &error);
    if (report_check(status, &error) || status == RELIVE_DAMAGED)
        print_status(call, journal, &info);
    store_close(journal);
}

static const struct verb_flag flags[] = {
    {.flag = FLAG_EXACT, .help = "read the whole store, however long it takes"},
    {0},
};

const struct verb status_verb = {
    .name = "status",
    .summary = "Show the store at a glance",
    .details = "Prints the totals, the owner and the health; what takes the space; the actors\n"
               "with the most events, and the most to replay; what compact and trim would free;\n"
               "and the work that is pending. A large store is sampled, and it says so.\n"
               "On PostgreSQL it also lists the nodes, and the shards that each holds.",
    .example = "relive status bank.db",
    .flags = flags,
    .run = run,
};
