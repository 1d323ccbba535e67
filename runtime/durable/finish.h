/* What a durable turn does about an actor that is finished, or finishes. */
#ifndef RELIVE_RUNTIME_DURABLE_FINISH_H
#define RELIVE_RUNTIME_DURABLE_FINISH_H

#include <relive/turn.h>

/* Rejects the turn, unless it has been answered from the store or refused. */
void rl_finish_reject(relive_turn *turn);
/* For an item that was decided on before an earlier one of its batch finished the actor. */
void rl_finish_overrule(relive_turn *turn);
/* Once the events of a turn that called relive_finish are applied. */
void rl_finish_carry_out(relive_turn *turn);

#endif
