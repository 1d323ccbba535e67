/* Compacting, reclaiming and erasing, by one owner and by nodes. */
#include "tests/postgres/modelled.h"

#include "journal/handle.h"
#include "journal/survey.h"

#include <relive/erase.h>
#include <relive/snapshot.h>

enum {
    LONG_ENOUGH_MS = 10000, /* on the fake clock, for a pass */
    BULK_EVENTS = 1500,     /* of a kilobyte each: more than a step, and worth a pass */
};

static relive_error error;

static int64_t count_events(const struct modelled *modelled, const char *actor)
{
    return test_database_sql(&modelled->database,
                             "SELECT coalesce(sum(event_count), 0) FROM records WHERE actor = '%s'",
                             actor);
}

/* Of random bytes, which the server cannot compress. */
static void add_bulk(struct model *model, const char *actor)
{
    uint8_t bytes[1000];
    for (size_t at = 0; at < sizeof bytes; at++)
        bytes[at] = (uint8_t)random_below(&model->seed, 256);
    relive_raw note = relive_bytes("note", bytes, sizeof bytes);
    struct payload payload;
    assert_ok(rl_payload_check(&payload, &note.base, sizeof bytes, rl_system_allocator(), &error));
    model->change_count = 0;
    for (size_t i = 0; i < BULK_EVENTS; i++)
        assert_ok(rl_draft_add_event(&model->draft, &payload, NULL, NULL, &error));
    commit_turn(model, actor);
}

static void add_and_delete_bulk(struct model *model, const char *actor)
{
    add_bulk(model, actor);
    assert_ok(relive_journal_delete(model->journal, actor, UINT64_MAX, &error));
}

static struct extent extent_of(relive_journal *journal)
{
    struct extent extent;
    assert_ok(journal->backend->table->read_extent(journal->backend, &extent, &error));
    return extent;
}

static void compaction_drops_rows_and_keeps_the_totals(void **state)
{
    struct modelled *modelled = *state;
    struct model *model = modelled->model;
    struct backend *backend = model->journal->backend;
    struct totals before, after;
    struct survey survey;
    add_and_delete_bulk(model, "a");
    uint64_t first_change = model->position + 2;
    commit_at_random(model, 50);
    add_and_delete_bulk(model, "a");
    assert_ok(rl_survey(model->journal, false, &survey, &error));
    assert_in_range(survey.compact_gain, 1, survey.space.log);
    assert_ok(backend->table->totals(backend, &before, &error));
    assert_int_equal(extent_of(model->journal).rewrites, 0);

    compact_journal(model->journal);
    assert_int_equal(count_events(modelled, "a"), 0);
    assert_ok(backend->table->totals(backend, &after, &error));
    assert_memory_equal(&before, &after, sizeof before);
    struct extent extent = extent_of(model->journal);
    assert_true(extent.rewrites > 1 && extent.rewritten_to == extent.last);
    assert_in_range(extent.forgotten.from, first_change, model->position);
    assert_int_equal(extent.forgotten.before, extent.last);
    assert_sound(model);

    compact_journal(model->journal);
    assert_int_equal(extent_of(model->journal).rewrites, extent.rewrites);
}

static void a_survey_samples_a_large_store(void **state)
{
    struct model *model = ((struct modelled *)*state)->model;
    struct survey survey;
    add_events(model, 100001, 1);
    commit_turn(model, "a");
    assert_ok(rl_survey(model->journal, false, &survey, &error));
    assert_true(survey.is_sampled && survey.space.index > 0);
    assert_int_equal(survey.largest.actors[0].events, 100001);
    assert_int_equal(survey.compact_gain, 0);
}

static void the_store_is_sound_after_each_step_of_reclaiming(void **state)
{
    struct modelled *modelled = *state;
    struct model *model = modelled->model;
    for (int round = 0; round < 2; round++) {
        commit_at_random(model, 20);
        add_and_delete_bulk(model, "bulk");
    }
    for (int steps = 0; count_events(modelled, "bulk"); steps++) {
        assert_true(steps < 50);
        if (!rl_manual_host_step(&model->rig->manual))
            rl_manual_host_wake_timed(&model->rig->manual);
        assert_string_equal(find_problems(model).text, "");
    }
    assert_agrees(model);
}

