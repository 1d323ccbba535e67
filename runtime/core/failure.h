/* A failure, from the turn that caused it to the last restart that it causes. */
#ifndef RELIVE_RUNTIME_CORE_FAILURE_H
#define RELIVE_RUNTIME_CORE_FAILURE_H

#include "runtime/core/turn.h"

struct failure {
    relive_failure seen;      /* by the user; fixed */
    struct envelope *message; /* a copy of what it failed on, or NULL; fixed */
    atomic_uint holders;

    /* While it is in a parent's reports, which it is for one parent at a time. */
    struct failure *next;
    relive_ref child;
    uint32_t report_number; /* among that child's */

    char texts[];
};

/* From a turn that has failed and not yet ended. NULL if memory runs out. */
struct failure *rl_failure_create(const relive_turn *turn);
struct failure *rl_failure_hold(struct failure *failure);
/* Takes NULL. */
void rl_failure_release(relive_system *system, struct failure *failure);

/* `subject` is the path of the actor that the decision is about. */
void rl_failure_log(relive_system *system, const relive_failure *failure, const char *subject,
                    const char *decision);
/* For a turn that has failed, and whose failure no supervisor will see. */
void rl_failure_log_turn(const relive_turn *turn, const char *decision);

#endif
