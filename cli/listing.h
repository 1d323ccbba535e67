/* Results as rows of fields, printed as JSON Lines, as CSV or, for people, aligned.
 *
 * A verb puts one field for each column, in order, and ends the row. A table holds a bounded number
 * of rows back to measure them; its columns only ever widen. One listing is open at a time. */
#ifndef RELIVE_CLI_LISTING_H
#define RELIVE_CLI_LISTING_H

#include "base/buffer.h"
#include "cli/verb.h"

enum {
    LISTING_MAX_COLUMNS = 24
};

struct column {
    const char *key;   /* in JSON and CSV; NULL ends the list */
    const char *title; /* for people; NULL leaves it out */
    bool is_number;    /* it aligns to the right */
};

enum layout {
    LAYOUT_TABLE, /* titles, then a line a row */
    LAYOUT_FACTS, /* a line a field, after its title */
    LAYOUT_JSON,
    LAYOUT_CSV, /* every column, under its key */
};

struct listing {
    enum layout layout;
    const struct column *columns;
    size_t next;        /* the column of the next field */
    struct buffer line; /* the JSON object, or the one cell, that is being made */
    struct buffer held; /* cells that wait to be aligned, or the row of CSV */
    size_t held_whole;  /* how many of their bytes are whole rows */
    size_t widths[LISTING_MAX_COLUMNS];
    uint64_t rows;
    bool has_titles;
};

/* `for_people` is the layout without --json or --csv. The listing must not move until it is closed.
 */
void listing_open(struct listing *listing, const struct invocation *call, enum layout for_people,
                  const struct column *columns);
/* Prints all that is held back. */
void listing_flush(struct listing *listing);
void listing_close(struct listing *listing);

/* With NULL, the key is left out. */
void listing_text(struct listing *listing, const char *text);
void listing_count(struct listing *listing, uint64_t count);
/* People also get it in KB, MB or GB. */
void listing_bytes(struct listing *listing, uint64_t bytes);
/* Appends a size as people read it, such as "1.5 MB". */
void listing_write_size(struct buffer *to, uint64_t bytes);
void listing_time(struct listing *listing, int64_t time);
void listing_bool(struct listing *listing, bool value);
void listing_null(struct listing *listing);
/* Append one JSON value, as base/json.h writes them, to the buffer; then end it. */
struct buffer *listing_begin_value(struct listing *listing);
void listing_end_value(struct listing *listing);

/* RELIVE_OK, or RELIVE_END once nobody takes the output. */
relive_status listing_end_row(struct listing *listing);

#endif
