/* JSON to protobuf, by the proto3 mapping. */
#include "base/proto_json.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/number_text.h"
#include "base/proto.h"
#include "base/proto_shape.h"
#include "base/table.h"
#include "base/text.h"
#include "base/time_text.h"

#include <math.h>
#include <relive/limits.h>
#include <stdio.h>

enum {
    PATH_BYTES = 300,
    STEP_BYTES = 100,
    FIELDS_PER_WORD = 64,
};

/* One step on the way from the top to the value being read. */
struct step {
    const struct step *before;
    const char *name; /* a field or a map's key; NULL for an element */
    size_t index;
};

/* Passed by value, so that what a call adds to the path is gone when it returns. */
struct place {
    struct arena *arena;
    relive_error *error;
    const struct step *path;
    unsigned depth;
};

static relive_status read_message(struct place place, const ProtobufCMessageDescriptor *type,
                                  const struct json *json, ProtobufCMessage **message);

static struct place step_into(struct place place, struct step *step)
{
    step->before = place.path;
    place.path = step;
    return place;
}

/* Puts the path before the error's cause. A long one loses its start. */
static void locate(struct place place)
{
    char path[PATH_BYTES];
    size_t start = sizeof path - 1;
    path[start] = '\0';
    const struct step *step = place.path;
    for (; step && start >= STEP_BYTES; step = step->before) {
        char text[STEP_BYTES];
        if (step->name)
            snprintf(text, sizeof text, "%s%s", step->before ? "." : "", step->name);
        else
            snprintf(text, sizeof text, "[%zu]", step->index);
        start -= strlen(text);
        rl_put_slice((uint8_t *)path + start, rl_slice_of(text));
    }
    if (place.path)
        rl_error_prefix(place.error, RELIVE_INVALID, "field '%s%s'", step ? "..." : "",
                        path + start);
}

#define refuse(place, ...)                                                    \
    (rl_error_set((place).error, RELIVE_INVALID, __VA_ARGS__), locate(place), \
     rl_status(RELIVE_INVALID))

static const char *text_of(const struct json *json)
{
    return (const char *)json->text.data;
}

static bool text_is(const struct json *json, const char *text)
{
    return json->kind == JSON_STRING && rl_slice_equal(json->text, rl_slice_of(text));
}

static bool holds_nul(struct slice text)
{
    return memchr(text.data, '\0', text.size) != NULL;
}

static relive_status refuse_kind(struct place place, const struct json *json, const char *expected)
{
    if (json->kind == JSON_STRING)
        return refuse(place, "expected %s, not the string " QUOTED, expected, text_of(json));
    return refuse(place, "expected %s, not %s", expected, rl_json_kind_name(json->kind));
}

static bool parse_number(const struct json *json, struct decimal *decimal)
{
    return (json->kind == JSON_NUMBER || json->kind == JSON_STRING) &&
           rl_decimal_parse(json->text, decimal);
}

static relive_status read_integer(struct place place, const ProtobufCFieldDescriptor *field,
                                  const struct json *json, void *to)
{
    struct decimal decimal;
    if (!parse_number(json, &decimal))
        return refuse_kind(place, json, "an integer");
    uint64_t magnitude = 0;
    enum integer_fit fit = rl_decimal_to_integer(&decimal, &magnitude);
    if (fit == INTEGER_HAS_FRACTION)
        return refuse(place, "%.200s is not a whole number", text_of(json));
    bool is_wide = rl_field_size(field) == sizeof(uint64_t), is_signed = rl_field_is_signed(field);
    uint64_t limit = (is_wide ? UINT64_MAX : UINT32_MAX) >> is_signed;
    if (decimal.negative)
        limit = is_signed ? limit + 1 : 0;
    if (fit == INTEGER_TOO_LARGE || magnitude > limit)
        return refuse(place, "%.200s is out of range for %sint%d", text_of(json),
                      is_signed ? "" : "u", is_wide ? 64 : 32);
    uint64_t bits = decimal.negative ? 0 - magnitude : magnitude;
    if (is_wide)
        *(uint64_t *)to = bits;
    else
        *(uint32_t *)to = (uint32_t)bits;
    return RELIVE_OK;
}

