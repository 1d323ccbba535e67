/* Projections into durable actors: exactly once, whatever fails, and never far ahead. */
#include "tests/runtime/crowded.h"
#include "tests/runtime/projections/view.h"

#include <inttypes.h>
#include <stdio.h>

static relive_status count_letter(void *context, const relive_letter *letter)
{
    (void)letter;
    ++*(long *)context;
    return RELIVE_OK;
}

static long pending(void)
{
    relive_error error;
    long count = 0;
    assert_ok(relive_list_pending(view_journal(), count_letter, &count, &error));
    return count;
}

static void stop(const char *name)
{
    relive_error error;
    assert_ok(relive_stop(view.rig->system, relive_to_name(name), RELIVE_STOP_NOW, 1000, &error));
}

static void an_actor_gets_each_event_once_but_not_its_own(void **state)
{
    (void)state;
    view_into_one();
    view_open();
    put_run("sensor/1", 1, 20);
    view_open();
    put("sensor/2", "pair", 21, NULL);
    char expected[200];
    snprintf(expected, sizeof expected, "view sensor/2#2@%" PRIu64 " n t=23 red +red red=yes",
             put("sensor/2", "old", 23, "red"));
    view_await();
    assert_string_equal(sunk("sink/all"), run_of(1, 23));
    assert_string_equal(view.facts, expected);
    rl_manual_host_advance(&view.rig->manual, 60000);
    assert_string_equal(sunk("sink/all"), run_of(1, 23));
    assert_int_equal(view_stored().lag, 0);
}

static void a_route_picks_the_actor_or_skips_the_event(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    view_into_each();
    view_open();
    put("sensor/a", "n", 1, NULL);
    put("sensor/skipped", "n", 2, NULL);
    put("sensor/b", "n", 3, NULL);
    put("sensor/a", "n", 4, NULL);
    view_await();
    assert_string_equal(sunk("sink/a"), "1 4 ");
    assert_string_equal(sunk("sink/b"), "3 ");
    assert_string_equal(sunk("sink/skipped"), "");

    put("sensor/astray", "n", 5, NULL);
    assert_status(relive_await_projection(rig->system, "view", RELIVE_NEWEST, 1000, &error),
                  RELIVE_INVALID, &error);
    assert_contains(error.message, "`route`, for event 1 of 'sensor/astray'");
}

static void it_does_not_run_far_ahead_even_when_it_starts_again(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    view_into_one();
    view.projection.batch_size = 4;
    view.projection.max_pending = 10;
    view_open_bare();
    uint64_t first = put("sensor/1", "n", 1, NULL);
    put_run("sensor/1", 2, 100);
    view_open();
    rig->manual.paused = RIG_WORKERS;
    for (int i = 0; i < 3; i++) {
        assert_status(relive_await_projection(rig->system, "view", first, 5000, &error),
                      RELIVE_TIMEOUT, &error);
        assert_int_equal(pending(), 10);
        assert_true(view_live().lag >= 100);
        assert_ok(relive_stop_projection(rig->system, "view", &error));
        assert_ok(relive_start_projection(rig->system, &view.projection, &error));
    }
    view_open();
    view_await();
    assert_string_equal(sunk("sink/all"), run_of(1, 100));
}

static void one_stopped_receiver_does_not_hold_the_others_up(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    view_into_each();
    view.projection.max_pending = 5;
    view_open();
    put("sensor/a", "n", 1, NULL);
    view_await();
    stop("sink/a");
    uint64_t stuck = put("sensor/a", "n", 2, NULL);
    put_run("sensor/b", 1, 30);
    assert_status(relive_await_projection(rig->system, "view", stuck, 5000, &error), RELIVE_TIMEOUT,
                  &error);
    assert_string_equal(sunk("sink/b"), run_of(1, 30));
    assert_int_equal(view_live().position, stuck - 1);
    assert_ok(relive_recreate(rig->system, "sink/a", &error));
    view_await();
    assert_string_equal(sunk("sink/a"), "1 2 ");
}

static void an_event_that_is_poison_is_parked_and_the_rest_go_on(void **state)
{
    (void)state;
    relive_error error;
    view_into_one();
    view.failing_sink = "sink/all";
    view_open();
    put("sensor/1", "n", 1, NULL);
    view_await();
    view.failing_sink = NULL;
    put("sensor/1", "n", 2, NULL);
    view_await();
    long parked = 0;
    assert_ok(relive_list_parked(view_journal(), count_letter, &parked, &error));
    assert_int_equal(parked, 1);
    assert_string_equal(sunk("sink/all"), "2 ");
}

static void a_rebuild_reaches_the_actor_as_a_new_generation(void **state)
{
    (void)state;
    relive_error error;
    view_into_one();
    view_open();
    put_run("sensor/1", 1, 2);
    view_await();
    uint64_t generation = view.generation;
    assert_ok(relive_reset_projection(view_journal(), "view", 0, &error));
    view_expect("clear@0 ");
    assert_string_equal(sunk("sink/all"), "1 2 1 2 ");
    assert_true(view.generation > generation);
}

