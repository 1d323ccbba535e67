/* What the parts of a flow's validation share: places in its JSON, typed reads, and the report.
 *
 * A read that fails reports why and lets validation go on, so that all errors are found at once. */
#ifndef RELIVE_RUNTIME_FLOWS_SPEC_CHECK_H
#define RELIVE_RUNTIME_FLOWS_SPEC_CHECK_H

#include "base/suggest.h"
#include "runtime/flows/spec.h"

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* A place in the flow's JSON, which knows its path. The root has no parent. */
struct spot {
    const struct json *json; /* NULL where nothing is */
    const struct spot *parent;
    const char *key; /* NULL in an array */
    size_t index;
};

struct checker {
    struct flow_report *report;
    struct arena *arena;
    const struct type_finder *types;
    bool out_of_memory;
};

/* A member that is null counts as missing. */
struct spot rl_spot_member(const struct spot *object, const char *key);
/* For walking an array or object: past the last, `json` is NULL. */
struct spot rl_spot_first(const struct spot *container);
void rl_spot_next(struct spot *spot);

void rl_check_error(struct checker *checker, const struct spot *spot, const char *format, ...)
    RELIVE_PRINTF(3, 4);
void rl_check_warning(struct checker *checker, const struct spot *spot, const char *format, ...)
    RELIVE_PRINTF(3, 4);
/* "unknown WHAT 'typed'", then the suggestion or else the words that are known, if any. */
void rl_check_unknown(struct checker *checker, const struct spot *spot, const char *what,
                      struct suggestion near, const char *const *known);
/* RELIVE_NO_MEMORY, RELIVE_INVALID if the report has more errors than it had, or RELIVE_OK. */
relive_status rl_check_outcome(const struct checker *checker, size_t errors_before);

/* Zeroed, from the arena. */
void *rl_check_allocate(struct checker *checker, size_t count, size_t size);
/* The value on one line, in the arena. */
const char *rl_check_json_text(struct checker *checker, const struct json *value);

/* For all of these, a missing value is an error, and an error gives false, NULL or -1. */
bool rl_check_kind(struct checker *checker, const struct spot *spot, enum json_kind kind);
/* True for any object, though keys that are unknown or repeated are reported. */
bool rl_check_object(struct checker *checker, const struct spot *spot, const char *const *keys);
const char *rl_check_text(struct checker *checker, const struct spot *spot);
const char *rl_check_filled_text(struct checker *checker, const struct spot *spot);
int rl_check_choice(struct checker *checker, const struct spot *spot, const char *const *words);
bool rl_check_number(struct checker *checker, const struct spot *spot, double *value);
int64_t rl_check_whole(struct checker *checker, const struct spot *spot, int64_t least,
                       int64_t most);

/* The `name` of the flow or an actor. One with a bad character is reported, but still given. */
const char *rl_check_name(struct checker *checker, const struct spot *object);
/* Reads one item of `actors`. The name stays NULL if it has none. */
void rl_check_actor(struct checker *checker, const struct spot *actor, struct flow_node *node);
/* For a built-in type. */
void rl_check_params(struct checker *checker, const struct spot *params, struct flow_node *node);
void rl_check_state(struct checker *checker, const struct spot *state, struct user_type_facts facts,
                    struct flow_node *node);
/* Refuses windows in time of which too many would be open at once. */
void rl_check_overlap(struct checker *checker, const struct spot *slide, struct flow_span span);

static inline bool rl_span_equal(struct flow_span a, struct flow_span b)
{
    return a.unit == b.unit && a.size == b.size && a.slide == b.slide;
}

#endif
