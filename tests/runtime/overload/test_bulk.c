/* Bulk handlers, plain and durable alike. */
#include "tests/runtime/overload/jam.h"

static void begin_bulk(uint32_t batch_size, const char *helpers)
{
    role("a")->batch_size = batch_size;
    begin_jammable("a", helpers);
}

static void batches_keep_the_order_and_the_size(void)
{
    static const char *const words[] = {"t", "u", "v", "w", "x", "y", "z"};
    begin_bulk(3, "");
    for (size_t i = 0; i < COUNT_OF(words); i++)
        tell("a", words[i]);
    expect_of("a", "batch(3) t u v batch(3) w x y batch(1) z");
}

static void each_item_has_its_own_outcome(void)
{
    begin_bulk(8, "b");
    jam("b");
    request("a", "reply one");
    request("a", "reject");
    request("a", "forward b");
    request("a", "defer");
    request("a", "unhandled");
    request("a", "reply two");
    expect("a:batch(6)");
    expect_answer(RELIVE_OK, "one");
    expect_answer(RELIVE_REJECTED, "as told");
    expect_answer(RELIVE_INVALID, "does not handle");
    expect_answer(RELIVE_OK, "two");
    tell("a", "fulfil late");
    expect_answer(RELIVE_OK, "late");
    stop("b", RELIVE_STOP_NOW);
    expect_answer(RELIVE_STOPPED, "stopped");
}

static void a_reply_goes_to_its_own_sender(void)
{
    begin_bulk(8, "b c");
    jam("a");
    tell("b", "tell a {reply x}");
    tell("c", "ask a {reply y} 7");
    advance(JAM_MS);
    expect_of("a", "start batch(2)");
    expect("b:x|c:answer(7,ok,y)");
}

static void system_messages_come_alone(void)
{
    begin_bulk(8, "");
    ask("a", "timer t tick 1", RELIVE_OK, "");
    forget_notes();
    play.rig.manual.paused = RIG_WORKERS;
    tell("a", "w");
    tell("a", "x");
    advance(1);
    tell("a", "y");
    stop("a", RELIVE_STOP_AFTER_MAIL);
    tell("a", "z");
    play.rig.manual.paused = NULL;
    expect_of("a", "batch(2) w x batch(1) tick batch(1) y stop");
}

static void what_has_expired_is_left_out(void)
{
    role("a")->policy.time_to_live_ms = JAM_MS / 2;
    begin_bulk(8, "");
    jam("a");
    request("a", "old");
    advance(JAM_MS - 1);
    tell("a", "x");
    tell("a", "y");
    advance(1);
    expect_of("a", "start batch(2) x y");
    expect_answer(RELIVE_OVERLOADED, "expired");
}

static void one_failure_fails_the_batch(void)
{
    role("a")->pre_restart = "";
    begin_bulk(5, "b");
    request("a", "add; reply x");
    request("a", "forward b");
    request("a", "fail 3");
    request("a", "defer");
    request("a", "stash");
    tell("a", "count");
    for (int i = 0; i < 5; i++)
        expect_answer(RELIVE_FAILED, "as told");
    advance(JAM_MS);
    expect("a:batch(5) a:pre_restart a:start a:batch(1) a:0");
    assert_string_equal(play.failed_on, "fail 3");
    assert_int_equal(rig_counts(&play.rig).restarts, 1);
}

static void an_early_return_acknowledges_nothing_unseen(void)
{
    role("a")->returns_early = true;
    begin_bulk(8, "");
    request("a", "x");
    request("a", "reject");
    expect_answer(RELIVE_OK, "");
    expect_answer(RELIVE_REJECTED, "as told");
    request("a", "reject");
    request("a", "unseen");
    expect_answer(RELIVE_FAILED, "its bulk handler returned 'rejected'");
    expect_answer(RELIVE_FAILED, "with the rest of its batch");
}

static void unstashing_takes_what_its_batch_has_stashed(void)
{
    begin_bulk(8, "");
    tell("a", "hold");
    tell("a", "w");
    expect_of("a", "batch(2)");
    tell("a", "x");
    tell("a", "!unstash; hold");
    tell("a", "y");
    tell("a", "!unstash");
    expect_of("a", "batch(4) batch(3) w x y");
}

static void what_is_stashed_after_unstashing_stays(void)
{
    begin_bulk(8, "");
    tell("a", "unstash");
    tell("a", "unstash; stash");
    expect_of("a", "batch(2)");
}

static void a_batch_cannot_overfill_the_stash(void)
{
    role("a")->stash_capacity = 2;
    begin_bulk(8, "");
    for (int i = 0; i < 3; i++)
        request("a", "stash");
    expect_answer(RELIVE_OVERLOADED, "the stash of");
    rig_expect_silence(&play.rig);
}

static void forward_from_a(relive_turn *turn)
{
    run_script(turn, relive_self(turn).id == role("a")->ref.id ? "forward b" : "forwarded");
}

static void a_later_send_does_not_overtake_a_forward(void)
{
    play.call = forward_from_a;
    begin_bulk(8, "b");
    tell("a", "tell b before");
    tell("a", "call");
    tell("a", "tell b after");
    expect_of("b", "before forwarded after");
}

static void a_batch_counts_in_full_against_the_throughput(void)
{
    play.rig.options.workers = 1;
    play.rig.options.throughput = 2;
    begin_bulk(2, "b");
    for (int i = 0; i < 3; i++)
        tell("a", "");
    tell("b", "x");
    expect("a:batch(2) b:x a:batch(1)");
}

static void a_bulk_handler_cannot_become(void)
{
    begin_bulk(2, "");
    tell("a", "become 2");
    expect_of("a", "batch(1) !misuse");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENE(batches_keep_the_order_and_the_size, ALL),
        SCENE(each_item_has_its_own_outcome, ALL),
        SCENE(a_reply_goes_to_its_own_sender, ALL),
        SCENE(system_messages_come_alone, ALL),
        SCENE(what_has_expired_is_left_out, ALL),
        SCENE(one_failure_fails_the_batch, ALL),
        SCENE(an_early_return_acknowledges_nothing_unseen, ALL),
        SCENE(unstashing_takes_what_its_batch_has_stashed, ALL),
        SCENE(what_is_stashed_after_unstashing_stays, ALL),
        SCENE(a_batch_cannot_overfill_the_stash, ALL),
        SCENE(a_later_send_does_not_overtake_a_forward, ALL),
        SCENE(a_batch_counts_in_full_against_the_throughput, ALL),
        SCENE(a_bulk_handler_cannot_become, PLAIN),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
