/* A router's table of copies, which senders use without the router's lock. */
#ifndef RELIVE_RUNTIME_ROUTERS_ROUTER_H
#define RELIVE_RUNTIME_ROUTERS_ROUTER_H

#include "runtime/core/core.h"

#include <relive/router.h>

struct copy {
    relive_ref ref;
    atomic_bool is_gone;
};

/* In the `durable` of the router's cell, which is set once, under the lock, before any copy runs.
 */
struct router {
    relive_system *system;
    relive_router settings; /* without the supervision */
    atomic_size_t holders;  /* the cell, and each sender who is routing */
    _Atomic uint64_t turn;  /* whose it is, before the remainder */
    _Atomic uint32_t alive;
    /* One for each copy, made beforehand so that a stop needs no memory. Under the cell's lock;
     * empty once the copies have been told. */
    struct envelope_queue stops;
    struct copy copies[];
};

void rl_router_release(struct router *router);

/* route.c */
const struct routing *rl_router_routing(void);
/* As rl_mailbox_offer, to one copy. RELIVE_STOPPED if that one has stopped. */
relive_status rl_router_offer(struct courier *courier, struct copy *copy, struct envelope *envelope,
                              relive_error *error);

/* broadcast.c: as rl_mailbox_offer. RELIVE_STOPPED, maybe with no text, if all have stopped. */
relive_status rl_router_broadcast(struct courier *courier, struct router *router,
                                  struct envelope *envelope, relive_error *error);

/* choice.c: the copy for this envelope; NULL if all have stopped. */
struct copy *rl_router_choose(struct router *router, const struct envelope *envelope,
                              uint16_t key_slot);

#endif
