/* Changing the agenda's table: by the batches that a transaction moves in, or from the whole log.
 */
#include "base/error.h"
#include "base/hash.h"
#include "journal/lmdb/generation.h"

#include <stdlib.h>

enum {
    /* A change copies a leaf in each order and some of a branch, and what one transaction frees is
     * of no use to the next. This is twice that. */
    ROOM_A_CHANGE_BYTES = 12 * PAGE_BYTES,
    SMALLEST_SHARE = 4,
    ITEMS_BYTES = 140, /* that a put's two items have beyond its section */
};

struct net_change {
    struct agenda_change change;
    struct net_change *next_spare;
};

static size_t choose_share(const struct generation *generation, size_t coming_bytes)
{
    const struct budget *budget = &generation->budget;
    uint64_t cap = budget->lines[CLAIM_RECLAIMING];
    uint64_t used = atomic_load(&budget->used_bytes) + coming_bytes;
    uint64_t share = SMALLEST_SHARE + (cap > used ? (cap - used) / ROOM_A_CHANGE_BYTES : 0);
    return share < SIZE_MAX / 2 ? (size_t)share : SIZE_MAX / 2;
}

static struct agenda_move empty_move(const struct allocator *allocator)
{
    return (struct agenda_move){.arena = rl_arena(allocator), .changes = rl_table(allocator)};
}

bool rl_agenda_move_on(struct agenda_move *move)
{
    move->done += move->is_announcing ? 0 : move->share;
    move->is_announcing = false;
    return !move->lost_table && move->done < move->changes.count;
}

size_t rl_agenda_growth(struct slice records)
{
    size_t bytes = 0;
    struct reader reader = rl_reader(records);
    for (struct record record; reader.left && rl_record_read(&reader, &record);) {
        struct reader sections = rl_reader(record.sections);
        for (struct section section;
             (record.flags & RECORD_AGENDA) && rl_section_read(&sections, &section);)
            bytes += section.tag == SECTION_PUT ? section.bytes.size + ITEMS_BYTES : 0;
    }
    return bytes;
}

void rl_agenda_move_free(struct agenda_move *move)
{
    rl_table_free(&move->changes);
    rl_arena_free(&move->arena);
}

/* ---- What a stretch comes to ---- */

static uint64_t hash_of(const struct agenda_key *key)
{
    const uint64_t fields[] = {key->owner.low + key->list, key->major, key->minor};
    return rl_hash(rl_slice(fields, sizeof fields), key->owner.high);
}

static bool add_change(struct agenda_move *move, const struct agenda_change *change)
{
    uint64_t hash = hash_of(&change->entry.key);
    struct table_search search = rl_table_search(&move->changes, hash);
    struct net_change *net = rl_table_match(&move->changes, &search);
    while (net && rl_agenda_key_compare(&net->change.entry.key, &change->entry.key) != 0)
        net = rl_table_match(&move->changes, &search);
    /* The table never had a placed put's key, so it need not hear of either. */
    if (net && net->change.is_placed && change->is_remove) {
        rl_table_remove(&move->changes, hash, net);
        net->next_spare = move->spare;
        move->spare = net;
        return true;
    }
    if (!net) {
        net = move->spare ? move->spare : rl_arena_allocate(&move->arena, sizeof *net);
        if (!net || !rl_table_insert(&move->changes, hash, net))
            return false;
        move->spare = move->spare ? net->next_spare : NULL;
    }
    net->change = *change;
    return true;
}

/* These are false if memory runs out. */
static bool add_record(struct agenda_move *move, const struct record *record, uint64_t position)
{
    struct reader sections = rl_reader(record->sections);
    for (struct agenda_change change; rl_change_read(&sections, position, &change);)
        if (!add_change(move, &change))
            return false;
    move->is_malformed |= sections.failed;
    return true;
}

static bool add_batch(struct agenda_move *move, const struct batch *batch)
{
    struct block block;
    for (size_t offset = 0; batch->may_change_agenda && rl_batch_next(batch, &offset, &block);) {
        struct records records = rl_block_records(&block);
        for (struct record record; rl_records_next(&records, &record);)
            if ((record.flags & RECORD_AGENDA) && !add_record(move, &record, records.position))
                return false;
        move->is_malformed |= records.reader.failed;
    }
    return true;
}

/* In the table's order, each of its pages is fetched once. */
static int compare_keys(const void *left, const void *right)
{
    const struct net_change *const *a = left, *const *b = right;
    return rl_agenda_key_compare(&(*a)->change.entry.key, &(*b)->change.entry.key);
}

/* But filling a table in its own order leaves pages half empty. In the log's, it comes out about as
 * large as it was, which a budget depends on. */
