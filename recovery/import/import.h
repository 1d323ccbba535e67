/* Rows of files become events, each of them once. A tool header. */
#ifndef RELIVE_RECOVERY_IMPORT_IMPORT_H
#define RELIVE_RECOVERY_IMPORT_IMPORT_H

#include "recovery/import/intake.h"

#include <relive/journal.h>

struct import_counts {
    uint64_t imported; /* durable, or in a dry run those that would be */
    struct intake_counts rows;
};

struct import_request {
    struct intake_request input;
    const char *kind;

    /* Fields, or NULL. Without `actor`, the file's name is taken. */
    const char *actor;
    const char *type;
    const char *id;

    bool is_dry_run;
    /* The import closes what it opens. */
    relive_status (*open_store)(void *context, relive_access access, relive_journal **journal,
                                relive_error *error);
    void *context;
};

/* It ends as rl_intake does. */
RELIVE_TOOL relive_status rl_import(const struct import_request *request,
                                    struct import_counts *counts, relive_error *error);

#endif
