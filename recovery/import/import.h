/* Rows of files become events, each of them once. A tool header.
 *
 * Files are read twice: first all of them are checked, and then they are stored. A pipe has only
 * the second pass. Every callback runs on the caller's thread. */
#ifndef RELIVE_RECOVERY_IMPORT_IMPORT_H
#define RELIVE_RECOVERY_IMPORT_IMPORT_H

#include "base/rows/times.h"

#include <relive/journal.h>

struct import_counts {
    uint64_t imported; /* durable, or in a dry run those that would be */
    uint64_t skipped;  /* stored already */
    uint64_t bad;
    bool has_unnamed_rows; /* some have neither a source nor an id to be known by */
};

struct import_place {
    bool is_checking;
    uint64_t rows;
    uint64_t bytes;
    uint64_t size; /* 0 for a pipe */
};

struct import_hooks {
    /* The import closes what it opens. */
    relive_status (*open_store)(void *context, relive_access access, relive_journal **journal,
                                relive_error *error);
    /* Every few thousand rows, and after each wait. False stops the import. */
    bool (*goes_on)(void *context, const struct import_place *place);
    /* Returns once there is input, or a reason to stop, or after the time; -1 for no limit. */
    void (*await_input)(void *context, int descriptor, int timeout_ms);
    /* For each row that `skips_bad` leaves out. */
    void (*left_out)(void *context, const char *why);
    void *context;
};

struct import_request {
    char *const *paths; /* ends in NULL; "-" is standard input */
    const char *source; /* stands for the name of the one file; or NULL */
    const char *kind;

    /* Fields, or NULL. Without `actor`, the file's name is taken. */
    const char *actor;
    const char *type;
    const char *time;
    const char *id;
    struct time_column times; /* each file starts from a copy */

    bool skips_bad;
    bool is_dry_run;
    struct import_hooks hooks;
};

/* `counts` holds whatever it returns. RELIVE_TIMEOUT if `goes_on` stopped it; the rows that it had
 * read by then are stored. */
RELIVE_TOOL relive_status rl_import(const struct import_request *request,
                                    struct import_counts *counts, relive_error *error);

#endif
