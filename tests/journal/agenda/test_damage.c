/* The agenda's table in LMDB: what it costs, and that damage never makes it quietly wrong. */
#include "journal/lmdb/database.h"
#include "tests/journal/agenda/model.h"

static void fill_and_close(struct model *model)
{
    commit_at_random(model, 60);
    close_journal(model);
}

static void assert_found_and_mended(struct model *model)
{
    relive_error error;
    open_journal(model, RELIVE_READ);
    struct findings findings = find_problems(model);
    assert_true(findings.problems == 1 && findings.derived == 1);
    assert_contains(findings.text, "relive recover");
    open_journal(model, RELIVE_WRITE);
    assert_ok(relive_journal_rebuild(model->journal, &error));
    assert_agrees(model);
    assert_string_equal(find_problems(model).text, "");
}

static void drop_table(struct rig *rig)
{
    struct raw_table raw = raw_open(rig, FIRST, "agenda");
    assert_int_equal(mdb_drop(raw.transaction, raw.table, 1), 0);
    raw_commit(&raw);
}

/* Changes a byte of an item, and makes its checksum fit. */
static void forge(struct rig *rig, size_t index, size_t offset)
{
    struct raw_table raw = raw_open(rig, FIRST, "agenda");
    MDB_val key, value;
    uint8_t copy[8192], key_copy[64];
    raw_item(&raw, index, &key, &value);
    value.mv_data = memcpy(copy, value.mv_data, value.mv_size);
    key.mv_data = memcpy(key_copy, key.mv_data, key.mv_size);
    copy[offset] ^= 2;
    rl_item_seal(rl_slice(key_copy, key.mv_size), copy, value.mv_size);
    assert_int_equal(mdb_put(raw.transaction, raw.table, &key, &value, 0), 0);
    raw_commit(&raw);
}

static void raise_version(struct rig *rig)
{
    forge(rig, 0, 19);
}

static void lose_an_item(struct rig *rig)
{
    remove_item(rig, FIRST, "agenda", 7);
}

static void a_lost_table_is_read_from_the_log_until_an_owner_derives_it(void **state)
{
    struct model *model = *state;
    void (*const harms[])(struct rig *) = {drop_table, raise_version, lose_an_item};
    for (size_t i = 0; i < COUNT_OF(harms); i++) {
        fill_and_close(model);
        harms[i](model->rig);
        open_journal(model, RELIVE_READ);
        assert_agrees(model);
        struct findings findings = find_problems(model);
        assert_int_equal(findings.derived, 1);
        assert_contains(findings.text, harms[i] == raise_version ? "which is newer" : "damaged");
        open_journal(model, RELIVE_WRITE);
        assert_int_equal(model->rig->logged, i + 1);
        assert_agrees(model);
        assert_string_equal(find_problems(model).text, "");
    }
}

static void a_damaged_value_refuses_its_entry_and_no_other(void **state)
{
    struct model *model = *state;
    relive_error error;
    for (uint64_t i = 0; i < 3; i++)
        add_put(model, (struct agenda_put){key_of(1, 0, i), .size = 20});
    commit_turn(model, NULL);
    close_journal(model);
    flip_in_item(model->rig, FIRST, "agenda", 2, 30);
    open_journal(model, RELIVE_WRITE);
    struct agenda_scan scan = {AGENDA_BY_KEY, .key.list = 1, .limit = 10};
    assert_status(rl_agenda_read(model->journal, &scan, &model->page, &error), RELIVE_DAMAGED,
                  &error);
    assert_true(model->page.count == 1 && scan.more);
    assert_ok(rl_agenda_read(model->journal, &scan, &model->page, &error));
    assert_true(model->page.count == 1 && model->page.entries[0].key.major == 2);
    assert_int_equal(count_refusals(model), 3); /* by key, of its owner, and alone */
    assert_status(relive_journal_compact(model->journal, NULL, &error), RELIVE_DAMAGED, &error);
    assert_found_and_mended(model);
}

