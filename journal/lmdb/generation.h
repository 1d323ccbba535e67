/* A generation: one ring and one LMDB environment, and all that a process remembers of them.
 *
 * An owner's generation changes only by its own commits. A follower's is brought up to date at the
 * start of each read. */
#ifndef RELIVE_JOURNAL_LMDB_GENERATION_H
#define RELIVE_JOURNAL_LMDB_GENERATION_H

#include "journal/lmdb/agenda.h"
#include "journal/lmdb/budget.h"
#include "journal/lmdb/folder.h"
#include "journal/lmdb/indexer.h"
#include "journal/lmdb/open.h"
#include "journal/lmdb/pages.h"
#include "journal/lmdb/places.h"
#include "journal/lmdb/queue.h"
#include "journal/lmdb/range.h"
#include "journal/lmdb/ring.h"
#include "journal/lmdb/state.h"

/* What all generations of a store share. It outlives them. */
struct site {
    struct host host;
    struct folder folder;
    struct lmdb_settings settings; /* with the defaults filled in */
    /* How far this handle had committed when it last gave a generation up, or 0. It changes with
     * the gate closed. */
    uint64_t acknowledged;
};

struct generation {
    const struct site *site;
    const struct host *host;
    uint64_t number;
    uint8_t store_id[STORE_ID_BYTES];
    uint64_t key_mask;
    bool owner;
    struct budget budget;

    /* For reads. These change with the gate closed, or as their types say. */
    struct database database;
    struct queue queue;
    struct index index;
    struct agenda agenda;
    struct ranges ranges;
    struct places places;
    uint64_t sealed_to;
    _Atomic uint64_t snapshots;

    /* The committer's, or the follower's. */
    struct ring ring;
    struct chain head;
    size_t ring_head;

    /* The holder's of the write mutex, or the follower's. */
    struct state state;
    struct indexer indexer;
    atomic_bool broken; /* a write failed: nothing in memory may be built on */

    /* What following has found. */
    uint64_t seen_transaction;
    struct page_report pages; /* as of opening, if they were walked then */
    bool index_lost;
    bool ring_damaged; /* acknowledged turns may follow `head`, which cannot be read */
    relive_error ring_damage;
};

/* ---- generation.c: opening and closing ---- */

/* The one that CURRENT names, read up to the end of its ring. It changes nothing. */
relive_status rl_generation_open(const struct site *site, const struct current *current, bool owner,
                                 struct generation **generation, relive_error *error);
/* New and empty files, which CURRENT does not name yet. Of `model` it takes the store's id, the
 * ring's size, the bits of index keys, and a budget that is yet to be imposed. */
relive_status rl_generation_create(const struct site *site, uint64_t number,
                                   const struct state *model, struct generation **generation,
                                   relive_error *error);
/* Makes an owner's generation ready for commits: moves in what the ring held, derives the tables
 * that are lost, and commits a new epoch. */
relive_status rl_generation_take_over(struct generation *generation, relive_error *error);
/* Writes nothing. Takes NULL. */
void rl_generation_close(struct generation *generation);

/* ---- follow.c ---- */

/* Learns all that was acknowledged before the call, and leaves the view with a transaction that
 * fits it. No other view may be open. */
relive_status rl_generation_follow(struct view *view, relive_error *error);
/* Looks for proof that the chain in the ring ends at damage, and sets `ring_damaged` if so. */
relive_status rl_generation_check_ring(struct view *view, relive_error *error);

/* ---- advance.c: for the holder of the write mutex. Any failure leaves it broken. ---- */

enum {
    BULK_BYTES = 16 << 20 /* stored at once when a generation is being built */
};

/* More for a transaction to do. Returns 0 or LMDB's code, and may be run again. */
typedef int amend_fn(const void *context, const struct database *database, MDB_txn *transaction,
                     struct state *state);

struct advance {
    enum index_goal goal;
    const struct batch
        *direct; /* follows the queue, and bypasses the ring; by the committer only */
    const struct run_swap *swap; /* in the place of the indexer's slice; or NULL */
    amend_fn *amend;             /* or NULL */
    const void *context;
};

/* One transaction, which also takes the queue's batches and a slice of the indexer's work. */
relive_status rl_generation_advance(struct generation *generation, const struct advance *advance,
                                    relive_error *error);
/* Advances once, and then until the index has reached the goal. */
relive_status rl_generation_settle(struct generation *generation, enum index_goal goal,
                                   relive_error *error);
/* Stores the puts and empties them. `state`, unless NULL, takes the place of the generation's. */
relive_status rl_generation_store(struct generation *generation, struct buffer *puts,
                                  const struct state *state, relive_error *error);

#endif
