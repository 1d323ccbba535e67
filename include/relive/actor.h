/* Making and finding actors, and what they do among themselves. Room: runtime.
 *
 * A call that takes a turn belongs inside that actor's callback. It returns why it could not do its
 * work, and relive_turn_error has the words; the turn goes on unless the callback returns that
 * status. A plain actor's sends, spawns and stops happen at once. A durable actor's wait until its
 * events are on disk, and never happen if its turn fails or is not stored. */
#ifndef RELIVE_ACTOR_H
#define RELIVE_ACTOR_H

#include <relive/overload.h>
#include <relive/send.h>
#include <relive/supervision.h>

RELIVE_BEGIN_DECLARATIONS

/* ---- Spawning ---- */

/* Handles one of a plain actor's messages. See <relive/turn.h> for the ways to end. */
typedef relive_status relive_receive_fn(relive_turn *turn, void *state,
                                        const relive_message *message);

/* How to make an actor, and make it again at each restart. Copied by the call that takes it. One
 * actor's callbacks never run at the same time. */
typedef struct relive_props {
    size_t size;
    /* Either a durable actor, of a kind in relive_options that has `spawned` set... */
    const relive_kind *kind;

    /* ...or a plain one. */
    relive_receive_fn *receive;
    /* In place of `receive`, for up to `batch_size` messages at once: see relive_item. */
    relive_status (*receive_bulk)(void *state, const relive_item *items, size_t count);
    size_t state_size;            /* each instance starts with this many bytes, zeroed */
    void (*release)(void *state); /* at every instance's end, even if it failed to start */

    relive_hook_fn *pre_start;
    relive_hook_fn *post_stop;             /* once the children have stopped */
    relive_pre_restart_fn *pre_restart;    /* by default stops the children and calls post_stop */
    relive_post_restart_fn *post_restart;  /* by default calls pre_start */
    const relive_supervision *supervision; /* over its children; restarts without limit */

    uint32_t batch_size;                         /* for `receive_bulk`; 256 */
    uint32_t mailbox_capacity;                   /* messages; 10,000 */
    uint32_t stash_capacity;                     /* messages; 1,000 */
    const relive_mailbox_policy *mailbox_policy; /* refuses when it is full */
    const char *dispatcher;                      /* one that relive_options declares; "default" */
    const char *stage; /* what the metrics call the actors of these props; optional */
} relive_props;
#define RELIVE_PROPS_INIT .size = sizeof(relive_props)

/* What differs between the actors of one set of props. */
typedef struct relive_spawn_options {
    size_t size;
    /* Unique among its siblings, else RELIVE_EXISTS; no slash, and no $ at the start. Without one
     * it gets a name such as "$12". A durable actor's is "kind/id", and unique in the system. */
    const char *name;
    /* What relive_argument gives to every instance: this pointer, or with a size, a copy. */
    void *argument;
    size_t argument_size;
} relive_spawn_options;
#define RELIVE_SPAWN_OPTIONS_INIT .size = sizeof(relive_spawn_options)

/* A child of the guardian, "/user". It takes mail at once, and starts on a library thread: a plain
 * one even if it is stopped first. `actor` may be NULL. */
RELIVE_API relive_status relive_spawn(relive_system *system, const relive_props *props,
                                      const relive_spawn_options *options, relive_ref *actor,
                                      relive_error *error);
/* A child of this actor. */
RELIVE_API relive_status relive_turn_spawn(relive_turn *turn, const relive_props *props,
                                           const relive_spawn_options *options, relive_ref *child);

/* As relive_stop, without waiting. An actor may stop itself. */
RELIVE_API relive_status relive_turn_stop(relive_turn *turn, relive_address actor,
                                          relive_stop_mode mode);
/* In pre_restart it also unwatches them, so that the new instance hears nothing of them. */
RELIVE_API relive_status relive_stop_children(relive_turn *turn);

/* ---- Who is who ---- */

/* The live actor at a path such as "/user/shop/cart-7" or "/durable/account/25", or
 * RELIVE_NOT_FOUND. It wakes nobody. */
RELIVE_API relive_status relive_find(relive_system *system, const char *path, relive_ref *actor,
                                     relive_error *error);
/* The same, also for a path relative to this actor, such as "cart-7" or "../till". */
RELIVE_API relive_status relive_turn_find(relive_turn *turn, const char *path, relive_ref *actor);

/* This actor, its parent, the sender of its message, its path, and its spawn `argument`. */
RELIVE_API relive_ref relive_self(const relive_turn *turn);
RELIVE_API relive_ref relive_parent(const relive_turn *turn);
RELIVE_API relive_ref relive_sender(const relive_turn *turn); /* zero if there is none */
RELIVE_API const char *relive_path(const relive_turn *turn);  /* lent with the turn */
RELIVE_API void *relive_argument(const relive_turn *turn);

/* ---- Messages ---- */

/* Sends, and wants no answer. A reply comes to this actor as a message. */
RELIVE_API relive_status relive_turn_tell(relive_turn *turn, relive_address to,
                                          const ProtobufCMessage *message,
                                          const relive_send_options *options);

/* Asks without waiting. After RELIVE_OK exactly one RELIVE_ANSWER with this tag comes to the actor,
 * across restarts too; if the time runs out first, its status is RELIVE_UNKNOWN. */
RELIVE_API relive_status relive_turn_ask(relive_turn *turn, relive_address to,
                                         const ProtobufCMessage *message,
                                         const relive_send_options *options, uint64_t tag);

/* When the turn ends well, passes the message on with its sender, its id and whoever waits for its
 * answer. What the turn sends after this call keeps its place behind it, so a refusal of either is
 * a dead letter. A durable turn cannot both persist and forward a command that has an id. */
