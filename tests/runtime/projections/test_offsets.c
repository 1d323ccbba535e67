/* Stored offsets: resets, changed declarations, forgetting, and what they keep from trims. */
#include "tests/runtime/projections/view.h"

#include "recovery/offsets.h"
#include "runtime/projections/stored.h"

#include <inttypes.h>
#include <stdio.h>

static const char *const sensors[] = {"sensor", NULL}, *const sinks[] = {"sink", NULL};

static uint64_t needed(const char *actor)
{
    relive_error error;
    struct offsets offsets;
    assert_ok(rl_offsets_load(view_journal(), &offsets, &error));
    uint64_t position = rl_offsets_needed(&offsets, rl_slice_of(actor)).position;
    rl_offsets_free(&offsets);
    return position;
}

static uint64_t trim(void)
{
    relive_error error;
    const relive_trim_options options = {RELIVE_TRIM_OPTIONS_INIT, .kinds = view.kinds};
    uint64_t deleted;
    assert_ok(relive_trim(view_journal(), &options, &deleted, &error));
    return deleted;
}

static void expect_stall(relive_status status, const char *text)
{
    relive_error error;
    assert_status(relive_await_projection(view.rig->system, "view", RELIVE_NEWEST, 1000, &error),
                  status, &error);
    assert_contains(error.message, text);
    assert_string_equal(view.seen, "");
}

static void a_reset_clears_and_then_goes_on_from_its_position(void **state)
{
    (void)state;
    relive_error error;
    view_open();
    uint64_t second = put_run("sensor/1", 1, 2);
    put("sensor/1", "n", 3, NULL);
    view_expect("1 2 3 ");
    uint64_t generation = view.generation;
    assert_ok(relive_reset_projection(view_journal(), "view", 0, &error));
    view_expect("clear@0 1 2 3 ");
    assert_true(view.generation > generation);
    assert_int_equal(view_stored().generation, view.generation);

    char expected[64];
    snprintf(expected, sizeof expected, "clear@%" PRIu64 " 3 ", second);
    assert_ok(relive_reset_projection(view_journal(), "view", second, &error));
    view_expect(expected);

    assert_status(relive_reset_projection(view_journal(), "view", 1000, &error), RELIVE_INVALID,
                  &error);
    put("sensor/1", "n", 4, NULL);
    view_open();
    view_expect("4 ");
}

static void a_reset_outlives_its_process_until_clear_has_succeeded(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    view_open();
    put_run("sensor/1", 1, 2);
    view_expect("1 2 ");
    view_open_bare();
    assert_ok(relive_reset_projection(view_journal(), "view", 0, &error));
    assert_int_equal(view_stored().state, RELIVE_PROJECTION_CLEARING);

    view.clear_failures = 1000;
    view_open();
    assert_status(relive_await_projection(rig->system, "view", 0, 5000, &error), RELIVE_TIMEOUT,
                  &error);
    assert_contains(error.message, "`clear` returned 'io'");
    view_open_bare();
    view.clear_failures = 0;
    view_open();
    view_expect("clear@0 1 2 ");
    view_open();
    view_expect("");
}

static void a_reset_of_unknown_outcome_happens_wholly_or_not_at_all(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    view_open();
    put("sensor/1", "n", 1, NULL);
    view_expect("1 ");
    for (enum commit_fault fault = COMMIT_UNKNOWN_LOST; fault <= COMMIT_UNKNOWN_KEPT; fault++) {
        rig_settle(rig);
        rl_memory_store_fail_commit(rig->store, fault, 2);
        assert_status(relive_reset_projection(view_journal(), "view", 0, &error), RELIVE_UNKNOWN,
                      &error);
        view_expect(fault == COMMIT_UNKNOWN_KEPT ? "clear@0 1 " : "");
    }
}

static void a_changed_filter_stalls_it_and_holds_every_kind(void **state)
{
    (void)state;
    static const char *const both[] = {"sensor", "other", NULL}, *const turned[] = {"other",
                                                                                    "sensor", NULL};
    relive_error error;
    view.filter.kinds = both;
    view_open();
    put("sink/1", "n", 1, NULL);
    uint64_t position = put("sensor/1", "n", 2, NULL);
    view_expect("2 ");
    view_open_bare();
    put("sensor/1", "n", 3, NULL);

    view.filter.kinds = sinks;
    view_open();
    expect_stall(RELIVE_CONFLICT, "its filter or its receiver is not the one");
    assert_int_equal(needed("sink/1"), position + 1);
    view.filter.kinds = turned;
    view_open();
    view_expect("3 ");
    assert_int_equal(needed("sink/1"), UINT64_MAX);

    view.filter.kinds = sinks;
    view_open();
    assert_ok(relive_reset_projection(view_journal(), "view", 0, &error));
    view_expect("clear@0 1 ");
    assert_int_equal(needed("sensor/1"), UINT64_MAX);
}

