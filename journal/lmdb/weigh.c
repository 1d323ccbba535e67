/* Cheap looks at a store of any size: what its tables take, and a few records from anywhere. */
#include "journal/lmdb/weigh.h"

#include "base/error.h"
#include "journal/lmdb/store.h"
#include "journal/survey.h"

static uint64_t bytes_of(const struct view *view, enum table_id table)
{
    const struct database *database = &view->generation->database;
    if ((table == TABLE_INDEX && !database->has_index) ||
        (table == TABLE_AGENDA && !database->has_agenda))
        return 0;
    return rl_database_tree_bytes(view->transaction, database->tables[table]);
}

relive_status rl_store_weigh(struct backend *backend, struct space *space, relive_error *error)
{
    struct view view;
    relive_status status = rl_store_enter(rl_store_of(backend), &view, error);
    if (status != RELIVE_OK)
        return status;
    struct state state;
    status = rl_state_read(&view, &state, error);
    if (status == RELIVE_OK && view.transaction) {
        *space = (struct space){
            .log = bytes_of(&view, TABLE_LOG),
            .compacted = bytes_of(&view, TABLE_SEALED),
            .snapshots = bytes_of(&view, TABLE_SNAPSHOTS),
            .index = bytes_of(&view, TABLE_INDEX),
            .agenda = bytes_of(&view, TABLE_AGENDA),
            .compacted_to = state.sealed_to,
        };
        /* LMDB's own two trees have a page each, beside the two that lead to them. */
        uint64_t used = space->log + space->compacted + space->snapshots + space->index +
                        space->agenda + bytes_of(&view, TABLE_META) + 4 * (uint64_t)PAGE_BYTES;
        uint64_t file = rl_database_file_bytes(&view.generation->database);
        space->free = file > used ? file - used : 0;
    }
    rl_store_leave(rl_store_of(backend), &view);
    return status;
}

static relive_status copy_near(struct view *view, uint64_t after, struct record_list *list,
                               relive_error *error)
{
    struct piece piece;
    relive_status status = rl_view_piece(view, after, &piece, error);
    if (status != RELIVE_OK || piece.kind == PIECE_END)
        return status;
    if (piece.kind == PIECE_DAMAGE)
        return rl_fail_damaged(piece.first, piece.last, error);
    struct records records = rl_block_records(&piece.block);
    if (piece.kind == PIECE_RANGE) {
        /* A range is in the order of its actors: the chunk that is as far into it will do. */
        uint32_t chunks = rl_range_parse(&piece.block).chunks;
        if (!chunks)
            return RELIVE_OK;
        uint64_t into = after >= piece.first ? after + 1 - piece.first : 0;
        double share = (double)into / (double)(piece.last - piece.first + 1);
        status = rl_range_read_chunk(view, piece.last, (uint32_t)(share * chunks) % chunks,
                                     &records, error);
    }
    for (struct record record; status == RELIVE_OK && rl_records_next(&records, &record);)
        if (!rl_record_list_add(list, record.bytes, records.position, records.recorded))
            return rl_no_memory(error);
    if (status == RELIVE_OK && records.reader.failed)
        return rl_fail_damaged(piece.first, piece.last, error);
    return status;
}

relive_status rl_store_read_near(struct backend *backend, uint64_t after, struct record_list *list,
                                 relive_error *error)
{
    struct view view;
    relive_status status = rl_store_enter(rl_store_of(backend), &view, error);
    if (status != RELIVE_OK)
        return status;
    status = copy_near(&view, after, list, error);
    rl_store_leave(rl_store_of(backend), &view);
    return status;
}
