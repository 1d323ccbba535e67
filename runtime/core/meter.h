/* A meter: the counts and times of one stage or kind on one dispatcher, never of one actor.
 *
 * Counts are exact. Reading the clock would cost a quick handler a third of its time, so where
 * handlers are quick only one message in SAMPLE_EVERY is timed, and it stands for them all. */
#ifndef RELIVE_RUNTIME_CORE_METER_H
#define RELIVE_RUNTIME_CORE_METER_H

#include "base/histogram.h"
#include "base/table.h"

#include <pthread.h>
#include <relive/status.h>

enum tick {
    TICK_QUEUED, /* of the mail that counts against the capacity; less TICK_DEQUEUED, its depth */
    TICK_DEQUEUED,
    TICK_HANDLED, /* messages of any sort that were given to a handler */
    TICK_REFUSED,
    TICK_DROPPED,
    TICK_EXPIRED,
    TICK_REDIRECTED,
    TICK_RESTARTS,
    TICK_KINDS
};

enum {
    OWN_SHARDS = 16,   /* the first workers each count in their own; all other threads share one */
    SAMPLE_EVERY = 61, /* a prime, so that it falls in step with no round pattern */
    QUICK_NS = 20000,  /* handlers that take less are sampled */
    INSTANT_NS = 1000, /* and those that take less than this more rarely */
    INSTANT_SAMPLE_EVERY = 251,
    DEEP_MAILBOX = 1024, /* and so is mail behind this many, whose handler may not be timed yet */
    MAX_METERS = 4096,
};

struct meter {
    const char *name; /* "" for plain actors that name no stage */
    const char *dispatcher;
    bool is_kind;
    struct meter *older;
    _Atomic uint64_t service_ns; /* a moving average; 0 until a message was timed */

    struct {
        uint8_t apart[CACHE_LINE_BYTES];
        _Atomic uint64_t ticks[TICK_KINDS];
    } shards[OWN_SHARDS + 1];
    struct histogram wait_ns_histogram;
    struct histogram service_ns_histogram;
};

/* They live as long as the system. Anyone may walk them from `newest`. */
struct meters {
    pthread_mutex_t lock;
    struct table table;
    _Atomic(struct meter *) newest;
};

void rl_meters_init(struct meters *meters, const struct allocator *allocator);
void rl_meters_free(struct meters *meters);
/* Finds or makes one. It copies `name`, and borrows `dispatcher`, which it compares by address. */
relive_status rl_meter_get(struct meters *meters, bool is_kind, const char *name,
                           const char *dispatcher, struct meter **meter, relive_error *error);

/* `shard` is the caller's own, or OWN_SHARDS. */
static inline void rl_meter_add(struct meter *meter, unsigned shard, enum tick tick, uint64_t count)
{
    if (!HAS_METRICS)
        return;
    _Atomic uint64_t *value = &meter->shards[shard].ticks[tick];
    if (shard == OWN_SHARDS)
        atomic_fetch_add_explicit(value, count, memory_order_relaxed);
    else
        atomic_store_explicit(value, atomic_load_explicit(value, memory_order_relaxed) + count,
                              memory_order_relaxed);
}

uint64_t rl_meter_read(const struct meter *meter, enum tick tick);

/* Never 0, which stands for "not known". */
static inline uint64_t rl_moving_average(uint64_t average, uint64_t sample)
{
    uint64_t moved = average ? average - average / 16 + sample / 16 : sample;
    return moved ? moved : 1;
}

/* The time for one message, and how many it stands for. */
static inline void rl_meter_note_service(struct meter *meter, uint64_t service_ns, uint64_t weight)
{
    rl_histogram_add(&meter->service_ns_histogram, service_ns, weight);
    atomic_store_explicit(&meter->service_ns,
                          rl_moving_average(atomic_load(&meter->service_ns), service_ns),
                          memory_order_relaxed);
}

#endif
