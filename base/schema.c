/* A protobuf type as bytes, and back. Numbers are varints; a text is a size, then that many bytes.
 *
 *   schema   u8 version (1), count of messages, count of enums, the enums, the messages
 *   enum     full name, count of values, then for each, by rising number: zigzag number, name
 *   message  full name, count of fields, the fields by rising number
 *   field    name, number, u8 label, u8 type, u8 flags (1 packed, 2 in a oneof, 4 has a default),
 *            in a oneof: the index in this message of the oneof's first field,
 *            an enum or a message: the index of its type among the enums or the messages,
 *            with a default: a text for a string or bytes, else the value's 32 or 64 bits
 *
 * The first message is the type itself, and the others follow breadth first. Labels and types have
 * the numbers of protobuf-c's ABI, which docs/format.md lists. */
#include "base/schema.h"

#include "base/error.h"
#include "base/field.h"
#include "base/proto.h"
#include "base/text.h"

#include <stdlib.h>

enum {
    SCHEMA_VERSION = 1,
    FLAG_PACKED = 1,
    FLAG_ONEOF = 2,
    FLAG_DEFAULT = 4,
    MAX_FIELD_NUMBER = (1 << 29) - 1,
    MAX_COUNT = 1 << 20, /* of types, fields or values: keeps every offset within `unsigned` */
};

_Static_assert(PROTOBUF_C_LABEL_NONE == 3 && PROTOBUF_C_TYPE_STRING == 14 &&
                   PROTOBUF_C_TYPE_MESSAGE == 16,
               "stored schemas hold protobuf-c's numbers for labels and types");

struct encoder {
    struct buffer *to;
    struct type_list messages;
    struct type_list enums;
};

static void encode_enum(struct buffer *to, const ProtobufCEnumDescriptor *type)
{
    rl_buffer_append_sized(to, rl_slice_of(type->name));
    rl_buffer_append_varint(to, type->n_values);
    for (unsigned i = 0; i < type->n_values; i++) {
        int number = type->values[i].value;
        rl_buffer_append_varint(to, number < 0 ? ~((uint32_t)number << 1) : (uint32_t)number << 1);
        rl_buffer_append_sized(to, rl_slice_of(type->values[i].name));
    }
}

/* NULL if there is none that a reader could ever see. */
static const void *default_of(const ProtobufCFieldDescriptor *field, ProtobufCMessage *fresh)
{
    if (rl_field_is_repeated(field) || rl_field_is_in_oneof(field) ||
        field->type == PROTOBUF_C_TYPE_MESSAGE)
        return NULL;
    /* A proto2 enum starts at the value declared first, which its descriptor does not tell. */
    if (field->type == PROTOBUF_C_TYPE_ENUM && field->label == PROTOBUF_C_LABEL_OPTIONAL)
        return rl_field_member(fresh, field);
    return field->default_value;
}

static void encode_default(struct buffer *to, const ProtobufCFieldDescriptor *field,
                           const void *value)
{
    if (field->type == PROTOBUF_C_TYPE_STRING) {
        rl_buffer_append_sized(to, rl_slice_of(value));
    } else if (field->type == PROTOBUF_C_TYPE_BYTES) {
        const ProtobufCBinaryData *bytes = value;
        rl_buffer_append_sized(to, rl_slice(bytes->data, bytes->len));
    } else if (rl_field_size(field) == sizeof(uint32_t)) {
        uint32_t bits;
        memcpy(&bits, value, sizeof bits);
        rl_buffer_append_varint(to, bits);
    } else {
        uint64_t bits;
        memcpy(&bits, value, sizeof bits);
        rl_buffer_append_varint(to, bits);
    }
}

static void encode_field(const struct encoder *encoder, const ProtobufCFieldDescriptor *field,
                         ProtobufCMessage *fresh)
{
    struct buffer *to = encoder->to;
    const void *initial = default_of(field, fresh);
    rl_buffer_append_sized(to, rl_slice_of(field->name));
    rl_buffer_append_varint(to, field->id);
    rl_buffer_append_u8(to, (uint8_t)field->label);
    rl_buffer_append_u8(to, (uint8_t)field->type);
    rl_buffer_append_u8(to,
                        (uint8_t)((field->flags & PROTOBUF_C_FIELD_FLAG_PACKED ? FLAG_PACKED : 0) |
                                  (rl_field_is_in_oneof(field) ? FLAG_ONEOF : 0) |
                                  (initial ? FLAG_DEFAULT : 0)));
    if (rl_field_is_in_oneof(field)) {
        size_t first = 0;
        while (fresh->descriptor->fields[first].quantifier_offset != field->quantifier_offset)
            first++;
        rl_buffer_append_varint(to, first);
    }
    if (field->type == PROTOBUF_C_TYPE_ENUM)
        rl_buffer_append_varint(to, rl_type_list_find(&encoder->enums, field->descriptor));
    if (field->type == PROTOBUF_C_TYPE_MESSAGE)
        rl_buffer_append_varint(to, rl_type_list_find(&encoder->messages, field->descriptor));
    if (initial)
        encode_default(to, field, initial);
}

