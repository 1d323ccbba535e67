/* Damage to stored bytes gives a refusal, never a wrong answer, and stops only what it touches. */
#include "tests/journal/lmdb/rig.h"

#include "journal/journal.h"
#include "journal/lmdb/segments.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    GROUPS = 10,
    GROUP_ACTORS = 4,
    ACTORS = GROUPS * GROUP_ACTORS,
};

/* After the epoch's block, three rounds of one block for each group, with five events an actor. */
static void commit_by_groups(struct rig *rig)
{
    open_store(rig, RELIVE_CREATE);
    for (size_t block = 0; block < 3 * (size_t)GROUPS; block++)
        commit_turns(rig, block % GROUPS * GROUP_ACTORS, GROUP_ACTORS, 5 * (size_t)GROUP_ACTORS);
    let_move(rig);
}

static void assert_only_the_third_block_is_lost(struct rig *rig)
{
    relive_error error;
    struct scan damage;
    open_store(rig, RELIVE_WRITE);
    assert_int_equal(count_refusing(rig, ACTORS + 1), GROUP_ACTORS);
    assert_int_equal(read_history(rig, 8, 5, &error), REFUSED);
    assert_contains(error.message, "positions 42 to 61");
    assert_int_equal(read_history(rig, 8, 6, &error), 15);
    assert_int_equal(read_whole_log(rig, &damage), 580);
    assert_int_equal(damage.first_damaged, 42);
    assert_int_equal(damage.last_damaged, 61);
    struct findings findings = verify_store(rig);
    assert_int_equal(findings.problems, 1);
    assert_int_equal(findings.derived, 0);
    assert_int_equal(findings.spare, 0);
}

static void a_damaged_or_missing_block_stops_only_those_who_need_it(void **state)
{
    struct rig *rig = *state;
    commit_by_groups(rig);
    flip_in_item(rig, FIRST, "log", 3, 500);
    assert_only_the_third_block_is_lost(rig);
    remove_item(rig, FIRST, "log", 3);
    assert_only_the_third_block_is_lost(rig);
}

static void a_damaged_last_block_hides_its_actors_heads_and_stops_no_commit(void **state)
{
    struct rig *rig = *state;
    commit_by_groups(rig);
    flip_in_item(rig, FIRST, "log", 30, 100);
    open_store(rig, RELIVE_WRITE);
    assert_int_equal(head_of(rig, ACTORS - 1, NULL), REFUSED);
    commit_turns(rig, 0, 4, 8);
    open_store(rig, RELIVE_READ);
    assert_int_equal(count_refusing(rig, ACTORS + 1), GROUP_ACTORS);
}

static void a_damaged_log_is_neither_compacted_nor_indexed_again(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    commit_by_groups(rig);
    flip_in_item(rig, FIRST, "log", 3, 500);
    open_store(rig, RELIVE_WRITE);
    assert_status(try_compact(rig, 10, &error), RELIVE_DAMAGED, &error);
    assert_int_equal(count_entries(rig->scratch.store), 2);
    assert_status(rig->backend->table->rebuild(rig->backend, &error), RELIVE_DAMAGED, &error);
    assert_only_the_third_block_is_lost(rig);
}

static void damage_that_no_index_covers_stops_all_who_have_nothing_after_it(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    run_and_kill(rig, commit_by_groups);
    flip_in_item(rig, FIRST, "log", 28, 500);
    const relive_access accesses[] = {RELIVE_READ, RELIVE_WRITE, RELIVE_READ};
    for (size_t i = 0; i < COUNT_OF(accesses); i++) {
        open_store(rig, accesses[i]);
        assert_int_equal(count_refusing(rig, ACTORS + 1), ACTORS + 1 - 2 * GROUP_ACTORS);
        assert_int_equal(read_history(rig, 0, 1, &error), REFUSED);
        assert_contains(error.message, "positions 542 to 561");
        struct totals totals;
        assert_status(rig->backend->table->totals(rig->backend, &totals, &error), RELIVE_DAMAGED,
                      &error);
        assert_int_equal(totals.events, 580);
    }

    flip_in_item(rig, FIRST, "log", 28, 500);
    open_store(rig, RELIVE_WRITE);
    assert_int_equal(verify_store(rig).derived, 1);
    assert_ok(rig->backend->table->rebuild(rig->backend, &error));
    assert_whole(rig);
}

