/* What a test does to its system: histories, commands and time. */
#include "runtime/testkit/kit.h"

#include "runtime/core/mailbox.h"
#include "runtime/durable/actor.h"

#include <relive/actor.h>
#include <relive/effect.h>

static relive_status append(relive_kit *kit, const char *actor,
                            const ProtobufCMessage *const *payloads)
{
    size_t count = 0;
    while (payloads && payloads[count])
        count++;
    if (!count)
        return RELIVE_OK;
    relive_new_event *events = rl_allocate_zeroed(kit->allocator, count, sizeof *events);
    if (!events)
        return rl_no_memory(&kit->error);
    for (size_t i = 0; i < count; i++)
        events[i] = (relive_new_event){RELIVE_NEW_EVENT_INIT, .payload = payloads[i]};
    relive_append turn = {RELIVE_APPEND_INIT, .actor = actor, .expected_seq = RELIVE_ANY_SEQ,
                          .events = events, .event_count = count};
    relive_status status =
        relive_journal_append(relive_system_journal(kit->system), &turn, 1, &kit->error);
    rl_release(kit->allocator, events);
    return status;
}

/* An actor that finds no state loads it again before it looks at its mail, and none is in the
 * middle of a turn now. A cancelled timer is mail that no handler sees. */
static relive_status make_replay(relive_kit *kit, const struct model *model, struct cell *cell)
{
    struct envelope *nudge =
        rl_envelope_create_signal(kit->system, ENVELOPE_TIMER, "relive.Given", false);
    if (!nudge)
        return rl_no_memory(&kit->error);
    struct durable *durable = cell->durable;
    rl_state_free(model, &durable->state);
    durable->state = (struct state){0};
    nudge->to = rl_cell_ref(cell);
    nudge->timer = NULL;
    struct courier courier = rl_courier(kit->system);
    if (!rl_mailbox_post(&courier, nudge))
        rl_envelope_free(nudge);
    return RELIVE_OK;
}

relive_status relive_kit_given(relive_kit *kit, const char *actor,
                               const ProtobufCMessage *const *events)
{
    const struct durable_kind *kind;
    relive_status status = rl_kit_find_kind(kit, actor, &kind);
    if (status == RELIVE_OK)
        status = rl_kit_note(kit, append(kit, actor, events));
    if (status != RELIVE_OK)
        return status;
    struct cell *cell = rl_kit_find_awake(kit, actor);
    if (cell)
        status = rl_kit_note(kit, make_replay(kit, &kind->model, cell));
    return status == RELIVE_OK ? relive_kit_run(kit) : status;
}

void rl_kit_forget_answer(relive_kit *kit)
{
    relive_answer_free(kit->taken);
    kit->answer = kit->taken = NULL;
}

const relive_answer *relive_kit_answer(relive_kit *kit)
{
    if (!kit)
        return NULL;
    for (relive_answer *answer; (answer = relive_inbox_take(kit->inbox, 0));) {
        if (!relive_answer_effect(answer) && answer->tag == kit->commands)
            kit->answer = kit->taken = answer;
        else
            relive_answer_free(answer);
    }
    return kit->answer;
}

relive_status relive_kit_send(relive_kit *kit, const char *actor, const ProtobufCMessage *command,
                              const relive_send_options *options)
{
    relive_address to = relive_to_name(actor);
    relive_status status = rl_kit_begin_action(kit);
    if (status == RELIVE_OK && actor && actor[0] == '/')
        status = rl_kit_note(kit, relive_find(kit->system, actor, &to.ref, &kit->error));
    if (status != RELIVE_OK)
        return status;
    /* Only now is the last answer given up: the command may be borrowed from it. */
    status = relive_send(kit->inbox, to, command, options, ++kit->commands, &kit->refusal_error);
    rl_kit_forget_answer(kit);
    if (status == RELIVE_OK)
        return RELIVE_OK;
    kit->refusal = (relive_answer){.status = status,
                                   .tag = kit->commands,
                                   .error = kit->refusal_error.message,
                                   .retry_after_ms = kit->refusal_error.retry_after_ms};
    kit->answer = &kit->refusal;
    /* A mistake in the test must not pass for an actor that stored nothing. */
    if (status == RELIVE_INVALID || status == RELIVE_MISUSE)
        return rl_kit_fail(kit, status, "%s", kit->refusal.error);
    return RELIVE_OK;
}

relive_status relive_kit_when(relive_kit *kit, const char *actor, const ProtobufCMessage *command,
                              const relive_send_options *options)
{
    relive_status status = relive_kit_send(kit, actor, command, options);
    return status == RELIVE_OK ? rl_kit_settle(kit) : status;
}

relive_status relive_kit_run(relive_kit *kit)
{
    relive_status status = rl_kit_begin_action(kit);
    return status == RELIVE_OK ? rl_kit_settle(kit) : status;
}

bool relive_kit_step(relive_kit *kit)
{
    return rl_kit_check(kit) == RELIVE_OK && rl_manual_host_step(&kit->manual);
}

relive_status relive_kit_advance(relive_kit *kit, uint64_t milliseconds)
{
    relive_status status = relive_kit_run(kit);
    if (status == RELIVE_OK)
        status = rl_kit_check_span(kit, milliseconds);
    if (status != RELIVE_OK)
        return status;
    int64_t until = kit->manual.now_ns + (int64_t)milliseconds * NANOSECONDS_PER_MS;
    while (status == RELIVE_OK && rl_manual_host_skip_ahead(&kit->manual, until))
        status = rl_kit_settle(kit);
    return status;
}

int64_t relive_kit_now(const relive_kit *kit)
{
    return kit ? rl_wall_us(&kit->manual.host) : 0;
}

relive_status relive_kit_fail_commit(relive_kit *kit, bool is_stored)
{
    relive_status status = rl_kit_check(kit);
    if (status == RELIVE_OK)
        rl_memory_store_fail_commit(kit->store,
                                    is_stored ? COMMIT_UNKNOWN_KEPT : COMMIT_UNKNOWN_LOST, 0);
    return status;
}
