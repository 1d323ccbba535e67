/* Which threads run an actor, and that one blocked dispatcher holds up no other. */
#include "base/host.h"
#include "journal/memory.h"
#include "runtime/system.h"
#include "tests/support/support.h"

#include <pthread.h>
#include <relive/relive.h>
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

enum {
    PATIENCE_MS = 60000,
    SENDERS = 4,
    SENDS = 300,
};

/* What one actor's callbacks have seen. */
struct witness {
    atomic_int thread; /* of the first */
    atomic_int strays; /* that ran on another */
    atomic_int calls;
    atomic_int processors; /* that the latest could run on */
    relive_ref ref;
};

static struct world {
    struct host host;
    struct memory_store *store;
    relive_system *system;
    relive_dispatcher dispatchers[2];
    relive_kind kinds[2];
    struct witness witnesses[8];
    atomic_int blocked;
    atomic_bool blocks_in_apply;
    struct latch released;
} world;

static void see(struct witness *witness)
{
    int first = 0;
    cpu_set_t allowed;
    if (!atomic_compare_exchange_strong(&witness->thread, &first, gettid()) && first != gettid())
        witness->strays++;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        witness->processors = CPU_COUNT(&allowed);
    witness->calls++;
}

static void block(void)
{
    world.blocked++;
    rl_wait(&world.host, &world.released, rl_deadline_in(&world.host, 2 * PATIENCE_MS));
}

static void await_blocked(int count)
{
    struct latch never = {0};
    int64_t deadline = rl_deadline_in(&world.host, PATIENCE_MS);
    while (world.blocked < count && rl_monotonic_ns(&world.host) < deadline)
        rl_wait(&world.host, &never, rl_deadline_in(&world.host, 1));
    assert_int_equal(world.blocked, count);
}

/* A durable actor's witness is the first. */
static relive_status hook(relive_turn *turn, void *context)
{
    struct witness **witness = context;
    *witness = relive_argument(turn) ? relive_argument(turn) : world.witnesses;
    see(*witness);
    return RELIVE_OK;
}

static relive_status post_restart(relive_turn *turn, void *context, const relive_failure *failure)
{
    (void)failure;
    return hook(turn, context);
}

static relive_status pre_restart(relive_turn *turn, void *context, const relive_failure *failure,
                                 const relive_message *message)
{
    (void)message;
    return post_restart(turn, context, failure);
}

static void release(void *context)
{
    see(*(struct witness **)context);
}

static relive_props props_on(const char *dispatcher);

static relive_status receive(relive_turn *turn, void *context, const relive_message *message)
{
    const relive_props child = props_on("second");
    const relive_spawn_options options = {RELIVE_SPAWN_OPTIONS_INIT,
                                          .argument = &world.witnesses[7]};
    hook(turn, context);
    if (relive_message_is(message, "block"))
        block();
    if (relive_message_is(message, "spawn"))
        return relive_turn_spawn(turn, &child, &options, &world.witnesses[7].ref);
    return relive_message_is(message, "fail") ? relive_fail(turn, 0, "as told") : RELIVE_OK;
}

static relive_props props_on(const char *dispatcher)
{
    return (relive_props){RELIVE_PROPS_INIT,
                          .receive = receive,
                          .state_size = sizeof(void *),
                          .pre_start = hook,
                          .post_stop = hook,
                          .pre_restart = pre_restart,
                          .post_restart = post_restart,
                          .release = release,
                          .dispatcher = dispatcher};
}

static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    (void)state;
    const relive_raw event = relive_message_raw(command);
    relive_status status = receive(turn, relive_context(turn), command);
    return status == RELIVE_OK ? relive_persist(turn, &event.base) : status;
}

static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    (void)edit;
    (void)state;
    if (relive_message_is(event, "slow") && world.blocks_in_apply)
        block();
    see(world.witnesses);
    return RELIVE_OK;
}

static int set_up(void **state)
{
    static const char *const events[] = {"ping", "slow", NULL};
    static const char *const names[] = {"first", "second"};
    (void)state;
    world = (struct world){.host = rl_system_host()};
    assert_non_null(world.store = rl_memory_store_create(&world.host));
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        world.dispatchers[i] = (relive_dispatcher){RELIVE_DISPATCHER_INIT, .name = names[i]};
        world.kinds[i] = (relive_kind){RELIVE_KIND_INIT,       .name = names[i],
                                       .dispatcher = names[i], .state_size = 1,
                                       .raw_events = events,   .decide = decide,
                                       .apply = apply,         .context_size = sizeof(void *),
                                       .pre_start = hook,      .post_stop = hook,
                                       .recovered = hook,      .release_context = release};
    }
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    rl_latch_open(&world.released);
    relive_status status = relive_close(world.system, NULL);
    rl_memory_store_free(world.store);
    return status != RELIVE_OK;
}

