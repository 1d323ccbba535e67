/* What must hold of a descriptor, of a message before it is packed, and of bytes before protobuf-c
 * unpacks them: it checks none of this itself, and crashes. */
#include "base/proto.h"

#include "base/error.h"
#include "base/proto_wire.h"
#include "base/text.h"

#include <relive/limits.h>

static relive_status refuse_nameless(relive_error *error)
{
    return rl_fail(error, RELIVE_INVALID,
                   "a protobuf type was compiled without its names; remove 'option optimize_for = "
                   "CODE_SIZE' from its .proto file");
}

static relive_status refuse_depth(const ProtobufCMessageDescriptor *type, relive_error *error)
{
    return rl_fail(error, RELIVE_INVALID, "%.200s is nested more than %d levels deep", type->name,
                   RELIVE_MAX_NESTING);
}

size_t rl_type_list_find(const struct type_list *list, const void *type)
{
    size_t index = 0;
    while (index < list->count && list->types[index] != type)
        index++;
    return index;
}

static bool add_type(struct type_list *list, const void *type, const struct allocator *allocator)
{
    if (rl_type_list_find(list, type) < list->count)
        return true;
    const void **types =
        rl_grow_array(allocator, list->types, &list->capacity, list->count + 1, sizeof *types);
    if (!types)
        return false;
    list->types = types;
    list->types[list->count++] = type;
    return true;
}

relive_status rl_proto_list_types(const ProtobufCMessageDescriptor *descriptor,
                                  const struct allocator *allocator, struct type_list *messages,
                                  struct type_list *enums, relive_error *error)
{
    if (!add_type(messages, descriptor, allocator))
        return rl_no_memory(error);
    for (size_t next = 0; next < messages->count; next++) {
        const ProtobufCMessageDescriptor *type = messages->types[next];
        if (!type || type->magic != PROTOBUF_C__MESSAGE_DESCRIPTOR_MAGIC)
            return rl_fail(error, RELIVE_INVALID, "it is not the descriptor of a protobuf message");
        if (!type->name)
            return refuse_nameless(error);
        for (unsigned i = 0; i < type->n_fields; i++) {
            const ProtobufCFieldDescriptor *field = &type->fields[i];
            bool is_enum = field->type == PROTOBUF_C_TYPE_ENUM;
            if (!field->name ||
                (is_enum && !((const ProtobufCEnumDescriptor *)field->descriptor)->name))
                return refuse_nameless(error);
            if ((is_enum || field->type == PROTOBUF_C_TYPE_MESSAGE) &&
                !add_type(is_enum ? enums : messages, field->descriptor, allocator))
                return rl_no_memory(error);
        }
    }
    return RELIVE_OK;
}

relive_status rl_proto_check_descriptor(const ProtobufCMessageDescriptor *descriptor,
                                        const struct allocator *allocator, relive_error *error)
{
    struct type_list messages = {0}, enums = {0};
    relive_status status = rl_proto_list_types(descriptor, allocator, &messages, &enums, error);
    rl_release(allocator, messages.types);
    rl_release(allocator, enums.types);
    return status;
}

/* A walk over a caller's message, which also measures it. */
struct inspection {
    size_t max_bytes;
    /* What is left of that. Messages that share children can stand for a tree too large ever to
     * walk, and so the walk stops at the limit. */
    size_t room;
    bool may_lack_required;
    relive_error *error;
};

static relive_status inspect(struct inspection *inspection, const ProtobufCMessage *message,
                             unsigned depth);

static relive_status refuse_size(const struct inspection *inspection)
{
    return rl_fail(inspection->error, RELIVE_INVALID,
                   "the message is larger than the limit of %zu bytes", inspection->max_bytes);
}

static inline relive_status count_bytes(struct inspection *inspection, size_t bytes)
{
    if (bytes > inspection->room)
        return refuse_size(inspection);
    inspection->room -= bytes;
    return RELIVE_OK;
}

/* The tag and the size that stand before so many bytes. */
static inline relive_status count_prefix(struct inspection *inspection,
                                         const ProtobufCFieldDescriptor *field, size_t size)
{
    return count_bytes(inspection,
                       rl_wire_tag_size(field->id) + (size < 0x80 ? 1 : rl_varint_size(size)));
}

