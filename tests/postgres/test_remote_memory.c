/* Commands between nodes when memory runs out. */
#include "runtime/system.h"
#include "tests/postgres/patience.h"
#include "tests/postgres/tally.h"

static relive_error error;

/* Asks until it is answered well, and gives the actor's number. */
static uint64_t insist(relive_system *system, const char *name, relive_raw raw, const char *id)
{
    const relive_send_options options = {RELIVE_SEND_OPTIONS_INIT, .id = id};
    relive_answer *answer = NULL;
    AWAIT((relive_answer_free(answer), relive_ask(system, relive_to_name(name), &raw.base, &options,
                                                  &answer, NULL) == RELIVE_OK));
    uint64_t seq = answer->seq;
    relive_answer_free(answer);
    return seq;
}

/* Each allocation fails in turn, until a command gets through without meeting the fault. */
static void starve(const struct nodes *nodes, size_t from, struct faulty_allocator *faulty)
{
    const relive_send_options options = {RELIVE_SEND_OPTIONS_INIT, .timeout_ms = NODES_PATIENCE_MS};
    relive_system *asker = nodes->systems[from];
    relive_raw raw = relive_bytes("Count", "1", 1);
    for (long nth = 1, left = 0; left <= 0; nth++) {
        nodes_await_shares(nodes);
        struct account_name name = tally_on(nodes, 1 - from, 2 * (size_t)nth);
        struct account_name other = tally_on(nodes, 1 - from, 2 * (size_t)nth + 1);
        atomic_store(&faulty->countdown, nth);
        relive_status status =
            relive_ask(asker, relive_to_name(name.text), &raw.base, &options, NULL, &error);
        left = atomic_exchange(&faulty->countdown, 0);
        assert_int_not_equal(status, RELIVE_TIMEOUT);
        /* A commit that succeeds keeps the writer's pauses after failures short. */
        assert_int_equal(insist(asker, other.text, raw, "again"), 1);
        if (status != RELIVE_UNKNOWN)
            assert_int_equal(insist(asker, name.text, relive_bytes("Echo", "", 0), NULL),
                             status == RELIVE_OK);
    }
}

static void without_memory_on_either_node_the_answer_is_true_and_nothing_leaks(void **state)
{
    static struct faulty_allocator faulty;
    struct nodes *nodes = *state;
    faulty_allocator_init(&faulty);
    struct host host = rl_system_host();
    host.allocator = &faulty.allocator;
    assert_ok(rl_system_open_on(&host, NULL, &nodes->options, &nodes->systems[0], &error));
    nodes_open(nodes, 1);
    for (size_t node = 0; node < 2; node++)
        starve(nodes, node, &faulty);
    assert_int_equal(atomic_load(&tally_gate.out_of_order), 0);
    for (size_t node = 0; node < 2; node++) {
        relive_counts counts = {RELIVE_COUNTS_INIT};
        assert_ok(relive_shutdown(nodes->systems[node], NODES_PATIENCE_MS, &error));
        assert_ok(relive_count(nodes->systems[node], &counts, &error));
        assert_int_equal(counts.sent, counts.handled + counts.refused + counts.dead_letters);
        nodes_close(nodes, node);
    }
    assert_int_equal(atomic_load(&faulty.live), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TALLY_TEST(without_memory_on_either_node_the_answer_is_true_and_nothing_leaks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
