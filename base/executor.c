/* The executor of real threads, and latches. Both sleep on futexes. */
#include "base/executor.h"

#include "base/error.h"

#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    LATCH_CLOSED,
    LATCH_AWAITED,
    LATCH_OPEN
};
enum {
    TASK_RUNNING,
    TASK_WOKEN,
    TASK_ASLEEP
};

struct thread_task {
    struct task task;
    const struct allocator *allocator;
    const char *name;
    step_fn *step;
    void *context;
    pthread_t thread;
    atomic_uint state;
    atomic_bool stopping;
};

/* True on the threads that this file starts, and on a host's while it does a task's work. */
static _Thread_local bool on_task_thread;

/* Sleeps while the word holds `value`. It may return early; false at the deadline. */
static bool futex_sleep(atomic_uint *word, unsigned value, int64_t deadline)
{
    struct timespec until = {deadline / 1000000000, deadline % 1000000000};
    return syscall(SYS_futex, word, FUTEX_WAIT_BITSET_PRIVATE, value,
                   deadline == DEADLINE_NEVER ? NULL : &until, NULL, FUTEX_BITSET_MATCH_ANY) == 0 ||
           errno != ETIMEDOUT;
}

static void futex_wake(atomic_uint *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT32_MAX, NULL, NULL, 0);
}

void rl_latch_open(struct latch *latch)
{
    /* The latch may be gone by the wake, which at worst rouses another sleeper early. */
    if (atomic_exchange(&latch->state, LATCH_OPEN) == LATCH_AWAITED)
        futex_wake(&latch->state);
}

bool rl_latch_is_open(const struct latch *latch)
{
    return atomic_load(&latch->state) == LATCH_OPEN;
}

bool rl_latch_sleep(struct latch *latch, int64_t deadline)
{
    unsigned closed = LATCH_CLOSED;
    atomic_compare_exchange_strong(&latch->state, &closed, LATCH_AWAITED);
    while (!rl_latch_is_open(latch))
        if (!futex_sleep(&latch->state, LATCH_AWAITED, deadline))
            return rl_latch_is_open(latch);
    return true;
}

static void sleep_until_woken(struct thread_task *task, int64_t deadline)
{
    unsigned running = TASK_RUNNING;
    if (deadline != DEADLINE_NOW &&
        atomic_compare_exchange_strong(&task->state, &running, TASK_ASLEEP)) {
        while (atomic_load(&task->state) == TASK_ASLEEP &&
               futex_sleep(&task->state, TASK_ASLEEP, deadline))
            continue;
    }
    /* An exchange, to pair with the one in wake_thread: the next step sees the waker's writes. */
    atomic_exchange(&task->state, TASK_RUNNING);
}

static void *run_thread(void *argument)
{
    struct thread_task *task = argument;
    on_task_thread = true;
    pthread_setname_np(pthread_self(), task->name);
    for (int64_t deadline = DEADLINE_NEVER;; deadline = task->step(task->context)) {
        sleep_until_woken(task, deadline);
        if (atomic_load(&task->stopping))
            return NULL;
    }
}

/* A thread inherits its mask, so it is blocked here: there is no moment without it. */
static int create_without_signals(struct thread_task *task)
{
    static const int synchronous[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP, SIGSYS};
    sigset_t blocked, before;
    sigfillset(&blocked);
    for (size_t i = 0; i < COUNT_OF(synchronous); i++)
        sigdelset(&blocked, synchronous[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    int result = pthread_create(&task->thread, NULL, run_thread, task);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return result;
}

static relive_status start_thread(const struct executor *executor,
                                  const struct allocator *allocator, const char *name,
                                  step_fn *step, void *context, struct task **started,
                                  relive_error *error)
{
    struct thread_task *task = rl_allocate(allocator, sizeof *task);
    if (!task)
        return rl_no_memory(error);
    *task = (struct thread_task){
        .task = {executor}, .allocator = allocator, .name = name, .step = step, .context = context};
    int result = create_without_signals(task);
    if (result != 0) {
        rl_release(allocator, task);
        return rl_fail_errno(error, result, "cannot start the thread %s", name);
    }
    /* It would inherit the processor of a pinned worker that starts it. */
    cpu_set_t allowed;
    if (on_task_thread && sched_getaffinity(getpid(), sizeof allowed, &allowed) == 0)
        pthread_setaffinity_np(task->thread, sizeof allowed, &allowed);
    *started = &task->task;
    return RELIVE_OK;
}

static void wake_thread(struct task *handle)
{
    struct thread_task *task = CONTAINER_OF(handle, struct thread_task, task);
    if (atomic_exchange(&task->state, TASK_WOKEN) == TASK_ASLEEP)
        futex_wake(&task->state);
}

static relive_status pin_thread(struct task *handle, uint32_t cpu, relive_error *error)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    if (cpu < CPU_SETSIZE)
        CPU_SET(cpu, &set);
    if (pthread_setaffinity_np(CONTAINER_OF(handle, struct thread_task, task)->thread, sizeof set,
                               &set) != 0)
        return rl_fail(error, RELIVE_INVALID, "`cpu` is %u, which this process cannot run on", cpu);
    return RELIVE_OK;
}

static void stop_thread(struct task *handle)
{
    struct thread_task *task = CONTAINER_OF(handle, struct thread_task, task);
    atomic_store(&task->stopping, true);
    wake_thread(handle);
    pthread_join(task->thread, NULL);
    rl_release(task->allocator, task);
}

static bool wait_on_thread(const struct executor *executor, struct latch *latch, int64_t deadline)
{
    (void)executor;
    return rl_latch_sleep(latch, deadline);
}

static bool thread_in_step(const struct executor *executor)
{
    (void)executor;
    return on_task_thread;
}

void rl_thread_allow_waits(void)
{
    on_task_thread = false;
}

void rl_thread_forbid_waits(void)
{
    on_task_thread = true;
}

const struct executor *rl_thread_executor(void)
{
    static const struct executor table = {start_thread, wake_thread,    pin_thread,
                                          stop_thread,  wait_on_thread, thread_in_step};
    return &table;
}
