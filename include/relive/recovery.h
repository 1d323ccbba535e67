/* From stored bytes to a correct state, without running any actor. Room: recovery.
 *
 * These calls run the kinds' callbacks on the caller's thread. All work on a journal opened with
 * RELIVE_READ, but relive_drop_snapshots only as a dry run. */
#ifndef RELIVE_RECOVERY_H
#define RELIVE_RECOVERY_H

#include <relive/kind.h>
#include <relive/snapshot.h>

RELIVE_BEGIN_DECLARATIONS

/* The kind that a name such as "account/25" belongs to, in a list that ends in NULL; or NULL. */
RELIVE_API const relive_kind *relive_kind_of(const relive_kind *const *kinds, const char *actor);

/* For relive_replay. */
typedef struct relive_replay_options {
    size_t size;
    bool no_snapshot; /* replay from the first event */
    bool has_seq;     /* stop after event `seq`; one past the highest is RELIVE_NOT_FOUND */
    uint64_t seq;
    bool has_time; /* stop before the first event whose time is later than `time` */
    int64_t time;
} relive_replay_options;
#define RELIVE_REPLAY_OPTIONS_INIT .size = sizeof(relive_replay_options)

/* An actor's state, and how it came about. */
typedef struct relive_replayed {
    uint64_t seq;
    uint64_t events;             /* how many were applied */
    uint64_t snapshot_seq;       /* the snapshot that they were applied to, or 0 */
    const void *state;           /* the kind's message or struct */
    const relive_message *saved; /* the same, encoded; NULL for a struct without `save` */
} relive_replayed;

/* Gives the right state, for relive_replayed_free, or refuses and names what is missing:
 * RELIVE_NOT_FOUND (no such actor), RELIVE_DAMAGED, RELIVE_HISTORY_GONE, RELIVE_INCOMPATIBLE or
 * RELIVE_NEWER_FORMAT. Snapshots that it had to pass over are one warning to the journal's log. */
RELIVE_API relive_status relive_replay(relive_journal *journal, const relive_kind *kind,
                                       const char *actor, const relive_replay_options *options,
                                       relive_replayed **replayed, relive_error *error);
/* Frees it, with the state. Takes NULL. */
RELIVE_API void relive_replayed_free(relive_replayed *replayed);

/* Checks every checksum, sequence number, index entry and snapshot. For the actors of `kinds`, a
 * list that ends in NULL or is NULL, also that each snapshot plus its tail equals full replay.
 * Each problem goes to `each`, which may be NULL; if there was any, it returns RELIVE_DAMAGED, or
 * RELIVE_NEWER_FORMAT if all that is wrong is that a later version of Relive wrote something. */
RELIVE_API relive_status relive_verify(relive_journal *journal, const relive_kind *const *kinds,
                                       relive_problem_fn *each, void *context, relive_error *error);

/* For relive_drop_snapshots. */
typedef struct relive_drop_options {
    size_t size;
    const char *actor;       /* NULL for all */
    uint64_t after_position; /* only snapshots that cover a later position */
    bool dry_run;
    relive_snapshot_fn *dropped; /* optional; told of each one that goes */
    relive_snapshot_fn *kept;    /* optional; told of each one that matches but is needed */
    void *context;
    /* A node of a shared store drops only in the shards that it holds, and refuses an `actor` of
     * any other with RELIVE_OWNED. This gets the count of the snapshots that it did not look at; if
     * it is NULL, the log does. */
    uint64_t *elsewhere;
} relive_drop_options;
#define RELIVE_DROP_OPTIONS_INIT .size = sizeof(relive_drop_options)

/* Deletes the snapshots that replay can do without. One that stands in for deleted or damaged
 * events stays. */
RELIVE_API relive_status relive_drop_snapshots(relive_journal *journal,
                                               const relive_drop_options *options,
                                               relive_error *error);

RELIVE_END_DECLARATIONS
#endif
