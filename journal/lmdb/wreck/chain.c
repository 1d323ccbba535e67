/* Telling a wreck's log from stale copies and from commits that never finished, and walking it. */
#include "journal/lmdb/wreck/inside.h"

/* ---- Ranges ---- */

static int by_rank(const void *left, const void *right)
{
    const struct link *a = left, *b = right;
    const uint64_t first[] = {!a->is_live, ~a->serial, a->first, ~a->last};
    const uint64_t second[] = {!b->is_live, ~b->serial, b->first, ~b->last};
    return rl_compare_numbers(first, second, COUNT_OF(first));
}

/* Links that overlap are equal. */
static int by_positions(const void *left, const void *right)
{
    const struct link *a = left, *b = right;
    return (a->first > b->last) - (a->last < b->first);
}

/* Keeps the links in order, and leaves out one that overlaps another. */
static void insert(struct buffer *links, const struct link *link)
{
    size_t count = LENGTH(struct link, links), low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;
        int order = by_positions(&ITEMS(struct link, links)[middle], link);
        if (order == 0)
            return;
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
    if (!rl_buffer_extend(links, sizeof *link))
        return;
    struct link *place = ITEMS(struct link, links) + low;
    memmove(place + 1, place, (count - low) * sizeof *link);
    *place = *link;
}

/* Where they overlap, the one that reclaiming wrote last wins. */
static void choose_ranges(struct wreck *wreck)
{
    struct buffer candidates = rl_buffer(wreck->allocator);
    const struct find *parts = ITEMS(struct find, &wreck->parts);
    for (size_t i = 0; i < LENGTH(struct find, &wreck->parts); i++) {
        const struct find *part = &parts[i];
        struct link link = {part->block.first, part->block.last, part->serial, part->is_live, NULL};
        bool is_unfinished = wreck->is_state_last && (link.serial > wreck->state.pass.stretches ||
                                                      link.last > wreck->state.sealed_to);
        if (part->is_intact && !is_unfinished)
            rl_buffer_append(&candidates, &link, sizeof link);
    }
    SORT(struct link, &candidates, by_rank);
    for (size_t i = 0; i < LENGTH(struct link, &candidates); i++)
        insert(&wreck->links, &ITEMS(struct link, &candidates)[i]);
    wreck->links.failed |= candidates.failed;
    rl_buffer_free(&candidates);

    /* A damaged header is believed only where it fills room that nothing else claims. */
    uint64_t end = wreck->has_state && !wreck->is_cut_short ? wreck->state.sealed_to : UINT32_MAX;
    for (size_t i = 0; i < LENGTH(struct find, &wreck->parts); i++) {
        const struct block *header = &parts[i].block;
        if (!parts[i].is_intact && header->codec == BLOCK_PACK && header->first &&
            header->first <= header->last && header->last <= end)
            insert(&wreck->links, &(struct link){.first = header->first, .last = header->last});
    }
}

/* ---- Blocks ---- */

static int newest_first(const void *left, const void *right)
{
    const struct find *a = left, *b = right;
    const uint64_t first[] = {a->block.epoch, a->block.last, a->is_live, !a->is_in_ring};
    const uint64_t second[] = {b->block.epoch, b->block.last, b->is_live, !b->is_in_ring};
    return rl_compare_numbers(second, first, COUNT_OF(first));
}

/* Whether the block can come before what `after` says has been taken, whose position is the highest
 * that is still open. */
static bool may_precede(const struct find *find, const struct chain *after)
{
    const struct block *block = &find->block;
    if (!find->is_intact || block->epoch > after->epoch || block->last > after->position)
        return false;
    if (block->last == after->position)
        return block->checksum == after->checksum;
    /* Across a gap. An earlier owner may have left half a batch in the ring. */
    return block->epoch == after->epoch || !find->is_in_ring || (block->flags & BLOCK_ENDS_BATCH);
}

/* The state, or a block of the highest epoch beyond it. */
static struct chain find_end(struct wreck *wreck, bool *ends_batch)
{
    const struct find *blocks = ITEMS(struct find, &wreck->blocks);
    struct chain end = wreck->state.chain;
    *ends_batch = true;
    for (size_t i = 0; i < LENGTH(struct find, &wreck->blocks); i++) {
        const struct block *block = &blocks[i].block;
        /* What LMDB holds beyond its last transaction was never committed. */
        if (!blocks[i].is_intact ||
            (wreck->is_state_last && (wreck->state.clean || !blocks[i].is_in_ring)))
            continue;
        if (block->epoch > end.epoch || (block->epoch == end.epoch && block->last > end.position)) {
            end = (struct chain){{0}, block->epoch, block->last, block->checksum, block->recorded};
            *ends_batch = block->flags & BLOCK_ENDS_BATCH;
        }
        break;
    }
    return end;
}

