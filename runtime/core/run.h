/* Running one actor for a while: orders first, then its children's failures, then its mail. */
#ifndef RELIVE_RUNTIME_CORE_RUN_H
#define RELIVE_RUNTIME_CORE_RUN_H

#include "runtime/core/dispatcher.h"

/* True if it has more to do, and the caller is to queue it again. Otherwise the cell is no longer
 * the caller's to touch. */
bool rl_actor_run(struct worker *worker, struct cell *cell);

#endif
