/* Living within the resource limits of the host's process, without changing them. */
#include "base/quota.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <time.h>

enum {
    ARENA_BYTES = 64 << 20, /* that glibc's malloc reserves for each thread */
    SHARE_OF_THREADS = 4    /* the rest is for the store's map, other threads and the host */
};

static sigset_t size_signal(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGXFSZ);
    return set;
}

bool rl_size_signal_hold(void)
{
    sigset_t set = size_signal(), before;
    return pthread_sigmask(SIG_BLOCK, &set, &before) == 0 && !sigismember(&before, SIGXFSZ);
}

void rl_size_signal_drop(bool is_held)
{
    if (!is_held)
        return;
    int number = errno;
    sigset_t set = size_signal();
    (void)sigtimedwait(&set, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
    errno = number;
}

uint32_t rl_affordable_threads(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
        return UINT32_MAX;
    size_t stack_bytes = 0;
    pthread_attr_t defaults;
    if (pthread_attr_init(&defaults) == 0) {
        pthread_attr_getstacksize(&defaults, &stack_bytes);
        pthread_attr_destroy(&defaults);
    }
    uint64_t count = limit.rlim_cur / SHARE_OF_THREADS / (stack_bytes + ARENA_BYTES);
    return count < 1 ? 1 : count > UINT32_MAX ? UINT32_MAX : (uint32_t)count;
}
