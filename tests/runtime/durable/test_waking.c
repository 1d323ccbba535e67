/* Waking by name, snapshots, refusals to recover, and shutting down. */
#include "tests/runtime/durable/tally.h"

#include "runtime/system.h"

#include <stdio.h>
#include <string.h>

static void add_ones(struct rig *rig, int count)
{
    for (int i = 0; i < count; i++)
        tally_send(rig, "add 1", NULL);
    for (int i = 0; i < count; i++)
        tally_take(rig, RELIVE_OK);
}

static relive_status note_snapshot(void *list, const relive_snapshot *snapshot)
{
    size_t used = strlen(list);
    snprintf((char *)list + used, 128 - used, "%lu ", snapshot->seq);
    return RELIVE_OK;
}

static void expect_snapshots(struct rig *rig, const char *expected)
{
    relive_error error;
    char list[128] = "";
    assert_ok(relive_list_snapshots(relive_system_journal(rig->system), "tally/1", note_snapshot,
                                    list, &error));
    assert_string_equal(list, expected);
}

static void snapshots_come_every_n_events_and_the_last_k_stay(void **state)
{
    struct rig *rig = *state;
    tally.kind.snapshot_every = 10;
    tally.kind.snapshots_kept = 3;
    tally_open(rig);
    add_ones(rig, 57);
    tally_open(rig);
    expect_snapshots(rig, "30 40 50 ");
    assert_int_equal(tally_sum(rig), 57);
    assert_int_equal(tally.applied, 7);
}

static void a_snapshot_that_is_overdue_is_taken_on_waking(void **state)
{
    struct rig *rig = *state;
    add_ones(rig, 25);
    tally.kind.snapshot_every = 10;
    tally_open(rig);
    add_ones(rig, 6);
    tally_open(rig);
    expect_snapshots(rig, "25 30 ");
}

static void snapshots_come_by_time_only_after_new_events(void **state)
{
    struct rig *rig = *state;
    tally.kind.snapshot_interval_ms = 5000;
    tally.kind.snapshots_kept = 9;
    tally_open(rig);
    add_ones(rig, 3);
    rl_manual_host_advance(&rig->manual, 4000);
    expect_snapshots(rig, "");
    rl_manual_host_advance(&rig->manual, 60000);
    expect_snapshots(rig, "3 ");
    tally_send(rig, "add 1 fail", NULL);
    tally_take(rig, RELIVE_FAILED);
    add_ones(rig, 1);
    rl_manual_host_advance(&rig->manual, 6000);
    expect_snapshots(rig, "3 4 ");
}

static void a_snapshot_on_demand_covers_its_own_turn(void **state)
{
    struct rig *rig = *state;
    tally_send(rig, "snapshot add 1 add 2", NULL);
    tally_send(rig, "add 4", NULL);
    tally_send(rig, "snapshot", "an id makes a record with no event");
    tally_send(rig, "add 8", NULL);
    tally_open(rig);
    expect_snapshots(rig, "2 3 ");
    assert_int_equal(tally_sum(rig), 15);
    assert_int_equal(tally.applied, 1);
}

static void an_actor_that_cannot_recover_refuses_by_name_and_others_run(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    tally.kind.snapshot_every = 100;
    tally_open(rig);
    add_ones(rig, 100);
    tally_open(rig);
    assert_ok(relive_journal_delete(relive_system_journal(rig->system), "tally/1", 100, &error));
    assert_true(rl_memory_store_damage_snapshot(rig->store, "tally/1", 100));

    relive_raw read = relive_bytes("words", "reply", 5);
    relive_status first =
        relive_ask(rig->system, relive_to_name("tally/1"), &read.base, NULL, NULL, &error);
    assert_true(first == RELIVE_DAMAGED || first == RELIVE_HISTORY_GONE);
    assert_contains(error.message, "tally/1");
    rig_settle(rig);
    assert_status(
        relive_ask(rig->system, relive_to_name("tally/1"), &read.base, NULL, NULL, &error), first,
        &error);
    assert_contains(error.message, "tally/1");
    assert_ok(relive_ask(rig->system, relive_to_name("tally/2"), &read.base, NULL, NULL, &error));
}

