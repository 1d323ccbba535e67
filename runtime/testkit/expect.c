/* Expectations of events and answers. */
#include "runtime/testkit/kit.h"

#include "base/json.h"

void rl_kit_show_events(struct comparison *comparison, const char *actor, bool is_probe)
{
    relive_kit *kit = comparison->kit;
    const relive_bookmark mark = {.position = kit->mark};
    relive_cursor *cursor = NULL;
    relive_status status = comparison->status;
    if (status == RELIVE_OK)
        status =
            relive_journal_feed(relive_system_journal(kit->system), &mark, &cursor, &kit->error);
    const relive_event *event;
    while (status == RELIVE_OK &&
           (status = relive_cursor_next(cursor, &event, &kit->error)) == RELIVE_OK) {
        if (strcmp(event->actor, actor) != 0)
            continue;
        if (is_probe) {
            rl_kit_show_comma(&comparison->actual);
            rl_buffer_append(&comparison->actual, event->message->data.data,
                             event->message->data.size);
        } else {
            rl_kit_show_message(&comparison->actual, kit->system, event->message);
        }
    }
    relive_cursor_close(cursor);
    comparison->status = status == RELIVE_END ? RELIVE_OK : status;
}

relive_status relive_kit_then_events(relive_kit *kit, const char *actor,
                                     const ProtobufCMessage *const *events)
{
    const struct durable_kind *kind;
    relive_status status = rl_kit_find_kind(kit, actor, &kind);
    if (status != RELIVE_OK)
        return status;
    struct comparison comparison = rl_comparison(kit, true);
    rl_comparison_expect_all(&comparison, events);
    rl_kit_show_events(&comparison, actor, false);
    /* The usual reason why there are none. */
    relive_error complaint;
    const relive_answer *answer = relive_kit_answer(kit);
    if (answer && answer->status != RELIVE_OK)
        rl_error_set(&complaint, RELIVE_FAILED,
                     "stored other events; the last command was answered '%s': %s",
                     relive_status_name(answer->status), answer->error);
    else
        rl_error_set(&complaint, RELIVE_FAILED, "stored other events");
    return rl_comparison_end(&comparison, actor, complaint.message);
}

/* Leaves the object open. */
static void show_status(struct buffer *to, relive_status status, const char *key, const char *text)
{
    rl_buffer_printf(to, "{\"status\":\"%s\"", relive_status_name(status));
    if (text) {
        rl_buffer_printf(to, ",\"%s\":", key);
        rl_json_write_string(to, rl_slice_of(text));
    }
}

static relive_status compare_answer(struct comparison *comparison)
{
    const relive_answer *answer = relive_kit_answer(comparison->kit);
    if (!answer) {
        rl_buffer_append_text(&comparison->actual, "null");
        return rl_comparison_end(comparison, "the last command", "has no answer");
    }
    bool is_ok = answer->status == RELIVE_OK;
    show_status(&comparison->actual, answer->status, "error", is_ok ? NULL : answer->error);
    if (is_ok) {
        rl_buffer_append_text(&comparison->actual, ",\"reply\":");
        rl_kit_show_message(&comparison->actual, comparison->kit->system, answer->reply);
    }
    rl_buffer_append_u8(&comparison->actual, '}');
    return rl_comparison_end(comparison, "the last command", "has another answer");
}

relive_status relive_kit_then_reply(relive_kit *kit, const ProtobufCMessage *reply)
{
    relive_status status = rl_kit_settle(kit);
    if (status != RELIVE_OK)
        return status;
    struct comparison comparison = rl_comparison(kit, false);
    show_status(&comparison.expected, RELIVE_OK, NULL, NULL);
    rl_buffer_append_text(&comparison.expected, ",\"reply\":");
    rl_comparison_expect(&comparison, reply);
    rl_buffer_append_u8(&comparison.expected, '}');
    return compare_answer(&comparison);
}

relive_status relive_kit_then_status(relive_kit *kit, relive_status status, const char *text)
{
    relive_status settled = rl_kit_settle(kit);
    if (settled != RELIVE_OK)
        return settled;
    const relive_answer *answer = relive_kit_answer(kit);
    if (answer && answer->status == status && (!text || strstr(answer->error, text)))
        return RELIVE_OK;
    struct comparison comparison = rl_comparison(kit, false);
    show_status(&comparison.expected, status, "error_contains", text);
    rl_buffer_append_u8(&comparison.expected, '}');
    return compare_answer(&comparison);
}

relive_status relive_kit_then_rejected(relive_kit *kit, const char *text)
{
    return relive_kit_then_status(kit, RELIVE_REJECTED, text);
}
