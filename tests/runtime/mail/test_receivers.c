/* Messages to receivers that are slow, asleep, finished, not yet spawned or in bulk; and leftovers
 * that run alone after an unclean stop. */
#include "tests/runtime/mail/relay.h"

#include <stdio.h>
#include <string.h>

#define assert_history(rig, actor, expected) \
    assert_string_equal(relay_history((rig)->system, actor), expected)

enum {
    MEGABYTE = 1 << 20
};

/* The relay, with more lines: "finish"; "heavy", which posts 48 MB to relay/b in pieces of
 * `piece_bytes`; and "busy", which keeps its actor from its mail while `meanwhile` runs. */
static struct {
    struct rig *rig;
    relive_status (*decide)(relive_turn *turn, const void *state, const relive_message *command);
    void (*meanwhile)(struct rig *rig);
    size_t piece_bytes;
    size_t pieces_taken;
    size_t largest_batch;
    size_t busy_turns;
    char history[64]; /* relay/c's, when `meanwhile` had run */
} world;

static relive_status post_heavily(relive_turn *turn)
{
    void *zeros = calloc(1, world.piece_bytes);
    assert_non_null(zeros);
    relive_raw piece = relive_bytes("piece", zeros, world.piece_bytes);
    for (size_t sent = 0; sent < (size_t)48 * MEGABYTE; sent += world.piece_bytes)
        relive_post(turn, "relay/b", &piece.base);
    free(zeros);
    return RELIVE_OK;
}

static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    if (relive_message_is(command, "piece")) {
        world.pieces_taken++;
        return RELIVE_OK;
    }
    const char *line = relive_message_is(command, "line") ? relive_message_text(command) : "";
    if (strcmp(line, "finish") == 0)
        return relive_finish(turn);
    if (strcmp(line, "heavy") == 0)
        return post_heavily(turn);
    if (strcmp(line, "busy") != 0)
        return world.decide(turn, state, command);
    world.meanwhile(world.rig);
    snprintf(world.history, sizeof world.history, "%s",
             relay_history(world.rig->system, "relay/c"));
    return RELIVE_OK;
}

static int set_up(void **state)
{
    rig_set_up(state);
    relay_init();
    memset(&world, 0, sizeof world);
    world.rig = *state;
    world.decide = relay.kind.decide;
    relay.kind.decide = decide;
    rig_open(*state, relay.kinds);
    return 0;
}

#define RECEIVER_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, rig_tear_down)

static void await_mail(struct rig *rig)
{
    relive_error error;
    assert_ok(relive_await_mail(rig->system, 600000, &error));
    assert_int_equal(relay_pending(rig->system), 0);
}

/* ---- After an unclean stop ---- */

/* Leaves the line's messages pending, and opens the store again with the post held. */
static void crash_after(struct rig *rig, const char *line)
{
    relive_error error;
    assert_ok(relive_stop(rig->system, relive_to_name("relay/b"), RELIVE_STOP_NOW, 1000, &error));
    relay_ask(rig, "relay/a", line, RELIVE_OK);
    rl_memory_store_crash(rig->store);
    rig_close(rig);
    rig->manual.paused = "relive-post";
    rig_open(rig, relay.kinds);
}

static void leftovers_run_alone_only_after_an_unclean_stop(void **state)
{
    struct rig *rig = *state;
    crash_after(rig, "burst relay/b 20");
    uint64_t commits = rl_memory_store_commits(rig->store);
    rig->manual.paused = NULL;
    await_mail(rig);
    assert_int_equal(rl_memory_store_commits(rig->store) - commits, 2 * 20);

    commits = rl_memory_store_commits(rig->store);
    relay_ask(rig, "relay/a", "burst relay/b 20", RELIVE_OK);
    assert_in_range(rl_memory_store_commits(rig->store) - commits, 2, 21);
}

static void a_suspect_whose_mark_is_not_stored_comes_later(void **state)
{
    struct rig *rig = *state;
    rig->options.max_attempts = 2;
    for (enum commit_fault fault = COMMIT_REFUSED; fault <= COMMIT_UNKNOWN_KEPT; fault++) {
        crash_after(rig, "burst relay/b 2");
        rl_memory_store_fail_commit(rig->store, fault, 1);
        rig->manual.paused = NULL;
        rl_manual_host_advance(&rig->manual, 10000);
    }
    assert_history(rig, "relay/b", "a:1 a:2 a:1 a:2 a:1 a:2");
}

static void post_to_another(struct rig *rig)
{
    relay_ask(rig, "relay/a", "post relay/c free", RELIVE_OK);
    rl_manual_host_advance(&rig->manual, 1000);
}

