/* The machine fails or the process dies at each step in turn. This program defines the system
 * calls that change files, so it sees LMDB's as well as the back end's own. */
#include "tests/journal/lmdb/rig.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct {
    long countdown; /* the call that brings it to 0 is struck */
    bool kills;
    bool kills_after_commit; /* once LMDB's last write of a transaction is done */
    bool refuses_direct_writes;
    bool disk_is_full;
    long syncs;
} fault;

static bool strikes(void)
{
    if (fault.countdown <= 0 || --fault.countdown > 0)
        return false;
    if (fault.kills)
        raise(SIGKILL);
    errno = EIO;
    return true;
}

int faulty_fsync(int descriptor) __asm__("fsync");
int faulty_fdatasync(int descriptor) __asm__("fdatasync");
ssize_t faulty_pwrite(int descriptor, const void *bytes, size_t size, off_t at) __asm__("pwrite");
ssize_t faulty_pwrite64(int descriptor, const void *bytes, size_t size,
                        off_t at) __asm__("pwrite64");
int faulty_renameat(int from_folder, const char *from, int to_folder,
                    const char *to) __asm__("renameat");
int faulty_mkdir(const char *path, mode_t mode) __asm__("mkdir");
int faulty_unlink(const char *path) __asm__("unlink");
int faulty_rmdir(const char *path) __asm__("rmdir");
int faulty_fstatvfs(int descriptor, struct statvfs *disk) __asm__("fstatvfs64");

int faulty_fstatvfs(int descriptor, struct statvfs *disk)
{
    (void)descriptor;
    *disk = (struct statvfs){
        .f_frsize = 4096, .f_blocks = 9000, .f_bavail = fault.disk_is_full ? 0 : 5000};
    return 0;
}

/* No power is cut here, so a sync need not take the disk's time. */
int faulty_fsync(int descriptor)
{
    (void)descriptor;
    fault.syncs++;
    return strikes() ? -1 : 0;
}

int faulty_fdatasync(int descriptor)
{
    return faulty_fsync(descriptor);
}

ssize_t faulty_pwrite(int descriptor, const void *bytes, size_t size, off_t at)
{
    if (fault.refuses_direct_writes && fcntl(descriptor, F_GETFL) & O_DIRECT) {
        errno = EINVAL;
        return -1;
    }
    ssize_t written = strikes() ? -1 : syscall(SYS_pwrite64, descriptor, bytes, size, at);
    if (fault.kills_after_commit && fcntl(descriptor, F_GETFL) & O_DSYNC)
        raise(SIGKILL);
    return written;
}

ssize_t faulty_pwrite64(int descriptor, const void *bytes, size_t size, off_t at)
{
    return faulty_pwrite(descriptor, bytes, size, at);
}

int faulty_renameat(int from_folder, const char *from, int to_folder, const char *to)
{
    return strikes() ? -1 : (int)syscall(SYS_renameat2, from_folder, from, to_folder, to, 0);
}

int faulty_mkdir(const char *path, mode_t mode)
{
    return strikes() ? -1 : (int)syscall(SYS_mkdirat, AT_FDCWD, path, mode);
}

int faulty_unlink(const char *path)
{
    return strikes() ? -1 : (int)syscall(SYS_unlinkat, AT_FDCWD, path, 0);
}

int faulty_rmdir(const char *path)
{
    return strikes() ? -1 : (int)syscall(SYS_unlinkat, AT_FDCWD, path, AT_REMOVEDIR);
}

/* In a child: dies at the step that the parent is trying. */
static void die_at_this_round(struct rig *rig)
{
    fault.kills = true;
    fault.countdown = rig->acknowledged->rounds;
}

/* Runs `work` in a child that dies at its first step, then at its second, until it gets through. */
static void kill_at_every_step(struct rig *rig, void (*prepare)(struct rig *rig),
                               void (*work)(struct rig *rig), void (*check)(struct rig *rig))
{
    unsigned step = 0;
    do {
        start_over(rig);
        if (prepare)
            prepare(rig);
        rig->acknowledged->rounds = ++step;
        run_and_kill(rig, work);
        check(rig);
    } while (!rig->acknowledged->finished);
    assert_true(step > 12);
}

