/* A histogram that any thread can add to, with a bucket for each power of two. */
#ifndef RELIVE_BASE_HISTOGRAM_H
#define RELIVE_BASE_HISTOGRAM_H

#include <stdatomic.h>
#include <stdint.h>

/* The benchmark also builds the library with this at 0, to measure what the metrics cost. */
#ifndef HAS_METRICS
#define HAS_METRICS 1
#endif

enum {
    HISTOGRAM_BUCKETS = 40 /* in nanoseconds, the last but one ends at four and a half minutes */
};

/* Zeroed at first. Bucket i has the values above 2^(i-1) up to 2^i; the last has all the rest. */
struct histogram {
    _Atomic uint64_t buckets[HISTOGRAM_BUCKETS];
    _Atomic uint64_t sum;
};

/* `weight` is how many values this one stands for. */
static inline void rl_histogram_add(struct histogram *histogram, uint64_t value, uint64_t weight)
{
    if (!HAS_METRICS)
        return;
    int bucket = value <= 1 ? 0 : 64 - __builtin_clzll(value - 1);
    atomic_fetch_add_explicit(
        &histogram->buckets[bucket < HISTOGRAM_BUCKETS ? bucket : HISTOGRAM_BUCKETS - 1], weight,
        memory_order_relaxed);
    atomic_fetch_add_explicit(&histogram->sum, value * weight, memory_order_relaxed);
}

static inline void rl_counter_add(_Atomic uint64_t *counter, uint64_t count)
{
    if (HAS_METRICS)
        atomic_fetch_add_explicit(counter, count, memory_order_relaxed);
}

#endif
