/* The index: runs, merges, filters, collisions, and deriving it all again. */
#include "tests/journal/lmdb/rig.h"

#include "journal/lmdb/store.h"

static struct generation *generation_of(struct rig *rig)
{
    return rl_store_of(rig->backend)->current;
}

static void commit_at_random(struct rig *rig, size_t commits, size_t actors, uint64_t seed)
{
    for (size_t i = 0; i < commits; i++) {
        size_t first = random_below(&seed, actors);
        commit_turns(rig, first, 1 + random_below(&seed, actors - first),
                     1 + random_below(&seed, 60));
        for (size_t steps = random_below(&seed, 4); steps > 0; steps--)
            rl_manual_host_step(&rig->manual);
        size_t actor = random_below(&seed, actors);
        assert_int_equal(head_of(rig, actor, NULL), rig->acknowledged->heads[actor]);
    }
}

static void runs_are_merged_in_tiers_and_their_old_pages_removed(void **state)
{
    struct rig *rig = *state;
    rig->settings.index_run_entries = 32;
    open_store(rig, RELIVE_CREATE);
    commit_at_random(rig, 300, 200, 1);
    assert_whole(rig);
    let_move(rig);
    const struct manifest *manifest = &generation_of(rig)->index.manifest;
    assert_true(manifest->runs[0]->shape.level >= 3);
    assert_true(manifest->count <= 3 * ((size_t)manifest->runs[0]->shape.level + 1));
    size_t pages = 1;
    for (size_t i = 0; i < manifest->count; i++)
        pages += 2 + manifest->runs[i]->shape.entries / 400;
    assert_whole(rig);
    assert_in_range(count_items(rig, FIRST, "index"), 3, pages + 2);
}

static void subjects_that_share_a_key_are_told_apart(void **state)
{
    struct rig *rig = *state;
    rig->settings.index_hash_bits = 2;
    rig->settings.index_run_entries = 300;
    open_store(rig, RELIVE_CREATE);
    assert_int_equal(generation_of(rig)->key_mask, UINT64_C(3) << 62);
    commit_at_random(rig, 80, 24, 2);
    assert_whole(rig);
    compact_store(rig, 900);
    commit_at_random(rig, 10, 30, 3);
    assert_whole(rig);
    rig->settings.index_hash_bits = 0;
    open_store(rig, RELIVE_READ);
    assert_whole(rig);
}

static void a_history_is_read_from_any_number(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    rig->settings.index_run_entries = 900;
    open_store(rig, RELIVE_CREATE);
    for (size_t i = 0; i < 600; i++) {
        commit_turns(rig, 0, 2, 10);
        rl_manual_host_step(&rig->manual);
    }
    const uint64_t numbers[] = {1, 2, 129, 135, 136, 1500, 2999, 3000, 3001};
    for (size_t round = 0; round < 2; round++) {
        for (size_t i = 0; i < COUNT_OF(numbers); i++)
            assert_int_equal(read_history(rig, 1, numbers[i], &error), 3000);
        /* What lies far before the number is not read at all. */
        struct subject subject = {.kind = SUBJECT_HISTORY, .name = rl_slice_of("actor/1")};
        struct record_list list = rl_record_list(rl_system_allocator());
        for (struct scan scan = {.more = true}; scan.more;)
            assert_ok(rl_store_read_subject(rig->backend, &subject, 2991, &scan, &list, &error));
        assert_in_range(list.count, 10, 100);
        rl_record_list_free(&list);
        compact_store(rig, 2500);
    }
}

static void an_unknown_key_is_nearly_always_settled_without_a_transaction(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    open_store(rig, RELIVE_CREATE);
    commit_turns(rig, 0, 4000, 4000);
    open_store(rig, RELIVE_WRITE);
    assert_int_equal(generation_of(rig)->index.manifest.count, 1);
    size_t transactions = 0;
    uint64_t seed = 1;
    for (size_t i = 0; i < 10000; i++) {
        struct view view = rl_view(generation_of(rig));
        struct entry entry;
        struct hole hole;
        uint64_t key = random_below(&seed, UINT64_C(1) << 32) << 32 | i;
        assert_ok(rl_index_find_before(&view, key, UINT64_MAX, &entry, &hole, &error));
        assert_int_equal(entry.position, 0);
        transactions += view.transaction != NULL;
        rl_view_end(&view);
    }
    assert_in_range(transactions, 1, 150);
}

