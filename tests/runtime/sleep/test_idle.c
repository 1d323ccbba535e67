/* Sleep by idle time: what it frees, what prevents it, and who can tell. */
#include "tests/runtime/sleep/dormouse.h"

#include "runtime/system.h"

#include <string.h>

enum {
    IDLE_MS = 1000
};

static void pass(struct rig *rig, int64_t milliseconds)
{
    rl_manual_host_advance(&rig->manual, milliseconds);
}

static void an_idle_actor_sleeps_on_time_and_the_next_command_wakes_it(void **state)
{
    struct rig *rig = *state;
    dormouse_open(rig, IDLE_MS, 0);
    uint64_t actors = rig_counts(rig).actors;
    call(rig, "tally/1", "add 5");
    pass(rig, IDLE_MS - 1);
    call(rig, "tally/1", "reply");
    pass(rig, IDLE_MS - 1);
    assert_int_equal(figures(rig).awake, 1);
    pass(rig, 1);
    assert_string_equal(dormouse.slept, "1 ");
    assert_int_equal(tally.states + dormouse.contexts + dormouse.stops, 0);
    assert_int_equal(rig_counts(rig).actors, actors);
    assert_int_equal(figures(rig).awake, 0);

    assert_int_equal(call(rig, "tally/1", "add 1 reply"), 6);
    assert_int_equal(dormouse.starts, 2);
    assert_int_equal(tally.recoveries, 2);
    relive_store_metrics now = figures(rig);
    assert_true(now.awake == 1 && now.wakes == 2 && now.sleeps == 1);
    assert_int_equal(rig_counts(rig).restarts, 0);
}

static void sleepers_leave_no_allocation_behind(void **state)
{
    struct rig *rig = *state;
    dormouse_open(rig, IDLE_MS, 0);
    long live[2];
    char name[] = "tally/a long name that does not fit in a cell ..";
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < 500; i++) {
            name[sizeof name - 3] = (char)('a' + round * 10 + i / 50);
            name[sizeof name - 2] = (char)('0' + i % 50);
            call(rig, name, "reply");
        }
        pass(rig, 10 * (int64_t)IDLE_MS);
        live[round] = atomic_load(&rig->memory.live);
    }
    assert_int_equal(dormouse.sleeps, 1000);
    assert_in_range(live[1], 0, live[0] + 32); /* a shard's table may have been made late */
}

static void a_command_id_is_remembered_across_sleep(void **state)
{
    struct rig *rig = *state;
    dormouse_open(rig, IDLE_MS, 0);
    for (int i = 0; i < 2; i++) {
        tally_send(rig, "add 1 reply", "once");
        assert_int_equal(tally_take(rig, RELIVE_OK), 1);
        pass(rig, IDLE_MS);
    }
    assert_int_equal(dormouse.sleeps, 2);
}

static void expect_kept_awake_by(struct rig *rig, const char *words)
{
    dormouse_open(rig, IDLE_MS, 0);
    call(rig, "tally/1", "self");
    send_to(rig, "tally/1", words);
    pass(rig, 20 * (int64_t)IDLE_MS);
    assert_int_equal(dormouse.sleeps, 0);
}

static void expect_sleep_within(struct rig *rig, int64_t milliseconds)
{
    pass(rig, milliseconds);
    assert_int_equal(dormouse.sleeps, 1);
}

