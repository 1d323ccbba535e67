/* Spawning, supervising and stopping a pool. */
#include "base/bytes.h"
#include "tests/runtime/routers/pool.h"

#define POOL relive_to(world.pool)

static void a_copy_keeps_its_mail_and_its_turn_while_it_restarts(void **state)
{
    (void)state;
    world.supervision.backoff_min_ms = 100;
    spawn_pool(RELIVE_ROUND_ROBIN, 2);
    tell(POOL, "fail");
    expect_words("fail ||");
    tell_letters("abcd");
    expect_words("|a c |");
    rl_manual_host_advance(&world.rig.manual, 100);
    expect_words("b d ||");
    assert_int_equal(world.starts, 3);
}

static relive_directive always_restart(relive_turn *turn, void *context, relive_ref child,
                                       const relive_failure *failure)
{
    (void)turn;
    (void)context;
    (void)child;
    (void)failure;
    return RELIVE_RESTART;
}

static void a_router_that_restarts_restarts_its_copies_and_loses_no_mail(void **state)
{
    (void)state;
    const relive_supervision guardian = {RELIVE_SUPERVISION_INIT, .decider = always_restart,
                                         .backoff_min_ms = 100};
    world.rig.options.guardian = &guardian;
    rig_reopen(&world.rig, NULL);
    spawn_pool(RELIVE_ROUND_ROBIN, 2);
    tell(POOL, "fatal");
    expect_words("fatal ||");
    tell_letters("abcd");
    expect_words("||");
    rl_manual_host_advance(&world.rig.manual, 100);
    expect_words("b d |a c |");
    assert_int_equal(world.starts, 4);
}

static void the_router_stops_when_its_last_copy_has(void **state)
{
    (void)state;
    relive_error error;
    world.supervision.has_max_restarts = true;
    for (relive_routing routing = RELIVE_ROUND_ROBIN; routing <= RELIVE_SMALLEST_MAILBOX;
         routing++) {
        spawn_pool(routing, 2);
        tell(copy_at(1), "fail");
        assert_true(is_alive("/user/pool"));
        assert_int_equal(ask_pool("a", "key"), 0);
        tell(copy_at(0), "fail");
        assert_false(is_alive("/user/pool"));
        assert_status(try_tell(POOL, "b", "key", &error), RELIVE_STOPPED, &error);
        expect_words("a fail |fail |");
    }
}

static void a_stop_after_mail_drains_each_copy_across_a_restart(void **state)
{
    (void)state;
    relive_error error;
    world.supervision.backoff_min_ms = 100;
    spawn_pool(RELIVE_ROUND_ROBIN, 2);
    tell(POOL, "fail");
    tell_letters("abcd");
    assert_ok(relive_stop(world.rig.system, POOL, RELIVE_STOP_AFTER_MAIL, 0, &error));
    assert_status(try_tell(POOL, "late", NULL, &error), RELIVE_STOPPED, &error);
    stop_and_wait(POOL, RELIVE_STOP_AFTER_MAIL);
    expect_words("fail b d |a c |");
    assert_int_equal(rig_counts(&world.rig).dead_letters, 1);
}

static void a_stop_now_or_a_kill_makes_dead_letters_of_the_copies_mail(void **state)
{
    (void)state;
    world.supervision.backoff_min_ms = 100;
    const relive_stop_mode modes[] = {RELIVE_STOP_NOW, RELIVE_KILL};
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        spawn_pool(RELIVE_BROADCAST, 2);
        tell(POOL, "fail");
        tell_letters("ab");
        expect_words("fail |fail |");
        stop_and_wait(POOL, modes[i]);
        expect_words("||");
        assert_int_equal(rig_counts(&world.rig).dead_letters, 4 * (i + 1));
    }
}

static void an_actor_spawns_a_pool_as_its_child(void **state)
{
    (void)state;
    relive_address boss = spawn_plain_boss();
    tell(boss, "spawn");
    tell(boss, "flood a");
    expect_words("a a |a |");
    assert_true(is_alive("/user/boss/pool/1"));
    stop_and_wait(boss, RELIVE_STOP_NOW);
    assert_int_equal(rig_counts(&world.rig).actors, 2);
}

static void a_durable_actors_pool_starts_only_once_the_turn_is_stored(void **state)
{
    (void)state;
    rl_memory_store_fail_commit(world.rig.store, COMMIT_REFUSED, 0);
    tell(DURABLE_BOSS, "spawn");
    assert_false(is_alive("/durable/boss/1/pool"));
    assert_int_not_equal(world.pool.id, 0);

    world.rig.manual.paused = RIG_WRITER;
    tell(DURABLE_BOSS, "spawn");
    assert_true(is_alive("/durable/boss/1/pool"));
    tell_letters("ab");
    expect_words("||");
    assert_int_equal(world.starts, 0);
    world.rig.manual.paused = NULL;
    expect_words("a |b |");
}

