/* Marks of loss: the records that salvage leaves where it could not bring everything back, and
 * their acceptance. An actor's mark is part of its history. The store's own is a system record
 * without a name. The newest of each counts.
 *
 *     SECTION_LOSS := u8 flags, varint covered_to, (varint first, varint last)*
 */
#ifndef RELIVE_JOURNAL_LOSS_H
#define RELIVE_JOURNAL_LOSS_H

#include "base/array.h"
#include "journal/backend.h"

/* Both ends are inclusive. */
struct interval {
    uint64_t first;
    uint64_t last;
};

/* Appends one that comes after the others, and joins it to a neighbour. */
void rl_intervals_add(struct buffer *intervals, uint64_t first, uint64_t last);
/* The first that reaches past a number, or NULL. */
const struct interval *rl_intervals_after(struct slice intervals, uint64_t number);

enum loss_flag {
    LOSS_HOLDS = 1,        /* the actor refuses; in the store's mark, all that have no record do */
    LOSS_ACCEPTED = 2,     /* with no other flag */
    LOSS_HOLDS_AGENDA = 4, /* in the store's mark: no pending work runs */
};

struct loss {
    uint8_t flags; /* 0 also where there is no mark */
    /* A snapshot had the events up to here, so no replay may skip them. In the store's mark, the
     * last position that may be lost. */
    uint64_t covered_to;
    struct slice holes; /* the numbers that are lost, as stored */
};

/* False if the record is no mark. It borrows the record's bytes. */
bool rl_record_loss(const struct record *record, struct loss *loss);
/* Appends a whole mark. An empty name makes it the store's. */
void rl_loss_write(struct buffer *to, struct slice name, const relive_head *head,
                   const struct loss *loss);
/* The end of the hole that has this number, or 0. */
uint64_t rl_loss_hole_end(const struct loss *loss, uint64_t seq);

/* The newest mark, which points into `scratch`. */
relive_status rl_loss_find(struct backend *backend, struct slice name, struct record_list *scratch,
                           struct loss *loss, relive_error *error);

struct marked_hole {
    uint64_t end; /* 0 if no mark has the number */
    bool is_accepted;
    bool is_covered;
};

/* What the actor's newest mark says of a number. */
relive_status rl_loss_find_hole(struct backend *backend, const struct allocator *allocator,
                                struct slice name, uint64_t seq, struct marked_hole *hole,
                                relive_error *error);
/* RELIVE_DAMAGED if the store's mark has this flag. Only an atomic is read once it has none. */
relive_status rl_loss_check_store(struct backend *backend, const struct allocator *allocator,
                                  enum loss_flag flag, relive_error *error);
/* RELIVE_DAMAGED if positions after this one are lost, and that is not accepted. */
relive_status rl_loss_check_feed(struct backend *backend, const struct allocator *allocator,
                                 uint64_t after, relive_error *error);
/* The last position that the store's mark gives as lost, or 0 once that is accepted. */
uint64_t rl_loss_unaccepted_to(const struct loss *loss);
/* Whether the store has a mark of its own, as after any salvage that lost positions. */
bool rl_loss_was_salvaged(struct backend *backend, const struct allocator *allocator);
/* Says what an actor's mark means, and what to do. */
void rl_loss_explain(const struct loss *loss, relive_error *error);

#endif
