/* The LMDB back end's handle, and the functions of its table.
 *
 * Invariants:
 * 1. Locks are taken in this order: commit mutex, the reclaimer's, write mutex, fence mutex,
 *    gate, then those inside a generation.
 * 2. Every read holds the gate, briefly, and runs no user's code inside it. Growing the map,
 *    publishing runs, releasing batches and changing generation close it.
 * 3. A batch is acknowledged only once it is synced, in the ring or in LMDB, and its room in the
 *    ring is used again only once LMDB has synced it.
 * 4. After a failed write the generation is broken. It still serves reads, and the next write
 *    throws it away and starts again from the files.
 * 5. A transaction that reclaims is not read before the index that goes with it is published. */
#ifndef RELIVE_JOURNAL_LMDB_STORE_H
#define RELIVE_JOURNAL_LMDB_STORE_H

#include "journal/lmdb/generation.h"
#include "journal/lmdb/reclaim.h"

/* The snapshots that a compaction has yet to copy again. Only names and numbers count. */
struct changed_snapshots {
    struct snapshot_list list;
    bool is_incomplete; /* memory ran out */
};

struct store {
    struct backend backend;
    struct site site;
    bool owning;
    bool unclean;
    uint64_t turns_taken_over;

    pthread_rwlock_t gate;
    struct generation *current; /* what reads use, under the gate; NULL after a failure to open */

    pthread_mutex_t commit_mutex; /* for the end of the log */
    pthread_mutex_t write_mutex;  /* for LMDB's one write transaction */
    atomic_uint waiting;          /* for the write mutex; the mover gives way to them */
    struct generation *owned;     /* the same as `current`, or NULL; changes under both mutexes */

    uint64_t installs;                 /* of generations; changes with `owned` */
    struct changed_snapshots *changed; /* under the write mutex; NULL unless it is compacting */

    /* Reads that find this transaction, or a later one, wait for the mutex; 0 if there is none. */
    uint64_t fence; /* under the gate */
    pthread_mutex_t fence_mutex;
    struct reclaimer reclaimer;

    struct task *mover;
    int64_t move_at; /* the mover's own: when the ring is due whatever it holds, or 0 */
};

static inline struct store *rl_store_of(struct backend *backend)
{
    return CONTAINER_OF(backend, struct store, backend);
}

/* With either mutex: whether `owned` is fit for writing. */
static inline bool rl_store_is_sound(const struct store *store)
{
    return store->owned && !atomic_load(&store->owned->broken);
}

/* ---- open.c ---- */

/* An owner's, with no folder yet. It fills the settings in. */
relive_status rl_store_allocate(const struct host *host, struct lmdb_settings *settings,
                                struct store **store, relive_error *error);
/* Indexes the tail and marks the store as closed. Only reads may follow. */
relive_status rl_store_leave_clean(struct store *store, relive_error *error);

/* ---- store.c ---- */

/* Enters the gate, with a view of all that has been acknowledged. Leave only after success. */
relive_status rl_store_enter(struct store *store, struct view *view, relive_error *error);
void rl_store_leave(struct store *store, struct view *view);

void rl_store_lock_writes(struct store *store);
/* Takes both mutexes and sees to it that `owned` is fit for writing. Unlock only after success. */
relive_status rl_store_lock_all(struct store *store, relive_error *error);
void rl_store_unlock_all(struct store *store);
/* With both mutexes: forgets the generation, and takes over the current one from its files. */
relive_status rl_store_take_up(struct store *store, bool drop_index, relive_error *error);
/* With both mutexes: makes a generation the one in use, and closes the one that was. */
void rl_store_switch(struct store *store, struct generation *generation);

/* ---- mover.c ---- */

/* Whether the ring holds enough to be moved at once. */
bool rl_is_worth_moving(const struct generation *generation);
int64_t rl_store_move(void *context);

/* ---- mend.c ---- */

/* For an owner's generation, before it is taken over. If its pages were found broken, or prove so
 * now that its index is lost, a sound copy becomes the current generation and takes its place. */
relive_status rl_mend_if_broken(struct folder *folder, struct generation **generation,
                                relive_error *error);

/* ---- The table; see journal/backend.h ---- */

/* commit.c */
relive_status rl_store_commit(struct backend *backend, struct commit *commit, relive_error *error);

/* reading.c */
relive_status rl_store_find_last(struct backend *backend, const struct subject *subject,
                                 struct record_list *list, relive_error *error);
relive_status rl_store_read_subject(struct backend *backend, const struct subject *subject,
                                    uint64_t from_seq, struct scan *scan, struct record_list *list,
                                    relive_error *error);
relive_status rl_store_totals(struct backend *backend, struct totals *totals, relive_error *error);

/* load.c */
relive_status rl_store_read_extent(struct backend *backend, struct extent *extent,
                                   relive_error *error);

/* scanning.c */
relive_status rl_store_read_log(struct backend *backend, struct scan *scan,
                                struct record_list *list, relive_error *error);

/* agenda_read.c */
relive_status rl_store_read_agenda(struct backend *backend, struct agenda_span *span,
                                   struct agenda_page *page, relive_error *error);

/* snapshots.c */
/* Byte for byte, so a damaged snapshot stays one that is known to be damaged. It counts the
 * snapshots that begin. False if the item can be no chunk. */
bool rl_snapshot_copy_chunk(const struct item *item, struct buffer *puts, uint64_t *snapshots);
relive_status rl_store_list_snapshots(struct backend *backend, struct slice name,
                                      struct snapshot_list *list, relive_error *error);
relive_status rl_store_read_snapshot(struct backend *backend, struct slice name, uint64_t seq,
                                     struct snapshot_entry *entry, struct buffer *content,
                                     relive_error *error);
relive_status rl_store_change_snapshots(struct backend *backend,
                                        const struct snapshot_change *changes, size_t count,
                                        relive_error *error);
/* One transaction, for the holder of the write mutex or a generation that is being built. */
relive_status rl_generation_change_snapshots(struct generation *generation,
                                             const struct snapshot_change *changes, size_t count,
                                             relive_error *error);

/* verify.c */
relive_status rl_store_verify(struct backend *backend, relive_problem_fn *each, void *context,
                              relive_error *error);

/* rewrite.c */
relive_status rl_store_rebuild(struct backend *backend, relive_error *error);
relive_status rl_store_compact(struct backend *backend, uint64_t range_events, keep_fn *keep,
                               void *context, relive_error *error);
relive_status rl_store_measure_rewrite(struct backend *backend, struct rewrite_room *room,
                                       relive_error *error);
relive_status rl_store_check_may_compact(struct backend *backend, relive_error *error);
/* Adds what `keep` keeps of a record to the list. `kept` gets that, or no bytes. */
relive_status rl_keep_record(keep_fn *keep, void *context, const struct record *record,
                             const struct record_place *place, struct record_list *list,
                             struct record *kept, relive_error *error);

#endif
