/* Senders that are held for room: threads, actors, circles of them, and chains. */
#include "tests/runtime/overload/jam.h"

static int64_t now_ms(void)
{
    return play.rig.manual.now_ns / NANOSECONDS_PER_MS;
}

/* With its mailbox of one full, and jammed. */
static void begin_with_full(const char *name, const char *subjects, const char *helpers)
{
    limit(name, 1, RELIVE_HOLD);
    begin_jammable(subjects, helpers);
    jam(name);
    tell(name, "first");
}

static void a_thread_waits_for_room(void)
{
    begin_with_full("a", "a", "");
    int64_t before = now_ms();
    tell("a", "second");
    assert_int_equal(now_ms() - before, JAM_MS);
    expect("a:start a:first a:second");
}

static void a_thread_is_refused_at_the_earlier_of_two_timeouts(void)
{
    relive_error error;
    const relive_raw message = script("x");
    const relive_send_options brief = {RELIVE_SEND_OPTIONS_INIT, .timeout_ms = 20};
    role("a")->policy.hold_timeout_ms = 50;
    begin_with_full("a", "a", "");
    int64_t before = now_ms();
    assert_status(relive_tell(play.rig.system, address_of("a"), &message.base, NULL, &error),
                  RELIVE_OVERLOADED, &error);
    assert_true(error.retry_after_ms > 0);
    assert_int_equal(now_ms() - before, 50);
    assert_status(relive_ask(play.rig.system, address_of("a"), &message.base, &brief, NULL, &error),
                  RELIVE_OVERLOADED, &error);
    assert_int_equal(now_ms() - before, 70);
    expect_full("a");
    assert_int_equal(now_ms() - before, 70);
    advance(JAM_MS);
    expect("a:start a:first");
}

static void a_held_thread_learns_that_the_actor_has_stopped(void)
{
    relive_error error;
    const relive_raw message = script("x");
    begin_with_full("a", "a", "b");
    tell("b", "timer t {stop a} 10");
    int64_t before = now_ms();
    assert_status(relive_tell(play.rig.system, address_of("a"), &message.base, NULL, &error),
                  RELIVE_STOPPED, &error);
    assert_int_equal(now_ms() - before, 10);
}

static void tell_as_the_host(relive_turn *turn)
{
    const relive_raw message = script("x");
    note(turn, "%s",
         relive_status_name(
             relive_tell(play.rig.system, address_of("a"), &message.base, NULL, NULL)));
}

static void a_worker_is_never_blocked(void)
{
    begin_with_full("a", "a", "b");
    play.call = tell_as_the_host;
    tell("b", "call");
    expect("b:overloaded");
}

static void a_held_actor_gets_no_mail_while_others_do(void)
{
    play.rig.options.workers = 1;
    begin_with_full("b", "a", "b c");
    ask("a", "add; tell b second; tell b third", RELIVE_OK, "");
    tell("a", "next");
    tell("c", "free");
    expect("c:free");
    advance(JAM_MS);
    expect_of("b", "start first second third");
    expect("a:next");
    assert_int_equal(rig_counts(&play.rig).dead_letters, 0);
}

static void a_deferred_reply_holds_the_actor_that_owed_it(void)
{
    limit("b", 1, RELIVE_HOLD);
    begin_jammable("a", "b");
    tell("b", "tell a defer");
    rig_settle(&play.rig);
    jam("b");
    tell("b", "first");
    ask("a", "fulfil second", RELIVE_OK, "");
    advance(JAM_MS);
    expect("b:start b:first b:second");
}

static void an_actor_held_by_two_waits_for_both(void)
{
    limit("c", 1, RELIVE_HOLD);
    begin_with_full("b", "a", "b c");
    advance(JAM_MS / 2);
    jam("c");
    tell("c", "");
    ask("a", "tell b {}; tell c {}", RELIVE_OK, "");
    tell("a", "next");
    advance(JAM_MS / 2);
    expect("b:start b:first");
    advance(JAM_MS / 2);
    expect("c:start a:next");
}

static void a_held_actor_supervises_and_can_be_stopped(void)
{
    begin_with_full("b", "a", "b");
    ask("a", "spawn kid; tell b second", RELIVE_OK, "");
    request("a", "never");
    tell("kid", "fail");
    expect("kid:start kid:stop kid:start");
    stop("a", RELIVE_STOP_NOW);
    expect("kid:stop a:stop");
    expect_answer(RELIVE_STOPPED, "has stopped");
    advance(JAM_MS);
    expect("b:start b:first b:second");
}

static void a_receiver_that_stops_frees_its_senders(void)
{
    begin_with_full("b", "a", "b");
    ask("a", "tell b second", RELIVE_OK, "");
    tell("a", "next");
    expect("");
    stop("b", RELIVE_STOP_NOW);
    expect("a:next");
}

static void a_shutdown_drains_through_holds(void)
{
    relive_error error;
    begin_with_full("b", "a", "b");
    ask("a", "tell b second", RELIVE_OK, "");
    tell("a", "tell b third");
    assert_ok(relive_shutdown(play.rig.system, 2 * JAM_MS, &error));
    expect_of("b", "start first second third stop");
}

static struct {
    const char *const *ring;
    size_t size;
    unsigned turns_left;
} flood;

/* Three messages to the next in the ring for each that it gets. */
static void flood_the_next(relive_turn *turn)
{
    const relive_raw message = script("call");
    size_t at = 0;
    while (role(flood.ring[at])->ref.id != relive_self(turn).id)
        at++;
    if (!flood.turns_left)
        return;
    flood.turns_left--;
    for (int i = 0; i < 3; i++)
        relive_turn_tell(turn, address_of(flood.ring[(at + 1) % flood.size]), &message.base, NULL);
}

