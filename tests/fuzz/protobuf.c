/* The targets for protobuf: the wire format to JSON, JSON to the wire format, stored schemas, and
 * our codec against protobuf-c's. */
#include "base/proto.h"
#include "base/proto_json.h"
#include "base/schema.h"
#include "shapes.pb-c.h"
#include "tests/base/oracle.h"
#include "tests/base/samples.h"
#include "tests/fuzz/fuzz.h"

#include <relive/limits.h>

static const struct {
    const ProtobufCMessageDescriptor *type;
    const char *json;
} samples[] = {
    {&modern__everything__descriptor, EVERYTHING_JSON},
    {&classic__order__descriptor, FULL_ORDER_JSON},
    {&modern__node__descriptor, "{'name':'\\ud83d\\ude00','child':{'children':[{},{'child':{}}]}}"},
    {&modern__scalars__descriptor, "{'i32':'1e2','u64':1.0,'wide':'-Infinity','isOpen':null}"},
    {&modern__maps__descriptor, "{'byName':{'a':1},'by_id':{'7':{}},'by_flag':{'true':''}}"},
    {&modern__known__descriptor, "{'at':'2020-02-29T23:59:59.123456789+01:00'}"},
    {&modern__known__descriptor, "{'took':'315576000000.5s'}"},
    {&modern__known__descriptor, "{'mask':'a.bC,d'}"},
    {&modern__known__descriptor, "{'object':{'a':[1,null,{'b':true}]}}"},
    {&shapes__shapes__descriptor,
     "{'a_optional':{'a_sint32':-1,'a_bool':true,'a_string':'a','a_bytes':'YQ=='},"
     "'a_loose':{'a_fixed32':[1,2],'a_bool':[true,false],'a_shapes':[{},{}]},"
     "'a_packed':{'a_int32':[-1,1],'a_double':[0.5],'a_bool':[true]},'a_either':{'a_float':1}}"},
};

static const ProtobufCMessageDescriptor *read_type(struct reader *input)
{
    return samples[rl_read_u8(input) % COUNT_OF(samples)].type;
}

static struct slice pack(const ProtobufCMessage *message)
{
    uint8_t *bytes = rl_arena_allocate(&scratch, protobuf_c_message_get_packed_size(message));
    return rl_slice(bytes, protobuf_c_message_pack(message, bytes));
}

/* This and the next give NULL for what is refused. */
static ProtobufCMessage *unpack(const ProtobufCMessageDescriptor *type, struct slice wire)
{
    ProtobufCMessage *message = NULL;
    relive_status status = rl_proto_decode(type, wire, &scratch, &message, &last_error);
    return is_accepted(status, RELIVE_INVALID) ? message : NULL;
}

static ProtobufCMessage *from_json(const ProtobufCMessageDescriptor *type, const struct json *value)
{
    ProtobufCMessage *message = NULL;
    relive_status status = rl_proto_from_json(type, value, &scratch, &message, &last_error);
    return is_accepted(status, RELIVE_INVALID) ? message : NULL;
}

static struct slice to_json(const ProtobufCMessage *message)
{
    require(message);
    struct buffer *text = scratch_buffer();
    rl_proto_to_json(text, message);
    require(!text->failed);
    require_json(rl_buffer_slice(text));
    return rl_buffer_slice(text);
}

static struct slice schema_of(const ProtobufCMessageDescriptor *type)
{
    struct buffer *schema = scratch_buffer();
    require_ok(rl_schema_encode(type, schema, &last_error));
    return rl_buffer_slice(schema);
}

static const ProtobufCMessageDescriptor *decode_schema(struct slice schema)
{
    const ProtobufCMessageDescriptor *type = NULL;
    relive_status status = rl_schema_decode(schema, &scratch, &type, &last_error);
    return is_accepted(status, status == RELIVE_NEWER_FORMAT ? status : RELIVE_DAMAGED) ? type
                                                                                        : NULL;
}

static struct slice wire_of_sample(size_t index)
{
    ProtobufCMessage *message =
        from_json(samples[index].type, require_json(quoted(samples[index].json)));
    require(message);
    return pack(message);
}

static void seed_to_json(void)
{
    for (size_t i = 0; i < COUNT_OF(samples); i++)
        add_selected_seed(i, wire_of_sample(i));
}

