/* A stretch: neighbouring pieces of the log, read, sifted by the keeper, and sealed into the one
 * range that is to take their place. Preparing one changes nothing, and holds no mutex. */
#ifndef RELIVE_JOURNAL_LMDB_STRETCH_H
#define RELIVE_JOURNAL_LMDB_STRETCH_H

#include "journal/lmdb/state.h"

struct store;

struct stretch {
    /* Going in. */
    struct pass pass;
    size_t target_bytes; /* of records; only a single piece makes it longer */
    uint64_t room_bytes; /* that the new range may take */

    /* Coming out. It starts after `pass.at`. */
    uint64_t last;
    struct buffer puts;    /* the new range; empty if the stretch is one range, which stays */
    struct entry *entries; /* of the index, sorted, whether the range is new or stays */
    size_t entry_count;
    uint64_t residue;           /* records without events that are kept */
    bool spares_dead;           /* it stays, though it holds changes to the agenda that are dead */
    struct forgotten forgotten; /* if it does not stay */
};

/* Free it whatever this returns. */
relive_status rl_stretch_prepare(struct store *store, const struct keeper *keeper,
                                 struct stretch *stretch, relive_error *error);
void rl_stretch_free(const struct allocator *allocator, struct stretch *stretch);

#endif
