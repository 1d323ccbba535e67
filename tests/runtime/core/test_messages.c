/* Tell, reply, forward, ask and deferred replies; stopping with mail; sharing a worker. */
#include "tests/runtime/core/probe.h"

static void order_holds_for_each_sender_and_receiver(void)
{
    begin_with("a b");
    tell("a", "add; tell b 1; tell b 2");
    tell("a", "tell b 3");
    tell("a", "tell b 4; add");
    expect("b:1 b:2 b:3 b:4");
}

static void a_reply_to_a_tell_goes_to_its_sender(void)
{
    relive_error error;
    begin_with("a b");
    tell("a", "tell b {reply {pong; tell sender again}}");
    expect("a:pong b:again");
    const relive_raw message = script("reply pong");
    const relive_send_options from_a = {RELIVE_SEND_OPTIONS_INIT, .sender = role("a")->ref};
    assert_ok(relive_tell(play.rig.system, address_of("b"), &message.base, &from_a, &error));
    tell("b", "reply nobody");
    expect("a:pong");
}

static void forward_from_a(relive_turn *turn)
{
    if (relive_self(turn).id == role("a")->ref.id)
        run_script(turn, "tell b before; forward b; tell b after");
    else
        run_script(turn, "forwarded; reply pong");
}

static void a_forwarded_message_keeps_its_place_its_sender_and_its_asker(void)
{
    play.call = forward_from_a;
    begin_with("a b c");
    ask("a", "call", RELIVE_OK, "pong");
    expect("b:before b:forwarded b:after");
    tell("c", "tell a call");
    expect_of("b", "before forwarded after");
    expect("c:pong");
}

static void forward_rewritten(relive_turn *turn)
{
    bool is_first = relive_self(turn).id == role("a")->ref.id;
    const relive_raw next = script(is_first ? "once; call" : "twice; reply pong");
    assert_int_equal(relive_forward_as(turn, address_of("c"), NULL), RELIVE_INVALID);
    assert_int_equal(relive_forward_as(turn, address_of(is_first ? "b" : "c"), &next.base),
                     RELIVE_OK);
    assert_int_equal(relive_forward_as(turn, address_of("c"), &next.base), RELIVE_MISUSE);
}

static void a_message_forwarded_as_another_keeps_its_sender_and_its_asker(void)
{
    play.call = forward_rewritten;
    begin_with("a b c d");
    ask("a", "call", RELIVE_OK, "pong");
    expect("b:once c:twice");
    tell("d", "tell a call");
    expect("b:once c:twice d:pong");
    ask("b", "call; reject", RELIVE_REJECTED, "");
    expect("");
    stop("c", RELIVE_STOP_NOW);
    ask("a", "call", RELIVE_STOPPED, "stopped");
}

static void a_forward_to_a_stopped_actor_tells_the_asker(void)
{
    begin_with("a b");
    stop("b", RELIVE_STOP_NOW);
    forget_notes();
    ask("a", "forward b", RELIVE_STOPPED, "stopped");
}

static void a_turn_that_fails_forwards_nothing(void)
{
    begin_with("a b");
    ask("a", "forward b; tell b told; fail", RELIVE_FAILED, "as told");
    expect_of("b", play.flavour == PLAIN ? "told" : "");
}

static void an_actor_asks_without_blocking_and_hears_each_outcome(void)
{
    begin_with("a b");
    tell("a", "ask b {reply x} 1; ask b reject 2; ask b unhandled 3; ask b fail 4");
    tell("a", "meanwhile");
    expect_of(
        "a",
        "meanwhile answer(1,ok,x) answer(2,rejected,-) answer(3,invalid,-) answer(4,failed,-)");
    advance(60000);
    expect_of("a", "");
}

static void an_ask_times_out_once_and_the_late_answer_is_a_dead_letter(void)
{
    relive_error error;
    begin_with("a b c");
    assert_ok(relive_subscribe_dead_letters(play.rig.system, role("c")->ref, &error));
    tell("a", "ask b defer 7 100");
    advance(99);
    expect("");
    advance(1);
    expect("a:answer(7,unknown,-)");
    tell("b", "fulfil late");
    expect("c:dead(relive.Answer,timeout,b>a)");
}

static void an_answer_reaches_the_asker_across_its_restart(void)
{
    begin_with("a b");
    tell("a", "ask b defer 1; ask b defer 2");
    tell("a", "fail");
    expect("a:stop a:start");
    tell("b", "fulfil x");
    expect("a:answer(2,ok,x)");
    advance(30000);
    expect("a:answer(1,unknown,-)");
}

