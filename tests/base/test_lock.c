/* The lock of one word. */
#include "base/lock.h"
#include "tests/support/support.h"

#include <sched.h>

enum {
    THREADS = 4,
    ROUNDS = 20000,
    YIELD_EVERY = 500,
};

struct shared {
    struct lock lock;
    unsigned count;
};

/* One that yields with the lock sends the others to sleep. A lost wake stalls them. */
static void *count_up(void *context)
{
    struct shared *shared = context;
    for (unsigned round = 0; round < ROUNDS; round++) {
        if (round % 2 || !rl_try_lock(&shared->lock))
            rl_lock(&shared->lock);
        unsigned seen = shared->count;
        if (round % YIELD_EVERY == 0)
            sched_yield();
        shared->count = seen + 1;
        rl_unlock(&shared->lock);
    }
    return NULL;
}

static void one_thread_holds_it_at_a_time_and_every_sleeper_wakes(void **state)
{
    (void)state;
    struct shared shared = {0};
    pthread_t threads[THREADS];
    rl_lock(&shared.lock);
    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, count_up, &shared), 0);
    /* Its word changes when the first of them gives up spinning. */
    struct lock unwanted = {0};
    rl_lock(&unwanted);
    while (atomic_load(&shared.lock.state) == atomic_load(&unwanted.state))
        sched_yield();
    rl_unlock(&unwanted);
    assert_int_equal(shared.count, 0);
    rl_unlock(&shared.lock);
    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_join(threads[i], NULL), 0);
    assert_int_equal(shared.count, THREADS * ROUNDS);
}

static void a_try_fails_only_while_it_is_held(void **state)
{
    (void)state;
    struct lock lock = {0};
    assert_true(rl_try_lock(&lock));
    assert_false(rl_try_lock(&lock));
    rl_unlock(&lock);
    assert_true(rl_try_lock(&lock));
    rl_unlock(&lock);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_thread_holds_it_at_a_time_and_every_sleeper_wakes),
        cmocka_unit_test(a_try_fails_only_while_it_is_held),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
