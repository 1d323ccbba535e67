/* The ready queue, and the workers' step. */
#include "runtime/core/dispatcher.h"

#include "base/error.h"
#include "runtime/core/core.h"
#include "runtime/core/run.h"

/* After so many actors a worker goes back to the queue, so that two which keep waking each other
 * starve nobody. */
enum {
    ACTORS_PER_STEP = 32,
    HINTS_AT_ONCE = 16,
};

/* Waking a thread costs as much as several messages. So while a host streams them, one worker that
 * runs out of work dozes for this long, and nobody is woken for each. */
#define DOZE_NS ((int64_t)250000)

static struct worker *take_sleeper_locked(struct dispatcher *dispatcher)
{
    struct worker *worker = dispatcher->first_asleep ? dispatcher->first_asleep : dispatcher->dozer;
    if (!worker || dispatcher->waking_count || !dispatcher->first_ready)
        return NULL;
    if (worker == dispatcher->dozer)
        dispatcher->dozer = NULL;
    else
        dispatcher->first_asleep = worker->next_asleep;
    dispatcher->asleep_count--;
    dispatcher->waking_count++;
    worker->is_asleep = false;
    worker->is_waking = true;
    return worker;
}

/* Whom to wake for the work in the queue, if anyone. */
static struct worker *rouse_locked(struct dispatcher *dispatcher)
{
    return dispatcher->dozer && !dispatcher->is_urgent ? NULL : take_sleeper_locked(dispatcher);
}

static void add_sleeper_locked(struct worker *worker)
{
    struct dispatcher *dispatcher = worker->dispatcher;
    worker->is_asleep = true;
    worker->next_asleep = dispatcher->first_asleep;
    dispatcher->first_asleep = worker;
    dispatcher->asleep_count++;
}

static void fall_asleep_locked(struct dispatcher *dispatcher, struct worker *worker)
{
    if (dispatcher->is_streamed && !dispatcher->dozer) {
        worker->is_asleep = true;
        dispatcher->asleep_count++;
        dispatcher->is_streamed = false;
        dispatcher->dozer = worker;
    } else {
        add_sleeper_locked(worker);
    }
    worker->may_doze = dispatcher->dozer == worker;
}

static void push_locked(struct dispatcher *dispatcher, struct cell *cell)
{
    cell->next_ready = NULL;
    if (dispatcher->first_ready)
        dispatcher->last_ready->next_ready = cell;
    else
        dispatcher->first_ready = cell;
    dispatcher->last_ready = cell;
    struct hints *hints = &dispatcher->hints;
    if (cell->durable)
        hints->ring[hints->put++ % COUNT_OF(hints->ring)] = cell->durable;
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
    dispatcher->is_urgent = true;
    unlock_and_rouse(dispatcher);
}

void rl_schedule(struct worker *worker, struct cell *cell)
{
    if (worker && worker->dispatcher == cell->dispatcher)
        cell = atomic_exchange(&worker->next, cell);
    if (cell)
        share(cell->dispatcher, cell);
}

static struct dispatcher *default_dispatcher(const relive_system *system)
{
    return system->pools.all[0].shared;
}

void rl_schedule_by(const struct courier *courier, struct cell *cell)
{
    struct dispatcher *dispatcher = cell->dispatcher;
    if (!courier->is_streaming || dispatcher != default_dispatcher(courier->system) ||
        cell->actor_class->mailbox.capacity < 2 * SENDS_PER_HURRY) {
        rl_schedule(courier->worker, cell);
        return;
    }
    rl_lock(&dispatcher->lock);
    push_locked(dispatcher, cell);
    dispatcher->is_streamed = true;
    unlock_and_rouse(dispatcher);
}

