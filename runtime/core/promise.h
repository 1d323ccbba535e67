/* Deferred replies. A promise is a number in a table, so a stale one is harmless. */
#ifndef RELIVE_RUNTIME_CORE_PROMISE_H
#define RELIVE_RUNTIME_CORE_PROMISE_H

#include "runtime/core/cell.h"

struct promises {
    pthread_mutex_t lock;
    struct table table; /* by id */
    uint64_t last_id;
};

void rl_promises_init(struct promises *promises, const struct allocator *allocator);
void rl_promises_free(struct promises *promises);

/* The deferred message, whose `number` is the promise, leaves its turn and waits in the table. */
void rl_release_deferred(struct courier *courier, struct envelope *envelope);
/* For a promise whose turn did not end well, and so answers the message itself. */
void rl_promise_withdraw(relive_system *system, relive_promise promise);
/* Tells all who wait on the actor's promises that no answer will come. It is settled. */
void rl_promises_break(struct courier *courier, struct cell *cell);

/* Whether it has deferred replies. If so, it gets an ORDER_LOOK when it has none left. */
bool rl_promises_look_when_kept(relive_system *system, struct cell *cell);

#endif