static int compare_places(const void *left, const void *right)
{
    const struct net_change *const *a = left, *const *b = right;
    struct place first = (*a)->change.entry.place, second = (*b)->change.entry.place;
    if (first.position != second.position)
        return first.position < second.position ? -1 : 1;
    return (first.index > second.index) - (first.index < second.index);
}

static bool sort_changes(struct agenda_move *move, int (*compare)(const void *, const void *))
{
    const struct table *changes = &move->changes;
    if (!changes->count)
        return true;
    move->sorted = rl_arena_allocate(&move->arena, changes->count * sizeof(struct net_change *));
    if (!move->sorted)
        return false;
    for (size_t slot = 0, count = 0; slot < changes->capacity; slot++)
        if (changes->slots[slot].item)
            move->sorted[count++] = changes->slots[slot].item;
    qsort(move->sorted, changes->count, sizeof(struct net_change *), compare);
    return true;
}

relive_status rl_agenda_prepare(struct generation *generation, size_t queue_end,
                                const struct batch *direct, struct agenda_move *move,
                                relive_error *error)
{
    *move = empty_move(generation->host->allocator);
    if (generation->agenda.health != AGENDA_SOUND)
        return RELIVE_OK;
    const struct queue *queue = &generation->queue;
    size_t coming = atomic_load(&queue->ring_used) + atomic_load(&queue->agenda_bytes) +
                    (direct ? direct->size + direct->agenda_bytes : 0);
    move->share = choose_share(generation, 2 * coming);
    move->after = generation->state.chain.position;
    bool added = true;
    for (size_t i = queue->start; added && i < queue_end; i++)
        added = add_batch(move, rl_queue_at(queue, i));
    if (!added || (direct && !add_batch(move, direct)) || !sort_changes(move, compare_keys))
        return rl_no_memory(error);
    move->is_announcing = direct && move->changes.count > move->share;
    return RELIVE_OK;
}

/* ---- Inside the transaction ---- */

/* None of LMDB's codes. */
enum {
    IN_DOUBT = -1
};

/* Leaves the cursor at the item, if there is one. */
static int look_up(MDB_cursor *cursor, const struct rank *rank, struct agenda_item *found)
{
    int code = rl_agenda_seek(cursor, rank, found);
    return code == 0 && !found->is_sure ? IN_DOUBT : code;
}

static int remove_entry(MDB_cursor *cursor, struct agenda_item *found)
{
    struct agenda_entry entry;
    int code = rl_agenda_parse(found, &entry) ? mdb_cursor_del(cursor, 0) : IN_DOUBT;
    if (code != 0 || !entry.has_due)
        return code;
    struct rank rank = rl_rank_by_due(entry.key.list, entry.due, entry.place);
    code = look_up(cursor, &rank, found);
    if (code != 0)
        return code;
    return rl_agenda_is_at(found, &rank) ? mdb_cursor_del(cursor, 0) : IN_DOUBT;
}

static int apply_change(MDB_cursor *cursor, const struct agenda_change *change)
{
    const struct agenda_entry *entry = &change->entry;
    struct rank rank = rl_rank_by_key(&entry->key);
    struct agenda_item found;
    int code = look_up(cursor, &rank, &found);
    if (code == 0 && rl_agenda_is_at(&found, &rank))
        code = remove_entry(cursor, &found);
    if (code != 0 || change->is_remove)
        return code;
    code = rl_agenda_put_item(cursor, &rank, entry);
    if (code != 0 || !entry->has_due)
        return code;
    rank = rl_rank_by_due(entry->key.list, entry->due, entry->place);
    code = look_up(cursor, &rank, &found);
    return code == 0 ? rl_agenda_put_item(cursor, &rank, entry) : code;
}

static bool is_last_share(const struct agenda_move *move)
{
    return move->done + move->share >= move->changes.count;
}

static int apply_changes(const struct agenda_move *move, MDB_cursor *cursor)
{
    int code = move->is_malformed ? IN_DOUBT : 0;
    size_t end = is_last_share(move) ? move->changes.count : move->done + move->share;
    for (size_t i = move->done; code == 0 && i < end; i++)
        code = apply_change(cursor, &move->sorted[i]->change);
    return code;
}

int rl_agenda_apply(struct agenda_move *move, const struct database *database, MDB_txn *transaction)
{
    if (!move->changes.count && !move->is_malformed)
        return 0;
    MDB_cursor *cursor;
    int code = mdb_cursor_open(transaction, database->tables[TABLE_AGENDA], &cursor);
    if (code != 0)
        return code;
    code = move->is_announcing ? 0 : apply_changes(move, cursor);
    /* Damage to a derived table must not stop the log. */
    move->lost_table = code == IN_DOUBT;
    struct agenda_head head = {.health = move->lost_table ? AGENDA_LOST : AGENDA_SOUND,
                               .whole_to = is_last_share(move) ? 0 : move->after};
    if (code == 0 || code == IN_DOUBT)
        code = rl_agenda_put_head(cursor, &head);
    mdb_cursor_close(cursor);
    return code;
}

