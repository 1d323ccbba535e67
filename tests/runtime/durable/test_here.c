/* Asks that run on the caller's thread. This program defines fdatasync, to see who commits. */
#include "base/host.h"
#include "tests/support/support.h"

#include <errno.h>
#include <relive/relive.h>
#include <sched.h>
#include <signal.h>
#include <string.h>

enum {
    PATIENCE_MS = 120000,
    CALLERS = 4,
    EVENTS_A_ROUND = 1500,
};

static _Thread_local struct {
    long turns;
    long syncs;
    long wakes;
    bool fails_next_sync;
    relive_status nested; /* what an ask from inside a turn gave */
} here;

static struct site {
    struct host host;
    struct scratch scratch;
    relive_system *system;
    int workers;
    atomic_int running;
    atomic_int awake; /* of the kind that sleeps */
    atomic_bool has_overrun;
    atomic_long acknowledged;
    atomic_long surprises;
    struct latch reported;
} site;

int counted_fdatasync(int descriptor) __asm__("fdatasync");

int counted_fdatasync(int descriptor)
{
    (void)descriptor;
    here.syncs++;
    if (!here.fails_next_sync)
        return 0;
    here.fails_next_sync = false;
    raise(SIGXFSZ);
    errno = EFBIG;
    return -1;
}

static relive_status ask(const char *name, const char *type, bool run_here, uint64_t *seq)
{
    const relive_send_options options = {RELIVE_SEND_OPTIONS_INIT, .timeout_ms = PATIENCE_MS,
                                         .run_here = run_here};
    const relive_raw command = relive_bytes(type, "", 0);
    relive_answer *answer;
    relive_status status =
        relive_ask(site.system, relive_to_name(name), &command.base, &options, &answer, NULL);
    if (answer && seq)
        *seq = answer->seq;
    relive_answer_free(answer);
    return status;
}

static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    (void)state;
    here.turns++;
    if (atomic_fetch_add(&site.running, 1) >= site.workers)
        atomic_store(&site.has_overrun, true);
    sched_yield();
    atomic_fetch_sub(&site.running, 1);
    if (relive_message_is(command, "nest"))
        here.nested = ask("usual/2", "add", true, NULL);
    /* Only the test's own thread has synced and taken turns. */
    if (relive_message_is(command, "stick") && here.syncs)
        rl_wait(&site.host, &site.reported, rl_deadline_in(&site.host, PATIENCE_MS));
    if (relive_message_is(command, "read"))
        return RELIVE_OK;
    const relive_raw event = relive_bytes("added", "", 0);
    return relive_persist(turn, &event.base);
}

static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    (void)edit;
    (void)event;
    ++*(long *)state;
    return RELIVE_OK;
}

static relive_status note_wake(relive_edit *edit, void *state)
{
    (void)edit;
    (void)state;
    here.wakes++;
    site.awake++;
    return RELIVE_OK;
}

static void note_sleep(void *state)
{
    (void)state;
    site.awake--;
}

static void hear(void *context, const relive_log_entry *entry)
{
    (void)context;
    if (strstr(entry->text, "usual/1 is stuck"))
        rl_latch_open(&site.reported);
}

static void open_site(int workers)
{
    static const char *const events[] = {"added", NULL};
    static const relive_kind usual = {RELIVE_KIND_INIT,     .name = "usual",  .state_size = 8,
                                      .raw_events = events, .decide = decide, .apply = apply},
                             apart = {RELIVE_KIND_INIT,     .name = "apart",  .state_size = 8,
                                      .raw_events = events, .decide = decide, .apply = apply,
                                      .dispatcher = "own"};
    static const relive_kind drowsy = {
        RELIVE_KIND_INIT,     .name = "drowsy",      .state_size = 8,
        .raw_events = events, .decide = decide,      .apply = apply,
        .init = note_wake,    .release = note_sleep, .sleep_after_ms = 1};
    static const relive_kind *const kinds[] = {&usual, &apart, &drowsy, NULL};
    static const relive_dispatcher own = {RELIVE_DISPATCHER_INIT, .name = "own"};
    static const relive_dispatcher *const dispatchers[] = {&own, NULL};
    const relive_options options = {RELIVE_OPTIONS_INIT,
                                    .store = site.scratch.store,
                                    .kinds = kinds,
                                    .dispatchers = dispatchers,
                                    .workers = (uint32_t)workers,
                                    .stuck_ms = 20,
                                    .log = hear};
    relive_error error;
    assert_ok(relive_close(site.system, &error));
    site.workers = workers;
    assert_ok(relive_open(&options, &site.system, &error));
    memset(&here, 0, sizeof here);
}

