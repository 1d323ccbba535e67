/* The disk budget: how `max_bytes` is shared out, and who may use which part of the data file.
 *
 * The bound itself is the size of LMDB's map, which the file cannot outgrow. A transaction that
 * meets it fails, so the lines below it are what keeps the store working:
 *
 *     | turns                    | snapshots, upkeep | deletions | reclaiming | the cap
 *                                 \__________________ the reserve ___________/ */
#ifndef RELIVE_JOURNAL_LMDB_BUDGET_H
#define RELIVE_JOURNAL_LMDB_BUDGET_H

#include "journal/lmdb/open.h"

struct generation;
struct store;

enum {
    ENTRY_BYTES = 16 /* of the index, at most, with its share of the filter */
};

enum claim {
    CLAIM_TURNS,
    CLAIM_UPKEEP, /* snapshots, and turns with neither events nor a command id */
    CLAIM_DELETIONS,
    CLAIM_RECLAIMING,
    CLAIM_COUNT,
};

/* A generation's. The plain fields are set before it is in use. */
struct budget {
    uint64_t max_bytes;          /* 0 if there is none */
    uint64_t lines[CLAIM_COUNT]; /* in bytes of the data file that are in use */
    uint64_t merge_entries;      /* a merge needs a second copy, so none is larger */
    size_t stretch_bytes;        /* of records that are reclaimed at once */
    bool is_too_large;           /* the store was, when it got the budget */

    /* Written with the write mutex. */
    _Atomic uint64_t used_bytes; /* of the data file, with those that are held or scattered */
    atomic_bool is_full;
    uint64_t wanted_bytes; /* by the commit that found it full */
};

/* What records may take of the data file: a block of just over half a page takes a whole one. */
static inline uint64_t rl_budget_on_disk(uint64_t bytes)
{
    return 2 * bytes;
}

struct budget rl_no_budget(void);

/* Refuses a budget that is too small, and chooses the ring for it. */
relive_status rl_budget_check_settings(struct lmdb_settings *settings, relive_error *error);
/* Gives an owner's generation the budget of the settings, else its own. No transaction may be open.
 * The next one stores it. */
relive_status rl_budget_impose(struct generation *generation, relive_error *error);
/* RELIVE_NOT_STORED if a lagging reader has left too little of the reserve to open and close. */
relive_status rl_budget_check_opening(const struct generation *generation, relive_error *error);
/* After a transaction, or to learn that a reader has let go. With the write mutex. */
void rl_budget_measure(struct generation *generation);
/* What the store's files hold, given what the data file does. */
uint64_t rl_budget_used_in_all(uint64_t data_bytes, uint64_t ring_bytes);

/* With the commit mutex or the write mutex. */
bool rl_budget_has_room(const struct generation *generation, enum claim claim, uint64_t bytes);
/* RELIVE_NOT_STORED if there is no room even after reclaiming. The commit mutex may be held, and no
 * other. */
relive_status rl_budget_admit(struct store *store, enum claim claim, uint64_t bytes,
                              relive_error *error);
/* The claim that records have: the weakest of any of them. */
enum claim rl_budget_claim_of(struct slice records);
/* Works out the health, stores it if it has changed, and reports it. With the write mutex. */
void rl_budget_review(struct store *store);
/* Whether a second copy of the store would fit beside it. */
relive_status rl_budget_check_copy(const struct generation *generation, relive_error *error);

#endif
