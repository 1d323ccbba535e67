/* A durable turn: what it stores, how it can end, and commands that come twice. */
#include "tests/runtime/durable/tally.h"

#include <stdio.h>

static void a_turn_that_does_not_end_well_leaves_no_event(void **state)
{
    static const struct {
        const char *words;
        relive_status status;
        const char *error;
    } cases[] = {
        {"add 7 reject", RELIVE_REJECTED, "not at 1"},
        {"add 7 fail", RELIVE_FAILED, "it was told to"},
        {"add 7 nonsense", RELIVE_INVALID, "tally/1 does not handle 'words'"},
        {"add 7 bad", RELIVE_FAILED, "the event 'bad' was not stored"},
        {"add 7 stray", RELIVE_FAILED, "does not list the type 'stray'"},
        {"add 7 add {", RELIVE_FAILED, "cannot persist an event"},
        {"add 7 sour", RELIVE_FAILED, "sour"},
    };
    struct rig *rig = *state;
    tally_send(rig, "add 1", NULL);
    tally_take(rig, RELIVE_OK);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        tally_send(rig, cases[i].words, NULL);
        relive_answer *answer = rig_take(rig, cases[i].status);
        assert_contains(answer->error, cases[i].error);
        assert_int_equal(answer->seq, 1);
        assert_null(answer->reply);
        relive_answer_free(answer);
        assert_int_equal(tally_sum(rig), 1);
        assert_int_equal(tally_stored(rig), 1);
    }
}

static relive_directive always_resume(relive_turn *turn, void *context, relive_ref child,
                                      const relive_failure *failure)
{
    (void)turn;
    (void)context;
    (void)child;
    (void)failure;
    return RELIVE_RESUME;
}

static void resuming_never_keeps_a_half_applied_state(void **state)
{
    struct rig *rig = *state;
    const relive_supervision resume = {RELIVE_SUPERVISION_INIT, .decider = always_resume};
    tally.kind.guardian = &resume;
    tally_open(rig);
    tally_send(rig, "add 2", NULL);
    tally_send(rig, "add 7 bad", NULL);
    tally_take(rig, RELIVE_OK);
    tally_take(rig, RELIVE_FAILED);
    assert_int_equal(tally_sum(rig), 2);
    assert_int_equal(rig_counts(rig).restarts, 0);
}

static void a_reply_can_come_from_the_state_after_the_events(void **state)
{
    struct rig *rig = *state;
    tally_send(rig, "add 2 add 3 then", NULL);
    relive_answer *answer = rig_take(rig, RELIVE_OK);
    assert_string_equal(relive_message_text(answer->reply), "2:5");
    assert_int_equal(answer->seq, 2);
    relive_answer_free(answer);
}

static void expect_repeat(struct rig *rig, const char *words, const char *id, relive_status status,
                          const char *text, uint64_t seq)
{
    tally_send(rig, words, id);
    relive_answer *answer = rig_take(rig, status);
    assert_true(answer->duplicate);
    assert_int_equal(answer->seq, seq);
    assert_string_equal(answer->reply ? relive_message_text(answer->reply) : answer->error, text);
    relive_answer_free(answer);
}

static void a_repeated_id_gets_the_first_answer_and_has_no_effect(void **state)
{
    struct rig *rig = *state;
    tally_send(rig, "add 5 tell reply", "a");
    tally_send(rig, "reject", "b");
    tally_send(rig, "reply", "c");
    tally_send(rig, "add 1", "d");
    for (int i = 0; i < 4; i++) {
        relive_answer *answer = rig_take(rig, i == 1 ? RELIVE_REJECTED : RELIVE_OK);
        assert_false(answer->duplicate);
        relive_answer_free(answer);
    }
    for (int round = 0; round < 2; round++) {
        expect_repeat(rig, "add 5 tell reply", "a", RELIVE_OK, "5", 1);
        expect_repeat(rig, "reject", "b", RELIVE_REJECTED, "not at 5", 1);
        expect_repeat(rig, "reply", "c", RELIVE_OK, "5", 1);
        expect_repeat(rig, "add 1", "d", RELIVE_OK, "", 2);
        assert_int_equal(tally_sum(rig), 6);
        tally_open(rig);
    }
    assert_int_equal(tally.heard, 1);
}

static void a_repeat_is_caught_while_the_first_is_in_flight(void **state)
{
    struct rig *rig = *state;
    assert_int_equal(tally_sum(rig), 0);
    rig->manual.paused = RIG_WRITER;
    for (int i = 0; i < 3; i++)
        tally_send(rig, "add 5 reply", "same");
    rig_expect_silence(rig);
    rig->manual.paused = NULL;
    for (int i = 0; i < 3; i++)
        assert_int_equal(tally_take(rig, RELIVE_OK), 5);
    assert_int_equal(tally_stored(rig), 1);
}

