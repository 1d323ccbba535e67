/* Recovery when the code is not the one that wrote the store: upgrades, rollbacks, bad kinds. */
#include "recovery/state.h"
#include "tests/recovery/ledger.h"

static struct outcome replay(struct fixture *fixture, const relive_kind *kind)
{
    return replay_of(fixture->journal, kind, ACTOR, NULL);
}

/* Twelve events of 1 each, and a snapshot at 10. */
static struct fixture *with_snapshot_by(void **state, const relive_kind *kind)
{
    struct fixture *fixture = *state;
    add(fixture->journal, ACTOR, 10, 1);
    take_snapshot(fixture->journal, kind, ACTOR);
    add(fixture->journal, ACTOR, 2, 1);
    return fixture;
}

static relive_kind at_version(uint32_t version)
{
    relive_kind kind = ledger_kind;
    kind.state_version = version;
    return kind;
}

/* ---- State versions ---- */

static relive_status copy_from_version_one(relive_edit *edit, void *state, uint32_t version,
                                           const relive_message *snapshot)
{
    const Ledger__Ledger *old = relive_message_as(snapshot, &ledger__ledger__descriptor);
    if (version != 1 || !old)
        return relive_edit_fail(edit, "only version 1 is understood");
    ((Ledger__Ledger *)state)->total = old->total;
    ((Ledger__Ledger *)state)->count = old->count;
    return RELIVE_OK;
}

static void an_old_snapshot_gives_a_full_replay_and_one_warning(void **state)
{
    relive_kind one = at_version(1), two = at_version(2);
    struct fixture *fixture = with_snapshot_by(state, &one);
    take_snapshot(fixture->journal, &one, ACTOR);
    assert_recovered(replay(fixture, &two), 12, 12, 0);
    assert_int_equal(fixture->warnings, 1);
    assert_contains(fixture->warning, "state version 1, and kind 'ledger' has version 2");
}

static void a_new_version_over_deleted_events_needs_an_upgrade(void **state)
{
    relive_kind one = at_version(1), two = at_version(2);
    struct fixture *fixture = with_snapshot_by(state, &one);
    delete_to(fixture->journal, ACTOR, 10);
    assert_refused(replay(fixture, &two), RELIVE_INCOMPATIBLE,
                   "state version 1, and kind 'ledger' has version 2 and no `upgrade`");
    two.upgrade = copy_from_version_one;
    assert_recovered(replay(fixture, &two), 12, 12, 10);
    assert_string_equal(verify_with(fixture->journal, &two).text, "");
    assert_int_equal(fixture->warnings, 0);
}

static void an_upgrade_may_decline_and_never_sees_a_higher_version(void **state)
{
    relive_kind one = at_version(1), two = at_version(2), three = at_version(3);
    one.upgrade = three.upgrade = copy_from_version_one;
    struct fixture *fixture = with_snapshot_by(state, &two);
    assert_recovered(replay(fixture, &one), 12, 12, 0);
    assert_recovered(replay(fixture, &three), 12, 12, 0);
    delete_to(fixture->journal, ACTOR, 1);
    assert_refused(replay(fixture, &one), RELIVE_INCOMPATIBLE,
                   "state version 2, and kind 'ledger' has version 1");
    assert_refused(replay(fixture, &three), RELIVE_INCOMPATIBLE,
                   "from state version 2 to 3 declined it");
}

static void a_snapshot_of_another_type_is_passed_over(void **state)
{
    struct fixture *fixture = with_snapshot_by(state, &ledger_kind);
    Ledger__Added lookalike = LEDGER__ADDED__INIT;
    lookalike.amount = 999;
    relive_error error;
    assert_ok(relive_snapshot_save(fixture->journal, ACTOR, 11, &lookalike.base, NULL, &error));
    assert_recovered(replay(fixture, &ledger_kind), 12, 12, 10);
    assert_contains(fixture->warning, "'ledger.Added'");
}

