/* relive metrics: the live owner's counts and times. */
#include "cli/output.h"
#include "cli/owner.h"

static relive_status print(void *context, uint8_t tag, struct reader *row, relive_error *error)
{
    (void)context, (void)tag, (void)error;
    output_write(rl_read_bytes(row, row->left));
    return RELIVE_OK;
}

static void run(const struct invocation *call)
{
    struct buffer arguments = rl_buffer(rl_system_allocator());
    rl_buffer_append_varint(&arguments, call->flags[FLAG_JSON].given);
    const struct owner_request request = {
        .operation = "metrics", .arguments = &arguments, .needs_system = true, .on_row = print};
    owner_run(call, &request);
    rl_buffer_free(&arguments);
}

static const struct verb_flag flags[] = {{0}};

const struct verb metrics_verb = {
    .name = "metrics",
    .summary = "Print the live owner's counts and times, for Prometheus",
    .details = "Asks the process that owns the store, and prints Prometheus's text format; with\n"
               "--json, one object. The counts start when that process opened the store.",
    .example = "relive metrics bank.db > relive.prom",
    .flags = flags,
    .run = run,
};
