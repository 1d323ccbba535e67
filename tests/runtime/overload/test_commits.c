/* A durable actor's batch is one commit: all of it, or none. */
#include "tests/runtime/durable/tally.h"

#include <stdio.h>

static relive_status (*decide_one)(relive_turn *turn, const void *state,
                                   const relive_message *command);
static size_t batches, items_seen;

static relive_status decide_bulk(const void *state, const relive_item *items, size_t count)
{
    batches++;
    items_seen += count;
    for (size_t i = 0; i < count; i++) {
        if (!relive_message_text(items[i].message))
            return RELIVE_NO_MEMORY;
        relive_status status = decide_one(items[i].turn, state, items[i].message);
        if (status != RELIVE_OK && status != RELIVE_REJECTED)
            return status;
    }
    return RELIVE_OK;
}

static void open_bulk(struct rig *rig, uint32_t snapshot_every)
{
    tally_init();
    decide_one = tally.kind.decide;
    tally.kind.decide = NULL;
    tally.kind.decide_bulk = decide_bulk;
    tally.kind.snapshot_every = snapshot_every;
    tally_open(rig);
    assert_int_equal(tally_sum(rig), 0);
    batches = items_seen = 0;
}

static void take(struct rig *rig, relive_status status, uint64_t seq, bool duplicate)
{
    relive_answer *answer = rig_take(rig, status);
    assert_int_equal(answer->seq, seq);
    assert_int_equal(answer->duplicate, duplicate);
    relive_answer_free(answer);
}

static void expect_sum_live_and_replayed(struct rig *rig, long sum)
{
    assert_int_equal(tally_sum(rig), sum);
    tally_open(rig);
    assert_int_equal(tally_sum(rig), sum);
}

static void a_batch_is_one_commit_and_nothing_leaves_before_it(void **state)
{
    struct rig *rig = *state;
    open_bulk(rig, 0);
    uint64_t commits = rl_memory_store_commits(rig->store);
    rig->manual.paused = RIG_WRITER;
    tally_send(rig, "tell reply", NULL);
    tally_send(rig, "add 1 add 2 reply", NULL);
    tally_send(rig, "add 100 reject", NULL);
    tally_send(rig, "add 4 reply", NULL);
    rig_expect_silence(rig);
    assert_int_equal(tally.heard, 0);
    rig->manual.paused = NULL;
    assert_int_equal(tally_take(rig, RELIVE_OK), 0);
    assert_int_equal(tally_take(rig, RELIVE_OK), 3);
    take(rig, RELIVE_REJECTED, 2, false);
    take(rig, RELIVE_OK, 3, false);
    assert_int_equal(tally.heard, 1);
    assert_int_equal(batches, 1);
    assert_int_equal(rl_memory_store_commits(rig->store), commits + 1);
    expect_sum_live_and_replayed(rig, 7);
}

/* One item's event may stand for the whole batch, so those without share its outcome. */
static void a_failed_commit_gives_every_item_the_same_answer(void **state)
{
    struct rig *rig = *state;
    open_bulk(rig, 0);
    for (enum commit_fault fault = COMMIT_REFUSED; fault <= COMMIT_UNKNOWN_KEPT; fault++) {
        static const char *const commands[] = {"tell", "add 1", "reject", "add 2", "reply"};
        rl_memory_store_fail_commit(rig->store, fault, 0);
        for (size_t i = 0; i < COUNT_OF(commands); i++)
            tally_send(rig, commands[i], NULL);
        for (size_t i = 0; i < COUNT_OF(commands); i++)
            tally_take(rig, fault == COMMIT_REFUSED ? RELIVE_NOT_STORED : RELIVE_UNKNOWN);
        rl_manual_host_advance(&rig->manual, 1000);
        assert_int_equal(tally_sum(rig), fault == COMMIT_UNKNOWN_KEPT ? 3 : 0);
    }
    assert_int_equal(tally.heard, 0);
}

static void a_failure_in_the_middle_stores_nothing(void **state)
{
    static const char *const culprits[] = {"add 2 bad", "add 2 sour", "stray", "add 2 fail"};
    struct rig *rig = *state;
    open_bulk(rig, 1);
    for (size_t i = 0; i < COUNT_OF(culprits); i++) {
        tally_send(rig, "add 1 tell spawn", "first");
        tally_send(rig, culprits[i], NULL);
        tally_send(rig, "add 4", "last");
        for (int item = 0; item < 3; item++)
            take(rig, RELIVE_FAILED, 0, false);
        assert_int_equal(tally_sum(rig), 0);
    }
    assert_int_equal(tally_stored(rig), 0);
    assert_int_equal(tally.heard + tally.children_started, 0);
    tally_send(rig, "add 4", "last");
    take(rig, RELIVE_OK, 1, false);
}

static void an_id_repeated_within_a_batch_or_across_has_one_effect(void **state)
{
    struct rig *rig = *state;
    open_bulk(rig, 0);
    tally_send(rig, "add 1", "x");
    tally_send(rig, "reject", "y");
    tally_send(rig, "add 1", "x");
    tally_send(rig, "add 2", "z");
    tally_send(rig, "reject", "y");
    tally_send(rig, "add 2", "z");
    tally_send(rig, "add 50", "x");
    tally_send(rig, "add 4", NULL);
    take(rig, RELIVE_OK, 1, false);
    take(rig, RELIVE_REJECTED, 1, false);
    take(rig, RELIVE_OK, 1, true);
    take(rig, RELIVE_OK, 2, false);
    take(rig, RELIVE_REJECTED, 1, true);
    take(rig, RELIVE_OK, 2, true);
    tally_take(rig, RELIVE_INVALID);
    take(rig, RELIVE_OK, 3, false);
    assert_int_equal(items_seen, 4);
    expect_sum_live_and_replayed(rig, 7);
}

