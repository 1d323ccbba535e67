/* Deciders, escalation, suspension, budgets and backoff. */
#include "tests/runtime/core/probe.h"

static void always(const char *parent, relive_directive directive)
{
    role(parent)->rules.decider = probe_decider;
    role(parent)->directive = directive;
}

/* Waits, fails "a", and tells whether it is still there. */
static bool survives_after(int64_t milliseconds)
{
    advance(milliseconds);
    tell("a", "fail");
    forget_notes();
    return is_alive("a");
}

/* Fails "a", and measures how long its next message is held. */
static int64_t backoff_ms(void)
{
    int64_t waited = 0;
    tell("a", "fail");
    tell("a", "ping");
    expect("a:stop");
    for (; !play.note_count && waited < 10000; waited++)
        advance(1);
    expect("a:start a:ping");
    return waited;
}

static void without_limits_an_actor_is_restarted_for_ever(void)
{
    begin_with("a");
    for (int i = 0; i < 100; i++)
        assert_true(survives_after(0));
    assert_int_equal(rig_counts(&play.rig).restarts, 100);
}

static void the_window_is_fixed_and_opens_at_a_failure(void)
{
    role("p")->rules.max_restarts = 2;
    role("p")->rules.window_ms = 1000;
    begin_with("a b");
    assert_true(survives_after(600));
    assert_true(survives_after(900));
    assert_true(survives_after(200));
    assert_true(survives_after(100));
    assert_false(survives_after(100));
    assert_true(is_alive("b"));
    assert_null(strstr(play.log, "escalate"));
}

static bool survives_a_third_failure_after_700_ms(uint64_t window_ms)
{
    role("p")->rules.max_restarts = 2;
    role("p")->rules.window_ms = window_ms;
    begin_with("a");
    assert_true(survives_after(0));
    assert_true(survives_after(0));
    return survives_after(700);
}

static void the_budget_is_new_after_the_window(void)
{
    assert_true(survives_a_third_failure_after_700_ms(500));
}

static void without_a_window_the_budget_is_for_life(void)
{
    assert_false(survives_a_third_failure_after_700_ms(0));
}

static void the_longest_window_does_not_overflow(void)
{
    assert_false(survives_a_third_failure_after_700_ms(UINT64_MAX));
}

static void a_budget_of_zero_never_restarts(void)
{
    role("p")->rules.has_max_restarts = true;
    role("p")->rules.window_ms = 1000;
    begin_with("a");
    assert_false(survives_after(0));
}

static void a_window_of_thirty_days_alone_allows_one_restart(void)
{
    const int64_t day = INT64_C(86400000);
    role("p")->rules.window_ms = (uint64_t)(30 * day);
    begin_with("a");
    assert_true(survives_after(0));
    assert_true(survives_after(31 * day));
    assert_false(survives_after(29 * day));
}

static void one_for_one_restarts_the_failed_child_alone(void)
{
    begin_with("a b c");
    tell("b", "fail");
    expect("b:stop b:start");
}

static void all_for_one_restarts_every_child_with_the_cause(void)
{
    role("p")->rules.all_for_one = true;
    role("a")->pre_restart = role("b")->pre_restart = role("c")->pre_restart = "";
    role("a")->post_restart = role("b")->post_restart = role("c")->post_restart = "";
    begin_with("a b c");
    tell("b", "fail 9");
    expect_of("a", "pre_restart post_restart");
    expect_of("b", "pre_restart post_restart");
    expect_of("c", "pre_restart post_restart");
    assert_contains(play.failure, "/b 9 script as told");
}

static void all_for_one_charges_every_sibling_and_stops_all_when_one_is_spent(void)
{
    role("p")->rules.all_for_one = true;
    role("p")->rules.max_restarts = 2;
    begin_with("a b c");
    assert_true(survives_after(0));
    tell("b", "fail");
    forget_notes();
    tell("c", "fail");
    expect("a:stop|b:stop|c:stop");
}

