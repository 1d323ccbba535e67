/* A pool of copies of one plain actor, behind one reference. Room: runtime.
 *
 * The reference is the router's, an actor whose children the copies are. A message for it is routed
 * by the call that sends it, straight into a copy's mailbox: so one sender's messages reach a copy
 * in order, and that copy's mailbox policy applies to the sender.
 *
 * A copy that restarts keeps its mail and its place. One that stops is not replaced, and its mail
 * becomes dead letters; the router stops when the last has. RELIVE_STOP_AFTER_MAIL lets each copy
 * finish its mail first; RELIVE_KILL fails the router at once. If the router restarts, so do its
 * copies. */
#ifndef RELIVE_ROUTER_H
#define RELIVE_ROUTER_H

#include <relive/actor.h>

RELIVE_BEGIN_DECLARATIONS

/* Which copy gets a message. */
typedef enum relive_routing {
    RELIVE_ROUND_ROBIN = 1,
    /* To every copy. The send succeeds if any copy takes it, and is a dead letter for each that
     * refuses. An ask has one answer: that of the first copy to take it, in the order of their
     * names. The others get it with no sender, and their replies go nowhere. */
    RELIVE_BROADCAST = 2,
    /* A key's messages go to one copy, for as long as that copy lives. The key is that of
     * relive_send_options, or else `key` below; a message with neither is RELIVE_INVALID. */
    RELIVE_CONSISTENT_HASH = 3,
    /* To the copy with the least mail, and rather to one that is idle. */
    RELIVE_SMALLEST_MAILBOX = 4,
} relive_routing;

/* For relive_spawn_router. Copied by the call that takes it. */
typedef struct relive_router {
    size_t size;
    relive_routing routing;
    uint32_t copies; /* from 1 to RELIVE_MAX_COPIES; they are named "0", "1" and so on */
    /* Over the copies; restarts without limit. Its decider has no context. */
    const relive_supervision *supervision;
    /* For RELIVE_CONSISTENT_HASH; optional. Returns `*size` bytes that last as long as the message,
     * or NULL for no key. It runs on the senders' threads, several at once, and must not wait. */
    const void *(*key)(const relive_message *message, size_t *size);
} relive_router;
#define RELIVE_ROUTER_INIT .size = sizeof(relive_router)

/* As relive_spawn. `props` are the copies'. The name in `options` is the router's, and the argument
 * is given to it and to each copy. Either all the copies start, or none does. */
RELIVE_API relive_status relive_spawn_router(relive_system *system, const relive_router *router,
                                             const relive_props *props,
                                             const relive_spawn_options *options, relive_ref *actor,
                                             relive_error *error);
/* The same, as relive_turn_spawn. */
RELIVE_API relive_status relive_turn_spawn_router(relive_turn *turn, const relive_router *router,
                                                  const relive_props *props,
                                                  const relive_spawn_options *options,
                                                  relive_ref *child);

RELIVE_END_DECLARATIONS
#endif
