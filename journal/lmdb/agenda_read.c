/* Reading the agenda: the table, under a fold of what LMDB's log does not have yet. */
#include "base/error.h"
#include "journal/lmdb/store.h"

#include <inttypes.h>

void rl_agenda_init(struct agenda *agenda, const struct allocator *allocator)
{
    *agenda = (struct agenda){.tail = rl_agenda_tree(allocator, false)};
    pthread_mutex_init(&agenda->mutex, NULL);
}

void rl_agenda_free(struct agenda *agenda)
{
    rl_agenda_tree_free(&agenda->tail);
    pthread_mutex_destroy(&agenda->mutex);
}

/* ---- Folding ---- */

static relive_status add_changing(struct records *records, uint64_t after, struct record_list *list,
                                  relive_error *error)
{
    for (struct record record; rl_records_next(records, &record);)
        if ((record.flags & RECORD_AGENDA) && records->position > after &&
            !rl_record_list_add(list, record.bytes, records->position, records->recorded))
            return rl_no_memory(error);
    return records->reader.failed ? RELIVE_DAMAGED : RELIVE_OK;
}

static relive_status gather_range(struct view *view, const struct piece *piece, uint64_t after,
                                  struct record_list *list, relive_error *error)
{
    size_t count_before = list->count;
    relive_status status = RELIVE_OK;
    uint32_t chunks = rl_range_parse(&piece->block).chunks;
    for (uint32_t chunk = 0; chunk < chunks && status == RELIVE_OK; chunk++) {
        struct records records;
        status = rl_range_read_chunk(view, piece->last, chunk, &records, error);
        if (status == RELIVE_OK)
            status = add_changing(&records, after, list, error);
    }
    rl_record_list_sort(list, count_before);
    return status;
}

relive_status rl_agenda_gather(struct view *view, uint64_t *after, uint64_t end,
                               struct record_list *list, relive_error *error)
{
    struct piece piece;
    relive_status status = rl_view_piece(view, *after, &piece, error);
    if (status != RELIVE_OK)
        return status;
    if (piece.kind == PIECE_BLOCK) {
        struct records records = rl_block_records(&piece.block);
        status = add_changing(&records, *after, list, error);
    } else if (piece.kind == PIECE_RANGE) {
        status = gather_range(view, &piece, *after, list, error);
    }
    if (status == RELIVE_DAMAGED || piece.kind == PIECE_DAMAGE)
        return rl_fail_damaged(piece.first, piece.last, error);
    if (status == RELIVE_OK)
        *after = piece.kind == PIECE_END ? end : piece.last;
    return status;
}

relive_status rl_agenda_fold(struct view *view, uint64_t *after, uint64_t end, size_t pieces,
                             struct agenda_tree *tree, relive_error *error)
{
    struct record_list list = rl_record_list(tree->allocator);
    relive_status status = RELIVE_OK;
    for (; status == RELIVE_OK && *after < end && pieces; pieces--) {
        rl_record_list_clear(&list);
        status = rl_agenda_gather(view, after, end, &list, error);
        for (size_t i = 0; status == RELIVE_OK && i < list.count; i++) {
            struct record record = rl_record_list_get(&list, i);
            status = rl_agenda_tree_fold(tree, &record, list.places[i].position, error);
        }
    }
    rl_record_list_free(&list);
    return status;
}

static void start_tail(struct agenda *agenda, uint64_t base)
{
    rl_agenda_tree_free(&agenda->tail);
    agenda->tail.is_whole = base == 0;
    agenda->base = agenda->folded_to = base;
}

static relive_status adopt_transaction(struct view *view, relive_error *error)
{
    struct agenda *agenda = &view->generation->agenda;
    struct state state = {0};
    agenda->transaction = 0;
    relive_status status = rl_agenda_read_head(view, &agenda->head, error);
    if (status == RELIVE_OK && agenda->head.health == AGENDA_SOUND)
        status = rl_state_read(view, &state, error);
    if (status != RELIVE_OK)
        return status;
    /* A fold of the whole log cannot go on: a rewrite may have taken removes that it still needs.
     */
    bool is_behind = agenda->head.health == AGENDA_BEHIND;
    uint64_t base = is_behind ? agenda->head.whole_to : state.chain.position;
    if (base != agenda->base || !base || is_behind != agenda->tail.marks_all)
        start_tail(agenda, base);
    agenda->tail.marks_all = is_behind;
    agenda->transaction = mdb_txn_id(view->transaction);
    return RELIVE_OK;
}

/* With the mutex. The transaction begins under it, so that none is older than the one before. */
static relive_status catch_up(struct view *view, relive_error *error)
{
    struct generation *generation = view->generation;
    struct agenda *agenda = &generation->agenda;
    if (generation->ring_damaged)
        return rl_fail(error, RELIVE_DAMAGED, "%s", generation->ring_damage.message);
    relive_status status = RELIVE_OK;
    if (!view->transaction)
        status = rl_database_begin_read(&generation->database, false, &view->transaction, error);
    if (status == RELIVE_OK && mdb_txn_id(view->transaction) != agenda->transaction)
        status = adopt_transaction(view, error);
    if (status != RELIVE_OK)
        return status;
    if (agenda->head.health == AGENDA_REFUSED)
        return rl_fail(
            error, RELIVE_DAMAGED,
            "the agenda of pending work was lost, and cannot be derived again from a log "
            "that is damaged at position %" PRIu64 "; restore a backup",
            agenda->head.damaged_at);
    status = rl_agenda_fold(view, &agenda->folded_to, atomic_load(&generation->queue.committed),
                            SIZE_MAX, &agenda->tail, error);
    if (status != RELIVE_OK)
        start_tail(agenda, agenda->base);
    return status;
}

