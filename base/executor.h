/* Background work, as step functions that an executor drives, and the one way to wait for it.
 *
 * No other code starts a thread, sleeps or waits on a condition; it only takes mutexes, which it
 * never holds across a wait. So the same code runs on real threads, or on one with a fake clock. */
#ifndef RELIVE_BASE_EXECUTOR_H
#define RELIVE_BASE_EXECUTOR_H

#include "base/allocator.h"

#include <pthread.h>
#include <relive/status.h>
#include <stdatomic.h>

/* Deadlines are nanoseconds on the host's monotonic clock. */
#define DEADLINE_NOW ((int64_t)0)
#define DEADLINE_NEVER INT64_MAX
#define NANOSECONDS_PER_MS ((int64_t)1000000)

/* Does a bounded piece of work, and returns when it wants to run again if nobody wakes it. */
typedef int64_t step_fn(void *context);

/* Starts closed, when zeroed, and opens once. It may be freed as soon as a wait has seen it open.
 */
struct latch {
    atomic_uint state;
};

/* What was written before this is seen by whoever finds the latch open. */
void rl_latch_open(struct latch *latch);
bool rl_latch_is_open(const struct latch *latch);
/* Sleeps on the real clock; false at the deadline. For executors: others use rl_wait. */
bool rl_latch_sleep(struct latch *latch, int64_t deadline);

struct task {
    const struct executor *executor;
};

struct executor {
    /* The step first runs when the task is woken, and never twice at once. `name` is static. */
    relive_status (*start)(const struct executor *executor, const struct allocator *allocator,
                           const char *name, step_fn *step, void *context, struct task **task,
                           relive_error *error);
    /* The step runs at least once more, and sees what was written before. Cheap if it is awake. */
    void (*wake)(struct task *task);
    /* Keeps the task on one processor. RELIVE_INVALID if this process cannot use it. */
    relive_status (*pin)(struct task *task, uint32_t cpu, relive_error *error);
    /* Waits for a step that is running, and frees the task. Nobody may wake it any more. */
    void (*stop)(struct task *task);
    /* False if the deadline came first. */
    bool (*wait)(const struct executor *executor, struct latch *latch, int64_t deadline);
    /* Whether the caller is inside a step, where waiting for other steps could deadlock. */
    bool (*in_step)(const struct executor *executor);
};

/* One thread a task, with asynchronous signals blocked. */
const struct executor *rl_thread_executor(void);

/* Makes the calling thread, one of that executor's, count as a host's from now on: it may use the
 * calls that wait. Only for a task that no step ever waits for. */
void rl_thread_allow_waits(void);
/* The reverse, for a host's thread that does a task's work, until it calls the above. */
void rl_thread_forbid_waits(void);

static inline void rl_task_wake(struct task *task)
{
    task->executor->wake(task);
}

/* Takes NULL. */
static inline void rl_task_stop(struct task *task)
{
    if (task)
        task->executor->stop(task);
}

/* Stops a task that others wake under this lock while `*task` is not NULL. False if it was NULL. */
static inline bool rl_task_halt(struct task **task, pthread_mutex_t *lock)
{
    pthread_mutex_lock(lock);
    struct task *taken = *task;
    *task = NULL;
    pthread_mutex_unlock(lock);
    rl_task_stop(taken);
    return taken != NULL;
}

#endif
