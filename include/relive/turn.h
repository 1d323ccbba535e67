/* Handling one message: events, the reply, and the ways to end. Room: runtime.
 *
 * A turn is lent to a callback, on its thread, until it returns. Calls record wishes, and encode
 * their payloads at once. Nothing that a durable actor wishes is seen outside it before its events
 * are on disk. If a call in this header cannot record its wish, the whole turn fails, whatever the
 * callback returns. Spawning, sending, timers and watching are in <relive/actor.h>. */
#ifndef RELIVE_TURN_H
#define RELIVE_TURN_H

#include <relive/system.h>

RELIVE_BEGIN_DECLARATIONS

/* Adds an event to the turn. It is applied once `decide` has returned. Durable actors only. */
RELIVE_API relive_status relive_persist(relive_turn *turn, const ProtobufCMessage *event);

/* For relive_persist_with. */
typedef struct relive_persist_options {
    size_t size;
    bool has_time; /* the event has a time of its own, beside that of its commit */
    int64_t time;
    const char *const *tags;  /* ends in NULL */
    const relive_pair *pairs; /* ends in {0} */
} relive_persist_options;
#define RELIVE_PERSIST_OPTIONS_INIT .size = sizeof(relive_persist_options)

/* The same, with more to store about the event. `apply` sees none of it. */
RELIVE_API relive_status relive_persist_with(relive_turn *turn, const ProtobufCMessage *event,
                                             const relive_persist_options *options);

/* Sets the reply. A turn that ends well without one answers RELIVE_OK alone. If the message was
 * told, the reply goes to its sender, if it has one, as a message. */
RELIVE_API relive_status relive_reply(relive_turn *turn, const ProtobufCMessage *reply);

/* Replies with the state as it is after this turn's events. Durable actors only. */
RELIVE_API relive_status relive_reply_state(relive_turn *turn);

/* Runs `then` with the state after this turn's events, so that it can reply or send from it. It
 * cannot persist or reject. If it fails, the turn does. Durable actors only. */
typedef relive_status relive_then_fn(relive_turn *turn, const void *state,
                                     const relive_message *command);
RELIVE_API relive_status relive_then(relive_turn *turn, relive_then_fn *then);

/* Takes a snapshot after this turn's events. Durable actors only. */
RELIVE_API relive_status relive_take_snapshot(relive_turn *turn);

/* Finishes the actor for good, together with this turn. From then on it rejects every message, but
 * for a repeat of a stored command id. See `finished_kept_ms` in relive_kind. In a durable actor's
 * `decide` or `then` only. */
RELIVE_API relive_status relive_finish(relive_turn *turn);

/* The three ways to end without success. Return what they return. */

/* Says no. The actor carries on, and the sender gets RELIVE_REJECTED and the text. */
RELIVE_API relive_status relive_reject(relive_turn *turn, const char *format, ...)
    RELIVE_PRINTF(2, 3);
/* The actor takes no message of this type. It carries on, and the sender gets RELIVE_INVALID. */
RELIVE_API relive_status relive_unhandled(relive_turn *turn);
/* Fails the actor: the sender gets RELIVE_FAILED, and the supervisor the cause, a code of your own
 * that is not negative. To return any other status but RELIVE_OK is to fail with cause 0. */
RELIVE_API relive_status relive_fail(relive_turn *turn, int cause, const char *format, ...)
    RELIVE_PRINTF(3, 4);

/* The actor's name, such as "account/25" or "cart-7". */
RELIVE_API const char *relive_name(const relive_turn *turn);
/* A durable actor's highest number: before this turn's events in `decide`, after them in `then`. */
RELIVE_API uint64_t relive_seq(const relive_turn *turn);
/* The time, which stands still during a turn. */
RELIVE_API int64_t relive_now(relive_turn *turn);
/* The `host` of relive_options. */
RELIVE_API void *relive_host(const relive_turn *turn);
/* The `data` of a durable actor's kind; NULL for a plain actor. */
RELIVE_API const void *relive_kind_data(const relive_turn *turn);
/* A durable actor's transient context of `context_size` bytes, or a plain actor's state. */
RELIVE_API void *relive_context(const relive_turn *turn);

/* The correlation that the message came with, or NULL. The turn's events store it with their cause,
 * and what the turn tells, asks, forwards or replies carries it on. */
RELIVE_API const char *relive_correlation(const relive_turn *turn);
/* Copies another, or with NULL none, for what this turn persists and sends from here on. */
RELIVE_API relive_status relive_set_correlation(relive_turn *turn, const char *correlation);
/* The name of the durable message or timer being handled, else the command's id, else NULL. */
RELIVE_API const char *relive_cause(const relive_turn *turn);

/* A durable actor's state, for hooks and deciders. NULL once a failure has spoilt it. */
RELIVE_API const void *relive_state(const relive_turn *turn);
/* In post_stop: whether a durable actor only sleeps or moves to another node, and will start again
 * for its next message. */
RELIVE_API bool relive_is_falling_asleep(const relive_turn *turn);
/* Why the last call on this turn that failed did so; else "". */
RELIVE_API const char *relive_turn_error(const relive_turn *turn);

RELIVE_END_DECLARATIONS
#endif
