/* Snapshots: an actor's state at a sequence number, compressed and checksummed. Room: snapshot.
 *
 * Durable actors take and load their own. These calls are for tools, and for programs that use the
 * journal alone. All are safe from any thread. */
#ifndef RELIVE_SNAPSHOT_H
#define RELIVE_SNAPSHOT_H

#include <relive/journal.h>

RELIVE_BEGIN_DECLARATIONS

/* A stored snapshot. */
typedef struct relive_snapshot {
    const char *actor;
    uint64_t seq;      /* the last event that it covers */
    uint64_t position; /* every later event of the actor lies after this */
    int64_t time;
    uint64_t bytes; /* as stored */
    uint32_t state_version;
    bool partial;                /* made by code that did not know every field it met */
    const char *damage;          /* NULL, or what is wrong with it */
    const relive_message *state; /* set by relive_snapshot_load alone */
} relive_snapshot;

/* For relive_snapshot_save. */
typedef struct relive_snapshot_options {
    size_t size;
    uint32_t state_version;
    uint32_t keep; /* then prune the actor's snapshots to this many; 0 prunes nothing */
    bool has_time; /* else it is stamped now */
    int64_t time;
} relive_snapshot_options;
#define RELIVE_SNAPSHOT_OPTIONS_INIT .size = sizeof(relive_snapshot_options)

/* Returns once it is on disk. Replaces one at the same number. Event `seq` must have been stored,
 * else RELIVE_NOT_FOUND. A protobuf state's descriptor must outlive the journal. */
RELIVE_API relive_status relive_snapshot_save(relive_journal *journal, const char *actor,
                                              uint64_t seq, const ProtobufCMessage *state,
                                              const relive_snapshot_options *options,
                                              relive_error *error);

/* A snapshot must lie within all the bounds, which are inclusive. Zero means zero here: start from
 * RELIVE_ANY_SNAPSHOT. A NULL pointer matches all. */
typedef struct relive_snapshot_bounds {
    uint64_t from_seq;
    uint64_t to_seq;
    int64_t until;
} relive_snapshot_bounds;
#define RELIVE_ANY_SNAPSHOT      \
    {                            \
        0, UINT64_MAX, INT64_MAX \
    }

/* The newest within the bounds, for relive_snapshot_free; or RELIVE_OK and NULL if there is none.
 * If that one is damaged the call fails: lower `to_seq` to get an older one. */
RELIVE_API relive_status relive_snapshot_load(relive_journal *journal, const char *actor,
                                              const relive_snapshot_bounds *bounds,
                                              relive_snapshot **snapshot, relive_error *error);
/* Frees it, with its state. Takes NULL. */
RELIVE_API void relive_snapshot_free(relive_snapshot *snapshot);

/* Deletes all within the bounds. Nothing checks that replay can do without them: for that, see
 * relive_drop_snapshots. One that a trim under way rests on is neither deleted here nor replaced
 * by relive_snapshot_save: that is RELIVE_CONFLICT. */
RELIVE_API relive_status relive_snapshot_delete(relive_journal *journal, const char *actor,
                                                const relive_snapshot_bounds *bounds,
                                                relive_error *error);

/* Runs on the caller's thread, outside any transaction. Any status but RELIVE_OK ends the listing,
 * which then returns it. */
typedef relive_status relive_snapshot_fn(void *context, const relive_snapshot *snapshot);

/* One actor's snapshots, or with NULL all, sorted by name and number. If it met damage it lists
 * what it could, then says so. */
RELIVE_API relive_status relive_list_snapshots(relive_journal *journal, const char *actor,
                                               relive_snapshot_fn *each, void *context,
                                               relive_error *error);

RELIVE_END_DECLARATIONS
#endif
