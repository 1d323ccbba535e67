/* A chunk of a snapshot, for those who come upon one outside its table. */
#ifndef RELIVE_JOURNAL_LMDB_SNAPSHOTS_H
#define RELIVE_JOURNAL_LMDB_SNAPSHOTS_H

#include "journal/backend.h"

/* It borrows the bytes, so no NUL follows the name. */
struct snapshot_chunk {
    struct snapshot_entry entry;
    uint64_t content_hash; /* of the whole snapshot */
    uint32_t number;
    struct slice content;
};

/* Whether the bytes start with an intact chunk. Its key and size follow from what it says. */
bool rl_snapshot_chunk_find(struct slice bytes, struct snapshot_chunk *chunk);

#endif
