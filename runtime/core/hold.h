/* Senders that wait for room in a mailbox. A thread blocks; an actor only gets no more mail, and
 * still obeys orders and supervises. None of these is called with a lock held. */
#ifndef RELIVE_RUNTIME_CORE_HOLD_H
#define RELIVE_RUNTIME_CORE_HOLD_H

#include "runtime/core/cell.h"
#include "runtime/core/courier.h"

/* Its lock comes before any cell's. */
struct holds {
    pthread_mutex_t lock;
    struct table by_receiver; /* the first hold of each */
    struct table by_sender;   /* every hold on an actor */
    uint64_t searches;
};

void rl_holds_init(struct holds *holds, const struct allocator *allocator);
void rl_holds_free(struct holds *holds);

/* Holds the sender until the receiver has drained, unless it has by now. False if it cannot be
 * held: the receiver waits for it in turn, holding has not stopped the flow, or memory has run out.
 */
bool rl_hold_actor(const struct courier *courier, relive_ref sender, relive_ref receiver);
/* Returns when the receiver has drained or stopped, or at the deadline. */
void rl_hold_thread(relive_system *system, relive_ref receiver, int64_t deadline);
/* By the receiver, which has cleared its `has_held_senders`. */
void rl_holds_release(relive_system *system, relive_ref receiver);

#endif