/* ---- Merging ---- */

struct merge {
    const struct agenda_tree *tail;
    struct agenda_span *span;
    struct agenda_span rest; /* ahead of the span by what has been removed */
    struct agenda_page *page;
    MDB_cursor *cursor; /* these two are NULL without a table */
    MDB_cursor *by_key;
    struct agenda_item next;
};

static relive_status fail_table(int code, relive_error *error)
{
    if (code != 0 && rl_database_status(code) != RELIVE_DAMAGED)
        return rl_database_fail(code, "read", error);
    return rl_fail(error, RELIVE_DAMAGED, "the agenda of pending work is damaged; " AGENDA_REMEDY);
}

/* Whatever lies before the next key that is intact is in doubt. */
static relive_status pass_damaged_keys(struct merge *merge, relive_error *error)
{
    struct agenda_item *next = &merge->next;
    int code = 0;
    while (code == 0 && next->item.key.size && rl_rank_compare(&next->rank, &merge->rest.from) <= 0)
        code = rl_agenda_next(merge->cursor, next);
    merge->span->more = code == 0 && next->item.key.size && rl_span_holds(merge->span, &next->rank);
    if (merge->span->more)
        merge->span->from = next->rank;
    return fail_table(code, error);
}

/* Completes the entry that an item by due leads to. */
static bool follow_due(struct merge *merge, struct agenda_entry *entry)
{
    struct rank rank = rl_rank_by_key(&entry->key);
    struct agenda_item found;
    if (rl_agenda_seek(merge->by_key, &rank, &found) != 0 || !rl_agenda_is_at(&found, &rank) ||
        !rl_agenda_parse(&found, entry))
        return false;
    rank = rl_rank_by_due(entry->key.list, entry->due, entry->place);
    return entry->has_due && rl_rank_compare(&rank, &merge->next.rank) == 0;
}

static relive_status take(struct merge *merge, const struct rank *rank,
                          const struct agenda_entry *entry, relive_error *error)
{
    merge->span->more = rl_span_is_full(merge->span, merge->page);
    return merge->span->more ? RELIVE_OK
                             : rl_span_take(merge->span, rank, entry, merge->page, error);
}

static relive_status take_stored(struct merge *merge, relive_error *error)
{
    const struct rank *rank = &merge->next.rank;
    struct agenda_entry entry;
    bool is_intact = rl_agenda_parse(&merge->next, &entry);
    if (is_intact && rank->bytes[0] == RANK_BY_DUE) {
        if (rl_agenda_tree_decides(merge->tail, &entry.key))
            return RELIVE_OK;
        is_intact = follow_due(merge, &entry);
    }
    if (is_intact)
        return take(merge, rank, &entry, error);
    rl_span_pass(merge->span, rank);
    merge->span->more = true;
    return fail_table(0, error);
}

static relive_status merge_span(struct merge *merge, relive_error *error)
{
    struct agenda_item *next = &merge->next;
    relive_status status = RELIVE_OK;
    int code = merge->cursor ? rl_agenda_seek(merge->cursor, &merge->rest.from, next) : 0;
    while (code == 0 && status == RELIVE_OK && !merge->span->more && !merge->rest.is_spent) {
        if (!next->is_sure)
            return pass_damaged_keys(merge, error);
        struct agenda_node *node = rl_agenda_tree_first(merge->tail, &merge->rest);
        bool is_stored = next->item.key.size && rl_span_holds(&merge->rest, &next->rank);
        if (!node && !is_stored)
            break;
        int order = node && is_stored ? rl_rank_compare(&node->rank, &next->rank) : node ? -1 : 1;
        if (order > 0)
            status = take_stored(merge, error);
        else if (rl_agenda_node_entry(node))
            status = take(merge, &node->rank, rl_agenda_node_entry(node), error);
        rl_span_pass(&merge->rest, order > 0 ? &next->rank : &node->rank);
        if (order >= 0 && status == RELIVE_OK && !merge->rest.is_spent)
            code = rl_agenda_next(merge->cursor, next);
    }
    return code == 0 ? status : fail_table(code, error);
}

static relive_status read_span(struct view *view, struct agenda_span *span,
                               struct agenda_page *page, relive_error *error)
{
    const struct agenda *agenda = &view->generation->agenda;
    MDB_dbi table = view->generation->database.tables[TABLE_AGENDA];
    struct merge merge = {
        .tail = &agenda->tail, .span = span, .rest = *span, .page = page, .next.is_sure = true};
    int code = 0;
    if (rl_agenda_has_table(&agenda->head))
        code = mdb_cursor_open(view->transaction, table, &merge.cursor);
    if (merge.cursor && span->from.bytes[0] == RANK_BY_DUE)
        code = mdb_cursor_open(view->transaction, table, &merge.by_key);
    relive_status status = code == 0 ? merge_span(&merge, error) : fail_table(code, error);
    if (merge.by_key)
        mdb_cursor_close(merge.by_key);
    if (merge.cursor)
        mdb_cursor_close(merge.cursor);
    return status;
}

relive_status rl_store_read_agenda(struct backend *backend, struct agenda_span *span,
                                   struct agenda_page *page, relive_error *error)
{
    struct store *store = rl_store_of(backend);
    struct view view;
    relive_status status = rl_store_enter(store, &view, error);
    if (status != RELIVE_OK)
        return status;
    pthread_mutex_t *mutex = &view.generation->agenda.mutex;
    pthread_mutex_lock(mutex);
    status = catch_up(&view, error);
    if (status == RELIVE_OK)
        status = read_span(&view, span, page, error);
    pthread_mutex_unlock(mutex);
    rl_store_leave(store, &view);
    return status;
}
