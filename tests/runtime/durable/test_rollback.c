/* Live actors under a newer release, then an older one, then the newer one again. */
#include "tests/recovery/ledger.pb-c.h"
#include "tests/runtime/rig.h"

/* The older release's event, under the name that it shares with the newer one's. */
static ProtobufCMessageDescriptor old_added;

static void init_old_added(ProtobufCMessage *message)
{
    ledger__old_added__init((Ledger__OldAdded *)message);
    message->descriptor = &old_added;
}

/* A command is its own event. */
static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    (void)state;
    relive_raw event = relive_message_raw(command);
    relive_persist(turn, &event.base);
    return relive_reply_state(turn);
}

static relive_status new_apply(relive_edit *edit, void *state, const relive_message *event)
{
    (void)edit;
    const Ledger__Added *added = relive_message_as(event, &ledger__added__descriptor);
    ((Ledger__Ledger *)state)->total += added ? added->amount - added->fee : 0;
    return RELIVE_OK;
}

static relive_status old_apply(relive_edit *edit, void *state, const relive_message *event)
{
    (void)edit;
    const Ledger__OldAdded *added = relive_message_as(event, &old_added);
    ((Ledger__Ledger *)state)->total += added->amount;
    return RELIVE_OK;
}

static int64_t add(struct rig *rig, const char *actor, int64_t amount, int64_t fee)
{
    Ledger__Added added = LEDGER__ADDED__INIT;
    added.amount = amount;
    added.fee = fee;
    rig_send(rig, relive_to_name(actor), &added.base, NULL, 0);
    relive_answer *answer = rig_take(rig, RELIVE_OK);
    const Ledger__Ledger *ledger = relive_message_as(answer->reply, &ledger__ledger__descriptor);
    assert_non_null(ledger);
    int64_t total = ledger->total;
    relive_answer_free(answer);
    return total;
}

static void a_rollback_loses_no_field_and_stops_only_actors_with_a_new_type(void **state)
{
    struct rig *rig = *state;
    old_added = ledger__old_added__descriptor;
    old_added.name = "ledger.Added";
    old_added.message_init = init_old_added;
    const ProtobufCMessageDescriptor *const new_events[] = {&ledger__added__descriptor,
                                                            &ledger__noted__descriptor, NULL};
    const ProtobufCMessageDescriptor *const old_events[] = {&old_added, NULL};
    const relive_kind newer = {
        RELIVE_KIND_INIT,     .name = "ledger", .state = &ledger__ledger__descriptor,
        .events = new_events, .decide = decide, .apply = new_apply};
    relive_kind older = newer;
    older.events = old_events;
    older.apply = old_apply;
    older.snapshot_every = 1;
    const relive_kind *const new_kinds[] = {&newer, NULL}, *const old_kinds[] = {&older, NULL};
    Ledger__Noted noted = LEDGER__NOTED__INIT;

    rig_open(rig, new_kinds);
    assert_int_equal(add(rig, "ledger/1", 100, 7), 93);
    rig_send(rig, relive_to_name("ledger/2"), &noted.base, NULL, 0);
    relive_answer_free(rig_take(rig, RELIVE_OK));

    for (int round = 1; round <= 2; round++) {
        rig_reopen(rig, old_kinds);
        assert_int_equal(add(rig, "ledger/1", 1, 0), 100 + round);
    }
    rig_send(rig, relive_to_name("ledger/2"), &noted.base, NULL, 0);
    relive_answer *refusal = rig_take(rig, RELIVE_INCOMPATIBLE);
    assert_contains(refusal->error, "event 1 of type 'ledger.Noted'");
    relive_answer_free(refusal);

    rig_reopen(rig, new_kinds);
    assert_int_equal(add(rig, "ledger/1", 1, 0), 96);
    assert_contains(rig->log, "taken by other code");
    assert_int_equal(add(rig, "ledger/2", 1, 0), 1);
    rig_close(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_rollback_loses_no_field_and_stops_only_actors_with_a_new_type),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
