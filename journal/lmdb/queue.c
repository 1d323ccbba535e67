/* The batches that wait in memory for LMDB. */
#include "journal/lmdb/queue.h"

bool rl_queue_init(struct queue *queue, const struct allocator *allocator, size_t ring_bytes,
                   uint64_t position)
{
    *queue = (struct queue){.allocator = allocator,
                            .capacity = ring_bytes / PAGE_BYTES + 1,
                            .released_to = position,
                            .committed = position};
    queue->batches = rl_allocate(allocator, queue->capacity * sizeof *queue->batches);
    return queue->batches != NULL;
}

void rl_queue_free(struct queue *queue)
{
    rl_queue_release(queue, atomic_load(&queue->committed));
    rl_release(queue->allocator, queue->batches);
    queue->batches = NULL;
}

size_t rl_queue_add(struct queue *queue, struct batch *batch)
{
    /* Once `end` counts the batch, it may be released at any moment. */
    uint64_t position = batch->end.position;
    size_t end = atomic_load(&queue->end);
    size_t used = atomic_fetch_add(&queue->ring_used, batch->ring_span);
    atomic_fetch_add(&queue->records, batch->records);
    atomic_fetch_add(&queue->agenda_bytes, batch->agenda_bytes);
    rl_queue_stage(queue, end, batch);
    atomic_store(&queue->end, end + 1);
    atomic_store(&queue->committed, position);
    return used;
}

void rl_queue_release(struct queue *queue, uint64_t position)
{
    size_t span = 0, records = 0, agenda_bytes = 0;
    for (size_t end = atomic_load(&queue->end); queue->start < end; queue->start++) {
        struct batch *batch = rl_queue_at(queue, queue->start);
        if (batch->end.position > position)
            break;
        span += batch->ring_span;
        records += batch->records;
        agenda_bytes += batch->agenda_bytes;
        rl_release(queue->allocator, batch);
    }
    queue->released_to = position;
    uint64_t committed = atomic_load(&queue->committed);
    while (committed < position &&
           !atomic_compare_exchange_weak(&queue->committed, &committed, position))
        continue;
    atomic_fetch_sub(&queue->records, records);
    atomic_fetch_sub(&queue->agenda_bytes, agenda_bytes);
    atomic_fetch_sub(&queue->ring_used, span);
}

bool rl_queue_find(const struct queue *queue, uint64_t after, struct block *block)
{
    size_t end = atomic_load(&queue->end);
    size_t low = queue->start;
    for (size_t high = end; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (rl_queue_at(queue, middle)->end.position <= after)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == end)
        return false;
    const struct batch *batch = rl_queue_at(queue, low);
    for (size_t offset = 0; rl_batch_next(batch, &offset, block);)
        if (block->last > after)
            return true;
    return false;
}