static void one_busy_actor_does_not_leave_a_long_tail(void **state)
{
    struct rig *rig = *state;
    rig->settings.index_run_entries = 1000;
    open_store(rig, RELIVE_CREATE);
    for (size_t i = 0; i < 20; i++) {
        commit_turns(rig, 0, 1, 250);
        let_move(rig);
    }
    assert_in_range(generation_of(rig)->index.manifest.covered.position, 4000, 5001);
}

/* Stops with a run that is partly written, and with the mover's next step due. */
static void stop_between_two_slices(struct rig *rig)
{
    rig->event_bytes = 1;
    rig->settings.index_run_entries = 120000;
    open_store(rig, RELIVE_CREATE);
    while (!generation_of(rig)->indexer.flush) {
        commit_turns(rig, 0, 2000, 42000);
        rl_manual_host_step(&rig->manual);
    }
    assert_int_equal(generation_of(rig)->index.manifest.count, 0);
    for (size_t actor = 0; actor < 2000; actor += 97)
        assert_int_equal(read_history(rig, actor, 1, NULL), rig->acknowledged->heads[actor]);
}

static void a_run_is_written_in_slices_and_one_left_unfinished_is_swept_away(void **state)
{
    struct rig *rig = *state;
    run_and_kill(rig, stop_between_two_slices);
    size_t abandoned = count_items(rig, FIRST, "index");
    assert_true(abandoned > 200);
    open_store(rig, RELIVE_WRITE);
    assert_int_equal(count_refusing(rig, 20), 0);
    close_store(rig);
    assert_in_range(count_items(rig, FIRST, "index"), abandoned, abandoned * 3 / 2);
}

static void a_long_merge_goes_on_between_commits_and_reads(void **state)
{
    struct rig *rig = *state;
    rig->event_bytes = 1;
    rig->settings.index_run_entries = 50000;
    open_store(rig, RELIVE_CREATE);
    for (size_t i = 0; i < MERGE_WIDTH; i++) {
        rl_manual_host_settle(&rig->manual);
        commit_turns(rig, 0, 2000, 52000);
    }
    while (!generation_of(rig)->indexer.merges[0])
        assert_true(rl_manual_host_step(&rig->manual));
    commit_turns(rig, 0, 10, 10);
    assert_int_equal(count_refusing(rig, 10), 0);
    let_move(rig);
    const struct manifest *manifest = &generation_of(rig)->index.manifest;
    assert_int_equal(manifest->count, 1);
    /* One for each position but the epoch's. */
    assert_int_equal(manifest->runs[0]->shape.entries, manifest->covered.position - 1);
    assert_int_equal(manifest->runs[0]->shape.keys, 2000);
    assert_int_equal(count_refusing(rig, 100), 0);
}

static void drop_index(struct rig *rig, const char *generation)
{
    struct raw_table raw = raw_open(rig, generation, "index");
    assert_int_equal(mdb_drop(raw.transaction, raw.table, 1), 0);
    raw_commit(&raw);
}

static void assert_index_is_derived_again(struct rig *rig, const relive_journal_info *before)
{
    open_store(rig, RELIVE_READ);
    assert_int_equal(count_refusing(rig, 51), 0);
    assert_int_equal(describe_store(rig).events, before->events);
    struct findings findings = verify_store(rig);
    assert_int_equal(findings.problems, 1);
    assert_int_equal(findings.derived, 1);

    rig->logged = 0;
    open_store(rig, RELIVE_WRITE);
    assert_int_equal(rig->logged, 1);
    assert_whole(rig);
    assert_int_equal(describe_store(rig).position, before->position);
}

