/* Messages on real threads and a real store, with failing receivers and reopening in mid-flight. */
#include "tests/runtime/mail/relay.h"

#include <stdio.h>
#include <string.h>

enum {
    SENDERS = 4,
    RECEIVERS = 3,
    ROUNDS = 6,
    IN_A_ROUND = 150,
};

static void post_line(relive_system *system, int sender, const char *line)
{
    char name[32];
    relive_error error;
    snprintf(name, sizeof name, "relay/s%d", sender);
    relive_raw command = relive_bytes("line", line, strlen(line));
    assert_ok(relive_tell(system, relive_to_name(name), &command.base, NULL, &error));
}

static void expect_in_order(relive_system *system, int sender, int receiver)
{
    char name[32], mark[32];
    snprintf(name, sizeof name, "relay/r%d", receiver);
    size_t size = (size_t)snprintf(mark, sizeof mark, "s%d:n", sender);
    long next = 0;
    for (const char *at = relay_history(system, name); (at = strstr(at, mark)); at++)
        assert_int_equal(strtol(at + size, NULL, 10), next++);
    assert_int_equal(next, ROUNDS * IN_A_ROUND);
}

static void every_pair_keeps_its_order_and_loses_nothing(void **state)
{
    (void)state;
    struct scratch scratch;
    scratch_create(&scratch);
    relay_init();
    const relive_options options = {RELIVE_OPTIONS_INIT, .store = scratch.store,
                                    .kinds = relay.kinds, .workers = 4, .max_attempts = 1000};
    relive_system *system = NULL;
    relive_error error;
    char line[64];
    for (int round = 0; round < ROUNDS; round++) {
        assert_ok(relive_close(system, &error));
        assert_ok(relive_open(&options, &system, &error));
        relay.failures = 2;
        for (int i = 0; i < IN_A_ROUND * SENDERS * RECEIVERS; i++) {
            snprintf(line, sizeof line, "post relay/r%d n%d", i / SENDERS % RECEIVERS,
                     round * IN_A_ROUND + i / (SENDERS * RECEIVERS));
            post_line(system, i % SENDERS, line);
            if (i % 500 == 0)
                post_line(system, 0, "post relay/r1 flaky");
        }
    }
    assert_ok(relive_close(system, &error));
    assert_ok(relive_open(&options, &system, &error));
    assert_ok(relive_await_mail(system, 300000, &error));
    assert_int_equal(relay_pending(system), 0);
    for (int i = 0; i < SENDERS * RECEIVERS; i++)
        expect_in_order(system, i % SENDERS, i / SENDERS);
    assert_ok(relive_close(system, &error));
    scratch_remove(&scratch);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_pair_keeps_its_order_and_loses_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
