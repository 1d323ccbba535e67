/* The table of snapshots. Each is cut into one-page chunks, since long values slow LMDB down once
 * its free list is fragmented, and each chunk says whose it is, so it makes sense found alone. */
#include "journal/lmdb/store.h"

#include "base/error.h"
#include "base/hash.h"
#include "journal/lmdb/snapshots.h"

#include <inttypes.h>
#include <relive/limits.h>

#define MAGIC UINT32_C(0x524c5653) /* "RLVS" */

enum {
    CHUNK_OVERHEAD_BYTES = 100, /* its key and its header, but for the name */
    NAME_HASH_BYTES = 16,
    SNAPSHOT_KEY_BYTES = NAME_HASH_BYTES + 8, /* what all of a snapshot's chunks share */
    CHUNK_KEY_BYTES = SNAPSHOT_KEY_BYTES + 4,
    MIN_CONTENT_BYTES = 2048, /* in a chunk, even if a long name then takes it past a page */
    SNAPSHOT_CHUNK_MAX_BYTES = 2 * PAGE_BYTES,
    MOST_CHUNKS = 1 << 20, /* more than the largest state takes */
    LISTED_AT_ONCE = 4096,
};

struct chunk_key {
    uint8_t bytes[CHUNK_KEY_BYTES];
};

static struct chunk_key key_for(struct slice name, uint64_t seq)
{
    struct chunk_key key = {{0}};
    rl_hash_wide(name, key.bytes);
    rl_put_u64(key.bytes + NAME_HASH_BYTES, seq);
    return key;
}

static struct slice key_of_chunk(struct chunk_key *key, uint32_t number)
{
    rl_put_u32(key->bytes + SNAPSHOT_KEY_BYTES, number);
    return rl_slice(key->bytes, sizeof key->bytes);
}

static bool shares(struct slice found, const struct chunk_key *key, size_t bytes)
{
    return found.size == CHUNK_KEY_BYTES && memcmp(found.data, key->bytes, bytes) == 0;
}

/* ---- Reading ---- */

static bool read_chunk(struct reader reader, struct snapshot_chunk *chunk)
{
    *chunk = (struct snapshot_chunk){0};
    uint32_t magic = rl_read_u32(&reader);
    chunk->entry.name = rl_read_sized(&reader);
    chunk->entry.seq = rl_read_varint(&reader);
    chunk->entry.position = rl_read_varint(&reader);
    chunk->entry.time = (int64_t)rl_read_u64(&reader);
    chunk->entry.state_version = (uint32_t)rl_read_varint(&reader);
    chunk->entry.partial_for = rl_read_varint(&reader);
    chunk->entry.bytes = rl_read_varint(&reader);
    chunk->content_hash = rl_read_u64(&reader);
    chunk->number = (uint32_t)rl_read_varint(&reader);
    chunk->content = rl_slice(reader.at, reader.left);
    return !reader.failed && magic == MAGIC;
}

static bool parse_chunk(const struct item *item, struct snapshot_chunk *chunk)
{
    if (!read_chunk(rl_item_open(item, SNAPSHOT_CHUNK_MAX_BYTES), chunk))
        return false;
    /* Else it would be listed as a snapshot that no read can find. */
    struct chunk_key key = key_for(chunk->entry.name, chunk->entry.seq);
    return rl_slice_equal(item->key, key_of_chunk(&key, chunk->number));
}

static size_t room_after(size_t header)
{
    return header + MIN_CONTENT_BYTES < PAGE_VALUE_BYTES ? PAGE_VALUE_BYTES - header
                                                         : MIN_CONTENT_BYTES;
}

bool rl_snapshot_chunk_find(struct slice bytes, struct snapshot_chunk *chunk)
{
    struct reader reader = rl_reader(bytes);
    (void)rl_read_u64(&reader);
    if (!read_chunk(reader, chunk) || chunk->entry.name.size > RELIVE_MAX_NAME_BYTES ||
        chunk->number > MOST_CHUNKS)
        return false;
    size_t header = bytes.size - chunk->content.size;
    uint64_t left = chunk->entry.bytes;
    for (uint32_t number = 0; number < chunk->number; number++)
        left -= room_after(header - rl_varint_size(chunk->number) + rl_varint_size(number));
    size_t size = header + (left < room_after(header) ? left : room_after(header));
    struct chunk_key key = key_for(chunk->entry.name, chunk->entry.seq);
    struct item item = {key_of_chunk(&key, chunk->number), rl_slice(bytes.data, size)};
    return size <= bytes.size && parse_chunk(&item, chunk);
}

