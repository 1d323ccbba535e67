/* Projections into a callback: what it gets, in which batches, and what happens when it fails. */
#include "tests/runtime/projections/view.h"

#include "runtime/system.h"

#include <inttypes.h>
#include <stdio.h>

static void it_goes_from_history_into_live_and_on_after_reopening(void **state)
{
    (void)state;
    view_open_bare();
    put_run("sensor/1", 1, 25);
    view.projection.batch_size = 10;
    view_open();
    put_run("sensor/2", 26, 40);
    view_expect(run_of(1, 40));
    assert_int_equal(view.largest_batch, 10);

    /* Nothing awaits this one, so it is the shutdown that saves the offset. */
    put("sensor/1", "n", 41, NULL);
    rig_settle(view.rig);
    view_open_bare();
    put("sensor/1", "n", 42, NULL);
    view_open();
    view_expect("41 42 ");
}

static void an_event_comes_with_all_that_is_stored_about_it(void **state)
{
    (void)state;
    view_open();
    put("sensor/7", "n", 1, NULL);
    char expected[200];
    snprintf(expected, sizeof expected, "view sensor/7#2@%" PRIu64 " n t=55 red +red red=yes",
             put("sensor/7", "n", 55, "red"));
    view_await();
    assert_string_equal(view.facts, expected);
}

static void it_starts_at_a_position_or_now_but_only_the_first_time(void **state)
{
    (void)state;
    relive_error error;
    view_open_bare();
    view.projection.start_after = put_run("sensor/1", 1, 3);
    put_run("sensor/1", 4, 5);
    view_open();
    view_expect("4 5 ");

    view_open_bare();
    assert_ok(relive_forget_projection(view_journal(), "view", &error));
    put("sensor/1", "n", 6, NULL);
    view.projection.start_after = 1000;
    assert_status(relive_start_projection(view.rig->system, &view.projection, &error),
                  RELIVE_INVALID, &error);
    assert_contains(error.message, "projection 'view': it cannot start after position 1000");
    view.projection.start_after = RELIVE_NEWEST;
    view_open();
    view_open_bare();
    put("sensor/1", "n", 7, NULL);
    view_open();
    view_expect("7 ");
}

static void it_filters_by_kind_tag_and_upcast_type(void **state)
{
    (void)state;
    static const char *const kinds[] = {"sensor", NULL}, *const tags[] = {"red", NULL},
                             *const types[] = {"n", NULL};
    view.filter = (relive_filter){RELIVE_FILTER_INIT, .kinds = kinds, .tags = tags, .types = types};
    view_open();
    put("sensor/1", "n", 1, "red");
    put("sensors/1", "n", 2, "red");
    put("sensor/1", "n", 3, "blue");
    put("sensor/1", "other", 4, "red");
    put("sensor/1", "old", 5, "red");
    view_expect("1 5 ");
}

static void what_one_event_becomes_stays_in_one_batch(void **state)
{
    (void)state;
    view.projection.batch_size = 1;
    view_open();
    put("sensor/1", "pair", 10, NULL);
    put("sensors/1", "pair", 20, NULL);
    view_expect("10 11 20 ");
    assert_int_equal(view.batches, 2);
}

static void its_own_commits_do_not_keep_it_busy(void **state)
{
    struct rig *rig = *state;
    static const char *const kinds[] = {"sink", NULL};
    const relive_filter filter = {RELIVE_FILTER_INIT, .kinds = kinds};
    relive_projection other = view.projection;
    other.name = "other";
    other.filter = &filter;
    view.list[1] = &other;
    view_open();
    put_run("sensor/1", 1, 20);
    uint64_t commits = rl_memory_store_commits(rig->store);
    rl_manual_host_advance(&rig->manual, 3600000);
    assert_in_range(rl_memory_store_commits(rig->store) - commits, 1, 2);
    assert_int_equal(view_stored().lag, 0);
    assert_int_equal(view_live().lag, 0);
    commits = rl_memory_store_commits(rig->store);
    view_await();
    view_open();
    view_await();
    assert_int_equal(rl_memory_store_commits(rig->store), commits);
}

