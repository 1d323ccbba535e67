/* Moving a store from LMDB to PostgreSQL and back. */
#include "tests/postgres/modelled.h"

#include "bank.pb-c.h"
#include "journal/handle.h"
#include "journal/loss.h"
#include "recovery/copy/copy.h"
#include "recovery/copy/portable.h"

#include <relive/relive.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static relive_error error;
static struct test_database database;

static int set_up_both(void **state)
{
    test_database_create(&database, TEST_LONG_LEASE_MS);
    return set_up_on_lmdb(state);
}

static int tear_down_both(void **state)
{
    test_database_remove(&database);
    return tear_down_model(state);
}

static void add_answer(struct model *model, const char *actor, const char *id, relive_status status)
{
    model->change_count = 0;
    assert_ok(
        rl_draft_set_answer(&model->draft, rl_slice_of(id), 7, status, NULL, "refused", &error));
    commit_turn(model, actor);
}

static void add_described_event(relive_journal *journal, const char *actor)
{
    Bank__Deposit message = BANK__DEPOSIT__INIT;
    const char *const tags[] = {"tag", NULL};
    const relive_pair pairs[] = {{"key", "value"}, {0}};
    const relive_new_event event = {RELIVE_NEW_EVENT_INIT, .payload = &message.base,
                                    .has_time = true,      .time = -5,
                                    .correlation = "why",  .tags = tags,
                                    .pairs = pairs};
    relive_append turn = {RELIVE_APPEND_INIT, .actor = actor, .expected_seq = RELIVE_ANY_SEQ,
                          .events = &event, .event_count = 1};
    assert_ok(relive_journal_append(journal, &turn, 1, &error));
}

/* Each sort of record, both as a compaction leaves it and as it is committed. */
static void fill(struct model *model)
{
    relive_raw state = relive_json("state", "{}");
    const char *const erased[] = {"erased/1", NULL};
    for (int round = 0; round < 2; round++) {
        const char *finished = round ? "finished/2" : "finished/1";
        add_described_event(model->journal, "it's \"quoted\"/é");
        add_events(model, 9, 1000);
        add_answer(model, "trimmed/1", round ? "second" : "first", RELIVE_OK);
        add_answer(model, "trimmed/1", round ? "fourth" : "third", RELIVE_REJECTED);
        assert_ok(relive_snapshot_save(model->journal, "trimmed/1", round ? 15 : 9, &state.base,
                                       NULL, &error));
        assert_ok(relive_journal_delete(model->journal, "trimmed/1", round ? 15 : 9, &error));
        add_events(model, 1, 1);
        model->draft.flags |= RECORD_FINISHED;
        commit_turn(model, finished);
        if (round == 0) {
            rl_draft_set_gone(&model->draft);
            commit_turn(model, finished);
            add_events(model, 1, 1);
            add_answer(model, erased[0], "private", RELIVE_OK);
            assert_ok(
                relive_erase(model->journal,
                             &(relive_erase_options){RELIVE_ERASE_OPTIONS_INIT, .actors = erased},
                             NULL, &error));
        }
        commit_at_random(model, 40);
        if (round == 0)
            compact_journal(model->journal);
        rl_manual_host_advance(&model->rig->manual, 1000);
        open_journal(model, RELIVE_WRITE);
    }
}

static relive_status note_record(void *all, const struct record *record,
                                 const struct record_place *place, relive_error *cause)
{
    (void)cause;
    /* An export leaves out the marks of epochs. */
    if ((record->flags & RECORD_SYSTEM) && !record->sections.size)
        return RELIVE_OK;
    rl_buffer_append_u64(all, place->position);
    rl_buffer_append_u64(all, (uint64_t)place->recorded);
    rl_buffer_append_sized(all, record->bytes);
    return RELIVE_OK;
}

static void note_snapshots(struct backend *backend, struct buffer *all)
{
    struct snapshot_list list = rl_snapshot_list(all->allocator);
    assert_ok(backend->table->list_snapshots(backend, rl_slice_of("trimmed/1"), &list, &error));
    assert_true(list.count > 0);
    for (size_t i = 0; i < list.count; i++) {
        struct snapshot_entry entry;
        assert_ok(backend->table->read_snapshot(backend, list.entries[i].name, list.entries[i].seq,
                                                &entry, all, &error));
        const uint64_t numbers[] = {entry.seq, entry.position, (uint64_t)entry.time,
                                    entry.state_version, entry.partial_for};
        rl_buffer_append(all, numbers, sizeof numbers);
    }
    rl_snapshot_list_free(&list);
}

/* All that a move must keep, but for the agenda, which the model knows. */
static struct buffer contents_of(relive_journal *journal)
{
    struct backend *backend = journal->backend;
    struct buffer all = rl_buffer(rl_system_allocator());
    struct totals totals;
    struct extent extent;
    assert_ok(rl_copy_walk(journal, note_record, &all, &error));
    note_snapshots(backend, &all);
    assert_ok(backend->table->totals(backend, &totals, &error));
    assert_ok(backend->table->read_extent(backend, &extent, &error));
    assert_true(extent.forgotten.from && totals.deletions);
    rl_buffer_append(&all, &totals, sizeof totals);
    rl_buffer_append(&all, &extent.forgotten, sizeof extent.forgotten);
    rl_buffer_append_u64(&all, extent.last);
    return all;
}

