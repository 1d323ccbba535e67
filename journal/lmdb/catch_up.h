/* Bringing a generation that is being built up to date with the one in use, while that changes.
 *
 * The new log is sealed up to a cut. Its last range links to the block at the cut, so the blocks
 * after it are copied as they are. Snapshots are copied in bulk, and those that changed since the
 * cut are copied again. */
#ifndef RELIVE_JOURNAL_LMDB_CATCH_UP_H
#define RELIVE_JOURNAL_LMDB_CATCH_UP_H

#include "journal/lmdb/store.h"

/* All snapshots, a bounded step at a time. One that changes meanwhile may be torn or missing. */
relive_status rl_copy_snapshots(struct store *store, struct generation *target,
                                relive_error *error);
/* The snapshots that have changed, as they are now. Adds what it has copied to `bytes`. */
relive_status rl_catch_up_snapshots(struct store *store, const struct snapshot_list *changed,
                                    struct generation *target, uint64_t *bytes,
                                    relive_error *error);
/* The log up to `end`, which is where a block ends. Adds what it has copied to `bytes`. */
relive_status rl_catch_up_log(struct store *store, uint64_t end, struct generation *target,
                              uint64_t *bytes, relive_error *error);

#endif
