/* A projection that another node runs, as its stored offset shows it. */
#ifndef RELIVE_RUNTIME_PROJECTIONS_ELSEWHERE_H
#define RELIVE_RUNTIME_PROJECTIONS_ELSEWHERE_H

#include "runtime/projections/follower.h"

/* What a waiter needs to know of the plan, which may be freed while it waits. */
struct awaited_projection {
    const char *name;
    uint32_t version;
    bool feeds_actors;
    uint64_t position;
};

/* Waits on the caller's thread until the store shows the position as handled. RELIVE_OWNED as soon
 * as the projection's shard is open on this node. */
relive_status rl_elsewhere_await(struct durables *durables,
                                 const struct awaited_projection *awaited, int64_t deadline,
                                 relive_error *error);

/* For the follower's step: shows the stored offset in the metrics, if it can be read. */
void rl_elsewhere_show(struct follower *follower);

#endif