static relive_status write_line(void *file, struct slice line)
{
    return fwrite(line.data, line.size, 1, file) ? RELIVE_OK : RELIVE_IO;
}

static FILE *export_of(struct model *model)
{
    FILE *file = tmpfile();
    assert_non_null(file);
    assert_ok(rl_export(model->journal, model->rig->scratch.folder, write_line, file, &error));
    assert_int_equal(fflush(file), 0);
    assert_int_equal(lseek(fileno(file), 0, SEEK_SET), 0);
    return file;
}

static relive_status restore_from(FILE *file, const char *store)
{
    struct restored restored;
    struct restore restore = {.descriptor = fileno(file), .name = "export", .store = store};
    relive_status status = rl_restore(&restore, &restored, &error);
    assert_int_equal(fclose(file), 0);
    return status;
}

/* The model goes on with the new store. */
static void move_to(struct model *model, const char *store, bool by_export)
{
    struct buffer before = contents_of(model->journal);
    assert_ok(by_export ? restore_from(export_of(model), store)
                        : relive_backup(model->journal, store, NULL, &error));
    close_journal(model);
    assert_ok(
        rl_journal_open_on(&model->rig->host, store, RELIVE_READ, NULL, &model->journal, &error));
    struct buffer after = contents_of(model->journal);
    assert_int_equal(after.size, before.size);
    assert_memory_equal(after.data, before.data, before.size);
    rl_buffer_free(&before);
    rl_buffer_free(&after);
    assert_sound(model);

    close_journal(model);
    assert_ok(
        rl_journal_open_on(&model->rig->host, store, RELIVE_WRITE, NULL, &model->journal, &error));
    struct record_list scratch = rl_record_list(rl_system_allocator());
    struct stored_answer answer;
    assert_ok(rl_journal_find_answer(model->journal, rl_slice_of("erased/1"),
                                     rl_slice_of("private"), &scratch, &answer, &error));
    assert_true(answer.found && answer.is_erased);
    rl_record_list_free(&scratch);
    commit_at_random(model, 10);
    compact_journal(model->journal);
    commit_at_random(model, 10);
    assert_sound(model);
}

static void go_there_and_back(struct model *model, bool by_export)
{
    char back[700];
    snprintf(back, sizeof back, "%s/back", model->rig->scratch.folder);
    fill(model);
    move_to(model, database.url, by_export);
    move_to(model, back, by_export);
}

static void an_export_moves_it_there_and_back_whole(void **state)
{
    go_there_and_back(*state, true);
}

static void so_does_a_backup(void **state)
{
    go_there_and_back(*state, false);
}

/* Of random bytes, so that it is in three parts though it is compressed. */
static void add_large_snapshot(struct model *model)
{
    static uint64_t words[(21 << 20) / sizeof(uint64_t)];
    for (size_t i = 0; i < COUNT_OF(words); i++)
        words[i] = random_below(&model->seed, UINT64_MAX);
    relive_raw large = relive_bytes("state", words, sizeof words);
    assert_ok(relive_snapshot_save(model->journal, "trimmed/1", 16, &large.base, NULL, &error));
}

/* As salvage leaves one, with the numbers 1 to 5 lost if it is an actor's. */
static void add_mark(struct backend *backend, const char *actor, uint8_t flags)
{
    struct buffer record = rl_buffer(rl_system_allocator());
    const struct loss loss = {.flags = flags, .holes = rl_slice_of(*actor ? "\1\5" : "")};
    rl_loss_write(&record, rl_slice_of(actor), &(relive_head){.seq = *actor ? 5 : 0}, &loss);
    struct commit_turn turn = {.size = record.size};
    struct commit commit = {.records = rl_buffer_slice(&record), .turns = &turn, .turn_count = 1};
    assert_ok(backend->table->commit(backend, &commit, &error));
    rl_buffer_free(&record);
}

static void assert_mark(struct backend *backend, const char *actor, uint8_t flags)
{
    struct record_list scratch = rl_record_list(rl_system_allocator());
    struct loss loss;
    assert_ok(rl_loss_find(backend, rl_slice_of(actor), &scratch, &loss, &error));
    assert_int_equal(loss.flags, flags);
    assert_int_equal(rl_loss_hole_end(&loss, 1), *actor ? 5 : 0);
    rl_record_list_free(&scratch);
}

