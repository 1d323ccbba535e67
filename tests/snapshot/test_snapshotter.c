/* The snapshotter: few commits, bounded memory, and pruning that spares what is needed. */
#include "base/error.h"
#include "base/hash.h"
#include "snapshot/snapshotter.h"
#include "tests/snapshot/fixture.h"

#include <stdio.h>

static const char actor[] = "item/1";

/* A stored payload: bytes of the type "s". */
static uint8_t payload[1 << 20] = {RELIVE_BYTES, 1, 's', 0};

static struct {
    unsigned commits;
    size_t written;
    size_t largest_commit;
    size_t steps_back; /* in the order of LMDB's keys */
    uint8_t last_key[16];
    bool fails;
} seen;

static relive_status count_changes(struct backend *backend, const struct snapshot_change *changes,
                                   size_t count, relive_error *error)
{
    if (seen.fails)
        return rl_fail(error, RELIVE_IO, "the disk is full");
    seen.commits++;
    if (seen.largest_commit < count)
        seen.largest_commit = count;
    for (size_t i = 0; i < count; i++) {
        uint8_t key[sizeof seen.last_key];
        rl_hash_wide(changes[i].entry.name, key);
        seen.steps_back += memcmp(key, seen.last_key, sizeof key) < 0;
        memcpy(seen.last_key, key, sizeof key);
        seen.written += !changes[i].remove;
    }
    return fixture_of(backend)->real->change_snapshots(backend, changes, count, error);
}

static void append(struct fixture *fixture, const char *name, size_t count)
{
    relive_raw event = relive_json("tick", "{}");
    append_copies(fixture->journal, name, &event.base, count);
}

static struct snapshotter *start(struct fixture *fixture)
{
    append(fixture, actor, 1000);
    fixture_intercept(fixture);
    fixture->table.change_snapshots = count_changes;
    memset(&seen, 0, sizeof seen);
    struct snapshotter *snapshotter;
    relive_error error;
    assert_ok(rl_snapshotter_open(fixture->journal, &snapshotter, &error));
    return snapshotter;
}

static struct snapshot_request request_at(uint64_t seq)
{
    return (struct snapshot_request){
        .name = rl_slice_of(actor), .seq = seq, .keep = 2, .state = {payload, 400}};
}

static void submit(struct snapshotter *snapshotter, struct snapshot_request request)
{
    struct snapshot_job *job = rl_snapshot_job_create(snapshotter, &request);
    assert_non_null(job);
    rl_snapshotter_submit(snapshotter, job, 0);
}

static void store_now(struct snapshotter *snapshotter, uint64_t seq, uint64_t partial_for)
{
    struct snapshot_request request = request_at(seq);
    request.partial_for = partial_for;
    submit(snapshotter, request);
    rl_snapshotter_flush(snapshotter);
}

static void many_actors_share_one_commit_after_a_linger(void **state)
{
    struct fixture *fixture = *state;
    struct snapshotter *snapshotter = start(fixture);
    for (int i = 0; i < 50; i++) {
        char name[32];
        snprintf(name, sizeof name, "many/%d", i);
        append(fixture, name, 1);
        struct snapshot_request request = request_at(1);
        request.name = rl_slice_of(name);
        submit(snapshotter, request);
        rl_manual_host_advance(&fixture->manual, 1);
    }
    assert_int_equal(seen.commits, 0);
    rl_manual_host_advance(&fixture->manual, 50);
    assert_int_equal(seen.commits, 1);
    assert_int_equal(seen.written, 50);

    /* Idle, it asks for no step, however much time goes by. */
    fixture->manual.now_ns += 3600000 * NANOSECONDS_PER_MS;
    fixture->manual.paused = "relive-snapshot";
    rl_manual_host_settle(&fixture->manual);
    fixture->manual.paused = NULL;
    assert_false(rl_manual_host_step(&fixture->manual));
    rl_snapshotter_close(snapshotter);
}

