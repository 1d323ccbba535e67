/* The table of names, and writing an actor's name and path. */
#include "runtime/core/names.h"

#include "base/hash.h"
#include "runtime/core/class.h"

#include <inttypes.h>
#include <relive/limits.h>
#include <stdio.h>

void rl_names_init(struct names *names, const struct allocator *allocator)
{
    for (size_t i = 0; i < NAME_SHARDS; i++)
        names->shards[i] =
            (struct name_shard){.lock = BUSY_MUTEX_INITIALIZER, .table = rl_table(allocator)};
}

void rl_names_free(struct names *names)
{
    for (size_t i = 0; i < NAME_SHARDS; i++)
        rl_table_free(&names->shards[i].table);
}

static struct name_place lock_shard(struct names *names, const struct cell *parent,
                                    struct slice name)
{
    struct name_place place = {.hash = rl_hash(name, (uintptr_t)parent)};
    /* The table takes the low bits. */
    place.shard = &names->shards[(place.hash >> 32) % NAME_SHARDS];
    pthread_mutex_lock(&place.shard->lock);
    return place;
}

void rl_name_prefetch(struct names *names, const char *name)
{
    if (!name)
        return;
    struct name_place place =
        lock_shard(names, NULL, rl_slice(name, strnlen(name, RELIVE_MAX_NAME_BYTES)));
    const struct table *table = &place.shard->table;
    if (table->capacity)
        __builtin_prefetch(&table->slots[rl_table_search(table, place.hash).index]);
    rl_name_unlock(&place);
}

struct name_place rl_name_lock(struct names *names, const struct cell *parent, struct slice name)
{
    struct name_place place = lock_shard(names, parent, name);
    struct table_search search = rl_table_search(&place.shard->table, place.hash);
    while ((place.cell = rl_table_match(&place.shard->table, &search))) {
        rl_cell_prefetch(place.cell);
        if (rl_slice_equal(rl_slice(place.cell->name, place.cell->name_size), name) &&
            (parent ? place.cell->parent == parent : place.cell->actor_class->extension != NULL))
            break;
    }
    return place;
}

relive_ref rl_name_find(struct names *names, const struct cell *parent, struct slice name)
{
    struct name_place place = rl_name_lock(names, parent, name);
    relive_ref ref = place.cell ? rl_cell_ref(place.cell) : (relive_ref){0};
    rl_name_unlock(&place);
    return ref;
}

void rl_name_release(struct names *names, struct cell *cell)
{
    if (!cell->name_size || !cell->parent)
        return;
    const struct cell *scope = cell->actor_class->extension ? NULL : cell->parent;
    struct name_place place = rl_name_lock(names, scope, rl_slice(cell->name, cell->name_size));
    rl_table_remove(&place.shard->table, place.hash, cell);
    rl_name_unlock(&place);
}

size_t rl_cell_write_name(const struct cell *cell, char *text, size_t capacity)
{
    if (cell->name_size)
        return (size_t)snprintf(text, capacity, "%s", cell->name);
    return (size_t)snprintf(text, capacity, "$%" PRIx64, rl_cell_ref(cell).id);
}

size_t rl_cell_write_path(const struct cell *cell, char *text, size_t capacity)
{
    size_t size = cell->parent ? rl_cell_write_path(cell->parent, text, capacity) : 0;
    if (size + 1 >= capacity)
        return size + 1 + rl_cell_write_name(cell, NULL, 0);
    text[size++] = '/';
    return size + rl_cell_write_name(cell, text + size, capacity - size);
}

struct label rl_cell_label(const struct cell *cell)
{
    struct label label;
    if (cell->actor_class->extension)
        rl_cell_write_name(cell, label.text, sizeof label.text);
    else
        rl_cell_write_path(cell, label.text, sizeof label.text);
    return label;
}
