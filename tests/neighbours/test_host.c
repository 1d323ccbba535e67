/* A host that forks, execs, and runs more than one system. */
#include "tests/support/support.h"

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <relive/relive.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* For a child, where cmocka cannot report. */
#define require(condition) ((condition) ? (void)0 : _exit(__LINE__ % 200 + 1))

enum {
    MAX_DESCRIPTORS = 256
};

static struct scratch scratch;
static unsigned long looks;

static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    (void)state;
    (void)command;
    relive_raw event = relive_json("added", "1");
    return relive_persist(turn, &event.base);
}

static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    (void)edit;
    (void)event;
    ++*(long *)state;
    return RELIVE_OK;
}

static relive_status try_system(const char *store, relive_system **system, relive_error *error)
{
    static const char *const events[] = {"added", NULL};
    static const relive_kind counter = {RELIVE_KIND_INIT,           .name = "counter",
                                        .state_size = sizeof(long), .raw_events = events,
                                        .decide = decide,           .apply = apply};
    static const relive_kind *const kinds[] = {&counter, NULL};
    static const relive_journal_options journal = {RELIVE_JOURNAL_OPTIONS_INIT,
                                                   .ring_bytes = 64 << 10};
    relive_options options = {RELIVE_OPTIONS_INIT, .store = store, .kinds = kinds, .workers = 1,
                              .journal = &journal};
    return relive_open(&options, system, error);
}

static relive_system *open_system(const char *store)
{
    relive_error error;
    relive_system *system;
    assert_ok(try_system(store, &system, &error));
    return system;
}

static void close_system(relive_system *system)
{
    relive_error error;
    assert_ok(relive_close(system, &error));
}

/* The count afterwards, or 0. */
static uint64_t add(relive_system *system)
{
    relive_raw command = relive_json("add", "{}");
    relive_send_options options = {RELIVE_SEND_OPTIONS_INIT, .timeout_ms = 120000};
    relive_answer *answer;
    relive_status status =
        relive_ask(system, relive_to_name("counter/1"), &command.base, &options, &answer, NULL);
    uint64_t seq = status == RELIVE_OK ? answer->seq : 0;
    relive_answer_free(answer);
    return seq;
}

static int await_ending(pid_t child)
{
    int ending;
    assert_int_equal(waitpid(child, &ending, 0), child);
    return ending;
}

/* A child that lasts until the pipe's writing end is closed everywhere else. */
static pid_t linger(const int leash[2])
{
    pid_t child = fork();
    if (child != 0)
        return child;
    char byte;
    close(leash[1]);
    _exit((int)read(leash[0], &byte, 1));
}

static int64_t owner_seen_by_a_reader(void)
{
    relive_error error;
    relive_journal *journal;
    relive_journal_info info = {RELIVE_JOURNAL_INFO_INIT};
    assert_ok(relive_journal_open(scratch.store, RELIVE_READ, NULL, &journal, &error));
    assert_ok(relive_journal_describe(journal, &info, &error));
    assert_ok(relive_journal_close(journal, &error));
    return info.owner;
}

static void assert_owned_for_others(void)
{
    pid_t rival = fork();
    relive_journal *journal;
    if (rival == 0)
        _exit(relive_journal_open(scratch.store, RELIVE_WRITE, NULL, &journal, NULL));
    assert_int_equal(await_ending(rival), RELIVE_OWNED << 8);
}

/* A sanitizer's allocator may be locked in a child of fork, unless the other threads are at rest.
 */
static void quieten(relive_system *system)
{
    relive_error error;
    assert_ok(relive_shutdown(system, 120000, &error));
    assert_ok(relive_journal_compact(relive_system_journal(system), NULL, &error));
}