static void all_for_one_leaves_siblings_alone_at_a_resume_or_a_normal_stop(void)
{
    always("p", RELIVE_RESUME);
    role("p")->rules.all_for_one = true;
    begin_with("a b c");
    tell("a", "fail");
    expect("p:decide(a)");
    stop("b", RELIVE_STOP_NOW);
    expect("b:stop");
    role("p")->directive = RELIVE_STOP;
    tell("a", "fail");
    expect("p:decide(a) a:stop|c:stop");
}

static void backoff_doubles_up_to_its_maximum_and_resets_after_a_quiet_spell(void)
{
    role("p")->rules = (relive_supervision){RELIVE_SUPERVISION_INIT, .backoff_min_ms = 10,
                                            .backoff_max_ms = 50, .backoff_reset_ms = 200};
    begin_with("a");
    assert_int_equal(backoff_ms(), 10);
    assert_int_equal(backoff_ms(), 20);
    assert_int_equal(backoff_ms(), 40);
    for (int i = 0; i < 70; i++)
        assert_int_equal(backoff_ms(), 50);
    advance(199);
    assert_int_equal(backoff_ms(), 50);
    advance(200);
    assert_int_equal(backoff_ms(), 10);
}

static void jitter_adds_up_to_its_share(void)
{
    role("p")->rules = (relive_supervision){RELIVE_SUPERVISION_INIT, .backoff_min_ms = 40,
                                            .backoff_max_ms = 40, .backoff_jitter_percent = 50};
    begin_with("a");
    uint64_t seen = 0;
    for (int i = 0; i < 30; i++) {
        int64_t waited = backoff_ms();
        assert_in_range(waited, 40, 60);
        seen |= UINT64_C(1) << (waited % 64);
    }
    assert_true(__builtin_popcountll(seen) > 5);
}

static void a_stop_does_not_wait_for_the_backoff(void)
{
    role("p")->rules.backoff_min_ms = 1000;
    begin_with("a");
    tell("a", "fail");
    request("a", "ping");
    expect("a:stop");
    stop("a", RELIVE_STOP_NOW);
    expect_answer(RELIVE_STOPPED, "");
    advance(2000);
    expect("");
}

/* Leaves "a" sitting out a backoff, with a child and a grandchild that it keeps. */
static void suspend_a_family(void)
{
    role("p")->rules.backoff_min_ms = 100;
    role("a")->pre_restart = role("kid")->pre_restart = "";
    begin_with("a");
    tell("a", "spawn kid; tell kid {spawn baby}");
    forget_notes();
    tell("a", "fail");
    expect("a:pre_restart");
}

static void suspension_reaches_all_descendants(void)
{
    suspend_a_family();
    tell("kid", "ping");
    tell("baby", "ping");
    advance(99);
    expect("");
    advance(1);
    expect_of("kid", "pre_restart start ping");
    expect_of("baby", "stop start ping");
}

static void a_shutdown_waits_for_mail_that_a_backoff_holds(void)
{
    relive_error error;
    suspend_a_family();
    request("baby", "reply pong");
    assert_ok(relive_shutdown(play.rig.system, 1000, &error));
    expect_answer(RELIVE_OK, "pong");
}

static void a_kill_fails_the_actor_after_its_mail_and_by_default_stops_it(void)
{
    begin_with("a");
    tell("a", "before");
    stop("a", RELIVE_KILL);
    request("a", "after");
    expect("a:before a:stop");
    expect_answer(RELIVE_STOPPED, "killed");
    assert_contains(play.log, "/a -2 - stop");
}

static void a_decider_may_restart_after_a_kill(void)
{
    always("p", RELIVE_RESTART);
    begin_with("a b");
    tell("b", "kill a; tell a after");
    expect("p:decide(a) a:stop a:start a:after");
}

static void a_cause_that_is_not_covered_goes_to_the_grandparent(void)
{
    always("p", RELIVE_RESTART);
    always("a", (relive_directive)42);
    role("a")->pre_restart = "stop-children";
    begin_with("a");
    tell("a", "spawn kid");
    forget_notes();
    tell("kid", "fail 3");
    expect("a:decide(kid) p:decide(a) a:pre_restart kid:stop a:start");
    assert_contains(play.failure, "/a/kid 3 script as told");
    assert_string_equal(play.failed_on, "-");
    assert_contains(play.log, "/a/kid 3 script escalate\n");
    assert_contains(play.log, "/a 3 script restart\n");
}