static void create_and_die(struct rig *rig)
{
    die_at_this_round(rig);
    open_store(rig, RELIVE_CREATE);
    rig->acknowledged->finished = true;
}

static void check_creation_can_be_redone(struct rig *rig)
{
    relive_error error;
    relive_status status = try_open(rig, RELIVE_READ, &error);
    if (status != RELIVE_OK)
        assert_status(status, RELIVE_NOT_FOUND, &error);
    open_store(rig, RELIVE_CREATE);
    commit_turns(rig, 0, 2, 4);
    assert_whole(rig);
    assert_int_equal(count_entries(rig->scratch.store), 2);
}

static void check_store_is_absent_or_whole(struct rig *rig)
{
    if (access(rig->scratch.store, F_OK) == 0) {
        open_store(rig, RELIVE_READ);
        assert_whole(rig);
        close_store(rig);
    }
    check_creation_can_be_redone(rig);
    assert_int_equal(count_entries(rig->scratch.folder), 1);
}

static void make_empty_folder(struct rig *rig)
{
    assert_int_equal(mkdir(rig->scratch.store, 0700), 0);
}

static void creation_survives_a_kill_at_every_step(void **state)
{
    kill_at_every_step(*state, NULL, create_and_die, check_store_is_absent_or_whole);
    kill_at_every_step(*state, make_empty_folder, create_and_die, check_creation_can_be_redone);
}

static void fill_store(struct rig *rig)
{
    relive_error error;
    rig->settings.index_run_entries = 20;
    open_store(rig, RELIVE_CREATE);
    commit_turns(rig, 0, 10, 100);
    assert_ok(try_snapshot(rig, 3, 10, 9000, &error));
}

static void compact_and_die(struct rig *rig)
{
    open_store(rig, RELIVE_WRITE);
    commit_turns(rig, 0, 10, 30);
    die_at_this_round(rig);
    compact_store(rig, 50);
    rig->acknowledged->finished = true;
}

static void check_nothing_is_lost_or_left_over(struct rig *rig)
{
    for (relive_access access = RELIVE_READ; access <= RELIVE_WRITE; access++) {
        open_store(rig, access);
        assert_whole(rig);
        assert_int_equal(check_snapshot(rig, 3, 10, 9000), RELIVE_OK);
    }
    assert_int_equal(count_entries(rig->scratch.store), 2);
}

static void compaction_survives_a_kill_at_every_step(void **state)
{
    kill_at_every_step(*state, fill_store, compact_and_die, check_nothing_is_lost_or_left_over);
}

static void commit_without_closing(struct rig *rig)
{
    open_store(rig, RELIVE_WRITE);
    for (size_t i = 0; i < 4; i++)
        commit_turns(rig, 0, 10, 30);
}

static void fill_store_and_ring(struct rig *rig)
{
    fill_store(rig);
    run_and_kill(rig, commit_without_closing);
}

static void recover_and_die(struct rig *rig)
{
    die_at_this_round(rig);
    open_store(rig, RELIVE_WRITE);
    assert_int_equal(rig->backend->table->rebuild(rig->backend, NULL), RELIVE_OK);
    close_store(rig);
    rig->acknowledged->finished = true;
}

static void taking_over_rebuilding_and_closing_survive_a_kill_at_every_step(void **state)
{
    kill_at_every_step(*state, fill_store_and_ring, recover_and_die,
                       check_nothing_is_lost_or_left_over);
}

/* Every page gets another number. */
static void fill_store_and_break_pages(struct rig *rig)
{
    fill_store_and_ring(rig);
    size_t size = file_bytes(file_path(rig, FIRST "/data.mdb"));
    for (size_t page = 2; page < size / 4096; page++)
        flip_byte(file_path(rig, FIRST "/data.mdb"), page * 4096 + 4);
    rig->settings.check_pages = true;
}

