/* Trims in the background, and how long the command ids of trimmed turns last. */
#include "runtime/system.h"
#include "tests/runtime/retention/mortal.h"

#include <relive/retention.h>

#define SWEEPER "relive-sweeper"

static struct rig *open_trimming(void **state, uint64_t least_age_ms)
{
    tally.kind.trims = true;
    tally.kind.snapshot_every = 10;
    tally.kind.least_age_ms = least_age_ms;
    tally_open(*state);
    return *state;
}

static void add_events(struct rig *rig, int count)
{
    for (int i = 0; i < count; i++)
        mortal_ask(rig, "add 1", NULL, RELIVE_OK);
}

static void a_thousand_snapshots_leave_two_and_the_events_between(void **state)
{
    struct rig *rig = open_trimming(state, 0);
    tally.kind.snapshot_every = 2;
    tally_open(rig);
    for (int i = 0; i < 20; i++) {
        add_events(rig, 100);
        mortal_pass(rig, 300);
        assert_int_equal(mortal_info(rig).events, 2);
    }
    assert_int_equal(mortal_info(rig).snapshots, 2);
    assert_int_equal(mortal_expiries(rig), 0);
    mortal_compact(rig);
    assert_int_equal(tally_sum(rig), 2000);
    assert_string_equal(rig->log, "");
}

static void a_kind_that_does_not_ask_is_never_trimmed(void **state)
{
    struct rig *rig = *state;
    tally.kind.snapshot_every = 10;
    tally.kind.finished_kept_ms = 1;
    tally_open(rig);
    add_events(rig, 35);
    mortal_pass(rig, HOUR_MS);
    assert_int_equal(mortal_info(rig).events, 35);
    assert_int_equal(mortal_expiries(rig), 0);
}

static void what_age_held_back_goes_while_the_actor_sleeps_and_after_a_restart(void **state)
{
    tally.kind.sleep_after_ms = 10;
    struct rig *rig = open_trimming(state, HOUR_MS);
    add_events(rig, 5);
    mortal_pass(rig, HOUR_MS / 2);
    add_events(rig, 25);
    mortal_pass(rig, HOUR_MS / 2 - 1000);
    assert_int_equal(mortal_head(rig).deleted_to, 0);
    mortal_pass(rig, HOUR_MS / 10);
    assert_int_equal(mortal_head(rig).deleted_to, 5);
    mortal_compact(rig);
    mortal_pass(rig, HOUR_MS / 2);
    assert_int_equal(mortal_head(rig).deleted_to, 20);
    assert_int_equal(mortal_expiries(rig) + (size_t)tally.applied, 0);
    assert_int_equal(tally_sum(rig), 30);
}

static void a_snapshot_by_the_interval_or_on_falling_asleep_is_trimmed_behind(void **state)
{
    tally.kind.snapshot_interval_ms = 500;
    tally.kind.snapshots_kept = 1;
    struct rig *rig = open_trimming(state, 0);
    add_events(rig, 3);
    mortal_pass(rig, 1000);
    assert_int_equal(mortal_head(rig).deleted_to, 3);
    tally.kind.sleep_after_ms = 10;
    tally_open(rig);
    add_events(rig, 2);
    mortal_pass(rig, 400);
    assert_int_equal(mortal_head(rig).deleted_to, 5);
    assert_int_equal(tally_sum(rig), 5);
    assert_string_equal(rig->log, "");
}

static void what_a_projection_held_back_goes_as_it_catches_up(void **state)
{
    struct rig *rig = open_trimming(state, 0);
    add_events(rig, 3);
    mortal_project_to(rig, mortal_info(rig).position);
    add_events(rig, 27);
    mortal_pass(rig, 10000);
    assert_int_equal(mortal_head(rig).deleted_to, 3);
    tally_open(rig);
    mortal_project_to(rig, mortal_info(rig).position);
    mortal_pass(rig, 2000);
    assert_int_equal(mortal_head(rig).deleted_to, 20);
    assert_int_equal(mortal_expiries(rig), 0);
}

