/* What a stage makes of its requests: batches, order, twins and chains; and its settings. */
#include "tests/runtime/stages/shop.h"

#include <stdio.h>

static void a_stage_takes_asks_sends_and_tells(void **state)
{
    struct rig *rig = *state;
    shop.stage.describe = NULL;
    shop_open();
    relive_error error;
    relive_answer *answer;
    const relive_raw message = job("a");
    assert_ok(relive_ask(rig->system, relive_to(shop.ref), &message.base, NULL, &answer, &error));
    assert_string_equal(relive_message_text(answer->reply), "a");
    relive_answer_free(answer);
    submit("b");
    expect_answer(RELIVE_OK, "b");
    relive_ref listener = shop_listener();
    tell_from(listener, "c");
    expect_heard("c ");
    assert_int_equal(shop.last_sender.id, listener.id);
}

static relive_status own_a_stage(relive_turn *turn, void *state, const relive_message *message)
{
    (void)state;
    const relive_answer *answer = relive_turn_answer(turn);
    if (answer) {
        snprintf(shop.heard, sizeof shop.heard, "%s", relive_message_text(answer->reply));
        return RELIVE_OK;
    }
    assert_true(relive_message_is(message, "job"));
    relive_ref next = {0};
    const relive_spawn_options options = {RELIVE_SPAWN_OPTIONS_INIT, .argument = &next,
                                          .argument_size = sizeof next};
    assert_int_equal(relive_turn_spawn_stage(turn, NULL, &options, &shop.ref), RELIVE_MISUSE);
    assert_int_equal(relive_turn_spawn_stage(turn, &shop.stage, &options, &shop.ref), RELIVE_OK);
    const relive_raw own = job("own");
    assert_int_equal(relive_turn_ask(turn, relive_to(shop.ref), &own.base, NULL, 1), RELIVE_OK);
    return relive_forward(turn, relive_to(shop.ref));
}

static void an_actor_spawns_asks_and_forwards_to_a_stage(void **state)
{
    struct rig *rig = *state;
    rig_open(rig, NULL);
    relive_error error;
    const relive_props props = {RELIVE_PROPS_INIT, .receive = own_a_stage};
    assert_ok(relive_spawn(rig->system, &props, NULL, &shop.ref, &error));
    submit("a");
    expect_answer(RELIVE_OK, "a");
    expect_heard("own");
}

static void a_batch_leaves_when_it_is_full_or_old_enough(void **state)
{
    (void)state;
    shop.performer.batch_size = 3;
    shop.stage.max_age_ms = 50;
    shop.stage.performers = 2;
    shop_open();
    submit("a");
    advance(20);
    submit("b");
    expect_batches("");
    submit("c");
    submit("d");
    expect_batches("a b c|");
    advance(49);
    submit("e");
    expect_batches("");
    advance(1);
    expect_batches("d e|");
}

static void each_item_has_its_own_verdict(void **state)
{
    (void)state;
    shop_open();
    submit("a");
    submit("b reject");
    submit("c unhandled");
    submit("d keep");
    expect_batches("a b c d|");
    expect_answer(RELIVE_OK, "a");
    expect_answer(RELIVE_REJECTED, "not today");
    expect_answer(RELIVE_INVALID, "does not handle");
    expect_answer(RELIVE_REJECTED, "a performer cannot keep an item");
}

static void the_highest_priority_goes_first_and_then_the_oldest(void **state)
{
    (void)state;
    shop.performer.batch_size = 2;
    shop_open();
    shop_stall("shop");
    submit("a p=-9223372036854775808");
    submit("b");
    submit("c p=9223372036854775807");
    submit("d");
    submit("e p=3");
    advance(STALL_MS);
    expect_batches("c e|b d|a|");
}

static void a_long_queue_comes_out_in_order(void **state)
{
    struct rig *rig = *state;
    enum {
        COUNT = 2000,
        CAPACITY = 1500
    };
    shop.performer.batch_size = 7;
    shop.stage.mailbox_capacity = CAPACITY;
    shop.policy.when_full = RELIVE_DROP_OLDEST;
    shop_open();
    shop_stall("shop");
    static long priorities[COUNT];
    uint64_t seed = 1;
    for (uint64_t i = 0; i < COUNT; i++) {
        char text[32];
        priorities[i] = (long)random_below(&seed, 50);
        snprintf(text, sizeof text, "x p=%ld", priorities[i]);
        const relive_raw message = job(text);
        rig_send(rig, relive_to(shop.ref), &message.base, NULL, i);
        rig_settle(rig);
    }
    advance(STALL_MS);
    for (uint64_t i = 0, last = 0; i < COUNT; i++) {
        bool is_dropped = i < COUNT - CAPACITY;
        relive_answer *answer = rig_take(rig, is_dropped ? RELIVE_OVERLOADED : RELIVE_OK);
        uint64_t tag = answer->tag;
        relive_answer_free(answer);
        if (is_dropped)
            assert_int_equal(tag, i);
        else if (i > COUNT - CAPACITY)
            assert_true(priorities[tag] < priorities[last] ||
                        (priorities[tag] == priorities[last] && tag > last));
        last = tag;
    }
}

