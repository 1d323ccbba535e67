/* A host with one thread, a fake clock and seeded randomness. */
#include "base/manual_host.h"

#include "base/error.h"

#include <string.h>

#define START_WALL_US INT64_C(1700000000000000)

struct manual_task {
    struct task task;
    struct manual_task *next;
    struct manual_host *manual;
    const struct allocator *allocator;
    const char *name;
    step_fn *step;
    void *context;
    int64_t deadline;
    bool running;
};

/* The executor table is const to its users, but lives inside the host that it drives. */
static struct manual_host *host_of(const struct executor *executor)
{
    const char *base = (const char *)executor - offsetof(struct manual_host, executor);
    return ((const struct manual_host *)(const void *)base)->clock.context;
}

/* SplitMix64. */
static uint64_t next_random(struct manual_host *manual)
{
    uint64_t value = manual->random_state += UINT64_C(0x9e3779b97f4a7c15);
    value = (value ^ (value >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ (value >> 27)) * UINT64_C(0x94d049bb133111eb);
    return value ^ (value >> 31);
}

static void fill(void *manual, void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)bytes)[i] = (uint8_t)next_random(manual);
}

static int64_t monotonic_ns(void *context)
{
    const struct manual_host *manual = context;
    return manual->now_ns;
}

static int64_t wall_us(void *context)
{
    const struct manual_host *manual = context;
    return manual->wall_offset_us + manual->now_ns / 1000;
}

static bool may_run(const struct manual_task *task)
{
    const char *paused = task->manual->paused;
    return !task->running && !(paused && strcmp(paused, task->name) == 0);
}

bool rl_manual_host_step(struct manual_host *manual)
{
    struct manual_task *chosen = NULL;
    uint64_t due = 0;
    for (struct manual_task *task = manual->tasks; task; task = task->next)
        if (may_run(task) && task->deadline <= manual->now_ns && next_random(manual) % ++due == 0)
            chosen = task;
    if (!chosen)
        return false;
    chosen->deadline = DEADLINE_NEVER;
    chosen->running = true;
    manual->depth++;
    int64_t deadline = chosen->step(chosen->context);
    manual->depth--;
    chosen->running = false;
    if (deadline < chosen->deadline)
        chosen->deadline = deadline;
    return true;
}

void rl_manual_host_settle(struct manual_host *manual)
{
    while (rl_manual_host_step(manual))
        continue;
}

bool rl_manual_host_skip_ahead(struct manual_host *manual, int64_t limit)
{
    int64_t next = limit;
    for (const struct manual_task *task = manual->tasks; task; task = task->next)
        if (may_run(task) && task->deadline < next)
            next = task->deadline;
    if (next == DEADLINE_NEVER || next <= manual->now_ns)
        return false;
    manual->now_ns = next;
    return true;
}

void rl_manual_host_wake_timed(struct manual_host *manual)
{
    for (struct manual_task *task = manual->tasks; task; task = task->next)
        if (task->deadline != DEADLINE_NEVER)
            task->deadline = DEADLINE_NOW;
}

void rl_manual_host_advance(struct manual_host *manual, int64_t milliseconds)
{
    int64_t until = manual->now_ns + milliseconds * NANOSECONDS_PER_MS;
    do
        rl_manual_host_settle(manual);
    while (rl_manual_host_skip_ahead(manual, until));
}

static relive_status start(const struct executor *executor, const struct allocator *allocator,
                           const char *name, step_fn *step, void *context, struct task **started,
                           relive_error *error)
{
    struct manual_host *manual = host_of(executor);
    struct manual_task *task = rl_allocate(allocator, sizeof *task);
    if (!task)
        return rl_no_memory(error);
    *task = (struct manual_task){.task = {executor},
                                 .next = manual->tasks,
                                 .manual = manual,
                                 .allocator = allocator,
                                 .name = name,
                                 .step = step,
                                 .context = context,
                                 .deadline = DEADLINE_NEVER};
    manual->tasks = task;
    *started = &task->task;
    return RELIVE_OK;
}

static void wake(struct task *task)
{
    CONTAINER_OF(task, struct manual_task, task)->deadline = DEADLINE_NOW;
}

/* Its one thread is the caller's, and not for it to move. */
static relive_status pin(struct task *task, uint32_t cpu, relive_error *error)
{
    (void)task;
    (void)cpu;
    (void)error;
    return RELIVE_OK;
}

static void stop(struct task *handle)
{
    struct manual_task *task = CONTAINER_OF(handle, struct manual_task, task);
    struct manual_task **link = &task->manual->tasks;
    while (*link != task)
        link = &(*link)->next;
    *link = task->next;
    rl_release(task->allocator, task);
}

static bool wait_by_stepping(const struct executor *executor, struct latch *latch, int64_t deadline)
{
    struct manual_host *manual = host_of(executor);
    while (!rl_latch_is_open(latch))
        if (!rl_manual_host_step(manual) && !rl_manual_host_skip_ahead(manual, deadline))
            return false;
    return true;
}

static bool in_step(const struct executor *executor)
{
    return host_of(executor)->depth > 0;
}

void rl_manual_host_init(struct manual_host *manual, uint64_t seed)
{
    *manual = (struct manual_host){
        .host = {.allocator = rl_system_allocator(),
                 .clock = &manual->clock,
                 .randomness = &manual->randomness,
                 .executor = &manual->executor},
        .executor = {start, wake, pin, stop, wait_by_stepping, in_step},
        .clock = {wall_us, monotonic_ns, manual},
        .randomness = {fill, manual},
        .now_ns = 1000 * NANOSECONDS_PER_MS,
        .wall_offset_us = START_WALL_US,
        .random_state = seed,
    };
}
