/* Which copy gets a message, and what the sender hears when that copy is full. */
#include "tests/runtime/routers/pool.h"

#include <stdio.h>
#include <string.h>

#define POOL relive_to(world.pool)

static void round_robin_takes_turns_evenly_among_those_that_live(void **state)
{
    (void)state;
    spawn_pool(RELIVE_ROUND_ROBIN, 3);
    tell_letters("abcdef");
    expect_words("a d |b e |c f |");
    assert_int_equal(rig_counts(&world.rig).sent, 6);
    stop_and_wait(copy_at(1), RELIVE_STOP_NOW);
    tell_letters("abcdef");
    expect_words("a c e ||b d f |");
}

static void a_full_copy_gives_the_sender_its_own_retry_after(void **state)
{
    (void)state;
    relive_error error;
    world.props.mailbox_capacity = 2;
    spawn_pool(RELIVE_ROUND_ROBIN, 2);
    tell(copy_at(1), "slow");
    rig_settle(&world.rig);
    tell_letters("abcd");
    assert_status(try_tell(POOL, "e", NULL, &error), RELIVE_OVERLOADED, &error);
    assert_int_equal(error.retry_after_ms, 1);
    assert_status(try_tell(POOL, "f", NULL, &error), RELIVE_OVERLOADED, &error);
    assert_contains(error.message, "/user/pool/1 is full");
    assert_int_equal(error.retry_after_ms, 20);
    expect_words("a c |slow b d |");
    assert_int_equal(rig_counts(&world.rig).refused, 2);
}

static void a_copy_that_holds_holds_the_thread_or_actor_that_sent(void **state)
{
    (void)state;
    world.props.mailbox_capacity = 1;
    world.policy.when_full = RELIVE_HOLD;
    world.supervision.backoff_min_ms = 100;
    spawn_pool(RELIVE_ROUND_ROBIN, 1);
    tell_letters("abc");
    expect_words("a b c |");

    relive_address boss = spawn_plain_boss();
    tell(POOL, "fail");
    expect_words("fail |");
    tell(boss, "flood x");
    tell(boss, "tell y");
    expect_words("|");
    assert_int_equal(world.boss_messages, 1);
    rl_manual_host_advance(&world.rig.manual, 100);
    expect_words("x x x y |");
}

static void the_smallest_mailbox_gets_it_and_a_stalled_one_comes_last(void **state)
{
    (void)state;
    world.supervision.backoff_min_ms = 100;
    spawn_pool(RELIVE_SMALLEST_MAILBOX, 3);
    rig_settle(&world.rig);
    for (int i = 0; i < 5; i++)
        tell(copy_at(i < 3 ? 0 : 2), "x");
    tell_letters("aaaa");
    expect_words("x x x |a a a |x x a |");

    stop_and_wait(copy_at(2), RELIVE_STOP_NOW);
    tell(copy_at(0), "fail");
    tell(copy_at(0), "x");
    expect_words("fail |||");
    tell_letters("abcd");
    expect_words("|a b c d ||");
}

enum {
    KEYS = 600
};

static void place_keys(int copies[KEYS])
{
    for (int i = 0; i < KEYS; i++) {
        char key[32];
        snprintf(key, sizeof key, "account/%d", i);
        copies[i] = ask_pool("x", key);
    }
}

static void only_the_keys_of_a_copy_that_stops_move_and_they_spread(void **state)
{
    (void)state;
    spawn_pool(RELIVE_CONSISTENT_HASH, 5);
    int before[KEYS], after[KEYS];
    place_keys(before);
    tell(copy_at(3), "fail");
    const int order[] = {2, 0, 4, 1};
    for (int stopped = 0; stopped < 4; stopped++) {
        stop_and_wait(copy_at(order[stopped]), RELIVE_STOP_NOW);
        place_keys(after);
        int gained[5] = {0}, gainers = 0;
        for (int i = 0; i < KEYS; i++) {
            assert_int_equal(after[i] != before[i], before[i] == order[stopped]);
            gained[after[i]] += after[i] != before[i];
        }
        for (int i = 0; i < 5; i++)
            gainers += gained[i] > KEYS / 5 / 4 / 2;
        assert_int_equal(gainers, 4 - stopped);
        memcpy(before, after, sizeof before);
    }
}

static int key_calls;

