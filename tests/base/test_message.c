/* Checking, storing and lending payloads. */
#include "base/message.h"
#include "base/proto.h"
#include "tests/base/fixture.h"
#include "tests/base/samples.h"

static relive_error error;

static relive_status check(const ProtobufCMessage *given, size_t max_bytes)
{
    struct payload payload;
    return rl_payload_check(&payload, given, max_bytes, fixture.allocator, &error);
}

static void expect_refusal(const ProtobufCMessage *given, const char *cause)
{
    assert_status(check(given, RELIVE_MAX_PAYLOAD_BYTES), RELIVE_INVALID, &error);
    assert_contains(error.message, cause);
}

static void expect_raw_refusal(relive_raw raw, const char *cause)
{
    expect_refusal(&raw.base, cause);
}

static const relive_message *store_and_lend(const ProtobufCMessage *given, relive_message *message)
{
    struct payload payload;
    assert_ok(
        rl_payload_check(&payload, given, RELIVE_MAX_PAYLOAD_BYTES, fixture.allocator, &error));
    size_t size = rl_payload_stored_size(&payload);
    uint8_t *stored = rl_arena_allocate(&fixture.arena, size);
    rl_payload_store(&payload, stored);
    assert_true(rl_message_parse(message, rl_slice(stored, size)));
    return rl_message_lend(message, &fixture.arena);
}

static void a_protobuf_payload_is_lent_back_only_as_its_own_type(void **state)
{
    (void)state;
    const ProtobufCMessageDescriptor *type = &modern__everything__descriptor;
    relive_message room;
    const relive_message *message = store_and_lend(from_json(type, EVERYTHING_JSON), &room);
    assert_string_equal(relive_message_type(message), "modern.Everything");
    assert_int_equal(relive_message_encoding(message), RELIVE_PROTOBUF);
    assert_null(relive_message_as(message, &modern__node__descriptor));
    assert_null(relive_message_as(message, &nameless__secret__descriptor));
    assert_json(relive_message_as(message, type), EVERYTHING_JSON);
    assert_int_equal(message->decode_failure, RELIVE_OK);
}

static void each_descriptor_of_the_name_decodes_once(void **state)
{
    (void)state;
    ProtobufCMessageDescriptor twin = modern__choice__descriptor;
    twin.message_init = NULL;
    twin.n_fields = twin.n_field_ranges = 0;
    twin.fields = NULL;
    relive_message room;
    const relive_message *message =
        store_and_lend(from_json(&modern__choice__descriptor, "{'number':7}"), &room);
    const Modern__Choice *first = relive_message_as(message, &modern__choice__descriptor);
    const ProtobufCMessage *second = relive_message_as(message, &twin);
    assert_int_equal(first->number, 7);
    assert_ptr_equal(second->descriptor, &twin);
    assert_ptr_equal(relive_message_as(message, &modern__choice__descriptor), first);
    assert_ptr_equal(relive_message_as(message, &twin), second);
}

static void json_and_bytes_are_kept_byte_for_byte(void **state)
{
    (void)state;
    relive_message room, again;
    relive_raw raw = relive_json("modern.Node", "{ \"a\": 1.0 }");
    const relive_message *message = store_and_lend(&raw.base, &room);
    assert_string_equal(relive_message_text(message), "{ \"a\": 1.0 }");
    assert_null(relive_message_as(message, &modern__node__descriptor));

    raw = relive_bytes("blob", "a\0b", 3);
    raw = relive_message_raw(store_and_lend(&raw.base, &room));
    message = store_and_lend(&raw.base, &again);
    size_t size;
    assert_memory_equal(relive_message_data(message, &size), "a\0b", 3);
    assert_int_equal(size, 3);
    assert_true(relive_message_is(message, "blob") && !relive_message_is(message, "blo"));
}

static void a_null_message_gives_nothing(void **state)
{
    (void)state;
    size_t size = 1;
    assert_null(relive_message_as(NULL, &modern__node__descriptor));
    assert_null(relive_message_data(NULL, &size));
    assert_int_equal(size, 0);
    assert_true(!relive_message_type(NULL) && !relive_message_text(NULL) &&
                !relive_message_is(NULL, "a"));
    expect_raw_refusal(relive_message_raw(NULL), "type name is missing");
}

static void bytes_that_do_not_decode_say_why(void **state)
{
    (void)state;
    relive_message message = {.type = rl_slice_of("modern.Node"),
                              .data = rl_slice_of("\x0a\x05"),
                              .encoding = RELIVE_PROTOBUF};
    assert_null(
        relive_message_as(rl_message_lend(&message, &fixture.arena), &modern__node__descriptor));
    assert_int_equal(message.decode_failure, RELIVE_INVALID);
    rl_arena_free(&fixture.arena);
    message.data.size = 0;
    fixture.faulty.countdown = 1;
    assert_null(
        relive_message_as(rl_message_lend(&message, &fixture.arena), &modern__node__descriptor));
    assert_int_equal(message.decode_failure, RELIVE_NO_MEMORY);
}

