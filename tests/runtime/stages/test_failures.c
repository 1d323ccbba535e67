/* A stage through failures, stops, shutdown and want of memory. The rig checks at the end of each
 * test that every message is accounted for, and that nothing has leaked. */
#include "tests/runtime/stages/shop.h"

#include <stdio.h>

static void stop(relive_ref actor, relive_stop_mode mode)
{
    relive_error error;
    assert_ok(relive_stop(shop.rig->system, relive_to(actor), mode, 0, &error));
}

static void a_failed_batch_is_handed_out_again_first_and_answers_once(void **state)
{
    struct rig *rig = *state;
    shop.failures_left = 2;
    relive_ref listener = shop_listener();
    shop_spawn("shop", listener);
    tell_from(listener, "a");
    tell_from(listener, "b pass");
    submit("c k=1 fail");
    submit("d k=1");
    expect_batches("a b c|");
    submit("e k=1 p=9");
    assert_int_equal(shop_depth(), 5);
    expect_heard("");
    rig_expect_silence(rig);
    advance(2 * (int64_t)STALL_MS);
    expect_batches("a b c|a b c|e|");
    expect_heard("a b ");
    expect_answer(RELIVE_OK, "c");
    expect_answer(RELIVE_OK, "c");
    expect_answer(RELIVE_OK, "e");
    assert_int_equal(shop.starts, 3);
    assert_int_equal(rl_meter_read(shop_meter(), TICK_RESTARTS), 2);
}

static void after_its_last_attempt_its_askers_are_told(void **state)
{
    (void)state;
    shop.failures_left = 100;
    shop.stage.max_attempts = 2;
    shop_open();
    submit("a k=1");
    submit("b k=1");
    submit("c fail");
    advance(10 * (int64_t)STALL_MS);
    expect_batches("a c|a c|");
    for (int i = 0; i < 3; i++)
        expect_answer(RELIVE_FAILED, "at attempt 2: it broke");
    assert_int_equal(rl_meter_read(shop_meter(), TICK_HANDLED), 3);
    submit("d");
    expect_answer(RELIVE_OK, "d");
}

static void another_performer_takes_over_at_once(void **state)
{
    (void)state;
    shop.failures_left = 1;
    shop.stage.performers = 3;
    shop_open();
    shop_stall("shop");
    submit("a fail");
    expect_answer(RELIVE_OK, "a");
}

static void a_batch_that_waits_for_its_next_attempt_can_expire(void **state)
{
    (void)state;
    shop.failures_left = 1;
    shop.policy.time_to_live_ms = STALL_MS - 1;
    shop_open();
    submit("a fail");
    advance(STALL_MS);
    expect_answer(RELIVE_OVERLOADED, "expired");
}

static void a_stage_lasts_until_its_last_performer_has_stopped(void **state)
{
    (void)state;
    shop.stage.performers = 2;
    shop.performer.batch_size = 1;
    shop.supervision = (relive_supervision){RELIVE_SUPERVISION_INIT, .has_max_restarts = true};
    shop.failures_left = 1;
    shop_open();
    submit("a quit");
    expect_answer(RELIVE_OK, "a");
    submit("b");
    expect_answer(RELIVE_OK, "b");
    submit("c fail");
    submit("d");
    expect_answer(RELIVE_STOPPED, "all of the stage's performers have stopped");
    expect_answer(RELIVE_STOPPED, "all of the stage's performers have stopped");
    assert_int_equal(offer("e", NULL), RELIVE_STOPPED);
}

static void performers_that_cannot_start_stop_the_stage(void **state)
{
    (void)state;
    relive_error error;
    shop.fails_to_start = true;
    assert_ok(shop_try_spawn("shop", (relive_ref){0}, &error));
    submit("a");
    expect_answer(RELIVE_STOPPED, "performers have stopped");
    assert_contains(shop.rig->log, "no device");
}

static relive_directive directive;

static relive_directive decide(relive_turn *turn, void *context, relive_ref child,
                               const relive_failure *failure)
{
    (void)turn;
    (void)context;
    (void)child;
    (void)failure;
    return directive;
}

static void open_under(relive_directive decision)
{
    static const relive_supervision rules = {RELIVE_SUPERVISION_INIT, .decider = decide};
    directive = decision;
    shop.rig->options.guardian = &rules;
    if (!shop.performer.batch_size)
        shop.performer.batch_size = 1;
    shop_open();
}

