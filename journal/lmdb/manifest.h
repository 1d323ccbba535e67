/* The manifest: which runs make up the index, how far they reach, and the totals at that point. */
#ifndef RELIVE_JOURNAL_LMDB_MANIFEST_H
#define RELIVE_JOURNAL_LMDB_MANIFEST_H

#include "journal/lmdb/run.h"

/* Positions that were damaged before they could be indexed, so they may hold anyone's records.
 * Several are kept as the one span that covers them. Both ends are 0 if there is none. */
struct hole {
    uint64_t first;
    uint64_t last;
};

/* All that a fold of the log gives beside index entries. */
struct coverage {
    uint64_t position;
    struct totals totals;
    struct hole hole;
};

struct manifest {
    struct coverage covered;
    struct run **runs; /* oldest first; their live positions do not overlap */
    size_t count;
};

/* RELIVE_DAMAGED if it is missing, damaged or of another version; the manifest is then empty. */
relive_status rl_manifest_read(struct view *view, struct manifest *manifest, relive_error *error);
/* For one that could not be read: RELIVE_NEWER_FORMAT if that is why, else RELIVE_DAMAGED, which
 * leaves the error as it is. */
relive_status rl_manifest_explain(struct view *view, relive_error *error);
/* The buffer notes it if memory runs out. */
void rl_manifest_put(const struct manifest *manifest, struct buffer *puts);
/* Frees its runs too, and leaves it empty. */
void rl_manifest_free(const struct allocator *allocator, struct manifest *manifest);
/* The index in `runs`, or `count` if it has no such run. */
size_t rl_manifest_find(const struct manifest *manifest, uint64_t id);

/* Without a generation. `shapes` gets a struct run_shape for each run. False if it is none. */
bool rl_manifest_parse_alone(const struct item *item, struct coverage *covered,
                             struct buffer *shapes);

#endif
