/* The table of operations, and what they all use. */
#include "runtime/control/operation.h"

#include "base/error.h"
#include "journal/cluster.h"

static const struct operation *const operations[] = {
    &rl_compact_operation, &rl_drop_operation,   &rl_erase_operation, &rl_forget_operation,
    &rl_metrics_operation, &rl_parked_operation, &rl_reset_operation, &rl_trim_operation,
};

const struct operation *rl_control_find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(operations); i++)
        if (strcmp(operations[i]->name, name) == 0)
            return operations[i];
    return NULL;
}

uint64_t rl_control_shards(const char *name, struct reader arguments)
{
    const struct operation *operation = rl_control_find(name);
    return operation && operation->shards ? operation->shards(arguments) : 0;
}

uint64_t rl_control_shards_of_actor(struct reader arguments)
{
    const char *actor = rl_read_text(&arguments);
    return actor && *actor ? rl_shard_bit(rl_shard_of_name(rl_slice_of(actor))) : ALL_SHARDS;
}

uint64_t rl_control_first_shard(struct reader arguments)
{
    (void)arguments;
    return rl_shard_bit(0);
}

bool rl_control_is_foreign(const struct control_call *call, const char *actor)
{
    return call->foreign_shards &&
           call->foreign_shards & rl_shard_bit(rl_shard_of_name(rl_slice_of(actor)));
}

relive_status rl_control_run(struct control_call *call, const char *name, relive_error *error)
{
    const struct operation *operation = rl_control_find(name);
    if (!operation)
        return rl_fail(error, RELIVE_INVALID,
                       "the store's owner, with Relive %s, has no operation " QUOTED,
                       relive_version(), name);
    relive_status status = operation->run(call, error);
    rl_buffer_free(&call->row);
    return status;
}

relive_status rl_control_check_arguments(const struct control_call *call, relive_error *error)
{
    if (!call->arguments.failed && !call->arguments.left)
        return RELIVE_OK;
    return rl_fail(error, RELIVE_INVALID,
                   "the request is malformed; use the command of Relive %s, as the owner does",
                   relive_version());
}

struct buffer *rl_control_row(struct control_call *call, uint8_t tag)
{
    rl_buffer_clear(&call->row);
    rl_buffer_append_u8(&call->row, tag);
    return &call->row;
}

relive_status rl_control_emit(struct control_call *call, relive_error *error)
{
    return call->row.failed ? rl_no_memory(error) : call->deliver(call, false, error);
}

relive_status rl_control_confirm(struct control_call *call, relive_error *error)
{
    return call->row.failed ? rl_no_memory(error) : call->deliver(call, true, error);
}

bool rl_control_is_abandoned(struct control_call *call)
{
    return call->is_abandoned && call->is_abandoned(call);
}