static void open_and_die(struct rig *rig)
{
    die_at_this_round(rig);
    open_store(rig, RELIVE_WRITE);
    rig->acknowledged->finished = true;
}

static void check_mending_can_be_redone(struct rig *rig)
{
    open_store(rig, RELIVE_WRITE);
    check_nothing_is_lost_or_left_over(rig);
}

static void mending_broken_pages_survives_a_kill_at_every_step(void **state)
{
    kill_at_every_step(*state, fill_store_and_break_pages, open_and_die,
                       check_mending_can_be_redone);
}

static void read_until_killed(struct rig *rig)
{
    open_store(rig, RELIVE_READ);
    rig->acknowledged->finished = true;
    for (;;)
        pause();
}

/* With a reader there, LMDB's lock file outlives the owner, and names the transaction before. */
static void kill_beside_a_reader_and_take_over(struct rig *rig, void (*work)(struct rig *rig),
                                               uint64_t unacknowledged)
{
    fill_store(rig);
    close_store(rig);
    pid_t reader = start_child(rig, read_until_killed);
    while (!rig->acknowledged->finished)
        sched_yield();
    run_and_kill(rig, work);
    relive_error error;
    relive_status status = try_open(rig, RELIVE_WRITE, &error);
    kill(reader, SIGKILL);
    await_child(reader);
    assert_status(status, RELIVE_OK, &error);
    for (size_t actor = 0; actor < 10; actor++)
        rig->acknowledged->heads[actor] += unacknowledged / 10;
    commit_turns(rig, 0, 10, 30);
    check_nothing_is_lost_or_left_over(rig);
}

static void die_having_emptied_the_ring(struct rig *rig)
{
    commit_without_closing(rig);
    fault.kills_after_commit = true;
    let_move(rig);
    fail();
}

static void a_kill_at_the_end_of_a_move_beside_a_reader_leaves_a_store_that_opens(void **state)
{
    kill_beside_a_reader_and_take_over(*state, die_having_emptied_the_ring, 0);
}

static void die_having_bypassed_the_ring(struct rig *rig)
{
    open_store(rig, RELIVE_WRITE);
    let_move(rig);
    /* The commit is never acknowledged, but it is on disk. */
    fault.kills_after_commit = true;
    (void)try_commit(rig, 0, 10, 1000, NULL);
    fail();
}

static void a_kill_at_the_end_of_a_large_commit_beside_a_reader_reuses_no_position(void **state)
{
    kill_beside_a_reader_and_take_over(*state, die_having_bypassed_the_ring, 1000);
}

/* Commits as the writer does, and then learns what became of a commit that was in doubt. */
static void commit_and_reopen_on_failure(struct rig *rig, size_t turns)
{
    relive_error error;
    relive_status status = try_commit(rig, 0, 10, turns, &error);
    if (status == RELIVE_OK)
        return;
    assert_true(status == RELIVE_NOT_STORED || status == RELIVE_UNKNOWN);
    assert_ok(rig->backend->table->reopen(rig->backend, &error));
    if (status == RELIVE_UNKNOWN && head_of(rig, 0, &error) > rig->acknowledged->heads[0])
        for (size_t actor = 0; actor < 10; actor++)
            rig->acknowledged->heads[actor] += turns / 10;
}

/* Everything that an owner does. Any one step of it may fail. */
static void work_through_one_failure(struct rig *rig)
{
    relive_error error;
    rig->settings.index_run_entries = 150;
    if (try_open(rig, RELIVE_CREATE, &error) != RELIVE_OK)
        open_store(rig, RELIVE_CREATE);
    for (size_t i = 0; i < 4; i++) {
        commit_and_reopen_on_failure(rig, i == 2 ? 450 : 60);
        rl_manual_host_settle(&rig->manual);
    }
    if (try_snapshot(rig, 3, 10, 9000, &error) != RELIVE_OK)
        assert_ok(try_snapshot(rig, 3, 10, 9000, &error));
    (void)try_compact(rig, 400, &error);
    commit_and_reopen_on_failure(rig, 10);
    (void)rig->backend->table->close(rig->backend, &error);
    rig->backend = NULL;
}

