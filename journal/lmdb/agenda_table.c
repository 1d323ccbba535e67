/* The agenda's items in LMDB. Each is stored under its rank; docs/format.md has the bytes.
 *
 * A damaged key leads a search astray, and an entry that is not found would pass for one that is
 * not there. So keys have a check of their own, and a search that finds no item looks at both
 * neighbours. */
#include "base/hash.h"
#include "journal/lmdb/generation.h"

#include <relive/limits.h>

enum {
    FRAME_BYTES = CHECKSUM_BYTES + 4,
    HEAD_BYTES = FRAME_BYTES + 4 * 8,
    PLACE_BYTES = 8 + 4,
    DUE_BYTES = 4 + 8,
};

static const struct rank head_rank = {{0}};

/* It covers the value's size, which LMDB does not check and which could lead outside the file. */
static uint32_t key_check(struct slice key, size_t value_size)
{
    return (uint32_t)rl_hash(key, value_size);
}

/* Gives room for a value of `size` bytes with its frame, which is then sealed. */
static int reserve(MDB_cursor *cursor, struct slice key, size_t size, uint8_t **value)
{
    MDB_val stored_key = rl_value_of(key), room = {.mv_size = size};
    int code = mdb_cursor_put(cursor, &stored_key, &room, MDB_RESERVE);
    *value = room.mv_data;
    if (code == 0)
        rl_put_u32(*value + CHECKSUM_BYTES, key_check(key, size));
    return code;
}

static struct reader open_value(const struct agenda_item *found)
{
    struct reader reader = rl_item_open(&found->item, 2 * RELIVE_MAX_TURN_BYTES);
    (void)rl_read_u32(&reader);
    return reader;
}

static int move_cursor(MDB_cursor *cursor, struct slice sought, MDB_cursor_op move,
                       struct agenda_item *found)
{
    MDB_val key = rl_value_of(sought), value;
    int code = mdb_cursor_get(cursor, &key, &value, move);
    *found = (struct agenda_item){.is_sure = code == MDB_NOTFOUND};
    if (code != 0)
        return code == MDB_NOTFOUND ? 0 : code;
    struct item item = {rl_slice(key.mv_data, key.mv_size), rl_slice(value.mv_data, value.mv_size)};
    found->is_sure =
        item.key.size && item.key.size <= KEY_RANK_BYTES && item.value.size >= FRAME_BYTES &&
        rl_get_u32(item.value.data + CHECKSUM_BYTES) == key_check(item.key, item.value.size);
    if (found->is_sure)
        rl_put_slice(found->rank.bytes, item.key);
    else
        item.key = rl_rank_slice(&head_rank); /* so that it is not taken for the end */
    found->item = item;
    return 0;
}

int rl_agenda_seek(MDB_cursor *cursor, const struct rank *rank, struct agenda_item *found)
{
    struct slice key = rl_rank_slice(rank);
    int code = move_cursor(cursor, key, MDB_SET_RANGE, found);
    if (code != 0 || !found->is_sure || rl_agenda_is_at(found, rank))
        return code;
    bool is_past_all = !found->item.key.size;
    struct agenda_item before;
    code = move_cursor(cursor, key, is_past_all ? MDB_LAST : MDB_PREV, &before);
    if (code == 0 && !is_past_all)
        code = move_cursor(cursor, key, before.item.key.size ? MDB_NEXT : MDB_FIRST, found);
    found->is_sure = found->is_sure && before.is_sure &&
                     (!before.item.key.size || rl_rank_compare(&before.rank, rank) < 0) &&
                     (is_past_all || rl_rank_compare(&found->rank, rank) > 0);
    return code;
}

int rl_agenda_next(MDB_cursor *cursor, struct agenda_item *found)
{
    struct rank before = found->rank;
    int code = move_cursor(cursor, rl_slice(NULL, 0), MDB_NEXT, found);
    if (found->item.key.size && rl_rank_compare(&found->rank, &before) <= 0)
        found->is_sure = false;
    return code;
}

bool rl_agenda_parse(const struct agenda_item *found, struct agenda_entry *entry)
{
    struct reader reader = open_value(found);
    struct rank by_key = found->rank;
    *entry = (struct agenda_entry){0};
    if (found->rank.bytes[0] == RANK_BY_DUE) {
        rl_put_slice(by_key.bytes, rl_read_bytes(&reader, KEY_RANK_BYTES));
    } else {
        entry->place.position = rl_read_u64(&reader);
        entry->place.index = rl_read_u32(&reader);
        entry->has_due = rl_read_u8(&reader) != 0;
        entry->due.lane = entry->has_due ? rl_read_u32(&reader) : 0;
        entry->due.time = entry->has_due ? (int64_t)rl_read_u64(&reader) : 0;
        entry->value = rl_slice(reader.at, reader.left);
    }
    entry->key = rl_rank_key(&by_key);
    return !reader.failed;
}

