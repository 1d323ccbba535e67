/* Spare envelopes. Mail is made on one worker and freed on another, which is what an allocator is
 * worst at: both then fight over its lock. So each worker keeps the small envelopes that it has
 * finished with, and hands them to those that need them a bundle at a time. */
#ifndef RELIVE_RUNTIME_CORE_SPARES_H
#define RELIVE_RUNTIME_CORE_SPARES_H

#include "base/allocator.h"
#include "base/lock.h"

enum {
    SPARE_BYTES = 184, /* each is an allocation of its own, and can be released as any other */
};

struct spare;

/* A worker's own. */
struct spares {
    struct spare *loose;
    size_t loose_count;
    struct spare *bundle; /* a full one, or NULL */
    size_t made_count;
};

/* A system's. It never holds more than were in use at once, and gives back what stays unused. */
struct depot {
    const struct allocator *allocator;
    struct lock lock;
    _Atomic size_t count; /* written under the lock */
    struct spare *newest; /* bundle */
    size_t fewest;        /* since it was last reviewed */

    /* For rl_depot_trim alone. */
    int64_t reviewed_ns;
    size_t surplus;
};

void rl_depot_init(struct depot *depot, const struct allocator *allocator);
void rl_depot_free(struct depot *depot);
/* Releases some of the bundles that nobody has needed for five seconds. From one thread, which is
 * to call it again at the time that it returns, or at any time. */
int64_t rl_depot_trim(struct depot *depot, int64_t now);

/* A long list of spares, or of mail in them, mostly runs through memory at an even stride. The next
 * one is too near for a fetch from main memory to be in time, so this guesses at a later one. */
static inline void rl_prefetch_along(const void *here, const void *next)
{
    enum {
        AHEAD = 8,
        FARTHEST_BYTES = 1024
    };
    intptr_t stride = (intptr_t)next - (intptr_t)here;
    if (next && stride > -FARTHEST_BYTES && stride < FARTHEST_BYTES)
        next = (const char *)next + AHEAD * stride;
    rl_prefetch(next, SPARE_BYTES + CACHE_LINE_BYTES / 4);
}

/* SPARE_BYTES of memory, or NULL. */
void *rl_spare_take(struct spares *spares, struct depot *depot);
void rl_spare_keep(struct spares *spares, struct depot *depot, void *memory);
void rl_spares_free(struct spares *spares, const struct depot *depot);

#endif
