/* Applying the events after a point, none left out. */
#ifndef RELIVE_RECOVERY_TAIL_H
#define RELIVE_RECOVERY_TAIL_H

#include "recovery/origin.h"

/* A cursor over the events after `progress`, up to `last_seq`. */
relive_status rl_tail_open(const struct goal *goal, relive_head head,
                           const struct progress *progress, uint64_t last_seq,
                           relive_cursor **cursor, relive_error *error);

/* Lends event `seq`, which must be the cursor's next: anything else is RELIVE_DAMAGED. But it
 * passes over events whose loss is accepted, and gives RELIVE_END if no other is left. */
relive_status rl_tail_next(relive_cursor *cursor, uint64_t seq, const relive_event **event,
                           relive_error *error);

/* RELIVE_INCOMPATIBLE, RELIVE_FAILED or RELIVE_NO_MEMORY, naming the event's number and type.
 * Without a model it only moves on. */
relive_status rl_tail_apply(const struct model *model, struct progress *progress,
                            const relive_event *event, relive_error *error);

#endif
