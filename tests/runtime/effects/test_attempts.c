/* Requesting effects, offering them, and the three ways to end an attempt. */
#include "journal/journal.h"
#include "runtime/core/core.h"
#include "runtime/system.h"
#include "tests/runtime/effects/till.h"

#include <stdio.h>
#include <string.h>

static const struct offer *offer(size_t index)
{
    assert_true(index < till.offers.count);
    return &till.offers.each[index];
}

static void an_effect_is_offered_only_once_it_and_its_attempt_are_on_disk(void **state)
{
    struct rig *rig = *state;
    rig_open(rig, till_kinds);
    till_send(rig, "reject");
    relive_answer_free(rig_take(rig, RELIVE_REJECTED));
    rig->manual.paused = RIG_WRITER;
    till_send(rig, "a");
    rig_expect_silence(rig);
    rig->manual.paused = TILL_TASK;
    relive_answer *answer = rig_take(rig, RELIVE_OK);
    rig->manual.paused = RIG_WRITER;
    rig_settle(rig);
    assert_int_equal(till.offers.count, 0);

    rig->manual.paused = NULL;
    rig_settle(rig);
    assert_int_equal(till.offers.count, 1);
    assert_int_equal(offer(0)->attempt, 1);
    assert_string_equal(offer(0)->request, "a");
    assert_string_equal(offer(0)->key, relive_message_text(answer->reply));
    assert_int_equal(offer(0)->key[14], '7');
    relive_answer_free(answer);
}

static void a_turn_that_fails_requests_nothing_and_then_can_request(void **state)
{
    struct rig *rig = *state;
    rig_open(rig, till_kinds);
    till_send(rig, "fail");
    relive_answer_free(rig_take(rig, RELIVE_FAILED));
    rl_manual_host_advance(&rig->manual, 10000);
    till_request(rig, "then");
    assert_int_equal(till.offers.count, 1);
    assert_string_equal(offer(0)->request, "then");
    assert_int_equal(till_pending(rig), 1);
}

static void results_arrive_once_in_the_order_of_their_completions(void **state)
{
    struct rig *rig = *state;
    rig_open(rig, till_kinds);
    relive_error error;
    till_request(rig, "a");
    till_request(rig, "b");
    relive_raw command = relive_bytes("charge", "c", 1), receipt = relive_json("receipt", "[1]");
    const relive_send_options options = {RELIVE_SEND_OPTIONS_INIT, .correlation = "cart-7"};
    assert_ok(
        relive_ask(rig->system, relive_to_name("till/1"), &command.base, &options, NULL, &error));
    rig_settle(rig);

    assert_ok(relive_effect_complete(rig->system, offer(2)->key, &receipt.base, &error));
    assert_ok(relive_effect_fail(rig->system, offer(0)->key, "declined", &error));
    till_complete(rig, 1);
    static const char expected[] = "c|1|receipt|[1]|-|cart-7\n"
                                   "a|1|relive.EffectFailed|declined|declined|-\n"
                                   "b|1|relive.EffectDone||-|-\n";
    assert_string_equal(till_results(rig), expected);
    rig_reopen(rig, till_kinds);
    assert_string_equal(till_results(rig), expected);
    assert_int_equal(till.offers.count, 3);
    assert_int_equal(till_pending(rig), 0);
}

static void an_attempt_cannot_be_ended_twice(void **state)
{
    struct rig *rig = *state;
    rig_open(rig, till_kinds);
    relive_error error;
    till_request(rig, "a");
    till_complete(rig, 0);
    const char *key = offer(0)->key;
    for (int is_stored = 0; is_stored < 2; is_stored++) {
        assert_status(relive_effect_complete(rig->system, key, NULL, &error), RELIVE_NOT_FOUND,
                      &error);
        assert_status(relive_effect_fail(rig->system, key, NULL, &error), RELIVE_NOT_FOUND, &error);
        assert_status(relive_effect_retry(rig->system, key, 0, NULL, &error), RELIVE_NOT_FOUND,
                      &error);
        assert_string_equal(till_results(rig), "a|1|relive.EffectDone||-|-\n");
    }
}

