/* Stages: a collector that keeps a bounded queue, and performers that take batches from it, behind
 * one reference. Room: runtime.
 *
 * The reference is the collector's, and is used like any actor's. The queue is its mailbox: it
 * outlasts a restart, and a stop makes dead letters of it. The performers are its children. When
 * the last of them has stopped, it fails with RELIVE_CAUSE_DEATH_PACT, and by default is stopped.
 */
#ifndef RELIVE_STAGE_H
#define RELIVE_STAGE_H

#include <relive/actor.h>

RELIVE_BEGIN_DECLARATIONS

/* Where a request goes in the queue. The key and the group are bytes, up to RELIVE_MAX_NAME_BYTES
 * each. They are copied once the callback has returned, so they may point into the message or into
 * `room`, but not into its stack. */
typedef struct relive_traits {
    /* Requests of one type and group with the same key are twins: a performer sees only the oldest,
     * and each gets that one's reply or rejection, or is forwarded where it is. A request merges
     * only with one that was never handed out, so no answer is older than its question. NULL merges
     * with none. */
    const void *key;
    size_t key_size;
    const void *group; /* a batch holds one group; NULL is the same as an empty one */
    size_t group_size;
    int64_t priority; /* the highest first, then the oldest; twins share their highest */
    char room[256];
} relive_traits;

/* Runs in the collector, once for each message. `argument` is that of relive_spawn_options. All but
 * the `room` of `traits` is zero at first. Any status but RELIVE_OK makes a dead letter, with
 * RELIVE_NO_MEMORY if it was that, and else with RELIVE_INVALID. */
typedef relive_status relive_describe_fn(void *argument, const relive_message *message,
                                         relive_traits *traits);

/* For relive_spawn_stage. Copied by the call that takes it. */
typedef struct relive_stage {
    size_t size;
    /* Plain props with `receive_bulk`, and without mailbox settings. Their `batch_size` is the
     * stage's, and their `stage` names it in the metrics. An item can be answered, rejected or
     * forwarded, but not deferred or stashed. */
    const relive_props *performer;
    uint32_t performers;          /* 1; at most RELIVE_MAX_PERFORMERS */
    relive_describe_fn *describe; /* without one, nothing merges, and the oldest goes first */
    /* A batch that is not full waits for more until its oldest request is this old, unless the
     * queue is full or is being drained. With 0, an idle performer takes what there is. */
    uint32_t max_age_ms;
    /* How often a batch is handed out before its askers get RELIVE_FAILED; 3. The replies and
     * forwards of an attempt that fails never leave; what else it did stays done. */
    uint32_t max_attempts;
    const relive_supervision *supervision; /* over the performers; restarts without limit */

    /* Of all the messages that wait, twins too. Those in a performer's hands do not count. */
    uint32_t mailbox_capacity;                   /* 10,000 */
    const relive_mailbox_policy *mailbox_policy; /* refuses when it is full */
    const char *collector_dispatcher;            /* "default" */
} relive_stage;
#define RELIVE_STAGE_INIT .size = sizeof(relive_stage)

/* As relive_spawn and relive_turn_spawn. The performers get the argument too, and with a size, each
 * a copy of its own. They are named "performer-1" and so on. */
RELIVE_API relive_status relive_spawn_stage(relive_system *system, const relive_stage *stage,
                                            const relive_spawn_options *options, relive_ref *actor,
                                            relive_error *error);
RELIVE_API relive_status relive_turn_spawn_stage(relive_turn *turn, const relive_stage *stage,
                                                 const relive_spawn_options *options,
                                                 relive_ref *child);

RELIVE_END_DECLARATIONS
#endif
