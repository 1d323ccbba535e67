/* Protobuf to JSON, by the proto3 mapping. */
#include "base/proto_json.h"

#include "base/error.h"
#include "base/message.h"
#include "base/number_text.h"
#include "base/proto.h"
#include "base/proto_shape.h"
#include "base/text.h"
#include "base/time_text.h"

#include <math.h>
#include <relive/limits.h>

enum {
    NANOS_PER_SECOND = 1000000000
};

struct printer {
    struct buffer *to;
    unsigned depth;
};

static void write_message(struct printer *printer, const ProtobufCMessage *message);

static const void *single_value(const ProtobufCMessage *message, unsigned index)
{
    return rl_field_values(message, &message->descriptor->fields[index]).first;
}

static void write_base64(struct buffer *to, struct slice bytes)
{
    rl_buffer_append_u8(to, '"');
    rl_base64_encode(to, bytes);
    rl_buffer_append_u8(to, '"');
}

static void write_float(struct buffer *to, double value, enum float_width width)
{
    if (isnan(value))
        rl_buffer_append_text(to, "\"NaN\"");
    else if (isinf(value))
        rl_buffer_append_text(to, value < 0 ? "\"-Infinity\"" : "\"Infinity\"");
    else
        rl_float_write(to, value, width);
}

static void write_enum(struct buffer *to, const ProtobufCFieldDescriptor *field, int number)
{
    const char *name = rl_enum_name(field->descriptor, number);
    if (!name)
        rl_json_write_i64(to, number);
    else if (rl_field_is_null_value(field))
        rl_buffer_append_text(to, "null");
    else
        rl_json_write_string(to, rl_slice_of(name));
}

/* An integer or a bool. */
static void write_whole(struct buffer *to, const ProtobufCFieldDescriptor *field, const void *value,
                        bool quoted)
{
    bool is_wide = rl_field_size(field) == sizeof(uint64_t);
    if (quoted)
        rl_buffer_append_u8(to, '"');
    if (field->type == PROTOBUF_C_TYPE_BOOL)
        rl_buffer_append_text(to, *(const protobuf_c_boolean *)value ? "true" : "false");
    else if (rl_field_is_signed(field))
        rl_json_write_i64(to, is_wide ? *(const int64_t *)value : *(const int32_t *)value);
    else
        rl_json_write_u64(to, is_wide ? *(const uint64_t *)value : *(const uint32_t *)value);
    if (quoted)
        rl_buffer_append_u8(to, '"');
}

/* A map's entry may lack its value, which then stands for a message at its defaults. */
static void write_fresh_message(struct printer *printer, const ProtobufCMessageDescriptor *type)
{
    ProtobufCMessage *fresh = rl_proto_create(type, printer->to->allocator);
    if (fresh)
        write_message(printer, fresh);
    else
        printer->to->failed = true;
    rl_release(printer->to->allocator, fresh);
}

static void write_value(struct printer *printer, const ProtobufCFieldDescriptor *field,
                        const void *value)
{
    struct buffer *to = printer->to;
    switch (field->type) {
    case PROTOBUF_C_TYPE_FLOAT:
        write_float(to, *(const float *)value, WIDTH_FLOAT);
        break;
    case PROTOBUF_C_TYPE_DOUBLE:
        write_float(to, *(const double *)value, WIDTH_DOUBLE);
        break;
    case PROTOBUF_C_TYPE_ENUM:
        write_enum(to, field, *(const int *)value);
        break;
    case PROTOBUF_C_TYPE_STRING: {
        const char *text = *(const char *const *)value;
        rl_json_write_string(to, rl_slice_of(text ? text : ""));
        break;
    }
    case PROTOBUF_C_TYPE_BYTES: {
        const ProtobufCBinaryData *bytes = value;
        write_base64(to, rl_slice(bytes->data, bytes->data ? bytes->len : 0));
        break;
    }
    case PROTOBUF_C_TYPE_MESSAGE:
        if (*(const void *const *)value)
            write_message(printer, *(const void *const *)value);
        else
            write_fresh_message(printer, field->descriptor);
        break;
    default:
        write_whole(to, field, value, rl_field_size(field) == sizeof(uint64_t));
    }
}

