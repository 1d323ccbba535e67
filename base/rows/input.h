/* A window on a file or a pipe, which knows its line and its encoding. */
#ifndef RELIVE_BASE_ROWS_INPUT_H
#define RELIVE_BASE_ROWS_INPUT_H

#include "base/rows/rows.h"

#include <iconv.h>

enum encoding {
    ENCODING_UNREAD,
    ENCODING_ASCII, /* so far; the first row with a higher byte settles it */
    ENCODING_UTF8,
    ENCODING_UTF16, /* which is UTF-8 by the time that it is in the window */
    ENCODING_WINDOWS
};

struct input {
    int descriptor;
    bool is_file;
    bool never_wait;
    uint64_t start; /* where the descriptor stood at first */
    uint64_t size;
    uint64_t limit; /* of `bytes_read` */
    uint64_t bytes_read;
    bool ended; /* nothing follows the window */

    struct buffer window; /* a line feed, which is not counted, follows it to stop every scan */
    size_t at;
    uint64_t line;
    bool after_return; /* so a line feed at `at` starts no new line */
    bool skipping_line;

    enum encoding encoding;
    bool has_converter;
    iconv_t converter;
    struct buffer spare; /* UTF-16 that is not converted yet, or a row that was Windows-1252 */
};

/* Reads at least one byte more, or finds the end: ROWS_ROW. Else ROWS_FAILED, or ROWS_WAITING if it
 * would block and may not. The window may move. */
enum rows_outcome rl_input_fill(struct input *input, relive_error *error);
/* Whether a fill would not block. */
bool rl_input_is_ready(const struct input *input);
relive_status rl_input_rewind(struct input *input, relive_error *error);
void rl_input_free(struct input *input);

static inline struct slice rl_input_rest(const struct input *input)
{
    return rl_slice(input->window.data + input->at, input->window.size - input->at);
}

static inline bool rl_is_line_end(uint8_t byte)
{
    return byte == '\n' || byte == '\r';
}

/* Passes over bytes, and counts their lines. */
void rl_input_pass(struct input *input, size_t size);
/* The same, for bytes whose only line end is the last of them, if it is one. */
static inline void rl_input_pass_line(struct input *input, size_t size)
{
    input->at += size;
    input->line++;
    input->after_return = input->window.data[input->at - 1] == '\r';
}
/* Passes over the rest of the line, also what has not come yet. */
void rl_input_skip_line(struct input *input);
/* Makes the window start at what may be a row: ROWS_ROW, or ROWS_END, or what a fill gave. */
enum rows_outcome rl_input_start_row(struct input *input, relive_error *error);

/* Points `text` at its UTF-8, which lasts until the next call. RELIVE_INVALID if it has none; the
 * error then names the character's place. */
relive_status rl_input_decode(struct input *input, struct slice *text, relive_error *error);

/* RELIVE_INVALID spoils one row, and any other failure all that follow. */
static inline enum rows_outcome rl_rows_outcome(relive_status status)
{
    return status == RELIVE_OK ? ROWS_ROW : status == RELIVE_INVALID ? ROWS_BAD : ROWS_FAILED;
}

#endif