static void nothing_acknowledged_is_lost_whichever_system_call_fails(void **state)
{
    struct rig *rig = *state;
    long step = 0, left;
    do {
        start_over(rig);
        fault.countdown = ++step;
        work_through_one_failure(rig);
        left = fault.countdown;
        fault.countdown = 0;
        check_nothing_is_lost_or_left_over(rig);
    } while (!left);
    assert_true(step > 50);
}

static void nothing_is_lost_or_leaked_whichever_allocation_fails(void **state)
{
    struct rig *rig = *state;
    long step = 0, left;
    do {
        start_over(rig);
        assert_int_equal(rig->faulty.live, 0);
        rig->faulty.countdown = ++step;
        work_through_one_failure(rig);
        left = atomic_exchange(&rig->faulty.countdown, 0);
        check_nothing_is_lost_or_left_over(rig);
    } while (!left);
    assert_true(step > 50);
}

static void note_problem(void *context, const relive_problem *problem)
{
    (void)problem;
    *(bool *)context = true;
}

static relive_status read_in_every_way(struct rig *rig, struct record_list *list, bool *problem)
{
    struct subject subject = {.kind = SUBJECT_HISTORY, .name = rl_slice_of("actor/3")};
    relive_status status = try_open(rig, RELIVE_READ, NULL);
    if (status != RELIVE_OK)
        return status;
    const struct backend_table *table = rig->backend->table;
    status = table->find_last(rig->backend, &subject, list, NULL);
    for (struct scan scan = {.more = true}; scan.more && status == RELIVE_OK;)
        status = table->read_subject(rig->backend, &subject, 1, &scan, list, NULL);
    for (struct scan scan = {.more = true}; scan.more && status == RELIVE_OK;)
        status = table->read_log(rig->backend, &scan, list, NULL);
    return status == RELIVE_OK ? table->verify(rig->backend, note_problem, problem, NULL) : status;
}

static void a_reader_that_runs_out_of_memory_says_so_and_never_calls_it_damage(void **state)
{
    struct rig *rig = *state;
    fill_store(rig);
    commit_turns(rig, 0, 10, 7000);
    compact_store(rig, 10000);
    run_and_kill(rig, commit_without_closing);
    for (long step = 1, left = 0; !left; step++) {
        bool problem = false;
        struct record_list list = rl_record_list(&rig->faulty.allocator);
        rig->faulty.countdown = step;
        relive_status status = read_in_every_way(rig, &list, &problem);
        left = atomic_exchange(&rig->faulty.countdown, 0);
        assert_false(problem);
        if (status == RELIVE_OK)
            assert_int_equal(list.count, 1 + 722 + 7222);
        else
            assert_true(status == RELIVE_NO_MEMORY && !left);
        rl_record_list_free(&list);
        close_store(rig);
    }
}

static void a_commit_is_one_sync_and_a_reader_syncs_before_it_trusts_the_ring(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    fill_store(rig);
    fault.syncs = 0;
    commit_turns(rig, 0, 10, 200);
    assert_int_equal(fault.syncs, 1);

    run_and_kill(rig, commit_without_closing);
    fault.countdown = 1;
    assert_status(try_open(rig, RELIVE_READ, &error), RELIVE_IO, &error);
    assert_contains(error.message, "cannot sync the commit ring");
}

static void a_batch_whose_sync_failed_is_not_seen_until_the_store_has_reopened(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    fill_store(rig);
    fault.countdown = 2;
    assert_status(try_commit(rig, 0, 1, 1, &error), RELIVE_UNKNOWN, &error);
    assert_whole(rig);
    assert_ok(rig->backend->table->reopen(rig->backend, &error));
    rig->acknowledged->heads[0]++;
    assert_whole(rig);
}

