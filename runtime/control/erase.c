/* The operation `erase`. Arguments: dry run, exceed budget, a count and that many names. A row for
 * each actor: its name, its number, and its counts of events, timers and parked letters. */
#include "runtime/control/operation.h"

#include "base/error.h"
#include "journal/cluster.h"
#include "journal/journal.h"

#include <relive/erase.h>

struct erasing {
    struct control_call *call;
    relive_error unheard; /* why a row did not reach the client */
};

/* The erasure is done by now, whether the client hears of it or not. */
static void tell(void *context, const relive_erased *erased)
{
    struct erasing *erasing = context;
    struct buffer *row = rl_control_row(erasing->call, 0);
    rl_control_append_text(row, erased->actor);
    rl_buffer_append_varint(row, erased->seq);
    rl_buffer_append_varint(row, erased->deleted);
    rl_buffer_append_varint(row, erased->timers);
    rl_buffer_append_varint(row, erased->parked);
    (void)rl_control_emit(erasing->call, &erasing->unheard);
}

static relive_status run(struct control_call *call, relive_error *error)
{
    const struct allocator *allocator = rl_journal_host(call->journal)->allocator;
    struct reader *arguments = &call->arguments;
    struct erasing erasing = {.call = call};
    relive_erase_options options = {RELIVE_ERASE_OPTIONS_INIT, .each = tell, .context = &erasing};
    options.dry_run = rl_read_varint(arguments);
    options.exceed_budget = rl_read_varint(arguments);
    uint64_t count = rl_read_varint(arguments);
    if (count > arguments->left)
        return rl_control_check_arguments(&(struct control_call){.arguments.failed = true}, error);
    const char **actors = rl_allocate_zeroed(allocator, (size_t)count + 1, sizeof *actors);
    if (!actors)
        return rl_no_memory(error);
    for (size_t i = 0, kept = 0; i < count; i++) {
        const char *actor = rl_read_text(arguments);
        arguments->failed |= !actor;
        if (actor && !rl_control_is_foreign(call, actor))
            actors[kept++] = actor;
    }
    options.actors = actors;
    relive_status status = rl_control_check_arguments(call, error);
    if (status == RELIVE_OK)
        status = relive_erase(call->journal, &options, NULL, error);
    rl_release(allocator, actors);
    if (status != RELIVE_OK || erasing.unheard.status == RELIVE_OK)
        return status;
    return rl_fail(error, erasing.unheard.status, "%s, but the list is cut short: %s",
                   options.dry_run ? "nothing was changed" : "it is done", erasing.unheard.message);
}

static uint64_t shards(struct reader arguments)
{
    rl_read_varint(&arguments);
    rl_read_varint(&arguments);
    rl_read_varint(&arguments);
    shard_set found = 0;
    for (const char *actor; arguments.left && (actor = rl_read_text(&arguments));)
        found |= rl_shard_bit(rl_shard_of_name(rl_slice_of(actor)));
    return found;
}

const struct operation rl_erase_operation = {.name = "erase", .run = run, .shards = shards};