static relive_status read_float(struct place place, enum float_width width, const struct json *json,
                                void *to)
{
    struct decimal decimal;
    double value;
    if (parse_number(json, &decimal)) {
        value = rl_decimal_to_float(&decimal, width);
        if (isinf(value))
            return refuse(place, "%.200s is out of range for %s", text_of(json),
                          width == WIDTH_FLOAT ? "float" : "double");
    } else if (text_is(json, "NaN")) {
        value = NAN;
    } else if (text_is(json, "Infinity") || text_is(json, "-Infinity")) {
        value = json->text.data[0] == '-' ? -INFINITY : INFINITY;
    } else {
        return refuse_kind(place, json, "a number");
    }
    if (width == WIDTH_FLOAT)
        *(float *)to = (float)value;
    else
        *(double *)to = value;
    return RELIVE_OK;
}

static relive_status read_enum(struct place place, const ProtobufCFieldDescriptor *field,
                               const struct json *json, int *to)
{
    const ProtobufCEnumDescriptor *type = field->descriptor;
    struct decimal decimal;
    if (parse_number(json, &decimal))
        return read_integer(place, field, json, to);
    if (json->kind == JSON_NULL && rl_field_is_null_value(field)) {
        *to = 0;
        return RELIVE_OK;
    }
    if (json->kind != JSON_STRING)
        return refuse_kind(place, json, "the name or number of an enum's value");
    const ProtobufCEnumValue *value =
        protobuf_c_enum_descriptor_get_value_by_name(type, text_of(json));
    if (!value || holds_nul(json->text))
        return refuse(place, "%.200s has no value " QUOTED, type->name, text_of(json));
    *to = value->value;
    return RELIVE_OK;
}

static relive_status read_string(struct place place, const struct json *json, char **to)
{
    if (json->kind != JSON_STRING)
        return refuse_kind(place, json, "a string");
    if (holds_nul(json->text))
        return refuse(place, "a string cannot hold \\u0000; use a bytes field");
    *to = rl_arena_copy_text(place.arena, json->text.data, json->text.size);
    return *to ? RELIVE_OK : rl_no_memory(place.error);
}

static relive_status read_bytes(struct place place, const struct json *json,
                                ProtobufCBinaryData *to)
{
    if (json->kind == JSON_STRING) {
        to->data = rl_arena_allocate(place.arena, json->text.size / 4 * 3 + 2);
        if (!to->data)
            return rl_no_memory(place.error);
        if (rl_base64_decode_into(to->data, &to->len, json->text))
            return RELIVE_OK;
    }
    return refuse_kind(place, json, "base64 text");
}

static relive_status read_value(struct place place, const ProtobufCFieldDescriptor *field,
                                const struct json *json, void *to)
{
    switch (field->type) {
    case PROTOBUF_C_TYPE_FLOAT:
        return read_float(place, WIDTH_FLOAT, json, to);
    case PROTOBUF_C_TYPE_DOUBLE:
        return read_float(place, WIDTH_DOUBLE, json, to);
    case PROTOBUF_C_TYPE_BOOL:
        if (json->kind != JSON_TRUE && json->kind != JSON_FALSE)
            return refuse_kind(place, json, "true or false");
        *(protobuf_c_boolean *)to = json->kind == JSON_TRUE;
        return RELIVE_OK;
    case PROTOBUF_C_TYPE_ENUM:
        return read_enum(place, field, json, to);
    case PROTOBUF_C_TYPE_STRING:
        return read_string(place, json, to);
    case PROTOBUF_C_TYPE_BYTES:
        return read_bytes(place, json, to);
    case PROTOBUF_C_TYPE_MESSAGE:
        return read_message(place, field->descriptor, json, to);
    default:
        return read_integer(place, field, json, to);
    }
}

static relive_status read_single(struct place place, ProtobufCMessage *message,
                                 const ProtobufCFieldDescriptor *field, const struct json *json)
{
    rl_field_mark_set(message, field);
    return read_value(place, field, json, rl_field_member(message, field));
}

/* Also takes the place one level down. */
static relive_status create(struct place *place, const ProtobufCMessageDescriptor *type,
                            ProtobufCMessage **message)
{
    if (++place->depth > RELIVE_MAX_NESTING)
        return refuse(*place, "messages are nested more than %d levels deep", RELIVE_MAX_NESTING);
    *message = rl_arena_allocate(place->arena, type->sizeof_message);
    if (!*message)
        return rl_no_memory(place->error);
    rl_proto_init(type, *message);
    return RELIVE_OK;
}