static const void *first_letter(const relive_message *message, size_t *size)
{
    key_calls++;
    const char *word = relive_message_text(message);
    *size = 1;
    return word[0] == '-' ? NULL : word;
}

static void a_key_from_the_options_goes_before_the_functions_and_none_is_refused(void **state)
{
    (void)state;
    relive_error error;
    world.router.key = first_letter;
    spawn_pool(RELIVE_CONSISTENT_HASH, 8);
    for (char word[] = "a1"; word[0] <= 'z'; word[0]++)
        assert_int_equal(ask_pool(word, NULL), ask_pool("other", (char[]){word[0], '\0'}));
    assert_status(try_tell(POOL, "-", NULL, &error), RELIVE_INVALID, &error);
    assert_contains(error.message, "`key`");
    assert_status(try_tell(POOL, "a", "", &error), RELIVE_INVALID, &error);
    assert_contains(error.message, "the key is empty");
}

static void the_key_of_a_durable_actors_message_is_found_before_the_writer_sends_it(void **state)
{
    (void)state;
    world.router.key = first_letter;
    spawn_pool(RELIVE_CONSISTENT_HASH, 8);
    int copy = ask_pool("k", NULL);
    key_calls = 0;
    world.rig.manual.paused = RIG_WRITER;
    tell(DURABLE_BOSS, "tell k1");
    tell(DURABLE_BOSS, "k2");
    tell(DURABLE_BOSS, "tell -");
    rig_settle(&world.rig);
    assert_int_equal(key_calls, 3);
    assert_string_equal(world.got[copy], "k ");
    world.rig.manual.paused = NULL;
    rig_settle(&world.rig);
    assert_int_equal(key_calls, 3);
    assert_string_equal(world.got[copy], "k k1 k2 ");
    assert_int_equal(rig_counts(&world.rig).dead_letters, 1);
}

/* The copy of the text is the next allocation, and fails. */
static const void *key_without_memory(const relive_message *message, size_t *size)
{
    atomic_store(&world.rig.memory.countdown, 1);
    const char *word = relive_message_text(message);
    assert_null(word);
    *size = 1;
    return "?";
}

static void a_message_that_the_key_function_had_no_memory_to_read_goes_to_no_copy(void **state)
{
    (void)state;
    relive_error error;
    world.router.key = key_without_memory;
    spawn_pool(RELIVE_CONSISTENT_HASH, 2);
    assert_status(try_tell(POOL, "a", NULL, &error), RELIVE_NO_MEMORY, &error);
    const relive_raw word = relive_bytes("word", "b", 1);
    rig_send(&world.rig, DURABLE_BOSS, &word.base, NULL, 0);
    relive_answer_free(rig_take(&world.rig, RELIVE_NO_MEMORY));
    expect_words("||");
}

static void a_forwarded_message_keeps_its_key(void **state)
{
    (void)state;
    relive_error error;
    spawn_pool(RELIVE_CONSISTENT_HASH, 8);
    int copy = ask_pool("a", "key");
    assert_ok(try_tell(spawn_plain_boss(), "b", "key", &error));
    rig_settle(&world.rig);
    assert_string_equal(world.got[copy], "a b ");
}

static void a_broadcast_reaches_all_and_an_ask_has_one_answer(void **state)
{
    (void)state;
    spawn_pool(RELIVE_BROADCAST, 3);
    tell_letters("ab");
    assert_int_equal(ask_pool("c", NULL), 0);
    expect_words("a b c |a b c |a b c |");
    assert_int_equal(rig_counts(&world.rig).sent, 9);

    relive_address boss = spawn_plain_boss();
    tell(boss, "ask d");
    expect_words("d |d |d |");
    assert_int_equal(world.boss_answers, 1);
    assert_int_equal(world.boss_replies, 0);
    tell(boss, "tell e");
    expect_words("e |e |e |");
    assert_int_equal(world.boss_replies, 3);

    stop_and_wait(copy_at(0), RELIVE_STOP_NOW);
    assert_int_equal(ask_pool("f", NULL), 1);
    expect_words("|f |f |");
    assert_int_equal(rig_counts(&world.rig).dead_letters, 0);
}

