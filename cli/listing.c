/* Results as rows of fields, printed as JSON Lines, as CSV or aligned. */
#include "cli/listing.h"

#include "base/json.h"
#include "base/text.h"
#include "base/time_text.h"
#include "cli/crash.h"
#include "cli/output.h"

#include <locale.h>
#include <wchar.h>

enum {
    HELD_BYTES = 1024 * 1024,
    WIDEST_PADDED = 48, /* a wider cell sticks out, so that one long name spoils one row only */
    GAP = 2,
};

/* Comes before a cell's text in `held`. */
struct cell {
    size_t size;
    size_t width;
};

/* In terminal columns. The text is valid UTF-8. */
static size_t display_width(struct slice text)
{
    size_t width = 0;
    while (width < text.size && text.data[width] < 0x80)
        width++;
    if (width == text.size)
        return width;

    /* For this thread and this moment only: the process's locale is the plug-in's too. */
    static locale_t utf8;
    if (!utf8)
        utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    if (!utf8)
        return text.size;
    locale_t previous = uselocale(utf8);
    mbstate_t state = {0};
    for (size_t at = width; at < text.size && width <= WIDEST_PADDED;) {
        wchar_t letter;
        size_t size = mbrtowc(&letter, (const char *)text.data + at, text.size - at, &state);
        if (size == 0 || size > text.size - at)
            break;
        width += wcwidth(letter) < 0 ? 1 : (size_t)wcwidth(letter);
        at += size;
    }
    uselocale(previous);
    return width;
}

static void print_spaces(size_t count)
{
    while (count--)
        output_text(" ");
}

/* `owed` counts the spaces that are due before the next text, so that no line ends in any. */
static void print_cell(const struct listing *listing, size_t index, struct slice text, size_t width,
                       size_t *owed)
{
    size_t padding = width < listing->widths[index] ? listing->widths[index] - width : 0;
    bool is_number = listing->columns[index].is_number;
    *owed += is_number ? padding : 0;
    if (text.size) {
        print_spaces(*owed);
        output_write(text);
        *owed = 0;
    }
    *owed += GAP + (is_number ? 0 : padding);
}

static void print_titles(struct listing *listing)
{
    size_t owed = 0;
    for (size_t i = 0; listing->columns[i].key; i++) {
        const char *title = listing->columns[i].title;
        if (title)
            print_cell(listing, i, rl_slice_of(title), strlen(title), &owed);
    }
    output_text("\n");
    listing->has_titles = true;
}

static void print_fact(const struct listing *listing, size_t index, struct slice text)
{
    size_t widest = 0;
    for (const struct column *column = listing->columns; column->key; column++)
        if (column->title && strlen(column->title) > widest)
            widest = strlen(column->title);
    output_text(listing->columns[index].title);
    print_spaces(widest - strlen(listing->columns[index].title) + GAP);
    output_write(text);
    output_text("\n");
}

/* Allocates nothing, as the crash handler needs. */
static void print_held(struct listing *listing)
{
    size_t end = listing->held_whole;
    listing->held_whole = 0;
    if (end && listing->layout == LAYOUT_TABLE && !listing->has_titles)
        print_titles(listing);
    for (size_t at = 0; at < end;) {
        size_t owed = 0;
        for (size_t i = 0; listing->columns[i].key; i++) {
            if (!listing->columns[i].title)
                continue;
            struct cell cell;
            memcpy(&cell, listing->held.data + at, sizeof cell);
            struct slice text = rl_slice(listing->held.data + at + sizeof cell, cell.size);
            at += sizeof cell + cell.size;
            if (listing->layout == LAYOUT_TABLE)
                print_cell(listing, i, text, cell.width, &owed);
            else if (text.size)
                print_fact(listing, i, text);
        }
        if (listing->layout == LAYOUT_TABLE)
            output_text("\n");
    }
}

static void on_crash(void *context, bool is_damage)
{
    (void)is_damage;
    print_held(context);
}

/* Whether a spreadsheet might run the cell, once it has dropped spaces and folded wide letters. One
 * that begins with the guard gets it too, so that a reader can always take one off. */
static bool needs_guard(struct slice text)
{
    static const char *const starts[] = {"=",      "+",      "-",      "@",      "'",
                                         " ",      "\u00a0", "\u3000", "\ufeff", "\uff1d",
                                         "\uff0b", "\uff0d", "\uff20"};
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (text.size >= strlen(starts[i]) && memcmp(text.data, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}

/* The text holds no control codes, so no line break either. */
static void append_csv_cell(struct buffer *row, struct slice text)
{
    bool is_quoted = false;
    for (size_t i = 0; i < text.size && !is_quoted; i++)
        is_quoted = strchr(",\"; ", text.data[i]) != NULL;
    rl_buffer_append(row, "\"", is_quoted);
    rl_buffer_append(row, "'", needs_guard(text));
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] == '"')
            rl_buffer_append_u8(row, '"');
        rl_buffer_append_u8(row, text.data[i]);
    }
    rl_buffer_append(row, "\"", is_quoted);
}

