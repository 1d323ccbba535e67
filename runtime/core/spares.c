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
    REVIEW_MS = 5000, /* a burst that finds no spares costs three times as much */
    HEAP_STEP_SPARES = 512,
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
    *depot = (struct depot){.allocator = allocator};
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
    rl_lock(&depot->lock);
    struct spare *bundle = depot->newest;
    if (bundle) {
        depot->newest = bundle->older_bundle;
        size_t count = --depot->count;
        depot->fewest = count < depot->fewest ? count : depot->fewest;
    }
    rl_unlock(&depot->lock);
    return bundle;
}

static void store_bundle(struct depot *depot, struct spare *bundle)
{
    rl_lock(&depot->lock);
    bundle->older_bundle = depot->newest;
    depot->newest = bundle;
    depot->count++;
    rl_unlock(&depot->lock);
}

void rl_depot_free(struct depot *depot)
{
    for (struct spare *bundle; (bundle = fetch_bundle(depot));)
        release_all(depot->allocator, bundle);
}

int64_t rl_depot_trim(struct depot *depot, int64_t now)
{
    if (!depot->surplus && now - depot->reviewed_ns >= REVIEW_MS * NANOSECONDS_PER_MS) {
        rl_lock(&depot->lock);
        depot->surplus = depot->fewest;
        depot->fewest = atomic_load(&depot->count);
        rl_unlock(&depot->lock);
        depot->reviewed_ns = now;
    }
    for (int i = 0; i < BUNDLES_TRIMMED_AT_ONCE && depot->surplus; i++, depot->surplus--)
        release_all(depot->allocator, fetch_bundle(depot));
    if (depot->surplus)
        return DEADLINE_NOW;
    return atomic_load(&depot->count) ? depot->reviewed_ns + REVIEW_MS * NANOSECONDS_PER_MS
                                      : DEADLINE_NEVER;
}

/* The C library grows a thread's heap by just what is lacking, with a system call for each page,
 * which is a third of the cost of a growing backlog. A block that is freed at once leaves room. */
static void *make_spare(struct spares *spares, const struct allocator *allocator)
{
    if (++spares->made_count % HEAP_STEP_SPARES == 0)
        rl_release(allocator, rl_allocate(allocator, (size_t)HEAP_STEP_SPARES * SPARE_BYTES));
    return rl_allocate(allocator, SPARE_BYTES);
}

void *rl_spare_take(struct spares *spares, struct depot *depot)
{
    if (!spares->loose) {
        spares->loose = spares->bundle ? spares->bundle : fetch_bundle(depot);
        spares->bundle = NULL;
        if (!spares->loose)
            return make_spare(spares, depot->allocator);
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
