/* Pins: the snapshots that trims under way rest on, and that nothing may remove or replace.
 *
 * A trim pins a snapshot before it reads it, and lets go when its deletion has completed. From then
 * on the deletion speaks for the snapshot, to all who judge afterwards. Whoever judged before, and
 * has yet to act on it, is a watcher: pins linger until there is none. */
#ifndef RELIVE_JOURNAL_PINS_H
#define RELIVE_JOURNAL_PINS_H

#include "base/table.h"
#include "journal/backend.h"

#include <pthread.h>

/* One trim's. */
struct pin_set;

struct pins {
    pthread_mutex_t lock; /* also held while snapshots are changed, so that no pin comes between */
    struct pin_set *sets;
    unsigned watchers;
    unsigned holds;
};

/* `set` starts as NULL. False if memory runs out. */
bool rl_pin(relive_journal *journal, struct pin_set **set, struct slice name, uint64_t seq);
/* Sets it to NULL. */
void rl_unpin(relive_journal *journal, struct pin_set **set);

void rl_pins_watch(relive_journal *journal);
void rl_pins_unwatch(relive_journal *journal);

/* No trim submits a deletion while there is a hold. Whoever stores an offset that needs more events
 * than before has one until that is on disk, where trims can see it. */
void rl_trims_hold(relive_journal *journal);
void rl_trims_release(relive_journal *journal);
/* False if there is a hold. Else none begins until rl_trims_leave. */
bool rl_trims_enter(relive_journal *journal);
void rl_trims_leave(relive_journal *journal);

/* Whether its shard has come back since its mark. Its holder in between may have erased the actor,
 * or trimmed under this snapshot. */
bool rl_snapshot_change_is_stale(const struct backend *backend,
                                 const struct snapshot_change *change);

/* The back end's `change_snapshots`, without the changes to pinned ones, or to those of shards that
 * this node has given up or that have been away. Those are moved to the end of the array, and
 * `made` gets the count of the others. */
relive_status rl_change_unpinned(relive_journal *journal, struct snapshot_change *changes,
                                 size_t count, size_t *made, relive_error *error);

#endif
