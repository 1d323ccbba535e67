/* Drawing the line of progress, with no control code but a carriage return. */
#include "cli/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum {
    REDRAW_MS = 100
};

void progress_show(struct progress_line *line, const char *doing, uint64_t rows, uint64_t bytes,
                   uint64_t size)
{
    struct timespec clock;
    clock_gettime(CLOCK_MONOTONIC, &clock);
    int64_t now_ms = (int64_t)clock.tv_sec * 1000 + clock.tv_nsec / 1000000;
    if (!rows || now_ms < line->next_ms || !isatty(STDERR_FILENO))
        return;
    line->next_ms = now_ms + REDRAW_MS;
    char share[32] = "";
    if (size)
        snprintf(share, sizeof share, ", %" PRIu64 "%%", bytes < size ? bytes * 100 / size : 100);
    char text[128];
    int width = snprintf(text, sizeof text, "%s: %" PRIu64 " rows%s", doing, rows, share);
    if (width > line->width)
        line->width = width;
    fprintf(stderr, "\r%-*s", line->width, text);
}

void progress_clear(struct progress_line *line)
{
    if (line->width)
        fprintf(stderr, "\r%*s\r", line->width, "");
    line->width = 0;
}