static relive_status try_open(relive_error *error)
{
    struct backend *backend;
    static const relive_dispatcher *const dispatchers[] = {&world.dispatchers[0],
                                                           &world.dispatchers[1], NULL};
    static const relive_kind *const kinds[] = {&world.kinds[0], &world.kinds[1], NULL};
    const relive_options options = {RELIVE_OPTIONS_INIT, .kinds = kinds, .workers = 1,
                                    .max_recoveries = 1, .dispatchers = dispatchers};
    assert_int_equal(relive_close(world.system, NULL), RELIVE_OK);
    assert_int_equal(rl_memory_open(world.store, RELIVE_CREATE, &backend, NULL), RELIVE_OK);
    return rl_system_open_on(&world.host, backend, &options, &world.system, error);
}

static void open_system(void)
{
    relive_error error;
    assert_ok(try_open(&error));
}

static relive_address spawn_on(const char *dispatcher, size_t index)
{
    relive_error error;
    struct witness *witness = &world.witnesses[index];
    const relive_props props = props_on(dispatcher);
    const relive_spawn_options options = {RELIVE_SPAWN_OPTIONS_INIT, .argument = witness};
    assert_ok(relive_spawn(world.system, &props, &options, &witness->ref, &error));
    return relive_to(witness->ref);
}

static void tell(relive_address to, const char *type)
{
    relive_error error;
    const relive_raw message = relive_bytes(type, "", 0);
    assert_ok(relive_tell(world.system, to, &message.base, NULL, &error));
}

static relive_status ask(relive_address to, const char *type)
{
    const relive_raw message = relive_bytes(type, "", 0);
    const relive_send_options patient = {RELIVE_SEND_OPTIONS_INIT, .timeout_ms = PATIENCE_MS};
    return relive_ask(world.system, to, &message.base, &patient, NULL, NULL);
}

static void stop(relive_address actor)
{
    relive_error error;
    assert_ok(relive_stop(world.system, actor, RELIVE_STOP_NOW, PATIENCE_MS, &error));
}

static void expect_restart(relive_address actor)
{
    assert_int_equal(ask(actor, "ping"), RELIVE_OK);
    assert_int_equal(ask(actor, "fail"), RELIVE_FAILED);
    assert_int_equal(ask(actor, "ping"), RELIVE_OK);
}

static void a_pool_runs_as_many_at_once_as_it_has_threads(void **state)
{
    (void)state;
    world.dispatchers[0].threads = 3;
    open_system();
    for (size_t i = 0; i < 4; i++)
        tell(spawn_on("first", i), "block");
    await_blocked(3);
    assert_int_equal(ask(spawn_on(NULL, 4), "ping"), RELIVE_OK);
    assert_int_equal(world.blocked, 3);
    rl_latch_open(&world.released);
    await_blocked(4);
}

static void a_group_shares_one_thread(void **state)
{
    (void)state;
    open_system();
    for (size_t i = 0; i < 4; i++)
        expect_restart(spawn_on("first", i));
    expect_restart(spawn_on("default", 4));
    for (size_t i = 0; i < 4; i++) {
        assert_int_equal(world.witnesses[i].thread, world.witnesses[0].thread);
        assert_int_equal(world.witnesses[i].strays, 0);
    }
    assert_int_not_equal(world.witnesses[4].thread, world.witnesses[0].thread);
}

static void an_own_thread_runs_every_callback_across_restarts(void **state)
{
    (void)state;
    world.dispatchers[0].thread_per_actor = true;
    open_system();
    const relive_address actors[] = {relive_to_name("first/1"), spawn_on("first", 1),
                                     spawn_on("first", 2)};
    for (size_t i = 0; i < COUNT_OF(actors); i++)
        expect_restart(actors[i]);
    stop(actors[1]);
    assert_int_equal(relive_shutdown(world.system, PATIENCE_MS, NULL), RELIVE_OK);
    for (size_t i = 0; i < COUNT_OF(actors); i++) {
        assert_int_equal(world.witnesses[i].strays, 0);
        assert_int_not_equal(world.witnesses[i].thread, world.witnesses[(i + 1) % 3].thread);
    }
    /* Three messages, and for each of two instances a start, a leave and a release. A durable
     * actor also recovers twice, applies two events, and replays one. */
    assert_int_equal(world.witnesses[0].calls, 14);
    assert_int_equal(world.witnesses[1].calls, 9);
    assert_int_equal(world.witnesses[2].calls, 9);
}

static void own_threads_run_out_and_are_used_again(void **state)
{
    (void)state;
    relive_error error;
    const relive_props props = props_on("first");
    const relive_spawn_options named = {RELIVE_SPAWN_OPTIONS_INIT, .name = "one"};
    world.dispatchers[0].thread_per_actor = true;
    world.dispatchers[0].threads = 2;
    open_system();
    assert_ok(relive_spawn(world.system, &props, &named, NULL, &error));
    relive_address second = spawn_on("first", 1);
    assert_status(relive_spawn(world.system, &props, NULL, NULL, &error), RELIVE_OVERLOADED,
                  &error);
    assert_contains(error.message, "all 2 threads of the dispatcher 'first'");
    assert_status(relive_spawn(world.system, &props, &named, NULL, &error), RELIVE_EXISTS, &error);
    assert_int_equal(ask(relive_to_name("first/1"), "ping"), RELIVE_OVERLOADED);
    for (int i = 0; i < 50; i++) {
        stop(second);
        second = spawn_on("first", 1);
    }
    assert_int_equal(ask(second, "ping"), RELIVE_OK);
    assert_int_equal(world.witnesses[1].strays, 0);
}

