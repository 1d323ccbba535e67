/* Compresses, stores and prunes snapshots in the background, many to a commit. */
#ifndef RELIVE_SNAPSHOT_SNAPSHOTTER_H
#define RELIVE_SNAPSHOT_SNAPSHOTTER_H

#include "journal/journal.h"

struct snapshotter;

/* A state, saved, on its way to the disk. */
struct snapshot_job;

struct snapshot_request {
    struct slice name;
    uint64_t seq;
    uint32_t state_version;
    uint64_t partial_for; /* see struct snapshot_entry */
    uint32_t keep;
    struct slice state; /* a payload's stored form */
    /* The state's own `latest_time`, which must take in every event that has a time of its own.
     * Without it the snapshotter reads the events again to find out. */
    bool has_latest_time;
    int64_t latest_time;
};

relive_status rl_snapshotter_open(relive_journal *journal, struct snapshotter **snapshotter,
                                  relive_error *error);
/* Stores what was submitted, then frees it. Takes NULL. */
void rl_snapshotter_close(struct snapshotter *snapshotter);

/* False while the jobs that exist hold more than its bound. Snapshots are then put off. */
bool rl_snapshotter_has_room(const struct snapshotter *snapshotter);

/* Copies the request. NULL if memory runs out. The job is then submitted or discarded. */
struct snapshot_job *rl_snapshot_job_create(struct snapshotter *snapshotter,
                                            const struct snapshot_request *request);
void rl_snapshot_job_discard(struct snapshotter *snapshotter, struct snapshot_job *job);

/* Only once the events that it covers are durable. `position` is that of event `seq`, or 0 to have
 * it looked up. Never waits. A job that cannot be stored is a warning in the log. */
void rl_snapshotter_submit(struct snapshotter *snapshotter, struct snapshot_job *job,
                           uint64_t position);

/* Stores what was submitted, on the caller's thread. */
void rl_snapshotter_flush(struct snapshotter *snapshotter);

#endif
