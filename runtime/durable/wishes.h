/* For the calls by which a durable turn stores more than events. */
#ifndef RELIVE_RUNTIME_DURABLE_WISHES_H
#define RELIVE_RUNTIME_DURABLE_WISHES_H

#include "runtime/core/turn.h"

/* RELIVE_MISUSE, which breaks a live turn, outside a durable actor's `decide` and `then`. */
relive_status rl_durable_check_storing(relive_turn *turn, const char *call);
/* Sees to it that the type's schema is stored. Takes NULL. Errors go in the turn's. */
relive_status rl_durable_note_type(relive_turn *turn, const ProtobufCMessageDescriptor *descriptor);
/* Checks the payload, and sees to it that its schema is stored. Errors go in the turn's. */
relive_status rl_durable_check_payload(relive_turn *turn, struct payload *payload,
                                       const ProtobufCMessage *given);
/* Ends the turn for the cause in its error: a wish could not be recorded. Returns the status. */
relive_status rl_durable_give_up(relive_turn *turn, relive_status status);

/* An output that stands or falls with the turn's draft, and leaves before the others. Its release
 * gets a courier with the turn's status and position, or with RELIVE_NOT_STORED if the turn rejects
 * or fails. */
static inline void rl_durable_pledge(relive_turn *turn, struct envelope *envelope,
                                     release_fn *release)
{
    envelope->release = release;
    rl_queue_push(&turn->wishes.pledges, envelope);
}

/* Clears the draft, and lets its pledges fall. */
void rl_durable_discard_draft(relive_turn *turn);

#endif
