/* relive top: rates, queues and lag, from the differences between the live owner's metrics. */
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/listing.h"
#include "cli/output.h"
#include "cli/owner.h"
#include "cli/report.h"
#include "cli/stop.h"

#include <inttypes.h>
#include <poll.h>
#include <relive/limits.h>
#include <stdlib.h>

#define ENTER_SCREEN "\x1b[?1049h"
#define CLEAR_SCREEN "\x1b[H\x1b[2J"
#define LEAVE_SCREEN "\x1b[?1049l"

enum {
    DEFAULT_INTERVAL_MS = 1000,
    MAX_INTERVAL_MS = 24 * 60 * 60 * 1000,
};

/* The metrics of one node, or of a folder's owner. */
struct source {
    struct source *next;
    uint64_t node;
    const struct json *metrics;
};

struct reading {
    struct arena arena;
    struct source *first;
    uint64_t node; /* whose row comes */
};

/* Two readings; of all their figures, or of those of one entry in a section. */
struct sample {
    const struct reading *before;
    const struct reading *now;
    const struct section *section;
    const struct json *entry;
};

/* A figure of the metrics: as it is, or as a rate, over all nodes. */
struct figure {
    const char *source;
    const char *key;
    const char *label;
    enum {
        SUM,
        GREATEST,
        RATE
    } sort;
};

static const struct figure totals[] = {
    {"handled", "handled_per_second", "handled/s", RATE},
    {"refused", "refused_per_second", "refused/s", RATE},
    {"commits", "commits_per_second", "commits/s", RATE},
    {"committed_bytes", "bytes_per_second", "bytes/s", RATE},
    {"awake", "awake", "awake", SUM},
    {"failed_commits", "failed_commits", "failed commits", SUM},
    {0},
};

static const struct figure of_meters[] = {
    {"handled", "handled_per_second", "HANDLED/S", RATE},
    {"refused", "refused_per_second", "REFUSED/S", RATE},
    {"queue_depth", "queue_depth", "QUEUED", SUM},
    {"restarts", "restarts", "RESTARTS", SUM},
    {0},
};

static const struct figure of_projections[] = {
    {"events", "events_per_second", "EVENTS/S", RATE},
    {"failures", "failures_per_second", "FAILURES/S", RATE},
    {"lag", "lag", "LAG", GREATEST},
    {"position", "position", "POSITION", GREATEST},
    {0},
};

static const struct section {
    const char *key;
    const char *title;
    const char *detail; /* the key of a text beside the name */
    const char *detail_title;
    const struct figure *figures;
} sections[] = {
    {"kinds", "KIND", "dispatcher", "DISPATCHER", of_meters},
    {"stages", "STAGE", "dispatcher", "DISPATCHER", of_meters},
    {"dispatchers", "DISPATCHER", NULL, NULL, of_meters},
    {"projections", "PROJECTION", "state", "STATE", of_projections},
};

static const char *text_of(const struct json *object, const char *key)
{
    const struct json *member = object ? rl_json_member(object, key) : NULL;
    return member && member->text.size ? (const char *)member->text.data : "";
}

static uint64_t count_of(const struct json *object, const char *key)
{
    return strtoull(text_of(object, key), NULL, 10);
}

static const struct json *first_of(const struct json *metrics, const struct section *section)
{
    const struct json *list = rl_json_member(metrics, section->key);
    return list ? list->first : NULL;
}

/* What the sample is about, in one source's metrics; or NULL. */
static const struct json *find(struct sample sample, const struct source *source)
{
    if (!sample.entry)
        return source->metrics;
    const struct json *same = first_of(source->metrics, sample.section);
    while (same && (strcmp(text_of(same, "name"), text_of(sample.entry, "name")) != 0 ||
                    strcmp(text_of(same, "dispatcher"), text_of(sample.entry, "dispatcher")) != 0))
        same = same->next;
    return same;
}

static bool is_first_of_its_name(struct sample sample)
{
    const struct source *source = sample.now->first;
    while (!find(sample, source))
        source = source->next;
    return find(sample, source) == sample.entry;
}

/* Moves on to the section's next entry, passing over those that an earlier node has too. */
static bool next_entry(struct sample *sample, const struct source **source)
{
    while (*source) {
        sample->entry =
            sample->entry ? sample->entry->next : first_of((*source)->metrics, sample->section);
        if (!sample->entry)
            *source = (*source)->next;
        else if (is_first_of_its_name(*sample))
            return true;
    }
    return false;
}