static void a_child_that_closes_its_parents_handles_changes_nothing(void **state)
{
    (void)state;
    relive_system *system = open_system(scratch.store);
    assert_int_equal(add(system), 1);
    pid_t child = fork();
    if (child == 0) {
        alarm(120);
        require(relive_journal_compact(relive_system_journal(system), NULL, NULL) == RELIVE_MISUSE);
        require(relive_shutdown(system, 0, NULL) == RELIVE_MISUSE);
        require(relive_close(system, NULL) == RELIVE_MISUSE);
        for (int descriptor = 3; descriptor < MAX_DESCRIPTORS; descriptor++)
            close(descriptor);
        _exit(0);
    }
    assert_int_equal(await_ending(child), 0);
    assert_int_equal(add(system), 2);
    quieten(system);
    assert_owned_for_others();
    close_system(system);

    relive_error error;
    relive_journal *reader;
    assert_ok(relive_journal_open(scratch.store, RELIVE_READ, NULL, &reader, &error));
    if ((child = fork()) == 0)
        _exit(relive_journal_close(reader, NULL));
    assert_int_equal(await_ending(child), RELIVE_MISUSE << 8);
    assert_status(try_system(scratch.store, &system, &error), RELIVE_OWNED, &error);
    assert_ok(relive_journal_close(reader, &error));
}

static void a_child_that_lingers_holds_nothing_after_a_close(void **state)
{
    (void)state;
    int leash[2];
    assert_int_equal(pipe(leash), 0);
    relive_system *system = open_system(scratch.store);
    pid_t child = linger(leash);
    assert_int_equal(add(system), 1);
    close_system(system);
    assert_int_equal(owner_seen_by_a_reader(), 0);
    system = open_system(scratch.store);
    assert_int_equal(add(system), 2);
    close_system(system);
    close(leash[0]);
    close(leash[1]);
    assert_int_equal(await_ending(child), 0);
}

static void own_fork_and_die(const int leash[2], uint64_t count)
{
    pid_t owner = fork();
    if (owner == 0) {
        relive_system *system;
        require(try_system(scratch.store, &system, NULL) == RELIVE_OK && add(system) == count);
        if (count % 2 == 0)
            require(relive_journal_compact(relive_system_journal(system), NULL, NULL) == RELIVE_OK);
        require(linger(leash) > 0);
        raise(SIGKILL);
    }
    assert_int_equal(await_ending(owner), SIGKILL);
}

static void children_that_outlive_killed_owners_keep_nobody_out(void **state)
{
    (void)state;
    int leash[2], alive[2];
    assert_int_equal(pipe(leash) | pipe(alive), 0);
    for (uint64_t count = 1; count <= 3; count++) {
        own_fork_and_die(leash, count);
        assert_int_equal(owner_seen_by_a_reader(), 0);
    }
    close(alive[1]);
    relive_system *system = open_system(scratch.store);
    assert_int_equal(add(system), 4);
    quieten(system);
    assert_owned_for_others();

    /* The first of them takes the folder's flock with it, and this owner has none. */
    close(leash[0]);
    close(leash[1]);
    char byte;
    assert_int_equal(read(alive[0], &byte, 1), 0);
    close(alive[0]);
    assert_owned_for_others();
    close_system(system);
}

static atomic_bool is_reopening;

static void *reopen_often(void *failed)
{
    for (int rounds = getenv("RELIVE_SOAK") ? 500 : 10; rounds > 0; rounds--) {
        relive_system *system;
        relive_inbox *inbox = NULL;
        *(bool *)failed |=
            try_system(scratch.store, &system, NULL) != RELIVE_OK ||
            relive_inbox_open(system, &inbox, NULL) != RELIVE_OK || !add(system) ||
            relive_journal_compact(relive_system_journal(system), NULL, NULL) != RELIVE_OK;
        relive_inbox_close(inbox);
        relive_close(system, NULL);
    }
    is_reopening = false;
    return NULL;
}

/* In a child, whose descriptors hold still: what an exec would keep. LMDB opens its data file
 * without O_CLOEXEC, so that one has a moment in which it would. */
static void look_for_heirlooms(const bool *was_open)
{
    for (int descriptor = 0; descriptor < MAX_DESCRIPTORS; descriptor++) {
        if (was_open[descriptor] || fcntl(descriptor, F_GETFD) != 0)
            continue;
        char link[32], target[1024] = "";
        snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
        require(readlink(link, target, sizeof target - 1) > 0);
        /* A sanitizer has descriptors of its own when a thread starts. */
        require(strstr(target, "/data.mdb") || !strncmp(target, "pipe:", 5) ||
                !strncmp(target, "/proc/", 6));
    }
    _exit(0);
}

