/* Mailboxes and orders: all that reaches an actor, and the rule that then makes it ready to run. */
#ifndef RELIVE_RUNTIME_CORE_MAILBOX_H
#define RELIVE_RUNTIME_CORE_MAILBOX_H

#include "runtime/core/cell.h"
#include "runtime/core/courier.h"

/* Queues the envelope for `envelope->to`. Only with RELIVE_OK is it taken; else the mailbox is full
 * or closed, and the error says which, and why. */
relive_status rl_mailbox_offer(struct courier *courier, struct envelope *envelope,
                               relive_error *error);

/* Fails as an offer to a closed mailbox would. */
relive_status rl_mailbox_check_open(struct courier *courier, relive_ref actor, relive_error *error);

/* As an offer, however full the mailbox is. */
relive_status rl_mailbox_force(struct courier *courier, struct envelope *envelope,
                               relive_error *error);
/* The same again, with the cell locked and its mailbox open. */
void rl_mailbox_push_and_unlock(struct courier *courier, struct cell *cell,
                                struct envelope *envelope);

/* For an output that the writer may be the one to offer: see struct routing. */
void rl_mailbox_foresee(relive_system *system, struct envelope *envelope);

static inline bool rl_mailbox_post(struct courier *courier, struct envelope *envelope)
{
    return rl_mailbox_offer(courier, envelope, NULL) == RELIVE_OK;
}

/* With the cell's lock held. */
void rl_order_locked(struct courier *courier, struct cell *cell, enum order order);
/* Does nothing if the actor is gone. */
void rl_order_by_ref(struct courier *courier, relive_ref actor, enum order order);

/* With the cell's lock held: the envelope begins, or ceases, to count against the bound. */
void rl_mailbox_count_in(struct courier *courier, struct cell *cell,
                         const struct envelope *envelope);
void rl_mailbox_count_out(struct courier *courier, struct cell *cell,
                          const struct envelope *envelope);

/* The rest is for the actor's own turns. */

/* With the cell's lock held. */
struct envelope *rl_mailbox_pop_locked(struct courier *courier, struct cell *cell);
/* Also lets the senders that it holds go on, if it has drained enough. */
void rl_mailbox_unlock_after_taking(relive_system *system, struct cell *cell);
/* Moves the envelopes to the front of the mailbox, whatever its capacity. */
void rl_mailbox_put_back(struct courier *courier, struct cell *cell,
                         struct envelope_queue *envelopes);
/* Makes dead letters of the mail that counts against the capacity, and leaves the rest. */
void rl_mailbox_turn_away(struct courier *courier, struct cell *cell, const relive_error *why);
/* Takes nothing from here on, and makes dead letters of all that is left. */
void rl_mailbox_close(struct courier *courier, struct cell *cell);

#endif
