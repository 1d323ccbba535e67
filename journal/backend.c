/* What all back ends share: the list of snapshots. */
#include "journal/backend.h"

bool rl_snapshot_list_add(struct snapshot_list *list, const struct snapshot_entry *entry)
{
    struct snapshot_entry *entries = rl_grow_array(
        list->arena.allocator, list->entries, &list->capacity, list->count + 1, sizeof *entries);
    if (!entries)
        return false;
    list->entries = entries;
    const char *name = rl_arena_copy_text(&list->arena, entry->name.data, entry->name.size);
    if (!name)
        return false;
    entries[list->count] = *entry;
    entries[list->count++].name = rl_slice(name, entry->name.size);
    return true;
}

void rl_snapshot_list_free(struct snapshot_list *list)
{
    rl_arena_free(&list->arena);
    rl_release(list->arena.allocator, list->entries);
    *list = rl_snapshot_list(list->arena.allocator);
}
