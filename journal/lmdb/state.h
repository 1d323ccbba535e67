/* The state: where LMDB's log ends and how to go on from there. Every transaction writes it, twice
 * over, since nothing can be read without it. */
#ifndef RELIVE_JOURNAL_LMDB_STATE_H
#define RELIVE_JOURNAL_LMDB_STATE_H

#include "journal/lmdb/view.h"

enum {
    STATE_COPIES = 2
};

/* The one item of LMDB's list of tables that is no table. It holds the state's stamp, so that a
 * freed list whose page numbers happen to lead to a later state is not taken for that state's. */
#define STAMP_KEY "stamp"

/* The pass of reclaiming that is under way, or else the last one; see reclaim.h. */
struct pass {
    uint64_t at;
    uint64_t end;        /* 0 between passes */
    uint64_t waste;      /* positions without a retained event, when it began */
    uint64_t deletions;  /* the total then */
    uint64_t events;     /* and those that were retained */
    uint64_t residue;    /* records without events that it has kept */
    uint64_t used_bytes; /* when it ended */
    uint64_t stretches;  /* that all passes have replaced */
    bool has_spared;     /* it has left dead changes to the agenda behind */
};

struct state {
    struct chain chain;
    uint64_t sealed_to; /* the log is sealed ranges up to this position, and blocks after it */
    uint64_t ring_bytes;
    uint64_t ring_offset; /* where the last batch that LMDB took from the ring ended */
    uint64_t snapshots;
    uint64_t next_run;
    uint8_t hash_bits;
    bool clean; /* the owner has closed, and the ring holds nothing of worth */

    uint64_t used_bytes; /* of the data file, without its free pages */
    uint64_t max_bytes;  /* the budget, or 0 */
    uint64_t data_cap;   /* the data file's share of it, or 0 until that is worked out */
    relive_health health;
    struct pass pass;
    struct forgotten forgotten;

    /* Only as parsed: rl_state_put works them out. */
    uint64_t transaction; /* LMDB's number for the one that wrote it */
    uint64_t stamp;       /* a hash of all the rest */
};

relive_status rl_state_read_copy(struct view *view, uint8_t copy, struct state *state,
                                 relive_error *error);
/* The first copy that is intact. */
relive_status rl_state_read(struct view *view, struct state *state, relive_error *error);
/* Writes both copies and the stamp. Returns 0 or LMDB's code. */
int rl_state_put(const struct database *database, MDB_txn *transaction, const struct state *state);

/* False unless the item is an intact copy, of any store. */
bool rl_state_parse(const struct item *item, struct state *state);

#endif
