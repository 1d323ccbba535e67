/* Naming a CSV file's columns, and writing each record as a JSON object. */
#include "base/rows/csv.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/table.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    SUFFIX_BYTES = 32
};

struct column {
    struct json member; /* with its name as the key, so that it is found as JSON's fields are */
    struct slice key;   /* as it is written: ,"name": */
    bool is_unnamed;
    size_t repeats; /* of its name, further right */
};

void rl_csv_init(struct csv *csv, const struct allocator *allocator)
{
    *csv = (struct csv){.record.allocator = allocator,
                        .header = rl_arena(allocator),
                        .values = rl_arena(allocator),
                        .json = rl_buffer(allocator),
                        .canonical = rl_buffer(allocator)};
}

void rl_csv_free(struct csv *csv)
{
    rl_release(csv->record.allocator, csv->record.cells);
    rl_arena_free(&csv->header);
    rl_arena_free(&csv->values);
    rl_buffer_free(&csv->json);
    rl_buffer_free(&csv->canonical);
    rl_csv_init(csv, csv->record.allocator);
}

static enum rows_outcome refuse(const struct csv *csv, uint64_t line, size_t column,
                                relive_error *error)
{
    if (column < csv->width)
        rl_error_prefix(error, RELIVE_INVALID, "line %" PRIu64 ", column %zu (" QUOTED ")", line,
                        column + 1, (const char *)csv->columns[column].member.key.data);
    else
        rl_error_prefix(error, RELIVE_INVALID, "line %" PRIu64 ", column %zu", line, column + 1);
    return ROWS_BAD;
}

/* A stray quote swallows the lines after it, so reading goes on at the first of those. */
static enum rows_outcome refuse_split(struct csv *csv, struct input *input, enum split split,
                                      uint64_t line, relive_error *error)
{
    if (split == SPLIT_NO_MEMORY)
        return rl_rows_outcome(rl_no_memory(error));
    if (split == SPLIT_TOO_WIDE)
        rl_error_set(error, RELIVE_INVALID, "a row has at most %zu cells", ROWS_MAX_COLUMNS);
    else if (split == SPLIT_OPEN_QUOTE)
        rl_error_set(error, RELIVE_INVALID, "its opening quote is never closed");
    else if (split == SPLIT_TEXT_AFTER_QUOTE)
        rl_error_set(error, RELIVE_INVALID,
                     "text follows its closing quote; write a quote inside quotes as \"\"");
    else
        rl_error_set(error, RELIVE_INVALID, "the row is longer than %zu MB; is a quote left open?",
                     ROWS_MAX_ROW_BYTES >> 20);
    rl_input_pass(input, csv->record.size - (split == SPLIT_WHOLE));
    rl_input_skip_line(input);
    return refuse(csv, line, csv->record.count - (split == SPLIT_WHOLE), error);
}

/* Makes the cells UTF-8. `text` is the whole record. */
static enum rows_outcome decode_record(struct csv *csv, struct input *input, struct slice text,
                                       uint64_t line, relive_error *error)
{
    struct record *record = &csv->record;
    struct slice decoded = text;
    relive_status status = rl_input_decode(input, &decoded, error);
    if (status == RELIVE_INVALID) {
        size_t column = 0;
        for (; column + 1 < record->count; column++) {
            struct slice cell = record->cells[column].text;
            if (rl_input_decode(input, &cell, error) != RELIVE_OK)
                break;
        }
        return refuse(csv, line, column, error);
    }
    /* The delimiters and quotes are the same, so this split ends as the first did. */
    if (status == RELIVE_OK && decoded.data != text.data)
        rl_record_split(record, &csv->dialect, decoded, true);
    return rl_rows_outcome(status);
}

/* The next record that is not blank. */
static enum rows_outcome read_record(struct csv *csv, struct input *input, uint64_t *line,
                                     relive_error *error)
{
    struct record *record = &csv->record;
    enum rows_outcome outcome;
    while ((outcome = rl_input_start_row(input, error)) == ROWS_ROW) {
        *line = input->line;
        struct slice text = rl_input_rest(input);
        enum split split = rl_record_split(record, &csv->dialect, text, input->ended);
        if (split == SPLIT_PARTIAL && text.size <= ROWS_MAX_ROW_BYTES) {
            if ((outcome = rl_input_fill(input, error)) != ROWS_ROW)
                break;
            continue;
        }
        if (split != SPLIT_WHOLE || record->size > ROWS_MAX_ROW_BYTES + 1)
            return refuse_split(csv, input, split, *line, error);
        text.size = record->size;
        if (record->has_breaks)
            rl_input_pass(input, text.size);
        else
            rl_input_pass_line(input, text.size);
        if (!record->is_plain &&
            (outcome = decode_record(csv, input, text, *line, error)) != ROWS_ROW)
            break;
        if (rl_trim(record->cells[0].text).size || rl_record_filled(record))
            break;
    }
    return outcome;
}

