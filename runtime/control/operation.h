/* An operation on a store, written once: it takes arguments and emits rows, in the command's own
 * process or in a live owner's. A tool header.
 *
 * To add one, write its file here and list it below and in operation.c. Its arguments and rows are
 * laid out as it likes, with rl_buffer_append_varint and rl_control_append_text, and read with
 * rl_read_varint and rl_read_text; docs/control.md lists the layouts. */
#ifndef RELIVE_RUNTIME_CONTROL_OPERATION_H
#define RELIVE_RUNTIME_CONTROL_OPERATION_H

#include "base/buffer.h"

#include <relive/system.h>

struct control_call {
    relive_journal *journal;
    relive_system *system;           /* NULL if the command has opened the journal itself */
    const relive_kind *const *kinds; /* the live owner's, else those of --plugin; may be NULL */
    struct reader arguments;
    struct buffer row;
    uint64_t foreign_shards; /* a bit for each whose actors are left to other nodes */

    /* For whoever runs it. `deliver` takes the row, which begins with its tag. */
    relive_status (*deliver)(struct control_call *call, bool confirms, relive_error *error);
    bool (*is_abandoned)(struct control_call *call); /* or NULL */
};

struct operation {
    const char *name;
    /* On a thread that may wait, as a host's may. Several may run at once, even of one operation.
     * A shutdown waits for it, before any actor or service stops. */
    relive_status (*run)(struct control_call *call, relive_error *error);
    /* A bit for each shard whose holder must run it. NULL if every node runs it for itself. */
    uint64_t (*shards)(struct reader arguments);
    /* A bit for each tag whose rows begin with an actor's name, and come sorted by it. */
    uint8_t sorted_tags;
};

extern const struct operation rl_compact_operation;
extern const struct operation rl_drop_operation;
extern const struct operation rl_erase_operation;
extern const struct operation rl_forget_operation;
extern const struct operation rl_metrics_operation;
extern const struct operation rl_parked_operation;
extern const struct operation rl_reset_operation;
extern const struct operation rl_trim_operation;

/* NULL if there is none. */
const struct operation *rl_control_find(const char *name);
/* What its `shards` says; 0 without one. */
uint64_t rl_control_shards(const char *name, struct reader arguments);
/* For `shards`: those of the actor that the arguments begin with, or all if they name none. */
uint64_t rl_control_shards_of_actor(struct reader arguments);
/* For `shards`: the one that has what is no actor's. */
uint64_t rl_control_first_shard(struct reader arguments);
bool rl_control_is_foreign(const struct control_call *call, const char *actor);

/* Runs the operation of this name, and frees `row`. */
RELIVE_TOOL relive_status rl_control_run(struct control_call *call, const char *name,
                                         relive_error *error);

/* RELIVE_INVALID unless the arguments have been read to their end, and no further. */
relive_status rl_control_check_arguments(const struct control_call *call, relive_error *error);

/* Begins a row, of less than 1 GB. The tag tells the operation's kinds of row apart. */
struct buffer *rl_control_row(struct control_call *call, uint8_t tag);
/* Hands the row over. It may wait for a slow client, so hold no lock and no transaction. It fails
 * once the client has gone, has stalled for 30 seconds or has refused a row, and from then on. */
relive_status rl_control_emit(struct control_call *call, relive_error *error);
/* The same, and waits until the client has taken this row and all before it with RELIVE_OK. */
relive_status rl_control_confirm(struct control_call *call, relive_error *error);
/* Whether the client has gone or a shutdown has begun: long work should end early if it can. */
bool rl_control_is_abandoned(struct control_call *call);

/* For rl_read_text. NULL becomes "". */
static inline void rl_control_append_text(struct buffer *to, const char *text)
{
    rl_buffer_append_sized(to, rl_slice_with_nul(text ? text : ""));
}

/* For rl_read_text, which gives NULL back as NULL. */
static inline void rl_control_append_optional(struct buffer *to, const char *text)
{
    rl_buffer_append_sized(to, text ? rl_slice_with_nul(text) : rl_slice(NULL, 0));
}

/* Whether a failure is about some actors' stored bytes, and so stops the work on no others. */
static inline bool rl_control_is_of_some_actors(relive_status status)
{
    return status == RELIVE_DAMAGED || status == RELIVE_INCOMPATIBLE ||
           status == RELIVE_NEWER_FORMAT;
}

#endif
