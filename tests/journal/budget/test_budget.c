/* The disk budget, and the store's health. */
#include "journal/writer.h"
#include "tests/journal/budget/lodging.h"

#include <signal.h>
#include <sys/wait.h>

#define BUDGET (4 * MEGABYTE)

static void assert_within(struct lodging *lodging)
{
    assert_true(bytes_on_disk(lodging->rig->scratch.store) <= lodging->options.max_bytes);
}

/* An old actor stays at the front of the log all along. */
static void churn(struct lodging *lodging, size_t least_bytes, size_t most_bytes)
{
    enum {
        AT_ONCE = 8,
        ALIVE = 16
    };
    uint64_t seed = 1;
    size_t next = 1;
    open_lodging(lodging, RELIVE_CREATE);
    lodge(lodging, 0, 1, 1);
    for (uint64_t written = 0; written < 10 * lodging->options.max_bytes; next += AT_ONCE) {
        lodging->event_bytes = least_bytes + random_below(&seed, most_bytes - least_bytes);
        lodge(lodging, next, AT_ONCE, 1);
        written += AT_ONCE * lodging->event_bytes;
        if (next > ALIVE)
            evict(lodging, next - ALIVE, AT_ONCE, 1);
        assert_within(lodging);
    }
    assert_sound(lodging, 1 + ALIVE, next);
    assert_lodger(lodging, 0, 0, 1);
    assert_lodger(lodging, 1, 1, 1);
    assert_null(strstr(lodging->healths, "f"));
    close_lodging(lodging);
    assert_within(lodging);
}

static void short_lived_actors_write_ten_times_the_budget(void **state)
{
    struct lodging *lodging = *state;
    lodging->options.max_bytes = 2 * MEGABYTE;
    churn(lodging, 1000, 9000);
}

static void a_writer_that_outruns_reclaiming_is_not_refused(void **state)
{
    struct lodging *lodging = *state;
    lodging->options.max_bytes = BUDGET;
    lodging->rig->manual.paused = RECLAIMER;
    churn(lodging, 100, 70000);
}

/* Returns the count of actors that it took. */
static size_t fill(struct lodging *lodging, size_t first)
{
    relive_error error;
    relive_status status;
    size_t next = first;
    lodging->event_bytes = 10000;
    for (; (status = try_lodge(lodging, next, 1, 1, &error)) == RELIVE_OK; next++)
        assert_within(lodging);
    assert_status(status, RELIVE_NOT_STORED, &error);
    assert_contains(error.message, "max_bytes is 4194304");
    let_reclaim(lodging);
    return next - first;
}

static void a_full_store_refuses_turns_and_resumes_after_deletions(void **state)
{
    struct lodging *lodging = *state;
    relive_error error;
    lodging->options.max_bytes = BUDGET;
    open_lodging(lodging, RELIVE_CREATE);
    size_t actors = fill(lodging, 0);
    assert_true(actors * lodging->event_bytes > BUDGET / 2);
    assert_string_equal(lodging->healths, "low full");
    assert_int_equal(lodging->last_report.max_bytes, BUDGET);
    assert_in_range(lodging->last_report.used_bytes, BUDGET / 2, BUDGET);
    for (int i = 0; i < 50; i++)
        assert_status(try_lodge(lodging, actors, 1, 1, &error), RELIVE_NOT_STORED, &error);
    assert_contains(error.message, "max_bytes is 4194304");
    assert_int_equal(rl_writer_failures(rl_journal_writer(lodging->journal)), 1);
    assert_int_equal(lodging->rig->logged, 1);

    open_lodging(lodging, RELIVE_READ);
    assert_int_equal(info_of(lodging).health, RELIVE_HEALTH_FULL);
    assert_int_equal(info_of(lodging).max_bytes, BUDGET);
    for (int i = 0; i < 8; i++)
        open_lodging(lodging, RELIVE_WRITE);
    assert_sound(lodging, actors, actors);
    lodging->rig->backend = rl_journal_backend(lodging->journal);
    assert_ok(try_snapshot(lodging->rig, 0, 1, 50000, &error));
    assert_status(try_snapshot(lodging->rig, 1, 1, BUDGET / 4, &error), RELIVE_NOT_STORED, &error);
    lodging->rig->backend = NULL;
    assert_within(lodging);

    /* The newest go, so the pass has all that lives to get through first. */
    evict(lodging, actors / 2, actors - actors / 2, 1);
    let_reclaim(lodging);
    assert_int_equal(lodging->last_report.health, RELIVE_HEALTH_OK);
    assert_true(fill(lodging, actors) > actors / 3);
    assert_verifies(lodging);
}

