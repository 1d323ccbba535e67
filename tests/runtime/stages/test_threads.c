/* Two stages in a chain on real threads, flooded by several senders. */
#include "tests/support/support.h"

#include <pthread.h>
#include <relive/relive.h>
#include <string.h>

enum {
    SENDERS = 3,
    REQUESTS = 3000, /* of each sender */
    IN_FLIGHT = 50,
    KEYS = 40,
    PATIENCE_MS = 60000
};

struct line {
    relive_system *system;
    relive_ref first;
    relive_ref last;
    atomic_uint batches;
    atomic_long squared, turned_away, wrong;
};

static uint64_t number_in(const relive_message *message)
{
    uint64_t number;
    memcpy(&number, relive_message_data(message, NULL), sizeof number);
    return number;
}

static relive_status describe(void *argument, const relive_message *message, relive_traits *traits)
{
    (void)argument;
    traits->key = relive_message_data(message, &traits->key_size);
    traits->room[0] = (char)(number_in(message) % 2);
    traits->group = traits->room;
    traits->group_size = 1;
    traits->priority = (int64_t)(number_in(message) % 3);
    return RELIVE_OK;
}

static relive_status pass_on(void *state, const relive_item *items, size_t count)
{
    (void)state;
    const struct line *line = relive_host(items[0].turn);
    for (size_t i = 0; i < count; i++)
        relive_forward(items[i].turn, relive_to(line->last));
    return RELIVE_OK;
}

static relive_status note_thread(relive_turn *turn, void *state)
{
    (void)turn;
    *(pthread_t *)state = pthread_self();
    return RELIVE_OK;
}

static relive_status square(void *state, const relive_item *items, size_t count)
{
    struct line *line = relive_host(items[0].turn);
    line->wrong += !pthread_equal(*(pthread_t *)state, pthread_self());
    for (size_t i = 0; i < count; i++) {
        uint64_t number = number_in(items[i].message), product = number * number;
        line->wrong += number % 2 != number_in(items[0].message) % 2;
        const relive_raw reply = relive_bytes("square", &product, sizeof product);
        relive_reply(items[i].turn, &reply.base);
    }
    return ++line->batches % 20 ? RELIVE_OK : RELIVE_FAILED;
}

static void take_answer(struct line *line, relive_inbox *inbox)
{
    relive_answer *answer = relive_inbox_take(inbox, PATIENCE_MS);
    if (answer && answer->status == RELIVE_OVERLOADED)
        line->turned_away++;
    else if (answer && answer->reply && number_in(answer->reply) == answer->tag * answer->tag)
        line->squared++;
    else
        line->wrong++;
    relive_answer_free(answer);
}

static void *send_requests(void *context)
{
    struct line *line = context;
    relive_inbox *inbox;
    if (relive_inbox_open(line->system, &inbox, NULL) != RELIVE_OK)
        return NULL;
    for (uint64_t i = 0; i < REQUESTS + IN_FLIGHT && !line->wrong; i++) {
        uint64_t number = i % KEYS;
        const relive_raw request = relive_bytes("number", &number, sizeof number);
        if (i < REQUESTS)
            line->wrong += relive_send(inbox, relive_to(line->first), &request.base, NULL, number,
                                       NULL) != RELIVE_OK;
        if (i >= IN_FLIGHT)
            take_answer(line, inbox);
    }
    relive_inbox_close(inbox);
    return NULL;
}

static void spawn_stages(struct line *line)
{
    relive_error error;
    const relive_mailbox_policy hold = {RELIVE_MAILBOX_POLICY_INIT, .when_full = RELIVE_HOLD};
    const relive_mailbox_policy drop = {RELIVE_MAILBOX_POLICY_INIT,
                                        .when_full = RELIVE_DROP_OLDEST};
    const relive_props squarer = {RELIVE_PROPS_INIT,        .receive_bulk = square,
                                  .batch_size = 8,          .state_size = sizeof(pthread_t),
                                  .pre_start = note_thread, .dispatcher = "own"};
    const relive_props passer = {RELIVE_PROPS_INIT, .receive_bulk = pass_on, .batch_size = 4};
    relive_stage stage = {RELIVE_STAGE_INIT,      .performer = &squarer,  .performers = 2,
                          .describe = describe,   .max_age_ms = 1,        .max_attempts = 100,
                          .mailbox_capacity = 16, .mailbox_policy = &hold};
    assert_ok(relive_spawn_stage(line->system, &stage, NULL, &line->last, &error));
    stage.performer = &passer;
    stage.mailbox_capacity = 100;
    stage.mailbox_policy = &drop;
    assert_ok(relive_spawn_stage(line->system, &stage, NULL, &line->first, &error));
}

static void every_request_gets_its_own_answer_or_is_turned_away(void **state)
{
    (void)state;
    static struct line line;
    relive_error error;
    const relive_dispatcher own = {RELIVE_DISPATCHER_INIT, .name = "own", .thread_per_actor = true};
    const relive_options options = {RELIVE_OPTIONS_INIT, .host = &line, .workers = 3,
                                    .dispatchers = (const relive_dispatcher *const[]){&own, NULL}};
    assert_ok(relive_open(&options, &line.system, &error));
    spawn_stages(&line);
    pthread_t senders[SENDERS];
    for (size_t i = 0; i < SENDERS; i++)
        assert_int_equal(pthread_create(&senders[i], NULL, send_requests, &line), 0);
    for (size_t i = 0; i < SENDERS; i++)
        pthread_join(senders[i], NULL);

    /* These are still on their way when the shutdown begins. */
    relive_inbox *inbox;
    assert_ok(relive_inbox_open(line.system, &inbox, &error));
    long squared = line.squared;
    for (uint64_t number = 0; number < KEYS; number++) {
        const relive_raw request = relive_bytes("number", &number, sizeof number);
        assert_ok(relive_send(inbox, relive_to(line.first), &request.base, NULL, number, &error));
    }
    assert_ok(relive_shutdown(line.system, PATIENCE_MS, &error));
    for (int i = 0; i < KEYS; i++)
        take_answer(&line, inbox);
    relive_inbox_close(inbox);

    relive_counts counts = {RELIVE_COUNTS_INIT};
    assert_ok(relive_count(line.system, &counts, &error));
    assert_ok(relive_close(line.system, &error));
    assert_int_equal(line.wrong, 0);
    assert_int_equal(line.squared, squared + KEYS);
    assert_int_equal(squared + line.turned_away, SENDERS * REQUESTS);
    assert_int_equal(counts.dead_letters, line.turned_away);
    assert_int_equal(counts.sent, counts.handled + counts.dead_letters);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_request_gets_its_own_answer_or_is_turned_away),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
