/* The calls that recover one actor: relive_replay and rl_check_recovery. */
#include <relive/recovery.h>

#include "base/error.h"
#include "journal/handle.h"
#include "recovery/check.h"
#include "recovery/replay.h"

struct replayed_state {
    relive_replayed view;
    struct model model;
    struct state state;
    struct buffer bytes; /* of `saved` */
    struct arena arena;
    relive_message saved;
};

/* The state is the caller's even after a failure, and must start without a value. */
static relive_status recover(relive_journal *journal, const struct model *model, const char *actor,
                             const relive_replay_options *options, struct replay_result *result,
                             relive_error *error)
{
    struct slice name;
    relive_status status = rl_actor_name_check(actor, &name, error);
    if (status == RELIVE_OK)
        status = rl_replay_whole(journal, model, name, options, result, error);
    if (status == RELIVE_OK && !result->highest_seq)
        return rl_fail(error, RELIVE_NOT_FOUND, "there is no actor " QUOTED " in the store", actor);
    if (status == RELIVE_FAILED)
        return rl_context(error, RELIVE_INCOMPATIBLE, "this code cannot replay the history");
    return status;
}

static relive_status save(struct replayed_state *held, const char *actor, relive_error *error)
{
    const ProtobufCMessageDescriptor *descriptor;
    relive_status status =
        rl_state_save(&held->model, &held->state, &held->bytes, &descriptor, error);
    if (status != RELIVE_OK)
        return rl_context(error, status, "actor " QUOTED ": its state cannot be encoded", actor);
    rl_message_parse(&held->saved, rl_buffer_slice(&held->bytes));
    held->saved.descriptor = descriptor;
    held->view.saved = rl_message_lend(&held->saved, &held->arena);
    return RELIVE_OK;
}

relive_status relive_replay(relive_journal *journal, const relive_kind *kind, const char *actor,
                            const relive_replay_options *options, relive_replayed **replayed,
                            relive_error *error)
{
    if (replayed)
        *replayed = NULL;
    if (!journal || !replayed)
        return rl_fail(error, RELIVE_MISUSE,
                       "relive_replay needs a journal and a place for the result");
    const struct allocator *allocator = rl_journal_host(journal)->allocator;
    struct replayed_state *held = rl_allocate(allocator, sizeof *held);
    if (!held)
        return rl_no_memory(error);
    *held = (struct replayed_state){.bytes = rl_buffer(allocator), .arena = rl_arena(allocator)};

    struct replay_result result = {0};
    relive_status status = rl_model_init(&held->model, kind, allocator, error);
    if (status == RELIVE_OK)
        status = recover(journal, &held->model, actor, options, &result, error);
    held->state = result.state;
    held->view = (relive_replayed){.seq = result.seq,
                                   .events = result.events,
                                   .snapshot_seq = result.snapshot_seq,
                                   .state = result.state.value};
    if (status == RELIVE_OK && rl_model_can_save(&held->model))
        status = save(held, actor, error);
    if (status != RELIVE_OK) {
        relive_replayed_free(&held->view);
        return status;
    }
    *replayed = &held->view;
    return RELIVE_OK;
}

void relive_replayed_free(relive_replayed *replayed)
{
    if (!replayed)
        return;
    struct replayed_state *held = CONTAINER_OF(replayed, struct replayed_state, view);
    rl_state_free(&held->model, &held->state);
    rl_arena_free(&held->arena);
    rl_buffer_free(&held->bytes);
    rl_release(held->bytes.allocator, held);
}

relive_status rl_check_recovery(relive_journal *journal, const char *actor, relive_error *error)
{
    if (!journal)
        return rl_fail(error, RELIVE_MISUSE, "rl_check_recovery needs a journal");
    struct replay_result result = {0};
    relive_status status = recover(journal, NULL, actor, NULL, &result, error);
    return rl_replay_found_gone(journal, actor, status) ? RELIVE_OK : status;
}
