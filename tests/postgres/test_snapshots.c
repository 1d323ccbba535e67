/* Snapshots as rows: large ones, damage, and shards that are not this node's. */
#include "tests/postgres/modelled.h"

#include "journal/handle.h"
#include "snapshot/batch.h"
#include "tests/postgres/patience.h"

#include <stdio.h>

enum {
    LARGE_BYTES = (17 << 20) + 5
};

static relive_error error;

static struct snapshot_change put_of(const char *actor, uint64_t seq, struct slice content)
{
    return (struct snapshot_change){.entry = {.name = rl_slice_of(actor),
                                              .seq = seq,
                                              .position = 3,
                                              .time = -4,
                                              .state_version = UINT32_MAX,
                                              .partial_for = UINT64_MAX},
                                    .content = content};
}

static struct snapshot_change removal_of(const char *actor, uint64_t seq)
{
    return (struct snapshot_change){.remove = true,
                                    .entry = {.name = rl_slice_of(actor), .seq = seq}};
}

static relive_status change(relive_journal *journal, struct snapshot_change only)
{
    return journal->backend->table->change_snapshots(journal->backend, &only, 1, &error);
}

/* If it can be read, it must be what was put. */
static relive_status read_back(relive_journal *journal, struct snapshot_change put)
{
    struct buffer content = rl_buffer(rl_system_allocator());
    struct snapshot_entry entry;
    relive_status status = journal->backend->table->read_snapshot(
        journal->backend, put.entry.name, put.entry.seq, &entry, &content, &error);
    if (status == RELIVE_OK) {
        assert_true(rl_slice_equal(rl_buffer_slice(&content), put.content));
        assert_true(entry.bytes == content.size && entry.position == put.entry.position &&
                    entry.time == put.entry.time && entry.partial_for == put.entry.partial_for &&
                    entry.state_version == put.entry.state_version && !entry.damaged);
    }
    rl_buffer_free(&content);
    return status;
}

static struct slice large_content(void)
{
    static uint8_t bytes[LARGE_BYTES];
    for (size_t at = 0; at + sizeof(uint64_t) < sizeof bytes; at += 1000)
        rl_put_u64(bytes + at, at);
    return rl_slice(bytes, sizeof bytes);
}

static int64_t count_parts(const struct modelled *modelled)
{
    return test_database_sql(&modelled->database, "SELECT count(*) FROM snapshot_parts");
}

static void a_large_one_is_in_parts_that_go_with_it(void **state)
{
    struct modelled *modelled = *state;
    relive_journal *journal = modelled->model->journal;
    struct snapshot_change first = put_of("a", 1, large_content()), second = first;
    second.entry.seq = 2;
    assert_ok(change(journal, first));
    assert_ok(change(journal, second));
    assert_ok(change(journal, removal_of("a", 1)));
    assert_status(read_back(journal, first), RELIVE_NOT_FOUND, &error);
    assert_ok(read_back(journal, second));
    assert_int_equal(count_parts(modelled), 3);

    test_database_sql(&modelled->database, "DELETE FROM snapshot_parts WHERE start = 8 << 20");
    assert_status(read_back(journal, second), RELIVE_DAMAGED, &error);
    second.content = rl_slice_of("small");
    assert_ok(change(journal, second));
    assert_ok(read_back(journal, second));
    assert_int_equal(count_parts(modelled), 0);
}

static void a_change_that_fails_leaves_the_old_ones_and_compaction_takes_its_parts(void **state)
{
    struct modelled *modelled = *state;
    relive_journal *journal = modelled->model->journal;
    struct snapshot_change old = put_of("a", 1, rl_slice_of("old"));
    assert_ok(change(journal, old));
    test_database_sql(&modelled->database, "ALTER TABLE snapshots ADD CHECK (seq < 2)");
    const struct snapshot_change changes[] = {removal_of("a", 1), put_of("a", 2, large_content())};
    assert_status(journal->backend->table->change_snapshots(journal->backend, changes, 2, &error),
                  RELIVE_NOT_STORED, &error);
    assert_ok(read_back(journal, old));
    assert_int_equal(count_parts(modelled), 3);
    compact_journal(journal);
    assert_int_equal(count_parts(modelled), 0);
}

static void many_are_changed_in_order_and_listed_whole(void **state)
{
    enum {
        COUNT = 5000
    };
    static struct snapshot_change changes[COUNT + 3];
    struct backend *backend = ((struct modelled *)*state)->model->journal->backend;
    for (size_t i = 0; i < COUNT; i++)
        changes[i] = put_of(i < COUNT - 10 ? "a" : "b", COUNT - i, rl_slice_of(""));
    changes[COUNT] = removal_of("a", COUNT);
    changes[COUNT + 1] = removal_of("a", 11);
    changes[COUNT + 2] = put_of("a", 11, rl_slice_of("again"));
    assert_ok(backend->table->change_snapshots(backend, changes, COUNT_OF(changes), &error));
    struct snapshot_list list = rl_snapshot_list(rl_system_allocator());
    assert_ok(backend->table->list_snapshots(backend, rl_slice_of("a"), &list, &error));
    assert_int_equal(list.count, COUNT - 11);
    for (size_t i = 0; i < list.count; i++)
        assert_true(list.entries[i].seq == 11 + i && list.entries[i].bytes == (i ? 0 : 5));
    list.count = 0;
    assert_ok(backend->table->list_snapshots(backend, rl_slice(NULL, 0), &list, &error));
    assert_int_equal(list.count, COUNT - 1);
    rl_snapshot_list_free(&list);
}

