/* The next stretch of the feed, as one projection sees it: filtered, upcast, addressed, copied. */
#ifndef RELIVE_RUNTIME_PROJECTIONS_BATCH_H
#define RELIVE_RUNTIME_PROJECTIONS_BATCH_H

#include "runtime/projections/plan.h"

struct projected_event {
    relive_event event; /* first, so that the batch's pointers lead to these */
    relive_message message;
    struct slice provenance;
    const char *to; /* NULL for a callback's */
};

struct event_batch {
    const struct durables *durables;
    const struct plan *plan;
    struct arena arena;
    const relive_event **events;
    size_t count;
    size_t capacity;
    size_t bytes;
    uint64_t generation;
    uint64_t position; /* every event up to here is in the batch, or is not for this projection */
    bool is_at_end;
    uint64_t log_end; /* if so, the last position of the log, and else 0 */
};

struct event_batch rl_event_batch(const struct durables *durables, const struct plan *plan);
void rl_event_batch_clear(struct event_batch *batch);
void rl_event_batch_free(struct event_batch *batch);

/* Fills an empty batch with what `limit` stored events become, or fewer; its work is bounded. If it
 * fails, the batch has all that came before the cause, and the cursor must not be used again. */
relive_status rl_event_batch_gather(struct event_batch *batch, relive_cursor *cursor, size_t limit,
                                    uint64_t generation, relive_error *error);

static inline const struct projected_event *rl_event_batch_get(const struct event_batch *batch,
                                                               size_t index)
{
    return (const struct projected_event *)(const void *)batch->events[index];
}

#endif