static relive_status read_entry(struct place place, const ProtobufCMessageDescriptor *type,
                                const struct json *member, ProtobufCMessage **entry)
{
    struct json key = {.kind = JSON_STRING, .text = member->key};
    if (type->fields[0].type == PROTOBUF_C_TYPE_BOOL)
        key.kind = text_is(&key, "true")    ? JSON_TRUE
                   : text_is(&key, "false") ? JSON_FALSE
                                            : key.kind;
    relive_status status = create(&place, type, entry);
    if (status == RELIVE_OK)
        status = read_single(place, *entry, &type->fields[0], &key);
    return status == RELIVE_OK ? read_single(place, *entry, &type->fields[1], member) : status;
}

static struct slice key_of(ProtobufCMessage *entry)
{
    const ProtobufCFieldDescriptor *field = entry->descriptor->fields;
    void *key = rl_field_member(entry, field);
    return field->type == PROTOBUF_C_TYPE_STRING ? rl_slice_of(*(char **)key)
                                                 : rl_slice(key, rl_field_size(field));
}

static relive_status claim_key(struct place place, struct table *keys, ProtobufCMessage *entry)
{
    uint64_t hash = rl_hash(key_of(entry), 0);
    struct table_search search = rl_table_search(keys, hash);
    for (ProtobufCMessage *other; (other = rl_table_match(keys, &search));)
        if (rl_slice_equal(key_of(other), key_of(entry)))
            return refuse(place, "the key is given twice");
    return rl_table_insert(keys, hash, entry) ? RELIVE_OK : rl_no_memory(place.error);
}

static relive_status read_entries(struct place place, const ProtobufCMessageDescriptor *type,
                                  const struct json *json, ProtobufCMessage **entries)
{
    struct table keys = rl_table(place.arena->allocator);
    relive_status status = RELIVE_OK;
    for (const struct json *member = json->first; member && status == RELIVE_OK;
         member = member->next, entries++) {
        struct step step = {.name = (const char *)member->key.data};
        struct place inside = step_into(place, &step);
        status = read_entry(inside, type, member, entries);
        if (status == RELIVE_OK && json->count > 1)
            status = claim_key(inside, &keys, *entries);
    }
    rl_table_free(&keys);
    return status;
}

static relive_status allocate_elements(struct place place, ProtobufCMessage *message,
                                       const ProtobufCFieldDescriptor *field, size_t count)
{
    void *array = rl_arena_allocate(place.arena, count * rl_field_size(field));
    if (!array)
        return rl_no_memory(place.error);
    *(void **)rl_field_member(message, field) = array;
    *rl_field_count(message, field) = count;
    return RELIVE_OK;
}

static relive_status read_field(struct place place, ProtobufCMessage *message,
                                const ProtobufCFieldDescriptor *field, const struct json *json)
{
    if (!rl_field_is_repeated(field))
        return read_single(place, message, field, json);
    bool is_map = rl_field_is_map(message->descriptor, field);
    enum json_kind expected = is_map ? JSON_OBJECT : JSON_ARRAY;
    if (json->kind != expected)
        return refuse_kind(place, json, rl_json_kind_name(expected));
    relive_status status =
        json->count ? allocate_elements(place, message, field, json->count) : RELIVE_OK;
    struct field_values values = rl_field_values(message, field);
    if (status == RELIVE_OK && is_map)
        return read_entries(place, field->descriptor, json, (void *)values.first);
    struct step step = {0};
    for (const struct json *item = json->first; item && status == RELIVE_OK;
         item = item->next, step.index++)
        status = read_value(step_into(place, &step), field, item,
                            rl_field_value(field, values, step.index));
    return status;
}

