/* A system's projections. */
#ifndef RELIVE_RUNTIME_PROJECTIONS_PROJECTIONS_H
#define RELIVE_RUNTIME_PROJECTIONS_PROJECTIONS_H

#include "base/arena.h"
#include "runtime/durable/service.h"

#include <relive/projection.h>

/* Its `open` stores the offsets of new projections, so no service may trim before its `begin`. */
extern const struct service rl_projections_service;

/* For the metrics: by name, ending in NULL, in the arena. `durables` may be NULL. NULL if memory
 * runs out. */
const relive_projection_info *const *rl_projections_read(const struct durables *durables,
                                                         struct arena *arena);

#endif