static struct column *column_named(const struct table *names, struct slice name)
{
    struct table_search search = rl_table_search(names, rl_hash(name, 0));
    struct column *column;
    while ((column = rl_table_match(names, &search)) && !rl_slice_equal(column->member.key, name))
        continue;
    return column;
}

/* The names that stand in the file are taken first, so that a made-up one never displaces them. */
static bool take_names(struct csv *csv, struct table *names)
{
    for (size_t i = 0; i < csv->record.count; i++) {
        struct slice name = rl_cell_value(&csv->record.cells[i], &csv->header);
        if (!name.data)
            return false;
        name = rl_trim(name);
        char *copy = rl_arena_copy_text(&csv->header, name.data, name.size);
        if (!copy)
            return false;
        struct column *column = &csv->columns[i];
        *column =
            (struct column){.member.key = rl_slice(copy, name.size), .is_unnamed = !name.size};
        if (column->is_unnamed)
            continue;
        csv->named_width = i + 1;
        if (!column_named(names, name) && !rl_table_insert(names, rl_hash(name, 0), column))
            return false;
    }
    return true;
}

/* An empty name becomes column_3, and a repeated one name_2. */
static bool make_unique(struct csv *csv, struct table *names, size_t index)
{
    struct column *column = &csv->columns[index];
    struct slice name = column->member.key;
    if (column_named(names, name) == column)
        return true;
    char *text = rl_arena_allocate(&csv->header, name.size + 2 * (size_t)SUFFIX_BYTES);
    if (!text)
        return false;
    rl_put_slice((uint8_t *)text, name);
    name.data = (const uint8_t *)text;
    if (column->is_unnamed)
        name.size = (size_t)snprintf(text, SUFFIX_BYTES, "column_%zu", index + 1);
    size_t stem = name.size;
    for (struct column *first = column_named(names, name); first && column_named(names, name);)
        name.size =
            stem + (size_t)snprintf(text + stem, SUFFIX_BYTES, "_%zu", ++first->repeats + 1);
    column->member.key = name;
    return rl_table_insert(names, rl_hash(name, 0), column);
}

/* A byte of a name as it is hashed, so that Case ID is case_id. */
static uint8_t folded(uint8_t byte)
{
    return byte == ' ' ? '_' : byte >= 'A' && byte <= 'Z' ? byte | 0x20 : byte;
}

static bool write_key(struct csv *csv, struct column *column)
{
    struct buffer *key = &csv->json;
    rl_buffer_clear(key);
    rl_buffer_append_u8(key, ',');
    rl_json_write_string(key, column->member.key);
    rl_buffer_append_u8(key, ':');
    if (key->failed)
        return false;
    for (size_t i = 0; i < key->size; i++)
        csv->folds_keys |= folded(key->data[i]) != key->data[i];
    column->key = rl_slice(rl_arena_copy_text(&csv->header, key->data, key->size), key->size);
    return column->key.data != NULL;
}

static bool name_columns(struct csv *csv)
{
    size_t width = csv->record.count;
    struct table names = rl_table(csv->record.allocator);
    csv->columns = rl_arena_allocate(&csv->header, width * sizeof *csv->columns);
    bool is_done = csv->columns && take_names(csv, &names);
    for (size_t i = 0; is_done && i < width; i++) {
        is_done = make_unique(csv, &names, i) && write_key(csv, &csv->columns[i]);
        csv->columns[i].member.next = i + 1 < width ? &csv->columns[i + 1].member : NULL;
    }
    rl_table_free(&names);
    csv->width = is_done ? width : 0;
    return is_done;
}

static relive_status find_columns(const struct csv *csv, struct wanted *wanted, relive_error *error)
{
    for (size_t i = 0; i < csv->width; i++) {
        struct slice name = csv->columns[i].member.key;
        if (memchr(name.data, '\0', name.size))
            return rl_fail(error, RELIVE_INVALID, "this is not text; save it as CSV in UTF-8");
    }
    struct json header = {.kind = JSON_OBJECT, .first = &csv->columns[0].member};
    for (size_t i = 0; i < wanted->count; i++) {
        const struct json *found;
        relive_status status = rl_field_find(&header, &wanted->fields[i], "column", &found, error);
        if (status != RELIVE_OK)
            return status;
        size_t column = 0;
        while (column < csv->width && &csv->columns[column].member != found)
            column++;
        wanted->fields[i].column = found ? column : SIZE_MAX;
    }
    return RELIVE_OK;
}