static void an_id_is_refused_for_another_payload_but_free_for_another_actor(void **state)
{
    struct rig *rig = *state;
    tally_send(rig, "add 5", "a");
    tally_send(rig, "add 6", "a");
    tally_take(rig, RELIVE_OK);
    relive_answer *answer = rig_take(rig, RELIVE_INVALID);
    assert_contains(answer->error, "the id 'a' was used before");
    relive_answer_free(answer);

    relive_raw command = relive_bytes("words", "add 6 reply", 11);
    rig_send(rig, relive_to_name("tally/2"), &command.base, "a", 0);
    assert_int_equal(tally_take(rig, RELIVE_OK), 6);
    assert_int_equal(tally_sum(rig), 5);
}

static void a_resend_after_an_unknown_outcome_takes_effect_once(void **state)
{
    struct rig *rig = *state;
    const enum commit_fault faults[] = {COMMIT_UNKNOWN_KEPT, COMMIT_UNKNOWN_LOST};
    for (long i = 0; i < 2; i++) {
        rl_memory_store_fail_commit(rig->store, faults[i], 0);
        tally_send(rig, "add 5 reply", i ? "lost" : "kept");
        tally_take(rig, RELIVE_UNKNOWN);
        rl_manual_host_advance(&rig->manual, 1000);
        tally_send(rig, "add 5 reply", i ? "lost" : "kept");
        assert_int_equal(tally_take(rig, RELIVE_OK), 5 * (i + 1));
    }
    assert_int_equal(tally_stored(rig), 2);
}

static void a_failure_does_not_use_up_the_id(void **state)
{
    struct rig *rig = *state;
    tally_send(rig, "fail", "a");
    tally_take(rig, RELIVE_FAILED);
    tally_send(rig, "add 1 reply", "a");
    assert_int_equal(tally_take(rig, RELIVE_OK), 1);
}

static void an_answer_that_could_not_be_stored_cannot_be_put_off(void **state)
{
    struct rig *rig = *state;
    const char *const words[] = {"add 1 defer", "add 1 pass", "add 1 stash"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        tally_send(rig, words[i], "a");
        tally_take(rig, RELIVE_FAILED);
    }
    assert_int_equal(tally_stored(rig), 0);
}

static void a_stashed_command_keeps_its_id(void **state)
{
    struct rig *rig = *state;
    tally_send(rig, "stash reply", "a");
    rig_expect_silence(rig);
    tally_send(rig, "add 3 unstash", NULL);
    tally_take(rig, RELIVE_OK);
    assert_int_equal(tally_take(rig, RELIVE_OK), 3);
    expect_repeat(rig, "stash reply", "a", RELIVE_OK, "3", 1);
}

/* Whatever fails, an accepted command is answered, and an ok means that it is stored. */
static void running_out_of_memory_anywhere_loses_no_answer(void **state)
{
    struct rig *rig = *state;
    bool has_failed = true;
    for (long nth = 1; has_failed; nth++) {
        tally_open(rig);
        uint64_t before = tally_stored(rig);
        char id[32];
        snprintf(id, sizeof id, "%ld", nth);
        const relive_send_options options = {RELIVE_SEND_OPTIONS_INIT, .id = id};
        const char words[] = "add 0 tell spawn snapshot reply";
        relive_raw command = relive_bytes("words", words, sizeof words - 1);
        rig_settle(rig);
        atomic_store(&rig->memory.countdown, nth);
        relive_error error;
        relive_status status = relive_ask(rig->system, relive_to_name("tally/1"), &command.base,
                                          &options, NULL, &error);
        rl_manual_host_advance(&rig->manual, 1000);
        has_failed = atomic_exchange(&rig->memory.countdown, 0) == 0;
        assert_int_not_equal(status, RELIVE_UNKNOWN);
        assert_int_equal(tally_stored(rig), before + (status == RELIVE_OK));
        assert_true(has_failed || status == RELIVE_OK);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TALLY_TEST(a_turn_that_does_not_end_well_leaves_no_event),
        TALLY_TEST(resuming_never_keeps_a_half_applied_state),
        TALLY_TEST(a_reply_can_come_from_the_state_after_the_events),
        TALLY_TEST(a_repeated_id_gets_the_first_answer_and_has_no_effect),
        TALLY_TEST(a_repeat_is_caught_while_the_first_is_in_flight),
        TALLY_TEST(an_id_is_refused_for_another_payload_but_free_for_another_actor),
        TALLY_TEST(a_resend_after_an_unknown_outcome_takes_effect_once),
        TALLY_TEST(a_failure_does_not_use_up_the_id),
        TALLY_TEST(an_answer_that_could_not_be_stored_cannot_be_put_off),
        TALLY_TEST(a_stashed_command_keeps_its_id),
        TALLY_TEST(running_out_of_memory_anywhere_loses_no_answer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
