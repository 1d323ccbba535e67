/* The operation `drop-snapshots`. */
#include "base/error.h"
#include "runtime/control/operation.h"

#include <relive/recovery.h>

struct dropping {
    struct control_call *call;
    relive_error unheard; /* why a row did not reach the client */
};

/* It goes on when nobody takes the rows: what is dropped must not depend on that. */
static relive_status emit(struct dropping *dropping, bool goes, const relive_snapshot *snapshot)
{
    /* What stays was listed by the node that had it first; what goes is news in any case. */
    if (!goes && rl_control_is_foreign(dropping->call, snapshot->actor))
        return RELIVE_OK;
    struct buffer *row = rl_control_row(dropping->call, goes);
    rl_control_append_text(row, snapshot->actor);
    rl_buffer_append_varint(row, snapshot->seq);
    rl_buffer_append_varint(row, snapshot->bytes);
    rl_buffer_append_varint(row, snapshot->position);
    rl_buffer_append_varint(row, (uint64_t)snapshot->time);
    rl_buffer_append_varint(row, snapshot->state_version);
    rl_buffer_append_varint(row, snapshot->partial);
    rl_control_append_text(row, snapshot->damage);
    (void)rl_control_emit(dropping->call, &dropping->unheard);
    return RELIVE_OK;
}

static relive_status on_dropped(void *context, const relive_snapshot *snapshot)
{
    return emit(context, true, snapshot);
}

static relive_status on_kept(void *context, const relive_snapshot *snapshot)
{
    return emit(context, false, snapshot);
}

static relive_status run(struct control_call *call, relive_error *error)
{
    struct dropping dropping = {.call = call};
    relive_drop_options options = {RELIVE_DROP_OPTIONS_INIT, .dropped = on_dropped, .kept = on_kept,
                                   .context = &dropping};
    options.actor = rl_read_text(&call->arguments);
    options.after_position = rl_read_varint(&call->arguments);
    options.dry_run = rl_read_varint(&call->arguments);
    relive_status status = rl_control_check_arguments(call, error);
    if (status == RELIVE_OK)
        status = relive_drop_snapshots(call->journal, &options, error);
    if (status != RELIVE_OK || dropping.unheard.status == RELIVE_OK)
        return status;
    return rl_fail(error, dropping.unheard.status, "it is done, but the list is cut short: %s",
                   dropping.unheard.message);
}

const struct operation rl_drop_operation = {.name = "drop-snapshots",
                                            .run = run,
                                            .shards = rl_control_shards_of_actor,
                                            .sorted_tags = 1 << false | 1 << true};
