/* The ready queue, and the workers' step. */
#include "runtime/core/dispatcher.h"

#include "base/error.h"
#include "runtime/core/core.h"
#include "runtime/core/run.h"

/* After so many actors a worker goes back to the queue, so that two which keep waking each other
 * starve nobody. */
enum {
    ACTORS_PER_STEP = 32
};

/* Whom to wake for the work in the queue, if anyone. */
static struct worker *rouse_locked(struct dispatcher *dispatcher)
{
    struct worker *worker = dispatcher->first_asleep;
    if (!worker || dispatcher->waking_count || !dispatcher->first_ready)
        return NULL;
    dispatcher->first_asleep = worker->next_asleep;
    dispatcher->asleep_count--;
    dispatcher->waking_count++;
    worker->is_asleep = false;
    worker->is_waking = true;
    return worker;
}

static void push_locked(struct dispatcher *dispatcher, struct cell *cell)
{
    cell->next_ready = NULL;
    if (dispatcher->first_ready)
        dispatcher->last_ready->next_ready = cell;
    else
        dispatcher->first_ready = cell;
    dispatcher->last_ready = cell;
}

static void unlock_and_rouse(struct dispatcher *dispatcher)
{
    struct worker *roused = rouse_locked(dispatcher);
    rl_unlock(&dispatcher->lock);
    if (roused)
        rl_task_wake(roused->task);
}

static void share(struct dispatcher *dispatcher, struct cell *cell)
{
    rl_lock(&dispatcher->lock);
    push_locked(dispatcher, cell);
    unlock_and_rouse(dispatcher);
}

void rl_schedule(struct worker *worker, struct cell *cell)
{
    if (worker && worker->dispatcher == cell->dispatcher)
        cell = atomic_exchange(&worker->next, cell);
    if (cell)
        share(cell->dispatcher, cell);
}

static struct cell *take_next(struct worker *worker)
{
    if (!atomic_load_explicit(&worker->next, memory_order_relaxed))
        return NULL;
    return atomic_exchange(&worker->next, NULL);
}

void rl_worker_share_next(struct worker *worker)
{
    struct cell *cell = take_next(worker);
    if (cell)
        share(worker->dispatcher, cell);
}

/* While one actor runs, the memory of the next is on its way, and the cell of the one after. Even a
 * prefetch waits for its page to be looked up, so it comes after the lock is released. */
struct upcoming {
    const void *envelope;
    const void *durable;
    const struct cell *later;
};

static struct upcoming upcoming_locked(const struct cell *next)
{
    return next ? (struct upcoming){next->woken_by, next->durable, next->next_ready}
                : (struct upcoming){0};
}

static void prefetch(struct upcoming upcoming)
{
    rl_prefetch(upcoming.durable, 4 * (size_t)CACHE_LINE_BYTES);
    rl_prefetch(upcoming.envelope, sizeof(struct envelope) + sizeof(struct asking));
    rl_cell_prefetch(upcoming.later);
}

/* Queues `unfinished`, which may be NULL, and takes the first that is ready. With none, the worker
 * counts as asleep. */
static struct cell *exchange(struct worker *worker, struct cell *unfinished)
{
    struct dispatcher *dispatcher = worker->dispatcher;
    rl_lock(&dispatcher->lock);
    /* An executor may run a step that nobody woke. */
    if (worker->is_asleep) {
        rl_unlock(&dispatcher->lock);
        return NULL;
    }
    dispatcher->waking_count -= worker->is_waking;
    worker->is_waking = false;
    if (unfinished)
        push_locked(dispatcher, unfinished);
    struct cell *cell = dispatcher->first_ready;
    if (cell) {
        dispatcher->first_ready = cell->next_ready;
    } else {
        worker->is_asleep = true;
        worker->next_asleep = dispatcher->first_asleep;
        dispatcher->first_asleep = worker;
        dispatcher->asleep_count++;
    }
    struct upcoming upcoming = upcoming_locked(dispatcher->first_ready);
    unlock_and_rouse(dispatcher);
    prefetch(upcoming);
    return cell;
}

