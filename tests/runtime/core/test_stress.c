/* Several drivers stir a crowd of actors, on real threads and on one. By its seed, a run may also
 * have commits and allocations fail, or be shut down in full swing.
 *
 * RELIVE_STRESS_SEEDS sets how many seeds are run, and an argument such as '*threads' which tests.
 */
#include "base/manual_host.h"
#include "journal/memory.h"
#include "runtime/system.h"
#include "tests/runtime/core/crowd.h"

#include <pthread.h>
#include <sched.h>

enum {
    DEFAULT_SEEDS = 16,
    MOVES = 500,
    ENERGY_PER_MOVE = 10,
    PATIENCE_MS = 120000,
};

struct driver {
    struct run *run;
    uint32_t index;
    uint64_t seed;
    relive_inbox *inbox;
    atomic_uint moves;
    bool is_owed[MOVES]; /* an answer, by its tag */
};

struct run {
    struct crowd crowd;
    struct host host;
    struct faulty_allocator memory;
    struct memory_store *store;
    struct driver drivers[DRIVERS];
    bool is_cut_short;
};

static void take_answers(struct driver *driver)
{
    for (relive_answer *answer; (answer = relive_inbox_take(driver->inbox, 0));) {
        crowd_require(&driver->run->crowd, driver->is_owed[answer->tag],
                      "only an accepted send is answered, and once");
        driver->is_owed[answer->tag] = false;
        relive_answer_free(answer);
    }
}

static void cause_fault(struct driver *driver)
{
    struct run *run = driver->run;
    if (random_below(&driver->seed, 4))
        atomic_store(&run->memory.countdown, 1 + (long)random_below(&driver->seed, 20));
    else
        rl_memory_store_fail_commit(run->store, (enum commit_fault)random_below(&driver->seed, 3),
                                    0);
}

static void make_move(struct driver *driver)
{
    struct crowd *crowd = &driver->run->crowd;
    relive_system *system = crowd->system;
    uint64_t *seed = &driver->seed;
    uint32_t tag = atomic_load_explicit(&driver->moves, memory_order_relaxed);
    const struct numbered number = {driver->index, tag + 1};
    const relive_raw deed = relive_bytes("deed", "", 0),
                     numbered = relive_bytes("numbered", &number, sizeof number);
    const relive_send_options brief = {RELIVE_SEND_OPTIONS_INIT, .timeout_ms = 2};
    const relive_address to = crowd_pick(crowd, seed);
    uint64_t move = random_below(seed, 100);
    atomic_fetch_add_explicit(&crowd->energy, ENERGY_PER_MOVE, memory_order_relaxed);
    if (move < 45)
        driver->is_owed[tag] =
            relive_send(driver->inbox, to, &deed.base, NULL, tag, NULL) == RELIVE_OK;
    else if (move < 60)
        relive_tell(system, to, &numbered.base, NULL, NULL);
    else if (move < 78)
        relive_ask(system, to, &deed.base, &brief, NULL, NULL);
    else if (move < 84)
        crowd_spawn(crowd, NULL, seed);
    else if (move < 87)
        relive_stop(system, to, (relive_stop_mode)(RELIVE_STOP_NOW + move % 3),
                    (uint32_t)random_below(seed, 3), NULL);
    else if (move < 93)
        relive_recreate(system, crowd_woken_name(seed), NULL);
    else if (move < 96)
        relive_fulfil(system,
                      (relive_promise){atomic_load_explicit(&crowd->promises[tag % PROMISES],
                                                            memory_order_relaxed)},
                      &deed.base, NULL, NULL);
    else if (move < 97)
        relive_subscribe_dead_letters(system, to.ref, NULL);
    else if (crowd->has_faults)
        cause_fault(driver);
    take_answers(driver);
    atomic_store_explicit(&driver->moves, tag + 1, memory_order_relaxed);
}

static struct run *open_run(struct host host, uint64_t seed)
{
    relive_error error;
    struct backend *backend;
    struct run *run = calloc(1, sizeof *run);
    assert_non_null(run);
    faulty_allocator_init(&run->memory);
    run->host = host;
    run->host.allocator = &run->memory.allocator;
    run->crowd.seed = seed;
    run->crowd.has_faults = seed % 3 == 0;
    run->is_cut_short = seed % 4 == 0;
    const relive_options options = {RELIVE_OPTIONS_INIT,
                                    .kinds = crowd_kinds(&run->crowd),
                                    .dispatchers = crowd_dispatchers(&run->crowd),
                                    .host = &run->crowd,
                                    .guardian = crowd_guardian(),
                                    .workers = 2 + seed % 3,
                                    .max_recoveries = 2,
                                    .throughput = seed % 5};
    assert_non_null(run->store = rl_memory_store_create(&run->host));
    assert_ok(rl_memory_open(run->store, RELIVE_CREATE, &backend, &error));
    assert_ok(rl_system_open_on(&run->host, backend, &options, &run->crowd.system, &error));
    for (uint32_t i = 0; i < DRIVERS; i++) {
        run->drivers[i] = (struct driver){.run = run, .index = i, .seed = seed * DRIVERS + i};
        assert_ok(relive_inbox_open(run->crowd.system, &run->drivers[i].inbox, &error));
    }
    return run;
}