static void a_crowd_is_stored_in_short_commits_of_neighbours(void **state)
{
    enum {
        CROWD = 1100
    };
    struct fixture *fixture = *state;
    struct snapshotter *snapshotter = start(fixture);
    for (int i = 0; i < CROWD; i++) {
        char name[32];
        snprintf(name, sizeof name, "crowd/%d", i);
        append(fixture, name, 1);
        struct snapshot_request request = request_at(1);
        request.name = rl_slice_of(name);
        submit(snapshotter, request);
    }
    rl_snapshotter_close(snapshotter);
    assert_int_equal(seen.written, CROWD);
    assert_int_equal(seen.commits, 2);
    assert_int_equal(seen.largest_commit, 1024);
    assert_int_equal(seen.steps_back, 0);
}

static void only_the_newest_of_a_hot_actor_are_written(void **state)
{
    struct fixture *fixture = *state;
    struct snapshotter *snapshotter = start(fixture);
    store_now(snapshotter, 1, 0);
    for (uint64_t seq = 2; seq <= 1000; seq++)
        submit(snapshotter, request_at(seq));
    struct snapshot_request again = request_at(1000);
    again.state_version = 9;
    submit(snapshotter, again);
    rl_snapshotter_close(snapshotter);
    assert_int_equal(seen.commits, 2);
    assert_int_equal(seen.written, 3);
    assert_string_equal(snapshot_numbers(fixture->journal, actor), "999 1000");
    relive_snapshot *snapshot;
    relive_error error;
    assert_ok(relive_snapshot_load(fixture->journal, actor, NULL, &snapshot, &error));
    assert_int_equal(snapshot->state_version, 9);
    relive_snapshot_free(snapshot);
}

static void past_its_bound_it_has_no_room_and_does_not_linger(void **state)
{
    struct fixture *fixture = *state;
    struct snapshotter *snapshotter = start(fixture);
    struct snapshot_request request = request_at(0);
    request.state.size = sizeof payload;
    while (rl_snapshotter_has_room(snapshotter)) {
        assert_true(++request.seq <= 64);
        submit(snapshotter, request);
    }
    rl_manual_host_settle(&fixture->manual);
    assert_int_equal(seen.written, 2);
    assert_true(rl_snapshotter_has_room(snapshotter));
    for (int i = 0; i < 64; i++)
        rl_snapshot_job_discard(snapshotter, rl_snapshot_job_create(snapshotter, &request));
    assert_true(rl_snapshotter_has_room(snapshotter));
    rl_snapshotter_close(snapshotter);
}

static void a_failed_commit_is_a_warning_and_prunes_nothing(void **state)
{
    struct fixture *fixture = *state;
    struct snapshotter *snapshotter = start(fixture);
    store_now(snapshotter, 1, 0);
    store_now(snapshotter, 2, 0);
    seen.fails = true;
    store_now(snapshotter, 3, 0);
    assert_int_equal(fixture->warnings, 1);
    assert_contains(fixture->warning, "'item/1' at 3 was not stored");
    assert_contains(fixture->warning, "the disk is full");
    assert_string_equal(snapshot_numbers(fixture->journal, actor), "1 2");
    seen.fails = false;
    store_now(snapshotter, 4, 0);
    assert_string_equal(snapshot_numbers(fixture->journal, actor), "2 4");
    rl_snapshotter_close(snapshotter);
}

static void a_job_ahead_of_its_events_is_refused_alone(void **state)
{
    struct fixture *fixture = *state;
    struct snapshotter *snapshotter = start(fixture);
    struct snapshot_request early = request_at(1);
    early.name = rl_slice_of("item/0");
    submit(snapshotter, early);
    store_now(snapshotter, 5, 0);
    assert_int_equal(fixture->warnings, 1);
    assert_string_equal(snapshot_numbers(fixture->journal, NULL), "5");
    rl_snapshotter_close(snapshotter);
}