static bool encode_types(const struct encoder *encoder)
{
    struct buffer *to = encoder->to;
    rl_buffer_append_u8(to, SCHEMA_VERSION);
    rl_buffer_append_varint(to, encoder->messages.count);
    rl_buffer_append_varint(to, encoder->enums.count);
    for (size_t i = 0; i < encoder->enums.count; i++)
        encode_enum(to, encoder->enums.types[i]);
    for (size_t i = 0; i < encoder->messages.count; i++) {
        const ProtobufCMessageDescriptor *type = encoder->messages.types[i];
        ProtobufCMessage *fresh = rl_proto_create(type, to->allocator);
        if (!fresh)
            return false;
        rl_buffer_append_sized(to, rl_slice_of(type->name));
        rl_buffer_append_varint(to, type->n_fields);
        for (unsigned j = 0; j < type->n_fields; j++)
            encode_field(encoder, &type->fields[j], fresh);
        rl_release(to->allocator, fresh);
    }
    return !to->failed;
}

relive_status rl_schema_encode(const ProtobufCMessageDescriptor *descriptor, struct buffer *to,
                               relive_error *error)
{
    struct encoder encoder = {.to = to};
    relive_status status =
        rl_proto_list_types(descriptor, to->allocator, &encoder.messages, &encoder.enums, error);
    if (status == RELIVE_OK && !encode_types(&encoder))
        status = rl_no_memory(error);
    rl_release(to->allocator, encoder.messages.types);
    rl_release(to->allocator, encoder.enums.types);
    return status;
}

/* Its functions give false or NULL when the bytes make no sense or memory runs out. */
struct decoder {
    struct reader reader;
    struct arena *arena;
    bool out_of_memory;
    ProtobufCMessageDescriptor *messages;
    ProtobufCEnumDescriptor *enums;
    unsigned message_count;
    unsigned enum_count;
};

/* In a decoded type's struct, each field has one of these. A oneof uses that of its first. */
struct field_slot {
    size_t quantifier;
    union {
        uint64_t number;
        ProtobufCBinaryData bytes;
    } value;
};

static void *allocate_array(struct decoder *decoder, size_t count, size_t size)
{
    void *memory = rl_arena_allocate(decoder->arena, count * size);
    decoder->out_of_memory |= !memory;
    return memory ? memset(memory, 0, count * size) : NULL;
}

/* Each thing counted takes bytes, so a count cannot ask for much more memory than the input has. */
static bool read_count(struct decoder *decoder, unsigned *count)
{
    uint64_t value = rl_read_varint(&decoder->reader);
    *count = (unsigned)value;
    return !decoder->reader.failed && value <= MAX_COUNT && value <= decoder->reader.left / 2;
}

static char *copy_text(struct decoder *decoder, struct slice text)
{
    char *copy = rl_arena_copy_text(decoder->arena, text.data, text.size);
    decoder->out_of_memory |= !copy;
    return copy;
}

static const char *read_name(struct decoder *decoder)
{
    struct slice name = rl_read_sized(&decoder->reader);
    if (!name.size || memchr(name.data, '\0', name.size) || !rl_utf8_is_valid(name))
        return NULL;
    return copy_text(decoder, name);
}

static const char *short_name_of(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot ? dot + 1 : name;
}

static int compare_value_names(const void *a, const void *b)
{
    return strcmp(((const ProtobufCEnumValueIndex *)a)->name,
                  ((const ProtobufCEnumValueIndex *)b)->name);
}

static int compare_field_names(const void *a, const void *b, void *context)
{
    const ProtobufCFieldDescriptor *fields = context;
    return strcmp(fields[*(const unsigned *)a].name, fields[*(const unsigned *)b].name);
}

/* protobuf-c finds a number through ranges, which end with one that only gives the count. Here
 * each number is a range of its own. */
static ProtobufCIntRange *allocate_ranges(struct decoder *decoder, unsigned count)
{
    ProtobufCIntRange *ranges = allocate_array(decoder, count + 1, sizeof *ranges);
    for (unsigned i = 0; ranges && i <= count; i++)
        ranges[i].orig_index = i;
    return ranges;
}