static void write_entry(struct printer *printer, const ProtobufCMessage *entry)
{
    const ProtobufCFieldDescriptor *fields = entry->descriptor->fields;
    if (fields[0].type == PROTOBUF_C_TYPE_STRING)
        write_value(printer, &fields[0], single_value(entry, 0));
    else
        write_whole(printer->to, &fields[0], single_value(entry, 0), true);
    rl_buffer_append_u8(printer->to, ':');
    write_value(printer, &fields[1], single_value(entry, 1));
}

static void write_field(struct printer *printer, const ProtobufCMessage *message,
                        const ProtobufCFieldDescriptor *field)
{
    struct field_values values = rl_field_values(message, field);
    if (!rl_field_is_repeated(field)) {
        write_value(printer, field, values.first);
        return;
    }
    bool is_map = rl_field_is_map(message->descriptor, field);
    rl_buffer_append_u8(printer->to, is_map ? '{' : '[');
    for (size_t i = 0; i < values.count; i++) {
        const void *value = rl_field_value(field, values, i);
        if (i)
            rl_buffer_append_u8(printer->to, ',');
        if (is_map)
            write_entry(printer, *(const void *const *)value);
        else
            write_value(printer, field, value);
    }
    rl_buffer_append_u8(printer->to, is_map ? '}' : ']');
}

/* Sub-messages and members of a oneof have no default to show. */
static bool is_shown(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
    struct field_values values = rl_field_values(message, field);
    return rl_field_is_repeated(field) ||
           (values.count &&
            (field->type != PROTOBUF_C_TYPE_MESSAGE || *(void **)rl_field_value(field, values, 0)));
}

static void write_object(struct printer *printer, const ProtobufCMessage *message)
{
    rl_buffer_append_u8(printer->to, '{');
    for (unsigned i = 0, shown = 0; i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        if (!is_shown(message, field))
            continue;
        if (shown++)
            rl_buffer_append_u8(printer->to, ',');
        rl_json_write_string(printer->to, rl_slice_of(field->name));
        rl_buffer_append_u8(printer->to, ':');
        write_field(printer, message, field);
    }
    rl_buffer_append_u8(printer->to, '}');
}

/* The next three write nothing and give false for a value that their notation cannot hold. */

static bool write_timestamp(struct buffer *to, const ProtobufCMessage *message)
{
    struct instant instant = {*(const int64_t *)single_value(message, 0),
                              *(const int32_t *)single_value(message, 1)};
    if (instant.seconds < LEAST_TIMESTAMP_SECONDS || instant.seconds > GREATEST_TIMESTAMP_SECONDS ||
        instant.nanos < 0 || instant.nanos >= NANOS_PER_SECOND)
        return false;
    rl_buffer_append_u8(to, '"');
    rl_instant_write(to, instant);
    rl_buffer_append_u8(to, '"');
    return true;
}

static bool write_duration(struct buffer *to, const ProtobufCMessage *message)
{
    int64_t seconds = *(const int64_t *)single_value(message, 0);
    int32_t nanos = *(const int32_t *)single_value(message, 1);
    bool negative = seconds < 0 || nanos < 0;
    if (seconds < -GREATEST_DURATION_SECONDS || seconds > GREATEST_DURATION_SECONDS ||
        nanos <= -NANOS_PER_SECOND || nanos >= NANOS_PER_SECOND ||
        (negative && (seconds > 0 || nanos > 0)))
        return false;
    rl_buffer_append_text(to, negative ? "\"-" : "\"");
    rl_json_write_i64(to, negative ? -seconds : seconds);
    rl_nanos_write(to, negative ? -nanos : nanos);
    rl_buffer_append_text(to, "s\"");
    return true;
}

