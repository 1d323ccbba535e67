/* Opening: what is refused, what is left untouched, and who owns a store. */
#include "journal/lmdb/folder.h"
#include "tests/journal/lmdb/rig.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static void assert_refused(struct rig *rig, relive_access access, relive_status status,
                           const char *text)
{
    relive_error error;
    uint64_t before = fingerprint(rig);
    assert_status(try_open(rig, access, &error), status, &error);
    assert_contains(error.message, rig->scratch.store);
    assert_contains(error.message, text);
    assert_int_equal(fingerprint(rig), before);
}

static void assert_refused_to_all(struct rig *rig, relive_status status, const char *text)
{
    for (relive_access access = RELIVE_READ; access <= RELIVE_CREATE; access++)
        assert_refused(rig, access, status, text);
}

static void make_closed_store(struct rig *rig)
{
    open_store(rig, RELIVE_CREATE);
    commit_turns(rig, 0, 10, 500);
    close_store(rig);
}

static void only_create_makes_a_store_of_nothing_or_an_empty_folder(void **state)
{
    struct rig *rig = *state;
    assert_refused(rig, RELIVE_READ, RELIVE_NOT_FOUND, "does not exist");
    assert_refused(rig, RELIVE_WRITE, RELIVE_NOT_FOUND, "does not exist");
    assert_int_equal(mkdir(rig->scratch.store, 0700), 0);
    assert_refused(rig, RELIVE_READ, RELIVE_NOT_FOUND, "empty");
    assert_refused(rig, RELIVE_WRITE, RELIVE_NOT_FOUND, "empty");
    open_store(rig, RELIVE_CREATE);
    assert_whole(rig);
}

static void a_creation_that_cannot_be_undone_is_unfinished_and_not_damaged(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    struct folder folder = {.descriptor = -1};
    assert_int_equal(mkdir(rig->scratch.store, 0700), 0);
    assert_ok(rl_folder_open(&folder, rig->scratch.store, RELIVE_CREATE, &error));
    assert_ok(rl_folder_begin_store(&folder, &error));
    assert_ok(rl_folder_add_generation(&folder, 1, &error));
    write_file(file_path(rig, FIRST "/obstacle"), "");
    rl_folder_undo_creation(&folder);
    rl_folder_close(&folder);
    assert_refused(rig, RELIVE_READ, RELIVE_NOT_FOUND, "has not finished");
    assert_int_equal(unlink(file_path(rig, FIRST "/obstacle")), 0);
    open_store(rig, RELIVE_CREATE);
    assert_whole(rig);
}

static void create_or_join_and_commit(struct rig *rig)
{
    relive_error error;
    relive_status status;
    while (!rig->acknowledged->finished)
        sched_yield();
    while ((status = try_open(rig, RELIVE_CREATE, &error)) == RELIVE_OWNED)
        sched_yield();
    assert_status(status, RELIVE_OK, &error);
    commit_turns(rig, 0, 2, 4);
}

static void creators_that_race_make_one_store_which_is_whole_once_it_is_seen(void **state)
{
    struct rig *rig = *state;
    pid_t creators[3];
    for (size_t i = 0; i < COUNT_OF(creators); i++)
        creators[i] = start_child(rig, create_or_join_and_commit);
    rig->acknowledged->finished = true;
    while (access(rig->scratch.store, F_OK) != 0)
        sched_yield();
    open_store(rig, RELIVE_READ);
    for (size_t i = 0; i < COUNT_OF(creators); i++)
        await_child(creators[i]);
    assert_int_equal(head_of(rig, 0, NULL), 2 * COUNT_OF(creators));
    assert_whole(rig);
    assert_int_equal(count_entries(rig->scratch.folder), 1);
}

static void creating_takes_a_final_slash_and_replaces_no_link(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    assert_int_equal(symlink("nowhere", rig->scratch.store), 0);
    assert_refused(rig, RELIVE_CREATE, RELIVE_NOT_FOUND, "does not exist");
    assert_int_equal(unlink(rig->scratch.store), 0);
    assert_ok(rl_lmdb_open(&rig->host, file_path(rig, ""), RELIVE_CREATE, &rig->settings,
                           &rig->backend, &error));
    open_store(rig, RELIVE_READ);
    assert_whole(rig);
}