int rl_agenda_put_item(MDB_cursor *cursor, const struct rank *rank,
                       const struct agenda_entry *entry)
{
    bool is_by_due = rank->bytes[0] == RANK_BY_DUE;
    size_t size = FRAME_BYTES + (is_by_due ? KEY_RANK_BYTES
                                           : PLACE_BYTES + 1 + (entry->has_due ? DUE_BYTES : 0U) +
                                                 entry->value.size);
    uint8_t *value;
    int code = reserve(cursor, rl_rank_slice(rank), size, &value);
    if (code != 0)
        return code;
    uint8_t *at = value + FRAME_BYTES;
    if (is_by_due) {
        struct rank by_key = rl_rank_by_key(&entry->key);
        rl_put_slice(at, rl_rank_slice(&by_key));
    } else {
        rl_put_u64(at, entry->place.position);
        rl_put_u32(at + 8, entry->place.index);
        at += PLACE_BYTES;
        *at++ = entry->has_due;
        if (entry->has_due) {
            rl_put_u32(at, entry->due.lane);
            rl_put_u64(at + 4, (uint64_t)entry->due.time);
            at += DUE_BYTES;
        }
        rl_put_slice(at, entry->value);
    }
    rl_item_seal(rl_rank_slice(rank), value, size);
    return 0;
}

/* ---- The head ---- */

static int count_items(MDB_cursor *cursor, uint64_t *items)
{
    MDB_stat statistics = {0};
    int code = mdb_stat(mdb_cursor_txn(cursor), mdb_cursor_dbi(cursor), &statistics);
    *items = statistics.ms_entries;
    return code;
}

int rl_agenda_put_head(MDB_cursor *cursor, const struct agenda_head *head)
{
    struct slice key = rl_rank_slice(&head_rank);
    if (head->health == AGENDA_LOST) {
        /* Not by a search, which the damage could lead astray. */
        MDB_val first, value;
        int code = mdb_cursor_get(cursor, &first, &value, MDB_FIRST);
        return code == 0 ? mdb_cursor_del(cursor, 0) : code;
    }
    uint8_t *value;
    uint64_t items;
    int code = reserve(cursor, key, HEAD_BYTES, &value);
    if (code == 0)
        code = count_items(cursor, &items);
    if (code != 0)
        return code;
    rl_put_u64(value + FRAME_BYTES, AGENDA_VERSION);
    rl_put_u64(value + FRAME_BYTES + 8, items);
    rl_put_u64(value + FRAME_BYTES + 16, head->damaged_at);
    rl_put_u64(value + FRAME_BYTES + 24, head->whole_to);
    rl_item_seal(key, value, HEAD_BYTES);
    return 0;
}

void rl_agenda_parse_head(const struct item *first, uint64_t items, struct agenda_head *head)
{
    struct reader reader = open_value(&(struct agenda_item){.item = *first});
    head->version = rl_read_u64(&reader);
    if (head->version != AGENDA_VERSION || rl_read_u64(&reader) != items)
        return;
    head->damaged_at = rl_read_u64(&reader);
    head->whole_to = rl_read_u64(&reader);
    if (!reader.failed)
        head->health = head->damaged_at ? AGENDA_REFUSED
                       : head->whole_to ? AGENDA_BEHIND
                                        : AGENDA_SOUND;
}

static void parse_head(MDB_cursor *cursor, struct agenda_head *head)
{
    struct agenda_item found;
    uint64_t items;
    if (move_cursor(cursor, rl_slice(NULL, 0), MDB_FIRST, &found) != 0 ||
        !rl_agenda_is_at(&found, &head_rank) || count_items(cursor, &items) != 0)
        return;
    rl_agenda_parse_head(&found.item, items, head);
}

relive_status rl_agenda_read_head(struct view *view, struct agenda_head *head, relive_error *error)
{
    struct database *database = &view->generation->database;
    *head = (struct agenda_head){.health = AGENDA_LOST};
    relive_status status = view->transaction
                               ? RELIVE_OK
                               : rl_database_begin_read(database, false, &view->transaction, error);
    if (status != RELIVE_OK || !database->has_agenda)
        return status;
    MDB_cursor *cursor;
    int code = mdb_cursor_open(view->transaction, database->tables[TABLE_AGENDA], &cursor);
    if (code != 0)
        return rl_database_status(code) == RELIVE_DAMAGED ? RELIVE_OK
                                                          : rl_database_fail(code, "read", error);
    parse_head(cursor, head);
    mdb_cursor_close(cursor);
    return RELIVE_OK;
}