static void each_column_that_is_altered_is_damage(void **state)
{
    static const char *const changes[] = {
        "content = 'statE'", "content = NULL",  "position = 9",      "time = 9",
        "state_version = 9", "partial_for = 9", "bytes = 9",         "content_hash = 9",
        "checksum = 9",      "actor = 'b'",     "state_version = -1"};
    struct modelled *modelled = *state;
    relive_journal *journal = modelled->model->journal;
    struct snapshot_change put = put_of("a", 1, rl_slice_of("state"));
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        assert_ok(change(journal, put));
        assert_ok(read_back(journal, put));
        test_database_sql(&modelled->database, "UPDATE snapshots SET %s", changes[i]);
        assert_status(read_back(journal, put), RELIVE_DAMAGED, &error);
        struct snapshot_list list = rl_snapshot_list(rl_system_allocator());
        assert_ok(journal->backend->table->list_snapshots(journal->backend, put.entry.name, &list,
                                                          &error));
        assert_true(list.count == 1 && list.entries[0].damaged == (i >= 2));
        rl_snapshot_list_free(&list);
    }
}

static void one_for_a_shard_that_was_handed_over_is_spared_and_fails_no_other(void **state)
{
    struct modelled *modelled = *state;
    share_out(modelled);
    relive_journal *journal = modelled->nodes[0];
    const struct snapshot_change ours = put_of(actor_on(modelled, 0), 1, rl_slice_of("ours"));
    const struct snapshot_change theirs = put_of(actor_on(modelled, 1), 1, rl_slice_of("theirs"));
    struct snapshot_change changes[] = {theirs, ours};
    size_t made;
    assert_ok(rl_change_unpinned(journal, changes, 2, &made, &error));
    assert_int_equal(made, 1);
    assert_ok(read_back(journal, ours));
    assert_status(change(journal, theirs), RELIVE_NOT_STORED, &error);
    assert_status(read_back(journal, theirs), RELIVE_NOT_FOUND, &error);
}

static void saving_one_for_another_nodes_actor_names_the_shard(void **state)
{
    struct modelled *modelled = *state;
    share_out(modelled);
    const char *actor = actor_on(modelled, 0);
    add_events(modelled->model, 1, 1);
    commit_turn(modelled->model, actor);
    relive_raw empty = relive_json("state", "{}");
    assert_status(relive_snapshot_save(modelled->nodes[1], actor, 1, &empty.base, NULL, &error),
                  RELIVE_OWNED, &error);
    assert_contains(error.message, "shard");
}

static const struct backend_table *real_table;

static relive_status release_first(struct backend *backend, const struct snapshot_change *changes,
                                   size_t count, relive_error *cause)
{
    backend->table = real_table;
    backend->cluster->table->release(backend->cluster,
                                     rl_shard_bit(rl_shard_of_name(changes[0].entry.name)));
    return real_table->change_snapshots(backend, changes, count, cause);
}

static void nor_does_one_whose_shard_goes_at_the_last_moment(void **state)
{
    struct modelled *modelled = *state;
    share_out(modelled);
    relive_journal *journal = modelled->nodes[0];
    const char *first = actor_on(modelled, 0);
    char second[] = "b/a";
    shard_set others = held_by(journal) & ~rl_shard_bit(rl_shard_of_name(rl_slice_of(first)));
    while (!(others & rl_shard_bit(rl_shard_of_name(rl_slice_of(second)))))
        second[2]++;
    const struct snapshot_change stays = put_of(second, 1, rl_slice_of("stays"));
    struct snapshot_change changes[] = {put_of(first, 1, rl_slice_of("goes")), stays};
    struct backend_table table = *(real_table = journal->backend->table);
    table.change_snapshots = release_first;
    journal->backend->table = &table;
    /* Or it would be given the shard again at once. */
    journal->backend->cluster->table->leave(journal->backend->cluster);
    size_t made;
    assert_ok(rl_change_unpinned(journal, changes, 2, &made, &error));
    assert_int_equal(made, 1);
    assert_ok(read_back(journal, stays));
}