/* Most writers give the fields in their order, so the one at the key's own place is tried first. */
static const ProtobufCFieldDescriptor *find_field(const ProtobufCMessageDescriptor *type,
                                                  struct slice key, size_t order)
{
    const char *name = (const char *)key.data;
    if (holds_nul(key))
        return NULL;
    if (order < type->n_fields && strcmp(type->fields[order].name, name) == 0)
        return &type->fields[order];
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field_by_name(type, name);
    for (unsigned i = 0; i < type->n_fields && !field; i++) {
        const char *rest = rl_skip_camel_case(name, type->fields[i].name, false);
        if (rest && !*rest)
            field = &type->fields[i];
    }
    return field;
}

static relive_status refuse_unknown_field(struct place place,
                                          const ProtobufCMessageDescriptor *type)
{
    char names[PATH_BYTES] = "none";
    size_t size = 0;
    for (unsigned i = 0; i < type->n_fields && size < sizeof names; i++)
        size += (size_t)snprintf(names + size, sizeof names - size, "%s%s", i ? ", " : "",
                                 type->fields[i].name);
    return refuse(place, "%.200s has no such field; it has %s%s", type->name, names,
                  size >= sizeof names ? "..." : "");
}

/* For most fields null means "not set". */
static bool null_is_a_value(const ProtobufCFieldDescriptor *field)
{
    if (rl_field_is_repeated(field))
        return false;
    if (field->type != PROTOBUF_C_TYPE_MESSAGE)
        return rl_field_is_null_value(field);
    return rl_proto_shape(field->descriptor) == SHAPE_VALUE;
}

static bool was_given(const uint64_t *given, size_t index)
{
    return given[index / FIELDS_PER_WORD] >> index % FIELDS_PER_WORD & 1;
}

static relive_status read_member(struct place place, ProtobufCMessage *message,
                                 const struct json *member, size_t order, uint64_t *given)
{
    const ProtobufCMessageDescriptor *type = message->descriptor;
    const ProtobufCFieldDescriptor *field = find_field(type, member->key, order);
    if (!field)
        return refuse_unknown_field(place, type);
    size_t index = (size_t)(field - type->fields);
    if (was_given(given, index))
        return refuse(place, "it is given twice");
    given[index / FIELDS_PER_WORD] |= UINT64_C(1) << index % FIELDS_PER_WORD;
    if (member->kind == JSON_NULL && !null_is_a_value(field))
        return field->label == PROTOBUF_C_LABEL_REQUIRED
                   ? refuse(place, "it is required, and cannot be null")
                   : RELIVE_OK;
    if (rl_field_is_in_oneof(field) && rl_field_flag_is_set(message, field))
        return refuse(
            place, "only one member of its oneof may be given, and " QUOTED " is",
            protobuf_c_message_descriptor_get_field(type, *rl_field_presence(message, field))
                ->name);
    return read_field(place, message, field, member);
}

static relive_status read_object(struct place place, ProtobufCMessage *message,
                                 const struct json *json)
{
    const ProtobufCMessageDescriptor *type = message->descriptor;
    if (json->kind != JSON_OBJECT)
        return refuse_kind(place, json, "an object");
    uint64_t few = 0, *given = &few;
    if (type->n_fields > FIELDS_PER_WORD) {
        size_t size = (type->n_fields / FIELDS_PER_WORD + 1) * sizeof *given;
        given = rl_arena_allocate(place.arena, size);
        if (!given)
            return rl_no_memory(place.error);
        memset(given, 0, size);
    }
    size_t order = 0;
    for (const struct json *member = json->first; member; member = member->next) {
        struct step step = {.name = (const char *)member->key.data};
        relive_status status =
            read_member(step_into(place, &step), message, member, order++, given);
        if (status != RELIVE_OK)
            return status;
    }
    for (unsigned i = 0; i < type->n_fields; i++)
        if (type->fields[i].label == PROTOBUF_C_LABEL_REQUIRED && !was_given(given, i))
            return refuse(place, "the required field " QUOTED " is missing", type->fields[i].name);
    return RELIVE_OK;
}

static void set_seconds(ProtobufCMessage *message, int64_t seconds, int32_t nanos)
{
    *(int64_t *)rl_field_member(message, &message->descriptor->fields[0]) = seconds;
    *(int32_t *)rl_field_member(message, &message->descriptor->fields[1]) = nanos;
}

