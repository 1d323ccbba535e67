/* Readers in other processes that stall or are killed. */
#include "tests/journal/budget/lodging.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#define BUDGET (2 * MEGABYTE)

enum {
    EVENT_BYTES = 10000,
    SLOTS = 1022,
};

static unsigned long stalls, slots_lost;

/* Forks beside an open store, which is safe here since the manual host has no threads. */
static pid_t start_reader(struct lodging *lodging, void (*work)(struct rig *rig))
{
    struct backend *backend = lodging->rig->backend;
    lodging->rig->backend = NULL;
    pid_t reader = start_child(lodging->rig, work);
    lodging->rig->backend = backend;
    int ending;
    assert_int_equal(waitpid(reader, &ending, WUNTRACED), reader);
    assert_true(WIFSTOPPED(ending));
    return reader;
}

static void end_reader(pid_t reader)
{
    kill(reader, SIGKILL);
    await_child(reader);
}

/* The library's reads are too brief to be caught in, so this stands for one that was. */
static void hold_slots(struct rig *rig, size_t count)
{
    MDB_env *environment;
    MDB_txn *transaction;
    assert_int_equal(mdb_env_create(&environment), 0);
    assert_int_equal(mdb_env_open(environment, file_path(rig, FIRST), MDB_RDONLY | MDB_NOTLS, 0),
                     0);
    while (count-- && mdb_txn_begin(environment, NULL, MDB_RDONLY, &transaction) == 0)
        rig->acknowledged->rounds++;
    raise(SIGSTOP);
}

static void hold_one_slot(struct rig *rig)
{
    hold_slots(rig, 1);
}

static void hold_all_slots(struct rig *rig)
{
    hold_slots(rig, SIZE_MAX);
}

static void read_once(struct rig *rig)
{
    relive_error error;
    relive_journal *journal;
    relive_cursor *feed;
    assert_ok(relive_journal_open(rig->scratch.store, RELIVE_READ, NULL, &journal, &error));
    assert_ok(relive_journal_feed(journal, NULL, &feed, &error));
    drain_feed(feed);
    assert_ok(relive_journal_close(journal, &error));
}

static void read_for_ever(struct rig *rig)
{
    raise(SIGSTOP);
    for (;; rig->acknowledged->rounds++)
        read_once(rig);
}

static void open_with_budget(struct lodging *lodging)
{
    lodging->options.max_bytes = BUDGET;
    lodging->event_bytes = EVENT_BYTES;
    open_lodging(lodging, RELIVE_CREATE);
}

/* Short-lived actors, until one is refused. Returns how many were not. */
static size_t pass_through(struct lodging *lodging, size_t *next, size_t count)
{
    for (size_t passed = 0; passed < count; passed++) {
        relive_error error;
        relive_status status = try_lodge(lodging, *next, 1, 1, &error);
        assert_true(bytes_on_disk(lodging->rig->scratch.store) <= BUDGET);
        if (status != RELIVE_OK) {
            assert_status(status, RELIVE_NOT_STORED, &error);
            return passed;
        }
        (void)relive_journal_delete(lodging->journal, name_of((*next)++).text, 1, NULL);
    }
    return count;
}

static void killed_readers_in_every_slot_stop_neither_reads_nor_writes(void **state)
{
    struct lodging *lodging = *state;
    open_with_budget(lodging);
    size_t next = 0, count = BUDGET / EVENT_BYTES / 2;
    for (int round = 0; round < (getenv("RELIVE_SOAK") ? 30 : 3); round++) {
        lodging->rig->acknowledged->rounds = 0;
        end_reader(start_reader(lodging, hold_all_slots));
        assert_int_equal(lodging->rig->acknowledged->rounds, SLOTS);
        slots_lost += SLOTS;
        /* The first to meet the full table is another reader, this owner reading, or its write. */
        if (round % 3 == 0)
            await_child(start_child(lodging->rig, read_once));
        else if (round % 3 == 1)
            assert_verifies(lodging);
        assert_int_equal(pass_through(lodging, &next, count), count);
    }
    assert_verifies(lodging);
}

