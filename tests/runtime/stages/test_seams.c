/* Where stages meet durable actors, routers and redirects. */
#include "tests/runtime/stages/shop.h"

/* Its command is a job, with "spawn" to make the stage first, and "crash" to fail afterwards. */
static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    (void)state;
    const char *text = relive_message_text(command);
    const relive_raw event = job("noted");
    relive_ref nobody = {0};
    const relive_spawn_options options = {RELIVE_SPAWN_OPTIONS_INIT, .name = "shop",
                                          .argument = &nobody, .argument_size = sizeof nobody};
    relive_persist(turn, &event.base);
    if (strstr(text, "spawn"))
        assert_int_equal(relive_turn_spawn_stage(turn, &shop.stage, &options, &shop.ref),
                         RELIVE_OK);
    assert_int_equal(relive_forward(turn, relive_to(shop.ref)), RELIVE_OK);
    return strstr(text, "crash") ? relive_fail(turn, 1, "as told") : RELIVE_OK;
}

static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    (void)edit;
    (void)event;
    ++*(int *)state;
    return RELIVE_OK;
}

static void open_with_owner(void)
{
    static const char *const events[] = {"job", NULL};
    static const relive_kind owner = {RELIVE_KIND_INIT,          .name = "owner",
                                      .state_size = sizeof(int), .raw_events = events,
                                      .decide = decide,          .apply = apply};
    static const relive_kind *const kinds[] = {&owner, NULL};
    rig_open(shop.rig, kinds);
}

static void command(const char *text)
{
    const relive_raw message = job(text);
    rig_send(shop.rig, relive_to_name("owner/1"), &message.base, NULL, 0);
}

static void a_durable_actors_stage_starts_only_once_the_turn_is_stored(void **state)
{
    struct rig *rig = *state;
    open_with_owner();
    rig->manual.paused = RIG_WRITER;
    command("a spawn");
    rig_settle(rig);
    submit("b");
    expect_batches("");
    assert_int_equal(shop.starts, 0);
    rig->manual.paused = NULL;
    expect_answer(RELIVE_OK, "b");
    expect_answer(RELIVE_OK, "a");
}

static void the_stage_of_a_turn_that_is_not_stored_answers_its_mail_and_never_starts(void **state)
{
    struct rig *rig = *state;
    open_with_owner();
    rl_memory_store_fail_commit(rig->store, COMMIT_REFUSED, 0);
    rig->manual.paused = RIG_WRITER;
    command("a spawn");
    rig_settle(rig);
    submit("b");
    rig->manual.paused = NULL;
    expect_answers(1, RELIVE_NOT_STORED);
    expect_answers(1, RELIVE_STOPPED);
    assert_int_equal(shop.starts, 0);
    advance(1000);
    command("c spawn");
    expect_answer(RELIVE_OK, "c");
}

static void the_stage_of_a_durable_turn_that_fails_never_starts(void **state)
{
    (void)state;
    open_with_owner();
    command("a spawn crash");
    expect_answer(RELIVE_FAILED, "as told");
    assert_int_equal(shop.starts, 0);
    advance(1000);
    command("b spawn");
    expect_answer(RELIVE_OK, "b");
}

static void a_stage_holds_a_durable_actor_and_loses_nothing(void **state)
{
    (void)state;
    open_with_owner();
    shop.stage.mailbox_capacity = 2;
    shop.policy.when_full = RELIVE_HOLD;
    shop_open();
    shop_stall("shop");
    for (int i = 0; i < 6; i++) {
        command("a");
        rig_settle(shop.rig);
    }
    assert_int_equal(shop_depth(), 3);
    advance(STALL_MS);
    expect_answers(6, RELIVE_OK);
}

static relive_status pass_on(relive_turn *turn, void *state, const relive_message *message)
{
    (void)state;
    if (relive_message_is(message, "stall"))
        return RELIVE_FAILED;
    return relive_forward(turn, relive_to(shop.ref));
}

static relive_ref spawn_pool(const relive_supervision *supervision)
{
    const relive_props props = {RELIVE_PROPS_INIT, .receive = pass_on};
    const relive_router router = {RELIVE_ROUTER_INIT, .routing = RELIVE_ROUND_ROBIN, .copies = 2,
                                  .supervision = supervision};
    relive_error error;
    relive_ref pool;
    assert_ok(relive_spawn_router(shop.rig->system, &router, &props, NULL, &pool, &error));
    return pool;
}

static void a_full_stage_redirects_through_a_pool_to_another_stage(void **state)
{
    struct rig *rig = *state;
    relive_ref spare = shop_spawn("spare", (relive_ref){0});
    shop.stage.mailbox_capacity = 1;
    shop.policy.when_full = RELIVE_REDIRECT;
    shop.policy.redirect_to = spawn_pool(NULL);
    shop_open();
    shop_stall("shop");
    submit("a");
    submit("b");
    shop.ref = spare;
    expect_answer(RELIVE_OK, "b");
    rig_expect_silence(rig);
    advance(STALL_MS);
    expect_answer(RELIVE_OK, "a");
}

static int decisions;

static relive_directive look_for_state(relive_turn *turn, void *context, relive_ref child,
                                       const relive_failure *failure)
{
    (void)context;
    (void)child;
    (void)failure;
    decisions++;
    assert_null(relive_state(turn));
    assert_int_equal(relive_seq(turn), 0);
    assert_int_equal(relive_take_snapshot(turn), RELIVE_MISUSE);
    return RELIVE_STOP;
}

static void the_decider_of_a_stage_or_a_router_is_no_durable_actor(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    const relive_raw stall = relive_bytes("stall", "", 0);
    decisions = 0;
    shop.supervision.decider = look_for_state;
    shop_open();
    shop_stall("shop");
    assert_ok(relive_tell(rig->system, relive_to(spawn_pool(&shop.supervision)), &stall.base, NULL,
                          &error));
    rig_settle(rig);
    assert_int_equal(decisions, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SHOP_TEST(a_durable_actors_stage_starts_only_once_the_turn_is_stored),
        SHOP_TEST(the_stage_of_a_turn_that_is_not_stored_answers_its_mail_and_never_starts),
        SHOP_TEST(the_stage_of_a_durable_turn_that_fails_never_starts),
        SHOP_TEST(a_stage_holds_a_durable_actor_and_loses_nothing),
        SHOP_TEST(a_full_stage_redirects_through_a_pool_to_another_stage),
        SHOP_TEST(the_decider_of_a_stage_or_a_router_is_no_durable_actor),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
