/* The operations `reset-projection` and `forget-projection`. */
#include "journal/cluster.h"
#include "recovery/offsets.h"
#include "runtime/control/operation.h"

#include <relive/projection.h>

static relive_status reset(struct control_call *call, relive_error *error)
{
    const char *name = rl_read_text(&call->arguments);
    uint64_t position = rl_read_varint(&call->arguments);
    relive_status status = rl_control_check_arguments(call, error);
    return status == RELIVE_OK ? relive_reset_projection(call->journal, name, position, error)
                               : status;
}

static relive_status forget(struct control_call *call, relive_error *error)
{
    const char *name = rl_read_text(&call->arguments);
    relive_status status = rl_control_check_arguments(call, error);
    return status == RELIVE_OK ? relive_forget_projection(call->journal, name, error) : status;
}

static uint64_t shards(struct reader arguments)
{
    const char *name = rl_read_text(&arguments);
    return rl_shard_bit(rl_shard_of_owner(rl_offset_key(name ? name : "").owner));
}

const struct operation rl_reset_operation = {
    .name = "reset-projection", .run = reset, .shards = shards};
const struct operation rl_forget_operation = {
    .name = "forget-projection", .run = forget, .shards = shards};