/* ---- A struct of the kind's own ---- */

struct tally {
    Ledger__Ledger ledger;
    char *owned; /* so that a state which is not released is a leak */
};

static relive_status tally_init(relive_edit *edit, void *state)
{
    struct tally *tally = state;
    ledger__ledger__init(&tally->ledger);
    tally->owned = malloc(1);
    return tally->owned ? RELIVE_OK : relive_edit_fail(edit, "no memory");
}

static void tally_release(void *state)
{
    free(((struct tally *)state)->owned);
}

static relive_status tally_save(relive_edit *edit, const void *state)
{
    return relive_save_as(edit, state);
}

static relive_status tally_load(relive_edit *edit, void *state, const relive_message *snapshot)
{
    return copy_from_version_one(edit, state, 1, snapshot);
}

static relive_status load_then_decline(relive_edit *edit, void *state,
                                       const relive_message *snapshot)
{
    tally_load(edit, state, snapshot);
    return relive_edit_fail(edit, "not to my taste");
}

static relive_kind tally_kind(void)
{
    relive_kind kind = ledger_kind;
    kind.state = NULL;
    kind.state_size = sizeof(struct tally);
    kind.init = tally_init;
    kind.release = tally_release;
    kind.save = tally_save;
    kind.load = tally_load;
    return kind;
}

static void a_declined_snapshot_skips_no_history_and_leaves_no_trace(void **state)
{
    relive_kind kind = tally_kind();
    struct fixture *fixture = with_snapshot_by(state, &kind);
    assert_recovered(replay(fixture, &kind), 12, 12, 10);
    kind.load = load_then_decline;
    assert_recovered(replay(fixture, &kind), 12, 12, 0);
    assert_int_equal(fixture->warnings, 1);
    delete_to(fixture->journal, ACTOR, 10);
    assert_refused(replay(fixture, &kind), RELIVE_INCOMPATIBLE, "not to my taste");
}

static void a_struct_without_save_replays_everything_in_silence(void **state)
{
    relive_kind kind = tally_kind();
    struct fixture *fixture = with_snapshot_by(state, &kind);
    kind.save = NULL;
    kind.load = NULL;
    relive_replayed *replayed;
    relive_error error;
    assert_ok(relive_replay(fixture->journal, &kind, ACTOR, NULL, &replayed, &error));
    assert_int_equal(replayed->events, 12);
    assert_null(replayed->saved);
    relive_replayed_free(replayed);
    assert_int_equal(fixture->warnings, 0);
}

/* ---- Events that this code cannot apply ---- */

static void an_unlisted_event_is_an_error_with_actor_number_and_type(void **state)
{
    struct fixture *fixture = with_snapshot_by(state, &ledger_kind);
    relive_raw renamed = relive_json("ledger.Credited", "{}");
    relive_raw recoded = relive_json("ledger.Added", "{}");
    append_copies(fixture->journal, ACTOR, &renamed.base, 1);
    append_copies(fixture->journal, OTHER, &recoded.base, 1);
    assert_refused(replay(fixture, &ledger_kind), RELIVE_INCOMPATIBLE,
                   "actor 'ledger/1': event 13 of type 'ledger.Credited'");
    assert_refused(replay_of(fixture->journal, &ledger_kind, OTHER, NULL), RELIVE_INCOMPATIBLE,
                   "`raw_events`");
}

static void an_event_whose_field_changed_its_type_is_not_skipped(void **state)
{
    struct fixture *fixture = *state;
    ProtobufCMessageDescriptor was_a_string = ledger__noted__descriptor;
    was_a_string.name = "ledger.Added";
    relive_raw event = relive_packed(&was_a_string, "\x0a\x01x", 3);
    append_copies(fixture->journal, ACTOR, &event.base, 1);
    fixture->journal = test_store_reopen(&fixture->store, fixture->journal);
    assert_refused(replay(fixture, &ledger_kind), RELIVE_INCOMPATIBLE, "do not decode");
}

