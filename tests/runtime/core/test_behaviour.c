/* Become, the stash, timers and the receive timeout. */
#include "tests/runtime/core/probe.h"

static void behaviours_form_a_stack_over_the_first(void)
{
    begin_with("a");
    tell("a", "become 2; 1");
    tell("a", "push 3");
    tell("a", "unbecome");
    tell("a", "become 3");
    tell("a", "unbecome");
    tell("a", "unbecome; 2");
    tell("a", "3");
    expect("a:1 a:second a:third a:second a:third a:2 a:3");
}

static void a_restart_brings_back_the_first_behaviour(void)
{
    begin_with("a");
    tell("a", "become 2; push 3");
    tell("a", "fail");
    tell("a", "ping");
    expect("a:third a:stop a:start a:ping");
}

static void the_stack_is_bounded(void)
{
    begin_with("a");
    for (int i = 0; i < RELIVE_MAX_BEHAVIOURS; i++)
        tell("a", "push 2");
    forget_notes();
    tell("a", "push 3");
    expect("a:second a:!invalid");
}

static void a_durable_actor_cannot_become(void)
{
    begin_with("a");
    tell("a", "become 2; push 2; unbecome");
    expect("a:!misuse a:!misuse a:!misuse");
}

static void stash_three(void)
{
    begin_with("a");
    tell("a", "hold");
    request("a", "1");
    request("a", "2");
    request("a", "3");
    rig_expect_silence(&play.rig);
}

static void expect_three_answers(relive_status status)
{
    for (int i = 0; i < 3; i++)
        expect_answer(status, "");
}

static void the_stash_goes_before_the_mailbox_oldest_first(void)
{
    stash_three();
    tell("a", "!unstash");
    tell("a", "4");
    expect("a:1 a:2 a:3 a:4");
    expect_three_answers(RELIVE_OK);
}

static void a_restart_hands_the_stash_to_the_new_instance(void)
{
    stash_three();
    tell("a", "!fail");
    tell("a", "4");
    expect("a:stop a:start a:1 a:2 a:3 a:4");
    expect_three_answers(RELIVE_OK);
}

static void a_stop_makes_dead_letters_of_the_stash(void)
{
    stash_three();
    stop("a", RELIVE_STOP_AFTER_MAIL);
    expect_three_answers(RELIVE_STOPPED);
    assert_int_equal(rig_counts(&play.rig).dead_letters, 3);
}

static void a_full_stash_refuses_and_the_actor_carries_on(void)
{
    role("a")->stash_capacity = 3;
    stash_three();
    ask("a", "4", RELIVE_OVERLOADED, "stash of");
    tell("a", "!unstash");
    expect("a:1 a:2 a:3");
    expect_three_answers(RELIVE_OK);
}

static void stash_and_unstash_once(relive_turn *turn)
{
    const struct context *context = relive_context(turn);
    run_script(turn, context->is_stashing ? "stash; unstash" : "4");
}

static void unstashing_includes_what_the_same_turn_stashed(void)
{
    play.call = stash_and_unstash_once;
    stash_three();
    tell("a", "!call");
    tell("a", "5");
    expect("a:1 a:2 a:3 a:4 a:5");
}

static void timers_fire_once_in_the_order_of_their_deadlines(void)
{
    begin_with("a");
    tell("a", "timer c 30 30; timer a 10 10; timer d 31 30; timer b 20 20; timer now 0 0");
    advance(9);
    expect("a:0");
    advance(1);
    expect("a:10");
    advance(1000);
    expect("a:20 a:30 a:31");
}

static void a_periodic_timer_keeps_its_beat_until_it_is_cancelled(void)
{
    begin_with("a");
    tell("a", "timer t tick 5 10");
    advance(24);
    expect("a:tick a:tick");
    advance(1);
    expect("a:tick");
    tell("a", "cancel t; cancel unknown");
    advance(100);
    expect("");
}

static void a_periodic_timer_queues_one_message_at_a_time(void)
{
    begin_with("a");
    tell("a", "timer t tick 10 10");
    expect("");
    play.rig.manual.paused = RIG_WORKERS;
    advance(1000);
    play.rig.manual.paused = NULL;
    expect("a:tick");
}