static void store_history(struct rig *rig, const char *name, const char *type, size_t count)
{
    relive_error error;
    relive_raw one = relive_json(type, "1");
    relive_new_event *events = calloc(count, sizeof *events);
    assert_non_null(events);
    for (size_t i = 0; i < count; i++)
        events[i] = (relive_new_event){RELIVE_NEW_EVENT_INIT, .payload = &one.base};
    relive_append append = {RELIVE_APPEND_INIT, .actor = name, .events = events,
                            .event_count = count};
    relive_status status =
        relive_journal_append(relive_system_journal(rig->system), &append, 1, &error);
    free(events);
    assert_ok(status);
}

static void no_more_actors_replay_at_once_than_the_bound(void **state)
{
    enum {
        ACTORS = 12,
        EVENTS = 20000
    };
    struct rig *rig = *state;
    rig->options.max_recoveries = 3;
    tally_open(rig);
    char name[32];
    for (int i = 0; i < ACTORS; i++) {
        snprintf(name, sizeof name, "tally/%d", i);
        store_history(rig, name, "added", EVENTS);
    }
    relive_raw read = relive_bytes("words", "reply", 5);
    for (int i = 0; i < ACTORS; i++) {
        snprintf(name, sizeof name, "tally/%d", i);
        rig_send(rig, relive_to_name(name), &read.base, NULL, 0);
    }
    long most_replaying = 0;
    while (rl_manual_host_step(&rig->manual))
        if (tally.states - tally.recoveries > most_replaying)
            most_replaying = tally.states - tally.recoveries;
    assert_int_equal(most_replaying, 3);
    for (int i = 0; i < ACTORS; i++)
        assert_int_equal(tally_take(rig, RELIVE_OK), EVENTS);
}

static relive_kind child_kind;

static relive_status spawn_child(relive_turn *turn, void *context)
{
    (void)context;
    const relive_props props = {RELIVE_PROPS_INIT, .kind = &child_kind};
    const relive_spawn_options options = {RELIVE_SPAWN_OPTIONS_INIT, .name = "child/1"};
    return relive_turn_spawn(turn, &props, &options, NULL);
}

static void a_parent_that_is_stopped_as_it_replays_leaves_its_place_to_its_child(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    static const relive_kind *const kinds[] = {&tally.kind, &child_kind, NULL};
    store_history(rig, "tally/1", "added", 20000);
    store_history(rig, "child/1", "added", 1);
    child_kind = tally.kind;
    child_kind.name = "child";
    child_kind.spawned = true;
    tally.kind.pre_start = spawn_child;
    rig->options.max_recoveries = 1;
    rig_reopen(rig, kinds);
    assert_int_equal(tally_sum(rig), 20000);

    /* After a failed commit both replay, for their next messages. */
    rl_memory_store_fail_commit(rig->store, COMMIT_REFUSED, 0);
    tally_send(rig, "add 1", NULL);
    tally_take(rig, RELIVE_NOT_STORED);
    tally_send(rig, "reply", NULL);
    for (long before = tally.applied; tally.applied == before;)
        assert_true(rl_manual_host_step(&rig->manual));
    relive_raw read = relive_bytes("words", "reply", 5);
    rig_send(rig, relive_to_name("child/1"), &read.base, NULL, 0);
    for (long before = tally.applied; tally.applied < before + 8000;)
        assert_true(rl_manual_host_step(&rig->manual));
    assert_ok(relive_stop(rig->system, relive_to_name("tally/1"), RELIVE_STOP_NOW, 60000, &error));
}

static void reads_that_pile_up_behind_a_recovery_are_answered_or_refused(void **state)
{
    struct rig *rig = *state;
    store_history(rig, "tally/1", "added", 5000);
    relive_raw read = relive_bytes("words", "reply", 5);
    int accepted = 0;
    for (int i = 0; i < 100000; i++) {
        relive_status status =
            relive_send(rig->inbox, relive_to_name("tally/1"), &read.base, NULL, 0, NULL);
        assert_true(status == RELIVE_OK || status == RELIVE_OVERLOADED);
        accepted += status == RELIVE_OK;
    }
    assert_int_equal(accepted, 10000);
    for (int i = 0; i < accepted; i++)
        assert_int_equal(tally_take(rig, RELIVE_OK), 5000);
    rig_expect_silence(rig);
}

