/* Mailbox policies on a stage. Each test lets the collector take its mail first, so that it is the
 * collector's queue that is full. */
#include "tests/runtime/stages/shop.h"

/* A stage with room for three, which holds "a", "b" and "c", and whose performer is away. */
static void fill(void)
{
    shop.stage.mailbox_capacity = 3;
    shop_open();
    shop_stall("shop");
    submit("a k=1");
    submit("b k=1");
    submit("c p=1");
    assert_int_equal(shop_depth(), 3);
}

static void a_full_stage_refuses_and_says_when_to_try_again(void **state)
{
    (void)state;
    shop.stage.mailbox_capacity = 4;
    shop.stage.performers = 2;
    shop.stage.max_age_ms = 50;
    shop_open();
    submit("a slow");
    advance(50);
    for (int i = 0; i < 4; i++) {
        rig_settle(shop.rig);
        submit("b");
    }
    relive_error error;
    assert_status(offer("c", &error), RELIVE_OVERLOADED, &error);
    assert_int_equal(error.retry_after_ms, 4 * 10 / 2);
    assert_int_equal(rl_meter_read(shop_meter(), TICK_REFUSED), 1);
}

static void the_bound_in_bytes_covers_the_queue(void **state)
{
    (void)state;
    shop.policy.max_bytes = 16;
    shop_open();
    shop_stall("shop");
    submit("0123456789");
    assert_int_equal(shop_depth(), 1);
    assert_int_equal(offer("0123456789", NULL), RELIVE_OVERLOADED);
    advance(STALL_MS);
    submit("0123456789");
}

static void a_full_stage_does_not_wait_for_a_batch_to_fill(void **state)
{
    (void)state;
    shop.stage.mailbox_capacity = 3;
    shop.stage.max_age_ms = 50;
    shop_open();
    submit("a g=x");
    advance(1);
    submit("b g=y");
    expect_batches("");
    submit("c g=x");
    expect_batches("a c|");
}

static void a_stage_that_is_full_in_bytes_does_not_wait_either(void **state)
{
    (void)state;
    shop.policy.max_bytes = 16;
    shop.stage.max_age_ms = 50;
    shop_open();
    submit("a 23456789");
    expect_batches("");
    assert_int_equal(offer("b 23456789", NULL), RELIVE_OVERLOADED);
    expect_batches("a|");
    submit("b 23456789");
    expect_batches("");
}

static void no_batch_waits_for_its_age_while_a_sender_is_held(void **state)
{
    struct rig *rig = *state;
    shop.policy.when_full = RELIVE_HOLD;
    shop.stage.mailbox_capacity = 8;
    shop.stage.max_age_ms = 60000;
    shop_open();
    int64_t before = rig->manual.now_ns;
    for (char text[] = "x g=a"; text[4] <= 'i'; text[4]++)
        tell_from((relive_ref){0}, text);
    assert_int_equal(rig->manual.now_ns, before);
    assert_int_equal(shop_depth(), 1); /* the last waits again */
}

static void a_thread_is_held_until_a_performer_takes_a_batch(void **state)
{
    struct rig *rig = *state;
    shop.policy.when_full = RELIVE_HOLD;
    fill();
    int64_t before = rig->manual.now_ns;
    tell_from((relive_ref){0}, "d");
    assert_int_equal(rig->manual.now_ns - before, STALL_MS * NANOSECONDS_PER_MS);
    expect_batches("c a|d|");
}

static void the_oldest_is_dropped_and_its_twin_takes_its_place(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    shop.policy.when_full = RELIVE_DROP_OLDEST;
    fill();
    assert_ok(relive_subscribe_dead_letters(rig->system, shop_listener(), &error));
    submit("d k=1");
    expect_answer(RELIVE_OVERLOADED, "is full");
    expect_heard("a ");
    advance(STALL_MS);
    expect_batches("c b|");
    expect_answer(RELIVE_OK, "c");
    expect_answer(RELIVE_OK, "b");
    expect_answer(RELIVE_OK, "b");
    assert_int_equal(rl_meter_read(shop_meter(), TICK_DROPPED), 1);
}

static void the_newest_is_dropped(void **state)
{
    (void)state;
    shop.policy.when_full = RELIVE_DROP_NEWEST;
    fill();
    submit("d");
    expect_answer(RELIVE_OVERLOADED, "is full");
    advance(STALL_MS);
    expect_batches("c a|");
}

static void the_overflow_is_redirected(void **state)
{
    (void)state;
    shop.policy.when_full = RELIVE_REDIRECT;
    shop.policy.redirect_to = shop_listener();
    fill();
    submit("d");
    expect_heard("d ");
}

static void what_has_expired_makes_room_and_is_never_performed(void **state)
{
    (void)state;
    shop.policy.time_to_live_ms = 60;
    fill();
    advance(60);
    assert_int_equal(offer("d", NULL), RELIVE_OVERLOADED);
    advance(1);
    submit("e k=1");
    expect_answer(RELIVE_OVERLOADED, "expired");
    advance(STALL_MS - 61);
    expect_batches("e|");
    expect_answers(2, RELIVE_OVERLOADED);
    expect_answer(RELIVE_OK, "e");
    assert_int_equal(rl_meter_read(shop_meter(), TICK_EXPIRED), 3);
}

