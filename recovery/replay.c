/* Bringing one actor's state back: find the origin, then apply the tail. */
#include "recovery/replay.h"

#include "base/error.h"
#include "base/options.h"
#include "recovery/tail.h"

#include <inttypes.h>

enum {
    STEP_EVENTS = 1024,
    STEP_BYTES = 1 << 20,
    MOST_ATTEMPTS = 32, /* against an owner that keeps deleting the events being read */
};

struct replay {
    const struct allocator *allocator;
    struct goal goal;
    unsigned attempts;
    bool has_origin;
    uint64_t snapshot_seq;
    relive_cursor *cursor;
    struct origin origin;
};

relive_status rl_replay_begin(relive_journal *journal, const struct model *model, struct slice name,
                              const relive_replay_options *options, struct replay **replay,
                              relive_error *error)
{
    struct goal goal = {.journal = journal, .model = model, .name = name};
    relive_status status = rl_options_read(&goal.options, sizeof goal.options, options,
                                           "relive_replay_options", error);
    if (status != RELIVE_OK)
        return status;
    const struct allocator *allocator = rl_journal_host(journal)->allocator;
    struct replay *begun = rl_allocate(allocator, sizeof *begun);
    if (!begun)
        return rl_no_memory(error);
    *begun = (struct replay){.allocator = allocator, .goal = goal};
    *replay = begun;
    return RELIVE_OK;
}

static void forget_attempt(struct replay *replay)
{
    if (replay->cursor)
        relive_cursor_close(replay->cursor);
    rl_state_free(replay->goal.model, &replay->origin.progress.state);
    replay->cursor = NULL;
    replay->has_origin = false;
}

void rl_replay_free(struct replay *replay)
{
    if (!replay)
        return;
    forget_attempt(replay);
    rl_release(replay->allocator, replay);
}

static relive_status start_attempt(struct replay *replay, relive_error *error)
{
    struct origin *origin = &replay->origin;
    uint64_t seq_before = origin->head.seq;
    relive_status status = rl_origin_find(&replay->goal, origin, error);
    /* A history that does not grow can be overtaken only so often, so an actor that is loading
     * itself never gives up. */
    replay->attempts += origin->head.seq != seq_before;
    if (status != RELIVE_OK)
        return status;
    replay->has_origin = true;
    replay->snapshot_seq = origin->progress.seq;
    if (origin->progress.seq == origin->last_seq)
        return RELIVE_OK;
    return rl_tail_open(&replay->goal, origin->head, &origin->progress, origin->last_seq,
                        &replay->cursor, error);
}

/* Whether the next event was deleted after this attempt had begun. */
static bool was_overtaken(const struct replay *replay)
{
    relive_head head;
    return relive_journal_head(replay->goal.journal, (const char *)replay->goal.name.data, &head,
                               NULL) == RELIVE_OK &&
           head.deleted_to > replay->origin.progress.seq;
}

static relive_status explain_unread(struct replay *replay, relive_status status,
                                    const relive_error *cause, relive_error *error)
{
    const struct origin *origin = &replay->origin;
    if (was_overtaken(replay)) {
        if (replay->attempts == MOST_ATTEMPTS)
            return rl_fail(error, RELIVE_HISTORY_GONE,
                           "its events are deleted faster than they can be read; try again");
        forget_attempt(replay);
        return RELIVE_OK;
    }
    if (origin->passed_over)
        return rl_fail(error, status, "%s; and %s", cause->message, origin->reason.message);
    return rl_fail(error, status, "%s", cause->message);
}

static relive_status apply_some(struct replay *replay, relive_error *error)
{
    const relive_replay_options *options = &replay->goal.options;
    struct progress *progress = &replay->origin.progress;
    size_t bytes = 0;
    for (int count = 0; progress->seq < replay->origin.last_seq; count++) {
        if (count == STEP_EVENTS || bytes >= STEP_BYTES)
            return RELIVE_OK;
        const relive_event *event;
        relive_error cause;
        relive_status status = rl_tail_next(replay->cursor, progress->seq + 1, &event, &cause);
        if (status == RELIVE_END) {
            progress->seq = replay->origin.last_seq;
            break;
        }
        if (status != RELIVE_OK)
            return explain_unread(replay, status, &cause, error);
        if (options->has_time && event->time > options->time)
            break;
        status = rl_tail_apply(replay->goal.model, progress, event, error);
        if (status != RELIVE_OK)
            return status;
        bytes += event->message->data.size;
    }
    return RELIVE_END;
}

static void warn_of_passed_over(const struct replay *replay)
{
    const struct origin *origin = &replay->origin;
    const char *actor = (const char *)replay->goal.name.data;
    rl_log(rl_journal_host(replay->goal.journal), RELIVE_LOG_WARNING, origin->reason.status, actor,
           "actor " QUOTED " passed over %u snapshot%s and replayed from event %" PRIu64 ": %s",
           actor, origin->passed_over, origin->passed_over == 1 ? "" : "s",
           replay->snapshot_seq + 1, origin->reason.message);
}

relive_status rl_replay_step(struct replay *replay, struct replay_result *result,
                             relive_error *error)
{
    relive_status status = replay->has_origin ? RELIVE_OK : start_attempt(replay, error);
    if (status == RELIVE_OK)
        status = apply_some(replay, error);
    if (status == RELIVE_OK)
        return RELIVE_OK;
    if (status != RELIVE_END) {
        forget_attempt(replay);
        return rl_context(error, status, "actor " QUOTED, (const char *)replay->goal.name.data);
    }
    struct progress *progress = &replay->origin.progress;
    if (replay->origin.warns && replay->goal.model)
        warn_of_passed_over(replay);
    *result = (struct replay_result){.state = progress->state,
                                     .seq = progress->seq,
                                     .snapshot_seq = replay->snapshot_seq,
                                     .events = progress->seq - replay->snapshot_seq,
                                     .highest_seq = replay->origin.head.seq};
    progress->state.value = NULL;
    forget_attempt(replay);
    return RELIVE_END;
}

relive_status rl_replay_whole(relive_journal *journal, const struct model *model, struct slice name,
                              const relive_replay_options *options, struct replay_result *result,
                              relive_error *error)
{
    struct replay *replay = NULL;
    relive_status status = rl_replay_begin(journal, model, name, options, &replay, error);
    while (status == RELIVE_OK)
        status = rl_replay_step(replay, result, error);
    rl_replay_free(replay);
    return status == RELIVE_END ? RELIVE_OK : status;
}

bool rl_replay_found_gone(relive_journal *journal, const char *actor, relive_status refusal)
{
    relive_head head;
    return refusal == RELIVE_HISTORY_GONE &&
           relive_journal_head(journal, actor, &head, NULL) == RELIVE_OK && head.gone;
}
