/* Decoding into an arena, in one pass, a message as encoders write it: known fields only, in the
 * order of their numbers, each once. So the bytes and the descriptor's fields are walked side by
 * side, and nothing is looked up or merged. This refuses nothing: it declines all else, right or
 * wrong, and protobuf-c then starts again. */
#include "base/proto.h"

#include "base/error.h"
#include "base/proto_wire.h"

#include <relive/limits.h>

enum {
    /* protobuf-c takes no longer tag or size. */
    PREFIX_MAX_BYTES = 5,
    TEXT_WINDOW_BYTES = 256,
};

struct decoder {
    struct arena *arena;
    const uint8_t *end; /* of the outermost message */
    /* A stretch of the bytes, and its copy, in which the strings that lie there are kept. */
    const uint8_t *window, *window_end;
    char *window_copy;
    unsigned depth;
    bool lacks_memory;
};

/* The functions that read give the end of what they read, or NULL to decline. */

static inline const uint8_t *read_varint(const uint8_t *at, const uint8_t *end, unsigned max_bytes,
                                         uint64_t *value)
{
    if (at < end && *at < 0x80) {
        *value = *at;
        return at + 1;
    }
    uint64_t sum = 0;
    for (unsigned shift = 0; at < end && shift < 7 * max_bytes; shift += 7) {
        sum |= (uint64_t)(*at & 0x7f) << shift;
        if (*at++ < 0x80) {
            *value = sum;
            return at;
        }
    }
    return NULL;
}

static inline const uint8_t *read_sized(const uint8_t *at, const uint8_t *end, struct slice *bytes)
{
    uint64_t size;
    at = read_varint(at, end, PREFIX_MAX_BYTES, &size);
    if (!at || size > (size_t)(end - at))
        return NULL;
    *bytes = rl_slice(at, (size_t)size);
    return at + size;
}

static inline const uint8_t *read_fixed(const uint8_t *at, const uint8_t *end, size_t size,
                                        uint64_t *value)
{
    if (size > (size_t)(end - at))
        return NULL;
    uint64_t little = 0;
    memcpy(&little, at, size);
    *value = le64toh(little);
    return at + size;
}

static inline __attribute__((always_inline)) const uint8_t *
read_scalar(const uint8_t *at, const uint8_t *end, const ProtobufCFieldDescriptor *field,
            ProtobufCWireType wire_type, void *value)
{
    uint64_t wide = 0;
    if (wire_type == PROTOBUF_C_WIRE_TYPE_VARINT)
        at =
            read_varint(at, end, field->type == PROTOBUF_C_TYPE_BOOL ? 1 : VARINT_MAX_BYTES, &wide);
    else if (wire_type == PROTOBUF_C_WIRE_TYPE_32BIT)
        at = read_fixed(at, end, sizeof(uint32_t), &wide);
    else
        at = read_fixed(at, end, sizeof(uint64_t), &wide);
    uint32_t narrow = (uint32_t)wide;
    if (field->type == PROTOBUF_C_TYPE_SINT32)
        narrow = narrow >> 1 ^ -(narrow & 1);
    else if (field->type == PROTOBUF_C_TYPE_SINT64)
        wide = wide >> 1 ^ -(wide & 1);
    else if (field->type == PROTOBUF_C_TYPE_BOOL && wide > 1)
        return NULL;
    if (rl_field_size(field) == sizeof wide)
        memcpy(value, &wide, sizeof wide);
    else
        memcpy(value, &narrow, sizeof narrow);
    return at;
}

static void *allocate(struct decoder *decoder, size_t size)
{
    void *memory = rl_arena_allocate(decoder->arena, size);
    if (!memory)
        decoder->lacks_memory = true;
    return memory;
}

/* Neighbouring strings share one copy. What follows a string is a tag, so its NUL can go there. */
static inline char *copy_text(struct decoder *decoder, struct slice text)
{
    if (text.data + text.size > decoder->window_end) {
        size_t size = (size_t)(decoder->end - text.data);
        if (size > TEXT_WINDOW_BYTES)
            size = text.size > TEXT_WINDOW_BYTES ? text.size : TEXT_WINDOW_BYTES;
        decoder->window_copy = allocate(decoder, size + 1);
        if (!decoder->window_copy)
            return NULL;
        memcpy(decoder->window_copy, text.data, size);
        decoder->window = text.data;
        decoder->window_end = text.data + size;
    }
    char *copy = decoder->window_copy + (text.data - decoder->window);
    copy[text.size] = '\0';
    return copy;
}

