/* Full mailboxes that refuse, drop or redirect; expiry; and the adaptive bound. */
#include "tests/runtime/overload/jam.h"

static uint32_t seen_retry_after_ms;

/* Enough messages for the moving average to forget all before them. */
static void set_pace(const char *name, const char *text)
{
    for (int i = 0; i < 200; i++)
        ask(name, text, RELIVE_OK, "");
}

static uint32_t take_retry_after(void)
{
    relive_answer *answer = rig_take(&play.rig, RELIVE_OVERLOADED);
    uint32_t retry_after_ms = answer->retry_after_ms;
    relive_answer_free(answer);
    return retry_after_ms;
}

static void a_full_mailbox_refuses_until_there_is_room(void)
{
    limit("a", 2, RELIVE_REFUSE);
    begin_jammable("a", "d");
    tell("a", "x");
    tell("a", "y");
    expect_full("a");
    expect("a:x a:y");
    ask("a", "reply z", RELIVE_OK, "z");
    assert_int_equal(rig_counts(&play.rig).refused, 1);
    assert_int_equal(rig_counts(&play.rig).dead_letters, 0);
}

static void the_bound_in_bytes_counts_what_is_queued(void)
{
    relive_error error;
    role("a")->policy.max_bytes = 10;
    begin_with("a");
    for (int round = 0; round < 3; round++) {
        tell("a", "four");
        tell("a", "five5");
        assert_status(offer("a", "xy", &error), RELIVE_OVERLOADED, &error);
        assert_contains(error.message, "2 messages of 9 bytes");
        tell("a", "z");
        expect("a:four a:five5 a:z");
    }
    assert_status(offer("a", "elevenbytes", &error), RELIVE_INVALID, &error);
    assert_contains(error.message, "has 11 bytes");
}

static void tell_a_and_keep_retry_after(relive_turn *turn)
{
    const relive_raw message = script("x");
    assert_int_equal(relive_turn_retry_after_ms(turn), 0);
    assert_int_equal(relive_turn_tell(turn, address_of("a"), &message.base, NULL),
                     RELIVE_OVERLOADED);
    seen_retry_after_ms = relive_turn_retry_after_ms(turn);
}

static void retry_after_is_the_queue_times_the_measured_pace(void)
{
    relive_error error;
    const relive_raw message = script("x");
    limit("a", 20, RELIVE_REFUSE);
    begin_jammable("a", "b");
    set_pace("a", "take 10");
    set_pace("b", "");
    tell("a", "take 10; fail");
    forget_notes();
    assert_int_equal(fill("a", ""), 20);
    assert_in_range(expect_full("a"), 195, 200);
    assert_status(relive_ask(play.rig.system, address_of("a"), &message.base, NULL, NULL, &error),
                  RELIVE_OVERLOADED, &error);
    assert_in_range(error.retry_after_ms, 195, 200);

    play.call = tell_a_and_keep_retry_after;
    ask("b", "call", RELIVE_OK, "");
    assert_in_range(seen_retry_after_ms, 195, 200);
    request("b", "forward a");
    assert_in_range(take_retry_after(), 195, 200);
}

static void retry_after_holds_for_handlers_that_take_many_seconds(void)
{
    limit("a", 3, RELIVE_REFUSE);
    begin_with("a");
    set_pace("a", "take 20000");
    fill("a", "");
    assert_in_range(expect_full("a"), 59000, 60000);
}

static void an_actor_that_overflows_is_timed_though_its_like_are_quick(void)
{
    limit("a", 2, RELIVE_REFUSE);
    begin_with("a");
    set_pace("a", "");
    fill("a", "take 1600");
    take_all();
    fill("a", "");
    assert_true(expect_full("a") >= 200);
}

static void dropping_the_oldest_tells_its_asker_and_dead_letters(void)
{
    limit("a", 2, RELIVE_DROP_OLDEST);
    begin_jammable("a", "d");
    request("a", "x");
    tell("a", "y");
    tell("a", "z");
    assert_true(take_retry_after() > 0);
    expect_of("a", "y z");
    expect("d:dead(x,overloaded,->a)");
    assert_int_equal(rig_counts(&play.rig).refused, 0);
}

static void as_many_are_dropped_as_a_large_message_needs(void)
{
    role("a")->policy.max_bytes = 4;
    limit("a", 100, RELIVE_DROP_OLDEST);
    begin_with("a");
    tell("a", "w");
    tell("a", "x");
    tell("a", "y");
    tell("a", "z");
    tell("a", "big");
    expect("a:z a:big");
    assert_int_equal(rig_counts(&play.rig).dead_letters, 3);
}

