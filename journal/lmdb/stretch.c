/* Preparing a stretch: gather its pieces, sift their records, and seal or only index what is left.
 */
#include "journal/lmdb/stretch.h"

#include "base/error.h"
#include "journal/lmdb/store.h"

enum {
    /* A range that is longer than a stretch is written again once this share of it is dead. */
    LONG_RANGE_DEAD_SHARE = 4,
};

struct work {
    struct store *store;
    struct stretch *stretch;
    struct reseal plan;
    size_t pieces;
    bool has_blocks;
    struct range first_range; /* without its dictionary */
    struct totals totals;     /* of the pieces */
    struct record_list read;
    struct record_list kept;
    bool has_dropped;
    bool has_dropped_changes;
    struct fold fold;
};

/* Makes the piece part of the stretch, but for the records of a range. */
static relive_status take_piece(struct work *work, const struct piece *piece, relive_error *error)
{
    struct block *header = &work->plan.header;
    /* Sealing would give damage a good checksum, and a broken chain a whole one. */
    if (piece->kind == PIECE_DAMAGE || piece->first != header->last + 1 ||
        (work->pieces && piece->block.previous != work->plan.range.link))
        return rl_fail_damaged(piece->first, piece->last, error);
    if (!work->pieces++)
        header->previous = piece->block.previous;
    header->last = piece->last;
    header->epoch = piece->block.epoch;
    header->recorded = piece->block.recorded;
    if (piece->kind == PIECE_RANGE) {
        struct range range = rl_range_parse(&piece->block);
        work->plan.range.link = range.link;
        rl_totals_carry(&work->totals, &range.carried);
        if (work->pieces == 1)
            work->first_range = (struct range){.chunks = range.chunks, .bytes = range.bytes};
        return RELIVE_OK;
    }
    work->has_blocks = true;
    work->plan.range.link = piece->block.checksum;
    struct records records = rl_block_records(&piece->block);
    for (struct record record; rl_records_next(&records, &record);)
        if (!rl_record_list_add(&work->read, record.bytes, records.position, records.recorded))
            return rl_no_memory(error);
    return records.reader.failed ? rl_fail_damaged(piece->first, piece->last, error) : RELIVE_OK;
}

static bool has_room_for(const struct work *work, const struct piece *piece)
{
    uint64_t bytes = piece->kind == PIECE_RANGE ? rl_range_parse(&piece->block).bytes
                                                : piece->block.payload.size;
    return !work->pieces || work->read.bytes.size + bytes <= work->stretch->target_bytes;
}

static relive_status gather(struct work *work, relive_error *error)
{
    relive_status status = RELIVE_OK;
    for (bool more = true; more && status == RELIVE_OK;) {
        struct scan scan = {.after = work->plan.header.last};
        struct view view;
        struct piece piece;
        status = rl_store_enter(work->store, &view, error);
        if (status != RELIVE_OK)
            return status;
        work->plan.key_mask = view.generation->key_mask;
        memcpy(work->plan.store_id, view.generation->store_id, STORE_ID_BYTES);
        status = rl_view_piece(&view, scan.after, &piece, error);
        more = status == RELIVE_OK && has_room_for(work, &piece);
        if (more)
            status = take_piece(work, &piece, error);
        rl_store_leave(work->store, &view);
        if (more && status == RELIVE_OK && piece.kind == PIECE_RANGE)
            status = rl_store_read_log(&work->store->backend, &scan, &work->read, error);
        more = more && piece.last < work->stretch->pass.end;
    }
    return status;
}