static relive_status project(void *is_up, const relive_event_batch *batch, relive_error *error)
{
    (void)batch;
    (void)error;
    return *(bool *)is_up ? RELIVE_OK : RELIVE_IO;
}

static void a_running_projection_holds_trims_only_while_it_is_behind(void **state)
{
    static bool is_up, always = true;
    struct rig *rig = open_trimming(state, 0);
    const relive_filter nothing = {RELIVE_FILTER_INIT, .types = (const char *const[]){"bad", NULL}};
    const relive_projection projections[] = {
        {RELIVE_PROJECTION_INIT, .name = "down", .handle = project, .context = &is_up},
        {RELIVE_PROJECTION_INIT, .name = "picky", .handle = project, .context = &always,
         .filter = &nothing}};
    relive_error error;
    for (size_t i = 0; i < COUNT_OF(projections); i++)
        assert_ok(relive_start_projection(rig->system, &projections[i], &error));
    add_events(rig, 30);
    mortal_pass(rig, 10000);
    assert_int_equal(mortal_head(rig).deleted_to, 0);
    is_up = true;
    mortal_pass(rig, 60000);
    assert_int_equal(mortal_head(rig).deleted_to, 20);
}

/* Three snapshots and a finished actor with one, none of which the sweeper has seen. */
static void leave_work(struct rig *rig)
{
    rig->manual.paused = SWEEPER;
    add_events(rig, 30);
    mortal_ask_other(rig, 2, "finish add 1 snapshot");
    tally_take(rig, RELIVE_OK);
    mortal_pass(rig, 1000);
    rig->manual.paused = NULL;
}

static void expect_work_done(struct rig *rig)
{
    mortal_pass(rig, 20000);
    assert_int_equal(mortal_info(rig).events, 10);
    assert_int_equal(mortal_info(rig).snapshots, 2);
    assert_int_equal(mortal_expiries(rig), 0);
    assert_int_equal(tally_sum(rig), 30);
}

/* Harms a sweep after each number of steps in turn. */
static void disturb_at_each_step(void **state, void (*disturb)(struct rig *rig))
{
    struct rig *rig = *state;
    tally.kind.finished_kept_ms = 1;
    for (int steps = 0; steps < 9; steps++) {
        open_trimming(state, 0);
        leave_work(rig);
        for (int i = 0; i < steps; i++)
            rl_manual_host_step(&rig->manual);
        disturb(rig);
        expect_work_done(rig);
        rig_free(rig);
        rig_init(rig, (uint64_t)steps);
    }
}

static void lose_a_commit(struct rig *rig)
{
    rl_memory_store_fail_commit(rig->store, COMMIT_UNKNOWN_LOST, 3);
}

static void doubt_a_commit(struct rig *rig)
{
    rl_memory_store_fail_commit(rig->store, COMMIT_UNKNOWN_KEPT, 3);
}

static void a_sweep_that_is_cut_short_or_fails_is_done_again(void **state)
{
    disturb_at_each_step(state, tally_open);
    disturb_at_each_step(state, lose_a_commit);
    disturb_at_each_step(state, doubt_a_commit);
}

static relive_status note_loss(void *is_told, const relive_projection_info *projection)
{
    *(bool *)is_told = projection->last_error && strstr(projection->last_error, "deleted");
    return RELIVE_OK;
}

static bool is_told_of_loss(struct rig *rig)
{
    relive_error error;
    bool is_told = false;
    assert_ok(
        relive_list_projections(relive_system_journal(rig->system), note_loss, &is_told, &error));
    return is_told;
}

static relive_status count_events(void *count, const relive_event_batch *batch, relive_error *error)
{
    (void)error;
    *(size_t *)count += batch->count;
    return RELIVE_OK;
}

