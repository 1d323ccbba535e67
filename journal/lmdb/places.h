/* Where blocks of the log lie in LMDB's map, so that a history needs no search for each of them.
 *
 * A block that has a page to itself stays on it until it is reclaimed, which `sealed_to` tells.
 * Only the place is remembered: the bytes are checked at every read. */
#ifndef RELIVE_JOURNAL_LMDB_PLACES_H
#define RELIVE_JOURNAL_LMDB_PLACES_H

#include "journal/lmdb/memtable.h"
#include "journal/lmdb/view.h"

struct places {
    pthread_mutex_t mutex;
    const struct allocator *allocator;
    struct block_place *slots; /* NULL until a log of some length is read */
    unsigned bits;             /* of a slot's number */
    uint64_t remaps;           /* the database's, when the slots were emptied */
};

void rl_places_init(struct places *places, const struct allocator *allocator);
void rl_places_free(struct places *places);

/* For a view inside the gate. Gives the unchecked bytes of each entry's block, or none where they
 * are not at hand. False if a bad page on the way has spoiled the view, for all the entries. */
bool rl_places_find(struct view *view, const struct entry *entries, size_t count,
                    struct slice *blocks);

#endif
