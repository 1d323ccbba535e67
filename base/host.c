/* The real machine's clock and randomness, and logging. */
#include "base/host.h"

#include "base/error.h"
#include "base/hash.h"

#include <sys/random.h>
#include <time.h>
#include <unistd.h>

static int64_t system_wall_us(void *context)
{
    (void)context;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static int64_t system_monotonic_ns(void *context)
{
    (void)context;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static void system_fill(void *context, void *bytes, size_t size)
{
    if (getrandom(bytes, size, GRND_NONBLOCK) == (ssize_t)size)
        return;
    /* Early in boot, or in a sandbox. Ids and jitter have to differ, not to be secret. */
    const int64_t moment[] = {system_wall_us(context), system_monotonic_ns(context), getpid()};
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)bytes)[i] = (uint8_t)rl_hash(rl_slice(moment, sizeof moment), i);
}

struct host rl_system_host(void)
{
    static const struct clock clock = {system_wall_us, system_monotonic_ns, NULL};
    static const struct randomness randomness = {system_fill, NULL};
    return (struct host){.allocator = rl_system_allocator(),
                         .clock = &clock,
                         .randomness = &randomness,
                         .executor = rl_thread_executor()};
}

void rl_log(const struct host *host, relive_log_level level, relive_status status,
            const char *actor, const char *format, ...)
{
    if (!host->log)
        return;
    relive_error text;
    va_list arguments;
    va_start(arguments, format);
    rl_error_set_list(&text, status, format, arguments);
    va_end(arguments);
    relive_log_entry entry = {
        .level = level, .status = status, .actor = actor, .text = text.message};
    host->log(host->log_context, &entry);
}

relive_status rl_check_process(int64_t opener, relive_error *error)
{
    if (opener == getpid())
        return RELIVE_OK;
    return rl_fail(error, RELIVE_MISUSE,
                   "process %d opened this handle, and a child made by fork cannot use it",
                   (int)opener);
}
