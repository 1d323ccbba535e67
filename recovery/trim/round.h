/* A round of trims: many actors are judged against one view of the projections, and their deletions
 * share a commit. It begins, takes deletions, is submitted, lands, is concluded and ends. */
#ifndef RELIVE_RECOVERY_TRIM_ROUND_H
#define RELIVE_RECOVERY_TRIM_ROUND_H

#include "journal/pins.h"
#include "journal/tenure.h"
#include "journal/writer.h"
#include "recovery/offsets.h"

enum {
    ROUND_ACTORS = 1024
};

/* In place of a number: all events and snapshots of a finished actor. */
#define TRIM_ALL UINT64_MAX

struct trim_round {
    relive_journal *journal;
    bool is_dry;
    int64_t now;
    uint64_t failures;    /* the writer's count before anything was read */
    struct tenure tenure; /* only actors of its shards may be judged */
    struct offsets offsets;
    struct pin_set *pins;
    struct snapshot_list snapshots; /* scratch */
    struct arena arena;             /* lasts until the round ends */

    struct submission guard; /* on a shared store */
    struct round_deletion *first;
    struct round_deletion **end;
    atomic_size_t outstanding;
    void (*landed)(struct trim_round *round);
    relive_error failure; /* of the first deletion that failed */
};

/* It keeps those of the shards that are open here. Whatever it returns, the round is to be ended,
 * and must not move until then. */
relive_status rl_round_begin(struct trim_round *round, relive_journal *journal, shard_set shards,
                             bool is_dry, relive_error *error);
/* Borrows the name, which a NUL follows. */
relive_status rl_round_delete(struct trim_round *round, struct slice name, uint64_t to_seq,
                              relive_error *error);
/* With RELIVE_OK, `landed` is called once all have completed: here, or as one of the writer's
 * completions. RELIVE_CONFLICT if a projection is being started or reset, or was since the round
 * began and needs more of one of the actors. */
relive_status rl_round_submit(struct trim_round *round, void (*landed)(struct trim_round *round),
                              relive_error *error);
/* Tells how the deletions went, and removes the snapshots of the actors that are gone.
 * RELIVE_CONFLICT if the deletions are on disk, but another round has one of those pinned. */
relive_status rl_round_conclude(struct trim_round *round, relive_error *error);
/* Not between submitting and landing. */
void rl_round_end(struct trim_round *round);

#endif
