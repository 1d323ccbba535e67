/* Results for actors that cannot take them now, and requests that have no room. */
#include "tests/runtime/crowded.h"
#include "tests/runtime/effects/till.h"

#include <stdlib.h>
#include <string.h>

static relive_status count_parked(void *context, const relive_letter *letter)
{
    assert_string_equal(letter->to, "till/1");
    assert_contains(letter->last_error, "finished");
    ++*(int *)context;
    return RELIVE_OK;
}

static void a_finished_actors_result_is_parked_unless_it_only_says_done(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    rig_open(rig, till_kinds);
    till_request(rig, "a");
    till_request(rig, "b");
    till_request(rig, "finish");
    till_complete(rig, 0);
    const relive_raw receipt = relive_json("receipt", "1");
    assert_ok(relive_effect_complete(rig->system, till.offers.each[1].key, &receipt.base, &error));
    assert_ok(relive_effect_fail(rig->system, till.offers.each[2].key, "declined", &error));
    assert_ok(relive_await_mail(rig->system, 1000, &error));
    int parked = 0;
    assert_ok(
        relive_list_parked(relive_system_journal(rig->system), count_parked, &parked, &error));
    assert_int_equal(parked, 2);
    assert_int_equal(rig->log_entries, 2);
    assert_int_equal(till_pending(rig), 0);
}

static void spawn_till(struct rig *rig, const relive_kind *kind)
{
    const relive_props props = {RELIVE_PROPS_INIT, .kind = kind};
    const relive_spawn_options options = {RELIVE_SPAWN_OPTIONS_INIT, .name = "till/1"};
    relive_error error;
    relive_ref actor;
    assert_ok(relive_spawn(rig->system, &props, &options, &actor, &error));
}

static void a_result_waits_until_its_actor_is_spawned_again(void **state)
{
    struct rig *rig = *state;
    relive_kind kind = *till_kinds[0];
    kind.spawned = true;
    const relive_kind *const kinds[] = {&kind, NULL};
    rig_open(rig, kinds);
    spawn_till(rig, &kind);
    till_request(rig, "a");
    rig_reopen(rig, kinds);
    rig_settle(rig);
    till_complete(rig, 1);
    assert_string_equal(till_results(rig), "");
    spawn_till(rig, &kind);
    assert_string_equal(till_results(rig), "a|2|relive.EffectDone||-|-\n");
    rig_close(rig);
}

static void large_requests_wait_on_disk_while_the_host_holds_64_mb(void **state)
{
    struct rig *rig = *state;
    const size_t size = (size_t)32 << 20;
    char *text = calloc(size + 1, 1);
    assert_non_null(text);
    rig_open(rig, till_kinds);
    for (int i = 0; i < 2; i++)
        till_request(rig, memset(text, 'x', size));
    free(text);
    till_request(rig, "small");
    rl_manual_host_advance(&rig->manual, 10000);
    assert_int_equal(till.offers.count, 2);
    assert_int_equal(relive_effect_retry(rig->system, till.offers.each[0].key, 1000, NULL, NULL),
                     RELIVE_OK);
    rig_settle(rig);
    assert_int_equal(till.offers.count, 3);
    assert_string_equal(till.offers.each[2].request, "small");
}

static void a_full_store_keeps_results_and_begins_no_attempt(void **state)
{
    struct rig *rig = *state;
    struct scratch scratch;
    rig->options.max_effects = 1;
    crowded_open(rig, till_kinds, &scratch);
    till_request(rig, "a");
    till_request(rig, "b");
    crowded_fill(rig);
    till_complete(rig, 0);
    assert_string_equal(till_results(rig), "");
    assert_int_equal(till_pending(rig), 1);
    assert_int_equal(till.offers.count, 1);

    crowded_empty(rig);
    till_complete(rig, 1);
    assert_string_equal(till_results(rig),
                        "a|1|relive.EffectDone||-|-\nb|1|relive.EffectDone||-|-\n");
    rig_close(rig);
    scratch_remove(&scratch);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TILL_TEST(a_finished_actors_result_is_parked_unless_it_only_says_done),
        TILL_TEST(a_result_waits_until_its_actor_is_spawned_again),
        TILL_TEST(large_requests_wait_on_disk_while_the_host_holds_64_mb),
        TILL_TEST(a_full_store_keeps_results_and_begins_no_attempt),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
