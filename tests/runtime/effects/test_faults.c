/* Effects while commits fail, memory runs out, or records are damaged. */
#include "runtime/durable/durables.h"
#include "runtime/effects/stored.h"
#include "tests/runtime/effects/till.h"

#include <string.h>

static const enum commit_fault faults[] = {COMMIT_REFUSED, COMMIT_UNKNOWN_LOST,
                                           COMMIT_UNKNOWN_KEPT};

static void for_each_fault(void (*check)(struct rig *rig, enum commit_fault fault))
{
    for (uint64_t seed = 0; seed < 30; seed++) {
        struct rig rig;
        rig_init(&rig, seed);
        till_init(&rig);
        rig_open(&rig, till_kinds);
        check(&rig, faults[seed % 3]);
        rig_free(&rig);
    }
}

static void fail_request(struct rig *rig, enum commit_fault fault)
{
    rl_memory_store_fail_commit(rig->store, fault, 2);
    till_send(rig, "a");
    relive_answer_free(rig_take(rig, fault == COMMIT_REFUSED ? RELIVE_NOT_STORED : RELIVE_UNKNOWN));
    rl_manual_host_advance(&rig->manual, 20000);
    assert_int_equal(till.offers.count, fault == COMMIT_UNKNOWN_KEPT);
}

static void a_request_is_offered_if_and_only_if_its_failed_commit_was_kept(void **state)
{
    (void)state;
    for_each_fault(fail_request);
}

static void fail_mark(struct rig *rig, enum commit_fault fault)
{
    till_request(rig, "held");
    rig->manual.paused = TILL_TASK;
    till_request(rig, "a");
    rl_memory_store_fail_commit(rig->store, fault, 2);
    rig->manual.paused = NULL;
    rig_settle(rig);
    assert_int_equal(till.offers.count, 1);
    rl_manual_host_advance(&rig->manual, 20000);
    assert_int_equal(till.offers.count, 2);
    assert_string_equal(till.offers.each[1].request, "a");
    assert_int_equal(till.offers.each[1].attempt, fault == COMMIT_UNKNOWN_KEPT ? 2 : 1);
}

static void an_attempt_whose_mark_failed_is_made_again_and_no_other(void **state)
{
    (void)state;
    for_each_fault(fail_mark);
}

static void fail_completion(struct rig *rig, enum commit_fault fault)
{
    till_request(rig, "a");
    till_request(rig, "b");
    rl_memory_store_fail_commit(rig->store, fault, 2);
    till_complete(rig, 0);
    rig_settle(rig);
    till_complete(rig, 1); /* while the store is reopening */
    rl_manual_host_advance(&rig->manual, 20000);
    const char *results = till_results(rig);
    assert_contains(results, "a|1|");
    assert_contains(results, "b|1|");
    assert_int_equal(strlen(results), 2 * strlen("a|1|relive.EffectDone||-|-\n"));
    assert_int_equal(till.offers.count, 2);
    assert_int_equal(till_pending(rig), 0);
}

static void a_completion_whose_commit_failed_gives_one_result_without_the_host(void **state)
{
    (void)state;
    for_each_fault(fail_completion);
}

static void fail_retry(struct rig *rig, enum commit_fault fault)
{
    relive_error error;
    till_request(rig, "a");
    rl_memory_store_fail_commit(rig->store, fault, 2);
    assert_ok(relive_effect_retry(rig->system, till.offers.each[0].key, 5, NULL, &error));
    rl_manual_host_advance(&rig->manual, 20000);
    assert_int_equal(till.offers.count, 2);
    assert_int_equal(till.offers.each[1].attempt, 2);
}

static void a_retry_whose_commit_failed_comes_once(void **state)
{
    (void)state;
    for_each_fault(fail_retry);
}

static void close_in_doubt(struct rig *rig, enum commit_fault fault)
{
    till_request(rig, "a");
    rl_memory_store_fail_commit(rig->store, fault, 0);
    till_complete(rig, 0);
    rig_reopen(rig, till_kinds);
    rig_settle(rig);
    assert_int_equal(till.offers.count, fault == COMMIT_UNKNOWN_KEPT ? 1 : 2);
    if (fault != COMMIT_UNKNOWN_KEPT)
        till_complete(rig, 1);
    assert_string_equal(till_results(rig) + 3, "|relive.EffectDone||-|-\n");
}