static relive_status apply_five_then_end(relive_edit *edit, void *state,
                                         const relive_message *event)
{
    return ((Ledger__Ledger *)state)->count == 5 ? RELIVE_END
                                                 : ledger_kind.apply(edit, state, event);
}

static void no_status_from_apply_passes_for_the_end_of_the_history(void **state)
{
    struct fixture *fixture = *state;
    add(fixture->journal, ACTOR, 10, 1);
    relive_kind kind = ledger_kind;
    kind.apply = apply_five_then_end;
    assert_refused(replay(fixture, &kind), RELIVE_INCOMPATIBLE, "event 6 of type 'ledger.Added'");
}

/* ---- Rollbacks ---- */

/* The older release's types, under the names that they share with the newer one's. */
static ProtobufCMessageDescriptor old_added, old_ledger;

static void init_old_added(ProtobufCMessage *message)
{
    ledger__old_added__init((Ledger__OldAdded *)message);
    message->descriptor = &old_added;
}

static void init_old_ledger(ProtobufCMessage *message)
{
    ledger__old_ledger__init((Ledger__OldLedger *)message);
    message->descriptor = &old_ledger;
}

static relive_status old_apply(relive_edit *edit, void *state, const relive_message *event)
{
    (void)edit;
    const Ledger__OldAdded *added = relive_message_as(event, &old_added);
    ((Ledger__OldLedger *)state)->total += added->amount;
    ((Ledger__OldLedger *)state)->count++;
    return RELIVE_OK;
}

static relive_kind old_release(void)
{
    static const ProtobufCMessageDescriptor *const events[] = {&old_added, NULL};
    old_added = ledger__old_added__descriptor;
    old_added.name = "ledger.Added";
    old_added.message_init = init_old_added;
    old_ledger = ledger__old_ledger__descriptor;
    old_ledger.name = "ledger.Ledger";
    old_ledger.message_init = init_old_ledger;
    return (relive_kind){RELIVE_KIND_INIT, .name = "ledger", .state = &old_ledger, .events = events,
                         .apply = old_apply};
}

static void run_old_release(struct fixture *fixture, const relive_kind *old)
{
    for (int i = 0; i < 3; i++) {
        add(fixture->journal, ACTOR, 1, 1);
        take_snapshot(fixture->journal, old, ACTOR);
    }
}

static void snapshots_taken_during_a_rollback_do_not_lose_a_new_field(void **state)
{
    struct fixture *fixture = with_snapshot_by(state, &ledger_kind);
    delete_to(fixture->journal, ACTOR, 10);
    Ledger__Added with_fee = LEDGER__ADDED__INIT;
    with_fee.amount = 100;
    with_fee.fee = 7;
    append_copies(fixture->journal, ACTOR, &with_fee.base, 1);
    add_note(fixture->journal, OTHER, "a type that the old release lacks");

    relive_kind old = old_release();
    assert_refused(replay_of(fixture->journal, &old, OTHER, NULL), RELIVE_INCOMPATIBLE,
                   "event 1 of type 'ledger.Noted'");
    run_old_release(fixture, &old);
    assert_recovered(replay(fixture, &old), 115, 16, 16);
    assert_string_equal(snapshot_numbers(fixture->journal, ACTOR), "10 15 16");
    assert_int_equal(fixture->warnings, 0);

    assert_recovered(replay(fixture, &ledger_kind), 108, 16, 10);
    assert_int_equal(fixture->warnings, 1);
    assert_recovered(replay_of(fixture->journal, &ledger_kind, OTHER, NULL), 0, 1, 0);
    assert_string_equal(verify_with(fixture->journal, &ledger_kind).text, "");
}

