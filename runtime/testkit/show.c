/* Payloads as JSON. The kit compares what it shows, so a difference can always be seen. */
#include "runtime/testkit/kit.h"

#include "base/proto_json.h"

#include <relive/limits.h>

void rl_kit_show_comma(struct buffer *list)
{
    if (list->size && list->data[list->size - 1] != ':')
        rl_buffer_append_u8(list, ',');
}

static bool is_printable(struct slice bytes)
{
    for (size_t i = 0; i < bytes.size; i++)
        if (bytes.data[i] < ' ' || bytes.data[i] > '~')
            return false;
    return true;
}

void rl_kit_show_message(struct buffer *list, relive_system *system, const relive_message *message)
{
    rl_kit_show_comma(list);
    if (!message) {
        rl_buffer_append_text(list, "null");
        return;
    }
    rl_buffer_append_text(list, "{\"type\":");
    rl_json_write_string(list, message->type);
    if (message->encoding == RELIVE_BYTES && is_printable(message->data)) {
        rl_buffer_append_text(list, ",\"text\":");
        rl_json_write_string(list, message->data);
    } else {
        const ProtobufCMessageDescriptor *descriptor = message->descriptor;
        /* Without a schema it is shown as base64, as other bytes are. */
        if (!descriptor && message->encoding == RELIVE_PROTOBUF)
            list->failed |=
                relive_journal_schema(relive_system_journal(system), relive_message_type(message),
                                      UINT64_MAX, &descriptor, NULL) == RELIVE_NO_MEMORY;
        rl_buffer_append_text(list,
                              message->encoding == RELIVE_BYTES ? ",\"bytes\":" : ",\"data\":");
        list->failed |= rl_message_to_json(list, message, descriptor, NULL) == RELIVE_NO_MEMORY;
    }
    rl_buffer_append_u8(list, '}');
}

void rl_kit_show_stored(struct buffer *list, relive_system *system, struct slice stored,
                        const ProtobufCMessageDescriptor *descriptor)
{
    struct arena arena = rl_arena(list->allocator);
    relive_message message;
    bool is_whole = rl_message_parse(&message, stored);
    message.descriptor = descriptor;
    rl_kit_show_message(list, system, is_whole ? rl_message_lend(&message, &arena) : NULL);
    rl_arena_free(&arena);
}

struct comparison rl_comparison(relive_kit *kit, bool is_list)
{
    return (struct comparison){.kit = kit,
                               .is_list = is_list,
                               .expected = rl_buffer(kit->allocator),
                               .actual = rl_buffer(kit->allocator)};
}

void rl_comparison_expect(struct comparison *comparison, const ProtobufCMessage *payload)
{
    relive_kit *kit = comparison->kit;
    if (comparison->status != RELIVE_OK)
        return;
    if (!payload) {
        rl_kit_show_message(&comparison->expected, kit->system, NULL);
        return;
    }
    struct payload checked;
    relive_status status =
        rl_payload_check(&checked, payload, RELIVE_MAX_PAYLOAD_BYTES, kit->allocator, &kit->error);
    if (status != RELIVE_OK) {
        comparison->status = rl_context(&kit->error, status, "what is expected");
        return;
    }
    size_t size = rl_payload_stored_size(&checked);
    uint8_t *stored = rl_allocate(kit->allocator, size);
    if (!stored) {
        comparison->status = rl_no_memory(&kit->error);
        return;
    }
    rl_payload_store(&checked, stored);
    rl_kit_show_stored(&comparison->expected, kit->system, rl_slice(stored, size),
                       checked.descriptor);
    rl_release(kit->allocator, stored);
}

void rl_comparison_expect_all(struct comparison *comparison,
                              const ProtobufCMessage *const *payloads)
{
    for (; payloads && *payloads; payloads++)
        rl_comparison_expect(comparison, *payloads);
}

static void add_line(const struct comparison *comparison, const char *label,
                     const struct buffer *shown)
{
    struct buffer *message = &comparison->kit->message;
    rl_buffer_printf(message, "\n  %s%s", label, comparison->is_list ? "[" : "");
    rl_buffer_append(message, shown->data, shown->size);
    rl_buffer_append_text(message, comparison->is_list ? "]" : "");
}

relive_status rl_comparison_end(struct comparison *comparison, const char *subject,
                                const char *complaint)
{
    relive_kit *kit = comparison->kit;
    relive_status status = comparison->status;
    if (status == RELIVE_OK && (comparison->expected.failed || comparison->actual.failed))
        status = rl_no_memory(&kit->error);
    if (rl_kit_note(kit, status) == RELIVE_OK &&
        !rl_slice_equal(rl_buffer_slice(&comparison->expected),
                        rl_buffer_slice(&comparison->actual))) {
        status = RELIVE_FAILED;
        rl_buffer_clear(&kit->message);
        rl_buffer_printf(&kit->message, "%.200s %s", subject, complaint);
        add_line(comparison, "expected: ", &comparison->expected);
        add_line(comparison, "actual:   ", &comparison->actual);
        rl_kit_note_message(kit, status);
    }
    rl_buffer_free(&comparison->expected);
    rl_buffer_free(&comparison->actual);
    return status;
}