static void a_completion_that_fails_at_a_shutdown_still_gives_one_result(void **state)
{
    (void)state;
    for_each_fault(close_in_doubt);
}

static void retry_then_complete(relive_system *system, const relive_effect *effect)
{
    relive_status status = RELIVE_NO_MEMORY;
    while (status == RELIVE_NO_MEMORY)
        status = effect->attempt == 1 ? relive_effect_retry(system, effect->key, 5, "busy", NULL)
                                      : relive_effect_complete(system, effect->key, NULL, NULL);
    assert_int_equal(status, RELIVE_OK);
}

static void whichever_allocation_fails_an_accepted_request_has_one_result(void **state)
{
    (void)state;
    bool has_failed = true;
    for (long countdown = 1; has_failed; countdown++) {
        struct rig rig;
        rig_init(&rig, 1);
        till_init(&rig);
        till.react = retry_then_complete;
        rig_open(&rig, till_kinds);
        till_send(&rig, "a");
        atomic_store(&rig.memory.countdown, countdown);
        rl_manual_host_advance(&rig.manual, 60000);
        has_failed = atomic_exchange(&rig.memory.countdown, 0) <= 0;

        relive_answer *answer = relive_inbox_take(rig.inbox, 0);
        assert_non_null(answer);
        const char *results = till_results(&rig);
        if (answer->status == RELIVE_OK || *results)
            assert_string_equal(results, "a|2|relive.EffectDone||-|-\n");
        assert_int_equal(till_pending(&rig), 0);
        relive_answer_free(answer);
        rig_free(&rig);
    }
}

static void ignore_completion(struct submission *first, const char *cause)
{
    (void)first, (void)cause;
}

static relive_status count_effect(void *context, const relive_effect *effect)
{
    (void)effect;
    ++*(int *)context;
    return RELIVE_OK;
}

static void a_malformed_request_is_named_and_stops_no_other(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    rig_open(rig, till_kinds);
    till_request(rig, "a");
    till_request(rig, "b");
    struct digest key;
    assert_true(rl_effect_key_parse(&key, till.offers.each[0].key));
    const struct agenda_put put = {.key = rl_effect_entry(key, PART_REQUEST), .size = 1};
    struct draft draft = rl_draft(rig->manual.host.allocator);
    uint8_t *value;
    assert_ok(rl_draft_put(&draft, &put, &value, NULL, &error));
    *value = 0;
    draft.flags |= RECORD_SYSTEM;
    struct submission submission = {.complete = ignore_completion};
    rl_writer_submit(rl_durables(rig->system)->writer, &(struct turn_request){.draft = &draft},
                     &submission);
    rl_draft_free(&draft);

    rig_reopen(rig, till_kinds);
    rl_manual_host_advance(&rig->manual, 60000);
    assert_int_equal(till.offers.count, 3);
    assert_string_equal(till.offers.each[2].request, "b");
    assert_int_equal(rig->log_entries, 1);
    assert_contains(rig->log, till.offers.each[0].key);
    int listed = 0;
    assert_status(
        relive_list_effects(relive_system_journal(rig->system), count_effect, &listed, &error),
        RELIVE_DAMAGED, &error);
    assert_int_equal(listed, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_is_offered_if_and_only_if_its_failed_commit_was_kept),
        cmocka_unit_test(an_attempt_whose_mark_failed_is_made_again_and_no_other),
        cmocka_unit_test(a_completion_whose_commit_failed_gives_one_result_without_the_host),
        cmocka_unit_test(a_retry_whose_commit_failed_comes_once),
        cmocka_unit_test(a_completion_that_fails_at_a_shutdown_still_gives_one_result),
        cmocka_unit_test(whichever_allocation_fails_an_accepted_request_has_one_result),
        TILL_TEST(a_malformed_request_is_named_and_stops_no_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
