/* The steps of a restart and of a stop, the hooks, and failures in each of them. */
#include "tests/runtime/core/probe.h"

static void set_restart_hooks(const char *name)
{
    role(name)->pre_restart = "";
    role(name)->post_restart = "";
}

static void always(relive_directive directive)
{
    role("p")->rules.decider = probe_decider;
    role("p")->directive = directive;
}

static void expect_log(const char *entry)
{
    static const char *const paths[] = {
        [PLAIN] = "/user/p/a", [SPAWNED] = "/user/p/a/a", [WOKEN] = "/durable/a/a"};
    char line[TEXT_BYTES];
    snprintf(line, sizeof line, "%s %s\n", paths[play.flavour], entry);
    const char *found = strstr(play.log, line);
    assert_contains(play.log, line);
    assert_true(found && !strstr(found + 1, line));
}

static void a_restart_takes_its_steps_in_order(void)
{
    always(RELIVE_RESTART);
    role("a")->pre_restart = "stop old";
    role("a")->post_restart = "";
    set_restart_hooks("kept");
    begin_with("a");
    tell("a", "spawn old; spawn kept");
    forget_notes();
    tell("a", "fail 7");
    expect("p:decide(a) a:pre_restart old:stop a:post_restart kept:pre_restart kept:post_restart");
    assert_contains(play.failure, "/a 7 script as told");
    assert_string_equal(play.failed_on, "-");
    ask("kept", "reply here", RELIVE_OK, "here");
}

static void pre_restart_gets_the_cause_and_the_message(void)
{
    set_restart_hooks("a");
    begin_with("a");
    ask("a", "x; fail 7", RELIVE_FAILED, "as told");
    assert_string_equal(play.failed_on, "x; fail 7");
    assert_contains(play.failure, "/a 7 script as told");
    expect_log("7 script restart");
}

static void fail_four_times_with_three_restarts(void)
{
    role("p")->rules.max_restarts = 3;
    open_with("a");
    for (int i = 0; i < 4; i++) {
        ask("a", "reply pong", RELIVE_OK, "pong");
        ask("a", "fail", RELIVE_FAILED, "as told");
    }
    assert_false(is_alive("a"));
    assert_int_equal(play.instances, 4);
    assert_int_equal(rig_counts(&play.rig).restarts, 3);
}

static void restart_hooks_replace_start_and_stop(void)
{
    set_restart_hooks("a");
    fail_four_times_with_three_restarts();
    expect_of(
        "a",
        "start pre_restart post_restart pre_restart post_restart pre_restart post_restart stop");
}

static void default_restart_hooks_call_stop_and_start(void)
{
    fail_four_times_with_three_restarts();
    expect_of("a", "start stop start stop start stop start stop");
}

static void a_default_restart_ends_the_children_unheard_before_the_new_instance(void)
{
    role("a")->pre_start = "spawn kid; watch kid";
    begin_with("a");
    relive_ref first = role("kid")->ref;
    tell("a", "fail");
    expect("a:stop kid:stop a:start kid:start");
    assert_int_not_equal(role("kid")->ref.id, first.id);
}

static void stop_children_in_pre_restart_unwatches_them(void)
{
    role("a")->pre_restart = "stop-children";
    begin_with("a");
    tell("a", "spawn b; spawn c; watch b");
    forget_notes();
    tell("a", "fail");
    expect("a:pre_restart b:stop|c:stop a:start");
}

static void a_start_that_always_fails_uses_up_the_budget_and_gets_no_post_stop(void)
{
    always(RELIVE_RESTART);
    role("p")->rules.max_restarts = 3;
    role("a")->pre_start = "fail";
    open_with("a");
    expect_of("a", "start start start start");
    assert_false(is_alive("a"));
    assert_int_equal(play.instances, 4);
}

static void resuming_a_start_that_always_fails_uses_up_the_budget_too(void)
{
    always(RELIVE_RESUME);
    role("p")->rules.max_restarts = 2;
    role("a")->pre_start = "fail";
    open_with("a");
    expect_of("a", "start start start");
    assert_false(is_alive("a"));
}

static void by_default_a_failure_to_start_stops_the_actor_and_its_children(void)
{
    role("a")->pre_start = "spawn kid; fail 5";
    open_with("a");
    expect_of("a", "start");
    /* A durable turn that fails has no effects. */
    expect_of("kid", play.flavour == PLAIN ? "start stop" : "");
    assert_false(is_alive("a"));
    expect_log("5 - stop");
}