static bool decode_enum(struct decoder *decoder, ProtobufCEnumDescriptor *type)
{
    const char *name = read_name(decoder);
    unsigned count;
    if (!name || !read_count(decoder, &count))
        return false;
    ProtobufCEnumValue *values = allocate_array(decoder, count, sizeof *values);
    ProtobufCEnumValueIndex *by_name = allocate_array(decoder, count, sizeof *by_name);
    ProtobufCIntRange *ranges = allocate_ranges(decoder, count);
    if (!values || !by_name || !ranges)
        return false;
    for (unsigned i = 0; i < count; i++) {
        uint64_t zigzag = rl_read_varint(&decoder->reader);
        int number = (int)(uint32_t)(zigzag & 1 ? ~(zigzag >> 1) : zigzag >> 1);
        const char *value_name = read_name(decoder);
        if (!value_name || zigzag > UINT32_MAX || (i && number <= values[i - 1].value))
            return false;
        values[i] = (ProtobufCEnumValue){value_name, value_name, number};
        by_name[i] = (ProtobufCEnumValueIndex){value_name, i};
        ranges[i].start_value = number;
    }
    qsort(by_name, count, sizeof *by_name, compare_value_names);
    *type = (ProtobufCEnumDescriptor){.magic = PROTOBUF_C__ENUM_DESCRIPTOR_MAGIC,
                                      .name = name,
                                      .short_name = short_name_of(name),
                                      .n_values = count,
                                      .values = values,
                                      .n_value_names = count,
                                      .values_by_name = by_name,
                                      .n_value_ranges = count,
                                      .value_ranges = ranges};
    return true;
}

static const void *decode_default(struct decoder *decoder, const ProtobufCFieldDescriptor *field)
{
    if (field->type == PROTOBUF_C_TYPE_STRING)
        return copy_text(decoder, rl_read_sized(&decoder->reader));
    void *value = allocate_array(decoder, 1, rl_field_size(field));
    if (!value)
        return NULL;
    if (field->type == PROTOBUF_C_TYPE_BYTES) {
        struct slice bytes = rl_read_sized(&decoder->reader);
        char *data = copy_text(decoder, bytes);
        *(ProtobufCBinaryData *)value = (ProtobufCBinaryData){bytes.size, (uint8_t *)data};
        return data ? value : NULL;
    }
    uint64_t wide = rl_read_varint(&decoder->reader);
    uint32_t narrow = (uint32_t)wide;
    if (rl_field_size(field) == sizeof wide)
        return memcpy(value, &wide, sizeof wide);
    return narrow == wide ? memcpy(value, &narrow, sizeof narrow) : NULL;
}

/* A default in a oneof would be written over the other members when protobuf-c starts a message. */
static bool flags_suit(const ProtobufCFieldDescriptor *field, unsigned flags)
{
    if (rl_field_is_repeated(field))
        return flags == 0 || (flags == FLAG_PACKED && rl_field_is_scalar(field));
    if (flags == FLAG_ONEOF)
        return field->label != PROTOBUF_C_LABEL_REQUIRED;
    return flags == 0 || (flags == FLAG_DEFAULT && field->type != PROTOBUF_C_TYPE_MESSAGE);
}

static unsigned slot_offset(uint64_t index)
{
    return (unsigned)(sizeof(ProtobufCMessage) + index * sizeof(struct field_slot));
}

static bool lay_out(struct decoder *decoder, ProtobufCFieldDescriptor *fields, unsigned index)
{
    ProtobufCFieldDescriptor *field = &fields[index];
    bool in_oneof = rl_field_is_in_oneof(field);
    uint64_t slot = in_oneof ? rl_read_varint(&decoder->reader) : index;
    if (slot > index)
        return false;
    field->offset = slot_offset(slot) + (unsigned)offsetof(struct field_slot, value);
    if (in_oneof || rl_field_is_repeated(field) || rl_field_has_flag(field))
        field->quantifier_offset = slot_offset(slot);
    return !in_oneof ||
           (rl_field_is_in_oneof(&fields[slot]) && fields[slot].offset == field->offset);
}