static void the_next_owner_of_a_trimmed_store_can_write_at_once(void **state)
{
    struct lodging *lodging = *state;
    lodging->options.max_bytes = BUDGET;
    open_lodging(lodging, RELIVE_CREATE);
    size_t actors = fill(lodging, 0);
    lodging->rig->manual.paused = RECLAIMER;
    evict(lodging, 0, actors, 1);
    open_lodging(lodging, RELIVE_WRITE);
    lodge(lodging, actors, 1, 1);
}

static void one_turn_that_is_too_large_does_not_make_it_full(void **state)
{
    struct lodging *lodging = *state;
    relive_error error;
    lodging->options.max_bytes = 2 * MEGABYTE;
    open_lodging(lodging, RELIVE_CREATE);
    lodging->event_bytes = 1000000;
    assert_status(try_lodge(lodging, 0, 1, 1, &error), RELIVE_NOT_STORED, &error);
    assert_contains(error.message, "max_bytes");
    lodging->event_bytes = 100000;
    lodge(lodging, 0, 1, 1);
    assert_lodger(lodging, 0, 0, 1);
    assert_string_equal(lodging->healths, "");
}

static void a_budget_that_is_too_small_is_refused_by_name(void **state)
{
    struct lodging *lodging = *state;
    relive_error error;
    lodging->options.max_bytes = 2 * MEGABYTE - 1;
    assert_status(try_lodging(lodging, RELIVE_CREATE, &error), RELIVE_INVALID, &error);
    assert_contains(error.message, "max_bytes is 2097151, and must be at least 2097152");
    lodging->options.max_bytes = BUDGET;
    lodging->options.ring_bytes = BUDGET / 2;
    assert_status(try_lodging(lodging, RELIVE_CREATE, &error), RELIVE_INVALID, &error);
    assert_contains(error.message, "4 times ring_bytes");
    assert_int_equal(count_entries(lodging->rig->scratch.folder), 0);
}

static void the_store_remembers_its_budget_until_it_is_lifted(void **state)
{
    struct lodging *lodging = *state;
    relive_error error;
    lodging->options.max_bytes = BUDGET;
    open_lodging(lodging, RELIVE_CREATE);
    size_t actors = fill(lodging, 0);
    lodging->options.max_bytes = 0;
    open_lodging(lodging, RELIVE_WRITE);
    assert_status(try_lodge(lodging, actors, 1, 1, &error), RELIVE_NOT_STORED, &error);
    lodging->options.max_bytes = RELIVE_NO_BUDGET;
    open_lodging(lodging, RELIVE_WRITE);
    lodge(lodging, actors, 300, 1);
    assert_int_equal(info_of(lodging).max_bytes, 0);
    assert_int_equal(info_of(lodging).health, RELIVE_HEALTH_OK);
}

static void a_store_that_is_already_larger_opens_reads_and_trims(void **state)
{
    struct lodging *lodging = *state;
    relive_error error;
    lodging->event_bytes = 20000;
    open_lodging(lodging, RELIVE_CREATE);
    lodge(lodging, 0, 400, 1);
    lodging->options.max_bytes = BUDGET;
    open_lodging(lodging, RELIVE_WRITE);
    assert_int_equal(file_bytes(file_path(lodging->rig, FIRST "/ring")), BUDGET / 16);
    assert_int_equal(info_of(lodging).health, RELIVE_HEALTH_FULL);
    assert_status(try_lodge(lodging, 400, 1, 1, &error), RELIVE_NOT_STORED, &error);
    assert_lodger(lodging, 399, 0, 1);
    evict(lodging, 20, 380, 1);
    let_reclaim(lodging);
    lodge(lodging, 400, 1, 1);
    assert_ok(relive_journal_compact(lodging->journal, NULL, &error));
    assert_sound(lodging, 21, 401);
    fill(lodging, 401);
}