static void a_new_version_rebuilds_once(void **state)
{
    (void)state;
    view_open();
    put("sink/1", "n", 1, NULL);
    put("sensor/1", "n", 2, NULL);
    view_expect("1 2 ");
    view.projection.version = 2;
    view.filter.kinds = sensors;
    view_open();
    view_expect("clear@0 2 ");
    view_open();
    view_expect("");
}

static void an_offset_from_a_store_with_another_id_stalls_it(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    view_open();
    view_open_bare();
    put("sensor/1", "n", 1, NULL);
    struct agenda_page page = rl_agenda_page(rig->manual.host.allocator);
    struct offset offset;
    assert_ok(rl_offset_get(view_journal(), "view", &page, &offset, &error));
    offset.bookmark.store_id[3] ^= 1;
    assert_ok(rl_projection_save(view_journal(), &(struct tenure){0}, &offset, &error));
    rl_agenda_page_free(&page);

    for (int i = 0; i < 2; i++) {
        view_open();
        expect_stall(RELIVE_CONFLICT, "from another store");
    }
    assert_ok(relive_reset_projection(view_journal(), "view", 0, &error));
    view_expect("clear@0 1 ");
}

static void a_malformed_offset_stalls_it_and_stops_trims(void **state)
{
    (void)state;
    relive_error error;
    view_open_bare();
    put("sensor/1", "n", 1, NULL);
    const struct offset offset = {.name = "view", .error = "", .kinds = rl_slice("x", 1)};
    assert_ok(rl_projection_save(view_journal(), &(struct tenure){0}, &offset, &error));
    view_open();
    expect_stall(RELIVE_DAMAGED, "its offset cannot be read");
    const relive_trim_options options = {RELIVE_TRIM_OPTIONS_INIT, .kinds = view.kinds};
    assert_status(relive_trim(view_journal(), &options, NULL, &error), RELIVE_DAMAGED, &error);
    assert_ok(relive_reset_projection(view_journal(), "view", 0, &error));
    view_expect("clear@0 1 ");
}

static void it_holds_trims_back_from_its_first_open_until_it_is_forgotten(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    view.filter.kinds = sensors;
    view_open_bare();
    put_run("sensor/1", 1, 3);
    put_run("sink/1", 1, 10);
    view_open();
    rig->manual.paused = RIG_PROJECTIONS;
    assert_int_equal(trim(), 10);
    rig->manual.paused = NULL;
    view_expect("1 2 3 ");

    assert_status(relive_forget_projection(view_journal(), "view", &error), RELIVE_MISUSE, &error);
    assert_ok(relive_stop_projection(rig->system, "view", &error));
    assert_null(view_live().name);
    put_run("sensor/1", 4, 5);
    assert_int_equal(trim(), 3);
    assert_ok(relive_forget_projection(view_journal(), "view", &error));
    assert_null(view_stored().name);
    trim();
    assert_string_equal(sunk("sensor/1"), "");
}

static void one_that_comes_after_a_trim_gets_what_is_retained(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    view_open_bare();
    put_run("sensor/1", 1, 3);
    assert_int_equal(trim(), 3);
    put("sensor/1", "n", 4, NULL);
    assert_ok(relive_start_projection(rig->system, &view.projection, &error));
    view_expect("4 ");
    assert_contains(view.facts, "sensor/1#4");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        VIEW_TEST(a_reset_clears_and_then_goes_on_from_its_position),
        VIEW_TEST(a_reset_outlives_its_process_until_clear_has_succeeded),
        VIEW_TEST(a_reset_of_unknown_outcome_happens_wholly_or_not_at_all),
        VIEW_TEST(a_changed_filter_stalls_it_and_holds_every_kind),
        VIEW_TEST(a_new_version_rebuilds_once),
        VIEW_TEST(an_offset_from_a_store_with_another_id_stalls_it),
        VIEW_TEST(a_malformed_offset_stalls_it_and_stops_trims),
        VIEW_TEST(it_holds_trims_back_from_its_first_open_until_it_is_forgotten),
        VIEW_TEST(one_that_comes_after_a_trim_gets_what_is_retained),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