static int set_up(void **state)
{
    (void)state;
    site = (struct site){.host = rl_system_host()};
    scratch_create(&site.scratch);
    open_site(2);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    relive_status status = relive_close(site.system, NULL);
    scratch_remove(&site.scratch);
    return status != RELIVE_OK;
}

/* An ask that finds the actor or the writer still busy goes the usual way, so this asks until one
 * has run and committed here. Returns the actor's number. */
static uint64_t ask_until_here(const char *type)
{
    int64_t deadline = rl_deadline_in(&site.host, PATIENCE_MS);
    for (uint64_t seq = 0;;
         rl_wait(&site.host, &(struct latch){0}, rl_deadline_in(&site.host, 1))) {
        long turns = here.turns, syncs = here.syncs;
        assert_status(ask("usual/1", type, true, &seq), RELIVE_OK, NULL);
        if (here.turns > turns && here.syncs > syncs)
            return seq;
        assert_true(rl_monotonic_ns(&site.host) < deadline);
    }
}

static uint64_t seq_of(const char *name)
{
    uint64_t seq = 0;
    assert_status(ask(name, "read", true, &seq), RELIVE_OK, NULL);
    return seq;
}

static void the_turn_and_its_sync_run_on_the_thread_that_asks(void **state)
{
    (void)state;
    uint64_t seq = ask_until_here("nest");
    assert_int_equal(here.nested, RELIVE_MISUSE);
    open_site(1);
    assert_int_equal(seq_of("usual/1"), seq);
    assert_true(ask_until_here("add") > seq);
}

static void nothing_does_unless_it_is_asked_for_and_the_dispatcher_allows(void **state)
{
    (void)state;
    for (int i = 0; i < 200; i++) {
        assert_status(ask("usual/1", "add", false, NULL), RELIVE_OK, NULL);
        assert_status(ask("apart/1", "add", true, NULL), RELIVE_OK, NULL);
    }
    assert_int_equal(here.turns, 0);
    assert_int_equal(here.syncs, 0);
}

static relive_status watch_drowsy(relive_turn *turn, void *state, const relive_message *message)
{
    (void)state;
    return relive_message_is(message, "watch") ? relive_watch_name(turn, "drowsy/1", NULL, NULL)
                                               : RELIVE_OK;
}

/* A watched sleeper keeps its cell. No timeout could cut its replay short on this thread. */
static void a_sleeper_is_not_woken_there(void **state)
{
    (void)state;
    relive_error error;
    relive_ref watcher;
    const relive_props props = {RELIVE_PROPS_INIT, .receive = watch_drowsy};
    const relive_raw watch = relive_bytes("watch", "", 0);
    assert_ok(relive_spawn(site.system, &props, NULL, &watcher, &error));
    assert_ok(relive_ask(site.system, relive_to(watcher), &watch.base, NULL, NULL, &error));
    int64_t deadline = rl_deadline_in(&site.host, PATIENCE_MS);
    for (int i = 0; i < 20; i++) {
        assert_int_equal(seq_of("drowsy/1"), 0);
        while (site.awake && rl_monotonic_ns(&site.host) < deadline)
            rl_wait(&site.host, &(struct latch){0}, rl_deadline_in(&site.host, 1));
        assert_int_equal(site.awake, 0);
    }
    assert_int_equal(here.wakes, 0);
}