static void a_projection_that_starts_at_any_step_of_a_sweep_gets_all_or_is_told(void **state)
{
    struct rig *rig = *state;
    int told = 0, runs = 40;
    tally.kind.finished_kept_ms = 1;
    for (int run = 0; run < runs; run++) {
        open_trimming(state, 0);
        leave_work(rig);
        for (int i = 0; i < run % 8; i++)
            rl_manual_host_step(&rig->manual);
        relive_error error;
        size_t count = 0;
        const relive_projection late = {RELIVE_PROJECTION_INIT, .name = "late",
                                        .handle = count_events, .context = &count};
        assert_ok(relive_start_projection(rig->system, &late, &error));
        mortal_pass(rig, 10000);
        assert_int_equal(count, is_told_of_loss(rig) ? 10 : 31);
        assert_int_equal(mortal_head(rig).deleted_to, 20);
        told += is_told_of_loss(rig);
        rig_free(rig);
        rig_init(rig, (uint64_t)run);
    }
    assert_in_range(told, 1, runs - 1);
}

static void only_a_projection_that_goes_back_over_deleted_history_is_told(void **state)
{
    struct rig *rig = open_trimming(state, 0);
    add_events(rig, 30);
    mortal_pass(rig, 1000);
    static size_t count;
    relive_error error;
    const relive_filter others = {RELIVE_FILTER_INIT, .kinds = (const char *const[]){"cart", NULL}};
    relive_projection projection = {RELIVE_PROJECTION_INIT, .name = "a", .handle = count_events,
                                    .context = &count, .filter = &others};
    assert_ok(relive_start_projection(rig->system, &projection, &error));
    projection.name = "b";
    projection.filter = NULL;
    projection.start_after = RELIVE_NEWEST;
    assert_ok(relive_start_projection(rig->system, &projection, &error));
    assert_string_equal(rig->log, "");
    assert_ok(relive_reset_projection(relive_system_journal(rig->system), "b", 0, &error));
    mortal_pass(rig, 1000);
    assert_true(is_told_of_loss(rig));
    assert_contains(rig->log, "'tally/1'");
}

static void a_trim_of_a_running_system_heeds_its_kinds_unasked(void **state)
{
    struct rig *rig = *state;
    tally.kind.snapshot_every = 10;
    tally.kind.least_age_ms = HOUR_MS;
    tally_open(rig);
    add_events(rig, 25);
    mortal_pass(rig, 1000);
    relive_error error;
    assert_ok(relive_trim(relive_system_journal(rig->system), NULL, NULL, &error));
    assert_int_equal(mortal_head(rig).deleted_to, 0);

    /* The new code cannot load the snapshots, so the events are all that it has. */
    mortal_pass(rig, HOUR_MS);
    tally.kind.state_version++;
    tally_open(rig);
    assert_ok(relive_trim(relive_system_journal(rig->system), NULL, NULL, &error));
    assert_int_equal(tally_sum(rig), 25);
}

static void closing_sweeps_once_more(void **state)
{
    struct rig *rig = open_trimming(state, 0);
    rig->manual.paused = SWEEPER;
    add_events(rig, 30);
    tally.kind.trims = false;
    tally_open(rig);
    assert_int_equal(mortal_head(rig).deleted_to, 20);
}

static void a_sweep_that_runs_out_of_memory_is_done_again(void **state)
{
    struct rig *rig = *state;
    tally.kind.finished_kept_ms = 1;
    for (long failing = 1, left = 0; left <= 0; failing++) {
        open_trimming(state, 0);
        leave_work(rig);
        rig->memory.countdown = failing;
        rig_settle(rig);
        left = atomic_exchange(&rig->memory.countdown, 0);
        expect_work_done(rig);
        rig_free(rig);
        rig_init(rig, 1);
    }
}

