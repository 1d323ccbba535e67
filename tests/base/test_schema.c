/* Stored schemas. */
#include "base/proto.h"
#include "base/schema.h"
#include "tests/base/fixture.h"
#include "tests/base/samples.h"

static relive_error error;

static struct slice encode(const ProtobufCMessageDescriptor *type)
{
    assert_ok(rl_schema_encode(type, &fixture.out, &error));
    size_t size = fixture.out.size;
    return rl_slice(take_output(), size);
}

static const ProtobufCMessageDescriptor *decode(struct slice bytes)
{
    const ProtobufCMessageDescriptor *type = NULL;
    assert_ok(rl_schema_decode(bytes, &fixture.arena, &type, &error));
    return type;
}

static void expect_to_stand_in(const ProtobufCMessageDescriptor *type, const char *json)
{
    const ProtobufCMessageDescriptor *stored = decode(encode(type));
    struct slice wire = pack(from_json(type, json));
    assert_json(unpack(stored, wire), json);
    assert_true(rl_slice_equal(pack(unpack(stored, wire)), wire));
    assert_true(rl_slice_equal(pack(from_json(stored, json)), wire));
    assert_true(rl_slice_equal(encode(stored), encode(type)));
}

static void a_stored_schema_reads_and_writes_as_the_compiled_type_does(void **state)
{
    (void)state;
    expect_to_stand_in(&modern__everything__descriptor, EVERYTHING_JSON);
    expect_to_stand_in(&classic__order__descriptor, FULL_ORDER_JSON);
}

static void a_stored_schema_keeps_the_defaults_of_proto2(void **state)
{
    (void)state;
    const ProtobufCMessageDescriptor *stored = decode(encode(&classic__order__descriptor));
    assert_json(unpack(stored, rl_slice("\x08\x00", 2)), DEFAULT_ORDER_JSON);
    assert_json(from_json(stored, "{'id':0}"), DEFAULT_ORDER_JSON);
}

static void the_bytes_are_those_of_version_1(void **state)
{
    (void)state;
    static const char expected[] = "\1\1\0\13modern.Node\3"
                                   "\4name\1\3\16\4\0"
                                   "\5child\2\3\20\0\0"
                                   "\10children\3\2\20\0\0";
    assert_true(
        rl_slice_equal(encode(&modern__node__descriptor), rl_slice(expected, sizeof expected - 1)));
}

static void a_newer_encoding_is_refused_by_name(void **state)
{
    (void)state;
    const ProtobufCMessageDescriptor *type;
    assert_status(rl_schema_decode(rl_slice("\2\1\0\1M\0", 6), &fixture.arena, &type, &error),
                  RELIVE_NEWER_FORMAT, &error);
    assert_non_null(strstr(error.message, "has version 2, which is newer"));
    assert_status(rl_schema_decode(rl_slice("\0\1\0\1M\0", 6), &fixture.arena, &type, &error),
                  RELIVE_DAMAGED, &error);
}

static void a_wide_message_still_tells_its_fields_apart(void **state)
{
    (void)state;
    rl_buffer_append(&fixture.out, "\1\1\0\4Wide\144", 9);
    for (int number = 1; number <= 100; number++)
        rl_buffer_printf(&fixture.out, "\4f%03d%c\3\1%c", number, number, 0);
    const ProtobufCMessageDescriptor *wide = decode(rl_buffer_slice(&fixture.out));
    rl_buffer_clear(&fixture.out);
    assert_contains(to_json(from_json(wide, "{'f001':1,'f065':2}")), quotes("'f064':0,'f065':2"));
    ProtobufCMessage *message;
    assert_status(try_from_json(wide, "{'f100':1,'f100':2}", &message, &error), RELIVE_INVALID,
                  &error);
}

static void a_type_without_names_is_refused(void **state)
{
    (void)state;
    assert_status(rl_schema_encode(&nameless__secret__descriptor, &fixture.out, &error),
                  RELIVE_INVALID, &error);
    assert_contains(error.message, "CODE_SIZE");

    ProtobufCMessageDescriptor outer = modern__everything__descriptor;
    ProtobufCFieldDescriptor field = outer.fields[0];
    outer.fields = &field;
    outer.n_fields = 1;
    assert_ok(rl_proto_check_descriptor(&outer, fixture.allocator, &error));
    field.descriptor = &nameless__secret__descriptor;
    assert_status(rl_proto_check_descriptor(&outer, fixture.allocator, &error), RELIVE_INVALID,
                  &error);
}