static void reopening_refuses_a_ring_that_has_lost_what_this_owner_acknowledged(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    open_store(rig, RELIVE_CREATE);
    commit_turns(rig, 0, 1, 1);
    flip_byte(file_path(rig, FIRST "/ring"), 80);
    assert_status(rig->backend->table->reopen(rig->backend, &error), RELIVE_DAMAGED, &error);
    assert_contains(error.message, "positions 2 to 2 were acknowledged");
    assert_int_equal(head_of(rig, 0, &error), REFUSED);

    flip_byte(file_path(rig, FIRST "/ring"), 80);
    assert_ok(rig->backend->table->reopen(rig->backend, &error));
    assert_whole(rig);
}

static void fill_the_disk_and_free_it(struct rig *rig)
{
    relive_error error;
    struct rlimit roomy, full;
    fill_store(rig);
    getrlimit(RLIMIT_FSIZE, &roomy);
    full = (struct rlimit){200 << 10, roomy.rlim_max};
    signal(SIGXFSZ, SIG_IGN);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &full), 0);
    relive_status status;
    while ((status = try_commit(rig, 0, 10, 100, &error)) == RELIVE_OK)
        rl_manual_host_settle(&rig->manual);
    assert_status(status, RELIVE_NOT_STORED, &error);
    assert_contains(error.message, "data.mdb");
    assert_true(rig->logged > 0);
    assert_status(rig->backend->table->reopen(rig->backend, &error), RELIVE_IO, &error);
    assert_whole(rig);

    assert_int_equal(setrlimit(RLIMIT_FSIZE, &roomy), 0);
    assert_ok(rig->backend->table->reopen(rig->backend, &error));
    commit_turns(rig, 0, 10, 100);
    assert_whole(rig);
}

static void a_full_disk_refuses_commits_and_still_serves_reads(void **state)
{
    run_and_kill(*state, fill_the_disk_and_free_it);
    check_nothing_is_lost_or_left_over(*state);
}

static void a_failed_write_blames_a_full_disk_only_if_it_is_full(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    fill_store(rig);
    for (int full = 1; full >= 0; full--) {
        assert_ok(rig->backend->table->reopen(rig->backend, &error));
        fault.disk_is_full = full;
        fault.countdown = 1;
        assert_status(try_snapshot(rig, 4, 10, 100, &error), RELIVE_IO, &error);
        assert_contains(error.message, full ? "No space left" : "Input/output error");
    }
    assert_null(strstr(error.message, "full"));
}

static void a_file_system_without_direct_writes_does_as_well(void **state)
{
    fault.refuses_direct_writes = true;
    fill_store_and_ring(*state);
    fault.refuses_direct_writes = false;
    check_nothing_is_lost_or_left_over(*state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(creation_survives_a_kill_at_every_step),
        rig_test(compaction_survives_a_kill_at_every_step),
        rig_test(taking_over_rebuilding_and_closing_survive_a_kill_at_every_step),
        rig_test(mending_broken_pages_survives_a_kill_at_every_step),
        rig_test(a_kill_at_the_end_of_a_move_beside_a_reader_leaves_a_store_that_opens),
        rig_test(a_kill_at_the_end_of_a_large_commit_beside_a_reader_reuses_no_position),
        rig_test(nothing_acknowledged_is_lost_whichever_system_call_fails),
        rig_test(nothing_is_lost_or_leaked_whichever_allocation_fails),
        rig_test(a_reader_that_runs_out_of_memory_says_so_and_never_calls_it_damage),
        rig_test(a_commit_is_one_sync_and_a_reader_syncs_before_it_trusts_the_ring),
        rig_test(a_batch_whose_sync_failed_is_not_seen_until_the_store_has_reopened),
        rig_test(reopening_refuses_a_ring_that_has_lost_what_this_owner_acknowledged),
        rig_test(a_full_disk_refuses_commits_and_still_serves_reads),
        rig_test(a_failed_write_blames_a_full_disk_only_if_it_is_full),
        rig_test(a_file_system_without_direct_writes_does_as_well),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
