/* Reclaiming in place. A pass goes through the log from its start, up to where it ended when the
 * pass began. Each step replaces one stretch, and its entries in the index, in one transaction.
 *
 * Invariants:
 * 1. No run of the index has live entries on both sides of where the pass is.
 * 2. A pass ends at a position that the runs cover, so no tail in memory knows of what it replaces.
 * 3. A new range keeps the checksums at both ends of its stretch, and its share of the totals.
 * 4. The pass is part of the state, so the next owner goes on with it. */
#ifndef RELIVE_JOURNAL_LMDB_RECLAIM_H
#define RELIVE_JOURNAL_LMDB_RECLAIM_H

#include "journal/backend.h"

#include <pthread.h>

struct store;

struct reclaimer {
    /* Set once, with all the store's mutexes; NULL until the journal attends to the store. */
    const struct keeper *keeper;
    struct health *health;
    struct task *task;

    pthread_mutex_t mutex; /* for a step, and the rest */
    atomic_uint helpers;   /* who wait for it; the task gives way to them */
    bool has_stopped;      /* the store is closing */
    bool is_aside;         /* the store is being compacted */
    uint64_t damaged_in;   /* the store's count of installs when a pass met damage, or 0 */
    int64_t look_again_at; /* when time alone may have made a pass worth it */
    unsigned doublings;    /* of the wait for that */
};

enum progress {
    PROGRESS_NONE, /* there is nothing to do */
    PROGRESS_MADE,
    PROGRESS_PASS_ENDED,
    PROGRESS_STALLED, /* for lack of room or memory */
};

/* The table's `attend`. A store that is full reclaims what it can before this returns. */
relive_status rl_reclaimer_start(struct backend *backend, const struct keeper *keeper,
                                 struct health *health, relive_error *error);
/* Waits for a step that is running, and allows no more. The task is still to be stopped. */
void rl_reclaimer_halt(struct store *store);
/* With no mutex held. Waits for a step that is running. While it is aside, the log only grows. */
void rl_reclaimer_stand_aside(struct store *store, bool is_aside);
/* With the write mutex, after whatever may have made a pass due or changed the health. */
void rl_reclaimer_wake(struct store *store);
/* One step, on behalf of a write that lacks room. The commit mutex may be held, and no other. */
enum progress rl_reclaimer_help(struct store *store);

#endif
