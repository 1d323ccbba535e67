/* The reader's life, and telling CSV from JSON. */
#include "base/rows/rows.h"

#include "base/error.h"
#include "base/rows/csv.h"
#include "base/rows/objects.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum format {
    FORMAT_UNKNOWN,
    FORMAT_CSV,
    FORMAT_JSON_LINES,
    FORMAT_JSON_VALUES
};

struct rows {
    const struct allocator *allocator;
    bool owns_descriptor;
    struct input input;
    struct arena names; /* holds `wanted` */
    struct wanted wanted;
    enum format format;
    struct csv csv;
    struct objects objects;
    relive_error error; /* of the last call, and for good once `has_failed` */
    bool has_failed;
};

relive_status rl_rows_open_descriptor(int descriptor, const struct allocator *allocator,
                                      struct rows **rows, relive_error *error)
{
    struct stat file;
    if (fstat(descriptor, &file) != 0)
        return rl_fail_errno(error, errno, "cannot read it");
    if (S_ISDIR(file.st_mode))
        return rl_fail(error, RELIVE_INVALID, "it is a folder; name the files in it");
    off_t start = S_ISREG(file.st_mode) ? lseek(descriptor, 0, SEEK_CUR) : -1;
    if (S_ISREG(file.st_mode) && start < 0 && errno != ESPIPE)
        return rl_fail_errno(error, errno, "cannot read it");
    *rows = rl_allocate(allocator, sizeof **rows);
    if (!*rows)
        return rl_no_memory(error);
    **rows = (struct rows){
        .allocator = allocator,
        .input = {.descriptor = descriptor,
                  .is_file = start >= 0,
                  .start = (uint64_t)start,
                  .size = start >= 0 && start < file.st_size ? (uint64_t)(file.st_size - start) : 0,
                  .limit = UINT64_MAX,
                  .window = rl_buffer(allocator),
                  .line = 1,
                  .spare = rl_buffer(allocator)},
        .names = rl_arena(allocator),
        .objects = {.tree = rl_arena(allocator), .json = rl_buffer(allocator)},
    };
    rl_csv_init(&(*rows)->csv, allocator);
    return RELIVE_OK;
}

relive_status rl_rows_open(const char *path, const struct allocator *allocator, struct rows **rows,
                           relive_error *error)
{
    if (strcmp(path, "-") == 0)
        return rl_rows_open_descriptor(STDIN_FILENO, allocator, rows, error);
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (descriptor < 0)
        return rl_fail_errno(error, errno, "cannot open it");
    relive_status status = rl_rows_open_descriptor(descriptor, allocator, rows, error);
    if (status == RELIVE_OK)
        (*rows)->owns_descriptor = true;
    else
        close(descriptor);
    return status;
}

void rl_rows_close(struct rows *rows)
{
    if (!rows)
        return;
    if (rows->owns_descriptor)
        close(rows->input.descriptor);
    rl_input_free(&rows->input);
    rl_csv_free(&rows->csv);
    rl_arena_free(&rows->objects.tree);
    rl_buffer_free(&rows->objects.json);
    rl_arena_free(&rows->names);
    rl_release(rows->allocator, rows);
}

relive_status rl_rows_want(struct rows *rows, const char *name, bool required, relive_error *error)
{
    if (rows->format != FORMAT_UNKNOWN)
        return rl_fail(error, RELIVE_MISUSE, "fields are asked for before the first row");
    size_t count = rows->wanted.count;
    struct wanted_field *fields = rl_arena_allocate(&rows->names, (count + 1) * sizeof *fields);
    struct row_value *values = rl_arena_allocate(&rows->names, (count + 1) * sizeof *values);
    const char *copy = rl_arena_copy_text(&rows->names, name, strlen(name));
    if (!fields || !values || !copy)
        return rl_no_memory(error);
    rl_put_slice((uint8_t *)fields, rl_slice(rows->wanted.fields, count * sizeof *fields));
    fields[count] = (struct wanted_field){.name = rl_slice_of(copy), .required = required};
    rows->wanted = (struct wanted){fields, values, count + 1};
    return RELIVE_OK;
}

static struct slice first_line(struct slice text)
{
    size_t size = 0;
    while (size < text.size && !rl_is_line_end(text.data[size]))
        size++;
    return rl_slice(text.data, size);
}

