/* Making, copying, freeing and looking into protobuf-c messages. They own their memory just as
 * unpacked ones do, so protobuf_c_message_free_unpacked could free them too. */
#include "base/proto.h"

#include "base/field.h"

void rl_proto_init(const ProtobufCMessageDescriptor *descriptor, ProtobufCMessage *message)
{
    if (descriptor->message_init) {
        descriptor->message_init(message);
        return;
    }
    memset(message, 0, descriptor->sizeof_message);
    message->descriptor = descriptor;
    for (unsigned i = 0; i < descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &descriptor->fields[i];
        if (!field->default_value || rl_field_is_repeated(field) || rl_field_is_in_oneof(field))
            continue;
        memcpy(rl_field_member(message, field),
               field->type == PROTOBUF_C_TYPE_STRING ? &field->default_value : field->default_value,
               rl_field_size(field));
    }
}

ProtobufCMessage *rl_proto_create(const ProtobufCMessageDescriptor *descriptor,
                                  const struct allocator *allocator)
{
    ProtobufCMessage *message = rl_allocate(allocator, descriptor->sizeof_message);
    if (message)
        rl_proto_init(descriptor, message);
    return message;
}

/* What a string, bytes or message value points to; NULL if that is nothing, or the default. */
static void *owned_memory(const ProtobufCFieldDescriptor *field, const void *value)
{
    if (field->type != PROTOBUF_C_TYPE_BYTES) {
        void *pointer = *(void *const *)value;
        return pointer == field->default_value ? NULL : pointer;
    }
    const ProtobufCBinaryData *bytes = value, *initial = field->default_value;
    return initial && bytes->data == initial->data ? NULL : bytes->data;
}

void rl_proto_free_value(const ProtobufCFieldDescriptor *field, void *value,
                         const struct allocator *allocator)
{
    if (field->type == PROTOBUF_C_TYPE_MESSAGE)
        rl_proto_free(owned_memory(field, value), allocator);
    else if (!rl_field_is_scalar(field))
        rl_release(allocator, owned_memory(field, value));
}

/* Edits can deepen a state without bound, one level at a time, so freeing must not recurse. The
 * messages that wait their turn are linked through `unknown_fields`, which is freed first. */
static ProtobufCMessage *push_doomed(ProtobufCMessage *doomed, ProtobufCMessage *message,
                                     const struct allocator *allocator)
{
    if (!message)
        return doomed;
    for (unsigned i = 0; i < message->n_unknown_fields; i++)
        rl_release(allocator, message->unknown_fields[i].data);
    rl_release(allocator, message->unknown_fields);
    message->unknown_fields = (void *)doomed;
    return message;
}

void rl_proto_free(ProtobufCMessage *message, const struct allocator *allocator)
{
    for (ProtobufCMessage *doomed = push_doomed(NULL, message, allocator); doomed;) {
        message = doomed;
        doomed = (void *)message->unknown_fields;
        for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
            const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
            struct field_values values = rl_field_values(message, field);
            for (size_t j = 0; j < values.count && !rl_field_is_scalar(field); j++) {
                void *memory = owned_memory(field, rl_field_value(field, values, j));
                if (field->type == PROTOBUF_C_TYPE_MESSAGE)
                    doomed = push_doomed(doomed, memory, allocator);
                else
                    rl_release(allocator, memory);
            }
            if (rl_field_is_repeated(field))
                rl_release(allocator, values.first);
        }
        rl_release(allocator, message);
    }
}

bool rl_proto_copy_value(const ProtobufCFieldDescriptor *field, void *to, const void *from,
                         const struct allocator *allocator)
{
    if (rl_field_is_scalar(field)) {
        memcpy(to, from, rl_field_size(field));
        return true;
    }
    if (field->type == PROTOBUF_C_TYPE_BYTES) {
        const ProtobufCBinaryData *bytes = from;
        void *data = bytes->len ? rl_copy_text(allocator, bytes->data, bytes->len) : NULL;
        *(ProtobufCBinaryData *)to = (ProtobufCBinaryData){data ? bytes->len : 0, data};
        return data || !bytes->len;
    }
    const void *source = *(const void *const *)from;
    void *copy = field->type == PROTOBUF_C_TYPE_STRING
                     ? (void *)rl_copy_text(allocator, source, strlen(source))
                     : (void *)rl_proto_copy(source, allocator);
    *(void **)to = copy;
    return copy != NULL;
}