static void a_bad_key_or_result_leaves_the_attempt_with_the_host(void **state)
{
    struct rig *rig = *state;
    rig_open(rig, till_kinds);
    relive_error error;
    till_request(rig, "a");
    char longer[64];
    snprintf(longer, sizeof longer, "%s-", offer(0)->key);
    const char *const keys[] = {NULL, "", "12", longer, offer(0)->key + 1};
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++)
        assert_status(relive_effect_fail(rig->system, keys[i], "", &error), RELIVE_INVALID, &error);
    relive_raw bad = relive_json("receipt", "{");
    assert_status(relive_effect_complete(rig->system, offer(0)->key, &bad.base, &error),
                  RELIVE_INVALID, &error);
    assert_status(relive_effect_complete(NULL, offer(0)->key, NULL, &error), RELIVE_MISUSE, &error);
    assert_int_equal(relive_request_effect(NULL, &bad.base, NULL), RELIVE_MISUSE);
    assert_null(relive_turn_effect(NULL));
    till_complete(rig, 0);
}

static void the_host_holds_a_bounded_number_in_the_order_of_their_commits(void **state)
{
    struct rig *rig = *state;
    rig->options.max_effects = 3;
    rig_open(rig, till_kinds);
    char text[16];
    for (int i = 0; i < 200; i++) {
        snprintf(text, sizeof text, "%d", i);
        till_request(rig, text);
    }
    for (size_t i = 0; i < 200; i++) {
        assert_int_equal(till.offers.count, i < 197 ? i + 3 : 200);
        assert_int_equal(strtol(offer(i)->request, NULL, 10), i);
        till_complete(rig, i);
        rig_settle(rig);
    }
    assert_int_equal(till_pending(rig), 0);
}

static void too_high_a_bound_is_refused(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    relive_system *system;
    rig->options.max_effects = RELIVE_MAX_EFFECTS + 1;
    rig->options.store = "never-made";
    assert_status(rl_system_open_on(&rig->manual.host, NULL, &rig->options, &system, &error),
                  RELIVE_INVALID, &error);
    assert_contains(error.message, "max_effects");
}

static void a_retry_gives_its_room_away_and_keeps_its_delay_over_a_restart(void **state)
{
    struct rig *rig = *state;
    rig->options.max_effects = 1;
    rig_open(rig, till_kinds);
    relive_error error;
    till_request(rig, "a");
    till_request(rig, "b");
    assert_ok(relive_effect_retry(rig->system, offer(0)->key, 60000, "busy", &error));
    rig_settle(rig);
    till_complete(rig, 1);
    rig_reopen(rig, till_kinds);

    /* A jump of the wall clock changes nothing while it runs. */
    rig->manual.wall_offset_us += 3600000000;
    rl_manual_host_advance(&rig->manual, 59000);
    assert_int_equal(till.offers.count, 2);
    rl_manual_host_advance(&rig->manual, 1001);
    assert_string_equal(offer(2)->key, offer(0)->key);
    assert_string_equal(offer(2)->cause, "busy");
    till_complete(rig, 2);
    assert_contains(till_results(rig), "a|2|");
}

static relive_status keep_retry_time(void *time, const relive_effect *effect)
{
    *(int64_t *)time = effect->retry_at;
    return RELIVE_OK;
}

static void a_jump_of_the_clock_before_a_retry_is_no_downtime_after_a_restart(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    rig_open(rig, till_kinds);
    till_request(rig, "a");
    const int64_t jumps[] = {-3600000000, 7200000000};
    for (size_t i = 0; i < COUNT_OF(jumps); i++) {
        rig->manual.wall_offset_us += jumps[i];
        assert_ok(relive_effect_retry(rig->system, offer(i)->key, 1000, NULL, &error));
        rig_settle(rig);
        int64_t listed = 0, expected = rl_wall_us(&rig->manual.host) + 1000000;
        assert_ok(relive_list_effects(relive_system_journal(rig->system), keep_retry_time, &listed,
                                      &error));
        assert_int_equal(listed, expected);
        rig_reopen(rig, till_kinds);
        rl_manual_host_advance(&rig->manual, 900);
        assert_int_equal(till.offers.count, i + 1);
        rl_manual_host_advance(&rig->manual, 200);
        assert_int_equal(till.offers.count, i + 2);
    }
}