static void start_well_next_time(relive_turn *turn)
{
    (void)turn;
    role("a")->pre_start = NULL;
    request("a", "reply pong");
}

static void the_second_instance_answers_what_was_queued_for_the_first(void)
{
    always(RELIVE_RESTART);
    role("a")->pre_start = "call; fail";
    play.call = start_well_next_time;
    open_with("a");
    expect("a:start p:decide(a) a:start");
    expect_answer(RELIVE_OK, "pong");
    assert_contains(play.failure, "starting as told");
}

static void a_failure_in_post_stop_is_logged_once_and_the_stop_goes_on(void)
{
    role("a")->post_stop = "fail 4";
    begin_with("a");
    stop("a", RELIVE_STOP_NOW);
    expect("a:stop");
    assert_false(is_alive("a"));
    expect_log("4 - carry on");
}

static void a_failure_in_pre_restart_is_logged_once_and_the_restart_goes_on(void)
{
    role("a")->pre_restart = "fail 4";
    begin_with("a");
    tell("a", "fail");
    tell("a", "ping");
    expect("a:pre_restart a:start a:ping");
    expect_log("4 - carry on");
}

static void a_failure_in_post_restart_is_a_failure_to_start(void)
{
    role("a")->pre_restart = "";
    role("a")->post_restart = "fail 4";
    begin_with("a");
    tell("a", "spawn kid");
    tell("a", "fail");
    request("a", "ping");
    expect_answer(RELIVE_STOPPED, "as told");
    expect_of("a", "pre_restart post_restart");
    expect_of("kid", "start stop");
    expect_log("4 - stop");
}

static void a_hook_that_says_no_has_failed(void)
{
    role("a")->pre_start = "reject";
    open_with("a");
    assert_false(is_alive("a"));
}

static void any_other_status_from_a_handler_is_a_failure(void)
{
    begin_with("a");
    ask("a", "reject", RELIVE_REJECTED, "as told");
    ask("a", "unhandled", RELIVE_INVALID, "does not handle 'script'");
    expect("");
    ask("a", "return 61", RELIVE_FAILED, "returned 'io'");
    expect("a:stop a:start");
}

static void the_mailbox_survives_and_the_failed_message_is_not_retried(void)
{
    begin_with("a");
    relive_ref before = role("a")->ref;
    tell("a", "one");
    tell("a", "bad; fail");
    tell("a", "two");
    expect("a:one a:bad a:stop a:start a:two");
    assert_int_equal(role("a")->ref.id, before.id);
}

static void the_asker_is_told_before_the_backoff_is_over(void)
{
    role("p")->rules.backoff_min_ms = 1000;
    begin_with("a");
    ask("a", "fail", RELIVE_FAILED, "as told");
    expect("a:stop");
}

static void only_durable_state_crosses_a_restart(void)
{
    begin_with("a");
    tell("a", "add; add");
    tell("a", "hold; fail");
    tell("a", "count");
    expect_of("a", play.flavour == PLAIN ? "stop start 0" : "stop start 2");
}

static void resume_keeps_the_instance_and_its_children(void)
{
    always(RELIVE_RESUME);
    begin_with("a");
    tell("a", "add; spawn kid");
    forget_notes();
    tell("a", "fail");
    tell("a", "count; tell kid ping");
    expect("p:decide(a) a:1 kid:ping");
    expect_log("0 script resume");
}

static void a_stop_takes_its_steps_in_order(void)
{
    relive_error error;
    begin_with("a");
    spawn_on_top("w");
    tell("a", "spawn kid; tell kid {spawn baby}");
    tell("w", "watch a");
    forget_notes();
    assert_ok(relive_subscribe_dead_letters(play.rig.system, role("w")->ref, &error));
    stop("a", RELIVE_STOP_NOW);
    tell("a", "left");
    expect("baby:stop kid:stop a:stop w:dead(left,stopped,->a) w:ended(a)");
}

static void an_actor_that_is_stopped_at_once_still_runs_both_hooks(void)
{
    begin_with("a");
    tell("a", "spawn kid; tell kid ping; stop kid");
    expect("kid:start kid:stop");
}

static void empty_restart_hooks_keep_one_registration_and_restart_the_children(void)
{
    set_restart_hooks("a");
    role("a")->pre_start = "spawn kid; tell kid register";
    open_with("a");
    expect_of("kid", "start register");
    relive_ref kid = role("kid")->ref;
    for (int i = 0; i < 5; i++) {
        tell("a", "fail");
        expect_of("kid", "stop start");
    }
    assert_int_equal(role("kid")->ref.id, kid.id);
}

