/* The operation `metrics`: one row, of Prometheus text or of JSON. */
#include "base/error.h"
#include "base/json.h"
#include "runtime/control/operation.h"
#include "runtime/core/core.h"

#include <inttypes.h>
#include <relive/metrics.h>

static void put_count(struct buffer *to, const char *key, uint64_t count)
{
    rl_buffer_printf(to, ",\"%s\":%" PRIu64, key, count);
}

static void put_text(struct buffer *to, const char *before, const char *text)
{
    rl_buffer_append_text(to, before);
    rl_json_write_string(to, rl_slice_of(text));
}

static void put_histogram(struct buffer *to, const char *key, const relive_histogram *histogram)
{
    rl_buffer_printf(
        to, ",\"%s\":{\"count\":%" PRIu64 ",\"sum\":%" PRIu64 ",\"p50\":%.0f,\"p99\":%.0f}", key,
        histogram->count, histogram->sum, relive_histogram_quantile(histogram, 0.5),
        relive_histogram_quantile(histogram, 0.99));
}

/* The keys are the fields' names in <relive/metrics.h>. */
#define PUT_COUNT(to, from, field) put_count(to, #field, (from)->field)
#define PUT_HISTOGRAM(to, from, field) put_histogram(to, #field, (from)->field)

static void put_meters(struct buffer *to, const char *key, const relive_meter *const *meters)
{
    rl_buffer_printf(to, ",\"%s\":[", key);
    for (size_t i = 0; meters[i]; i++) {
        const relive_meter *meter = meters[i];
        put_text(to, i ? ",{\"name\":" : "{\"name\":", meter->name);
        put_text(to, ",\"dispatcher\":", meter->dispatcher);
        PUT_COUNT(to, meter, queue_depth);
        PUT_COUNT(to, meter, handled);
        PUT_COUNT(to, meter, refused);
        PUT_COUNT(to, meter, dropped);
        PUT_COUNT(to, meter, expired);
        PUT_COUNT(to, meter, redirected);
        PUT_COUNT(to, meter, restarts);
        PUT_HISTOGRAM(to, meter, wait_ns);
        PUT_HISTOGRAM(to, meter, service_ns);
        rl_buffer_append_u8(to, '}');
    }
    rl_buffer_append_u8(to, ']');
}

static void put_projections(struct buffer *to, const relive_projection_info *const *projections)
{
    rl_buffer_append_text(to, ",\"projections\":[");
    for (size_t i = 0; projections[i]; i++) {
        const relive_projection_info *projection = projections[i];
        put_text(to, i ? ",{\"name\":" : "{\"name\":", projection->name);
        put_text(to, ",\"state\":", relive_projection_state_name(projection->state));
        PUT_COUNT(to, projection, position);
        PUT_COUNT(to, projection, lag);
        PUT_COUNT(to, projection, events);
        PUT_COUNT(to, projection, failures);
        rl_buffer_append_u8(to, '}');
    }
    rl_buffer_append_u8(to, ']');
}

static void put_store(struct buffer *to, const relive_store_metrics *store)
{
    PUT_COUNT(to, store, commits);
    PUT_COUNT(to, store, committed_bytes);
    PUT_COUNT(to, store, failed_commits);
    PUT_COUNT(to, store, events_replayed);
    PUT_COUNT(to, store, snapshots);
    PUT_COUNT(to, store, snapshot_bytes);
    PUT_COUNT(to, store, file_bytes);
    PUT_COUNT(to, store, awake);
    PUT_COUNT(to, store, waking);
    PUT_COUNT(to, store, wakes);
    PUT_COUNT(to, store, sleeps);
    PUT_HISTOGRAM(to, store, batch_turns);
    PUT_HISTOGRAM(to, store, sync_ns);
    PUT_HISTOGRAM(to, store, recovery_ns);
}

static void put_json(struct buffer *to, const relive_metrics *metrics, int64_t now_ns)
{
    rl_buffer_printf(to, "{\"monotonic_ns\":%" PRId64, now_ns);
    PUT_COUNT(to, metrics->counts, sent);
    PUT_COUNT(to, metrics->counts, handled);
    PUT_COUNT(to, metrics->counts, refused);
    PUT_COUNT(to, metrics->counts, dead_letters);
    PUT_COUNT(to, metrics->counts, actors);
    PUT_COUNT(to, metrics->counts, restarts);
    put_store(to, metrics->store);
    put_meters(to, "kinds", metrics->kinds);
    put_meters(to, "stages", metrics->stages);
    put_meters(to, "dispatchers", metrics->dispatchers);
    put_projections(to, metrics->projections);
    rl_buffer_append_text(to, "}\n");
}

static relive_status run(struct control_call *call, relive_error *error)
{
    bool as_json = rl_read_varint(&call->arguments);
    relive_metrics *metrics;
    relive_status status = rl_control_check_arguments(call, error);
    if (status == RELIVE_OK)
        status = relive_metrics_read(call->system, &metrics, error);
    if (status != RELIVE_OK)
        return status;
    struct buffer *row = rl_control_row(call, 0);
    const char *text;
    if (as_json)
        put_json(row, metrics, rl_monotonic_ns(&call->system->host));
    else if ((status = relive_metrics_text(metrics, &text, NULL, error)) == RELIVE_OK)
        rl_buffer_append_text(row, text);
    relive_metrics_free(metrics);
    return status == RELIVE_OK ? rl_control_emit(call, error) : status;
}

const struct operation rl_metrics_operation = {.name = "metrics", .run = run};
