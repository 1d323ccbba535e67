/* A pool and a stage on threads of their own hold each other in a circle, fail and are stopped,
 * while another thread reads the metrics, up to and through the shutdown. */
#include "tests/support/support.h"

#include <pthread.h>
#include <relive/relive.h>
#include <stdio.h>
#include <string.h>

enum {
    CIRCLES = 12,
    REQUESTS = 300,
    LAPS = 3,
    PATIENCE_MS = 60000,
};

struct circle {
    relive_ref pool;
    relive_ref stage;
    atomic_uint batches;
};

struct request {
    uint32_t key;
    uint32_t laps_left;
};

struct run {
    relive_system *system;
    struct circle circles[CIRCLES];
    atomic_bool is_over;
    atomic_uint faults;
};

static relive_status to_stage(relive_turn *turn, void *state, const relive_message *message)
{
    (void)state;
    (void)message;
    const struct circle *circle = relive_argument(turn);
    return relive_forward(turn, relive_to(circle->stage));
}

static relive_status describe(void *argument, const relive_message *message, relive_traits *traits)
{
    (void)argument;
    traits->key = traits->group = relive_message_data(message, &traits->key_size);
    traits->group_size = 1;
    return RELIVE_OK;
}

static relive_status to_pool(void *state, const relive_item *items, size_t count)
{
    (void)state;
    struct circle *circle = relive_argument(items[0].turn);
    for (size_t i = 0; i < count; i++) {
        struct request request;
        memcpy(&request, relive_message_data(items[i].message, NULL), sizeof request);
        const relive_raw next = relive_bytes("request", &request, sizeof request);
        if (request.laps_left--)
            relive_forward_as(items[i].turn, relive_to(circle->pool), &next.base);
    }
    return atomic_fetch_add(&circle->batches, 1) % 17 == 16 ? RELIVE_FAILED : RELIVE_OK;
}

static void *read_metrics(void *context)
{
    struct run *run = context;
    while (!atomic_load(&run->is_over)) {
        relive_metrics *metrics;
        if (relive_metrics_read(run->system, &metrics, NULL) != RELIVE_OK)
            atomic_fetch_add(&run->faults, 1);
        relive_metrics_free(metrics);
        sched_yield();
    }
    return NULL;
}

static void spawn_circle(struct run *run, int number)
{
    struct circle *circle = &run->circles[number];
    char name[32];
    snprintf(name, sizeof name, "circle-%d", number);
    const relive_mailbox_policy hold = {RELIVE_MAILBOX_POLICY_INIT, .when_full = RELIVE_HOLD};
    const relive_props copy = {RELIVE_PROPS_INIT,       .receive = to_stage, .mailbox_capacity = 8,
                               .mailbox_policy = &hold, .dispatcher = "own", .stage = name};
    const relive_props performer = {RELIVE_PROPS_INIT, .receive_bulk = to_pool, .batch_size = 4,
                                    .dispatcher = "own", .stage = name};
    const relive_routing routing = (relive_routing)(RELIVE_ROUND_ROBIN + number % 4);
    const relive_router router = {RELIVE_ROUTER_INIT, .routing = routing, .copies = 2,
                                  .key = routing == RELIVE_CONSISTENT_HASH ? relive_message_data
                                                                           : NULL};
    const relive_stage stage = {
        RELIVE_STAGE_INIT, .performer = &performer, .performers = 2,        .describe = describe,
        .max_age_ms = 1,   .mailbox_capacity = 16,  .mailbox_policy = &hold};
    const relive_spawn_options options = {RELIVE_SPAWN_OPTIONS_INIT, .argument = circle};
    relive_error error;
    assert_ok(relive_spawn_stage(run->system, &stage, &options, &circle->stage, &error));
    assert_ok(relive_spawn_router(run->system, &router, &copy, &options, &circle->pool, &error));
}

/* Returns how many answers are still owed. One that is refused waits for an answer, if any is owed.
 */
static size_t load(const struct circle *circle, relive_inbox *inbox)
{
    size_t owed = 0;
    for (uint32_t i = 0; i < REQUESTS; i++) {
        const struct request request = {i % 7, LAPS};
        const relive_raw message = relive_bytes("request", &request, sizeof request);
        if (relive_send(inbox, relive_to(circle->pool), &message.base, NULL, i, NULL) ==
            RELIVE_OK) {
            owed++;
        } else if (owed) {
            relive_answer *answer = relive_inbox_take(inbox, PATIENCE_MS);
            assert_non_null(answer);
            relive_answer_free(answer);
            owed--;
        }
    }
    return owed;
}

static void expect_nothing_queued(relive_system *system)
{
    relive_error error;
    relive_metrics *metrics;
    assert_ok(relive_metrics_read(system, &metrics, &error));
    const relive_counts *counts = metrics->counts;
    assert_int_equal(counts->sent, counts->handled + counts->refused + counts->dead_letters);
    for (const relive_meter *const *meter = metrics->stages; *meter; meter++)
        assert_int_equal((*meter)->queue_depth, 0);
    relive_metrics_free(metrics);
}

static void every_request_is_answered_once_and_counted(void **state)
{
    (void)state;
    static const relive_stop_mode modes[] = {RELIVE_STOP_NOW, RELIVE_STOP_AFTER_MAIL, RELIVE_KILL};
    static struct run run;
    const relive_dispatcher own = {RELIVE_DISPATCHER_INIT, .name = "own", .thread_per_actor = true};
    const relive_dispatcher *const dispatchers[] = {&own, NULL};
    const relive_options options = {RELIVE_OPTIONS_INIT, .workers = 2, .dispatchers = dispatchers};
    relive_error error;
    relive_inbox *inbox;
    pthread_t reader;
    assert_ok(relive_open(&options, &run.system, &error));
    assert_ok(relive_inbox_open(run.system, &inbox, &error));
    assert_int_equal(pthread_create(&reader, NULL, read_metrics, &run), 0);
    size_t owed = 0;
    for (int i = 0; i < CIRCLES; i++) {
        spawn_circle(&run, i);
        owed += load(&run.circles[i], inbox);
        relive_ref stopped = i % 2 ? run.circles[i].pool : run.circles[i].stage;
        if (i < CIRCLES / 2)
            assert_ok(
                relive_stop(run.system, relive_to(stopped), modes[i % 3], PATIENCE_MS, &error));
    }
    assert_ok(relive_shutdown(run.system, PATIENCE_MS, &error));
    atomic_store(&run.is_over, true);
    pthread_join(reader, NULL);

    for (relive_answer *answer; (answer = relive_inbox_take(inbox, 0)); owed--)
        relive_answer_free(answer);
    assert_int_equal(owed, 0);
    assert_int_equal(atomic_load(&run.faults), 0);
    expect_nothing_queued(run.system);
    relive_inbox_close(inbox);
    assert_ok(relive_close(run.system, &error));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_request_is_answered_once_and_counted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
