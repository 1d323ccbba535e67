/* A hash table from 64-bit hashes to pointers. Several items may share a hash; the caller tells
 * them apart:
 *
 *     struct table_search search = rl_table_search(&table, hash);
 *     for (struct thing *thing; (thing = rl_table_match(&table, &search));)
 *         if (is_the_one(thing))
 *             return thing;
 */
#ifndef RELIVE_BASE_TABLE_H
#define RELIVE_BASE_TABLE_H

#include "base/allocator.h"

struct table_slot {
    uint64_t hash;
    void *item; /* NULL in a free slot */
};

/* To visit every item, walk `slots` up to `capacity`. */
struct table {
    const struct allocator *allocator;
    struct table_slot *slots;
    size_t capacity; /* 0 or a power of two */
    size_t count;
};

struct table_search {
    uint64_t hash;
    size_t index;
};

static inline struct table rl_table(const struct allocator *allocator)
{
    return (struct table){.allocator = allocator};
}

static inline struct table_search rl_table_search(const struct table *table, uint64_t hash)
{
    return (struct table_search){hash, (size_t)hash & (table->capacity - 1)};
}

/* The next item with the search's hash, or NULL. Changing the table ends a search. */
static inline void *rl_table_match(const struct table *table, struct table_search *search)
{
    while (table->capacity && table->slots[search->index].item) {
        const struct table_slot *slot = &table->slots[search->index];
        search->index = (search->index + 1) & (table->capacity - 1);
        if (slot->hash == search->hash)
            return slot->item;
    }
    return NULL;
}

/* False if memory runs out. `item` is not NULL. */
bool rl_table_insert(struct table *table, uint64_t hash, void *item);
/* Does nothing if the item is not there. */
void rl_table_remove(struct table *table, uint64_t hash, const void *item);
/* Puts another item in the place of one that is there. */
void rl_table_replace(struct table *table, uint64_t hash, const void *item, void *other);
/* Forgets the items, and keeps the slots. */
void rl_table_clear(struct table *table);
/* Frees the slots, not the items. Leaves it empty and usable. */
void rl_table_free(struct table *table);
/* The same, but first releases each item to the table's allocator. */
void rl_table_free_items(struct table *table);

#endif