static void a_schema_that_is_cut_or_too_long_is_damaged(void **state)
{
    (void)state;
    struct slice whole = encode(&classic__order__descriptor);
    const ProtobufCMessageDescriptor *type;
    for (size_t size = 0; size <= whole.size + 1; size++)
        assert_status(rl_schema_decode(rl_slice(whole.data, size), &fixture.arena, &type, &error),
                      size == whole.size ? RELIVE_OK : RELIVE_DAMAGED, &error);
}

/* Whether the schema and the message were both still accepted. */
static bool use_if_accepted(struct slice schema, struct slice wire)
{
    struct arena arena = rl_arena(fixture.allocator);
    ProtobufCAllocator table = rl_allocator_for_protobuf(fixture.allocator);
    const ProtobufCMessageDescriptor *type;
    ProtobufCMessage *message = NULL;
    if (rl_schema_decode(schema, &arena, &type, NULL) == RELIVE_OK &&
        rl_proto_unpack(type, wire, &table, &message, NULL) == RELIVE_OK) {
        const struct json *printed;
        rl_proto_to_json(&fixture.out, message);
        assert_ok(rl_json_parse(rl_buffer_slice(&fixture.out), 1000, &arena, &printed, &error));
        rl_buffer_clear(&fixture.out);
        rl_proto_free(message, fixture.allocator);
    }
    rl_arena_free(&arena);
    return message != NULL;
}

static void damage_at_random(const ProtobufCMessageDescriptor *type, const char *json)
{
    struct slice schema = encode(type), wire = pack(from_json(type, json));
    uint8_t *copy = rl_arena_allocate(&fixture.arena, schema.size + wire.size);
    uint64_t seed = 3;
    int accepted = 0, rounds = 10000;
    for (int round = 0; round < rounds; round++) {
        rl_put_slice(rl_put_slice(copy, schema), wire);
        for (int flips = 1 + round % 3; flips; flips--)
            copy[random_below(&seed, schema.size + wire.size)] =
                (uint8_t)random_below(&seed, round % 2 ? 256 : 20);
        accepted +=
            use_if_accepted(rl_slice(copy, schema.size), rl_slice(copy + schema.size, wire.size));
    }
    assert_in_range(accepted, rounds / 20, rounds - rounds / 20);
}

static void a_damaged_schema_or_message_is_refused_or_prints_valid_json(void **state)
{
    (void)state;
    damage_at_random(&modern__everything__descriptor, EVERYTHING_JSON);
    damage_at_random(&classic__order__descriptor, FULL_ORDER_JSON);
}

static relive_status encode_and_decode(void)
{
    const ProtobufCMessageDescriptor *type = &modern__everything__descriptor;
    relive_status status = rl_schema_encode(type, &fixture.out, NULL);
    if (status != RELIVE_OK)
        return status;
    return rl_schema_decode(rl_buffer_slice(&fixture.out), &fixture.arena, &type, NULL);
}

static void running_out_of_memory_is_not_taken_for_damage(void **state)
{
    (void)state;
    fail_each_allocation(encode_and_decode);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_stored_schema_reads_and_writes_as_the_compiled_type_does),
        FIXTURE_TEST(a_stored_schema_keeps_the_defaults_of_proto2),
        FIXTURE_TEST(the_bytes_are_those_of_version_1),
        FIXTURE_TEST(a_newer_encoding_is_refused_by_name),
        FIXTURE_TEST(a_wide_message_still_tells_its_fields_apart),
        FIXTURE_TEST(a_type_without_names_is_refused),
        FIXTURE_TEST(a_schema_that_is_cut_or_too_long_is_damaged),
        FIXTURE_TEST(a_damaged_schema_or_message_is_refused_or_prints_valid_json),
        FIXTURE_TEST(running_out_of_memory_is_not_taken_for_damage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