static void delete_and_commit_on(struct rig *rig)
{
    relive_error error;
    relive_journal *journal;
    relive_raw note = relive_json("note", "{}");
    relive_new_event events[5];
    for (size_t i = 0; i < COUNT_OF(events); i++)
        events[i] = (relive_new_event){RELIVE_NEW_EVENT_INIT, .payload = &note.base};
    relive_append turn = {RELIVE_APPEND_INIT, .actor = "actor/0", .events = events,
                          .event_count = COUNT_OF(events)};
    open_store(rig, RELIVE_CREATE);
    assert_ok(rl_journal_adopt(&rig->host, rig->backend, RELIVE_WRITE, NULL, &journal, &error));
    assert_ok(relive_journal_append(journal, &turn, 1, &error));
    rig->acknowledged->heads[0] = turn.seq;
    assert_ok(relive_journal_delete(journal, "actor/0", 3, &error));
    commit_turns(rig, 2, 1, 5);
    commit_turns(rig, 0, 2, 10);
    let_move(rig);
}

static void
damage_that_no_index_covers_neither_stops_later_actors_nor_undoes_deletions(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    relive_journal *journal;
    run_and_kill(rig, delete_and_commit_on);
    flip_in_item(rig, FIRST, "log", 3, 100);
    assert_ok(
        rl_journal_open_on(&rig->host, rig->scratch.store, RELIVE_READ, NULL, &journal, &error));

    relive_cursor *feed;
    const relive_event *event;
    assert_ok(relive_journal_feed(journal, NULL, &feed, &error));
    assert_ok(relive_cursor_next(feed, &event, &error));
    assert_int_equal(event->seq, 4);
    relive_cursor_close(feed);

    relive_head head;
    assert_ok(relive_journal_head(journal, "actor/0", &head, &error));
    assert_int_equal(head.seq, 10);
    assert_int_equal(head.deleted_to, 3);
    assert_ok(relive_journal_head(journal, "actor/1", &head, &error));
    assert_int_equal(head.seq, 5);
    assert_status(relive_journal_head(journal, "actor/2", &head, &error), RELIVE_DAMAGED, &error);
    assert_ok(relive_journal_close(journal, &error));
}

static void commit_the_same_a_moment_later(struct rig *rig)
{
    rig->manual.wall_offset_us++;
    commit_by_groups(rig);
}

static void a_block_from_another_history_of_the_store_breaks_the_chain(void **state)
{
    struct rig *rig = *state;
    uint8_t key_bytes[8], block[4096];
    MDB_val key, value;
    /* The two children draw the same store id. */
    run_and_kill(rig, commit_the_same_a_moment_later);
    struct raw_table raw = raw_open(rig, FIRST, "log");
    raw_item(&raw, 3, &key, &value);
    key.mv_data = memcpy(key_bytes, key.mv_data, sizeof key_bytes);
    value.mv_data = memcpy(block, value.mv_data, value.mv_size);
    raw_commit(&raw);

    start_over(rig);
    run_and_kill(rig, commit_by_groups);
    raw = raw_open(rig, FIRST, "log");
    assert_int_equal(mdb_put(raw.transaction, raw.table, &key, &value, 0), 0);
    raw_commit(&raw);
    open_store(rig, RELIVE_READ);
    struct findings findings = verify_store(rig);
    assert_int_equal(findings.problems, 2);
    assert_contains(findings.text, "were not written after");
}