static void nothing_is_reclaimed_while_little_has_died(void **state)
{
    struct model *model = ((struct modelled *)*state)->model;
    add_bulk(model, "a");
    assert_ok(relive_journal_delete(model->journal, "a", 100, &error));
    rl_manual_host_advance(&model->rig->manual, LONG_ENOUGH_MS);
    assert_int_equal(extent_of(model->journal).rewrites, 0);
}

static int64_t count_rows(const struct modelled *modelled, uint64_t position)
{
    return test_database_sql(&modelled->database,
                             "SELECT count(*) FROM records WHERE position = %lld",
                             (long long)position);
}

/* The first node's record has a put, and the second's has its remove. */
static void each_node_reclaims_its_own_and_a_remove_outlasts_its_put(void **state)
{
    struct modelled *modelled = *state;
    struct model *model = modelled->model;
    share_out(modelled);
    struct agenda_key key = key_of(1, owner_on(modelled, 1, 0), 0);
    add_put(model, (struct agenda_put){key, .is_placed = true, .size = 9});
    commit_turn(model, actor_on(modelled, 0));
    uint64_t put_at = key.major = model->position;
    add_and_delete_bulk(model, actor_on(modelled, 0));
    model->journal = modelled->nodes[1];
    add_remove(model, key);
    commit_turn(model, actor_on(modelled, 1));
    uint64_t remove_at = model->position;
    add_and_delete_bulk(model, actor_on(modelled, 1));

    /* With the row `passes` saying that nothing has died, only the second node is due. */
    const char *const set_waste = "UPDATE passes SET waste = %d WHERE (%lld >> shard) & 1 = 1";
    long long first = (long long)held_by(modelled->nodes[0]);
    test_database_sql(&modelled->database, set_waste, 10 * BULK_EVENTS, first);
    rl_manual_host_advance(&model->rig->manual, LONG_ENOUGH_MS);
    assert_int_equal(count_events(modelled, actor_on(modelled, 0)), BULK_EVENTS);
    assert_int_equal(count_events(modelled, actor_on(modelled, 1)), 0);
    assert_true(count_rows(modelled, put_at) && count_rows(modelled, remove_at));
    assert_sound(model);

    test_database_sql(&modelled->database, set_waste, 0, first);
    rl_manual_host_advance(&model->rig->manual, LONG_ENOUGH_MS);
    assert_int_equal(count_events(modelled, actor_on(modelled, 0)), 0);
    assert_false(count_rows(modelled, put_at));

    add_and_delete_bulk(model, actor_on(modelled, 1));
    rl_manual_host_advance(&model->rig->manual, LONG_ENOUGH_MS);
    assert_false(count_rows(modelled, remove_at));
    assert_sound(model);
}

struct stale {
    relive_journal *other;
    const char *actor;
    struct buffer kept;
};

/* Keeps each event in other bytes. Before the first is stored, the other node erases them. */
static relive_status keep_late(void *context, const struct record *record, uint64_t position,
                               struct slice *kept, relive_error *cause)
{
    struct stale *stale = context;
    (void)position;
    *kept = record->bytes;
    if (!record->event_count)
        return RELIVE_OK;
    struct record changed = *record;
    changed.flags |= RECORD_FINISHED;
    rl_buffer_clear(&stale->kept);
    rl_record_write(&stale->kept, &changed);
    *kept = rl_buffer_slice(&stale->kept);
    const char *const actors[] = {stale->actor, NULL};
    return relive_erase(stale->other,
                        &(relive_erase_options){RELIVE_ERASE_OPTIONS_INIT, .actors = actors}, NULL,
                        cause);
}