static void a_restart_keeps_the_queue_and_brings_new_performers(void **state)
{
    (void)state;
    shop.failures_left = 1;
    open_under(RELIVE_RESTART);
    relive_ref before = shop_performer("shop", 1);
    submit("a fatal");
    submit("b quit");
    submit("c");
    expect_batches("a|a|b|c|");
    expect_answers(3, RELIVE_OK);
    assert_int_not_equal(shop_performer("shop", 1).id, before.id);
    assert_int_equal(shop.starts, 3);
    assert_int_equal(shop.stops, 2);
}

static void a_stage_that_is_resumed_without_performers_stops(void **state)
{
    (void)state;
    open_under(RELIVE_RESUME);
    submit("a quit");
    submit("b");
    expect_answer(RELIVE_OK, "a");
    expect_answer(RELIVE_STOPPED, "has stopped");
}

static void a_stop_makes_dead_letters_of_the_queue(void **state)
{
    struct rig *rig = *state;
    shop.stage.max_age_ms = 50;
    shop_open();
    struct meter *meter = shop_meter();
    submit("a k=1");
    submit("b k=1");
    rig_settle(rig);
    submit("c");
    stop(shop.ref, RELIVE_STOP_NOW);
    expect_answers(3, RELIVE_STOPPED);
    assert_int_equal(rig_counts(rig).dead_letters, 3);
    assert_int_equal(rl_meter_read(meter, TICK_QUEUED), rl_meter_read(meter, TICK_DEQUEUED));
    assert_int_equal(shop.stops, 1);
}

static void a_stop_after_mail_waits_for_the_queue_and_its_retries_but_not_its_age(void **state)
{
    (void)state;
    shop.stage.max_age_ms = 5000;
    shop.failures_left = 1;
    shop_open();
    submit("a fail");
    stop(shop.ref, RELIVE_STOP_AFTER_MAIL);
    submit("b");
    expect_batches("a|");
    advance(STALL_MS);
    expect_answer(RELIVE_OK, "a");
    expect_answer(RELIVE_STOPPED, "has stopped");
}

static void a_kill_comes_after_the_queue_too(void **state)
{
    (void)state;
    open_under(RELIVE_RESTART);
    submit("a");
    submit("b quit");
    submit("c");
    stop(shop.ref, RELIVE_KILL);
    submit("d");
    expect_batches("a|b|c|d|");
    assert_contains(shop.rig->log, "killed");
    assert_int_equal(shop.starts, 3);
}

static void a_shutdown_drains_a_chain_without_waiting_for_ages(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    shop.stage.max_age_ms = 60000;
    shop_spawn("first", shop_spawn("last", (relive_ref){0}));
    submit("a pass g=x");
    submit("b pass g=y p=1");
    expect_batches("");
    assert_ok(relive_shutdown(rig->system, 10, &error));
    expect_answer(RELIVE_OK, "b");
    expect_answer(RELIVE_OK, "a");
}

static void a_shutdown_waits_for_a_performer_that_backs_off(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    shop.failures_left = 2;
    shop_open();
    submit("a fail");
    assert_ok(relive_shutdown(rig->system, 3 * STALL_MS, &error));
    expect_answer(RELIVE_OK, "a");
}

static void a_shutdown_that_runs_out_of_time_answers_the_rest(void **state)
{
    struct rig *rig = *state;
    shop_open();
    shop_stall("shop");
    submit("a");
    assert_int_equal(relive_shutdown(rig->system, STALL_MS / 2, NULL), RELIVE_TIMEOUT);
    expect_answer(RELIVE_CLOSED, "shut down");
}

/* Takes all the answers that there are, after a shutdown that must not time out. */
static void expect_all_answered(size_t accepted)
{
    assert_int_not_equal(relive_shutdown(shop.rig->system, 100000, NULL), RELIVE_TIMEOUT);
    for (relive_answer *answer; (answer = relive_inbox_take(shop.rig->inbox, 0)); accepted--)
        relive_answer_free(answer);
    assert_int_equal(accepted, 0);
}

