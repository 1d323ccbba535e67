/* A view: items from LMDB's tables, and the log as a row of pieces, wherever they are kept. */
#include "journal/lmdb/view.h"

#include "base/error.h"
#include "journal/lmdb/generation.h"
#include "journal/lmdb/segments.h"

#include <errno.h>
#include <inttypes.h>

void rl_view_end(struct view *view)
{
    if (view->unpacker)
        rl_ranges_take_back(&view->generation->ranges, view->unpacker);
    if (view->joined.allocator)
        rl_buffer_free(&view->joined);
    if (view->transaction) {
        for (size_t i = 0; i < TABLE_COUNT; i++)
            if (view->cursors[i])
                mdb_cursor_close(view->cursors[i]);
        mdb_txn_abort(view->transaction);
    }
    *view = rl_view(view->generation);
}

static relive_status move_cursor(struct view *view, enum table_id table, struct slice key,
                                 MDB_cursor_op move, struct item *item, relive_error *error)
{
    struct database *database = &view->generation->database;
    *item = (struct item){0};
    if (table == TABLE_INDEX && !database->has_index)
        return RELIVE_OK;
    if (!view->transaction) {
        relive_status status = rl_database_begin_read(database, false, &view->transaction, error);
        if (status != RELIVE_OK)
            return status;
    }
    int code = 0;
    if (!view->cursors[table])
        code = mdb_cursor_open(view->transaction, database->tables[table], &view->cursors[table]);
    /* That leaves the transaction as it was, and says nothing of the file. */
    if (code == ENOMEM)
        return rl_no_memory(error);
    MDB_val found = rl_value_of(key);
    MDB_val value = {0};
    if (code == 0)
        code = mdb_cursor_get(view->cursors[table], &found, &value, move);
    if (code == 0)
        *item = (struct item){rl_slice(found.mv_data, found.mv_size),
                              rl_slice(value.mv_data, value.mv_size)};
    if (code == 0 || code == MDB_NOTFOUND)
        return RELIVE_OK;
    view->spoiled = true;
    if (table == TABLE_INDEX && rl_database_status(code) == RELIVE_DAMAGED)
        return rl_fail(error, RELIVE_DAMAGED,
                       "the index is damaged (%s); run `relive recover` to rebuild it",
                       mdb_strerror(code));
    return rl_database_fail(code, "read", error);
}

relive_status rl_view_seek(struct view *view, enum table_id table, struct slice key,
                           struct item *item, relive_error *error)
{
    return move_cursor(view, table, key, MDB_SET_RANGE, item, error);
}

relive_status rl_view_get(struct view *view, enum table_id table, struct slice key,
                          struct item *item, relive_error *error)
{
    return move_cursor(view, table, key, MDB_SET_KEY, item, error);
}

relive_status rl_view_next(struct view *view, enum table_id table, struct item *item,
                           relive_error *error)
{
    return move_cursor(view, table, rl_slice(NULL, 0), MDB_NEXT, item, error);
}

void rl_explain_damage(uint64_t first, uint64_t last, relive_error *error)
{
    rl_error_set(error, RELIVE_DAMAGED,
                 "the log is damaged within positions %" PRIu64 " to %" PRIu64
                 "; `relive verify` says what that touches, and a backup brings it back",
                 first, last);
}

/* RELIVE_DAMAGED, with no message, unless the item is an intact block or range, stored under its
 * own last position. */
static relive_status read_piece(struct view *view, struct item item, enum table_id table,
                                struct block *block, relive_error *error)
{
    bool sealed = table == TABLE_SEALED;
    if (item.key.size != (sealed ? RANGE_KEY_BYTES : sizeof(uint64_t)) ||
        (sealed && rl_get_u32(item.key.data + 8) >= RANGE_FIRST_PACK))
        return RELIVE_DAMAGED;
    relive_status status = rl_segments_join(view, table, &item, error);
    if (status != RELIVE_OK)
        return status;
    bool is_intact = rl_block_read(item.value, view->generation->store_id, block) &&
                     block->codec == (sealed ? BLOCK_RANGE : BLOCK_RECORDS) &&
                     block->last == rl_get_u64(item.key.data);
    return is_intact ? RELIVE_OK : RELIVE_DAMAGED;
}

/* Whatever lies before the next intact piece, or else before `end`, is damage. */
static relive_status find_stored(struct view *view, enum table_id table, uint64_t after,
                                 uint64_t end, struct piece *piece, relive_error *error)
{
    uint8_t key[sizeof(uint64_t)];
    struct item item;
    struct block block;
    rl_put_u64(key, after + 1);
    *piece = (struct piece){.kind = PIECE_DAMAGE, .first = after + 1, .last = end};
    relive_status status = rl_view_seek(view, table, rl_slice(key, sizeof key), &item, error);
    for (; status == RELIVE_OK && item.key.size; status = rl_view_next(view, table, &item, error)) {
        relive_status read = read_piece(view, item, table, &block, error);
        if (read == RELIVE_NO_MEMORY)
            return read;
        if (read != RELIVE_OK || block.last <= after)
            continue;
        if (block.first <= after + 1)
            *piece = (struct piece){table == TABLE_SEALED ? PIECE_RANGE : PIECE_BLOCK, block.first,
                                    block.last, block};
        else if (block.first <= end)
            piece->last = block.first - 1;
        break;
    }
    /* Nothing behind a bad page of LMDB's can be reached, so the damage runs to the end. */
    return status == RELIVE_DAMAGED ? RELIVE_OK : status;
}

relive_status rl_view_piece(struct view *view, uint64_t after, struct piece *piece,
                            relive_error *error)
{
    struct generation *generation = view->generation;
    /* Damage met elsewhere must not pass for damage to the log. */
    if (view->spoiled && after < generation->queue.released_to)
        return rl_database_fail(MDB_CORRUPTED, "read", error);
    if (after < generation->sealed_to)
        return find_stored(view, TABLE_SEALED, after, generation->sealed_to, piece, error);
    if (after < generation->queue.released_to)
        return find_stored(view, TABLE_LOG, after, generation->queue.released_to, piece, error);
    *piece = (struct piece){.kind = PIECE_END};
    struct block block;
    if (rl_queue_find(&generation->queue, after, &block))
        *piece = (struct piece){PIECE_BLOCK, block.first, block.last, block};
    return RELIVE_OK;
}

uint64_t rl_view_block_start(struct view *view, uint64_t last)
{
    uint8_t key[sizeof(uint64_t)];
    struct item item;
    rl_put_u64(key, last);
    if (rl_view_seek(view, TABLE_LOG, rl_slice(key, sizeof key), &item, NULL) == RELIVE_OK)
        (void)move_cursor(view, TABLE_LOG, rl_slice(NULL, 0), item.key.size ? MDB_PREV : MDB_LAST,
                          &item, NULL);
    if (item.key.size >= sizeof key && rl_get_u64(item.key.data) < last)
        return rl_get_u64(item.key.data) + 1;
    return view->generation->sealed_to + 1;
}