static void forks_during_opens_inherit_no_lock_and_would_exec_clean(void **state)
{
    (void)state;
    bool was_open[MAX_DESCRIPTORS], failed = false;
    for (int descriptor = 0; descriptor < MAX_DESCRIPTORS; descriptor++)
        was_open[descriptor] = fcntl(descriptor, F_GETFD) >= 0;
    pthread_t thread;
    is_reopening = true;
    assert_int_equal(pthread_create(&thread, NULL, reopen_often, &failed), 0);
    int endings = 0;
    for (; is_reopening; looks++) {
        pid_t child = fork();
        if (child == 0)
            look_for_heirlooms(was_open);
        endings |= await_ending(child);
    }
    pthread_join(thread, NULL);
    assert_int_equal(endings, 0);
    assert_false(failed);
}

static uint64_t blocked_signals(const char *thread)
{
    char path[300], line[256];
    snprintf(path, sizeof path, "/proc/self/task/%s/status", thread);
    FILE *status = fopen(path, "re");
    uint64_t mask = UINT64_MAX;
    while (status && fgets(line, sizeof line, status))
        if (strncmp(line, "SigBlk:", 7) == 0)
            mask = strtoull(line + 7, NULL, 16);
    if (status)
        fclose(status);
    return mask;
}

static void its_threads_block_signals_and_the_hosts_mask_stays(void **state)
{
    (void)state;
    const uint64_t own = 1U << (SIGUSR1 - 1);
    const uint64_t usual = own | 1U << (SIGINT - 1) | 1U << (SIGTERM - 1) | 1U << (SIGPIPE - 1) |
                           1U << (SIGCHLD - 1) | 1U << (SIGALRM - 1);
    sigset_t mask, before;
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR1);
    pthread_sigmask(SIG_SETMASK, &mask, &before);
    relive_system *system = open_system(scratch.store);
    assert_int_equal(add(system), 1);
    DIR *threads = opendir("/proc/self/task");
    assert_non_null(threads);
    size_t count = 0;
    for (const struct dirent *entry; (entry = readdir(threads));) {
        long thread = strtol(entry->d_name, NULL, 10);
        count += thread != 0;
        if (thread)
            assert_int_equal(blocked_signals(entry->d_name) & usual,
                             thread == getpid() ? own : usual);
    }
    closedir(threads);
    assert_true(count > 4);
    close_system(system);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void two_systems_with_the_same_names_do_not_meet(void **state)
{
    (void)state;
    char other[sizeof scratch.store];
    snprintf(other, sizeof other, "%s/other", scratch.folder);
    relive_system *first = open_system(scratch.store), *second = open_system(other), *third;
    for (uint64_t count = 1; count <= 5; count++) {
        assert_int_equal(add(first), count);
        assert_int_equal(add(second), 2 * count - 1);
        assert_int_equal(add(second), 2 * count);
    }
    relive_error error;
    assert_status(try_system(other, &third, &error), RELIVE_OWNED, &error);
    close_system(first);
    assert_int_equal(add(second), 11);
    /* The refused one has left the socket alone. */
    char socket_path[sizeof other + 16];
    snprintf(socket_path, sizeof socket_path, "%s/control.sock", other);
    assert_int_equal(access(socket_path, F_OK), 0);
    first = open_system(scratch.store);
    close_system(second);
    assert_int_equal(add(first), 6);
    close_system(first);
}

static int set_up(void **state)
{
    (void)state;
    scratch_create(&scratch);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    scratch_remove(&scratch);
    return 0;
}

#define host_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        host_test(a_child_that_closes_its_parents_handles_changes_nothing),
        host_test(a_child_that_lingers_holds_nothing_after_a_close),
        host_test(children_that_outlive_killed_owners_keep_nobody_out),
        host_test(forks_during_opens_inherit_no_lock_and_would_exec_clean),
        host_test(its_threads_block_signals_and_the_hosts_mask_stays),
        host_test(two_systems_with_the_same_names_do_not_meet),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    printf("# summary: %lu forks while a store was opened, compacted and closed\n", looks);
    return failures;
}
