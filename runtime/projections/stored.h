/* Changing a stored projection while no task follows it. Each call waits for its commit. */
#ifndef RELIVE_RUNTIME_PROJECTIONS_STORED_H
#define RELIVE_RUNTIME_PROJECTIONS_STORED_H

#include "recovery/offsets.h"
#include "runtime/projections/plan.h"

/* Sees to it that the store has its offset, and knows which kinds it follows. */
relive_status rl_projection_enrol(relive_journal *journal, const struct plan *plan,
                                  relive_error *error);
relive_status rl_projection_save(relive_journal *journal, const struct offset *offset,
                                 relive_error *error);
/* Without a plan, it will accept the one that it is next enrolled with. */
relive_status rl_projection_reset(relive_journal *journal, const char *name,
                                  const struct plan *plan, uint64_t position, relive_error *error);
relive_status rl_projection_forget(relive_journal *journal, const char *name, relive_error *error);

/* That of the newest turn. Damage is no failure here. */
relive_status rl_store_position(relive_journal *journal, uint64_t *position, relive_error *error);

#endif
