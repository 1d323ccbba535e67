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

#endif
