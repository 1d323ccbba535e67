/* One line of `send`'s input as a command ready to send. */
#include "runtime/control/request.h"

#include "base/error.h"
#include "base/proto_json.h"
#include "base/text.h"
#include "runtime/control/showing.h"

#define SHAPE "{\"actor\":...,\"type\":...,\"data\":...,\"id\":...}"
#define ARRAY_ADVICE "`jq -c '.[]'` turns an array of commands into one a line"

enum {
    KEPT_DECODED_BYTES = 1024 * 1024
};

enum key {
    KEY_ACTOR,
    KEY_TYPE,
    KEY_DATA,
    KEY_ID,
    KEY_CORRELATION,
    KEY_COUNT
};

static const char *const key_names[KEY_COUNT] = {"actor", "type", "data", "id", "correlation"};

struct envelope {
    struct slice line;
    const struct json *members[KEY_COUNT];
    size_t data_index; /* how many members come before "data" */
};

struct request rl_request_create(const struct allocator *allocator, const char *holder)
{
    return (struct request){
        .holder = holder,
        .arena = rl_arena(allocator),
        .decoded = rl_buffer(allocator),
    };
}

void rl_request_free(struct request *request)
{
    rl_arena_free(&request->arena);
    rl_buffer_free(&request->decoded);
}

/* Goes on past a bad key, so that the refusal can still carry the id and the actor. */
static relive_status find_members(const struct json *object, struct envelope *envelope,
                                  relive_error *error)
{
    if (object->kind != JSON_OBJECT)
        return rl_fail(error, RELIVE_INVALID, "the line is %s; a command is an object, " SHAPE "%s",
                       rl_json_kind_name(object->kind),
                       object->kind == JSON_ARRAY ? "; " ARRAY_ADVICE : "");
    relive_status status = RELIVE_OK;
    size_t index = 0;
    for (const struct json *member = object->first; member; member = member->next, index++) {
        size_t key = 0;
        while (key < KEY_COUNT && !rl_slice_equal(member->key, rl_slice_of(key_names[key])))
            key++;
        if (key < KEY_COUNT && !envelope->members[key]) {
            envelope->members[key] = member;
            envelope->data_index = key == KEY_DATA ? index : envelope->data_index;
        } else if (status == RELIVE_OK) {
            status =
                rl_fail(error, RELIVE_INVALID, "%s key " QUOTED "; a command is " SHAPE,
                        key < KEY_COUNT ? "repeated" : "unknown", (const char *)member->key.data);
        }
    }
    return status;
}

static relive_status take_text(const struct json *value, enum key key, size_t max_bytes,
                               const char **text, relive_error *error)
{
    const char *name = key_names[key];
    bool takes_integer = key == KEY_ID || key == KEY_CORRELATION;
    if (!value)
        return rl_fail(error, RELIVE_INVALID, "\"%s\" is missing; a command is " SHAPE, name);
    if (value->kind != JSON_STRING && !(takes_integer && value->kind == JSON_NUMBER))
        return rl_fail(error, RELIVE_INVALID, "\"%s\" is %s; it must be a string%s", name,
                       rl_json_kind_name(value->kind), takes_integer ? " or an integer" : "");
    *text = (const char *)value->text.data;
    if (value->kind == JSON_NUMBER && strpbrk(*text, ".eE"))
        return rl_fail(error, RELIVE_INVALID, "\"%s\" is %.200s; it must be a string or an integer",
                       name, *text);
    if (value->text.size == 0 || value->text.size > max_bytes)
        return rl_fail(error, RELIVE_INVALID, "\"%s\" has %zu bytes; it must have 1 to %zu", name,
                       value->text.size, max_bytes);
    if (strlen(*text) != value->text.size)
        return rl_fail(error, RELIVE_INVALID, "\"%s\" must not hold a NUL character", name);
    return RELIVE_OK;
}

