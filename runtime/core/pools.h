/* The dispatchers of a system. What a user declares as one is a pool here: one dispatcher that its
 * actors share, or as many of one thread each as it has had actors at once. */
#ifndef RELIVE_RUNTIME_CORE_POOLS_H
#define RELIVE_RUNTIME_CORE_POOLS_H

#include "runtime/core/dispatcher.h"

#include <relive/overload.h>

struct pool {
    char *name;
    relive_dispatcher settings; /* with the defaults filled in */
    struct dispatcher *shared;  /* NULL with a thread for each actor */

    /* Under the pools' lock. */
    struct dispatcher *first_spare;
    uint32_t started;
};

struct pools {
    struct pool *all; /* the default one first */
    size_t count;
    /* Where several are declared the guardians get one more, or a default one that is blocked would
     * hold up the restarts on all the others. Else NULL. */
    const char *for_guardians;
    pthread_mutex_t lock;
    unsigned next_shard;
    _Atomic(struct dispatcher *) newest; /* anyone may walk them from here, by `older` */
};

/* Whatever it returns, the three calls below may follow. */
relive_status rl_pools_open(relive_system *system, relive_error *error);
/* In this order. Between the first two, whoever else wakes workers must end. */
void rl_pools_await_idle(relive_system *system);
void rl_pools_stop(relive_system *system);
void rl_pools_free(relive_system *system);

/* NULL is the default one. */
relive_status rl_pool_find(relive_system *system, const char *name, struct pool **pool,
                           relive_error *error);
/* The dispatcher for a new actor, which starts a thread if it needs one. */
relive_status rl_pool_join(relive_system *system, struct pool *pool, struct dispatcher **dispatcher,
                           relive_error *error);
/* For a cell that has no more callbacks to run. It moves to the default dispatcher. */
void rl_pool_leave(relive_system *system, struct cell *cell);

/* Whether each worker was asleep, with nothing queued, when it was looked at. */
bool rl_pools_are_idle(relive_system *system);
uint64_t rl_pools_progress(const relive_system *system);
uint64_t rl_pools_count(const relive_system *system, enum count count);

#endif
