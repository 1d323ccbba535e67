/* The snapshots that a store holds: listing them in order, and reading one back, checked. */
#ifndef RELIVE_SNAPSHOT_STORED_H
#define RELIVE_SNAPSHOT_STORED_H

#include "journal/journal.h"

#include <relive/snapshot.h>

/* The owner may prune a snapshot between its listing and its reading. A reader then lists again,
 * but no more often than this: one that is always listed and never there is damage. */
enum {
    SNAPSHOT_MOST_LISTINGS = 32
};

/* Fills the list anew, sorted by name and number; with an empty name, everyone's. With
 * RELIVE_DAMAGED it has what could be read. */
relive_status rl_snapshots_list(relive_journal *journal, struct slice name,
                                struct snapshot_list *list, relive_error *error);

/* How many entries, from `first` on, bear the name of that one. */
size_t rl_snapshots_of_one_actor(const struct snapshot_list *list, size_t first);

/* The entry as users see it. It borrows the name. */
relive_snapshot rl_snapshot_describe(const struct snapshot_entry *entry);

/* Reusable, and it must not move once it was read. */
struct stored_snapshot {
    struct snapshot_entry entry; /* its name is the caller's */
    int64_t latest_time;         /* see struct snapshot_content */
    relive_message state;        /* lent */
    struct buffer content;
    struct buffer decompressed;
    struct arena arena;
};

static inline struct stored_snapshot rl_stored_snapshot(const struct allocator *allocator)
{
    return (struct stored_snapshot){.content = rl_buffer(allocator),
                                    .decompressed = rl_buffer(allocator),
                                    .arena = rl_arena(allocator)};
}

/* RELIVE_NOT_FOUND if it has gone since it was listed; else as rl_snapshot_decode. The error names
 * the snapshot, but not the actor. */
relive_status rl_stored_snapshot_read(relive_journal *journal, const struct snapshot_entry *listed,
                                      struct stored_snapshot *snapshot, relive_error *error);
void rl_stored_snapshot_free(struct stored_snapshot *snapshot);

/* Whether it reads back whole. It fails only if it could not look. */
relive_status rl_snapshot_is_intact(relive_journal *journal, const struct snapshot_entry *listed,
                                    bool *intact, relive_error *error);

/* Whether a failed read is about that one snapshot, and not about the machine. */
static inline bool rl_snapshot_is_unreadable(relive_status status)
{
    return status == RELIVE_DAMAGED || status == RELIVE_INCOMPATIBLE ||
           status == RELIVE_NEWER_FORMAT || status == RELIVE_NOT_FOUND;
}

#endif
