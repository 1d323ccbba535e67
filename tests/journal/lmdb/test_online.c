/* Compaction while the store changes. The callback that says what to keep makes the changes, so
 * they fall between the cut and the swap, and would hang if writers were shut out. */
#include "tests/journal/lmdb/rig.h"

#include "journal/journal.h"
#include "journal/retention.h"

#include <pthread.h>
#include <sched.h>

static relive_status keep_and_write(void *context, const struct record *record, uint64_t position,
                                    struct slice *kept, relive_error *cause)
{
    struct rig *rig = context;
    relive_error error;
    *kept = record->bytes;
    if (position != 50)
        return RELIVE_OK;
    for (size_t i = 0; i < 12; i++)
        commit_turns(rig, 0, 9, i % 2 ? 1000 : 10);
    assert_ok(try_snapshot(rig, 1, 5, 100, &error));
    assert_ok(try_snapshot(rig, 3, 5, 9000, &error));
    struct name name = name_of(2);
    const struct snapshot_change removal = {.remove = true,
                                            .entry = {.name = rl_slice_of(name.text), .seq = 5}};
    return rig->backend->table->change_snapshots(rig->backend, &removal, 1, cause);
}

static void compact_while_writing(struct rig *rig)
{
    relive_error error;
    open_store(rig, RELIVE_CREATE);
    commit_turns(rig, 0, 9, 100);
    assert_ok(try_snapshot(rig, 1, 5, 20000, &error));
    assert_ok(try_snapshot(rig, 2, 5, 20000, &error));
    assert_ok(rig->backend->table->compact(rig->backend, 40, keep_and_write, rig, &error));
    assert_whole(rig);
    commit_turns(rig, 0, 9, 100);
}

static void commits_and_snapshots_that_come_meanwhile_reach_the_new_files(void **state)
{
    struct rig *rig = *state;
    run_and_kill(rig, compact_while_writing);
    open_store(rig, RELIVE_READ);
    assert_whole(rig);
    assert_int_equal(describe_store(rig).events, 6260);
    assert_int_equal(describe_store(rig).snapshots, 2);
    assert_int_equal(check_snapshot(rig, 1, 5, 100), RELIVE_OK);
    assert_int_equal(check_snapshot(rig, 2, 5, 20000), RELIVE_NOT_FOUND);
    assert_int_equal(check_snapshot(rig, 3, 5, 9000), RELIVE_OK);
}

static relive_status keep_and_reopen(void *context, const struct record *record, uint64_t position,
                                     struct slice *kept, relive_error *error)
{
    struct rig *rig = context;
    *kept = record->bytes;
    return position == 50 ? rig->backend->table->reopen(rig->backend, error) : RELIVE_OK;
}

static void a_reopening_meanwhile_leaves_the_old_files(void **state)
{
    struct rig *rig = *state;
    open_store(rig, RELIVE_CREATE);
    commit_turns(rig, 0, 9, 100);
    assert_int_equal(rig->backend->table->compact(rig->backend, 40, keep_and_reopen, rig, NULL),
                     RELIVE_IO);
    assert_int_equal(count_entries(rig->scratch.store), 2);
    assert_whole(rig);
    compact_store(rig, 40);
    assert_whole(rig);
}

struct deleting {
    relive_journal *journal;
    struct keeper keeper;
    bool has_deleted;
};

static relive_status delete_and_keep(void *context, const struct record *record, uint64_t position,
                                     struct slice *kept, relive_error *cause)
{
    struct deleting *deleting = context;
    relive_error error;
    for (size_t actor = 0; !deleting->has_deleted && actor < 2; actor++)
        assert_ok(relive_journal_delete(deleting->journal, name_of(actor).text, 7, &error));
    deleting->has_deleted = true;
    return deleting->keeper.keep(deleting->keeper.context, record, position, kept, cause);
}

