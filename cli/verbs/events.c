/* relive events: one history, or all events in commit order.
 *
 * Both are read as spans of a rising key: the sequence number in a history, the position in the
 * feed. So --last can count backwards, a span at a time, and then print forwards, holding nothing.
 */
#include "base/json.h"
#include "cli/listing.h"
#include "cli/near_actor.h"
#include "cli/output.h"
#include "cli/payload.h"
#include "cli/report.h"
#include "cli/stop.h"
#include "cli/store.h"

#include <inttypes.h>
#include <poll.h>

enum {
    FOLLOW_WAIT_MS = 100,
    RECONNECT_MS = 250,
    SPAN_GROWTH = 8,
    LEAST_FEED_SPAN = 4096,
};

static const struct column columns[] = {
    {"position", "POSITION", true},
    {"actor", "ACTOR", false},
    {"seq", "SEQ", true},
    {"type", "TYPE", false},
    {"time", "TIME", false},
    {"recorded", NULL, false},
    {"id", NULL, false},
    {"data", "DATA", false},
    {"correlation", NULL, false},
    {"cause", NULL, false},
    {"tags", NULL, false},
    {"pairs", NULL, false},
    {"undecoded", NULL, false},
    {0},
};

/* The keys past `after`, up to and including `last`. */
struct span {
    uint64_t after;
    uint64_t last;
};

struct query {
    const struct flag_value *flags;
    const char *actor; /* or NULL */
    relive_journal *journal;
    bool is_in_database;
    bool outlasts_outages; /* of its server: only while it follows */
    bool is_cut_off;
    struct listing listing;
    uint64_t from_seq;
    uint64_t to_seq;
    uint64_t to_skip; /* matches that come before the last N */
    uint64_t to_print;
    relive_error undecoded; /* why the last such message was */
    bool failed;
};

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static uint64_t count_or_all(const struct flag_value *flag)
{
    return flag->given ? flag->count : UINT64_MAX;
}

static bool is_same(const char *wanted, const char *text)
{
    return !wanted || (text && strcmp(text, wanted) == 0);
}

static bool is_of_kind(const char *kind, const char *actor)
{
    return !kind ||
           (strncmp(actor, kind, strlen(kind)) == 0 && strchr(actor, '/') == actor + strlen(kind));
}

static bool has_tag(const char *wanted, const char *const *tags)
{
    while (wanted && *tags && strcmp(*tags, wanted) != 0)
        tags++;
    return !wanted || *tags;
}

/* Not by the cursor's filter, which would read on past the end of a span for the next match. */
static bool matches(const struct query *query, const relive_event *event)
{
    const struct flag_value *flags = query->flags;
    const char *type = flags[FLAG_TYPE].text;
    return event->seq >= query->from_seq && event->seq <= query->to_seq &&
           (!flags[FLAG_AFTER].given || event->position > flags[FLAG_AFTER].count) &&
           (!flags[FLAG_SINCE].given || event->time >= flags[FLAG_SINCE].time) &&
           (!flags[FLAG_UNTIL].given || event->time <= flags[FLAG_UNTIL].time) &&
           (!type || relive_message_is(event->message, type)) &&
           is_same(flags[FLAG_ID].text, event->command_id) &&
           is_same(flags[FLAG_CORRELATION].text, event->correlation) &&
           is_of_kind(flags[FLAG_KIND].text, event->actor) &&
           has_tag(flags[FLAG_TAG].text, event->tags);
}

static bool wants_more(const struct query *query)
{
    return query->to_print && !query->failed && output_is_open() && !stop_is_requested();
}

static void write_tags(struct buffer *to, const char *const *tags)
{
    for (size_t i = 0; tags[i]; i++) {
        rl_buffer_append_u8(to, i ? ',' : '[');
        rl_json_write_string(to, rl_slice_of(tags[i]));
    }
    rl_buffer_append_u8(to, ']');
}

