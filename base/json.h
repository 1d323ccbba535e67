/* JSON in and out. Numbers stay the text that they were typed as. A tool header. */
#ifndef RELIVE_BASE_JSON_H
#define RELIVE_BASE_JSON_H

#include "base/arena.h"
#include "base/buffer.h"

#include <relive/status.h>

enum json_kind {
    JSON_NULL,
    JSON_FALSE,
    JSON_TRUE,
    JSON_NUMBER,
    JSON_STRING,
    JSON_ARRAY,
    JSON_OBJECT
};

struct json {
    enum json_kind kind;
    struct slice key;   /* of an object's member. A NUL follows it, and it may hold NULs */
    struct slice text;  /* a string, unescaped, or a number as typed. The same about NULs */
    struct json *first; /* of an array or object, in order; repeated keys are all kept */
    struct json *next;
    size_t count;
};

/* One strict JSON value, in the arena. RELIVE_INVALID names the cause and the column. */
RELIVE_TOOL relive_status rl_json_parse(struct slice text, unsigned max_nesting,
                                        struct arena *arena, const struct json **value,
                                        relive_error *error);
/* The same check with RELIVE_MAX_NESTING, keeping nothing. */
RELIVE_TOOL relive_status rl_json_check(struct slice text, const struct allocator *allocator,
                                        relive_error *error);
/* The first member with this key, or NULL. */
RELIVE_TOOL const struct json *rl_json_member(const struct json *object, const char *key);
/* Such as "a string", for errors. */
RELIVE_TOOL const char *rl_json_kind_name(enum json_kind kind);

/* What these write is one line of valid JSON that holds no control code (C0, DEL, C1), line
 * separator or bidirectional override but as an escape. Bytes that are not UTF-8 become U+FFFD. */
RELIVE_TOOL void rl_json_write(struct buffer *to, const struct json *value);
RELIVE_TOOL void rl_json_write_string(struct buffer *to, struct slice text);
RELIVE_TOOL void rl_json_write_u64(struct buffer *to, uint64_t value);
RELIVE_TOOL void rl_json_write_i64(struct buffer *to, int64_t value);

#endif
