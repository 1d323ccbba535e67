/* The cap on actors that are awake: who sleeps for whom, and who waits. */
#include "tests/runtime/sleep/dormouse.h"

#include <stdio.h>
#include <string.h>

struct name {
    char text[32];
};

static struct name numbered(uint64_t number)
{
    struct name name;
    snprintf(name.text, sizeof name.text, "tally/%lu", number);
    return name;
}

static void use(struct rig *rig, const char *ids)
{
    for (; *ids; ids++)
        call(rig, numbered((uint64_t)(*ids - '0')).text, "add 1");
}

static void the_least_recently_used_sleeps_first(void **state)
{
    struct rig *rig = *state;
    dormouse_open(rig, 0, 3);
    use(rig, "1231");
    rl_manual_host_advance(&rig->manual, 3600000);
    assert_string_equal(dormouse.slept, "");
    use(rig, "43567");
    assert_string_equal(dormouse.slept, "2 1 4 3 ");
    assert_int_equal(tally.most_states, 3);
    assert_int_equal(call(rig, "tally/1", "reply"), 2);
}

static void the_order_runs_across_kinds(void **state)
{
    struct rig *rig = *state;
    relive_kind other = tally.kind;
    other.name = "other";
    rig->options.max_awake = 3;
    dormouse = (struct dormouse_world){0};
    rig_open(rig, (const relive_kind *const[]){&tally.kind, &other, NULL});
    const char *const names[] = {"other/a", "tally/b", "other/c", "tally/d", "tally/e", "tally/f"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        call(rig, names[i], "reply");
    assert_string_equal(dormouse.slept, "a b c ");
    rig_close(rig);
}

static void one_that_is_kept_awake_is_passed_over(void **state)
{
    struct rig *rig = *state;
    dormouse_open(rig, 0, 2);
    call(rig, "tally/1", "spawn");
    use(rig, "234");
    assert_string_equal(dormouse.slept, "2 3 ");
}

static void one_that_is_slow_to_fall_asleep_holds_nobody_up_for_long(void **state)
{
    struct rig *rig = *state;
    dormouse_open(rig, 0, 2);
    rig->manual.paused = RIG_WRITER;
    send_to(rig, "tally/1", "add 1");
    rig_expect_silence(rig);
    call(rig, "tally/2", "reply");
    send_to(rig, "tally/3", "reply");
    rig_expect_silence(rig);
    rl_manual_host_advance(&rig->manual, 200);
    assert_int_equal(tally_take(rig, RELIVE_OK), 0);
    assert_string_equal(dormouse.slept, "2 ");
}

static void when_none_can_sleep_a_sender_waits_and_is_then_refused(void **state)
{
    struct rig *rig = *state;
    dormouse_open(rig, 0, 1);
    call(rig, "tally/1", "spawn");
    uint64_t actors = rig_counts(rig).actors;
    send_to(rig, "tally/2", "add 1");
    rl_manual_host_advance(&rig->manual, RELIVE_MAX_WAKE_WAIT_MS - 1);
    rig_expect_silence(rig);
    assert_int_equal(figures(rig).waking, 1);
    rl_manual_host_advance(&rig->manual, 200);
    relive_answer *answer = rig_take(rig, RELIVE_OVERLOADED);
    assert_contains(answer->error, "max_awake");
    relive_answer_free(answer);
    assert_int_equal(rig_counts(rig).actors, actors);

    send_to(rig, "tally/2", "add 1 reply");
    rig_expect_silence(rig);
    call(rig, "tally/1", "orphan");
    assert_int_equal(tally_take(rig, RELIVE_OK), 1);
}

static void a_stop_frees_a_seat_and_a_place_in_the_queue(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    dormouse_open(rig, 0, 1);
    call(rig, "tally/1", "spawn");
    send_to(rig, "tally/2", "add 1");
    send_to(rig, "tally/3", "add 3 reply");
    rig_expect_silence(rig);
    assert_ok(relive_stop(rig->system, relive_to_name("tally/2"), RELIVE_STOP_NOW, 100, &error));
    tally_take(rig, RELIVE_STOPPED);
    assert_ok(relive_stop(rig->system, relive_to_name("tally/1"), RELIVE_STOP_NOW, 100, &error));
    assert_int_equal(tally_take(rig, RELIVE_OK), 3);
}

static void stop_the_other(relive_turn *turn)
{
    assert_int_equal(relive_turn_stop(turn, relive_to_name("tally/2"), RELIVE_STOP_NOW), RELIVE_OK);
}

static void a_stop_of_one_that_cannot_be_woken_is_a_dead_letter(void **state)
{
    struct rig *rig = *state;
    rig->options.max_actors = 3; /* the listener, the silent one, and one tally */
    dormouse_open(rig, 100, 0);
    dormouse.on_sleep = stop_the_other;
    use(rig, "1");
    rl_manual_host_advance(&rig->manual, 1000);
    assert_string_equal(dormouse.slept, "1 ");
    assert_int_equal(rig_counts(rig).dead_letters, 1);
    assert_contains(rig->log, "'tally/2' was not stopped: as many actors are alive as max_actors");
}

static void those_that_wait_to_be_woken_are_bounded(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    dormouse_open(rig, 0, 2);
    relive_raw read = relive_bytes("words", "", 0);
    uint64_t accepted = 0;
    while (relive_tell(rig->system, relive_to_name(numbered(accepted).text), &read.base, NULL,
                       &error) == RELIVE_OK)
        accepted++;
    assert_int_equal(error.status, RELIVE_OVERLOADED);
    assert_true(error.retry_after_ms > 0);
    assert_int_equal(accepted, 2 + RELIVE_MAX_WAKING);
    assert_ok(relive_shutdown(rig->system, 1000, &error));
    assert_int_equal(rig_counts(rig).handled, accepted);
    assert_int_equal(tally.most_states, 2);
}

static void a_recovery_storm_answers_everyone_in_bounded_memory(void **state)
{
    enum {
        ACTORS = 10000,
        CAP = 50
    };
    struct rig *rig = *state;
    relive_error error;
    dormouse_open(rig, 0, CAP);
    for (uint64_t i = 0; i < ACTORS; i++) {
        relive_raw payload = relive_json(i % 100 == 7 ? "renamed" : "added", "4");
        relive_new_event event = {RELIVE_NEW_EVENT_INIT, .payload = &payload.base};
        struct name name = numbered(i);
        relive_append append = {RELIVE_APPEND_INIT, .actor = name.text, .events = &event,
                                .event_count = 1};
        assert_ok(relive_journal_append(relive_system_journal(rig->system), &append, 1, &error));
    }
    relive_raw read = relive_bytes("words", "reply", 5);
    for (uint64_t i = 0; i < ACTORS; i++)
        rig_send(rig, relive_to_name(numbered(i).text), &read.base, NULL, i);
    rig_settle(rig);
    for (uint64_t i = 0; i < ACTORS; i++) {
        relive_answer *answer = relive_inbox_take(rig->inbox, 0);
        assert_non_null(answer);
        assert_int_equal(answer->status, answer->tag % 100 == 7 ? RELIVE_INCOMPATIBLE : RELIVE_OK);
        if (answer->status == RELIVE_OK)
            assert_string_equal(relive_message_text(answer->reply), "4");
        relive_answer_free(answer);
    }
    assert_in_range(tally.most_states, 1, CAP);
    assert_in_range(rig_counts(rig).actors, 100, 100 + CAP + 4);
}

static void seats_come_back_after_the_store_was_down(void **state)
{
    struct rig *rig = *state;
    dormouse_open(rig, 0, 2);
    rl_memory_store_fail_commit(rig->store, COMMIT_UNKNOWN_LOST, 4);
    send_to(rig, "tally/1", "add 1");
    tally_take(rig, RELIVE_UNKNOWN);
    for (uint64_t i = 2; i < 4; i++) {
        send_to(rig, numbered(i).text, "add 1");
        tally_take(rig, RELIVE_NOT_STORED);
    }
    rl_manual_host_advance(&rig->manual, 60000);
    use(rig, "456");
}

/* Steps come in a seeded order, and commands fall between any two of them. */
static void no_interleaving_loses_or_reorders_a_command(void **state)
{
    enum {
        ACTORS = 5,
        COMMANDS = 4000
    };
    struct rig *rig = *state;
    tally.kind.snapshot_every = 7;
    dormouse_open(rig, 1, 2);
    uint64_t seed = 5, sent[ACTORS] = {0};
    relive_raw add = relive_bytes("words", "add 1", 5);
    for (int i = 0; i < COMMANDS; i++) {
        uint64_t actor = random_below(&seed, ACTORS);
        rig_send(rig, relive_to_name(numbered(actor).text), &add.base, NULL, ++sent[actor]);
        for (uint64_t steps = random_below(&seed, 12); steps > 0; steps--)
            rl_manual_host_step(&rig->manual);
        rig->manual.now_ns += (int64_t)random_below(&seed, 2) * NANOSECONDS_PER_MS;
    }
    for (int i = 0; i < COMMANDS; i++) {
        relive_answer *answer = rig_take(rig, RELIVE_OK);
        assert_int_equal(answer->seq, answer->tag);
        relive_answer_free(answer);
    }
    assert_true(dormouse.sleeps > COMMANDS / 4);
    assert_int_equal(tally.most_states, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        DORMOUSE_TEST(the_least_recently_used_sleeps_first),
        DORMOUSE_TEST(the_order_runs_across_kinds),
        DORMOUSE_TEST(one_that_is_kept_awake_is_passed_over),
        DORMOUSE_TEST(one_that_is_slow_to_fall_asleep_holds_nobody_up_for_long),
        DORMOUSE_TEST(when_none_can_sleep_a_sender_waits_and_is_then_refused),
        DORMOUSE_TEST(a_stop_frees_a_seat_and_a_place_in_the_queue),
        DORMOUSE_TEST(a_stop_of_one_that_cannot_be_woken_is_a_dead_letter),
        DORMOUSE_TEST(those_that_wait_to_be_woken_are_bounded),
        DORMOUSE_TEST(a_recovery_storm_answers_everyone_in_bounded_memory),
        DORMOUSE_TEST(seats_come_back_after_the_store_was_down),
        DORMOUSE_TEST(no_interleaving_loses_or_reorders_a_command),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
