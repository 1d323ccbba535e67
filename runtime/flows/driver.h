/* Inside an open flow. flow.c gathers rows into chunks, chunk.c sees each one through, route.c
 * takes it through one node, and batches.c has batches computed. */
#ifndef RELIVE_RUNTIME_FLOWS_DRIVER_H
#define RELIVE_RUNTIME_FLOWS_DRIVER_H

#include "base/host.h"
#include "runtime/flows/actor.h"

#include <relive/effect.h>
#include <relive/limits.h>

/* An event on its way. It lives in the chunk's arena. */
struct passage {
    const char *json;
    const struct json *tree; /* NULL until a node needs it */
    struct slice readings;   /* as in a row of ledger.h */
    int64_t time;
    uint32_t row; /* that led to it, from 1; 0 for a timer */
};

/* An actor whose window has ended. */
struct alarm {
    char *actor;
    char effect[RELIVE_EFFECT_KEY_BYTES]; /* to complete once it is closed; or empty */
};

/* Where `log` actors write. */
struct outlet {
    const char *file; /* NULL for standard output */
    struct buffer passages;
};

struct due_batch {
    uint64_t number, first_seq, last_seq;
    int64_t start;
};

/* Batches of one actor that lack their results, in rising order. */
struct claim {
    const struct role *role;
    char *actor;
    bool is_for_all_copies; /* the actor is copy 0, and the others closed the same batches */
    struct buffer batches;  /* struct due_batch */
    size_t first_in_job;
};

/* A Spark job, and the claims that it serves. */
struct errand {
    struct spark_job *job;
    struct buffer claims;
};

struct flow {
    struct flow_options options;
    struct host host;
    struct cast cast;
    relive_kind kind;
    const relive_kind *kinds[2];
    relive_system *system;
    relive_inbox *inbox;
    struct ledger ledger; /* a copy of its actor's state */

    /* The chunk that is being gathered. */
    char *source;
    struct flow_progress progress;
    struct notation *notations; /* for each node, in this source */
    struct buffer stored_rows;
    struct buffer rows; /* struct passage * */
    struct buffer alarms;
    struct arena arena;
    size_t max_chunk_bytes;
    unsigned max_nesting; /* of a row */

    struct buffer *inputs; /* for each node, its passages in the order of their rows */
    struct outlet *outlets;
    size_t outlet_count;
    bool is_started;
    uint64_t left_out; /* windows and emitted events of this run that were past a limit */

    struct buffer answers; /* relive_answer *, in the order of the calls */
    size_t unanswered;

    struct buffer deferred; /* claims for Spark that nobody waits for */
    uint64_t deferred_weight;
    struct errand errand;
    int64_t spark_rests_until; /* monotonic; INT64_MAX if there is no Spark */
};

#define PASSAGES(buffer) ITEMS(struct passage *, buffer)
#define PASSAGE_COUNT(buffer) ((buffer)->size / sizeof(void *))

static inline void rl_append_pointer(struct buffer *list, const void *pointer)
{
    rl_buffer_append(list, (const void *)&pointer, sizeof pointer);
}

/* ---- calls.c ---- */

/* Sends a command. `id` may be NULL. */
relive_status rl_flow_call(struct flow *flow, const char *actor, const char *type,
                           const struct buffer *command, const char *id, relive_error *error);
/* Waits for the answers to all calls, and fails with the first that is not RELIVE_OK. */
relive_status rl_flow_await(struct flow *flow, relive_error *error);
/* Of a call that was awaited, by its index in `answers`. It lasts until rl_flow_forget. */
struct slice rl_flow_reply(const struct flow *flow, size_t call);
size_t rl_flow_call_count(const struct flow *flow);
/* Frees the answers from this index on. */
void rl_flow_forget(struct flow *flow, size_t first_call);
/* Takes what the inbox has, after waiting up to this long for the first. */
relive_status rl_flow_listen(struct flow *flow, uint32_t timeout_ms, relive_error *error);
relive_status rl_flow_add_alarm(struct flow *flow, const char *actor, const char *effect,
                                relive_error *error);
/* Stores an event of the ledger, and applies it to the flow's copy. */
relive_status rl_flow_record(struct flow *flow, const char *type, const struct buffer *event,
                             relive_error *error);

/* ---- chunk.c ---- */

/* Copies a row into `rows`. */
relive_status rl_flow_add_row(struct flow *flow, struct slice json, int64_t time,
                              struct passage **added, relive_error *error);
relive_status rl_passage_parse(struct flow *flow, struct passage *passage, relive_error *error);
/* Opens the log files, and commits the lengths of those that are new. */
relive_status rl_flow_open_outlets(struct flow *flow, relive_error *error);
/* Stores the chunk that was gathered, if it holds anything, and runs it. */
relive_status rl_flow_flush(struct flow *flow, relive_error *error);
/* Runs the ledger's chunk again, if it is not done. */
relive_status rl_flow_resume(struct flow *flow, relive_error *error);

/* ---- route.c ---- */

struct chunk {
    struct chunk_head head;
    struct slice alarms; /* the actors' names */
};

/* Gives a node's actors its inputs, and appends what they emit, in order. */
relive_status rl_flow_route(struct flow *flow, const struct chunk *chunk, const struct role *role,
                            struct buffer *emitted, relive_error *error);

/* ---- batches.c ---- */

/* Adds a claim for the batches that a reply notes, if there are any. */
relive_status rl_claims_add(struct buffer *claims, const struct role *role, const char *actor,
                            bool is_for_all_copies, struct slice reply, relive_error *error);
/* Leaves the list empty and usable. */
void rl_claims_free(struct buffer *claims);

/* Sees whether Spark is there, if the flow wants it. */
relive_status rl_batches_prepare(struct flow *flow, relive_error *error);
/* Takes one node's claims. Their results are durable on return, unless they are Spark's to compute
 * and no trigger waits for them. */
relive_status rl_batches_submit(struct flow *flow, struct buffer *claims, relive_error *error);
/* Takes the results of a job that has ended, and starts the next. If it `waits`, to the last. */
relive_status rl_batches_advance(struct flow *flow, bool waits, relive_error *error);
/* Asks the actors what they lack from Spark: what an earlier run left, or if the input `has_ended`,
 * the batches of all events. */
relive_status rl_batches_gather(struct flow *flow, bool has_ended, relive_error *error);
void rl_batches_free(struct flow *flow);

#endif
