/* The batches that are durable in the ring and not yet in LMDB, kept in memory for reads.
 *
 * One thread at a time adds, without a lock. Batches are released with the gate closed, so whoever
 * has a view may read them, and finds all older blocks in LMDB. */
#ifndef RELIVE_JOURNAL_LMDB_QUEUE_H
#define RELIVE_JOURNAL_LMDB_QUEUE_H

#include "journal/lmdb/block.h"

struct queue {
    const struct allocator *allocator;
    struct batch **batches; /* a circle */
    size_t capacity;
    size_t start;               /* these two only rise */
    atomic_size_t end;          /* stored after the batch that it counts */
    uint64_t released_to;       /* the position before the first batch */
    _Atomic uint64_t committed; /* the last position of the log; stored after `end` */
    atomic_size_t ring_used;    /* lowered only once the batches' slots are free */
    atomic_size_t records;
    atomic_size_t agenda_bytes;
};

/* With a slot for every batch that a ring of this size can hold, and one more. */
bool rl_queue_init(struct queue *queue, const struct allocator *allocator, size_t ring_bytes,
                   uint64_t position);
void rl_queue_free(struct queue *queue);

static inline struct batch *rl_queue_at(const struct queue *queue, size_t number)
{
    return queue->batches[number % queue->capacity];
}

/* Keeps a batch in the slot that it will have once it is added. Nobody sees it there. */
static inline void rl_queue_stage(struct queue *queue, size_t number, struct batch *batch)
{
    queue->batches[number % queue->capacity] = batch;
}

/* Takes the batch over. Returns how much of the ring was in use before. */
size_t rl_queue_add(struct queue *queue, struct batch *batch);
/* Frees the batches up to a position, which LMDB has reached. It may lie past them all. */
void rl_queue_release(struct queue *queue, uint64_t position);
/* The block that holds the position after `after`, which is not before `released_to`. */
bool rl_queue_find(const struct queue *queue, uint64_t after, struct block *block);

#endif
