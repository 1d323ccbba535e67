/* How a correlation travels among plain actors. */
#include "tests/runtime/rig.h"

#include <stdio.h>
#include <string.h>

static struct {
    relive_ref first, second;
    relive_promise promise;
    char seen[512]; /* "type:correlation " for each message */
} world;

static relive_status pass_on(relive_turn *turn, const char *word)
{
    static const relive_send_options own = {RELIVE_SEND_OPTIONS_INIT, .correlation = "own"};
    static const relive_send_options brief = {RELIVE_SEND_OPTIONS_INIT, .timeout_ms = 5};
    relive_raw next = relive_bytes("next", "a payload of some length", 24);
    relive_raw echo = relive_bytes("echo", "", 0), defer = relive_bytes("defer", "", 0);
    relive_address second = relive_to(world.second);
    if (strcmp(word, "tell") == 0)
        return relive_turn_tell(turn, second, &next.base, NULL);
    if (strcmp(word, "own") == 0)
        return relive_turn_tell(turn, second, &next.base, &own);
    if (strcmp(word, "ask") == 0)
        return relive_turn_ask(turn, second, &next.base, NULL, 0);
    if (strcmp(word, "timeout") == 0)
        return relive_turn_ask(turn, second, &defer.base, &brief, 0);
    if (strcmp(word, "reply") == 0)
        return relive_turn_tell(turn, second, &echo.base, NULL);
    if (strcmp(word, "later") == 0)
        return relive_turn_tell(turn, second, &defer.base, NULL);
    if (strcmp(word, "forward") == 0)
        return relive_forward(turn, second);
    return relive_forward_as(turn, second, &next.base);
}

/* The first actor does what a message's type says. Its data, if any, is a correlation to set. */
static relive_status receive(relive_turn *turn, void *state, const relive_message *message)
{
    (void)state;
    const char *type = relive_message_type(message), *correlation = relive_correlation(turn);
    size_t used = strlen(world.seen);
    snprintf(world.seen + used, sizeof world.seen - used, "%s:%s ", type,
             correlation ? correlation : "-");
    relive_raw back = relive_bytes("back", "", 0);
    if (strcmp(type, "echo") == 0)
        return relive_reply(turn, &back.base);
    if (strcmp(type, "defer") == 0)
        return relive_defer(turn, &world.promise);
    if (relive_self(turn).id != world.first.id || strcmp(type, "back") == 0 ||
        relive_turn_answer(turn))
        return RELIVE_OK;
    char text[32];
    snprintf(text, sizeof text, "%s", relive_message_text(message));
    if (*text)
        relive_set_correlation(turn, *text == '-' ? NULL : text);
    memset(text, '?', sizeof text - 1);
    return pass_on(turn, type);
}

static int set_up(void **state)
{
    static const relive_props props = {RELIVE_PROPS_INIT, .receive = receive};
    rig_set_up(state);
    struct rig *rig = *state;
    relive_error error;
    rig_open(rig, NULL);
    assert_ok(relive_spawn(rig->system, &props, NULL, &world.first, &error));
    assert_ok(relive_spawn(rig->system, &props, NULL, &world.second, &error));
    return 0;
}

static const char *play(struct rig *rig, const char *word, const char *correlation, const char *set)
{
    relive_error error;
    relive_raw message = relive_bytes(word, set, strlen(set));
    const relive_send_options options = {RELIVE_SEND_OPTIONS_INIT, .correlation = correlation};
    world.seen[0] = '\0';
    assert_ok(relive_tell(rig->system, relive_to(world.first), &message.base, &options, &error));
    rig_settle(rig);
    return world.seen;
}

static void tells_asks_forwards_and_replies_carry_it_on(void **state)
{
    struct rig *rig = *state;
    assert_string_equal(play(rig, "tell", "c", ""), "tell:c next:c ");
    assert_string_equal(play(rig, "ask", "c", ""), "ask:c next:c " RELIVE_ANSWER ":c ");
    assert_string_equal(play(rig, "forward", "c", ""), "forward:c forward:c ");
    assert_string_equal(play(rig, "as", "c", ""), "as:c next:c ");
    assert_string_equal(play(rig, "reply", "c", ""), "reply:c echo:c back:c ");
    assert_string_equal(play(rig, "own", "c", ""), "own:c next:own ");
    assert_string_equal(play(rig, "tell", NULL, ""), "tell:- next:- ");
}

static void a_turn_can_set_another_or_none(void **state)
{
    struct rig *rig = *state;
    assert_string_equal(play(rig, "tell", NULL, "new"), "tell:- next:new ");
    assert_string_equal(play(rig, "tell", "c", "-"), "tell:c next:- ");
    assert_string_equal(play(rig, "forward", "c", "a longer one"),
                        "forward:c forward:a longer one ");
    assert_string_equal(play(rig, "forward", NULL, "new"), "forward:- forward:new ");
    assert_string_equal(play(rig, "forward", "c", "-"), "forward:c forward:- ");
    assert_string_equal(play(rig, "as", "c", "new"), "as:c next:new ");
}