static void the_watchdog_names_a_handler_that_is_stuck_there(void **state)
{
    (void)state;
    ask_until_here("add");
    site.reported = (struct latch){0};
    ask_until_here("stick");
    assert_true(rl_latch_is_open(&site.reported));
}

static void a_commit_that_fails_there_raises_no_signal_and_the_store_reopens(void **state)
{
    (void)state;
    uint64_t seq = ask_until_here("add");
    int64_t deadline = rl_deadline_in(&site.host, PATIENCE_MS);
    relive_status status;
    here.fails_next_sync = true;
    while ((status = ask("usual/1", "add", true, NULL)) == RELIVE_OK)
        assert_true(rl_monotonic_ns(&site.host) < deadline);
    assert_int_equal(status, RELIVE_UNKNOWN);
    assert_false(here.fails_next_sync);
    while (ask("usual/1", "add", true, NULL) != RELIVE_OK)
        assert_true(rl_monotonic_ns(&site.host) < deadline);
    assert_true(ask_until_here("add") > seq);

    sigset_t blocked;
    pthread_sigmask(SIG_SETMASK, NULL, &blocked);
    assert_false(sigismember(&blocked, SIGXFSZ));
}

static const char *const crowded[] = {"usual/1", "usual/2", "usual/3"};

static void *ask_until_closed(void *argument)
{
    uint64_t *seed = argument;
    for (;;) {
        bool reads = random_below(seed, 4) == 0;
        relive_status status = ask(crowded[random_below(seed, COUNT_OF(crowded))],
                                   reads ? "read" : "add", random_below(seed, 4) != 0, NULL);
        if (status != RELIVE_OK) {
            site.surprises += status != RELIVE_CLOSED;
            return NULL;
        }
        site.acknowledged += !reads;
    }
}

static void many_callers_keep_to_the_workers_and_lose_nothing_in_a_shutdown(void **state)
{
    (void)state;
    for (int workers = 1; workers <= 3; workers++) {
        relive_error error;
        pthread_t callers[CALLERS];
        uint64_t seeds[CALLERS], stored = 0;
        long goal = site.acknowledged + EVENTS_A_ROUND;
        int64_t deadline = rl_deadline_in(&site.host, PATIENCE_MS);
        open_site(workers);
        for (size_t i = 0; i < CALLERS; i++) {
            seeds[i] = i + 1;
            assert_int_equal(pthread_create(&callers[i], NULL, ask_until_closed, &seeds[i]), 0);
        }
        while (site.acknowledged < goal && rl_monotonic_ns(&site.host) < deadline)
            rl_wait(&site.host, &(struct latch){0}, rl_deadline_in(&site.host, 1));
        assert_ok(relive_shutdown(site.system, PATIENCE_MS, &error));
        for (size_t i = 0; i < CALLERS; i++)
            pthread_join(callers[i], NULL);
        assert_true(site.acknowledged >= goal);
        assert_int_equal(site.surprises, 0);
        assert_false(site.has_overrun);

        open_site(workers);
        for (size_t i = 0; i < COUNT_OF(crowded); i++)
            stored += seq_of(crowded[i]);
        assert_int_equal(stored, site.acknowledged);
    }
}

#define SITE_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        SITE_TEST(the_turn_and_its_sync_run_on_the_thread_that_asks),
        SITE_TEST(nothing_does_unless_it_is_asked_for_and_the_dispatcher_allows),
        SITE_TEST(a_sleeper_is_not_woken_there),
        SITE_TEST(the_watchdog_names_a_handler_that_is_stuck_there),
        SITE_TEST(a_commit_that_fails_there_raises_no_signal_and_the_store_reopens),
        SITE_TEST(many_callers_keep_to_the_workers_and_lose_nothing_in_a_shutdown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
