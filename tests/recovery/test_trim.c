/* relive_trim: the rule, its reports, the archive, and the races that it must not lose. */
#include "journal/writer.h"
#include "recovery/offsets.h"
#include "recovery/replay.h"
#include "tests/recovery/ledger.h"

#include <inttypes.h>
#include <relive/retention.h>
#include <stdio.h>

#define HOUR_MS ((int64_t)60 * 60 * 1000)
#define OPTIONS(...) ((relive_trim_options){RELIVE_TRIM_OPTIONS_INIT, __VA_ARGS__})
#define KINDS(kind) ((const relive_kind *const[]){kind, NULL})

static struct seen {
    struct fixture *fixture;
    unsigned actors;
    relive_trimmed last;
    char reason[RELIVE_ERROR_BYTES];
    char archive[256];
} seen;

static relive_status note_actor(void *context, const relive_trimmed *trimmed)
{
    (void)context;
    seen.actors++;
    seen.last = *trimmed;
    snprintf(seen.reason, sizeof seen.reason, "%s", trimmed->text ? trimmed->text : "");
    return RELIVE_OK;
}

static uint64_t trim_with(struct fixture *fixture, relive_trim_options options,
                          relive_status expected)
{
    seen = (struct seen){.fixture = fixture};
    options.each = note_actor;
    uint64_t deleted;
    relive_error error;
    assert_status(relive_trim(fixture->journal, &options, &deleted, &error), expected, &error);
    return deleted;
}

static uint64_t trim(struct fixture *fixture, relive_trim_options options)
{
    return trim_with(fixture, options, RELIVE_OK);
}

static uint64_t deleted_to(struct fixture *fixture)
{
    relive_head head;
    relive_error error;
    assert_ok(relive_journal_head(fixture->journal, ACTOR, &head, &error));
    return head.deleted_to;
}

static struct outcome replay(struct fixture *fixture, const relive_kind *kind)
{
    return replay_of(fixture->journal, kind, ACTOR, NULL);
}

static relive_kind changed_kind(uint32_t version, uint32_t snapshots_kept)
{
    relive_kind kind = ledger_kind;
    kind.state_version = version;
    kind.snapshots_kept = snapshots_kept;
    return kind;
}

/* 25 events of 1 each, and snapshots at 10 and 20. */
static struct fixture *with_history(void **state)
{
    struct fixture *fixture = *state;
    for (int i = 0; i < 2; i++) {
        add(fixture->journal, ACTOR, 10, 1);
        take_snapshot(fixture->journal, &ledger_kind, ACTOR);
    }
    add(fixture->journal, ACTOR, 5, 1);
    fixture_age(fixture);
    return fixture;
}

/* ---- The rule ---- */

static void a_trim_stops_at_the_oldest_snapshot_or_the_bound(void **state)
{
    struct fixture *fixture = with_history(state);
    assert_int_equal(trim(fixture, OPTIONS(.has_seq = true, .seq = 4)), 4);
    assert_int_equal(seen.last.kept_for, RELIVE_KEPT_NOTHING);
    assert_int_equal(trim(fixture, OPTIONS(.has_seq = true, .seq = 2)), 0);
    assert_int_equal(trim(fixture, OPTIONS(.actor = ACTOR)), 6);
    assert_int_equal(seen.last.kept_for, RELIVE_KEPT_SNAPSHOT);
    assert_int_equal(seen.last.head.deleted_to, 10);
    assert_int_equal(trim(fixture, OPTIONS()), 0);
    fixture_age(fixture);
    assert_int_equal(deleted_to(fixture), 10);
    assert_recovered(replay(fixture, &ledger_kind), 25, 25, 20);
    assert_string_equal(verify_with(fixture->journal, &ledger_kind).text, "");
    trim_with(fixture, OPTIONS(.actor = OTHER), RELIVE_NOT_FOUND);
}