static void a_damaged_snapshot_does_not_count_as_kept(void **state)
{
    struct fixture *fixture = *state;
    struct snapshotter *snapshotter = start(fixture);
    store_now(snapshotter, 10, 0);
    store_now(snapshotter, 20, 0);
    assert_true(rl_memory_store_damage_snapshot(fixture->store.memory, actor, 20));
    store_now(snapshotter, 30, 0);
    assert_string_equal(snapshot_numbers(fixture->journal, actor), "10 20 30");
    store_now(snapshotter, 40, 0);
    assert_string_equal(snapshot_numbers(fixture->journal, actor), "30 40");
    rl_snapshotter_close(snapshotter);
}

static void partial_snapshots_never_displace_the_last_whole_one(void **state)
{
    struct fixture *fixture = *state;
    struct snapshotter *snapshotter = start(fixture);
    store_now(snapshotter, 10, 0);
    store_now(snapshotter, 20, 0);
    corrupt_snapshot(fixture->journal, actor, 20);
    for (uint64_t seq = 30; seq <= 60; seq += 10)
        store_now(snapshotter, seq, 77);
    assert_string_equal(snapshot_numbers(fixture->journal, actor), "10 20 50 60");
    size_t written = seen.written;
    store_now(snapshotter, 70, 0);
    store_now(snapshotter, 70, 77);
    assert_int_equal(seen.written, written + 1);
    assert_string_equal(snapshot_numbers(fixture->journal, actor), "60 70");
    rl_snapshotter_close(snapshotter);
}

static void a_stored_snapshot_ahead_of_the_history_is_pruned(void **state)
{
    struct fixture *fixture = *state;
    struct snapshotter *snapshotter = start(fixture);
    put_snapshot(fixture->journal,
                 &(struct snapshot_entry){.name = rl_slice_of(actor), .seq = 2000},
                 rl_slice_of("of a history that was lost"));
    store_now(snapshotter, 10, 0);
    assert_string_equal(snapshot_numbers(fixture->journal, actor), "10");
    rl_snapshotter_close(snapshotter);
}

static void a_job_that_runs_out_of_memory_is_a_warning(void **state)
{
    struct fixture *fixture = *state;
    struct snapshotter *snapshotter = start(fixture);
    for (long allocation = 1; fixture->faulty.countdown == 0; allocation++) {
        uint64_t seq = (uint64_t)allocation;
        submit(snapshotter, request_at(seq));
        fixture->warnings = 0;
        fixture->faulty.countdown = allocation;
        rl_snapshotter_flush(snapshotter);
        long left = atomic_exchange(&fixture->faulty.countdown, 0);
        relive_snapshot *snapshot;
        relive_error error;
        assert_ok(relive_snapshot_load(fixture->journal, actor, NULL, &snapshot, &error));
        assert_int_equal(fixture->warnings, !snapshot || snapshot->seq != seq);
        relive_snapshot_free(snapshot);
        fixture->faulty.countdown = left;
    }
    fixture->faulty.countdown = 0;
    rl_snapshotter_close(snapshotter);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(many_actors_share_one_commit_after_a_linger),
        cmocka_unit_test(a_crowd_is_stored_in_short_commits_of_neighbours),
        cmocka_unit_test(only_the_newest_of_a_hot_actor_are_written),
        cmocka_unit_test(past_its_bound_it_has_no_room_and_does_not_linger),
        cmocka_unit_test(a_failed_commit_is_a_warning_and_prunes_nothing),
        cmocka_unit_test(a_job_ahead_of_its_events_is_refused_alone),
        cmocka_unit_test(a_damaged_snapshot_does_not_count_as_kept),
        cmocka_unit_test(partial_snapshots_never_displace_the_last_whole_one),
        cmocka_unit_test(a_stored_snapshot_ahead_of_the_history_is_pruned),
        cmocka_unit_test(a_job_that_runs_out_of_memory_is_a_warning),
    };
    return run_on_backends(tests, COUNT_OF(tests), BACKEND_MEMORY, BACKEND_MEMORY);
}