static void a_restart_waits_for_earlier_turns_and_keeps_nothing_of_the_failed_one(void)
{
    role("a")->recovered = "count";
    begin_with("a");
    play.rig.manual.paused = RIG_WRITER;
    for (int i = 0; i < 3; i++)
        tell("a", "add");
    request("a", "add; fail");
    tell("a", "count");
    expect("");
    rig_expect_silence(&play.rig);
    play.rig.manual.paused = NULL;
    expect("a:stop a:start a:recovered a:3 a:3");
    expect_answer(RELIVE_FAILED, "as told");
}

static void a_restart_during_replay_applies_each_event_once(void)
{
    always(RELIVE_RESTART);
    begin_with("a");
    for (int i = 0; i < 100; i++)
        tell("a", "add");
    forget_notes();
    play.applies_until_failure = 50;
    tell("a", "fail");
    tell("a", "count");
    expect("p:decide(a) a:stop p:decide(a) a:start a:100");
    assert_contains(play.failure, "starting");
    assert_contains(play.failure, "half applied");
}

static void by_default_a_failure_in_replay_stops_the_actor(void)
{
    begin_with("a");
    tell("a", "add; add");
    forget_notes();
    play.applies_until_failure = 2;
    tell("a", "fail");
    request("a", "count");
    expect_answer(RELIVE_STOPPED, "half applied");
    expect("a:stop");
    assert_false(is_alive("a"));
}

static void resume_never_leaves_half_applied_state(void)
{
    always(RELIVE_RESUME);
    role("a")->recovered = "";
    begin_with("a");
    play.applies_until_failure = 3;
    tell("a", "add");
    ask("a", "add; add", RELIVE_FAILED, "half applied");
    tell("a", "count");
    expect("p:decide(a) a:recovered a:1");
}

static void a_failure_in_recovered_is_a_failure_to_start(void)
{
    role("a")->recovered = "fail 6";
    open_with("a");
    expect("a:start a:recovered a:stop");
    expect_log("6 - stop");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENE(a_restart_takes_its_steps_in_order, ALL),
        SCENE(pre_restart_gets_the_cause_and_the_message, ALL),
        SCENE(restart_hooks_replace_start_and_stop, ALL),
        SCENE(default_restart_hooks_call_stop_and_start, ALL),
        SCENE(a_default_restart_ends_the_children_unheard_before_the_new_instance, ALL),
        SCENE(stop_children_in_pre_restart_unwatches_them, ALL),
        SCENE(a_start_that_always_fails_uses_up_the_budget_and_gets_no_post_stop, ALL),
        SCENE(resuming_a_start_that_always_fails_uses_up_the_budget_too, ALL),
        SCENE(by_default_a_failure_to_start_stops_the_actor_and_its_children, ALL),
        SCENE(the_second_instance_answers_what_was_queued_for_the_first, ALL),
        SCENE(a_failure_in_post_stop_is_logged_once_and_the_stop_goes_on, ALL),
        SCENE(a_failure_in_pre_restart_is_logged_once_and_the_restart_goes_on, ALL),
        SCENE(a_failure_in_post_restart_is_a_failure_to_start, ALL),
        SCENE(a_hook_that_says_no_has_failed, ALL),
        SCENE(any_other_status_from_a_handler_is_a_failure, ALL),
        SCENE(the_mailbox_survives_and_the_failed_message_is_not_retried, ALL),
        SCENE(the_asker_is_told_before_the_backoff_is_over, ALL),
        SCENE(only_durable_state_crosses_a_restart, ALL),
        SCENE(resume_keeps_the_instance_and_its_children, ALL),
        SCENE(a_stop_takes_its_steps_in_order, ALL),
        SCENE(an_actor_that_is_stopped_at_once_still_runs_both_hooks, PLAIN),
        SCENE(empty_restart_hooks_keep_one_registration_and_restart_the_children, ALL),
        SCENE(a_restart_waits_for_earlier_turns_and_keeps_nothing_of_the_failed_one, DURABLE),
        SCENE(a_restart_during_replay_applies_each_event_once, DURABLE),
        SCENE(by_default_a_failure_in_replay_stops_the_actor, DURABLE),
        SCENE(resume_never_leaves_half_applied_state, DURABLE),
        SCENE(a_failure_in_recovered_is_a_failure_to_start, DURABLE),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
