/* All that the library takes from its surroundings, as tables that a test can replace. */
#ifndef RELIVE_BASE_HOST_H
#define RELIVE_BASE_HOST_H

#include "base/executor.h"

#include <relive/log.h>

struct clock {
    int64_t (*wall_us)(void *context);      /* since 1970 UTC; it may jump */
    int64_t (*monotonic_ns)(void *context); /* above zero */
    void *context;
};

struct randomness {
    void (*fill)(void *context, void *bytes, size_t size);
    void *context;
};

/* Copied by value. The tables outlive whatever is opened with them. */
struct host {
    const struct allocator *allocator;
    const struct clock *clock;
    const struct randomness *randomness;
    const struct executor *executor;
    relive_log_fn *log; /* or NULL */
    void *log_context;
};

/* The real machine, with no log. */
struct host rl_system_host(void);

static inline int64_t rl_wall_us(const struct host *host)
{
    return host->clock->wall_us(host->clock->context);
}

static inline int64_t rl_monotonic_ns(const struct host *host)
{
    return host->clock->monotonic_ns(host->clock->context);
}

/* Rounded up, or a delay that starts now would end before its last microsecond has. */
static inline int64_t rl_delay_start_us(const struct host *host)
{
    return (rl_monotonic_ns(host) + 999) / 1000;
}

static inline int64_t rl_deadline_in(const struct host *host, uint32_t milliseconds)
{
    return rl_monotonic_ns(host) + milliseconds * NANOSECONDS_PER_MS;
}

static inline void rl_random(const struct host *host, void *bytes, size_t size)
{
    host->randomness->fill(host->randomness->context, bytes, size);
}

static inline relive_status rl_task_start(const struct host *host, const char *name, step_fn *step,
                                          void *context, struct task **task, relive_error *error)
{
    return host->executor->start(host->executor, host->allocator, name, step, context, task, error);
}

/* Waits for the latch; false if the deadline came first. Never with a mutex held. */
static inline bool rl_wait(const struct host *host, struct latch *latch, int64_t deadline)
{
    return host->executor->wait(host->executor, latch, deadline);
}

static inline bool rl_in_step(const struct host *host)
{
    return host->executor->in_step(host->executor);
}

/* Calls the host's code: never with a mutex held or a transaction open. `actor` may be NULL. */
void rl_log(const struct host *host, relive_log_level level, relive_status status,
            const char *actor, const char *format, ...) RELIVE_PRINTF(5, 6);

/* RELIVE_MISUSE unless this is the process that opened a handle. */
relive_status rl_check_process(int64_t opener, relive_error *error);

#endif
