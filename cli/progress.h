/* One line on standard error that shows how far a verb has read its rows. Only on a terminal. */
#ifndef RELIVE_CLI_PROGRESS_H
#define RELIVE_CLI_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

/* Starts zeroed. */
struct progress_line {
    int64_t next_ms;
    int width; /* of what is on the screen */
};

/* Draws at most ten times a second. `size` is 0 where the end is not known. */
void progress_show(struct progress_line *line, const char *doing, uint64_t rows, uint64_t bytes,
                   uint64_t size);
/* Call it before anything else is printed. */
void progress_clear(struct progress_line *line);

#endif