/* The name in a damaged chunk is still good if it has the hash that the key has. */
static struct slice name_in_damaged(const struct item *item)
{
    size_t size = item->value.size;
    struct reader reader =
        rl_reader(rl_slice(item->value.data, size <= SNAPSHOT_CHUNK_MAX_BYTES ? size : 0));
    rl_read_bytes(&reader, CHECKSUM_BYTES + sizeof(uint32_t));
    struct slice name = rl_read_sized(&reader);
    struct chunk_key key = key_for(name, 0);
    return shares(item->key, &key, NAME_HASH_BYTES) ? name : rl_slice(NULL, 0);
}

static bool list_item(const struct item *item, struct slice name, struct snapshot_list *list)
{
    struct snapshot_chunk chunk;
    if (!parse_chunk(item, &chunk) || chunk.number != 0) {
        bool has_seq = item->key.size == CHUNK_KEY_BYTES;
        chunk.entry = (struct snapshot_entry){
            .name = name.size ? name : name_in_damaged(item),
            .seq = has_seq ? rl_get_u64(item->key.data + NAME_HASH_BYTES) : 0,
            .damaged = true};
    }
    return rl_snapshot_list_add(list, &chunk.entry);
}

/* Lists some, from `from` on, and leaves that where to go on if it sets `more`. */
static relive_status list_some(struct view *view, struct slice name, struct chunk_key *from,
                               bool *more, struct snapshot_list *list, relive_error *error)
{
    *more = false;
    if (!atomic_load(&view->generation->snapshots))
        return RELIVE_OK;
    struct item item;
    struct chunk_key listed;
    relive_status status = rl_view_seek(view, TABLE_SNAPSHOTS, key_of_chunk(from, 0), &item, error);
    for (size_t seen = 0; status == RELIVE_OK && item.key.size;
         seen++, status = rl_view_next(view, TABLE_SNAPSHOTS, &item, error)) {
        if (name.size && !shares(item.key, from, NAME_HASH_BYTES))
            break;
        if (seen && shares(item.key, &listed, SNAPSHOT_KEY_BYTES))
            continue;
        listed = (struct chunk_key){{0}};
        if (item.key.size == CHUNK_KEY_BYTES)
            rl_put_slice(listed.bytes, item.key);
        /* Damaged keys may be out of order, and must not lead back. */
        if (seen >= LISTED_AT_ONCE && memcmp(listed.bytes, from->bytes, SNAPSHOT_KEY_BYTES) > 0) {
            *from = listed;
            *more = true;
            break;
        }
        if (!list_item(&item, name, list))
            return rl_no_memory(error);
    }
    return status;
}

/* Damage to a key can make one snapshot look like two damaged ones, so those may be extra. */
static relive_status check_count(struct view *view, const struct snapshot_list *list, size_t start,
                                 relive_error *error)
{
    struct state state;
    relive_status status = rl_state_read(view, &state, error);
    size_t listed = list->count - start, intact = 0;
    for (size_t i = start; i < list->count; i++)
        intact += !list->entries[i].damaged;
    if (status != RELIVE_OK || (intact <= state.snapshots && state.snapshots <= listed))
        return status;
    return rl_fail(error, RELIVE_DAMAGED,
                   DATA_FILE " is damaged: %zu snapshots were found where %" PRIu64
                             " are stored; `relive compact` keeps all that can be reached",
                   listed, state.snapshots);
}

relive_status rl_store_list_snapshots(struct backend *backend, struct slice name,
                                      struct snapshot_list *list, relive_error *error)
{
    struct chunk_key from = name.size ? key_for(name, 0) : (struct chunk_key){{0}};
    relive_status status = RELIVE_OK;
    size_t start = list->count;
    uint64_t generation = 0, transaction = 0; /* of the first step */
    for (bool more = true; more && status == RELIVE_OK;) {
        struct view view;
        status = rl_store_enter(rl_store_of(backend), &view, error);
        if (status != RELIVE_OK)
            break;
        status = list_some(&view, name, &from, &more, list, error);
        if (!generation && view.transaction) {
            generation = view.generation->number;
            transaction = mdb_txn_id(view.transaction);
        }
        /* No count fits a listing that a write came between the steps of. */
        if (status == RELIVE_OK && !more && !name.size && view.transaction &&
            generation == view.generation->number && transaction == mdb_txn_id(view.transaction))
            status = check_count(&view, list, start, error);
        rl_store_leave(rl_store_of(backend), &view);
    }
    return status;
}

