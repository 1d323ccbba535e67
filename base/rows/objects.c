/* Finding where each row of JSON ends, so that it is parsed alone and a bad one spoils no other. */
#include "base/rows/objects.h"

#include "base/error.h"

#include <inttypes.h>
#include <relive/limits.h>

/* The sizes below are SIZE_MAX if the end has not come yet. */

static size_t line_size(struct slice text)
{
    size_t size = 0;
    while (!rl_is_line_end(text.data[size]))
        size++;
    return size < text.size ? size : SIZE_MAX;
}

static size_t value_size(struct slice text)
{
    size_t depth = 0;
    bool in_string = false;
    for (size_t at = 0; at < text.size; at++) {
        uint8_t byte = text.data[at];
        if (in_string) {
            at += byte == '\\';
            in_string = byte != '"' && !rl_is_line_end(byte);
        } else if (byte == '"') {
            in_string = true;
        } else if (byte == '{' || byte == '[') {
            depth++;
        } else if (depth && (byte == '}' || byte == ']')) {
            if (--depth == 0)
                return at + 1;
        } else if (!depth && at && (byte == ',' || byte == ']' || rl_is_line_end(byte))) {
            return at;
        }
    }
    return SIZE_MAX;
}

/* Passes over one byte of what stands between rows, if that comes next. */
static bool pass_between(struct objects *objects, struct input *input)
{
    uint8_t byte = rl_input_rest(input).data[0];
    bool is_bracket = !objects->by_line && byte == (objects->in_array ? ']' : '[');
    if (byte != ' ' && byte != '\t' && !is_bracket && !(byte == ',' && !objects->by_line))
        return false;
    objects->in_array ^= is_bracket;
    rl_input_pass(input, 1);
    return true;
}

static enum rows_outcome refuse_long(const struct objects *objects, struct input *input,
                                     relive_error *error)
{
    rl_error_set(error, RELIVE_INVALID, "line %" PRIu64 ": the row is longer than %zu MB",
                 input->line, ROWS_MAX_ROW_BYTES >> 20);
    rl_input_skip_line(input);
    return objects->by_line ? ROWS_BAD : ROWS_FAILED;
}

static enum rows_outcome read_text(struct objects *objects, struct input *input, uint64_t *line,
                                   struct slice *text, relive_error *error)
{
    enum rows_outcome outcome;
    while ((outcome = rl_input_start_row(input, error)) == ROWS_ROW) {
        if (pass_between(objects, input))
            continue;
        *line = input->line;
        *text = rl_input_rest(input);
        size_t size = objects->by_line ? line_size(*text) : value_size(*text);
        if (size != SIZE_MAX)
            text->size = size;
        if (text->size > ROWS_MAX_ROW_BYTES)
            return refuse_long(objects, input, error);
        if (size != SIZE_MAX || input->ended) {
            objects->in_array &= size != SIZE_MAX; /* one complaint about a cut is enough */
            if (objects->by_line)
                rl_input_pass_line(input, text->size + (size != SIZE_MAX));
            else
                rl_input_pass(input, text->size);
            return ROWS_ROW;
        }
        if ((outcome = rl_input_fill(input, error)) != ROWS_ROW)
            break;
    }
    if (outcome != ROWS_END || !objects->in_array)
        return outcome;
    objects->in_array = false;
    *line = input->line;
    return rl_rows_outcome(
        rl_fail(error, RELIVE_INVALID,
                "line %" PRIu64 ": the array has no ']'; was the file cut short?", *line));
}

static struct row_value value_of(const struct json *found)
{
    if (!found)
        return (struct row_value){false, JSON_NULL, rl_slice_of("")};
    bool is_boolean = found->kind == JSON_TRUE || found->kind == JSON_FALSE;
    return (struct row_value){
        true, found->kind, is_boolean ? rl_slice_of(rl_json_kind_name(found->kind)) : found->text};
}

static relive_status parse_row(struct objects *objects, struct slice text, struct wanted *wanted,
                               relive_error *error)
{
    const struct json *object;
    rl_arena_reset(&objects->tree);
    relive_status status = rl_json_parse(text, RELIVE_MAX_NESTING, &objects->tree, &object, error);
    if (status != RELIVE_OK)
        return status;
    if (object->kind != JSON_OBJECT)
        return rl_fail(error, RELIVE_INVALID, "a row must be an object, and this is %s",
                       rl_json_kind_name(object->kind));
    for (size_t i = 0; i < wanted->count; i++) {
        const struct json *found;
        status = rl_field_find(object, &wanted->fields[i], "key", &found, error);
        if (status != RELIVE_OK)
            return status;
        wanted->values[i] = value_of(found);
    }
    rl_buffer_clear(&objects->json);
    rl_json_write(&objects->json, object);
    return objects->json.failed ? rl_no_memory(error) : RELIVE_OK;
}

enum rows_outcome rl_objects_next(struct objects *objects, struct input *input,
                                  struct wanted *wanted, struct row *row, relive_error *error)
{
    struct slice text = {0};
    enum rows_outcome outcome = read_text(objects, input, &row->line, &text, error);
    if (outcome != ROWS_ROW)
        return outcome;
    relive_status status = rl_input_decode(input, &text, error);
    if (status == RELIVE_OK)
        status = parse_row(objects, text, wanted, error);
    if (status == RELIVE_INVALID)
        rl_error_prefix(error, status, "%sline %" PRIu64,
                        objects->by_line ? "" : "the row that starts on ", row->line);
    row->json = row->canonical = rl_buffer_slice(&objects->json);
    return rl_rows_outcome(status);
}