static void a_file_or_a_folder_of_other_things_is_not_a_store(void **state)
{
    struct rig *rig = *state;
    write_file(rig->scratch.store, "text");
    assert_refused_to_all(rig, RELIVE_NOT_A_STORE, "this is a file");
    assert_int_equal(unlink(rig->scratch.store), 0);
    assert_int_equal(mkdir(rig->scratch.store, 0700), 0);
    write_file(file_path(rig, "notes"), "text");
    assert_refused_to_all(rig, RELIVE_NOT_A_STORE, "other files");
    write_file(file_path(rig, "CURRENT"), "MANIFEST-000005\n");
    assert_refused_to_all(rig, RELIVE_NOT_A_STORE, "other files");
}

static void a_newer_format_is_refused_by_name(void **state)
{
    struct rig *rig = *state;
    make_closed_store(rig);
    write_file(file_path(rig, "CURRENT"), "relive store\nformat 7\nanything at all\n");
    assert_refused_to_all(rig, RELIVE_NEWER_FORMAT, "format 7");
}

static void a_store_that_lost_its_current_file_is_never_made_anew(void **state)
{
    struct rig *rig = *state;
    make_closed_store(rig);
    write_file(file_path(rig, "CURRENT"), "");
    assert_refused_to_all(rig, RELIVE_DAMAGED, "CURRENT is damaged");
    assert_int_equal(unlink(file_path(rig, "CURRENT")), 0);
    assert_refused_to_all(rig, RELIVE_DAMAGED, "CURRENT is missing");
}

static void no_flip_in_the_current_file_opens_the_store_or_removes_a_generation(void **state)
{
    struct rig *rig = *state;
    make_closed_store(rig);
    size_t size = file_bytes(file_path(rig, "CURRENT"));
    for (size_t offset = 0; offset < size; offset++) {
        flip_byte(file_path(rig, "CURRENT"), offset);
        assert_refused(rig, RELIVE_CREATE, RELIVE_DAMAGED, "CURRENT");
        flip_byte(file_path(rig, "CURRENT"), offset);
    }
    open_store(rig, RELIVE_WRITE);
    assert_whole(rig);
}

static void a_truncated_empty_or_missing_data_file_is_damage(void **state)
{
    struct rig *rig = *state;
    make_closed_store(rig);
    size_t size = file_bytes(file_path(rig, FIRST "/data.mdb"));
    const size_t sizes[] = {size / 2 + 100, size / 4, 8192, 5000, 1};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        assert_int_equal(truncate(file_path(rig, FIRST "/data.mdb"), (off_t)sizes[i]), 0);
        assert_refused_to_all(rig, RELIVE_DAMAGED, "truncated");
    }
    assert_int_equal(truncate(file_path(rig, FIRST "/data.mdb"), 0), 0);
    assert_refused_to_all(rig, RELIVE_DAMAGED, "empty");
    assert_int_equal(unlink(file_path(rig, FIRST "/data.mdb")), 0);
    assert_refused_to_all(rig, RELIVE_DAMAGED, "missing");
}

static void a_file_that_lmdb_itself_left_short_is_whole(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    make_closed_store(rig);
    open_store(rig, RELIVE_WRITE);
    /* Pages that one transaction takes and frees are counted, but never written. */
    static const uint8_t content[4 << 20];
    struct snapshot_entry entry = {.name = rl_slice_of("actor/0"), .seq = 1};
    struct snapshot_change changes[] = {
        {.entry = entry, .content = rl_slice(content, sizeof content)},
        {.remove = true, .entry = entry}};
    assert_ok(rig->backend->table->change_snapshots(rig->backend, changes, 2, &error));

    struct raw_table raw = raw_open(rig, FIRST, "log");
    MDB_envinfo info;
    mdb_env_info(raw.environment, &info);
    raw_commit(&raw);
    assert_true(file_bytes(file_path(rig, FIRST "/data.mdb")) <= info.me_last_pgno * 4096);
    open_store(rig, RELIVE_READ);
    assert_whole(rig);
    open_store(rig, RELIVE_WRITE);
    assert_whole(rig);
}

static void own_until_killed(struct rig *rig)
{
    open_store(rig, RELIVE_WRITE);
    rig->acknowledged->finished = true;
    for (;;)
        pause();
}