static void assert_one_index_page_is_lost(struct rig *rig)
{
    relive_error error;
    open_store(rig, RELIVE_WRITE);
    assert_in_range(count_refusing(rig, 2000), 300, 450);
    size_t actor = 0;
    while (head_of(rig, actor, &error) != REFUSED)
        actor++;
    assert_contains(error.message, "relive recover");
    struct findings findings = verify_store(rig);
    assert_int_equal(findings.problems, 1);
    assert_int_equal(findings.derived, 1);

    /* The damaged run comes up for merging, and writes go on. */
    for (size_t i = 0; i < 6; i++) {
        commit_turns(rig, 2000, 5, 5);
        open_store(rig, RELIVE_WRITE);
    }
    assert_ok(rig->backend->table->rebuild(rig->backend, &error));
    assert_whole(rig);
}

static void a_damaged_or_missing_index_page_stops_its_keys_until_a_rebuild(void **state)
{
    struct rig *rig = *state;
    open_store(rig, RELIVE_CREATE);
    commit_turns(rig, 0, 2000, 2000);
    flip_in_item(rig, FIRST, "index", 2, 1000);
    assert_one_index_page_is_lost(rig);
    remove_item(rig, FIRST, "index", 3);
    assert_one_index_page_is_lost(rig);
}

static void a_damaged_filter_stops_nobody(void **state)
{
    struct rig *rig = *state;
    commit_by_groups(rig);
    flip_in_item(rig, FIRST, "index", count_items(rig, FIRST, "index") - 1, 20);
    open_store(rig, RELIVE_READ);
    assert_int_equal(count_refusing(rig, ACTORS + 1), 0);
    assert_int_equal(verify_store(rig).derived, 1);
}

static void the_store_opens_on_either_copy_of_its_state(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    commit_by_groups(rig);
    for (size_t copy = 0; copy < 2; copy++) {
        flip_in_item(rig, FIRST, "meta", copy, 40);
        open_store(rig, RELIVE_READ);
        assert_int_equal(count_refusing(rig, ACTORS), 0);
        assert_int_equal(verify_store(rig).derived, 1);
        open_store(rig, RELIVE_WRITE);
        assert_whole(rig);
    }
    flip_in_item(rig, FIRST, "meta", 0, 40);
    flip_in_item(rig, FIRST, "meta", 1, 40);
    assert_status(try_open(rig, RELIVE_WRITE, &error), RELIVE_DAMAGED, &error);
}

static void a_damaged_chunk_stops_only_its_actors_and_one_dictionary_is_enough(void **state)
{
    struct rig *rig = *state;
    struct scan damage;
    open_store(rig, RELIVE_CREATE);
    commit_turns(rig, 0, 1000, 10000);
    compact_store(rig, 100000);
    for (size_t copy = 0; copy < 2; copy++) {
        flip_in_item(rig, SECOND, "sealed", copy, 5000);
        open_store(rig, RELIVE_READ);
        assert_int_equal(count_refusing(rig, 50), 0);
        assert_int_equal(read_whole_log(rig, &damage), 10000);
        assert_contains(verify_store(rig).text, "no record is lost");
        assert_int_equal(verify_store(rig).spare, 1);
        flip_in_item(rig, SECOND, "sealed", copy, 5000);
    }
    flip_in_item(rig, SECOND, "sealed", 2, 30000);
    open_store(rig, RELIVE_READ);
    size_t refusing = count_refusing(rig, 1000);
    assert_in_range(refusing, 1, 4);
    assert_int_equal(read_whole_log(rig, &damage), 10000 - 10 * refusing);
    assert_int_equal(damage.last_damaged, 10001);
    assert_int_equal(verify_store(rig).problems, 1);
}

/* From the last item back, so that the new ones do not change the index of those to come. */
static void cut_ranges_into_segments(struct rig *rig)
{
    struct raw_table raw = raw_open(rig, SECOND, "sealed");
    for (size_t index = raw.items; index--;) {
        MDB_val key, value;
        mdb_cursor_close(raw_item(&raw, index, &key, &value));
        uint8_t *copy = malloc(key.mv_size + value.mv_size);
        memcpy(copy, key.mv_data, key.mv_size);
        memcpy(copy + key.mv_size, value.mv_data, value.mv_size);
        struct segments segments = {
            .whole = {rl_slice(copy, key.mv_size), rl_slice(copy + key.mv_size, value.mv_size)}};
        for (struct item item; rl_segments_next(&segments, &item);) {
            key = rl_value_of(item.key);
            value = rl_value_of(item.value);
            assert_int_equal(mdb_put(raw.transaction, raw.table, &key, &value, 0), 0);
        }
        free(copy);
    }
    raw_commit(&raw);
}

