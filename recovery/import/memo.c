/* A cache with four slots to a bucket, which is one cache line. Bucket and slot together hold 116
 * bits of the digest. */
#include "recovery/import/memo.h"

enum {
    BUCKET_BITS = 20,
    WAYS = 4,
};

struct memo_slot {
    uint64_t high;
    uint32_t low;
    uint32_t number; /* 0 in a free slot */
};

struct memo_bucket {
    struct memo_slot slots[WAYS];
};

bool rl_memo_init(struct memo *memo, const struct allocator *allocator)
{
    uint8_t *memory =
        rl_allocate_zeroed(allocator, ((size_t)1 << BUCKET_BITS) + 1, sizeof *memo->buckets);
    if (!memory)
        return false;
    void *aligned = memory + (CACHE_LINE_BYTES - (uintptr_t)memory % CACHE_LINE_BYTES);
    *memo = (struct memo){allocator, aligned, memory};
    return true;
}

void rl_memo_free(struct memo *memo)
{
    if (memo->memory)
        rl_release(memo->allocator, memo->memory);
    *memo = (struct memo){0};
}

static struct memo_slot *slots_of(const struct memo *memo, struct digest name)
{
    return memo->buckets[name.low >> (64 - BUCKET_BITS)].slots;
}

static struct memo_slot *find(struct memo_slot *slots, struct digest name)
{
    for (size_t i = 0; i < WAYS; i++)
        if (slots[i].high == name.high && slots[i].low == (uint32_t)name.low)
            return &slots[i];
    return NULL;
}

void rl_memo_prefetch(const struct memo *memo, struct digest name)
{
    rl_prefetch(slots_of(memo, name), sizeof(struct memo_bucket));
}

uint32_t rl_memo_get(const struct memo *memo, struct digest name)
{
    const struct memo_slot *slot = find(slots_of(memo, name), name);
    return slot ? slot->number : 0;
}

void rl_memo_set(struct memo *memo, struct digest name, uint32_t number)
{
    struct memo_slot *slots = slots_of(memo, name);
    struct memo_slot *slot = find(slots, name);
    for (size_t i = 0; i < WAYS && !slot; i++)
        if (!slots[i].number)
            slot = &slots[i];
    if (!slot)
        slot = &slots[name.high % WAYS];
    *slot = (struct memo_slot){name.high, (uint32_t)name.low, number};
}
