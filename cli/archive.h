/* A trim's archive: a file of JSON Lines that is only ever added to. */
#ifndef RELIVE_CLI_ARCHIVE_H
#define RELIVE_CLI_ARCHIVE_H

#include "base/bytes.h"

#include <relive/status.h>
#include <stdio.h>

/* Start with `path` set and the rest zero. The file is opened, or made, when it is first used. */
struct archive {
    const char *path;
    FILE *file;
};

relive_status archive_add(struct archive *archive, struct slice line, relive_error *error);
/* The file and its folder. */
relive_status archive_sync(struct archive *archive, relive_error *error);
/* What was not synced may be lost. */
void archive_close(struct archive *archive);

#endif