static void write_pairs(struct buffer *to, const relive_pair *pairs)
{
    for (size_t i = 0; pairs[i].key; i++) {
        rl_buffer_append_u8(to, i ? ',' : '{');
        rl_json_write_string(to, rl_slice_of(pairs[i].key));
        rl_buffer_append_u8(to, ':');
        rl_json_write_string(to, rl_slice_of(pairs[i].value));
    }
    rl_buffer_append_u8(to, '}');
}

/* For people it follows the data, since columns of its own would mostly be empty. */
static void write_metadata(struct buffer *to, const relive_event *event)
{
    if (event->correlation) {
        rl_buffer_append_text(to, "  correlation ");
        rl_json_write_string(to, rl_slice_of(event->correlation));
    }
    if (event->cause) {
        rl_buffer_append_text(to, "  cause ");
        rl_json_write_string(to, rl_slice_of(event->cause));
    }
    if (event->tags[0]) {
        rl_buffer_append_text(to, "  tags ");
        write_tags(to, event->tags);
    }
    if (event->pairs[0].key) {
        rl_buffer_append_text(to, "  pairs ");
        write_pairs(to, event->pairs);
    }
}

static void put_metadata(struct listing *listing, const relive_event *event)
{
    listing_text(listing, event->correlation);
    listing_text(listing, event->cause);
    if (event->tags[0]) {
        write_tags(listing_begin_value(listing), event->tags);
        listing_end_value(listing);
    } else {
        listing_text(listing, NULL);
    }
    if (event->pairs[0].key) {
        write_pairs(listing_begin_value(listing), event->pairs);
        listing_end_value(listing);
    } else {
        listing_text(listing, NULL);
    }
}

/* False if it had to be shown in base64; `undecoded` then says why. */
static bool put_data(struct query *query, const relive_event *event)
{
    struct schema_sources sources = {NULL, query->journal, event->position};
    relive_error error;
    struct buffer *cell = listing_begin_value(&query->listing);
    relive_status status = payload_write(cell, event->message, sources, &error);
    if (query->listing.layout == LAYOUT_TABLE)
        write_metadata(cell, event);
    listing_end_value(&query->listing);
    if (status == RELIVE_OK)
        return true;
    /* One lost schema can be that of a million events. */
    if (!payload_failures_are_alike(&error, &query->undecoded))
        report_failure(status, "actor '%s', event %" PRIu64 ", and any like it, in base64: %s",
                       event->actor, event->seq, error.message);
    query->undecoded = error;
    return false;
}

static void print_if_wanted(struct query *query, const relive_event *event)
{
    struct listing *listing = &query->listing;
    if (!matches(query, event))
        return;
    if (query->to_skip) {
        query->to_skip--;
        return;
    }
    query->to_print--;
    listing_count(listing, event->position);
    listing_text(listing, event->actor);
    listing_count(listing, event->seq);
    listing_text(listing, relive_message_type(event->message));
    listing_time(listing, event->time);
    listing_time(listing, event->recorded);
    listing_text(listing, event->command_id);
    bool is_decoded = put_data(query, event);
    put_metadata(listing, event);
    listing_text(listing, is_decoded ? NULL : query->undecoded.message);
    listing_end_row(listing);
}

/* Whether the failure is one to wait out. It is told once for each outage. */
static bool is_outage(struct query *query, relive_status status, const relive_error *error)
{
    if (!query->outlasts_outages || status != RELIVE_IO)
        return false;
    if (!query->is_cut_off)
        report_note("warning: %s; waiting for the server", error->message);
    query->is_cut_off = true;
    return true;
}

/* The next event, going past damage. NULL at the end, or once no more is wanted. */
static const relive_event *next_event(struct query *query, relive_cursor *cursor, bool tell_damage)
{
    while (cursor && wants_more(query)) {
        const relive_event *event = NULL;
        relive_error error;
        relive_status status = relive_cursor_next(cursor, &event, &error);
        if (is_outage(query, status, &error))
            return NULL;
        query->is_cut_off = false;
        if (status == RELIVE_OK || status == RELIVE_END)
            return status == RELIVE_OK ? event : NULL;
        query->failed = status != RELIVE_DAMAGED && status != RELIVE_HISTORY_GONE;
        if (query->failed || tell_damage)
            report_check(status, &error);
    }
    return NULL;
}