static void a_resume_reaches_the_descendant_whose_failure_was_escalated(void)
{
    always("p", RELIVE_RESUME);
    begin_with("a");
    tell("a", "spawn kid; tell kid {spawn baby}");
    forget_notes();
    tell("baby", "add; fail -1");
    tell("baby", "count");
    expect("p:decide(a) baby:1");
}

static void a_decider_that_fails_fails_the_parent(void)
{
    always("a", RELIVE_RESUME);
    role("a")->deciding = "fail 8";
    role("a")->pre_start = "spawn kid";
    begin_with("a");
    tell("kid", "fail");
    request("kid", "ping");
    expect("a:decide(kid) a:stop kid:stop a:start kid:start");
    expect_answer(RELIVE_STOPPED, "");
    assert_int_equal(rig_counts(&play.rig).dead_letters, 1);
    assert_contains(play.log, "/a 8 - restart\n");
    ask("kid", "reply pong", RELIVE_OK, "pong");
}

static relive_directive stop_at_ten(relive_turn *turn, void *state, relive_ref child,
                                    const relive_failure *failure)
{
    struct context *context = state;
    assert_ptr_equal(context, relive_context(turn));
    assert_int_equal(failure->actor.id, child.id);
    return ++context->decisions == 10 ? RELIVE_STOP : RELIVE_RESTART;
}

static void a_decider_counts_in_the_parents_state(void)
{
    role("p")->rules.decider = stop_at_ten;
    begin_with("a");
    for (int i = 1; i <= 10; i++)
        assert_int_equal(survives_after(0), i < 10);
}

static void let_others_run(relive_turn *turn)
{
    (void)turn;
    rig_settle(&play.rig);
}

/* The first decision stops "b", whose own failure is by then waiting for the second. */
static void a_failure_of_an_earlier_child_of_the_name_is_ignored(void)
{
    always("p", RELIVE_RESTART);
    role("p")->deciding = "call; watch b {spawn b}; stop b";
    play.call = let_others_run;
    begin_with("a b");
    tell("a", "fail");
    tell("b", "fail");
    expect_of("p", "decide(a)");
    expect_of("b", "stop start");
    assert_contains(play.log, "/user/p/b 0 script stop\n");
    ask("b", "reply pong", RELIVE_OK, "pong");
}

static relive_directive by_cause(relive_turn *turn, void *state, relive_ref child,
                                 const relive_failure *failure)
{
    (void)state;
    (void)child;
    /* The children get ahead of their parent, as they can on threads. */
    let_others_run(turn);
    return (relive_directive)failure->cause;
}

static void a_resume_that_a_restart_overtook_does_not_end_a_later_failure(void)
{
    role("p")->rules.decider = by_cause;
    role("p")->rules.all_for_one = true;
    begin_with("a b");
    tell("a", "fail 2");
    tell("b", "fail 1");
    tell("b", "fail 3");
    tell("b", "never");
    expect_of("b", "stop start stop");
}

static void note_termination(void *host, const relive_failure *failure)
{
    (void)host;
    assert_int_equal(failure->cause, RELIVE_CAUSE_FATAL);
    expect_of("kid", "stop");
    expect_of("a", "stop");
    expect_of("other", "stop");
    snprintf(play.failed_on, sizeof play.failed_on, "%s", failure->path);
}

static void an_escalation_past_the_guardian_stops_the_system_and_tells_the_host(void)
{
    relive_error error;
    play.rig.options.terminated = note_termination;
    begin_with("a");
    spawn_on_top("other");
    tell("a", "spawn kid");
    forget_notes();
    request("kid", "fail -1");
    request("kid", "ping");
    expect_answer(RELIVE_FAILED, "as told");
    expect_answer(RELIVE_CLOSED, "/kid failed: as told");
    assert_contains(play.failed_on, "/a/kid");
    assert_false(is_alive("other"));
    assert_status(relive_shutdown(play.rig.system, 10, &error), RELIVE_FAILED, &error);
    assert_contains(error.message, "/a/kid failed");
}

