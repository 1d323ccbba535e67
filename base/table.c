/* A hash table with linear probing, at most three quarters full. */
#include "base/table.h"

#include <string.h>

enum {
    FIRST_CAPACITY = 8,
    HUGE_PAGE_BYTES = 2 << 20,
    HUGE_CAPACITY = HUGE_PAGE_BYTES / sizeof(struct table_slot),
};

/* Slots that fill a huge page start on one, within a larger allocation whose address lies just
 * before them. The rest of that is never touched. */
static struct table_slot *allocate_slots(const struct allocator *allocator, size_t capacity)
{
    if (capacity < HUGE_CAPACITY)
        return rl_allocate_zeroed(allocator, capacity, sizeof(struct table_slot));
    size_t size = capacity * sizeof(struct table_slot);
    uint8_t *memory = rl_allocate(allocator, size + HUGE_PAGE_BYTES);
    if (!memory)
        return NULL;
    void **slots = (void *)(memory + HUGE_PAGE_BYTES - (uintptr_t)memory % HUGE_PAGE_BYTES);
    slots[-1] = memory;
    rl_advise_random_access(slots, size);
    return memset(slots, 0, size);
}

static void release_slots(const struct table *table)
{
    void *slots = table->slots;
    rl_release(table->allocator, table->capacity < HUGE_CAPACITY ? slots : ((void **)slots)[-1]);
}

static void place(struct table_slot *slots, size_t capacity, struct table_slot slot)
{
    size_t index = (size_t)slot.hash & (capacity - 1);
    while (slots[index].item)
        index = (index + 1) & (capacity - 1);
    slots[index] = slot;
}

static bool grow(struct table *table)
{
    size_t capacity = table->capacity ? table->capacity * 2 : FIRST_CAPACITY;
    struct table_slot *slots = allocate_slots(table->allocator, capacity);
    if (!slots)
        return false;
    for (size_t i = 0; i < table->capacity; i++)
        if (table->slots[i].item)
            place(slots, capacity, table->slots[i]);
    release_slots(table);
    table->slots = slots;
    table->capacity = capacity;
    return true;
}

bool rl_table_insert(struct table *table, uint64_t hash, void *item)
{
    if (table->count >= table->capacity / 4 * 3 && !grow(table))
        return false;
    place(table->slots, table->capacity, (struct table_slot){hash, item});
    table->count++;
    return true;
}

/* Moves later items back over the gap, so that no search stops short at it. */
static void close_gap(struct table *table, size_t gap)
{
    size_t mask = table->capacity - 1;
    for (size_t index = (gap + 1) & mask; table->slots[index].item; index = (index + 1) & mask) {
        size_t home = (size_t)table->slots[index].hash & mask;
        if (((index - home) & mask) >= ((index - gap) & mask)) {
            table->slots[gap] = table->slots[index];
            gap = index;
        }
    }
    table->slots[gap].item = NULL;
}

void rl_table_remove(struct table *table, uint64_t hash, const void *item)
{
    struct table_search search = rl_table_search(table, hash);
    for (const void *found; (found = rl_table_match(table, &search));) {
        if (found == item) {
            close_gap(table, (search.index - 1) & (table->capacity - 1));
            table->count--;
            return;
        }
    }
}

void rl_table_replace(struct table *table, uint64_t hash, const void *item, void *other)
{
    struct table_search search = rl_table_search(table, hash);
    for (const void *found; (found = rl_table_match(table, &search));)
        if (found == item)
            table->slots[(search.index - 1) & (table->capacity - 1)].item = other;
}

void rl_table_clear(struct table *table)
{
    if (table->count)
        memset(table->slots, 0, table->capacity * sizeof *table->slots);
    table->count = 0;
}

void rl_table_free(struct table *table)
{
    release_slots(table);
    *table = rl_table(table->allocator);
}

void rl_table_free_items(struct table *table)
{
    for (size_t i = 0; i < table->capacity; i++)
        rl_release(table->allocator, table->slots[i].item);
    rl_table_free(table);
}