/* Apart from the strings, so that it is aligned for whatever the user keeps in it. */
static bool copy_binary(struct decoder *decoder, struct slice bytes, ProtobufCBinaryData *binary)
{
    *binary = (ProtobufCBinaryData){bytes.size, bytes.size ? allocate(decoder, bytes.size) : NULL};
    if (binary->data)
        memcpy(binary->data, bytes.data, bytes.size);
    return binary->data || !bytes.size;
}

static ProtobufCMessage *decode_message(struct decoder *decoder,
                                        const ProtobufCMessageDescriptor *type, struct slice bytes);

static inline __attribute__((always_inline)) const uint8_t *
read_value(struct decoder *decoder, const uint8_t *at, const uint8_t *end,
           const ProtobufCFieldDescriptor *field, ProtobufCWireType wire_type, void *value)
{
    if (wire_type != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
        return read_scalar(at, end, field, wire_type, value);
    struct slice bytes;
    at = read_sized(at, end, &bytes);
    if (!at)
        return NULL;
    if (field->type == PROTOBUF_C_TYPE_BYTES)
        return copy_binary(decoder, bytes, value) ? at : NULL;
    void *pointer = field->type == PROTOBUF_C_TYPE_STRING
                        ? (void *)copy_text(decoder, bytes)
                        : (void *)decode_message(decoder, field->descriptor, bytes);
    *(void **)value = pointer;
    return pointer ? at : NULL;
}

static const uint8_t *skip_value(const uint8_t *at, const uint8_t *end, ProtobufCWireType wire_type)
{
    struct slice bytes;
    uint64_t number;
    if (wire_type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
        return read_sized(at, end, &bytes);
    if (wire_type == PROTOBUF_C_WIRE_TYPE_VARINT)
        return read_varint(at, end, VARINT_MAX_BYTES, &number);
    size_t size = wire_type == PROTOBUF_C_WIRE_TYPE_32BIT ? sizeof(uint32_t) : sizeof(uint64_t);
    return size <= (size_t)(end - at) ? at + size : NULL;
}

static char *allocate_list(struct decoder *decoder, ProtobufCMessage *message,
                           const ProtobufCFieldDescriptor *field, size_t count)
{
    char *values = allocate(decoder, count * rl_field_size(field));
    *(void **)rl_field_member(message, field) = values;
    *rl_field_count(message, field) = count;
    return values;
}

/* The field is a copy, which no value that is stored can alias, so its type is looked at once. */
static const uint8_t *read_packed(struct decoder *decoder, struct slice packed,
                                  ProtobufCMessage *message, ProtobufCFieldDescriptor field)
{
    const uint8_t *at = packed.data, *end = at + packed.size;
    ProtobufCWireType wire_type = rl_wire_type(&field);
    size_t size = rl_field_size(&field), count = 0;
    if (wire_type != PROTOBUF_C_WIRE_TYPE_VARINT)
        count = packed.size / size;
    else
        for (size_t i = 0; i < packed.size; i++)
            count += at[i] < 0x80;
    char *values = count ? allocate_list(decoder, message, &field, count) : NULL;
    if (values && rl_wire_is_verbatim(&field)) {
        memcpy(values, at, count * size);
        at += count * size;
    } else if (values) {
        for (size_t i = 0; i < count && at; i++)
            at = read_scalar(at, end, &field, wire_type, values + i * size);
    }
    return at == end ? at : NULL;
}

/* Gives NULL if another tag is there, or none. */
static inline const uint8_t *skip_tag(const uint8_t *at, const uint8_t *end, uint64_t tag)
{
    uint64_t next = 0;
    at = read_varint(at, end, PREFIX_MAX_BYTES, &next);
    return next == tag ? at : NULL;
}

/* All of a repeated field's values, from after its first tag. */
static const uint8_t *read_list(struct decoder *decoder, const uint8_t *at, const uint8_t *end,
                                ProtobufCMessage *message, const ProtobufCFieldDescriptor *field,
                                uint64_t tag)
{
    ProtobufCWireType wire_type = rl_wire_type(field);
    if ((tag & 7) != wire_type) {
        struct slice packed;
        if ((tag & 7) != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED || !read_sized(at, end, &packed))
            return NULL;
        return read_packed(decoder, packed, message, *field);
    }
    size_t count = 0, size = rl_field_size(field);
    for (const uint8_t *next = at; next; next = skip_tag(next, end, tag), count++) {
        next = skip_value(next, end, wire_type);
        if (!next)
            return NULL;
    }
    char *values = allocate_list(decoder, message, field, count);
    if (!values)
        return NULL;
    for (size_t i = 0; i < count && at; i++)
        at = read_value(decoder, i ? skip_tag(at, end, tag) : at, end, field, wire_type,
                        values + i * size);
    return at;
}

static inline const uint8_t *read_field(struct decoder *decoder, const uint8_t *at,
                                        const uint8_t *end, ProtobufCMessage *message,
                                        const ProtobufCFieldDescriptor *field, uint64_t tag)
{
    if (rl_field_is_repeated(field))
        return read_list(decoder, at, end, message, field, tag);
    ProtobufCWireType wire_type = rl_wire_type(field);
    if ((tag & 7) != wire_type)
        return NULL;
    if (field->quantifier_offset) {
        if (rl_field_is_in_oneof(field) && *rl_field_presence(message, field))
            return NULL;
        rl_field_mark_set(message, field);
    }
    return read_value(decoder, at, end, field, wire_type, rl_field_member(message, field));
}

static ProtobufCMessage *decode_message(struct decoder *decoder,
                                        const ProtobufCMessageDescriptor *type, struct slice bytes)
{
    ProtobufCMessage *message =
        ++decoder->depth <= RELIVE_MAX_NESTING ? allocate(decoder, type->sizeof_message) : NULL;
    if (!message)
        return NULL;
    rl_proto_init(type, message);
    const ProtobufCFieldDescriptor *field = type->fields;
    unsigned left = type->n_fields;
    for (const uint8_t *at = bytes.data, *end = at + bytes.size; at < end; left--, field++) {
        uint64_t tag;
        at = read_varint(at, end, PREFIX_MAX_BYTES, &tag);
        if (!at)
            return NULL;
        for (; left && field->id != tag >> 3; left--, field++)
            if (field->label == PROTOBUF_C_LABEL_REQUIRED)
                return NULL;
        at = left ? read_field(decoder, at, end, message, field, tag) : NULL;
        if (!at)
            return NULL;
    }
    for (; left; left--, field++)
        if (field->label == PROTOBUF_C_LABEL_REQUIRED)
            return NULL;
    decoder->depth--;
    return message;
}

relive_status rl_proto_decode_orderly(const ProtobufCMessageDescriptor *descriptor,
                                      struct slice bytes, struct arena *arena,
                                      ProtobufCMessage **message)
{
    /* The limit bounds what is left in the arena by declining late. */
    if (!descriptor->name || bytes.size > RELIVE_MAX_PAYLOAD_BYTES)
        return RELIVE_INVALID;
    if (!bytes.size)
        bytes = rl_slice_of("");
    struct decoder decoder = {
        .arena = arena, .end = bytes.data + bytes.size, .window_end = bytes.data};
    ProtobufCMessage *decoded = decode_message(&decoder, descriptor, bytes);
    if (!decoded)
        return decoder.lacks_memory ? RELIVE_NO_MEMORY : RELIVE_INVALID;
    *message = decoded;
    return RELIVE_OK;
}

relive_status rl_proto_decode(const ProtobufCMessageDescriptor *descriptor, struct slice bytes,
                              struct arena *arena, ProtobufCMessage **message, relive_error *error)
{
    relive_status status = rl_proto_decode_orderly(descriptor, bytes, arena, message);
    if (status != RELIVE_INVALID)
        return status == RELIVE_OK ? status : rl_no_memory(error);
    ProtobufCAllocator table = rl_arena_for_protobuf(arena);
    return rl_proto_unpack(descriptor, bytes, &table, message, error);
}
