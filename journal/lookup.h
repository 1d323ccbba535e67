/* Point look-ups in a back end: an actor's numbers and deletions, and stored answers. */
#ifndef RELIVE_JOURNAL_LOOKUP_H
#define RELIVE_JOURNAL_LOOKUP_H

#include "journal/journal.h"

/* Damage is no failure here: it clears `whole`, and the totals are of what could be read. */
relive_status rl_lookup_totals(struct backend *backend, struct totals *totals, bool *whole,
                               relive_error *error);

/* Errors name the actor. */
relive_status rl_lookup_head(struct backend *backend, const struct allocator *allocator,
                             struct slice name, relive_head *head, relive_error *error);

/* False if the record has no answer, or a malformed one. */
bool rl_record_answer(const struct record *record, struct stored_answer *answer);

/* Whether no replay can start from a snapshot with this number. */
static inline bool rl_is_snapshot_obsolete(const relive_head *head, uint64_t seq)
{
    return seq < head->deleted_to || (head->erased && seq == head->deleted_to);
}

/* All zero for an actor that has none. */
struct last_deletion {
    uint64_t deleted_to;
    uint64_t position;
    int64_t recorded;
    bool is_gone;
    bool is_erased;
};

enum {
    DELETION_CACHE_SLOTS = 1024
};

/* For those who walk the log, and ask about the same actors again and again. */
struct deletion_cache {
    struct backend *backend;
    struct record_list scratch;
    uint64_t deletions; /* the total that the slots hold under; UINT64_MAX if damage hides it */
    struct deletion_slot *slots; /* made when they are first needed */
};

static inline struct deletion_cache rl_deletion_cache(struct backend *backend,
                                                      const struct allocator *allocator)
{
    return (struct deletion_cache){.backend = backend, .scratch = rl_record_list(allocator)};
}

/* Takes in the deletions that were made up to now. Until it is called, the cache knows of none. */
relive_status rl_deletion_cache_refresh(struct deletion_cache *cache, relive_error *error);
relive_status rl_deletion_cache_find(struct deletion_cache *cache, struct slice name,
                                     struct last_deletion *last, relive_error *error);
void rl_deletion_cache_free(struct deletion_cache *cache);

#endif
