/* Copies by the store's owner, with changes placed between the copy's reads. */
#include "journal/journal.h"
#include "recovery/check.h"
#include "recovery/copy/copy.h"
#include "recovery/copy/portable.h"
#include "runtime/projections/stored.h"
#include "tests/support/support.h"

#include <relive/relive.h>
#include <stdio.h>
#include <unistd.h>

static struct {
    struct scratch scratch;
    char path[700];
    relive_journal *journal;
    const struct backend_table *real;
    struct backend_table hooked;
    void (*after_read)(void);
} rig;

static relive_error error;

static relive_status read_log(struct backend *backend, struct scan *scan, struct record_list *list,
                              relive_error *cause)
{
    relive_status status = rig.real->read_log(backend, scan, list, cause);
    void (*hook)(void) = rig.after_read;
    rig.after_read = NULL;
    if (hook)
        hook();
    return status;
}

static int set_up(void **state)
{
    (void)state;
    scratch_create(&rig.scratch);
    snprintf(rig.path, sizeof rig.path, "%s/copy", rig.scratch.folder);
    assert_ok(relive_journal_open(rig.scratch.store, RELIVE_CREATE, NULL, &rig.journal, &error));
    struct backend *backend = rl_journal_backend(rig.journal);
    rig.real = backend->table;
    rig.hooked = *rig.real;
    rig.hooked.read_log = read_log;
    backend->table = &rig.hooked;
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    assert_ok(relive_journal_close(rig.journal, &error));
    scratch_remove(&rig.scratch);
    return 0;
}

/* A turn of four events, each in a record of its own. Two turns are more than one read. */
static void append_turns(int count)
{
    static const char bytes[40000];
    relive_raw payload = relive_bytes("filler", bytes, sizeof bytes);
    const relive_new_event event = {RELIVE_NEW_EVENT_INIT, .payload = &payload.base};
    const relive_new_event events[] = {event, event, event, event};
    for (int i = 0; i < count; i++) {
        relive_append turn = {RELIVE_APPEND_INIT, .actor = "a/1", .expected_seq = RELIVE_ANY_SEQ,
                              .events = events, .event_count = COUNT_OF(events)};
        assert_ok(relive_journal_append(rig.journal, &turn, 1, &error));
    }
}

static void go_on_with_copy(uint64_t events)
{
    relive_journal_info info = {RELIVE_JOURNAL_INFO_INIT};
    assert_ok(relive_journal_close(rig.journal, &error));
    assert_ok(relive_journal_open(rig.path, RELIVE_WRITE, NULL, &rig.journal, &error));
    assert_ok(relive_journal_describe(rig.journal, &info, &error));
    assert_int_equal(info.events, events);
    assert_ok(rl_check_recovery(rig.journal, "a/1", &error));
}

static void forget_trim_and_compact(void)
{
    relive_raw state = relive_json("state", "1");
    assert_ok(relive_forget_projection(rig.journal, "view", &error));
    append_turns(1);
    assert_ok(relive_snapshot_save(rig.journal, "a/1", 18, &state.base, NULL, &error));
    assert_ok(relive_journal_delete(rig.journal, "a/1", 18, &error));
    assert_ok(relive_journal_compact(rig.journal, NULL, &error));
}

static void an_overtaken_backup_gets_the_new_snapshot_and_revives_no_work(void **state)
{
    (void)state;
    struct offset offset = {.name = "view", .error = ""};
    assert_ok(rl_projection_save(rig.journal, &(struct tenure){0}, &offset, &error));
    append_turns(4);
    rig.after_read = forget_trim_and_compact;
    assert_ok(relive_backup(rig.journal, rig.path, NULL, &error));
    go_on_with_copy(2);
    struct agenda_page page = rl_agenda_page(rl_system_allocator());
    assert_status(rl_offset_get(rig.journal, "view", &page, &offset, &error), RELIVE_NOT_FOUND,
                  &error);
    rl_agenda_page_free(&page);
}

static void save_snapshot(uint64_t seq, uint32_t keep)
{
    relive_raw state = relive_json("state", "1");
    const relive_snapshot_options options = {RELIVE_SNAPSHOT_OPTIONS_INIT, .keep = keep};
    assert_ok(relive_snapshot_save(rig.journal, "a/1", seq, &state.base, &options, &error));
}

static relive_status read_snapshot_then_prune(struct backend *backend, struct slice name,
                                              uint64_t seq, struct snapshot_entry *entry,
                                              struct buffer *content, relive_error *cause)
{
    relive_status status = rig.real->read_snapshot(backend, name, seq, entry, content, cause);
    rig.hooked.read_snapshot = rig.real->read_snapshot;
    save_snapshot(12, 1);
    assert_ok(relive_journal_delete(rig.journal, "a/1", 12, &error));
    return status;
}

