/* A command and its outcome as the bodies of a request and a reply. See docs/postgres-schema.md. */
#include "base/error.h"
#include "base/schema.h"
#include "runtime/cluster/remote_state.h"
#include "runtime/control/link.h"
#include "runtime/control/operation.h"
#include "runtime/control/showing.h"

#include <inttypes.h>

enum {
    FLAG_PATIENT = 1,
    FLAG_WANTS_REPLY = 2,
};

static void write_payload(struct buffer *to, const struct payload *payload)
{
    uint8_t *room = rl_buffer_extend(to, rl_payload_stored_size(payload));
    if (room)
        rl_payload_store(payload, room);
}

static bool read_payload(struct reader *reader, const struct durable_kind *kind,
                         struct payload *payload)
{
    relive_message message;
    if (!rl_message_parse(&message, rl_read_bytes(reader, reader->left)) ||
        message.data.size > RELIVE_MAX_PAYLOAD_BYTES)
        return false;
    *payload = (struct payload){.type = message.type,
                                .encoding = message.encoding,
                                .data = message.data.data,
                                .size = message.data.size};
    if (message.encoding == RELIVE_PROTOBUF)
        payload->descriptor =
            rl_kind_descriptor(&kind->model.kind, (const char *)message.type.data);
    return true;
}

void rl_command_write(struct buffer *to, const struct errand *errand)
{
    const struct envelope *envelope = errand->envelope;
    rl_buffer_append_varint(to, CONTROL_VERSION);
    rl_buffer_append_u8(to, (errand->is_patient ? FLAG_PATIENT : 0) |
                                (errand->wants_reply ? FLAG_WANTS_REPLY : 0));
    rl_control_append_text(to, errand->name);
    rl_control_append_optional(to, envelope->note);
    rl_control_append_optional(to, rl_envelope_correlation(envelope));
    rl_buffer_append_varint(to, envelope->key_slot);
    const struct payload payload = rl_envelope_payload(envelope);
    write_payload(to, &payload);
}

static bool is_id(const char *text)
{
    struct slice checked;
    return !text || rl_name_check(text, RELIVE_MAX_ID_BYTES, "", &checked, NULL) == RELIVE_OK;
}

relive_status rl_command_read(const struct durables *durables,
                              const struct exchange_request *request,
                              struct remote_command *command, relive_error *error)
{
    struct reader reader = rl_reader(request->body);
    uint64_t version = rl_read_varint(&reader);
    if (!reader.failed && version != CONTROL_VERSION)
        return rl_fail(error, RELIVE_INVALID,
                       "the node that holds the actor speaks only protocol %d, not %" PRIu64
                       "; upgrade the older node",
                       CONTROL_VERSION, version);
    uint8_t flags = rl_read_u8(&reader);
    command->is_patient = flags & FLAG_PATIENT;
    command->wants_reply = flags & FLAG_WANTS_REPLY;
    command->name = rl_read_text(&reader);
    command->id = rl_read_text(&reader);
    command->correlation = rl_read_text(&reader);
    command->key_slot = (uint16_t)rl_read_varint(&reader);
    if (!reader.failed && command->name && is_id(command->id) && is_id(command->correlation)) {
        struct slice checked;
        relive_status status =
            rl_durables_find_kind(durables, command->name, &checked, &command->kind, error);
        if (status != RELIVE_OK)
            return rl_context(error, status, "on the node that holds the actor");
        if (rl_shard_of_name(checked) == request->shard && !request->node &&
            read_payload(&reader, command->kind, &command->payload))
            return RELIVE_OK;
    }
    return rl_fail(error, RELIVE_INVALID, "the node that holds the actor got a malformed request");
}

/* Only `relive send` prints a reply, and it may know the type no other way. */
static void write_schema(struct buffer *to, const struct errand *errand,
                         const ProtobufCMessageDescriptor *descriptor)
{
    struct buffer schema = rl_buffer(to->allocator);
    if (errand->is_patient && descriptor &&
        !rl_kind_descriptor(&errand->kind->model.kind, descriptor->name) &&
        rl_schema_encode(descriptor, &schema, NULL) != RELIVE_OK)
        rl_buffer_clear(&schema);
    rl_buffer_append_sized(to, rl_buffer_slice(&schema));
    rl_buffer_free(&schema);
}

void rl_outcome_write(struct buffer *to, const struct errand *errand)
{
    const relive_answer *answer = &errand->envelope->asking->answer;
    /* To the asker, RELIVE_CLOSED would speak of its own system. */
    bool is_closed = answer->status == RELIVE_CLOSED;
    rl_buffer_append_varint(to, is_closed ? RELIVE_NOT_STORED : (uint64_t)answer->status);
    rl_buffer_append_u8(to, answer->duplicate);
    rl_buffer_append_varint(to, answer->seq);
    rl_buffer_append_varint(to, answer->retry_after_ms);
    rl_control_append_text(to,
                           is_closed ? "the node that held the actor shut down" : answer->error);
    const relive_message *reply = errand->wants_reply ? answer->reply : NULL;
    write_schema(to, errand, reply ? reply->descriptor : NULL);
    if (reply)
        write_payload(to, &(struct payload){.type = reply->type,
                                            .encoding = reply->encoding,
                                            .data = reply->data.data,
                                            .size = reply->data.size});
}

static bool is_status(uint64_t number)
{
    return number <= UINT8_MAX &&
           strcmp(relive_status_name((relive_status)number), "not_a_status") != 0;
}

bool rl_outcome_read(const struct durable_kind *kind, struct slice body,
                     struct remote_outcome *outcome)
{
    struct reader reader = rl_reader(body);
    relive_answer *answer = &outcome->answer;
    uint64_t status = rl_read_varint(&reader);
    if (!is_status(status))
        return false;
    answer->status = (relive_status)status;
    answer->duplicate = rl_read_u8(&reader);
    answer->seq = rl_read_varint(&reader);
    answer->retry_after_ms = (uint32_t)rl_read_varint(&reader);
    answer->error = rl_read_text(&reader);
    outcome->schema = rl_read_sized(&reader);
    outcome->has_reply = reader.left != 0;
    return !reader.failed && answer->error &&
           (!outcome->has_reply || read_payload(&reader, kind, &outcome->reply));
}
