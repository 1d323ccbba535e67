/* A kind's state: making it, applying events to it, and saving it. Live turns and replay share
 * this code, which is why they agree. */
#ifndef RELIVE_RECOVERY_STATE_H
#define RELIVE_RECOVERY_STATE_H

#include "base/message.h"

#include <relive/kind.h>

/* The one state whose versions are Relive's, and not its user's. It is a payload of bytes. */
#define FLOW_STATE_TYPE "flow.State"

/* A kind that was checked, with its defaults filled in. */
struct model {
    relive_kind kind;
    const struct allocator *allocator;
    uint64_t fingerprint; /* of the state's and the events' schemas, and the upcasters; never 0 */
};

/* RELIVE_INVALID names the kind and the field that makes no sense. It needs no freeing.
 * A kind that is only replayed needs no `decide`, so that is not checked here. */
relive_status rl_model_init(struct model *model, const relive_kind *kind,
                            const struct allocator *allocator, relive_error *error);
/* Whether the kind lists this event type. For protobuf, `descriptor` gets the kind's own. */
bool rl_model_knows_event(const struct model *model, struct slice type, relive_encoding encoding,
                          const ProtobufCMessageDescriptor **descriptor);
bool rl_model_can_save(const struct model *model);

/* One for each kind of a list that ends in NULL or is NULL. Whatever it returns, `models` is the
 * caller's to release. */
relive_status rl_models_create(const relive_kind *const *kinds, const struct allocator *allocator,
                               struct model **models, relive_error *error);
/* NULL if the actor is of none of those kinds. */
const struct model *rl_models_find(const struct model *models, const relive_kind *const *kinds,
                                   const char *actor);

/* The events that were applied live with no time of their own get theirs only at their commit. */
enum stamps {
    STAMPS_NONE,
    STAMPS_LAST,    /* the last event is one, and stamps never fall */
    STAMPS_EARLIER, /* only the journal knows the latest of them */
};

struct state {
    void *value;  /* the kind's message or struct; NULL if there is none */
    bool partial; /* it was built from bytes with fields that this code does not know */
    uint8_t stamps;
    int64_t latest_time; /* of the other events that went into it; INT64_MIN at first */
};

/* For an event that was applied live. `own_time` may be NULL. */
static inline void rl_state_note_time(struct state *state, const int64_t *own_time)
{
    if (!own_time)
        state->stamps = STAMPS_LAST;
    else if (state->stamps == STAMPS_LAST)
        state->stamps = STAMPS_EARLIER;
    if (own_time && *own_time > state->latest_time)
        state->latest_time = *own_time;
}

relive_status rl_state_create(const struct model *model, const char *actor, struct state *state,
                              relive_error *error);
/* Does nothing if there is none. */
void rl_state_free(const struct model *model, struct state *state);

/* The event was lent. RELIVE_INCOMPATIBLE for a type that the kind does not list or bytes that do
 * not decode; else what `apply` gave. After a failure the state can only be freed. */
relive_status rl_state_apply(const struct model *model, struct state *state,
                             const relive_message *event, relive_error *error);

/* Appends the state as a payload's stored form. `descriptor` gets its type, or NULL. */
relive_status rl_state_save(const struct model *model, const struct state *state, struct buffer *to,
                            const ProtobufCMessageDescriptor **descriptor, relive_error *error);

/* Makes a state from a lent snapshot of this state version. RELIVE_INCOMPATIBLE, with the reason,
 * if the kind cannot load it or declines it; RELIVE_FAILED if `init` fails; RELIVE_NEWER_FORMAT for
 * a flow's state of a later version. */
relive_status rl_state_load(const struct model *model, const char *actor,
                            const relive_message *snapshot, uint32_t state_version,
                            struct state *state, relive_error *error);

#endif