static void a_batch_holds_one_group_and_the_most_urgent_that_is_due_goes_first(void **state)
{
    (void)state;
    shop.performer.batch_size = 2;
    shop.stage.max_age_ms = 50;
    shop_open();
    submit("a g=x");
    submit("b g=y p=1");
    submit("c g=z p=2");
    submit("d");
    expect_batches("");
    submit("e g=x");
    expect_batches("a e|");
    advance(50);
    expect_batches("c|b|d|");
}

static void twins_are_performed_once_and_each_gets_the_answer(void **state)
{
    struct rig *rig = *state;
    shop.stage.max_age_ms = 10;
    shop_open();
    relive_ref listener = shop_listener();
    tell_from(listener, "a k=1");
    submit("b k=1");
    tell_from(listener, "c k=1");
    tell_from((relive_ref){0}, "d k=1");
    submit("e k=2 reject");
    submit("f k=2");
    tell_from(listener, "g k=2");
    advance(10);
    expect_batches("a e|");
    expect_heard("a a ");
    expect_answer(RELIVE_OK, "a");
    expect_answer(RELIVE_REJECTED, "not today");
    expect_answer(RELIVE_REJECTED, "not today");
    rig_expect_silence(rig);
}

static void twins_are_answered_in_the_order_that_they_came(void **state)
{
    struct rig *rig = *state;
    shop_open();
    for (uint64_t tag = 0; tag < 4; tag++) {
        const relive_raw message = job(tag < 3 ? "a k=1" : "b");
        rig_send(rig, relive_to(shop.ref), &message.base, NULL, tag);
    }
    expect_batches("a b|");
    for (uint64_t tag = 0; tag < 4; tag++) {
        relive_answer *answer = rig_take(rig, RELIVE_OK);
        assert_int_equal(answer->tag, tag);
        relive_answer_free(answer);
    }
}

static void twins_share_a_type_a_group_and_their_highest_priority(void **state)
{
    struct rig *rig = *state;
    shop.stage.max_age_ms = 10;
    shop_open();
    const relive_raw other = relive_bytes("other", "c k=1", 5);
    submit("a p=1");
    submit("b k=1");
    rig_send(rig, relive_to(shop.ref), &other.base, NULL, 0);
    submit("d k=1 g=x");
    submit("e k=1 p=2");
    submit("f k=1 p=-1");
    advance(10);
    expect_batches("b a c|d|");
}

static relive_status ask_again_meanwhile(void *state, const relive_item *items, size_t count)
{
    int *batches = state;
    assert_int_equal(count, 1);
    if (++*batches == 1) {
        submit("b k=1");
        rig_settle(shop.rig);
    }
    const relive_raw reply = relive_bytes("batch", *batches == 1 ? "1" : "2", 1);
    return relive_reply(items[0].turn, &reply.base);
}

static void a_request_does_not_merge_with_one_that_is_being_performed(void **state)
{
    (void)state;
    shop.performer.receive_bulk = ask_again_meanwhile;
    shop.performer.state_size = sizeof(int);
    shop_open();
    submit("a k=1");
    expect_answer(RELIVE_OK, "1");
    expect_answer(RELIVE_OK, "2");
}

static void stages_chain_and_twins_travel_on(void **state)
{
    struct rig *rig = *state;
    shop.stage.describe = NULL;
    relive_ref last = shop_spawn("last", (relive_ref){0}), listener = shop_listener();
    shop_init(rig);
    shop_spawn("first", last);
    submit("a k=1 pass");
    submit("b k=1");
    tell_from(listener, "c k=1");
    expect_batches("a|a b c|");
    expect_answer(RELIVE_OK, "a");
    expect_answer(RELIVE_OK, "b");
    expect_heard("c ");

    submit("d k=1 name");
    submit("e k=1");
    expect_answer(RELIVE_INVALID, "nobody/1");
    expect_answer(RELIVE_INVALID, "nobody/1");
}