static void what_the_store_has_answered_outlives_a_failed_batch(void **state)
{
    struct rig *rig = *state;
    open_bulk(rig, 0);
    tally_send(rig, "add 1", "x");
    tally_send(rig, "add 2", "y");
    take(rig, RELIVE_OK, 1, false);
    take(rig, RELIVE_OK, 2, false);
    tally_send(rig, "add 1", "x");
    tally_send(rig, "add 50", "y");
    tally_send(rig, "fail", NULL);
    take(rig, RELIVE_OK, 1, true);
    tally_take(rig, RELIVE_INVALID);
    tally_take(rig, RELIVE_FAILED);

    assert_int_equal(tally_sum(rig), 3);
    rl_memory_store_fail_commit(rig->store, COMMIT_REFUSED, 0);
    tally_send(rig, "add 4", NULL);
    tally_send(rig, "add 1", "x");
    tally_take(rig, RELIVE_NOT_STORED);
    take(rig, RELIVE_OK, 1, true);
}

static void a_whole_file_sent_twice_has_one_effect(void **state)
{
    enum {
        LINES = 700
    };
    struct rig *rig = *state;
    open_bulk(rig, 0);
    for (unsigned i = 0; i < 2 * LINES; i++) {
        char id[16];
        snprintf(id, sizeof id, "line-%u", i % LINES);
        tally_send(rig, "add 1", id);
    }
    for (unsigned i = 0; i < 2 * LINES; i++)
        take(rig, RELIVE_OK, i % LINES + 1, i >= LINES);
    assert_int_equal(batches, 3);
    expect_sum_live_and_replayed(rig, LINES);
}

static void a_snapshot_covers_the_whole_batch(void **state)
{
    struct rig *rig = *state;
    static const char *const batch[][3] = {{"add 1", "add 1", "add 1"},
                                           {"add 1 snapshot", "add 1", "reply"},
                                           {"add 1", "add 1 add 1", "reject"}};
    open_bulk(rig, 3);
    for (size_t i = 0; i < COUNT_OF(batch); i++) {
        for (size_t item = 0; item < 3; item++)
            tally_send(rig, batch[i][item], NULL);
        rig_settle(rig);
        tally_open(rig);
        tally.applied = 0;
        assert_int_equal(tally_sum(rig), tally_stored(rig));
        assert_int_equal(tally.applied, 0);
    }
    assert_int_equal(tally_stored(rig), 8);
    assert_string_equal(rig->log, "");
}

static void items_that_are_passed_on_still_store_their_events(void **state)
{
    struct rig *rig = *state;
    open_bulk(rig, 0);
    tally_send(rig, "add 1 stash", NULL);
    tally_send(rig, "add 2 defer", NULL);
    tally_send(rig, "add 4 pass", NULL);
    tally_take(rig, RELIVE_OK);
    assert_int_equal(tally_stored(rig), 3);
    expect_sum_live_and_replayed(rig, 7);
}

/* False once the batch is through before the failure is due. */
static bool run_with_failure(long allocation)
{
    static const char *const ids[] = {"w", "x", "y", "z"};
    struct rig rig;
    rig_init(&rig, (uint64_t)allocation);
    open_bulk(&rig, 2);
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        tally_send(&rig, "add 1 add 10 reply", ids[i]);
    atomic_store(&rig.memory.countdown, allocation);
    rig_settle(&rig);
    bool has_failed = atomic_exchange(&rig.memory.countdown, 0) == 0;
    bool was_whole = batches == 1 && items_seen == COUNT_OF(ids);
    rl_manual_host_advance(&rig.manual, 1000);

    uint64_t acknowledged = 0;
    for (size_t i = 0; i < COUNT_OF(ids); i++) {
        relive_answer *answer = relive_inbox_take(rig.inbox, 0);
        assert_non_null(answer);
        acknowledged += answer->status == RELIVE_OK;
        relive_answer_free(answer);
    }
    assert_true(!was_whole || acknowledged % COUNT_OF(ids) == 0);
    assert_int_equal(tally_stored(&rig), 2 * acknowledged);
    assert_int_equal(relive_recreate(rig.system, "tally/1", NULL), RELIVE_OK);
    for (size_t i = 0; i < COUNT_OF(ids); i++) {
        tally_send(&rig, "add 1 add 10 reply", ids[i]);
        tally_take(&rig, RELIVE_OK);
    }
    expect_sum_live_and_replayed(&rig, 44);
    rig_free(&rig);
    return has_failed;
}

static void whichever_allocation_fails_a_batch_is_whole_or_absent(void **state)
{
    (void)state;
    long allocation = 1;
    while (run_with_failure(allocation))
        allocation++;
    assert_true(allocation > 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_batch_is_one_commit_and_nothing_leaves_before_it),
        RIG_TEST(a_failed_commit_gives_every_item_the_same_answer),
        RIG_TEST(a_failure_in_the_middle_stores_nothing),
        RIG_TEST(an_id_repeated_within_a_batch_or_across_has_one_effect),
        RIG_TEST(what_the_store_has_answered_outlives_a_failed_batch),
        RIG_TEST(a_whole_file_sent_twice_has_one_effect),
        RIG_TEST(a_snapshot_covers_the_whole_batch),
        RIG_TEST(items_that_are_passed_on_still_store_their_events),
        cmocka_unit_test(whichever_allocation_fails_a_batch_is_whole_or_absent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
