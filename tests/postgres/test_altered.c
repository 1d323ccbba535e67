/* Rows that are altered by hand: each is found, and what is derived is mended. */
#include "tests/postgres/modelled.h"

#include "journal/handle.h"

#include <pthread.h>

static relive_error error;

#define SOME_RECORD " WHERE position = (SELECT min(position) FROM records WHERE event_count = 1)"
#define SOME_ENTRY \
    " WHERE key = (SELECT key FROM agenda WHERE due IS NOT NULL ORDER BY key LIMIT 1)"

static void fill(struct model *model)
{
    commit_at_random(model, 40);
    assert_ok(relive_journal_delete(model->journal, "a", 2, &error));
    commit_at_random(model, 5);
}

static void alter(const struct modelled *modelled, const char *statement)
{
    assert_true(test_database_sql(&modelled->database,
                                  "WITH changed AS (%s RETURNING 1) SELECT count(*) FROM changed",
                                  statement) > 0);
}

static void what_is_derived_is_found_and_mended(void **state)
{
    static const char *const cases[][2] = {
        {"UPDATE records SET seq = seq + 1" SOME_RECORD, "plain columns"},
        {"UPDATE records SET name_key = 0" SOME_RECORD, "plain columns"},
        {"UPDATE records SET command_key = 0" SOME_RECORD, "plain columns"},
        {"UPDATE records SET deleted_to = NULL WHERE deleted_to > 0", "plain columns"},
        {"UPDATE records SET event_count = 2" SOME_RECORD, "plain columns"},
        {"UPDATE records SET subjects = 0" SOME_RECORD, "plain columns"},
        {"UPDATE records SET actor = 'z'", "plain columns"},
        {"DELETE FROM agenda" SOME_ENTRY, "agenda"},
        {"DELETE FROM agenda", "agenda"},
        {"UPDATE agenda SET value = value || 'x'" SOME_ENTRY, "agenda"},
        {"UPDATE agenda SET due = NULL" SOME_ENTRY, "agenda"},
        {"UPDATE agenda SET position = position + 1" SOME_ENTRY, "agenda"},
        {"UPDATE agenda SET shard = shard # 1" SOME_ENTRY, "agenda"},
        {"UPDATE agenda SET list = 9" SOME_ENTRY, "agenda"},
        {"UPDATE agenda SET key = key || 'x'" SOME_ENTRY, "agenda"},
        {"UPDATE agenda SET key = ''" SOME_ENTRY, "agenda"},
        {"UPDATE store SET events = events + 1", "totals"},
        {"UPDATE store SET actors = 0", "totals"},
        {"UPDATE store SET deletions = 7", "totals"},
        {"UPDATE store SET turn_position = 1", "totals"},
    };
    struct modelled *modelled = *state;
    struct model *model = modelled->model;
    fill(model);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        if (i == COUNT_OF(cases) / 2)
            compact_journal(model->journal);
        alter(modelled, cases[i][0]);
        struct findings findings = find_problems(model);
        assert_contains(findings.text, cases[i][1]);
        assert_int_equal(findings.problems, 1);
        assert_int_equal(findings.derived, 1);
        assert_ok(relive_journal_rebuild(model->journal, &error));
        assert_string_equal(find_problems(model).text, "");
    }
    assert_agrees(model);
}

static void an_entry_that_was_removed_and_is_back_is_found(void **state)
{
    struct modelled *modelled = *state;
    struct model *model = modelled->model;
    add_put(model, (struct agenda_put){key_of(1, 0, 0), .size = 3});
    commit_turn(model, "a");
    test_database_sql(&modelled->database, "CREATE TABLE saved AS TABLE agenda");
    add_remove(model, key_of(1, 0, 0));
    commit_turn(model, "a");
    alter(modelled, "INSERT INTO agenda TABLE saved");
    assert_int_equal(find_problems(model).derived, 1);
    assert_ok(relive_journal_rebuild(model->journal, &error));
    assert_sound(model);
}

static void note_damage(void *first, const relive_problem *problem)
{
    relive_error *text = first;
    if (!problem->derived && text->status == RELIVE_OK)
        rl_error_set(text, problem->status, "%s", problem->text);
}

static void assert_damaged(struct modelled *modelled, const char *statement, const char *part)
{
    relive_journal *journal = modelled->model->journal;
    relive_error first = {0};
    test_database_sql(&modelled->database, "CREATE TABLE saved AS TABLE records");
    alter(modelled, statement);
    assert_ok(rl_journal_verify(journal, note_damage, &first, &error));
    assert_contains(first.message, part);
    assert_status(relive_journal_rebuild(journal, &error), RELIVE_DAMAGED, &error);
    assert_contains(error.message, part);
    test_database_sql(&modelled->database,
                      "DELETE FROM records; INSERT INTO records TABLE saved; DROP TABLE saved");
    assert_string_equal(find_problems(modelled->model).text, "");
}

