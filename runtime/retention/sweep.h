/* One sweep: the expiries that are due, and what is done about each. The sweeper calls these in
 * order, and does the waiting between them. */
#ifndef RELIVE_RUNTIME_RETENTION_SWEEP_H
#define RELIVE_RUNTIME_RETENTION_SWEEP_H

#include "recovery/trim/round.h"
#include "runtime/durable/durables.h"
#include "runtime/durable/expiry.h"

struct sweep_job {
    struct agenda_key key;
    struct expiry expiry;
    const struct durable_kind *kind; /* NULL if the entry is malformed, or none of this system's */
};

struct sweep {
    struct durables *durables;
    struct trim_round round;
    struct draft changes; /* to the agenda, once the deletions are on disk */
    size_t next_queue;    /* of all kinds' queues; it moves on, so that none is starved */
    int64_t next_due;     /* of those that were not due, on the wall clock; or INT64_MAX */
    shard_set shards;     /* of the jobs */
    size_t count;
    struct sweep_job jobs[ROUND_ACTORS];
};

/* Begins the round, and reads what is due. Whatever it returns, the sweep is to be ended. */
relive_status rl_sweep_gather(struct sweep *sweep, relive_error *error);
/* Once the snapshots that the expiries speak of are stored: fills the round and the changes. */
relive_status rl_sweep_judge(struct sweep *sweep, relive_error *error);
void rl_sweep_end(struct sweep *sweep);

#endif
