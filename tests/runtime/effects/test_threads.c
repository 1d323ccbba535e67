/* Effects on real threads and a real disk. */
#include "tests/runtime/effects/till.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum {
    EFFECTS = 600,
    THREADS = 3,
    PATIENCE_MS = 120000,
};

/* Every thread tries to end every attempt. */
struct race {
    relive_system *system;
    pthread_barrier_t barrier;
    char keys[EFFECTS][RELIVE_EFFECT_KEY_BYTES];
    size_t first, end;
    atomic_int accepted, refused;
};

static void *compete(void *context)
{
    struct race *race = context;
    for (;;) {
        pthread_barrier_wait(&race->barrier);
        if (race->first == race->end)
            return NULL;
        for (size_t i = race->end; i-- > race->first;) {
            relive_status status = relive_effect_complete(race->system, race->keys[i], NULL, NULL);
            race->accepted += status == RELIVE_OK;
            race->refused += status == RELIVE_NOT_FOUND;
        }
        pthread_barrier_wait(&race->barrier);
    }
}

static void request_all(relive_inbox *inbox)
{
    relive_error error;
    relive_raw command = relive_bytes("charge", "a", 1);
    for (int i = 0; i < EFFECTS; i++)
        assert_ok(relive_send(inbox, relive_to_name("till/1"), &command.base, NULL, 0, &error));
}

static void expect_one_result_each(relive_system *system)
{
    relive_error error;
    relive_cursor *feed;
    const relive_event *event;
    relive_journal *journal = relive_system_journal(system);
    assert_ok(relive_journal_feed(journal, NULL, &feed, &error));
    for (int seen = 0; seen < EFFECTS;) {
        if (relive_cursor_next(feed, &event, &error) == RELIVE_OK)
            seen++;
        else
            assert_ok(relive_cursor_wait(feed, PATIENCE_MS, &error));
    }
    assert_ok(relive_await_mail(system, PATIENCE_MS, &error));
    assert_status(relive_cursor_next(feed, &event, &error), RELIVE_END, &error);
    relive_cursor_close(feed);
    assert_int_equal(till_list(journal)->count, 0);
}

static void of_threads_that_complete_the_same_attempts_one_wins_each(void **state)
{
    (void)state;
    static struct race race;
    struct scratch scratch;
    scratch_create(&scratch);
    relive_error error;
    relive_inbox *inbox;
    const relive_options options = {RELIVE_OPTIONS_INIT, .store = scratch.store,
                                    .kinds = till_kinds};
    assert_ok(relive_open(&options, &race.system, &error));
    assert_ok(relive_inbox_open(race.system, &inbox, &error));
    assert_ok(relive_inbox_carry_effects(inbox, &error));
    pthread_t threads[THREADS];
    pthread_barrier_init(&race.barrier, NULL, THREADS + 1);
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, compete, &race), 0);

    request_all(inbox);
    while (race.end < EFFECTS) {
        relive_answer *answer = relive_inbox_take(inbox, PATIENCE_MS);
        assert_non_null(answer);
        const relive_effect *effect = relive_answer_effect(answer);
        if (effect)
            memcpy(race.keys[race.end++], effect->key, sizeof effect->key);
        relive_answer_free(answer);
        if (race.end - race.first == 20) {
            pthread_barrier_wait(&race.barrier);
            pthread_barrier_wait(&race.barrier);
            race.first = race.end;
        }
    }
    pthread_barrier_wait(&race.barrier);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    pthread_barrier_destroy(&race.barrier);

    assert_int_equal(race.accepted, EFFECTS);
    assert_int_equal(race.refused, EFFECTS * (THREADS - 1));
    expect_one_result_each(race.system);
    relive_inbox_close(inbox);
    assert_ok(relive_close(race.system, &error));
    scratch_remove(&scratch);
}

static void retry_then_complete(void *host, relive_system *system, const relive_effect *effect)
{
    relive_status status = effect->attempt == 1
                               ? relive_effect_retry(system, effect->key, 1, NULL, NULL)
                               : relive_effect_complete(system, effect->key, NULL, NULL);
    *(atomic_int *)host += status != RELIVE_OK;
}

static void closing_in_full_flow_loses_and_repeats_no_result(void **state)
{
    (void)state;
    struct scratch scratch;
    scratch_create(&scratch);
    atomic_int refusals = 0;
    relive_error error;
    relive_system *system;
    relive_inbox *inbox;
    const relive_options options = {RELIVE_OPTIONS_INIT, .store = scratch.store,
                                    .kinds = till_kinds, .perform = retry_then_complete,
                                    .host = &refusals};
    assert_ok(relive_open(&options, &system, &error));
    assert_ok(relive_inbox_open(system, &inbox, &error));
    request_all(inbox);
    for (int i = 0; i < EFFECTS; i++)
        relive_answer_free(relive_inbox_take(inbox, PATIENCE_MS));
    relive_inbox_close(inbox);
    for (int i = 0; i < 4; i++) {
        assert_ok(relive_close(system, &error));
        assert_ok(relive_open(&options, &system, &error));
    }
    expect_one_result_each(system);
    assert_ok(relive_close(system, &error));
    assert_int_equal(refusals, 0);
    scratch_remove(&scratch);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(of_threads_that_complete_the_same_attempts_one_wins_each),
        cmocka_unit_test(closing_in_full_flow_loses_and_repeats_no_result),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