/* The copies below leave `to` fit to be freed at every step. */

static bool copy_single(ProtobufCMessage *to, const ProtobufCMessage *from,
                        const ProtobufCFieldDescriptor *field, const struct allocator *allocator)
{
    struct field_values values = rl_field_values(from, field);
    if (!values.count || (rl_field_has_flag(field) && !rl_field_flag_is_set(from, field)))
        return true;
    if ((field->type == PROTOBUF_C_TYPE_STRING || field->type == PROTOBUF_C_TYPE_MESSAGE) &&
        !owned_memory(field, values.first))
        return true;
    if (!rl_proto_copy_value(field, rl_field_member(to, field), values.first, allocator))
        return false;
    rl_field_mark_set(to, field);
    return true;
}

static bool copy_repeated(ProtobufCMessage *to, const ProtobufCMessage *from,
                          const ProtobufCFieldDescriptor *field, const struct allocator *allocator)
{
    struct field_values values = rl_field_values(from, field);
    if (!values.count)
        return true;
    struct field_values copies = {rl_allocate(allocator, values.count * rl_field_size(field)), 0};
    if (!copies.first)
        return false;
    *(void **)rl_field_member(to, field) = copies.first;
    while (copies.count < values.count &&
           rl_proto_copy_value(field, rl_field_value(field, copies, copies.count),
                               rl_field_value(field, values, copies.count), allocator))
        copies.count++;
    *rl_field_count(to, field) = copies.count;
    return copies.count == values.count;
}

static bool copy_unknown_fields(ProtobufCMessage *to, const ProtobufCMessage *from,
                                const struct allocator *allocator)
{
    if (!from->n_unknown_fields)
        return true;
    to->unknown_fields =
        rl_allocate(allocator, from->n_unknown_fields * sizeof *to->unknown_fields);
    if (!to->unknown_fields)
        return false;
    for (unsigned i = 0; i < from->n_unknown_fields; i++) {
        ProtobufCMessageUnknownField field = from->unknown_fields[i];
        field.data = (uint8_t *)rl_copy_text(allocator, field.data, field.len);
        if (!field.data)
            return false;
        to->unknown_fields[to->n_unknown_fields++] = field;
    }
    return true;
}

ProtobufCMessage *rl_proto_copy(const ProtobufCMessage *message, const struct allocator *allocator)
{
    const ProtobufCMessageDescriptor *type = message->descriptor;
    ProtobufCMessage *copy = rl_proto_create(type, allocator);
    bool copied = copy && copy_unknown_fields(copy, message, allocator);
    for (unsigned i = 0; i < type->n_fields && copied; i++) {
        const ProtobufCFieldDescriptor *field = &type->fields[i];
        copied = rl_field_is_repeated(field) ? copy_repeated(copy, message, field, allocator)
                                             : copy_single(copy, message, field, allocator);
    }
    if (copied)
        return copy;
    rl_proto_free(copy, allocator);
    return NULL;
}

static bool value_is_unknown(const ProtobufCFieldDescriptor *field, const void *value)
{
    if (field->type == PROTOBUF_C_TYPE_ENUM)
        return !rl_enum_name(field->descriptor, *(const int *)value);
    const ProtobufCMessage *child = *(const void *const *)value;
    return child && rl_proto_has_unknown_fields(child);
}

bool rl_proto_has_unknown_fields(const ProtobufCMessage *message)
{
    if (message->n_unknown_fields)
        return true;
    for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        if ((field->type != PROTOBUF_C_TYPE_ENUM && field->type != PROTOBUF_C_TYPE_MESSAGE) ||
            (rl_field_has_flag(field) && !rl_field_flag_is_set(message, field)))
            continue;
        struct field_values values = rl_field_values(message, field);
        for (size_t j = 0; j < values.count; j++)
            if (value_is_unknown(field, rl_field_value(field, values, j)))
                return true;
    }
    return false;
}
