/* What a stage's collector and performers share. It outlasts their restarts.
 *
 * 1. A message counts against the collector's bound until it is in a performer's hands.
 * 2. Each performer has one token, a chore that makes it try for a batch. The token is in its
 *    mailbox or its hands, or else among the idle. So a performer pulls only when the core would
 *    give it mail: not while it is held, has failed, or sits out a backoff.
 * 3. Only the collector wakes the idle. A performer that leaves it something to do orders it to
 *    look.
 * 4. A running collector always has an alarm set or a look due, which is how a shutdown finds it.
 */
#ifndef RELIVE_RUNTIME_STAGES_STAGE_H
#define RELIVE_RUNTIME_STAGES_STAGE_H

#include "runtime/core/class.h"
#include "runtime/stages/backlog.h"

struct stage {
    /* Fixed. */
    const struct actor_class *performer_class;
    uint32_t performers;
    uint32_t max_attempts;
    int64_t max_age_ns;
    relive_describe_fn *describe;
    size_t argument_size;

    /* Under the collector's lock. */
    struct backlog backlog;
    struct envelope_queue idle; /* tokens */
    uint32_t living;            /* performers */
    uint32_t batches_out;
    bool was_full;     /* for some message, since the last batch was taken */
    bool is_finishing; /* a stop or a kill waits at the front of the mailbox for the queue to empty
                        */

    /* The collector's own. */
    int64_t alarm_at;
    bool has_given_up;
};

static inline struct stage *rl_stage_of(const struct cell *collector)
{
    return collector->durable;
}

extern const struct stage_hooks rl_collector_hooks;
extern const struct stage_hooks rl_performer_hooks;
ending_fn rl_collector_ending;
ending_fn rl_performer_ending;

/* The collector's pre_start. */
relive_hook_fn rl_collector_start;
/* In that turn: spawns the performer with this number. */
relive_status rl_performer_spawn(relive_turn *turn, uint32_t number);

/* The rest needs the collector's lock. */

/* Whether batches are not to wait for their age, because the stage or the system is to stop. */
bool rl_stage_is_draining_locked(relive_system *system, const struct stage *stage);
/* Whether a performer would get a batch now. */
bool rl_stage_is_due_locked(relive_system *system, const struct cell *collector, int64_t now);
/* Takes out the oldest message, which exists. */
struct envelope *rl_stage_take_oldest_locked(struct courier *courier, struct cell *collector);

#endif
