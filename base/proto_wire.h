/* How the value of a protobuf field looks on the wire, and whether it goes there at all. */
#ifndef RELIVE_BASE_PROTO_WIRE_H
#define RELIVE_BASE_PROTO_WIRE_H

#include "base/bytes.h"
#include "base/field.h"

static inline ProtobufCWireType rl_wire_type(const ProtobufCFieldDescriptor *field)
{
    /* The others are varints. */
    static const uint8_t by_type[PROTOBUF_C_TYPE_MESSAGE + 1] = {
        [PROTOBUF_C_TYPE_SFIXED32] = PROTOBUF_C_WIRE_TYPE_32BIT,
        [PROTOBUF_C_TYPE_FIXED32] = PROTOBUF_C_WIRE_TYPE_32BIT,
        [PROTOBUF_C_TYPE_FLOAT] = PROTOBUF_C_WIRE_TYPE_32BIT,
        [PROTOBUF_C_TYPE_SFIXED64] = PROTOBUF_C_WIRE_TYPE_64BIT,
        [PROTOBUF_C_TYPE_FIXED64] = PROTOBUF_C_WIRE_TYPE_64BIT,
        [PROTOBUF_C_TYPE_DOUBLE] = PROTOBUF_C_WIRE_TYPE_64BIT,
        [PROTOBUF_C_TYPE_STRING] = PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED,
        [PROTOBUF_C_TYPE_BYTES] = PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED,
        [PROTOBUF_C_TYPE_MESSAGE] = PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED,
    };
    return (ProtobufCWireType)by_type[field->type];
}

static inline uint64_t rl_wire_tag(uint32_t id, ProtobufCWireType type)
{
    return (uint64_t)id << 3 | type;
}

static inline size_t rl_wire_tag_size(uint32_t id)
{
    return id < 16 ? 1 : rl_varint_size((uint64_t)id << 3);
}

static inline bool rl_field_is_packed(const ProtobufCFieldDescriptor *field)
{
    return field->flags & PROTOBUF_C_FIELD_FLAG_PACKED;
}

/* A number, bool or enum, as it is written. */
struct wire_scalar {
    uint64_t bits;
    ProtobufCWireType type;
    bool is_zero; /* as -0.0 is, too */
};

static inline struct wire_scalar rl_wire_varint(uint64_t bits)
{
    return (struct wire_scalar){bits, PROTOBUF_C_WIRE_TYPE_VARINT, !bits};
}

static inline __attribute__((always_inline)) struct wire_scalar
rl_wire_scalar(const ProtobufCFieldDescriptor *field, const void *value)
{
    uint32_t narrow;
    uint64_t wide;
    switch (field->type) {
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_UINT64:
        return rl_wire_varint(*(const uint64_t *)value);
    case PROTOBUF_C_TYPE_INT32:
    case PROTOBUF_C_TYPE_ENUM:
        return rl_wire_varint((uint64_t)(*(const int32_t *)value));
    case PROTOBUF_C_TYPE_UINT32:
        return rl_wire_varint(*(const uint32_t *)value);
    case PROTOBUF_C_TYPE_BOOL:
        return rl_wire_varint(*(const protobuf_c_boolean *)value != 0);
    case PROTOBUF_C_TYPE_SINT32:
        narrow = *(const uint32_t *)value;
        return rl_wire_varint(narrow << 1 ^ -(narrow >> 31));
    case PROTOBUF_C_TYPE_SINT64:
        wide = *(const uint64_t *)value;
        return rl_wire_varint(wide << 1 ^ -(wide >> 63));
    case PROTOBUF_C_TYPE_SFIXED32:
    case PROTOBUF_C_TYPE_FIXED32:
    case PROTOBUF_C_TYPE_FLOAT:
        memcpy(&narrow, value, sizeof narrow);
        return (struct wire_scalar){narrow, PROTOBUF_C_WIRE_TYPE_32BIT,
                                    !(narrow << (field->type == PROTOBUF_C_TYPE_FLOAT))};
    default:
        memcpy(&wide, value, sizeof wide);
        return (struct wire_scalar){wide, PROTOBUF_C_WIRE_TYPE_64BIT,
                                    !(wide << (field->type == PROTOBUF_C_TYPE_DOUBLE))};
    }
}

/* Whether an array of its values is in memory just as it is packed. */
static inline bool rl_wire_is_verbatim(const ProtobufCFieldDescriptor *field)
{
    return BYTE_ORDER == LITTLE_ENDIAN && rl_wire_type(field) != PROTOBUF_C_WIRE_TYPE_VARINT;
}

static inline size_t rl_wire_scalar_size(struct wire_scalar scalar)
{
    if (scalar.type == PROTOBUF_C_WIRE_TYPE_VARINT)
        return rl_varint_size(scalar.bits);
    return scalar.type == PROTOBUF_C_WIRE_TYPE_32BIT ? sizeof(uint32_t) : sizeof(uint64_t);
}

/* A plain field of proto3: it is written unless it is zero, empty or NULL. */
static inline bool rl_field_is_implicit(const ProtobufCFieldDescriptor *field)
{
    return field->label == PROTOBUF_C_LABEL_NONE && !rl_field_is_in_oneof(field);
}

/* Whether a field that is neither implicit nor repeated is written. */
static inline bool rl_field_is_present(const ProtobufCMessage *message,
                                       const ProtobufCFieldDescriptor *field)
{
    if (field->label == PROTOBUF_C_LABEL_REQUIRED)
        return true;
    struct field_values values = rl_field_values(message, field);
    if (!values.count)
        return false;
    if (field->type != PROTOBUF_C_TYPE_STRING && field->type != PROTOBUF_C_TYPE_MESSAGE)
        return rl_field_is_in_oneof(field) || rl_field_flag_is_set(message, field);
    const void *pointer = *(void **)(void *)values.first;
    return pointer && pointer != field->default_value;
}

#endif
