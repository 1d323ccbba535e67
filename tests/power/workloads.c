/* The table of workloads. */
#include "workloads.h"

const char *const sight_names[SIGHTS] = {
    [SAW_NO_STORE] = "a store not yet made",
    [SAW_UNACKNOWLEDGED_TURN] = "a turn stored but not acknowledged",
    [SAW_RING_TAKEN_OVER] = "turns taken over from the ring",
    [SAW_RING_WRAP] = "the ring's wrap",
    [SAW_MOVE] = "a move into LMDB",
    [SAW_COMMIT_DURING_MOVE] = "a commit during a sync of LMDB",
    [SAW_LARGE_TURN] = "a turn too large for the ring",
    [SAW_RUNS] = "several index runs",
    [SAW_MERGE] = "a merge of runs",
    [SAW_MAP_GROWTH] = "map growth",
    [SAW_SNAPSHOT_USED] = "replay from a snapshot",
    [SAW_TRIM] = "trimmed events",
    [SAW_ARCHIVE] = "archived events",
    [SAW_RECLAIMING] = "reclaiming",
    [SAW_ERASURE] = "an erasure",
    [SAW_TWO_GENERATIONS] = "two generations at once",
    [SAW_COMPACTED] = "a compacted store",
    [SAW_BACKUP] = "a backup",
    [SAW_RESTORED] = "a restored store",
    [SAW_IMPORT] = "imported rows",
    [SAW_KILL] = "a kill",
};

#define SEND(first, end, at_once) \
    .action = DO_SEND, .from = (first), .to = (end), .in_flight = (at_once)
/* A store keeps the ring that it was made with, and a copy takes its ring from the budget. */
#define MAKE_SMALL_STORE .action = DO_APPEND

static const struct step_of_work creation_steps[] = {
    {SEND(0, 2, 1)},
    {SEND(2, 3, 4)},
    {0},
};

static const struct step_of_work import_steps[] = {
    {MAKE_SMALL_STORE},     {DO_IMPORT, .to = 10}, {DO_IMPORT, .to = 40},
    {.action = DO_RECOVER}, {DO_IMPORT, .to = 60}, {0},
};

static const struct step_of_work commits_steps[] = {
    {MAKE_SMALL_STORE},
    {SEND(0, 12, 1), .is_slow = true},
    {SEND(12, 18, 6)},
    {0},
};

static const struct step_of_work index_steps[] = {
    {DO_APPEND, .to = 22, .is_slow = true},
    {0},
};

static const struct step_of_work retention_steps[] = {
    {MAKE_SMALL_STORE},
    {SEND(0, 10, 16)},
    {DO_TRIM, .to = 4, .has_archive = true},
    {.action = DO_ERASE},
    {SEND(10, 12, 4)},
    {.action = DO_COMPACT},
    {SEND(12, 13, 4)},
    {0},
};

static const struct step_of_work compaction_steps[] = {
    {DO_APPEND_COMPACTING, .to = 12, .is_slow = true},
    {0},
};

static const struct step_of_work reclaiming_steps[] = {
    {SEND(0, 1, 4)},    {.action = DO_BUDGET}, {SEND(1, 14, 16)},  {DO_TRIM, .to = 14},
    {SEND(14, 30, 16)}, {DO_TRIM, .to = 30},   {SEND(30, 40, 16)}, {0},
};

static const struct step_of_work copies_steps[] = {
    {MAKE_SMALL_STORE},
    {.action = DO_BUDGET},
    {SEND(0, 7, 32)},
    {DO_TRIM, .to = 2},
    {DO_BACKUP, .place = BACKUP},
    {DO_RESTORE, .place = RESTORED, .source = BACKUP},
    {SEND(7, 8, 4), .place = RESTORED},
    {0},
};

static const struct step_of_work export_steps[] = {
    {MAKE_SMALL_STORE},
    {.action = DO_BUDGET},
    {SEND(0, 6, 32)},
    {.action = DO_EXPORT},
    {DO_RESTORE_HALF, .place = RESTORED},
    {DO_RESTORE_EXPORT, .place = RESTORED},
    {SEND(6, 7, 4), .place = RESTORED},
    {0},
};