static inline relive_status count_sized(struct inspection *inspection,
                                        const ProtobufCFieldDescriptor *field, size_t size)
{
    relive_status status = count_bytes(inspection, size);
    return status == RELIVE_OK ? count_prefix(inspection, field, size) : status;
}

static relive_status refuse_field(const struct inspection *inspection,
                                  const ProtobufCMessage *message,
                                  const ProtobufCFieldDescriptor *field, const char *cause)
{
    return rl_fail(inspection->error, RELIVE_INVALID, "%.200s.%.200s %s", message->descriptor->name,
                   field->name, cause);
}

static relive_status inspect_child(struct inspection *inspection, const ProtobufCMessage *message,
                                   const ProtobufCFieldDescriptor *field,
                                   const ProtobufCMessage *child, unsigned depth)
{
    if (child->descriptor != field->descriptor)
        return refuse_field(inspection, message, field,
                            child->descriptor
                                ? "holds a message of another type"
                                : "holds a message with no descriptor; start it with its __INIT");
    size_t room = inspection->room;
    relive_status status = inspect(inspection, child, depth + 1);
    return status == RELIVE_OK ? count_prefix(inspection, field, room - inspection->room) : status;
}

static inline __attribute__((always_inline)) relive_status
inspect_value(struct inspection *inspection, const ProtobufCMessage *message,
              const ProtobufCFieldDescriptor *field, const void *value, bool is_implicit,
              unsigned depth)
{
    if (rl_field_is_scalar(field)) {
        struct wire_scalar scalar = rl_wire_scalar(field, value);
        if (is_implicit && scalar.is_zero)
            return RELIVE_OK;
        return count_bytes(inspection, rl_wire_tag_size(field->id) + rl_wire_scalar_size(scalar));
    }
    if (field->type == PROTOBUF_C_TYPE_BYTES) {
        const ProtobufCBinaryData *bytes = value;
        if (bytes->len && !bytes->data)
            return refuse_field(inspection, message, field, "has a length but no data");
        return is_implicit && !bytes->len ? RELIVE_OK : count_sized(inspection, field, bytes->len);
    }
    const void *pointer = *(const void *const *)value;
    if (!pointer && rl_field_is_repeated(field))
        return refuse_field(inspection, message, field, "has an element that is NULL");
    if (!pointer && field->label == PROTOBUF_C_LABEL_REQUIRED && !inspection->may_lack_required)
        return refuse_field(inspection, message, field, "is required, and is not set");
    if (!pointer)
        return RELIVE_OK;
    if (field->type == PROTOBUF_C_TYPE_MESSAGE)
        return inspect_child(inspection, message, field, pointer, depth);
    const char *text = pointer;
    return is_implicit && !text[0] ? RELIVE_OK : count_sized(inspection, field, strlen(text));
}

static size_t packed_size(const ProtobufCFieldDescriptor *field, struct field_values values)
{
    size_t stride = rl_field_size(field), size = 0;
    if (rl_wire_type(field) != PROTOBUF_C_WIRE_TYPE_VARINT)
        return values.count * stride;
    for (size_t i = 0; i < values.count; i++)
        size += rl_varint_size(rl_wire_scalar(field, values.first + i * stride).bits);
    return size;
}

static relive_status inspect_explicit_field(struct inspection *inspection,
                                            const ProtobufCMessage *message,
                                            const ProtobufCFieldDescriptor *field, unsigned depth)
{
    if (!rl_field_is_repeated(field) && !rl_field_is_present(message, field))
        return RELIVE_OK;
    struct field_values values = rl_field_values(message, field);
    if (!values.count)
        return RELIVE_OK;
    if (!values.first)
        return refuse_field(inspection, message, field, "has a count but no array");
    if (values.count > inspection->room)
        return refuse_size(inspection);
    if (rl_field_is_packed(field))
        return count_sized(inspection, field, packed_size(field, values));
    relive_status status = RELIVE_OK;
    size_t stride = rl_field_size(field);
    for (size_t i = 0; i < values.count && status == RELIVE_OK; i++)
        status = inspect_value(inspection, message, field, values.first + i * stride, false, depth);
    return status;
}

