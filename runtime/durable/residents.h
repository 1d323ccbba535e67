/* The actors of each shard that are in a node's memory, and moving them out.
 *
 * An actor is counted before its shard is seen to be open, and a shard is closed before its count
 * is read. So a closed shard that has no residents gets none.
 *
 * One that is to move loses its name at once. A sender that had just looked it up is either served,
 * or finds it closed and looks again; waking then fails with RELIVE_OWNED, as it does for any shard
 * that is not open here. So no message waits in a mailbox that nobody will empty. */
#ifndef RELIVE_RUNTIME_DURABLE_RESIDENTS_H
#define RELIVE_RUNTIME_DURABLE_RESIDENTS_H

#include "runtime/core/family.h"
#include "runtime/durable/durables.h"

/* All of it is only for a store that is shared. */

/* Counts an actor that is about to be made, or fails with RELIVE_OWNED. */
relive_status rl_resident_enter(struct durables *durables, struct slice name, relive_error *error);
/* Once it has its name: if its shard has closed meanwhile, it moves like the others. */
void rl_resident_settle(struct durables *durables, struct slice name);
/* It has ended, or could not be made. */
void rl_resident_leave(struct durables *durables, struct slice name);

/* For closed shards: their actors stop once they have handled their mail. */
void rl_residents_move(struct durables *durables, shard_set shards);
/* After that: they stop without handling any more. */
void rl_residents_evict(struct durables *durables, shard_set shards);
/* Those of the shards that have no actor. */
shard_set rl_residents_vacant(const struct durables *durables, shard_set shards);

#endif