static void an_export_also_moves_large_snapshots_and_marks_of_loss(void **state)
{
    struct model *model = *state;
    char back[700];
    snprintf(back, sizeof back, "%s/back", model->rig->scratch.folder);
    fill(model);
    add_large_snapshot(model);
    add_mark(model->journal->backend, "lost/1", LOSS_HOLDS);
    add_mark(model->journal->backend, "", LOSS_HOLDS);
    open_journal(model, RELIVE_READ);
    struct buffer before = contents_of(model->journal);
    const char *const stores[] = {database.url, back};
    for (size_t i = 0; i < COUNT_OF(stores); i++) {
        assert_ok(restore_from(export_of(model), stores[i]));
        close_journal(model);
        assert_ok(rl_journal_open_on(&model->rig->host, stores[i], RELIVE_READ, NULL,
                                     &model->journal, &error));
        struct buffer after = contents_of(model->journal);
        assert_int_equal(after.size, before.size);
        assert_memory_equal(after.data, before.data, before.size);
        rl_buffer_free(&after);
        assert_mark(model->journal->backend, "lost/1", LOSS_HOLDS);
        assert_mark(model->journal->backend, "", LOSS_HOLDS);
    }
    rl_buffer_free(&before);
    assert_int_equal(test_database_sql(&database, "SELECT count(*) FROM snapshot_parts"), 3);
}

static void nothing_is_overwritten(void **state)
{
    struct model *model = *state;
    commit_at_random(model, 3);
    test_database_sql(&database, "CREATE SCHEMA %s; CREATE TABLE mine ()", database.schema);
    assert_status(relive_backup(model->journal, database.url, NULL, &error), RELIVE_EXISTS, &error);
    test_database_sql(&database, "DROP TABLE mine");
    assert_ok(relive_backup(model->journal, database.url, NULL, &error));
    uint64_t position = model->position;
    commit_at_random(model, 3);
    assert_status(restore_from(export_of(model), database.url), RELIVE_EXISTS, &error);
    assert_contains(error.message, "nothing is ever overwritten");
    assert_int_equal(test_database_sql(&database, "SELECT position FROM store"), position);
}

static void assert_no_store(void)
{
    relive_journal *journal;
    assert_status(relive_journal_open(database.url, RELIVE_READ, NULL, &journal, &error),
                  RELIVE_NOT_FOUND, &error);
    assert_true(
        test_database_sql(&database, "SELECT to_regnamespace('%s') IS NULL", database.schema));
}

static void an_export_that_is_cut_short_leaves_nothing(void **state)
{
    struct model *model = *state;
    commit_at_random(model, 20);
    FILE *file = export_of(model);
    assert_int_equal(ftruncate(fileno(file), lseek(fileno(file), -10, SEEK_END)), 0);
    assert_int_equal(lseek(fileno(file), 0, SEEK_SET), 0);
    assert_int_not_equal(restore_from(file, database.url), RELIVE_OK);
    assert_no_store();
}

static void a_load_that_is_killed_before_it_publishes_leaves_nothing(void **state)
{
    struct model *model = *state;
    struct host host = rl_system_host();
    struct copy copy = {.host = &host, .location = database.url};
    commit_at_random(model, 20);
    close_journal(model);
    pid_t child = fork();
    if (child == 0) {
        relive_journal *source;
        if (!relive_journal_open(model->rig->scratch.store, RELIVE_READ, NULL, &source, NULL) &&
            !rl_copy_cut(&copy, source, NULL))
            (void)raise(SIGKILL);
        _exit(1);
    }
    int how;
    assert_int_equal(waitpid(child, &how, 0), child);
    assert_true(WIFSIGNALED(how) && WTERMSIG(how) == SIGKILL);
    assert_no_store();
    open_journal(model, RELIVE_READ);
    assert_ok(relive_backup(model->journal, database.url, NULL, &error));
}

static void end_loading_session(void)
{
    test_database_await(&database,
                        "SELECT count(pg_terminate_backend(pid)) = 0 FROM pg_stat_activity "
                        "WHERE state = 'idle in transaction'");
}

static void a_load_that_loses_its_connection_writes_to_no_other_store(void **state)
{
    struct model *model = *state;
    struct copy sealed = {.host = &model->rig->host, .location = database.url}, begun = sealed;
    commit_at_random(model, 5);
    assert_ok(rl_copy_cut(&sealed, model->journal, &error));
    assert_no_store();
    end_loading_session();
    assert_int_not_equal(rl_load_publish(sealed.load, &error), RELIVE_OK);
    rl_load_free(sealed.load);

    assert_ok(rl_copy_begin(&begun, 0, &error));
    end_loading_session();
    assert_ok(relive_backup(model->journal, database.url, NULL, &error));
    assert_status(rl_load_seal(begun.load, 999, NULL, NULL, &error), RELIVE_NOT_STORED, &error);
    assert_contains(error.message, "the connection was lost");
    rl_load_free(begun.load);
    assert_int_equal(test_database_sql(&database, "SELECT position FROM store"), model->position);
}

#define MOVING_TEST(test) cmocka_unit_test_setup_teardown(test, set_up_both, tear_down_both)

int main(void)
{
    const struct CMUnitTest tests[] = {
        MOVING_TEST(an_export_moves_it_there_and_back_whole),
        MOVING_TEST(so_does_a_backup),
        MOVING_TEST(an_export_also_moves_large_snapshots_and_marks_of_loss),
        MOVING_TEST(nothing_is_overwritten),
        MOVING_TEST(an_export_that_is_cut_short_leaves_nothing),
        MOVING_TEST(a_load_that_is_killed_before_it_publishes_leaves_nothing),
        MOVING_TEST(a_load_that_loses_its_connection_writes_to_no_other_store),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
