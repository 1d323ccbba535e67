/* A view: one consistent look at a generation. What it lends lasts until it ends.
 *
 * Whoever has a view keeps the generation from changing under it: a reader by holding the gate, the
 * writer by holding the store's write mutex. It begins a transaction only when it needs one. */
#ifndef RELIVE_JOURNAL_LMDB_VIEW_H
#define RELIVE_JOURNAL_LMDB_VIEW_H

#include "journal/lmdb/database.h"

struct view {
    struct generation *generation;
    MDB_txn *transaction;
    MDB_cursor *cursors[TABLE_COUNT];
    struct unpacker *unpacker; /* borrowed for sealed ranges */
    struct buffer joined;      /* for blocks that are stored in segments */
    bool spoiled;              /* LMDB met a bad page, and has given the transaction up */
};

static inline struct view rl_view(struct generation *generation)
{
    return (struct view){.generation = generation};
}

/* Leaves it usable. */
void rl_view_end(struct view *view);

/* The first item at or past the key. */
relive_status rl_view_seek(struct view *view, enum table_id table, struct slice key,
                           struct item *item, relive_error *error);
/* The item with this very key. */
relive_status rl_view_get(struct view *view, enum table_id table, struct slice key,
                          struct item *item, relive_error *error);
/* The item after the one last found in the table. */
relive_status rl_view_next(struct view *view, enum table_id table, struct item *item,
                           relive_error *error);

/* The log is a row of pieces that leaves out no position. */
enum piece_kind {
    PIECE_END,
    PIECE_BLOCK,
    PIECE_RANGE,
    PIECE_DAMAGE,
};

struct piece {
    enum piece_kind kind;
    uint64_t first;
    uint64_t last;
    struct block block; /* the records, or the range's description */
};

/* The piece that holds the position after `after`. Damage is a piece, and no failure. Its block
 * lasts until the view ends or reads another. */
relive_status rl_view_piece(struct view *view, uint64_t after, struct piece *piece,
                            relive_error *error);
/* The first position of the block that ends at `last`, as far as its neighbour tells. */
uint64_t rl_view_block_start(struct view *view, uint64_t last);

/* The one way to say that positions cannot be read. */
void rl_explain_damage(uint64_t first, uint64_t last, relive_error *error);
#define rl_fail_damaged(first, last, error) \
    (rl_explain_damage(first, last, error), rl_status(RELIVE_DAMAGED))

#endif