static void run_out_of_memory(relive_turn *turn)
{
    (void)turn;
    atomic_store(&play.rig.memory.countdown, 1);
}

static void a_guardians_decider_that_fails_with_no_memory_left_still_tells_the_host(void)
{
    relive_error error;
    always("p", RELIVE_RESUME);
    role("p")->deciding = "call; fail";
    play.call = run_out_of_memory;
    begin_with("a");
    ask("a", "fail", RELIVE_FAILED, "as told");
    assert_status(relive_shutdown(play.rig.system, 10, &error), RELIVE_FAILED, &error);
}

static void the_guardian_has_the_hosts_strategy(void)
{
    const relive_supervision once = {RELIVE_SUPERVISION_INIT, .max_restarts = 1};
    play.rig.options.guardian = &once;
    begin_with("");
    spawn_on_top("a");
    assert_true(survives_after(0));
    assert_false(survives_after(0));
}

static void check_entry(void *context, const relive_log_entry *entry)
{
    (void)context;
    assert_int_equal(entry->level, RELIVE_LOG_ERROR);
    assert_int_equal(entry->status, RELIVE_FAILED);
    assert_string_equal(entry->actor, "/user/p/a");
    assert_int_equal(entry->cause, 12);
    assert_string_equal(entry->message_type, "script");
    assert_string_equal(entry->decision, "restart");
    assert_string_equal(entry->text, "/user/p/a failed on script (restart): as told");
    play.rig.log_entries++;
}

static void the_log_gets_each_failure_with_its_path_cause_type_and_decision(void)
{
    play.rig.options.log = check_entry;
    begin_with("a");
    ask("a", "fail 12", RELIVE_FAILED, "as told");
    assert_int_equal(play.rig.log_entries, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENE(without_limits_an_actor_is_restarted_for_ever, ALL),
        SCENE(the_window_is_fixed_and_opens_at_a_failure, ALL),
        SCENE(the_budget_is_new_after_the_window, ALL),
        SCENE(without_a_window_the_budget_is_for_life, ALL),
        SCENE(the_longest_window_does_not_overflow, PLAIN),
        SCENE(a_budget_of_zero_never_restarts, ALL),
        SCENE(a_window_of_thirty_days_alone_allows_one_restart, ALL),
        SCENE(one_for_one_restarts_the_failed_child_alone, ALL),
        SCENE(all_for_one_restarts_every_child_with_the_cause, ALL),
        SCENE(all_for_one_charges_every_sibling_and_stops_all_when_one_is_spent, ALL),
        SCENE(all_for_one_leaves_siblings_alone_at_a_resume_or_a_normal_stop, ALL),
        SCENE(backoff_doubles_up_to_its_maximum_and_resets_after_a_quiet_spell, ALL),
        SCENE(jitter_adds_up_to_its_share, ALL),
        SCENE(a_stop_does_not_wait_for_the_backoff, ALL),
        SCENE(suspension_reaches_all_descendants, ALL),
        SCENE(a_shutdown_waits_for_mail_that_a_backoff_holds, ALL),
        SCENE(a_kill_fails_the_actor_after_its_mail_and_by_default_stops_it, ALL),
        SCENE(a_decider_may_restart_after_a_kill, ALL),
        SCENE(a_cause_that_is_not_covered_goes_to_the_grandparent, ALL),
        SCENE(a_resume_reaches_the_descendant_whose_failure_was_escalated, ALL),
        SCENE(a_decider_that_fails_fails_the_parent, ALL),
        SCENE(a_decider_counts_in_the_parents_state, CHILDREN),
        SCENE(a_failure_of_an_earlier_child_of_the_name_is_ignored, PLAIN),
        SCENE(a_resume_that_a_restart_overtook_does_not_end_a_later_failure, PLAIN),
        SCENE(an_escalation_past_the_guardian_stops_the_system_and_tells_the_host, ALL),
        SCENE(a_guardians_decider_that_fails_with_no_memory_left_still_tells_the_host, WOKEN),
        SCENE(the_guardian_has_the_hosts_strategy, PLAIN),
        SCENE(the_log_gets_each_failure_with_its_path_cause_type_and_decision, PLAIN),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
