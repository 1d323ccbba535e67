/* Where protobuf-c keeps a field inside a message's struct. */
#ifndef RELIVE_BASE_FIELD_H
#define RELIVE_BASE_FIELD_H

#include "base/tool.h"

#include <protobuf-c/protobuf-c.h>

static inline bool rl_field_is_repeated(const ProtobufCFieldDescriptor *field)
{
    return field->label == PROTOBUF_C_LABEL_REPEATED;
}

static inline bool rl_field_is_in_oneof(const ProtobufCFieldDescriptor *field)
{
    return field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF;
}

/* A number, bool or enum: its values point to nothing. */
static inline bool rl_field_is_scalar(const ProtobufCFieldDescriptor *field)
{
    return field->type < PROTOBUF_C_TYPE_STRING;
}

/* Of an integer or enum field. */
static inline bool rl_field_is_signed(const ProtobufCFieldDescriptor *field)
{
    return field->type <= PROTOBUF_C_TYPE_SFIXED64 || field->type == PROTOBUF_C_TYPE_ENUM;
}

/* Whether a `has_` flag says if it is set. For strings and messages the pointer does. */
static inline bool rl_field_has_flag(const ProtobufCFieldDescriptor *field)
{
    return field->label == PROTOBUF_C_LABEL_OPTIONAL && !rl_field_is_in_oneof(field) &&
           field->type != PROTOBUF_C_TYPE_STRING && field->type != PROTOBUF_C_TYPE_MESSAGE;
}

/* Of one value. */
static inline size_t rl_field_size(const ProtobufCFieldDescriptor *field)
{
    switch (field->type) {
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_SINT64:
    case PROTOBUF_C_TYPE_SFIXED64:
    case PROTOBUF_C_TYPE_UINT64:
    case PROTOBUF_C_TYPE_FIXED64:
    case PROTOBUF_C_TYPE_DOUBLE:
        return sizeof(uint64_t);
    case PROTOBUF_C_TYPE_BYTES:
        return sizeof(ProtobufCBinaryData);
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_MESSAGE:
        return sizeof(void *);
    default:
        return sizeof(uint32_t);
    }
}

/* The value, or a repeated field's pointer to its array. */
static inline void *rl_field_member(ProtobufCMessage *message,
                                    const ProtobufCFieldDescriptor *field)
{
    return (char *)message + field->offset;
}

/* Of a repeated field. */
static inline size_t *rl_field_count(ProtobufCMessage *message,
                                     const ProtobufCFieldDescriptor *field)
{
    return (size_t *)(void *)((char *)message + field->quantifier_offset);
}

/* The `has_` flag, or the number of the oneof's member that is set. */
static inline uint32_t *rl_field_presence(ProtobufCMessage *message,
                                          const ProtobufCFieldDescriptor *field)
{
    return (uint32_t *)(void *)((char *)message + field->quantifier_offset);
}

static inline bool rl_field_flag_is_set(const ProtobufCMessage *message,
                                        const ProtobufCFieldDescriptor *field)
{
    return *(const uint32_t *)(const void *)((const char *)message + field->quantifier_offset);
}

/* For a field that is not repeated, once its value is in place. */
static inline void rl_field_mark_set(ProtobufCMessage *message,
                                     const ProtobufCFieldDescriptor *field)
{
    if (rl_field_is_in_oneof(field))
        *rl_field_presence(message, field) = field->id;
    else if (rl_field_has_flag(field))
        *rl_field_presence(message, field) = true;
}

/* Any field as an array: of one value if it is not repeated, and of none for a oneof's member that
 * is not the one set. */
struct field_values {
    char *first;
    size_t count;
};

/* Like strchr, it takes a constant message and leaves it to the caller not to write. */
static inline struct field_values rl_field_values(const ProtobufCMessage *message,
                                                  const ProtobufCFieldDescriptor *field)
{
    union {
        const ProtobufCMessage *constant;
        ProtobufCMessage *writable;
    } view = {message};
    void *member = rl_field_member(view.writable, field);
    if (rl_field_is_repeated(field))
        return (struct field_values){*(void **)member, *rl_field_count(view.writable, field)};
    return (struct field_values){member, !rl_field_is_in_oneof(field) ||
                                             *rl_field_presence(view.writable, field) == field->id};
}

static inline void *rl_field_value(const ProtobufCFieldDescriptor *field,
                                   struct field_values values, size_t index)
{
    return values.first + index * rl_field_size(field);
}

/* NULL if the enum has no name for the number. protobuf-c's own search misses INT_MAX. */
static inline const char *rl_enum_name(const ProtobufCEnumDescriptor *type, int number)
{
    for (unsigned low = 0, high = type->n_values; low < high;) {
        unsigned middle = low + (high - low) / 2;
        if (type->values[middle].value == number)
            return type->values[middle].name;
        if (type->values[middle].value < number)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

#endif
