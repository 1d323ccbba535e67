/* The commit ring: a file of fixed size that makes a batch durable with one write and one sync.
 *
 * A batch starts at the page after the one before it, or at offset 0 if it would not fit there. */
#ifndef RELIVE_JOURNAL_LMDB_RING_H
#define RELIVE_JOURNAL_LMDB_RING_H

#include "journal/lmdb/block.h"

#define RING_MIN_BYTES ((size_t)64 << 10)
#define RING_MAX_BYTES ((size_t)1 << 30)

struct ring {
    const struct allocator *allocator;
    int descriptor; /* -1 while closed */
    size_t bytes;
    bool direct; /* writes go around the page cache */
};

/* RELIVE_DAMAGED if the file is missing or has another size. */
relive_status rl_ring_open(struct ring *ring, const char *path, bool writable, relive_error *error);
/* Makes the file anew, zeroed and synced, and leaves it open. */
relive_status rl_ring_create(struct ring *ring, const char *path, relive_error *error);
void rl_ring_close(struct ring *ring);

/* Whether the batch is small enough to be sure of a place in an empty ring. */
bool rl_ring_takes(const struct ring *ring, const struct batch *batch);
/* Sets the batch's `ring_end` and `ring_span`, for when the batch before it ends at `offset`. */
void rl_ring_place(const struct ring *ring, size_t offset, struct batch *batch);
/* Writes and syncs a batch that has its place. The ring cannot be read through this handle
 * afterwards. Fails with RELIVE_NOT_STORED or RELIVE_UNKNOWN. */
relive_status rl_ring_write(struct ring *ring, const struct batch *batch, relive_error *error);
relive_status rl_ring_sync(const struct ring *ring, relive_error *error);

/* The whole batch that follows `chain`, whose last batch ended at `offset`; or NULL. */
relive_status rl_ring_read(const struct ring *ring, const struct chain *chain, size_t offset,
                           struct batch **batch, relive_error *error);
/* Looks everywhere for a batch that was begun later than the one after `chain`, which proves that
 * that one was acknowledged. `first` gets the lowest first position of any, or 0. */
relive_status rl_ring_find_later(const struct ring *ring, const struct chain *chain,
                                 uint64_t *first, relive_error *error);

#endif