static void compaction_is_refused_unless_both_copies_fit(void **state)
{
    struct lodging *lodging = *state;
    relive_error error;
    lodging->options.max_bytes = BUDGET;
    open_lodging(lodging, RELIVE_CREATE);
    lodge(lodging, 0, 10, 1);
    assert_ok(relive_journal_compact(lodging->journal, NULL, &error));
    size_t actors = 10 + fill(lodging, 10);
    assert_status(relive_journal_compact(lodging->journal, NULL, &error), RELIVE_NOT_STORED,
                  &error);
    assert_contains(error.message, "second copy");
    relive_compact_options options = {RELIVE_COMPACT_OPTIONS_INIT, .exceed_budget = true};
    assert_ok(relive_journal_compact(lodging->journal, &options, &error));
    assert_within(lodging);
    evict(lodging, 0, actors, 1);
    let_reclaim(lodging);
    assert_true(fill(lodging, actors) > actors / 2);
    assert_verifies(lodging);
}

static void a_failed_commit_is_reported_until_the_store_reopens(void **state)
{
    struct lodging *lodging = *state;
    relive_error error;
    lodging->options.ring_bytes = SMALL_RING_BYTES;
    open_lodging(lodging, RELIVE_CREATE);
    let_reclaim(lodging);
    sync_fault.countdown = 1;
    assert_status(try_lodge(lodging, 0, 1, 1, &error), RELIVE_UNKNOWN, &error);
    assert_int_equal(info_of(lodging).health, RELIVE_HEALTH_FAILED);
    let_reclaim(lodging);
    assert_string_equal(lodging->healths, "failed ok");
    assert_int_equal(info_of(lodging).health, RELIVE_HEALTH_OK);
}

static void hold_a_transaction(struct rig *rig)
{
    MDB_env *environment;
    MDB_txn *transaction;
    raise(SIGSTOP);
    assert_int_equal(mdb_env_create(&environment), 0);
    assert_int_equal(mdb_env_open(environment, file_path(rig, FIRST), MDB_RDONLY, 0600), 0);
    assert_int_equal(mdb_txn_begin(environment, NULL, MDB_RDONLY, &transaction), 0);
    raise(SIGSTOP);
}

static void a_stuck_reader_makes_it_full_and_not_broken(void **state)
{
    struct lodging *lodging = *state;
    relive_error error;
    pid_t reader = start_child(lodging->rig, hold_a_transaction);
    assert_int_equal(waitpid(reader, NULL, WUNTRACED), reader);
    lodging->options.max_bytes = BUDGET;
    lodging->event_bytes = 10000;
    open_lodging(lodging, RELIVE_CREATE);
    /* These live on, so a pass has more to copy than the reserve holds. */
    size_t next = 130;
    lodging->rig->manual.paused = RECLAIMER;
    for (size_t i = 0; i < next; i += 10)
        lodge(lodging, i, 10, 1);
    lodging->rig->manual.paused = NULL;
    kill(reader, SIGCONT);
    assert_int_equal(waitpid(reader, NULL, WUNTRACED), reader);
    while (try_lodge(lodging, next, 1, 1, &error) == RELIVE_OK) {
        (void)relive_journal_delete(lodging->journal, name_of(next++).text, 1, NULL);
        assert_within(lodging);
    }
    let_reclaim(lodging);
    assert_int_equal(lodging->last_report.health, RELIVE_HEALTH_FULL);
    /* Reclaiming frees nothing now, and must leave the room that opening takes. */
    for (int i = 0; i < 3; i++) {
        open_lodging(lodging, RELIVE_WRITE);
        let_reclaim(lodging);
    }
    kill(reader, SIGKILL);
    await_child(reader);
    let_reclaim(lodging);
    assert_null(strstr(lodging->healths, "failed"));
    lodge(lodging, next, 20, 1);
    assert_verifies(lodging);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        lodging_test(short_lived_actors_write_ten_times_the_budget),
        lodging_test(a_writer_that_outruns_reclaiming_is_not_refused),
        lodging_test(a_full_store_refuses_turns_and_resumes_after_deletions),
        lodging_test(the_next_owner_of_a_trimmed_store_can_write_at_once),
        lodging_test(one_turn_that_is_too_large_does_not_make_it_full),
        lodging_test(a_budget_that_is_too_small_is_refused_by_name),
        lodging_test(the_store_remembers_its_budget_until_it_is_lifted),
        lodging_test(a_store_that_is_already_larger_opens_reads_and_trims),
        lodging_test(compaction_is_refused_unless_both_copies_fit),
        lodging_test(a_failed_commit_is_reported_until_the_store_reopens),
        lodging_test(a_stuck_reader_makes_it_full_and_not_broken),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
