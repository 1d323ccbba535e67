/* Our packing and decoding of protobuf give exactly protobuf-c's results. */
#include "base/field.h"
#include "base/schema.h"
#include "shapes.pb-c.h"
#include "tests/base/fixture.h"
#include "tests/base/oracle.h"
#include "tests/base/samples.h"

enum {
    ROUNDS = 150,
    DAMAGES = 12,
    LEVELS = 3,
};

static const ProtobufCMessageDescriptor *const types[] = {
    &shapes__optional__descriptor,   &shapes__required__descriptor, &shapes__loose__descriptor,
    &shapes__packed__descriptor,     &shapes__either__descriptor,   &classic__order__descriptor,
    &modern__scalars__descriptor,    &modern__choice__descriptor,   &modern__lists__descriptor,
    &modern__everything__descriptor, &modern__node__descriptor,
};

static relive_error error;
static uint64_t seed = 1;

static uint64_t below(uint64_t bound)
{
    return random_below(&seed, bound);
}

static void *allocate(size_t size)
{
    void *memory = rl_arena_allocate(&fixture.arena, size);
    assert_non_null(memory);
    return memory;
}

/* Powers of two and their neighbours: the edges of varints, -0.0, the least and greatest. */
static uint64_t random_number(void)
{
    uint64_t edge = (UINT64_C(1) << below(64)) - below(2);
    const uint64_t choices[] = {0,
                                edge,
                                -edge,
                                UINT64_C(1) << 31,
                                UINT64_C(1) << 63,
                                below(UINT32_MAX) << 32 | below(UINT32_MAX)};
    return choices[below(COUNT_OF(choices))];
}

static ProtobufCBinaryData random_text(void)
{
    const size_t sizes[] = {0, 1, below(20), below(20), 120 + below(12), 250 + below(12)};
    size_t size = below(400) ? sizes[below(COUNT_OF(sizes))] : 16380 + below(8);
    uint8_t *text = allocate(size + 1);
    uint64_t first = below(255);
    for (size_t i = 0; i < size; i++)
        text[i] = (uint8_t)(1 + (first + i) % 255);
    text[size] = '\0';
    return (ProtobufCBinaryData){size, text};
}

static ProtobufCMessage *random_message(const ProtobufCMessageDescriptor *type, unsigned levels);

static void fill_value(const ProtobufCFieldDescriptor *field, void *value, unsigned levels)
{
    uint64_t number = random_number();
    if (field->type == PROTOBUF_C_TYPE_MESSAGE)
        *(void **)value = random_message(field->descriptor, levels ? levels - 1 : 0);
    else if (field->type == PROTOBUF_C_TYPE_STRING)
        *(void **)value = random_text().data;
    else if (field->type == PROTOBUF_C_TYPE_BYTES)
        *(ProtobufCBinaryData *)value = random_text();
    else
        memcpy(value, &number, rl_field_size(field));
}

static void fill_field(ProtobufCMessage *message, const ProtobufCFieldDescriptor *field,
                       unsigned levels)
{
    void *member = rl_field_member(message, field);
    if (rl_field_is_repeated(field)) {
        size_t count = below(rl_field_is_scalar(field) && !below(8) ? 140 : 4);
        struct field_values values = {allocate(count * rl_field_size(field)), count};
        for (size_t i = 0; i < count; i++)
            fill_value(field, rl_field_value(field, values, i), levels);
        *(void **)member = values.first;
        *rl_field_count(message, field) = count;
        return;
    }
    fill_value(field, member, levels);
    /* A value without its flag, and a chosen member without a value, are both left out. */
    if (!rl_field_has_flag(field) || below(8))
        rl_field_mark_set(message, field);
    if (field->type == PROTOBUF_C_TYPE_STRING && field->label != PROTOBUF_C_LABEL_REQUIRED &&
        !below(6))
        *(const void **)member = below(2) ? field->default_value : NULL;
}

static ProtobufCMessage *random_message(const ProtobufCMessageDescriptor *type, unsigned levels)
{
    ProtobufCMessage *message = allocate(type->sizeof_message);
    rl_proto_init(type, message);
    for (unsigned i = 0; i < type->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &type->fields[i];
        if (field->label == PROTOBUF_C_LABEL_REQUIRED ||
            (levels && (rl_field_is_in_oneof(field) ? !below(type->n_fields) : below(3) > 0)))
            fill_field(message, field, levels);
    }
    return message;
}

static const ProtobufCMessageDescriptor *as_stored(const ProtobufCMessageDescriptor *type)
{
    assert_ok(rl_schema_encode(type, &fixture.out, &error));
    assert_ok(rl_schema_decode(rl_buffer_slice(&fixture.out), &fixture.arena, &type, &error));
    take_output();
    return type;
}

static bool decodes_alike(const ProtobufCMessageDescriptor *type, struct slice wire)
{
    bool is_accepted;
    const char *difference = decoding_differs(type, wire, &fixture.arena, &is_accepted);
    if (difference)
        fail_msg("%s, %zu bytes: %s differs", type->name, wire.size, difference);
    return is_accepted;
}

static bool is_orderly(const ProtobufCMessageDescriptor *type, struct slice wire)
{
    ProtobufCMessage *message;
    return rl_proto_decode_orderly(type, wire, &fixture.arena, &message) == RELIVE_OK;
}