static void dropping_the_newest_tells_every_sort_of_asker(void)
{
    relive_error error;
    const relive_raw message = script("z");
    limit("a", 1, RELIVE_DROP_NEWEST);
    begin_jammable("a", "b d");
    jam("a");
    tell("a", "x");
    request("a", "y");
    assert_true(take_retry_after() > 0);
    assert_status(relive_ask(play.rig.system, address_of("a"), &message.base, NULL, NULL, &error),
                  RELIVE_OVERLOADED, &error);
    assert_true(error.retry_after_ms > 0);
    tell("b", "ask a w 7");
    expect_of("b", "answer(7,overloaded,-)");
    expect_of("d", "dead(y,overloaded,->a) dead(z,overloaded,->a) dead(w,overloaded,b>a)");
    advance(JAM_MS);
    expect("a:start a:x");
}

static void the_excess_is_redirected_and_answered_from_there(void)
{
    limit("a", 1, RELIVE_REDIRECT);
    limit("b", 1, RELIVE_REFUSE);
    role("a")->policy.redirect_path = "/user/b";
    begin_jammable("a", "b");
    jam("a");
    tell("a", "x");
    request("a", "y; reply there");
    expect_full("a");
    expect_answer(RELIVE_OK, "there");
    expect("b:y");
    stop("b", RELIVE_STOP_NOW);
    expect("b:stop");
    expect_full("a");
}

static void a_redirect_can_go_by_reference(void)
{
    begin_jammable("", "b");
    limit("a", 1, RELIVE_REDIRECT);
    role("a")->policy.redirect_to = role("b")->ref;
    spawn_on_top("a");
    tell("a", "x");
    tell("a", "y");
    expect_of("a", "start x");
    expect("b:y");
}

static void redirects_that_go_round_end_in_a_refusal(void)
{
    limit("a", 1, RELIVE_REDIRECT);
    limit("b", 1, RELIVE_REDIRECT);
    role("a")->policy.redirect_path = "/user/b";
    role("b")->policy.redirect_path = "/user/a";
    begin_jammable("", "a b");
    assert_int_equal(fill("a", "x"), 2);
    expect("a:x|b:x");
    assert_int_equal(rig_counts(&play.rig).refused, 1);
}

static void a_command_with_an_id_is_not_redirected(void)
{
    relive_error error;
    const relive_raw message = script("y");
    const relive_send_options options = {RELIVE_SEND_OPTIONS_INIT, .id = "once"};
    limit("a", 1, RELIVE_REDIRECT);
    role("a")->policy.redirect_path = "/user/b";
    begin_jammable("a", "b");
    tell("a", "x");
    assert_status(relive_tell(play.rig.system, address_of("a"), &message.base, &options, &error),
                  RELIVE_OVERLOADED, &error);
    expect("a:x");
}

static void a_message_past_its_time_to_live_is_not_handled(void)
{
    role("a")->policy.time_to_live_ms = 50;
    begin_jammable("a", "d");
    tell("a", "take 50");
    tell("a", "just; take 1; timer t tick 0");
    request("a", "late");
    expect_answer(RELIVE_OVERLOADED, "expired");
    expect_of("a", "just tick");
    expect("d:dead(late,overloaded,->a)");
}

static void what_has_expired_makes_room_in_a_full_mailbox(void)
{
    limit("a", 1, RELIVE_REFUSE);
    role("a")->policy.time_to_live_ms = JAM_MS - 100;
    begin_jammable("a", "");
    jam("a");
    request("a", "old");
    expect_full("a");
    advance(JAM_MS - 50);
    tell("a", "new");
    assert_int_equal(take_retry_after(), JAM_MS - 100);
    advance(50);
    expect("a:start a:new");
}

static void the_adaptive_bound_shrinks_and_grows_back(void)
{
    limit("a", 60, RELIVE_REFUSE);
    role("a")->policy.target_wait_ms = 100;
    begin_with("a");
    set_pace("a", "take 1");
    assert_int_equal(fill("a", "take 20"), 60);
    take_all();
    set_pace("a", "take 20");
    assert_int_equal(fill("a", "take 500"), 5);
    take_all();
    set_pace("a", "take 500");
    assert_int_equal(fill("a", "take 4"), 1);
    take_all();
    set_pace("a", "take 4");
    assert_in_range(fill("a", ""), 24, 25);
}

static void a_burst_of_quick_turns_raises_the_bound_only_slowly(void)
{
    role("a")->policy.target_wait_ms = 100;
    begin_with("a");
    set_pace("a", "take 20");
    for (int i = 0; i < 80; i++)
        ask("a", "", RELIVE_OK, "");
    /* By its pace alone it would take over 800. */
    assert_in_range(fill("a", ""), 60, 5 + 80);
}

