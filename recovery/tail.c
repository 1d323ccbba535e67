/* Applying the events after a point. */
#include "recovery/tail.h"

#include "base/error.h"
#include "journal/cursor.h"
#include "recovery/upcast.h"

#include <inttypes.h>

relive_status rl_tail_open(const struct goal *goal, relive_head head,
                           const struct progress *progress, uint64_t last_seq,
                           relive_cursor **cursor, relive_error *error)
{
    relive_range range = {progress->seq + 1, last_seq, UINT64_MAX};
    return rl_journal_read_from(goal->journal, goal->name, head, &range, progress->position, cursor,
                                error);
}

relive_status rl_tail_next(relive_cursor *cursor, uint64_t seq, const relive_event **event,
                           relive_error *error)
{
    cursor->is_replay = true;
    cursor->has_passed_loss = false;
    relive_status status = relive_cursor_next(cursor, event, error);
    if (cursor->has_passed_loss && (status == RELIVE_OK || status == RELIVE_END))
        return status;
    if (status == RELIVE_END || (status == RELIVE_OK && (*event)->seq != seq))
        return rl_fail(error, RELIVE_DAMAGED,
                       "event %" PRIu64 " is missing from the journal; run `relive verify`", seq);
    if (status != RELIVE_OK)
        return rl_context(error, status, "event %" PRIu64 " cannot be read", seq);
    return RELIVE_OK;
}

relive_status rl_tail_apply(const struct model *model, struct progress *progress,
                            const relive_event *event, relive_error *error)
{
    struct state *state = &progress->state;
    relive_status status = model ? rl_upcast_apply(model, state, event->message, error) : RELIVE_OK;
    if (status != RELIVE_OK) {
        /* `apply` can return any status, and some would mean another thing to our callers. */
        if (status != RELIVE_INCOMPATIBLE && status != RELIVE_NO_MEMORY)
            status = RELIVE_FAILED;
        return rl_context(error, status, "event %" PRIu64 " of type " QUOTED, event->seq,
                          relive_message_type(event->message));
    }
    if (event->time > state->latest_time)
        state->latest_time = event->time;
    progress->seq = event->seq;
    progress->position = event->position;
    return RELIVE_OK;
}