static void deletions_that_come_meanwhile_are_counted_once(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    struct deleting deleting = {0};
    open_store(rig, RELIVE_CREATE);
    commit_turns(rig, 0, 10, 100);
    struct backend *backend = rig->backend;
    assert_ok(rl_journal_adopt(&rig->host, backend, RELIVE_WRITE, NULL, &deleting.journal, &error));
    assert_ok(relive_journal_delete(deleting.journal, name_of(0).text, 3, &error));
    assert_true(rl_keeper_init(&deleting.keeper, deleting.journal));
    assert_ok(backend->table->compact(backend, 40, delete_and_keep, &deleting, &error));
    rl_keeper_free(&deleting.keeper);
    for (int round = 0; round < 2; round++) {
        assert_int_equal(describe_store(rig).events, 86);
        assert_int_equal(describe_store(rig).actors, 10);
        assert_int_equal(verify_store(rig).problems, 0);
        assert_ok(relive_journal_compact(deleting.journal, NULL, &error));
    }
    rig->backend = NULL;
    assert_ok(relive_journal_close(deleting.journal, &error));
}

static relive_status measure_full_disk(struct backend *backend, struct rewrite_room *room,
                                       relive_error *error)
{
    (void)backend, (void)error;
    *room = (struct rewrite_room){.needed = 2000, .available = 1000};
    return RELIVE_OK;
}

static void a_disk_without_room_is_refused_before_anything_is_written(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    relive_journal *journal;
    struct rewrite_room room;
    open_store(rig, RELIVE_CREATE);
    commit_turns(rig, 0, 10, 100);
    assert_ok(rl_journal_adopt(&rig->host, rig->backend, RELIVE_WRITE, NULL, &journal, &error));
    assert_ok(rl_journal_rewrite_room(journal, &room, &error));
    struct backend_table table = *rig->backend->table;
    table.measure_rewrite = measure_full_disk;
    const struct backend_table *real = rig->backend->table;
    rig->backend->table = &table;
    uint64_t before = fingerprint(rig);
    assert_int_equal(relive_journal_compact(journal, NULL, &error), RELIVE_NOT_STORED);
    assert_non_null(strstr(error.message, "2000 bytes"));
    assert_int_equal(fingerprint(rig), before);
    rig->backend->table = real;
    assert_ok(relive_journal_compact(journal, NULL, &error));
    assert_true(describe_store(rig).bytes <= room.needed);
    rig->backend = NULL;
    assert_ok(relive_journal_close(journal, &error));
}

struct compacting {
    relive_journal *journal;
    relive_status status;
    atomic_bool is_done;
};

static void *compact_journal(void *context)
{
    struct compacting *compacting = context;
    compacting->status = relive_journal_compact(compacting->journal, NULL, NULL);
    atomic_store(&compacting->is_done, true);
    return NULL;
}

static void a_close_meanwhile_leaves_one_whole_generation(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    struct compacting compacting = {0};
    pthread_t thread;
    use_real_threads(rig);
    open_store(rig, RELIVE_CREATE);
    commit_turns(rig, 0, 10, 5000);
    assert_ok(rl_journal_adopt(&rig->host, rig->backend, RELIVE_WRITE, NULL, &compacting.journal,
                               &error));
    rig->backend = NULL;
    assert_int_equal(pthread_create(&thread, NULL, compact_journal, &compacting), 0);
    while (count_entries(rig->scratch.store) == 2 && !atomic_load(&compacting.is_done))
        sched_yield();
    assert_ok(relive_journal_close(compacting.journal, &error));
    pthread_join(thread, NULL);
    assert_true(compacting.status == RELIVE_STOPPED || compacting.status == RELIVE_OK);
    assert_int_equal(count_entries(rig->scratch.store), 2);
    open_store(rig, RELIVE_READ);
    assert_whole(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(commits_and_snapshots_that_come_meanwhile_reach_the_new_files),
        rig_test(a_reopening_meanwhile_leaves_the_old_files),
        rig_test(deletions_that_come_meanwhile_are_counted_once),
        rig_test(a_close_meanwhile_leaves_one_whole_generation),
        rig_test(a_disk_without_room_is_refused_before_anything_is_written),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
