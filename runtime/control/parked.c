/* The operation `parked`: retrying or discarding one parked message, or all. */
#include "runtime/mail/parked.h"

#include "base/error.h"
#include "runtime/control/operation.h"

#include <relive/mail.h>

struct change {
    struct control_call *call;
    const char *id; /* NULL for all */
    bool retries;
    bool is_dry_run;
    uint64_t newest; /* what is retried and parked again lies past this, and is left alone */
    bool has_found;
    relive_error failure;
};

static relive_status carry_out(struct change *change, const char *id)
{
    struct control_call *call = change->call;
    if (change->is_dry_run)
        return RELIVE_OK;
    if (!call->system)
        return rl_parked_change_alone(call->journal, id, change->retries, &change->failure);
    return (change->retries ? relive_retry_parked : relive_discard_parked)(call->system, id,
                                                                           &change->failure);
}

static relive_status visit(void *context, const relive_letter *letter)
{
    struct change *change = context;
    if (change->id ? strcmp(letter->id, change->id) != 0 : letter->position > change->newest)
        return RELIVE_OK;
    relive_status status = carry_out(change, letter->id);
    if (status == RELIVE_NOT_FOUND) {
        /* Somebody else was quicker. */
        change->failure.status = RELIVE_OK;
        return RELIVE_OK;
    }
    if (status != RELIVE_OK)
        return status;
    change->has_found = true;
    struct buffer *row = rl_control_row(change->call, 0);
    rl_control_append_text(row, letter->id);
    rl_control_append_text(row, letter->to);
    rl_control_append_text(row, relive_message_type(letter->message));
    status = rl_control_emit(change->call, &change->failure);
    return status == RELIVE_OK && change->id ? RELIVE_END : status;
}

static relive_status run(struct control_call *call, relive_error *error)
{
    struct change change = {.call = call};
    change.id = rl_read_text(&call->arguments);
    change.retries = rl_read_varint(&call->arguments);
    change.is_dry_run = rl_read_varint(&call->arguments);
    relive_journal_info info = {RELIVE_JOURNAL_INFO_INIT};
    relive_status status = rl_control_check_arguments(call, error);
    if (status == RELIVE_OK)
        status = relive_journal_describe(call->journal, &info, error);
    change.newest = info.position;
    if (status == RELIVE_OK)
        status = relive_list_parked(call->journal, visit, &change, error);
    if (change.failure.status != RELIVE_OK)
        return rl_fail(error, change.failure.status, "%s", change.failure.message);
    if (status == RELIVE_OK && change.id && !change.has_found)
        return rl_fail(error, RELIVE_NOT_FOUND,
                       "no message " QUOTED " is parked; `relive dead-letters` lists the ids",
                       change.id);
    return status == RELIVE_END ? RELIVE_OK : status;
}

const struct operation rl_parked_operation = {
    .name = "parked", .run = run, .shards = rl_control_first_shard};