static relive_cursor *open_feed(struct query *query, uint64_t after)
{
    relive_cursor *cursor = NULL;
    relive_error error;
    relive_bookmark bookmark = {.position = after};
    relive_status status = relive_journal_feed(query->journal, &bookmark, &cursor, &error);
    if (!is_outage(query, status, &error) && !report_check(status, &error))
        query->failed = true;
    return status == RELIVE_OK ? cursor : NULL;
}

/* NULL if the span is empty, or after a failure. */
static relive_cursor *open_span(struct query *query, struct span span)
{
    if (span.after >= span.last || !wants_more(query))
        return NULL;
    if (!query->actor)
        return open_feed(query, span.after);
    relive_cursor *cursor = NULL;
    relive_error error;
    relive_range range = {span.after + 1, span.last, UINT64_MAX};
    if (report_check(relive_journal_read(query->journal, query->actor, &range, &cursor, &error),
                     &error))
        return cursor;
    query->failed = true;
    return NULL;
}

static void close_cursor(relive_cursor *cursor)
{
    if (cursor)
        relive_cursor_close(cursor);
}

static bool is_within(const struct query *query, const relive_event *event, struct span span)
{
    return event && (query->actor ? event->seq : event->position) <= span.last;
}

/* Damage is left for print_span to tell, which reads the same span. */
static uint64_t count_span(struct query *query, struct span span)
{
    uint64_t count = 0;
    relive_cursor *cursor = open_span(query, span);
    for (const relive_event *event;
         is_within(query, event = next_event(query, cursor, false), span);)
        count += matches(query, event);
    close_cursor(cursor);
    return count;
}

static void print_span(struct query *query, struct span span)
{
    relive_cursor *cursor = open_span(query, span);
    for (const relive_event *event;
         is_within(query, event = next_event(query, cursor, true), span);)
        print_if_wanted(query, event);
    close_cursor(cursor);
}

/* Narrows the span to an end of it that holds the last `wanted` matches, and sets how many others
 * come before those. */
static struct span find_tail(struct query *query, struct span span, uint64_t wanted)
{
    uint64_t width = !query->actor && wanted < LEAST_FEED_SPAN ? LEAST_FEED_SPAN : wanted;
    uint64_t start = span.last;
    uint64_t found = 0;
    while (found < wanted && start > span.after && wants_more(query)) {
        struct span step = {start - least(width, start - span.after), start};
        found += count_span(query, step);
        start = step.after;
        width = width > UINT64_MAX / SPAN_GROWTH ? UINT64_MAX : width * SPAN_GROWTH;
    }
    query->to_skip = found > wanted ? found - wanted : 0;
    return (struct span){start, span.last};
}

/* Prints what comes after `position`; for one actor, only what also comes after `seq`. */
static void follow(struct query *query, uint64_t position, uint64_t seq)
{
    query->to_skip = 0;
    query->outlasts_outages = query->is_in_database;
    relive_cursor *cursor = open_feed(query, position);
    while (wants_more(query) && (!query->actor || seq < query->to_seq)) {
        const relive_event *event = next_event(query, cursor, true);
        position = event ? event->position : position;
        if (event && query->actor) {
            if (event->seq <= seq || strcmp(event->actor, query->actor) != 0)
                continue;
            seq = event->seq;
        }
        if (event) {
            print_if_wanted(query, event);
            continue;
        }
        listing_flush(&query->listing);
        if (!output_has_reader() || !wants_more(query))
            continue;
        if (query->is_cut_off) {
            close_cursor(cursor);
            poll(&(struct pollfd){.fd = stop_descriptor(), .events = POLLIN}, 1, RECONNECT_MS);
            cursor = open_feed(query, position);
            continue;
        }
        relive_error error;
        relive_status status = relive_cursor_wait(cursor, FOLLOW_WAIT_MS, &error);
        /* The cursor tells of damage once, when it passes it. */
        if (status != RELIVE_TIMEOUT && status != RELIVE_DAMAGED &&
            !is_outage(query, status, &error) && !report_check(status, &error))
            query->failed = true;
    }
    close_cursor(cursor);
}