static relive_status read_chunks(struct view *view, struct slice name, uint64_t seq,
                                 struct snapshot_entry *entry, struct buffer *content,
                                 relive_error *error)
{
    struct chunk_key key = key_for(name, seq);
    struct item item;
    struct snapshot_chunk first = {0}, chunk;
    size_t start = content->size;
    relive_status status = rl_view_seek(view, TABLE_SNAPSHOTS, key_of_chunk(&key, 0), &item, error);
    if (status == RELIVE_OK && !shares(item.key, &key, SNAPSHOT_KEY_BYTES))
        return rl_fail(error, RELIVE_NOT_FOUND, "there is no snapshot at %" PRIu64, seq);
    for (uint32_t number = 0; status == RELIVE_OK; number++) {
        if (!rl_slice_equal(item.key, key_of_chunk(&key, number)) || !parse_chunk(&item, &chunk) ||
            !rl_slice_equal(chunk.entry.name, name) ||
            (number && chunk.content_hash != first.content_hash))
            return rl_fail(error, RELIVE_DAMAGED,
                           "chunk %" PRIu32 " of the snapshot at %" PRIu64 " is damaged", number,
                           seq);
        if (number == 0) {
            first = chunk;
            /* A size that the file cannot hold gets no memory: the chunks will run out. */
            if (first.entry.bytes > chunk.content.size &&
                first.entry.bytes <= rl_database_file_bytes(&view->generation->database))
                rl_buffer_reserve(content, (size_t)first.entry.bytes);
        }
        rl_buffer_append(content, chunk.content.data, chunk.content.size);
        if (content->failed)
            return rl_no_memory(error);
        if (content->size - start >= first.entry.bytes)
            break;
        status = rl_view_next(view, TABLE_SNAPSHOTS, &item, error);
    }
    *entry = first.entry;
    entry->name = name;
    return status;
}

relive_status rl_store_read_snapshot(struct backend *backend, struct slice name, uint64_t seq,
                                     struct snapshot_entry *entry, struct buffer *content,
                                     relive_error *error)
{
    struct view view;
    size_t start = content->size;
    relive_status status = rl_store_enter(rl_store_of(backend), &view, error);
    if (status != RELIVE_OK)
        return status;
    status = read_chunks(&view, name, seq, entry, content, error);
    rl_store_leave(rl_store_of(backend), &view);
    if (status != RELIVE_OK)
        content->size = start;
    return status;
}

/* ---- Changing ---- */

bool rl_snapshot_copy_chunk(const struct item *item, struct buffer *puts, uint64_t *snapshots)
{
    if (item->key.size != CHUNK_KEY_BYTES)
        return false;
    size_t size = item->value.size <= SNAPSHOT_CHUNK_MAX_BYTES ? item->value.size : 0;
    rl_puts_add(puts, TABLE_SNAPSHOTS, item->key, rl_slice(item->value.data, size));
    *snapshots += rl_get_u32(item->key.data + SNAPSHOT_KEY_BYTES) == 0;
    return true;
}

struct changes {
    const struct snapshot_change *items;
    size_t count;
};

static int remove_snapshot(MDB_cursor *cursor, struct chunk_key *key, struct state *state)
{
    for (;;) {
        MDB_val found = rl_value_of(key_of_chunk(key, 0)), value;
        int code = mdb_cursor_get(cursor, &found, &value, MDB_SET_RANGE);
        struct slice found_key = rl_slice(found.mv_data, found.mv_size);
        if (code != 0 || !shares(found_key, key, SNAPSHOT_KEY_BYTES))
            return code == MDB_NOTFOUND ? 0 : code;
        if (shares(found_key, key, CHUNK_KEY_BYTES) && state->snapshots)
            state->snapshots--;
        code = mdb_cursor_del(cursor, 0);
        if (code != 0)
            return code;
    }
}