static relive_status count_snapshot_at_12(void *count, const relive_snapshot *snapshot)
{
    assert_int_equal(snapshot->seq, 12);
    ++*(int *)count;
    return RELIVE_OK;
}

static void snapshots_that_are_pruned_under_a_backup_give_way_to_the_new_one(void **state)
{
    (void)state;
    append_turns(4);
    save_snapshot(4, 0);
    save_snapshot(8, 0);
    rig.hooked.read_snapshot = read_snapshot_then_prune;
    assert_ok(relive_backup(rig.journal, rig.path, NULL, &error));
    go_on_with_copy(4);
    int count = 0;
    assert_ok(relive_list_snapshots(rig.journal, "a/1", count_snapshot_at_12, &count, &error));
    assert_int_equal(count, 1);
}

static void a_position_within_a_turn_restores_up_to_the_turn_before(void **state)
{
    (void)state;
    append_turns(2);
    struct restore restore = {.backup = rig.journal,
                              .store = rig.path,
                              .scratch = rig.scratch.folder,
                              .has_position = true,
                              .position = 8};
    struct restored restored;
    assert_ok(rl_restore(&restore, &restored, &error));
    assert_int_equal(restored.position, 5);
    go_on_with_copy(4);
}

static relive_status write_line(void *file, struct slice line)
{
    return fwrite(line.data, line.size, 1, file) ? RELIVE_OK : RELIVE_IO;
}

static relive_status keep_actors_record(void *kept, const struct record *record,
                                        const struct record_place *place, relive_error *cause)
{
    (void)place, (void)cause;
    if (!(record->flags & RECORD_SYSTEM))
        rl_buffer_append(kept, record->bytes.data, record->bytes.size);
    return RELIVE_OK;
}

static void a_pending_effect_and_an_unknown_section_survive_export_and_backup(void **state)
{
    (void)state;
    /* A section from a later version, then the two puts: form, index, list, owner, major, minor. */
    static const uint8_t sections[] = {
        99,  3,           'n', 'e', 'w', SECTION_PUT,  22,       0, 0,  LIST_EFFECTS, [26] = 0, 0,
        'p', SECTION_PUT, 22,  0,   1,   LIST_EFFECTS, [50] = 1, 0, 'r'};
    struct host host = rl_system_host();
    struct record record = {.flags = RECORD_END | RECORD_AGENDA,
                            .name = rl_slice_of("a/1"),
                            .sections = rl_slice(sections, sizeof sections)};
    struct copy made = {.host = &host, .location = rig.scratch.folder, .is_scratch = true};
    assert_ok(rl_copy_begin(&made, 0, &error));
    assert_ok(rl_copy_add(&made, &record, 2, 1, &error));
    assert_ok(rl_load_seal(made.load, 0, NULL, &made.journal, &error));
    FILE *file = tmpfile();
    assert_ok(rl_export(made.journal, rig.scratch.folder, write_line, file, &error));
    rl_load_free(made.load);
    assert_int_equal(fflush(file), 0);
    assert_int_equal(lseek(fileno(file), 0, SEEK_SET), 0);

    struct restore restore = {.descriptor = fileno(file), .name = "export", .store = rig.path};
    struct buffer wanted = rl_buffer(host.allocator), kept = rl_buffer(host.allocator);
    rl_record_write(&wanted, &record);
    for (int round = 0; round < 2; round++) {
        struct restored restored;
        assert_ok(rl_restore(&restore, &restored, &error));
        assert_int_equal(restored.effects, 1);
        assert_ok(relive_journal_close(rig.journal, &error));
        assert_ok(relive_journal_open(rig.path, RELIVE_READ, NULL, &rig.journal, &error));
        rl_buffer_clear(&kept);
        assert_ok(rl_copy_walk(rig.journal, keep_actors_record, &kept, &error));
        assert_true(rl_slice_equal(rl_buffer_slice(&kept), rl_buffer_slice(&wanted)));
        restore.backup = rig.journal;
        snprintf(rig.path, sizeof rig.path, "%s/again", rig.scratch.folder);
    }
    assert_int_equal(fclose(file), 0);
    rl_buffer_free(&wanted);
    rl_buffer_free(&kept);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(
            an_overtaken_backup_gets_the_new_snapshot_and_revives_no_work, set_up, tear_down),
        cmocka_unit_test_setup_teardown(
            snapshots_that_are_pruned_under_a_backup_give_way_to_the_new_one, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_position_within_a_turn_restores_up_to_the_turn_before,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(
            a_pending_effect_and_an_unknown_section_survive_export_and_backup, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
