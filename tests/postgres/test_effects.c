/* Effects on the nodes of a shared store. */
#include "tests/postgres/notes.h"

#include <pthread.h>

enum {
    EFFECTS = 40, /* their keys are random: that none moves has a chance of 2^-40 */
    MOST_ATTEMPTS = 4 * EFFECTS
};

enum manner {
    RETRY_ONCE,
    KEEP,
    BLOCK,
    COMPLETE
};

struct offer {
    relive_system *system;
    char key[RELIVE_EFFECT_KEY_BYTES];
};

static struct {
    pthread_mutex_t lock;
    _Atomic enum manner manner;
    struct offer offers[MOST_ATTEMPTS];
    atomic_uint count;
    atomic_bool is_let_go;
} host = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void perform(void *context, relive_system *system, const relive_effect *effect)
{
    (void)context;
    enum manner manner = host.manner;
    pthread_mutex_lock(&host.lock);
    if (host.count < MOST_ATTEMPTS) {
        host.offers[host.count].system = system;
        memcpy(host.offers[host.count].key, effect->key, sizeof effect->key);
        host.count++;
    }
    pthread_mutex_unlock(&host.lock);
    if (manner == BLOCK)
        AWAIT(host.is_let_go);
    if (manner == RETRY_ONCE && effect->attempt == 1)
        (void)relive_effect_retry(system, effect->key, 20, "later", NULL);
    else if (manner != KEEP)
        (void)relive_effect_complete(system, effect->key, NULL, NULL);
}

static void start(struct nodes *nodes, size_t count, enum manner manner)
{
    host.count = 0;
    host.manner = manner;
    host.is_let_go = false;
    nodes->options.perform = perform;
    nodes_start(nodes, count);
}

static struct account_name request_effects(const struct nodes *nodes)
{
    struct account_name name = notes_name_on(nodes, 0, "note", 0);
    for (size_t i = 0; i < EFFECTS; i++)
        notes_ask(nodes->systems[0], name.text, "call", "pay");
    return name;
}

static void expect_one_result_each(const struct nodes *nodes, const char *actor)
{
    test_database_await(&nodes->database, "SELECT count(*) = 0 FROM agenda WHERE list IN (%d, %d)",
                        LIST_EFFECTS, LIST_MESSAGES);
    assert_int_equal(notes_head(nodes->systems[0], actor).seq, EFFECTS);
}

static bool is_holder(const struct offer *offer)
{
    unsigned shard =
        (unsigned)(strtoul(offer->key + RELIVE_EFFECT_KEY_BYTES - 3, NULL, 16) % SHARD_COUNT);
    return rl_cluster_open_shards(rl_journal_cluster(relive_system_journal(offer->system))) &
           rl_shard_bit(shard);
}

static void the_holder_of_its_key_attempts_an_effect_and_retries_it(void **state)
{
    struct nodes *nodes = *state;
    start(nodes, 2, RETRY_ONCE);
    expect_one_result_each(nodes, request_effects(nodes).text);
    assert_int_equal(host.count, 2 * EFFECTS);
    for (size_t i = 0; i < host.count; i++)
        assert_true(is_holder(&host.offers[i]));
    assert_int_equal(test_database_sql(&nodes->database,
                                       "SELECT count(*) FROM agenda WHERE list = %d", LIST_CLOCKS),
                     0);
}

static void a_result_that_comes_after_the_move_is_refused(void **state)
{
    struct nodes *nodes = *state;
    relive_error error;
    start(nodes, 1, KEEP);
    struct account_name name = request_effects(nodes);
    AWAIT(host.count == EFFECTS);
    host.manner = COMPLETE;
    nodes_open(nodes, 1);
    nodes_await_shares(nodes);
    unsigned moved = 0;
    for (size_t i = 0; i < EFFECTS; i++) {
        const struct offer *offer = &host.offers[i];
        moved += !is_holder(offer);
        assert_status(relive_effect_complete(offer->system, offer->key, NULL, &error),
                      is_holder(offer) ? RELIVE_OK : RELIVE_NOT_FOUND, &error);
    }
    expect_one_result_each(nodes, name.text);
    assert_true(moved > 0);
    assert_int_equal(host.count, EFFECTS + moved);
}

static void a_result_under_a_lost_lease_is_not_stored(void **state)
{
    struct nodes *nodes = *state;
    start(nodes, 2, KEEP);
    struct account_name name = request_effects(nodes);
    AWAIT(host.count == EFFECTS);
    host.manner = COMPLETE;
    notes_raise_epochs(nodes);
    for (size_t i = 0; i < EFFECTS; i++)
        (void)relive_effect_complete(host.offers[i].system, host.offers[i].key, NULL, NULL);
    expect_one_result_each(nodes, name.text);
    assert_true(host.count > EFFECTS);
}

static void a_callback_that_hangs_holds_no_hand_over_up(void **state)
{
    struct nodes *nodes = *state;
    start(nodes, 1, BLOCK);
    struct account_name name = request_effects(nodes);
    AWAIT(host.count == 1);
    host.manner = COMPLETE;
    nodes_open(nodes, 1);
    nodes_await_shares(nodes);
    AWAIT(host.count > 1);
    host.is_let_go = true;
    expect_one_result_each(nodes, name.text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        NOTES_TEST(the_holder_of_its_key_attempts_an_effect_and_retries_it),
        NOTES_TEST(a_result_that_comes_after_the_move_is_refused),
        NOTES_TEST(a_result_under_a_lost_lease_is_not_stored),
        NOTES_TEST(a_callback_that_hangs_holds_no_hand_over_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
