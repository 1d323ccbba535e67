/* Reading the whole log in the order of its positions. */
#include "journal/lmdb/store.h"

#include "base/error.h"

enum {
    ENOUGH_BYTES = 256 << 10
};

static relive_status add_records(struct records *records, uint64_t after, struct record_list *list,
                                 relive_error *error)
{
    for (struct record record; rl_records_next(records, &record);)
        if (records->position > after &&
            !rl_record_list_add(list, record.bytes, records->position, records->recorded))
            return rl_no_memory(error);
    return records->reader.failed ? RELIVE_DAMAGED : RELIVE_OK;
}

static relive_status pass_damage(struct scan *scan, uint64_t last, relive_error *error)
{
    scan->first_damaged = scan->after + 1;
    scan->last_damaged = scan->after = last;
    return rl_fail_damaged(scan->first_damaged, last, error);
}

/* Reads blocks until it has enough. It stops before anything else, and gives that as `piece`. */
static relive_status read_blocks(struct view *view, struct scan *scan, struct record_list *list,
                                 struct piece *piece, relive_error *error)
{
    const struct generation *generation = view->generation;
    for (size_t enough = list->bytes.size + ENOUGH_BYTES; list->bytes.size < enough;) {
        relive_status status = rl_view_piece(view, scan->after, piece, error);
        scan->more = status == RELIVE_OK && piece->kind != PIECE_END;
        if (status != RELIVE_OK || piece->kind == PIECE_RANGE)
            return status;
        if (piece->kind == PIECE_END) {
            if (!generation->ring_damaged || scan->after > generation->head.position)
                return RELIVE_OK;
            (void)pass_damage(scan, scan->after + 1, NULL);
            return rl_fail(error, RELIVE_DAMAGED, "%s", generation->ring_damage.message);
        }
        struct records records = rl_block_records(&piece->block);
        status = piece->kind == PIECE_BLOCK ? add_records(&records, scan->after, list, error)
                                            : RELIVE_DAMAGED;
        if (status != RELIVE_OK)
            return status == RELIVE_DAMAGED ? pass_damage(scan, piece->last, error) : status;
        scan->after = piece->last;
    }
    return RELIVE_OK;
}

struct range_read {
    uint64_t generation;
    uint64_t last;
    uint64_t serial;
    uint32_t chunks;
    uint32_t next;
    bool damaged;
};

static relive_status read_pack(struct view *view, struct range_read *range, uint64_t after,
                               struct record_list *list, relive_error *error)
{
    do {
        struct records records;
        relive_status status = rl_range_read_chunk(view, range->last, range->next, &records, error);
        if (status == RELIVE_OK)
            status = add_records(&records, after, list, error);
        if (status != RELIVE_OK && status != RELIVE_DAMAGED)
            return status;
        range->damaged |= status == RELIVE_DAMAGED;
    } while (++range->next < range->chunks && range->next % PACK_CHUNKS != 0);
    return RELIVE_OK;
}

/* It enters the gate for each pack, so that a large range holds nobody up. If a rewrite or a pass
 * takes the range away meanwhile, the scan stays where it was. */
static relive_status read_range(struct store *store, struct range_read *range, struct scan *scan,
                                struct record_list *list, relive_error *error)
{
    size_t count_before = list->count;
    while (range->next < range->chunks) {
        struct view view;
        relive_status status = rl_store_enter(store, &view, error);
        bool gone = false;
        if (status == RELIVE_OK) {
            gone = view.generation->number != range->generation ||
                   !rl_range_is_there(&view, range->last, range->serial);
            if (!gone)
                status = read_pack(&view, range, scan->after, list, error);
            rl_store_leave(store, &view);
        }
        if (status != RELIVE_OK || gone) {
            list->count = count_before;
            scan->more = gone;
            return status;
        }
    }
    rl_record_list_sort(list, count_before);
    if (range->damaged)
        return pass_damage(scan, range->last, error);
    scan->after = range->last;
    return RELIVE_OK;
}

relive_status rl_store_read_log(struct backend *backend, struct scan *scan,
                                struct record_list *list, relive_error *error)
{
    struct store *store = rl_store_of(backend);
    struct view view;
    scan->more = false;
    relive_status status = rl_store_enter(store, &view, error);
    if (status != RELIVE_OK)
        return status;
    struct piece piece = {0};
    struct range_read range = {.generation = view.generation->number};
    status = read_blocks(&view, scan, list, &piece, error);
    if (status == RELIVE_OK && piece.kind == PIECE_RANGE) {
        range.last = piece.last;
        range.chunks = rl_range_parse(&piece.block).chunks;
        range.serial = rl_range_parse(&piece.block).serial;
    }
    rl_store_leave(store, &view);
    return range.last ? read_range(store, &range, scan, list, error) : status;
}
