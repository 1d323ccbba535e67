/* Visiting every record of the log, or of one subject, outside any transaction. */
#ifndef RELIVE_JOURNAL_WALK_H
#define RELIVE_JOURNAL_WALK_H

#include "journal/backend.h"

/* Any status but RELIVE_OK from either function ends the walk, which then returns it. */
struct walk {
    const struct subject *subject; /* NULL for the whole log */
    uint64_t after;                /* a position */
    relive_status (*record)(void *context, const struct record *record, uint64_t position,
                            relive_error *error);
    /* Called in the place of positions that cannot be read. If NULL, damage ends the walk. */
    relive_status (*damage)(void *context, const struct scan *scan, const char *cause,
                            relive_error *error);
    void *context;
};

relive_status rl_walk(struct backend *backend, const struct allocator *allocator,
                      const struct walk *walk, relive_error *error);

#endif
