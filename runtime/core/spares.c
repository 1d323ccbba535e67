/* Spare envelopes. */
#include "runtime/core/spares.h"

#include "base/executor.h"

/* So that AddressSanitizer still sees a use after the envelope's end. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(memory, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(memory, size) ((void)0)
#endif

enum {
    BUNDLE_SPARES = 64,
    BUNDLES_TRIMMED_AT_ONCE = 64,
    REVIEW_MS = 1000,
};

struct spare {
    struct spare *next;
    struct spare *older_bundle; /* in the first of a bundle that is in the depot */
};

static void release_all(const struct allocator *allocator, struct spare *first)
{
    for (struct spare *next; first; first = next) {
        next = first->next;
        rl_release(allocator, first);
    }
}

void rl_depot_init(struct depot *depot, const struct allocator *allocator)
{
    *depot = (struct depot){.allocator = allocator, .lock = BUSY_MUTEX_INITIALIZER};
}

void rl_spares_free(struct spares *spares, const struct depot *depot)
{
    release_all(depot->allocator, spares->loose);
    release_all(depot->allocator, spares->bundle);
}

static struct spare *fetch_bundle(struct depot *depot)
{
    if (!atomic_load_explicit(&depot->count, memory_order_relaxed))
        return NULL;
    pthread_mutex_lock(&depot->lock);
    struct spare *bundle = depot->newest;
    if (bundle) {
        depot->newest = bundle->older_bundle;
        size_t count = --depot->count;
        depot->fewest = count < depot->fewest ? count : depot->fewest;
    }
    pthread_mutex_unlock(&depot->lock);
    return bundle;
}

static void store_bundle(struct depot *depot, struct spare *bundle)
{
    pthread_mutex_lock(&depot->lock);
    bundle->older_bundle = depot->newest;
    depot->newest = bundle;
    depot->count++;
    pthread_mutex_unlock(&depot->lock);
}

void rl_depot_free(struct depot *depot)
{
    for (struct spare *bundle; (bundle = fetch_bundle(depot));)
        release_all(depot->allocator, bundle);
}

int64_t rl_depot_trim(struct depot *depot, int64_t now)
{
    if (!depot->surplus && now - depot->reviewed_ns >= REVIEW_MS * NANOSECONDS_PER_MS) {
        pthread_mutex_lock(&depot->lock);
        depot->surplus = depot->fewest;
        depot->fewest = atomic_load(&depot->count);
        pthread_mutex_unlock(&depot->lock);
        depot->reviewed_ns = now;
    }
    for (int i = 0; i < BUNDLES_TRIMMED_AT_ONCE && depot->surplus; i++, depot->surplus--)
        release_all(depot->allocator, fetch_bundle(depot));
    if (depot->surplus)
        return DEADLINE_NOW;
    return atomic_load(&depot->count) ? depot->reviewed_ns + REVIEW_MS * NANOSECONDS_PER_MS
                                      : DEADLINE_NEVER;
}

void *rl_spare_take(struct spares *spares, struct depot *depot)
{
    if (!spares->loose) {
        spares->loose = spares->bundle ? spares->bundle : fetch_bundle(depot);
        spares->bundle = NULL;
        if (!spares->loose)
            return rl_allocate(depot->allocator, SPARE_BYTES);
        spares->loose_count = BUNDLE_SPARES;
    }
    struct spare *spare = spares->loose;
    spares->loose = spare->next;
    spares->loose_count--;
    rl_prefetch_along(spare, spares->loose);
    ASAN_UNPOISON_MEMORY_REGION(spare, SPARE_BYTES);
    return spare;
}

void rl_spare_keep(struct spares *spares, struct depot *depot, void *memory)
{
    if (spares->loose_count == BUNDLE_SPARES) {
        if (spares->bundle)
            store_bundle(depot, spares->bundle);
        spares->bundle = spares->loose;
        spares->loose = NULL;
        spares->loose_count = 0;
    }
    struct spare *spare = memory;
    spare->next = spares->loose;
    spares->loose = spare;
    spares->loose_count++;
    ASAN_POISON_MEMORY_REGION(spare + 1, SPARE_BYTES - sizeof *spare);
}
