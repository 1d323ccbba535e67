/* A reading in Prometheus's text format. Only integers are printed, so no locale has a say. */
#include "base/error.h"
#include "runtime/metrics/reading.h"

#include <inttypes.h>

enum {
    NANOSECONDS_PER_SECOND = 1000000000
};

/* A counter or gauge, or a histogram: a field of one of the public structures. */
struct family {
    const char *name;
    enum {
        COUNTER,
        GAUGE,
        SECONDS,
        SIZES
    } sort;
    size_t offset;
    const char *help;
};

#define METER(field) offsetof(relive_meter, field)
#define STORE(field) offsetof(relive_store_metrics, field)
#define COUNTS(field) offsetof(relive_counts, field)
#define PROJECTION(field) offsetof(relive_projection_info, field)

static const struct family meter_families[] = {
    {"queue_depth", GAUGE, METER(queue_depth), "Messages that wait in mailboxes."},
    {"handled_total", COUNTER, METER(handled), "Messages that were given to a handler."},
    {"refused_total", COUNTER, METER(refused), "Messages that a full mailbox refused."},
    {"dropped_total", COUNTER, METER(dropped), "Messages that a full mailbox dropped."},
    {"expired_total", COUNTER, METER(expired), "Messages that outwaited their time to live."},
    {"redirected_total", COUNTER, METER(redirected), "Messages that a full mailbox passed on."},
    {"restarts_total", COUNTER, METER(restarts), "Restarts of actors."},
    {"wait_seconds", SECONDS, METER(wait_ns), "A message's time in the mailbox, sampled."},
    {"service_seconds", SECONDS, METER(service_ns), "A message's time in the handler, sampled."},
    {0},
};

static const struct family store_families[] = {
    {"commits_total", COUNTER, STORE(commits), "Commits that succeeded."},
    {"failed_commits_total", COUNTER, STORE(failed_commits), "Commits that failed."},
    {"batch_turns", SIZES, STORE(batch_turns), "Turns in a commit."},
    {"sync_seconds", SECONDS, STORE(sync_ns), "The time to write and sync a commit."},
    {"committed_bytes_total", COUNTER, STORE(committed_bytes), "Bytes of committed records."},
    {"recovery_seconds", SECONDS, STORE(recovery_ns), "The time to bring an actor's state back."},
    {"events_replayed_total", COUNTER, STORE(events_replayed), "Events applied in recoveries."},
    {"snapshots_total", COUNTER, STORE(snapshots), "Snapshots written."},
    {"snapshot_bytes_total", COUNTER, STORE(snapshot_bytes), "Bytes of snapshots written."},
    {"file_bytes", GAUGE, STORE(file_bytes), "The size of the store's files."},
    {"awake_actors", GAUGE, STORE(awake), "Durable actors in memory."},
    {"waking_actors", GAUGE, STORE(waking), "Durable actors that wait for another to sleep."},
    {"wakes_total", COUNTER, STORE(wakes), "Times that a durable actor was woken or spawned."},
    {"sleeps_total", COUNTER, STORE(sleeps), "Times that a durable actor fell asleep."},
    {0},
};

static const struct family system_families[] = {
    {"actors", GAUGE, COUNTS(actors), "Live actors."},
    {"sent_total", COUNTER, COUNTS(sent), "Messages that were sent."},
    {"handled_total", COUNTER, COUNTS(handled), "Messages that were handled."},
    {"refused_total", COUNTER, COUNTS(refused), "Messages whose send was refused."},
    {"dead_letters_total", COUNTER, COUNTS(dead_letters), "Messages that became dead letters."},
    {0},
};

static const struct family projection_families[] = {
    {"position", GAUGE, PROJECTION(position), "The position up to which all is handled."},
    {"lag", GAUGE, PROJECTION(lag), "Positions that it has yet to pass."},
    {"events_total", COUNTER, PROJECTION(events), "Events that it handed over."},
    {"failures_total", COUNTER, PROJECTION(failures), "Tries that failed."},
    {0},
};

/* The samples of one family for one subject. */
struct series {
    struct buffer *text;
    const char *scope; /* the word after "relive_" */
    const struct family *family;
    const relive_meter *meter; /* that gives the labels, or NULL for none */
};

static void write_label(struct buffer *text, const char *name, const char *value)
{
    rl_buffer_append_text(text, name);
    rl_buffer_append_text(text, "=\"");
    for (; *value; value++) {
        if (*value == '\\' || *value == '"' || *value == '\n')
            rl_buffer_append_u8(text, '\\');
        rl_buffer_append_u8(text, *value == '\n' ? 'n' : (uint8_t)*value);
    }
    rl_buffer_append_text(text, "\",");
}

/* Up to the value, with each label followed by a comma, which end_labels takes off. */
static void begin_sample(const struct series *series, const char *suffix)
{
    rl_buffer_printf(series->text, "relive_%s_%s%s{", series->scope, series->family->name, suffix);
    if (!series->meter)
        return;
    if (strcmp(series->scope, "dispatcher") != 0)
        write_label(series->text, series->scope, series->meter->name);
    write_label(series->text, "dispatcher", series->meter->dispatcher);
}

static void end_labels(const struct series *series)
{
    if (!series->text->failed)
        series->text->size--;
    rl_buffer_append_text(series->text, series->meter ? "} " : " ");
}

