/* Real threads send to a pool whose copies fail, hold them and stop, until it has none left. */
#include "tests/support/support.h"

#include <pthread.h>
#include <relive/relive.h>
#include <string.h>

enum {
    SENDERS = 3,
    COPIES = 4,
    LIFETIME = 500, /* messages, times one more than the copy's number */
    ROUNDS = 3,
};

struct numbered {
    uint32_t sender;
    uint32_t number;
};

struct run {
    relive_system *system;
    relive_ref pool;
    atomic_uint senders;
    atomic_uint faults;
    struct {
        uint32_t handled;
        uint32_t last[SENDERS];
    } copies[COPIES];
};

static relive_status receive(relive_turn *turn, void *state, const relive_message *message)
{
    (void)state;
    struct run *run = relive_host(turn);
    struct numbered got;
    memcpy(&got, relive_message_data(message, NULL), sizeof got);
    uint32_t index = (uint32_t)(relive_name(turn)[0] - '0');
    if (got.number <= run->copies[index].last[got.sender])
        atomic_fetch_add(&run->faults, 1);
    run->copies[index].last[got.sender] = got.number;
    uint32_t handled = ++run->copies[index].handled;
    if (handled == LIFETIME * (index + 1))
        return relive_turn_stop(turn, relive_to(relive_self(turn)), RELIVE_STOP_NOW);
    return handled % 97 ? RELIVE_OK : relive_fail(turn, 1, "now and then");
}

static void *send_until_it_stops(void *context)
{
    struct run *run = context;
    struct numbered next = {.sender = atomic_fetch_add(&run->senders, 1)};
    relive_raw message = relive_bytes("numbered", &next, sizeof next);
    relive_status status;
    do {
        next.number++;
        status = relive_tell(run->system, relive_to(run->pool), &message.base, NULL, NULL);
    } while (status == RELIVE_OK);
    if (status != RELIVE_STOPPED)
        atomic_fetch_add(&run->faults, 1);
    return NULL;
}

static void run_pool(relive_routing routing)
{
    relive_error error;
    struct run run = {0};
    const relive_options options = {RELIVE_OPTIONS_INIT, .host = &run, .workers = 3};
    const relive_mailbox_policy hold = {RELIVE_MAILBOX_POLICY_INIT, .when_full = RELIVE_HOLD};
    const relive_props props = {RELIVE_PROPS_INIT, .receive = receive, .mailbox_capacity = 16,
                                .mailbox_policy = &hold};
    const relive_router router = {RELIVE_ROUTER_INIT, .routing = routing, .copies = COPIES,
                                  .key = routing == RELIVE_CONSISTENT_HASH ? relive_message_data
                                                                           : NULL};
    assert_ok(relive_open(&options, &run.system, &error));
    assert_ok(relive_spawn_router(run.system, &router, &props, NULL, &run.pool, &error));
    pthread_t threads[SENDERS];
    for (int i = 0; i < SENDERS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, send_until_it_stops, &run), 0);
    for (int i = 0; i < SENDERS; i++)
        pthread_join(threads[i], NULL);

    relive_counts counts = {RELIVE_COUNTS_INIT};
    assert_ok(relive_shutdown(run.system, 60000, &error));
    assert_ok(relive_count(run.system, &counts, &error));
    assert_ok(relive_close(run.system, &error));
    assert_int_equal(atomic_load(&run.faults), 0);
    assert_int_equal(counts.handled, LIFETIME * COPIES * (COPIES + 1) / 2);
    assert_int_equal(counts.sent, counts.handled + counts.dead_letters);
}

static void order_holds_for_each_sender_and_copy_and_every_message_is_counted(void **state)
{
    (void)state;
    for (int round = 0; round < ROUNDS; round++)
        for (relive_routing routing = RELIVE_ROUND_ROBIN; routing <= RELIVE_SMALLEST_MAILBOX;
             routing++)
            run_pool(routing);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(order_holds_for_each_sender_and_copy_and_every_message_is_counted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
