/* Spare envelopes: what a burst leaves over is freed, and what is in use is not. */
#include "base/executor.h"
#include "runtime/core/spares.h"
#include "tests/support/support.h"

#include <string.h>

#define REVIEW_NS (5000 * NANOSECONDS_PER_MS)

enum {
    BUNDLE = 64,
    OWN = 2 * BUNDLE, /* a worker keeps so many out of the depot */
    BURST = 200 * BUNDLE,
};

static struct faulty_allocator faulty;
static struct depot depot;
static struct spares spares;

static void use(size_t count)
{
    static void *taken[BURST];
    for (size_t i = 0; i < count; i++) {
        taken[i] = rl_spare_take(&spares, &depot);
        assert_non_null(taken[i]);
        memset(taken[i], 0xff, SPARE_BYTES);
    }
    for (size_t i = 0; i < count; i++)
        rl_spare_keep(&spares, &depot, taken[i]);
}

/* Returns when it wants its next call. */
static int64_t trim_at(int64_t now)
{
    int64_t next;
    while ((next = rl_depot_trim(&depot, now)) == DEADLINE_NOW)
        continue;
    return next;
}

static int after_a_burst(void **state)
{
    (void)state;
    faulty_allocator_init(&faulty);
    rl_depot_init(&depot, &faulty.allocator);
    spares = (struct spares){0};
    use(BURST);
    assert_int_equal(trim_at(REVIEW_NS), 2 * REVIEW_NS);
    assert_int_equal(faulty.live, BURST);
    return 0;
}

static int nothing_leaks(void **state)
{
    (void)state;
    rl_spares_free(&spares, &depot);
    rl_depot_free(&depot);
    return faulty.live != 0;
}

static void what_stays_unused_for_a_whole_period_is_freed_in_short_steps(void **state)
{
    (void)state;
    assert_int_equal(trim_at(2 * REVIEW_NS - 1), 2 * REVIEW_NS);
    assert_int_equal(faulty.live, BURST);
    assert_int_equal(rl_depot_trim(&depot, 2 * REVIEW_NS), DEADLINE_NOW);
    assert_in_range(faulty.live, BURST / 2, BURST - 1);
    assert_int_equal(trim_at(2 * REVIEW_NS), DEADLINE_NEVER);
    assert_int_equal(faulty.live, OWN);
}

static void what_each_period_needs_is_kept(void **state)
{
    (void)state;
    for (int64_t period = 2; period < 6; period++) {
        use(BURST / 4);
        assert_int_equal(trim_at(period * REVIEW_NS), (period + 1) * REVIEW_NS);
        assert_int_equal(faulty.live, BURST / 4);
    }
}

static void a_burst_can_empty_the_depot_between_two_steps(void **state)
{
    (void)state;
    static void *taken[BURST];
    assert_int_equal(rl_depot_trim(&depot, 2 * REVIEW_NS), DEADLINE_NOW);
    for (size_t i = 0; i < BURST; i++)
        taken[i] = rl_spare_take(&spares, &depot);
    assert_int_equal(trim_at(2 * REVIEW_NS), DEADLINE_NEVER);
    for (size_t i = 0; i < BURST; i++)
        rl_spare_keep(&spares, &depot, taken[i]);
    trim_at(3 * REVIEW_NS);
    assert_int_equal(faulty.live, BURST);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, after_a_burst, nothing_leaks)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(what_stays_unused_for_a_whole_period_is_freed_in_short_steps),
        TEST(what_each_period_needs_is_kept),
        TEST(a_burst_can_empty_the_depot_between_two_steps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
