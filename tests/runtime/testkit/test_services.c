/* Durable messages, timers, effects and projections under the test kit, with and without sleep. */
#include "tests/runtime/testkit/checks.h"

#include <string.h>

/* It stores every message that it gets, and acts on some. */
static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    (void)state;
    relive_raw same = relive_message_raw(command);
    bool is_all = relive_message_is(command, "all");
    if (is_all || relive_message_is(command, "post"))
        relive_post(turn, "mailer/1", &same.base);
    if (is_all || relive_message_is(command, "in"))
        relive_schedule_in(turn, "in", JSON("rang", "\"in\""), 60000, 0);
    if (relive_message_is(command, "at"))
        relive_schedule_at(turn, "at", JSON("rang", "\"at\""), relive_now(turn) + 60000000, 0);
    if (is_all || relive_message_is(command, "charge"))
        relive_request_effect(turn, &same.base, NULL);
    if (relive_message_is(command, "linger"))
        return relive_set_transient_timer(turn, "linger", JSON("rang", "0"), 120000, 0);
    if (relive_message_is(command, "finish"))
        return relive_finish(turn);
    if (relive_message_is(command, "pass"))
        relive_post(turn, relive_message_text(command), JSON("post", "0"));
    return relive_persist(turn, &same.base);
}

static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    (void)edit;
    (void)event;
    ++*(long *)state;
    return RELIVE_OK;
}

static const char *const events[] = {
    "all", "post", "pass", "in", "at", "charge", "rang", "paid", RELIVE_EFFECT_FAILED, NULL};
static const relive_kind clerk = {RELIVE_KIND_INIT,           .name = "clerk",
                                  .state_size = sizeof(long), .raw_events = events,
                                  .decide = decide,           .apply = apply};
static const relive_kind *const kinds[] = {&clerk, NULL};

static relive_kit *open_kit(relive_options options, uint64_t seed)
{
    static const char *const probes[] = {"mailer", "board", NULL};
    relive_error error;
    relive_kit *kit;
    const relive_kit_options settings = {RELIVE_KIT_OPTIONS_INIT, .seed = seed,
                                         .probe_kinds = probes};
    options.size = sizeof options;
    options.kinds = options.kinds ? options.kinds : kinds;
    assert_ok(relive_kit_open(&options, &settings, &kit, &error));
    return kit;
}

static void close_kit(relive_kit *kit, relive_status expected)
{
    relive_error error;
    assert_status(relive_kit_close(kit, &error), expected, &error);
}

static void a_durable_probe_gets_what_is_posted(void **state)
{
    (void)state;
    relive_kit *kit = open_kit((relive_options){0}, 0);
    assert_kit(relive_kit_when(kit, "clerk/1", JSON("post", "1"), NULL));
    assert_kit(relive_kit_then_received(kit, "mailer/1", RELIVE_LIST(JSON("post", "1"))));
    assert_unmet(relive_kit_then_received(kit, "mailer/2", RELIVE_LIST(JSON("post", "1"))),
                 "actual:   []");
    assert_kit(relive_kit_crash(kit, 0));
    assert_kit(relive_kit_then_received(kit, "mailer/1", NULL));
    close_kit(kit, RELIVE_FAILED);
}

static void timers_follow_the_fake_clocks(void **state)
{
    (void)state;
    relive_kit *kit = open_kit((relive_options){0}, 0);
    const ProtobufCMessage *rang = JSON("rang", "\"in\"");
    assert_kit(relive_kit_when(kit, "clerk/1", JSON("in", "0"), NULL));
    assert_kit(relive_kit_when(kit, "clerk/1", JSON("at", "0"), NULL));
    assert_unmet(relive_kit_then_timer(kit, "clerk/1", "in", rang, 5), "\"in_ms\":60000");
    assert_unmet(relive_kit_then_timer(kit, "clerk/1", "in", NULL, 0), "expected: []");
    assert_kit(relive_kit_jump(kit, 3600000));
    assert_kit(relive_kit_then_events(kit, "clerk/1", RELIVE_LIST(JSON("rang", "\"at\""))));
    assert_kit(relive_kit_then_timer(kit, "clerk/1", "in", rang, 60000));
    assert_kit(relive_kit_restart(kit, 10000));
    assert_kit(relive_kit_advance(kit, 49999));
    assert_kit(relive_kit_then_events(kit, "clerk/1", NULL));
    assert_kit(relive_kit_advance(kit, 1));
    assert_kit(relive_kit_then_events(kit, "clerk/1", RELIVE_LIST(rang)));
    assert_kit(relive_kit_then_timer(kit, "clerk/1", "in", NULL, 0));
    close_kit(kit, RELIVE_FAILED);
}