static void its_offset_moves_past_what_the_filter_skips(void **state)
{
    struct rig *rig = *state;
    static const char *const tags[] = {"red", NULL};
    static relive_new_event events[40000];
    relive_error error;
    const relive_raw payload = relive_json("n", "0");
    for (size_t i = 0; i < sizeof events / sizeof *events; i++)
        events[i] = (relive_new_event){RELIVE_NEW_EVENT_INIT, .payload = &payload.base};
    relive_append turn = {RELIVE_APPEND_INIT, .actor = "sensor/1", .events = events,
                          .event_count = sizeof events / sizeof *events};
    view.filter.tags = tags;
    view_open();
    assert_ok(relive_journal_append(view_journal(), &turn, 1, &error));
    rl_manual_host_advance(&rig->manual, 200);
    assert_int_equal(view_stored().position, turn.position);
    assert_int_equal(view.calls, 0);
}

static void a_failing_callback_is_retried_with_backoff(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    view.projection.backoff_max_ms = 400;
    view.handle_failures = 5;
    view_open();
    put("sensor/1", "n", 1, NULL);
    rig_settle(rig);
    static const int64_t pauses_ms[] = {100, 200, 400, 400};
    for (long i = 0; i < 4; i++) {
        rl_manual_host_advance(&rig->manual, pauses_ms[i] - 1);
        put("sensor/1", "n", i + 2, NULL);
        assert_int_equal(view.calls, i + 1);
        rl_manual_host_advance(&rig->manual, 1);
        assert_int_equal(view.calls, i + 2);
    }
    assert_int_equal(view_stored().state, RELIVE_PROJECTION_RETRYING);
    assert_int_equal(view_stored().position, 0);
    assert_true(view_stored().lag >= 5 && view_live().lag >= 5);
    assert_status(relive_await_projection(rig->system, "view", RELIVE_NEWEST, 10, &error),
                  RELIVE_TIMEOUT, &error);
    assert_contains(error.message, "`handle` returned 'io': the table is locked");

    view_expect("1 2 3 4 5 ");
    assert_int_equal(view_stored().state, RELIVE_PROJECTION_OK);
    assert_contains(view_stored().last_error, "the table is locked");
    assert_int_equal(view_live().failures, 5);
    assert_int_equal(view_live().events, 5);
    assert_string_equal(rig->log, "projection 'view' will try again: `handle` returned 'io': the "
                                  "table is locked\nprojection 'view' goes on\n");
}

static void a_failed_save_repeats_no_event(void **state)
{
    struct rig *rig = *state;
    view_open();
    for (enum commit_fault fault = COMMIT_REFUSED; fault <= COMMIT_UNKNOWN_KEPT; fault++) {
        uint64_t position = put_run("sensor/1", 1, 2);
        rl_memory_store_fail_commit(rig->store, fault, 3);
        view_expect("1 2 ");
        assert_int_equal(view_stored().position, position);
        assert_contains(view_stored().last_error, "its offset was not saved");
    }
}

static void damage_stalls_it_until_that_is_mended_or_passed(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    view_open_bare();
    uint64_t before = put_run("sensor/1", 1, 2), damaged = put("sensor/1", "n", 3, NULL);
    put("sensor/1", "n", 4, NULL);
    rl_memory_store_damage_record(rig->store, damaged);
    view_open();
    assert_status(relive_await_projection(rig->system, "view", RELIVE_NEWEST, 1000, &error),
                  RELIVE_DAMAGED, &error);
    assert_contains(error.message, "projection 'view' is stalled");
    assert_ok(relive_await_projection(rig->system, "view", before, 0, &error));
    rl_manual_host_advance(&rig->manual, 600000);
    assert_string_equal(view.seen, "1 2 ");
    assert_int_equal(view_stored().state, RELIVE_PROJECTION_STALLED);
    assert_int_equal(view_stored().position, before);

    rl_memory_store_damage_record(rig->store, 0);
    rl_manual_host_advance(&rig->manual, 30000);
    view_expect("1 2 3 4 ");

    rl_memory_store_damage_record(rig->store, damaged);
    view.projection.clear = NULL;
    view_open();
    assert_ok(relive_reset_projection(view_journal(), "view", damaged, &error));
    view_expect("4 ");
}