static void without_a_snapshot_nothing_goes_unless_the_kind_takes_one(void **state)
{
    struct fixture *fixture = *state;
    add(fixture->journal, ACTOR, 7, 1);
    assert_int_equal(trim(fixture, OPTIONS()), 0);
    assert_int_equal(seen.last.kept_for, RELIVE_KEPT_NO_SNAPSHOT);
    assert_int_equal(trim(fixture, OPTIONS(.kinds = KINDS(&ledger_kind))), 7);
    assert_int_equal(seen.last.kept_for, RELIVE_KEPT_NOTHING);
    add(fixture->journal, ACTOR, 1, 1);
    fixture_age(fixture);
    assert_recovered(replay(fixture, &ledger_kind), 8, 8, 7);
}

static void a_dry_run_says_what_a_real_one_does_and_needs_no_ownership(void **state)
{
    struct fixture *fixture = with_history(state);
    relive_error error;
    assert_ok(relive_journal_close(fixture->journal, &error));
    fixture->journal = test_store_open(&fixture->store, RELIVE_READ);
    assert_int_equal(trim(fixture, OPTIONS(.dry_run = true)), 10);
    assert_int_equal(trim(fixture, OPTIONS(.dry_run = true, .kinds = KINDS(&ledger_kind))), 20);
    trim_with(fixture, OPTIONS(), RELIVE_MISUSE);
    fixture->journal = test_store_reopen(&fixture->store, fixture->journal);
    assert_string_equal(snapshot_numbers(fixture->journal, ACTOR), "10 20");
    assert_int_equal(trim(fixture, OPTIONS(.kinds = KINDS(&ledger_kind))), 20);
    assert_string_equal(snapshot_numbers(fixture->journal, ACTOR), "20 25");
}

static void a_time_and_a_least_age_hold_events_back(void **state)
{
    struct fixture *fixture = *state;
    int64_t times[3];
    for (int i = 0; i < 3; i++) {
        times[i] = rl_wall_us(&fixture->manual.host);
        add(fixture->journal, ACTOR, 3, 1);
        rl_manual_host_advance(&fixture->manual, HOUR_MS);
    }
    take_snapshot(fixture->journal, &ledger_kind, ACTOR);
    assert_int_equal(trim(fixture, OPTIONS(.least_age_ms = UINT64_MAX)), 0);
    assert_int_equal(trim(fixture, OPTIONS(.has_before = true, .before = times[1])), 3);
    assert_int_equal(seen.last.kept_for, RELIVE_KEPT_NOTHING);
    assert_int_equal(trim(fixture, OPTIONS(.least_age_ms = 2 * HOUR_MS + 1)), 0);
    assert_int_equal(trim(fixture, OPTIONS(.least_age_ms = 2 * HOUR_MS)), 3);
    assert_int_equal(seen.last.kept_for, RELIVE_KEPT_AGE);
    relive_kind patient = ledger_kind;
    patient.least_age_ms = 2 * HOUR_MS;
    assert_int_equal(trim(fixture, OPTIONS(.kinds = KINDS(&patient))), 0);
    assert_contains(seen.reason, "event 7");
}

static void ignore_completion(struct submission *first, const char *cause)
{
    (void)first;
    (void)cause;
}

static void store_offset(struct fixture *fixture, const char *name, struct slice kinds,
                         uint64_t position)
{
    relive_error error;
    struct draft draft = rl_draft(rl_system_allocator());
    draft.flags = RECORD_SYSTEM;
    const struct offset offset = {
        .name = name, .bookmark.position = position, .kinds = kinds, .state = 1, .error = ""};
    assert_ok(rl_offset_put(&draft, &offset, &error));
    struct submission submission = {.complete = ignore_completion};
    rl_writer_submit(rl_journal_writer(fixture->journal), &(struct turn_request){.draft = &draft},
                     &submission);
    rl_manual_host_settle(&fixture->manual);
    rl_draft_free(&draft);
    assert_int_equal(submission.status, RELIVE_OK);
}

