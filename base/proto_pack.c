/* Packing a message into the very bytes that protobuf-c would give, with less work for each field.
 */
#include "base/proto.h"

#include "base/proto_wire.h"

static inline uint8_t *put_scalar(uint8_t *to, struct wire_scalar scalar)
{
    if (scalar.type == PROTOBUF_C_WIRE_TYPE_VARINT)
        return rl_put_varint(to, scalar.bits);
    uint64_t little = htole64(scalar.bits);
    return scalar.type == PROTOBUF_C_WIRE_TYPE_32BIT
               ? rl_put_slice(to, rl_slice(&little, sizeof(uint32_t)))
               : rl_put_slice(to, rl_slice(&little, sizeof(uint64_t)));
}

static inline uint8_t *put_sized_tag(uint8_t *to, const ProtobufCFieldDescriptor *field)
{
    return rl_put_varint(to, rl_wire_tag(field->id, PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED));
}

/* For contents that were written after one spare byte at `start`. They move up if their size needs
 * more than that. */
static uint8_t *put_size_before(uint8_t *start, const uint8_t *end)
{
    size_t size = (size_t)(end - start) - 1;
    if (size >= 0x80)
        memmove(start + rl_varint_size(size), start + 1, size);
    return rl_put_varint(start, size) + size;
}

static inline __attribute__((always_inline)) uint8_t *
put_value(uint8_t *to, const ProtobufCFieldDescriptor *field, const void *value, bool is_implicit)
{
    if (rl_field_is_scalar(field)) {
        struct wire_scalar scalar = rl_wire_scalar(field, value);
        if (is_implicit && scalar.is_zero)
            return to;
        return put_scalar(rl_put_varint(to, rl_wire_tag(field->id, scalar.type)), scalar);
    }
    struct slice bytes;
    if (field->type == PROTOBUF_C_TYPE_STRING) {
        const char *text = *(const char *const *)value;
        bytes = rl_slice(text, text && text[0] ? strlen(text) : 0);
    } else if (field->type == PROTOBUF_C_TYPE_BYTES) {
        const ProtobufCBinaryData *binary = value;
        bytes = rl_slice(binary->data, binary->len);
    } else {
        const ProtobufCMessage *child = *(const void *const *)value;
        if (!child)
            return to;
        to = put_sized_tag(to, field);
        return put_size_before(to, rl_proto_pack(child, to + 1));
    }
    if (is_implicit && !bytes.size)
        return to;
    return rl_put_slice(rl_put_varint(put_sized_tag(to, field), bytes.size), bytes);
}

/* The field is a copy, which no byte that is written can alias, so its type is looked at once. */
static uint8_t *put_packed(uint8_t *start, ProtobufCFieldDescriptor field,
                           struct field_values values)
{
    size_t stride = rl_field_size(&field), size = values.count * stride;
    if (rl_wire_is_verbatim(&field))
        return rl_put_slice(rl_put_varint(start, size), rl_slice(values.first, size));
    uint8_t *to = start + 1;
    for (size_t at = 0; at < size; at += stride)
        to = put_scalar(to, rl_wire_scalar(&field, values.first + at));
    return put_size_before(start, to);
}

static uint8_t *put_explicit_field(uint8_t *to, const ProtobufCMessage *message,
                                   const ProtobufCFieldDescriptor *field)
{
    if (!rl_field_is_repeated(field) && !rl_field_is_present(message, field))
        return to;
    struct field_values values = rl_field_values(message, field);
    if (values.count && rl_field_is_packed(field))
        return put_packed(put_sized_tag(to, field), *field, values);
    size_t stride = rl_field_size(field);
    for (size_t i = 0; i < values.count; i++)
        to = put_value(to, field, values.first + i * stride, false);
    return to;
}

uint8_t *rl_proto_pack(const ProtobufCMessage *message, uint8_t *to)
{
    const ProtobufCFieldDescriptor *field = message->descriptor->fields;
    for (unsigned left = message->descriptor->n_fields; left; left--, field++)
        to = rl_field_is_implicit(field)
                 ? put_value(to, field, (const char *)message + field->offset, true)
                 : put_explicit_field(to, message, field);
    for (unsigned i = 0; i < message->n_unknown_fields; i++) {
        const ProtobufCMessageUnknownField *unknown = &message->unknown_fields[i];
        to = rl_put_varint(to, rl_wire_tag(unknown->tag, unknown->wire_type));
        to = rl_put_slice(to, rl_slice(unknown->data, unknown->len));
    }
    return to;
}
