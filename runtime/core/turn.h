/* Inside a turn. Each worker has one, and uses it again for every callback that it runs. */
#ifndef RELIVE_RUNTIME_CORE_TURN_H
#define RELIVE_RUNTIME_CORE_TURN_H

#include "runtime/core/cell.h"
#include "runtime/core/courier.h"

#include <relive/turn.h>

/* What becomes of the message if the turn ends well. */
enum disposal {
    DISPOSAL_ANSWER,
    DISPOSAL_FORWARD,
    DISPOSAL_DEFER,
    DISPOSAL_STASH
};

/* What only a durable actor can wish. */
struct durable_wishes {
    bool is_deciding; /* events can still be added */
    bool is_storing;  /* messages, timers and effects can */
    bool replies_with_state;
    bool wants_snapshot;
    bool finishes; /* this turn, or an earlier one of its batch */
    relive_then_fn *then;
    struct envelope_queue pledges;
};

/* Both borrowed. */
struct trace {
    const char *correlation;
    const char *cause; /* NULL if it is the command's id */
};

struct relive_turn {
    relive_system *system;
    struct courier *courier;
    _Atomic(pthread_t) thread; /* the worker's; all else is for that thread alone */
    bool is_open;              /* from rl_turn_begin to rl_turn_end */
    struct cell *cell;         /* NULL between actors */
    struct envelope *envelope; /* NULL in a hook */
    relive_message message;
    struct arena arena;
    int64_t now; /* 0 until it is asked for */
    struct trace trace;

    /* While `is_gated`, what the actor sends waits in `outputs` for the end of the turn. */
    bool is_gated;
    struct envelope_queue outputs;
    struct envelope_queue before_forward;
    enum disposal disposal;
    relive_ref forward_ref;
    char *forward_name;               /* its own allocation, or NULL */
    struct envelope *forward_content; /* the payload to go on with, or NULL for its own */
    relive_promise promise;
    bool unstashes; /* the message that it stashed was unstashed since */

    bool has_reply;
    struct payload reply; /* encoded */
    bool is_duplicate;
    uint64_t seq; /* for the answer */
    struct durable_wishes wishes;
    struct draft draft;
    struct turn_request request;
    relive_turn *next_item; /* of its batch */
    bool is_item;           /* set by rl_bulk_items: it is for the handler to decide */
    /* Its message is a stage's: the reply waits for the end, and a failure leaves the message with
     * the stage. */
    bool is_staged;

    /* RELIVE_OK; RELIVE_REJECTED; or a refusal, unless `has_failed`. */
    relive_status verdict;
    bool has_failed;
    bool shares_failure; /* of another turn of its batch */
    int cause;

    relive_dead_letter letter;
    relive_message letter_message;
    relive_error verdict_text;
    relive_error error; /* of the last call that failed */
};

void rl_turn_init(relive_turn *turn, struct courier *courier);
void rl_turn_free(relive_turn *turn);

/* False for NULL, and for a turn that was kept and used outside its worker's callbacks. */
bool rl_turn_is_live(const relive_turn *turn);

/* A callback runs between these two. `envelope` is NULL for a hook. The turn takes it. */
const relive_message *rl_turn_begin(relive_turn *turn, struct envelope *envelope);
/* For each turn of the batch, disposes of the message and sends the outputs on their way. */
void rl_turn_end(relive_turn *first);

/* After rl_turn_begin, in place of what the envelope gave. Either may be NULL; both are borrowed
 * until the turn ends. */
void rl_turn_set_trace(relive_turn *turn, const char *correlation, const char *cause);

/* Settles the verdict, given what the callback returned. */
void rl_turn_conclude(relive_turn *turn, relive_status returned);
/* The turn fails with this status and the text in `turn->error`, unless it has failed already. */
relive_status rl_turn_break(relive_turn *turn, relive_status status);
/* The message is not handled, for the reason in `turn->error`, but the actor carries on. */
relive_status rl_turn_refuse(relive_turn *turn, relive_status status);

relive_status rl_turn_check_payload(relive_turn *turn, struct payload *payload,
                                    const ProtobufCMessage *given);
/* Breaks the turn if memory runs out. */
relive_status rl_turn_set_reply(relive_turn *turn, const struct payload *reply);
/* To a message that was told, a reply is a message to its sender. False if memory runs out. */
bool rl_turn_tell_reply(relive_turn *turn, relive_ref to, const struct payload *reply);
/* Releases the envelope now, or when the turn's outputs leave. */
void rl_turn_output(relive_turn *turn, struct envelope *envelope, release_fn *release);
/* RELIVE_MISUSE unless there is a message, and nothing else was wished for it. */
relive_status rl_turn_check_disposable(relive_turn *turn, const char *call);
/* The same for a call that keeps the message past the turn. */
relive_status rl_turn_check_keepable(relive_turn *turn, const char *call);
/* Takes back what the turn has sent, and what it wished for its message. */
void rl_turn_withdraw(relive_turn *turn);
/* Answers with the turn's verdict. It takes the envelope, whose reply is set if it was asked. */
void rl_turn_answer(relive_turn *turn, struct envelope *envelope);

/* Sends an output to its `to`, or its `to_name`. */
void rl_release_send(struct courier *courier, struct envelope *envelope);
/* Answers a message that was handled. */
void rl_release_answer(struct courier *courier, struct envelope *envelope);

#endif
