/* Sleep racing commands and stops, on real threads. */
#include "tests/runtime/rig.h"

#include "runtime/system.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

enum {
    PATIENCE_MS = 120000,
    SENDERS = 4,
    ACTORS = 6,
};

static struct {
    struct host host;
    struct memory_store *store;
    relive_system *system;
    atomic_int instances[ACTORS];
    atomic_int awake, most_awake, twins, wrong;
} world;

static int number_of(const relive_turn *turn)
{
    return relive_name(turn)[sizeof "count/" - 1] - '0';
}

/* A command is the sender's number, and how many it has sent to this actor before. */
static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    const long *counts = state;
    char *rest;
    long sender = strtol(relive_message_text(command), &rest, 10);
    if (counts[sender] != strtol(rest, NULL, 10))
        return relive_reject(turn, "out of order");
    relive_raw event = relive_message_raw(command);
    return relive_persist(turn, &event.base);
}

static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    (void)edit;
    ((long *)state)[strtol(relive_message_text(event), NULL, 10)]++;
    return RELIVE_OK;
}

static relive_status save(relive_edit *edit, const void *state)
{
    relive_raw counts = relive_bytes("counts", state, SENDERS * sizeof(long));
    return relive_save_as(edit, &counts.base);
}

static relive_status load(relive_edit *edit, void *state, const relive_message *snapshot)
{
    (void)edit;
    memcpy(state, relive_message_data(snapshot, NULL), SENDERS * sizeof(long));
    return RELIVE_OK;
}

static relive_status started(relive_turn *turn, void *context)
{
    (void)context;
    world.twins += ++world.instances[number_of(turn)] > 1;
    int awake = ++world.awake;
    if (awake > world.most_awake)
        world.most_awake = awake;
    return RELIVE_OK;
}

static relive_status stopped(relive_turn *turn, void *context)
{
    (void)context;
    world.awake--;
    world.instances[number_of(turn)]--;
    return RELIVE_OK;
}

static void open_world(uint32_t max_awake)
{
    static const char *const events[] = {"count", NULL};
    static const relive_kind kind = {
        RELIVE_KIND_INIT,     .name = "count",      .state_size = SENDERS * sizeof(long),
        .raw_events = events, .decide = decide,     .apply = apply,
        .save = save,         .load = load,         .snapshot_every = 16,
        .pre_start = started, .post_stop = stopped, .sleep_after_ms = 1};
    static const relive_kind *const kinds[] = {&kind, NULL};
    relive_error error;
    struct backend *backend;
    world.host = rl_system_host();
    world.most_awake = 0;
    assert_non_null(world.store = rl_memory_store_create(&world.host));
    assert_ok(rl_memory_open(world.store, RELIVE_CREATE, &backend, &error));
    const relive_options options = {RELIVE_OPTIONS_INIT, .kinds = kinds, .workers = 3,
                                    .max_awake = max_awake};
    assert_ok(rl_system_open_on(&world.host, backend, &options, &world.system, &error));
}

/* Returns how often an actor fell asleep. */
static uint64_t close_world(void)
{
    relive_error error;
    relive_metrics *metrics;
    assert_ok(relive_metrics_read(world.system, &metrics, &error));
    uint64_t sleeps = metrics->store->sleeps;
    relive_metrics_free(metrics);
    assert_ok(relive_close(world.system, &error));
    rl_memory_store_free(world.store);
    assert_int_equal(world.twins, 0);
    assert_int_equal(world.wrong, 0);
    return sleeps;
}

struct sender {
    pthread_t thread;
    uint64_t number;
    uint64_t first_actor, actors;
    int commands;
    bool is_slow;
};

static relive_status increment(uint64_t sender, uint64_t actor, long before)
{
    char name[32], text[48];
    snprintf(name, sizeof name, "count/%lu", actor);
    int size = snprintf(text, sizeof text, "%lu %ld", sender, before);
    relive_raw command = relive_bytes("count", text, (size_t)size);
    const relive_send_options options = {RELIVE_SEND_OPTIONS_INIT, .timeout_ms = PATIENCE_MS};
    return relive_ask(world.system, relive_to_name(name), &command.base, &options, NULL, NULL);
}

static void *send_all(void *context)
{
    const struct sender *sender = context;
    uint64_t seed = sender->number + 1;
    long sent[ACTORS] = {0};
    for (int i = 0; i < sender->commands; i++) {
        uint64_t actor = sender->first_actor + random_below(&seed, sender->actors);
        world.wrong += increment(sender->number, actor, sent[actor]++) != RELIVE_OK;
        /* The pause is the load: about the idle time, so that the next command meets the sleep. */
        if (sender->is_slow)
            nanosleep(&(struct timespec){.tv_nsec = 800000 + (long)random_below(&seed, 500000)},
                      NULL);
    }
    return NULL;
}

static void run_senders(struct sender model)
{
    struct sender senders[SENDERS];
    for (uint64_t i = 0; i < SENDERS; i++) {
        senders[i] = model;
        senders[i].number = i;
        senders[i].first_actor = model.actors == 1 ? i : 0;
        assert_int_equal(pthread_create(&senders[i].thread, NULL, send_all, &senders[i]), 0);
    }
    for (size_t i = 0; i < SENDERS; i++)
        pthread_join(senders[i].thread, NULL);
}

static void sleep_that_races_10000_slow_increments_loses_none(void **state)
{
    (void)state;
    open_world(0);
    run_senders((struct sender){.actors = 1, .commands = 10000 / SENDERS, .is_slow = true});
    for (uint64_t i = 0; i < SENDERS; i++)
        assert_int_equal(increment(i, i, 10000 / SENDERS), RELIVE_OK);
    assert_true(close_world() > 0);
}

static void senders_that_fight_over_two_seats_are_all_served_in_order(void **state)
{
    (void)state;
    open_world(2);
    run_senders((struct sender){.actors = ACTORS, .commands = 1500});
    assert_true(close_world() > 100);
    assert_in_range(world.most_awake, 1, 2);
}

static void a_stop_by_name_is_never_lost_to_sleep(void **state)
{
    (void)state;
    relive_error error;
    open_world(1);
    struct sender rival = {.first_actor = 1, .actors = ACTORS - 1, .commands = 1500};
    assert_int_equal(pthread_create(&rival.thread, NULL, send_all, &rival), 0);
    for (long i = 0; i < 500; i++) {
        relive_stop_mode mode = i % 2 ? RELIVE_STOP_NOW : RELIVE_STOP_AFTER_MAIL;
        world.wrong += increment(0, 0, i) != RELIVE_OK;
        world.wrong += relive_stop(world.system, relive_to_name("count/0"), mode, PATIENCE_MS,
                                   &error) != RELIVE_OK;
        world.wrong += increment(0, 0, i + 1) != RELIVE_STOPPED;
        world.wrong += relive_recreate(world.system, "count/0", &error) != RELIVE_OK;
    }
    pthread_join(rival.thread, NULL);
    close_world();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sleep_that_races_10000_slow_increments_loses_none),
        cmocka_unit_test(senders_that_fight_over_two_seats_are_all_served_in_order),
        cmocka_unit_test(a_stop_by_name_is_never_lost_to_sleep),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