static void a_test_ends_effects_in_any_order_across_a_crash(void **state)
{
    (void)state;
    relive_kit *kit = open_kit((relive_options){0}, 0);
    const ProtobufCMessage *one = JSON("charge", "1"), *two = JSON("charge", "2");
    assert_kit(relive_kit_when(kit, "clerk/1", one, NULL));
    assert_kit(relive_kit_when(kit, "clerk/1", two, NULL));
    assert_kit(relive_kit_then_effect(kit, "clerk/1", one));
    assert_kit(relive_kit_then_effect(kit, "clerk/2", NULL));
    assert_kit(relive_kit_complete_effect(kit, "clerk/1", two, JSON("paid", "2")));
    assert_kit(relive_kit_then_events(kit, "clerk/1", RELIVE_LIST(JSON("paid", "2"))));
    assert_kit(relive_kit_then_reply(kit, NULL));
    assert_unmet(relive_kit_complete_effect(kit, "clerk/1", two, NULL),
                 "actual:   [{\"type\":\"charge\",\"data\":1}]");
    assert_unmet(relive_kit_then_effect(kit, "clerk/1", NULL), "expected: []");
    assert_kit(relive_kit_crash(kit, 0));
    assert_kit(relive_kit_fail_effect(kit, "clerk/1", one, "declined"));
    assert_kit(relive_kit_then_events(kit, "clerk/1",
                                      RELIVE_LIST(BYTES(RELIVE_EFFECT_FAILED, "declined"))));
    assert_kit(relive_kit_then_effect(kit, "clerk/1", NULL));
    close_kit(kit, RELIVE_FAILED);
}

static relive_status count_events(void *count, const relive_event_batch *batch, relive_error *error)
{
    (void)error;
    *(size_t *)count += batch->count;
    return RELIVE_OK;
}

static const char *const clerks[] = {"clerk", NULL};
static const relive_filter of_clerks = {RELIVE_FILTER_INIT, .kinds = clerks};
static const relive_projection onto_board = {RELIVE_PROJECTION_INIT, .name = "board",
                                             .filter = &of_clerks, .into = "board/1"};

static void projections_have_caught_up_when_an_action_ends(void **state)
{
    (void)state;
    size_t count = 0;
    const relive_projection counter = {RELIVE_PROJECTION_INIT, .name = "count",
                                       .filter = &of_clerks, .handle = count_events,
                                       .context = &count};
    const relive_projection *const projections[] = {&counter, &onto_board, NULL};
    relive_kit *kit = open_kit((relive_options){.projections = projections}, 0);
    for (size_t round = 1; round <= 3; round++) {
        assert_kit(relive_kit_when(kit, "clerk/1", JSON("paid", "1"), NULL));
        assert_kit(relive_kit_then_received(kit, "board/1", RELIVE_LIST(JSON("paid", "1"))));
        assert_int_equal(count, round);
        if (round == 2)
            assert_kit(relive_kit_restart(kit, 0));
    }
    close_kit(kit, RELIVE_OK);
}

static void perform(void *host, relive_system *system, const relive_effect *effect)
{
    (void)host;
    relive_effect_complete(system, effect->key, JSON("paid", "0"), NULL);
}

static uint64_t stored(relive_kit *kit, const char *actor)
{
    relive_error error;
    relive_head head;
    assert_ok(
        relive_journal_head(relive_system_journal(relive_kit_system(kit)), actor, &head, &error));
    return head.seq;
}

