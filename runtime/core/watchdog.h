/* The watchdog: it names a callback that is stuck, and frees the actor that waits behind it. It
 * looks only while some worker is awake, so an idle system uses no processor. It also trims the
 * spare envelopes. */
#ifndef RELIVE_RUNTIME_CORE_WATCHDOG_H
#define RELIVE_RUNTIME_CORE_WATCHDOG_H

#include "base/executor.h"

#include <relive/system.h>

struct watchdog {
    struct task *task;
    atomic_bool is_armed;
    uint64_t seen_progress;
};

relive_status rl_watchdog_start(relive_system *system, relive_error *error);
void rl_watchdog_stop(struct watchdog *watchdog);

/* By a worker that has work. */
static inline void rl_watchdog_arm(struct watchdog *watchdog)
{
    if (!atomic_load(&watchdog->is_armed) && !atomic_exchange(&watchdog->is_armed, true))
        rl_task_wake(watchdog->task);
}

#endif
