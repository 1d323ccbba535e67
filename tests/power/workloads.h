/* The workloads: the steps of each, and what it must be seen to have reached. */
#ifndef RELIVE_TESTS_POWER_WORKLOADS_H
#define RELIVE_TESTS_POWER_WORKLOADS_H

#include "common.h"

#define LIVE_FOLDER "live" /* where the steps run */

enum {
    SMALL_RING_BYTES = 64 << 10,
    SMALL_MAP_BYTES = 64 << 10,
    SMALL_RUN_ENTRIES = 48,
    ERASED_ACTOR = 1,
};

enum store_role {
    STORE,
    BACKUP,
    RESTORED,
    PLACES
};

enum action {
    DO_SEND = 1,
    DO_IMPORT,
    DO_APPEND,            /* small.c, as the command cannot make a ring, run or map small */
    DO_APPEND_COMPACTING, /* the same, while another thread compacts */
    DO_BUDGET,
    DO_TRIM,
    DO_ERASE,
    DO_COMPACT,
    DO_RECOVER,
    DO_BACKUP,
    DO_RESTORE,
    DO_EXPORT,
    DO_RESTORE_EXPORT,
    DO_RESTORE_HALF, /* of the export, which is refused and undone */
};

/* One process. Each can be run again after a crash, as a user would. */
struct step_of_work {
    enum action action;
    enum store_role place;  /* the store that it changes or makes */
    enum store_role source; /* of a copy */
    unsigned from, to; /* rounds; a trim goes up to the first actor's number after `to` of them */
    unsigned in_flight;
    bool is_slow;         /* see SLOW_VARIABLE */
    bool has_archive;     /* a trim */
    unsigned kill_within; /* it is killed at one of its first so many syncs... */
    const char *kill_in;  /* ...of a path that ends in this, if it is given; and must be then */
};

/* Each is read from an image or from the record, never from the steps. */
enum sight {
    SAW_NO_STORE,
    SAW_UNACKNOWLEDGED_TURN,
    SAW_RING_TAKEN_OVER,
    SAW_RING_WRAP,
    SAW_MOVE,
    SAW_COMMIT_DURING_MOVE,
    SAW_LARGE_TURN,
    SAW_RUNS,
    SAW_MERGE,
    SAW_MAP_GROWTH,
    SAW_SNAPSHOT_USED,
    SAW_TRIM,
    SAW_ARCHIVE,
    SAW_RECLAIMING,
    SAW_ERASURE,
    SAW_TWO_GENERATIONS,
    SAW_COMPACTED,
    SAW_BACKUP,
    SAW_RESTORED,
    SAW_IMPORT,
    SAW_KILL,
    SIGHTS
};

#define SIGHT(name) (1u << SAW_##name)

extern const char *const sight_names[SIGHTS];

struct workload {
    const char *name;
    size_t event_bytes;
    const struct step_of_work *steps; /* ends in {0} */
    unsigned sights;
    bool has_empty_folder[PLACES]; /* where the store is to be */
    unsigned long_images;          /* at least so many in the long form */
    unsigned long_fates;           /* tried there at each point; fewer leave time for more seeds */
    unsigned short_stride;         /* the short form cuts the power at one point in so many */
};

const struct workload *workload_named(const char *name);
const char *place_name(enum store_role place);

#endif