static void a_delay_may_be_as_long_as_a_timer(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    rig_open(rig, till_kinds);
    till_request(rig, "a");
    const char *key = offer(0)->key;
    assert_status(relive_effect_retry(rig->system, key, RELIVE_MAX_DELAY_MS + 1, NULL, &error),
                  RELIVE_INVALID, &error);
    assert_contains(error.message, "1,000 years");
    assert_ok(relive_effect_retry(rig->system, key, RELIVE_MAX_DELAY_MS, NULL, &error));
    rig_settle(rig);
    int64_t listed = 0;
    assert_ok(
        relive_list_effects(relive_system_journal(rig->system), keep_retry_time, &listed, &error));
    assert_int_equal(listed, rl_wall_us(&rig->manual.host) + (int64_t)RELIVE_MAX_DELAY_MS * 1000);
    rig_reopen(rig, till_kinds);
    rl_manual_host_advance(&rig->manual, 60000);
    assert_int_equal(till.offers.count, 1);
}

static void a_short_delay_overtakes_a_long_one(void **state)
{
    struct rig *rig = *state;
    rig_open(rig, till_kinds);
    relive_error error;
    till_request(rig, "a");
    till_request(rig, "b");
    assert_ok(relive_effect_retry(rig->system, offer(0)->key, 500, NULL, &error));
    rig_settle(rig);
    assert_ok(relive_effect_retry(rig->system, offer(1)->key, 100, NULL, &error));
    rl_manual_host_advance(&rig->manual, 101);
    assert_int_equal(till.offers.count, 3);
    rl_manual_host_advance(&rig->manual, 400);
    assert_string_equal(offer(2)->request, "b");
    assert_string_equal(offer(3)->request, "a");
}

static void a_retry_is_not_early_by_a_fraction_of_a_microsecond(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    rig_open(rig, till_kinds);
    till_request(rig, "a");
    rig->manual.now_ns += 500;
    assert_ok(relive_effect_retry(rig->system, offer(0)->key, 100, NULL, &error));
    rig_settle(rig);
    rig->manual.now_ns += 100 * NANOSECONDS_PER_MS - 1;
    rl_manual_host_wake_timed(&rig->manual);
    rig_settle(rig);
    assert_int_equal(till.offers.count, 1);
    rl_manual_host_advance(&rig->manual, 1);
    assert_int_equal(till.offers.count, 2);
}

static void one_that_is_retried_at_once_does_not_shut_out_the_rest(void **state)
{
    struct rig *rig = *state;
    rig->options.max_effects = 1;
    rig_open(rig, till_kinds);
    relive_error error;
    till_request(rig, "a");
    till_request(rig, "b");
    for (size_t i = 0; i < 2; i++) {
        assert_ok(relive_effect_retry(rig->system, offer(i)->key, 0, NULL, &error));
        rig_settle(rig);
    }
    assert_string_equal(offer(1)->request, "a");
    assert_string_equal(offer(2)->request, "b");
}

static void a_long_cause_is_cut_between_characters(void **state)
{
    struct rig *rig = *state;
    rig_open(rig, till_kinds);
    relive_error error;
    char cause[4001] = "";
    for (size_t i = 0; i < 4000; i++)
        cause[i] = "\xc3\xa9"[i % 2];
    till_request(rig, "a");
    assert_ok(relive_effect_retry(rig->system, offer(0)->key, 0, cause, &error));
    rig_settle(rig);
    assert_int_equal(strlen(offer(1)->cause), RELIVE_ERROR_BYTES - 2);
}

static void complete_without_the_disk(relive_system *system, const relive_effect *effect)
{
    relive_error error;
    struct rig *rig = system->options.log_context;
    uint64_t commits = rl_memory_store_commits(rig->store);
    assert_ok(relive_effect_complete(system, effect->key, NULL, &error));
    assert_int_equal(rl_memory_store_commits(rig->store), commits);
    assert_string_equal(relive_message_text(effect->request), "a");
}

static void completing_in_the_callback_does_not_wait(void **state)
{
    struct rig *rig = *state;
    rig_open(rig, till_kinds);
    till.react = complete_without_the_disk;
    till_request(rig, "a");
    assert_string_equal(till_results(rig), "a|1|relive.EffectDone||-|-\n");
}

static void what_the_host_holds_at_a_shutdown_comes_back_with_a_higher_count(void **state)
{
    struct rig *rig = *state;
    rig_open(rig, till_kinds);
    relive_error error;
    till_request(rig, "a");
    for (uint32_t i = 1; i < 4; i++) {
        assert_ok(relive_shutdown(rig->system, 1000, &error));
        assert_status(relive_effect_complete(rig->system, offer(0)->key, NULL, &error),
                      RELIVE_CLOSED, &error);
        rig_reopen(rig, till_kinds);
        rig_settle(rig);
        assert_int_equal(till.offers.count, i + 1);
        assert_int_equal(offer(i)->attempt, i + 1);
        assert_string_equal(offer(i)->key, offer(0)->key);
    }
    till_complete(rig, 3);
    rig_reopen(rig, till_kinds);
    assert_string_equal(till_results(rig), "a|4|relive.EffectDone||-|-\n");
    assert_int_equal(till.offers.count, 4);
}