static void bad_names_and_too_many_actors_are_refused_at_once(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    rig->options.max_actors = 3;
    tally_open(rig);
    char too_long[RELIVE_MAX_NAME_BYTES + 2] = "tally/";
    memset(too_long + 6, 'x', sizeof too_long - 7);
    const char *const names[] = {"", "tally", "tally/", "other/1", "tally/\xff", too_long};
    relive_raw read = relive_bytes("words", "reply", 5);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_status(relive_tell(rig->system, relive_to_name(names[i]), &read.base, NULL, &error),
                      RELIVE_INVALID, &error);
    too_long[RELIVE_MAX_NAME_BYTES] = '\0';
    assert_ok(relive_ask(rig->system, relive_to_name(too_long), &read.base, NULL, NULL, &error));
    assert_ok(relive_ask(rig->system, relive_to_name("tally/a/b"), &read.base, NULL, NULL, &error));
    assert_status(relive_tell(rig->system, relive_to_name("tally/3"), &read.base, NULL, &error),
                  RELIVE_OVERLOADED, &error);
    assert_contains(error.message, "max_actors");
}

static void a_shutdown_finishes_the_queued_commands(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    for (int i = 0; i < 500; i++)
        tally_send(rig, "add 1 tell", NULL);
    assert_ok(relive_shutdown(rig->system, 1000, &error));
    assert_int_equal(tally.heard, 500);
    for (int i = 0; i < 500; i++)
        tally_take(rig, RELIVE_OK);
    relive_raw read = relive_bytes("words", "reply", 5);
    assert_status(relive_send(rig->inbox, relive_to_name("tally/1"), &read.base, NULL, 0, &error),
                  RELIVE_CLOSED, &error);
}

static void a_shutdown_out_of_time_still_answers_every_send(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    for (int i = 0; i < 500; i++)
        tally_send(rig, "add 1", NULL);
    assert_status(relive_shutdown(rig->system, 0, &error), RELIVE_TIMEOUT, &error);
    long done = 0, refused = 0;
    for (relive_answer *answer; (answer = relive_inbox_take(rig->inbox, 0));) {
        done += answer->status == RELIVE_OK;
        refused += answer->status == RELIVE_CLOSED;
        relive_answer_free(answer);
    }
    assert_int_equal(done + refused, 500);
    assert_true(refused > 0);
    tally_open(rig);
    assert_int_equal(tally_sum(rig), done);
}

static void opening_without_memory_leaks_nothing(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    rig_close(rig);
    relive_status status = RELIVE_NO_MEMORY;
    for (long nth = 1; status == RELIVE_NO_MEMORY; nth++) {
        struct backend *backend;
        relive_system *system;
        long live = atomic_load(&rig->memory.live);
        assert_ok(rl_memory_open(rig->store, RELIVE_WRITE, &backend, &error));
        atomic_store(&rig->memory.countdown, nth);
        status = rl_system_open_on(&rig->manual.host, backend, &rig->options, &system, &error);
        atomic_store(&rig->memory.countdown, 0);
        assert_ok(relive_close(system, &error));
        assert_int_equal(atomic_load(&rig->memory.live), live);
    }
    assert_ok(status);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TALLY_TEST(snapshots_come_every_n_events_and_the_last_k_stay),
        TALLY_TEST(a_snapshot_that_is_overdue_is_taken_on_waking),
        TALLY_TEST(snapshots_come_by_time_only_after_new_events),
        TALLY_TEST(a_snapshot_on_demand_covers_its_own_turn),
        TALLY_TEST(an_actor_that_cannot_recover_refuses_by_name_and_others_run),
        TALLY_TEST(no_more_actors_replay_at_once_than_the_bound),
        TALLY_TEST(a_parent_that_is_stopped_as_it_replays_leaves_its_place_to_its_child),
        TALLY_TEST(reads_that_pile_up_behind_a_recovery_are_answered_or_refused),
        TALLY_TEST(bad_names_and_too_many_actors_are_refused_at_once),
        TALLY_TEST(a_shutdown_finishes_the_queued_commands),
        TALLY_TEST(a_shutdown_out_of_time_still_answers_every_send),
        TALLY_TEST(opening_without_memory_leaks_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