/* Where the key of an item is in the file, which LMDB would not let go out of order. */
static size_t offset_of_key(struct rig *rig, size_t index, size_t *size)
{
    struct raw_table raw = raw_open(rig, FIRST, "agenda");
    MDB_val key, value;
    raw_item(&raw, 1 + index % (raw.items - 1), &key, &value);
    /* A page begins with its number. */
    size_t within = (uintptr_t)key.mv_data % PAGE_BYTES, page;
    memcpy(&page, (const uint8_t *)key.mv_data - within, sizeof page);
    *size = key.mv_size;
    raw_commit(&raw);
    return page * PAGE_BYTES + within;
}

static size_t flip_in_key(struct model *model)
{
    size_t size, offset = offset_of_key(model->rig, random_below(&model->seed, 1000), &size);
    offset += random_below(&model->seed, 2) ? random_below(&model->seed, size) : 0;
    flip_byte(file_path(model->rig, FIRST "/data.mdb"), offset);
    return offset;
}

static void no_flipped_key_or_value_hides_an_entry_without_a_refusal(void **state)
{
    struct model *model = *state;
    fill_and_close(model);
    for (size_t trial = 0; trial < 60; trial++) {
        size_t offset = flip_in_key(model);
        open_journal(model, RELIVE_READ);
        assert_true(count_refusals(model) > 0);
        assert_true(find_problems(model).derived > 0);
        close_journal(model);
        flip_byte(file_path(model->rig, FIRST "/data.mdb"), offset);
    }
    size_t items = count_items(model->rig, FIRST, "agenda");
    for (size_t trial = 0; trial < 30; trial++) {
        size_t index = 1 + random_below(&model->seed, items - 1);
        flip_in_item(model->rig, FIRST, "agenda", index, trial);
        open_journal(model, RELIVE_READ);
        assert_true(count_refusals(model) > 0);
        close_journal(model);
        flip_in_item(model->rig, FIRST, "agenda", index, trial);
    }
}

static void a_remove_that_meets_damage_is_not_lost(void **state)
{
    struct model *model = *state;
    for (uint64_t i = 0; i < 40; i++)
        add_put(model, (struct agenda_put){key_of(1, 0, i), .size = 20});
    commit_turn(model, NULL);
    close_journal(model);
    /* The middle key now leads every search for a later one to the left. */
    size_t size, offset = offset_of_key(model->rig, 19, &size);
    flip_byte(file_path(model->rig, FIRST "/data.mdb"), offset);
    open_journal(model, RELIVE_WRITE);
    add_remove(model, key_of(1, 0, 30));
    commit_turn(model, NULL);
    let_move(model->rig);
    assert_agrees(model);
    assert_int_equal(model->rig->logged, 0);
    commit_at_random(model, 1);
    assert_int_equal(model->rig->logged, 1);
    assert_agrees(model);
    assert_string_equal(find_problems(model).text, "");
}

static void verify_finds_an_intact_item_that_the_log_does_not_give(void **state)
{
    struct model *model = *state;
    fill_and_close(model);
    forge(model->rig, 1, 19);
    assert_found_and_mended(model);
}

static void damage_to_the_log_alone_leaves_the_agenda_whole(void **state)
{
    struct model *model = *state;
    fill_and_close(model);
    flip_in_item(model->rig, FIRST, "log", 10, 80);
    open_journal(model, RELIVE_WRITE);
    assert_agrees(model);
    assert_int_equal(find_problems(model).derived, 0);
}

static void with_the_table_lost_and_the_log_damaged_every_read_is_refused(void **state)
{
    struct model *model = *state;
    relive_error error;
    fill_and_close(model);
    flip_in_item(model->rig, FIRST, "log", 10, 80);
    drop_table(model->rig);
    const relive_access accesses[] = {RELIVE_READ, RELIVE_WRITE, RELIVE_READ, RELIVE_WRITE};
    for (size_t i = 0; i < COUNT_OF(accesses); i++) {
        open_journal(model, accesses[i]);
        struct agenda_scan scan = {AGENDA_BY_KEY, .key.list = 1, .limit = 10};
        assert_status(rl_agenda_read(model->journal, &scan, &model->page, &error), RELIVE_DAMAGED,
                      &error);
        assert_true(model->page.count == 0 && !scan.more);
        assert_contains(error.message, "backup");
    }
    add_remove(model, model->entries[0].put.key);
    commit_turn(model, NULL);
    close_journal(model);
    flip_in_item(model->rig, FIRST, "log", 10, 80);
    open_journal(model, RELIVE_WRITE);
    assert_agrees(model);
}

