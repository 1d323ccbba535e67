/* Compaction into sealed ranges, and the space that a store takes. */
#include "tests/journal/lmdb/rig.h"

#include "base/error.h"

static void compaction_shrinks_a_store_and_keeps_everything_in_its_place(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    open_store(rig, RELIVE_CREATE);
    for (size_t i = 0; i < 30; i++)
        commit_turns(rig, 0, 500, 1000);
    rig->event_bytes = 300000;
    commit_turns(rig, 7, 1, 1);
    assert_ok(try_snapshot(rig, 7, 61, 20000, &error));
    relive_journal_info before = describe_store(rig);
    compact_store(rig, 14000);
    relive_journal_info after = describe_store(rig);
    assert_true(after.bytes < before.bytes * 6 / 10);
    assert_int_equal(after.position, before.position);
    assert_int_equal(after.snapshots, 1);
    assert_memory_equal(after.store_id, before.store_id, sizeof after.store_id);
    assert_int_equal(count_entries(rig->scratch.store), 2);
    assert_ok(check_snapshot(rig, 7, 61, 20000));
    assert_whole(rig);
}

static void a_tiny_store_does_not_grow(void **state)
{
    struct rig *rig = *state;
    for (size_t events = 1; events <= 1000; events *= 10) {
        start_over(rig);
        open_store(rig, RELIVE_CREATE);
        commit_turns(rig, 0, 3, events);
        open_store(rig, RELIVE_WRITE);
        uint64_t before = describe_store(rig).bytes;
        compact_store(rig, 1000000);
        assert_in_range(describe_store(rig).bytes, 1, before);
    }
}

static void compact_between_commits(struct rig *rig)
{
    open_store(rig, RELIVE_CREATE);
    commit_turns(rig, 0, 9, 100);
    compact_store(rig, 1 + 40 * rig->acknowledged->rounds++);
    commit_turns(rig, 0, 9, 100);
}

static void
the_chain_runs_on_from_ranges_into_blocks_through_any_number_of_compactions(void **state)
{
    struct rig *rig = *state;
    for (size_t round = 0; round < 4; round++) {
        run_and_kill(rig, compact_between_commits);
        open_store(rig, RELIVE_READ);
        assert_whole(rig);
    }
}

static relive_status keep_nothing(void *context, const struct record *record, uint64_t position,
                                  struct slice *kept, relive_error *error)
{
    (void)record;
    *kept = rl_slice(NULL, 0);
    if (context && position == *(const uint64_t *)context)
        return rl_fail(error, RELIVE_CONFLICT, "second thoughts");
    return RELIVE_OK;
}

static void positions_are_not_reused_even_if_no_record_is_kept(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    open_store(rig, RELIVE_CREATE);
    commit_turns(rig, 0, 1, 100);
    assert_ok(rig->backend->table->compact(rig->backend, 10, keep_nothing, NULL, &error));
    rig->acknowledged->heads[0] = 0;
    commit_turns(rig, 1, 1, 1);
    assert_int_equal(describe_store(rig).position, 102);
    assert_whole(rig);
}

static void a_callback_that_fails_leaves_the_store_as_it_was(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    open_store(rig, RELIVE_CREATE);
    commit_turns(rig, 0, 5, 100);
    uint64_t before = fingerprint(rig), failing_at = 50;
    assert_status(rig->backend->table->compact(rig->backend, 10, keep_nothing, &failing_at, &error),
                  RELIVE_CONFLICT, &error);
    assert_contains(error.message, "second thoughts");
    assert_int_equal(fingerprint(rig), before);
    commit_turns(rig, 0, 5, 100);
    assert_whole(rig);
}

static void snapshots_that_replace_each_other_reuse_their_room(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    open_store(rig, RELIVE_CREATE);
    uint64_t settled = 0;
    for (size_t round = 1; round <= 200; round++) {
        assert_ok(try_snapshot(rig, round % 3, 1, 30000, &error));
        if (round == 20)
            settled = describe_store(rig).bytes;
    }
    assert_in_range(describe_store(rig).bytes, settled, settled + 40000);
    assert_int_equal(describe_store(rig).snapshots, 3);
}

static void a_long_list_of_snapshots_has_each_once(void **state)
{
    enum {
        COUNT = 9000
    };
    struct rig *rig = *state;
    relive_error error;
    static struct snapshot_change changes[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        changes[i].entry = (struct snapshot_entry){.name = rl_slice_of("actor/0"), .seq = i + 1};
    open_store(rig, RELIVE_CREATE);
    assert_ok(rig->backend->table->change_snapshots(rig->backend, changes, COUNT, &error));
    const char *names[] = {"", "actor/0"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct snapshot_list list = rl_snapshot_list(rl_system_allocator());
        assert_ok(rig->backend->table->list_snapshots(rig->backend, rl_slice_of(names[i]), &list,
                                                      &error));
        assert_int_equal(list.count, COUNT);
        for (size_t j = 0; j < list.count; j++)
            assert_int_equal(list.entries[j].seq, j + 1);
        rl_snapshot_list_free(&list);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(compaction_shrinks_a_store_and_keeps_everything_in_its_place),
        rig_test(a_tiny_store_does_not_grow),
        rig_test(the_chain_runs_on_from_ranges_into_blocks_through_any_number_of_compactions),
        rig_test(positions_are_not_reused_even_if_no_record_is_kept),
        rig_test(a_callback_that_fails_leaves_the_store_as_it_was),
        rig_test(snapshots_that_replace_each_other_reuse_their_room),
        rig_test(a_long_list_of_snapshots_has_each_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