static bool decode_field(struct decoder *decoder, ProtobufCFieldDescriptor *fields, unsigned index)
{
    struct reader *reader = &decoder->reader;
    const char *name = read_name(decoder);
    uint64_t number = rl_read_varint(reader);
    uint8_t label = rl_read_u8(reader);
    uint8_t type = rl_read_u8(reader);
    uint8_t flags = rl_read_u8(reader);
    if (!name || number <= (index ? fields[index - 1].id : 0) || number > MAX_FIELD_NUMBER ||
        label > PROTOBUF_C_LABEL_NONE || type > PROTOBUF_C_TYPE_MESSAGE)
        return false;
    ProtobufCFieldDescriptor *field = &fields[index];
    *field = (ProtobufCFieldDescriptor){
        .name = name,
        .id = (uint32_t)number,
        .label = (ProtobufCLabel)label,
        .type = (ProtobufCType)type,
        .flags = (flags & FLAG_PACKED ? PROTOBUF_C_FIELD_FLAG_PACKED : 0u) |
                 (flags & FLAG_ONEOF ? PROTOBUF_C_FIELD_FLAG_ONEOF : 0u),
    };
    if (!flags_suit(field, flags) || !lay_out(decoder, fields, index))
        return false;
    if (type == PROTOBUF_C_TYPE_ENUM || type == PROTOBUF_C_TYPE_MESSAGE) {
        uint64_t target = rl_read_varint(reader);
        if (type == PROTOBUF_C_TYPE_ENUM && target < decoder->enum_count)
            field->descriptor = &decoder->enums[target];
        else if (type == PROTOBUF_C_TYPE_MESSAGE && target < decoder->message_count)
            field->descriptor = &decoder->messages[target];
        else
            return false;
    }
    if (flags & FLAG_DEFAULT)
        field->default_value = decode_default(decoder, field);
    return !(flags & FLAG_DEFAULT) || field->default_value;
}

static bool decode_message(struct decoder *decoder, ProtobufCMessageDescriptor *type)
{
    const char *name = read_name(decoder);
    unsigned count;
    if (!name || !read_count(decoder, &count))
        return false;
    ProtobufCFieldDescriptor *fields = allocate_array(decoder, count, sizeof *fields);
    unsigned *by_name = allocate_array(decoder, count, sizeof *by_name);
    ProtobufCIntRange *ranges = allocate_ranges(decoder, count);
    if (!fields || !by_name || !ranges)
        return false;
    for (unsigned i = 0; i < count; i++) {
        if (!decode_field(decoder, fields, i))
            return false;
        by_name[i] = i;
        ranges[i].start_value = (int)fields[i].id;
    }
    qsort_r(by_name, count, sizeof *by_name, compare_field_names, fields);
    *type = (ProtobufCMessageDescriptor){.magic = PROTOBUF_C__MESSAGE_DESCRIPTOR_MAGIC,
                                         .name = name,
                                         .short_name = short_name_of(name),
                                         .sizeof_message = slot_offset(count),
                                         .n_fields = count,
                                         /* protobuf-c reads the first field unless this is NULL. */
                                         .fields = count ? fields : NULL,
                                         .fields_sorted_by_name = by_name,
                                         .n_field_ranges = count,
                                         .field_ranges = ranges};
    return true;
}

static bool decode_types(struct decoder *decoder)
{
    if (!read_count(decoder, &decoder->message_count) ||
        !read_count(decoder, &decoder->enum_count) || !decoder->message_count)
        return false;
    decoder->messages = allocate_array(decoder, decoder->message_count, sizeof *decoder->messages);
    decoder->enums = allocate_array(decoder, decoder->enum_count, sizeof *decoder->enums);
    if (!decoder->messages || !decoder->enums)
        return false;
    for (unsigned i = 0; i < decoder->enum_count; i++)
        if (!decode_enum(decoder, &decoder->enums[i]))
            return false;
    for (unsigned i = 0; i < decoder->message_count; i++)
        if (!decode_message(decoder, &decoder->messages[i]))
            return false;
    return !decoder->reader.failed && !decoder->reader.left;
}

relive_status rl_schema_decode(struct slice bytes, struct arena *arena,
                               const ProtobufCMessageDescriptor **descriptor, relive_error *error)
{
    struct decoder decoder = {.reader = rl_reader(bytes), .arena = arena};
    unsigned version = rl_read_u8(&decoder.reader);
    if (version > SCHEMA_VERSION)
        return rl_fail_newer(error, "the stored schema", version, SCHEMA_VERSION);
    if (version == SCHEMA_VERSION && decode_types(&decoder)) {
        *descriptor = decoder.messages;
        return RELIVE_OK;
    }
    if (decoder.out_of_memory)
        return rl_no_memory(error);
    return rl_fail(error, RELIVE_DAMAGED, "the stored schema makes no sense at byte %zu of %zu",
                   bytes.size - decoder.reader.left, bytes.size);
}
