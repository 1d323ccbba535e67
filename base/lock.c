/* A lock of one word, which sleeps on a futex. */
#include "base/lock.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

/* So that ThreadSanitizer checks their order, as it does for mutexes. */
#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#define ANNOUNCE(event, ...) __tsan_mutex_##event(__VA_ARGS__)
#else
#define ANNOUNCE(event, ...) ((void)0)
#endif

enum {
    FREE,
    HELD,
    AWAITED, /* held, and somebody may be asleep */
};

enum {
    SPINS = 64
};

static bool take(struct lock *lock)
{
    unsigned expected = FREE;
    return atomic_compare_exchange_strong_explicit(&lock->state, &expected, HELD,
                                                   memory_order_acquire, memory_order_relaxed);
}

static void relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

__attribute__((noinline, cold)) static void wait_and_take(struct lock *lock)
{
    for (int i = 0; i < SPINS; i++) {
        relax();
        if (atomic_load_explicit(&lock->state, memory_order_relaxed) == FREE && take(lock))
            return;
    }
    /* Whoever has slept cannot know that it was the last, so it leaves the lock AWAITED. */
    while (atomic_exchange_explicit(&lock->state, AWAITED, memory_order_acquire) != FREE)
        syscall(SYS_futex, &lock->state, FUTEX_WAIT_PRIVATE, AWAITED, NULL, NULL, 0);
}

/* The lock may be gone by now, which at worst rouses another sleeper early. */
__attribute__((noinline, cold)) static void wake_one(struct lock *lock)
{
    syscall(SYS_futex, &lock->state, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

void rl_lock(struct lock *lock)
{
    ANNOUNCE(pre_lock, lock, 0);
    if (!take(lock))
        wait_and_take(lock);
    ANNOUNCE(post_lock, lock, 0, 0);
}

bool rl_try_lock(struct lock *lock)
{
    ANNOUNCE(pre_lock, lock, __tsan_mutex_try_lock);
    bool is_taken = take(lock);
    ANNOUNCE(post_lock, lock, __tsan_mutex_try_lock | (is_taken ? 0 : __tsan_mutex_try_lock_failed),
             0);
    return is_taken;
}

void rl_unlock(struct lock *lock)
{
    ANNOUNCE(pre_unlock, lock, 0);
    if (atomic_exchange_explicit(&lock->state, FREE, memory_order_release) == AWAITED)
        wake_one(lock);
    ANNOUNCE(post_unlock, lock, 0);
}
