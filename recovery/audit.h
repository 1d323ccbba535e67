/* Checking, with the kind's code, that an actor's snapshots agree with its events. */
#ifndef RELIVE_RECOVERY_AUDIT_H
#define RELIVE_RECOVERY_AUDIT_H

#include "recovery/origin.h"

/* Reads the history once. Each snapshot that this code can load is compared with the replayed state
 * at its own number, and again after the events up to the next snapshot or the end. Where events
 * are deleted or damaged, the oldest usable snapshot after them stands in for them.
 *
 * Problems go to `each`, but not those that stop the actor's recovery or are damage, which other
 * checks find. It fails only if it could not look. */
relive_status rl_audit_actor(const struct goal *goal, relive_problem_fn *each, void *context,
                             relive_error *error);

/* Such a failure ends a check, where any other is one of its findings. */
static inline bool rl_is_about_the_machine(relive_status status)
{
    return status == RELIVE_NO_MEMORY || status == RELIVE_IO;
}

#endif