void rl_dispatcher_hurry(relive_system *system)
{
    struct dispatcher *dispatcher = default_dispatcher(system);
    rl_lock(&dispatcher->lock);
    struct worker *roused = dispatcher->asleep_count == dispatcher->worker_count
                                ? take_sleeper_locked(dispatcher)
                                : NULL;
    rl_unlock(&dispatcher->lock);
    if (roused)
        rl_task_wake(roused->task);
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

/* While one actor runs, the mail of the next is on its way, and the cell of the one after. Even a
 * prefetch waits for its page to be looked up, so it comes after the lock is released. Several such
 * waits overlap, so durable actors' memory, which is the coldest, is fetched a group at a time. */
struct upcoming {
    const void *envelope;
    const struct cell *later;
    size_t durable_count;
    const void *durables[HINTS_AT_ONCE];
};

static void foresee_locked(struct dispatcher *dispatcher, const struct cell *taken,
                           struct upcoming *upcoming)
{
    const struct cell *next = dispatcher->first_ready;
    struct hints *hints = &dispatcher->hints;
    upcoming->envelope = next ? next->woken_by : NULL;
    upcoming->later = next ? next->next_ready : NULL;
    upcoming->durable_count = 0;
    if (!taken || !taken->durable || ++hints->passed + 1 < hints->fetched)
        return;
    while (upcoming->durable_count < HINTS_AT_ONCE && hints->fetched < hints->put)
        upcoming->durables[upcoming->durable_count++] =
            hints->ring[hints->fetched++ % COUNT_OF(hints->ring)];
}

static void prefetch(const struct upcoming *upcoming)
{
    for (size_t i = 0; i < upcoming->durable_count; i++)
        __builtin_prefetch(upcoming->durables[i]);
    /* The actor's stream and state were most likely allocated just behind. */
    for (size_t i = 0; i < upcoming->durable_count; i++)
        rl_prefetch(upcoming->durables[i], 5 * (size_t)CACHE_LINE_BYTES);
    rl_prefetch(upcoming->envelope, sizeof(struct envelope) + sizeof(struct asking));
    rl_cell_prefetch(upcoming->later);
}

/* Queues `unfinished`, which may be NULL, and takes the first that is ready. With none, the worker
 * counts as asleep. */
static struct cell *exchange(struct worker *worker, struct cell *unfinished)
{
    struct dispatcher *dispatcher = worker->dispatcher;
    rl_lock(&dispatcher->lock);
    if (worker == dispatcher->dozer) {
        dispatcher->dozer = NULL;
        dispatcher->asleep_count--;
        worker->is_asleep = false;
    }
    /* An executor may run a step that nobody woke, even while the worker is lent and has a `next`.
     */
    if (worker->is_asleep) {
        rl_unlock(&dispatcher->lock);
        if (unfinished)
            share(dispatcher, unfinished);
        return NULL;
    }
    dispatcher->waking_count -= worker->is_waking;
    worker->is_waking = false;
    if (unfinished) {
        push_locked(dispatcher, unfinished);
        dispatcher->is_urgent = true;
    }
    struct cell *cell = dispatcher->first_ready;
    if (cell)
        dispatcher->first_ready = cell->next_ready;
    else
        fall_asleep_locked(dispatcher, worker);
    struct upcoming upcoming;
    foresee_locked(dispatcher, cell, &upcoming);
    if (!dispatcher->first_ready) {
        dispatcher->is_urgent = false;
        dispatcher->hints.put = dispatcher->hints.passed = dispatcher->hints.fetched = 0;
    }
    unlock_and_rouse(dispatcher);
    prefetch(&upcoming);
    return cell;
}

static void begin_work(struct worker *worker)
{
    atomic_store_explicit(&worker->turn.thread, pthread_self(), memory_order_relaxed);
    rl_watchdog_arm(&worker->dispatcher->system->watchdog);
}

/* True if the actor has more to do. */
static inline bool run_watched(struct worker *worker, struct cell *cell)
{
    /* Progress first, or the watchdog would charge this actor with the time spent asleep. Pairs
     * with the load in its inspect. */
    rl_worker_note_progress(worker);
    atomic_store_explicit(&worker->running, rl_cell_ref(cell).id, memory_order_release);
    bool has_more = rl_actor_run(worker, cell);
    atomic_store_explicit(&worker->running, 0, memory_order_relaxed);
    return has_more;
}

/* Once it counts as asleep the worker may be lent, so the step leaves its turn alone. */
static int64_t work(void *context)
{
    struct worker *worker = context;
    struct cell *cell = exchange(worker, take_next(worker));
    if (cell)
        begin_work(worker);
    for (unsigned count = 1; cell; count++) {
        bool has_more = run_watched(worker, cell);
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
    return worker->may_doze ? rl_monotonic_ns(&worker->dispatcher->system->host) + DOZE_NS
                            : DEADLINE_NEVER;
}

/* The worker stays `is_asleep` for its own thread, but is on no list from which it could be woken.
 */
static struct worker *borrow(struct dispatcher *dispatcher)
{
    rl_lock(&dispatcher->lock);
    struct worker *worker = dispatcher->first_ready ? NULL : dispatcher->first_asleep;
    if (worker) {
        dispatcher->first_asleep = worker->next_asleep;
        dispatcher->asleep_count--;
        worker->is_lent = true;
    }
    rl_unlock(&dispatcher->lock);
    return worker;
}

static void give_back(struct worker *worker)
{
    rl_lock(&worker->dispatcher->lock);
    worker->is_lent = false;
    add_sleeper_locked(worker);
    unlock_and_rouse(worker->dispatcher);
}

bool rl_dispatcher_stand_in(struct cell *cell)
{
    struct worker *worker = borrow(cell->dispatcher);
    if (!worker) {
        share(cell->dispatcher, cell);
        return false;
    }
    begin_work(worker);
    bool has_more = run_watched(worker, cell);
    rl_worker_share_next(worker);
    if (has_more)
        share(worker->dispatcher, cell);
    give_back(worker);
    return true;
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
    add_sleeper_locked(worker);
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
    bool is_idle = dispatcher->asleep_count == dispatcher->worker_count && !dispatcher->first_ready;
    rl_unlock(&dispatcher->lock);
    return is_idle;
}