static relive_status read_timestamp(struct place place, ProtobufCMessage *message,
                                    const struct json *json)
{
    struct instant instant;
    if (json->kind != JSON_STRING || !rl_instant_parse(json->text, &instant) ||
        instant.seconds < LEAST_TIMESTAMP_SECONDS || instant.seconds > GREATEST_TIMESTAMP_SECONDS)
        return refuse_kind(place, json,
                           "a time of year 1 to 9999, such as \"2011-10-11T11:45:40Z\"");
    set_seconds(message, instant.seconds, instant.nanos);
    return RELIVE_OK;
}

static relive_status read_duration(struct place place, ProtobufCMessage *message,
                                   const struct json *json)
{
    struct reader reader = rl_reader(json->text);
    int sign = rl_skip_character(&reader, '-') ? -1 : 1;
    struct decimal whole = {.whole = rl_read_digits(&reader)};
    bool has_point = rl_skip_character(&reader, '.');
    struct slice fraction = rl_read_digits(&reader);
    uint64_t seconds = 0;
    if (!whole.whole.size || (has_point && !fraction.size) || fraction.size > NANO_DIGITS ||
        !rl_skip_character(&reader, 's') || reader.left ||
        rl_decimal_to_integer(&whole, &seconds) != INTEGER_FITS ||
        seconds > GREATEST_DURATION_SECONDS)
        return refuse_kind(place, json, "a duration within 10,000 years, such as \"1.5s\"");
    set_seconds(message, sign * (int64_t)seconds, sign * rl_nanos_of(fraction));
    return RELIVE_OK;
}

static relive_status read_field_mask(struct place place, ProtobufCMessage *message,
                                     const struct json *json)
{
    static const char expected[] = "lowerCamelCase paths with commas between";
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.,";
    if (json->kind != JSON_STRING || strspn(text_of(json), allowed) != json->text.size)
        return refuse_kind(place, json, expected);
    if (!json->text.size)
        return RELIVE_OK;
    size_t count = 1;
    for (size_t i = 0; i < json->text.size; i++)
        count += json->text.data[i] == ',';
    const ProtobufCFieldDescriptor *field = message->descriptor->fields;
    char *out = rl_arena_allocate(place.arena, 2 * json->text.size + 1);
    if (!out || allocate_elements(place, message, field, count) != RELIVE_OK)
        return rl_no_memory(place.error);
    char **paths = *(char ***)rl_field_member(message, field);
    const char *in = text_of(json);
    for (size_t i = 0; i < count; i++, in++) {
        for (paths[i] = out; *in && *in != ','; in++) {
            bool capital = *in >= 'A' && *in <= 'Z';
            if (capital)
                *out++ = '_';
            *out++ = (char)(capital ? *in - 'A' + 'a' : *in);
        }
        if (out == paths[i])
            return refuse_kind(place, json, expected);
        *out++ = '\0';
    }
    return RELIVE_OK;
}

static relive_status read_message(struct place place, const ProtobufCMessageDescriptor *type,
                                  const struct json *json, ProtobufCMessage **message)
{
    static const unsigned member_for[] = {
        [JSON_NULL] = VALUE_NULL,     [JSON_FALSE] = VALUE_BOOL,    [JSON_TRUE] = VALUE_BOOL,
        [JSON_NUMBER] = VALUE_NUMBER, [JSON_STRING] = VALUE_STRING, [JSON_ARRAY] = VALUE_LIST,
        [JSON_OBJECT] = VALUE_STRUCT,
    };
    relive_status status = create(&place, type, message);
    if (status != RELIVE_OK)
        return status;
    switch (rl_proto_shape(type)) {
    case SHAPE_TIMESTAMP:
        return read_timestamp(place, *message, json);
    case SHAPE_DURATION:
        return read_duration(place, *message, json);
    case SHAPE_FIELD_MASK:
        return read_field_mask(place, *message, json);
    case SHAPE_WRAPPER:
        return read_field(place, *message, type->fields, json);
    case SHAPE_VALUE:
        return read_field(place, *message, &type->fields[member_for[json->kind]], json);
    default:
        return read_object(place, *message, json);
    }
}

relive_status rl_proto_from_json(const ProtobufCMessageDescriptor *descriptor,
                                 const struct json *value, struct arena *arena,
                                 ProtobufCMessage **message, relive_error *error)
{
    return read_message((struct place){.arena = arena, .error = error}, descriptor, value, message);
}
