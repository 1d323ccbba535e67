/* The agenda in LMDB: a derived table, which the transaction that moves a batch in brings up to
 * date, and in front of it a fold of the ring that only reads pay for.
 *
 * Invariants:
 * 1. While the table has its head, it is the fold of the log as far as the same transaction has it.
 *    Under a budget a move may take several transactions, and until the last the head says from
 *    where on the table may have only some of the changes.
 * 2. A write that finds the table in doubt takes the head away. Until the table is derived again,
 *    reads fold the whole log.
 * 3. If the log is damaged as well, every read is refused: the damage may hide any remove. */
#ifndef RELIVE_JOURNAL_LMDB_AGENDA_H
#define RELIVE_JOURNAL_LMDB_AGENDA_H

#include "base/table.h"
#include "journal/agenda/tree.h"
#include "journal/lmdb/view.h"

enum agenda_health {
    AGENDA_SOUND,
    AGENDA_BEHIND,  /* in the middle of a move */
    AGENDA_LOST,    /* missing, in doubt, or of another version */
    AGENDA_DROPPED, /* on purpose */
    AGENDA_REFUSED, /* deriving it met damage to the log */
};

enum {
    AGENDA_VERSION = 1
};

struct agenda_head {
    enum agenda_health health;
    uint64_t version;    /* 0 if there is none to read */
    uint64_t damaged_at; /* with AGENDA_REFUSED, a position */
    uint64_t whole_to;   /* with AGENDA_BEHIND, the position that the move began after */
};

static inline bool rl_agenda_has_table(const struct agenda_head *head)
{
    return head->health == AGENDA_SOUND || head->health == AGENDA_BEHIND;
}

struct agenda {
    enum agenda_health health; /* an owner's, for the holder of the write mutex */

    pthread_mutex_t mutex; /* for the rest, which is as the last read left it */
    uint64_t transaction;  /* or 0 */
    struct agenda_head head;
    struct agenda_tree tail; /* the log after `base`, up to `folded_to` */
    uint64_t base;
    uint64_t folded_to;
};

/* ---- agenda_table.c: its items. Those that return an int give 0 or LMDB's code. ---- */

/* Begins the view's transaction if it has none. A head that cannot be read is a lost one. */
relive_status rl_agenda_read_head(struct view *view, struct agenda_head *head, relive_error *error);
/* Last in a transaction that changed the table. Takes the head away if the table is lost. */
int rl_agenda_put_head(MDB_cursor *cursor, const struct agenda_head *head);

/* From the first item of a table that has so many. It leaves `head` alone if that is damaged. */
void rl_agenda_parse_head(const struct item *first, uint64_t items, struct agenda_head *head);

/* Where a cursor stands. */
struct agenda_item {
    struct item item; /* with no key past the last */
    struct rank rank;
    bool is_sure; /* of the rank, and that no item was missed on the way to it */
};

/* The first item from that rank on. */
int rl_agenda_seek(MDB_cursor *cursor, const struct rank *rank, struct agenda_item *found);
int rl_agenda_next(MDB_cursor *cursor, struct agenda_item *found);

static inline bool rl_agenda_is_at(const struct agenda_item *found, const struct rank *rank)
{
    return found->is_sure && found->item.key.size && rl_rank_compare(&found->rank, rank) == 0;
}

/* False if the value is damaged. Of an item by due it gives only the key. */
bool rl_agenda_parse(const struct agenda_item *found, struct agenda_entry *entry);
/* Stores the entry's item of that rank. */
int rl_agenda_put_item(MDB_cursor *cursor, const struct rank *rank,
                       const struct agenda_entry *entry);

#define AGENDA_REMEDY "no event is lost: run `relive recover` to derive it again"

/* ---- agenda_read.c ---- */

void rl_agenda_init(struct agenda *agenda, const struct allocator *allocator);
void rl_agenda_free(struct agenda *agenda);

/* Adds the records with changes that follow `*after` in its piece of the log, in order, and moves
 * `*after` to the end of that piece, or to `end` if there is none. */
relive_status rl_agenda_gather(struct view *view, uint64_t *after, uint64_t end,
                               struct record_list *list, relive_error *error);
/* The same, into a tree, for up to `pieces` of them. */
relive_status rl_agenda_fold(struct view *view, uint64_t *after, uint64_t end, size_t pieces,
                             struct agenda_tree *tree, relive_error *error);

/* ---- agenda_write.c: for the holder of the write mutex ---- */

/* What a stretch of the log comes to: the last change to each key. It borrows the values. */
struct agenda_move {
    struct arena arena;
    struct table changes;
    struct net_change *spare;
    struct net_change **sorted;
    uint64_t after; /* the position */
    size_t done;    /* of the sorted changes */
    size_t share;   /* as many as one transaction has room for */
    /* The first transaction only says that the table is behind, since the owner's reads cannot fold
     * a batch that bypasses the ring until it is published. */
    bool is_announcing;
    bool is_malformed;
    bool lost_table; /* by the last run of its transaction */
};

/* For the queue's batches before `queue_end`, and then `direct` unless it is NULL. Free it whatever
 * this returns. */
relive_status rl_agenda_prepare(struct generation *generation, size_t queue_end,
                                const struct batch *direct, struct agenda_move *move,
                                relive_error *error);
/* Inside the transaction. Returns 0 or LMDB's code, and may be run again. */
int rl_agenda_apply(struct agenda_move *move, const struct database *database,
                    MDB_txn *transaction);
/* After that transaction. True if another must apply more. */
bool rl_agenda_move_on(struct agenda_move *move);
void rl_agenda_move_free(struct agenda_move *move);

/* How much the table may grow by these records, at most. */
size_t rl_agenda_growth(struct slice records);

/* Drops the table and derives it from the log, while nothing is committed or read. */
relive_status rl_agenda_derive(struct generation *generation, relive_error *error);

/* ---- agenda_verify.c ---- */

struct agenda_check {
    struct agenda_tree tree;
    uint64_t folded_to;
    uint64_t first_end; /* of LMDB's log, at the first step */
    bool is_done;
};

/* One step of comparing the table with the log. RELIVE_DAMAGED, and done, if they differ. Damage to
 * the log ends it with no finding. */
relive_status rl_agenda_check(struct view *view, struct agenda_check *check, relive_error *error);

#endif
