/* What every back end does with snapshots. One actor has them at 11 to 15, stamped t1 to t5. */
#include "tests/snapshot/fixture.h"

#include <inttypes.h>
#include <stdio.h>

#define STAMP(n) ((int64_t)(n)*1000)
#define BOUNDS(from, to, until) (&(relive_snapshot_bounds){from, to, until})
#define UP_TO(seq) BOUNDS(0, seq, INT64_MAX)

static const char actor[] = "item/1";

static uint64_t append(struct fixture *fixture, const char *name, size_t count)
{
    relive_raw event = relive_json("tick", "{}");
    return append_copies(fixture->journal, name, &event.base, count);
}

static void save(struct fixture *fixture, const char *name, uint64_t seq, struct slice bytes,
                 uint32_t keep)
{
    relive_raw state = relive_bytes("state", bytes.data, bytes.size);
    relive_snapshot_options options = {RELIVE_SNAPSHOT_OPTIONS_INIT, .state_version = 3,
                                       .has_time = true, .time = STAMP(seq - 10), .keep = keep};
    relive_error error;
    assert_ok(relive_snapshot_save(fixture->journal, name, seq, &state.base, &options, &error));
}

static struct fixture *with_five_snapshots(void **state)
{
    struct fixture *fixture = *state;
    append(fixture, actor, 20);
    for (uint64_t seq = 11; seq <= 15; seq++) {
        char text[32];
        snprintf(text, sizeof text, "state %" PRIu64, seq);
        save(fixture, actor, seq, rl_slice_of(text), 0);
    }
    fixture_age(fixture);
    return fixture;
}

static relive_snapshot *load(struct fixture *fixture, const char *name,
                             const relive_snapshot_bounds *bounds)
{
    relive_snapshot *snapshot;
    relive_error error;
    assert_ok(relive_snapshot_load(fixture->journal, name, bounds, &snapshot, &error));
    return snapshot;
}

/* The number of what loads, or 0, once all else about it is seen to be right. */
static uint64_t loaded_seq(struct fixture *fixture, const relive_snapshot_bounds *bounds)
{
    relive_snapshot *snapshot = load(fixture, actor, bounds);
    if (!snapshot)
        return 0;
    uint64_t seq = snapshot->seq;
    char text[32];
    snprintf(text, sizeof text, "state %" PRIu64, seq);
    assert_string_equal(snapshot->actor, actor);
    assert_string_equal(relive_message_text(snapshot->state), text);
    assert_string_equal(relive_message_type(snapshot->state), "state");
    assert_int_equal(snapshot->time, STAMP(seq - 10));
    assert_int_equal(snapshot->state_version, 3);
    relive_snapshot_free(snapshot);
    return seq;
}

static void delete_within(struct fixture *fixture, const relive_snapshot_bounds *bounds)
{
    relive_error error;
    assert_ok(relive_snapshot_delete(fixture->journal, actor, bounds, &error));
    fixture_age(fixture);
}

static void loading_outside_the_bounds_gives_none(void **state)
{
    struct fixture *fixture = with_five_snapshots(state);
    assert_null(load(fixture, "item/unknown", NULL));
    assert_int_equal(loaded_seq(fixture, UP_TO(7)), 0);
    assert_int_equal(loaded_seq(fixture, BOUNDS(0, UINT64_MAX, STAMP(1) - 1)), 0);
    assert_int_equal(loaded_seq(fixture, BOUNDS(16, UINT64_MAX, INT64_MAX)), 0);
}

static void loading_gives_the_newest_within_the_bounds(void **state)
{
    struct fixture *fixture = with_five_snapshots(state);
    assert_int_equal(loaded_seq(fixture, NULL), 15);
    assert_int_equal(loaded_seq(fixture, UP_TO(13)), 13);
    assert_int_equal(loaded_seq(fixture, BOUNDS(0, UINT64_MAX, STAMP(3))), 13);
}

static void deleting_one_uncovers_the_one_before(void **state)
{
    struct fixture *fixture = with_five_snapshots(state);
    delete_within(fixture, BOUNDS(13, 13, INT64_MAX));
    assert_int_equal(loaded_seq(fixture, UP_TO(13)), 12);
}

static void deleting_takes_all_within_the_bounds(void **state)
{
    struct fixture *fixture = with_five_snapshots(state);
    delete_within(fixture, BOUNDS(0, 13, STAMP(3)));
    assert_int_equal(loaded_seq(fixture, UP_TO(13)), 0);
    assert_int_equal(loaded_seq(fixture, UP_TO(14)), 14);
}

static void deleting_needs_both_bounds_to_match(void **state)
{
    struct fixture *fixture = with_five_snapshots(state);
    delete_within(fixture, BOUNDS(0, 14, STAMP(4) - 1));
    assert_string_equal(snapshot_numbers(fixture->journal, actor), "14 15");
}

static void saving_again_replaces_the_content_whatever_its_size(void **state)
{
    struct fixture *fixture = with_five_snapshots(state);
    static const size_t sizes[] = {10000, 0, (size_t)50 << 20, 3};
    uint64_t *data = malloc(sizes[2]), seed = 1;
    assert_non_null(data);
    for (size_t i = 0; i < sizes[2] / sizeof *data; i++)
        data[i] = random_below(&seed, UINT64_MAX); /* which hardly compresses */
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        save(fixture, actor, 15, rl_slice(data, sizes[i]), 0);
        fixture_age(fixture);
        relive_snapshot *snapshot = load(fixture, actor, NULL);
        assert_non_null(snapshot);
        struct slice loaded;
        loaded.data = relive_message_data(snapshot->state, &loaded.size);
        assert_true(rl_slice_equal(loaded, rl_slice(data, sizes[i])));
        relive_snapshot_free(snapshot);
    }
    free(data);
    assert_string_equal(snapshot_numbers(fixture->journal, actor), "11 12 13 14 15");
}