static void twins_travel_on_with_the_payload_that_their_leader_is_given(void **state)
{
    (void)state;
    shop_spawn("first", shop_listener());
    submit("a k=1 convert");
    submit("b k=1");
    tell_from((relive_ref){0}, "c k=1");
    expect_heard("result result result ");
    expect_answers(2, RELIVE_OK);
}

static void what_cannot_be_described_is_a_dead_letter(void **state)
{
    struct rig *rig = *state;
    shop_open();
    submit("a odd");
    submit("b k=1 long");
    expect_answer(RELIVE_INVALID, "`describe` returned");
    expect_answer(RELIVE_INVALID, "more than 4096 bytes");
    assert_int_equal(rig_counts(rig).dead_letters, 2);
    assert_int_equal(shop_depth(), 0);
}

static void expect_refusal(const char *text)
{
    relive_error error;
    assert_status(shop_try_spawn(NULL, (relive_ref){0}, &error), RELIVE_INVALID, &error);
    assert_contains(error.message, text);
    assert_int_equal(shop.ref.id, 0);
    shop_init(shop.rig);
}

static void senseless_settings_are_refused_by_name(void **state)
{
    struct rig *rig = *state;
    const relive_dispatcher own = {RELIVE_DISPATCHER_INIT, .name = "own", .threads = 2,
                                   .thread_per_actor = true};
    rig->options.dispatchers = (const relive_dispatcher *const[]){&own, NULL};
    shop.stage.size = 0;
    expect_refusal("relive_stage");
    shop.stage.performer = NULL;
    expect_refusal("`performer`");
    shop.performer.receive_bulk = NULL;
    expect_refusal("`receive_bulk`");
    shop.performer.kind = &(relive_kind){0};
    expect_refusal("`kind`");
    shop.performer.mailbox_capacity = 5;
    expect_refusal("belong on the stage");
    shop.stage.performers = RELIVE_MAX_PERFORMERS + 1;
    expect_refusal("`performers`");
    shop.stage.performers = 3;
    shop.performer.dispatcher = "own";
    expect_refusal("`threads`");
    shop.performer.batch_size = 5;
    shop.stage.mailbox_capacity = 4;
    expect_refusal("`batch_size`");
    shop.performer.batch_size = shop.stage.max_age_ms = 1;
    expect_refusal("`max_age_ms`");
    shop.policy.time_to_live_ms = shop.stage.max_age_ms = 10;
    expect_refusal("`time_to_live_ms`");
    shop.policy.target_wait_ms = 9;
    shop.stage.max_age_ms = 10;
    expect_refusal("`target_wait_ms`");
    shop.policy.when_full = RELIVE_REDIRECT;
    expect_refusal("`redirect_to`");
    shop.stage.collector_dispatcher = "absent";
    expect_refusal("`collector_dispatcher`");

    shop_open();
    assert_int_equal(shop_try_spawn("shop", (relive_ref){0}, NULL), RELIVE_EXISTS);
    assert_int_equal(relive_spawn_stage(NULL, &shop.stage, NULL, NULL, NULL), RELIVE_MISUSE);
    assert_int_equal(relive_turn_spawn_stage(NULL, &shop.stage, NULL, NULL), RELIVE_MISUSE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SHOP_TEST(a_stage_takes_asks_sends_and_tells),
        SHOP_TEST(an_actor_spawns_asks_and_forwards_to_a_stage),
        SHOP_TEST(a_batch_leaves_when_it_is_full_or_old_enough),
        SHOP_TEST(each_item_has_its_own_verdict),
        SHOP_TEST(the_highest_priority_goes_first_and_then_the_oldest),
        SHOP_TEST(a_long_queue_comes_out_in_order),
        SHOP_TEST(a_batch_holds_one_group_and_the_most_urgent_that_is_due_goes_first),
        SHOP_TEST(twins_are_performed_once_and_each_gets_the_answer),
        SHOP_TEST(twins_are_answered_in_the_order_that_they_came),
        SHOP_TEST(twins_share_a_type_a_group_and_their_highest_priority),
        SHOP_TEST(a_request_does_not_merge_with_one_that_is_being_performed),
        SHOP_TEST(stages_chain_and_twins_travel_on),
        SHOP_TEST(twins_travel_on_with_the_payload_that_their_leader_is_given),
        SHOP_TEST(what_cannot_be_described_is_a_dead_letter),
        SHOP_TEST(senseless_settings_are_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