static void stall_at_a_seeded_moment(struct lodging *lodging, uint64_t seed)
{
    size_t next = 0;
    open_with_budget(lodging);
    pass_through(lodging, &next, 1 + random_below(&seed, 50));
    pid_t reader = start_reader(lodging, read_for_ever);
    kill(reader, SIGCONT);
    pass_through(lodging, &next, 1 + random_below(&seed, 50));
    kill(reader, SIGSTOP);
    assert_int_equal(waitpid(reader, NULL, WUNTRACED), reader);
    pass_through(lodging, &next, BUDGET / EVENT_BYTES);
    /* It goes on, and checks each event that it reads. */
    unsigned rounds = lodging->rig->acknowledged->rounds;
    kill(reader, SIGCONT);
    while (lodging->rig->acknowledged->rounds < rounds + 2)
        assert_int_equal(waitpid(reader, NULL, WNOHANG), 0);
    end_reader(reader);
    let_reclaim(lodging);
    assert_int_equal(pass_through(lodging, &next, 20), 20);
    assert_verifies(lodging);
    stalls++;
}

static uint64_t setting(const char *name, uint64_t otherwise)
{
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : otherwise;
}

static uint64_t failing_seed;

static void a_reader_that_is_stopped_anywhere_costs_no_more_than_the_budget(void **state)
{
    struct lodging *lodging = *state;
    uint64_t first = setting("RELIVE_SEED", setting("RELIVE_FIRST_SEED", 1));
    uint64_t count = getenv("RELIVE_SEED") ? 1 : getenv("RELIVE_SOAK") ? 300 : 3;
    for (failing_seed = first; failing_seed < first + count; failing_seed++) {
        stall_at_a_seeded_moment(lodging, failing_seed);
        close_lodging(lodging);
        start_over(lodging->rig);
    }
    failing_seed = 0;
}

static void opens_behind_a_stuck_reader_are_refused_before_the_reserve_is_gone(void **state)
{
    struct lodging *lodging = *state;
    relive_error error;
    size_t next = 0;
    open_with_budget(lodging);
    pid_t reader = start_reader(lodging, hold_one_slot);
    assert_in_range(pass_through(lodging, &next, 1000), 1, 999);
    relive_status status = RELIVE_OK;
    for (int opens = 0; status == RELIVE_OK && opens < 1000; opens++) {
        let_reclaim(lodging);
        close_lodging(lodging);
        status = try_lodging(lodging, RELIVE_WRITE, &error);
    }
    assert_status(status, RELIVE_NOT_STORED, &error);
    assert_contains(error.message, "stopped in the middle of reading");
    uint64_t before = fingerprint(lodging->rig);
    assert_status(try_lodging(lodging, RELIVE_WRITE, &error), RELIVE_NOT_STORED, &error);
    assert_int_equal(fingerprint(lodging->rig), before);
    open_lodging(lodging, RELIVE_READ);
    assert_false(info_of(lodging).unclean);

    end_reader(reader);
    open_lodging(lodging, RELIVE_WRITE);
    let_reclaim(lodging);
    assert_int_equal(pass_through(lodging, &next, 20), 20);
    assert_null(strstr(lodging->healths, "failed"));
    assert_verifies(lodging);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        lodging_test(killed_readers_in_every_slot_stop_neither_reads_nor_writes),
        lodging_test(a_reader_that_is_stopped_anywhere_costs_no_more_than_the_budget),
        lodging_test(opens_behind_a_stuck_reader_are_refused_before_the_reserve_is_gone),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    if (failing_seed)
        printf("# RELIVE_SEED=%" PRIu64 " ./dev test neighbours_readers\n", failing_seed);
    printf("# summary: %lu stopped readers, %lu slots of killed ones\n", stalls, slots_lost);
    return failures;
}
