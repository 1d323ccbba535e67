/* The target for rows of CSV and JSON. The input is a byte that sizes a pipe's reads, and a file.
 */
#include "base/rows/rows.h"

#include "base/text.h"
#include "tests/fuzz/fuzz.h"

#include <inttypes.h>
#include <unistd.h>

static const char *const wanted[] = {"id", "a.b", "Long Name"};

static void seed_rows(void)
{
    static const char *const files[] = {
        "id,note,long_name\r\n1,'a ''b''\r\nc',\r\n2,x,y\r\n",
        "\xef\xbb\xbfsep=;\nID;a.b\n1,5;'x;y'\n\n2;z",
        "id\tname\n1\t\x9elu\xe8\r2\tb\r",
        "[name]|id|[name]\n1|a|b\n",
        "{'id':1,'a':{'b':[true,null]}}\n{'id':'\\u00e9','long name':-1.5e3}\n",
        "[\n {'id':1,'a':{'b':'}'}},\n {'id':false}\n]\n",
        "{\n 'id': 1\n}\n{\n 'id': 2\n}\n",
    };
    for (size_t i = 0; i < COUNT_OF(files); i++)
        add_selected_seed(i, quoted(files[i]));
    static const char little[] = "\xff\xfei\0d\0,\0x\0\n\0z\0,\0\x3d\xd8\0\xde\n\0";
    static const char big[] = "\xfe\xff\0i\0d\0\n\0z\0\n";
    add_selected_seed(2, rl_slice(little, sizeof little - 1));
    add_selected_seed(0, rl_slice(big, sizeof big - 1));
}

struct reading {
    struct rows *rows;
    struct buffer *told; /* each good row, with its line and its fields */
    uint64_t line;
    size_t steps_left;
    bool is_faulty;
};

static struct reading start_reading(int descriptor, size_t bytes)
{
    struct reading reading = {.told = scratch_buffer(), .steps_left = 2 * bytes + 2};
    require_ok(rl_rows_open_descriptor(descriptor, &metered, &reading.rows, &last_error));
    for (size_t i = 0; i < COUNT_OF(wanted); i++)
        require_ok(rl_rows_want(reading.rows, wanted[i], i == 0, &last_error));
    return reading;
}

static void note_row(struct reading *reading, const struct row *row)
{
    require(require_json(row->json)->kind == JSON_OBJECT);
    rl_arena_reset(&scratch);
    require(row->values[0].present);
    rl_buffer_printf(reading->told, "%" PRIu64 " ", row->line);
    rl_buffer_append_sized(reading->told, row->json);
    rl_buffer_append_sized(reading->told, row->canonical);
    for (size_t i = 0; i < COUNT_OF(wanted); i++) {
        require(rl_utf8_is_valid(row->values[i].text));
        rl_buffer_append_sized(reading->told, row->values[i].text);
    }
}

static enum rows_outcome drain(struct reading *reading)
{
    for (struct row row;;) {
        enum rows_outcome outcome = rl_rows_next(reading->rows, &row, &last_error);
        if (outcome == ROWS_BAD || outcome == ROWS_FAILED)
            reading->is_faulty = !is_accepted(last_error.status, RELIVE_INVALID);
        if (outcome != ROWS_ROW && outcome != ROWS_BAD)
            return outcome;
        require(reading->steps_left-- && row.line >= reading->line);
        reading->line = row.line;
        if (outcome == ROWS_ROW)
            note_row(reading, &row);
    }
}

static struct reading read_through_pipe(struct slice bytes, size_t piece)
{
    int ends[2];
    require(pipe(ends) == 0);
    struct reading reading = start_reading(ends[0], bytes.size);
    rl_rows_never_wait(reading.rows);
    enum rows_outcome outcome = ROWS_WAITING;
    for (struct reader rest = rl_reader(bytes); rest.left && outcome == ROWS_WAITING;) {
        struct slice next = rl_read_bytes(&rest, piece < rest.left ? piece : rest.left);
        require(write(ends[1], next.data, next.size) == (ssize_t)next.size);
        outcome = drain(&reading);
    }
    close(ends[1]);
    require(outcome != ROWS_WAITING || drain(&reading) != ROWS_WAITING);
    rl_rows_close(reading.rows);
    close(ends[0]);
    return reading;
}

/* Rows are valid JSON, and reading ends. A second pass gives the same rows, and so does a pipe if
 * it and the file are both read without a fault. */
static bool run_rows(struct slice bytes)
{
    struct reader input = rl_reader(bytes);
    size_t piece = 1 + rl_read_u8(&input) + bytes.size / 64;
    struct slice text = rl_slice(input.at, input.left);
    int file = file_holding(text);
    struct reading first = start_reading(file, text.size), second = first;
    second.told = scratch_buffer();
    drain(&first);
    require_ok(rl_rows_rewind(first.rows, &last_error));
    drain(&second);
    rl_rows_close(first.rows);
    close(file);
    require_same(rl_buffer_slice(first.told), rl_buffer_slice(second.told));
    struct reading piped = read_through_pipe(text, piece);
    if (!first.is_faulty && !piped.is_faulty)
        require_same(rl_buffer_slice(first.told), rl_buffer_slice(piped.told));
    return !first.is_faulty;
}

const struct fuzz_target rows_target = {"rows", seed_rows, run_rows, 2000, PLAIN_RATIO};
