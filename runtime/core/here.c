/* Who may run on a thread of the host, and what that thread is kept from meanwhile. */
#include "runtime/core/here.h"

#include "base/quota.h"
#include "runtime/core/core.h"

/* Other dispatchers promise their threads, and other executors decide themselves what runs when.
 * An actor that is not running may have a replay before it, which no timeout could cut short. */
static bool may_run_here(const relive_system *system, const struct cell *cell)
{
    return cell->phase == PHASE_RUNNING && cell->dispatcher == system->pools.all[0].shared &&
           system->host.executor == rl_thread_executor();
}

void rl_run_here(relive_system *system, struct cell *cell)
{
    if (!may_run_here(system, cell)) {
        rl_schedule(NULL, cell);
        return;
    }
    /* A thread that was cancelled in a write would take the writer with it. */
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    rl_thread_forbid_waits();
    if (rl_dispatcher_stand_in(cell) && system->directory) {
        bool is_held = rl_size_signal_hold();
        system->directory->commit_here(system->directory);
        rl_size_signal_drop(is_held);
    }
    rl_thread_allow_waits();
    pthread_setcancelstate(cancel_state, NULL);
}