/* As for a trim that was paused past its lease: the epochs are good again when it goes on. */
static void what_was_judged_before_its_shard_went_and_came_back_is_not_done(void **state)
{
    struct modelled *modelled = *state;
    share_out(modelled);
    relive_journal *journal = modelled->nodes[0];
    struct cluster *cluster = journal->backend->cluster;
    struct snapshot_change old = put_of(actor_on(modelled, 0), 1, rl_slice_of("old"));
    assert_ok(change(journal, old));
    struct snapshot_batch batch = rl_snapshot_batch(journal);
    struct snapshot_change late = put_of(actor_on(modelled, 0), 2, rl_slice_of("erased since"));
    late.mark = rl_cluster_mark(cluster);

    shard_set shard = rl_shard_bit(rl_shard_of_name(old.entry.name));
    cluster->table->release(cluster, shard);
    AWAIT(held_by(journal) & shard);
    assert_ok(rl_snapshot_batch_remove(&batch, old.entry.name, 1, &error));
    assert_ok(rl_snapshot_batch_commit(&batch, &error));
    assert_int_equal(batch.spared_count, 1);
    rl_snapshot_batch_free(&batch);
    assert_ok(read_back(journal, old));
    assert_status(change(journal, late), RELIVE_NOT_STORED, &error);
    assert_status(read_back(journal, late), RELIVE_NOT_FOUND, &error);
    late.mark = rl_cluster_mark(cluster);
    assert_ok(change(journal, late));
}

static void after_a_change_of_unknown_outcome_the_epochs_rise_before_any_commit(void **state)
{
    struct modelled *modelled = *state;
    relive_journal *journal = modelled->model->journal;
    struct backend *backend = journal->backend;
    int64_t epoch = test_database_sql(&modelled->database, "SELECT max(epoch) FROM shards");
    test_database_sql(&modelled->database,
                      "CREATE FUNCTION hang_up() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
                      "PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(60); END $$;"
                      "CREATE TRIGGER cut BEFORE INSERT ON snapshots EXECUTE FUNCTION hang_up()");
    assert_status(change(journal, put_of("a", 1, rl_slice_of("late"))), RELIVE_UNKNOWN, &error);
    assert_status(backend->table->commit(backend, &(struct commit){0}, &error), RELIVE_NOT_STORED,
                  &error);
    assert_ok(backend->table->reopen(backend, &error));
    assert_true(test_database_sql(&modelled->database, "SELECT min(epoch) FROM shards") > epoch);
    assert_ok(backend->table->commit(backend, &(struct commit){0}, &error));
}

static void a_change_that_the_server_never_answers_times_out(void **state)
{
    (void)state;
    struct test_database database;
    test_database_create(&database, TEST_LONG_LEASE_MS);
    char url[sizeof database.url + 32];
    snprintf(url, sizeof url, "%s&relive_timeout_ms=5000", database.url);
    relive_journal *journal;
    assert_ok(relive_journal_open(url, RELIVE_CREATE, NULL, &journal, &error));
    test_database_sql(&database,
                      "CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
                      "PERFORM pg_sleep(3600); END $$;"
                      "CREATE TRIGGER slow BEFORE INSERT ON snapshots EXECUTE FUNCTION stall()");
    assert_status(change(journal, put_of("a", 1, rl_slice_of("late"))), RELIVE_UNKNOWN, &error);
    test_database_sql(&database, "SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity "
                                 "WHERE wait_event = 'PgSleep'");
    relive_journal_close(journal, NULL);
    test_database_remove(&database);
}

static void an_owner_whose_epoch_has_passed_changes_none(void **state)
{
    struct modelled *modelled = *state;
    relive_journal *journal = modelled->model->journal;
    struct snapshot_change old = put_of("a", 1, rl_slice_of("old"));
    assert_ok(change(journal, old));
    test_database_sql(&modelled->database, "UPDATE shards SET epoch = epoch + 1 WHERE shard = %u",
                      rl_shard_of_name(old.entry.name));
    assert_status(change(journal, removal_of("a", 1)), RELIVE_NOT_STORED, &error);
    assert_status(change(journal, put_of("a", 1, large_content())), RELIVE_NOT_STORED, &error);
    assert_ok(read_back(journal, old));
    assert_int_equal(count_parts(modelled), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        MODELLED_TEST(a_large_one_is_in_parts_that_go_with_it),
        MODELLED_TEST(a_change_that_fails_leaves_the_old_ones_and_compaction_takes_its_parts),
        MODELLED_TEST(many_are_changed_in_order_and_listed_whole),
        MODELLED_TEST(each_column_that_is_altered_is_damage),
        MODELLED_TEST(one_for_a_shard_that_was_handed_over_is_spared_and_fails_no_other),
        MODELLED_TEST(saving_one_for_another_nodes_actor_names_the_shard),
        MODELLED_TEST(nor_does_one_whose_shard_goes_at_the_last_moment),
        MODELLED_TEST(what_was_judged_before_its_shard_went_and_came_back_is_not_done),
        MODELLED_TEST(after_a_change_of_unknown_outcome_the_epochs_rise_before_any_commit),
        cmocka_unit_test(a_change_that_the_server_never_answers_times_out),
        MODELLED_TEST(an_owner_whose_epoch_has_passed_changes_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
