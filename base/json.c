/* Parsing strict JSON with yajl.
 *
 * yajl lets through overlong and surrogate UTF-8, lone surrogate escapes, form feeds and vertical
 * tabs as space, and an unfinished token after the value. It has no depth limit, and uses what
 * malloc returns unchecked. Each of these is made good here. */
#include "base/json.h"

#include "base/error.h"
#include "base/text.h"

#include <relive/limits.h>
#include <setjmp.h>
#include <stdalign.h>
#include <yajl/yajl_parse.h>

enum {
    /* Holds all that yajl allocates, unless a string with escapes is longer than 2 KB. */
    NEARBY_BYTES = 5 * 1024,
    SIZE_PREFIX_BYTES = alignof(max_align_t),
    ESCAPE_BYTES = 6, /* of \uXXXX */
};

/* yajl's own memory. It is all dropped at once, so a failed allocation can jump out of yajl. */
struct scratch_memory {
    jmp_buf exhausted;
    struct arena overflow;
    size_t used;
    alignas(max_align_t) uint8_t nearby[NEARBY_BYTES];
};

struct container {
    struct json value;
    struct container *parent;
    struct json **end; /* where its next item is linked */
};

struct parser {
    struct slice text;
    struct arena *arena; /* NULL to keep nothing */
    unsigned depth;
    unsigned max_nesting;
    size_t values;        /* each takes some 80 bytes in a tree, however short its text */
    struct container top; /* holds the one value */
    struct container *open;
    struct slice key; /* for the next value */
    relive_error *error;
};

static void *scratch_allocate(void *context, size_t size)
{
    struct scratch_memory *memory = context;
    size_t whole = (size + SIZE_PREFIX_BYTES - 1) / SIZE_PREFIX_BYTES * SIZE_PREFIX_BYTES;
    whole += SIZE_PREFIX_BYTES;
    uint8_t *block = memory->nearby + memory->used;
    if (whole <= NEARBY_BYTES - memory->used)
        memory->used += whole;
    else
        block = rl_arena_allocate(&memory->overflow, whole);
    if (!block)
        longjmp(memory->exhausted, 1);
    memcpy(block, &size, sizeof size);
    return block + SIZE_PREFIX_BYTES;
}

static void *scratch_reallocate(void *context, void *old, size_t size)
{
    void *block = scratch_allocate(context, size);
    if (old) {
        size_t old_size;
        memcpy(&old_size, (uint8_t *)old - SIZE_PREFIX_BYTES, sizeof old_size);
        memcpy(block, old, old_size < size ? old_size : size);
    }
    return block;
}

static void scratch_release(void *context, void *block)
{
    (void)context;
    (void)block;
}

static void link_value(struct parser *parser, struct json *value, enum json_kind kind,
                       struct slice text)
{
    *value = (struct json){.kind = kind, .key = parser->key, .text = text};
    parser->key = rl_slice("", 0);
    *parser->open->end = value;
    parser->open->end = &value->next;
    parser->open->value.count++;
}

static int add_scalar(struct parser *parser, enum json_kind kind, const void *text, size_t size)
{
    if (++parser->values > RELIVE_MAX_JSON_VALUES)
        return false;
    if (!parser->arena)
        return true;
    struct json *value = rl_arena_allocate(parser->arena, sizeof *value + size + 1);
    if (!value)
        return false;
    uint8_t *copy = (uint8_t *)(value + 1);
    *rl_put_slice(copy, rl_slice(text, size)) = '\0';
    link_value(parser, value, kind, rl_slice(copy, size));
    return true;
}

static int open_container(struct parser *parser, enum json_kind kind)
{
    if (++parser->depth > parser->max_nesting || ++parser->values > RELIVE_MAX_JSON_VALUES)
        return false;
    if (!parser->arena)
        return true;
    struct container *container = rl_arena_allocate(parser->arena, sizeof *container);
    if (!container)
        return false;
    link_value(parser, &container->value, kind, rl_slice("", 0));
    container->parent = parser->open;
    container->end = &container->value.first;
    parser->open = container;
    return true;
}

static int on_null(void *parser)
{
    return add_scalar(parser, JSON_NULL, "", 0);
}

static int on_boolean(void *parser, int value)
{
    return add_scalar(parser, value ? JSON_TRUE : JSON_FALSE, "", 0);
}

static int on_number(void *parser, const char *text, size_t size)
{
    return add_scalar(parser, JSON_NUMBER, text, size);
}