static int put_snapshot(MDB_cursor *cursor, struct chunk_key *key,
                        const struct snapshot_change *change)
{
    const struct snapshot_entry *entry = &change->entry;
    uint8_t value[SNAPSHOT_CHUNK_MAX_BYTES];
    uint8_t *shared = value + CHECKSUM_BYTES;
    rl_put_u32(shared, MAGIC);
    shared = rl_put_slice(rl_put_varint(shared + sizeof(uint32_t), entry->name.size), entry->name);
    shared = rl_put_varint(rl_put_varint(shared, entry->seq), entry->position);
    rl_put_u64(shared, (uint64_t)entry->time);
    shared = rl_put_varint(rl_put_varint(shared + 8, entry->state_version), entry->partial_for);
    shared = rl_put_varint(shared, change->content.size);
    rl_put_u64(shared, rl_hash(change->content, 0));

    struct reader content = rl_reader(change->content);
    int code = 0;
    for (uint32_t number = 0; code == 0 && (number == 0 || content.left); number++) {
        uint8_t *at = rl_put_varint(shared + 8, number);
        size_t header = (size_t)(at - value);
        size_t room = room_after(header);
        at = rl_put_slice(at, rl_read_bytes(&content, room < content.left ? room : content.left));
        MDB_val chunk_key = rl_value_of(key_of_chunk(key, number));
        MDB_val chunk = {(size_t)(at - value), value};
        rl_item_seal(key_of_chunk(key, number), value, chunk.mv_size);
        code = mdb_cursor_put(cursor, &chunk_key, &chunk, 0);
    }
    return code;
}

static int apply_changes(const void *context, const struct database *database, MDB_txn *transaction,
                         struct state *state)
{
    const struct changes *changes = context;
    MDB_cursor *cursor;
    int code = mdb_cursor_open(transaction, database->tables[TABLE_SNAPSHOTS], &cursor);
    for (size_t i = 0; i < changes->count && code == 0; i++) {
        const struct snapshot_change *change = &changes->items[i];
        struct chunk_key key = key_for(change->entry.name, change->entry.seq);
        code = remove_snapshot(cursor, &key, state);
        if (code == 0 && !change->remove) {
            code = put_snapshot(cursor, &key, change);
            state->snapshots++;
        }
    }
    return code;
}

relive_status rl_generation_change_snapshots(struct generation *generation,
                                             const struct snapshot_change *changes, size_t count,
                                             relive_error *error)
{
    struct changes all = {changes, count};
    return rl_generation_advance(generation,
                                 &(struct advance){.amend = apply_changes, .context = &all}, error);
}

/* A small one shares a page that may be half empty, and a large one wastes part of its last. */
static uint64_t bytes_on_disk(const struct snapshot_change *change)
{
    uint64_t size = change->content.size, header = CHUNK_OVERHEAD_BYTES + change->entry.name.size;
    uint64_t stored = size + header * (size / MIN_CONTENT_BYTES + 1);
    return stored + (stored < PAGE_BYTES ? stored : PAGE_BYTES);
}

relive_status rl_store_change_snapshots(struct backend *backend,
                                        const struct snapshot_change *changes, size_t count,
                                        relive_error *error)
{
    struct store *store = rl_store_of(backend);
    for (size_t i = 0; i < count; i++)
        if (changes[i].entry.name.size > RELIVE_MAX_NAME_BYTES)
            return rl_fail(error, RELIVE_INVALID, "a snapshot's actor has a name of over %zu bytes",
                           RELIVE_MAX_NAME_BYTES);
    uint64_t added = 0;
    for (size_t i = 0; i < count; i++)
        added += changes[i].remove ? 0 : bytes_on_disk(&changes[i]);
    if (added && store->owning && rl_budget_admit(store, CLAIM_UPKEEP, added, error) != RELIVE_OK)
        return RELIVE_NOT_STORED;
    /* Commits go on meanwhile, unless the store has to be reopened first. */
    rl_store_lock_writes(store);
    if (!rl_store_is_sound(store)) {
        pthread_mutex_unlock(&store->write_mutex);
        relive_status status = rl_store_lock_all(store, error);
        if (status != RELIVE_OK)
            return status;
        pthread_mutex_unlock(&store->commit_mutex);
    }
    for (size_t i = 0; store->changed && i < count; i++)
        if (!rl_snapshot_list_add(&store->changed->list, &changes[i].entry))
            store->changed->is_incomplete = true;
    relive_status status = rl_generation_change_snapshots(store->owned, changes, count, error);
    rl_reclaimer_wake(store);
    pthread_mutex_unlock(&store->write_mutex);
    /* The transaction may have begun work on the index. */
    if (store->mover) /* a store that is being loaded has none */
        rl_task_wake(store->mover);
    return status;
}
