/* The driver's commands to the flow's actors, and what comes back through its inbox. */
#include "base/error.h"
#include "runtime/flows/driver.h"

#include <stdio.h>

enum {
    MAX_UNANSWERED = 4096,
    LISTEN_MS = 1000
};

relive_status rl_flow_add_alarm(struct flow *flow, const char *actor, const char *effect,
                                relive_error *error)
{
    struct alarm alarm = {.actor = rl_copy_text(flow->host.allocator, actor, strlen(actor))};
    if (!alarm.actor || !rl_buffer_reserve(&flow->alarms, sizeof alarm)) {
        rl_release(flow->host.allocator, alarm.actor);
        return rl_no_memory(error);
    }
    if (effect)
        memcpy(alarm.effect, effect, sizeof alarm.effect);
    rl_buffer_append(&flow->alarms, &alarm, sizeof alarm);
    return RELIVE_OK;
}

relive_status rl_flow_listen(struct flow *flow, uint32_t timeout_ms, relive_error *error)
{
    relive_status status = RELIVE_OK;
    for (relive_answer *answer; !status && (answer = relive_inbox_take(flow->inbox, timeout_ms));) {
        timeout_ms = 0;
        const relive_effect *effect = relive_answer_effect(answer);
        if (!effect) {
            ITEMS(relive_answer *, &flow->answers)[answer->tag] = answer;
            flow->unanswered--;
            continue;
        }
        /* Another flow's, or an application's, is left for a process that has its kind. */
        if (rl_cast_find(&flow->cast, effect->actor))
            status = rl_flow_add_alarm(flow, effect->actor, effect->key, error);
        relive_answer_free(answer);
    }
    return status;
}

static relive_status wait_for_fewer(struct flow *flow, size_t most, relive_error *error)
{
    relive_status status = RELIVE_OK;
    while (status == RELIVE_OK && flow->unanswered > most)
        status = rl_flow_listen(flow, LISTEN_MS, error);
    return status;
}

size_t rl_flow_call_count(const struct flow *flow)
{
    return flow->answers.size / sizeof(void *);
}

relive_status rl_flow_call(struct flow *flow, const char *actor, const char *type,
                           const struct buffer *command, const char *id, relive_error *error)
{
    if (command->failed || !rl_buffer_reserve(&flow->answers, sizeof(void *)))
        return rl_no_memory(error);
    relive_raw message = relive_bytes(type, command->data, command->size);
    if (strcmp(type, EVENT_DEFINED) == 0)
        message.encoding = RELIVE_JSON;
    relive_send_options options = {RELIVE_SEND_OPTIONS_INIT, .id = id};
    relive_status status = relive_send(flow->inbox, relive_to_name(actor), &message.base, &options,
                                       rl_flow_call_count(flow), error);
    if (status != RELIVE_OK)
        return rl_context(error, status, "%.200s", actor);
    rl_append_pointer(&flow->answers, NULL);
    flow->unanswered++;
    return wait_for_fewer(flow, MAX_UNANSWERED, error);
}

relive_status rl_flow_await(struct flow *flow, relive_error *error)
{
    relive_status status = wait_for_fewer(flow, 0, error);
    for (size_t i = 0; status == RELIVE_OK && i < rl_flow_call_count(flow); i++) {
        const relive_answer *answer = ITEMS(relive_answer *, &flow->answers)[i];
        if (answer->status != RELIVE_OK)
            status = rl_fail(error, answer->status, "%s", answer->error);
    }
    return status;
}

struct slice rl_flow_reply(const struct flow *flow, size_t call)
{
    const relive_answer *answer = ITEMS(relive_answer *, &flow->answers)[call];
    struct slice reply = {0};
    reply.data = relive_message_data(answer->reply, &reply.size);
    return reply;
}

void rl_flow_forget(struct flow *flow, size_t first_call)
{
    for (size_t i = first_call; i < rl_flow_call_count(flow); i++)
        relive_answer_free(ITEMS(relive_answer *, &flow->answers)[i]);
    flow->answers.size = first_call * sizeof(void *);
}

relive_status rl_flow_record(struct flow *flow, const char *type, const struct buffer *event,
                             relive_error *error)
{
    char actor[FLOW_MAX_NAME_BYTES + sizeof LEDGER_SUFFIX];
    (void)snprintf(actor, sizeof actor, "%s" LEDGER_SUFFIX, flow->kind.name);
    size_t call = rl_flow_call_count(flow);
    relive_status status = rl_flow_call(flow, actor, type, event, NULL, error);
    if (status == RELIVE_OK)
        status = rl_flow_await(flow, error);
    if (status != RELIVE_OK)
        return status;
    flow->ledger.seq = ITEMS(relive_answer *, &flow->answers)[call]->seq;
    rl_flow_forget(flow, call);
    return rl_ledger_apply(&flow->ledger, type, rl_buffer_slice(event), error);
}
