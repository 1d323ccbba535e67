/* Running an ask's turn, and its commit, on the thread that asks. */
#ifndef RELIVE_RUNTIME_CORE_HERE_H
#define RELIVE_RUNTIME_CORE_HERE_H

#include "runtime/core/cell.h"

/* As rl_schedule, from a thread of the host that holds no lock. Where the dispatcher allows, it
 * returns only once it has run one turn of the actor, and committed that unless the writer does. */
void rl_run_here(relive_system *system, struct cell *cell);

#endif