/* The script is handled with the message of the timer "t" queued behind it. */
static void overtake_timer(const char *timer, const char *text)
{
    tell("a", timer);
    expect("");
    play.rig.manual.paused = RIG_WORKERS;
    tell("a", text);
    advance(10);
    play.rig.manual.paused = NULL;
    advance(100);
}

static void a_queued_timer_can_be_cancelled_or_replaced(void)
{
    begin_with("a");
    overtake_timer("timer t old 10", "cancel t");
    overtake_timer("timer t old 10 10", "cancel t");
    overtake_timer("timeout 10", "timeout 0");
    overtake_timer("timer t old 10 10", "timer t new 10");
    expect("a:new");
}

static void a_restart_or_stop_cancels_timers_and_the_receive_timeout(void)
{
    begin_with("a");
    overtake_timer("timer t old 10 10; timer u old 50; timeout 20", "fail");
    expect("a:stop a:start");
    overtake_timer("timer t old 10 10; timer u old 50; timeout 20", "stop a");
    expect("a:stop");
    assert_int_equal(rig_counts(&play.rig).dead_letters, 0);
}

static void a_resume_keeps_timers(void)
{
    role("p")->rules.decider = probe_decider;
    role("p")->directive = RELIVE_RESUME;
    begin_with("a");
    overtake_timer("timer t kept 10", "fail");
    expect("p:decide(a) a:kept");
}

static void set_farthest_timers(relive_turn *turn)
{
    const relive_raw message = script("never");
    assert_int_equal(relive_set_transient_timer(turn, "t", &message.base, UINT64_MAX, UINT64_MAX),
                     RELIVE_OK);
    assert_int_equal(relive_set_receive_timeout(turn, UINT64_MAX), RELIVE_OK);
}

static void the_longest_delay_does_not_overflow(void)
{
    play.call = set_farthest_timers;
    begin_with("a");
    tell("a", "call");
    advance(1000000);
    expect("");
}

static void the_receive_timeout_comes_after_each_quiet_spell(void)
{
    begin_with("a");
    tell("a", "timeout 100");
    advance(60);
    tell("a", "ping");
    advance(99);
    expect("a:ping");
    advance(1);
    expect("a:silence");
    advance(200);
    expect("a:silence a:silence");
    tell("a", "timeout 0");
    advance(1000);
    expect("");
}

static void a_periodic_timer_does_not_hold_up_a_shutdown(void)
{
    relive_error error;
    begin_with("a");
    tell("a", "timer t {take 2} 1 1");
    assert_ok(relive_shutdown(play.rig.system, 1000, &error));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENE(behaviours_form_a_stack_over_the_first, PLAIN),
        SCENE(a_restart_brings_back_the_first_behaviour, PLAIN),
        SCENE(the_stack_is_bounded, PLAIN),
        SCENE(a_durable_actor_cannot_become, DURABLE),
        SCENE(the_stash_goes_before_the_mailbox_oldest_first, ALL),
        SCENE(a_restart_hands_the_stash_to_the_new_instance, ALL),
        SCENE(a_stop_makes_dead_letters_of_the_stash, ALL),
        SCENE(a_full_stash_refuses_and_the_actor_carries_on, ALL),
        SCENE(unstashing_includes_what_the_same_turn_stashed, ALL),
        SCENE(timers_fire_once_in_the_order_of_their_deadlines, ALL),
        SCENE(a_periodic_timer_keeps_its_beat_until_it_is_cancelled, ALL),
        SCENE(a_periodic_timer_queues_one_message_at_a_time, ALL),
        SCENE(a_queued_timer_can_be_cancelled_or_replaced, ALL),
        SCENE(a_restart_or_stop_cancels_timers_and_the_receive_timeout, ALL),
        SCENE(a_resume_keeps_timers, ALL),
        SCENE(the_longest_delay_does_not_overflow, PLAIN),
        SCENE(the_receive_timeout_comes_after_each_quiet_spell, ALL),
        SCENE(a_periodic_timer_does_not_hold_up_a_shutdown, ALL),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
