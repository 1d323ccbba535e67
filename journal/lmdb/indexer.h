/* The indexer: writes the index's tail out as runs and merges runs in tiers, a slice to each
 * transaction, so that no commit is long and memory stays bounded.
 *
 * A slice is prepared outside the transaction, stored by it, and published after it. If any of that
 * fails, the generation must be given up. Only the holder of the write mutex calls these. */
#ifndef RELIVE_JOURNAL_LMDB_INDEXER_H
#define RELIVE_JOURNAL_LMDB_INDEXER_H

#include "journal/lmdb/index.h"

enum {
    RUN_LEVELS = 24,
    MERGE_WIDTH = 4,
};

enum index_goal {
    INDEX_BOUNDED,  /* the tail is no longer than a run */
    INDEX_TIDY,     /* and no merge is due */
    INDEX_CLOSABLE, /* there is no tail, and only long merges are due */
    INDEX_COMPLETE, /* there is no tail, and no merge is due */
};

struct indexer {
    size_t run_entries;
    size_t flush_entries; /* the same, except while compaction builds an index in bulk */
    uint64_t next_run;
    struct flush *flush;
    struct merge *merges[RUN_LEVELS];
    bool behind;    /* the last fold stopped short of the log's end */
    bool sweep_due; /* the table may hold pages of runs that are gone or were never finished */
    bool swept;     /* the transaction found no more of those */

    /* What the prepared slice changes. */
    bool changed;
    bool flushed;
    bool swapped;
    struct manifest next; /* shares the runs that stay with the index's manifest */
    struct run *clipped;
    uint64_t clipped_to;
};

/* Sorted entries, to take the place of all that the runs have for some positions. No run has live
 * entries both before `first` and from there on. */
struct run_swap {
    uint64_t first;
    uint64_t last;
    const struct entry *entries;
    size_t count;
};

void rl_indexer_free(struct generation *generation);
bool rl_indexer_reached(struct generation *generation, enum index_goal goal);
relive_status rl_indexer_prepare(struct generation *generation, enum index_goal goal,
                                 struct buffer *puts, relive_error *error);
/* In the place of a slice. */
relive_status rl_indexer_prepare_swap(struct generation *generation, const struct run_swap *swap,
                                      struct buffer *puts, relive_error *error);
/* Inside the transaction. Returns 0 or LMDB's code. */
int rl_indexer_sweep(struct generation *generation, MDB_txn *transaction);
/* With the gate closed. */
void rl_indexer_publish(struct generation *generation);

#endif