static void the_copy_out_of_broken_pages_has_the_agenda(void **state)
{
    struct model *model = *state;
    fill_and_close(model);
    size_t size, offset = offset_of_key(model->rig, 5, &size);
    flip_byte(file_path(model->rig, FIRST "/data.mdb"), offset / PAGE_BYTES * PAGE_BYTES + 1);
    model->rig->settings.check_pages = true;
    open_journal(model, RELIVE_READ);
    assert_agrees(model);
    open_journal(model, RELIVE_WRITE);
    assert_agrees(model);
    assert_string_equal(find_problems(model).text, "");
    close_journal(model);
    assert_true(count_items(model->rig, SECOND, "agenda") > model->count);
}

static void a_placed_put_and_its_remove_in_one_move_leave_the_table_untouched(void **state)
{
    struct model *model = *state;
    size_t size;
    add_put(model, (struct agenda_put){key_of(1, 0, 0), .size = 20});
    commit_turn(model, NULL);
    close_journal(model);
    /* Any search of the table would now meet damage, and have it derived again. */
    size_t offset = offset_of_key(model->rig, 0, &size);
    flip_byte(file_path(model->rig, FIRST "/data.mdb"), offset + size - 1);
    open_journal(model, RELIVE_WRITE);
    model->rig->manual.paused = MOVER;
    add_put(model, (struct agenda_put){key_of(1, 1, 0), .is_placed = true, .size = 20});
    commit_turn(model, "a");
    add_remove(model, model->entries[1].put.key);
    commit_turn(model, "b");
    open_journal(model, RELIVE_WRITE);
    close_journal(model);
    assert_int_equal(model->rig->logged, 0);
    assert_int_equal(offset_of_key(model->rig, 0, &size), offset);
}

static void opening_and_reading_a_large_agenda_hold_no_memory_for_its_entries(void **state)
{
    struct model *model = *state;
    relive_error error;
    uint8_t *value;
    close_journal(model);
    open_journal(model, RELIVE_WRITE);
    long empty = model->rig->faulty.live;
    for (uint64_t i = 0; i < 20000; i++) {
        struct agenda_put put = {key_of(1, i, 0), .has_due = true, .due.time = (int64_t)i};
        assert_ok(rl_draft_put(&model->draft, &put, &value, NULL, &error));
    }
    commit_turn(model, NULL);
    open_journal(model, RELIVE_WRITE);
    struct agenda_scan scan = {AGENDA_BY_DUE, .key.list = 1, .due.time = 19990, .limit = 100};
    assert_ok(rl_agenda_read(model->journal, &scan, &model->page, &error));
    assert_int_equal(model->page.count, 10);
    assert_true(model->rig->faulty.live < empty + 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        lmdb_test(a_lost_table_is_read_from_the_log_until_an_owner_derives_it),
        lmdb_test(a_damaged_value_refuses_its_entry_and_no_other),
        lmdb_test(no_flipped_key_or_value_hides_an_entry_without_a_refusal),
        lmdb_test(a_remove_that_meets_damage_is_not_lost),
        lmdb_test(verify_finds_an_intact_item_that_the_log_does_not_give),
        lmdb_test(damage_to_the_log_alone_leaves_the_agenda_whole),
        lmdb_test(with_the_table_lost_and_the_log_damaged_every_read_is_refused),
        lmdb_test(the_copy_out_of_broken_pages_has_the_agenda),
        lmdb_test(a_placed_put_and_its_remove_in_one_move_leave_the_table_untouched),
        lmdb_test(opening_and_reading_a_large_agenda_hold_no_memory_for_its_entries),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