static void everything_derived_can_be_dropped_or_damaged_and_comes_back_the_same(void **state)
{
    struct rig *rig = *state;
    rig->settings.index_run_entries = 200;
    open_store(rig, RELIVE_CREATE);
    commit_at_random(rig, 50, 50, 4);
    compact_store(rig, 400);
    commit_at_random(rig, 30, 50, 5);
    relive_journal_info before = describe_store(rig);
    drop_index(rig, SECOND);
    assert_index_is_derived_again(rig, &before);
    flip_in_item(rig, SECOND, "index", 0, 10);
    assert_index_is_derived_again(rig, &before);
}

/* Stores the manifest with one byte raised, under a checksum that is right. */
static void forge_manifest(struct rig *rig, size_t offset)
{
    struct raw_table raw = raw_open(rig, FIRST, "index");
    MDB_val key, value;
    uint8_t zeros[8] = {0}, bytes[256];
    raw_item(&raw, 0, &key, &value);
    assert_true(value.mv_size <= sizeof bytes);
    value.mv_data = memcpy(bytes, value.mv_data, value.mv_size);
    key.mv_data = zeros;
    bytes[offset]++;
    rl_item_seal(rl_slice(zeros, sizeof zeros), bytes, value.mv_size);
    assert_int_equal(mdb_put(raw.transaction, raw.table, &key, &value, 0), 0);
    raw_commit(&raw);
}

static void another_version_of_the_index_is_rebuilt_and_wrong_totals_are_found(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    open_store(rig, RELIVE_CREATE);
    commit_turns(rig, 0, 5, 20);
    relive_journal_info before = describe_store(rig);
    forge_manifest(rig, CHECKSUM_BYTES);
    open_store(rig, RELIVE_READ);
    assert_contains(verify_store(rig).text, "has version 2, which is newer");
    assert_index_is_derived_again(rig, &before);

    forge_manifest(rig, CHECKSUM_BYTES + 2);
    open_store(rig, RELIVE_WRITE);
    struct findings findings = verify_store(rig);
    assert_int_equal(findings.derived, 1);
    assert_contains(findings.text, "21 events");
    assert_ok(rig->backend->table->rebuild(rig->backend, &error));
    assert_whole(rig);
}

static void entries_are_sorted_however_their_keys_fall(void **state)
{
    (void)state;
    enum {
        COUNT = 5000
    };
    static struct entry entries[COUNT];
    uint64_t seed = 1;
    for (unsigned shift = 0; shift <= 60; shift += 12) {
        uint64_t sum = 0;
        for (size_t i = 0; i < COUNT; i++) {
            entries[i] = (struct entry){random_below(&seed, 3000) << shift, COUNT - i, 0};
            sum += entries[i].key * entries[i].position;
        }
        struct entry *sorted = rl_entries_sorted(rl_system_allocator(), entries, COUNT);
        assert_non_null(sorted);
        for (size_t i = 0; i < COUNT; i++) {
            assert_true(i == 0 || rl_entry_before(&sorted[i - 1], &sorted[i]));
            sum -= sorted[i].key * sorted[i].position;
        }
        assert_int_equal(sum, 0);
        free(sorted);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(runs_are_merged_in_tiers_and_their_old_pages_removed),
        rig_test(subjects_that_share_a_key_are_told_apart),
        rig_test(a_history_is_read_from_any_number),
        rig_test(an_unknown_key_is_nearly_always_settled_without_a_transaction),
        rig_test(one_busy_actor_does_not_leave_a_long_tail),
        rig_test(a_run_is_written_in_slices_and_one_left_unfinished_is_swept_away),
        rig_test(a_long_merge_goes_on_between_commits_and_reads),
        rig_test(everything_derived_can_be_dropped_or_damaged_and_comes_back_the_same),
        rig_test(another_version_of_the_index_is_rebuilt_and_wrong_totals_are_found),
        rig_test(entries_are_sorted_however_their_keys_fall),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