void listing_open(struct listing *listing, const struct invocation *call, enum layout for_people,
                  const struct column *columns)
{
    *listing = (struct listing){
        .layout = call->flags[FLAG_JSON].given ? LAYOUT_JSON : for_people,
        .columns = columns,
        .line = rl_buffer(rl_system_allocator()),
        .held = rl_buffer(rl_system_allocator()),
    };
    for (size_t i = 0; columns[i].key; i++)
        listing->widths[i] = columns[i].title ? strlen(columns[i].title) : 0;
    crash_set_last_words(on_crash, listing);
    if (call->flags[FLAG_CSV].given) {
        listing->layout = LAYOUT_CSV;
        for (size_t i = 0; columns[i].key; i++) {
            output_text(columns[i].key);
            output_text(columns[i + 1].key ? "," : "\n");
        }
    }
}

void listing_flush(struct listing *listing)
{
    print_held(listing);
    rl_buffer_reset(&listing->held, 2 * (size_t)HELD_BYTES);
    output_flush();
}

void listing_close(struct listing *listing)
{
    listing_flush(listing);
    crash_set_last_words(NULL, NULL);
    rl_buffer_free(&listing->line);
    rl_buffer_free(&listing->held);
}

struct buffer *listing_begin_value(struct listing *listing)
{
    struct buffer *line = &listing->line;
    if (listing->layout == LAYOUT_JSON) {
        rl_buffer_append(line, line->size ? ",\"" : "{\"", 2);
        rl_buffer_append_text(line, listing->columns[listing->next].key);
        rl_buffer_append(line, "\":", 2);
    }
    return line;
}

void listing_end_value(struct listing *listing)
{
    size_t index = listing->next++;
    if (listing->layout == LAYOUT_JSON)
        return;
    struct slice text = listing->line.data ? rl_buffer_slice(&listing->line) : rl_slice_of("");
    if (listing->line.failed) {
        listing->held.failed = true;
    } else if (listing->layout == LAYOUT_CSV) {
        rl_buffer_append(&listing->held, ",", index > 0);
        append_csv_cell(&listing->held, text);
    } else if (listing->columns[index].title) {
        struct cell cell = {text.size, display_width(text)};
        if (cell.width > listing->widths[index] && cell.width <= WIDEST_PADDED)
            listing->widths[index] = cell.width;
        rl_buffer_append(&listing->held, &cell, sizeof cell);
        rl_buffer_append(&listing->held, text.data, text.size);
    }
    rl_buffer_reset(&listing->line, HELD_BYTES);
}

void listing_text(struct listing *listing, const char *text)
{
    if (text && listing->layout == LAYOUT_JSON)
        rl_json_write_string(listing_begin_value(listing), rl_slice_of(text));
    else if (text)
        rl_text_append_printable(listing_begin_value(listing), rl_slice_of(text));
    listing_end_value(listing);
}

void listing_count(struct listing *listing, uint64_t count)
{
    rl_json_write_u64(listing_begin_value(listing), count);
    listing_end_value(listing);
}

void listing_write_size(struct buffer *to, uint64_t bytes)
{
    static const char *const units[] = {"bytes", "KB", "MB", "GB", "TB"};
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= 1000 && unit + 1 < COUNT_OF(units); unit++)
        amount /= 1000;
    rl_buffer_printf(to, "%.*f %s", unit > 0, amount, units[unit]);
}

static bool is_for_people(const struct listing *listing)
{
    return listing->layout == LAYOUT_TABLE || listing->layout == LAYOUT_FACTS;
}

void listing_bytes(struct listing *listing, uint64_t bytes)
{
    struct buffer *to = listing_begin_value(listing);
    rl_json_write_u64(to, bytes);
    if (is_for_people(listing) && bytes >= 1000) {
        rl_buffer_append_text(to, " (");
        listing_write_size(to, bytes);
        rl_buffer_append_text(to, ")");
    }
    listing_end_value(listing);
}

void listing_time(struct listing *listing, int64_t time)
{
    size_t quotes = listing->layout == LAYOUT_JSON;
    struct buffer *to = listing_begin_value(listing);
    rl_buffer_append(to, "\"", quotes);
    rl_time_write(to, time);
    rl_buffer_append(to, "\"", quotes);
    listing_end_value(listing);
}

static void put_word(struct listing *listing, const char *in_json, const char *for_people)
{
    rl_buffer_append_text(listing_begin_value(listing),
                          is_for_people(listing) ? for_people : in_json);
    listing_end_value(listing);
}

void listing_bool(struct listing *listing, bool value)
{
    put_word(listing, value ? "true" : "false", value ? "yes" : "no");
}

void listing_null(struct listing *listing)
{
    put_word(listing, listing->layout == LAYOUT_CSV ? "" : "null", "none");
}

relive_status listing_end_row(struct listing *listing)
{
    listing->next = 0;
    listing->rows++;
    if (listing->layout == LAYOUT_JSON) {
        rl_buffer_append_u8(&listing->line, '}');
        output_line(&listing->line);
    } else if (listing->layout == LAYOUT_CSV) {
        output_line(&listing->held);
    } else if (listing->held.failed) {
        /* This row is spoilt. After those before it, the output fails for want of memory. */
        print_held(listing);
        listing->line.failed = true;
        output_line(&listing->line);
    } else {
        listing->held_whole = listing->held.size;
        if (listing->held.size >= HELD_BYTES)
            listing_flush(listing);
    }
    return output_is_open() ? RELIVE_OK : RELIVE_END;
}