static void failed_commits_neither_lose_nor_repeat_an_event(void **state)
{
    (void)state;
    long own_failures = 0;
    for (uint64_t seed = 1; seed <= 60; seed++) {
        struct rig rig;
        rig_init(&rig, seed);
        view_init(&rig);
        view_into_one();
        view.projection.batch_size = 3;
        view.projection.max_pending = 7;
        view_open_bare();
        put_run("sensor/1", 1, 40);
        view_open();
        uint64_t random = seed;
        for (int round = 0; round < 4; round++) {
            for (uint64_t steps = random_below(&random, 25); steps; steps--)
                rl_manual_host_step(&rig.manual);
            rl_memory_store_fail_commit(rig.store, (enum commit_fault)random_below(&random, 3),
                                        (unsigned)random_below(&random, 3));
            rl_manual_host_advance(&rig.manual, (int64_t)random_below(&random, 120));
        }
        view_await();
        assert_string_equal(sunk("sink/all"), run_of(1, 40));
        own_failures += (long)view_live().failures;
        rig_free(&rig);
    }
    assert_true(own_failures > 30);
}

/* False once the work is over before the failure is due. */
static bool project_with_failure(bool into_actor, long allocation)
{
    struct rig rig;
    rig_init(&rig, (uint64_t)allocation);
    view_init(&rig);
    static const char *const kinds[] = {"sensor", NULL};
    view.filter.kinds = kinds;
    if (into_actor)
        view_into_one();
    view_open_bare();
    put("sensor/1", "n", 1, "red");
    put("sensor/1", "pair", 2, NULL);

    atomic_store(&rig.memory.countdown, allocation);
    relive_error error;
    while (relive_start_projection(rig.system, &view.projection, &error) != RELIVE_OK) {
        assert_int_equal(atomic_load(&rig.memory.countdown) > 0, false);
        rl_manual_host_advance(&rig.manual, 100);
    }
    view_await();
    relive_metrics *metrics;
    relive_metrics_read(rig.system, &metrics, NULL);
    relive_metrics_free(metrics);
    bool has_failed = atomic_exchange(&rig.memory.countdown, 0) <= 0;
    assert_string_equal(into_actor ? sunk("sink/all") : view.seen, "1 2 3 ");
    rig_free(&rig);
    return has_failed;
}

static void no_failed_allocation_loses_or_repeats_an_event(void **state)
{
    (void)state;
    for (int into_actor = 0; into_actor < 2; into_actor++) {
        long allocation = 1;
        while (project_with_failure(into_actor, allocation))
            allocation++;
        assert_true(allocation > 15);
    }
}

static void open_crowded(struct rig *rig, struct scratch *scratch)
{
    static const char *const sensors[] = {"sensor", NULL};
    relive_error error;
    view.filter.kinds = sensors;
    crowded_open(rig, view.kinds, scratch);
    put_run("sensor/1", 1, 20);
    crowded_fill(rig);
    assert_ok(relive_start_projection(rig->system, &view.projection, &error));
    rl_manual_host_advance(&rig->manual, 10000);
}

static void a_full_store_gets_no_messages_into_its_reserve(void **state)
{
    struct scratch scratch;
    view_into_one();
    open_crowded(*state, &scratch);
    assert_int_equal(pending(), 0);
    assert_int_equal(view_stored().state, RELIVE_PROJECTION_RETRYING);
    assert_contains(view_stored().last_error, "max_bytes");
    crowded_empty(*state);
    view_await();
    assert_string_equal(sunk("sink/all"), run_of(1, 20));
    rig_close(*state);
    scratch_remove(&scratch);
}

static void a_full_store_still_saves_a_callbacks_offset_so_that_trims_go_on(void **state)
{
    struct scratch scratch;
    open_crowded(*state, &scratch);
    assert_string_equal(view.seen, run_of(1, 20));
    assert_int_equal(view_stored().lag, 0);
    rig_close(*state);
    scratch_remove(&scratch);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        VIEW_TEST(an_actor_gets_each_event_once_but_not_its_own),
        VIEW_TEST(a_route_picks_the_actor_or_skips_the_event),
        VIEW_TEST(it_does_not_run_far_ahead_even_when_it_starts_again),
        VIEW_TEST(one_stopped_receiver_does_not_hold_the_others_up),
        VIEW_TEST(an_event_that_is_poison_is_parked_and_the_rest_go_on),
        VIEW_TEST(a_full_store_gets_no_messages_into_its_reserve),
        VIEW_TEST(a_full_store_still_saves_a_callbacks_offset_so_that_trims_go_on),
        VIEW_TEST(a_rebuild_reaches_the_actor_as_a_new_generation),
        cmocka_unit_test(failed_commits_neither_lose_nor_repeat_an_event),
        cmocka_unit_test(no_failed_allocation_loses_or_repeats_an_event),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