/* Where the store ends now, so that a busy owner cannot keep the listing going. Damage may hide
 * that: then the reading goes on to the end, and tells of the damage that it meets. */
static uint64_t find_end(struct query *query, relive_status status, const relive_error *error,
                         uint64_t end)
{
    if (status == RELIVE_DAMAGED)
        return UINT64_MAX;
    query->failed |= !report_check(status, error);
    return end;
}

static void print_events(struct query *query)
{
    const struct flag_value *flags = query->flags;
    relive_error error;
    relive_journal_info info = {RELIVE_JOURNAL_INFO_INIT};
    relive_status status = relive_journal_describe(query->journal, &info, &error);
    struct span span = {flags[FLAG_AFTER].count, find_end(query, status, &error, info.position)};
    if (flags[FLAG_FOLLOW].given)
        span.last = info.position;

    /* After the position: an event that comes between the two is then in both, and not in neither.
     */
    relive_head head = {0};
    if (query->actor && !query->failed) {
        status = relive_journal_head(query->journal, query->actor, &head, &error);
        span.after = query->from_seq ? query->from_seq - 1 : 0;
        span.last = least(query->to_seq, find_end(query, status, &error, head.seq));
    }
    print_span(query,
               flags[FLAG_LAST].given ? find_tail(query, span, flags[FLAG_LAST].count) : span);
    if (flags[FLAG_FOLLOW].given && wants_more(query))
        follow(query, info.position, query->actor ? span.last : 0);
}

static void run(const struct invocation *call)
{
    struct query query = {
        .flags = call->flags,
        .actor = call->operands[0],
        .is_in_database = store_is_url(call->store),
        .from_seq = call->flags[FLAG_FROM_SEQ].count,
        .to_seq = count_or_all(&call->flags[FLAG_TO_SEQ]),
        .to_print = count_or_all(&call->flags[FLAG_LIMIT]),
    };
    if (call->flags[FLAG_FOLLOW].given && !stop_listen())
        return;
    query.journal = store_open(call, RELIVE_READ);
    if (!query.journal)
        return;
    near_actor_suggest(query.journal, query.actor);
    listing_open(&query.listing, call, LAYOUT_TABLE, columns);
    print_events(&query);
    listing_close(&query.listing);
    store_close(query.journal);
}

static const struct verb_flag flags[] = {
    {.flag = FLAG_FROM_SEQ, .help = "from this sequence number"},
    {.flag = FLAG_TO_SEQ, .help = "up to this sequence number"},
    {.flag = FLAG_AFTER, .help = "after this position, which is left out"},
    {.flag = FLAG_SINCE, .help = "at this time or later, such as 2011-10-11T11:45:40Z"},
    {.flag = FLAG_UNTIL, .help = "at this time or earlier"},
    {.flag = FLAG_TIMEZONE, .help = "of times without an offset, such as Europe/Prague (UTC)"},
    {.flag = FLAG_TYPE, .help = "only of this type"},
    {.flag = FLAG_KIND, .help = "only of actors of this kind"},
    {.flag = FLAG_TAG, .help = "only with this tag"},
    {.flag = FLAG_CORRELATION, .help = "only with this correlation"},
    {.flag = FLAG_ID, .help = "only those that the command with this id caused"},
    {.flag = FLAG_LAST, .help = "only the last N that match, oldest first"},
    {.flag = FLAG_LIMIT, .help = "stop after N"},
    {.flag = FLAG_FOLLOW, .help = "go on printing new events until interrupted"},
    {.flag = FLAG_CSV, .help = "print CSV that is safe in a spreadsheet", .excludes = FLAG_JSON},
    {0},
};

const struct verb events_verb = {
    .name = "events",
    .operands = "[ACTOR]",
    .max_operands = 1,
    .summary = "Print one actor's history, or all events in commit order",
    .details = "Protobuf events are decoded with the schemas in the store, so no plug-in is\n"
               "needed. An event is printed if it passes every filter.",
    .example = "relive events bank.db account/25 --type bank.Withdrawn --last 5",
    .flags = flags,
    .run = run,
};
