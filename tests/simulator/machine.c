/* The simulated machine: the manual host, with tasks that stall and are preempted, a wall clock
 * that jumps, crashes between any two steps, and an allocator that counts. */
#include "tests/simulator/world.h"

#include "base/lock.h"
#include "journal/handle.h"
#include "tests/support/support.h"

#include <string.h>

enum {
    MAX_STEPS = 2000000,
    MAX_NESTING = 3,
};

static struct world *world_of(const struct executor *executor)
{
    const char *base = (const char *)executor - offsetof(struct world, manual.executor);
    return ((const struct world *)(const void *)base)->allocator.context;
}

/* ---- Memory ---- */

/* Padding changes the order of addresses, and junk what unwritten memory holds. */
static void *allocate(void *context, size_t size)
{
    struct world *world = context;
    world->allocations++;
    if (!world->scatter)
        return malloc(size);
    void *memory = malloc(size + random_below(&world->scatter, 512));
    return memory ? memset(memory, (int)random_below(&world->scatter, 256), size) : NULL;
}

static void *reallocate(void *context, void *memory, size_t size)
{
    return memory ? realloc(memory, size) : allocate(context, size);
}

static void release(void *context, void *memory)
{
    struct world *world = context;
    world->allocations -= memory != NULL;
    free(memory);
}

/* ---- Mutexes ---- */

/* The linker sends the calls here. Each release of the last is a place where a thread could be
 * preempted, so other tasks may run there. */
static struct world *running;

/* A host's call holds that one across its waits, and no task takes it. */
static bool counts(const pthread_mutex_t *mutex)
{
    relive_journal *journal = relive_system_journal(running->system);
    return !journal || mutex != &journal->rewriting;
}

static void maybe_preempt(void)
{
    if (!running->locks && fault(running, running->plan.rates.preempt)) {
        saw(running, preemptions);
        machine_dawdle(running);
    }
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
typedef int mutex_fn(pthread_mutex_t *mutex);
mutex_fn __real_pthread_mutex_lock, __real_pthread_mutex_trylock, __real_pthread_mutex_unlock;
mutex_fn __wrap_pthread_mutex_lock, __wrap_pthread_mutex_trylock, __wrap_pthread_mutex_unlock;

int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex)
{
    running->locks += counts(mutex);
    return __real_pthread_mutex_lock(mutex);
}

int __wrap_pthread_mutex_trylock(pthread_mutex_t *mutex)
{
    int result = __real_pthread_mutex_trylock(mutex);
    running->locks += result == 0;
    return result;
}

int __wrap_pthread_mutex_unlock(pthread_mutex_t *mutex)
{
    int result = __real_pthread_mutex_unlock(mutex);
    running->locks -= counts(mutex);
    maybe_preempt();
    return result;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* These three take the place of base/lock.c. */

bool rl_try_lock(struct lock *lock)
{
    bool is_taken = !atomic_exchange(&lock->state, 1);
    running->locks += is_taken;
    return is_taken;
}

void rl_lock(struct lock *lock)
{
    /* There is no other thread that could release it. */
    if (!rl_try_lock(lock))
        abort();
}

void rl_unlock(struct lock *lock)
{
    if (!atomic_exchange(&lock->state, 0))
        abort();
    running->locks--;
    maybe_preempt();
}

/* ---- Tasks ---- */

static int64_t run_step(void *context)
{
    struct simulated_task *task = context;
    struct world *world = task->world;
    const struct rates *rates = &world->plan.rates;
    int64_t now = world->manual.now_ns;
    if (fault(world, rates->stall)) {
        saw(world, stalled_tasks);
        task->stalled_until = now + (1 + below(world, LONGEST_STALL_MS >> (7 - below(world, 8)))) *
                                        NANOSECONDS_PER_MS;
    }
    if (now < task->stalled_until)
        return task->stalled_until;
    /* The sweeper waits for the snapshotter, which cannot go on from further down the stack. */
    if (world->snapshot_writers && strcmp(task->name, "relive-sweeper") == 0)
        return now + NANOSECONDS_PER_MS;
    if (fault(world, rates->crash) && chance(world, 50))
        disk_crash(world);

    require(world, FINISHES, ++world->steps < MAX_STEPS, "%s never rests", task->name);
    saw(world, steps);
    trace(world, task->name, (uint64_t)(task - world->tasks), 0);
    bool writes_snapshots = strcmp(task->name, "relive-snapshot") == 0;
    world->snapshot_writers += writes_snapshots;
    int64_t deadline = task->step(task->context);
    world->snapshot_writers -= writes_snapshots;
    user_take_answers(world);
    return deadline;
}

static relive_status start(const struct executor *executor, const struct allocator *allocator,
                           const char *name, step_fn *step, void *context, struct task **started,
                           relive_error *error)
{
    struct world *world = world_of(executor);
    require(world, BOUNDED, world->task_count < MAX_TASKS, "there are too many tasks");
    struct simulated_task *task = &world->tasks[world->task_count++];
    *task = (struct simulated_task){world, name, step, context, 0};
    return world->plain_executor.start(executor, allocator, name, run_step, task, started, error);
}

static bool wait_for(const struct executor *executor, struct latch *latch, int64_t deadline)
{
    struct world *world = world_of(executor);
    require(world, FINISHES, !world->locks || !world->system, "a call waits with a mutex held");
    bool is_open = world->plain_executor.wait(executor, latch, deadline);
    require(world, FINISHES, is_open || deadline != DEADLINE_NEVER,
            "a call waits for ever, and no task has anything to do");
    return is_open;
}

void machine_run(struct world *world, unsigned steps, int64_t milliseconds)
{
    struct manual_host *manual = &world->manual;
    int64_t until = manual->now_ns + milliseconds * NANOSECONDS_PER_MS;
    while (steps && !world->has_crashed) {
        if (rl_manual_host_step(manual))
            steps--;
        else if (!rl_manual_host_skip_ahead(manual, until))
            return;
    }
}

void machine_dawdle(struct world *world)
{
    if (world->nesting == MAX_NESTING || world->locks || !world->system)
        return;
    world->nesting++;
    for (unsigned rounds = 1 + below(world, 3); rounds; rounds--) {
        if (!world->sending && chance(world, 400))
            user_act_quickly(world);
        machine_run(world, 1 + below(world, 6), chance(world, 300) ? below(world, 120) : 0);
    }
    world->nesting--;
}

/* ---- Clocks ---- */

int64_t machine_wall_us(struct world *world)
{
    int64_t now = rl_wall_us(&world->manual.host);
    if (now > world->highest_wall_us)
        world->highest_wall_us = now;
    return now;
}

void machine_jump(struct world *world)
{
    int64_t size_us = (1 + (int64_t)below(world, 64U << below(world, 15))) * 1000;
    bool is_forward = chance(world, 500);
    if (is_forward)
        saw(world, jumps_forward);
    else
        saw(world, jumps_back);
    trace(world, "the clock jumps: forward, microseconds", is_forward, (uint64_t)size_us);
    machine_wall_us(world);
    world->manual.wall_offset_us += is_forward ? size_us : -size_us;
    world->jumped_us += size_us;
}

void machine_init(struct world *world)
{
    struct manual_host *manual = &world->manual;
    running = world;
    rl_manual_host_init(manual, world->seed);
    world->allocator = (struct allocator){allocate, reallocate, release, world};
    manual->host.allocator = &world->allocator;
    world->plain_executor = manual->executor;
    manual->executor.start = start;
    manual->executor.wait = wait_for;
}