/* Leaves in the plan what the dropped records gave to the totals, so that those stay the same. */
static relive_status sift(struct work *work, const struct keeper *keeper, relive_error *error)
{
    struct totals left = {.events = TOTALS_BIAS};
    keeper->begin(keeper->context, !work->stretch->pass.has_spared);
    for (size_t i = 0; i < work->read.count; i++) {
        const struct record_place *place = &work->read.places[i];
        struct record record = rl_record_list_get(&work->read, i), kept;
        rl_totals_add(&work->totals, &record, place->position);
        relive_status status = rl_keep_record(keeper->keep, keeper->context, &record, place,
                                              &work->kept, &kept, error);
        if (status != RELIVE_OK)
            return status;
        if (!rl_slice_equal(kept.bytes, record.bytes)) {
            work->has_dropped = true;
            work->has_dropped_changes |= (record.flags & RECORD_AGENDA) != 0;
            if (work->has_dropped_changes && !work->stretch->forgotten.from)
                work->stretch->forgotten.from = place->position;
        }
        if (kept.bytes.size) {
            rl_totals_add(&left, &kept, place->position);
            work->stretch->residue += !kept.event_count;
        }
    }
    work->plan.range.carried =
        (struct totals){work->totals.events - left.events, work->totals.actors - left.actors,
                        work->totals.deletions - left.deletions, work->totals.position};
    return RELIVE_OK;
}

static bool is_worth_sealing(const struct work *work)
{
    if (work->pieces > 1 || work->has_blocks)
        return true;
    size_t read = work->read.bytes.size, kept = work->kept.bytes.size;
    if (read <= work->stretch->target_bytes)
        return work->has_dropped;
    /* A dead put would keep every later remove from going. */
    return (work->has_dropped_changes || kept <= read - read / LONG_RANGE_DEAD_SHARE) &&
           kept <= work->stretch->room_bytes;
}

/* The run that has the range's entries is going, so they are needed again. */
static relive_status index_again(struct work *work, relive_error *error)
{
    relive_status status = RELIVE_OK;
    for (uint32_t chunk = 0; chunk < work->first_range.chunks && status == RELIVE_OK; chunk++) {
        struct view view;
        status = rl_store_enter(work->store, &view, error);
        if (status != RELIVE_OK)
            return status;
        status = rl_fold_chunk(&view, work->plan.header.last, chunk, &work->fold, error);
        rl_store_leave(work->store, &view);
    }
    work->stretch->spares_dead = work->has_dropped_changes;
    return status;
}

static relive_status prepare(struct work *work, const struct keeper *keeper, relive_error *error)
{
    struct stretch *stretch = work->stretch;
    relive_status status = gather(work, error);
    if (status == RELIVE_OK)
        status = sift(work, keeper, error);
    struct extent now = {0};
    if (status == RELIVE_OK && work->has_dropped_changes)
        status = rl_store_read_extent(&work->store->backend, &now, error);
    if (status != RELIVE_OK)
        return status;
    stretch->forgotten.before = now.last;
    stretch->last = work->plan.header.last;
    if (!is_worth_sealing(work))
        status = index_again(work, error);
    else if (!rl_range_reseal(&work->plan, &work->kept, &stretch->puts, &work->fold))
        status = rl_no_memory(error);
    if (status != RELIVE_OK)
        return status;
    const struct memtable *folded = &work->fold.memtable;
    stretch->entries = rl_entries_sorted(folded->allocator, folded->entries, folded->count);
    stretch->entry_count = folded->count;
    return stretch->entries ? RELIVE_OK : rl_no_memory(error);
}

relive_status rl_stretch_prepare(struct store *store, const struct keeper *keeper,
                                 struct stretch *stretch, relive_error *error)
{
    const struct allocator *allocator = store->site.host.allocator;
    stretch->puts = rl_buffer(allocator);
    struct work work = {
        .store = store,
        .stretch = stretch,
        .plan = {.header = {.first = stretch->pass.at + 1, .last = stretch->pass.at},
                 .range.serial = stretch->pass.stretches + 1},
        .totals.events = TOTALS_BIAS,
        .read = rl_record_list(allocator),
        .kept = rl_record_list(allocator),
        .fold.memtable = rl_memtable(allocator)};
    relive_status status = prepare(&work, keeper, error);
    rl_memtable_free(&work.fold.memtable);
    rl_record_list_free(&work.kept);
    rl_record_list_free(&work.read);
    return status;
}

void rl_stretch_free(const struct allocator *allocator, struct stretch *stretch)
{
    rl_buffer_free(&stretch->puts);
    rl_release(allocator, stretch->entries);
}