/* How many it takes before it refuses. They are then performed. */
static int flood(const char *text)
{
    int count = 0;
    while (offer(text, NULL) == RELIVE_OK)
        count++;
    expect_answers(count, RELIVE_OK);
    return count;
}

static void the_adaptive_bound_follows_the_pace_of_the_performers(void **state)
{
    (void)state;
    shop.performer.batch_size = 2;
    shop.stage.mailbox_capacity = 100;
    shop.policy.target_wait_ms = 80;
    shop_open();
    flood("a slow");
    assert_int_equal(flood("a slow"), 8);
    for (int i = 0; i < 10; i++)
        flood("a");
    assert_int_equal(flood("a"), 100);
}

static void back_pressure_goes_through_a_held_performer_to_the_source(void **state)
{
    (void)state;
    shop.performer.batch_size = 1;
    shop.stage.mailbox_capacity = 2;
    shop.policy.when_full = RELIVE_HOLD;
    relive_ref last = shop_spawn("last", (relive_ref){0});
    shop.policy.when_full = RELIVE_REFUSE;
    shop.performer.stage = "first";
    shop_spawn("first", last);
    shop_stall("last");
    int accepted = 0;
    for (; accepted < 100 && offer("a pass", NULL) == RELIVE_OK; accepted++)
        rig_settle(shop.rig);
    /* Two in each queue, and the one that the performer is held for. */
    assert_int_equal(accepted, 5);
    assert_int_equal(shop_depth(), 2);
    advance(STALL_MS);
    expect_answers(accepted, RELIVE_OK);
}

static relive_status flood_on_request(relive_turn *turn, void *state, const relive_message *message)
{
    (void)state;
    const relive_raw more = job("x");
    for (int i = 0; i < 20 && relive_message_is(message, "job"); i++)
        relive_turn_tell(turn, relive_to(shop.ref), &more.base, NULL);
    return RELIVE_OK;
}

static void an_actor_and_a_stage_that_flood_each_other_do_not_deadlock(void **state)
{
    struct rig *rig = *state;
    shop.performer.batch_size = 1;
    shop.stage.mailbox_capacity = 2;
    shop.policy.when_full = RELIVE_HOLD;
    shop_open();
    relive_error error;
    relive_ref flooder;
    const relive_props props = {RELIVE_PROPS_INIT, .receive = flood_on_request,
                                .mailbox_capacity = 2, .mailbox_policy = &shop.policy};
    assert_ok(relive_spawn(rig->system, &props, NULL, &flooder, &error));
    const relive_raw go = job("go");
    rig_send(rig, relive_to(flooder), &go.base, NULL, 0);
    assert_int_equal(shop_depth(), 0);
    assert_int_equal(rl_meter_read(shop_meter(), TICK_HANDLED), 20);
}

static void the_meter_shows_depth_waits_and_service(void **state)
{
    (void)state;
    shop.stage.max_age_ms = 30;
    shop_open();
    submit("a k=1 slow");
    advance(10);
    submit("b k=1");
    assert_int_equal(shop_depth(), 2);
    advance(20);
    assert_int_equal(shop_depth(), 0);
    struct meter *meter = shop_meter();
    assert_string_equal(meter->name, "shop");
    assert_int_equal(rl_meter_read(meter, TICK_HANDLED), 2);
    assert_int_equal(atomic_load(&meter->wait_ns_histogram.sum), (30 + 20) * NANOSECONDS_PER_MS);
    assert_int_equal(atomic_load(&meter->service_ns_histogram.sum), 10 * NANOSECONDS_PER_MS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SHOP_TEST(a_full_stage_refuses_and_says_when_to_try_again),
        SHOP_TEST(the_bound_in_bytes_covers_the_queue),
        SHOP_TEST(a_full_stage_does_not_wait_for_a_batch_to_fill),
        SHOP_TEST(a_stage_that_is_full_in_bytes_does_not_wait_either),
        SHOP_TEST(no_batch_waits_for_its_age_while_a_sender_is_held),
        SHOP_TEST(a_thread_is_held_until_a_performer_takes_a_batch),
        SHOP_TEST(the_oldest_is_dropped_and_its_twin_takes_its_place),
        SHOP_TEST(the_newest_is_dropped),
        SHOP_TEST(the_overflow_is_redirected),
        SHOP_TEST(what_has_expired_makes_room_and_is_never_performed),
        SHOP_TEST(the_adaptive_bound_follows_the_pace_of_the_performers),
        SHOP_TEST(back_pressure_goes_through_a_held_performer_to_the_source),
        SHOP_TEST(an_actor_and_a_stage_that_flood_each_other_do_not_deadlock),
        SHOP_TEST(the_meter_shows_depth_waits_and_service),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
