/* Mending: copying what a file with broken pages holds into the next generation. It writes nothing
 * to that file, where a write could destroy what is still intact, nor lets LMDB read its log. */
#include "journal/lmdb/store.h"

#include "base/error.h"
#include "journal/lmdb/segments.h"

#include <inttypes.h>

struct mending {
    struct generation *source;
    struct generation *target;
    struct buffer puts;
    struct buffer block; /* the segments of one, as far as they have come */
    struct state state;  /* of what has been copied */
    uint64_t snapshot_chunks;
    bool lost_snapshots;
};

/* Only the block that continues the chain, under the key that it gives itself. */
static void copy_block(struct mending *mending, const struct block *block)
{
    struct chain *chain = &mending->state.chain;
    if (block->codec != BLOCK_RECORDS || block->first != chain->position + 1 ||
        (chain->position > mending->state.sealed_to && block->previous != chain->checksum))
        return;
    chain->position = block->last;
    chain->checksum = block->checksum;
    uint8_t key[sizeof block->last];
    rl_put_u64(key, block->last);
    rl_puts_add(&mending->puts, TABLE_LOG, rl_slice(key, sizeof key),
                rl_slice(block->payload.data - BLOCK_HEADER_BYTES,
                         BLOCK_HEADER_BYTES + block->payload.size));
}

static relive_status copy_item(void *context, enum table_id table, const struct item *item,
                               relive_error *error)
{
    struct mending *mending = context;
    struct block block;
    if (table == TABLE_LOG) {
        if (item->key.size != sizeof block.last + SEGMENT_NUMBER_BYTES)
            mending->block.size = 0;
        rl_buffer_append(&mending->block, item->value.data, item->value.size);
        if (mending->block.failed)
            return rl_no_memory(error);
        if (rl_block_read(rl_buffer_slice(&mending->block), mending->source->store_id, &block))
            copy_block(mending, &block);
    }
    if (table == TABLE_SEALED && (item->key.size == RANGE_KEY_BYTES ||
                                  item->key.size == RANGE_KEY_BYTES + SEGMENT_NUMBER_BYTES))
        rl_puts_add(&mending->puts, table, item->key, item->value);
    if (table == TABLE_SNAPSHOTS)
        mending->snapshot_chunks +=
            rl_snapshot_copy_chunk(item, &mending->puts, &mending->state.snapshots);
    if (mending->puts.size < BULK_BYTES)
        return RELIVE_OK;
    return rl_generation_store(mending->target, &mending->puts, NULL, error);
}

static relive_status copy_all(struct mending *mending, relive_error *error)
{
    struct generation *source = mending->source;
    struct state *state = &mending->state;
    struct view view = rl_view(source);
    struct page_report report;
    *state = mending->target->state;
    state->chain.position = state->sealed_to = source->sealed_to;
    state->pass.stretches = source->state.pass.stretches;
    relive_status status = rl_pages_walk(&view, copy_item, mending, &report, error);
    rl_view_end(&view);
    if (status != RELIVE_OK)
        return status;
    mending->lost_snapshots = state->snapshots < source->state.snapshots ||
                              mending->snapshot_chunks < report.snapshot_chunks;
    struct block block;
    for (uint64_t after = source->queue.released_to; rl_queue_find(&source->queue, after, &block);
         after = block.last)
        copy_block(mending, &block);
    if (state->chain.position != source->head.position ||
        (state->chain.position > state->sealed_to &&
         state->chain.checksum != source->head.checksum))
        return rl_fail(error, RELIVE_DAMAGED,
                       "the log breaks off after position %" PRIu64 "; restore a backup",
                       state->chain.position);
    state->chain = source->head;
    return rl_generation_store(mending->target, &mending->puts, state, error);
}

/* Indexing it reads every block and chunk. */
static relive_status prove_whole(struct mending *mending, const struct current *next,
                                 relive_error *error)
{
    rl_generation_close(mending->target);
    relive_status status =
        rl_generation_open(mending->source->site, next, true, &mending->target, error);
    if (status != RELIVE_OK)
        return status;
    mending->target->indexer.behind = true;
    status = rl_generation_settle(mending->target, INDEX_COMPLETE, error);
    const struct coverage *covered = &mending->target->index.manifest.covered;
    if (status == RELIVE_OK && covered->hole.last)
        return rl_fail_damaged(covered->hole.first, covered->hole.last, error);
    if (status == RELIVE_OK)
        status = rl_agenda_derive(mending->target, error);
    if (status == RELIVE_OK && mending->lost_snapshots && covered->totals.deletions)
        return rl_fail(error, RELIVE_DAMAGED,
                       "snapshots cannot be reached, which may stand for deleted events; restore a "
                       "backup");
    return status;
}

static relive_status replace(struct mending *mending, struct folder *folder, relive_error *error)
{
    struct generation *source = mending->source;
    struct current next = {.generation = source->number + 1};
    memcpy(next.store_id, source->store_id, STORE_ID_BYTES);
    /* A reader of a closed store learns of a change only from a write to the file that it has. */
    relive_status status =
        source->state.clean ? rl_folder_keep_readers_out(folder, error) : RELIVE_OK;
    if (status == RELIVE_OK)
        status = rl_generation_create(source->site, next.generation, &source->state,
                                      &mending->target, error);
    if (status == RELIVE_OK)
        status = copy_all(mending, error);
    if (status == RELIVE_OK)
        status = prove_whole(mending, &next, error);
    if (status == RELIVE_OK)
        status = rl_folder_write_current(folder, &next, error);
    else
        (void)rl_folder_keep_only(folder, source->number, NULL);
    rl_folder_let_readers_in(folder);
    return status;
}

relive_status rl_mend_if_broken(struct folder *folder, struct generation **generation,
                                relive_error *error)
{
    struct generation *source = *generation;
    relive_status status = RELIVE_OK;
    if ((source->index_lost || source->agenda.health != AGENDA_SOUND) &&
        !source->pages.transaction) {
        struct view view = rl_view(source);
        status = rl_pages_walk(&view, NULL, NULL, &source->pages, error);
        rl_view_end(&view);
    }
    /* Taking over refuses a damaged ring. */
    if (status != RELIVE_OK || !rl_pages_broken(&source->pages) || source->ring_damaged)
        return status;
    struct mending mending = {.source = source,
                              .puts = rl_buffer(source->host->allocator),
                              .block = rl_buffer(source->host->allocator)};
    status = replace(&mending, folder, error);
    rl_buffer_free(&mending.puts);
    rl_buffer_free(&mending.block);
    if (status != RELIVE_OK) {
        rl_generation_close(mending.target);
        return rl_context(error, status, "%s, and that was not mended",
                          source->pages.first_fault.message);
    }
    rl_log(source->host, RELIVE_LOG_WARNING, mending.lost_snapshots ? RELIVE_DAMAGED : RELIVE_OK,
           NULL, "%s. The store %s has been copied into new files and its index rebuilt; %s",
           source->pages.first_fault.message, source->site->folder.path,
           mending.lost_snapshots ? "some snapshots are lost, but no event" : "nothing is lost");
    rl_generation_close(source);
    *generation = mending.target;
    return RELIVE_OK;
}
