/* Durable timers on LMDB, with real threads. RELIVE_TEST_TIMERS sets how many are "many". */
#include "runtime/system.h"
#include "tests/runtime/schedule/alarm.h"

#include <malloc.h>
#include <stdio.h>
#include <string.h>

enum {
    PATIENCE_MS = 600000,
    TIMERS_AN_ACTOR = 500,
};

struct site {
    struct scratch scratch;
    struct host host;
    struct allocator allocator;
    struct clock clock;
    _Atomic int64_t wall_shift_us;
    atomic_long allocations, bytes, most_bytes;
    relive_system *system;
};

static void *counted(struct site *site, void *memory)
{
    long size = (long)malloc_usable_size(memory);
    long bytes = atomic_fetch_add(&site->bytes, size) + size;
    site->allocations++;
    if (bytes > site->most_bytes)
        site->most_bytes = bytes;
    return memory;
}

static void *allocate(void *site, size_t size)
{
    return counted(site, malloc(size));
}

static void *reallocate(void *site, void *memory, size_t size)
{
    ((struct site *)site)->bytes -= (long)malloc_usable_size(memory);
    return counted(site, realloc(memory, size));
}

static void release(void *site, void *memory)
{
    ((struct site *)site)->bytes -= (long)malloc_usable_size(memory);
    free(memory);
}

static int64_t wall_us(void *site)
{
    const struct host real = rl_system_host();
    return rl_wall_us(&real) + ((struct site *)site)->wall_shift_us;
}

static int64_t monotonic_ns(void *site)
{
    (void)site;
    const struct host real = rl_system_host();
    return rl_monotonic_ns(&real);
}

static void open_site(struct site *site)
{
    relive_error error;
    const relive_options options = {RELIVE_OPTIONS_INIT, .store = site->scratch.store,
                                    .kinds = alarms.kinds, .workers = 2};
    site->allocations = 0;
    site->most_bytes = 0;
    assert_ok(rl_system_open_on(&site->host, NULL, &options, &site->system, &error));
}

static void close_site(struct site *site)
{
    relive_error error;
    assert_ok(relive_close(site->system, &error));
    site->system = NULL;
}

static int set_up(void **state)
{
    struct site *site = *state = calloc(1, sizeof *site);
    assert_non_null(site);
    scratch_create(&site->scratch);
    site->allocator = (struct allocator){allocate, reallocate, release, site};
    site->clock = (struct clock){wall_us, monotonic_ns, site};
    site->host = rl_system_host();
    site->host.allocator = &site->allocator;
    site->host.clock = &site->clock;
    alarm_init();
    alarms.epoch = wall_us(site);
    open_site(site);
    return 0;
}

static int tear_down(void **state)
{
    struct site *site = *state;
    close_site(site);
    scratch_remove(&site->scratch);
    free(site);
    return 0;
}

#define SITE_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

static void ask(struct site *site, long actor, const char *words)
{
    relive_error error;
    char name[32];
    snprintf(name, sizeof name, "alarm/%ld", actor);
    relive_raw command = relive_bytes("words", words, strlen(words));
    const relive_send_options options = {RELIVE_SEND_OPTIONS_INIT, .timeout_ms = PATIENCE_MS};
    assert_ok(
        relive_ask(site->system, relive_to_name(name), &command.base, &options, NULL, &error));
}

static void await_fired(const struct site *site, long count)
{
    struct latch never = {0};
    int64_t deadline = rl_deadline_in(&site->host, PATIENCE_MS);
    while (alarms.fired < count) {
        assert_true(rl_monotonic_ns(&site->host) < deadline);
        rl_wait(&site->host, &never, rl_deadline_in(&site->host, 1));
    }
}

static void timers_survive_reopening_and_compaction(void **state)
{
    struct site *site = *state;
    relive_error error;
    ask(site, 1, "in 2 7200000 at 1 3600000 in 0 1800000 in gone 600000 > rising ring");
    ask(site, 1, "cancel gone in far 90000000");
    close_site(site);
    relive_journal *journal;
    assert_ok(relive_journal_open(site->scratch.store, RELIVE_WRITE, NULL, &journal, &error));
    assert_ok(relive_journal_compact(journal, NULL, &error));
    assert_ok(relive_journal_close(journal, &error));

    site->wall_shift_us = 3 * HOUR_MS * 1000;
    open_site(site);
    await_fired(site, 3);
    close_site(site);
    open_site(site);
    assert_int_equal(alarm_rings(site->system, "alarm/1"), 3);
    assert_int_equal(alarm_pending(site->system), 1);
    assert_int_equal(alarms.fired, 3);
}

static void none_fires_after_its_cancellation_was_answered(void **state)
{
    struct site *site = *state;
    for (long round = 0; round < 40; round++) {
        ask(site, 1, "every 1 in tick 0 > ring");
        await_fired(site, alarms.fired + 1 + round % 3);
        ask(site, 1, "cancel tick");
        long fired = alarms.fired;
        ask(site, 1, "in fence 2");
        await_fired(site, fired + 1);
        ask(site, 1, "");
        assert_int_equal(alarms.fired, fired + 1);
        assert_int_equal(alarm_rings(site->system, "alarm/1"), fired - round);
    }
}

/* Opens it, lets one timer fire, and closes it. */
static void run_briefly(struct site *site)
{
    open_site(site);
    long fired = alarms.fired;
    ask(site, 0, "in probe 0");
    await_fired(site, fired + 1);
    close_site(site);
}

static void many_pending_timers_cost_no_work_to_open_and_little_memory_to_fire(void **state)
{
    struct site *site = *state;
    const char *wanted = getenv("RELIVE_TEST_TIMERS");
    long actors = (wanted ? strtol(wanted, NULL, 10) : 30000) / TIMERS_AN_ACTOR;
    close_site(site);
    run_briefly(site);
    long bare_allocations = site->allocations, bare_bytes = site->most_bytes;

    open_site(site);
    char words[64];
    /* With an event, or a pass of reclaiming would be due, whose memory is not the timers'. */
    snprintf(words, sizeof words, "ring many %d 3600000 1000", TIMERS_AN_ACTOR);
    for (long actor = 1; actor <= actors; actor++)
        ask(site, actor, words);
    close_site(site);

    run_briefly(site);
    print_message("open: %ld allocations, %ld bytes; with no timers %ld, %ld\n",
                  (long)site->allocations, (long)site->most_bytes, bare_allocations, bare_bytes);
    assert_in_range(site->allocations, 0, bare_allocations + 500);
    assert_in_range(site->most_bytes, 0, bare_bytes + (1 << 20));

    site->wall_shift_us = 24 * HOUR_MS * 1000;
    alarms.fired = 0;
    open_site(site);
    await_fired(site, actors * TIMERS_AN_ACTOR);
    close_site(site);
    print_message("firing: %ld bytes at most\n", (long)site->most_bytes);
    /* A step of reclaiming takes 5 MB, and may run beside them. */
    assert_in_range(site->most_bytes, 0, bare_bytes + (5 << 20) + (wanted ? 96 << 20 : 12 << 20));
    assert_int_equal(alarms.fired, actors * TIMERS_AN_ACTOR);
    open_site(site);
    assert_int_equal(alarm_pending(site->system), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SITE_TEST(timers_survive_reopening_and_compaction),
        SITE_TEST(none_fires_after_its_cancellation_was_answered),
        SITE_TEST(many_pending_timers_cost_no_work_to_open_and_little_memory_to_fire),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