static bool run_with_failure(long allocation)
{
    static const char *const jobs[] = {
        "a k=1 g=x",
        "b k=1 g=x",
        "c k=2 fail",
        "d k=2",
        "e k=3 pass",
        "f k=3",
        "l k=6 convert",
        "m k=6",
        "g k=4 g=y name",
        "h k=4 g=y",
        "i reject",
        "j odd",
        "a-name-that-is-too-long-to-fit-into-the-room-that-an-answer-has k=5",
        "k k=5"};
    static struct rig rig;
    rig_init(&rig, (uint64_t)allocation);
    shop_init(&rig);
    shop.failures_left = 1;
    shop.stage.performers = 2;
    shop.stage.max_age_ms = 5;
    relive_ref listener = shop_listener();
    rig_settle(&rig);
    atomic_store(&rig.memory.countdown, allocation);
    size_t accepted = 0;
    if (shop_try_spawn("shop", listener, NULL) == RELIVE_OK) {
        const relive_send_options from = {RELIVE_SEND_OPTIONS_INIT, .sender = listener};
        for (size_t i = 0; i < sizeof jobs / sizeof *jobs; i++) {
            const relive_raw twin = job(jobs[i]);
            accepted += offer(jobs[i], NULL) == RELIVE_OK;
            relive_tell(rig.system, relive_to(shop.ref), &twin.base, &from, NULL);
        }
    }
    advance(10);
    expect_all_answered(accepted);
    bool has_failed = atomic_exchange(&rig.memory.countdown, 0) == 0;
    rig_free(&rig);
    return has_failed;
}

static void no_answer_is_lost_whichever_allocation_fails(void **state)
{
    (void)state;
    long allocation = 1;
    while (run_with_failure(allocation))
        allocation++;
    assert_true(allocation > 80);
}

static void run_at_random(uint64_t seed)
{
    static const char *const words[] = {"", "", "", "fail", "fatal", "quit", "pass", "reject"};
    static struct rig rig;
    rig_init(&rig, seed);
    rig.options.throughput = 1 + (uint32_t)random_below(&seed, 3);
    shop_init(&rig);
    shop.failures_left = 20;
    shop.stage.performers = 1 + (uint32_t)random_below(&seed, 3);
    shop.stage.mailbox_capacity = 8;
    shop.stage.max_age_ms = (uint32_t)random_below(&seed, 20);
    shop.policy.when_full = (relive_when_full)random_below(&seed, RELIVE_REDIRECT);
    shop.policy.time_to_live_ms = 150 * (uint32_t)random_below(&seed, 2);
    shop.performer.batch_size = 3;
    open_under(RELIVE_RESTART);
    shop_spawn("first", shop.ref);
    size_t accepted = 0;
    for (int i = 0; i < 200; i++) {
        char text[64];
        int traits = (int)random_below(&seed, 24);
        snprintf(text, sizeof text, "x k=%d g=%d p=%d %s", traits % 4, traits / 4 % 2, traits / 8,
                 words[random_below(&seed, sizeof words / sizeof *words)]);
        accepted += offer(text, NULL) == RELIVE_OK;
        for (uint64_t steps = random_below(&seed, 4); steps; steps--)
            rl_manual_host_step(&rig.manual);
        if (random_below(&seed, 10) == 0)
            advance(15);
        if (random_below(&seed, 60) == 0)
            stop(shop.ref, RELIVE_KILL);
    }
    expect_all_answered(accepted);
    rig_free(&rig);
}

static void no_answer_is_lost_in_any_mix_of_troubles(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 150; seed++)
        run_at_random(seed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SHOP_TEST(a_failed_batch_is_handed_out_again_first_and_answers_once),
        SHOP_TEST(after_its_last_attempt_its_askers_are_told),
        SHOP_TEST(another_performer_takes_over_at_once),
        SHOP_TEST(a_batch_that_waits_for_its_next_attempt_can_expire),
        SHOP_TEST(a_stage_lasts_until_its_last_performer_has_stopped),
        SHOP_TEST(performers_that_cannot_start_stop_the_stage),
        SHOP_TEST(a_restart_keeps_the_queue_and_brings_new_performers),
        SHOP_TEST(a_stage_that_is_resumed_without_performers_stops),
        SHOP_TEST(a_stop_makes_dead_letters_of_the_queue),
        SHOP_TEST(a_stop_after_mail_waits_for_the_queue_and_its_retries_but_not_its_age),
        SHOP_TEST(a_kill_comes_after_the_queue_too),
        SHOP_TEST(a_shutdown_drains_a_chain_without_waiting_for_ages),
        SHOP_TEST(a_shutdown_waits_for_a_performer_that_backs_off),
        SHOP_TEST(a_shutdown_that_runs_out_of_time_answers_the_rest),
        cmocka_unit_test(no_answer_is_lost_whichever_allocation_fails),
        cmocka_unit_test(no_answer_is_lost_in_any_mix_of_troubles),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
