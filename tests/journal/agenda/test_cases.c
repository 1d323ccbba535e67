/* What the agenda promises on every back end. */
#include "journal/agenda/change.h"
#include "journal/retention.h"
#include "journal/walk.h"
#include "tests/journal/agenda/model.h"

#include <relive/limits.h>

static void compact(struct model *model)
{
    relive_error error;
    relive_compact_options options = {RELIVE_COMPACT_OPTIONS_INIT, .range_events = 50};
    assert_ok(relive_journal_compact(model->journal, &options, &error));
}

static void rebuild(struct model *model)
{
    relive_error error;
    assert_ok(relive_journal_rebuild(model->journal, &error));
}

static void it_follows_the_model_through_moves_reopenings_rebuilds_and_compactions(void **state)
{
    struct model *model = *state;
    relive_error error;
    for (size_t round = 0; round < 120; round++) {
        model->rig->manual.paused = round % 10 < 6 ? MOVER : NULL;
        commit_at_random(model, 1 + random_below(&model->seed, 6));
        assert_agrees(model);
        uint64_t choice = random_below(&model->seed, 20);
        if (choice == 0)
            open_journal(model, RELIVE_WRITE);
        else if (choice == 1)
            rebuild(model);
        else if (choice == 2)
            compact(model);
        else if (choice == 3)
            assert_ok(relive_journal_delete(model->journal, "a", UINT64_MAX, &error));
        else if (choice < 7)
            let_move(model->rig);
        if (choice < 7) {
            assert_agrees(model);
            assert_string_equal(find_problems(model).text, "");
        }
    }
    assert_true(model->count > 50);
    open_journal(model, RELIVE_READ);
    assert_agrees(model);
}

struct tally {
    size_t records, puts, removes;
    uint64_t flagged_at;
};

static relive_status count_changes(void *context, const struct record *record, uint64_t position,
                                   relive_error *error)
{
    (void)error;
    struct tally *tally = context;
    struct reader sections = rl_reader(record->sections);
    tally->records++;
    if (record->flags & RECORD_AGENDA)
        tally->flagged_at += position;
    for (struct agenda_change change; rl_change_read(&sections, position, &change);)
        ++*(change.is_remove ? &tally->removes : &tally->puts);
    return RELIVE_OK;
}

static struct tally tally_log(struct model *model)
{
    relive_error error;
    struct tally tally = {0};
    struct walk walk = {.record = count_changes, .context = &tally};
    assert_ok(rl_walk(rl_journal_backend(model->journal), rl_system_allocator(), &walk, &error));
    return tally;
}

static void only_the_last_record_of_a_long_turn_has_its_changes(void **state)
{
    struct model *model = *state;
    add_put(model, (struct agenda_put){key_of(1, 0, 0), .is_placed = true, .size = 3});
    add_events(model, 12, 1000);
    commit_turn(model, "a");
    struct tally tally = tally_log(model);
    assert_true(tally.records >= 3);
    assert_int_equal(tally.puts, 1);
    assert_int_equal(tally.flagged_at, model->position);
    assert_agrees(model);
}

static uint64_t newest_position(struct model *model)
{
    relive_error error;
    relive_journal_info info = {RELIVE_JOURNAL_INFO_INIT};
    assert_ok(relive_journal_describe(model->journal, &info, &error));
    return info.position;
}

static void compaction_keeps_live_puts_and_no_other_change(void **state)
{
    struct model *model = *state;
    commit_at_random(model, 100);
    compact(model);
    struct tally tally = tally_log(model);
    assert_int_equal(tally.puts, model->count);
    assert_int_equal(tally.removes, 0);
    rebuild(model);
    assert_agrees(model);
}

static void turns_that_compaction_leaves_empty_go_but_for_the_newest(void **state)
{
    struct model *model = *state;
    for (size_t i = 0; i < 10; i++) {
        add_put(model, (struct agenda_put){key_of(1, 0, 0), .size = 3});
        commit_turn(model, i % 2 ? "a" : NULL);
    }
    add_remove(model, key_of(1, 0, 0));
    commit_turn(model, "a");
    compact(model);
    assert_int_equal(tally_log(model).records, 1);
    assert_int_equal(newest_position(model), model->position);
    assert_string_equal(find_problems(model).text, "");
    add_events(model, 1, 1);
    commit_turn(model, "b");
    compact(model);
    assert_int_equal(tally_log(model).records, 1);
}

struct stretch {
    struct keeper keeper;
    struct tally kept;
};

