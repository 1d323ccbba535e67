/* Spawning, for actors that the library builds on the core. */
#ifndef RELIVE_RUNTIME_CORE_SPAWN_H
#define RELIVE_RUNTIME_CORE_SPAWN_H

#include "runtime/core/family.h"

/* As relive_spawn and relive_turn_spawn. `birth` may bring `durable`, and a class in place of the
 * props; the rest of it is filled in. */
relive_status rl_spawn(relive_system *system, struct birth birth, const relive_props *props,
                       const relive_spawn_options *options, relive_ref *actor, relive_error *error);
relive_status rl_turn_spawn(relive_turn *turn, struct birth birth, const relive_props *props,
                            const relive_spawn_options *options, relive_ref *child);

/* The steps, for one that makes several actors at once. */

/* Checks the props and options, and fills in all of the birth but its parent. */
relive_status rl_birth_plan(relive_system *system, const relive_props *props,
                            const relive_spawn_options *given, struct birth *birth,
                            relive_error *error);
/* Lets an actor from rl_family_add run. One that is not wanted ends without having started. */
void rl_birth_release(struct courier *courier, struct cell *child, bool is_wanted);

#endif
