/* Finding snapshots that are wrong, and dropping those that replay can do without. */
#include "base/error.h"
#include "base/hash.h"
#include "snapshot/content.h"
#include "tests/recovery/ledger.h"

static relive_kind keeping_all(void)
{
    relive_kind kind = ledger_kind;
    kind.snapshots_kept = 100;
    return kind;
}

/* Ten more events, then a snapshot. Returns the position that it covers. */
static uint64_t go_on(struct fixture *fixture, const relive_kind *kind)
{
    uint64_t position = add(fixture->journal, ACTOR, 10, 1);
    take_snapshot(fixture->journal, kind, ACTOR);
    return position;
}

/* Snapshots at 10, 20 and 30, and two events more. */
static struct fixture *with_three_snapshots(void **state)
{
    struct fixture *fixture = *state;
    relive_kind kind = keeping_all();
    for (int i = 0; i < 3; i++)
        go_on(fixture, &kind);
    add(fixture->journal, ACTOR, 2, 1);
    add(fixture->journal, OTHER, 2, 1);
    return fixture;
}

static void assert_one_problem(struct fixture *fixture, const relive_kind *kind, const char *part)
{
    struct findings findings = verify_with(fixture->journal, kind);
    assert_contains(findings.text, part);
    assert_string_equal(strchr(findings.text, '\n'), "\n");
}

static relive_status apply_doubled(relive_edit *edit, void *state, const relive_message *event)
{
    const Ledger__Added *added = relive_message_as(event, &ledger__added__descriptor);
    ((Ledger__Ledger *)state)->total += added->amount;
    return ledger_kind.apply(edit, state, event);
}

static void a_healthy_store_has_no_problem(void **state)
{
    struct fixture *fixture = with_three_snapshots(state);
    add(fixture->journal, "stranger/1", 2, 1);
    delete_to(fixture->journal, "stranger/1", 1);
    fixture_age(fixture);
    assert_string_equal(verify_with(fixture->journal, &ledger_kind).text, "");
    assert_string_equal(verify_with(fixture->journal, NULL).text, "");
    relive_kind next = ledger_kind;
    next.state_version = 1;
    assert_string_equal(verify_with(fixture->journal, &next).text, "");
}

static void a_snapshot_made_by_a_different_apply_is_caught(void **state)
{
    struct fixture *fixture = with_three_snapshots(state);
    relive_kind wrong = keeping_all();
    wrong.apply = apply_doubled;
    go_on(fixture, &wrong);
    assert_string_equal(verify_with(fixture->journal, NULL).text, "");
    assert_one_problem(fixture, &ledger_kind,
                       "'ledger/1': after event 42, the state from the snapshot at 42 differs from "
                       "the replay of events 1 to 42");
    delete_to(fixture->journal, ACTOR, 15);
    fixture_age(fixture);
    assert_one_problem(fixture, &ledger_kind, "differs from the replay of events 21 to 42");
}

static void a_wrong_snapshot_is_caught_behind_a_right_one(void **state)
{
    struct fixture *fixture = with_three_snapshots(state);
    Ledger__Ledger wrong = LEDGER__LEDGER__INIT;
    relive_error error;
    assert_ok(relive_snapshot_save(fixture->journal, ACTOR, 20, &wrong.base, NULL, &error));
    assert_one_problem(fixture, &ledger_kind, "the snapshot at 20 differs");
}

static void a_snapshot_ahead_of_the_history_shows_that_events_were_lost(void **state)
{
    struct fixture *fixture = with_three_snapshots(state);
    const struct snapshot_entry ahead = {.name = rl_slice_of(OTHER), .seq = 3};
    struct snapshot_encoder encoder = rl_snapshot_encoder(rl_system_allocator());
    struct buffer stored = rl_buffer(rl_system_allocator());
    relive_error error;
    const struct payload payload = {
        .type = rl_slice_of("blob"), .encoding = RELIVE_BYTES, .data = "x", .size = 1};
    uint8_t bytes[32];
    rl_payload_store(&payload, bytes);
    const struct snapshot_content content = {0, rl_slice(bytes, rl_payload_stored_size(&payload))};
    assert_ok(rl_snapshot_encode(&encoder, ahead.name, ahead.seq, &content, &stored, &error));
    put_snapshot(fixture->journal, &ahead, rl_buffer_slice(&stored));
    assert_one_problem(fixture, NULL, "the snapshot at 3 is ahead of the last event, 2");

    stored.data[8]++; /* a later version's tells as much */
    rl_put_u64(stored.data,
               rl_hash(rl_slice(stored.data + 8, stored.size - 8), rl_hash(ahead.name, ahead.seq)));
    put_snapshot(fixture->journal, &ahead, rl_buffer_slice(&stored));
    assert_one_problem(fixture, NULL, "the snapshot at 3 is ahead of the last event, 2");
    rl_snapshot_encoder_free(&encoder);
    rl_buffer_free(&stored);
}

