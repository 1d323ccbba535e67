/* Splitting one record of CSV into cells. */
#ifndef RELIVE_BASE_ROWS_CELLS_H
#define RELIVE_BASE_ROWS_CELLS_H

#include "base/rows/rows.h"

struct cell {
    struct slice text; /* without its outer quotes */
    bool is_plain;     /* ASCII that JSON takes as it is */
    bool has_doubled_quotes;
};

struct dialect {
    char delimiter;
    bool is_spaced; /* a space after a delimiter belongs to it */
    uint8_t classes[256];
};

struct record {
    const struct allocator *allocator;
    struct cell *cells;
    size_t capacity;
    size_t count;    /* after a fault, those before the faulty one */
    size_t size;     /* with one byte of its line end; after a fault, up to the faulty cell */
    bool is_plain;   /* all of its cells are */
    bool has_breaks; /* in a cell */
};

enum split {
    SPLIT_WHOLE,
    SPLIT_PARTIAL,
    SPLIT_OPEN_QUOTE,
    SPLIT_TEXT_AFTER_QUOTE,
    SPLIT_TOO_WIDE,
    SPLIT_NO_MEMORY
};

void rl_dialect_init(struct dialect *dialect, char delimiter, bool is_spaced);

/* The record that starts the text. A line feed must follow the text in memory. `is_last` says that
 * no more text will come. */
enum split rl_record_split(struct record *record, const struct dialect *dialect, struct slice text,
                           bool is_last);
/* How many cells hold more than space. */
size_t rl_record_filled(const struct record *record);

/* The cell's value, which is in the arena if quotes had to be halved. NULL data if memory ran out.
 */
struct slice rl_cell_value(const struct cell *cell, struct arena *arena);

#endif