static int64_t work(void *context)
{
    struct worker *worker = context;
    struct cell *cell = exchange(worker, take_next(worker));
    atomic_store_explicit(&worker->turn.thread, pthread_self(), memory_order_relaxed);
    if (cell)
        rl_watchdog_arm(&worker->dispatcher->system->watchdog);
    for (unsigned count = 1; cell; count++) {
        /* Progress first, or the watchdog would charge this actor with the time spent asleep. Pairs
         * with the load in its inspect. */
        rl_worker_note_progress(worker);
        atomic_store_explicit(&worker->running, rl_cell_ref(cell).id, memory_order_release);
        bool has_more = rl_actor_run(worker, cell);
        atomic_store_explicit(&worker->running, 0, memory_order_relaxed);
        if (has_more) {
            rl_worker_share_next(worker);
            atomic_store(&worker->next, cell);
        }
        if (has_more || count == ACTORS_PER_STEP)
            return DEADLINE_NOW;
        cell = take_next(worker);
        if (!cell)
            cell = exchange(worker, NULL);
    }
    return DEADLINE_NEVER;
}

static relive_status start_worker(struct dispatcher *dispatcher, const relive_dispatcher *settings,
                                  unsigned shard, relive_error *error)
{
    relive_system *system = dispatcher->system;
    struct worker *worker = &dispatcher->workers[dispatcher->worker_count++];
    worker->dispatcher = dispatcher;
    worker->courier = (struct courier){
        .system = system, .worker = worker, .shard = shard < OWN_SHARDS ? shard : OWN_SHARDS};
    rl_turn_init(&worker->turn, &worker->courier);
    worker->is_asleep = true;
    worker->next_asleep = dispatcher->first_asleep;
    dispatcher->first_asleep = worker;
    dispatcher->asleep_count++;
    relive_status status =
        rl_task_start(&system->host, "relive-worker", work, worker, &worker->task, error);
    if (status == RELIVE_OK && settings->has_cpu)
        status = system->host.executor->pin(worker->task, settings->cpu, error);
    return status;
}

relive_status rl_dispatcher_open(relive_system *system, const relive_dispatcher *settings,
                                 size_t worker_count, unsigned first_shard,
                                 struct dispatcher **opened, relive_error *error)
{
    struct dispatcher *dispatcher = rl_allocate_zeroed(
        system->host.allocator, 1, sizeof *dispatcher + worker_count * sizeof(struct worker));
    if (!dispatcher)
        return rl_no_memory(error);
    dispatcher->system = system;
    dispatcher->name = settings->name;
    for (unsigned i = 0; i < worker_count; i++) {
        relive_status status = start_worker(dispatcher, settings, first_shard + i, error);
        if (status != RELIVE_OK) {
            rl_dispatcher_stop(dispatcher);
            rl_dispatcher_free(dispatcher);
            return status;
        }
    }
    *opened = dispatcher;
    return RELIVE_OK;
}

void rl_dispatcher_stop(struct dispatcher *dispatcher)
{
    for (size_t i = 0; i < dispatcher->worker_count; i++)
        rl_task_stop(dispatcher->workers[i].task);
}

void rl_dispatcher_free(struct dispatcher *dispatcher)
{
    for (size_t i = 0; i < dispatcher->worker_count; i++) {
        rl_turn_free(&dispatcher->workers[i].turn);
        rl_spares_free(&dispatcher->workers[i].spares, &dispatcher->system->depot);
        rl_bulk_room_free(&dispatcher->workers[i].bulk_room, dispatcher->system->host.allocator);
    }
    rl_release(dispatcher->system->host.allocator, dispatcher);
}

bool rl_dispatcher_is_idle(struct dispatcher *dispatcher)
{
    rl_lock(&dispatcher->lock);
    bool is_idle = dispatcher->asleep_count == dispatcher->worker_count;
    rl_unlock(&dispatcher->lock);
    return is_idle;
}
