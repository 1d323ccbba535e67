/* Running a kind's upcasters, and checking their table. */
#ifndef RELIVE_RECOVERY_UPCAST_H
#define RELIVE_RECOVERY_UPCAST_H

#include "recovery/state.h"

#include <relive/upcast.h>

/* As rl_state_apply, for a stored event: it applies what the upcasters make of it. */
relive_status rl_upcast_apply(const struct model *model, struct state *state,
                              const relive_message *stored, relive_error *error);

/* RELIVE_INVALID names the row that makes no sense. Adds the rows to the fingerprint. */
relive_status rl_upcasters_check(struct model *model, relive_error *error);

#endif
