/* The figures of stages, kinds, dispatchers and the store, exact on the fake clock. */
#include "journal/journal.h"
#include "runtime/core/meter.h"
#include "tests/runtime/metrics/metered.h"

#include <math.h>
#include <stdio.h>

static void a_stage_shows_its_depth_then_its_waits_and_service(void **state)
{
    struct rig *rig = *state;
    rig_open(rig, NULL);
    give_work(rig, spawn_worker(rig, (relive_props){.stage = "sign"}), 2 * MS, 3);
    relive_metrics *before = read_metrics(rig);
    rig->manual.now_ns += 5 * (int64_t)MS;
    rig_settle(rig);
    relive_metrics *after = read_metrics(rig);
    rig_close(rig);

    assert_int_equal(find_meter(before->stages, "sign")->queue_depth, 3);
    assert_int_equal(find_meter(before->stages, "sign")->handled, 0);
    const relive_meter *sign = find_meter(after->stages, "sign");
    assert_string_equal(sign->dispatcher, "default");
    assert_int_equal(sign->queue_depth, 0);
    assert_int_equal(sign->handled, 3);
    assert_int_equal(sign->wait_ns->count, 3);
    assert_int_equal(sign->wait_ns->sum, (5 + 7 + 9) * MS);
    assert_int_equal(sign->wait_ns->buckets[23], 2);
    assert_int_equal(sign->wait_ns->buckets[24], 1);
    assert_int_equal(sign->service_ns->sum, 6 * MS);
    assert_int_equal(sign->service_ns->buckets[21], 3);
    assert_int_equal(after->counts->handled, 3);
    assert_null(after->kinds[0]);
    assert_null(after->store);
    relive_metrics_free(before);
    relive_metrics_free(after);
}

static relive_ref spawn_small(struct rig *rig, const char *stage, relive_mailbox_policy policy)
{
    policy.size = sizeof policy;
    return spawn_worker(
        rig, (relive_props){.stage = stage, .mailbox_capacity = 2, .mailbox_policy = &policy});
}

