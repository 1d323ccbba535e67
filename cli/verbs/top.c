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

struct reading {
    struct arena arena;
    const struct json *metrics;
};

struct sample {
    const struct json *before;
    const struct json *now;
    double seconds;
};

/* A figure of the metrics: as it is, or as a rate. */
struct figure {
    const char *source;
    const char *key;
    const char *label;
    bool is_rate;
};

static const struct figure totals[] = {
    {"handled", "handled_per_second", "handled/s", true},
    {"refused", "refused_per_second", "refused/s", true},
    {"commits", "commits_per_second", "commits/s", true},
    {"committed_bytes", "bytes_per_second", "bytes/s", true},
    {"awake", "awake", "awake", false},
    {"failed_commits", "failed_commits", "failed commits", false},
    {0},
};

static const struct figure of_meters[] = {
    {"handled", "handled_per_second", "HANDLED/S", true},
    {"refused", "refused_per_second", "REFUSED/S", true},
    {"queue_depth", "queue_depth", "QUEUED", false},
    {"restarts", "restarts", "RESTARTS", false},
    {0},
};

static const struct figure of_projections[] = {
    {"events", "events_per_second", "EVENTS/S", true},
    {"failures", "failures_per_second", "FAILURES/S", true},
    {"lag", "lag", "LAG", false},
    {"position", "position", "POSITION", false},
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

/* The entry, and what it was in the earlier reading. */
static struct sample narrow(struct sample sample, const struct section *section,
                            const struct json *entry)
{
    const struct json *old = first_of(sample.before, section);
    while (old && (strcmp(text_of(old, "name"), text_of(entry, "name")) != 0 ||
                   strcmp(text_of(old, "dispatcher"), text_of(entry, "dispatcher")) != 0))
        old = old->next;
    return (struct sample){old, entry, sample.seconds};
}

static void write_figure(struct buffer *to, struct sample sample, const struct figure *figure)
{
    uint64_t now = count_of(sample.now, figure->source);
    uint64_t before = count_of(sample.before, figure->source);
    /* A count that has fallen belongs to a new owner. */
    if (figure->is_rate)
        rl_buffer_printf(to, "%.1f", (double)(now < before ? now : now - before) / sample.seconds);
    else
        rl_json_write_u64(to, now);
}

static void write_members(struct buffer *to, struct sample sample, const struct figure *figures)
{
    for (; figures->key; figures++) {
        rl_buffer_printf(to, ",\"%s\":", figures->key);
        write_figure(to, sample, figures);
    }
}

static void write_json(struct buffer *to, struct sample sample)
{
    rl_buffer_printf(to, "{\"seconds\":%.6f", sample.seconds);
    write_members(to, sample, totals);
    for (const struct section *each = sections; each < sections + COUNT_OF(sections); each++) {
        rl_buffer_printf(to, ",\"%s\":[", each->key);
        for (const struct json *entry = first_of(sample.now, each); entry; entry = entry->next) {
            rl_buffer_append_text(to, "{\"name\":");
            rl_json_write_string(to, rl_slice_of(text_of(entry, "name")));
            if (each->detail) {
                rl_buffer_printf(to, ",\"%s\":", each->detail);
                rl_json_write_string(to, rl_slice_of(text_of(entry, each->detail)));
            }
            write_members(to, narrow(sample, each, entry), each->figures);
            rl_buffer_append_text(to, entry->next ? "}," : "}");
        }
        rl_buffer_append_u8(to, ']');
    }
    rl_buffer_append_u8(to, '}');
}

static void print_table(const struct invocation *call, struct sample sample,
                        const struct section *section)
{
    struct column columns[LISTING_MAX_COLUMNS] = {{"name", section->title, false},
                                                  {"detail", section->detail_title, false}};
    for (size_t i = 0; section->figures[i].key; i++)
        columns[i + 2] = (struct column){section->figures[i].key, section->figures[i].label, true};
    struct listing listing;
    output_text("\n");
    listing_open(&listing, call, LAYOUT_TABLE, columns);
    for (const struct json *entry = first_of(sample.now, section); entry; entry = entry->next) {
        const char *name = text_of(entry, "name");
        listing_text(&listing, *name ? name : "(none)");
        listing_text(&listing, section->detail ? text_of(entry, section->detail) : NULL);
        for (const struct figure *figure = section->figures; figure->key; figure++) {
            write_figure(listing_begin_value(&listing), narrow(sample, section, entry), figure);
            listing_end_value(&listing);
        }
        listing_end_row(&listing);
    }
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
        if (first_of(sample.now, &sections[i]))
            print_table(call, sample, &sections[i]);
    output_flush();
}

static relive_status parse(void *context, uint8_t tag, struct reader *row, relive_error *error)
{
    (void)tag;
    struct reading *reading = context;
    return rl_json_parse(rl_read_bytes(row, row->left), RELIVE_MAX_NESTING, &reading->arena,
                         &reading->metrics, error);
}

static relive_status take(const struct invocation *call, struct reading *reading,
                          relive_error *error)
{
    rl_arena_reset(&reading->arena);
    reading->metrics = NULL;
    uint8_t as_json = 1;
    const struct buffer arguments = {.data = &as_json, .size = 1};
    const struct owner_request request = {.operation = "metrics",
                                          .arguments = &arguments,
                                          .needs_system = true,
                                          .on_row = parse,
                                          .context = reading};
    relive_status status = owner_try(call, &request, error);
    if (status == RELIVE_OK && !reading->metrics)
        return rl_fail(error, RELIVE_INVALID, "the store's owner sent no metrics");
    return status;
}

/* False if it is time to stop. */
static bool pause_between(const struct invocation *call)
{
    const struct flag_value *flag = &call->flags[FLAG_INTERVAL];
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
        struct sample sample = {readings[shown % 2].metrics, now->metrics, 0};
        sample.seconds = (double)(count_of(sample.now, "monotonic_ns") -
                                  count_of(sample.before, "monotonic_ns")) /
                         1e9;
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
    {.flag = FLAG_INTERVAL, .help = "milliseconds between samples (1000)"},
    {.flag = FLAG_LIMIT, .help = "print this many samples, and end"},
    {0},
};

const struct verb top_verb = {
    .name = "top",
    .summary = "Watch the live owner's rates, queues and lag",
    .details = "On a terminal it redraws until Ctrl-C. Elsewhere, and with --json or --limit, it\n"
               "prints one sample after another. Each rate is over the interval just past.",
    .example = "relive top bank.db --limit 1 --json",
    .flags = flags,
    .run = run,
};
