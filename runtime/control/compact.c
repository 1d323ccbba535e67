/* The operation `compact`. */
#include "runtime/control/operation.h"

static relive_status run(struct control_call *call, relive_error *error)
{
    relive_compact_options options = {RELIVE_COMPACT_OPTIONS_INIT};
    options.range_events = rl_read_varint(&call->arguments);
    options.exceed_budget = rl_read_varint(&call->arguments);
    relive_status status = rl_control_check_arguments(call, error);
    return status == RELIVE_OK ? relive_journal_compact(call->journal, &options, error) : status;
}

const struct operation rl_compact_operation = {
    .name = "compact", .run = run, .shards = rl_control_first_shard};
