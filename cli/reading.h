/* What the verbs that read rows share: their flags, the progress line, and waiting for a pipe. */
#ifndef RELIVE_CLI_READING_H
#define RELIVE_CLI_READING_H

#include "cli/progress.h"
#include "cli/verb.h"
#include "recovery/import/intake.h"

/* It stays where it is while it is open. */
struct reading {
    struct intake_request request;
    const char *doing; /* on the progress line; NULL for no line while rows are stored */
    struct progress_line progress;
    struct time_zone *zone;
};

/* Fills the request from the flags, and listens for a stop. False after it has reported why not. */
bool reading_open(struct reading *reading, const struct invocation *call, char *const *paths,
                  const char *doing);
/* After any reading_open. */
void reading_close(struct reading *reading);

#endif