/* ---- Deriving it ---- */

struct slice_of_log {
    struct agenda_move move;
    bool is_first;
    bool is_last;
    struct agenda_head head;
};

static int store_slice(const void *context, const struct database *database, MDB_txn *transaction,
                       struct state *state)
{
    (void)state;
    const struct slice_of_log *slice = context;
    MDB_dbi table = database->tables[TABLE_AGENDA];
    MDB_cursor *cursor;
    int code = slice->is_first || slice->head.damaged_at ? mdb_drop(transaction, table, 0) : 0;
    if (code == 0)
        code = mdb_cursor_open(transaction, table, &cursor);
    if (code != 0)
        return code;
    if (!slice->head.damaged_at)
        code = apply_changes(&slice->move, cursor);
    if (code == 0 && slice->is_last && (slice->head.damaged_at || is_last_share(&slice->move)))
        code = rl_agenda_put_head(cursor, &slice->head);
    mdb_cursor_close(cursor);
    return code == IN_DOUBT ? MDB_CORRUPTED : code;
}

static relive_status read_slice(struct generation *generation, uint64_t *after,
                                struct record_list *list, struct slice_of_log *slice,
                                relive_error *error)
{
    struct view view = rl_view(generation);
    uint64_t end = generation->head.position;
    relive_status status = RELIVE_OK;
    while (status == RELIVE_OK && *after < end && list->bytes.size < BULK_BYTES)
        status = rl_agenda_gather(&view, after, end, list, error);
    rl_view_end(&view);
    if (status == RELIVE_DAMAGED)
        slice->head = (struct agenda_head){AGENDA_REFUSED, .damaged_at = *after + 1};
    else if (status != RELIVE_OK)
        return status;
    for (size_t i = 0; i < list->count && !slice->head.damaged_at; i++) {
        struct record record = rl_record_list_get(list, i);
        if (!add_record(&slice->move, &record, list->places[i].position))
            return rl_no_memory(error);
        if (slice->move.is_malformed)
            slice->head =
                (struct agenda_head){AGENDA_REFUSED, .damaged_at = list->places[i].position};
    }
    slice->is_last = *after >= end || slice->head.damaged_at;
    return sort_changes(&slice->move, generation->budget.max_bytes ? compare_places : compare_keys)
               ? RELIVE_OK
               : rl_no_memory(error);
}

static relive_status store_shares(struct generation *generation, struct slice_of_log *slice,
                                  relive_error *error)
{
    relive_status status;
    do {
        slice->move.share = choose_share(generation, 0);
        status = rl_generation_advance(
            generation, &(struct advance){.amend = store_slice, .context = slice}, error);
        slice->is_first = false;
    } while (status == RELIVE_OK && !slice->head.damaged_at && rl_agenda_move_on(&slice->move));
    return status;
}

/* A budget has no room for two tables. The old one's pages are free in the next transaction but
 * one. */
static relive_status drop_beforehand(struct generation *generation, relive_error *error)
{
    relive_status status = RELIVE_OK;
    for (size_t i = 0; i < 2 && status == RELIVE_OK; i++)
        status = store_shares(generation, &(struct slice_of_log){.is_first = true}, error);
    return status;
}

relive_status rl_agenda_derive(struct generation *generation, relive_error *error)
{
    const struct allocator *allocator = generation->host->allocator;
    struct record_list list = rl_record_list(allocator);
    struct slice_of_log slice = {0};
    relive_status status = generation->database.has_agenda
                               ? RELIVE_OK
                               : rl_database_open_tables(&generation->database, true, error);
    generation->agenda.health = AGENDA_DROPPED;
    if (status == RELIVE_OK && generation->budget.max_bytes)
        status = drop_beforehand(generation, error);
    for (uint64_t after = 0; status == RELIVE_OK && !slice.is_last;) {
        slice = (struct slice_of_log){.move = empty_move(allocator), .is_first = after == 0};
        rl_record_list_clear(&list);
        status = read_slice(generation, &after, &list, &slice, error);
        if (status == RELIVE_OK)
            status = store_shares(generation, &slice, error);
        rl_agenda_move_free(&slice.move);
    }
    rl_record_list_free(&list);
    if (status == RELIVE_OK)
        generation->agenda.health = slice.head.health;
    return status;
}
