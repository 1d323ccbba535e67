/* The rule of what may be trimmed: the events up to the least of
 *
 *     the bounds, and the least age;
 *     the oldest kept good snapshot;
 *     what projections, and the actor itself, still need.
 *
 * A snapshot is good if it reads back whole, is not partial, and no event after it is deleted. With
 * the kind at hand, one of the good ones must also load. One that does not still holds events back:
 * the code that took it may return. Pending messages, timers and effects need no event, since the
 * agenda holds their bytes. */
#ifndef RELIVE_RECOVERY_TRIM_RULE_H
#define RELIVE_RECOVERY_TRIM_RULE_H

#include "recovery/state.h"
#include "recovery/trim/round.h"

#include <relive/retention.h>

struct trim_bounds {
    uint64_t to_seq;
    uint64_t most_events;
    int64_t before; /* by events' own times; INT64_MAX for no bound */
    uint64_t least_age_ms;
    uint64_t assumed_seq;  /* for a dry run: a good snapshot that would have been taken, or 0 */
    uint64_t assumed_need; /* what its state would have needed */
};

struct trim_verdict {
    relive_head head;
    uint64_t to_seq; /* `head.deleted_to` if nothing may go */
    relive_kept_for kept_for;
    bool has_more; /* only `most_events` holds more back */
    /* Of the event that age or a projection holds back. */
    uint64_t position;
    int64_t recorded;
    const char *projection; /* lives as long as the round */
    relive_error reason;    /* its status is RELIVE_OK, but for RELIVE_KEPT_TROUBLE */
};

/* The first event that the state still needs, or 0. */
static inline uint64_t rl_trim_first_needed(const struct model *model, const struct state *state)
{
    return model && model->kind.first_needed ? model->kind.first_needed(state->value) : 0;
}

/* Pins the snapshot that the verdict rests on. `model` may be NULL, and a NUL follows the name.
 * They fail only if they could not look. */
relive_status rl_trim_judge(struct trim_round *round, const struct model *model, struct slice name,
                            const struct trim_bounds *bounds, struct trim_verdict *verdict,
                            relive_error *error);
/* For a finished actor whose time is up. With RELIVE_KEPT_NOTHING, all of it may go. */
relive_status rl_trim_judge_finished(struct trim_round *round, struct slice name,
                                     struct trim_verdict *verdict, relive_error *error);

/* Puts a failure that is about one actor in its verdict. Any other is returned, with `cause`. */
relive_status rl_trim_note_trouble(struct trim_verdict *verdict, relive_status status,
                                   const relive_error *cause, relive_error *error);

#endif
