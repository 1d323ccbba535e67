/* What each type of actor computes: its trigger, rolling update and batch function. All pure. */
#ifndef RELIVE_RUNTIME_FLOWS_TYPES_H
#define RELIVE_RUNTIME_FLOWS_TYPES_H

#include "runtime/flows/object.h"
#include "runtime/flows/spec.h"
#include "runtime/flows/summary.h"

#include <relive/limits.h>

/* A node, with what follows from its settings. It never changes once it is made. */
struct role {
    const struct flow_node *node;
    const struct allocator *allocator;
    const relive_flow_type *user; /* or NULL */
    relive_flow_object params;    /* of a user's type */
    struct flow_span span;        /* of its batches or windows; times in microseconds */
    size_t words;                 /* of `union figures` that it uses */
    unsigned wrapping;            /* levels that later actors may put around what it passes on */
    bool is_stateful;
    bool has_trigger; /* one that reads the state */
    bool cuts;        /* its inputs are cut into batches or windows, as `span` says */
    bool holds;       /* it keeps the inputs of those that are open */
    bool is_remote;   /* the driver has its batches computed, from the journal */
    bool waits;       /* its trigger needs those results */
    bool shares;      /* each copy journals the others' inputs too, for a batch that spans them */
};

/* The levels that it and later actors may put around its input: two by each window, and one by an
 * actor that journals it whole. */
static inline unsigned rl_role_input_wrapping(const struct role *role)
{
    if (role->node->type == NODE_WINDOW)
        return role->wrapping + 2;
    return role->user && role->is_stateful && !role->wrapping ? 1 : role->wrapping;
}

/* The levels that are left for an event. One that failed once it is stored would stop every later
 * run. */
static inline unsigned rl_nesting_within(unsigned wrapping)
{
    return wrapping < RELIVE_MAX_NESTING ? RELIVE_MAX_NESTING - wrapping : 0;
}

static inline bool rl_role_holds_all(const struct role *role)
{
    return role->holds && role->span.unit == SPAN_ALL;
}

/* A role for each node of a spec, in the same order. */
struct cast {
    const struct flow_spec *spec;
    const struct allocator *allocator;
    struct role *roles;
    struct arena arena;
};

/* Free it whatever this returns. */
relive_status rl_cast_init(struct cast *cast, const struct flow_spec *spec,
                           const struct allocator *allocator, relive_error *error);
void rl_cast_free(struct cast *cast);
/* The role of an actor such as "road/speed/a#1", or NULL. */
const struct role *rl_cast_find(const struct cast *cast, const char *actor);

/* As rl_flow_parse, but it takes users' types that are not in the list. */
relive_status rl_flow_parse_stored(struct slice text, const relive_flow_type *const *types,
                                   const struct allocator *allocator, struct flow_spec **spec,
                                   relive_error *error);

/* A type's state. */
union figures {
    uint64_t words[RELIVE_FLOW_MAX_FIELDS];
    double fields[RELIVE_FLOW_MAX_FIELDS];
    struct {
        struct summary summary;
        double median;
    };
    uint64_t fsm_state;
};

/* As much of an event as its node needs. */
struct input {
    int64_t place; /* its time, or how many inputs came before it, by the span's unit */
    double value;
    char *text; /* the event's JSON, or an fsm's input; or NULL */
};

/* Where a trigger's notes go. */
struct relive_flow_output {
    struct buffer *notes;
    uint64_t ordinal;
    relive_status status; /* the first failure */
    relive_error *error;
    uint64_t *excess;  /* counts the events that the notes had no room for */
    unsigned wrapping; /* the role's */
};

void rl_output_note(relive_flow_output *output, uint8_t note);

void rl_figures_start(const struct role *role, union figures *figures);
void rl_figures_save(struct buffer *to, const struct role *role, const uint64_t *words);
void rl_figures_load(struct reader *reader, const struct role *role, uint64_t *words);

/* `figures` is NULL for a stateless type. */
relive_status rl_type_trigger(const struct role *role, const union figures *figures,
                              const struct input *input, relive_flow_output *output);
relive_status rl_type_update(const struct role *role, union figures *figures,
                             const struct input *input, relive_error *error);
relive_status rl_type_batch(const struct role *role, const struct input *inputs, size_t count,
                            union figures *figures, relive_error *error);
/* Members of an object, each with a comma after it. `source` is CALC_LOCAL before any batch. */
void rl_type_show(const struct role *role, const union figures *figures, enum state_function source,
                  struct buffer *to);

#endif
