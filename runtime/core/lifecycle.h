/* An actor's own side of its life: starting, failing, restarting and stopping. All of it runs in
 * the actor's own turns, on `turn->cell`. */
#ifndef RELIVE_RUNTIME_CORE_LIFECYCLE_H
#define RELIVE_RUNTIME_CORE_LIFECYCLE_H

#include "runtime/core/class.h"
#include "runtime/core/failure.h"

/* Moves to the phase that the orders call for. It takes the cause of an ORDER_RESTART. */
void rl_lifecycle_obey(relive_turn *turn, unsigned orders, struct failure *cause);
/* Does the next piece of work of any phase but PHASE_RUNNING. */
enum pace rl_lifecycle_advance(relive_turn *turn);

/* Ends the turn, with the rest of its batch; if one has failed, so has the actor. */
void rl_lifecycle_end_turn(relive_turn *turn);
/* The actor fails with a child's failure, which it takes. */
void rl_lifecycle_fail_with(relive_turn *turn, struct failure *failure);
/* The instance stays, and its state is loaded again. */
void rl_lifecycle_reload(relive_turn *turn);

/* For struct sleep_hooks. The first ends the instance of a running actor that is settled and has no
 * children. From there the second starts a new one, and the third, once the mailbox is closed and
 * the name is free, lets the cell go. */
void rl_lifecycle_fall_asleep(relive_turn *turn);
void rl_lifecycle_wake(relive_turn *turn);
void rl_lifecycle_fade(relive_turn *turn);
/* For one that is moving, and has no mail: it stops, unless it still owes answers. */
enum pace rl_lifecycle_move_out(relive_turn *turn);
/* Ends its timers, watches and promises. It is settled. */
void rl_lifecycle_free_extras(relive_turn *turn);

#endif