static void a_second_owner_is_refused_and_a_reader_names_the_first(void **state)
{
    struct rig *rig = *state;
    make_closed_store(rig);
    pid_t owner = start_child(rig, own_until_killed);
    while (!rig->acknowledged->finished)
        sched_yield();
    char text[32];
    snprintf(text, sizeof text, "process %d", (int)owner);
    assert_refused(rig, RELIVE_WRITE, RELIVE_OWNED, text);
    assert_refused(rig, RELIVE_CREATE, RELIVE_OWNED, text);
    open_store(rig, RELIVE_READ);
    assert_int_equal(describe_store(rig).owner, owner);
    assert_false(describe_store(rig).unclean);

    kill(owner, SIGKILL);
    await_child(owner);
    assert_int_equal(describe_store(rig).owner, 0);
    open_store(rig, RELIVE_READ);
    assert_true(describe_store(rig).unclean);
    open_store(rig, RELIVE_WRITE);
    assert_int_equal(describe_store(rig).owner, getpid());
}

static void a_second_open_in_one_process_is_refused_under_any_name(void **state)
{
    struct rig *rig = *state;
    make_closed_store(rig);
    char alias[sizeof rig->scratch.store];
    snprintf(alias, sizeof alias, "%s/alias", rig->scratch.folder);
    assert_int_equal(symlink(rig->scratch.store, alias), 0);
    for (relive_access first = RELIVE_READ; first <= RELIVE_WRITE; first++) {
        open_store(rig, first);
        for (relive_access second = RELIVE_READ; second <= RELIVE_CREATE; second++) {
            relive_error error;
            struct backend *backend;
            assert_status(rl_lmdb_open(&rig->host, alias, second, NULL, &backend, &error),
                          RELIVE_OWNED, &error);
            assert_contains(error.message, "this process");
        }
        assert_whole(rig);
    }
}

static void reading_changes_nothing(void **state)
{
    struct rig *rig = *state;
    make_closed_store(rig);
    uint64_t before = fingerprint(rig);
    open_store(rig, RELIVE_READ);
    assert_whole(rig);
    assert_status(try_commit(rig, 0, 1, 1, NULL), RELIVE_NOT_STORED, NULL);
    assert_status(try_compact(rig, 100, NULL), RELIVE_MISUSE, NULL);
    assert_status(try_snapshot(rig, 0, 1, 10, NULL), RELIVE_MISUSE, NULL);
    close_store(rig);
    assert_int_equal(fingerprint(rig), before);
}

/* Root may write anything, so it becomes another user meanwhile. */
static relive_status try_open_read_only(struct rig *rig, relive_error *error)
{
    const char *names[] = {
        "..", "", FIRST, "CURRENT", FIRST "/data.mdb", FIRST "/ring", FIRST "/lock.mdb"};
    uid_t user = geteuid();
    for (size_t i = 0; i < COUNT_OF(names); i++)
        chmod(file_path(rig, names[i]), 0555);
    bool is_limited = user != 0 || seteuid(65534) == 0;
    relive_status status = try_open(rig, RELIVE_READ, error);
    assert_int_equal(seteuid(user), 0);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        chmod(file_path(rig, names[i]), 0700);
    if (!is_limited)
        skip();
    return status;
}

static void commit_without_closing(struct rig *rig)
{
    open_store(rig, RELIVE_CREATE);
    commit_turns(rig, 0, 10, 50);
}

static void fail_to_own(struct rig *rig)
{
    relive_error error;
    assert_status(try_open(rig, RELIVE_WRITE, &error), RELIVE_OWNED, &error);
    assert_contains(error.message, "without the right to write");
}

static void a_read_only_store_is_read_whole_and_keeps_owners_out_meanwhile(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    run_and_kill(rig, commit_without_closing);
    assert_ok(try_open_read_only(rig, &error));
    assert_whole(rig);
    close_store(rig);

    assert_int_equal(unlink(file_path(rig, FIRST "/lock.mdb")), 0);
    assert_ok(try_open_read_only(rig, &error));
    assert_whole(rig);
    assert_int_equal(count_entries(file_path(rig, FIRST)), 2);
    /* The rig would close the handle before it forks. */
    struct backend *reader = rig->backend;
    rig->backend = NULL;
    run_and_kill(rig, fail_to_own);
    rig->backend = reader;
    open_store(rig, RELIVE_WRITE);
}

