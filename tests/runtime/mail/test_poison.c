/* A message whose handler keeps failing is parked, and can be retried or discarded. Those that kill
 * the process are in tests/crash/test_poison.py. */
#include "tests/runtime/mail/relay.h"

#include <stdio.h>
#include <string.h>

#define assert_history(rig, actor, expected) \
    assert_string_equal(relay_history((rig)->system, actor), expected)

struct found {
    size_t count;
    char id[32];
    char facts[256];
};

static relive_status keep_letter(void *context, const relive_letter *letter)
{
    struct found *found = context;
    found->count++;
    snprintf(found->id, sizeof found->id, "%s", letter->id);
    snprintf(found->facts, sizeof found->facts, "%s>%s:%s:%u:%s", letter->from, letter->to,
             relive_message_text(letter->message), letter->attempts, letter->last_error);
    return RELIVE_OK;
}

static struct found parked(struct rig *rig)
{
    struct found found = {0};
    relive_error error;
    assert_ok(relive_await_mail(rig->system, 60000, &error));
    assert_ok(relive_list_parked(relive_system_journal(rig->system), keep_letter, &found, &error));
    return found;
}

static void post_around(struct rig *rig, const char *line)
{
    relay_ask(rig, "relay/a", "post relay/b before", RELIVE_OK);
    relay_ask(rig, "relay/a", line, RELIVE_OK);
    relay_ask(rig, "relay/a", "post relay/b after", RELIVE_OK);
}

static void a_passing_failure_keeps_the_order_and_parks_nothing(void **state)
{
    struct rig *rig = *state;
    relay.failures = 4;
    post_around(rig, "post relay/b flaky");
    assert_history(rig, "relay/b", "a:before");
    assert_int_equal(parked(rig).count, 0);
    assert_history(rig, "relay/b", "a:before a:flaky a:after");
}

static void a_message_is_parked_after_its_attempts_and_its_sender_is_told(void **state)
{
    struct rig *rig = *state;
    post_around(rig, "post relay/b fail");
    struct found found = parked(rig);
    assert_int_equal(found.count, 1);
    assert_string_equal(found.facts, "relay/a>relay/b:fail:5:it choked");
    assert_int_equal(relay.attempts, 5);
    assert_history(rig, "relay/b", "a:before a:after");
    assert_history(rig, "relay/a", "post post post relive.Parked:relay/b:failed:fail:it choked");
    assert_contains(rig->log, "to relay/b is parked after 5 attempts");
    assert_int_equal(rig_counts(rig).dead_letters, 1);
}

static void attempts_are_counted_across_restarts(void **state)
{
    struct rig *rig = *state;
    rig->options.max_attempts = 3;
    relay_ask(rig, "relay/a", "post relay/b fail", RELIVE_OK);
    for (int i = 0; i < 6; i++) {
        rig_reopen(rig, relay.kinds);
        rig_settle(rig);
    }
    assert_int_equal(relay.attempts, 3);
    assert_int_equal(relay_pending(rig->system), 0);
    assert_int_equal(parked(rig).count, 1);
}

static void a_retried_message_takes_effect_once(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    relay.failures = 7;
    post_around(rig, "post relay/b flaky");
    struct found found = parked(rig);
    rig_reopen(rig, relay.kinds);
    rl_memory_store_fail_commit(rig->store, COMMIT_UNKNOWN_KEPT, 0);
    assert_status(relive_retry_parked(rig->system, found.id, &error), RELIVE_UNKNOWN, &error);
    rig_settle(rig);
    assert_status(relive_retry_parked(rig->system, found.id, &error), RELIVE_NOT_FOUND, &error);
    assert_int_equal(parked(rig).count, 0);
    assert_history(rig, "relay/b", "a:before a:after a:flaky");
}

static void a_discarded_message_is_returned(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    relay_ask(rig, "relay/a", "post relay/b fail", RELIVE_OK);
    struct found found = parked(rig);
    assert_status(relive_discard_parked(rig->system, "-1.x", &error), RELIVE_INVALID, &error);
    assert_ok(relive_discard_parked(rig->system, found.id, &error));
    assert_status(relive_retry_parked(rig->system, found.id, &error), RELIVE_NOT_FOUND, &error);
    assert_int_equal(parked(rig).count, 0);
    assert_contains(relay_history(rig->system, "relay/a"),
                    " relive.Returned:relay/b:failed:fail:it choked");
}

static void a_supervisor_that_stops_the_receiver_leaves_the_message_pending(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    const relive_supervision stops = {RELIVE_SUPERVISION_INIT, .has_max_restarts = true};
    relay.kind.guardian = &stops;
    relay.failures = 1;
    rig_reopen(rig, relay.kinds);
    post_around(rig, "post relay/b flaky");
    assert_status(relive_await_mail(rig->system, 60000, &error), RELIVE_STOPPED, &error);
    assert_int_equal(relay_pending(rig->system), 2);
    assert_ok(relive_recreate(rig->system, "relay/b", &error));
    assert_int_equal(parked(rig).count, 0);
    assert_history(rig, "relay/b", "a:before a:flaky a:after");
    rig_close(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RELAY_TEST(a_passing_failure_keeps_the_order_and_parks_nothing),
        RELAY_TEST(a_message_is_parked_after_its_attempts_and_its_sender_is_told),
        RELAY_TEST(attempts_are_counted_across_restarts),
        RELAY_TEST(a_retried_message_takes_effect_once),
        RELAY_TEST(a_discarded_message_is_returned),
        RELAY_TEST(a_supervisor_that_stops_the_receiver_leaves_the_message_pending),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