static void a_malformed_stored_form_is_not_parsed(void **state)
{
    (void)state;
    static const char bad[][5] = {"\0\1a\0", "\4\1a\0", "\1\0\0\0",
                                  "\1\1ab",  "\1\5a\0", "\1\1\0\0"};
    relive_message message;
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(rl_message_parse(&message, rl_slice(bad[i], 4)));
    assert_false(rl_message_parse(&message, rl_slice("\1\1a\0", 3)));
    assert_true(rl_message_parse(&message, rl_slice("\1\1a\0", 4)));
}

static void a_bad_raw_payload_is_refused(void **state)
{
    (void)state;
    expect_refusal(NULL, "NULL");
    expect_raw_refusal(relive_json("", "1"), "type name is empty");
    expect_raw_refusal(relive_json("a\xff", "1"), "not UTF-8, at byte 2");
    expect_raw_refusal(relive_json(nest("t", "t", "", RELIVE_MAX_TYPE_BYTES), "1"),
                       "limit of 1024 bytes");
    expect_raw_refusal(relive_json("note", "{"), "the payload 'note': bad JSON");
    expect_raw_refusal(relive_json("note", NULL), "no value");
    expect_raw_refusal(relive_bytes("blob", NULL, 1), "no data");
    expect_raw_refusal(relive_packed(&modern__node__descriptor, "\x0a\x05", 2),
                       "not a modern.Node");
    expect_raw_refusal(relive_packed(&classic__order__descriptor, NULL, 0), "required");
    expect_raw_refusal(relive_packed(&nameless__secret__descriptor, NULL, 0), "CODE_SIZE");
}

static void the_size_limit_is_exact(void **state)
{
    (void)state;
    relive_raw raw = relive_bytes("blob", "abcd", 4);
    const ProtobufCMessage *node = from_json(&modern__node__descriptor, "{'name':'ab'}");
    assert_ok(check(&raw.base, 4));
    assert_ok(check(node, 4));
    assert_status(check(&raw.base, 3), RELIVE_INVALID, &error);
    assert_status(check(node, 3), RELIVE_INVALID, &error);
}

static void a_message_that_would_crash_the_packer_is_refused(void **state)
{
    (void)state;
    Modern__Node zeroed = {0}, node = MODERN__NODE__INIT;
    Nameless__Secret secret = NAMELESS__SECRET__INIT;
    expect_refusal(&zeroed.base, "no descriptor");
    expect_refusal(&secret.base, "CODE_SIZE");
    node.child = &zeroed;
    expect_refusal(&node.base, "modern.Node.child holds a message with no descriptor");
    node.child = from_json(&modern__maps__descriptor, "{}");
    expect_refusal(&node.base, "another type");
    node.child = &node;
    expect_refusal(&node.base, "contains itself");

    Modern__Lists lists = MODERN__LISTS__INIT;
    lists.n_texts = 1;
    expect_refusal(&lists.base, "texts has a count but no array");
    lists.texts = (char *[]){NULL};
    expect_refusal(&lists.base, "texts has an element that is NULL");
    Modern__Scalars scalars = MODERN__SCALARS__INIT;
    scalars.data.len = 1;
    expect_refusal(&scalars.base, "data has a length but no data");
    Classic__Part part = CLASSIC__PART__INIT;
    expect_refusal(&part.base, "classic.Part.label is required");
}

static void shared_children_cannot_make_the_check_endless(void **state)
{
    (void)state;
    Modern__Node nodes[64], *pairs[64][2];
    for (size_t i = 0; i < COUNT_OF(nodes); i++) {
        modern__node__init(&nodes[i]);
        pairs[i][0] = pairs[i][1] = &nodes[i ? i - 1 : 0];
        nodes[i].children = pairs[i];
        nodes[i].n_children = i ? 2 : 0;
    }
    assert_status(check(&nodes[63].base, 100000), RELIVE_INVALID, &error);
    assert_contains(error.message, "larger than the limit");
}

/* Written from the inside out, since protobuf-c could not pack the deepest. */
static struct slice wire_of_depth(size_t depth)
{
    uint8_t *end = (uint8_t *)rl_arena_allocate(&fixture.arena, depth * 5) + depth * 5, *at = end;
    while (--depth) {
        size_t size = (size_t)(end - at);
        at -= 1 + rl_varint_size(size);
        *at = 0x12;
        rl_put_varint(at + 1, size);
    }
    return rl_slice(at, (size_t)(end - at));
}

