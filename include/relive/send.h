/* Sending to actors from the host: ask, send and tell. Room: runtime.
 *
 * Messages from one thread to one actor are handled in the order they were sent. A durable actor's
 * answer arrives only once all that it rests on is on disk. */
#ifndef RELIVE_SEND_H
#define RELIVE_SEND_H

#include <relive/system.h>

RELIVE_BEGIN_DECLARATIONS

/* For every call that sends. */
typedef struct relive_send_options {
    size_t size;
    /* For a durable actor: a command that comes again under this id gets the first answer, ok or
     * rejected, and has no second effect. The same id with another payload is RELIVE_INVALID. */
    const char *id;
    uint32_t timeout_ms; /* how long relive_ask or relive_turn_ask waits; 30,000 */
    /* Lets relive_ask run the turn and its commit on the calling thread, which saves waking others.
     * It does so for an actor that is awake and idle, on the default dispatcher. Callbacks then
     * have this thread's stack and signal mask, and `timeout_ms` cannot cut them or the commit
     * short. Other calls ignore it. */
    bool run_here;
    relive_ref sender; /* what relive_sender gives; the sending actor, or from the host nobody */
    /* For a pool that routes by key; others ignore it. It stays with a forwarded message. */
    const char *key;
    /* Ties together all that comes of one request: see relive_correlation. From a turn, that turn's
     * unless this is set. */
    const char *correlation;
} relive_send_options;
#define RELIVE_SEND_OPTIONS_INIT .size = sizeof(relive_send_options)

/* What became of a message. */
typedef struct relive_answer {
    relive_status status;
    bool duplicate;              /* this is the stored answer to an earlier command with the id */
    uint64_t tag;                /* as given to relive_send */
    uint64_t seq;                /* a durable actor's highest number after the turn */
    const relive_message *reply; /* NULL if the actor gave none */
    const char *error;           /* why the status is not RELIVE_OK; else "" */
    uint32_t retry_after_ms;     /* as in relive_error */
} relive_answer;

/* Frees it, with its reply. Takes NULL. */
RELIVE_API void relive_answer_free(relive_answer *answer);

/* Sends and waits. Returns the answer's status, or RELIVE_UNKNOWN if none came in time. If `answer`
 * is not NULL it gets the answer, to free, or NULL where there is none. */
RELIVE_API relive_status relive_ask(relive_system *system, relive_address to,
                                    const ProtobufCMessage *message,
                                    const relive_send_options *options, relive_answer **answer,
                                    relive_error *error);

/* Sends, and wants no answer. It waits only for a full mailbox that holds its senders. */
RELIVE_API relive_status relive_tell(relive_system *system, relive_address to,
                                     const ProtobufCMessage *message,
                                     const relive_send_options *options, relive_error *error);

/* Collects the answers to relive_send. Any thread may send; one at a time takes. */
typedef struct relive_inbox relive_inbox;

/* Makes one, for relive_inbox_close. It may outlive the system. */
RELIVE_API relive_status relive_inbox_open(relive_system *system, relive_inbox **inbox,
                                           relive_error *error);
/* Discards the answers that were not taken, and those still to come. Takes NULL. */
RELIVE_API void relive_inbox_close(relive_inbox *inbox);

/* Sends and never waits. After RELIVE_OK exactly one answer with this tag reaches the inbox, at
 * shutdown too. After any other status, such as RELIVE_OVERLOADED for a full mailbox, none does.
 * The answer has no deadline, whatever `timeout_ms` is. */
RELIVE_API relive_status relive_send(relive_inbox *inbox, relive_address to,
                                     const ProtobufCMessage *message,
                                     const relive_send_options *options, uint64_t tag,
                                     relive_error *error);

/* Readable for as long as an answer waits. Poll it; never read or close it. */
RELIVE_API int relive_inbox_fd(relive_inbox *inbox);
/* The next answer, to free; NULL if none came within the time. 0 does not wait. */
RELIVE_API relive_answer *relive_inbox_take(relive_inbox *inbox, uint32_t timeout_ms);

RELIVE_END_DECLARATIONS
#endif
