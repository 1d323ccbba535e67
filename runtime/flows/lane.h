/* The state of one actor of a node: one group's, in one copy.
 *
 * An input meets two stages. The first cuts inputs into batches, which depends on no result. The
 * second runs the trigger and the rolling update, and puts each batch's result in the state's place
 * at the point where the batch closed. While a result is out, inputs queue between the two. So the
 * arithmetic is the same however late a result comes. */
#ifndef RELIVE_RUNTIME_FLOWS_LANE_H
#define RELIVE_RUNTIME_FLOWS_LANE_H

#include "base/array.h"
#include "runtime/flows/types.h"

#include <relive/message.h>

/* The inputs of open batches whose places lie within one slide. */
struct pane {
    int64_t start;
    uint64_t first_seq;
};

/* An input between the stages. */
struct step {
    struct input input;
    uint64_t ordinal;
    bool triggers, rolls;
};

/* A batch that has closed, and that the second stage has not reached. */
struct closed_batch {
    uint64_t steps; /* it follows this many, of all that were ever queued */
    uint64_t first_seq, last_seq;
    int64_t start;
    enum state_function source; /* CALC_LOCAL until it has its result */
    uint64_t *words;            /* the result, or until then the local one; or NULL */
};

struct lane {
    const struct role *role;
    uint32_t copy;
    bool has_no_group; /* it only counts the rows that lack the group's field */

    uint64_t seq;     /* events applied */
    uint64_t seen;    /* inputs of all the copies, which says whose turn it is */
    uint64_t ordinal; /* inputs journaled */
    uint64_t count, passed, skipped, late;

    bool has_start;
    int64_t start;       /* of the oldest open batch, which holds all of `panes` and `held` */
    struct buffer panes; /* struct pane, by start */
    struct buffer held;  /* struct input, as they came */
    size_t held_bytes;   /* the sum of their rl_member_bytes */

    struct buffer steps;   /* struct step */
    struct buffer batches; /* struct closed_batch */
    size_t steps_done, batches_done;
    uint64_t step_count;  /* ever queued */
    uint64_t batch_count; /* ever closed. They are numbered from 0 */

    union figures figures;
    enum state_function source;
    uint64_t covered; /* of a batch of all events: the `count` that `figures` is the result for */

    /* Not part of the state. Triggers must see the state before each event, so they run inside
     * `apply`; `decide` sets `is_live` for the length of its turn, and replay never runs them. */
    bool is_live;
    struct buffer notes;
    size_t held_noted;   /* this many of `held`, from the first, are members in `notes` */
    uint64_t excess;     /* events that the trigger emitted, and `notes` had no room for */
    uint64_t seq_offset; /* the journal's numbers are this much higher, after an erasure */
    uint64_t snapshot_seq;
    int64_t timer_at;
};

/* An EVENT_INPUT, decoded. */
struct arrival {
    struct input input; /* `place` is its time, if it was stored */
    bool is_skipped, is_own;
};

void rl_arrival_write(struct buffer *to, const struct role *role, const struct arrival *arrival);
/* The text goes in the arena. */
relive_status rl_arrival_read(struct slice json, struct arena *arena, struct arrival *arrival,
                              relive_error *error);

/* NULL if memory runs out. */
struct lane *rl_lane_create(const struct role *role, const char *actor);
void rl_lane_free(struct lane *lane);
relive_status rl_lane_apply(struct lane *lane, const relive_message *event, relive_error *error);

/* NULL unless it has closed, and lacks its result. */
struct closed_batch *rl_lane_unanswered(const struct lane *lane, uint64_t number);
void rl_lane_note_batch(struct lane *lane, uint64_t number, const struct closed_batch *batch);

static inline size_t rl_lane_queued_batches(const struct lane *lane)
{
    return LENGTH(struct closed_batch, &lane->batches) - lane->batches_done;
}

/* When the open window in time ends; 0 if there is none with an input in it. */
static inline int64_t rl_lane_window_end(const struct lane *lane)
{
    const struct flow_span *span = &lane->role->span;
    return span->unit == SPAN_MS && lane->panes.size ? lane->start + span->size : 0;
}

/* What an input adds to a window, with an allowance for its note. */
static inline size_t rl_member_bytes(const struct input *input)
{
    return input->text ? strlen(input->text) + 8 : 0;
}

/* Appends a copy of an item that starts with a struct input, and of its text. */
bool rl_inputs_push(struct buffer *list, const struct input *item, size_t size);

void rl_lane_save(const struct lane *lane, struct buffer *to);
/* Into a fresh lane. False if the bytes do not fit it, or memory runs out. */
bool rl_lane_load(struct lane *lane, struct slice saved);
void rl_lane_show(const struct lane *lane, struct buffer *to);

#endif
