/* The recovery table row by row, past states, and replay while the owner goes on. */
#include "recovery/check.h"
#include "recovery/replay.h"
#include "snapshot/stored.h"
#include "tests/recovery/ledger.h"

#define OPTIONS(...) (&(relive_replay_options){RELIVE_REPLAY_OPTIONS_INIT, __VA_ARGS__})
#define AT_SEQ(number) OPTIONS(.has_seq = true, .seq = (number))
#define AT_TIME(moment) OPTIONS(.has_time = true, .time = (moment))

static struct outcome replay(struct fixture *fixture, const relive_replay_options *options)
{
    return replay_of(fixture->journal, &ledger_kind, ACTOR, options);
}

/* Events 1 to 25, of 2 each, and snapshots at 10 and 20. */
static struct fixture *with_two_snapshots(void **state)
{
    struct fixture *fixture = *state;
    for (int i = 0; i < 2; i++) {
        add(fixture->journal, ACTOR, 10, 2);
        add(fixture->journal, OTHER, 1, 7);
        take_snapshot(fixture->journal, &ledger_kind, ACTOR);
    }
    add(fixture->journal, ACTOR, 5, 2);
    fixture_age(fixture);
    return fixture;
}

static void a_good_snapshot_gives_snapshot_plus_tail(void **state)
{
    struct fixture *fixture = with_two_snapshots(state);
    assert_recovered(replay(fixture, NULL), 50, 25, 20);
    assert_recovered(replay(fixture, OPTIONS(.no_snapshot = true)), 50, 25, 0);
    delete_to(fixture->journal, ACTOR, 20);
    fixture_age(fixture);
    assert_recovered(replay(fixture, NULL), 50, 25, 20);
    assert_refused(replay(fixture, OPTIONS(.no_snapshot = true)), RELIVE_HISTORY_GONE,
                   "events 1 to 20 are deleted");
    assert_int_equal(fixture->warnings, 0);
}

static void a_damaged_snapshot_gives_way_to_an_older_one_with_one_warning(void **state)
{
    struct fixture *fixture = with_two_snapshots(state);
    corrupt_snapshot(fixture->journal, ACTOR, 20);
    delete_to(fixture->journal, ACTOR, 10);
    assert_recovered(replay(fixture, NULL), 50, 25, 10);
    assert_int_equal(fixture->warnings, 1);
    assert_contains(fixture->warning, "'ledger/1'");
    assert_contains(fixture->warning, "the snapshot at 20 is damaged");
}

static void two_damaged_snapshots_give_a_full_replay_with_one_warning(void **state)
{
    struct fixture *fixture = with_two_snapshots(state);
    corrupt_snapshot(fixture->journal, ACTOR, 10);
    corrupt_snapshot(fixture->journal, ACTOR, 20);
    assert_recovered(replay(fixture, NULL), 50, 25, 0);
    assert_int_equal(fixture->warnings, 1);
    assert_contains(fixture->warning, "2 snapshots");
}

static void a_damaged_snapshot_over_deleted_events_stops_that_actor_alone(void **state)
{
    struct fixture *fixture = with_two_snapshots(state);
    delete_to(fixture->journal, ACTOR, 11);
    corrupt_snapshot(fixture->journal, ACTOR, 20);
    assert_refused(replay(fixture, NULL), RELIVE_DAMAGED,
                   "'ledger/1': events 1 to 11 are deleted, and the snapshot at 20 is damaged");
    assert_status(rl_check_recovery(fixture->journal, ACTOR, NULL), RELIVE_DAMAGED, NULL);
    assert_status(rl_check_recovery(fixture->journal, OTHER, NULL), RELIVE_OK, NULL);
    assert_recovered(replay_of(fixture->journal, &ledger_kind, OTHER, NULL), 14, 2, 0);
    assert_int_equal(fixture->warnings, 0);
}

static void deleted_events_that_no_snapshot_covers_are_a_refusal(void **state)
{
    struct fixture *fixture = with_two_snapshots(state);
    delete_to(fixture->journal, ACTOR, 21);
    fixture_age(fixture);
    assert_refused(replay(fixture, NULL), RELIVE_HISTORY_GONE, "events 1 to 21 are deleted");
    assert_status(rl_check_recovery(fixture->journal, ACTOR, NULL), RELIVE_HISTORY_GONE, NULL);
}

