/* Death watch, and dead letters. */
#include "tests/runtime/core/probe.h"

static void subscribe(const char *name)
{
    relive_error error;
    assert_ok(relive_subscribe_dead_letters(play.rig.system, role(name)->ref, &error));
}

static void each_watcher_gets_one_notice_also_if_the_actor_was_dead_already(void)
{
    begin_with("a b c d");
    tell("b", "watch a; watch a");
    tell("c", "watch a");
    expect("");
    stop("a", RELIVE_STOP_NOW);
    expect("a:stop b:ended(a)|c:ended(a)");
    tell("d", "watch a");
    expect("d:ended(a)");
}

static void restarts_make_no_notice_and_end_no_watch(void)
{
    begin_with("a b");
    tell("b", "watch a");
    tell("b", "fail");
    tell("a", "fail");
    tell("a", "fail");
    expect_of("b", "stop start");
    stop("a", RELIVE_STOP_NOW);
    expect_of("b", "ended(a)");
}

static void unwatch_stops_a_notice_also_when_it_is_queued(void)
{
    begin_with("a b");
    tell("b", "watch a; unwatch a");
    expect("");
    stop("a", RELIVE_STOP_NOW);
    expect("a:stop");
    tell("b", "watch a");
    tell("b", "unwatch a");
    expect("");
}

static void a_second_watch_replaces_a_queued_notice(void)
{
    begin_with("a b");
    stop("a", RELIVE_STOP_NOW);
    forget_notes();
    tell("b", "watch a first; watch a second");
    expect("b:second");
}

static void a_watcher_that_does_not_handle_the_notice_is_stopped(void)
{
    role("b")->ignores_notices = true;
    begin_with("a b");
    tell("b", "watch a");
    expect("");
    stop("a", RELIVE_STOP_NOW);
    expect("a:stop b:stop");
    assert_contains(play.log, "/b -3 relive.Terminated stop\n");
}

static void the_name_is_free_when_the_notice_comes(void)
{
    begin_with("a");
    for (int i = 0; i < 20; i++) {
        tell("p", "watch a {spawn a; tell a ping}; stop a");
        expect("a:stop a:start a:ping");
    }
}

static void note_who_ended(relive_turn *turn)
{
    note(turn, "%s", relive_turn_terminated(turn).id == role("a")->ref.id ? "a" : "other");
}

static void a_notice_of_ones_own_arrives_after_being_stashed(void)
{
    play.call = note_who_ended;
    begin_with("a b");
    tell("b", "watch a call; hold; stop a");
    expect("a:stop");
    tell("b", "!unstash");
    expect("b:a");
}

static void the_notice_follows_the_actors_last_messages_into_a_full_mailbox(void)
{
    role("w")->mailbox_capacity = 2;
    role("a")->post_stop = "tell w bye";
    begin_with("a");
    spawn_on_top("w");
    tell("w", "watch a");
    forget_notes();
    tell("a", "add; tell w last; stop a");
    expect_of("w", "last bye ended(a)");
}

static void a_watcher_may_stop_first(void)
{
    begin_with("a b");
    tell("a", "watch b");
    tell("b", "watch a; stop b");
    expect("b:stop a:ended(b)");
    stop("a", RELIVE_STOP_NOW);
    expect("a:stop");
    assert_int_equal(rig_counts(&play.rig).dead_letters, 0);
}

static void dead_letters_are_counted_and_shown_with_their_reason(void)
{
    relive_error error;
    begin_with("a b c");
    subscribe("c");
    subscribe("c");
    tell("b", "tell a unhandled");
    expect("c:dead(unhandled,invalid,b>a)");
    stop("a", RELIVE_STOP_NOW);
    forget_notes();
    tell("b", "tell a late");
    expect_of("c", "dead(late,stopped,b>a)");
    assert_int_equal(rig_counts(&play.rig).dead_letters, 2);

    assert_ok(relive_unsubscribe_dead_letters(play.rig.system, role("c")->ref, &error));
    tell("b", "tell a later");
    expect_of("c", "");
    assert_int_equal(rig_counts(&play.rig).dead_letters, 3);
}

static void a_dead_letter_that_dies_is_not_shown_again(void)
{
    begin_with("a b c");
    subscribe("b");
    subscribe("c");
    tell("c", "hold");
    forget_notes();
    tell("a", "unhandled");
    expect("b:dead(unhandled,invalid,->a)");
    stop("c", RELIVE_STOP_NOW);
    expect("c:stop");
    assert_int_equal(rig_counts(&play.rig).dead_letters, 2);
}

static void subscribers_are_bounded_and_a_stopped_one_makes_room(void)
{
    relive_error error;
    relive_ref last;
    begin_with("a b");
    const relive_props props = {RELIVE_PROPS_INIT, .receive = probe_receive};
    subscribe("a");
    for (int i = 1; i < RELIVE_MAX_SUBSCRIBERS; i++) {
        assert_ok(relive_spawn(play.rig.system, &props, NULL, &last, &error));
        assert_ok(relive_subscribe_dead_letters(play.rig.system, last, &error));
    }
    assert_status(relive_subscribe_dead_letters(play.rig.system, role("b")->ref, &error),
                  RELIVE_OVERLOADED, &error);
    assert_ok(relive_stop(play.rig.system, relive_to(last), RELIVE_STOP_NOW, 100, &error));
    subscribe("b");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENE(each_watcher_gets_one_notice_also_if_the_actor_was_dead_already, ALL),
        SCENE(restarts_make_no_notice_and_end_no_watch, ALL),
        SCENE(unwatch_stops_a_notice_also_when_it_is_queued, ALL),
        SCENE(a_second_watch_replaces_a_queued_notice, ALL),
        SCENE(a_watcher_that_does_not_handle_the_notice_is_stopped, ALL),
        SCENE(the_name_is_free_when_the_notice_comes, CHILDREN),
        SCENE(a_notice_of_ones_own_arrives_after_being_stashed, ALL),
        SCENE(the_notice_follows_the_actors_last_messages_into_a_full_mailbox, ALL),
        SCENE(a_watcher_may_stop_first, ALL),
        SCENE(dead_letters_are_counted_and_shown_with_their_reason, ALL),
        SCENE(a_dead_letter_that_dies_is_not_shown_again, ALL),
        SCENE(subscribers_are_bounded_and_a_stopped_one_makes_room, PLAIN),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