static void expect_refusal(relive_status status, const char *words)
{
    relive_error error;
    assert_status(try_spawn_pool(&error), status, &error);
    assert_contains(error.message, words);
    assert_int_equal(world.pool.id, 0);
}

static void senseless_settings_are_refused_by_name(void **state)
{
    (void)state;
    const relive_dispatcher own = {RELIVE_DISPATCHER_INIT, .name = "own", .threads = 2,
                                   .thread_per_actor = true};
    relive_kind spawned = *world.rig.options.kinds[0];
    spawned.spawned = true;
    world.rig.options.dispatchers = (const relive_dispatcher *const[]){&own, NULL};
    rig_reopen(&world.rig, (const relive_kind *const[]){&spawned, NULL});
    const relive_supervision jitter = {RELIVE_SUPERVISION_INIT, .backoff_jitter_percent = 5};
    const relive_routing turns = RELIVE_ROUND_ROBIN;
    const struct {
        relive_router router;
        const char *words;
    } cases[] = {
        {{.routing = turns, .copies = 1}, "relive_router"},
        {{RELIVE_ROUTER_INIT, .copies = 1}, "`routing`"},
        {{RELIVE_ROUTER_INIT, .routing = 5, .copies = 1}, "`routing`"},
        {{RELIVE_ROUTER_INIT, .routing = turns}, "`copies` is 0"},
        {{RELIVE_ROUTER_INIT, .routing = turns, .copies = 1025}, "`copies` is 1025"},
        {{RELIVE_ROUTER_INIT, .routing = turns, .copies = 1, .key = relive_message_data}, "`key`"},
        {{RELIVE_ROUTER_INIT, .routing = turns, .copies = 1, .supervision = &jitter}, "backoff"},
        {{RELIVE_ROUTER_INIT, .routing = turns, .copies = 3}, "`threads`"},
    };
    world.props.dispatcher = "own";
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        world.router = cases[i].router;
        expect_refusal(RELIVE_INVALID, cases[i].words);
    }
    world.props = (relive_props){RELIVE_PROPS_INIT, .kind = &spawned};
    expect_refusal(RELIVE_INVALID, "`kind`");
    assert_status(relive_spawn_router(world.rig.system, NULL, &world.props, NULL, NULL, NULL),
                  RELIVE_MISUSE, NULL);
    assert_status(relive_turn_spawn_router(NULL, &world.router, &world.props, NULL, NULL),
                  RELIVE_MISUSE, NULL);
    assert_int_equal(rig_counts(&world.rig).actors, 1);
    rig_close(&world.rig);
}

static void if_one_copy_cannot_be_made_none_starts_and_the_name_is_free(void **state)
{
    (void)state;
    relive_error error;
    world.rig.options.max_actors = 4;
    rig_reopen(&world.rig, NULL);
    world.router.copies = 4;
    expect_refusal(RELIVE_OVERLOADED, "copy 3");
    world.router.copies = 3;
    relive_status status = RELIVE_NO_MEMORY;
    for (long allocation = 1; status == RELIVE_NO_MEMORY; allocation++) {
        rig_settle(&world.rig);
        assert_int_equal(rig_counts(&world.rig).actors, 1);
        assert_int_equal(world.starts, 0);
        atomic_store(&world.rig.memory.countdown, allocation);
        status = try_spawn_pool(&error);
        atomic_store(&world.rig.memory.countdown, 0);
    }
    assert_ok(status);
    tell_letters("abc");
    expect_words("a |b |c |");
}

static void a_second_pool_cannot_take_the_name(void **state)
{
    (void)state;
    spawn_pool(RELIVE_ROUND_ROBIN, 2);
    expect_refusal(RELIVE_EXISTS, "'pool' is taken");
    assert_true(is_alive("/user/pool/1"));
    assert_int_equal(world.starts, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        POOL_TEST(a_copy_keeps_its_mail_and_its_turn_while_it_restarts),
        POOL_TEST(a_router_that_restarts_restarts_its_copies_and_loses_no_mail),
        POOL_TEST(the_router_stops_when_its_last_copy_has),
        POOL_TEST(a_stop_after_mail_drains_each_copy_across_a_restart),
        POOL_TEST(a_stop_now_or_a_kill_makes_dead_letters_of_the_copies_mail),
        POOL_TEST(an_actor_spawns_a_pool_as_its_child),
        POOL_TEST(a_durable_actors_pool_starts_only_once_the_turn_is_stored),
        POOL_TEST(senseless_settings_are_refused_by_name),
        POOL_TEST(if_one_copy_cannot_be_made_none_starts_and_the_name_is_free),
        POOL_TEST(a_second_pool_cannot_take_the_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