static void an_answer_to_an_asker_that_has_stopped_is_a_dead_letter(void)
{
    begin_with("a b");
    tell("a", "ask b defer 1; stop a");
    expect("a:stop");
    tell("b", "fulfil x");
    expect("");
    assert_int_equal(rig_counts(&play.rig).dead_letters, 1);
}

static void a_threads_ask_gets_the_reply_or_times_out(void)
{
    relive_error error;
    relive_answer *answer;
    const relive_raw quick = script("reply pong"), slow = script("defer");
    const relive_send_options options = {RELIVE_SEND_OPTIONS_INIT, .timeout_ms = 50};
    begin_with("a");
    assert_ok(relive_ask(play.rig.system, address_of("a"), &quick.base, &options, &answer, &error));
    assert_string_equal(relive_message_text(answer->reply), "pong");
    relive_answer_free(answer);
    assert_status(
        relive_ask(play.rig.system, address_of("a"), &slow.base, &options, &answer, &error),
        RELIVE_UNKNOWN, &error);
    assert_null(answer);
    assert_ok(relive_fulfil(play.rig.system, play.promise, &quick.base, NULL, &error));
}

static void a_promise_is_kept_once_by_the_host_or_any_actor(void)
{
    relive_error error;
    begin_with("a b");
    request("a", "defer");
    rig_expect_silence(&play.rig);
    assert_ok(relive_fulfil(play.rig.system, play.promise, NULL, "no", &error));
    expect_answer(RELIVE_REJECTED, "no");
    assert_status(relive_fulfil(play.rig.system, play.promise, NULL, NULL, &error),
                  RELIVE_NOT_FOUND, &error);
    ask("a", "defer; tell b {fulfil later}", RELIVE_OK, "later");
    ask("a", "defer; fulfil now", RELIVE_OK, "now");
    tell("b", "tell a {defer; tell a {fulfil told}}");
    expect("b:told");
}

static void a_restart_or_stop_breaks_the_promises(void)
{
    begin_with("a");
    ask("a", "defer; fail", RELIVE_FAILED, "as told");
    request("a", "defer");
    tell("a", "fail");
    expect_answer(RELIVE_UNKNOWN, "restarted or stopped");
    ask("a", "defer; stop a", RELIVE_UNKNOWN, "restarted or stopped");
}

static void a_full_mailbox_refuses_at_once(void)
{
    relive_error error;
    const relive_raw message = script("3");
    role("a")->mailbox_capacity = 2;
    begin_with("a");
    tell("a", "1");
    tell("a", "2");
    assert_status(relive_tell(play.rig.system, address_of("a"), &message.base, NULL, &error),
                  RELIVE_OVERLOADED, &error);
    assert_contains(error.message, "/a is full");
    expect("a:1 a:2");
    assert_int_equal(rig_counts(&play.rig).refused, 1);
}

static void a_graceful_stop_comes_after_the_queued_mail(void)
{
    begin_with("a");
    tell("a", "1");
    tell("a", "fail");
    tell("a", "2");
    stop("a", RELIVE_STOP_AFTER_MAIL);
    request("a", "3");
    expect("a:1 a:stop a:start a:2 a:stop");
    expect_answer(RELIVE_STOPPED, "has stopped");
}

static void an_actor_that_stops_itself_answers_first_and_takes_no_more(void)
{
    begin_with("a");
    request("a", "add; stop a; reply bye");
    request("a", "never");
    expect_answer(RELIVE_OK, "bye");
    expect_answer(RELIVE_STOPPED, "");
    expect("a:stop");
}

static void a_durable_actor_whose_turn_is_not_stored_does_not_stop_itself(void)
{
    begin_with("a");
    rl_memory_store_fail_commit(play.rig.store, COMMIT_REFUSED, 0);
    request("a", "add; stop a");
    tell("a", "count");
    expect_answer(RELIVE_NOT_STORED, "");
    advance(1000);
    expect("a:0");
}

static void a_durable_actors_children_are_stopped_behind_its_last_write(void)
{
    begin_with("a");
    tell("a", "spawn kid");
    forget_notes();
    play.rig.manual.paused = RIG_WRITER;
    tell("a", "add");
    expect("");
    stop("a", RELIVE_STOP_NOW);
    expect("");
    play.rig.manual.paused = NULL;
    expect("kid:stop a:stop");
}