static void a_snapshot_ahead_of_the_history_is_not_trusted(void **state)
{
    struct fixture *fixture = with_two_snapshots(state);
    put_snapshot(fixture->journal, &(struct snapshot_entry){.name = rl_slice_of(ACTOR), .seq = 26},
                 rl_slice_of("of a history that was lost"));
    assert_recovered(replay(fixture, NULL), 50, 25, 20);
    assert_contains(fixture->warning, "the snapshot at 26 is ahead of the last event, 25");
}

static void a_snapshot_inside_a_turn_is_followed_by_the_rest_of_it(void **state)
{
    struct fixture *fixture = *state;
    add(fixture->journal, ACTOR, 3000, 1);
    Ledger__Ledger ledger = LEDGER__LEDGER__INIT;
    ledger.total = 1234;
    ledger.count = 1234;
    relive_error error;
    assert_ok(relive_snapshot_save(fixture->journal, ACTOR, 1234, &ledger.base, NULL, &error));
    fixture_age(fixture);
    assert_recovered(replay(fixture, NULL), 3000, 3000, 1234);
    const ProtobufCMessageDescriptor *schema;
    assert_ok(
        relive_journal_schema(fixture->journal, "ledger.Ledger", UINT64_MAX, &schema, &error));
    assert_int_equal(schema->n_fields, ledger__ledger__descriptor.n_fields);
}

static void a_past_number_uses_no_snapshot_beyond_it(void **state)
{
    struct fixture *fixture = with_two_snapshots(state);
    assert_recovered(replay(fixture, AT_SEQ(0)), 0, 0, 0);
    assert_recovered(replay(fixture, AT_SEQ(9)), 18, 9, 0);
    assert_recovered(replay(fixture, AT_SEQ(19)), 38, 19, 10);
    assert_recovered(replay(fixture, AT_SEQ(20)), 40, 20, 20);
    assert_refused(replay(fixture, AT_SEQ(26)), RELIVE_NOT_FOUND, "the highest is 25");
    delete_to(fixture->journal, ACTOR, 20);
    assert_refused(replay(fixture, AT_SEQ(19)), RELIVE_HISTORY_GONE, "1 to 20 are deleted");
    assert_recovered(replay(fixture, AT_SEQ(10)), 20, 10, 10);
    assert_recovered(replay(fixture, AT_SEQ(22)), 44, 22, 20);
    assert_int_equal(fixture->warnings, 0);
}

static void a_time_before_the_deleted_point_is_refused(void **state)
{
    struct fixture *fixture = *state;
    int64_t times[4];
    for (int i = 0; i < 4; i++) {
        times[i] = rl_wall_us(&fixture->manual.host);
        add(fixture->journal, ACTOR, 5, 1);
        rl_manual_host_advance(&fixture->manual, 1000);
        if (i == 1)
            take_snapshot(fixture->journal, &ledger_kind, ACTOR);
    }
    assert_recovered(replay(fixture, AT_TIME(times[0] - 1)), 0, 0, 0);
    assert_recovered(replay(fixture, AT_TIME(times[1] - 1)), 5, 5, 0);
    delete_to(fixture->journal, ACTOR, 10);
    fixture_age(fixture);
    assert_refused(replay(fixture, AT_TIME(times[1] - 1)), RELIVE_HISTORY_GONE, "are deleted");
    assert_recovered(replay(fixture, AT_TIME(times[1])), 10, 10, 10);
    assert_recovered(replay(fixture, AT_TIME(times[2])), 15, 15, 10);
    assert_int_equal(fixture->warnings, 0);
}

static void add_at(relive_journal *journal, int64_t time)
{
    Ledger__Added added = LEDGER__ADDED__INIT;
    added.amount = 1;
    relive_new_event event = {RELIVE_NEW_EVENT_INIT, .payload = &added.base, .has_time = true,
                              .time = time};
    relive_append append = {RELIVE_APPEND_INIT, .actor = ACTOR, .expected_seq = RELIVE_ANY_SEQ,
                            .events = &event, .event_count = 1};
    relive_error error;
    assert_ok(relive_journal_append(journal, &append, 1, &error));
}

