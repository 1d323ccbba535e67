/* The agenda in a store with a disk budget, where the log is rewritten in place, and where a
 * transaction has little room for the pages that it copies. */
#include "tests/journal/agenda/model.h"

enum {
    BUDGET_BYTES = 3 << 20,
    CHANGES_A_TURN = 25,
};

static void open_with_budget(struct model *model)
{
    close_journal(model);
    start_over(model->rig);
    model->rig->settings.ring_bytes = 0;
    model->rig->settings.max_bytes = BUDGET_BYTES;
    open_journal(model, RELIVE_CREATE);
}

static void a_log_that_was_reclaimed_in_place_gives_the_same_agenda(void **state)
{
    struct model *model = *state;
    relive_error error;
    const char *const actors[] = {"a", "b", "c"};
    open_with_budget(model);
    /* This writes about three times the budget. */
    for (size_t round = 1; round <= 42; round++) {
        commit_at_random(model, 8);
        add_events(model, 180, 1000);
        commit_turn(model, "a");
        for (size_t i = 0; i < COUNT_OF(actors); i++)
            assert_ok(relive_journal_delete(model->journal, actors[i], UINT64_MAX, &error));
        if (round % 7 == 0) {
            assert_string_equal(find_problems(model).text, "");
            assert_ok(relive_journal_rebuild(model->journal, &error));
            assert_agrees(model);
        }
    }
}

static relive_status change_scattered(struct model *model, uint64_t first, bool removes)
{
    relive_error error;
    for (uint64_t i = first; i < first + CHANGES_A_TURN; i++) {
        struct agenda_put put = {key_of(1, i, 0), .has_due = true};
        put.due.time = (int64_t)put.key.owner.low;
        assert_ok(removes ? rl_draft_remove(&model->draft, &put.key, &error)
                          : rl_draft_put(&model->draft, &put, NULL, NULL, &error));
    }
    if (!removes)
        add_events(model, 1, 1);
    return try_turn(model, removes ? NULL : "a");
}

static relive_status count_entry(void *count, const struct agenda_entry *entry, relive_error *error)
{
    (void)entry;
    (void)error;
    ++*(uint64_t *)count;
    return RELIVE_OK;
}

static uint64_t count_entries_by_due(struct model *model)
{
    relive_error error;
    uint64_t count = 0;
    struct agenda_scan scan = {AGENDA_BY_DUE, .key.list = 1, .due.time = INT64_MIN};
    assert_ok(rl_agenda_walk(model->journal, scan, count_entry, &count, &error));
    return count;
}

static void a_store_that_is_full_of_entries_reopens_rebuilds_and_empties(void **state)
{
    struct model *model = *state;
    relive_error error;
    uint64_t stored = 0;
    open_with_budget(model);
    model->rig->manual.paused = MOVER;
    while (change_scattered(model, stored, false) == RELIVE_OK)
        stored += CHANGES_A_TURN;
    assert_true(stored > 3000);
    open_journal(model, RELIVE_WRITE);
    assert_ok(relive_journal_rebuild(model->journal, &error));
    assert_int_equal(count_entries_by_due(model), stored);
    for (uint64_t first = 0; first < stored; first += CHANGES_A_TURN)
        assert_status(change_scattered(model, first, true), RELIVE_OK, NULL);
    open_journal(model, RELIVE_WRITE);
    assert_int_equal(count_entries_by_due(model), 0);
    assert_status(change_scattered(model, 0, false), RELIVE_OK, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        lmdb_test(a_log_that_was_reclaimed_in_place_gives_the_same_agenda),
        lmdb_test(a_store_that_is_full_of_entries_reopens_rebuilds_and_empties),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