static void a_projection_of_the_kind_keeps_what_it_has_not_handled(void **state)
{
    struct fixture *fixture = *state;
    uint64_t last = add(fixture->journal, ACTOR, 10, 1);
    take_snapshot(fixture->journal, &ledger_kind, ACTOR);
    store_offset(fixture, "carts", rl_slice("cart", sizeof "cart"), 0);
    store_offset(fixture, "totals", rl_slice(NULL, 0), last - 3);
    assert_int_equal(trim(fixture, OPTIONS()), 7);
    assert_int_equal(seen.last.kept_for, RELIVE_KEPT_PROJECTION);
    assert_contains(seen.reason, "'totals' has not handled event 8");
    store_offset(fixture, "totals", rl_slice(NULL, 0), last);
    assert_int_equal(trim(fixture, OPTIONS()), 3);
}

static void a_damaged_snapshot_justifies_nothing_and_stops_no_other_actor(void **state)
{
    struct fixture *fixture = with_history(state);
    corrupt_snapshot(fixture->journal, ACTOR, 10);
    corrupt_snapshot(fixture->journal, ACTOR, 20);
    add(fixture->journal, OTHER, 3, 1);
    take_snapshot(fixture->journal, &ledger_kind, OTHER);
    assert_int_equal(trim_with(fixture, OPTIONS(), RELIVE_DAMAGED), 3);
    assert_int_equal(seen.actors, 2);
    assert_int_equal(deleted_to(fixture), 0);
    assert_int_equal(trim(fixture, OPTIONS(.kinds = KINDS(&ledger_kind))), 25);
    assert_recovered(replay(fixture, &ledger_kind), 25, 25, 25);
}

static void a_partial_snapshot_justifies_nothing(void **state)
{
    struct fixture *fixture = *state;
    uint8_t value = 1;
    ProtobufCMessageUnknownField field = {99, PROTOBUF_C_WIRE_TYPE_VARINT, 1, &value};
    Ledger__Added newer = LEDGER__ADDED__INIT;
    newer.base.n_unknown_fields = 1;
    newer.base.unknown_fields = &field;
    append_copies(fixture->journal, ACTOR, &newer.base, 5);
    take_snapshot(fixture->journal, &ledger_kind, ACTOR);
    assert_int_equal(trim(fixture, OPTIONS()), 0);
    assert_contains(seen.reason, "partial");
    add(fixture->journal, ACTOR, 1, 1);
    assert_int_equal(trim(fixture, OPTIONS(.kinds = KINDS(&ledger_kind))), 0);
}

static relive_status save_as_it_is(relive_edit *edit, const void *state)
{
    return relive_save_as(edit, state);
}

static relive_status decline(relive_edit *edit, void *state, const relive_message *snapshot)
{
    (void)state;
    (void)snapshot;
    return relive_edit_fail(edit, "no");
}

static void a_snapshot_that_the_kind_cannot_load_justifies_nothing(void **state)
{
    struct fixture *fixture = with_history(state);
    relive_kind picky = ledger_kind;
    picky.save = save_as_it_is;
    picky.load = decline;
    assert_int_equal(trim(fixture, OPTIONS(.kinds = KINDS(&picky))), 0);
    assert_contains(seen.reason, "declined");
}

static void a_kept_snapshot_of_another_version_keeps_the_way_back(void **state)
{
    struct fixture *fixture = with_history(state);
    relive_kind next = changed_kind(1, 2);
    assert_int_equal(trim(fixture, OPTIONS(.kinds = KINDS(&next))), 20);
    assert_recovered(replay(fixture, &next), 25, 25, 25);
    assert_recovered(replay(fixture, &ledger_kind), 25, 25, 20);
}

/* ---- After a trim ---- */

static void a_bad_snapshot_over_trimmed_events_is_a_refusal_by_name(void **state)
{
    struct fixture *fixture = *state;
    add(fixture->journal, ACTOR, 100, 1);
    add(fixture->journal, OTHER, 100, 1);
    assert_int_equal(trim(fixture, OPTIONS(.kinds = KINDS(&ledger_kind))), 200);
    corrupt_snapshot(fixture->journal, ACTOR, 100);
    fixture_age(fixture);
    assert_refused(replay(fixture, &ledger_kind), RELIVE_DAMAGED, ACTOR);
    assert_recovered(replay_of(fixture->journal, &ledger_kind, OTHER, NULL), 100, 100, 100);
}