static int on_string(void *parser, const unsigned char *text, size_t size)
{
    return add_scalar(parser, JSON_STRING, text, size);
}

static int on_key(void *context, const unsigned char *text, size_t size)
{
    struct parser *parser = context;
    if (!parser->arena)
        return true;
    parser->key = rl_slice(rl_arena_copy_text(parser->arena, text, size), size);
    return parser->key.data != NULL;
}

static int on_object(void *parser)
{
    return open_container(parser, JSON_OBJECT);
}

static int on_array(void *parser)
{
    return open_container(parser, JSON_ARRAY);
}

static int on_close(void *context)
{
    struct parser *parser = context;
    parser->depth--;
    if (parser->arena)
        parser->open = parser->open->parent;
    return true;
}

/* Puts the place of a byte before the error's cause. Columns count characters, from 1. */
static relive_status locate(const struct parser *parser, size_t offset)
{
    size_t line = 1, column = 1;
    for (size_t i = 0; i < offset && i < parser->text.size; i++) {
        uint8_t byte = parser->text.data[i];
        line += byte == '\n';
        column = byte == '\n' ? 1 : column + ((byte & 0xc0) != 0x80);
    }
    if (line > 1)
        return rl_context(parser->error, RELIVE_INVALID, "bad JSON at line %zu, column %zu", line,
                          column);
    return rl_context(parser->error, RELIVE_INVALID, "bad JSON at column %zu", column);
}

static relive_status refuse(const struct parser *parser, size_t offset, const char *cause)
{
    rl_error_set(parser->error, RELIVE_INVALID, "%s", cause);
    return locate(parser, offset);
}

enum surrogate {
    NO_SURROGATE,
    HIGH_SURROGATE,
    LOW_SURROGATE
};

static enum surrogate surrogate_at(struct slice text, size_t at)
{
    if (text.size < at + ESCAPE_BYTES || memcmp(text.data + at, "\\u", 2) != 0 ||
        (text.data[at + 2] | 0x20) != 'd')
        return NO_SURROGATE;
    int digit = text.data[at + 3] | 0x20;
    if (digit == '8' || digit == '9' || digit == 'a' || digit == 'b')
        return HIGH_SURROGATE;
    return digit >= 'c' && digit <= 'f' ? LOW_SURROGATE : NO_SURROGATE;
}

/* None of these is right inside a string or outside one, so there is no need to know which. */
static relive_status check_characters(const struct parser *parser)
{
    struct slice text = parser->text;
    size_t valid = rl_utf8_valid_size(text);
    if (valid < text.size)
        return refuse(parser, valid, "the text is not UTF-8");
    if (!memchr(text.data, '\\', text.size) && !memchr(text.data, '\v', text.size) &&
        !memchr(text.data, '\f', text.size))
        return RELIVE_OK;
    for (size_t at = 0; at < text.size; at++) {
        uint8_t byte = text.data[at];
        if (byte == '\v' || byte == '\f')
            return refuse(parser, at, "a control character that is not escaped");
        if (byte != '\\')
            continue;
        enum surrogate half = surrogate_at(text, at);
        if (half == HIGH_SURROGATE && surrogate_at(text, at + ESCAPE_BYTES) == LOW_SURROGATE)
            at += ESCAPE_BYTES;
        else if (half != NO_SURROGATE)
            return refuse(parser, at, "half of a surrogate pair, which is no character");
        at++;
    }
    return RELIVE_OK;
}

static size_t skip_space(struct slice text, size_t at)
{
    while (at < text.size && (text.data[at] == ' ' || text.data[at] == '\n' ||
                              text.data[at] == '\r' || text.data[at] == '\t'))
        at++;
    return at;
}

/* yajl's words are such as "lexical error: invalid char in json text.\n". */
static relive_status refuse_as_yajl_does(const struct parser *parser, yajl_handle handle,
                                         size_t consumed)
{
    const char *words = (const char *)yajl_get_error(handle, false, NULL, 0);
    const char *colon = strstr(words, ": ");
    const char *cause = colon ? colon + 2 : words;
    size_t size = strcspn(cause, "\n");
    size -= size && cause[size - 1] == '.';
    rl_error_set(parser->error, RELIVE_INVALID, "%.*s", (int)size, cause);
    /* It stops on a byte that starts no token, and after any other byte or token that is wrong. */
    bool is_past = consumed && !strstr(cause, "invalid string") && !strstr(cause, "malformed") &&
                   !strstr(cause, "invalid character inside");
    return locate(parser, consumed - is_past);
}