static void a_deferred_reply_and_a_timeout_have_that_of_their_request(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    relive_raw back = relive_bytes("back", "", 0);
    play(rig, "later", "c", "");
    assert_ok(relive_fulfil(rig->system, world.promise, &back.base, NULL, &error));
    rig_settle(rig);
    assert_string_equal(world.seen, "later:c defer:c back:c ");
    play(rig, "timeout", "d", "");
    rl_manual_host_advance(&rig->manual, 100);
    assert_string_equal(world.seen, "timeout:d defer:d " RELIVE_ANSWER ":d ");
}

static void a_dead_letter_keeps_it(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    assert_ok(relive_subscribe_dead_letters(rig->system, world.second, &error));
    assert_ok(relive_stop(rig->system, relive_to(world.first), RELIVE_STOP_NOW, 1000, &error));
    relive_raw message = relive_bytes("late", "", 0);
    const relive_send_options options = {RELIVE_SEND_OPTIONS_INIT, .correlation = "c"};
    world.seen[0] = '\0';
    assert_status(relive_tell(rig->system, relive_to(world.first), &message.base, &options, NULL),
                  RELIVE_STOPPED, NULL);
    rig_settle(rig);
    assert_string_equal(world.seen, RELIVE_DEAD_LETTER ":c ");
}

static relive_status merge_all(void *argument, const relive_message *message, relive_traits *traits)
{
    (void)argument;
    (void)message;
    traits->key = "same";
    traits->key_size = 4;
    return RELIVE_OK;
}

static relive_status perform(void *state, const relive_item *items, size_t count)
{
    (void)state;
    assert_int_equal(count, 1);
    relive_raw result = relive_bytes("result", "", 0);
    if (relive_message_is(items->message, "reply"))
        return relive_reply(items->turn, &result.base);
    return relive_forward_as(items->turn, relive_to(world.second), &result.base);
}

static void twins_in_a_stage_each_keep_their_own(void **state)
{
    static const relive_props performer = {RELIVE_PROPS_INIT, .receive_bulk = perform};
    static const relive_stage stage = {RELIVE_STAGE_INIT, .performer = &performer,
                                       .describe = merge_all, .max_age_ms = 10};
    struct rig *rig = *state;
    relive_error error;
    relive_ref actor;
    assert_ok(relive_spawn_stage(rig->system, &stage, NULL, &actor, &error));
    for (int round = 0; round < 2; round++) {
        relive_raw request = relive_bytes(round ? "reply" : "forward", "", 0);
        world.seen[0] = '\0';
        for (int i = 0; i < 2; i++) {
            const relive_send_options options = {RELIVE_SEND_OPTIONS_INIT, .sender = world.second,
                                                 .correlation = i ? "d" : "c"};
            assert_ok(relive_tell(rig->system, relive_to(actor), &request.base, &options, &error));
        }
        rl_manual_host_advance(&rig->manual, 100);
        assert_string_equal(world.seen, "result:c result:d ");
    }
}

static void a_bad_one_is_refused_or_fails_the_turn(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    relive_raw message = relive_bytes("forward", "\xff", 1);
    const relive_send_options options = {RELIVE_SEND_OPTIONS_INIT, .correlation = ""};
    relive_address first = relive_to(world.first);
    assert_status(relive_tell(rig->system, first, &message.base, &options, &error), RELIVE_INVALID,
                  &error);
    assert_contains(error.message, "the correlation");
    assert_status(relive_ask(rig->system, first, &message.base, NULL, NULL, &error), RELIVE_FAILED,
                  &error);
    assert_contains(error.message, "the correlation");
}

static void a_forward_without_memory_is_answered_and_never_has_the_wrong_one(void **state)
{
    struct rig *rig = *state;
    relive_raw message = relive_bytes("forward", "new", 3);
    bool has_failed = true;
    for (long nth = 1; has_failed; nth++) {
        world.seen[0] = '\0';
        rig_send(rig, relive_to(world.first), &message.base, NULL, 0);
        atomic_store(&rig->memory.countdown, nth);
        rig_settle(rig);
        has_failed = atomic_exchange(&rig->memory.countdown, 0) <= 0;
        relive_answer *answer = relive_inbox_take(rig->inbox, 0);
        assert_non_null(answer);
        if (!has_failed)
            assert_int_equal(answer->status, RELIVE_OK);
        assert_null(strstr(world.seen, " forward:-"));
        relive_answer_free(answer);
    }
}

#define TRACE_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, rig_tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TRACE_TEST(tells_asks_forwards_and_replies_carry_it_on),
        TRACE_TEST(a_turn_can_set_another_or_none),
        TRACE_TEST(a_deferred_reply_and_a_timeout_have_that_of_their_request),
        TRACE_TEST(a_dead_letter_keeps_it),
        TRACE_TEST(twins_in_a_stage_each_keep_their_own),
        TRACE_TEST(a_bad_one_is_refused_or_fails_the_turn),
        TRACE_TEST(a_forward_without_memory_is_answered_and_never_has_the_wrong_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
