/* What the tests of base share: memory that is counted, and shorthands for JSON. */
#ifndef RELIVE_TESTS_BASE_FIXTURE_H
#define RELIVE_TESTS_BASE_FIXTURE_H

#include "base/error.h"
#include "base/proto_json.h"
#include "tests/support/support.h"

#include <relive/limits.h>

struct fixture {
    struct faulty_allocator faulty;
    const struct allocator *allocator;
    struct arena arena;
    struct buffer out;
};

extern struct fixture fixture;

int fixture_set_up(void **state);
/* Fails the test if anything from the allocator is still live. */
int fixture_tear_down(void **state);
#define FIXTURE_TEST(test) cmocka_unit_test_setup_teardown(test, fixture_set_up, fixture_tear_down)

/* Runs the attempt with its first allocation failing, then its second, and so on until it gets
 * through. Each failure must give RELIVE_NO_MEMORY, and no run may leak. */
void fail_each_allocation(relive_status (*attempt)(void));

/* Empties `fixture.out` into the arena. */
const char *take_output(void);
/* `open` so many times, the middle, then `close` as often; in the arena. */
const char *nest(const char *open, const char *middle, const char *close, size_t count);
/* Appends all of a file; false if it does not open. */
bool read_whole_file(const char *path, struct buffer *to);

/* All of these leave their result in the arena. */
relive_status try_from_json(const ProtobufCMessageDescriptor *type, const char *text,
                            ProtobufCMessage **message, relive_error *error);
void *from_json(const ProtobufCMessageDescriptor *type, const char *text);
const char *to_json(const ProtobufCMessage *message);
struct slice pack(const ProtobufCMessage *message);
void *unpack(const ProtobufCMessageDescriptor *type, struct slice bytes);

/* In these tests, JSON is written with ' for ". */
const char *quotes(const char *text);
#define assert_json(message, expected) assert_string_equal(to_json(message), quotes(expected))

#endif