/* False if the work was done in fewer steps. */
static bool crash_after(int steps, uint64_t seed, uint32_t max_awake)
{
    const relive_projection *const projections[] = {&onto_board, NULL};
    const relive_send_options once = {RELIVE_SEND_OPTIONS_INIT, .id = "once"};
    relive_kit *kit = open_kit(
        (relive_options){.perform = perform, .projections = projections, .max_awake = max_awake},
        seed);
    assert_kit(relive_kit_send(kit, "clerk/1", JSON("all", "0"), &once));
    while (steps > 0 && relive_kit_step(kit))
        steps--;
    assert_kit(relive_kit_crash(kit, 0));
    assert_kit(relive_kit_when(kit, "clerk/1", JSON("all", "0"), &once));
    assert_kit(relive_kit_advance(kit, 61000));
    assert_int_equal(stored(kit, "clerk/1"), 3);
    assert_int_equal(stored(kit, "board/1"), 3);
    assert_int_equal(stored(kit, "mailer/1"), 1);
    assert_kit(relive_kit_check_replay(kit, NULL));
    close_kit(kit, RELIVE_OK);
    return steps == 0;
}

static void everything_happens_once_whatever_step_a_crash_follows(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 8; seed++) {
        int steps = 0;
        while (crash_after(steps, seed, (uint32_t)seed % 2))
            steps++;
        assert_true(steps > 5);
    }
}

static void durable_messages_reach_many_actors_through_two_seats(void **state)
{
    (void)state;
    relive_error error;
    relive_kit *kit = open_kit((relive_options){.max_awake = 2}, 0);
    for (int i = 0; i < 300; i++) {
        char name[32];
        relive_raw pass = relive_bytes("pass", name, (size_t)sprintf(name, "clerk/%d", i));
        assert_ok(relive_tell(relive_kit_system(kit), relive_to_name(i % 2 ? "clerk/a" : "clerk/b"),
                              &pass.base, NULL, &error));
    }
    assert_kit(relive_kit_run(kit));
    assert_int_equal(stored(kit, "mailer/1"), 300);
    close_kit(kit, RELIVE_OK);
}

static void a_timer_and_a_result_outlast_a_long_wait_for_a_seat(void **state)
{
    (void)state;
    relive_kit *kit = open_kit((relive_options){.max_awake = 1}, 0);
    assert_kit(relive_kit_when(kit, "clerk/1", JSON("in", "0"), NULL));
    assert_kit(relive_kit_when(kit, "clerk/2", JSON("charge", "0"), NULL));
    assert_kit(relive_kit_when(kit, "clerk/3", JSON("linger", "0"), NULL));
    assert_kit(relive_kit_complete_effect(kit, "clerk/2", JSON("charge", "0"), JSON("paid", "0")));
    assert_kit(relive_kit_advance(kit, 119000));
    assert_int_equal(stored(kit, "clerk/1") + stored(kit, "clerk/2"), 2);
    assert_kit(relive_kit_advance(kit, 61000));
    assert_kit(relive_kit_then_events(kit, "clerk/1", RELIVE_LIST(JSON("rang", "\"in\""))));
    assert_kit(relive_kit_then_events(kit, "clerk/2", RELIVE_LIST(JSON("paid", "0"))));
    close_kit(kit, RELIVE_OK);
}

static void a_shutdown_serves_those_that_wait_for_a_seat(void **state)
{
    (void)state;
    static const char *const names[] = {"clerk/1", "clerk/2", "clerk/3", "clerk/4"};
    for (uint64_t seed = 0; seed < 40; seed++) {
        relive_error error;
        relive_kit *kit = open_kit((relive_options){.max_awake = 1}, seed);
        for (size_t i = 0; i < 4; i++)
            assert_kit(relive_kit_send(kit, names[i], JSON("paid", "0"), NULL));
        for (uint64_t steps = 0; steps < seed; steps++)
            relive_kit_step(kit);
        assert_ok(relive_shutdown(relive_kit_system(kit), 1000, &error));
        assert_kit(relive_kit_restart(kit, 0));
        for (size_t i = 0; i < 4; i++)
            assert_int_equal(stored(kit, names[i]), 1);
        close_kit(kit, RELIVE_OK);
    }
}

