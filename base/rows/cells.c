/* Splitting CSV as RFC 4180 has it, with any delimiter and line end. A quote inside a cell that
 * does not start with one is text. */
#include "base/rows/cells.h"

#include "base/rows/names.h"

enum byte_class {
    CLASS_PLAIN,
    CLASS_SPECIAL,
    CLASS_DELIMITER,
    CLASS_LINE_END
};

void rl_dialect_init(struct dialect *dialect, char delimiter, bool is_spaced)
{
    dialect->delimiter = delimiter;
    dialect->is_spaced = is_spaced;
    for (size_t byte = 0; byte < sizeof dialect->classes; byte++) {
        bool is_plain = byte >= 0x20 && byte < 0x7f && byte != '"' && byte != '\\';
        dialect->classes[byte] = is_plain ? CLASS_PLAIN : CLASS_SPECIAL;
    }
    dialect->classes[(uint8_t)delimiter] = CLASS_DELIMITER;
    dialect->classes['\n'] = dialect->classes['\r'] = CLASS_LINE_END;
}

static const uint8_t *skip_plain(const uint8_t *classes, const uint8_t *at)
{
    for (;; at += 4) {
        if (classes[at[0]])
            return at;
        if (classes[at[1]])
            return at + 1;
        if (classes[at[2]])
            return at + 2;
        if (classes[at[3]])
            return at + 3;
    }
}

/* Gives where it ends. */
static const uint8_t *scan_bare(const uint8_t *classes, const uint8_t *start, struct cell *cell)
{
    const uint8_t *at = skip_plain(classes, start);
    cell->is_plain = classes[*at] != CLASS_SPECIAL;
    while (classes[*at] <= CLASS_SPECIAL)
        at++;
    cell->text = rl_slice(start, (size_t)(at - start));
    return at;
}

/* Gives what follows the closing quote and any spaces, or NULL if there is no such quote. */
static const uint8_t *scan_quoted(const uint8_t *classes, const uint8_t *start, const uint8_t *end,
                                  struct cell *cell, bool *has_breaks)
{
    const uint8_t *at = start;
    cell->is_plain = true;
    for (;; at++) {
        at = skip_plain(classes, at);
        if (at == end)
            return NULL;
        if (*at == '"') {
            if (at[1] != '"')
                break;
            cell->has_doubled_quotes = true;
            at++;
        }
        cell->is_plain &= classes[*at] == CLASS_DELIMITER && *at >= ' ';
        *has_breaks |= classes[*at] == CLASS_LINE_END;
    }
    cell->text = rl_slice(start, (size_t)(at - start));
    for (at++; *at == ' ' && classes[' '] == CLASS_PLAIN;)
        at++;
    return at;
}

enum split rl_record_split(struct record *record, const struct dialect *dialect, struct slice text,
                           bool is_last)
{
    const uint8_t *classes = dialect->classes, *end = text.data + text.size;
    record->count = 0;
    record->is_plain = true;
    record->has_breaks = false;
    for (const uint8_t *at = text.data;; at++) {
        record->size = (size_t)(at - text.data);
        if (record->count == ROWS_MAX_COLUMNS)
            return SPLIT_TOO_WIDE;
        if (record->count == record->capacity) {
            struct cell *cells = rl_grow_array(record->allocator, record->cells, &record->capacity,
                                               record->count + 1, sizeof *cells);
            if (!cells)
                return SPLIT_NO_MEMORY;
            record->cells = cells;
        }
        struct cell *cell = &record->cells[record->count];
        cell->has_doubled_quotes = false;
        at += dialect->is_spaced && record->count && *at == ' ';
        at = *at == '"' ? scan_quoted(classes, at + 1, end, cell, &record->has_breaks)
                        : scan_bare(classes, at, cell);
        if (!at)
            return is_last ? SPLIT_OPEN_QUOTE : SPLIT_PARTIAL;
        if (classes[*at] <= CLASS_SPECIAL)
            return SPLIT_TEXT_AFTER_QUOTE;
        if (at == end && !is_last)
            return SPLIT_PARTIAL;
        record->is_plain &= cell->is_plain;
        record->count++;
        if (classes[*at] == CLASS_LINE_END) {
            record->size = (size_t)(at - text.data) + (at != end);
            return SPLIT_WHOLE;
        }
    }
}

size_t rl_record_filled(const struct record *record)
{
    size_t filled = 0;
    for (size_t i = 0; i < record->count; i++)
        filled += rl_trim(record->cells[i].text).size != 0;
    return filled;
}

struct slice rl_cell_value(const struct cell *cell, struct arena *arena)
{
    if (!cell->has_doubled_quotes)
        return cell->text;
    uint8_t *value = rl_arena_allocate(arena, cell->text.size);
    size_t size = 0;
    for (size_t at = 0; value && at < cell->text.size; at += cell->text.data[at] == '"' ? 2 : 1)
        value[size++] = cell->text.data[at];
    return rl_slice(value, size);
}
