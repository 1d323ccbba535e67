/* Splits a file into lines, in bounded memory, reading only when it is told to. */
#ifndef RELIVE_CLI_LINES_H
#define RELIVE_CLI_LINES_H

#include "runtime/control/sender.h"

struct lines {
    const char *name; /* for messages */
    int descriptor;
    struct buffer bytes;
    size_t start;     /* of the next line */
    size_t searched;  /* there is no newline between `start` and this */
    uint64_t number;  /* of the last line that was taken or skipped */
    bool discarding;  /* the rest of a line that was too long */
    size_t discarded; /* bytes of that line */
    bool ended;
};

/* NULL and "-" are standard input. */
relive_status lines_open(struct lines *lines, const char *path, relive_error *error);
void lines_close(struct lines *lines);

/* The next line that is not blank, without its byte order mark. False if more must be read first,
 * or the input has ended. A line past MAX_LINE_BYTES is given as soon as that is known. The text
 * is lent until the next lines_read. */
bool lines_next(struct lines *lines, struct line *line);
/* Reads once, so it does not wait if poll says that the descriptor is ready. A failure ends the
 * input, as does a line that seems to have no end, and the part of a line that came before it is
 * dropped. */
relive_status lines_read(struct lines *lines, relive_error *error);
/* Whether more than blanks is there to be had without waiting. It may read. */
bool lines_remain(struct lines *lines);

#endif