static bool append_camel_path(struct buffer *to, const char *path)
{
    if (!path || !path[0])
        return false;
    for (; *path; path++) {
        bool capital = *path == '_';
        path += capital;
        bool is_letter = *path >= 'a' && *path <= 'z';
        if (!is_letter && (capital || (*path != '.' && (*path < '0' || *path > '9'))))
            return false;
        rl_buffer_append_u8(to, (uint8_t)(capital ? *path - 'a' + 'A' : *path));
    }
    return true;
}

static bool write_field_mask(struct buffer *to, const ProtobufCMessage *message)
{
    const ProtobufCFieldDescriptor *field = message->descriptor->fields;
    struct field_values paths = rl_field_values(message, field);
    size_t start = to->size;
    rl_buffer_append_u8(to, '"');
    for (size_t i = 0; i < paths.count; i++) {
        if (i)
            rl_buffer_append_u8(to, ',');
        if (!append_camel_path(to, *(char **)rl_field_value(field, paths, i))) {
            to->size = start;
            return false;
        }
    }
    rl_buffer_append_u8(to, '"');
    return true;
}

static void write_dynamic_value(struct printer *printer, const ProtobufCMessage *message)
{
    for (unsigned i = VALUE_NUMBER; i <= VALUE_LIST; i++) {
        if (is_shown(message, &message->descriptor->fields[i])) {
            write_field(printer, message, &message->descriptor->fields[i]);
            return;
        }
    }
    rl_buffer_append_text(printer->to, "null");
}

static bool write_well_known(struct printer *printer, const ProtobufCMessage *message)
{
    switch (rl_proto_shape(message->descriptor)) {
    case SHAPE_TIMESTAMP:
        return write_timestamp(printer->to, message);
    case SHAPE_DURATION:
        return write_duration(printer->to, message);
    case SHAPE_FIELD_MASK:
        return write_field_mask(printer->to, message);
    case SHAPE_WRAPPER:
        write_field(printer, message, message->descriptor->fields);
        return true;
    case SHAPE_VALUE:
        write_dynamic_value(printer, message);
        return true;
    default:
        return false;
    }
}

static void write_message(struct printer *printer, const ProtobufCMessage *message)
{
    if (printer->depth == RELIVE_MAX_NESTING)
        printer->to->failed = true;
    if (printer->to->failed)
        return;
    printer->depth++;
    if (!write_well_known(printer, message))
        write_object(printer, message);
    printer->depth--;
}

void rl_proto_to_json(struct buffer *to, const ProtobufCMessage *message)
{
    write_message(&(struct printer){.to = to}, message);
}

/* Writes nothing if it fails. */
static relive_status write_decoded(struct buffer *to, const relive_message *message,
                                   const ProtobufCMessageDescriptor *descriptor,
                                   relive_error *error)
{
    if (message->encoding == RELIVE_JSON) {
        const struct json *value;
        relive_status status =
            rl_json_parse(message->data, RELIVE_MAX_NESTING, message->arena, &value, error);
        if (status == RELIVE_OK)
            rl_json_write(to, value);
        return status;
    }
    if (!descriptor)
        return rl_fail(error, RELIVE_NOT_FOUND, "its schema is not known");
    ProtobufCMessage *decoded;
    relive_status status =
        rl_proto_decode(descriptor, message->data, message->arena, &decoded, error);
    if (status == RELIVE_OK)
        status = rl_proto_check_strings(descriptor, message->data, error);
    if (status == RELIVE_OK)
        rl_proto_to_json(to, decoded);
    return status;
}

relive_status rl_message_to_json(struct buffer *to, const relive_message *message,
                                 const ProtobufCMessageDescriptor *descriptor, relive_error *error)
{
    relive_status status = RELIVE_OK;
    if (!message)
        rl_buffer_append_text(to, "null");
    else if (message->encoding == RELIVE_BYTES)
        write_base64(to, message->data);
    else
        status = write_decoded(to, message, descriptor ? descriptor : message->descriptor, error);
    if (status != RELIVE_OK) {
        write_base64(to, message->data);
        return rl_context(error, status, "cannot show a " QUOTED, relive_message_type(message));
    }
    return to->failed ? rl_no_memory(error) : RELIVE_OK;
}