/* NULL for a node that has joined since. */
static const struct source *earlier(struct sample sample, const struct source *source)
{
    const struct source *old = sample.before->first;
    while (old && old->node != source->node)
        old = old->next;
    return old;
}

static double seconds_between(const struct source *old, const struct source *source)
{
    return (double)(count_of(source->metrics, "monotonic_ns") -
                    count_of(old->metrics, "monotonic_ns")) /
           1e9;
}

static void write_figure(struct buffer *to, struct sample sample, const struct figure *figure)
{
    uint64_t total = 0;
    double rate = 0;
    for (const struct source *source = sample.now->first; source; source = source->next) {
        uint64_t now = count_of(find(sample, source), figure->source);
        /* A projection that is changing nodes may be listed by two. */
        total = figure->sort != GREATEST ? total + now : now > total ? now : total;
        const struct source *old = earlier(sample, source);
        if (!old)
            continue;
        uint64_t before = count_of(find(sample, old), figure->source);
        /* A count that has fallen belongs to a new owner. */
        rate += (double)(now < before ? now : now - before) / seconds_between(old, source);
    }
    if (figure->sort == RATE)
        rl_buffer_printf(to, "%.1f", rate);
    else
        rl_json_write_u64(to, total);
}

static void write_members(struct buffer *to, struct sample sample, const struct figure *figures)
{
    for (; figures->key; figures++) {
        rl_buffer_printf(to, ",\"%s\":", figures->key);
        write_figure(to, sample, figures);
    }
}

static void write_section(struct buffer *to, struct sample sample)
{
    const struct section *section = sample.section;
    rl_buffer_printf(to, ",\"%s\":[", section->key);
    const char *comma = "";
    for (const struct source *source = sample.now->first; next_entry(&sample, &source);
         comma = ",") {
        rl_buffer_printf(to, "%s{\"name\":", comma);
        rl_json_write_string(to, rl_slice_of(text_of(sample.entry, "name")));
        if (section->detail) {
            rl_buffer_printf(to, ",\"%s\":", section->detail);
            rl_json_write_string(to, rl_slice_of(text_of(sample.entry, section->detail)));
        }
        write_members(to, sample, section->figures);
        rl_buffer_append_u8(to, '}');
    }
    rl_buffer_append_u8(to, ']');
}

static void write_json(struct buffer *to, struct sample sample)
{
    double seconds = 0;
    uint64_t nodes = 0;
    for (const struct source *source = sample.now->first; source; source = source->next) {
        const struct source *old = earlier(sample, source);
        seconds = old ? seconds_between(old, source) : seconds;
        nodes++;
    }
    rl_buffer_printf(to, "{\"seconds\":%.6f,\"nodes\":%" PRIu64, seconds, nodes);
    write_members(to, sample, totals);
    for (sample.section = sections; sample.section < sections + COUNT_OF(sections);
         sample.section++)
        write_section(to, sample);
    rl_buffer_append_u8(to, '}');
}

static void print_table(const struct invocation *call, struct sample sample)
{
    const struct section *section = sample.section;
    const struct source *source = sample.now->first;
    if (!next_entry(&sample, &source))
        return;
    struct column columns[LISTING_MAX_COLUMNS] = {{"name", section->title, false},
                                                  {"detail", section->detail_title, false}};
    for (size_t i = 0; section->figures[i].key; i++)
        columns[i + 2] = (struct column){section->figures[i].key, section->figures[i].label, true};
    struct listing listing;
    output_text("\n");
    listing_open(&listing, call, LAYOUT_TABLE, columns);
    do {
        const struct json *entry = sample.entry;
        const char *name = text_of(entry, "name");
        listing_text(&listing, *name ? name : "(none)");
        listing_text(&listing, section->detail ? text_of(entry, section->detail) : NULL);
        for (const struct figure *figure = section->figures; figure->key; figure++) {
            write_figure(listing_begin_value(&listing), sample, figure);
            listing_end_value(&listing);
        }
        listing_end_row(&listing);
    } while (next_entry(&sample, &source));
    listing_close(&listing);
}