static void a_past_state_from_before_the_trim_is_refused(void **state)
{
    struct fixture *fixture = *state;
    relive_replay_options then = {RELIVE_REPLAY_OPTIONS_INIT, .has_time = true,
                                  .time = rl_wall_us(&fixture->manual.host)};
    add(fixture->journal, ACTOR, 5, 1);
    rl_manual_host_advance(&fixture->manual, HOUR_MS);
    add(fixture->journal, ACTOR, 5, 1);
    assert_recovered(replay_of(fixture->journal, &ledger_kind, ACTOR, &then), 5, 5, 0);
    assert_int_equal(trim(fixture, OPTIONS(.kinds = KINDS(&ledger_kind))), 10);
    assert_refused(replay_of(fixture->journal, &ledger_kind, ACTOR, &then), RELIVE_HISTORY_GONE,
                   "events 1 to 10 are deleted");
    then.time = rl_wall_us(&fixture->manual.host);
    assert_recovered(replay_of(fixture->journal, &ledger_kind, ACTOR, &then), 10, 10, 10);
}

static relive_status copy_totals(relive_edit *edit, void *state, uint32_t version,
                                 const relive_message *snapshot)
{
    const Ledger__Ledger *old = relive_message_as(snapshot, &ledger__ledger__descriptor);
    if (version != 0 || !old)
        return relive_edit_fail(edit, "only version 0 is understood");
    ((Ledger__Ledger *)state)->total = old->total;
    ((Ledger__Ledger *)state)->count = old->count;
    return RELIVE_OK;
}

static void a_new_state_version_upgrades_trimmed_actors_or_names_what_is_missing(void **state)
{
    struct fixture *fixture = with_history(state);
    assert_int_equal(trim(fixture, OPTIONS()), 10);
    relive_kind next = changed_kind(1, 1);
    assert_refused(replay(fixture, &next), RELIVE_INCOMPATIBLE, "no `upgrade`");
    assert_int_equal(trim_with(fixture, OPTIONS(.kinds = KINDS(&next)), RELIVE_INCOMPATIBLE), 0);
    assert_int_equal(seen.last.kept_for, RELIVE_KEPT_TROUBLE);
    next.upgrade = copy_totals;
    assert_int_equal(trim(fixture, OPTIONS(.kinds = KINDS(&next))), 15);
    assert_recovered(replay(fixture, &next), 25, 25, 25);
}

/* ---- The archive ---- */

static relive_status archive_event(void *fails_at, const relive_event *event)
{
    size_t used = strlen(seen.archive);
    snprintf(seen.archive + used, sizeof seen.archive - used, "%" PRIu64 " ", event->seq);
    return fails_at && event->seq == *(uint64_t *)fails_at ? RELIVE_IO : RELIVE_OK;
}

static relive_status sync_archive(void *fails)
{
    size_t used = strlen(seen.archive);
    snprintf(seen.archive + used, sizeof seen.archive - used, "synced at %" PRIu64,
             deleted_to(seen.fixture));
    return fails ? RELIVE_IO : RELIVE_OK;
}

static void events_go_only_once_the_archive_has_them_and_has_synced(void **state)
{
    struct fixture *fixture = with_history(state);
    assert_int_equal(trim(fixture, OPTIONS(.has_seq = true, .seq = 6)), 6);
    relive_trim_options options = OPTIONS(.archive = archive_event, .sync = sync_archive);
    options.context = &(uint64_t){8};
    assert_int_equal(trim_with(fixture, options, RELIVE_IO), 0);
    assert_string_equal(seen.archive, "7 8 ");
    options.context = &(uint64_t){99};
    assert_int_equal(trim_with(fixture, options, RELIVE_IO), 0);
    assert_int_equal(deleted_to(fixture), 6);
    options.context = NULL;
    assert_int_equal(trim(fixture, options), 4);
    assert_string_equal(seen.archive, "7 8 9 10 synced at 6");
}

/* ---- Races ---- */