/* It keeps a count that decides the total, but which `save` forgets. */
static relive_status apply_by_count(relive_edit *edit, void *state, const relive_message *event)
{
    (void)edit;
    (void)event;
    Ledger__Ledger *ledger = state;
    ledger->total += (int64_t)++ledger->count;
    return RELIVE_OK;
}

static relive_status save_total_alone(relive_edit *edit, const void *state)
{
    Ledger__Ledger saved = LEDGER__LEDGER__INIT;
    saved.total = ((const Ledger__Ledger *)state)->total;
    return relive_save_as(edit, &saved.base);
}

static void a_field_that_save_forgets_shows_in_the_tail(void **state)
{
    struct fixture *fixture = *state;
    relive_kind forgetful = ledger_kind;
    forgetful.apply = apply_by_count;
    forgetful.save = save_total_alone;
    go_on(fixture, &forgetful);
    add(fixture->journal, ACTOR, 1, 1);
    assert_one_problem(fixture, &forgetful, "after event 11, the state from the snapshot at 10");
}

static void a_damaged_snapshot_is_a_problem_and_so_is_the_actor_that_needs_it(void **state)
{
    struct fixture *fixture = with_three_snapshots(state);
    corrupt_snapshot(fixture->journal, ACTOR, 30);
    assert_one_problem(fixture, NULL, "'ledger/1': the snapshot at 30 is damaged");
    delete_to(fixture->journal, ACTOR, 25);
    struct findings findings = verify_with(fixture->journal, NULL);
    assert_int_equal(findings.count, 2);
    assert_contains(findings.text, "cannot recover: actor 'ledger/1'");
}

static void an_actor_that_the_code_cannot_recover_is_a_problem(void **state)
{
    struct fixture *fixture = with_three_snapshots(state);
    delete_to(fixture->journal, OTHER, 1);
    assert_one_problem(fixture, &ledger_kind, "cannot recover: actor 'ledger/2'");
}

static void an_unlisted_event_that_a_snapshot_hides_is_a_problem(void **state)
{
    struct fixture *fixture = *state;
    relive_raw blob = relive_bytes("blob", "", 0);
    append_copies(fixture->journal, ACTOR, &blob.base, 1);
    go_on(fixture, &ledger_kind);
    relive_kind without = ledger_kind;
    without.raw_events = NULL;
    assert_one_problem(fixture, &without, "cannot be checked: event 1 of type 'blob'");
}

static void running_out_of_memory_is_never_a_finding(void **state)
{
    struct fixture *fixture = with_three_snapshots(state);
    const relive_kind *kinds[] = {&ledger_kind, NULL};
    assert_string_equal(verify_with(fixture->journal, &ledger_kind).text, "");
    for (long allocation = 1, left = 0; !left; allocation++) {
        relive_error error;
        fixture->faulty.countdown = allocation;
        relive_status status = relive_verify(fixture->journal, kinds, NULL, NULL, &error);
        left = atomic_exchange(&fixture->faulty.countdown, 0);
        if (left || status != RELIVE_NO_MEMORY)
            assert_ok(status);
    }
}

/* ---- Dropping ---- */

static relive_status note_kept(void *buffer, const relive_snapshot *snapshot)
{
    note_number(buffer, snapshot);
    rl_buffer_printf(buffer, "(kept)");
    return RELIVE_OK;
}

static void assert_drop(struct fixture *fixture, uint64_t after_position, bool dry_run,
                        const char *told, const char *left)
{
    struct buffer text = rl_buffer(rl_system_allocator());
    relive_drop_options options = {RELIVE_DROP_OPTIONS_INIT, .after_position = after_position,
                                   .dry_run = dry_run,       .dropped = note_number,
                                   .kept = note_kept,        .context = &text};
    relive_error error;
    assert_ok(relive_drop_snapshots(fixture->journal, &options, &error));
    assert_string_equal(text.size ? (const char *)text.data : "", told);
    assert_string_equal(snapshot_numbers(fixture->journal, ACTOR), left);
    rl_buffer_free(&text);
}

static void dropping_after_a_bad_deploy_brings_the_right_state_back(void **state)
{
    struct fixture *fixture = *state;
    relive_kind wrong = keeping_all();
    wrong.apply = apply_doubled;
    uint64_t deployed = go_on(fixture, &ledger_kind);
    delete_to(fixture->journal, ACTOR, 10);
    go_on(fixture, &wrong);
    go_on(fixture, &wrong);
    assert_drop(fixture, deployed, true, "20 30", "10 20 30");
    assert_drop(fixture, deployed, false, "20 30", "10");
    assert_recovered(replay_of(fixture->journal, &ledger_kind, ACTOR, NULL), 30, 30, 10);
}