static enum rows_outcome read_header(struct csv *csv, struct input *input, struct wanted *wanted,
                                     relive_error *error)
{
    enum rows_outcome outcome = ROWS_ROW;
    if (!csv->dialect.delimiter)
        outcome = rl_layout_find(input, wanted, &csv->record, &csv->dialect, error);
    uint64_t line = 0;
    if (outcome == ROWS_ROW)
        outcome = read_record(csv, input, &line, error);
    if (outcome != ROWS_ROW)
        return outcome == ROWS_BAD ? ROWS_FAILED : outcome;
    if (!name_columns(csv))
        return rl_rows_outcome(rl_no_memory(error));
    if (find_columns(csv, wanted, error) == RELIVE_OK)
        return ROWS_ROW;
    rl_error_prefix(error, RELIVE_INVALID, "the header, on line %" PRIu64, line);
    return ROWS_FAILED;
}

/* Cells that are missing or left over would have to be guessed at, unless they are only padding. */
static enum rows_outcome check_width(struct csv *csv, uint64_t line, relive_error *error)
{
    struct record *record = &csv->record;
    size_t count = record->count;
    while (count > csv->width && !rl_trim(record->cells[count - 1].text).size)
        count--;
    if (count >= csv->named_width && count <= csv->width) {
        record->count = count;
        return ROWS_ROW;
    }
    bool is_short = count < csv->width;
    rl_error_set(error, RELIVE_INVALID, "the row has %zu cell%s and the header %zu; %s", count,
                 count == 1 ? "" : "s", csv->width,
                 is_short ? "add the missing ones, even if they are empty"
                          : "put a cell that holds the delimiter in quotes");
    return refuse(csv, line, is_short ? count : csv->width, error);
}

/* Leaves each cell's value in its text. False if memory runs out. */
static bool write_object(struct csv *csv)
{
    struct buffer *json = &csv->json;
    rl_buffer_clear(json);
    for (size_t i = 0; i < csv->record.count; i++) {
        struct cell *cell = &csv->record.cells[i];
        const struct column *column = &csv->columns[i];
        if (column->is_unnamed && !rl_trim(cell->text).size)
            continue;
        if (cell->is_plain) {
            uint8_t *to = rl_buffer_extend(json, column->key.size + cell->text.size + 2);
            if (!to)
                return false;
            to = rl_put_slice(to, column->key);
            *to++ = '"';
            *rl_put_slice(to, cell->text) = '"';
            continue;
        }
        cell->text = rl_cell_value(cell, &csv->values);
        if (!cell->text.data)
            return false;
        rl_buffer_append(json, column->key.data, column->key.size);
        rl_json_write_string(json, cell->text);
    }
    rl_buffer_append_u8(json, '}');
    if (!json->failed)
        json->data[0] = '{'; /* over the first key's comma */
    return !json->failed;
}

/* What changes a file's line ends changes those in its cells too. Here all of them are \n, and the
 * keys are folded. */
static bool write_canonical(struct csv *csv)
{
    struct slice json = rl_buffer_slice(&csv->json);
    rl_buffer_clear(&csv->canonical);
    uint8_t *to = rl_buffer_reserve(&csv->canonical, json.size);
    if (!to)
        return false;
    for (size_t at = 0, quotes = 0; at < json.size; at++) {
        uint8_t byte = json.data[at];
        quotes += byte == '"';
        bool is_in_key = quotes % 4 == 1; /* every value is a string too */
        *to++ = is_in_key ? folded(byte) : byte;
        if (byte != '\\')
            continue;
        byte = json.data[++at];
        *to++ = byte == 'r' ? 'n' : byte;
        if (byte == 'r' && json.data[at + 1] == '\\' && json.data[at + 2] == 'n')
            at += 2;
    }
    csv->canonical.size = (size_t)(to - csv->canonical.data);
    return true;
}

enum rows_outcome rl_csv_next(struct csv *csv, struct input *input, struct wanted *wanted,
                              struct row *row, relive_error *error)
{
    const struct record *record = &csv->record;
    enum rows_outcome outcome = csv->width ? ROWS_ROW : read_header(csv, input, wanted, error);
    if (outcome == ROWS_ROW)
        outcome = read_record(csv, input, &row->line, error);
    if (outcome == ROWS_ROW && record->count != csv->width)
        outcome = check_width(csv, row->line, error);
    if (outcome != ROWS_ROW)
        return outcome;
    if (!record->is_plain)
        rl_arena_reset(&csv->values);
    bool differs = record->has_breaks || csv->folds_keys;
    if (!write_object(csv) || (differs && !write_canonical(csv)))
        return rl_rows_outcome(rl_no_memory(error));
    row->json = rl_buffer_slice(&csv->json);
    row->canonical = differs ? rl_buffer_slice(&csv->canonical) : row->json;
    for (size_t i = 0; i < wanted->count; i++) {
        size_t column = wanted->fields[i].column;
        struct slice text = column < record->count ? record->cells[column].text : rl_slice_of("");
        bool present = column != SIZE_MAX;
        wanted->values[i] = (struct row_value){present, present ? JSON_STRING : JSON_NULL, text};
    }
    return ROWS_ROW;
}