static void altered_and_missing_records_are_damage(void **state)
{
    static const char *const lowest =
        "DELETE FROM records WHERE position = (SELECT min(position) FROM records "
        "WHERE event_count = 0)";
    struct modelled *modelled = *state;
    fill(modelled->model);
    assert_damaged(modelled, "UPDATE records SET record = set_byte(record, 30, 77)" SOME_RECORD,
                   "are damaged");
    assert_damaged(modelled, "UPDATE records SET recorded = recorded - 1" SOME_RECORD,
                   "are damaged");
    assert_damaged(modelled, "UPDATE records SET position = 100000" SOME_RECORD, "are missing");
    assert_damaged(modelled, lowest, "are missing");
    assert_damaged(modelled, "DELETE FROM records WHERE position = (SELECT position FROM store)",
                   "are missing");
    compact_journal(modelled->model->journal);
    assert_damaged(modelled, lowest, "rows of the table records are missing");
    assert_agrees(modelled->model);
}

static void a_missing_row_is_not_passed_over_by_a_reader_of_the_log(void **state)
{
    struct modelled *modelled = *state;
    struct model *model = modelled->model;
    for (int turn = 0; turn < 4; turn++) {
        add_events(model, 2, 1);
        commit_turn(model, "a");
    }
    alter(modelled, "DELETE FROM records WHERE seq IN (4, 8)");
    struct backend *backend = model->journal->backend;
    struct record_list list = rl_record_list(rl_system_allocator());
    struct scan scan = {0};
    for (size_t gap = 1; gap <= 2; gap++) {
        assert_status(backend->table->read_log(backend, &scan, &list, &error), RELIVE_DAMAGED,
                      &error);
        assert_int_equal(list.count, gap);
        assert_true(scan.first_damaged == 4 * gap - 1 && scan.last_damaged == 4 * gap);
        assert_int_equal(scan.more, gap == 1);
    }
    rl_record_list_free(&list);
}

static void a_damaged_record_stops_a_compaction(void **state)
{
    struct modelled *modelled = *state;
    fill(modelled->model);
    alter(modelled, "UPDATE records SET recorded = 0" SOME_RECORD);
    assert_status(relive_journal_compact(modelled->model->journal, NULL, &error), RELIVE_DAMAGED,
                  &error);
}

static void a_damaged_entry_is_refused_and_reads_go_on_past_it(void **state)
{
    struct modelled *modelled = *state;
    fill(modelled->model);
    alter(modelled, "UPDATE agenda SET value = value || 'x'" SOME_ENTRY);
    /* By its list, its lane, its owner and its key, and at times by a key that is guessed. */
    assert_in_range(count_refusals(modelled->model), 4, 5);
    assert_status(relive_journal_compact(modelled->model->journal, NULL, &error), RELIVE_DAMAGED,
                  &error);
}

static void count_problem(void *count, const relive_problem *problem)
{
    print_message("%s\n", problem->text);
    ++*(size_t *)count;
}

/* Not with assertions, since it is a thread's. */
static void *keep_verifying(void *context)
{
    struct model *model = context;
    struct backend *backend = model->journal->backend;
    struct acknowledged *shared = model->rig->acknowledged;
    size_t problems = 0;
    for (; !shared->finished; shared->rounds++)
        problems += backend->table->verify(backend, count_problem, &problems, NULL) != RELIVE_OK;
    return problems ? NULL : model;
}

static void nothing_is_found_while_others_commit_and_compact(void **state)
{
    struct modelled *modelled = *state;
    struct model *model = modelled->model;
    close_journal(model);
    use_real_threads(model->rig);
    own_alone(modelled);
    pthread_t thread;
    void *result;
    assert_int_equal(pthread_create(&thread, NULL, keep_verifying, model), 0);
    for (uint64_t round = 1; round <= 5 || model->rig->acknowledged->rounds < 20; round++) {
        commit_at_random(model, 20);
        assert_ok(relive_journal_delete(model->journal, "b", round, &error));
        compact_journal(model->journal);
    }
    model->rig->acknowledged->finished = true;
    assert_int_equal(pthread_join(thread, &result), 0);
    assert_non_null(result);
    assert_sound(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        MODELLED_TEST(what_is_derived_is_found_and_mended),
        MODELLED_TEST(an_entry_that_was_removed_and_is_back_is_found),
        MODELLED_TEST(altered_and_missing_records_are_damage),
        MODELLED_TEST(a_missing_row_is_not_passed_over_by_a_reader_of_the_log),
        MODELLED_TEST(a_damaged_record_stops_a_compaction),
        MODELLED_TEST(a_damaged_entry_is_refused_and_reads_go_on_past_it),
        MODELLED_TEST(nothing_is_found_while_others_commit_and_compact),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
