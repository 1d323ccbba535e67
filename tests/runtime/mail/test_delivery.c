/* A durable message commits with its turn, and takes effect once, in order, whatever fails. */
#include "tests/runtime/mail/relay.h"

#include <stdio.h>
#include <string.h>

#define assert_history(rig, actor, expected) \
    assert_string_equal(relay_history((rig)->system, actor), expected)

static void await_mail(struct rig *rig)
{
    relive_error error;
    assert_ok(relive_await_mail(rig->system, 600000, &error));
    assert_int_equal(relay_pending(rig->system), 0);
}

static void send_line(struct rig *rig, const char *actor, const char *line, const char *id)
{
    relive_raw command = relive_bytes("line", line, strlen(line));
    rig_send(rig, relive_to_name(actor), &command.base, id, 0);
}

/* The actor got the numbers 1 to `count` from the sender, once each and in order. */
static void expect_numbers(struct rig *rig, const char *actor, const char *sender, long count)
{
    long next = 1;
    for (const char *at = relay_history(rig->system, actor); (at = strstr(at, sender)); at++)
        assert_int_equal(strtol(at + strlen(sender), NULL, 10), next++);
    assert_int_equal(next - 1, count);
}

static void stop(struct rig *rig, const char *actor)
{
    relive_error error;
    assert_ok(relive_stop(rig->system, relive_to_name(actor), RELIVE_STOP_NOW, 1000, &error));
}

static void a_message_arrives_only_once_its_turn_is_on_disk(void **state)
{
    struct rig *rig = *state;
    relay_ask(rig, "relay/b", "awake", RELIVE_OK);
    rig->manual.paused = RIG_WRITER;
    uint64_t sent = rig_counts(rig).sent;
    send_line(rig, "relay/a", "post relay/b hello", NULL);
    rig_expect_silence(rig);
    assert_int_equal(rig_counts(rig).sent, sent + 1);
    rig->manual.paused = NULL;
    relive_answer_free(rig_take(rig, RELIVE_OK));
    assert_history(rig, "relay/b", ":awake a:hello");
    rig_reopen(rig, relay.kinds);
    await_mail(rig);
    assert_history(rig, "relay/b", ":awake a:hello");
}

static void a_turn_that_rejects_or_repeats_posts_nothing(void **state)
{
    struct rig *rig = *state;
    relay_ask(rig, "relay/a", "regret relay/b x", RELIVE_REJECTED);
    for (int i = 0; i < 2; i++) {
        send_line(rig, "relay/a", "post relay/b once", "7");
        relive_answer_free(rig_take(rig, RELIVE_OK));
    }
    await_mail(rig);
    assert_history(rig, "relay/b", "a:once");
}

static void a_name_of_no_kind_refuses_the_turn_even_if_the_handler_goes_on(void **state)
{
    struct rig *rig = *state;
    relay_ask(rig, "relay/a", "post nobody/1 x", RELIVE_INVALID);
    relay_ask(rig, "relay/a", "post relay/ x", RELIVE_INVALID);
    relay_ask(rig, "relay/a", "regret nobody x", RELIVE_REJECTED);
    assert_history(rig, "relay/a", "");
}

static void then_can_post_from_the_state_after_the_events(void **state)
{
    struct rig *rig = *state;
    relay_ask(rig, "relay/a", "later relay/a", RELIVE_OK);
    assert_history(rig, "relay/a", "later a:1");
}

static void what_is_rejected_or_unhandled_comes_back_to_its_sender(void **state)
{
    struct rig *rig = *state;
    relay_ask(rig, "relay/a", "post relay/b reject", RELIVE_OK);
    assert_history(rig, "relay/a", "post relive.Returned:relay/b:rejected:reject:no");
    relay_ask(rig, "relay/c", "post relay/b ignore", RELIVE_OK);
    assert_contains(relay_history(rig->system, "relay/c"), "Returned:relay/b:invalid:ignore:");
    relay_ask(rig, "relay/d", "post relay/b stash", RELIVE_OK);
    assert_contains(relay_history(rig->system, "relay/d"), ":stash:misuse");
    await_mail(rig);
    assert_history(rig, "relay/b", "");
}

