/* Rows of CSV, JSON Lines or a JSON array, as people save them, in constant memory. A tool header.
 *
 * The encoding, the format, the delimiter and the header are found from the input itself; see
 * docs/input.md. A reader belongs to one thread at a time. Errors name the line and, where there is
 * one, the column; the caller adds the file's name. */
#ifndef RELIVE_BASE_ROWS_ROWS_H
#define RELIVE_BASE_ROWS_ROWS_H

#include "base/json.h"

#define ROWS_MAX_ROW_BYTES ((size_t)16 << 20) /* as it stands in the input */
#define ROWS_MAX_COLUMNS ((size_t)65536)

struct rows;

/* One field of a row. */
struct row_value {
    bool present;        /* false if the row lacks it; it is then JSON_NULL, with no text */
    enum json_kind kind; /* a CSV cell is JSON_STRING, even if it is empty */
    struct slice text;   /* UTF-8: a string, a number as typed, "true" or "false"; else empty */
};

/* All of it is borrowed until the reader's next call. */
struct row {
    uint64_t line;     /* where it starts, from 1 */
    struct slice json; /* an object, as rl_json_write would make it */
    /* For hashing: the same whatever the encoding, delimiter, quoting, line ends, escapes and space
     * between JSON's tokens, and whether a CSV header has capitals, or spaces for underscores. */
    struct slice canonical;
    const struct row_value *values; /* one for each rl_rows_want, in the order of those calls */
};

enum rows_outcome {
    ROWS_ROW,     /* `row` is filled in */
    ROWS_BAD,     /* the error says why, and only `row->line` is set. Reading can go on */
    ROWS_WAITING, /* only after rl_rows_never_wait: poll rl_rows_descriptor, and call again */
    ROWS_END,
    ROWS_FAILED /* the error has the status and the cause. Reading cannot go on */
};

/* Reads nothing yet. A path of "-" is standard input. */
RELIVE_TOOL relive_status rl_rows_open(const char *path, const struct allocator *allocator,
                                       struct rows **rows, relive_error *error);
/* The same from where the descriptor stands. It stays the caller's. */
RELIVE_TOOL relive_status rl_rows_open_descriptor(int descriptor, const struct allocator *allocator,
                                                  struct rows **rows, relive_error *error);
/* NULL is fine. */
RELIVE_TOOL void rl_rows_close(struct rows *rows);

/* Asks for a field of each row, before the first is read. The name, which is copied, is a column or
 * key, else a dotted path, else either of them but for letter case, spaces and underscores.
 *
 * If it is `required`, a CSV header without it is ROWS_FAILED with RELIVE_INVALID, and a row
 * without it is ROWS_BAD; both suggest a name that is near. An empty cell and a JSON null are
 * present. */
RELIVE_TOOL relive_status rl_rows_want(struct rows *rows, const char *name, bool required,
                                       relive_error *error);

/* From a pipe, a row is given as soon as it is whole. */
RELIVE_TOOL enum rows_outcome rl_rows_next(struct rows *rows, struct row *row, relive_error *error);

/* Makes rl_rows_next give ROWS_WAITING where it would block, so that the caller can commit what it
 * has, and poll for input beside whatever may interrupt it. The descriptor's flags do not change.
 */
RELIVE_TOOL void rl_rows_never_wait(struct rows *rows);
RELIVE_TOOL int rl_rows_descriptor(const struct rows *rows);

/* True for a regular file. */
RELIVE_TOOL bool rl_rows_can_rewind(const struct rows *rows);
/* Back to the first row. If the end had been reached, the next pass stops at the same byte, so it
 * sees no row that was appended meanwhile. */
RELIVE_TOOL relive_status rl_rows_rewind(struct rows *rows, relive_error *error);

/* Known once a row has been read: ',', ';', '\t', '|' or what `sep=` named; 0 for JSON. */
RELIVE_TOOL char rl_rows_delimiter(const struct rows *rows);
/* For progress. The size is 0 unless it is a regular file. */
RELIVE_TOOL uint64_t rl_rows_bytes_read(const struct rows *rows);
RELIVE_TOOL uint64_t rl_rows_size(const struct rows *rows);

#endif
