/* Staying small and responsive under more load than can be handled: what a full mailbox does, which
 * threads run an actor, and taking mail in batches. Room: runtime.
 *
 * Orders, timers, death notices and the answers to an actor's own asks are never refused. Whatever
 * a policy drops becomes a dead letter, and whoever asked gets RELIVE_OVERLOADED. */
#ifndef RELIVE_OVERLOAD_H
#define RELIVE_OVERLOAD_H

#include <relive/system.h>

RELIVE_BEGIN_DECLARATIONS

/* What becomes of a message that finds no room. */
typedef enum relive_when_full {
    /* The send returns RELIVE_OVERLOADED, with a `retry_after_ms`: about how long the mail that is
     * queued will take. */
    RELIVE_REFUSE = 0,
    /* The sender waits. relive_tell and relive_ask block, and are refused after `hold_timeout_ms`;
     * relive_send never blocks, so it is refused. An actor's message is taken all the same, and
     * that actor gets no more mail until there is room; its thread goes on with others. Where
     * holding cannot help, sends are refused at twice the bound: between actors that would wait for
     * each other, after 10,000 more from one that is held, and once 1,000 held senders have
     * stopped. */
    RELIVE_HOLD = 1,
    RELIVE_DROP_OLDEST = 2,
    RELIVE_DROP_NEWEST = 3, /* the send succeeds, and its own message is dropped */
    /* To `redirect_to`; refused if that actor does not take it. A durable actor's command that has
     * an id is refused too, since no other actor can tell whether it is a repeat. */
    RELIVE_REDIRECT = 4,
} relive_when_full;

/* For `mailbox_policy` in relive_props and relive_kind, beside `mailbox_capacity`. It is copied,
 * and the system keeps one copy of each distinct policy until it closes. */
struct relive_mailbox_policy {
    size_t size;
    relive_when_full when_full;
    uint32_t hold_timeout_ms;  /* for RELIVE_HOLD; 30,000 */
    relive_ref redirect_to;    /* for RELIVE_REDIRECT, but not in a kind... */
    const char *redirect_path; /* ...or whoever is at this path then, as for relive_find */

    size_t max_bytes;         /* of the payloads that are queued; 256 MiB */
    uint32_t time_to_live_ms; /* a message that has waited longer is dropped; 0 for ever */
    /* The bound follows the actor's measured pace, between one batch and `mailbox_capacity`, so
     * that a message waits about this long at most. 0 keeps it at the capacity. */
    uint32_t target_wait_ms;
};
#define RELIVE_MAILBOX_POLICY_INIT .size = sizeof(relive_mailbox_policy)

/* Threads of their own for the actors that name it, declared in relive_options, which copies it. A
 * dispatcher whose threads are all blocked holds up no other; to that end the guardians then have a
 * thread of their own, "relive.guardians". */
struct relive_dispatcher {
    size_t size;
    const char *name; /* not "default", which is the system's own */
    /* Each actor has a thread to itself, for every callback from its start to its stop, across
     * restarts. The thread then waits for another actor. */
    bool thread_per_actor;
    /* Shared by its actors; 1, and then all their callbacks run on that one thread. With
     * `thread_per_actor`, how many actors it can have at once; 256. */
    uint32_t threads;
    bool has_cpu; /* its threads are pinned to this processor */
    uint32_t cpu;
};
#define RELIVE_DISPATCHER_INIT .size = sizeof(relive_dispatcher)

/* One message of a batch, with a turn of its own to reply, reject, forward or persist on.
 *
 * A bulk handler gets the mail that is queued, in order, up to its `batch_size`; it never waits for
 * more. Timers, notices and answers come alone. It returns RELIVE_OK, or what relive_reject
 * or the like gave for its last item. If it returns anything else, or any turn fails, every item is
 * answered RELIVE_FAILED.
 *
 * A durable actor decides on the whole batch with the state before it. The events are then applied
 * in the order of the items, and are committed together or not at all; answers and sends leave in
 * that order too, once all is on disk. A command that repeats an id is answered from the store, and
 * is not among the items. */
struct relive_item {
    relive_turn *turn;
    const relive_message *message;
};

/* After a call on the turn gave RELIVE_OVERLOADED: when it is worth trying again. Else 0. */
RELIVE_API uint32_t relive_turn_retry_after_ms(const relive_turn *turn);

RELIVE_END_DECLARATIONS
#endif