static void a_stop_that_runs_out_of_time_says_so_and_keeps_nothing(void)
{
    relive_error error;
    role("p")->rules.decider = probe_decider;
    role("p")->directive = RELIVE_RESUME;
    begin_with("a");
    assert_status(relive_stop(play.rig.system, address_of("a"), RELIVE_KILL, 10, &error),
                  RELIVE_TIMEOUT, &error);
    long live = atomic_load(&play.rig.memory.live);
    assert_status(relive_stop(play.rig.system, address_of("a"), RELIVE_KILL, 10, &error),
                  RELIVE_TIMEOUT, &error);
    assert_int_equal(atomic_load(&play.rig.memory.live), live);
    assert_ok(relive_stop(play.rig.system, address_of("a"), RELIVE_STOP_NOW, 10, &error));
    assert_ok(relive_stop(play.rig.system, address_of("a"), RELIVE_STOP_NOW, 10, &error));
}

static void queue_for_two(const char *text)
{
    play.rig.options.workers = 1;
    begin_with("a b");
    for (int i = 0; i < 4; i++) {
        tell("a", text);
        tell("b", text);
    }
}

static void an_actor_gives_way_after_its_throughput(void)
{
    play.rig.options.throughput = 3;
    queue_for_two("x");
    expect("a:x a:x a:x b:x b:x b:x a:x b:x");
}

static void an_actor_gives_way_at_its_deadline(void)
{
    play.rig.options.throughput = 100;
    play.rig.options.throughput_deadline_us = 1500;
    queue_for_two("take 1; x");
    expect("a:x a:x b:x b:x a:x a:x b:x b:x");
}

static void hit_back_until_c_has_run(relive_turn *turn)
{
    assert_true(++play.instances < 1000);
    if (play.instances == 1)
        tell("c", "ran");
    if (!play.note_count)
        run_script(turn, "tell sender call");
}

static void two_actors_that_keep_waking_each_other_starve_nobody(void)
{
    play.rig.options.workers = 1;
    play.call = hit_back_until_c_has_run;
    begin_with("a b c");
    tell("a", "tell b call");
    expect("c:ran");
}

static void an_idle_system_has_no_task_with_a_deadline(void)
{
    begin_with("a b");
    tell("a", "add; ask b {reply x} 1; timer t x 10; fail");
    advance(60000);
    /* A wait without end moves the clock to any deadline that there is. */
    struct latch never = {0};
    int64_t before = play.rig.manual.now_ns;
    assert_false(rl_wait(&play.rig.manual.host, &never, DEADLINE_NEVER));
    assert_int_equal(play.rig.manual.now_ns, before);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENE(order_holds_for_each_sender_and_receiver, ALL),
        SCENE(a_reply_to_a_tell_goes_to_its_sender, ALL),
        SCENE(a_forwarded_message_keeps_its_place_its_sender_and_its_asker, ALL),
        SCENE(a_message_forwarded_as_another_keeps_its_sender_and_its_asker, ALL),
        SCENE(a_forward_to_a_stopped_actor_tells_the_asker, ALL),
        SCENE(a_turn_that_fails_forwards_nothing, ALL),
        SCENE(an_actor_asks_without_blocking_and_hears_each_outcome, ALL),
        SCENE(an_ask_times_out_once_and_the_late_answer_is_a_dead_letter, ALL),
        SCENE(an_answer_reaches_the_asker_across_its_restart, ALL),
        SCENE(an_answer_to_an_asker_that_has_stopped_is_a_dead_letter, ALL),
        SCENE(a_threads_ask_gets_the_reply_or_times_out, ALL),
        SCENE(a_promise_is_kept_once_by_the_host_or_any_actor, ALL),
        SCENE(a_restart_or_stop_breaks_the_promises, ALL),
        SCENE(a_full_mailbox_refuses_at_once, ALL),
        SCENE(a_graceful_stop_comes_after_the_queued_mail, ALL),
        SCENE(an_actor_that_stops_itself_answers_first_and_takes_no_more, ALL),
        SCENE(a_durable_actor_whose_turn_is_not_stored_does_not_stop_itself, DURABLE),
        SCENE(a_durable_actors_children_are_stopped_behind_its_last_write, DURABLE),
        SCENE(a_stop_that_runs_out_of_time_says_so_and_keeps_nothing, ALL),
        SCENE(an_actor_gives_way_after_its_throughput, ALL),
        SCENE(an_actor_gives_way_at_its_deadline, ALL),
        SCENE(two_actors_that_keep_waking_each_other_starve_nobody, PLAIN),
        SCENE(an_idle_system_has_no_task_with_a_deadline, ALL),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
