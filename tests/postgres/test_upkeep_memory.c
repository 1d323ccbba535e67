/* Upkeep when memory runs out: each allocation fails in turn, and nothing leaks or goes wrong. */
#include "tests/postgres/modelled.h"

#include "journal/handle.h"
#include "journal/load.h"

static relive_error error;

/* Until a try gets through without meeting the fault. */
static void starve(struct modelled *modelled, relive_status (*attempt)(struct modelled *))
{
    struct faulty_allocator *faulty = &modelled->model->rig->faulty;
    for (long nth = 1, left = 0; left <= 0; nth++) {
        atomic_store(&faulty->countdown, nth);
        relive_status status = attempt(modelled);
        left = atomic_exchange(&faulty->countdown, 0);
        if (status != RELIVE_OK || left > 0)
            assert_status(status, left > 0 ? RELIVE_OK : RELIVE_NO_MEMORY, &error);
    }
}

static void fill(struct model *model)
{
    add_put(model, (struct agenda_put){key_of(1, 0, 0), .has_due = true, .size = 5});
    add_put(model, (struct agenda_put){key_of(1, 1, 0), .size = 5});
    add_events(model, 2, 10);
    commit_turn(model, "a");
    add_remove(model, key_of(1, 1, 0));
    commit_turn(model, "a");
    assert_ok(relive_journal_delete(model->journal, "a", 1, &error));
}

static relive_status try_compaction(struct modelled *modelled)
{
    return relive_journal_compact(modelled->model->journal, NULL, &error);
}

static relive_status try_rebuild(struct modelled *modelled)
{
    return relive_journal_rebuild(modelled->model->journal, &error);
}

static void rebuilding_and_compacting(void **state)
{
    struct modelled *modelled = *state;
    fill(modelled->model);
    test_database_sql(&modelled->database, "DELETE FROM agenda; UPDATE records SET seq = 9");
    starve(modelled, try_rebuild);
    starve(modelled, try_compaction);
    assert_sound(modelled->model);
    assert_int_equal(test_database_sql(&modelled->database, "SELECT sum(event_count) FROM records"),
                     1);
}

static relive_status try_snapshots(struct modelled *modelled)
{
    struct backend *backend = modelled->model->journal->backend;
    const struct allocator *allocator = &modelled->model->rig->faulty.allocator;
    struct snapshot_change change = {.entry = {rl_slice_of("a"), .seq = 1},
                                     .content = rl_slice_of("state")};
    struct snapshot_list list = rl_snapshot_list(allocator);
    struct buffer content = rl_buffer(allocator);
    relive_status status = backend->table->change_snapshots(backend, &change, 1, &error);
    if (status == RELIVE_OK)
        status = backend->table->list_snapshots(backend, change.entry.name, &list, &error);
    if (status == RELIVE_OK)
        status = backend->table->read_snapshot(backend, change.entry.name, 1, &change.entry,
                                               &content, &error);
    if (status == RELIVE_OK)
        assert_true(list.count == 1 && rl_slice_equal(rl_buffer_slice(&content), change.content));
    rl_snapshot_list_free(&list);
    rl_buffer_free(&content);
    return status;
}

static void changing_and_reading_snapshots(void **state)
{
    starve(*state, try_snapshots);
}

static struct test_database other;

static relive_status try_load(struct modelled *modelled)
{
    static const uint8_t epoch[] = {5, RECORD_SYSTEM | RECORD_END, 0, 0, 0, 0};
    struct load *load;
    relive_status status =
        rl_load_begin(&modelled->model->rig->host, other.url, NULL, &load, &error);
    if (status == RELIVE_OK)
        status = rl_load_record(load, rl_slice(epoch, sizeof epoch), 3, 1, &error);
    if (status == RELIVE_OK)
        status = rl_load_seal(load, 0, NULL, NULL, &error);
    rl_load_free(load);
    return status;
}

static void loading(void **state)
{
    test_database_create(&other, TEST_LONG_LEASE_MS);
    starve(*state, try_load);
    assert_true(test_database_sql(&other, "SELECT to_regnamespace('%s') IS NULL", other.schema));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        MODELLED_TEST(rebuilding_and_compacting),
        MODELLED_TEST(changing_and_reading_snapshots),
        MODELLED_TEST(loading),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
