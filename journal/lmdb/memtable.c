/* Index entries in memory: sorting them, and finding a key among them. */
#include "journal/lmdb/memtable.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_RADIX_BITS = 16,
    FEW_ENTRIES = 48,
    MIN_BUCKETS = 1024,
};

static int compare_entries(const void *a, const void *b)
{
    return rl_entry_before(b, a) - rl_entry_before(a, b);
}

static void sort_bucket(struct entry *entries, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        if (!rl_entry_before(&entries[i], &entries[i - 1]))
            continue;
        if (count > FEW_ENTRIES) {
            qsort(entries, count, sizeof *entries, compare_entries);
            return;
        }
        struct entry moved = entries[i];
        size_t at = i;
        for (; at > 0 && rl_entry_before(&moved, &entries[at - 1]); at--)
            entries[at] = entries[at - 1];
        entries[at] = moved;
    }
}

/* One stable radix pass on the top bits leaves buckets that are tiny, or one key and in order. */
struct entry *rl_entries_sorted(const struct allocator *allocator, const struct entry *entries,
                                size_t count)
{
    unsigned bits = 1;
    while (bits < MAX_RADIX_BITS && (size_t)1 << bits < count)
        bits++;
    size_t buckets = (size_t)1 << bits;
    size_t *next = rl_allocate_zeroed(allocator, buckets + 1, sizeof *next);
    struct entry *sorted = next ? rl_allocate(allocator, count * sizeof *sorted) : NULL;
    if (sorted) {
        for (size_t i = 0; i < count; i++)
            next[(entries[i].key >> (64 - bits)) + 1]++;
        for (size_t i = 1; i < buckets; i++)
            next[i] += next[i - 1];
        for (size_t i = 0; i < count; i++)
            sorted[next[entries[i].key >> (64 - bits)]++] = entries[i];
        for (size_t i = 0, start = 0; i < buckets; start = next[i++])
            sort_bucket(sorted + start, next[i] - start);
    }
    rl_release(allocator, next);
    return sorted;
}

void rl_memtable_free(struct memtable *memtable)
{
    rl_release(memtable->allocator, memtable->entries);
    rl_release(memtable->allocator, memtable->links);
    *memtable = rl_memtable(memtable->allocator);
}

bool rl_memtable_reserve(struct memtable *memtable, size_t extra)
{
    if (extra > INT32_MAX - memtable->count)
        return false;
    struct entry *entries =
        rl_grow_array(memtable->allocator, memtable->entries, &memtable->capacity,
                      memtable->count + extra, sizeof *entries);
    if (entries)
        memtable->entries = entries;
    return entries != NULL;
}

/* By the top bits, which a narrow key has too. */
static uint32_t *head_of(const struct memtable *memtable, uint64_t key)
{
    return &memtable->links[(key >> 32) * memtable->buckets >> 32];
}

void rl_memtable_prefetch(const struct memtable *memtable, uint64_t key)
{
    if (memtable->links)
        rl_prefetch(head_of(memtable, key), 1);
}

bool rl_memtable_link(struct memtable *memtable)
{
    if (memtable->count > memtable->buckets) {
        size_t buckets = memtable->count < MIN_BUCKETS ? MIN_BUCKETS : 4 * memtable->count;
        uint32_t *links = rl_allocate(memtable->allocator, 2 * buckets * sizeof *links);
        if (!links)
            return false;
        rl_release(memtable->allocator, memtable->links);
        memtable->links = memset(links, 0, buckets * sizeof *links);
        memtable->buckets = buckets;
        memtable->linked = 0;
    }
    for (; memtable->linked < memtable->count; memtable->linked++) {
        uint32_t *head = head_of(memtable, memtable->entries[memtable->linked].key);
        memtable->links[memtable->buckets + memtable->linked] = *head;
        *head = (uint32_t)memtable->linked + 1;
    }
    return true;
}

/* The key's next older entry, going on from `link`; or NULL. */
static const struct entry *next_older(const struct memtable *memtable, uint64_t key, uint32_t *link)
{
    while (*link) {
        const struct entry *entry = &memtable->entries[*link - 1];
        *link = memtable->links[memtable->buckets + *link - 1];
        if (entry->key == key)
            return entry;
    }
    return NULL;
}

size_t rl_memtable_find_after(const struct memtable *memtable, uint64_t key, uint64_t after,
                              struct entry *found, size_t limit)
{
    if (!memtable->count)
        return 0;
    /* The links lead from new to old, so the entries are counted before they are placed. */
    size_t count = 0;
    uint32_t link = *head_of(memtable, key);
    for (const struct entry *entry;
         (entry = next_older(memtable, key, &link)) && entry->position > after;)
        count++;
    link = *head_of(memtable, key);
    for (size_t left = count; left > 0; left--) {
        const struct entry *entry = next_older(memtable, key, &link);
        if (entry && left <= limit)
            found[left - 1] = *entry;
    }
    return count < limit ? count : limit;
}

void rl_memtable_find_before(const struct memtable *memtable, uint64_t key, uint64_t before,
                             struct entry *found)
{
    uint32_t link = memtable->count ? *head_of(memtable, key) : 0;
    for (const struct entry *entry; (entry = next_older(memtable, key, &link));) {
        if (entry->position < before) {
            *found = *entry;
            return;
        }
    }
}
