/* Batches: one turn for each message, linked by `next_item`, that stand or fall together. */
#ifndef RELIVE_RUNTIME_CORE_BULK_H
#define RELIVE_RUNTIME_CORE_BULK_H

#include "runtime/core/turn.h"

#include <relive/overload.h>

/* A worker's turns beyond its own, made when a batch first needs them. */
struct bulk_room {
    relive_turn **turns;
    relive_item *items;
    size_t count; /* of turns; there is one more item */
    size_t turn_capacity;
    size_t item_capacity;
};

/* The turn for message `index` of a batch, from 1; NULL if memory runs out. */
relive_turn *rl_bulk_turn(struct bulk_room *room, const relive_turn *first, size_t index);
/* After its end: frees what it grew for a large message, since a worker keeps thousands. */
void rl_bulk_shed(relive_turn *turn);
void rl_bulk_room_free(struct bulk_room *room, const struct allocator *allocator);

/* The items for a bulk handler: those turns that have no verdict and are no duplicates. */
size_t rl_bulk_items(relive_turn *first, relive_item *alone, const relive_item **items);
/* Settles the verdicts, given what the handler returned. */
void rl_bulk_conclude(relive_turn *first, relive_status returned);
/* The turn whose failure came first, or NULL. */
relive_turn *rl_bulk_culprit(relive_turn *first);
/* Gives every item the verdict of this one. */
void rl_bulk_share_verdict(relive_turn *first, const relive_turn *culprit);

#endif
