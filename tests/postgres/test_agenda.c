/* Reading the agenda by shards. */
#include "tests/postgres/modelled.h"

static relive_error error;

static shard_set shard_of(const struct agenda_key *key)
{
    return rl_shard_bit(rl_shard_of_owner(key->owner));
}

static size_t count_in(const struct model *model, uint8_t list, shard_set shards, bool only_due)
{
    size_t count = 0;
    for (size_t i = 0; i < model->count; i++) {
        const struct agenda_put *put = &model->entries[i].put;
        count += put->key.list == list && (shard_of(&put->key) & shards) &&
                 (!only_due || (put->has_due && put->due.lane == 0));
    }
    return count;
}

/* Every owner has some entries, so every shard is likely to. */
static void put_for_many_owners(struct model *model)
{
    for (uint64_t owner = 0; owner < 300; owner++) {
        add_put(model, (struct agenda_put){key_of(1, owner, 0), .is_placed = true,
                                           .has_due = owner % 3 != 0, .size = 4});
        if (owner % 50 == 49)
            commit_turn(model, NULL);
    }
    commit_at_random(model, 20);
}

static void skipped_shards_are_left_out_in_both_orders(void **state)
{
    static const shard_set wanted[] = {ALL_SHARDS, 0, UINT64_C(1) << 63, 0x5555555555555555};
    struct model *model = ((struct modelled *)*state)->model;
    put_for_many_owners(model);
    for (size_t i = 0; i < 2 * COUNT_OF(wanted); i++) {
        struct agenda_scan scan = {i % 2 ? AGENDA_BY_DUE : AGENDA_BY_KEY, .key.list = 1,
                                   .due.time = INT64_MIN, .limit = 7,
                                   .skipped_shards = ~wanted[i / 2]};
        size_t count = 0;
        do {
            assert_ok(rl_agenda_read(model->journal, &scan, &model->page, &error));
            for (size_t at = 0; at < model->page.count; at++, count++)
                assert_true(shard_of(&model->page.entries[at].key) & wanted[i / 2]);
        } while (scan.more);
        assert_int_equal(count, count_in(model, 1, wanted[i / 2], i % 2));
    }
}

static size_t count_new(struct model *model, shard_set shards, struct place *after)
{
    struct cluster *cluster = rl_journal_cluster(model->journal);
    size_t count = 0;
    for (bool more = true; more;) {
        struct place last = *after;
        assert_ok(
            cluster->table->read_new(cluster, 1, shards, after, 7, &model->page, &more, &error));
        assert_true(model->page.count == 7 || (!more && model->page.count < 7));
        for (size_t at = 0; at < model->page.count; at++, count++) {
            const struct agenda_entry *entry = &model->page.entries[at];
            assert_true(entry->key.list == 1 && (shard_of(&entry->key) & shards));
            assert_true(
                entry->place.position > last.position ||
                (entry->place.position == last.position && entry->place.index > last.index));
            last = entry->place;
        }
    }
    return count;
}

static void what_is_new_comes_once_in_the_order_of_the_log(void **state)
{
    const struct agenda_key key = key_of(1, 0, 0);
    const shard_set shards = 0x5555555555555555 | shard_of(&key);
    struct model *model = ((struct modelled *)*state)->model;
    struct place after = {0}, elsewhere = {0};
    assert_int_equal(count_new(model, shards, &after), 0);
    put_for_many_owners(model);
    assert_int_equal(count_new(model, shards, &after), count_in(model, 1, shards, false));
    assert_int_equal(count_new(model, shards, &after), 0);
    assert_int_equal(count_new(model, 0, &elsewhere), 0);
    assert_int_equal(elsewhere.position, model->position);
    for (int round = 0; round < 2; round++) {
        add_put(model, (struct agenda_put){.key = key});
        commit_turn(model, "a");
        assert_int_equal(count_new(model, shards, &after), 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        MODELLED_TEST(skipped_shards_are_left_out_in_both_orders),
        MODELLED_TEST(what_is_new_comes_once_in_the_order_of_the_log),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