static void the_correlation_goes_on_with_a_message_and_its_return(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    const char *line = "post relay/b post relay/c reject";
    relive_raw command = relive_bytes("line", line, strlen(line));
    const relive_send_options options = {RELIVE_SEND_OPTIONS_INIT, .correlation = "order-9"};
    assert_ok(
        relive_ask(rig->system, relive_to_name("relay/a"), &command.base, &options, NULL, &error));
    await_mail(rig);
    relive_cursor *cursor;
    const relive_event *event;
    assert_ok(
        relive_journal_read(relive_system_journal(rig->system), "relay/b", NULL, &cursor, &error));
    for (int i = 0; i < 2; i++) {
        assert_ok(relive_cursor_next(cursor, &event, &error));
        assert_string_equal(event->correlation, "order-9");
        assert_contains(event->cause, ".0");
    }
    relive_cursor_close(cursor);
}

static void a_mailbox_that_is_tiny_or_drops_loses_no_message(void **state)
{
    struct rig *rig = *state;
    const relive_mailbox_policy policy = {RELIVE_MAILBOX_POLICY_INIT,
                                          .when_full = RELIVE_DROP_OLDEST};
    relay.kind.mailbox_capacity = 1;
    relay.kind.mailbox_policy = &policy;
    rig_reopen(rig, relay.kinds);
    relay_ask(rig, "relay/a", "burst relay/b 1000", RELIVE_OK);
    await_mail(rig);
    expect_numbers(rig, "relay/b", "a:", 1000);
    rig_close(rig);
}

static void a_backlog_waits_on_disk_until_its_receiver_is_recreated(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    stop(rig, "relay/b");
    relay_ask(rig, "relay/a", "burst relay/b 20000", RELIVE_OK);
    relay_ask(rig, "relay/a", "post relay/c free", RELIVE_OK);
    assert_status(relive_await_mail(rig->system, 60000, &error), RELIVE_STOPPED, &error);
    assert_contains(error.message, "messages to 'relay/b' stay pending");
    assert_history(rig, "relay/c", "a:free");
    assert_int_equal(relay_pending(rig->system), 20000);
    assert_int_equal(rig_counts(rig).dead_letters, 0);

    assert_ok(relive_recreate(rig->system, "relay/b", &error));
    rig->manual.paused = RIG_WORKERS;
    long before = atomic_load(&rig->memory.live);
    rl_manual_host_advance(&rig->manual, 10000);
    assert_in_range(atomic_load(&rig->memory.live) - before, 100, 1000);
    rig->manual.paused = NULL;
    await_mail(rig);
    expect_numbers(rig, "relay/b", "a:", 20000);
}

static void leftovers_are_delivered_at_the_next_open_before_newer_messages(void **state)
{
    struct rig *rig = *state;
    char line[64];
    rig->manual.paused = RIG_WRITER;
    for (int i = 0; i < 600; i++) {
        snprintf(line, sizeof line, "burst relay/%d 2", i);
        send_line(rig, "relay/a", line, NULL);
    }
    rig_settle(rig);
    rig_reopen(rig, relay.kinds);
    assert_int_equal(relay_pending(rig->system), 1200);
    rig->manual.paused = "relive-post";
    relay_ask(rig, "relay/a", "post relay/7 3", RELIVE_OK);
    rig->manual.paused = NULL;
    await_mail(rig);
    assert_history(rig, "relay/7", "a:1 a:2 a:3");
    assert_history(rig, "relay/599", "a:1 a:2");
}

static void more_receivers_than_channels_all_get_their_messages(void **state)
{
    enum {
        RECEIVERS = 70000
    };
    struct rig *rig = *state;
    char line[64];
    rig_reopen(rig, relay.kinds);
    rig->manual.paused = "relive-post";
    for (int i = 0; i < RECEIVERS; i++) {
        snprintf(line, sizeof line, "burst relay/%d 1", i);
        send_line(rig, "relay/a", line, NULL);
        for (int taken = 0; i % 5000 == 4999 && taken < 5000; taken++)
            relive_answer_free(rig_take(rig, RELIVE_OK));
    }
    rig->manual.paused = NULL;
    await_mail(rig);
    relive_error error;
    relive_journal_info info = {RELIVE_JOURNAL_INFO_INIT};
    assert_ok(relive_journal_describe(relive_system_journal(rig->system), &info, &error));
    assert_int_equal(info.events, RECEIVERS);
    assert_int_equal(info.actors, RECEIVERS);
}

