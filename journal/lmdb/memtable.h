/* Index entries, and the newest of them, which are kept in memory. */
#ifndef RELIVE_JOURNAL_LMDB_MEMTABLE_H
#define RELIVE_JOURNAL_LMDB_MEMTABLE_H

#include "base/allocator.h"

#include <stdbool.h>
#include <stdint.h>

/* "A subject with this key has records here". Entries are ordered by key, then position. */
struct entry {
    uint64_t key;
    uint64_t position; /* a block's last; in a sealed range, that of the subject's last record */
    uint32_t chunk;    /* 0 for a block, else 1 + the chunk's number in its range */
};

static inline bool rl_entry_before(const struct entry *a, const struct entry *b)
{
    return a->key != b->key ? a->key < b->key : a->position < b->position;
}

/* A sorted copy, or NULL if memory runs out. Fastest when the keys are hashes. */
struct entry *rl_entries_sorted(const struct allocator *allocator, const struct entry *entries,
                                size_t count);

/* An array to append to, with each key's positions rising. It is hashed only when a look-up asks,
 * so a store that is only written never pays for that. The caller locks. */
struct memtable {
    const struct allocator *allocator;
    struct entry *entries;
    size_t count;
    size_t capacity;
    uint32_t
        *links; /* `buckets` heads, then for each entry the one before it; 1 + an index, or 0 */
    size_t buckets;
    size_t linked;
};

static inline struct memtable rl_memtable(const struct allocator *allocator)
{
    return (struct memtable){.allocator = allocator};
}

/* Leaves it empty and usable. */
void rl_memtable_free(struct memtable *memtable);
/* These two return false if memory runs out. */
bool rl_memtable_reserve(struct memtable *memtable, size_t extra);
/* Readies it for the look-ups below. */
bool rl_memtable_link(struct memtable *memtable);

/* Starts to fetch what a look-up will read first. At any time. */
void rl_memtable_prefetch(const struct memtable *memtable, uint64_t key);
/* The key's first entries past `after`, at most `limit`. Returns how many. */
size_t rl_memtable_find_after(const struct memtable *memtable, uint64_t key, uint64_t after,
                              struct entry *found, size_t limit);
/* The key's last entry before `before`. Leaves `found` alone if there is none. */
void rl_memtable_find_before(const struct memtable *memtable, uint64_t key, uint64_t before,
                             struct entry *found);

#endif
