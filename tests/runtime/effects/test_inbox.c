/* Taking effects through an inbox, behind the descriptor that its answers have. */
#include "tests/runtime/effects/till.h"

#include <poll.h>
#include <string.h>

static void open_without_callback(struct rig *rig)
{
    rig->options.perform = NULL;
    rig_open(rig, till_kinds);
}

static relive_inbox *open_carrier(struct rig *rig)
{
    relive_error error;
    relive_inbox *inbox;
    assert_ok(relive_inbox_open(rig->system, &inbox, &error));
    assert_ok(relive_inbox_carry_effects(inbox, &error));
    rig_settle(rig);
    return inbox;
}

static bool is_readable(relive_inbox *inbox)
{
    return poll(&(struct pollfd){.fd = relive_inbox_fd(inbox), .events = POLLIN}, 1, 0) == 1;
}

static relive_answer *take_effect(relive_inbox *inbox, const char *request, uint32_t attempt)
{
    relive_answer *answer = relive_inbox_take(inbox, 0);
    const relive_effect *effect = relive_answer_effect(answer);
    assert_non_null(effect);
    assert_string_equal(relive_message_text(effect->request), request);
    assert_int_equal(effect->attempt, attempt);
    return answer;
}

static void one_descriptor_serves_answers_and_effects(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    open_without_callback(rig);
    assert_ok(relive_inbox_carry_effects(rig->inbox, &error));
    assert_false(is_readable(rig->inbox));
    till_send(rig, "a");
    relive_answer *reply = rig_take(rig, RELIVE_OK);
    assert_null(relive_answer_effect(reply));
    assert_true(is_readable(rig->inbox));
    relive_answer *carrier = take_effect(rig->inbox, "a", 1);
    assert_false(is_readable(rig->inbox));

    assert_string_equal(relive_answer_effect(carrier)->key, relive_message_text(reply->reply));
    assert_ok(
        relive_effect_complete(rig->system, relive_answer_effect(carrier)->key, NULL, &error));
    relive_answer_free(reply);
    relive_answer_free(carrier);
    assert_string_equal(till_results(rig), "a|1|relive.EffectDone||-|-\n");
}

static void closing_it_gives_back_only_those_that_were_not_taken(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    open_without_callback(rig);
    till_request(rig, "a");
    till_request(rig, "b");
    relive_inbox *inbox = open_carrier(rig);
    relive_answer *taken = take_effect(inbox, "a", 1);
    relive_inbox_close(inbox);
    till_request(rig, "c");

    inbox = open_carrier(rig);
    relive_answer_free(take_effect(inbox, "b", 1));
    relive_answer_free(take_effect(inbox, "c", 1));
    assert_null(relive_inbox_take(inbox, 0));
    assert_ok(relive_effect_complete(rig->system, relive_answer_effect(taken)->key, NULL, &error));
    relive_answer_free(taken);
    relive_inbox_close(inbox);
}

static void an_inbox_and_its_effects_outlive_the_system(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    open_without_callback(rig);
    till_request(rig, "a");
    till_request(rig, "b");
    relive_inbox *inbox = open_carrier(rig);
    rig_close(rig);
    relive_answer *answer = take_effect(inbox, "a", 1);
    assert_status(relive_inbox_carry_effects(inbox, &error), RELIVE_CLOSED, &error);
    relive_inbox_close(inbox);
    assert_string_equal(relive_answer_effect(answer)->actor, "till/1");
    relive_answer_free(answer);
}

static void there_is_one_taker_at_a_time(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    rig_open(rig, till_kinds);
    assert_status(relive_inbox_carry_effects(rig->inbox, &error), RELIVE_MISUSE, &error);
    rig_close(rig);
    open_without_callback(rig);
    relive_inbox *inbox = open_carrier(rig);
    assert_status(relive_inbox_carry_effects(rig->inbox, &error), RELIVE_MISUSE, &error);
    relive_inbox_close(inbox);
    assert_ok(relive_inbox_carry_effects(rig->inbox, &error));
    rig_reopen(rig, NULL);
    assert_status(relive_inbox_carry_effects(rig->inbox, &error), RELIVE_MISUSE, &error);
    assert_status(relive_inbox_carry_effects(NULL, &error), RELIVE_MISUSE, &error);
}

static void whichever_allocation_fails_the_effect_reaches_the_inbox(void **state)
{
    (void)state;
    bool has_failed = true;
    for (long countdown = 1; has_failed; countdown++) {
        struct rig rig;
        relive_error error;
        rig_init(&rig, 1);
        open_without_callback(&rig);
        till_request(&rig, "a");
        assert_ok(relive_inbox_carry_effects(rig.inbox, &error));
        atomic_store(&rig.memory.countdown, countdown);
        rl_manual_host_advance(&rig.manual, 60000);
        has_failed = atomic_exchange(&rig.memory.countdown, 0) <= 0;
        relive_answer_free(take_effect(rig.inbox, "a", 1));
        assert_null(relive_inbox_take(rig.inbox, 0));
        rig_free(&rig);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TILL_TEST(one_descriptor_serves_answers_and_effects),
        TILL_TEST(closing_it_gives_back_only_those_that_were_not_taken),
        TILL_TEST(an_inbox_and_its_effects_outlive_the_system),
        TILL_TEST(there_is_one_taker_at_a_time),
        cmocka_unit_test(whichever_allocation_fails_the_effect_reaches_the_inbox),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
