/* An envelope: one message in one allocation, from its sender to its answer.
 *
 * It has one owner at a time: the sender, a mailbox, a turn, the output gate, or whoever asked. */
#ifndef RELIVE_RUNTIME_CORE_ENVELOPE_H
#define RELIVE_RUNTIME_CORE_ENVELOPE_H

#include "base/executor.h"
#include "base/hash.h"
#include "base/lock.h"
#include "base/message.h"
#include "journal/writer.h"

#include <relive/send.h>
#include <stdalign.h>

struct courier;
struct envelope;

enum envelope_kind {
    /* These count against a mailbox's capacity. */
    ENVELOPE_MAIL,
    ENVELOPE_DEAD_LETTER, /* a copy for a subscriber; `note` says why, in place of an id */

    /* These are never refused. Each is bounded by what its receiver set up, or comes once. */
    ENVELOPE_ANSWER,       /* to an actor's own ask, and not yet matched with its timeout */
    ENVELOPE_TIMER,        /* has fired, unless `timer` is NULL: then it was cancelled since */
    ENVELOPE_NOTICE,       /* a watch; `sender` is the actor that is watched */
    ENVELOPE_TAKEN_ANSWER, /* the three above, once their receiver has taken them as valid */
    ENVELOPE_TAKEN_TIMER,
    ENVELOPE_TAKEN_NOTICE,
    /* A copy of something durable. Its sender has set `release`, which ends it however it fares. */
    ENVELOPE_DELIVERY,
    ENVELOPE_TAKEN_DELIVERY,
    ENVELOPE_POISON,
    ENVELOPE_KILL,
    ENVELOPE_CHORE, /* for the kind of actor itself, not for its user's handler */
};

enum asker {
    ASKER_THREAD,
    ASKER_INBOX,
    ASKER_ACTOR,
    ASKER_SINK,
};

/* Asks on behalf of another process. It has the envelope again once it is told, which may be in the
 * writer's step. */
struct answer_sink {
    void (*hear)(struct answer_sink *sink);
};

enum {
    INLINE_ANSWER_BYTES = 48
};

/* Allocated with the envelope, so that an answer can always be given. */
struct asking {
    relive_answer answer;
    struct envelope *envelope;
    enum asker asker;
    union {
        struct {
            struct latch answered;
            atomic_bool claimed; /* by the answer or by the timeout, whichever is first */
        } thread;
        relive_inbox *inbox;
        struct answer_sink *sink;
        struct {
            relive_ref ref;
            uint64_t timer_id;
        } actor;
    };
    relive_message reply;
    struct arena arena; /* holds what is decoded, and a reply or text too long for `bytes` */
    alignas(8) uint8_t bytes[INLINE_ANSWER_BYTES];
};

/* Carries out an output of a turn, or undoes it if the courier's status is a failure. It takes the
 * envelope. It may run in the writer's step, so it runs no user's code and never waits. */
typedef void release_fn(struct courier *courier, struct envelope *envelope);

struct envelope {
    struct envelope *next;
    uint8_t kind;
    uint8_t encoding;
    uint16_t type_size;
    uint32_t size;
    const char *type;
    const ProtobufCMessageDescriptor *descriptor;
    const char *note; /* the command id, or NULL */
    relive_ref sender;
    struct asking *asking; /* NULL if nobody waits for an answer */
    relive_ref to;
    union {
        struct timer *timer;
        struct envelope *previous; /* in a list of watches */
        char *to_name;             /* of an output to a durable name; its own allocation */
        uint64_t number;
        void *pointer;
    };
    relive_ref origin;       /* the actor whose turn sent it, whatever `sender` says */
    int64_t queued_at;       /* 0 unless it is being timed */
    bool is_spare : 1;       /* it has the size of one */
    bool is_rewritten : 1;   /* `data` then points to the envelope that holds its payload */
    bool is_key_derived : 1; /* by its receiver's function, and not given by its sender */
    bool is_key_unknown : 1; /* that function had no memory to read it */
    bool is_correlated : 1;  /* see rl_envelope_correlation */
    uint8_t weight;          /* how many messages its times stand for */
    uint16_t key_slot;       /* see rl_key_slot; 0 if it has no key */
    relive_status reason;    /* of a dead letter */
    release_fn *release;
    relive_system *system;
    struct submission submission;
    alignas(max_align_t) uint8_t data[];
};

/* NULL if memory runs out. `payload` and `note` may be NULL. */
struct envelope *rl_envelope_create(relive_system *system, const struct payload *payload,
                                    const char *note, bool asked);
/* The same with a correlation, which may be NULL. */
struct envelope *rl_envelope_create_correlated(relive_system *system, const struct payload *payload,
                                               const char *note, const char *correlation,
                                               bool asked);
/* The same, and rl_envelope_free, for the path of every message: a worker uses its spares. */
struct envelope *rl_envelope_take(struct courier *courier, const struct payload *payload,
                                  const char *note, const char *correlation, bool asked);
void rl_envelope_give_back(struct courier *courier, struct envelope *envelope);
/* With no data. `type` is static. */
struct envelope *rl_envelope_create_signal(relive_system *system, enum envelope_kind kind,
                                           const char *type, bool asked);
/* The payload, correlation, sender and receiver, with nobody asking. */
struct envelope *rl_envelope_copy(const struct envelope *envelope, const char *note);
/* Takes NULL. One that was asked can be freed after its system is gone. */
void rl_envelope_free(struct envelope *envelope);

/* Gives it the payload and the correlation of `content`, which it takes. It cannot move: its asker
 * points into it. */
void rl_envelope_rewrite(struct envelope *envelope, struct envelope *content);

struct payload rl_envelope_payload(const struct envelope *envelope);
const relive_message *rl_envelope_lend(const struct envelope *envelope, relive_message *message,
                                       struct arena *arena);

const char *rl_envelope_find_correlation(const struct envelope *envelope);

/* Or NULL. It lies just behind the data, so a message without one pays a bit and no more. */
static inline const char *rl_envelope_correlation(const struct envelope *envelope)
{
    return envelope->is_correlated ? rl_envelope_find_correlation(envelope) : NULL;
}

static inline bool rl_envelope_is_bounded(const struct envelope *envelope)
{
    return envelope->kind <= ENVELOPE_DEAD_LETTER;
}

/* All that a router needs of a key, in bytes that an envelope has to spare. */
static inline uint16_t rl_key_slot(struct slice key)
{
    return (uint16_t)(rl_hash(key, 0) % UINT16_MAX + 1);
}

struct envelope_queue {
    struct envelope *first;
    struct envelope *last; /* means nothing while `first` is NULL */
};

static inline void rl_queue_push(struct envelope_queue *queue, struct envelope *envelope)
{
    envelope->next = NULL;
    if (queue->first)
        queue->last->next = envelope;
    else
        queue->first = envelope;
    queue->last = envelope;
}

static inline struct envelope *rl_queue_pop(struct envelope_queue *queue)
{
    struct envelope *envelope = queue->first;
    if (envelope)
        queue->first = envelope->next;
    return envelope;
}

/* Moves all of `from` to the end of `queue`. */
static inline void rl_queue_append(struct envelope_queue *queue, struct envelope_queue *from)
{
    if (!from->first)
        return;
    if (queue->first)
        queue->last->next = from->first;
    else
        queue->first = from->first;
    queue->last = from->last;
    from->first = NULL;
}

#endif
