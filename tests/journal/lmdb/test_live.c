/* Readers beside a busy owner, in its process and in another, while its ring turns, its map grows,
 * its runs merge and its generation changes. */
#include "tests/journal/lmdb/rig.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>

enum {
    ACTORS = 40,
    COMMITS = 400,
    SNAPSHOT_BYTES = 9000,
};

static void make_everything_small(struct rig *rig)
{
    rig->settings.first_map_bytes = 1;
    rig->settings.index_run_entries = 150;
    open_store(rig, RELIVE_CREATE);
    close_store(rig);
}

/* Each commit waits for a round of reading, so the two really overlap, however they are scheduled.
 */
static void write_busily(struct rig *rig)
{
    relive_error error;
    uint64_t seed = 1;
    for (unsigned i = 1; i <= COMMITS; i++) {
        while (rig->acknowledged->rounds < i / 4)
            sched_yield();
        commit_turns(rig, 0, ACTORS, i % 97 == 0 ? 600 : 1 + random_below(&seed, ACTORS));
        if (i % 20 == 0)
            assert_ok(try_snapshot(rig, 0, 1, SNAPSHOT_BYTES, &error));
        if (i % 130 == 0)
            compact_store(rig, 1500);
        if (i % 170 == 0)
            assert_ok(rig->backend->table->reopen(rig->backend, &error));
        if (i == 300)
            assert_ok(rig->backend->table->rebuild(rig->backend, &error));
    }
    rig->acknowledged->finished = true;
}

/* Whatever was acknowledged before a read began must be in it. */
static void read_one_round(struct rig *rig, uint64_t *seed)
{
    relive_error error;
    size_t actor = random_below(seed, ACTORS);
    uint64_t acknowledged = rig->acknowledged->heads[actor];
    uint64_t head = head_of(rig, actor, &error);
    assert_in_range(head, acknowledged, REFUSED - 1);
    assert_in_range(read_history(rig, actor, 1 + random_below(seed, head + 1), &error), head,
                    REFUSED - 1);
    relive_status snapshot = check_snapshot(rig, 0, 1, SNAPSHOT_BYTES);
    assert_true(snapshot == RELIVE_OK || snapshot == RELIVE_NOT_FOUND);
    if (random_below(seed, 60) == 0) {
        struct scan damage;
        uint64_t events = describe_store(rig).events;
        assert_true(read_whole_log(rig, &damage) >= events);
        assert_int_equal(damage.last_damaged, 0);
        struct findings findings = verify_store(rig);
        assert_string_equal(findings.text, "");
    }
    rig->acknowledged->rounds++;
}

static void *read_until_finished(void *context)
{
    struct rig *rig = context;
    for (uint64_t seed = rig->acknowledged->rounds; !rig->acknowledged->finished;)
        read_one_round(rig, &seed);
    return NULL;
}

static void threads_of_the_owner_see_every_acknowledged_turn(void **state)
{
    struct rig *rig = *state;
    pthread_t readers[2];
    use_real_threads(rig);
    make_everything_small(rig);
    open_store(rig, RELIVE_WRITE);
    for (size_t i = 0; i < COUNT_OF(readers); i++)
        assert_int_equal(pthread_create(&readers[i], NULL, read_until_finished, rig), 0);
    write_busily(rig);
    for (size_t i = 0; i < COUNT_OF(readers); i++)
        pthread_join(readers[i], NULL);
    assert_whole(rig);
}

static bool is_running(pid_t child)
{
    siginfo_t ending = {0};
    assert_int_equal(waitid(P_PID, (id_t)child, &ending, WEXITED | WNOHANG | WNOWAIT), 0);
    return ending.si_pid == 0;
}

static void own_and_write_busily(struct rig *rig)
{
    while (!rig->acknowledged->rounds)
        sched_yield();
    use_real_threads(rig);
    open_store(rig, RELIVE_WRITE);
    write_busily(rig);
}

static void read_beside_an_owner(struct rig *rig, bool reopening)
{
    make_everything_small(rig);
    pid_t owner = start_child(rig, own_and_write_busily);
    open_store(rig, RELIVE_READ);
    for (uint64_t seed = 1; is_running(owner);) {
        read_one_round(rig, &seed);
        if (reopening)
            open_store(rig, RELIVE_READ);
    }
    await_child(owner);
    assert_whole(rig);
}

static void a_reader_in_another_process_sees_every_acknowledged_turn(void **state)
{
    read_beside_an_owner(*state, false);
}

static void a_reader_can_open_at_any_moment(void **state)
{
    read_beside_an_owner(*state, true);
}

static void commit_for_ever(struct rig *rig)
{
    use_real_threads(rig);
    open_store(rig, RELIVE_WRITE);
    for (;;) {
        commit_turns(rig, 0, ACTORS, ACTORS);
        rig->acknowledged->rounds++;
    }
}

static void a_kill_under_load_leaves_whole_commits_and_all_that_were_acknowledged(void **state)
{
    struct rig *rig = *state;
    uint64_t seed = 1;
    make_everything_small(rig);
    for (size_t kills = 0; kills < 15; kills++) {
        uint64_t until = rig->acknowledged->rounds + 1 + random_below(&seed, 25);
        pid_t owner = start_child(rig, commit_for_ever);
        while (rig->acknowledged->rounds < until && is_running(owner))
            sched_yield();
        kill(owner, SIGKILL);
        await_child(owner);
        open_store(rig, RELIVE_READ);
        uint64_t head = head_of(rig, 0, NULL);
        assert_in_range(head, rig->acknowledged->heads[0], rig->acknowledged->heads[0] + 1);
        for (size_t actor = 0; actor < ACTORS; actor++) {
            assert_int_equal(head_of(rig, actor, NULL), head);
            rig->acknowledged->heads[actor] = head;
        }
        close_store(rig);
    }
    open_store(rig, RELIVE_WRITE);
    assert_whole(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(threads_of_the_owner_see_every_acknowledged_turn),
        rig_test(a_reader_in_another_process_sees_every_acknowledged_turn),
        rig_test(a_reader_can_open_at_any_moment),
        rig_test(a_kill_under_load_leaves_whole_commits_and_all_that_were_acknowledged),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
