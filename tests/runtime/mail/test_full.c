/* Messages and timers in a store that has reached `max_bytes`. */
#include "tests/runtime/mail/relay.h"

#include <string.h>

static relive_status (*relay_decide)(relive_turn *, const void *, const relive_message *);
static atomic_int timers_seen;

/* The relay, which also persists any "ballast", and sets a timer that is overdue on "set". */
static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    static const char zeros[16384];
    relive_raw ballast = relive_bytes("line", zeros, sizeof zeros);
    relive_raw ring = relive_bytes("line", "ring", strlen("ring"));
    if (relive_message_is(command, "ballast"))
        return relive_persist(turn, &ballast.base);
    if (relive_message_is(command, "set"))
        return relive_schedule_at(turn, "key", &ring.base, 0, 0);
    timers_seen += relive_turn_timer(turn) != NULL;
    return relay_decide(turn, state, command);
}

static relive_status ask(relive_system *system, const char *actor, const char *type,
                         const char *text)
{
    relive_raw command = relive_bytes(type, text, strlen(text));
    const relive_send_options options = {RELIVE_SEND_OPTIONS_INIT, .timeout_ms = 300000};
    return relive_ask(system, relive_to_name(actor), &command.base, &options, NULL, NULL);
}

static void await_timers_seen(int count)
{
    const struct host host = rl_system_host();
    int64_t deadline = rl_deadline_in(&host, 60000);
    for (struct latch never = {0}; timers_seen < count;) {
        assert_true(rl_monotonic_ns(&host) < deadline);
        rl_wait(&host, &never, rl_deadline_in(&host, 1));
    }
}

static void they_wait_unblamed_until_there_is_room(void **state)
{
    (void)state;
    struct scratch scratch;
    scratch_create(&scratch);
    relay_init();
    relay_decide = relay.kind.decide;
    relay.kind.decide = decide;
    relive_journal_options journal = {RELIVE_JOURNAL_OPTIONS_INIT, .max_bytes = 2 << 20};
    const relive_options options = {RELIVE_OPTIONS_INIT,  .store = scratch.store,
                                    .kinds = relay.kinds, .journal = &journal,
                                    .max_attempts = 1,    .hold_timers = true};
    relive_system *system;
    relive_error error;
    assert_ok(relive_open(&options, &system, &error));
    assert_ok(relive_stop(system, relive_to_name("relay/b"), RELIVE_STOP_NOW, 60000, &error));
    assert_int_equal(ask(system, "relay/a", "line", "burst relay/b 3"), RELIVE_OK);
    assert_int_equal(ask(system, "relay/t", "set", ""), RELIVE_OK);
    for (int i = 0; ask(system, "relay/a", "ballast", "") == RELIVE_OK; i++)
        assert_true(i < 1000);
    assert_int_equal(ask(system, "relay/a", "line", "burst relay/b 1"), RELIVE_NOT_STORED);
    assert_int_equal(ask(system, "relay/a", "set", ""), RELIVE_NOT_STORED);

    assert_ok(relive_recreate(system, "relay/b", &error));
    assert_status(relive_await_mail(system, 60000, &error), RELIVE_STOPPED, &error);
    assert_contains(error.message, "max_bytes");
    assert_ok(relive_trust_clock(system, &error));
    await_timers_seen(2);
    assert_ok(relive_close(system, &error));

    journal.max_bytes = RELIVE_NO_BUDGET;
    timers_seen = 0;
    assert_ok(relive_open(&options, &system, &error));
    assert_ok(relive_trust_clock(system, &error));
    assert_ok(relive_await_mail(system, 60000, &error));
    await_timers_seen(1);
    assert_int_equal(ask(system, "relay/t", "line", "after"), RELIVE_OK);
    assert_string_equal(relay_history(system, "relay/b"), "a:1 a:2 a:3");
    assert_string_equal(relay_history(system, "relay/t"), ":ring :after");
    assert_ok(relive_close(system, &error));
    scratch_remove(&scratch);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(they_wait_unblamed_until_there_is_room),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
