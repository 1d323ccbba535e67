/* Payloads going in, and messages coming out. */
#include "base/message.h"

#include "base/error.h"
#include "base/json.h"
#include "base/proto.h"
#include "base/text.h"

#include <relive/limits.h>

/* A raw payload is known by this number and not by an address, since a plug-in may have made it
 * with another copy of the library. */
enum {
    RAW_MAGIC = 0x52617721
};

struct other_decoding {
    const ProtobufCMessage *decoded;
    struct other_decoding *next;
};

static relive_raw make_raw(const char *type, relive_encoding encoding, const void *data,
                           size_t size, const ProtobufCMessageDescriptor *descriptor)
{
    static const ProtobufCMessageDescriptor mark = {.magic = RAW_MAGIC, .name = "relive_raw"};
    return (relive_raw){{&mark, 0, NULL}, type, encoding, data, size, descriptor};
}

relive_raw relive_json(const char *type, const char *text)
{
    return make_raw(type, RELIVE_JSON, text, text ? strlen(text) : 0, NULL);
}

relive_raw relive_bytes(const char *type, const void *data, size_t size)
{
    return make_raw(type, RELIVE_BYTES, data, size, NULL);
}

relive_raw relive_packed(const ProtobufCMessageDescriptor *descriptor, const void *data,
                         size_t size)
{
    return make_raw(descriptor ? descriptor->name : NULL, RELIVE_PROTOBUF, data, size, descriptor);
}

/* Most names are, and each message has several checked. The last word overlaps the one before. */
static bool is_ascii(struct slice text)
{
    uint64_t bits = 0, word;
    if (text.size < sizeof word) {
        for (size_t i = 0; i < text.size; i++)
            bits |= text.data[i];
    } else {
        memcpy(&bits, text.data + text.size - sizeof word, sizeof word);
        for (size_t i = 0; i + sizeof word < text.size; i += sizeof word) {
            memcpy(&word, text.data + i, sizeof word);
            bits |= word;
        }
    }
    return !(bits & UINT64_C(0x8080808080808080));
}

relive_status rl_name_check(const char *text, size_t max_bytes, const char *what,
                            struct slice *name, relive_error *error)
{
    if (!text || !text[0])
        return rl_fail(error, RELIVE_INVALID, "%s is %s", what, text ? "empty" : "missing");
    struct slice found = rl_slice(text, strnlen(text, max_bytes + 1));
    if (found.size > max_bytes)
        return rl_fail(error, RELIVE_INVALID, "%s is longer than the limit of %zu bytes", what,
                       max_bytes);
    size_t valid = is_ascii(found) ? found.size : rl_utf8_valid_size(found);
    if (valid < found.size)
        return rl_fail(error, RELIVE_INVALID, "%s is not UTF-8, at byte %zu", what, valid + 1);
    *name = found;
    return RELIVE_OK;
}

static relive_status check_type(struct payload *payload, const char *type, relive_error *error)
{
    return rl_name_check(type, RELIVE_MAX_TYPE_BYTES, "the payload's type name", &payload->type,
                         error);
}

static bool is_encoding(unsigned number)
{
    return number == RELIVE_BYTES || number == RELIVE_JSON || number == RELIVE_PROTOBUF;
}

static relive_status check_packed(const struct payload *payload, const struct allocator *allocator,
                                  relive_error *error)
{
    struct arena arena = rl_arena(allocator);
    ProtobufCMessage *unpacked = NULL;
    relive_status status = rl_proto_decode(
        payload->descriptor, rl_slice(payload->data, payload->size), &arena, &unpacked, error);
    rl_arena_free(&arena);
    if (status == RELIVE_OK &&
        strcmp(payload->descriptor->name, (const char *)payload->type.data) != 0)
        return rl_fail(error, RELIVE_INVALID, "its descriptor is that of " QUOTED,
                       payload->descriptor->name);
    return status;
}

static relive_status check_data(const struct payload *payload, size_t max_bytes,
                                const struct allocator *allocator, relive_error *error)
{
    if (!is_encoding(payload->encoding))
        return rl_fail(error, RELIVE_INVALID, "%u is no encoding", (unsigned)payload->encoding);
    if (payload->size > max_bytes)
        return rl_fail(error, RELIVE_INVALID, "its %zu bytes are more than the limit of %zu bytes",
                       payload->size, max_bytes);
    if (payload->size && !payload->data)
        return rl_fail(error, RELIVE_INVALID, "it has a size but no data");
    if (payload->encoding == RELIVE_JSON)
        return rl_json_check(rl_slice(payload->data, payload->size), allocator, error);
    return payload->descriptor ? check_packed(payload, allocator, error) : RELIVE_OK;
}

static relive_status check_raw(struct payload *payload, const relive_raw *raw, size_t max_bytes,
                               const struct allocator *allocator, relive_error *error)
{
    *payload = (struct payload){
        .encoding = raw->encoding,
        .descriptor = raw->encoding == RELIVE_PROTOBUF ? raw->descriptor : NULL,
        .data = raw->data,
        .size = raw->size,
    };
    if (payload->descriptor && !payload->descriptor->name)
        return rl_proto_check_descriptor(payload->descriptor, allocator, error);
    relive_status status = check_type(payload, raw->type, error);
    if (status != RELIVE_OK)
        return status;
    status = check_data(payload, max_bytes, allocator, error);
    if (status != RELIVE_OK)
        return rl_context(error, status, "the payload " QUOTED, raw->type);
    return RELIVE_OK;
}

