/* Copying the meters of the core and of the store into a reading. */
#include "runtime/metrics/reading.h"

#include "base/error.h"
#include "journal/meter.h"
#include "runtime/durable/durables.h"
#include "runtime/projections/projections.h"
#include "runtime/sleep/roster.h"

#include <stdlib.h>

struct histogram_copy {
    relive_histogram seen;
    uint64_t buckets[HISTOGRAM_BUCKETS];
};

struct meter_copy {
    relive_meter seen;
    struct histogram_copy wait;
    struct histogram_copy service;
};

struct store_copy {
    relive_store_metrics seen;
    struct histogram_copy batch;
    struct histogram_copy sync;
    struct histogram_copy recovery;
};

static void *allocate_zeroed(struct reading *reading, size_t size)
{
    void *memory = rl_arena_allocate(&reading->arena, size);
    return memory ? memset(memory, 0, size) : NULL;
}

static const relive_histogram *link_buckets(struct histogram_copy *copy)
{
    copy->seen.buckets = copy->buckets;
    copy->seen.bucket_count = HISTOGRAM_BUCKETS;
    return &copy->seen;
}

/* The count is that of the buckets as they were read, so the two always agree. */
static const relive_histogram *copy_histogram(struct histogram_copy *copy,
                                              const struct histogram *live)
{
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
        copy->buckets[i] = atomic_load(&live->buckets[i]);
        copy->seen.count += copy->buckets[i];
    }
    copy->seen.sum = atomic_load(&live->sum);
    return link_buckets(copy);
}

static void add_histogram(struct histogram_copy *total, const struct histogram_copy *part)
{
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
        total->buckets[i] += part->buckets[i];
    total->seen.count += part->seen.count;
    total->seen.sum += part->seen.sum;
}

static struct meter_copy *create_meter(struct reading *reading, const char *name)
{
    size_t size = strlen(name) + 1;
    struct meter_copy *copy = allocate_zeroed(reading, sizeof *copy + size);
    if (!copy)
        return NULL;
    copy->seen.name = copy->seen.dispatcher = memcpy(copy + 1, name, size);
    copy->seen.wait_ns = link_buckets(&copy->wait);
    copy->seen.service_ns = link_buckets(&copy->service);
    return copy;
}

static void copy_meter(struct meter_copy *copy, const struct meter *live)
{
    /* In this order, mail that passes through meanwhile is not taken for a backlog. */
    uint64_t queued = rl_meter_read(live, TICK_QUEUED);
    uint64_t dequeued = rl_meter_read(live, TICK_DEQUEUED);
    copy->seen.queue_depth = queued > dequeued ? queued - dequeued : 0;
    copy->seen.handled = rl_meter_read(live, TICK_HANDLED);
    copy->seen.refused = rl_meter_read(live, TICK_REFUSED);
    copy->seen.dropped = rl_meter_read(live, TICK_DROPPED);
    copy->seen.expired = rl_meter_read(live, TICK_EXPIRED);
    copy->seen.redirected = rl_meter_read(live, TICK_REDIRECTED);
    copy->seen.restarts = rl_meter_read(live, TICK_RESTARTS);
    copy_histogram(&copy->wait, &live->wait_ns_histogram);
    copy_histogram(&copy->service, &live->service_ns_histogram);
}

static void add_meter(struct meter_copy *total, const struct meter_copy *part)
{
    total->seen.queue_depth += part->seen.queue_depth;
    total->seen.handled += part->seen.handled;
    total->seen.refused += part->seen.refused;
    total->seen.dropped += part->seen.dropped;
    total->seen.expired += part->seen.expired;
    total->seen.redirected += part->seen.redirected;
    total->seen.restarts += part->seen.restarts;
    add_histogram(&total->wait, &part->wait);
    add_histogram(&total->service, &part->service);
}

static int by_name_and_dispatcher(const void *left, const void *right)
{
    const relive_meter *a = *(relive_meter *const *)left, *b = *(relive_meter *const *)right;
    int order = strcmp(a->name, b->name);
    return order ? order : strcmp(a->dispatcher, b->dispatcher);
}

/* Here and below, NULL or false if memory runs out. */
static relive_meter **list_dispatchers(struct reading *reading, const struct pools *pools)
{
    relive_meter **list = allocate_zeroed(reading, (pools->count + 1) * sizeof *list);
    for (size_t i = 0; list && i < pools->count; i++) {
        struct meter_copy *copy = create_meter(reading, pools->all[i].name);
        if (!copy)
            return NULL;
        list[i] = &copy->seen;
    }
    return list;
}