/* Runs after the judging, and before the deletion. */
static relive_status go_for_the_snapshot(void *context)
{
    (void)context;
    relive_journal *journal = seen.fixture->journal;
    Ledger__Ledger wrong = LEDGER__LEDGER__INIT;
    relive_error error;
    assert_ok(relive_drop_snapshots(journal, NULL, &error));
    assert_string_equal(snapshot_numbers(journal, ACTOR), "20");
    assert_status(relive_snapshot_delete(journal, ACTOR, NULL, &error), RELIVE_CONFLICT, &error);
    assert_status(relive_snapshot_save(journal, ACTOR, 20, &wrong.base, NULL, &error),
                  RELIVE_CONFLICT, &error);
    relive_kind frugal = changed_kind(1, 1);
    take_snapshot(journal, &frugal, ACTOR);
    return RELIVE_OK;
}

static void the_snapshot_that_a_trim_rests_on_is_not_dropped_replaced_or_pruned(void **state)
{
    struct fixture *fixture = with_history(state);
    assert_int_equal(trim(fixture, OPTIONS(.archive = archive_event, .sync = go_for_the_snapshot)),
                     10);
    assert_recovered(replay(fixture, &ledger_kind), 25, 25, 20);
    relive_error error;
    assert_ok(relive_snapshot_delete(fixture->journal, ACTOR, NULL, &error));
}

static relive_status start_a_projection(void *context)
{
    (void)context;
    store_offset(seen.fixture, "late", rl_slice(NULL, 0), 0);
    return RELIVE_OK;
}

static void a_projection_that_starts_during_a_trim_loses_nothing(void **state)
{
    struct fixture *fixture = with_history(state);
    trim_with(fixture, OPTIONS(.archive = archive_event, .sync = start_a_projection),
              RELIVE_CONFLICT);
    assert_int_equal(deleted_to(fixture), 0);
}

static relive_status trim_after_reading(struct backend *backend, const struct subject *subject,
                                        uint64_t from_seq, struct scan *scan,
                                        struct record_list *list, relive_error *error)
{
    struct fixture *fixture = fixture_of(backend);
    fixture->table.read_subject = fixture->real->read_subject;
    relive_status status =
        fixture->real->read_subject(backend, subject, from_seq, scan, list, error);
    assert_int_equal(trim(fixture, OPTIONS()), 10);
    return status;
}

static void a_drop_that_judged_before_a_whole_trim_leaves_its_snapshot(void **state)
{
    struct fixture *fixture = with_history(state);
    fixture_intercept(fixture);
    fixture->table.read_subject = trim_after_reading;
    relive_error error;
    assert_ok(relive_drop_snapshots(fixture->journal, NULL, &error));
    assert_int_equal(deleted_to(fixture), 10);
    assert_recovered(replay(fixture, &ledger_kind), 25, 25, 20);
}

static void a_replay_that_a_trim_overtakes_gets_the_right_state(void **state)
{
    struct fixture *fixture = *state;
    for (int i = 0; i < 30; i++)
        add(fixture->journal, ACTOR, 1000, 1);
    struct model model;
    struct replay *under_way;
    struct replay_result result;
    relive_error error;
    assert_ok(rl_model_init(&model, &ledger_kind, rl_system_allocator(), &error));
    assert_ok(
        rl_replay_begin(fixture->journal, &model, rl_slice_of(ACTOR), NULL, &under_way, &error));
    assert_ok(rl_replay_step(under_way, &result, &error));
    assert_int_equal(trim(fixture, OPTIONS(.kinds = KINDS(&ledger_kind))), 30000);
    assert_ok(relive_journal_compact(fixture->journal, NULL, &error));
    relive_status status;
    while ((status = rl_replay_step(under_way, &result, &error)) == RELIVE_OK)
        continue;
    assert_status(status, RELIVE_END, &error);
    assert_int_equal(((Ledger__Ledger *)result.state.value)->total, 30000);
    assert_int_equal(result.snapshot_seq, 30000);
    rl_state_free(&model, &result.state);
    rl_replay_free(under_way);
}

/* ---- Scale and failure ---- */

