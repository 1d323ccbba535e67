/* What an actor does with its next messages: its stack of behaviours, and its stash. */
#ifndef RELIVE_RUNTIME_CORE_BEHAVIOUR_H
#define RELIVE_RUNTIME_CORE_BEHAVIOUR_H

#include "runtime/core/class.h"

static inline relive_receive_fn *rl_behaviour(const struct cell *cell)
{
    const struct extras *extras = cell->extras;
    return extras && extras->behaviour_count ? extras->behaviours[extras->behaviour_count - 1]
                                             : cell->actor_class->receive;
}

/* Puts what was unstashed at the front of the mailbox. For an actor that has `extras`. */
void rl_unstash(relive_turn *turn);
void rl_stash_turn_away(relive_turn *turn, relive_status reason, const char *why);
/* When an instance ends: the first behaviour is back, and the stash is in the mailbox again. */
void rl_behaviour_reset(relive_turn *turn);

#endif