/* Also adds each to its dispatcher; those are in the order of the pools. */
static const relive_meter *const *list_meters(struct reading *reading, relive_system *system,
                                              bool of_kinds, relive_meter *const *dispatchers)
{
    const struct meter *newest = atomic_load(&system->meters.newest);
    size_t count = 0;
    for (const struct meter *live = newest; live; live = live->older)
        count += live->is_kind == of_kinds;
    const relive_meter **list = allocate_zeroed(reading, (count + 1) * sizeof *list);
    if (!list)
        return NULL;

    size_t filled = 0;
    for (const struct meter *live = newest; live; live = live->older) {
        if (live->is_kind != of_kinds)
            continue;
        struct meter_copy *copy = create_meter(reading, live->name);
        if (!copy)
            return NULL;
        size_t pool = 0;
        while (system->pools.all[pool].name != live->dispatcher)
            pool++;
        copy->seen.dispatcher = dispatchers[pool]->name;
        copy_meter(copy, live);
        add_meter(CONTAINER_OF(dispatchers[pool], struct meter_copy, seen), copy);
        list[filled++] = &copy->seen;
    }
    qsort(list, count, sizeof *list, by_name_and_dispatcher);
    return list;
}

static bool read_actors(struct reading *reading, relive_system *system)
{
    relive_metrics *metrics = &reading->metrics;
    relive_counts *counts = allocate_zeroed(reading, sizeof *counts);
    relive_meter **dispatchers = list_dispatchers(reading, &system->pools);
    if (!counts || !dispatchers)
        return false;
    metrics->stages = list_meters(reading, system, false, dispatchers);
    metrics->kinds = list_meters(reading, system, true, dispatchers);
    qsort(dispatchers, system->pools.count, sizeof *dispatchers, by_name_and_dispatcher);
    metrics->dispatchers = (const relive_meter *const *)dispatchers;
    counts->size = sizeof *counts;
    metrics->counts = counts;
    return metrics->stages && metrics->kinds && relive_count(system, counts, NULL) == RELIVE_OK;
}

static bool read_store(struct reading *reading, const struct durables *durables)
{
    struct store_copy *copy = allocate_zeroed(reading, sizeof *copy);
    if (!copy)
        return false;
    const struct store_meter *live = rl_writer_meter(durables->writer);
    relive_store_metrics *store = &copy->seen;
    store->batch_turns = copy_histogram(&copy->batch, &live->batch_turns);
    store->sync_ns = copy_histogram(&copy->sync, &live->sync_ns);
    store->commits = store->batch_turns->count;
    store->committed_bytes = atomic_load(&live->committed_bytes);
    store->failed_commits = atomic_load(&live->failed_commits);
    store->snapshots = atomic_load(&live->snapshots);
    store->snapshot_bytes = atomic_load(&live->snapshot_bytes);
    store->recovery_ns = copy_histogram(&copy->recovery, &durables->recovery_ns);
    store->events_replayed = atomic_load(&durables->events_replayed);
    /* In this order, so that each departure has its wake. */
    store->sleeps = atomic_load(&durables->sleeps);
    uint64_t departures = atomic_load(&durables->departures);
    store->wakes = atomic_load(&durables->wakes);
    store->awake = store->wakes - departures;
    store->waking = rl_roster_waiting(durables->roster);
    /* A store in trouble is when the other figures are wanted most. */
    relive_journal_info info = {RELIVE_JOURNAL_INFO_INIT};
    (void)relive_journal_describe(durables->journal, &info, NULL);
    store->file_bytes = info.bytes;
    reading->metrics.store = store;
    return true;
}

relive_status relive_metrics_read(relive_system *system, relive_metrics **metrics,
                                  relive_error *error)
{
    if (metrics)
        *metrics = NULL;
    if (!system || !metrics)
        return rl_fail(error, RELIVE_MISUSE, "the system or the place for the metrics is NULL");
    const struct allocator *allocator = system->host.allocator;
    struct reading *reading = rl_allocate(allocator, sizeof *reading);
    if (!reading)
        return rl_no_memory(error);
    *reading = (struct reading){.arena = rl_arena(allocator), .text = rl_buffer(allocator)};
    const struct durables *durables = rl_durables(system);
    reading->metrics.projections = rl_projections_read(durables, &reading->arena);
    if (!reading->metrics.projections || !read_actors(reading, system) ||
        (durables && !read_store(reading, durables))) {
        relive_metrics_free(&reading->metrics);
        return rl_no_memory(error);
    }
    *metrics = &reading->metrics;
    return RELIVE_OK;
}

void relive_metrics_free(relive_metrics *metrics)
{
    if (!metrics)
        return;
    struct reading *reading = rl_reading_of(metrics);
    const struct allocator *allocator = reading->arena.allocator;
    rl_buffer_free(&reading->text);
    rl_arena_free(&reading->arena);
    rl_release(allocator, reading);
}

double relive_histogram_quantile(const relive_histogram *histogram, double fraction)
{
    if (!histogram || !histogram->count)
        return 0;
    double rank = (double)histogram->count * (fraction >= 1 ? 1 : fraction > 0 ? fraction : 0);
    double below = 0, low = 0, high = 1;
    for (size_t i = 0; i + 1 < histogram->bucket_count; i++) {
        double within = (double)histogram->buckets[i];
        if (within > 0 && below + within >= rank)
            return low + (high - low) * (rank - below) / within;
        below += within;
        low = high;
        high *= 2;
    }
    return low; /* the last bucket has no upper end */
}