relive_status rl_payload_check(struct payload *payload, const ProtobufCMessage *given,
                               size_t max_bytes, const struct allocator *allocator,
                               relive_error *error)
{
    if (!given)
        return rl_fail(error, RELIVE_INVALID, "the payload is NULL");
    if (given->descriptor && given->descriptor->magic == RAW_MAGIC)
        return check_raw(payload, (const relive_raw *)given, max_bytes, allocator, error);
    *payload = (struct payload){
        .encoding = RELIVE_PROTOBUF, .descriptor = given->descriptor, .unpacked = given};
    relive_status status = rl_proto_measure(given, max_bytes, &payload->size, error);
    if (status != RELIVE_OK || !given->descriptor)
        return status;
    return check_type(payload, given->descriptor->name, error);
}

void rl_payload_encode(const struct payload *payload, uint8_t *to)
{
    if (!payload->size)
        return;
    if (payload->unpacked)
        rl_proto_pack(payload->unpacked, to);
    else
        memcpy(to, payload->data, payload->size);
}

size_t rl_payload_stored_size(const struct payload *payload)
{
    return 1 + rl_varint_size(payload->type.size) + payload->type.size + 1 + payload->size;
}

void rl_payload_store(const struct payload *payload, uint8_t *to)
{
    *to++ = (uint8_t)payload->encoding;
    to = rl_put_slice(rl_put_varint(to, payload->type.size), payload->type);
    *to++ = '\0';
    rl_payload_encode(payload, to);
}

bool rl_message_parse(relive_message *message, struct slice stored)
{
    struct reader reader = rl_reader(stored);
    uint8_t encoding = rl_read_u8(&reader);
    struct slice type = rl_read_sized(&reader);
    if (rl_read_u8(&reader) != '\0' || reader.failed || !is_encoding(encoding) || !type.size ||
        type.size > RELIVE_MAX_TYPE_BYTES || rl_short_has_nul(type))
        return false;
    message->type = type;
    message->data = rl_slice(reader.at, reader.left);
    message->encoding = (relive_encoding)encoding;
    message->descriptor = NULL;
    return true;
}

static const ProtobufCMessage *decode(relive_message *message,
                                      const ProtobufCMessageDescriptor *descriptor)
{
    ProtobufCMessage *decoded = NULL;
    relive_status status =
        rl_proto_decode(descriptor, message->data, message->arena, &decoded, NULL);
    if (status != RELIVE_OK)
        message->decode_failure = status;
    return decoded;
}

/* Two descriptors have one name where a host and its plug-in each compiled the .proto file. */
static const ProtobufCMessage *decode_another_way(relive_message *message,
                                                  const ProtobufCMessageDescriptor *descriptor)
{
    for (const struct other_decoding *other = message->others; other; other = other->next)
        if (other->decoded->descriptor == descriptor)
            return other->decoded;
    struct other_decoding *other = rl_arena_allocate(message->arena, sizeof *other);
    if (!other) {
        message->decode_failure = RELIVE_NO_MEMORY;
        return NULL;
    }
    *other = (struct other_decoding){decode(message, descriptor), message->others};
    if (other->decoded)
        message->others = other;
    return other->decoded;
}

const void *relive_message_as(const relive_message *message,
                              const ProtobufCMessageDescriptor *descriptor)
{
    if (!message || !descriptor || message->encoding != RELIVE_PROTOBUF)
        return NULL;
    if (message->decoded && message->decoded->descriptor == descriptor)
        return message->decoded;
    if (message->descriptor != descriptor && !relive_message_is(message, descriptor->name))
        return NULL;
    if (message->decoded)
        return decode_another_way(message->self, descriptor);
    return message->self->decoded = decode(message->self, descriptor);
}

bool relive_message_is(const relive_message *message, const char *type)
{
    return message && type && strcmp((const char *)message->type.data, type) == 0;
}

const char *relive_message_type(const relive_message *message)
{
    return message ? (const char *)message->type.data : NULL;
}

relive_encoding relive_message_encoding(const relive_message *message)
{
    return message ? message->encoding : 0;
}

const void *relive_message_data(const relive_message *message, size_t *size)
{
    if (size)
        *size = message ? message->data.size : 0;
    return message ? message->data.data : NULL;
}

const char *relive_message_text(const relive_message *message)
{
    if (!message)
        return NULL;
    if (!message->text)
        message->self->text =
            rl_arena_copy_text(message->arena, message->data.data, message->data.size);
    if (!message->text)
        message->self->decode_failure = RELIVE_NO_MEMORY;
    return message->text;
}

relive_raw relive_message_raw(const relive_message *message)
{
    if (!message)
        return relive_bytes(NULL, NULL, 0);
    return make_raw(relive_message_type(message), message->encoding, message->data.data,
                    message->data.size, message->descriptor);
}
