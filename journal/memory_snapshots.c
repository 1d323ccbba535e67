/* The snapshots of the back end in memory. */
#include "journal/memory_store.h"

#include "base/error.h"
#include "base/hash.h"

#include <inttypes.h>
#include <stdlib.h>

struct memory_snapshot {
    struct snapshot_entry entry; /* its name and `content` point into `bytes` */
    struct slice content;
    /* Set while its change is only prepared: it is in the table, but is not found there yet. */
    const struct snapshot_change *change;
    uint8_t bytes[];
};

/* The snapshot that was prepared for `change`; for NULL, the one that is in force. */
static struct memory_snapshot *find(const struct memory_store *store, struct slice name,
                                    uint64_t seq, const struct snapshot_change *change)
{
    struct table_search search = rl_table_search(&store->snapshots, rl_hash(name, 0));
    for (struct memory_snapshot *snapshot; (snapshot = rl_table_match(&store->snapshots, &search));)
        if (snapshot->entry.seq == seq && snapshot->change == change &&
            rl_slice_equal(snapshot->entry.name, name))
            return snapshot;
    return NULL;
}

bool rl_memory_store_damage_snapshot(struct memory_store *store, const char *actor, uint64_t seq)
{
    pthread_mutex_lock(&store->lock);
    struct memory_snapshot *snapshot = find(store, rl_slice_of(actor), seq, NULL);
    if (snapshot)
        snapshot->entry.damaged = true;
    pthread_mutex_unlock(&store->lock);
    return snapshot != NULL;
}

static int by_seq(const void *a, const void *b)
{
    const struct snapshot_entry *first = a, *second = b;
    return (first->seq > second->seq) - (first->seq < second->seq);
}

static bool list_one(struct snapshot_list *list, const struct memory_snapshot *snapshot)
{
    /* As on a disk, damage to the content shows only when the content is read. */
    struct snapshot_entry entry = snapshot->entry;
    entry.damaged = false;
    return rl_snapshot_list_add(list, &entry);
}

relive_status rl_memory_list_snapshots(struct backend *backend, struct slice name,
                                       struct snapshot_list *list, relive_error *error)
{
    struct memory_store *store = rl_memory_store_of(backend);
    const struct table *table = &store->snapshots;
    size_t count_before = list->count;
    bool listed = true;
    pthread_mutex_lock(&store->lock);
    if (name.size) {
        struct table_search search = rl_table_search(table, rl_hash(name, 0));
        for (const struct memory_snapshot *each; listed && (each = rl_table_match(table, &search));)
            listed = !rl_slice_equal(each->entry.name, name) || list_one(list, each);
    } else {
        for (size_t i = 0; listed && i < table->capacity; i++)
            listed = !table->slots[i].item || list_one(list, table->slots[i].item);
    }
    pthread_mutex_unlock(&store->lock);
    if (!listed)
        return rl_no_memory(error);
    if (list->count > count_before)
        qsort(list->entries + count_before, list->count - count_before, sizeof *list->entries,
              by_seq);
    return RELIVE_OK;
}

relive_status rl_memory_read_snapshot(struct backend *backend, struct slice name, uint64_t seq,
                                      struct snapshot_entry *entry, struct buffer *content,
                                      relive_error *error)
{
    struct memory_store *store = rl_memory_store_of(backend);
    relive_status status = RELIVE_OK;
    pthread_mutex_lock(&store->lock);
    const struct memory_snapshot *snapshot = find(store, name, seq, NULL);
    if (!snapshot) {
        status = rl_fail(error, RELIVE_NOT_FOUND, "there is no snapshot at %" PRIu64, seq);
    } else if (snapshot->entry.damaged) {
        status = rl_fail(error, RELIVE_DAMAGED, "the snapshot at %" PRIu64 " is damaged", seq);
    } else {
        *entry = snapshot->entry;
        entry->name = name;
        rl_buffer_append(content, snapshot->content.data, snapshot->content.size);
        if (content->failed)
            status = rl_no_memory(error);
    }
    pthread_mutex_unlock(&store->lock);
    return status;
}

static bool prepare(struct memory_store *store, const struct snapshot_change *change)
{
    struct slice name = change->entry.name;
    struct memory_snapshot *snapshot =
        rl_allocate(store->allocator, sizeof *snapshot + name.size + 1 + change->content.size);
    if (!snapshot)
        return false;
    uint8_t *content = rl_put_slice(snapshot->bytes, name);
    *content++ = 0;
    rl_put_slice(content, change->content);
    snapshot->entry = change->entry;
    snapshot->entry.name = rl_slice(snapshot->bytes, name.size);
    snapshot->entry.bytes = change->content.size;
    snapshot->entry.damaged = false;
    snapshot->content = rl_slice(content, change->content.size);
    snapshot->change = change;
    if (!rl_table_insert(&store->snapshots, rl_hash(name, 0), snapshot)) {
        rl_release(store->allocator, snapshot);
        return false;
    }
    store->snapshot_bytes += change->content.size;
    return true;
}

/* Takes NULL. */
static void discard(struct memory_store *store, struct memory_snapshot *snapshot)
{
    if (!snapshot)
        return;
    store->snapshot_bytes -= snapshot->content.size;
    rl_table_remove(&store->snapshots, rl_hash(snapshot->entry.name, 0), snapshot);
    rl_release(store->allocator, snapshot);
}

/* All that can fail is done first, so that the changes are made together or not at all. */
relive_status rl_memory_change_snapshots(struct backend *backend,
                                         const struct snapshot_change *changes, size_t count,
                                         relive_error *error)
{
    struct memory_store *store = rl_memory_store_of(backend);
    bool prepared = true;
    pthread_mutex_lock(&store->lock);
    if (store->has_crashed) {
        pthread_mutex_unlock(&store->lock);
        return rl_fail(error, RELIVE_NOT_STORED, "the owner of the store in memory has crashed");
    }
    for (size_t i = 0; prepared && i < count; i++)
        prepared = changes[i].remove || prepare(store, &changes[i]);
    for (size_t i = 0; i < count; i++) {
        const struct snapshot_entry *entry = &changes[i].entry;
        struct memory_snapshot *added = find(store, entry->name, entry->seq, &changes[i]);
        discard(store, prepared ? find(store, entry->name, entry->seq, NULL) : added);
        if (prepared && added)
            added->change = NULL;
    }
    pthread_mutex_unlock(&store->lock);
    return prepared ? RELIVE_OK : rl_no_memory(error);
}
