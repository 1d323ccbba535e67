/* Many threads on one journal. Only the test's own thread asserts; the others leave a status. */
#include "tests/journal/fixture.h"

#include <pthread.h>
#include <stdio.h>

enum {
    THREADS = 8,
    EVENTS_EACH = 10000,
    TURNS_PER_CALL = 50,
    TRIES_EACH = 200,
};

struct worker {
    pthread_t thread;
    struct fixture *fixture;
    char actor[16];
    relive_status status;
    relive_error error;
    uint64_t stored;
    uint64_t unknown;
};

static void start(struct worker workers[THREADS], struct fixture *fixture, void *(*run)(void *))
{
    for (int i = 0; i < THREADS; i++) {
        workers[i] = (struct worker){.fixture = fixture};
        snprintf(workers[i].actor, sizeof workers[i].actor, "%d", i);
        assert_int_equal(pthread_create(&workers[i].thread, NULL, run, &workers[i]), 0);
    }
}

static void join(struct worker workers[THREADS])
{
    for (int i = 0; i < THREADS; i++)
        pthread_join(workers[i].thread, NULL);
    for (int i = 0; i < THREADS; i++)
        assert_status(workers[i].status, RELIVE_OK, &workers[i].error);
}

static void *write_own_actor(void *context)
{
    struct worker *worker = context;
    relive_raw note = relive_bytes("note", "x", 1);
    relive_new_event event = {RELIVE_NEW_EVENT_INIT, .payload = &note.base};
    relive_append appends[TURNS_PER_CALL];
    for (uint64_t seq = 0; worker->status == RELIVE_OK && seq < EVENTS_EACH;) {
        for (size_t i = 0; i < TURNS_PER_CALL; i++)
            appends[i] =
                (relive_append){RELIVE_APPEND_INIT, worker->actor, seq++, &event, .event_count = 1};
        worker->status = relive_journal_append(worker->fixture->journal, appends, TURNS_PER_CALL,
                                               &worker->error);
    }
    return NULL;
}

/* Returns how many events came in order before the first that did not. */
static int follow(struct fixture *fixture, relive_cursor *cursor)
{
    uint64_t seqs[THREADS] = {0}, position = 0;
    int seen = 0;
    while (seen < THREADS * EVENTS_EACH) {
        const relive_event *event;
        relive_status status = relive_cursor_next(cursor, &event, NULL);
        if (status == RELIVE_END && relive_cursor_wait(cursor, 300000, NULL) == RELIVE_OK)
            continue;
        if (status != RELIVE_OK || event->position <= position ||
            event->seq != ++seqs[event->actor[0] - '0'])
            break;
        position = event->position;
        if (++seen == EVENTS_EACH && fixture->store.backend->compacts &&
            relive_journal_compact(fixture->journal, NULL, NULL) != RELIVE_OK)
            break;
    }
    return seen;
}

static void a_feed_that_follows_eight_writers_skips_nothing(void **state)
{
    struct fixture *fixture = *state;
    struct worker workers[THREADS];
    relive_error error;
    relive_cursor *cursor;
    assert_ok(relive_journal_feed(fixture->journal, NULL, &cursor, &error));
    start(workers, fixture, write_own_actor);
    int seen = follow(fixture, cursor);
    join(workers);
    assert_int_equal(seen, THREADS * EVENTS_EACH);
    assert_string_equal(drain(fixture, cursor, &error), "");
    relive_cursor_close(cursor);
}

/* Each event holds the number that its writer expected it to get. In memory, commits fail too. */
static void *compete_for_one_actor(void *context)
{
    struct worker *worker = context;
    struct fixture *fixture = worker->fixture;
    uint64_t next = 1;
    relive_raw note = relive_bytes("note", &next, sizeof next);
    relive_new_event event = {RELIVE_NEW_EVENT_INIT, .payload = &note.base};
    for (unsigned tries = 0; worker->status == RELIVE_OK && tries < TRIES_EACH;) {
        relive_append append = {RELIVE_APPEND_INIT, "a", next - 1, &event, .event_count = 1};
        relive_status status = relive_journal_append(fixture->journal, &append, 1, &worker->error);
        worker->stored += status == RELIVE_OK;
        worker->unknown += status == RELIVE_UNKNOWN;
        if (status == RELIVE_NOT_STORED && fixture->store.memory) {
            sched_yield();
            continue;
        }
        if (status == RELIVE_OK || status == RELIVE_CONFLICT)
            next = append.seq + 1;
        else if (status != RELIVE_UNKNOWN || !fixture->store.memory)
            worker->status = status;
        if (++tries % 50 == 0 && fixture->store.memory)
            rl_memory_store_fail_commit(fixture->store.memory, tries / 50 % 3, 0);
    }
    return NULL;
}

static void writers_that_compete_for_an_actor_each_get_the_number_they_expected(void **state)
{
    struct fixture *fixture = *state;
    struct worker workers[THREADS];
    start(workers, fixture, compete_for_one_actor);
    join(workers);
    uint64_t stored = 0, unknown = 0;
    for (int i = 0; i < THREADS; i++) {
        stored += workers[i].stored;
        unknown += workers[i].unknown;
    }
    fixture->journal = test_store_reopen(&fixture->store, fixture->journal);
    uint64_t highest = head_of(fixture, "a").seq;
    assert_true(stored > 0);
    assert_in_range(highest, stored, stored + unknown);

    relive_error error;
    relive_cursor *cursor;
    const relive_event *event;
    assert_ok(relive_journal_read(fixture->journal, "a", NULL, &cursor, &error));
    for (uint64_t seq = 1; seq <= highest; seq++) {
        assert_ok(relive_cursor_next(cursor, &event, &error));
        assert_memory_equal(relive_message_data(event->message, NULL), &seq, sizeof seq);
    }
    relive_cursor_close(cursor);
    assert_string_equal(find_problems(fixture), "");
}

int main(void)
{
    const struct CMUnitTest following[] = {
        cmocka_unit_test(a_feed_that_follows_eight_writers_skips_nothing),
    };
    const struct CMUnitTest competing[] = {
        cmocka_unit_test(writers_that_compete_for_an_actor_each_get_the_number_they_expected),
    };
    return run_on_backends(following, COUNT_OF(following), true) +
           run_on_backends(competing, COUNT_OF(competing), false);
}