static void let_the_post_go_on(struct rig *rig)
{
    rig->manual.paused = NULL;
    rig_settle(rig);
    post_to_another(rig);
}

static void a_busy_actors_suspects_hold_others_up_once_and_are_not_blamed(void **state)
{
    struct rig *rig = *state;
    rig->options.max_attempts = 1;
    crash_after(rig, "burst relay/b 6");
    world.meanwhile = let_the_post_go_on;
    relay_ask(rig, "relay/b", "busy", RELIVE_OK);
    assert_string_equal(world.history, "a:free");
    await_mail(rig);
    assert_history(rig, "relay/b", "a:1 a:2 a:3 a:4 a:5 a:6");
}

static void each_stuck_actor_holds_others_up_only_briefly(void **state)
{
    enum {
        STUCK = 10
    };
    struct rig *rig = *state;
    static const relive_supervision patient = {RELIVE_SUPERVISION_INIT, .backoff_min_ms = 600000};
    relay.kind.guardian = &patient;
    char names[STUCK][16], line[64];
    relive_error error;
    for (unsigned i = 0; i < STUCK; i++) {
        snprintf(names[i], sizeof names[i], "relay/%u", i);
        assert_ok(relive_stop(rig->system, relive_to_name(names[i]), RELIVE_STOP_NOW, 1, &error));
        snprintf(line, sizeof line, "post relay/%u left", i);
        relay_ask(rig, "relay/a", line, RELIVE_OK);
    }
    crash_after(rig, "nothing");
    for (unsigned i = 0; i < STUCK; i++)
        relay_ask(rig, names[i], "fail", RELIVE_FAILED);
    rig->manual.paused = NULL;
    rig_settle(rig);
    relay_ask(rig, "relay/a", "post relay/c free", RELIVE_OK);
    rl_manual_host_advance(&rig->manual, (int64_t)(STUCK + 1) * 250);
    assert_history(rig, "relay/c", "a:free");
    rl_manual_host_advance(&rig->manual, 600000);
    await_mail(rig);
    for (unsigned i = 0; i < STUCK; i++)
        assert_history(rig, names[i], "a:left");
}

/* Each turn takes a second, and leaves the next in the mailbox. */
static void stay_busy(struct rig *rig)
{
    rig->manual.paused = NULL;
    if (relay_pending(rig->system) && ++world.busy_turns < 20) {
        relive_raw busy = relive_bytes("line", "busy", 4);
        assert_status(relive_tell(rig->system, relive_to_name("relay/b"), &busy.base, NULL, NULL),
                      RELIVE_OK, NULL);
    }
    rl_manual_host_advance(&rig->manual, 1000);
}

static void an_actor_that_is_always_busy_gets_its_leftover_all_the_same(void **state)
{
    struct rig *rig = *state;
    crash_after(rig, "post relay/b left");
    world.meanwhile = stay_busy;
    relay_ask(rig, "relay/b", "busy", RELIVE_OK);
    assert_history(rig, "relay/b", "a:left");
    assert_in_range(world.busy_turns, 3, 19);
}

/* ---- Receivers of each sort ---- */

static void flood_then_post_to_another(struct rig *rig)
{
    relay_ask(rig, "relay/a", "heavy", RELIVE_OK);
    post_to_another(rig);
}

static void flood_a_busy_receiver(struct rig *rig, size_t pieces)
{
    world.piece_bytes = (size_t)48 * MEGABYTE / pieces;
    world.meanwhile = flood_then_post_to_another;
    relay_ask(rig, "relay/b", "busy", RELIVE_OK);
    assert_string_equal(world.history, "a:free");
    await_mail(rig);
    assert_int_equal(world.pieces_taken, pieces);
}

static void large_messages_for_a_busy_receiver_hold_up_no_other(void **state)
{
    flood_a_busy_receiver(*state, 96);
}

static void one_huge_message_for_a_busy_receiver_holds_up_no_other(void **state)
{
    flood_a_busy_receiver(*state, 1);
}

static void a_message_wakes_its_receiver_and_news_its_sender(void **state)
{
    struct rig *rig = *state;
    rig->options.max_awake = 1;
    rig_reopen(rig, relay.kinds);
    relay_ask(rig, "relay/a", "post relay/b post relay/c reject", RELIVE_OK);
    relay_ask(rig, "relay/a", "burst relay/c 3", RELIVE_OK);
    await_mail(rig);
    assert_history(rig, "relay/b", "post relive.Returned:relay/c:rejected:reject:no");
    assert_history(rig, "relay/c", "a:1 a:2 a:3");
}

