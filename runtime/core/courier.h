/* A courier: whoever is handing envelopes on, be it a worker, the writer or a thread of the host.
 */
#ifndef RELIVE_RUNTIME_CORE_COURIER_H
#define RELIVE_RUNTIME_CORE_COURIER_H

#include "runtime/core/envelope.h"
#include "runtime/core/meter.h"

enum count {
    COUNT_SENT,
    COUNT_HANDLED,
    COUNT_REFUSED,
    COUNT_DEAD,
    COUNT_KINDS
};

/* A line each, since the host counts what is sent while the writer counts what is handled. */
struct tally {
    struct {
        atomic_uint_fast64_t value;
        uint8_t padding[CACHE_LINE_BYTES - sizeof(atomic_uint_fast64_t)];
    } counts[COUNT_KINDS];
};

struct courier {
    relive_system *system;
    struct worker *worker; /* NULL on any other thread */
    unsigned shard;        /* of the meters */
    bool is_writer;        /* so it runs no user's code */
    bool is_streaming;     /* more is likely to follow at once: see rl_schedule_by */

    relive_ref last_receiver;
    uint32_t repeated_sends; /* to that one, in this turn */

    /* An actor that this envelope makes ready is not queued, but left in `kept` for rl_run_here. */
    const struct envelope *keeps_for;
    struct cell *kept;

    /* For full mailboxes. */
    uint32_t patience_ms; /* how long a thread of the host lets itself be held; else 0 */
    int64_t held_since;
    const struct detour *detour; /* the full mailboxes that this message was redirected from */
    bool is_broadcasting;

    /* For a release_fn: RELIVE_OK, or why the turn's outputs must not leave. */
    relive_status status;
    bool needs_lease; /* so after a failure, not even a stored answer may leave */
    const char *cause;
    uint64_t position; /* of the turn, if it stored anything */

    /* Neighbouring answers for one inbox take its lock, and wake its reader, once. */
    relive_inbox *inbox;
    struct envelope_queue answers;
    size_t answer_count;
};

static inline struct courier rl_courier(relive_system *system)
{
    return (struct courier){.system = system, .shard = OWN_SHARDS};
}

void rl_count(struct courier *courier, enum count count);

/* Calls each output's release_fn, in order. */
void rl_courier_release(struct courier *courier, struct envelope *first);
/* Hands over the answers that it has gathered. Due before the courier is dropped or waits. */
void rl_courier_flush(struct courier *courier);

/* Sets the answer of an envelope that was asked. It copies what it is given; a text that finds no
 * memory gives way to the status's name. */
void rl_answer_set_error(struct asking *asking, relive_status status, const char *text);
/* False if memory runs out. */
bool rl_answer_set_reply(struct asking *asking, const struct payload *reply);

/* Hands the envelope to whoever asked, or frees it if nobody did or nobody waits any more. */
void rl_courier_answer(struct courier *courier, struct envelope *envelope);

#endif
