/* Recognising maps and the well-known types from their descriptors. */
#include "base/proto_shape.h"

#include <string.h>

#define WELL_KNOWN_PACKAGE "google.protobuf."

struct well_known {
    const char *name;
    enum proto_shape shape;
    bool repeated;
    unsigned field_count;
    ProtobufCType types[VALUE_LIST + 1];
};

static const struct well_known well_known_types[] = {
    {"Timestamp", SHAPE_TIMESTAMP, false, 2, {PROTOBUF_C_TYPE_INT64, PROTOBUF_C_TYPE_INT32}},
    {"Duration", SHAPE_DURATION, false, 2, {PROTOBUF_C_TYPE_INT64, PROTOBUF_C_TYPE_INT32}},
    {"Value",
     SHAPE_VALUE,
     false,
     6,
     {PROTOBUF_C_TYPE_ENUM, PROTOBUF_C_TYPE_DOUBLE, PROTOBUF_C_TYPE_STRING, PROTOBUF_C_TYPE_BOOL,
      PROTOBUF_C_TYPE_MESSAGE, PROTOBUF_C_TYPE_MESSAGE}},
    {"Struct", SHAPE_WRAPPER, true, 1, {PROTOBUF_C_TYPE_MESSAGE}},
    {"ListValue", SHAPE_WRAPPER, true, 1, {PROTOBUF_C_TYPE_MESSAGE}},
    {"FieldMask", SHAPE_FIELD_MASK, true, 1, {PROTOBUF_C_TYPE_STRING}},
    {"DoubleValue", SHAPE_WRAPPER, false, 1, {PROTOBUF_C_TYPE_DOUBLE}},
    {"FloatValue", SHAPE_WRAPPER, false, 1, {PROTOBUF_C_TYPE_FLOAT}},
    {"Int64Value", SHAPE_WRAPPER, false, 1, {PROTOBUF_C_TYPE_INT64}},
    {"UInt64Value", SHAPE_WRAPPER, false, 1, {PROTOBUF_C_TYPE_UINT64}},
    {"Int32Value", SHAPE_WRAPPER, false, 1, {PROTOBUF_C_TYPE_INT32}},
    {"UInt32Value", SHAPE_WRAPPER, false, 1, {PROTOBUF_C_TYPE_UINT32}},
    {"BoolValue", SHAPE_WRAPPER, false, 1, {PROTOBUF_C_TYPE_BOOL}},
    {"StringValue", SHAPE_WRAPPER, false, 1, {PROTOBUF_C_TYPE_STRING}},
    {"BytesValue", SHAPE_WRAPPER, false, 1, {PROTOBUF_C_TYPE_BYTES}},
};

static bool has_fields_of(const ProtobufCMessageDescriptor *type, const struct well_known *known)
{
    if (type->n_fields != known->field_count)
        return false;
    for (unsigned i = 0; i < type->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &type->fields[i];
        if (field->type != known->types[i] ||
            field->label != (known->repeated ? PROTOBUF_C_LABEL_REPEATED : PROTOBUF_C_LABEL_NONE) ||
            rl_field_is_in_oneof(field) != (known->shape == SHAPE_VALUE))
            return false;
    }
    return true;
}

enum proto_shape rl_proto_shape(const ProtobufCMessageDescriptor *type)
{
    size_t prefix = strlen(WELL_KNOWN_PACKAGE);
    if (type->name[0] != 'g' || strncmp(type->name, WELL_KNOWN_PACKAGE, prefix) != 0)
        return SHAPE_PLAIN;
    for (size_t i = 0; i < COUNT_OF(well_known_types); i++) {
        const struct well_known *known = &well_known_types[i];
        if (strcmp(type->name + prefix, known->name) == 0 && has_fields_of(type, known))
            return known->shape;
    }
    return SHAPE_PLAIN;
}

bool rl_field_is_null_value(const ProtobufCFieldDescriptor *field)
{
    return field->type == PROTOBUF_C_TYPE_ENUM &&
           strcmp(((const ProtobufCEnumDescriptor *)field->descriptor)->name,
                  WELL_KNOWN_PACKAGE "NullValue") == 0;
}

const char *rl_skip_camel_case(const char *text, const char *name, bool capital_first)
{
    for (bool capital = capital_first; *name; capital = *name++ == '_') {
        if (*name == '_')
            continue;
        if (*text++ != (capital && *name >= 'a' && *name <= 'z' ? *name - 'a' + 'A' : *name))
            return NULL;
    }
    return text;
}

static bool is_entry_field(const ProtobufCFieldDescriptor *field, uint32_t id, const char *name)
{
    return field->id == id && !rl_field_is_in_oneof(field) &&
           (field->label == PROTOBUF_C_LABEL_NONE || field->label == PROTOBUF_C_LABEL_OPTIONAL) &&
           strcmp(field->name, name) == 0;
}

static bool can_be_key(ProtobufCType type)
{
    return type <= PROTOBUF_C_TYPE_FIXED64 || type == PROTOBUF_C_TYPE_BOOL ||
           type == PROTOBUF_C_TYPE_STRING;
}

/* protobuf-c keeps no mark of a map. protoc turns `map<K, V> by_id` in Parent into a repeated
 * Parent.ByIdEntry, of `K key = 1` and `V value = 2`. */
bool rl_field_is_map(const ProtobufCMessageDescriptor *parent,
                     const ProtobufCFieldDescriptor *field)
{
    if (!rl_field_is_repeated(field) || field->type != PROTOBUF_C_TYPE_MESSAGE)
        return false;
    const ProtobufCMessageDescriptor *entry = field->descriptor;
    if (entry->n_fields != 2 || !can_be_key(entry->fields[0].type) ||
        !is_entry_field(&entry->fields[0], 1, "key") ||
        !is_entry_field(&entry->fields[1], 2, "value"))
        return false;
    size_t prefix = strlen(parent->name);
    if (strncmp(entry->name, parent->name, prefix) != 0 || entry->name[prefix] != '.')
        return false;
    const char *rest = rl_skip_camel_case(entry->name + prefix + 1, field->name, true);
    return rest && strcmp(rest, "Entry") == 0;
}