/* A first line that is no JSON is a header, unless an object follows it: then it is a bad row, such
 * as a comment or what a rotated log kept of a line. */
static enum format format_by_second_line(struct slice text, bool is_all)
{
    size_t skipped = first_line(text).size;
    struct slice rest = rl_trim(rl_slice(text.data + skipped, text.size - skipped));
    if (rest.size && rest.data[0] != '{')
        return FORMAT_CSV;
    struct slice line =
        first_line(rl_slice(rest.data, (size_t)(text.data + text.size - rest.data)));
    if (!is_all && line.data + line.size == text.data + text.size)
        return FORMAT_UNKNOWN;
    line = rl_trim(line);
    bool is_object = line.size > 2 && line.data[1] == '"' && line.data[line.size - 1] == '}';
    return is_object ? FORMAT_JSON_LINES : FORMAT_CSV;
}

/* A header may start with a bracket too, as in [id],[name]; what follows the bracket tells. */
static enum format format_of(struct slice text, bool is_all)
{
    struct slice start = rl_trim(text);
    if (start.size && start.data[0] != '{' && start.data[0] != '[')
        return format_by_second_line(
            rl_slice(start.data, text.size - (size_t)(start.data - text.data)), is_all);
    struct slice next = start.size ? rl_trim(rl_slice(start.data + 1, start.size - 1)) : start;
    if (!next.size)
        return !is_all ? FORMAT_UNKNOWN : start.size ? FORMAT_JSON_VALUES : FORMAT_CSV;
    if (start.data[0] == '[')
        return strchr("{[]\"-0123456789", next.data[0]) ? FORMAT_JSON_VALUES : FORMAT_CSV;
    return rl_is_line_end(start.data[1]) ? FORMAT_JSON_VALUES : FORMAT_JSON_LINES;
}

static enum rows_outcome find_format(struct rows *rows)
{
    struct input *input = &rows->input;
    enum rows_outcome outcome = rl_input_start_row(input, &rows->error);
    while (outcome == ROWS_ROW) {
        struct slice text = rl_input_rest(input);
        rows->format = format_of(text, input->ended || text.size > ROWS_MAX_ROW_BYTES);
        if (rows->format != FORMAT_UNKNOWN)
            break;
        outcome = rl_input_fill(input, &rows->error);
    }
    rows->objects.by_line = rows->format == FORMAT_JSON_LINES;
    rows->objects.in_array = false;
    return outcome;
}

static enum rows_outcome read_row(struct rows *rows, struct row *row)
{
    enum rows_outcome outcome = rows->format == FORMAT_UNKNOWN ? find_format(rows) : ROWS_ROW;
    if (outcome != ROWS_ROW)
        return outcome;
    row->values = rows->wanted.values;
    if (rows->format == FORMAT_CSV)
        return rl_csv_next(&rows->csv, &rows->input, &rows->wanted, row, &rows->error);
    return rl_objects_next(&rows->objects, &rows->input, &rows->wanted, row, &rows->error);
}

enum rows_outcome rl_rows_next(struct rows *rows, struct row *row, relive_error *error)
{
    enum rows_outcome outcome = rows->has_failed ? ROWS_FAILED : read_row(rows, row);
    rows->has_failed = outcome == ROWS_FAILED;
    if (outcome == ROWS_BAD || outcome == ROWS_FAILED)
        rl_error_copy(error, &rows->error);
    return outcome;
}

void rl_rows_never_wait(struct rows *rows)
{
    rows->input.never_wait = true;
}

int rl_rows_descriptor(const struct rows *rows)
{
    return rows->input.descriptor;
}

bool rl_rows_can_rewind(const struct rows *rows)
{
    return rows->input.is_file;
}

relive_status rl_rows_rewind(struct rows *rows, relive_error *error)
{
    relive_status status = rl_input_rewind(&rows->input, error);
    if (status != RELIVE_OK)
        return status;
    rl_csv_free(&rows->csv);
    rows->format = FORMAT_UNKNOWN;
    rows->has_failed = false;
    return RELIVE_OK;
}

char rl_rows_delimiter(const struct rows *rows)
{
    return rows->csv.dialect.delimiter;
}

uint64_t rl_rows_bytes_read(const struct rows *rows)
{
    return rows->input.bytes_read;
}

uint64_t rl_rows_size(const struct rows *rows)
{
    return rows->input.size;
}