static long count_at_stop;

static relive_status note_count(relive_turn *turn, void *context)
{
    (void)context;
    const long *count = relive_state(turn);
    count_at_stop = count ? *count : -1;
    return RELIVE_OK;
}

static void an_actor_that_is_given_events_has_them_when_it_stops(void **state)
{
    (void)state;
    relive_kind kind = clerk;
    kind.post_stop = note_count;
    relive_kit *kit = open_kit((relive_options){.kinds = (const relive_kind *[]){&kind, NULL}}, 0);
    assert_kit(relive_kit_when(kit, "clerk/1", JSON("paid", "0"), NULL));
    assert_kit(relive_kit_given(kit, "clerk/1", RELIVE_LIST(JSON("paid", "1"))));
    close_kit(kit, RELIVE_OK);
    assert_int_equal(count_at_stop, 2);
}

static void expectations_work_after_a_finished_actor_has_gone(void **state)
{
    (void)state;
    relive_kind kind = clerk;
    kind.finished_kept_ms = 1000;
    relive_kit *kit = open_kit((relive_options){.kinds = (const relive_kind *[]){&kind, NULL}}, 0);
    assert_kit(relive_kit_when(kit, "clerk/2", JSON("in", "0"), NULL));
    assert_kit(relive_kit_when(kit, "clerk/1", JSON("paid", "0"), NULL));
    assert_kit(relive_kit_when(kit, "clerk/1", JSON("finish", "0"), NULL));
    assert_kit(relive_kit_check_replay(kit, "clerk/1"));
    assert_kit(relive_kit_advance(kit, UINT64_C(30) * 86400000));
    assert_kit(relive_kit_then_events(kit, "clerk/2", RELIVE_LIST(JSON("rang", "\"in\""))));
    assert_kit(relive_kit_check_replay(kit, "clerk/1"));
    assert_kit(relive_kit_when(kit, "clerk/1", JSON("paid", "0"), NULL));
    assert_kit(relive_kit_then_rejected(kit, "finished"));
    close_kit(kit, RELIVE_OK);
}

static void a_crash_may_follow_a_failed_commit_at_any_step(void **state)
{
    (void)state;
    for (int steps = 0; steps < 40; steps++) {
        const relive_send_options once = {RELIVE_SEND_OPTIONS_INIT, .id = "once"};
        relive_kit *kit = open_kit((relive_options){.max_awake = 1}, (uint64_t)steps);
        assert_kit(relive_kit_fail_commit(kit, steps % 2));
        assert_kit(relive_kit_send(kit, "clerk/1", JSON("post", "0"), &once));
        for (int i = 0; i < steps / 2; i++)
            relive_kit_step(kit);
        assert_kit(relive_kit_crash(kit, 0));
        /* Twice, for the fault is still to come if the crash was before any commit. */
        for (int i = 0; i < 2; i++)
            assert_kit(relive_kit_when(kit, "clerk/1", JSON("post", "0"), &once));
        assert_kit(relive_kit_then_reply(kit, NULL));
        assert_kit(relive_kit_advance(kit, 1000));
        assert_int_equal(stored(kit, "mailer/1"), 1);
        close_kit(kit, RELIVE_OK);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_durable_probe_gets_what_is_posted),
        cmocka_unit_test(timers_follow_the_fake_clocks),
        cmocka_unit_test(a_test_ends_effects_in_any_order_across_a_crash),
        cmocka_unit_test(projections_have_caught_up_when_an_action_ends),
        cmocka_unit_test(everything_happens_once_whatever_step_a_crash_follows),
        cmocka_unit_test(durable_messages_reach_many_actors_through_two_seats),
        cmocka_unit_test(a_timer_and_a_result_outlast_a_long_wait_for_a_seat),
        cmocka_unit_test(a_shutdown_serves_those_that_wait_for_a_seat),
        cmocka_unit_test(an_actor_that_is_given_events_has_them_when_it_stops),
        cmocka_unit_test(expectations_work_after_a_finished_actor_has_gone),
        cmocka_unit_test(a_crash_may_follow_a_failed_commit_at_any_step),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