static void a_failing_upcaster_stalls_it_before_that_event(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    view_open_bare();
    put("sensor/1", "n", 1, NULL);
    put("sensor/1", "bad", 2, NULL);
    put("sensor/1", "n", 9, NULL);
    view_open();
    assert_status(relive_await_projection(rig->system, "view", RELIVE_NEWEST, 1000, &error),
                  RELIVE_INCOMPATIBLE, &error);
    assert_contains(error.message, "it has no unit");
    assert_contains(error.message, "'sensor/1': event 2");
    assert_string_equal(view.seen, "1 ");
}

static void the_metrics_name_its_state_and_lag(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    view.projection.name = "a \"view\"";
    view_open();
    put_run("sensor/1", 1, 3);
    rig_settle(rig);
    rig->manual.paused = RIG_PROJECTIONS;
    put_run("sensor/1", 4, 5);
    relive_metrics *metrics;
    const char *text;
    assert_ok(relive_metrics_read(rig->system, &metrics, &error));
    assert_ok(relive_metrics_text(metrics, &text, NULL, &error));
    assert_contains(text, "\nrelive_projection_lag{projection=\"a \\\"view\\\"\"} 2\n");
    assert_contains(text, "\nrelive_projection_events_total{projection=\"a \\\"view\\\"\"} 3\n");
    assert_contains(text,
                    "\nrelive_projection_state{projection=\"a \\\"view\\\"\",state=\"ok\"} 1\n");
    assert_contains(text, "state=\"stalled\"} 0\n");
    relive_metrics_free(metrics);
}

static void expect_refusal(relive_projection projection, relive_status status, const char *text)
{
    relive_error error;
    assert_status(relive_start_projection(view.rig->system, &projection, &error), status, &error);
    assert_contains(error.message, text);
}

static void bad_declarations_and_calls_are_refused(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    relive_system *system;
    rig->options.projections = view.list;
    assert_status(rl_system_open_on(&rig->manual.host, NULL, &rig->options, &system, &error),
                  RELIVE_INVALID, &error);
    assert_contains(error.message, "`projections` need a `store`");

    view_open();
    expect_refusal(view.projection, RELIVE_EXISTS, "'view' already");
    expect_refusal((relive_projection){0}, RELIVE_INVALID, "relive_projection");
    expect_refusal((relive_projection){RELIVE_PROJECTION_INIT}, RELIVE_INVALID, "name");
    expect_refusal((relive_projection){RELIVE_PROJECTION_INIT, .name = "p"}, RELIVE_INVALID,
                   "just one of");
    relive_projection bad = {RELIVE_PROJECTION_INIT, .name = "p", .into = "nobody/1"};
    expect_refusal(bad, RELIVE_INVALID, "nobody");
    bad.into = "sink/1";
    bad.batch_size = RELIVE_MAX_PROJECTED + 1;
    expect_refusal(bad, RELIVE_INVALID, "at most 65536");
    bad = (relive_projection){RELIVE_PROJECTION_INIT, .name = "p", .into = "sink/1",
                              .backoff_min_ms = 2, .backoff_max_ms = 1};
    expect_refusal(bad, RELIVE_INVALID, "backoff_min_ms");

    assert_status(relive_await_projection(rig->system, "p", 0, 0, &error), RELIVE_NOT_FOUND,
                  &error);
    assert_status(relive_stop_projection(rig->system, "p", &error), RELIVE_NOT_FOUND, &error);
    assert_status(relive_stop_projection(rig->system, NULL, &error), RELIVE_INVALID, &error);
    assert_status(relive_stop_projection(NULL, "p", &error), RELIVE_MISUSE, &error);
    assert_status(relive_reset_projection(view_journal(), "p", 0, &error), RELIVE_NOT_FOUND,
                  &error);
    assert_status(relive_reset_projection(NULL, "p", 0, &error), RELIVE_MISUSE, &error);
    assert_status(relive_forget_projection(view_journal(), "p", &error), RELIVE_NOT_FOUND, &error);
    assert_status(relive_list_projections(view_journal(), NULL, NULL, &error), RELIVE_MISUSE,
                  &error);
    assert_null(relive_turn_projected(NULL));
    assert_ok(relive_shutdown(rig->system, 1000, &error));
    assert_status(relive_await_projection(rig->system, "view", 0, 0, &error), RELIVE_CLOSED,
                  &error);
}