static void a_snapshot_that_hides_an_event_from_the_future_is_not_used(void **state)
{
    struct fixture *fixture = *state;
    const int64_t future = INT64_MAX / 2;
    add_at(fixture->journal, 100);
    add_at(fixture->journal, future);
    add_at(fixture->journal, 200);
    take_snapshot(fixture->journal, &ledger_kind, ACTOR);
    add_at(fixture->journal, 300);
    Ledger__Ledger ledger = LEDGER__LEDGER__INIT;
    ledger.total = 4;
    ledger.count = 4;
    relive_error error;
    assert_ok(relive_snapshot_save(fixture->journal, ACTOR, 4, &ledger.base, NULL, &error));
    assert_recovered(replay(fixture, AT_TIME(future - 1)), 1, 1, 0);
    assert_recovered(replay(fixture, AT_TIME(future)), 4, 4, 4);
    delete_to(fixture->journal, ACTOR, 4);
    assert_refused(replay(fixture, AT_TIME(future - 1)), RELIVE_HISTORY_GONE, "are deleted");
}

/* What an owner in another process may do between two reads. */
static void move_on(struct fixture *fixture)
{
    fixture->table = *fixture->real;
    for (int i = 0; i < 2; i++) {
        add(fixture->journal, ACTOR, 10, 2);
        take_snapshot(fixture->journal, &ledger_kind, ACTOR);
    }
    delete_to(fixture->journal, ACTOR, 45);
}

static relive_status list_late(struct backend *backend, struct slice name,
                               struct snapshot_list *list, relive_error *error)
{
    move_on(fixture_of(backend));
    return backend->table->list_snapshots(backend, name, list, error);
}

static relive_status read_late(struct backend *backend, struct slice name, uint64_t seq,
                               struct snapshot_entry *entry, struct buffer *content,
                               relive_error *error)
{
    move_on(fixture_of(backend));
    return backend->table->read_snapshot(backend, name, seq, entry, content, error);
}

static void snapshots_that_are_newer_than_the_head_it_read_are_no_damage(void **state)
{
    struct fixture *fixture = with_two_snapshots(state);
    fixture_intercept(fixture);
    fixture->table.list_snapshots = list_late;
    assert_recovered(replay(fixture, NULL), 90, 45, 45);
    assert_int_equal(fixture->warnings, 0);
}

static void a_snapshot_that_is_pruned_after_the_listing_is_no_damage(void **state)
{
    struct fixture *fixture = with_two_snapshots(state);
    fixture_intercept(fixture);
    fixture->table.read_snapshot = read_late;
    assert_recovered(replay(fixture, NULL), 90, 45, 45);
    assert_int_equal(fixture->warnings, 0);
}

static void a_long_replay_takes_steps_and_outlives_a_deletion(void **state)
{
    struct fixture *fixture = *state;
    static const uint8_t bytes[2000];
    relive_raw blob = relive_bytes("blob", bytes, sizeof bytes);
    append_copies(fixture->journal, ACTOR, &blob.base, 5000); /* more than a cursor holds at once */
    struct model model;
    struct replay *steps, *abandoned;
    struct replay_result result;
    relive_error error;
    assert_ok(rl_model_init(&model, &ledger_kind, &fixture->faulty.allocator, &error));
    assert_ok(rl_replay_begin(fixture->journal, &model, rl_slice_of(ACTOR), NULL, &steps, &error));
    assert_ok(
        rl_replay_begin(fixture->journal, &model, rl_slice_of(ACTOR), NULL, &abandoned, &error));
    assert_ok(rl_replay_step(steps, &result, &error));
    assert_ok(rl_replay_step(abandoned, &result, &error));
    rl_replay_free(abandoned);

    take_snapshot(fixture->journal, &ledger_kind, ACTOR);
    delete_to(fixture->journal, ACTOR, 5000);
    assert_ok(relive_journal_compact(fixture->journal, NULL, &error));
    relive_status status = RELIVE_OK;
    while (status == RELIVE_OK)
        status = rl_replay_step(steps, &result, &error);
    assert_status(status, RELIVE_END, &error);
    assert_int_equal(result.snapshot_seq, 5000);
    assert_int_equal(((Ledger__Ledger *)result.state.value)->count, 5000);
    rl_state_free(&model, &result.state);
    rl_replay_free(steps);
}