static void pinning_binds_its_own_threads_and_no_others(void **state)
{
    (void)state;
    cpu_set_t allowed, pinned;
    assert_int_equal(sched_getaffinity(0, sizeof allowed, &allowed), 0);
    world.dispatchers[0].has_cpu = true;
    for (uint32_t cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed))
            world.dispatchers[0].cpu = cpu;
    world.dispatchers[0].thread_per_actor = world.dispatchers[1].thread_per_actor = true;
    open_system();
    spawn_on("second", 0);
    for (size_t i = 1; i < 3; i++) {
        assert_int_equal(ask(spawn_on("first", i), "spawn"), RELIVE_OK);
        assert_int_equal(sched_getaffinity(world.witnesses[i].thread, sizeof pinned, &pinned), 0);
        assert_true(CPU_COUNT(&pinned) == 1 && CPU_ISSET(world.dispatchers[0].cpu, &pinned));
        assert_int_equal(ask(relive_to(world.witnesses[7].ref), "ping"), RELIVE_OK);
        assert_int_equal(world.witnesses[7].processors, CPU_COUNT(&allowed));
    }
}

static void a_processor_that_is_not_there_is_refused_at_the_opening(void **state)
{
    (void)state;
    relive_error error;
    world.dispatchers[1].has_cpu = true;
    world.dispatchers[1].cpu = 100000;
    for (int own = 0; own < 2; own++) {
        world.dispatchers[1].thread_per_actor = own;
        assert_status(try_open(&error), RELIVE_INVALID, &error);
        assert_contains(error.message, "the dispatcher 'second': `cpu` is 100000");
    }
}

static void blocked_dispatchers_hold_up_neither_mail_nor_restarts_elsewhere(void **state)
{
    (void)state;
    open_system();
    tell(spawn_on(NULL, 1), "block");
    tell(spawn_on("first", 2), "block");
    await_blocked(2);
    relive_address plain = spawn_on("second", 3);
    expect_restart(plain);
    expect_restart(relive_to_name("second/1"));
    stop(plain);
}

static void a_blocked_recovery_holds_up_none_elsewhere(void **state)
{
    (void)state;
    open_system();
    assert_int_equal(ask(relive_to_name("first/1"), "slow"), RELIVE_OK);
    assert_int_equal(ask(relive_to_name("second/1"), "ping"), RELIVE_OK);
    open_system();
    world.blocks_in_apply = true;
    tell(relive_to_name("first/1"), "ping");
    await_blocked(1);
    assert_int_equal(ask(relive_to_name("second/1"), "ping"), RELIVE_OK);
}

/* Each round goes to a name that all the threads wake at once. */
static void *send_to_new_names(void *refusals)
{
    const relive_raw message = relive_bytes("ping", "", 0);
    for (int i = 0; i < SENDS; i++) {
        char name[32];
        snprintf(name, sizeof name, "first/%d", i / 3);
        *(int *)refusals +=
            relive_tell(world.system, relive_to_name(name), &message.base, NULL, NULL) != RELIVE_OK;
    }
    return NULL;
}

static void threads_that_are_held_lose_nothing(void **state)
{
    (void)state;
    const relive_mailbox_policy hold = {RELIVE_MAILBOX_POLICY_INIT, .when_full = RELIVE_HOLD,
                                        .hold_timeout_ms = PATIENCE_MS};
    relive_counts counts = {RELIVE_COUNTS_INIT};
    pthread_t threads[SENDERS];
    int refusals[SENDERS] = {0};
    world.kinds[0].mailbox_capacity = 1;
    world.kinds[0].mailbox_policy = &hold;
    open_system();
    for (size_t i = 0; i < SENDERS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, send_to_new_names, &refusals[i]), 0);
    for (size_t i = 0; i < SENDERS; i++)
        assert_int_equal(pthread_join(threads[i], NULL), 0);
    for (size_t i = 0; i < SENDERS; i++)
        assert_int_equal(refusals[i], 0);
    assert_int_equal(relive_shutdown(world.system, PATIENCE_MS, NULL), RELIVE_OK);
    assert_int_equal(relive_count(world.system, &counts, NULL), RELIVE_OK);
    assert_int_equal(counts.handled, SENDERS * SENDS);
}

#define WORLD_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WORLD_TEST(a_pool_runs_as_many_at_once_as_it_has_threads),
        WORLD_TEST(a_group_shares_one_thread),
        WORLD_TEST(an_own_thread_runs_every_callback_across_restarts),
        WORLD_TEST(own_threads_run_out_and_are_used_again),
        WORLD_TEST(pinning_binds_its_own_threads_and_no_others),
        WORLD_TEST(a_processor_that_is_not_there_is_refused_at_the_opening),
        WORLD_TEST(blocked_dispatchers_hold_up_neither_mail_nor_restarts_elsewhere),
        WORLD_TEST(a_blocked_recovery_holds_up_none_elsewhere),
        WORLD_TEST(threads_that_are_held_lose_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