RELIVE_API relive_status relive_forward(relive_turn *turn, relive_address to);
/* The same, with `message` in place of its payload: how a stage hands its result to the next. */
RELIVE_API relive_status relive_forward_as(relive_turn *turn, relive_address to,
                                           const ProtobufCMessage *message);

/* The right to answer one message later. A plain value; a second use is RELIVE_NOT_FOUND. */
typedef struct relive_promise {
    uint64_t id;
} relive_promise;

/* Leaves the message unanswered when the turn ends well. If the actor restarts or stops before the
 * promise is kept, the asker gets RELIVE_UNKNOWN. A durable actor cannot defer a command that has
 * an id, because that answer is stored with the turn. */
RELIVE_API relive_status relive_defer(relive_turn *turn, relive_promise *promise);
/* Answers with `reply`, which may be NULL; or, if `rejection` is not NULL, rejects with that text.
 * The first is for any thread of the host, the second for any actor. */
RELIVE_API relive_status relive_fulfil(relive_system *system, relive_promise promise,
                                       const ProtobufCMessage *reply, const char *rejection,
                                       relive_error *error);
RELIVE_API relive_status relive_turn_fulfil(relive_turn *turn, relive_promise promise,
                                            const ProtobufCMessage *reply, const char *rejection);

/* ---- Behaviour ---- */

/* For plain actors, from the next message on. A restart brings back the props' `receive`, which
 * lies under the stack. The first replaces the top of the stack, the second adds to it. */
RELIVE_API relive_status relive_become(relive_turn *turn, relive_receive_fn *receive);
RELIVE_API relive_status relive_become_on_top(relive_turn *turn, relive_receive_fn *receive);
RELIVE_API relive_status relive_unbecome(relive_turn *turn);

/* Puts the message aside, unanswered. With a full stash it is RELIVE_OVERLOADED: the sender is told
 * so, and the actor carries on. A restart unstashes; a stop makes dead letters. */
RELIVE_API relive_status relive_stash(relive_turn *turn);
/* Puts what is stashed back at the front of the mailbox, oldest first; after relive_stash in the
 * same turn, that message too. */
RELIVE_API relive_status relive_unstash_all(relive_turn *turn);

/* ---- Transient timers ----
 *
 * They live in memory, and a restart or stop cancels them. Durable timers, whose keys are apart
 * from these, are in <relive/schedule.h>. */

/* Sends the message to this actor after the delay, and then every `period_ms` unless that is 0. At
 * most one of its messages is queued at a time. It replaces a timer with the same key. */
RELIVE_API relive_status relive_set_transient_timer(relive_turn *turn, const char *key,
                                                    const ProtobufCMessage *message,
                                                    uint64_t delay_ms, uint64_t period_ms);
/* Its message never arrives, even if it is queued. An unknown key is no error. */
RELIVE_API relive_status relive_cancel_transient_timer(relive_turn *turn, const char *key);
/* RELIVE_RECEIVE_TIMEOUT comes each time the actor has had no message for this long; 0 ends that.
 */
RELIVE_API relive_status relive_set_receive_timeout(relive_turn *turn, uint64_t timeout_ms);

/* ---- Death watch ---- */

/* One notice comes when the actor has stopped, or at once if it had. Restarts and sleep make
 * none. The notice is `message`, or with NULL a RELIVE_TERMINATED, which fails the watcher if it is
 * not handled. Watching the same actor again replaces the watch. */
RELIVE_API relive_status relive_watch(relive_turn *turn, relive_ref actor,
                                      const ProtobufCMessage *message);
/* The same for a durable actor that may be asleep. It is woken at once, even if the turn is not
 * stored. `actor`, which may be NULL, gets a reference that stays good while it is watched. */
RELIVE_API relive_status relive_watch_name(relive_turn *turn, const char *name,
                                           const ProtobufCMessage *message, relive_ref *actor);
/* The notice never arrives, even if it is queued. */
RELIVE_API relive_status relive_unwatch(relive_turn *turn, relive_ref actor);

/* ---- Dead letters ---- */

/* A message that was never handled. */
typedef struct relive_dead_letter {
    relive_ref to; /* zero if it was sent to a name that had no live actor */
    relive_ref sender;
    relive_status reason; /* such as RELIVE_STOPPED, or RELIVE_INVALID for an unhandled message */
    const char *text;
    const relive_message *message;
} relive_dead_letter;

/* The actor gets a RELIVE_DEAD_LETTER for each one, while its mailbox has room, until it stops. */
RELIVE_API relive_status relive_subscribe_dead_letters(relive_system *system, relive_ref actor,
                                                       relive_error *error);
/* Ends that. */
RELIVE_API relive_status relive_unsubscribe_dead_letters(relive_system *system, relive_ref actor,
                                                         relive_error *error);

/* ---- The library's own messages ---- */

/* Their types, for relive_message_is. They have no data: the calls below give what they hold. */
#define RELIVE_ANSWER "relive.Answer"
#define RELIVE_TERMINATED "relive.Terminated"
#define RELIVE_DEAD_LETTER "relive.DeadLetter"
#define RELIVE_RECEIVE_TIMEOUT "relive.ReceiveTimeout"

/* Each is NULL, or zero, unless the turn's message is of that sort. They are lent with the turn. */
RELIVE_API const relive_answer *relive_turn_answer(const relive_turn *turn);
RELIVE_API relive_ref relive_turn_terminated(const relive_turn *turn); /* for your own notice too */
RELIVE_API const relive_dead_letter *relive_turn_dead_letter(const relive_turn *turn);

RELIVE_END_DECLARATIONS
#endif