static void a_chunk_in_segments_outlasts_the_joining_of_its_dictionary(void **state)
{
    struct rig *rig = *state;
    open_store(rig, RELIVE_CREATE);
    commit_turns(rig, 0, 1000, 10000);
    compact_store(rig, 100000);
    cut_ranges_into_segments(rig);
    for (size_t actor = 0; actor < 3; actor++) {
        relive_error error;
        open_store(rig, RELIVE_READ);
        assert_int_equal(read_history(rig, actor, 1, &error), 10);
    }
}

static size_t offset_of_first_zstd_frame(const char *path)
{
    size_t size = file_bytes(path);
    char *bytes = malloc(size);
    FILE *file = fopen(path, "r");
    assert_int_equal(fread(bytes, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
    const char *frame = memmem(bytes, size, "\x28\xb5\x2f\xfd", 4);
    assert_non_null(frame);
    size_t offset = (size_t)(frame - bytes);
    free(bytes);
    return offset;
}

static void a_chunk_that_was_just_unpacked_is_checked_again(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    open_store(rig, RELIVE_CREATE);
    commit_turns(rig, 0, 1, 5);
    compact_store(rig, 100000);
    assert_int_equal(head_of(rig, 0, &error), 5);
    assert_int_equal(read_history(rig, 0, 1, &error), 5);
    const char *path = file_path(rig, SECOND "/data.mdb");
    size_t offset = offset_of_first_zstd_frame(path) + 10;
    flip_byte(path, offset);
    assert_int_equal(read_history(rig, 0, 1, &error), REFUSED);
    flip_byte(path, offset);
    assert_whole(rig);
}

static size_t count_listed_as_damaged(struct rig *rig, const char *name, size_t listed)
{
    relive_error error;
    struct snapshot_list list = rl_snapshot_list(rl_system_allocator());
    assert_ok(rig->backend->table->list_snapshots(rig->backend, rl_slice_of(name), &list, &error));
    assert_int_equal(list.count, listed);
    size_t damaged = 0;
    for (size_t i = 0; i < list.count; i++) {
        assert_string_equal(list.entries[i].name.data, "actor/0");
        damaged += list.entries[i].damaged;
    }
    rl_snapshot_list_free(&list);
    return damaged;
}

static void a_damaged_snapshot_is_refused_alone_and_stays_so_through_compaction(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    commit_by_groups(rig);
    for (uint64_t seq = 1; seq <= 4; seq++)
        assert_ok(try_snapshot(rig, 0, seq, 10000, &error));
    assert_int_equal(count_items(rig, FIRST, "snapshots"), 12);
    flip_in_item(rig, FIRST, "snapshots", 0, 300);
    flip_in_item(rig, FIRST, "snapshots", 4, 300);
    remove_item(rig, FIRST, "snapshots", 8);
    open_store(rig, RELIVE_WRITE);
    for (size_t round = 0; round < 2; round++) {
        for (uint64_t seq = 1; seq <= 4; seq++)
            assert_int_equal(check_snapshot(rig, 0, seq, 10000),
                             seq < 4 ? RELIVE_DAMAGED : RELIVE_OK);
        assert_int_equal(count_listed_as_damaged(rig, "", 4), 1);
        assert_int_equal(count_listed_as_damaged(rig, "actor/0", 4), 1);
        compact_store(rig, 1000);
    }
    assert_ok(try_snapshot(rig, 0, 1, 50, &error));
    assert_ok(check_snapshot(rig, 0, 1, 50));
    assert_int_equal(describe_store(rig).snapshots, 4);
}

/* The rig's readers fail the test on any answer that is wrong. */
static bool notices_damage(struct rig *rig, size_t actors)
{
    struct scan damage;
    open_store(rig, RELIVE_READ);
    size_t refusing = count_refusing(rig, actors + 1);
    uint64_t events = read_whole_log(rig, &damage);
    assert_true(events == 20 * actors || damage.last_damaged);
    size_t problems = verify_store(rig).problems;
    assert_true(problems || (!refusing && !damage.last_damaged));
    close_store(rig);
    return problems > 0;
}

static void make_mixed_store(struct rig *rig)
{
    rig->settings.index_run_entries = 100;
    commit_by_groups(rig);
    compact_store(rig, 250);
    for (size_t group = 0; group < GROUPS; group++)
        commit_turns(rig, group * GROUP_ACTORS, GROUP_ACTORS, 5 * (size_t)GROUP_ACTORS);
    close_store(rig);
}

static void verify_finds_a_flip_in_any_value_and_no_read_is_wrong(void **state)
{
    struct rig *rig = *state;
    make_mixed_store(rig);
    const char *tables[] = {"log", "sealed", "index"};
    uint64_t seed = 1;
    for (size_t trial = 0; trial < 240; trial++) {
        size_t item = random_below(&seed, 1000);
        /* Every other one falls in the headers, where a flip misleads most. */
        size_t offset = random_below(&seed, trial % 2 ? 100 : 100000);
        flip_in_item(rig, SECOND, tables[trial % 3], item, offset);
        assert_true(notices_damage(rig, ACTORS));
        flip_in_item(rig, SECOND, tables[trial % 3], item, offset);
    }
    assert_false(notices_damage(rig, ACTORS));
}

/* Where an item's key is in the file. LMDB lends addresses in its map, whose start it keeps to
 * itself, but each page begins with its own number. */
static size_t offset_of_key(struct rig *rig, const char *table, size_t index, size_t *size)
{
    struct raw_table raw = raw_open(rig, SECOND, table);
    MDB_val key, value;
    raw_item(&raw, index, &key, &value);
    size_t within = (uintptr_t)key.mv_data % 4096, page;
    memcpy(&page, (const uint8_t *)key.mv_data - within, sizeof page);
    *size = key.mv_size;
    raw_commit(&raw);
    return page * 4096 + within;
}

static void verify_finds_a_flip_in_any_key_and_no_read_is_wrong(void **state)
{
    struct rig *rig = *state;
    make_mixed_store(rig);
    const char *tables[] = {"log", "sealed", "index"};
    for (size_t table = 0; table < COUNT_OF(tables); table++) {
        for (size_t item = count_items(rig, SECOND, tables[table]); item-- > 0;) {
            size_t size, start = offset_of_key(rig, tables[table], item, &size);
            for (size_t at = item % 2; at < size; at += 2) {
                flip_byte(file_path(rig, SECOND "/data.mdb"), start + at);
                assert_true(notices_damage(rig, ACTORS));
                flip_byte(file_path(rig, SECOND "/data.mdb"), start + at);
            }
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(a_damaged_or_missing_block_stops_only_those_who_need_it),
        rig_test(a_damaged_last_block_hides_its_actors_heads_and_stops_no_commit),
        rig_test(a_damaged_log_is_neither_compacted_nor_indexed_again),
        rig_test(damage_that_no_index_covers_stops_all_who_have_nothing_after_it),
        rig_test(damage_that_no_index_covers_neither_stops_later_actors_nor_undoes_deletions),
        rig_test(a_block_from_another_history_of_the_store_breaks_the_chain),
        rig_test(a_damaged_or_missing_index_page_stops_its_keys_until_a_rebuild),
        rig_test(a_damaged_filter_stops_nobody),
        rig_test(the_store_opens_on_either_copy_of_its_state),
        rig_test(a_chunk_in_segments_outlasts_the_joining_of_its_dictionary),
        rig_test(a_chunk_that_was_just_unpacked_is_checked_again),
        rig_test(a_damaged_chunk_stops_only_its_actors_and_one_dictionary_is_enough),
        rig_test(a_damaged_snapshot_is_refused_alone_and_stays_so_through_compaction),
        rig_test(verify_finds_a_flip_in_any_value_and_no_read_is_wrong),
        rig_test(verify_finds_a_flip_in_any_key_and_no_read_is_wrong),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
