/* The executor of real threads, and latches. */
#include "base/host.h"
#include "tests/support/support.h"

#include <signal.h>

enum {
    PASSES = 5000
};

static relive_error error;
static struct host host;

/* Two tasks take turns. A lost wake stalls them, and `passes` is not atomic, so ThreadSanitizer
 * checks that each step sees the other's write. */
struct rally {
    struct task *players[2];
    int passes;
    struct latch over;
};

static int64_t hit(void *context)
{
    struct rally *rally = context;
    if (++rally->passes < PASSES)
        rl_task_wake(rally->players[rally->passes % 2]);
    else
        rl_latch_open(&rally->over);
    return DEADLINE_NEVER;
}

static void no_wake_is_lost_and_each_carries_the_writes_before_it(void **state)
{
    (void)state;
    host = rl_system_host();
    struct rally rally = {0};
    for (size_t i = 0; i < 2; i++)
        assert_ok(rl_task_start(&host, "player", hit, &rally, &rally.players[i], &error));
    rl_task_wake(rally.players[0]);
    assert_true(rl_wait(&host, &rally.over, rl_deadline_in(&host, 120000)));
    rl_task_stop(rally.players[1]);
    rl_task_stop(rally.players[0]);
    assert_int_equal(rally.passes, PASSES);
}

struct observer {
    int steps;
    bool in_step;
    sigset_t blocked;
    struct latch done;
};

static int64_t observe(void *context)
{
    struct observer *observer = context;
    observer->in_step = rl_in_step(&host);
    pthread_sigmask(SIG_SETMASK, NULL, &observer->blocked);
    if (++observer->steps < 3)
        return observer->steps == 1 ? DEADLINE_NOW : rl_deadline_in(&host, 1);
    rl_latch_open(&observer->done);
    return DEADLINE_NEVER;
}

static void a_step_runs_again_at_its_deadline_with_signals_blocked(void **state)
{
    (void)state;
    host = rl_system_host();
    struct observer observer = {0};
    struct task *task;
    assert_ok(rl_task_start(&host, "observer", observe, &observer, &task, &error));
    rl_task_wake(task);
    assert_true(rl_wait(&host, &observer.done, rl_deadline_in(&host, 120000)));
    rl_task_stop(task);
    assert_int_equal(observer.steps, 3);
    assert_true(observer.in_step && !rl_in_step(&host));
    assert_true(sigismember(&observer.blocked, SIGINT) && !sigismember(&observer.blocked, SIGSEGV));
    pthread_sigmask(SIG_SETMASK, NULL, &observer.blocked);
    assert_false(sigismember(&observer.blocked, SIGINT));
}

static void a_task_that_is_never_woken_never_runs(void **state)
{
    (void)state;
    host = rl_system_host();
    struct observer observer = {0};
    struct task *task;
    assert_ok(rl_task_start(&host, "observer", observe, &observer, &task, &error));
    assert_false(rl_wait(&host, &observer.done, DEADLINE_NOW));
    rl_task_stop(task);
    assert_int_equal(observer.steps, 0);
}

static void an_open_latch_wins_over_a_past_deadline(void **state)
{
    (void)state;
    struct latch latch = {0};
    assert_false(rl_latch_sleep(&latch, DEADLINE_NOW));
    rl_latch_open(&latch);
    assert_true(rl_latch_sleep(&latch, DEADLINE_NOW));
}

static void a_task_does_not_start_without_memory(void **state)
{
    (void)state;
    struct faulty_allocator faulty;
    faulty_allocator_init(&faulty);
    faulty.countdown = 1;
    host = rl_system_host();
    host.allocator = &faulty.allocator;
    struct task *task;
    assert_status(rl_task_start(&host, "observer", observe, NULL, &task, &error), RELIVE_NO_MEMORY,
                  &error);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_wake_is_lost_and_each_carries_the_writes_before_it),
        cmocka_unit_test(a_step_runs_again_at_its_deadline_with_signals_blocked),
        cmocka_unit_test(a_task_that_is_never_woken_never_runs),
        cmocka_unit_test(an_open_latch_wins_over_a_past_deadline),
        cmocka_unit_test(a_task_does_not_start_without_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