static void what_replay_cannot_bring_back_keeps_it_awake_until_it_is_gone(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    relive_ref child;
    expect_kept_awake_by(rig, "stash");
    call(rig, "tally/1", "add 1 unstash");
    expect_sleep_within(rig, IDLE_MS);

    expect_kept_awake_by(rig, "spawn");
    assert_ok(relive_find(rig->system, "/durable/tally/1/child", &child, &error));
    assert_ok(relive_stop(rig->system, relive_to(child), RELIVE_STOP_NOW, 0, &error));
    expect_sleep_within(rig, IDLE_MS);

    expect_kept_awake_by(rig, "defer");
    assert_ok(relive_fulfil(rig->system, tally.promise, NULL, NULL, &error));
    expect_sleep_within(rig, IDLE_MS);

    expect_kept_awake_by(rig, "watch");
    assert_ok(relive_stop(rig->system, relive_to(tally.listener), RELIVE_STOP_NOW, 0, &error));
    expect_sleep_within(rig, IDLE_MS);

    expect_kept_awake_by(rig, "subscribe");
    assert_ok(relive_unsubscribe_dead_letters(rig->system, dormouse.self, &error));
    expect_sleep_within(rig, IDLE_MS);

    expect_kept_awake_by(rig, "timer");
    expect_sleep_within(rig, 41000);

    expect_kept_awake_by(rig, "ask");
    expect_sleep_within(rig, 11000);
}

static void it_does_not_sleep_with_a_turn_in_flight(void **state)
{
    struct rig *rig = *state;
    dormouse_open(rig, IDLE_MS, 0);
    rig->manual.paused = RIG_WRITER;
    send_to(rig, "tally/1", "add 1");
    pass(rig, 5 * (int64_t)IDLE_MS);
    assert_int_equal(dormouse.sleeps, 0);
    rig->manual.paused = NULL;
    tally_take(rig, RELIVE_OK);
    assert_int_equal(dormouse.sleeps, 1);
    assert_int_equal(tally_sum(rig), 1);
}

static void a_commit_that_fails_as_it_falls_asleep_leaves_no_trace(void **state)
{
    struct rig *rig = *state;
    tally.kind.snapshot_interval_ms = 60000;
    dormouse_open(rig, IDLE_MS, 0);
    call(rig, "tally/1", "add 1");
    rig->manual.paused = RIG_WRITER;
    send_to(rig, "tally/1", "add 10");
    pass(rig, IDLE_MS);
    rl_memory_store_fail_commit(rig->store, COMMIT_UNKNOWN_LOST, 0);
    rig->manual.paused = NULL;
    tally_take(rig, RELIVE_UNKNOWN);
    expect_sleep_within(rig, IDLE_MS);
    assert_int_equal(tally_sum(rig), 1);
}

static void a_snapshot_that_would_come_by_time_is_taken_at_sleep(void **state)
{
    struct rig *rig = *state;
    tally.kind.snapshot_interval_ms = 60000;
    dormouse_open(rig, IDLE_MS, 0);
    call(rig, "tally/1", "add 1 add 2");
    expect_sleep_within(rig, 2 * (int64_t)IDLE_MS);
    tally.applied = 0;
    assert_int_equal(tally_sum(rig), 3);
    assert_int_equal(tally.applied, 0);
    pass(rig, 2 * (int64_t)IDLE_MS);
    assert_int_equal(figures(rig).snapshots, 1);
}

static void a_snapshot_by_time_is_no_use_of_the_actor(void **state)
{
    struct rig *rig = *state;
    tally.kind.snapshot_interval_ms = IDLE_MS / 2;
    dormouse_open(rig, IDLE_MS, 0);
    call(rig, "tally/1", "add 1");
    expect_sleep_within(rig, IDLE_MS);
}

static void send_two_more(relive_turn *turn)
{
    (void)turn;
    dormouse.on_sleep = NULL;
    for (size_t i = 0; i < 2; i++) {
        relive_raw command = relive_bytes("words", i ? "tell" : "add 2", i ? 4 : 5);
        assert_status(
            relive_tell(dormouse.system, relive_to_name("tally/1"), &command.base, NULL, NULL),
            RELIVE_OK, NULL);
    }
}

static void commands_that_come_during_post_stop_wake_it_again_in_order(void **state)
{
    struct rig *rig = *state;
    dormouse_open(rig, IDLE_MS, 0);
    dormouse.on_sleep = send_two_more;
    call(rig, "tally/1", "add 1");
    expect_sleep_within(rig, IDLE_MS);
    assert_int_equal(tally.last_heard, 3);
    assert_int_equal(tally.most_states, 1);
}