static relive_status count_kept(void *context, const struct record *record, uint64_t position,
                                relive_error *error)
{
    struct stretch *stretch = context;
    struct slice bytes;
    struct record kept;
    relive_status status =
        stretch->keeper.keep(stretch->keeper.context, record, position, &bytes, error);
    struct reader reader = rl_reader(bytes);
    return status == RELIVE_OK && rl_record_read(&reader, &kept)
               ? count_changes(&stretch->kept, &kept, position, error)
               : status;
}

static void a_remove_stays_while_an_earlier_stretch_may_hold_its_put(void **state)
{
    struct model *model = *state;
    relive_error error;
    struct stretch stretch = {0};
    commit_at_random(model, 30);
    assert_true(rl_keeper_init(&stretch.keeper, model->journal));
    stretch.keeper.begin(stretch.keeper.context, false);
    struct walk walk = {.record = count_kept, .context = &stretch};
    assert_ok(rl_walk(rl_journal_backend(model->journal), rl_system_allocator(), &walk, &error));
    rl_keeper_free(&stretch.keeper);
    assert_int_equal(stretch.kept.puts, model->count);
    assert_int_equal(stretch.kept.removes, tally_log(model).removes);
}

static void a_page_ends_at_a_megabyte(void **state)
{
    struct model *model = *state;
    relive_error error;
    for (uint64_t i = 0; i < 3; i++)
        add_put(model, (struct agenda_put){key_of(1, 0, i), .size = 600 << 10});
    commit_turn(model, NULL);
    struct agenda_scan scan = {AGENDA_BY_KEY, .key.list = 1, .limit = 100};
    assert_ok(rl_agenda_read(model->journal, &scan, &model->page, &error));
    assert_true(model->page.count == 2 && scan.more);
    assert_ok(rl_agenda_read(model->journal, &scan, &model->page, &error));
    assert_true(model->page.count == 1 && !scan.more);
    assert_agrees(model);
}

static void a_scan_that_has_ended_finds_what_is_put_after_its_last_entry(void **state)
{
    struct model *model = *state;
    relive_error error;
    model->rig->manual.paused = MOVER;
    add_put(model, (struct agenda_put){key_of(1, 0, 1), .size = 1});
    add_remove(model, key_of(1, 0, 9));
    commit_turn(model, NULL);
    struct agenda_scan scan = {AGENDA_OF_OWNER, key_of(1, 0, 0), .limit = 1};
    assert_ok(rl_agenda_read(model->journal, &scan, &model->page, &error));
    assert_true(model->page.count == 1 && !scan.more);
    add_put(model, (struct agenda_put){key_of(1, 0, 5), .size = 1});
    commit_turn(model, NULL);
    assert_ok(rl_agenda_read(model->journal, &scan, &model->page, &error));
    assert_int_equal(model->page.count, 1);
    assert_int_equal(model->page.entries[0].key.major, 5);
}

static void the_highest_key_of_an_owner_does_not_lead_on_to_the_next_owner(void **state)
{
    struct model *model = *state;
    struct agenda_key highest = key_of(1, 0, UINT64_MAX), next = key_of(1, 0, 0);
    highest.minor = UINT64_MAX;
    next.owner.low++;
    add_put(model, (struct agenda_put){highest, .size = 1});
    add_put(model, (struct agenda_put){next, .size = 1});
    commit_turn(model, NULL);
    assert_agrees(model);
}

static relive_status consume(void *context, const struct agenda_entry *entry, relive_error *error)
{
    (void)error;
    struct model *model = context;
    add_remove(model, entry->key);
    return model->count == 1 ? RELIVE_CONFLICT : try_turn(model, NULL);
}

static void a_walk_may_write_and_ends_with_its_visitors_status(void **state)
{
    struct model *model = *state;
    relive_error error;
    for (uint64_t i = 0; i < 5; i++)
        add_put(model, (struct agenda_put){key_of(2, i, 0), .size = 1});
    commit_turn(model, NULL);
    struct agenda_scan scan = {AGENDA_BY_KEY, .key.list = 2};
    assert_status(rl_agenda_walk(model->journal, scan, consume, model, &error), RELIVE_CONFLICT,
                  NULL);
    assert_int_equal(model->count, 1);
}