static struct slice join(struct slice first, struct slice second)
{
    uint8_t *joined = allocate(first.size + second.size);
    rl_put_slice(rl_put_slice(joined, first), second);
    return rl_slice(joined, first.size + second.size);
}

static void for_random_messages(void (*check)(const ProtobufCMessage *message))
{
    for (unsigned round = 0; round < ROUNDS; round++) {
        for (size_t i = 0; i < COUNT_OF(types); i++)
            check(random_message(round % 4 ? types[i] : as_stored(types[i]),
                                 1 + (unsigned)below(LEVELS)));
        rl_arena_reset(&fixture.arena);
    }
}

static void check_round_trip(const ProtobufCMessage *message)
{
    const char *difference = packing_differs(message, &fixture.arena);
    if (difference)
        fail_msg("%s: %s differs", message->descriptor->name, difference);
    struct slice wire = pack(message);
    assert_true(decodes_alike(message->descriptor, wire));
    assert_true(is_orderly(message->descriptor, wire));
}

static void any_message_packs_alike_and_decodes_without_protobuf_c(void **state)
{
    (void)state;
    for_random_messages(check_round_trip);
}

static void check_merged_and_foreign(const ProtobufCMessage *message)
{
    struct slice wire = pack(message);
    decodes_alike(message->descriptor, join(wire, pack(random_message(message->descriptor, 1))));
    decodes_alike(types[below(COUNT_OF(types))], wire);
}

static void merged_messages_and_those_of_another_type_decode_alike(void **state)
{
    (void)state;
    for_random_messages(check_merged_and_foreign);
}

static void check_damaged(const ProtobufCMessage *message)
{
    struct slice wire = pack(message);
    for (unsigned i = 0; i < DAMAGES && wire.size && wire.size < 1000; i++) {
        uint8_t *copy = (uint8_t *)rl_arena_copy_text(&fixture.arena, wire.data, wire.size);
        assert_non_null(copy);
        copy[below(wire.size)] ^= (uint8_t)(1 << below(8));
        decodes_alike(message->descriptor, rl_slice(copy, below(4) ? wire.size : below(wire.size)));
    }
}

static void damaged_bytes_decode_alike(void **state)
{
    (void)state;
    for_random_messages(check_damaged);
}

/* A varint that is stretched to so many bytes, with `last` or-ed into the last. */
static struct slice padded(uint64_t value, size_t size, uint8_t last)
{
    uint8_t *bytes = allocate(size);
    for (size_t i = 0; i < size; i++, value >>= 7)
        bytes[i] = (uint8_t)((value & 0x7f) | (i + 1 < size ? 0x80 : last));
    return rl_slice(bytes, size);
}

static void odd_spellings_of_tags_sizes_and_numbers_decode_alike(void **state)
{
    (void)state;
    const ProtobufCMessageDescriptor *const kinds[] = {&shapes__optional__descriptor,
                                                       &shapes__packed__descriptor};
    const uint8_t lasts[] = {0, 1, 2, 0x10, 0x7f};
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++)
        for (uint64_t tag = 0; tag < UINT64_C(19) * 8; tag++) {
            struct slice plain = padded(tag, rl_varint_size(tag), 0);
            for (size_t size = 1; size <= VARINT_MAX_BYTES + 1; size++)
                for (size_t i = 0; i < COUNT_OF(lasts); i++) {
                    struct slice odd = padded(0, size, lasts[i]);
                    decodes_alike(kinds[kind], join(padded(tag, size, lasts[i]), padded(0, 1, 0)));
                    decodes_alike(kinds[kind], join(plain, odd));
                    decodes_alike(kinds[kind], join(join(plain, padded(size, 1, 0)), odd));
                }
            rl_arena_reset(&fixture.arena);
        }
}

static void nesting_ends_at_the_same_level(void **state)
{
    (void)state;
    struct slice wire = rl_slice(NULL, 0);
    for (unsigned levels = 1; levels <= RELIVE_MAX_NESTING + 1; levels++) {
        assert_int_equal(decodes_alike(&modern__node__descriptor, wire),
                         levels <= RELIVE_MAX_NESTING);
        struct slice size = padded(wire.size, rl_varint_size(wire.size), 0);
        wire = join(join(rl_slice_of(levels % 2 ? "\x12" : "\x1a"), size), wire);
    }
}

static struct slice everything;

static relive_status decode_everything(void)
{
    struct arena arena = rl_arena(fixture.allocator);
    ProtobufCMessage *message;
    relive_status status =
        rl_proto_decode(&modern__everything__descriptor, everything, &arena, &message, &error);
    rl_arena_free(&arena);
    return status;
}

static void running_out_of_memory_is_not_taken_for_bad_bytes(void **state)
{
    (void)state;
    everything = pack(from_json(&modern__everything__descriptor, EVERYTHING_JSON));
    fail_each_allocation(decode_everything);
    everything = join(everything, rl_slice_of("\x78\x01"));
    assert_false(is_orderly(&modern__everything__descriptor, everything));
    fail_each_allocation(decode_everything);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(any_message_packs_alike_and_decodes_without_protobuf_c),
        FIXTURE_TEST(merged_messages_and_those_of_another_type_decode_alike),
        FIXTURE_TEST(damaged_bytes_decode_alike),
        FIXTURE_TEST(odd_spellings_of_tags_sizes_and_numbers_decode_alike),
        FIXTURE_TEST(nesting_ends_at_the_same_level),
        FIXTURE_TEST(running_out_of_memory_is_not_taken_for_bad_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