static void a_finished_receiver_returns_messages(void **state)
{
    struct rig *rig = *state;
    relay_ask(rig, "relay/a", "post relay/b finish", RELIVE_OK);
    relay_ask(rig, "relay/a", "post relay/b late", RELIVE_OK);
    await_mail(rig);
    assert_contains(relay_history(rig->system, "relay/a"),
                    "relive.Returned:relay/b:rejected:late:");
}

static relive_status keep_cause(void *text, const relive_letter *letter)
{
    snprintf(text, 200, "%s: %s", letter->to, letter->last_error);
    return RELIVE_OK;
}

static void a_message_that_returns_to_a_finished_sender_is_parked(void **state)
{
    struct rig *rig = *state;
    relay.failures = 1;
    relay_ask(rig, "relay/a", "post relay/b flaky", RELIVE_OK);
    relay_ask(rig, "relay/a", "post relay/b reject", RELIVE_OK);
    relay_ask(rig, "relay/a", "finish", RELIVE_OK);
    await_mail(rig);
    assert_history(rig, "relay/a", "post post");
    char parked[200] = "";
    relive_error error;
    assert_ok(relive_list_parked(relive_system_journal(rig->system), keep_cause, parked, &error));
    assert_contains(parked, "relay/a: it is a message that was returned");
}

static void messages_wait_until_their_receiver_is_spawned(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    static relive_kind child;
    static const relive_kind *const kinds[] = {&relay.kind, &child, NULL};
    child = relay.kind;
    child.name = "child";
    child.spawned = true;
    rig_reopen(rig, kinds);
    relay_ask(rig, "relay/a", "burst child/1 3", RELIVE_OK);
    assert_status(relive_await_mail(rig->system, 60000, &error), RELIVE_STOPPED, &error);

    const relive_props props = {RELIVE_PROPS_INIT, .kind = &child};
    const relive_spawn_options options = {RELIVE_SPAWN_OPTIONS_INIT, .name = "child/1"};
    assert_ok(relive_spawn(rig->system, &props, &options, NULL, &error));
    rl_manual_host_advance(&rig->manual, 2600);
    assert_history(rig, "child/1", "a:1 a:2 a:3");
}

static relive_status decide_bulk(const void *state, const relive_item *items, size_t count)
{
    if (count > world.largest_batch)
        world.largest_batch = count;
    for (size_t i = 0; i < count; i++)
        decide(items[i].turn, state, items[i].message);
    return RELIVE_OK;
}

static void a_bulk_receiver_takes_each_message_in_a_batch_of_its_own(void **state)
{
    struct rig *rig = *state;
    rig_close(rig);
    relay.kind.decide = NULL;
    relay.kind.decide_bulk = decide_bulk;
    relay.failures = 2;
    rig_open(rig, relay.kinds);
    relay_ask(rig, "relay/a", "post relay/b flaky", RELIVE_OK);
    relay_ask(rig, "relay/a", "burst relay/b 3", RELIVE_OK);
    relay_ask(rig, "relay/a", "post relay/b reject", RELIVE_OK);
    await_mail(rig);
    assert_history(rig, "relay/b", "a:flaky a:1 a:2 a:3");
    assert_history(rig, "relay/a", "post post relive.Returned:relay/b:rejected:reject:no");
    assert_int_equal(world.largest_batch, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RECEIVER_TEST(leftovers_run_alone_only_after_an_unclean_stop),
        RECEIVER_TEST(a_suspect_whose_mark_is_not_stored_comes_later),
        RECEIVER_TEST(a_busy_actors_suspects_hold_others_up_once_and_are_not_blamed),
        RECEIVER_TEST(each_stuck_actor_holds_others_up_only_briefly),
        RECEIVER_TEST(an_actor_that_is_always_busy_gets_its_leftover_all_the_same),
        RECEIVER_TEST(large_messages_for_a_busy_receiver_hold_up_no_other),
        RECEIVER_TEST(one_huge_message_for_a_busy_receiver_holds_up_no_other),
        RECEIVER_TEST(a_message_wakes_its_receiver_and_news_its_sender),
        RECEIVER_TEST(a_finished_receiver_returns_messages),
        RECEIVER_TEST(a_message_that_returns_to_a_finished_sender_is_parked),
        RECEIVER_TEST(messages_wait_until_their_receiver_is_spawned),
        RECEIVER_TEST(a_bulk_receiver_takes_each_message_in_a_batch_of_its_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