static void a_state_with_a_new_field_makes_later_snapshots_partial(void **state)
{
    struct fixture *fixture = *state;
    add_note(fixture->journal, ACTOR, "kept in a field that the old release lacks");
    take_snapshot(fixture->journal, &ledger_kind, ACTOR);
    relive_kind old = old_release();
    run_old_release(fixture, &old);
    assert_recovered(replay(fixture, &old), 3, 4, 4);
    assert_recovered(replay(fixture, &ledger_kind), 3, 4, 1);
}

static void a_rollback_that_meets_nothing_new_takes_whole_snapshots(void **state)
{
    struct fixture *fixture = with_snapshot_by(state, &ledger_kind);
    relive_kind old = old_release();
    run_old_release(fixture, &old);
    assert_recovered(replay(fixture, &ledger_kind), 15, 15, 15);
}

/* ---- Kinds ---- */

static void assert_bad_kind(const relive_kind *kind, const char *part)
{
    struct model model;
    relive_error error;
    assert_status(rl_model_init(&model, kind, rl_system_allocator(), &error), RELIVE_INVALID,
                  &error);
    assert_contains(error.message, part);
}

static void a_kind_that_makes_no_sense_is_refused_by_field(void **state)
{
    (void)state;
    relive_kind kinds[] = {ledger_kind, ledger_kind, ledger_kind,  ledger_kind,
                           ledger_kind, ledger_kind, tally_kind(), tally_kind()};
    static const char *const parts[] = {"name",    "slash",        "'ledger': it has no `apply`",
                                        "`state`", "`raw_events`", "_INIT",
                                        "`load`",  "snapshots"};
    kinds[0].name = NULL;
    kinds[1].name = "a/b";
    kinds[2].apply = NULL;
    kinds[3].state_size = 8;
    kinds[4].raw_events = (const char *const[]){"", NULL};
    kinds[5].size = 0;
    kinds[6].load = kinds[7].load = NULL;
    kinds[7].save = NULL;
    kinds[7].snapshot_every = 5;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        assert_bad_kind(&kinds[i], parts[i]);
    assert_bad_kind(NULL, "NULL");
}

static void a_name_belongs_to_the_kind_before_its_first_slash(void **state)
{
    (void)state;
    const relive_kind *kinds[] = {&ledger_kind, NULL};
    assert_ptr_equal(relive_kind_of(kinds, "ledger/a/b"), &ledger_kind);
    static const char *const strangers[] = {"ledger", "ledge/1", "ledgers/1", "/ledger", "", NULL};
    for (size_t i = 0; i < COUNT_OF(strangers); i++)
        assert_null(relive_kind_of(kinds, strangers[i]));
    assert_null(relive_kind_of(NULL, ACTOR));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_old_snapshot_gives_a_full_replay_and_one_warning),
        cmocka_unit_test(a_new_version_over_deleted_events_needs_an_upgrade),
        cmocka_unit_test(an_upgrade_may_decline_and_never_sees_a_higher_version),
        cmocka_unit_test(a_snapshot_of_another_type_is_passed_over),
        cmocka_unit_test(a_declined_snapshot_skips_no_history_and_leaves_no_trace),
        cmocka_unit_test(a_struct_without_save_replays_everything_in_silence),
        cmocka_unit_test(an_unlisted_event_is_an_error_with_actor_number_and_type),
        cmocka_unit_test(an_event_whose_field_changed_its_type_is_not_skipped),
        cmocka_unit_test(no_status_from_apply_passes_for_the_end_of_the_history),
        cmocka_unit_test(snapshots_taken_during_a_rollback_do_not_lose_a_new_field),
        cmocka_unit_test(a_state_with_a_new_field_makes_later_snapshots_partial),
        cmocka_unit_test(a_rollback_that_meets_nothing_new_takes_whole_snapshots),
        cmocka_unit_test(a_kind_that_makes_no_sense_is_refused_by_field),
        cmocka_unit_test(a_name_belongs_to_the_kind_before_its_first_slash),
    };
    return run_on_backends(tests, COUNT_OF(tests), BACKEND_LMDB, BACKEND_LMDB);
}
