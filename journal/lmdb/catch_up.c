/* Copying snapshots and new blocks out of the generation in use, with the gate held only briefly.
 */
#include "journal/lmdb/catch_up.h"

#include "base/error.h"

enum {
    STEP_BYTES = 1 << 20, /* read inside the gate at once */
    SNAPSHOTS_AT_ONCE = 4096,
};

/* From the key in `from` on. It leaves there the key to go on with, or none at the end. */
static relive_status read_snapshots(struct store *store, struct buffer *from, struct buffer *puts,
                                    uint64_t *snapshots, relive_error *error)
{
    struct view view;
    struct item item;
    relive_status status = rl_store_enter(store, &view, error);
    if (status != RELIVE_OK)
        return status;
    size_t enough = puts->size + STEP_BYTES;
    status = rl_view_seek(&view, TABLE_SNAPSHOTS, rl_buffer_slice(from), &item, error);
    while (status == RELIVE_OK && item.key.size) {
        /* Damaged keys may be out of order, and must not lead back. */
        if (puts->size >= enough && item.key.size >= from->size &&
            memcmp(item.key.data, from->data, from->size) > 0)
            break;
        rl_snapshot_copy_chunk(&item, puts, snapshots);
        status = rl_view_next(&view, TABLE_SNAPSHOTS, &item, error);
    }
    rl_buffer_clear(from);
    if (status == RELIVE_OK)
        rl_buffer_append(from, item.key.data, item.key.size);
    rl_store_leave(store, &view);
    return status == RELIVE_OK && (from->failed || puts->failed) ? rl_no_memory(error) : status;
}

relive_status rl_copy_snapshots(struct store *store, struct generation *target, relive_error *error)
{
    struct buffer puts = rl_buffer(target->host->allocator), from = puts;
    uint64_t snapshots = 0;
    rl_buffer_append_u8(&from, 0);
    relive_status status = from.failed ? rl_no_memory(error) : RELIVE_OK;
    while (status == RELIVE_OK && from.size) {
        status = read_snapshots(store, &from, &puts, &snapshots, error);
        if (status == RELIVE_OK && puts.size && (puts.size >= BULK_BYTES || !from.size)) {
            struct state state = target->state;
            state.snapshots = snapshots;
            status = rl_generation_store(target, &puts, &state, error);
        }
    }
    rl_buffer_free(&puts);
    rl_buffer_free(&from);
    return status;
}

/* Makes the change that gives the snapshot as it is now. Its content goes in the arena. */
static relive_status read_change(struct store *store, const struct snapshot_entry *changed,
                                 struct arena *arena, struct snapshot_change *change,
                                 relive_error *error)
{
    struct buffer content = rl_buffer(arena->allocator);
    *change = (struct snapshot_change){.entry = *changed};
    relive_status status = rl_store_read_snapshot(&store->backend, changed->name, changed->seq,
                                                  &change->entry, &content, error);
    change->remove = status == RELIVE_NOT_FOUND;
    if (status == RELIVE_OK) {
        change->content =
            rl_slice(rl_arena_copy_text(arena, content.data, content.size), content.size);
        if (!change->content.data)
            status = rl_no_memory(error);
    }
    rl_buffer_free(&content);
    return change->remove ? RELIVE_OK : status;
}

relive_status rl_catch_up_snapshots(struct store *store, const struct snapshot_list *changed,
                                    struct generation *target, uint64_t *bytes, relive_error *error)
{
    if (!changed->count)
        return RELIVE_OK;
    struct arena arena = rl_arena(target->host->allocator);
    struct snapshot_change *changes =
        rl_allocate_zeroed(arena.allocator, SNAPSHOTS_AT_ONCE, sizeof *changes);
    relive_status status = changes ? RELIVE_OK : rl_no_memory(error);
    for (size_t next = 0; status == RELIVE_OK && next < changed->count;) {
        size_t count = 0, held = 0;
        for (; status == RELIVE_OK && next < changed->count && count < SNAPSHOTS_AT_ONCE &&
               held < BULK_BYTES;
             count++) {
            status = read_change(store, &changed->entries[next++], &arena, &changes[count], error);
            held += changes[count].content.size;
        }
        if (status == RELIVE_OK)
            status = rl_generation_change_snapshots(target, changes, count, error);
        *bytes += held + count * PAGE_BYTES; /* each is in a page of its own */
        rl_arena_reset(&arena);
    }
    rl_release(arena.allocator, changes);
    rl_arena_free(&arena);
    return status;
}

/* Appends blocks that follow the chain, and moves it past them. */
static relive_status read_blocks(struct store *store, uint64_t end, struct chain *chain,
                                 struct buffer *blocks, relive_error *error)
{
    struct view view;
    relive_status status = rl_store_enter(store, &view, error);
    if (status != RELIVE_OK)
        return status;
    for (size_t enough = blocks->size + STEP_BYTES;
         status == RELIVE_OK && chain->position < end && blocks->size < enough;) {
        struct piece piece;
        status = rl_view_piece(&view, chain->position, &piece, error);
        if (status != RELIVE_OK)
            break;
        if (piece.kind != PIECE_BLOCK || !rl_chain_extend(chain, &piece.block))
            status = rl_fail_damaged(chain->position + 1, end, error);
        else
            rl_buffer_append(blocks, piece.block.payload.data - BLOCK_HEADER_BYTES,
                             BLOCK_HEADER_BYTES + piece.block.payload.size);
        if (blocks->failed)
            status = rl_no_memory(error);
    }
    rl_store_leave(store, &view);
    return status;
}

relive_status rl_catch_up_log(struct store *store, uint64_t end, struct generation *target,
                              uint64_t *bytes, relive_error *error)
{
    struct buffer blocks = rl_buffer(target->host->allocator);
    struct chain chain = target->state.chain;
    relive_status status = RELIVE_OK;
    while (status == RELIVE_OK && chain.position < end) {
        status = read_blocks(store, end, &chain, &blocks, error);
        if (status != RELIVE_OK || (blocks.size < BULK_BYTES && chain.position < end))
            continue;
        const struct batch batch = {
            .bytes = blocks.data, .size = blocks.size, .end = chain, .may_change_agenda = true};
        status = rl_generation_advance(target, &(struct advance){.direct = &batch}, error);
        if (status == RELIVE_OK)
            status = rl_generation_settle(target, INDEX_BOUNDED, error);
        *bytes += blocks.size;
        blocks.size = 0;
    }
    rl_buffer_free(&blocks);
    return status;
}