static bool is_end_known(const struct wreck *wreck, const struct chain *end, bool ends_batch)
{
    const struct state *state = &wreck->state;
    if (!wreck->has_state || wreck->is_cut_short || !ends_batch)
        return false;
    if (state->clean && state->chain.epoch == end->epoch)
        return true;
    /* A broken block there may be a commit that never finished, but that cannot be known. */
    const struct find *blocks = ITEMS(struct find, &wreck->blocks);
    for (size_t i = 0; i < LENGTH(struct find, &wreck->blocks); i++)
        if (!blocks[i].is_intact &&
            (blocks[i].block.previous == end->checksum ||
             (blocks[i].block.epoch == end->epoch && blocks[i].block.first == end->position + 1)))
            return false;
    return wreck->ring.size == state->ring_bytes;
}

void rl_wreck_choose_links(struct wreck *wreck)
{
    choose_ranges(wreck);
    size_t ranges = LENGTH(struct link, &wreck->links);
    SORT(struct find, &wreck->blocks, newest_first);
    bool ends_batch;
    struct chain after = find_end(wreck, &ends_batch);
    wreck->facts.position = after.position;
    wreck->facts.recorded = after.recorded;
    wreck->facts.is_end_known = is_end_known(wreck, &after, ends_batch);
    if (ranges && ITEMS(struct link, &wreck->links)[ranges - 1].last > after.position)
        wreck->facts.position = ITEMS(struct link, &wreck->links)[ranges - 1].last;

    const struct find *blocks = ITEMS(struct find, &wreck->blocks);
    for (size_t i = 0; i < LENGTH(struct find, &wreck->blocks); i++) {
        const struct block *block = &blocks[i].block;
        struct link link = {.first = block->first, .last = block->last, .block = &blocks[i]};
        if (!may_precede(&blocks[i], &after))
            continue;
        after = (struct chain){{0}, block->epoch, block->first - 1, block->previous, 0};
        if (!ranges || !bsearch(&link, wreck->links.data, ranges, sizeof link, by_positions))
            rl_buffer_append(&wreck->links, &link, sizeof link);
    }
    SORT(struct link, &wreck->links, by_positions);
}

/* ---- Walking ---- */

struct passage {
    struct wreck *wreck;
    wreck_record_fn *each;
    void *context;
    uint64_t position; /* all up to here is accounted for */
};

static void note_gap_to(struct passage *passage, uint64_t last)
{
    if (last > passage->position)
        rl_intervals_add(&passage->wreck->facts.gaps, passage->position + 1, last);
    passage->position = last;
}

static relive_status pass_block(struct passage *passage, const struct find *find,
                                relive_error *error)
{
    struct wreck *wreck = passage->wreck;
    struct slice bytes = rl_wreck_bytes(wreck, find);
    if (!bytes.size)
        return rl_no_memory(error);
    wreck->facts.has_old_parts |= find->block.last <= wreck->state.sealed_to;
    struct block block = rl_block_parse(bytes.data);
    struct records records = rl_block_records(&block);
    relive_status status = RELIVE_OK;
    for (struct record record; status == RELIVE_OK && rl_records_next(&records, &record) &&
                               records.position <= block.last;) {
        passage->position = records.position;
        status = passage->each(passage->context, &record, records.position, block.recorded, error);
    }
    return status;
}

/* Compaction leaves positions out, but in a range that is not whole any such may be a loss. */
static relive_status pass_range(struct passage *passage, const struct link *link,
                                relive_error *error)
{
    struct record_list list = rl_record_list(passage->wreck->allocator);
    bool is_whole;
    relive_status status = rl_wreck_read_range(passage->wreck, link, &list, &is_whole, error);
    for (size_t i = 0; status == RELIVE_OK && i < list.count; i++) {
        struct record record = rl_record_list_get(&list, i);
        const struct record_place *place = &list.places[i];
        uint64_t before = place->position - rl_record_positions(&record);
        if (before < passage->position || before >= link->last || place->position > link->last)
            continue; /* from another version of the range */
        if (!is_whole)
            note_gap_to(passage, before);
        passage->position = place->position;
        status = passage->each(passage->context, &record, place->position, place->recorded, error);
    }
    if (is_whole)
        passage->position = link->last;
    rl_record_list_free(&list);
    return status;
}

relive_status rl_wreck_records(struct wreck *wreck, wreck_record_fn *each, void *context,
                               relive_error *error)
{
    struct passage passage = {wreck, each, context, 0};
    relive_status status = RELIVE_OK;
    rl_buffer_clear(&wreck->facts.gaps);
    for (size_t i = 0; status == RELIVE_OK && i < LENGTH(struct link, &wreck->links); i++) {
        const struct link *link = &ITEMS(struct link, &wreck->links)[i];
        note_gap_to(&passage, link->first - 1);
        status = link->block ? pass_block(&passage, link->block, error)
                             : pass_range(&passage, link, error);
    }
    note_gap_to(&passage, wreck->facts.position);
    return status == RELIVE_OK && wreck->facts.gaps.failed ? rl_no_memory(error) : status;
}