static void a_new_actor_is_a_fresh_state_with_no_look_for_snapshots(void **state)
{
    struct fixture *fixture = with_two_snapshots(state);
    fixture_intercept(fixture);
    fixture->table.list_snapshots = NULL;
    fixture->table.read_subject = NULL;
    struct model model;
    struct replay_result result;
    relive_error error;
    assert_ok(rl_model_init(&model, &ledger_kind, &fixture->faulty.allocator, &error));
    assert_ok(rl_replay_whole(fixture->journal, &model, rl_slice_of("ledger/new"), NULL, &result,
                              &error));
    assert_int_equal(result.seq, 0);
    assert_int_equal(((Ledger__Ledger *)result.state.value)->count, 0);
    rl_state_free(&model, &result.state);
    assert_refused(replay_of(fixture->journal, &ledger_kind, "ledger/new", NULL), RELIVE_NOT_FOUND,
                   "no actor 'ledger/new'");
    fixture->table = *fixture->real;
}

static void a_list_of_strings_grows_and_shrinks_across_a_load(void **state)
{
    struct fixture *fixture = *state;
    static const char *const notes[] = {"one", "two", "three", "four", "five"};
    for (size_t i = 0; i < COUNT_OF(notes); i++) {
        add_note(fixture->journal, ACTOR, notes[i]);
        if (i == 1)
            take_snapshot(fixture->journal, &ledger_kind, ACTOR);
    }
    relive_replayed *replayed;
    relive_error error;
    assert_ok(relive_replay(fixture->journal, &ledger_kind, ACTOR, NULL, &replayed, &error));
    const Ledger__Ledger *ledger = replayed->state;
    assert_int_equal(replayed->snapshot_seq, 2);
    assert_int_equal(ledger->n_notes, 3);
    for (size_t i = 0; i < 3; i++)
        assert_string_equal(ledger->notes[i], notes[i + 2]);
    relive_replayed_free(replayed);
}

static void running_out_of_memory_anywhere_never_gives_a_wrong_state(void **state)
{
    struct fixture *fixture = with_two_snapshots(state);
    char long_note[400] = {0};
    add_note(fixture->journal, ACTOR, memset(long_note, 'n', sizeof long_note - 1));
    take_snapshot(fixture->journal, &ledger_kind, ACTOR);
    add_note(fixture->journal, ACTOR, long_note);
    add(fixture->journal, ACTOR, 3, 2);
    for (long allocation = 1, left = 0; !left; allocation++) {
        fixture->faulty.countdown = allocation;
        struct outcome outcome = replay(fixture, NULL);
        left = atomic_exchange(&fixture->faulty.countdown, 0);
        if (left || outcome.status != RELIVE_NO_MEMORY)
            assert_recovered(outcome, 56, 30, 26);
    }
    assert_int_equal(fixture->warnings, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_good_snapshot_gives_snapshot_plus_tail),
        cmocka_unit_test(a_damaged_snapshot_gives_way_to_an_older_one_with_one_warning),
        cmocka_unit_test(two_damaged_snapshots_give_a_full_replay_with_one_warning),
        cmocka_unit_test(a_damaged_snapshot_over_deleted_events_stops_that_actor_alone),
        cmocka_unit_test(deleted_events_that_no_snapshot_covers_are_a_refusal),
        cmocka_unit_test(a_snapshot_ahead_of_the_history_is_not_trusted),
        cmocka_unit_test(a_snapshot_inside_a_turn_is_followed_by_the_rest_of_it),
        cmocka_unit_test(a_past_number_uses_no_snapshot_beyond_it),
        cmocka_unit_test(a_time_before_the_deleted_point_is_refused),
        cmocka_unit_test(a_snapshot_that_hides_an_event_from_the_future_is_not_used),
        cmocka_unit_test(snapshots_that_are_newer_than_the_head_it_read_are_no_damage),
        cmocka_unit_test(a_snapshot_that_is_pruned_after_the_listing_is_no_damage),
        cmocka_unit_test(a_long_replay_takes_steps_and_outlives_a_deletion),
        cmocka_unit_test(a_new_actor_is_a_fresh_state_with_no_look_for_snapshots),
        cmocka_unit_test(a_list_of_strings_grows_and_shrinks_across_a_load),
        cmocka_unit_test(running_out_of_memory_anywhere_never_gives_a_wrong_state),
    };
    return run_on_backends(tests, COUNT_OF(tests), 0, BACKEND_COUNT - 1);
}