static void nesting_is_accepted_up_to_the_limit_and_no_further(void **state)
{
    (void)state;
    const ProtobufCMessageDescriptor *type = &modern__node__descriptor;
    Modern__Node top = MODERN__NODE__INIT;
    top.child = unpack(type, wire_of_depth(RELIVE_MAX_NESTING));
    assert_ok(check(&top.child->base, RELIVE_MAX_PAYLOAD_BYTES));
    expect_refusal(&top.base, "nested more than 100");
    static const size_t depths[] = {RELIVE_MAX_NESTING + 1, 100000};
    for (size_t i = 0; i < COUNT_OF(depths); i++) {
        struct slice wire = wire_of_depth(depths[i]);
        expect_raw_refusal(relive_packed(type, wire.data, wire.size), "nested more than 100");
    }
}

static void unknown_fields_and_enum_values_are_found_at_any_depth(void **state)
{
    (void)state;
    const ProtobufCMessageDescriptor *lists = &modern__lists__descriptor;
    assert_false(rl_proto_has_unknown_fields(
        from_json(lists, "{'colours':['LAST',-5],'choices':[{'node':{}}]}")));
    assert_false(rl_proto_has_unknown_fields(from_json(&classic__order__descriptor, "{'id':1}")));
    assert_true(rl_proto_has_unknown_fields(from_json(lists, "{'colours':[0,2]}")));
    assert_true(rl_proto_has_unknown_fields(from_json(lists, "{'choices':[{'colour':2}]}")));
    assert_true(
        rl_proto_has_unknown_fields(unpack(lists, rl_slice_of("\x32\x04\x2a\x02\x78\x01"))));
}

static struct slice everything;

static relive_status unpack_and_copy(void)
{
    ProtobufCAllocator table = rl_allocator_for_protobuf(fixture.allocator);
    ProtobufCMessage *message;
    relive_status status =
        rl_proto_unpack(&modern__everything__descriptor, everything, &table, &message, NULL);
    if (status != RELIVE_OK)
        return status;
    ProtobufCMessage *copy = rl_proto_copy(message, fixture.allocator);
    rl_proto_free(message, fixture.allocator);
    if (!copy)
        return RELIVE_NO_MEMORY;
    uint8_t wire[1000];
    assert_true(rl_slice_equal(rl_slice(wire, protobuf_c_message_pack(copy, wire)), everything));
    protobuf_c_message_free_unpacked(copy, &table);
    return RELIVE_OK;
}

static void unpacking_and_copying_without_memory_leak_nothing(void **state)
{
    (void)state;
    struct slice known = pack(from_json(&modern__everything__descriptor, EVERYTHING_JSON));
    rl_buffer_append(&fixture.out, known.data, known.size);
    rl_buffer_append_text(&fixture.out, "\x78\x01");
    everything = rl_slice(take_output(), known.size + 2);
    fail_each_allocation(unpack_and_copy);
}

static void a_byte_that_is_not_utf8_is_found_at_any_place_in_a_name(void **state)
{
    (void)state;
    struct slice name;
    for (size_t size = 1; size <= 40; size++) {
        char text[41] = "";
        memset(text, 'a', size);
        assert_int_equal(rl_name_check(text, size, "it", &name, &error), RELIVE_OK);
        assert_int_equal(name.size, size);
        assert_int_equal(rl_name_check(text, size - 1, "it", &name, &error), RELIVE_INVALID);
        for (size_t i = 0; i < size; i++) {
            text[i] = '\x80';
            assert_int_equal(rl_name_check(text, size, "it", &name, &error), RELIVE_INVALID);
            text[i] = 'a';
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_protobuf_payload_is_lent_back_only_as_its_own_type),
        FIXTURE_TEST(each_descriptor_of_the_name_decodes_once),
        FIXTURE_TEST(json_and_bytes_are_kept_byte_for_byte),
        FIXTURE_TEST(a_null_message_gives_nothing),
        FIXTURE_TEST(bytes_that_do_not_decode_say_why),
        FIXTURE_TEST(a_malformed_stored_form_is_not_parsed),
        FIXTURE_TEST(a_bad_raw_payload_is_refused),
        FIXTURE_TEST(a_byte_that_is_not_utf8_is_found_at_any_place_in_a_name),
        FIXTURE_TEST(the_size_limit_is_exact),
        FIXTURE_TEST(a_message_that_would_crash_the_packer_is_refused),
        FIXTURE_TEST(shared_children_cannot_make_the_check_endless),
        FIXTURE_TEST(nesting_is_accepted_up_to_the_limit_and_no_further),
        FIXTURE_TEST(unknown_fields_and_enum_values_are_found_at_any_depth),
        FIXTURE_TEST(unpacking_and_copying_without_memory_leak_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
