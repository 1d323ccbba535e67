/* Open addressing on 96 bits of the digest, with a bounded search. Where that finds no room the
 * table grows, or at its full size forgets a name. */
#include "recovery/import/memo.h"

enum {
    FIRST_BITS = 11,
    LAST_BITS = 23,
    GROWTH_BITS = 2, /* so that the old table, while both exist, is small beside the new */
    SEARCHED_SLOTS = 32,
};

struct memo_slot {
    uint64_t high; /* these two are 0 in a free slot */
    uint32_t low;
    uint32_t number;
};

static size_t slot_count(unsigned bits)
{
    return ((size_t)1 << bits) + SEARCHED_SLOTS;
}

static bool init(struct memo *memo, const struct allocator *allocator, unsigned bits)
{
    *memo = (struct memo){
        allocator, rl_allocate_zeroed(allocator, slot_count(bits), sizeof *memo->slots), bits};
    return memo->slots != NULL;
}

bool rl_memo_init(struct memo *memo, const struct allocator *allocator)
{
    return init(memo, allocator, FIRST_BITS);
}

void rl_memo_free(struct memo *memo)
{
    if (memo->slots)
        rl_release(memo->allocator, memo->slots);
    *memo = (struct memo){0};
}

static struct memo_slot *home_of(const struct memo *memo, uint64_t high)
{
    return &memo->slots[high >> (64 - memo->bits)];
}

static bool is_free(const struct memo_slot *slot)
{
    return !slot->high && !slot->low;
}

/* The name's slot, else a free one, else NULL. */
static struct memo_slot *find(const struct memo *memo, uint64_t high, uint32_t low)
{
    struct memo_slot *slots = home_of(memo, high);
    for (size_t i = 0; i < SEARCHED_SLOTS; i++)
        if ((slots[i].high == high && slots[i].low == low) || is_free(&slots[i]))
            return &slots[i];
    return NULL;
}

static bool grow(struct memo *memo)
{
    struct memo larger;
    if (memo->bits == LAST_BITS || !init(&larger, memo->allocator, memo->bits + GROWTH_BITS))
        return false;
    for (size_t i = 0; i < slot_count(memo->bits); i++) {
        const struct memo_slot *old = &memo->slots[i];
        struct memo_slot *slot = old->number ? find(&larger, old->high, old->low) : NULL;
        if (slot)
            *slot = *old;
    }
    rl_memo_free(memo);
    *memo = larger;
    return true;
}

void rl_memo_prefetch(const struct memo *memo, struct digest name)
{
    rl_prefetch(home_of(memo, name.high), (size_t)2 * CACHE_LINE_BYTES);
}

uint32_t rl_memo_get(const struct memo *memo, struct digest name)
{
    const struct memo_slot *slot = find(memo, name.high, (uint32_t)name.low);
    return slot ? slot->number : 0;
}

void rl_memo_set(struct memo *memo, struct digest name, uint32_t number)
{
    struct memo_slot *slot = find(memo, name.high, (uint32_t)name.low);
    if (!slot && grow(memo))
        slot = find(memo, name.high, (uint32_t)name.low);
    if (!slot)
        slot = home_of(memo, name.high) + name.low % SEARCHED_SLOTS;
    *slot = (struct memo_slot){name.high, (uint32_t)name.low, number};
}
