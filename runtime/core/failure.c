/* Making, sharing and logging failures. */
#include "runtime/core/failure.h"

#include "base/error.h"
#include "runtime/core/core.h"

static relive_failure describe(const relive_turn *turn, const char *path)
{
    bool starting = turn->cell->phase == PHASE_STARTING;
    bool is_refusal = turn->verdict >= RELIVE_DAMAGED && turn->verdict < RELIVE_NO_MEMORY;
    return (relive_failure){.cause = turn->cause,
                            .starting = starting,
                            .status = starting && is_refusal ? turn->verdict : RELIVE_FAILED,
                            .actor = rl_cell_ref(turn->cell),
                            .path = path,
                            .message_type =
                                turn->envelope ? relive_message_type(&turn->message) : NULL,
                            .text = turn->verdict_text.message};
}

static const char *keep_text(char **at, const char *text)
{
    const char *copy = *at;
    *at = stpcpy(*at, text) + 1;
    return copy;
}

struct failure *rl_failure_create(const relive_turn *turn)
{
    relive_failure seen = describe(turn, NULL);
    size_t path_size = rl_cell_write_path(turn->cell, NULL, 0) + 1;
    size_t size =
        path_size + strlen(seen.text) + 1 + (seen.message_type ? strlen(seen.message_type) + 1 : 0);
    struct failure *failure = rl_allocate(turn->system->host.allocator, sizeof *failure + size);
    if (!failure)
        return NULL;
    rl_cell_write_path(turn->cell, failure->texts, path_size);
    char *at = failure->texts + path_size;
    seen.path = failure->texts;
    seen.text = keep_text(&at, seen.text);
    if (seen.message_type)
        seen.message_type = keep_text(&at, seen.message_type);
    failure->seen = seen;
    atomic_init(&failure->holders, 1);

    failure->message = NULL;
    if (turn->envelope) {
        const relive_message *message = &turn->message;
        const struct payload payload = {.type = message->type,
                                        .encoding = message->encoding,
                                        .descriptor = message->descriptor,
                                        .data = message->data.data,
                                        .size = message->data.size};
        failure->message = rl_envelope_create(turn->system, &payload, NULL, false);
    }
    return failure;
}

struct failure *rl_failure_hold(struct failure *failure)
{
    atomic_fetch_add(&failure->holders, 1);
    return failure;
}

void rl_failure_release(relive_system *system, struct failure *failure)
{
    if (!failure || atomic_fetch_sub(&failure->holders, 1) != 1)
        return;
    rl_envelope_free(failure->message);
    rl_release(system->host.allocator, failure);
}

void rl_failure_log(relive_system *system, const relive_failure *failure, const char *subject,
                    const char *decision)
{
    if (!system->host.log)
        return;
    const char *doing = failure->starting ? " to start" : failure->message_type ? " on " : "";
    relive_error text;
    rl_error_set(&text, failure->status, "%.200s failed%s%.100s (%s): %s", subject, doing,
                 failure->message_type ? failure->message_type : "", decision, failure->text);
    const relive_log_entry entry = {.level = RELIVE_LOG_ERROR,
                                    .status = failure->status,
                                    .actor = subject,
                                    .text = text.message,
                                    .cause = failure->cause,
                                    .message_type = failure->message_type,
                                    .decision = decision};
    system->host.log(system->host.log_context, &entry);
}

void rl_failure_log_turn(const relive_turn *turn, const char *decision)
{
    char path[RELIVE_ERROR_BYTES];
    rl_cell_write_path(turn->cell, path, sizeof path);
    relive_failure failure = describe(turn, path);
    rl_failure_log(turn->system, &failure, path, decision);
}

relive_directive relive_default_directive(const relive_failure *failure)
{
    if (!failure || failure->cause == RELIVE_CAUSE_FATAL)
        return RELIVE_ESCALATE;
    if (failure->starting || failure->cause == RELIVE_CAUSE_KILLED ||
        failure->cause == RELIVE_CAUSE_DEATH_PACT)
        return RELIVE_STOP;
    return RELIVE_RESTART;
}
