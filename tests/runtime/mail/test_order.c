/* Messages and timers keep their order when a name passes to a new actor.
 *
 * A worker that is preempted is played by an allocator or a clock that lets all others go on. */
#include "tests/runtime/mail/relay.h"

#include <string.h>

enum {
    BALLAST_BYTES = 3 << 20
};

static struct {
    struct rig *rig;
    relive_status (*decide)(relive_turn *turn, const void *state, const relive_message *command);
    relive_kind child;
    const relive_kind *kinds[3];
    struct allocator allocator; /* the rig's own */
    struct clock clock;
    void *ballast;
    void (*at_ballast)(struct rig *rig); /* once, when that is freed */
    void (*at_clock)(struct rig *rig);   /* once, when a step next reads the clock */
} world;

static const relive_props child_props = {RELIVE_PROPS_INIT, .kind = &world.child};
static const relive_spawn_options child_name = {RELIVE_SPAWN_OPTIONS_INIT, .name = "child/1"};

static void run_once(void (**hook)(struct rig *rig))
{
    void (*meanwhile)(struct rig * rig) = *hook;
    *hook = NULL;
    if (meanwhile)
        meanwhile(world.rig);
}

static void *allocate(void *context, size_t size)
{
    void *memory = world.allocator.allocate(context, size);
    if (size >= BALLAST_BYTES && world.at_ballast)
        world.ballast = memory;
    return memory;
}

static void release(void *context, void *memory)
{
    if (memory && memory == world.ballast)
        run_once(&world.at_ballast);
    world.allocator.release(context, memory);
}

static int64_t monotonic_ns(void *context)
{
    if (world.rig->manual.depth)
        run_once(&world.at_clock);
    return world.clock.monotonic_ns(context);
}

/* Leaves a message in the mailbox of relay/b, behind a command that is turned away first. */
static void queue_mail_and_stop(struct rig *rig)
{
    static const char zeros[BALLAST_BYTES];
    relive_error error;
    relive_raw ballast = relive_bytes("ballast", zeros, sizeof zeros);
    assert_ok(relive_tell(rig->system, relive_to_name("relay/b"), &ballast.base, NULL, &error));
    relay_ask(rig, "relay/a", "post relay/b 1", RELIVE_OK);
    assert_ok(relive_stop(rig->system, relive_to_name("relay/b"), RELIVE_STOP_NOW, 0, &error));
}

/* The relay, with more lines: "quit", "spawn" and "timers". */
static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    const char *line = relive_message_text(command);
    if (strcmp(line, "quit") == 0)
        queue_mail_and_stop(world.rig);
    if (strcmp(line, "spawn") == 0)
        relive_turn_spawn(turn, &child_props, &child_name, NULL);
    if (strcmp(line, "timers") == 0) {
        relive_raw first = relive_bytes("line", "1", 1), second = relive_bytes("line", "2", 1);
        relive_schedule_in(turn, "first", &first.base, 1000, 0);
        relive_schedule_in(turn, "second", &second.base, 2000, 0);
    }
    return world.decide(turn, state, command);
}

static int set_up(void **state)
{
    rig_set_up(state);
    relay_init();
    struct rig *rig = *state;
    memset(&world, 0, sizeof world);
    world.rig = rig;
    world.decide = relay.kind.decide;
    relay.kind.decide = decide;
    world.child = relay.kind;
    world.child.name = "child";
    world.child.spawned = true;
    world.kinds[0] = &relay.kind;
    world.kinds[1] = &world.child;
    world.allocator = rig->memory.allocator;
    rig->memory.allocator.allocate = allocate;
    rig->memory.allocator.release = release;
    world.clock = rig->manual.clock;
    rig->manual.clock.monotonic_ns = monotonic_ns;
    rig->options.throughput_deadline_us = 1000000; /* so each actor's slice reads the clock first */
    rig_open(rig, world.kinds);
    return 0;
}

#define ORDER_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, rig_tear_down)

static void recreate_and_post(struct rig *rig)
{
    relive_error error;
    assert_ok(relive_recreate(rig->system, "relay/b", &error));
    relay_ask(rig, "relay/a", "post relay/b 2", RELIVE_OK);
}

static void no_message_overtakes_one_that_a_stopped_actor_has_yet_to_turn_away(void **state)
{
    struct rig *rig = *state;
    world.at_ballast = recreate_and_post;
    relay_ask(rig, "relay/b", "quit", RELIVE_OK);
    rl_manual_host_advance(&rig->manual, 10000);
    assert_string_equal(relay_history(rig->system, "relay/b"), ":quit a:1 a:2");
}

/* For a second a child has its name and takes mail. Then its parent's turn is lost, which frees the
 * name, and `meanwhile` runs just before the child can stop. */
static void spawn_in_a_turn_that_is_lost(struct rig *rig, void (*meanwhile)(struct rig *rig))
{
    relive_raw spawn = relive_bytes("line", "spawn", 5);
    rig->manual.paused = RIG_WRITER;
    rig_send(rig, relive_to_name("relay/parent"), &spawn.base, NULL, 0);
    rl_manual_host_advance(&rig->manual, 1000);
    rl_memory_store_fail_commit(rig->store, COMMIT_REFUSED, 1);
    rig->manual.paused = RIG_WORKERS;
    relive_answer_free(rig_take(rig, RELIVE_NOT_STORED));
    rl_manual_host_advance(&rig->manual, 100);
    rig->manual.paused = NULL;
    world.at_clock = meanwhile;
    rl_manual_host_advance(&rig->manual, 20000);
}

static void spawn_child(struct rig *rig)
{
    relive_error error;
    assert_ok(relive_spawn(rig->system, &child_props, &child_name, NULL, &error));
}

static void spawn_and_post(struct rig *rig)
{
    spawn_child(rig);
    relay_ask(rig, "relay/a", "post child/1 2", RELIVE_OK);
}

static void no_message_overtakes_one_that_is_left_with_an_unwanted_child(void **state)
{
    struct rig *rig = *state;
    relay_ask(rig, "relay/a", "post child/1 1", RELIVE_OK);
    spawn_in_a_turn_that_is_lost(rig, spawn_and_post);
    assert_string_equal(relay_history(rig->system, "child/1"), "a:1 a:2");
}

static void spawn_and_wait(struct rig *rig)
{
    spawn_child(rig);
    rl_manual_host_advance(&rig->manual, 1000);
}

static void no_timer_overtakes_one_that_is_left_with_an_unwanted_child(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    spawn_child(rig);
    relay_ask(rig, "child/1", "timers", RELIVE_OK);
    assert_ok(relive_stop(rig->system, relive_to_name("child/1"), RELIVE_STOP_NOW, 1000, &error));
    spawn_in_a_turn_that_is_lost(rig, spawn_and_wait);
    assert_string_equal(relay_history(rig->system, "child/1"), ":timers :1 :2");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ORDER_TEST(no_message_overtakes_one_that_a_stopped_actor_has_yet_to_turn_away),
        ORDER_TEST(no_message_overtakes_one_that_is_left_with_an_unwanted_child),
        ORDER_TEST(no_timer_overtakes_one_that_is_left_with_an_unwanted_child),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
