/* The way of a message from a caller's payload to a mailbox, for the host and for actors. */
#ifndef RELIVE_RUNTIME_CORE_SEND_H
#define RELIVE_RUNTIME_CORE_SEND_H

#include "runtime/core/courier.h"

struct sending {
    bool asked;              /* set by the caller, who then says who asks */
    struct courier *courier; /* set by a caller that has a turn */
    const char *correlation; /* that turn's, for a message that is given none */
    struct envelope *envelope;
    uint32_t timeout_ms;
    bool runs_here;
};

/* Checks and encodes the message and its options. */
relive_status rl_sending_prepare(struct sending *sending, relive_system *system,
                                 const ProtobufCMessage *message,
                                 const relive_send_options *options, relive_error *error);

/* The actor at an address. A durable name is woken, and may be asleep again at any time. */
relive_status rl_address_resolve(struct courier *courier, relive_address address, relive_ref *actor,
                                 relive_error *error);

/* The same, but the reference cannot go stale by sleep until it is unpinned. */
relive_status rl_address_pin(struct courier *courier, relive_address address, relive_ref *actor,
                             relive_error *error);
void rl_address_unpin(struct courier *courier, relive_ref actor);

/* Wakes the receiver and offers it the envelope, which the caller keeps unless this succeeds. */
relive_status rl_send_uncounted(struct courier *courier, relive_address to,
                                struct envelope *envelope, relive_error *error);
/* For a caller that hears of a refusal: nobody else does. Takes the envelope either way. */
relive_status rl_send_now(struct courier *courier, relive_address to, struct envelope *envelope,
                          relive_error *error);
/* For one that has returned already: a refusal makes a dead letter. */
void rl_send_late(struct courier *courier, relive_address to, struct envelope *envelope);

/* An envelope that stops `to` in the given way, when it is released. */
relive_status rl_stop_prepare(relive_system *system, relive_stop_mode mode,
                              struct envelope **envelope, relive_error *error);
/* Takes the envelope. An actor that has stopped already is no error. */
void rl_stop_deliver(struct courier *courier, struct envelope *envelope);

#endif
