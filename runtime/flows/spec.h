/* A flow's JSON, checked and turned into plain structs. A tool header.
 *
 * A spec never changes once it is made, so any thread may read it. All its texts are UTF-8, end in
 * a NUL, hold no other, and live as long as it does. */
#ifndef RELIVE_RUNTIME_FLOWS_SPEC_H
#define RELIVE_RUNTIME_FLOWS_SPEC_H

#include "base/json.h"

#define FLOW_MAX_TEXT_BYTES ((size_t)4 << 20)
#define FLOW_MAX_NODES 1024
#define FLOW_MAX_LINKS 16384
#define FLOW_MAX_NAME_BYTES                                                                     \
    200                        /* of the flow or an actor; it holds no '/', '#' or control code \
                                */
#define FLOW_MAX_FSM_KEYS 1024 /* states, and inputs of one state */
#define FLOW_MAX_COPIES 1024
#define FLOW_MAX_BATCH_EVENTS 100000000
#define FLOW_MAX_WINDOW_EVENTS 1000000
/* These two keep an actor's reply within RELIVE_MAX_PAYLOAD_BYTES. */
#define FLOW_MAX_WINDOW_BYTES ((size_t)40 << 20)
#define FLOW_MAX_EMITTED_BYTES ((size_t)60 << 20) /* by a user's type, for one command */
#define FLOW_MAX_SPAN_MS INT64_C(3155760000000)   /* 100 years */
#define FLOW_MAX_OVERLAP 1000000                  /* size / slide, of windows in time */
#define FLOW_MAX_PROBLEMS 1000                    /* that are listed; the rest are counted */

enum node_type {
    NODE_THRESHOLD,
    NODE_FILTER,
    NODE_STATS,
    NODE_WINDOW,
    NODE_ZSCORE,
    NODE_FSM,
    NODE_LOG,
    NODE_USER
};

enum comparison {
    COMPARE_LESS,
    COMPARE_AT_MOST,
    COMPARE_GREATER,
    COMPARE_AT_LEAST,
    COMPARE_EQUAL,
    COMPARE_UNEQUAL
};

struct prefix_filter {
    const char *field;
    const char *prefix;
    bool include;
};

struct fsm_move {
    const char *input;
    size_t next; /* an index into the states */
};

struct fsm_state {
    const char *name;
    const struct fsm_move *moves; /* sorted by input */
    size_t move_count;
};

/* How events are cut into batches or windows. `event-count: N` and `duration` have slide = size. */
enum span_unit {
    SPAN_ALL, /* all events so far; size and slide are 0 */
    SPAN_EVENTS,
    SPAN_MS
};

struct flow_span {
    enum span_unit unit;
    int64_t size;
    int64_t slide; /* at least 1. It may exceed the size, which leaves gaps */
};

/* In rising order of rank. These numbers are stored. */
enum state_function {
    CALC_LOCAL = 0,
    COLLECT_LOCAL = 1,
    LOG_BATCH = 2,
    SPARK_BATCH = 3,
    STATE_FUNCTIONS
};

struct flow_node {
    const char *name;
    size_t place; /* in the file's `actors`, for paths in messages */
    enum node_type type;
    const char *type_name;
    const void *user_type;     /* NODE_USER: what the look-up gave */
    const char *params_json;   /* an object, on one line, without `group`; "{}" if there was none */
    const struct json *params; /* the same, parsed */
    /* The field that it reads as a number: a threshold's `key`, or the `field` of stats, zscore or
     * a user's type that has such a param. Else NULL. */
    const char *number_field;
    union {
        struct {
            double value;
            enum comparison op;
        } threshold;
        struct {
            const struct prefix_filter *items;
            size_t count;
        } filters;
        struct flow_span window; /* never SPAN_ALL */
        double score;            /* of zscore */
        struct {
            const char *key;
            const struct fsm_state *states; /* sorted by name, with strcmp */
            size_t state_count;
            size_t start;
        } fsm;
        const char *file; /* of log; NULL for standard output */
    };

    const char *group_by; /* or NULL */
    uint32_t copies;      /* at least 1 */
    bool has_copies;      /* more than 1, so that names end in #0, #1 */
    bool broadcast;       /* else round-robin */

    /* Stats, zscore and stateful user types take all four functions. Window and fsm have only
     * CALC_LOCAL, and the others none. */
    bool enabled[STATE_FUNCTIONS];
    enum state_function batch; /* the highest that is enabled; CALC_LOCAL if there is no batch */
    struct flow_span update;   /* of all the enabled batch functions */

    const size_t *targets; /* indexes of later nodes, in the order of the links, each once */
    size_t target_count;
    size_t source_count; /* links that point to it; with none it takes the input */
};

struct flow_spec {
    const char *name;
    const char *json; /* the whole flow on one line, to be stored and parsed again */
    /* Each comes after all that link to it, and else as in the file. */
    const struct flow_node *nodes;
    size_t node_count;
    struct arena arena;
};

struct user_type_facts {
    const void *type;
    bool stateful;
    bool has_batch; /* without it, only calc-local is allowed */
};

/* Users' types. Each function may be NULL. */
struct type_finder {
    /* False if there is no such type. */
    bool (*find)(void *context, const char *name, struct user_type_facts *facts);
    /* For suggestions: the name at this index, or NULL past the last. */
    const char *(*name_at)(void *context, size_t index);
    /* Anything but RELIVE_OK is listed as an error at the actor's `params`. */
    relive_status (*check)(void *context, const void *type, const char *params_json,
                           relive_error *error);
    void *context;
    /* For a stored flow read without its plug-in: an unknown type is NODE_USER with no
     * `user_type`, stateful and with a batch function. */
    bool accept_unknown;
};

/* Lines of "path: what is wrong\n", safe to print. Both only grow. */
struct flow_report {
    struct buffer errors, warnings;
    size_t error_count, warning_count;
};

static inline struct flow_report rl_flow_report(const struct allocator *allocator)
{
    return (struct flow_report){.errors = rl_buffer(allocator), .warnings = rl_buffer(allocator)};
}

RELIVE_TOOL void rl_flow_report_free(struct flow_report *report);

/* RELIVE_INVALID with all the errors in the report, RELIVE_NO_MEMORY, or RELIVE_OK and a spec.
 * `types` may be NULL. */
relive_status rl_flow_spec_parse(struct slice text, const struct type_finder *types,
                                 const struct allocator *allocator, struct flow_spec **spec,
                                 struct flow_report *report);
/* NULL is fine. */
RELIVE_TOOL void rl_flow_spec_free(struct flow_spec *spec);

/* NULL if there is none. */
const struct flow_node *rl_flow_spec_node(const struct flow_spec *spec, struct slice name);
/* Such as "log-batch". */
const char *rl_state_function_name(enum state_function function);

/* The graph, for Graphviz. */
RELIVE_TOOL void rl_flow_spec_dot(const struct flow_spec *spec, struct buffer *to);

/* Whether the actors that `stored` left can go on as those of `changed`. RELIVE_INVALID with an
 * error for each thing that no longer fits, RELIVE_NO_MEMORY, or RELIVE_OK. What fits but applies
 * only to rows still to come (an added actor, another threshold) is a warning. Nodes are matched by
 * name, and their indexes may differ. */
relive_status rl_flow_spec_compare(const struct flow_spec *stored, const struct flow_spec *changed,
                                   struct flow_report *report);

#endif