static void an_idle_actor_is_not_taken_for_a_slow_one(void)
{
    role("a")->policy.target_wait_ms = 100;
    begin_with("a");
    for (int i = 0; i < 200; i++) {
        advance(5000);
        ask("a", "take 2", RELIVE_OK, "");
    }
    assert_int_equal(fill("a", ""), 50);
}

static void an_adaptive_bound_starts_small_whatever_other_actors_do(void)
{
    role("a")->policy.target_wait_ms = 100;
    begin_jammable("", "a b");
    set_pace("b", "");
    assert_in_range(fill("a", ""), 1, 16);
}

static void system_messages_pass_a_full_mailbox(relive_when_full when_full)
{
    limit("a", 1, when_full);
    role("a")->policy.time_to_live_ms = 10 * JAM_MS;
    begin_jammable("a", "b c");
    ask("a", "watch c; ask b defer 7", RELIVE_OK, "");
    jam("a");
    tell("a", "x");
    tell("b", "fulfil yes");
    rig_settle(&play.rig);
    stop("c", RELIVE_STOP_NOW);
    expect("c:stop");
    stop("a", RELIVE_STOP_AFTER_MAIL);
    offer("a", "x", NULL);
    advance(JAM_MS);
    expect(when_full == RELIVE_DROP_OLDEST ? "a:start a:answer(7,ok,yes) a:ended(c) a:stop"
                                           : "a:start a:x a:answer(7,ok,yes) a:ended(c) a:stop");
}

static void system_messages_are_neither_refused_nor_dropped(void)
{
    enum flavour flavour = play.flavour;
    for (relive_when_full way = RELIVE_REFUSE; way <= RELIVE_DROP_NEWEST; way++) {
        play_free();
        play_init(flavour, 1 + way);
        system_messages_pass_a_full_mailbox(way);
    }
}

static void a_timer_fires_into_a_full_mailbox_and_never_expires(void)
{
    limit("a", 1, RELIVE_REFUSE);
    role("a")->policy.time_to_live_ms = 5;
    begin_with("a");
    ask("a", "timer t tick 1", RELIVE_OK, "");
    play.rig.manual.paused = RIG_WORKERS;
    tell("a", "late");
    advance(100);
    play.rig.manual.paused = NULL;
    expect("a:tick");
}

static void a_subscriber_that_drops_makes_no_endless_letters(void)
{
    limit("a", 1, RELIVE_DROP_NEWEST);
    limit("d", 1, RELIVE_DROP_OLDEST);
    begin_jammable("a", "d");
    for (int i = 0; i < 5; i++)
        tell("a", "x");
    tell("d", "y");
    expect("a:x|d:y");
    assert_int_equal(rig_counts(&play.rig).dead_letters, 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENE(a_full_mailbox_refuses_until_there_is_room, ALL),
        SCENE(the_bound_in_bytes_counts_what_is_queued, ALL),
        SCENE(retry_after_is_the_queue_times_the_measured_pace, ALL),
        SCENE(retry_after_holds_for_handlers_that_take_many_seconds, ALL),
        SCENE(an_actor_that_overflows_is_timed_though_its_like_are_quick, ALL),
        SCENE(dropping_the_oldest_tells_its_asker_and_dead_letters, ALL),
        SCENE(as_many_are_dropped_as_a_large_message_needs, ALL),
        SCENE(dropping_the_newest_tells_every_sort_of_asker, ALL),
        SCENE(the_excess_is_redirected_and_answered_from_there, ALL),
        SCENE(a_redirect_can_go_by_reference, PLAIN),
        SCENE(redirects_that_go_round_end_in_a_refusal, PLAIN),
        SCENE(a_command_with_an_id_is_not_redirected, DURABLE),
        SCENE(a_message_past_its_time_to_live_is_not_handled, ALL),
        SCENE(what_has_expired_makes_room_in_a_full_mailbox, ALL),
        SCENE(the_adaptive_bound_shrinks_and_grows_back, ALL),
        SCENE(a_burst_of_quick_turns_raises_the_bound_only_slowly, ALL),
        SCENE(an_idle_actor_is_not_taken_for_a_slow_one, ALL),
        SCENE(an_adaptive_bound_starts_small_whatever_other_actors_do, PLAIN),
        SCENE(system_messages_are_neither_refused_nor_dropped, ALL),
        SCENE(a_timer_fires_into_a_full_mailbox_and_never_expires, ALL),
        SCENE(a_subscriber_that_drops_makes_no_endless_letters, ALL),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
