/* relive metrics: the live owner's counts and times. */
#include "base/error.h"
#include "cli/node_metrics.h"
#include "cli/output.h"
#include "cli/owner.h"
#include "cli/report.h"

struct gathering {
    bool as_json;
    uint64_t node;       /* whose row comes; 0 for a folder's owner */
    struct buffer texts; /* for node_metrics_merge */
};

static relive_status take(void *context, uint8_t tag, struct reader *row, relive_error *error)
{
    (void)tag;
    struct gathering *gathering = context;
    if (gathering->node && gathering->as_json) {
        rl_read_u8(row); /* the object's brace */
        output_text("{\"node\":");
        output_count(gathering->node);
        output_text(",");
    } else if (gathering->node) {
        rl_buffer_append_varint(&gathering->texts, gathering->node);
        rl_buffer_append_sized(&gathering->texts, rl_read_bytes(row, row->left));
        return gathering->texts.failed ? rl_no_memory(error) : RELIVE_OK;
    }
    output_write(rl_read_bytes(row, row->left));
    return RELIVE_OK;
}

static void print_merged(const struct gathering *gathering)
{
    struct buffer merged = rl_buffer(rl_system_allocator());
    node_metrics_merge(&merged, rl_buffer_slice(&gathering->texts));
    if (merged.failed)
        report_failure(RELIVE_NO_MEMORY, "there is no memory to merge the nodes' metrics");
    else
        output_write(rl_buffer_slice(&merged));
    rl_buffer_free(&merged);
}

static void run(const struct invocation *call)
{
    struct gathering gathering = {.as_json = call->flags[FLAG_JSON].given,
                                  .texts = rl_buffer(rl_system_allocator())};
    struct buffer arguments = rl_buffer(rl_system_allocator());
    rl_buffer_append_varint(&arguments, gathering.as_json);
    const struct owner_request request = {.operation = "metrics",
                                          .arguments = &arguments,
                                          .needs_system = true,
                                          .on_row = take,
                                          .context = &gathering,
                                          .node = &gathering.node};
    if (owner_run(call, &request) && gathering.texts.size)
        print_merged(&gathering);
    rl_buffer_free(&gathering.texts);
    rl_buffer_free(&arguments);
}

static const struct verb_flag flags[] = {{0}};

const struct verb metrics_verb = {
    .name = "metrics",
    .summary = "Print the live owner's counts and times, for Prometheus",
    .details = "Asks the process that owns the store, and prints Prometheus's text format; with\n"
               "--json, one object. The counts start when that process opened the store.\n"
               "On PostgreSQL it asks every node: samples get the label `node`, and --json\n"
               "prints an object for each.",
    .example = "relive metrics bank.db > relive.prom",
    .flags = flags,
    .run = run,
};
