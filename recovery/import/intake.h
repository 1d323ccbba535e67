/* Takes the rows of files and pipes to a target, each of them once. A tool header.
 *
 * Files are read twice: first all of them are checked, and then they are stored, each from where
 * its progress stands. A pipe has only the second pass. Every callback runs on the caller's thread.
 */
#ifndef RELIVE_RECOVERY_IMPORT_INTAKE_H
#define RELIVE_RECOVERY_IMPORT_INTAKE_H

#include "base/rows/rows.h"
#include "base/rows/times.h"

/* How far a source is stored. All zero for one that is new. */
struct progress {
    uint64_t rows; /* good ones: a row that was left out as bad is neither counted nor hashed */
    uint64_t hash;
    bool has_ids; /* each of them was stored under a command id */
    /* This put opens a commit: a turn for each further row follows, and then a put without this
     * mark. Only a log that was cut short, as by a restore to a position, ends on such a one. */
    bool is_followed;
};

struct intake_counts {
    uint64_t skipped; /* stored already */
    uint64_t bad;
    bool has_unnamed_rows; /* some have neither a source nor an id to be known by */
};

struct intake_place {
    bool is_checking;
    uint64_t rows;
    uint64_t bytes;
    uint64_t size; /* 0 for a pipe */
};

struct intake_hooks {
    /* Every few thousand rows, and after each wait. False stops the intake. */
    bool (*goes_on)(void *context, const struct intake_place *place);
    /* Returns once there is input, or a reason to stop, or after the time; -1 for no limit. */
    void (*await_input)(void *context, int descriptor, int timeout_ms);
    /* For each row that `skips_bad` leaves out. */
    void (*left_out)(void *context, const char *why);
    void *context;
};

struct intake_request {
    char *const *paths;       /* ends in NULL; "-" is standard input */
    const char *source;       /* stands for the name of the one file; or NULL */
    const char *time;         /* a field, or NULL */
    struct time_column times; /* each file starts from a copy */
    bool skips_bad;
    struct intake_hooks hooks;
};

/* A pass over one input. All of it lasts until the pass ends. */
struct intake_pass {
    const char *name;  /* that the store knows the input by, or NULL */
    const char *label; /* in messages */
    struct rows *rows; /* at its start, where `begin` must leave it */
    bool is_storing;
};

/* Where the rows go. In each pass over an input, `begin` comes first, and `recall` before `add`. */
struct intake_target {
    /* Asks a new reader for the fields that `check` takes from the row's values. May be NULL. */
    relive_status (*want)(void *context, struct rows *rows, relive_error *error);
    relive_status (*begin)(void *context, const struct intake_pass *pass, relive_error *error);
    /* Makes the row the one that `add` takes. An error makes it a bad row, and names its line. */
    relive_status (*check)(void *context, const struct row *row, relive_error *error);
    /* How far the input is stored; both start at zero. For `beyond`, see rl_progress_get. */
    relive_status (*recall)(void *context, struct progress *stored, uint64_t *beyond,
                            relive_error *error);
    /* The row takes its input from `before` to `after`. `time` may be NULL. */
    relive_status (*add)(void *context, const int64_t *time, const struct progress *before,
                         const struct progress *after, bool *is_repeat, relive_error *error);
    /* Commits what was added: when a pipe falls silent, and at the end of each input. */
    relive_status (*flush)(void *context, relive_error *error);
    bool has_ids; /* it can tell a repeated row without the progress */
    void *context;
};

/* `counts` holds whatever it returns. RELIVE_TIMEOUT if `goes_on` stopped it; the rows that it had
 * read by then are flushed. */
RELIVE_TOOL relive_status rl_intake(const struct intake_request *request,
                                    const struct intake_target *target,
                                    struct intake_counts *counts, relive_error *error);

/* A file's name without its extension. */
RELIVE_TOOL struct slice rl_intake_stem(const char *name);

#endif