static void a_system_that_has_terminated_offers_nothing(void **state)
{
    struct rig *rig = *state;
    rig_open(rig, till_kinds);
    relive_error error;
    till_request(rig, "a");
    assert_ok(relive_effect_retry(rig->system, offer(0)->key, 100, NULL, &error));
    struct courier courier = rl_courier(rig->system);
    rl_core_stop(rig->system, &courier);
    rl_manual_host_advance(&rig->manual, 1000);
    assert_int_equal(till.offers.count, 1);
}

static void without_a_taker_they_wait_and_the_log_says_so_once(void **state)
{
    struct rig *rig = *state;
    rig->options.perform = NULL;
    rig_open(rig, till_kinds);
    till_request(rig, "a");
    till_request(rig, "b");
    assert_int_equal(rig->log_entries, 1);
    assert_contains(rig->log, "`perform`");

    till_init(rig);
    rig_reopen(rig, till_kinds);
    rig_settle(rig);
    assert_int_equal(till.offers.count, 2);
    assert_int_equal(offer(1)->attempt, 1);
}

static void a_journal_that_only_reads_lists_them_oldest_first(void **state)
{
    struct rig *rig = *state;
    rig->options.max_effects = 1;
    rig_open(rig, till_kinds);
    relive_error error;
    for (const char *text = "abc"; *text; text++) {
        till_request(rig, text);
        rl_manual_host_advance(&rig->manual, 1);
    }
    assert_ok(relive_effect_retry(rig->system, offer(0)->key, 5000, "busy", &error));
    int64_t due = rl_wall_us(&rig->manual.host) + 5000000;
    rig_settle(rig);

    struct backend *backend;
    relive_journal *journal;
    assert_ok(rl_memory_open(rig->store, RELIVE_READ, &backend, &error));
    assert_ok(rl_journal_adopt(&rig->manual.host, backend, RELIVE_READ, NULL, &journal, &error));
    const struct offers *listed = till_list(journal);
    assert_ok(relive_journal_close(journal, &error));
    assert_int_equal(listed->count, 3);
    assert_string_equal(listed->each[0].cause, "busy");
    assert_int_equal(listed->each[0].retry_at, due);
    assert_int_equal(listed->each[1].attempt, 1);
    assert_int_equal(listed->each[1].retry_at, 0);
    assert_int_equal(listed->each[2].attempt, 0);
    assert_string_equal(listed->each[2].request, "c");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TILL_TEST(an_effect_is_offered_only_once_it_and_its_attempt_are_on_disk),
        TILL_TEST(a_turn_that_fails_requests_nothing_and_then_can_request),
        TILL_TEST(results_arrive_once_in_the_order_of_their_completions),
        TILL_TEST(an_attempt_cannot_be_ended_twice),
        TILL_TEST(a_bad_key_or_result_leaves_the_attempt_with_the_host),
        TILL_TEST(the_host_holds_a_bounded_number_in_the_order_of_their_commits),
        TILL_TEST(too_high_a_bound_is_refused),
        TILL_TEST(a_retry_gives_its_room_away_and_keeps_its_delay_over_a_restart),
        TILL_TEST(a_jump_of_the_clock_before_a_retry_is_no_downtime_after_a_restart),
        TILL_TEST(a_delay_may_be_as_long_as_a_timer),
        TILL_TEST(a_short_delay_overtakes_a_long_one),
        TILL_TEST(a_retry_is_not_early_by_a_fraction_of_a_microsecond),
        TILL_TEST(one_that_is_retried_at_once_does_not_shut_out_the_rest),
        TILL_TEST(a_long_cause_is_cut_between_characters),
        TILL_TEST(completing_in_the_callback_does_not_wait),
        TILL_TEST(what_the_host_holds_at_a_shutdown_comes_back_with_a_higher_count),
        TILL_TEST(a_system_that_has_terminated_offers_nothing),
        TILL_TEST(without_a_taker_they_wait_and_the_log_says_so_once),
        TILL_TEST(a_journal_that_only_reads_lists_them_oldest_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