static relive_status run_yajl(struct parser *parser, struct scratch_memory *memory)
{
    static const yajl_callbacks callbacks = {
        .yajl_null = on_null,
        .yajl_boolean = on_boolean,
        .yajl_number = on_number,
        .yajl_string = on_string,
        .yajl_start_map = on_object,
        .yajl_map_key = on_key,
        .yajl_end_map = on_close,
        .yajl_start_array = on_array,
        .yajl_end_array = on_close,
    };
    yajl_alloc_funcs functions = {scratch_allocate, scratch_reallocate, scratch_release, memory};
    yajl_handle handle = yajl_alloc(&callbacks, &functions, parser);
    yajl_config(handle, yajl_dont_validate_strings, 1);
    yajl_config(handle, yajl_allow_trailing_garbage, 1);

    yajl_status status = yajl_parse(handle, parser->text.data, parser->text.size);
    size_t consumed = yajl_get_bytes_consumed(handle);
    if (status == yajl_status_error)
        return refuse_as_yajl_does(parser, handle, consumed);
    if (status == yajl_status_ok)
        status = yajl_complete_parse(handle);
    if (status == yajl_status_error)
        return refuse(parser, parser->text.size, "the text ends before the value is complete");
    if (parser->depth > parser->max_nesting) {
        rl_error_set(parser->error, RELIVE_INVALID, "it is nested more than %u levels deep",
                     parser->max_nesting);
        return locate(parser, consumed - 1);
    }
    if (parser->values > RELIVE_MAX_JSON_VALUES) {
        rl_error_set(parser->error, RELIVE_INVALID, "it holds more than %d values",
                     RELIVE_MAX_JSON_VALUES);
        return locate(parser, consumed - 1);
    }
    if (status != yajl_status_ok)
        return rl_no_memory(parser->error);
    size_t end = skip_space(parser->text, consumed);
    return end < parser->text.size ? refuse(parser, end, "more text follows the value") : RELIVE_OK;
}

/* On its own, so that no variable that changes lives in the frame that the jump returns to. */
static relive_status run_guarded(struct parser *parser, struct scratch_memory *memory)
{
    if (setjmp(memory->exhausted))
        return rl_no_memory(parser->error);
    return run_yajl(parser, memory);
}

static relive_status parse(struct parser *parser, const struct allocator *allocator)
{
    if (skip_space(parser->text, 0) == parser->text.size)
        return refuse(parser, 0, "there is no value");
    relive_status status = check_characters(parser);
    if (status != RELIVE_OK)
        return status;
    struct scratch_memory memory;
    memory.overflow = rl_arena(allocator);
    memory.used = 0;
    status = run_guarded(parser, &memory);
    rl_arena_free(&memory.overflow);
    return status;
}

relive_status rl_json_parse(struct slice text, unsigned max_nesting, struct arena *arena,
                            const struct json **value, relive_error *error)
{
    struct parser parser = {.text = text,
                            .arena = arena,
                            .max_nesting = max_nesting,
                            .key = rl_slice("", 0),
                            .error = error};
    parser.top.end = &parser.top.value.first;
    parser.open = &parser.top;
    relive_status status = parse(&parser, arena->allocator);
    if (status == RELIVE_OK)
        *value = parser.top.value.first;
    return status;
}

relive_status rl_json_check(struct slice text, const struct allocator *allocator,
                            relive_error *error)
{
    struct parser parser = {.text = text, .max_nesting = RELIVE_MAX_NESTING, .error = error};
    return parse(&parser, allocator);
}

const struct json *rl_json_member(const struct json *object, const char *key)
{
    if (!object || object->kind != JSON_OBJECT)
        return NULL;
    struct slice wanted = rl_slice_of(key);
    const struct json *member = object->first;
    while (member && !rl_slice_equal(member->key, wanted))
        member = member->next;
    return member;
}

const char *rl_json_kind_name(enum json_kind kind)
{
    static const char *const names[] = {
        [JSON_NULL] = "null",        [JSON_FALSE] = "false",     [JSON_TRUE] = "true",
        [JSON_NUMBER] = "a number",  [JSON_STRING] = "a string", [JSON_ARRAY] = "an array",
        [JSON_OBJECT] = "an object",
    };
    return names[kind];
}
