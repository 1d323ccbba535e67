/* The steps that backup, export and restore are made of. Each fills a load and seals it, and gives
 * the new store for reading, as rl_load_seal does. */
#ifndef RELIVE_RECOVERY_COPY_COPY_H
#define RELIVE_RECOVERY_COPY_COPY_H

#include "journal/journal.h"
#include "journal/load.h"

/* A store in the making. */
struct copy {
    const struct host *host;
    const char *location; /* with `is_scratch`, the folder to keep it in */
    bool is_scratch;
    struct load *load; /* to be freed, whatever a step returns */
    relive_journal *journal;
};

relive_status rl_copy_begin(struct copy *copy, uint64_t max_bytes, relive_error *error);
/* The same, with the budget of a store. */
relive_status rl_copy_begin_like(struct copy *copy, relive_journal *source, relive_error *error);
/* Reads the snapshot, with `content` as room, and loads it. */
relive_status rl_copy_snapshot(struct copy *copy, relive_journal *source,
                               const struct snapshot_entry *listed, struct buffer *content,
                               relive_error *error);
/* Loads a record from its fields, as if it had been committed at `position`. */
relive_status rl_copy_add(struct copy *copy, const struct record *record, uint64_t position,
                          int64_t recorded, relive_error *error);

typedef relive_status placed_record_fn(void *context, const struct record *record,
                                       const struct record_place *place, relive_error *error);
/* Visits the whole log of a store that does not change. */
relive_status rl_copy_walk(relive_journal *source, placed_record_fn *each, void *context,
                           relive_error *error);

/* cut.c: the source as of one moment, whatever is done to it meanwhile. */
relive_status rl_copy_cut(struct copy *copy, relive_journal *source, relive_error *error);
/* export_read.c */
relive_status rl_copy_export(struct copy *copy, int descriptor, const char *name,
                             relive_error *error);
/* rewind.c: a source that does not change, as it was at the last turn's end up to `position`. */
relive_status rl_copy_rewound(struct copy *copy, relive_journal *source, uint64_t position,
                              relive_error *error);

/* ---- An export's framing ---- */

enum {
    EXPORT_FORMAT = 1
};

#define EXPORT_OPENING "{\"relive_export\":"
/* Ends every line but the first: the hash of what precedes it, seeded with the line before's. */
#define EXPORT_CHECK ",\"check\":\"%016" PRIx64 "\"}"
#define EXPORT_CHECK_BYTES (sizeof ",\"check\":\"\"}" - 1 + 16)

/* What salvage has marked as lost is no fault of a copy. */
relive_status rl_copy_verify(const struct copy *copy, relive_error *error);

#endif