static void a_kept_reference_to_a_sleeper_is_refused_and_reaches_nobody_else(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    relive_ref found;
    dormouse_open(rig, IDLE_MS, 0);
    call(rig, "tally/1", "self");
    expect_sleep_within(rig, IDLE_MS);
    assert_status(relive_find(rig->system, "/durable/tally/1", &found, &error), RELIVE_NOT_FOUND,
                  &error);
    call(rig, "tally/2", "reply");
    relive_raw add = relive_bytes("words", "add 1", 5);
    assert_status(relive_tell(rig->system, relive_to(dormouse.self), &add.base, NULL, &error),
                  RELIVE_STOPPED, &error);
}

static struct {
    relive_ref watched;
    int notices;
} watcher;

static relive_status watch(relive_turn *turn, void *state, const relive_message *message)
{
    (void)state;
    if (relive_message_is(message, "watch"))
        return relive_watch_name(turn, relive_message_text(message), NULL, &watcher.watched);
    if (relive_message_is(message, "unwatch"))
        return relive_unwatch(turn, watcher.watched);
    watcher.notices += relive_turn_terminated(turn).id == watcher.watched.id;
    return RELIVE_OK;
}

static void tell_watcher(struct rig *rig, relive_ref actor, const char *type)
{
    relive_error error;
    relive_raw order = relive_bytes(type, "tally/1", 7);
    assert_ok(relive_ask(rig->system, relive_to(actor), &order.base, NULL, NULL, &error));
    rig_settle(rig);
}

static relive_ref watch_a_sleeper(struct rig *rig)
{
    relive_error error;
    relive_ref actor;
    const relive_props props = {RELIVE_PROPS_INIT, .receive = watch};
    dormouse_open(rig, IDLE_MS, 0);
    watcher.notices = 0;
    assert_ok(relive_spawn(rig->system, &props, NULL, &actor, &error));
    tell_watcher(rig, actor, "watch");
    expect_sleep_within(rig, IDLE_MS);
    assert_int_equal(tally.states + (long)figures(rig).awake, 0);
    return actor;
}

static void a_watcher_hears_nothing_of_sleep_and_still_hears_of_a_stop(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    watch_a_sleeper(rig);
    relive_raw add = relive_bytes("words", "add 1 spawn", 11);
    assert_ok(relive_ask(rig->system, relive_to(watcher.watched), &add.base, NULL, NULL, &error));
    call(rig, "tally/1", "orphan");
    pass(rig, 2 * (int64_t)IDLE_MS);
    assert_int_equal(dormouse.sleeps, 2);
    assert_int_equal(watcher.notices, 0);

    assert_ok(relive_stop(rig->system, relive_to_name("tally/1"), RELIVE_STOP_NOW, 1000, &error));
    rig_settle(rig);
    assert_int_equal(watcher.notices, 1);
    assert_int_equal(dormouse.stops, 0);
}

static void the_end_of_the_last_watch_frees_a_sleepers_cell(void **state)
{
    struct rig *rig = *state;
    relive_ref actor = watch_a_sleeper(rig);
    uint64_t actors = rig_counts(rig).actors;
    tell_watcher(rig, actor, "unwatch");
    assert_int_equal(rig_counts(rig).actors, actors - 1);
    assert_int_equal(watcher.notices, 0);
}