static void a_read_only_store_is_not_read_beside_an_owner(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    make_closed_store(rig);
    pid_t owner = start_child(rig, own_until_killed);
    while (!rig->acknowledged->finished)
        sched_yield();
    relive_status status = try_open_read_only(rig, &error);
    kill(owner, SIGKILL);
    await_child(owner);
    assert_status(status, RELIVE_OWNED, &error);
    assert_contains(error.message, "right to write lock.mdb");
}

static void the_files_are_private_and_no_descriptor_survives_exec(void **state)
{
    struct rig *rig = *state;
    bool was_open[256];
    for (int descriptor = 0; descriptor < 256; descriptor++)
        was_open[descriptor] = fcntl(descriptor, F_GETFD) >= 0;
    mode_t mask = umask(0);
    open_store(rig, RELIVE_CREATE);
    umask(mask);
    size_t opened = 0;
    for (int descriptor = 0; descriptor < 256; descriptor++) {
        int flags = fcntl(descriptor, F_GETFD);
        if (flags >= 0 && !was_open[descriptor]) {
            assert_true(flags & FD_CLOEXEC);
            opened++;
        }
    }
    assert_true(opened >= 4);
    const char *names[] = {"",           "CURRENT", FIRST, FIRST "/data.mdb", FIRST "/lock.mdb",
                           FIRST "/ring"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct stat file;
        assert_int_equal(stat(file_path(rig, names[i]), &file), 0);
        assert_int_equal(file.st_mode & 0777, S_ISDIR(file.st_mode) ? 0700 : 0600);
    }
    close_store(rig);
    for (int descriptor = 0; descriptor < 256; descriptor++)
        assert_int_equal(fcntl(descriptor, F_GETFD) >= 0, was_open[descriptor]);
}

static void settings_out_of_bounds_are_refused_before_anything_is_made(void **state)
{
    struct rig *rig = *state;
    const struct lmdb_settings bad[] = {
        {.ring_bytes = 4096}, {.ring_bytes = SIZE_MAX}, {.index_run_entries = SIZE_MAX}};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        rig->settings = bad[i];
        assert_status(try_open(rig, RELIVE_CREATE, NULL), RELIVE_INVALID, NULL);
        assert_int_equal(count_entries(rig->scratch.folder), 0);
    }
}

static void print_to_closed_streams(struct rig *rig)
{
    static char noise[1 << 16];
    memset(noise, 'x', sizeof noise);
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        close(stream);
    open_store(rig, RELIVE_WRITE);
    commit_turns(rig, 0, 3, 10);
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        rig->acknowledged->rounds += write(stream, noise, sizeof noise) < 0;
}

static void what_a_host_prints_to_a_closed_stream_reaches_no_file(void **state)
{
    struct rig *rig = *state;
    open_store(rig, RELIVE_CREATE);
    commit_turns(rig, 0, 3, 10);
    run_and_kill(rig, print_to_closed_streams);
    open_store(rig, RELIVE_WRITE);
    assert_whole(rig);
    assert_int_equal(rig->acknowledged->rounds, 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(only_create_makes_a_store_of_nothing_or_an_empty_folder),
        rig_test(a_creation_that_cannot_be_undone_is_unfinished_and_not_damaged),
        rig_test(creators_that_race_make_one_store_which_is_whole_once_it_is_seen),
        rig_test(creating_takes_a_final_slash_and_replaces_no_link),
        rig_test(a_file_or_a_folder_of_other_things_is_not_a_store),
        rig_test(a_newer_format_is_refused_by_name),
        rig_test(a_store_that_lost_its_current_file_is_never_made_anew),
        rig_test(no_flip_in_the_current_file_opens_the_store_or_removes_a_generation),
        rig_test(a_truncated_empty_or_missing_data_file_is_damage),
        rig_test(a_file_that_lmdb_itself_left_short_is_whole),
        rig_test(a_second_owner_is_refused_and_a_reader_names_the_first),
        rig_test(a_second_open_in_one_process_is_refused_under_any_name),
        rig_test(reading_changes_nothing),
        rig_test(a_read_only_store_is_read_whole_and_keeps_owners_out_meanwhile),
        rig_test(a_read_only_store_is_not_read_beside_an_owner),
        rig_test(the_files_are_private_and_no_descriptor_survives_exec),
        rig_test(what_a_host_prints_to_a_closed_stream_reaches_no_file),
        rig_test(settings_out_of_bounds_are_refused_before_anything_is_made),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
