/* What a parent does when a child fails. Room: runtime.
 *
 * An actor fails by returning a failure; a segfault ends the process, and recovery answers that.
 * The failed actor and its descendants handle no mail until the parent has decided. */
#ifndef RELIVE_SUPERVISION_H
#define RELIVE_SUPERVISION_H

#include <relive/system.h>

RELIVE_BEGIN_DECLARATIONS

/* Causes of your own are not negative. A failure that names none has 0. */
#define RELIVE_CAUSE_FATAL (-1)      /* for relive_fail: escalate by default */
#define RELIVE_CAUSE_KILLED (-2)     /* by RELIVE_KILL */
#define RELIVE_CAUSE_DEATH_PACT (-3) /* it did not handle a death notice */

/* How an actor failed. It is lent. */
struct relive_failure {
    int cause;
    bool starting;            /* in replay, pre_start, post_restart or `recovered` */
    relive_status status;     /* RELIVE_FAILED, or why replay refused, such as RELIVE_DAMAGED */
    relive_ref actor;         /* who failed first; after an escalation, not the child */
    const char *path;         /* of that actor */
    const char *message_type; /* NULL if it was not handling a message */
    const char *text;
};

/* What a parent decides. */
typedef enum relive_directive {
    RELIVE_ESCALATE = 0, /* the parent fails with the same failure; so does any unlisted value */
    RELIVE_RESUME = 1,   /* the child keeps its instance and takes its next message */
    RELIVE_RESTART = 2,  /* a new instance takes over the reference and the mailbox */
    RELIVE_STOP = 3,
} relive_directive;

/* Runs in the parent's own turn, with its context, so it needs no lock. A guardian's or a kind's
 * supervisor has no context. If it calls relive_fail, the parent fails. */
typedef relive_directive relive_decider_fn(relive_turn *turn, void *context, relive_ref child,
                                           const relive_failure *failure);

/* Escalates a fatal failure; stops after a failure to start, a kill or a death pact; else restarts.
 */
RELIVE_API relive_directive relive_default_directive(const relive_failure *failure);

/* How a parent treats its children. Copied by the call that takes it. */
struct relive_supervision {
    size_t size;
    relive_decider_fn *decider; /* relive_default_directive */
    bool all_for_one;           /* a restart or stop takes the child's siblings with it */

    /* The budget, which also counts the resume of a child that failed to start: a child that would
     * need more restarts than this is stopped. The window opens at a failure. Without one the
     * budget is for the child's life; a window alone allows one restart.
     */
    bool has_max_restarts; /* needed only for a budget of 0 */
    uint32_t max_restarts;
    uint64_t window_ms;

    /* The nth restart in a row waits min(max, min * 2^n), plus up to `jitter` percent of that. */
    uint32_t backoff_min_ms;   /* 0 restarts at once */
    uint32_t backoff_max_ms;   /* 30,000, or the minimum if that is more */
    uint32_t backoff_reset_ms; /* this long without a failure ends the row; the maximum */
    uint32_t backoff_jitter_percent;
};
#define RELIVE_SUPERVISION_INIT .size = sizeof(relive_supervision)

RELIVE_END_DECLARATIONS
#endif