/* Sends under its id until it is stored, while commits fail and the system reopens. */
static void insist(struct rig *rig, uint64_t *seed, const char *actor, const char *line)
{
    for (relive_status status = RELIVE_UNKNOWN; status != RELIVE_OK;) {
        send_line(rig, actor, line, line);
        relive_answer *answer;
        while (!(answer = relive_inbox_take(rig->inbox, 0))) {
            if (random_below(seed, 25) == 0)
                rl_memory_store_fail_commit(rig->store, (enum commit_fault)random_below(seed, 3),
                                            (unsigned)random_below(seed, 2));
            if (!rl_manual_host_step(&rig->manual))
                rl_manual_host_advance(&rig->manual, 10);
        }
        status = answer->status;
        relive_answer_free(answer);
        if (status != RELIVE_OK)
            rl_manual_host_advance(&rig->manual, 20);
    }
}

static void each_message_takes_effect_once_and_in_order_under_failed_commits(void **state)
{
    (void)state;
    for (uint64_t run = 1; run <= 60; run++) {
        struct rig rig;
        uint64_t seed = run;
        char line[64];
        rig_init(&rig, run);
        relay_init();
        rig_open(&rig, relay.kinds);
        for (int i = 1; i <= 40; i++) {
            snprintf(line, sizeof line, "post relay/c %d", i);
            insist(&rig, &seed, "relay/a", line);
            snprintf(line, sizeof line, "post relay/b post relay/c %d", i);
            insist(&rig, &seed, "relay/a", line);
            if (random_below(&seed, 8) == 0) {
                send_line(&rig, "relay/c", "fail", NULL);
                relive_answer_free(relive_inbox_take(rig.inbox, 600000));
            }
        }
        rl_manual_host_advance(&rig.manual, 60000);
        assert_int_equal(relay_pending(rig.system), 0);
        expect_numbers(&rig, "relay/c", "a:", 40);
        expect_numbers(&rig, "relay/c", "b:", 40);
        rig_free(&rig);
    }
}

static void no_allocation_that_fails_loses_or_repeats_a_message(void **state)
{
    (void)state;
    for (long nth = 1, left = 0; left <= 0; nth++) {
        struct rig rig;
        rig_init(&rig, 1);
        relay_init();
        rig_open(&rig, relay.kinds);
        send_line(&rig, "relay/a", "post relay/b post relay/c reject", NULL);
        atomic_store(&rig.memory.countdown, nth);
        rl_manual_host_advance(&rig.manual, 10000);
        left = atomic_exchange(&rig.memory.countdown, 0);
        rig_reopen(&rig, relay.kinds);
        await_mail(&rig);
        if (*relay_history(rig.system, "relay/a"))
            assert_history(&rig, "relay/b", "post relive.Returned:relay/c:rejected:reject:no");
        else
            assert_history(&rig, "relay/b", "");
        rig_free(&rig);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RELAY_TEST(a_message_arrives_only_once_its_turn_is_on_disk),
        RELAY_TEST(a_turn_that_rejects_or_repeats_posts_nothing),
        RELAY_TEST(a_name_of_no_kind_refuses_the_turn_even_if_the_handler_goes_on),
        RELAY_TEST(then_can_post_from_the_state_after_the_events),
        RELAY_TEST(what_is_rejected_or_unhandled_comes_back_to_its_sender),
        RELAY_TEST(the_correlation_goes_on_with_a_message_and_its_return),
        RELAY_TEST(a_mailbox_that_is_tiny_or_drops_loses_no_message),
        RELAY_TEST(a_backlog_waits_on_disk_until_its_receiver_is_recreated),
        RELAY_TEST(leftovers_are_delivered_at_the_next_open_before_newer_messages),
        RELAY_TEST(more_receivers_than_channels_all_get_their_messages),
        cmocka_unit_test(each_message_takes_effect_once_and_in_order_under_failed_commits),
        cmocka_unit_test(no_allocation_that_fails_loses_or_repeats_a_message),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
