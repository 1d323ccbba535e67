/* One actor's timers: its user's, its receive timeout, those of its asks, and its own. All of it
 * runs in the actor's own turns. */
#ifndef RELIVE_RUNTIME_CORE_TIMERS_H
#define RELIVE_RUNTIME_CORE_TIMERS_H

#include "runtime/core/cell.h"

/* Starts the wait for an answer, and notes it in `asking`. */
relive_status rl_timers_add_ask(relive_turn *turn, struct asking *asking, uint32_t timeout_ms);
/* Ends that wait. False if it had ended already: the answer is late. */
bool rl_timers_end_ask(relive_system *system, struct cell *cell, uint64_t timer_id);

/* An ENVELOPE_CHORE comes after the delay. False if memory runs out. */
bool rl_timers_add_chore(relive_turn *turn, uint64_t delay_ms);
/* An ORDER_LOOK comes at the deadline, in place of any earlier one. False if memory runs out. */
bool rl_timers_set_alarm(relive_turn *turn, int64_t deadline);

/* What to handle for an ENVELOPE_TIMER that came out of the mailbox, or NULL. Takes the envelope.
 */
struct envelope *rl_timers_take(relive_system *system, struct cell *cell, struct envelope *fired);

/* At a restart, the waits for answers go on. */
void rl_timers_cancel(relive_system *system, struct cell *cell, bool keep_asks);

/* Whether it has any but chores and its alarm. */
bool rl_timers_has_users(const struct cell *cell);

#endif