static struct slice trimmed(const uint8_t *start, const uint8_t *end)
{
    while (*start <= ' ')
        start++;
    while (end[-1] <= ' ')
        end--;
    return rl_slice(start, (size_t)(end - start));
}

/* The value of member `index` as it was typed. The line is known to be a valid object. */
static struct slice typed_value(struct slice line, size_t index)
{
    const uint8_t *start = NULL;
    size_t depth = 0;
    for (const uint8_t *at = line.data;; at++) {
        if (*at == '"') {
            for (at++; *at != '"'; at++)
                at += *at == '\\';
        } else if (depth == 1 && *at == ':') {
            start = index-- == 0 ? at + 1 : NULL;
        } else if (depth == 1 && start && (*at == ',' || *at == '}')) {
            return trimmed(start, at);
        } else if (*at == '{' || *at == '[') {
            depth++;
        } else if (*at == '}' || *at == ']') {
            depth--;
        }
    }
}

static relive_status make_protobuf(struct request *request, const struct json *data,
                                   const ProtobufCMessageDescriptor *descriptor,
                                   relive_error *error)
{
    static const struct json empty = {.kind = JSON_OBJECT};
    ProtobufCMessage *message = NULL;
    relive_status status =
        rl_proto_from_json(descriptor, data && data->kind != JSON_NULL ? data : &empty,
                           &request->arena, &message, error);
    if (status != RELIVE_OK)
        return rl_context(error, status, "\"data\"");
    request->message = message;
    return RELIVE_OK;
}

static relive_status make_json(struct request *request, const struct envelope *envelope,
                               const char *type)
{
    request->raw = relive_json(type, "{}");
    if (envelope->members[KEY_DATA]) {
        struct slice typed = typed_value(envelope->line, envelope->data_index);
        request->raw.data = typed.data;
        request->raw.size = typed.size;
    }
    request->message = &request->raw.base;
    return RELIVE_OK;
}

static relive_status make_bytes(struct request *request, const struct json *data, const char *type,
                                relive_error *error)
{
    struct buffer *bytes = &request->decoded;
    bool is_good = !data || data->kind == JSON_NULL ||
                   (data->kind == JSON_STRING && rl_base64_decode(bytes, data->text));
    if (bytes->failed)
        return rl_no_memory(error);
    if (!is_good)
        return rl_fail(error, RELIVE_INVALID, "\"data\" of " QUOTED " must be a base64 string",
                       type);
    request->raw = relive_bytes(type, bytes->size ? (const void *)bytes->data : "", bytes->size);
    request->message = &request->raw.base;
    return RELIVE_OK;
}

static bool is_listed(const char *const *list, const char *type)
{
    for (; list && *list; list++)
        if (strcmp(*list, type) == 0)
            return true;
    return false;
}

static void name_known_type(relive_error *error, const char *type, size_t *count)
{
    rl_error_set(error, RELIVE_INVALID, "%s%s%s", error->message, (*count)++ ? ", " : "; it takes ",
                 type ? type : "a type compiled without names");
}

static relive_status refuse_type(const relive_kind *kind, const char *type, relive_error *error)
{
    rl_error_set(error, RELIVE_INVALID, "unknown type " QUOTED " for kind " QUOTED, type,
                 kind->name);
    size_t count = 0;
    for (size_t i = 0; kind->commands && kind->commands[i]; i++)
        name_known_type(error, kind->commands[i]->name, &count);
    for (size_t i = 0; kind->json_commands && kind->json_commands[i]; i++)
        name_known_type(error, kind->json_commands[i], &count);
    for (size_t i = 0; kind->bytes_commands && kind->bytes_commands[i]; i++)
        name_known_type(error, kind->bytes_commands[i], &count);
    if (count == 0)
        name_known_type(error, "none: list them in its `commands`", &count);
    return RELIVE_INVALID;
}