static void damage_holds_one_actor_back_with_a_warning(void **state)
{
    struct rig *rig = open_trimming(state, 0);
    rig->manual.paused = SWEEPER;
    add_events(rig, 10);
    mortal_ask_other(rig, 2, "add 1 snapshot");
    tally_take(rig, RELIVE_OK);
    mortal_pass(rig, 1000);
    assert_true(rl_memory_store_damage_snapshot(rig->store, "tally/1", 10));
    rig->manual.paused = NULL;
    mortal_pass(rig, 60000);
    assert_int_equal(mortal_info(rig).events, 10);
    assert_int_equal(rig->log_entries, 1);
    assert_contains(rig->log, "'tally/1' keeps its events");
}

static void ids_last_their_time_from_the_trim_even_if_trims_go_on(void **state)
{
    struct rig *rig = *state;
    const relive_journal_options journal = {RELIVE_JOURNAL_OPTIONS_INIT, .ids_kept_ms = HOUR_MS};
    rig->options.journal = &journal;
    open_trimming(state, 0);
    mortal_ask(rig, "add 1 reply", "paid", RELIVE_OK);
    mortal_ask(rig, "reject", "refused", RELIVE_REJECTED);
    mortal_pass(rig, 5 * HOUR_MS);
    mortal_compact(rig);
    for (int i = 0; i < 2; i++) {
        add_events(rig, 20);
        mortal_pass(rig, HOUR_MS * 2 / 5);
        mortal_compact(rig);
        assert_int_equal(mortal_ask(rig, "add 1 reply", "paid", RELIVE_OK), 1);
        mortal_ask(rig, "reply", "refused", RELIVE_INVALID);
    }
    add_events(rig, 20);
    mortal_ask(rig, "add 1 reply", "kept", RELIVE_OK);
    mortal_pass(rig, HOUR_MS * 2 / 5);
    mortal_compact(rig);
    assert_int_equal(mortal_ask(rig, "add 1 reply", "paid", RELIVE_OK), 63);
    assert_int_equal(mortal_ask(rig, "reply", "refused", RELIVE_OK), 63);
    mortal_pass(rig, 5 * HOUR_MS);
    mortal_compact(rig);
    assert_int_equal(mortal_ask(rig, "add 1 reply", "kept", RELIVE_OK), 62);
}

static void a_kind_that_trims_must_be_able_to_take_snapshots(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    relive_system *system;
    tally.kind.trims = true;
    tally.kind.save = NULL;
    tally.kind.load = NULL;
    const relive_options options = {RELIVE_OPTIONS_INIT, .store = "", .kinds = tally.kinds};
    assert_status(rl_system_open_on(&rig->manual.host, NULL, &options, &system, &error),
                  RELIVE_INVALID, &error);
    assert_contains(error.message, "`trims`");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        MORTAL_TEST(a_thousand_snapshots_leave_two_and_the_events_between),
        MORTAL_TEST(a_kind_that_does_not_ask_is_never_trimmed),
        MORTAL_TEST(what_age_held_back_goes_while_the_actor_sleeps_and_after_a_restart),
        MORTAL_TEST(a_snapshot_by_the_interval_or_on_falling_asleep_is_trimmed_behind),
        MORTAL_TEST(what_a_projection_held_back_goes_as_it_catches_up),
        MORTAL_TEST(a_sweep_that_is_cut_short_or_fails_is_done_again),
        MORTAL_TEST(a_running_projection_holds_trims_only_while_it_is_behind),
        MORTAL_TEST(a_projection_that_starts_at_any_step_of_a_sweep_gets_all_or_is_told),
        MORTAL_TEST(only_a_projection_that_goes_back_over_deleted_history_is_told),
        MORTAL_TEST(a_trim_of_a_running_system_heeds_its_kinds_unasked),
        MORTAL_TEST(closing_sweeps_once_more),
        MORTAL_TEST(a_sweep_that_runs_out_of_memory_is_done_again),
        MORTAL_TEST(damage_holds_one_actor_back_with_a_warning),
        MORTAL_TEST(ids_last_their_time_from_the_trim_even_if_trims_go_on),
        MORTAL_TEST(a_kind_that_trims_must_be_able_to_take_snapshots),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