static relive_status inspect_unknown_fields(struct inspection *inspection,
                                            const ProtobufCMessage *message)
{
    const ProtobufCMessageUnknownField *unknown = message->unknown_fields;
    relive_status status = RELIVE_OK;
    for (unsigned i = 0; i < message->n_unknown_fields && status == RELIVE_OK; i++) {
        if (!unknown || !unknown[i].data)
            return rl_fail(inspection->error, RELIVE_INVALID,
                           "%.200s counts unknown fields that it lacks; start it with its __INIT",
                           message->descriptor->name);
        status = count_bytes(inspection, unknown[i].len);
        if (status == RELIVE_OK)
            status = count_bytes(inspection, rl_wire_tag_size(unknown[i].tag));
    }
    return status;
}

static relive_status inspect(struct inspection *inspection, const ProtobufCMessage *message,
                             unsigned depth)
{
    const ProtobufCMessageDescriptor *type = message->descriptor;
    if (!type->name)
        return refuse_nameless(inspection->error);
    if (depth > RELIVE_MAX_NESTING) {
        refuse_depth(type, inspection->error);
        return rl_context(inspection->error, RELIVE_INVALID, "too deep, or it contains itself");
    }
    relive_status status = inspect_unknown_fields(inspection, message);
    const ProtobufCFieldDescriptor *field = type->fields;
    for (unsigned left = type->n_fields; left && status == RELIVE_OK; left--, field++)
        status = rl_field_is_implicit(field)
                     ? inspect_value(inspection, message, field,
                                     (const char *)message + field->offset, true, depth)
                     : inspect_explicit_field(inspection, message, field, depth);
    return status;
}

static relive_status inspect_root(struct inspection *inspection, const ProtobufCMessage *message,
                                  unsigned depth)
{
    if (!message->descriptor || message->descriptor->magic != PROTOBUF_C__MESSAGE_DESCRIPTOR_MAGIC)
        return rl_fail(inspection->error, RELIVE_INVALID,
                       "the message has no descriptor; start it with its __INIT macro");
    return inspect(inspection, message, depth);
}

relive_status rl_proto_measure(const ProtobufCMessage *message, size_t max_bytes, size_t *size,
                               relive_error *error)
{
    struct inspection inspection = {.max_bytes = max_bytes, .room = max_bytes, .error = error};
    relive_status status = inspect_root(&inspection, message, 1);
    if (status == RELIVE_OK)
        *size = max_bytes - inspection.room;
    return status;
}

relive_status rl_proto_check_child(const ProtobufCMessage *message, relive_error *error)
{
    struct inspection inspection = {.max_bytes = RELIVE_MAX_SNAPSHOT_BYTES,
                                    .room = RELIVE_MAX_SNAPSHOT_BYTES,
                                    .may_lack_required = true,
                                    .error = error};
    return inspect_root(&inspection, message, 2);
}

enum wire_verdict {
    WIRE_FITS,
    WIRE_TOO_DEEP,
    WIRE_MALFORMED
};

/* Passes over one field, and gives it with its bytes if it is the type's and has a size. */
static const ProtobufCFieldDescriptor *read_field(const ProtobufCMessageDescriptor *type,
                                                  struct reader *reader, struct slice *inner)
{
    uint64_t tag = rl_read_varint(reader);
    switch (tag & 7) {
    case PROTOBUF_C_WIRE_TYPE_VARINT:
        rl_read_varint(reader);
        return NULL;
    case PROTOBUF_C_WIRE_TYPE_64BIT:
        rl_read_bytes(reader, 8);
        return NULL;
    case PROTOBUF_C_WIRE_TYPE_32BIT:
        rl_read_bytes(reader, 4);
        return NULL;
    case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
        *inner = rl_read_sized(reader);
        return reader->failed ? NULL
                              : protobuf_c_message_descriptor_get_field(type, (unsigned)(tag >> 3));
    default:
        *reader = (struct reader){.failed = true};
        return NULL;
    }
}

