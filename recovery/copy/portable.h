/* Exporting a store and restoring one; docs/backups.md has the format. A tool header.
 *
 * `scratch` is a folder where a private, compressed copy of the store may be kept meanwhile. The
 * copy has no name there, so nothing is left of it after a kill. */
#ifndef RELIVE_RECOVERY_COPY_PORTABLE_H
#define RELIVE_RECOVERY_COPY_PORTABLE_H

#include "base/buffer.h"

#include <relive/journal.h>

/* Gets one line, with its newline. Any status but RELIVE_OK ends the export, which returns it. */
typedef relive_status export_line_fn(void *context, struct slice line);

/* With RELIVE_DAMAGED it has given what is healthy, in lines that cannot be restored. */
RELIVE_TOOL relive_status rl_export(relive_journal *journal, const char *scratch,
                                    export_line_fn *each, void *context, relive_error *error);

struct restore {
    relive_journal *backup; /* or NULL, and then an export is read from the descriptor */
    int descriptor;
    const char *name; /* of either, for errors */
    const char *store;
    const char *scratch;
    bool has_position;
    uint64_t position;
};

struct restored {
    uint64_t position;
    uint64_t events;
    uint64_t timers; /* these three are pending */
    uint64_t messages;
    uint64_t effects;
    uint64_t projections;
};

/* Makes a new store, with a new id, as relive_backup does. */
RELIVE_TOOL relive_status rl_restore(const struct restore *restore, struct restored *restored,
                                     relive_error *error);

#endif
