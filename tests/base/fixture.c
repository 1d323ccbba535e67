/* What the tests of base share. */
#include "tests/base/fixture.h"

#include "base/proto.h"

#include <stdio.h>

struct fixture fixture;

int fixture_set_up(void **state)
{
    (void)state;
    faulty_allocator_init(&fixture.faulty);
    fixture.allocator = &fixture.faulty.allocator;
    fixture.arena = rl_arena(fixture.allocator);
    fixture.out = rl_buffer(fixture.allocator);
    return 0;
}

int fixture_tear_down(void **state)
{
    (void)state;
    rl_arena_free(&fixture.arena);
    rl_buffer_free(&fixture.out);
    assert_int_equal(fixture.faulty.live, 0);
    return 0;
}

void fail_each_allocation(relive_status (*attempt)(void))
{
    struct arena inputs = fixture.arena;
    fixture.arena = rl_arena(fixture.allocator);
    rl_buffer_free(&fixture.out);
    long live = fixture.faulty.live, nth = 0;
    for (bool struck = true; struck;) {
        fixture.faulty.countdown = ++nth;
        relive_status status = attempt();
        struck = fixture.faulty.countdown == 0;
        fixture.faulty.countdown = 0;
        assert_status(status, struck ? RELIVE_NO_MEMORY : RELIVE_OK, NULL);
        rl_arena_free(&fixture.arena);
        rl_buffer_free(&fixture.out);
        assert_int_equal(fixture.faulty.live, live);
    }
    assert_true(nth > 1);
    fixture.arena = inputs;
}

static char *keep(struct slice text)
{
    char *copy = rl_arena_copy_text(&fixture.arena, text.data, text.size);
    assert_non_null(copy);
    return copy;
}

const char *take_output(void)
{
    assert_false(fixture.out.failed);
    const char *text = keep(rl_buffer_slice(&fixture.out));
    rl_buffer_clear(&fixture.out);
    return text;
}

const char *nest(const char *open, const char *middle, const char *close, size_t count)
{
    for (size_t i = 0; i <= 2 * count; i++)
        rl_buffer_append_text(&fixture.out, i < count ? open : i == count ? middle : close);
    return take_output();
}

bool read_whole_file(const char *path, struct buffer *to)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        return false;
    char part[4096];
    for (size_t size; (size = fread(part, 1, sizeof part, file));)
        rl_buffer_append(to, part, size);
    return fclose(file) == 0;
}

const char *quotes(const char *text)
{
    char *copy = keep(rl_slice_of(text));
    for (char *at = copy; (at = strchr(at, '\''));)
        *at = '"';
    return copy;
}

relive_status try_from_json(const ProtobufCMessageDescriptor *type, const char *text,
                            ProtobufCMessage **message, relive_error *error)
{
    const struct json *value = NULL;
    assert_status(rl_json_parse(rl_slice_of(quotes(text)), 1000, &fixture.arena, &value, error),
                  RELIVE_OK, error);
    return rl_proto_from_json(type, value, &fixture.arena, message, error);
}

void *from_json(const ProtobufCMessageDescriptor *type, const char *text)
{
    relive_error error;
    ProtobufCMessage *message = NULL;
    assert_ok(try_from_json(type, text, &message, &error));
    return message;
}

const char *to_json(const ProtobufCMessage *message)
{
    rl_proto_to_json(&fixture.out, message);
    return take_output();
}

struct slice pack(const ProtobufCMessage *message)
{
    uint8_t *bytes = rl_arena_allocate(&fixture.arena, protobuf_c_message_get_packed_size(message));
    assert_non_null(bytes);
    return rl_slice(bytes, protobuf_c_message_pack(message, bytes));
}

void *unpack(const ProtobufCMessageDescriptor *type, struct slice bytes)
{
    relive_error error;
    ProtobufCAllocator table = rl_arena_for_protobuf(&fixture.arena);
    ProtobufCMessage *message = NULL;
    assert_ok(rl_proto_unpack(type, bytes, &table, &message, &error));
    return message;
}