/* A kill leaves unsynced changes for the next owner to build on, and the power to take. */
static const struct step_of_work kills_steps[] = {
    {MAKE_SMALL_STORE, .kill_within = 16},
    {MAKE_SMALL_STORE},
    {SEND(0, 3, 2), .kill_within = 8},
    {SEND(0, 3, 2)},
    {DO_COMPACT, .kill_within = 20},
    {SEND(3, 4, 2)},
    {DO_ERASE, .kill_within = 22},
    {.action = DO_ERASE},
    {SEND(4, 5, 4)},
    {0},
};

/* The same, where a store or a ring looks finished and lacks only its last sync. */
static const struct step_of_work heirs_steps[] = {
    {SEND(0, 1, 4), .kill_within = 1, .kill_in = "/" LIVE_FOLDER},
    {SEND(0, 1, 4)},
    {DO_BUDGET, .kill_within = 1, .kill_in = "/ring"},
    {.action = DO_BUDGET},
    {DO_BACKUP, .place = BACKUP, .kill_within = 1, .kill_in = "/" LIVE_FOLDER},
    {SEND(1, 2, 4), .place = BACKUP},
    {0},
};

static const struct workload workloads[] = {
    {"creation", 200, creation_steps, SIGHT(NO_STORE) | SIGHT(RING_TAKEN_OVER), .long_images = 600,
     .long_fates = 4, .short_stride = 1},
    {"import", 300, import_steps, SIGHT(NO_STORE) | SIGHT(IMPORT), .has_empty_folder[STORE] = true,
     .long_images = 1200, .long_fates = 4, .short_stride = 1},
    {"commits", 2200, commits_steps,
     SIGHT(UNACKNOWLEDGED_TURN) | SIGHT(RING_TAKEN_OVER) | SIGHT(RING_WRAP) | SIGHT(MOVE) |
         SIGHT(COMMIT_DURING_MOVE) | SIGHT(LARGE_TURN) | SIGHT(SNAPSHOT_USED),
     .long_images = 3000, .long_fates = 4, .short_stride = 1},
    {"index", 900, index_steps,
     SIGHT(RUNS) | SIGHT(MERGE) | SIGHT(MAP_GROWTH) | SIGHT(RING_WRAP) | SIGHT(SNAPSHOT_USED),
     .long_images = 2000, .long_fates = 4, .short_stride = 1},
    {"retention", 300, retention_steps,
     SIGHT(TRIM) | SIGHT(ARCHIVE) | SIGHT(ERASURE) | SIGHT(TWO_GENERATIONS) | SIGHT(COMPACTED),
     .long_images = 2400, .long_fates = 4, .short_stride = 1},
    {"compaction", 300, compaction_steps, SIGHT(TWO_GENERATIONS) | SIGHT(COMPACTED),
     .long_images = 1800, .long_fates = 4, .short_stride = 2},
    {"reclaiming", 4000, reclaiming_steps, SIGHT(TRIM) | SIGHT(RECLAIMING), .long_images = 1500,
     .long_fates = 2, .short_stride = 3},
    {"copies", 300, copies_steps, SIGHT(BACKUP) | SIGHT(RESTORED), .long_images = 1200,
     .long_fates = 4, .short_stride = 2},
    {"export", 300, export_steps, SIGHT(RESTORED), .has_empty_folder[RESTORED] = true,
     .long_images = 1000, .long_fates = 4, .short_stride = 1},
    {"kills", 300, kills_steps, SIGHT(KILL) | SIGHT(ERASURE), .long_images = 5000, .long_fates = 1,
     .short_stride = 2},
    {"heirs", 300, heirs_steps, SIGHT(KILL) | SIGHT(BACKUP), .long_images = 800, .long_fates = 4,
     .short_stride = 1},
};

const struct workload *workload_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(workloads); i++)
        if (strcmp(workloads[i].name, name) == 0)
            return &workloads[i];
    give_up("there is no workload called %s", name);
}

const char *place_name(enum store_role place)
{
    return (const char *const[PLACES]){"store", "backup", "restored"}[place];
}