static void print_sample(const struct invocation *call, struct sample sample)
{
    struct buffer line = rl_buffer(rl_system_allocator());
    bool as_json = call->flags[FLAG_JSON].given;
    if (as_json)
        write_json(&line, sample);
    for (const struct figure *figure = totals; !as_json && figure->key; figure++) {
        rl_buffer_append_text(&line, figure == totals ? "" : ", ");
        write_figure(&line, sample, figure);
        rl_buffer_printf(&line, " %s", figure->label);
    }
    output_line(&line);
    rl_buffer_free(&line);
    for (size_t i = 0; !as_json && i < COUNT_OF(sections); i++)
        print_table(call, (struct sample){sample.before, sample.now, &sections[i], NULL});
    output_flush();
}

static relive_status parse(void *context, uint8_t tag, struct reader *row, relive_error *error)
{
    (void)tag;
    struct reading *reading = context;
    struct source *source = rl_arena_allocate(&reading->arena, sizeof *source);
    if (!source)
        return rl_no_memory(error);
    *source = (struct source){.next = reading->first, .node = reading->node};
    reading->first = source;
    return rl_json_parse(rl_read_bytes(row, row->left), RELIVE_MAX_NESTING, &reading->arena,
                         &source->metrics, error);
}

static relive_status take(const struct invocation *call, struct reading *reading,
                          relive_error *error)
{
    rl_arena_reset(&reading->arena);
    reading->first = NULL;
    uint8_t as_json = 1;
    const struct buffer arguments = {.data = &as_json, .size = 1};
    const struct owner_request request = {.operation = "metrics",
                                          .arguments = &arguments,
                                          .needs_system = true,
                                          .on_row = parse,
                                          .context = reading,
                                          .node = &reading->node};
    relive_status status = owner_try(call, &request, error);
    if (status == RELIVE_OK && !reading->first)
        return rl_fail(error, RELIVE_INVALID, "the store's owner sent no metrics");
    return status;
}

/* False if it is time to stop. */
static bool pause_between(const struct invocation *call)
{
    const struct flag_value *flag = &call->flags[FLAG_INTERVAL_MS];
    uint64_t interval = flag->given ? flag->count : DEFAULT_INTERVAL_MS;
    struct pollfd stop = {.fd = stop_descriptor(), .events = POLLIN};
    poll(&stop, 1, interval < MAX_INTERVAL_MS ? (int)interval : MAX_INTERVAL_MS);
    return !stop_is_requested() && output_has_reader();
}

static relive_status watch(const struct invocation *call, struct reading readings[2], bool redraws,
                           relive_error *error)
{
    const struct flag_value *limit = &call->flags[FLAG_LIMIT];
    for (uint64_t shown = 0; (!limit->given || shown < limit->count) && pause_between(call);
         shown++) {
        struct reading *now = &readings[(shown + 1) % 2];
        relive_status status = take(call, now, error);
        if (status != RELIVE_OK)
            return status;
        struct sample sample = {.before = &readings[shown % 2], .now = now};
        output_text(redraws ? CLEAR_SCREEN : shown && !call->flags[FLAG_JSON].given ? "\n" : "");
        print_sample(call, sample);
    }
    return RELIVE_OK;
}

static void run(const struct invocation *call)
{
    struct reading readings[2] = {{.arena = rl_arena(rl_system_allocator())},
                                  {.arena = rl_arena(rl_system_allocator())}};
    const char *terminal = getenv("TERM");
    bool redraws = output_is_terminal() && !(terminal && strcmp(terminal, "dumb") == 0) &&
                   !call->flags[FLAG_JSON].given && !call->flags[FLAG_LIMIT].given;
    relive_error error;
    relive_status status = take(call, &readings[0], &error);
    if (status == RELIVE_OK && stop_listen()) {
        output_text(redraws ? ENTER_SCREEN CLEAR_SCREEN : "");
        output_flush();
        status = watch(call, readings, redraws, &error);
        output_text(redraws ? LEAVE_SCREEN : "");
        output_flush();
    }
    report_check(status, &error);
    rl_arena_free(&readings[0].arena);
    rl_arena_free(&readings[1].arena);
}

static const struct verb_flag flags[] = {
    {.flag = FLAG_INTERVAL_MS, .help = "milliseconds between samples (1000)"},
    {.flag = FLAG_LIMIT, .help = "print this many samples, and end"},
    {0},
};

const struct verb top_verb = {
    .name = "top",
    .summary = "Watch the live owner's rates, queues and lag",
    .details = "On a terminal it redraws until Ctrl-C. Elsewhere, and with --json or --limit, it\n"
               "prints one sample after another. Each rate is over the interval just past.\n"
               "On PostgreSQL it adds up all nodes.",
    .example = "relive top bank.db --limit 1 --json",
    .flags = flags,
    .run = run,
};