static void with_the_whole_history_every_snapshot_can_go(void **state)
{
    struct fixture *fixture = with_three_snapshots(state);
    assert_drop(fixture, 0, false, "10 20 30", "");
}

static void the_oldest_intact_snapshot_that_covers_a_deletion_stays(void **state)
{
    struct fixture *fixture = with_three_snapshots(state);
    relive_kind kind = keeping_all();
    go_on(fixture, &kind);
    delete_to(fixture->journal, ACTOR, 15);
    corrupt_snapshot(fixture->journal, ACTOR, 20);
    assert_drop(fixture, 0, false, "10 20 30(kept) 42", "30");
    corrupt_snapshot(fixture->journal, ACTOR, 30);
    assert_drop(fixture, 0, false, "30(kept)", "30");
}

static void one_snapshot_of_each_state_version_stays(void **state)
{
    struct fixture *fixture = with_three_snapshots(state);
    relive_kind next = keeping_all();
    next.state_version = 1;
    go_on(fixture, &next);
    go_on(fixture, &next);
    delete_to(fixture->journal, ACTOR, 20);
    assert_drop(fixture, 0, false, "10 20(kept) 30 42(kept) 52", "20 42");
    assert_recovered(replay_of(fixture->journal, &next, ACTOR, NULL), 52, 52, 42);
}

/* As if the block with the actor's first ten events were damaged. */
static relive_status read_past_damage(struct backend *backend, const struct subject *subject,
                                      uint64_t from_seq, struct scan *scan,
                                      struct record_list *list, relive_error *error)
{
    const struct fixture *fixture = fixture_of(backend);
    struct record_list first = rl_record_list(rl_system_allocator());
    struct scan start = {0};
    assert_status(fixture->real->read_subject(backend, subject, 1, &start, &first, error),
                  RELIVE_OK, error);
    uint64_t damaged = first.count ? first.places[0].position : 0;
    rl_record_list_free(&first);
    if (subject->kind != SUBJECT_HISTORY || from_seq > 10 || scan->after >= damaged)
        return fixture->real->read_subject(backend, subject, from_seq, scan, list, error);
    *scan = (struct scan){damaged, true, damaged - 9, damaged};
    return rl_fail(error, RELIVE_DAMAGED, "a block fails its checksum");
}

static void a_snapshot_that_stands_in_for_damaged_events_serves_and_stays(void **state)
{
    struct fixture *fixture = with_three_snapshots(state);
    fixture_intercept(fixture);
    fixture->table.read_subject = read_past_damage;
    assert_drop(fixture, 0, false, "10(kept) 20 30", "10");
    assert_recovered(replay_of(fixture->journal, &ledger_kind, ACTOR, NULL), 32, 32, 10);
    corrupt_snapshot(fixture->journal, ACTOR, 10);
    struct outcome outcome = replay_of(fixture->journal, &ledger_kind, ACTOR, NULL);
    assert_refused(outcome, RELIVE_DAMAGED, "event 1 cannot be read");
    assert_refused(outcome, RELIVE_DAMAGED, "the snapshot at 10 is damaged");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_healthy_store_has_no_problem),
        cmocka_unit_test(a_snapshot_made_by_a_different_apply_is_caught),
        cmocka_unit_test(a_wrong_snapshot_is_caught_behind_a_right_one),
        cmocka_unit_test(a_snapshot_ahead_of_the_history_shows_that_events_were_lost),
        cmocka_unit_test(a_field_that_save_forgets_shows_in_the_tail),
        cmocka_unit_test(a_damaged_snapshot_is_a_problem_and_so_is_the_actor_that_needs_it),
        cmocka_unit_test(an_actor_that_the_code_cannot_recover_is_a_problem),
        cmocka_unit_test(an_unlisted_event_that_a_snapshot_hides_is_a_problem),
        cmocka_unit_test(running_out_of_memory_is_never_a_finding),
        cmocka_unit_test(dropping_after_a_bad_deploy_brings_the_right_state_back),
        cmocka_unit_test(with_the_whole_history_every_snapshot_can_go),
        cmocka_unit_test(the_oldest_intact_snapshot_that_covers_a_deletion_stays),
        cmocka_unit_test(one_snapshot_of_each_state_version_stays),
        cmocka_unit_test(a_snapshot_that_stands_in_for_damaged_events_serves_and_stays),
    };
    return run_on_backends(tests, COUNT_OF(tests), 0, BACKEND_COUNT - 1);
}