static void each_fate_is_counted_where_it_happened_and_in_the_dispatcher(void **state)
{
    struct rig *rig = *state;
    rig_open(rig, NULL);
    relive_ref spare = spawn_worker(rig, (relive_props){.stage = "spare"});
    const struct {
        const char *stage;
        relive_mailbox_policy policy;
        size_t sent;
        relive_meter expected;
    } cases[] = {
        {"refusing", {0}, 5, {.handled = 2, .refused = 3}},
        {"oldest", {.when_full = RELIVE_DROP_OLDEST}, 6, {.handled = 2, .dropped = 4}},
        {"newest", {.when_full = RELIVE_DROP_NEWEST}, 7, {.handled = 2, .dropped = 5}},
        {"expiring", {.time_to_live_ms = 1}, 2, {.expired = 2}},
        {"passing",
         {.when_full = RELIVE_REDIRECT, .redirect_to = spare},
         8,
         {.handled = 2, .redirected = 6}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        give_work(rig, spawn_small(rig, cases[i].stage, cases[i].policy), MS, cases[i].sent);
    give_work(rig, spare, 0, 1);
    rig->manual.now_ns += 2 * (int64_t)MS;
    rig_settle(rig);

    relive_metrics *metrics = read_metrics(rig);
    const size_t first = offsetof(relive_meter, queue_depth);
    const size_t size = offsetof(relive_meter, wait_ns) - first;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_memory_equal((const char *)find_meter(metrics->stages, cases[i].stage) + first,
                            (const char *)&cases[i].expected + first, size);
    const relive_meter total = {
        .handled = 15, .refused = 3, .dropped = 9, .expired = 2, .redirected = 6, .restarts = 1};
    assert_memory_equal((const char *)metrics->dispatchers[0] + first, (const char *)&total + first,
                        size);
    assert_int_equal(find_meter(metrics->stages, "spare")->restarts, 1);
    relive_metrics_free(metrics);
}

static void a_dispatcher_is_the_sum_of_its_stages_and_an_idle_one_is_listed(void **state)
{
    struct rig *rig = *state;
    const relive_dispatcher device = {RELIVE_DISPATCHER_INIT, .name = "device"};
    const relive_dispatcher backup = {RELIVE_DISPATCHER_INIT, .name = "backup"};
    rig->options.dispatchers = (const relive_dispatcher *const[]){&device, &backup, NULL};
    rig_open(rig, NULL);
    give_work(rig, spawn_worker(rig, (relive_props){.stage = "b", .dispatcher = "device"}), MS, 1);
    give_work(rig, spawn_worker(rig, (relive_props){.stage = "a", .dispatcher = "device"}), MS, 2);
    give_work(rig, spawn_worker(rig, (relive_props){.stage = "a"}), MS, 4);
    give_work(rig, spawn_worker(rig, (relive_props){.stage = "a"}), MS, 8);
    give_work(rig, spawn_worker(rig, (relive_props){0}), MS, 16);
    rig_settle(rig);

    relive_metrics *metrics = read_metrics(rig);
    char seen[200];
    int used = 0;
    for (const relive_meter *const *each = metrics->stages; *each; each++)
        used += snprintf(seen + used, 40, "%s@%s=%d ", (*each)->name, (*each)->dispatcher,
                         (int)(*each)->handled);
    for (const relive_meter *const *each = metrics->dispatchers; *each; each++)
        used += snprintf(seen + used, 40, "%s=%d ", (*each)->name, (int)(*each)->handled);
    assert_string_equal(seen, "@default=16 @relive.guardians=0 a@default=12 a@device=2 b@device=1 "
                              "backup=0 default=28 device=3 relive.guardians=0 ");
    assert_int_equal(find_meter(metrics->dispatchers, "device")->service_ns->sum, 3 * MS);
    assert_int_equal(find_meter(metrics->dispatchers, "device")->wait_ns->count, 3);
    relive_metrics_free(metrics);
}

static void check_samples(struct rig *rig, const char *stage, uint32_t service_ns, size_t period)
{
    relive_ref worker = spawn_worker(rig, (relive_props){.stage = stage});
    give_work(rig, worker, service_ns, 1);
    rig_settle(rig);
    const size_t count = 3 * period;
    give_work(rig, worker, service_ns, count);
    rig_settle(rig);
    relive_metrics *metrics = read_metrics(rig);
    const relive_meter *quick = find_meter(metrics->stages, stage);
    assert_int_equal(quick->handled, count + 1);
    assert_int_equal(quick->service_ns->count, count + 1);
    assert_int_equal(quick->service_ns->sum, service_ns * (count + 1));
    relive_metrics_free(metrics);
}

static void samples_of_a_quick_handler_stand_for_all_its_messages(void **state)
{
    struct rig *rig = *state;
    rig_open(rig, NULL);
    check_samples(rig, "quick", INSTANT_NS, SAMPLE_EVERY);
    check_samples(rig, "instant", 100, INSTANT_SAMPLE_EVERY);
}

static void mail_that_a_stop_leaves_is_no_longer_queued(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    rig_open(rig, NULL);
    relive_ref worker = spawn_worker(rig, (relive_props){0});
    give_work(rig, worker, MS, 5);
    assert_ok(relive_stop(rig->system, relive_to(worker), RELIVE_STOP_NOW, 1000, &error));
    assert_ok(relive_shutdown(rig->system, 1000, &error));
    relive_metrics *metrics = read_metrics(rig);
    assert_int_equal(metrics->dispatchers[0]->queue_depth, 0);
    assert_int_equal(metrics->counts->dead_letters, 5);
    relive_metrics_free(metrics);
}

static struct {
    struct rig *rig;
    const struct backend_table *table;
    relive_kind kind;
    uint64_t bytes;
} slow;

static relive_status commit_slowly(struct backend *backend, struct commit *commit,
                                   relive_error *error)
{
    slow.rig->manual.now_ns += 3 * (int64_t)MS;
    relive_status status = slow.table->commit(backend, commit, error);
    slow.bytes += status == RELIVE_OK ? commit->records.size : 0;
    return status;
}

static relive_status apply_slowly(relive_edit *edit, void *state, const relive_message *event)
{
    slow.rig->manual.now_ns += (int64_t)MS;
    return slow.kind.apply(edit, state, event);
}

static void commit_together(struct rig *rig, size_t count, relive_status outcome)
{
    rig->manual.paused = RIG_WRITER;
    for (size_t i = 0; i < count; i++)
        tally_send(rig, "add 1", NULL);
    rig_settle(rig);
    rig->manual.paused = NULL;
    for (size_t i = 0; i < count; i++)
        tally_take(rig, outcome);
}

static void the_store_counts_commits_with_their_sizes_and_times(void **state)
{
    struct rig *rig = slow.rig = *state;
    tally_open(rig); /* the first open has a commit of its own, for the kinds */
    struct backend *backend = rl_journal_backend(relive_system_journal(rig->system));
    static struct backend_table table;
    table = *(slow.table = backend->table);
    table.commit = commit_slowly;
    backend->table = &table;
    commit_together(rig, 5, RELIVE_OK);
    rl_manual_host_advance(&rig->manual, 1); /* or the writer would wait for all five again */
    commit_together(rig, 1, RELIVE_OK);
    assert_int_equal(tally_sum(rig), 6);
    rl_memory_store_fail_commit(rig->store, COMMIT_REFUSED, 0);
    commit_together(rig, 2, RELIVE_NOT_STORED);

    relive_metrics *metrics = read_metrics(rig);
    const relive_store_metrics *store = metrics->store;
    assert_int_equal(store->commits, 2);
    assert_int_equal(store->failed_commits, 1);
    assert_int_equal(store->batch_turns->sum, 6);
    assert_int_equal(store->batch_turns->buckets[0], 1);
    assert_int_equal(store->batch_turns->buckets[3], 1);
    assert_int_equal(store->sync_ns->sum, 6 * MS);
    assert_int_equal(store->sync_ns->buckets[22], 2);
    assert_int_equal(store->committed_bytes, slow.bytes);
    assert_true(store->file_bytes >= slow.bytes);
    assert_int_equal(find_meter(metrics->kinds, "tally")->handled, 9);
    relive_metrics_free(metrics);
}

static void a_recovery_counts_only_the_events_after_its_snapshot(void **state)
{
    struct rig *rig = slow.rig = *state;
    for (int i = 0; i < 3; i++) {
        tally_send(rig, "add 1 add 1 snapshot", NULL);
        tally_take(rig, RELIVE_OK);
        rl_manual_host_advance(&rig->manual, 1000);
    }
    commit_together(rig, 4, RELIVE_OK);
    relive_metrics *first = read_metrics(rig);
    assert_int_equal(first->store->snapshots, 3); /* though one has been pruned */
    assert_true(first->store->snapshot_bytes >= 3 * sizeof(long));
    assert_int_equal(first->store->recovery_ns->count, 0);
    relive_metrics_free(first);

    slow.kind = tally.kind;
    tally.kind.apply = apply_slowly;
    tally_open(rig);
    assert_int_equal(tally_sum(rig), 10);
    relive_metrics *second = read_metrics(rig);
    assert_int_equal(second->store->events_replayed, 4);
    assert_int_equal(second->store->recovery_ns->count, 1);
    assert_int_equal(second->store->recovery_ns->sum, 4 * MS);
    assert_int_equal(second->store->commits + second->store->snapshots, 0);
    relive_metrics_free(second);
}

static void a_quantile_is_interpolated_within_its_bucket(void **state)
{
    (void)state;
    const relive_histogram histogram = {
        .count = 10, .buckets = (const uint64_t[]){0, 0, 4, 0, 5, 1}, .bucket_count = 6};
    const double cases[][2] = {{0, 2},  {0.2, 3}, {0.4, 4}, {0.65, 12}, {0.9, 16},
                               {1, 16}, {7, 16},  {-1, 2},  {NAN, 2}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_true(fabs(relive_histogram_quantile(&histogram, cases[i][0]) - cases[i][1]) < 1e-9);
    assert_true(relive_histogram_quantile(&(relive_histogram){0}, 0.5) == 0);
    assert_true(relive_histogram_quantile(NULL, 0.5) == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_stage_shows_its_depth_then_its_waits_and_service),
        RIG_TEST(each_fate_is_counted_where_it_happened_and_in_the_dispatcher),
        RIG_TEST(a_dispatcher_is_the_sum_of_its_stages_and_an_idle_one_is_listed),
        RIG_TEST(samples_of_a_quick_handler_stand_for_all_its_messages),
        RIG_TEST(mail_that_a_stop_leaves_is_no_longer_queued),
        TALLY_TEST(the_store_counts_commits_with_their_sizes_and_times),
        TALLY_TEST(a_recovery_counts_only_the_events_after_its_snapshot),
        cmocka_unit_test(a_quantile_is_interpolated_within_its_bucket),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