static void expect_failed_open(struct rig *rig, relive_status status)
{
    relive_error error;
    relive_system *system;
    struct backend *backend;
    assert_ok(rl_memory_open(rig->store, RELIVE_CREATE, &backend, &error));
    assert_status(rl_system_open_on(&rig->manual.host, backend, &rig->options, &system, &error),
                  status, &error);
    assert_contains(error.message, "projection 'view'");
}

static void opening_fails_unless_every_offset_is_stored(void **state)
{
    struct rig *rig = *state;
    view_open_bare();
    put("sensor/1", "n", 1, NULL);
    rig_close(rig);
    rig->options.projections = view.list;
    view.list[1] = &view.projection;
    expect_failed_open(rig, RELIVE_EXISTS);
    view.list[1] = NULL;
    rl_memory_store_fail_commit(rig->store, COMMIT_REFUSED, 0);
    expect_failed_open(rig, RELIVE_NOT_STORED);
    assert_int_equal(view.calls, 0);
    view_open();
    view_expect("1 ");
}

static relive_status wait_for_itself(void *context, const relive_event_batch *batch,
                                     relive_error *error)
{
    (void)context;
    assert_status(relive_stop_projection(view.rig->system, batch->projection, error), RELIVE_MISUSE,
                  error);
    assert_status(relive_reset_projection(view_journal(), batch->projection, 0, error),
                  RELIVE_MISUSE, error);
    view.calls++;
    return RELIVE_OK;
}

static void a_callback_cannot_wait_for_itself(void **state)
{
    (void)state;
    view.projection.handle = wait_for_itself;
    view_open();
    put("sensor/1", "n", 1, NULL);
    view_await();
    assert_int_equal(view.calls, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        VIEW_TEST(it_goes_from_history_into_live_and_on_after_reopening),
        VIEW_TEST(an_event_comes_with_all_that_is_stored_about_it),
        VIEW_TEST(it_starts_at_a_position_or_now_but_only_the_first_time),
        VIEW_TEST(it_filters_by_kind_tag_and_upcast_type),
        VIEW_TEST(what_one_event_becomes_stays_in_one_batch),
        VIEW_TEST(its_own_commits_do_not_keep_it_busy),
        VIEW_TEST(its_offset_moves_past_what_the_filter_skips),
        VIEW_TEST(a_failing_callback_is_retried_with_backoff),
        VIEW_TEST(a_failed_save_repeats_no_event),
        VIEW_TEST(damage_stalls_it_until_that_is_mended_or_passed),
        VIEW_TEST(a_failing_upcaster_stalls_it_before_that_event),
        VIEW_TEST(the_metrics_name_its_state_and_lag),
        VIEW_TEST(bad_declarations_and_calls_are_refused),
        VIEW_TEST(opening_fails_unless_every_offset_is_stored),
        VIEW_TEST(a_callback_cannot_wait_for_itself),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
