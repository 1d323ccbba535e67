/* The watchdog's step. */
#include "runtime/core/watchdog.h"

#include "runtime/core/core.h"

#define TICK_NS (2 * NANOSECONDS_PER_MS)

static void report(relive_system *system, relive_ref actor, int64_t stuck_ns)
{
    struct cell *cell = rl_cell_lock(&system->cells, actor);
    if (!cell)
        return;
    char path[512] = "";
    if (!cell->closed)
        rl_cell_write_path(cell, path, sizeof path);
    rl_unlock(&cell->lock);
    if (path[0])
        rl_log(&system->host, RELIVE_LOG_WARNING, RELIVE_TIMEOUT, path,
               "%s is stuck: one of its callbacks has held a worker for %lld ms", path,
               (long long)(stuck_ns / NANOSECONDS_PER_MS));
}

static void inspect(relive_system *system, struct worker *worker, int64_t now)
{
    relive_ref actor = {atomic_load(&worker->running)};
    uint64_t progress = atomic_load(&worker->progress);
    if (progress != worker->seen_progress || !actor.id) {
        worker->seen_progress = progress;
        worker->seen_at_ns = now;
        worker->is_reported = false;
        return;
    }
    rl_worker_share_next(worker);
    int64_t stuck_ns = now - worker->seen_at_ns;
    if (!worker->is_reported && stuck_ns >= system->options.stuck_ms * NANOSECONDS_PER_MS) {
        worker->is_reported = true;
        report(system, actor, stuck_ns);
    }
}

static int64_t look(void *context)
{
    relive_system *system = context;
    struct watchdog *watchdog = &system->watchdog;
    int64_t now = rl_monotonic_ns(&system->host);
    for (struct dispatcher *each = atomic_load(&system->pools.newest); each; each = each->older)
        for (size_t i = 0; i < each->worker_count; i++)
            inspect(system, &each->workers[i], now);

    int64_t trim_at = rl_depot_trim(&system->depot, now);
    uint64_t progress = rl_pools_progress(system);
    if (progress == watchdog->seen_progress) {
        /* Disarmed first: a worker that wakes after the look below then arms it again. */
        atomic_store(&watchdog->is_armed, false);
        if (rl_pools_are_idle(system))
            return trim_at;
        atomic_store(&watchdog->is_armed, true);
    }
    watchdog->seen_progress = progress;
    return now + TICK_NS;
}

relive_status rl_watchdog_start(relive_system *system, relive_error *error)
{
    return rl_task_start(&system->host, "relive-watchdog", look, system, &system->watchdog.task,
                         error);
}

void rl_watchdog_stop(struct watchdog *watchdog)
{
    rl_task_stop(watchdog->task);
}
