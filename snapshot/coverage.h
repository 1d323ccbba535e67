/* What a new snapshot covers, in the log's terms: up to which position, and up to which time. */
#ifndef RELIVE_SNAPSHOT_COVERAGE_H
#define RELIVE_SNAPSHOT_COVERAGE_H

#include "journal/journal.h"

struct new_snapshot {
    struct snapshot_entry entry; /* a position of 0 is looked up */
    struct slice state;          /* a payload's stored form */
    /* See struct snapshot_request. Without it, the events since the snapshot before are read. */
    bool has_latest_time;
    int64_t latest_time;
};

struct coverage {
    uint64_t position;   /* every later event of the actor lies after this */
    int64_t latest_time; /* see struct snapshot_content */
};

/* `stored` lists the actor's snapshots. Events that are deleted or damaged are no failure: the
 * bounds are then looser. */
relive_status rl_snapshot_coverage(relive_journal *journal, const struct new_snapshot *snapshot,
                                   relive_head head, const struct snapshot_list *stored,
                                   struct coverage *coverage, relive_error *error);

#endif