/* A message prints as valid JSON, and the same from a copy and by its stored schema. */
static bool run_to_json(struct slice bytes)
{
    struct reader input = rl_reader(bytes);
    const ProtobufCMessageDescriptor *type = read_type(&input);
    struct slice wire = rl_slice(input.at, input.left);
    ProtobufCMessage *message = unpack(type, wire);
    if (!message)
        return false;
    struct slice text = to_json(message);
    require_same(text, to_json(unpack(decode_schema(schema_of(type)), wire)));
    ProtobufCMessage *copy = rl_proto_copy(message, &metered);
    require_same(text, to_json(copy));
    require(rl_proto_has_unknown_fields(copy) == rl_proto_has_unknown_fields(message));
    rl_proto_free(copy, &metered);
    from_json(type, require_json(text));
    return true;
}

/* Bytes decode, and pack again, just as with protobuf-c: by the compiled type and by its schema. */
static bool run_codec(struct slice bytes)
{
    struct reader input = rl_reader(bytes);
    const ProtobufCMessageDescriptor *type = read_type(&input);
    struct slice wire = rl_slice(input.at, input.left);
    bool is_taken;
    require(!decoding_differs(type, wire, &scratch, &is_taken));
    if (is_taken)
        require(!decoding_differs(decode_schema(schema_of(type)), wire, &scratch, &is_taken));
    return is_taken;
}

static void seed_from_json(void)
{
    for (size_t i = 0; i < COUNT_OF(samples); i++)
        add_selected_seed(i, quoted(samples[i].json));
}

/* What is taken from JSON comes back the same through the wire format, and through JSON. */
static bool run_from_json(struct slice bytes)
{
    struct reader input = rl_reader(bytes);
    const ProtobufCMessageDescriptor *type = read_type(&input);
    struct slice given = rl_slice(input.at, input.left);
    const struct json *value = NULL;
    relive_status status = rl_json_parse(given, RELIVE_MAX_NESTING, &scratch, &value, &last_error);
    require(status == rl_json_check(given, &metered, NULL));
    if (!is_accepted(status, RELIVE_INVALID))
        return false;
    struct buffer *once = scratch_buffer(), *twice = scratch_buffer();
    rl_json_write(once, value);
    rl_json_write(twice, require_json(rl_buffer_slice(once)));
    require_same(rl_buffer_slice(once), rl_buffer_slice(twice));

    ProtobufCMessage *message = from_json(type, value);
    size_t size;
    if (!message ||
        !is_accepted(rl_proto_measure(message, RELIVE_MAX_PAYLOAD_BYTES, &size, &last_error),
                     RELIVE_INVALID))
        return false;
    struct slice wire = pack(message);
    require(wire.size == size);
    struct slice text = to_json(unpack(type, wire));
    require_same(text, to_json(from_json(type, require_json(text))));
    return true;
}

static void seed_schemas(void)
{
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        struct buffer *input = scratch_buffer();
        rl_buffer_append_sized(input, wire_of_sample(i));
        struct slice schema = schema_of(samples[i].type);
        rl_buffer_append(input, schema.data, schema.size);
        add_seed(rl_buffer_slice(input));
    }
}

/* The input is a message, sized, and then a schema. Any schema that is accepted can be stored
 * again, and is safe to unpack, print and read JSON with. */
static bool run_schemas(struct slice bytes)
{
    struct reader input = rl_reader(bytes);
    struct slice wire = rl_read_sized(&input);
    const ProtobufCMessageDescriptor *type = decode_schema(rl_slice(input.at, input.left));
    if (!type)
        return false;
    struct slice stored = schema_of(type);
    const ProtobufCMessageDescriptor *again = decode_schema(stored);
    require(again);
    require_same(stored, schema_of(again));
    ProtobufCMessage *message = unpack(type, wire);
    if (!message)
        return true;
    struct slice text = to_json(message);
    require_same(text, to_json(unpack(again, wire)));
    message = from_json(type, require_json(text));
    size_t size;
    if (message && rl_proto_measure(message, RELIVE_MAX_PAYLOAD_BYTES, &size, NULL) == RELIVE_OK)
        to_json(unpack(type, pack(message)));
    return true;
}

const struct fuzz_target codec_target = {"codec", seed_to_json, run_codec, 4000,
                                         4 * (size_t)PLAIN_RATIO};
const struct fuzz_target to_json_target = {"to_json", seed_to_json, run_to_json, 1500, PLAIN_RATIO};
const struct fuzz_target from_json_target = {"from_json", seed_from_json, run_from_json, 4000,
                                             PLAIN_RATIO};
/* Each of a schema's fields takes room in each of a message's children. */
const struct fuzz_target schemas_target = {"schemas", seed_schemas, run_schemas, 2000,
                                           COMPRESSED_RATIO};