static void pruning_keeps_the_newest_of_that_actor_alone(void **state)
{
    struct fixture *fixture = with_five_snapshots(state);
    append(fixture, "item/0", 20);
    save(fixture, "item/0", 19, rl_slice_of("other"), 1);
    save(fixture, actor, 17, rl_slice_of("new"), 3);
    save(fixture, actor, 12, rl_slice_of("too old"), 3);
    fixture_age(fixture);
    assert_string_equal(snapshot_numbers(fixture->journal, NULL), "19 14 15 17");
    relive_journal_info info = {RELIVE_JOURNAL_INFO_INIT};
    relive_error error;
    assert_ok(relive_journal_describe(fixture->journal, &info, &error));
    assert_int_equal(info.snapshots, 4);
}

static uint64_t position_of_new_snapshot(struct fixture *fixture, uint64_t seq)
{
    save(fixture, actor, seq, rl_slice_of("state"), 0);
    relive_snapshot *snapshot = load(fixture, actor, UP_TO(seq));
    assert_non_null(snapshot);
    uint64_t position = snapshot->position;
    relive_snapshot_free(snapshot);
    return position;
}

static void the_position_lies_before_every_later_event(void **state)
{
    struct fixture *fixture = *state;
    relive_error error;
    uint64_t twelfth = append(fixture, actor, 12);
    append(fixture, "item/0", 5);
    uint64_t fourteenth = append(fixture, actor, 2);
    assert_ok(relive_journal_delete(fixture->journal, actor, 12, &error));
    fixture_age(fixture);
    assert_int_equal(position_of_new_snapshot(fixture, 13), fourteenth - 1);
    assert_int_equal(position_of_new_snapshot(fixture, 13), fourteenth - 1);
    assert_in_range(position_of_new_snapshot(fixture, 12), twelfth, fourteenth - 2);
    assert_ok(relive_journal_delete(fixture->journal, actor, 14, &error));
    uint64_t position = position_of_new_snapshot(fixture, 14);
    assert_in_range(position, fourteenth, append(fixture, actor, 1) - 1);
}

static void a_damaged_snapshot_is_named_and_hides_no_older_one(void **state)
{
    struct fixture *fixture = with_five_snapshots(state);
    corrupt_snapshot(fixture->journal, actor, 15);
    relive_snapshot *snapshot;
    relive_error error;
    assert_status(relive_snapshot_load(fixture->journal, actor, NULL, &snapshot, &error),
                  RELIVE_DAMAGED, &error);
    assert_contains(error.message, "'item/1': the snapshot at 15 is damaged");
    assert_int_equal(loaded_seq(fixture, UP_TO(14)), 14);
}

static void bad_saves_are_refused_and_store_nothing(void **state)
{
    struct fixture *fixture = *state;
    relive_journal *journal = fixture->journal;
    append(fixture, actor, 5);
    relive_raw good = relive_json("state", "{}"), bad = relive_json("state", "{");
    relive_error error;
    assert_status(relive_snapshot_save(journal, actor, 6, &good.base, NULL, &error),
                  RELIVE_NOT_FOUND, &error);
    assert_contains(error.message, "the highest is 5");
    assert_status(relive_snapshot_save(journal, actor, 0, &good.base, NULL, NULL), RELIVE_INVALID,
                  NULL);
    assert_status(relive_snapshot_save(journal, actor, 5, &bad.base, NULL, NULL), RELIVE_INVALID,
                  NULL);
    assert_status(relive_snapshot_save(journal, actor, 5, NULL, NULL, NULL), RELIVE_INVALID, NULL);
    assert_status(relive_snapshot_save(journal, "", 5, &good.base, NULL, NULL), RELIVE_INVALID,
                  NULL);
    assert_status(relive_snapshot_save(NULL, actor, 5, &good.base, NULL, NULL), RELIVE_MISUSE,
                  NULL);
    assert_ok(relive_journal_close(journal, &error));
    journal = fixture->journal = test_store_open(&fixture->store, RELIVE_READ);
    assert_status(relive_snapshot_save(journal, actor, 5, &good.base, NULL, NULL), RELIVE_MISUSE,
                  NULL);
    assert_status(relive_snapshot_delete(journal, actor, NULL, NULL), RELIVE_MISUSE, NULL);
    assert_string_equal(snapshot_numbers(journal, NULL), "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(loading_outside_the_bounds_gives_none),
        cmocka_unit_test(loading_gives_the_newest_within_the_bounds),
        cmocka_unit_test(deleting_one_uncovers_the_one_before),
        cmocka_unit_test(deleting_takes_all_within_the_bounds),
        cmocka_unit_test(deleting_needs_both_bounds_to_match),
        cmocka_unit_test(saving_again_replaces_the_content_whatever_its_size),
        cmocka_unit_test(pruning_keeps_the_newest_of_that_actor_alone),
        cmocka_unit_test(the_position_lies_before_every_later_event),
        cmocka_unit_test(a_damaged_snapshot_is_named_and_hides_no_older_one),
        cmocka_unit_test(bad_saves_are_refused_and_store_nothing),
    };
    return run_on_backends(tests, COUNT_OF(tests), 0, BACKEND_COUNT - 1);
}