static void more_actors_than_one_round_takes_are_all_trimmed(void **state)
{
    enum {
        ACTORS = 1100
    };
    struct fixture *fixture = *state;
    static char names[ACTORS][24];
    static relive_append appends[ACTORS];
    Ledger__Added added = LEDGER__ADDED__INIT;
    const relive_new_event event = {RELIVE_NEW_EVENT_INIT, .payload = &added.base};
    for (int i = 0; i < ACTORS; i++) {
        snprintf(names[i], sizeof names[i], "ledger/%d", i);
        appends[i] = (relive_append){RELIVE_APPEND_INIT, .actor = names[i], .events = &event,
                                     .event_count = 1};
    }
    relive_error error;
    assert_ok(relive_journal_append(fixture->journal, appends, ACTORS, &error));
    assert_int_equal(trim(fixture, OPTIONS(.kinds = KINDS(&ledger_kind))), ACTORS);
    assert_int_equal(seen.actors, ACTORS);
    relive_journal_info info = {RELIVE_JOURNAL_INFO_INIT};
    assert_ok(relive_journal_describe(fixture->journal, &info, &error));
    assert_int_equal(info.events, 0);
    assert_int_equal(info.actors, ACTORS);
}

static void running_out_of_memory_at_any_point_loses_no_state(void **state)
{
    struct fixture *fixture = with_history(state);
    const relive_trim_options options =
        OPTIONS(.kinds = KINDS(&ledger_kind), .least_age_ms = 1, .archive = archive_event);
    rl_manual_host_advance(&fixture->manual, HOUR_MS);
    for (long failing = 1, left = 0; left <= 0; failing++) {
        fixture->faulty.countdown = failing;
        relive_trim(fixture->journal, &options, NULL, NULL);
        left = atomic_exchange(&fixture->faulty.countdown, 0);
        rl_manual_host_advance(&fixture->manual, 10000);
        assert_int_equal(replay(fixture, &ledger_kind).total, 25);
    }
    assert_int_equal(deleted_to(fixture), 20);
}

int main(void)
{
    const struct CMUnitTest everywhere[] = {
        cmocka_unit_test(a_trim_stops_at_the_oldest_snapshot_or_the_bound),
        cmocka_unit_test(without_a_snapshot_nothing_goes_unless_the_kind_takes_one),
        cmocka_unit_test(a_bad_snapshot_over_trimmed_events_is_a_refusal_by_name),
        cmocka_unit_test(running_out_of_memory_at_any_point_loses_no_state),
    };
    const struct CMUnitTest on_disk[] = {
        cmocka_unit_test(a_dry_run_says_what_a_real_one_does_and_needs_no_ownership),
        cmocka_unit_test(a_time_and_a_least_age_hold_events_back),
        cmocka_unit_test(a_projection_of_the_kind_keeps_what_it_has_not_handled),
        cmocka_unit_test(a_damaged_snapshot_justifies_nothing_and_stops_no_other_actor),
        cmocka_unit_test(a_partial_snapshot_justifies_nothing),
        cmocka_unit_test(a_snapshot_that_the_kind_cannot_load_justifies_nothing),
        cmocka_unit_test(a_kept_snapshot_of_another_version_keeps_the_way_back),
        cmocka_unit_test(a_past_state_from_before_the_trim_is_refused),
        cmocka_unit_test(a_new_state_version_upgrades_trimmed_actors_or_names_what_is_missing),
        cmocka_unit_test(events_go_only_once_the_archive_has_them_and_has_synced),
        cmocka_unit_test(the_snapshot_that_a_trim_rests_on_is_not_dropped_replaced_or_pruned),
        cmocka_unit_test(a_projection_that_starts_during_a_trim_loses_nothing),
        cmocka_unit_test(a_drop_that_judged_before_a_whole_trim_leaves_its_snapshot),
        cmocka_unit_test(a_replay_that_a_trim_overtakes_gets_the_right_state),
        cmocka_unit_test(more_actors_than_one_round_takes_are_all_trimmed),
    };
    return run_on_backends(everywhere, COUNT_OF(everywhere), 0, BACKEND_COUNT - 1) +
           run_on_backends(on_disk, COUNT_OF(on_disk), BACKEND_LMDB, BACKEND_LMDB);
}
