/* Changing a stored projection while no task follows it. Each call waits for its commit. */
#ifndef RELIVE_RUNTIME_PROJECTIONS_STORED_H
#define RELIVE_RUNTIME_PROJECTIONS_STORED_H

#include "journal/tenure.h"
#include "recovery/offsets.h"
#include "runtime/projections/plan.h"

/* Sees to it that the store has its offset, and knows which kinds it follows. */
relive_status rl_projection_enrol(relive_journal *journal, const struct tenure *tenure,
                                  const struct plan *plan, relive_error *error);
/* For a node of a shared store, with or without the projection's shard: sees to it that no trim
 * deletes what the projection will need once it is enrolled. */
relive_status rl_projection_claim(relive_journal *journal, const struct plan *plan,
                                  relive_error *error);
relive_status rl_projection_save(relive_journal *journal, const struct tenure *tenure,
                                 const struct offset *offset, relive_error *error);
/* Without a plan, it will accept the one that it is next enrolled with. These two fail with
 * RELIVE_OWNED on a node that does not hold its shard. */
relive_status rl_projection_reset(relive_journal *journal, const char *name,
                                  const struct plan *plan, uint64_t position, relive_error *error);
relive_status rl_projection_forget(relive_journal *journal, const char *name, relive_error *error);

/* How far an offset at this position has come: up to the next event, or to the newest turn. */
relive_status rl_offset_reach(relive_journal *journal, uint64_t position, uint64_t *reach,
                              relive_error *error);

/* That of the newest turn. Damage is no failure here. */
relive_status rl_store_position(relive_journal *journal, uint64_t *position, relive_error *error);

#endif