static void a_name_that_is_stopped_while_it_sleeps_refuses_until_it_is_recreated(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    relive_raw read = relive_bytes("words", "reply", 5);
    const relive_address name = relive_to_name("tally/1");
    dormouse_open(rig, IDLE_MS, 0);
    for (relive_stop_mode mode = RELIVE_STOP_NOW; mode <= RELIVE_KILL; mode++) {
        assert_int_equal(call(rig, "tally/1", "add 1 reply"), mode - RELIVE_STOP_NOW + 1);
        pass(rig, IDLE_MS);
        assert_ok(relive_stop(rig->system, name, mode, 1000, &error));
        pass(rig, 5 * (int64_t)IDLE_MS);
        assert_status(relive_tell(rig->system, name, &read.base, NULL, &error), RELIVE_STOPPED,
                      &error);
        assert_ok(relive_recreate(rig->system, "tally/1", &error));
    }
}

static void sleep_and_waking_without_memory_lose_no_command(void **state)
{
    struct rig *rig = *state;
    tally.kind.snapshot_interval_ms = 60000;
    dormouse_open(rig, IDLE_MS, 1);
    relive_raw add = relive_bytes("words", "add 1", 5);
    long added = 0;
    for (long nth = 1, left = 0; !left; nth++) {
        atomic_store(&rig->memory.countdown, nth);
        relive_status status =
            relive_ask(rig->system, relive_to_name("tally/1"), &add.base, NULL, NULL, NULL);
        assert_int_not_equal(status, RELIVE_UNKNOWN);
        added += status == RELIVE_OK;
        pass(rig, 3 * (int64_t)IDLE_MS);
        left = atomic_exchange(&rig->memory.countdown, 0) > 0;
        assert_status(relive_recreate(rig->system, "tally/1", NULL), RELIVE_OK, NULL);
        assert_int_equal(figures(rig).awake, 0);
    }
    assert_int_equal(tally_sum(rig), added);
}

static void expect_refusal_to_open(struct rig *rig, const char *cause)
{
    relive_error error;
    struct backend *backend;
    relive_system *system;
    assert_ok(rl_memory_open(rig->store, RELIVE_WRITE, &backend, &error));
    assert_status(rl_system_open_on(&rig->manual.host, backend, &rig->options, &system, &error),
                  RELIVE_INVALID, &error);
    assert_contains(error.message, cause);
}

static void settings_that_cannot_work_are_refused(void **state)
{
    struct rig *rig = *state;
    dormouse_open(rig, IDLE_MS, 0);
    rig_close(rig);
    tally.kind.spawned = true;
    expect_refusal_to_open(rig, "sleep_after_ms");
    tally.kind.spawned = false;
    rig->options.max_actors = rig->options.max_awake = 10;
    expect_refusal_to_open(rig, "max_awake");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DORMOUSE_TEST(an_idle_actor_sleeps_on_time_and_the_next_command_wakes_it),
        DORMOUSE_TEST(sleepers_leave_no_allocation_behind),
        DORMOUSE_TEST(a_command_id_is_remembered_across_sleep),
        DORMOUSE_TEST(what_replay_cannot_bring_back_keeps_it_awake_until_it_is_gone),
        DORMOUSE_TEST(it_does_not_sleep_with_a_turn_in_flight),
        DORMOUSE_TEST(a_commit_that_fails_as_it_falls_asleep_leaves_no_trace),
        DORMOUSE_TEST(a_snapshot_that_would_come_by_time_is_taken_at_sleep),
        DORMOUSE_TEST(a_snapshot_by_time_is_no_use_of_the_actor),
        DORMOUSE_TEST(commands_that_come_during_post_stop_wake_it_again_in_order),
        DORMOUSE_TEST(a_kept_reference_to_a_sleeper_is_refused_and_reaches_nobody_else),
        DORMOUSE_TEST(a_watcher_hears_nothing_of_sleep_and_still_hears_of_a_stop),
        DORMOUSE_TEST(the_end_of_the_last_watch_frees_a_sleepers_cell),
        DORMOUSE_TEST(a_name_that_is_stopped_while_it_sleeps_refuses_until_it_is_recreated),
        DORMOUSE_TEST(sleep_and_waking_without_memory_lose_no_command),
        DORMOUSE_TEST(settings_that_cannot_work_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