static void a_broadcast_is_refused_only_if_no_copy_takes_it(void **state)
{
    (void)state;
    relive_error error;
    world.props.mailbox_capacity = 1;
    spawn_pool(RELIVE_BROADCAST, 4);
    tell(copy_at(0), "x");
    tell(copy_at(2), "x");
    assert_int_equal(ask_pool("a", NULL), 1);
    expect_words("x |a |x |a |");
    assert_int_equal(rig_counts(&world.rig).dead_letters, 2);

    tell_letters("b");
    assert_status(try_tell(POOL, "c", NULL, &error), RELIVE_OVERLOADED, &error);
    assert_int_not_equal(error.retry_after_ms, 0);
    expect_words("b |b |b |b |");
    relive_counts counts = rig_counts(&world.rig);
    assert_int_equal(counts.sent, 11);
    assert_int_equal(counts.refused, 1);
    assert_int_equal(counts.dead_letters, 2);
}

static void a_broadcast_without_memory_reaches_all_or_none(void **state)
{
    (void)state;
    relive_error error;
    spawn_pool(RELIVE_BROADCAST, 3);
    for (long allocation = 1; allocation <= 3; allocation++) {
        atomic_store(&world.rig.memory.countdown, allocation);
        assert_status(try_tell(POOL, "a", NULL, &error), RELIVE_NO_MEMORY, &error);
        expect_words("|||");
    }
}

static void copies_that_redirect_to_their_own_pool_end_in_a_refusal(void **state)
{
    (void)state;
    relive_error error;
    world.props.mailbox_capacity = 1;
    world.policy.when_full = RELIVE_REDIRECT;
    world.policy.redirect_path = "/user/pool";
    spawn_pool(RELIVE_BROADCAST, MOST_COPIES);
    tell_letters("a");
    assert_status(try_tell(POOL, "b", NULL, &error), RELIVE_OVERLOADED, &error);
    stop_and_wait(POOL, RELIVE_STOP_NOW);
    memset(world.got, 0, sizeof world.got);

    spawn_pool(RELIVE_ROUND_ROBIN, 2);
    tell(copy_at(0), "a");
    tell_letters("b");
    assert_status(try_tell(POOL, "c", NULL, &error), RELIVE_OVERLOADED, &error);
    expect_words("a |b |");
}

static void a_pool_can_subscribe_to_dead_letters(void **state)
{
    (void)state;
    relive_error error;
    relive_address boss = spawn_plain_boss();
    stop_and_wait(boss, RELIVE_STOP_NOW);
    for (relive_routing routing = RELIVE_ROUND_ROBIN; routing <= RELIVE_SMALLEST_MAILBOX;
         routing++) {
        bool is_broadcast = routing == RELIVE_BROADCAST;
        spawn_pool(routing, is_broadcast ? 2 : 1);
        assert_ok(relive_subscribe_dead_letters(world.rig.system, world.pool, &error));
        assert_status(try_tell(boss, "a", NULL, &error), RELIVE_STOPPED, &error);
        expect_words(is_broadcast ? "dead:a |dead:a |" : "dead:a |");
        stop_and_wait(POOL, RELIVE_STOP_NOW);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        POOL_TEST(round_robin_takes_turns_evenly_among_those_that_live),
        POOL_TEST(a_full_copy_gives_the_sender_its_own_retry_after),
        POOL_TEST(a_copy_that_holds_holds_the_thread_or_actor_that_sent),
        POOL_TEST(the_smallest_mailbox_gets_it_and_a_stalled_one_comes_last),
        POOL_TEST(only_the_keys_of_a_copy_that_stops_move_and_they_spread),
        POOL_TEST(a_key_from_the_options_goes_before_the_functions_and_none_is_refused),
        POOL_TEST(the_key_of_a_durable_actors_message_is_found_before_the_writer_sends_it),
        POOL_TEST(a_message_that_the_key_function_had_no_memory_to_read_goes_to_no_copy),
        POOL_TEST(a_forwarded_message_keeps_its_key),
        POOL_TEST(a_broadcast_reaches_all_and_an_ask_has_one_answer),
        POOL_TEST(a_broadcast_is_refused_only_if_no_copy_takes_it),
        POOL_TEST(a_broadcast_without_memory_reaches_all_or_none),
        POOL_TEST(copies_that_redirect_to_their_own_pool_end_in_a_refusal),
        POOL_TEST(a_pool_can_subscribe_to_dead_letters),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
