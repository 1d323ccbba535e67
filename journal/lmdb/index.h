/* The index as reads see it: the manifest's runs, then the tail of the log, folded into memory.
 *
 * A commit does nothing for it. Whoever next needs the index folds what has been committed since.
 */
#ifndef RELIVE_JOURNAL_LMDB_INDEX_H
#define RELIVE_JOURNAL_LMDB_INDEX_H

#include "journal/lmdb/manifest.h"

/* A fold in progress. */
struct fold {
    struct memtable memtable;
    struct coverage covered;
    /* What folding it again would cost, in entries. One busy actor has few entries in many records,
     * so a block weighs at least its records, and more if they are large. */
    size_t weight;
};

struct index {
    struct manifest manifest; /* changes with the gate closed */
    pthread_mutex_t mutex;    /* for the rest */
    struct memtable frozen;   /* what follows the manifest, while it is being written as a run */
    struct fold tail;         /* what follows that */
};

void rl_index_init(struct index *index, const struct allocator *allocator);
void rl_index_free(struct index *index);
/* Takes over a manifest that was read. No other thread may have a view. */
void rl_index_adopt(struct index *index, struct manifest *manifest);

/* Forgets the tail, which is then folded again. The same goes. */
void rl_index_forget_tail(struct index *index);

uint64_t rl_index_key(const struct generation *generation, const struct subject *subject);

/* Adds a block's entries and totals, or a chunk's; not its position. On failure it adds nothing. */
relive_status rl_fold_block(const struct generation *generation, const struct block *block,
                            struct fold *fold, relive_error *error);
relive_status rl_fold_chunk(struct view *view, uint64_t range_last, uint32_t chunk,
                            struct fold *fold, relive_error *error);
/* The same for the records of a chunk that is not stored yet. */
relive_status rl_fold_records(uint64_t key_mask, struct records records, uint32_t chunk,
                              struct fold *fold, relive_error *error);
/* Folds on until the log ends or the tail weighs `limit`. The caller holds the mutex. */
relive_status rl_index_fold(struct view *view, size_t limit, relive_error *error);

/* The fold of all that is committed. */
relive_status rl_index_coverage(struct view *view, struct coverage *covered, relive_error *error);
/* The key's first entries past `after`, in order. `count` is the room going in. With a failure,
 * those that it counts are still good. */
relive_status rl_index_find_after(struct view *view, uint64_t key, uint64_t after,
                                  struct entry *found, size_t *count, relive_error *error);
/* The key's last entry before `before`; its position is 0 if there is none. Gives the hole too. */
relive_status rl_index_find_before(struct view *view, uint64_t key, uint64_t before,
                                   struct entry *found, struct hole *hole, relive_error *error);

#endif