static void a_slow_compaction_does_not_bring_back_what_another_node_has_erased(void **state)
{
    struct modelled *modelled = *state;
    struct model *model = modelled->model;
    share_out(modelled);
    struct stale stale = {modelled->nodes[0], actor_on(modelled, 0),
                          rl_buffer(rl_system_allocator())};
    add_events(model, 1, 10);
    commit_turn(model, stale.actor);
    struct backend *backend = modelled->nodes[1]->backend;
    assert_ok(backend->table->compact(backend, 0, keep_late, &stale, &error));
    assert_true(stale.kept.size > 0);
    rl_buffer_free(&stale.kept);
    assert_int_equal(count_events(modelled, stale.actor), 0);
    assert_sound(model);
}

static void an_owner_whose_epochs_have_passed_rewrites_nothing(void **state)
{
    struct modelled *modelled = *state;
    struct model *model = modelled->model;
    add_and_delete_bulk(model, "a");
    test_database_sql(
        &modelled->database,
        "SELECT FROM shards ORDER BY shard FOR UPDATE; UPDATE shards SET epoch = epoch + 1");
    assert_status(relive_journal_compact(model->journal, NULL, &error), RELIVE_NOT_STORED, &error);
    assert_int_equal(count_events(modelled, "a"), BULK_EVENTS);
}

static int64_t count_secrets(const struct modelled *modelled)
{
    return test_database_sql(
        &modelled->database,
        "ANALYZE records, agenda, snapshots; SELECT count(*) FROM ("
        "SELECT records::text FROM records UNION ALL SELECT agenda::text FROM agenda UNION ALL "
        "SELECT snapshots::text FROM snapshots UNION ALL "
        "SELECT concat(most_common_vals, histogram_bounds) FROM pg_stats "
        "WHERE schemaname = current_schema()) AS everything (line) "
        "WHERE strpos(line, encode('hush-hush', 'hex')) > 0");
}

static void an_erasure_leaves_no_row_and_no_sample_of_one(void **state)
{
    struct modelled *modelled = *state;
    struct model *model = modelled->model;
    relive_raw secret = relive_json("note", "\"hush-hush\"");
    const relive_new_event event = {RELIVE_NEW_EVENT_INIT, .payload = &secret.base};
    for (uint64_t seq = 0; seq < 3; seq++) {
        relive_append turn = {RELIVE_APPEND_INIT, .actor = "a/1", .expected_seq = seq,
                              .events = &event, .event_count = 1};
        assert_ok(relive_journal_append(model->journal, &turn, 1, &error));
    }
    assert_ok(relive_snapshot_save(model->journal, "a/1", 3, &secret.base, NULL, &error));
    /* A message for it, in the record of its sender, and then handled. */
    uint8_t *value;
    const struct agenda_put letter = {key_of(1, 0, 0), .size = secret.size};
    assert_ok(rl_draft_put(&model->draft, &letter, &value, NULL, &error));
    memcpy(value, secret.data, secret.size);
    commit_turn(model, "sender/1");
    add_remove(model, letter.key);
    commit_turn(model, "a/1");
    assert_int_equal(count_secrets(modelled), 5);

    const char *const actors[] = {"a/1", NULL};
    assert_ok(relive_erase(model->journal,
                           &(relive_erase_options){RELIVE_ERASE_OPTIONS_INIT, .actors = actors},
                           NULL, &error));
    assert_int_equal(count_secrets(modelled), 0);
    test_database_await(&modelled->database,
                        "SELECT pg_stat_get_vacuum_count('records'::regclass)");
    assert_sound(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        MODELLED_TEST(compaction_drops_rows_and_keeps_the_totals),
        MODELLED_TEST(a_survey_samples_a_large_store),
        MODELLED_TEST(the_store_is_sound_after_each_step_of_reclaiming),
        MODELLED_TEST(nothing_is_reclaimed_while_little_has_died),
        MODELLED_TEST(each_node_reclaims_its_own_and_a_remove_outlasts_its_put),
        MODELLED_TEST(a_slow_compaction_does_not_bring_back_what_another_node_has_erased),
        MODELLED_TEST(an_owner_whose_epochs_have_passed_rewrites_nothing),
        MODELLED_TEST(an_erasure_leaves_no_row_and_no_sample_of_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
