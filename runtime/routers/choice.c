/* Choosing one copy: in turn, by key, or by the mail that each has. */
#include "base/hash.h"
#include "runtime/core/overflow.h"
#include "runtime/routers/router.h"

enum {
    KEY_PROBES = 32
};

/* How many copies have stopped, from `start` on and around; all of them if none lives. */
static uint32_t gap_at(const struct router *router, uint64_t start)
{
    uint32_t count = router->settings.copies, gap = 0;
    while (gap < count && atomic_load(&router->copies[(start + gap) % count].is_gone))
        gap++;
    return gap;
}

static struct copy *after_gap(struct router *router, uint64_t start, uint32_t gap)
{
    uint32_t count = router->settings.copies;
    return gap < count ? &router->copies[(start + gap) % count] : NULL;
}

/* Relaxed: the count orders nothing. */
static uint64_t take_turns(struct router *router, uint64_t count)
{
    return atomic_fetch_add_explicit(&router->turn, count, memory_order_relaxed);
}

static struct copy *in_turn(struct router *router)
{
    uint64_t start = take_turns(router, 1);
    uint32_t gap = gap_at(router, start);
    /* Or the copy after a gap would get the gap's share too. */
    if (gap)
        take_turns(router, gap);
    return after_gap(router, start, gap);
}

/* A slot ranks the copies in an order of its own, and takes the first that lives. So only the keys
 * of a copy that stops move, and they spread over all the others. */
static struct copy *by_key(struct router *router, uint16_t slot)
{
    uint64_t place = slot;
    for (uint64_t probe = 0; probe < KEY_PROBES; probe++) {
        struct copy *copy = &router->copies[place % router->settings.copies];
        if (!atomic_load(&copy->is_gone))
            return copy;
        place = rl_hash(rl_slice(&slot, sizeof slot), probe) >> 1;
    }
    return after_gap(router, place, gap_at(router, place));
}

#define NO_COPY UINT64_MAX

/* Lower is better, and 0 is an idle copy. */
static uint64_t load_of(relive_system *system, const struct copy *copy,
                        const struct envelope *envelope)
{
    struct cell *cell =
        atomic_load(&copy->is_gone) ? NULL : rl_cell_lock(&system->cells, copy->ref);
    if (!cell)
        return NO_COPY;
    uint64_t load = NO_COPY;
    if (!cell->closed) {
        bool is_full = !rl_mailbox_fits(cell, envelope);
        /* It has mail and is not at it: it has failed, is backing off, or is being held. */
        bool is_stalled = cell->mail_count && !cell->scheduled;
        load = (uint64_t)is_full << 34 | (uint64_t)is_stalled << 33 |
               (uint64_t)cell->mail_count << 1 | cell->scheduled;
    }
    rl_unlock(&cell->lock);
    return load;
}

/* It starts each time at the next copy, so that equals share the work. */
static struct copy *least_loaded(struct router *router, const struct envelope *envelope)
{
    uint32_t count = router->settings.copies;
    uint64_t start = take_turns(router, 1), least = NO_COPY;
    struct copy *best = NULL;
    for (uint32_t i = 0; i < count && least != 0; i++) {
        struct copy *copy = &router->copies[(start + i) % count];
        uint64_t load = load_of(router->system, copy, envelope);
        if (load < least) {
            least = load;
            best = copy;
        }
    }
    return best;
}

struct copy *rl_router_choose(struct router *router, const struct envelope *envelope,
                              uint16_t key_slot)
{
    switch (router->settings.routing) {
    case RELIVE_CONSISTENT_HASH:
        return by_key(router, key_slot);
    case RELIVE_SMALLEST_MAILBOX:
        return least_loaded(router, envelope);
    default:
        return in_turn(router);
    }
}