/* An actor's ask ends with its answer, its timeout or the actor. */
static void await_actors_asks(struct run *run)
{
    const relive_raw deed = relive_bytes("deed", "", 0);
    int64_t deadline = rl_deadline_in(&run->host, PATIENCE_MS);
    struct latch never = {0};
    for (size_t i = 0; i < atomic_load(&run->crowd.life_count); i++) {
        struct life *life = &run->crowd.lives[i];
        while (atomic_load(&life->open_asks) && rl_monotonic_ns(&run->host) < deadline) {
            relive_status status =
                relive_tell(run->crowd.system, relive_to((relive_ref){atomic_load(&life->ref)}),
                            &deed.base, NULL, NULL);
            if (status != RELIVE_OK && status != RELIVE_OVERLOADED)
                break;
            rl_wait(&run->host, &never, rl_deadline_in(&run->host, 1));
        }
    }
    crowd_require(&run->crowd, rl_monotonic_ns(&run->host) < deadline,
                  "an actor's ask is answered");
}

static void shut_down(struct run *run)
{
    if (!run->is_cut_short) {
        atomic_store(&run->memory.countdown, 0);
        await_actors_asks(run);
    }
    relive_status status =
        relive_shutdown(run->crowd.system, run->is_cut_short ? 0 : PATIENCE_MS, NULL);
    crowd_require(&run->crowd,
                  status == RELIVE_OK || (run->is_cut_short && status == RELIVE_TIMEOUT),
                  "the system drains");
}

static void close_run(struct run *run)
{
    relive_error error;
    struct crowd *crowd = &run->crowd;
    relive_counts counts = {RELIVE_COUNTS_INIT};
    atomic_store(&run->memory.countdown, 0);
    for (struct driver *driver = run->drivers; driver < run->drivers + DRIVERS; driver++) {
        take_answers(driver);
        for (size_t tag = 0; tag < MOVES; tag++)
            crowd_require(crowd, !driver->is_owed[tag], "every send is answered by the shutdown");
        relive_inbox_close(driver->inbox);
    }
    for (size_t i = 0; i < atomic_load(&crowd->life_count); i++)
        crowd_require(crowd, crowd->lives[i].instances == 0, "each actor that started has stopped");
    assert_ok(relive_count(crowd->system, &counts, &error));
    crowd_require(crowd, counts.sent == counts.handled + counts.refused + counts.dead_letters,
                  "sent = handled + refused + dead letters");
    crowd_require(crowd, counts.actors == 0, "no actor is left");
    crowd_require(crowd, run->is_cut_short || (counts.restarts && counts.dead_letters),
                  "the run has had restarts and dead letters");
    relive_close(crowd->system, NULL);
    rl_memory_store_free(run->store);
    crowd_require(crowd, atomic_load(&run->memory.live) == 0, "nothing leaks");

    const char *broken = atomic_load(&crowd->broken_rule);
    unsigned long long seed = crowd->seed;
    free(run);
    if (broken)
        fail_msg("seed %llu broke the rule that %s", seed, broken);
}

static uint64_t seed_count(void)
{
    const char *given = getenv("RELIVE_STRESS_SEEDS");
    return given ? strtoull(given, NULL, 10) : DEFAULT_SEEDS;
}

static void the_rules_hold_on_one_thread(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= seed_count(); seed++) {
        struct manual_host manual;
        uint64_t chance = seed;
        rl_manual_host_init(&manual, seed);
        struct run *run = open_run(manual.host, seed);
        for (unsigned move = 0; move < MOVES * DRIVERS; move++) {
            make_move(&run->drivers[move % DRIVERS]);
            for (uint64_t steps = random_below(&chance, 4); steps; steps--)
                rl_manual_host_step(&manual);
        }
        shut_down(run);
        close_run(run);
    }
}

static void *drive(void *driver)
{
    for (unsigned move = 0; move < MOVES; move++)
        make_move(driver);
    return NULL;
}

static void the_rules_hold_on_real_threads(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= seed_count(); seed++) {
        struct run *run = open_run(rl_system_host(), seed);
        pthread_t threads[DRIVERS];
        for (size_t i = 0; i < DRIVERS; i++)
            assert_int_equal(pthread_create(&threads[i], NULL, drive, &run->drivers[i]), 0);
        while (run->is_cut_short && atomic_load(&run->drivers[0].moves) < MOVES / 2)
            sched_yield();
        if (run->is_cut_short)
            shut_down(run);
        for (size_t i = 0; i < DRIVERS; i++)
            assert_int_equal(pthread_join(threads[i], NULL), 0);
        shut_down(run);
        close_run(run);
    }
}

int main(int count, char **arguments)
{
    if (count > 1)
        cmocka_set_test_filter(arguments[1]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_rules_hold_on_one_thread),
        cmocka_unit_test(the_rules_hold_on_real_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