/* `levels` counts this message. A level takes two bytes, so short messages need no look. */
static enum wire_verdict scan_depth(const ProtobufCMessageDescriptor *type, struct slice bytes,
                                    unsigned levels)
{
    if (bytes.size / 2 < levels)
        return WIRE_FITS;
    if (levels == 0)
        return WIRE_TOO_DEEP;
    struct reader reader = rl_reader(bytes);
    while (reader.left) {
        struct slice inner;
        const ProtobufCFieldDescriptor *field = read_field(type, &reader, &inner);
        if (!field || field->type != PROTOBUF_C_TYPE_MESSAGE)
            continue;
        enum wire_verdict verdict = scan_depth(field->descriptor, inner, levels - 1);
        if (verdict != WIRE_FITS)
            return verdict;
    }
    return reader.failed ? WIRE_MALFORMED : WIRE_FITS;
}

static relive_status check_string(const ProtobufCMessageDescriptor *type,
                                  const ProtobufCFieldDescriptor *field, struct slice text,
                                  relive_error *error)
{
    size_t valid = rl_utf8_valid_size(text);
    const uint8_t *nul = valid ? memchr(text.data, '\0', valid) : NULL;
    if (!nul && valid == text.size)
        return RELIVE_OK;
    return rl_fail(error, RELIVE_INVALID, "the string %.200s.%.200s %s, at byte %zu", type->name,
                   field->name, nul ? "holds a NUL" : "is not UTF-8",
                   (nul ? (size_t)(nul - text.data) : valid) + 1);
}

relive_status rl_proto_check_strings(const ProtobufCMessageDescriptor *descriptor,
                                     struct slice bytes, relive_error *error)
{
    relive_status status = RELIVE_OK;
    for (struct reader reader = rl_reader(bytes); reader.left && status == RELIVE_OK;) {
        struct slice inner;
        const ProtobufCFieldDescriptor *field = read_field(descriptor, &reader, &inner);
        if (field && field->type == PROTOBUF_C_TYPE_STRING)
            status = check_string(descriptor, field, inner, error);
        else if (field && field->type == PROTOBUF_C_TYPE_MESSAGE)
            status = rl_proto_check_strings(field->descriptor, inner, error);
    }
    return status;
}

/* protobuf-c gives NULL for bad bytes and for no memory alike; this tells them apart. */
struct watched_allocator {
    ProtobufCAllocator *inner;
    bool failed;
};

static void *watched_allocate(void *context, size_t size)
{
    struct watched_allocator *watched = context;
    void *memory = watched->inner->alloc(watched->inner->allocator_data, size);
    watched->failed |= !memory;
    return memory;
}

static void watched_release(void *context, void *memory)
{
    struct watched_allocator *watched = context;
    watched->inner->free(watched->inner->allocator_data, memory);
}

bool rl_proto_is_too_deep(const ProtobufCMessageDescriptor *descriptor, struct slice bytes)
{
    return scan_depth(descriptor, bytes, RELIVE_MAX_NESTING) == WIRE_TOO_DEEP;
}

relive_status rl_proto_unpack(const ProtobufCMessageDescriptor *descriptor, struct slice bytes,
                              ProtobufCAllocator *allocator, ProtobufCMessage **message,
                              relive_error *error)
{
    if (!descriptor->name)
        return refuse_nameless(error);
    enum wire_verdict verdict = scan_depth(descriptor, bytes, RELIVE_MAX_NESTING);
    if (verdict == WIRE_TOO_DEEP)
        return refuse_depth(descriptor, error);
    struct watched_allocator watched = {allocator, false};
    ProtobufCAllocator table = {watched_allocate, watched_release, &watched};
    ProtobufCMessage *unpacked =
        verdict == WIRE_FITS ? protobuf_c_message_unpack(descriptor, &table, bytes.size, bytes.data)
                             : NULL;
    if (!unpacked && watched.failed)
        return rl_no_memory(error);
    if (!unpacked)
        return rl_fail(error, RELIVE_INVALID,
                       "the bytes are not a %.200s: they are malformed, or lack a required field",
                       descriptor->name);
    *message = unpacked;
    return RELIVE_OK;
}
