/* Where a recovery starts: from which snapshot, from the first event, or not at all. */
#ifndef RELIVE_RECOVERY_ORIGIN_H
#define RELIVE_RECOVERY_ORIGIN_H

#include "recovery/state.h"
#include "snapshot/stored.h"

#include <relive/recovery.h>

/* What is to be recovered. */
struct goal {
    relive_journal *journal;
    const struct model *model; /* NULL to see only whether the bytes are there */
    struct slice name;         /* a NUL follows it */
    relive_replay_options options;
};

/* A state, and the place in the history that it stands for. */
struct progress {
    struct state state; /* it has no value without a model */
    uint64_t seq;
    uint64_t position; /* every later event lies after this */
};

struct origin {
    relive_head head;
    uint64_t last_seq; /* where the replay ends at the latest */
    struct progress progress;
    bool warns;
    unsigned passed_over; /* snapshots that would have served, had they been usable */
    relive_error reason;  /* for the newest of those */
};

/* The state is the caller's. An error does not name the actor. */
relive_status rl_origin_find(const struct goal *goal, struct origin *origin, relive_error *error);

/* Makes a state from one snapshot. RELIVE_DAMAGED, RELIVE_INCOMPATIBLE or RELIVE_NEWER_FORMAT if it
 * must be passed over, RELIVE_NOT_FOUND if it has gone, and RELIVE_END if it may cover events past
 * the goal's time. */
relive_status rl_origin_load(const struct goal *goal, const struct snapshot_entry *listed,
                             struct progress *progress, relive_error *error);

#endif