static void flood_a_ring(const char *subjects, size_t size)
{
    static const char *const ring[] = {"a", "b", "c"};
    flood.ring = ring;
    flood.size = size;
    flood.turns_left = 500;
    play.call = flood_the_next;
    for (size_t i = 0; i < size; i++)
        limit(ring[i], 4, RELIVE_HOLD);
    begin_with(subjects);
    for (size_t i = 0; i < size; i++)
        tell(ring[i], "call");
    long before = atomic_load(&play.rig.memory.live);
    while (rl_manual_host_step(&play.rig.manual))
        assert_true(atomic_load(&play.rig.memory.live) < before + 200);
    assert_int_equal(flood.turns_left, 0);
    for (size_t i = 0; i < size; i++)
        ask(ring[i], "reply awake", RELIVE_OK, "awake");
    relive_counts counts = rig_counts(&play.rig);
    assert_int_equal(counts.sent, counts.handled + counts.refused + counts.dead_letters);
}

static void an_actor_that_floods_itself_is_not_stuck(void)
{
    flood_a_ring("a", 1);
}

static void two_that_flood_each_other_do_not_deadlock(void)
{
    flood_a_ring("a b", 2);
}

static void three_that_flood_each_other_do_not_deadlock(void)
{
    flood_a_ring("a b c", 3);
}

static unsigned accepted;

static void tell_b_until_refused(relive_turn *turn)
{
    const relive_raw message = script("");
    while (relive_turn_tell(turn, address_of("b"), &message.base, NULL) == RELIVE_OK)
        accepted++;
}

static void one_turn_cannot_send_without_bound(void **state)
{
    (void)state;
    play_init(PLAIN, 1);
    begin_with_full("b", "a", "b");
    play.call = tell_b_until_refused;
    accepted = 0;
    ask("a", "call", RELIVE_OK, "");
    assert_int_equal(accepted, 10001);
    play_free();
}

static relive_status send_and_stop(relive_turn *turn, void *state)
{
    (void)state;
    const relive_raw message = script("");
    accepted += relive_turn_tell(turn, address_of("b"), &message.base, NULL) == RELIVE_OK;
    return relive_turn_stop(turn, relive_to(relive_self(turn)), RELIVE_STOP_NOW);
}

static void senders_that_come_and_go_cannot_send_without_bound(void **state)
{
    (void)state;
    relive_error error;
    const relive_props props = {RELIVE_PROPS_INIT, .receive = probe_receive,
                                .pre_start = send_and_stop};
    play_init(PLAIN, 1);
    begin_with_full("b", "", "b");
    accepted = 0;
    for (int i = 0; i < 1500; i++) {
        assert_ok(relive_spawn(play.rig.system, &props, NULL, NULL, &error));
        rig_settle(&play.rig);
    }
    assert_in_range(accepted, 1000, 1010);
    play_free();
}

/* b passes to c, and c to a. Each message is one event there. */
static unsigned feed_the_chain(void)
{
    unsigned total = 0;
    for (unsigned taken; (taken = fill("b", "tell c {tell a add}")); total += taken) {
        rig_settle(&play.rig);
        assert_true(total < 200);
    }
    return total;
}

static void expect_all_to_arrive(unsigned total)
{
    char count[16];
    snprintf(count, sizeof count, "%u", total);
    assert_int_equal(take_all(), total);
    forget_notes();
    tell("a", "count");
    expect_of("a", count);
    assert_int_equal(rig_counts(&play.rig).dead_letters, 0);
}

static void limit_the_chain(void)
{
    limit("a", 4, RELIVE_HOLD);
    limit("b", 4, RELIVE_REFUSE);
    limit("c", 4, RELIVE_HOLD);
}

static void back_pressure_reaches_the_source(void)
{
    limit_the_chain();
    begin_jammable("a", "b c");
    jam("a");
    unsigned total = feed_the_chain();
    assert_in_range(total, 12, 15);
    advance(JAM_MS);
    expect_all_to_arrive(total);
}

static void a_slow_disk_reaches_the_source(void)
{
    const relive_journal_options journal = {RELIVE_JOURNAL_OPTIONS_INIT,
                                            .max_uncommitted_bytes = 4096};
    play.rig.options.journal = &journal;
    limit_the_chain();
    begin_jammable("a", "b c");
    play.rig.manual.paused = RIG_WRITER;
    unsigned total = feed_the_chain();
    assert_in_range(total, 13, 60);
    play.rig.manual.paused = NULL;
    expect_all_to_arrive(total);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENE(a_thread_waits_for_room, ALL),
        SCENE(a_thread_is_refused_at_the_earlier_of_two_timeouts, ALL),
        SCENE(a_held_thread_learns_that_the_actor_has_stopped, ALL),
        SCENE(a_worker_is_never_blocked, ALL),
        SCENE(a_held_actor_gets_no_mail_while_others_do, ALL),
        SCENE(a_deferred_reply_holds_the_actor_that_owed_it, ALL),
        SCENE(an_actor_held_by_two_waits_for_both, ALL),
        SCENE(a_held_actor_supervises_and_can_be_stopped, ALL),
        SCENE(a_receiver_that_stops_frees_its_senders, ALL),
        SCENE(a_shutdown_drains_through_holds, ALL),
        SCENE(an_actor_that_floods_itself_is_not_stuck, ALL),
        SCENE(two_that_flood_each_other_do_not_deadlock, ALL),
        SCENE(three_that_flood_each_other_do_not_deadlock, ALL),
        cmocka_unit_test(one_turn_cannot_send_without_bound),
        cmocka_unit_test(senders_that_come_and_go_cannot_send_without_bound),
        SCENE(back_pressure_reaches_the_source, ALL),
        SCENE(a_slow_disk_reaches_the_source, DURABLE),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