static relive_status make_message(struct request *request, const struct envelope *envelope,
                                  const char *type, relive_error *error)
{
    const relive_kind *kind = request->kind;
    const ProtobufCMessageDescriptor *descriptor = rl_descriptor_named(kind->commands, type);
    if (descriptor)
        return make_protobuf(request, envelope->members[KEY_DATA], descriptor, error);
    if (is_listed(kind->json_commands, type))
        return make_json(request, envelope, type);
    if (is_listed(kind->bytes_commands, type))
        return make_bytes(request, envelope->members[KEY_DATA], type, error);
    return refuse_type(kind, type, error);
}

/* For a line that is not JSON: the likely cause in how the whole file was saved, or NULL. */
static const char *advise_on_form(struct slice line)
{
    if (line.size >= 4 && ((!line.data[0] && !line.data[2]) || !line.data[3]))
        return "the input looks like UTF-16: convert it with `iconv -f UTF-16 -t UTF-8`";
    if (memmem(line.data, line.size, "}\r{", 3))
        return "its lines end in CR alone: convert them with `tr '\\r' '\\n'`";
    size_t size = line.size;
    while (size && (line.data[size - 1] == ' ' || line.data[size - 1] == '\r'))
        size--;
    int last = size ? line.data[size - 1] : 0;
    if (last == '[')
        return ARRAY_ADVICE;
    if (last == '{' || last == ',')
        return "a command must be whole on one line, with no comma after it, as `jq -c` writes it";
    return NULL;
}

static relive_status parse_json(const struct line *line, struct arena *arena,
                                const struct json **value, relive_error *error)
{
    /* A list of messages takes two levels of JSON for one of protobuf, and the command's own braces
     * are one more. The payload is held to the limit itself when it is sent. */
    relive_status status =
        rl_json_parse(line->text, 2 * RELIVE_MAX_NESTING + 1, arena, value, error);
    const char *advice = status == RELIVE_INVALID ? advise_on_form(line->text) : NULL;
    return advice ? rl_fail(error, status, "%s; %s", error->message, advice) : status;
}

relive_status rl_request_parse(struct request *request, const struct line *line,
                               const relive_kind *const *kinds, relive_error *error)
{
    rl_arena_reset(&request->arena);
    rl_buffer_reset(&request->decoded, KEPT_DECODED_BYTES);
    *request = (struct request){
        .holder = request->holder, .arena = request->arena, .decoded = request->decoded};
    if (line->too_long)
        return rl_fail(error, RELIVE_INVALID, "the line is longer than the limit of %zu bytes",
                       MAX_LINE_BYTES);

    const struct json *object = NULL;
    relive_status status = parse_json(line, &request->arena, &object, error);
    if (status != RELIVE_OK)
        return status;
    struct envelope envelope = {.line = line->text};
    status = find_members(object, &envelope, error);
    const struct json *id = request->id_value = envelope.members[KEY_ID];
    const struct json *actor = request->actor_value = envelope.members[KEY_ACTOR];

    const char *type = "";
    if (status == RELIVE_OK)
        status = take_text(actor, KEY_ACTOR, RELIVE_MAX_NAME_BYTES, &request->actor, error);
    if (status == RELIVE_OK)
        status =
            take_text(envelope.members[KEY_TYPE], KEY_TYPE, RELIVE_MAX_TYPE_BYTES, &type, error);
    if (status == RELIVE_OK && id && id->kind != JSON_NULL)
        status = take_text(id, KEY_ID, RELIVE_MAX_ID_BYTES, &request->id, error);
    const struct json *correlation = envelope.members[KEY_CORRELATION];
    if (status == RELIVE_OK && correlation && correlation->kind != JSON_NULL)
        status = take_text(correlation, KEY_CORRELATION, RELIVE_MAX_ID_BYTES, &request->correlation,
                           error);
    if (status == RELIVE_OK)
        status = rl_kind_for_actor(kinds, request->holder, request->actor, &request->kind, error);
    return status == RELIVE_OK ? make_message(request, &envelope, type, error) : status;
}