static void a_change_that_fails_adds_nothing_to_the_draft(void **state)
{
    struct model *model = *state;
    relive_error error;
    uint8_t *value;
    const size_t sizes[] = {RELIVE_MAX_TURN_BYTES, SIZE_MAX};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        assert_status(rl_draft_put(&model->draft, &(struct agenda_put){.size = sizes[i]}, &value,
                                   NULL, &error),
                      RELIVE_INVALID, &error);
    model->rig->faulty.countdown = 1;
    assert_status(rl_draft_remove(&model->draft, &(struct agenda_key){0}, &error), RELIVE_NO_MEMORY,
                  &error);
    assert_true(rl_draft_is_empty(&model->draft));
    add_put(model, (struct agenda_put){key_of(1, 0, 0), .is_placed = true});
    assert_int_equal(model->changes[0].place.index, 0);
    commit_turn(model, "a");
    assert_agrees(model);
}

static void a_read_without_memory_fails_and_the_next_is_right(void **state)
{
    struct model *model = *state;
    relive_error error;
    model->rig->manual.paused = MOVER;
    for (long countdown = 1; countdown < 25; countdown++) {
        commit_at_random(model, 2);
        rl_agenda_page_free(&model->page);
        struct agenda_scan scan = {AGENDA_BY_KEY, .key.list = 1, .limit = 100};
        model->rig->faulty.countdown = countdown;
        relive_status status = rl_agenda_read(model->journal, &scan, &model->page, &error);
        assert_status(status, model->rig->faulty.countdown > 0 ? RELIVE_OK : RELIVE_NO_MEMORY,
                      &error);
        model->rig->faulty.countdown = 0;
        assert_agrees(model);
    }
}

static void a_failed_commit_shows_only_if_reopening_finds_it(void **state)
{
    struct model *model = *state;
    relive_error error;
    struct writer *writer = rl_journal_writer(model->journal);
    const enum commit_fault faults[] = {COMMIT_REFUSED, COMMIT_UNKNOWN_LOST, COMMIT_UNKNOWN_KEPT};
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        uint64_t failures;
        commit_at_random(model, 5);
        rl_memory_store_fail_commit(model->memory, faults[i], 2);
        add_put(model, (struct agenda_put){key_of(1, 0, i), .size = 4});
        assert_int_not_equal(try_turn(model, NULL), RELIVE_OK);
        struct model_entry doubtful = model->changes[0];
        assert_agrees(model);

        assert_status(rl_writer_check_ready(writer, &failures, &error), RELIVE_NOT_STORED, &error);
        add_put(model, (struct agenda_put){key_of(2, 0, i), .size = 4});
        assert_status(try_turn(model, NULL), RELIVE_NOT_STORED, NULL);

        rl_manual_host_advance(&model->rig->manual, 10000);
        assert_ok(rl_writer_check_ready(writer, &failures, &error));
        assert_int_equal(failures, i + 1);
        model->changes[0] = doubtful;
        if (faults[i] == COMMIT_UNKNOWN_KEPT)
            accept_turn(model, model->position + 1);
        assert_agrees(model);
    }
}

static void a_move_that_fails_loses_no_change(void **state)
{
    struct model *model = *state;
    for (long countdown = 1; countdown < 12; countdown++) {
        model->rig->manual.paused = MOVER;
        commit_at_random(model, 3);
        model->rig->manual.paused = NULL;
        model->rig->faulty.countdown = countdown;
        let_move(model->rig);
        model->rig->faulty.countdown = 0;
        assert_agrees(model);
    }
    assert_true(model->rig->logged > 0);
    assert_string_equal(find_problems(model).text, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        test_on_both(it_follows_the_model_through_moves_reopenings_rebuilds_and_compactions),
        test_on_both(only_the_last_record_of_a_long_turn_has_its_changes),
        test_on_both(compaction_keeps_live_puts_and_no_other_change),
        test_on_both(turns_that_compaction_leaves_empty_go_but_for_the_newest),
        test_on_both(a_remove_stays_while_an_earlier_stretch_may_hold_its_put),
        test_on_both(a_page_ends_at_a_megabyte),
        test_on_both(a_scan_that_has_ended_finds_what_is_put_after_its_last_entry),
        test_on_both(the_highest_key_of_an_owner_does_not_lead_on_to_the_next_owner),
        test_on_both(a_walk_may_write_and_ends_with_its_visitors_status),
        test_on_both(a_read_without_memory_fails_and_the_next_is_right),
        memory_test(a_change_that_fails_adds_nothing_to_the_draft),
        memory_test(a_failed_commit_shows_only_if_reopening_finds_it),
        lmdb_test(a_move_that_fails_loses_no_change),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
