/* The host with one thread and a fake clock. */
#include "base/manual_host.h"
#include "tests/base/fixture.h"

static relive_error error;
static struct manual_host manual;

struct worker {
    struct task *task;
    char letter; /* goes to `fixture.out` at each step */
    int steps_left;
    uint32_t period_ms;
    struct latch done;
};

static int64_t work(void *context)
{
    struct worker *worker = context;
    assert_true(rl_in_step(&manual.host));
    rl_buffer_append(&fixture.out, &worker->letter, 1);
    if (--worker->steps_left > 0)
        return rl_deadline_in(&manual.host, worker->period_ms);
    rl_latch_open(&worker->done);
    return DEADLINE_NEVER;
}

static void start_awake(struct worker *worker)
{
    assert_ok(rl_task_start(&manual.host, "worker", work, worker, &worker->task, &error));
    rl_task_wake(worker->task);
}

static void steps_run_at_their_deadlines_on_the_fake_clock(void **state)
{
    (void)state;
    rl_manual_host_init(&manual, 1);
    struct worker worker = {.letter = 'a', .steps_left = 10, .period_ms = 100};
    int64_t began = rl_wall_us(&manual.host);
    start_awake(&worker);
    rl_manual_host_advance(&manual, 299);
    assert_string_equal(take_output(), "aaa");
    assert_false(rl_wait(&manual.host, &worker.done, rl_deadline_in(&manual.host, 1)));
    assert_string_equal(take_output(), "a");
    assert_true(rl_wait(&manual.host, &worker.done, DEADLINE_NEVER));
    assert_int_equal(rl_wall_us(&manual.host) - began, 900000);
    assert_false(rl_in_step(&manual.host));
    rl_task_stop(worker.task);
}

static void a_wait_on_a_paused_task_gives_up_and_does_not_hang(void **state)
{
    (void)state;
    rl_manual_host_init(&manual, 1);
    struct worker worker = {.letter = 'a', .steps_left = 1};
    start_awake(&worker);
    manual.paused = "worker";
    assert_false(rl_wait(&manual.host, &worker.done, DEADLINE_NEVER));
    manual.paused = NULL;
    assert_true(rl_wait(&manual.host, &worker.done, DEADLINE_NEVER));
    rl_task_stop(worker.task);
}

static const char *order_for(uint64_t seed)
{
    rl_manual_host_init(&manual, seed);
    struct worker a = {.letter = 'a', .steps_left = 20}, b = {.letter = 'b', .steps_left = 20};
    start_awake(&a);
    start_awake(&b);
    rl_manual_host_settle(&manual);
    rl_task_stop(a.task);
    rl_task_stop(b.task);
    assert_int_equal(fixture.out.size, 40);
    return take_output();
}

static void the_seed_decides_the_order_of_steps(void **state)
{
    (void)state;
    const char *first = order_for(7);
    assert_string_equal(order_for(7), first);
    assert_string_not_equal(order_for(8), first);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(steps_run_at_their_deadlines_on_the_fake_clock),
        FIXTURE_TEST(a_wait_on_a_paused_task_gives_up_and_does_not_hang),
        FIXTURE_TEST(the_seed_decides_the_order_of_steps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