static void write_number(struct buffer *text, uint64_t value, bool is_nanoseconds)
{
    rl_buffer_printf(text, "%" PRIu64, is_nanoseconds ? value / NANOSECONDS_PER_SECOND : value);
    uint64_t fraction = is_nanoseconds ? value % NANOSECONDS_PER_SECOND : 0;
    if (!fraction)
        return;
    int digits = 9;
    for (; fraction % 10 == 0; fraction /= 10)
        digits--;
    rl_buffer_printf(text, ".%0*" PRIu64, digits, fraction);
}

static void write_sample(const struct series *series, const char *suffix, uint64_t value,
                         bool is_nanoseconds)
{
    begin_sample(series, suffix);
    end_labels(series);
    write_number(series->text, value, is_nanoseconds);
    rl_buffer_append_u8(series->text, '\n');
}

/* The bounds are always the same, so that series can be added up: from a microsecond to a minute,
 * or from 1 to 65,536. */
static void write_histogram(const struct series *series, const relive_histogram *histogram)
{
    bool is_time = series->family->sort == SECONDS;
    unsigned first = is_time ? 10 : 0, last = is_time ? 36 : 16;
    uint64_t so_far = 0;
    for (unsigned i = 0; i <= last; i++) {
        so_far += histogram->buckets[i];
        if (i < first)
            continue;
        begin_sample(series, "_bucket");
        rl_buffer_append_text(series->text, "le=\"");
        write_number(series->text, UINT64_C(1) << i, is_time);
        rl_buffer_printf(series->text, "\"} %" PRIu64 "\n", so_far);
    }
    begin_sample(series, "_bucket");
    rl_buffer_printf(series->text, "le=\"+Inf\"} %" PRIu64 "\n", histogram->count);
    write_sample(series, "_sum", histogram->sum, is_time);
    write_sample(series, "_count", histogram->count, false);
}

static void write_series(const struct series *series, const void *subject)
{
    const void *field = (const char *)subject + series->family->offset;
    if (series->family->sort == COUNTER || series->family->sort == GAUGE)
        write_sample(series, "", *(const uint64_t *)field, false);
    else
        write_histogram(series, *(const relive_histogram *const *)field);
}

static void write_heading(const struct series *series)
{
    static const char *const types[] = {
        [COUNTER] = "counter", [GAUGE] = "gauge", [SECONDS] = "histogram", [SIZES] = "histogram"};
    const struct family *family = series->family;
    rl_buffer_printf(series->text, "# HELP relive_%s_%s %s\n# TYPE relive_%s_%s %s\n",
                     series->scope, family->name, family->help, series->scope, family->name,
                     types[family->sort]);
}

/* Each scope has families of its own, so the sum of a family counts nothing twice. */
static void write_meters(struct buffer *text, const char *scope, const relive_meter *const *meters)
{
    for (const struct family *family = meter_families; *meters && family->name; family++) {
        struct series series = {text, scope, family, NULL};
        write_heading(&series);
        for (size_t i = 0; (series.meter = meters[i]); i++)
            write_series(&series, series.meter);
    }
}

static void write_unlabelled(struct buffer *text, const char *scope, const struct family *families,
                             const void *subject)
{
    for (const struct family *family = families; subject && family->name; family++) {
        const struct series series = {text, scope, family, NULL};
        write_heading(&series);
        write_series(&series, subject);
    }
}

static void begin_projection_sample(const struct series *series,
                                    const relive_projection_info *projection)
{
    begin_sample(series, "");
    write_label(series->text, "projection", projection->name);
}

static void write_projections(struct buffer *text, const relive_projection_info *const *projections)
{
    static const struct family states = {"state", GAUGE, 0, "1 for the state that it is in."};
    if (!*projections)
        return;
    struct series series = {text, "projection", &states, NULL};
    write_heading(&series);
    for (size_t i = 0; projections[i]; i++) {
        for (relive_projection_state state = RELIVE_PROJECTION_OK;
             state <= RELIVE_PROJECTION_STALLED; state++) {
            begin_projection_sample(&series, projections[i]);
            rl_buffer_printf(text, "state=\"%s\"} %d\n", relive_projection_state_name(state),
                             state == projections[i]->state);
        }
    }
    for (series.family = projection_families; series.family->name; series.family++) {
        write_heading(&series);
        for (size_t i = 0; projections[i]; i++) {
            const void *field = (const char *)projections[i] + series.family->offset;
            begin_projection_sample(&series, projections[i]);
            if (!text->failed)
                text->size--;
            rl_buffer_printf(text, "} %" PRIu64 "\n", *(const uint64_t *)field);
        }
    }
}

relive_status relive_metrics_text(relive_metrics *metrics, const char **text, size_t *size,
                                  relive_error *error)
{
    if (text)
        *text = NULL;
    if (size)
        *size = 0;
    if (!metrics || !text)
        return rl_fail(error, RELIVE_MISUSE, "the metrics or the place for the text is NULL");
    struct buffer *buffer = &rl_reading_of(metrics)->text;
    if (!buffer->size) {
        write_unlabelled(buffer, "system", system_families, metrics->counts);
        write_meters(buffer, "stage", metrics->stages);
        write_meters(buffer, "kind", metrics->kinds);
        write_meters(buffer, "dispatcher", metrics->dispatchers);
        write_unlabelled(buffer, "store", store_families, metrics->store);
        write_projections(buffer, metrics->projections);
        rl_buffer_append_u8(buffer, '\0');
    }
    if (buffer->failed) {
        rl_buffer_clear(buffer);
        return rl_no_memory(error);
    }
    *text = (const char *)buffer->data;
    if (size)
        *size = buffer->size - 1;
    return RELIVE_OK;
}
