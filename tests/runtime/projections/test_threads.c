/* Projections on real threads and real files. */
#include "tests/support/support.h"

#include <pthread.h>
#include <relive/relive.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>

enum {
    WRITERS = 8,
    EVENTS_EACH = 10000,
    TURNS_AT_ONCE = 50,
    PATIENCE_MS = 180000,
};

/* Only the projection's thread writes it. */
struct follower {
    uint64_t seqs[WRITERS];
    uint64_t position;
    long events;
    long faults; /* gaps, repeats and disorder */
    long clears;
    sem_t *entered, *gate; /* if set, the first batch signals the one and waits for the other */
};

struct writer {
    pthread_t thread;
    relive_journal *journal;
    long events;
    int index;
    relive_status status;
};

static relive_status follow(void *context, const relive_event_batch *batch, relive_error *error)
{
    (void)error;
    struct follower *follower = context;
    if (follower->gate && !follower->events) {
        sem_post(follower->entered);
        sem_wait(follower->gate);
    }
    for (size_t i = 0; i < batch->count; i++) {
        const relive_event *event = batch->events[i];
        uint64_t *seq = &follower->seqs[event->actor[strlen("writer/")] - '0'];
        follower->faults += event->seq != ++*seq || event->position <= follower->position;
        follower->position = event->position;
        follower->events++;
    }
    return RELIVE_OK;
}

static relive_status clear(void *context, uint64_t position, relive_error *error)
{
    (void)position, (void)error;
    struct follower *follower = context;
    *follower = (struct follower){.faults = follower->faults, .clears = follower->clears + 1};
    return RELIVE_OK;
}

static void *write_events(void *context)
{
    struct writer *writer = context;
    char actor[24];
    snprintf(actor, sizeof actor, "writer/%d", writer->index);
    const relive_raw payload = relive_json("n", "1");
    const relive_new_event event = {RELIVE_NEW_EVENT_INIT, .payload = &payload.base};
    relive_append turns[TURNS_AT_ONCE];
    for (long done = 0; done < writer->events && writer->status == RELIVE_OK;
         done += TURNS_AT_ONCE) {
        for (size_t i = 0; i < TURNS_AT_ONCE; i++)
            turns[i] =
                (relive_append){RELIVE_APPEND_INIT, .actor = actor, .expected_seq = RELIVE_ANY_SEQ,
                                .events = &event, .event_count = 1};
        writer->status = relive_journal_append(writer->journal, turns, TURNS_AT_ONCE, NULL);
    }
    return NULL;
}

struct world {
    struct scratch scratch;
    relive_system *system;
    struct writer writers[WRITERS];
    struct follower followers[2];
};

static void open_world(struct world *world)
{
    relive_error error;
    const relive_projection first = {RELIVE_PROJECTION_INIT, .name = "first",
                                     .context = &world->followers[0], .handle = follow,
                                     .clear = clear};
    const relive_projection second = {
        RELIVE_PROJECTION_INIT, .name = "second", .context = &world->followers[1],
        .handle = follow,       .clear = clear,   .save_ms = 1};
    const relive_projection *const list[] = {&first, &second, NULL};
    const relive_journal_options small = {RELIVE_JOURNAL_OPTIONS_INIT, .ring_bytes = 1 << 20};
    const relive_options options = {RELIVE_OPTIONS_INIT, .store = world->scratch.store,
                                    .journal = &small, .projections = list};
    assert_ok(relive_open(&options, &world->system, &error));
}

static void start_writers(struct world *world, long events)
{
    for (int i = 0; i < WRITERS; i++) {
        struct writer *writer = &world->writers[i];
        *writer = (struct writer){
            .journal = relive_system_journal(world->system), .events = events, .index = i};
        assert_int_equal(pthread_create(&writer->thread, NULL, write_events, writer), 0);
    }
}

static void join_writers(struct world *world)
{
    for (int i = 0; i < WRITERS; i++) {
        pthread_join(world->writers[i].thread, NULL);
        assert_int_equal(world->writers[i].status, RELIVE_OK);
    }
}

static void expect_all(struct world *world, int which, long events_each)
{
    relive_error error;
    assert_ok(relive_await_projection(world->system, which ? "second" : "first", RELIVE_NEWEST,
                                      PATIENCE_MS, &error));
    assert_int_equal(world->followers[which].events, WRITERS * events_each);
    assert_int_equal(world->followers[which].faults, 0);
}

static int set_up(void **state)
{
    struct world *world = calloc(1, sizeof *world);
    assert_non_null(world);
    scratch_create(&world->scratch);
    *state = world;
    return 0;
}

static int tear_down(void **state)
{
    struct world *world = *state;
    relive_close(world->system, NULL);
    scratch_remove(&world->scratch);
    free(world);
    return 0;
}

static void a_feed_skips_no_event_of_eight_writers(void **state)
{
    struct world *world = *state;
    open_world(world);
    start_writers(world, EVENTS_EACH);
    join_writers(world);
    expect_all(world, 0, EVENTS_EACH);
    expect_all(world, 1, EVENTS_EACH);
}

static void a_blocked_callback_delays_neither_writers_nor_other_projections(void **state)
{
    struct world *world = *state;
    static sem_t entered, gate;
    sem_init(&entered, 0, 0);
    sem_init(&gate, 0, 0);
    world->followers[0] = (struct follower){.entered = &entered, .gate = &gate};
    open_world(world);
    start_writers(world, TURNS_AT_ONCE);
    join_writers(world);
    sem_wait(&entered);
    start_writers(world, 1000 - TURNS_AT_ONCE);
    join_writers(world);
    expect_all(world, 1, 1000);
    sem_post(&gate);
    expect_all(world, 0, 1000);
}

static void *reset_often(void *context)
{
    for (int i = 0; i < 10; i++)
        if (relive_reset_projection(context, i % 2 ? "first" : "second", 0, NULL) != RELIVE_OK)
            return context;
    return NULL;
}

static void resets_from_two_threads_leave_whole_read_models(void **state)
{
    struct world *world = *state;
    open_world(world);
    start_writers(world, 1000);
    pthread_t other;
    void *failed;
    assert_int_equal(
        pthread_create(&other, NULL, reset_often, relive_system_journal(world->system)), 0);
    assert_null(reset_often(relive_system_journal(world->system)));
    pthread_join(other, &failed);
    assert_null(failed);
    join_writers(world);
    for (int i = 0; i < 2; i++) {
        expect_all(world, i, 1000);
        assert_true(world->followers[i].clears > 0);
    }
}

static void offsets_outlive_compaction_and_can_be_reset_without_a_system(void **state)
{
    struct world *world = *state;
    relive_error error;
    open_world(world);
    start_writers(world, 200);
    assert_ok(relive_journal_compact(relive_system_journal(world->system), NULL, &error));
    join_writers(world);
    expect_all(world, 0, 200);
    assert_ok(relive_close(world->system, &error));
    world->system = NULL;

    relive_journal *journal;
    assert_ok(relive_journal_open(world->scratch.store, RELIVE_READ, NULL, &journal, &error));
    assert_status(relive_reset_projection(journal, "second", 0, &error), RELIVE_MISUSE, &error);
    assert_ok(relive_journal_close(journal, &error));
    assert_ok(relive_journal_open(world->scratch.store, RELIVE_WRITE, NULL, &journal, &error));
    assert_ok(relive_reset_projection(journal, "second", 0, &error));
    assert_ok(relive_journal_compact(journal, NULL, &error));
    assert_ok(relive_journal_rebuild(journal, &error));
    assert_ok(relive_journal_close(journal, &error));

    open_world(world);
    for (int i = 0; i < 2; i++) {
        expect_all(world, i, 200);
        assert_int_equal(world->followers[i].clears, i);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_feed_skips_no_event_of_eight_writers, set_up, tear_down),
        cmocka_unit_test_setup_teardown(
            a_blocked_callback_delays_neither_writers_nor_other_projections, set_up, tear_down),
        cmocka_unit_test_setup_teardown(resets_from_two_threads_leave_whole_read_models, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(
            offsets_outlive_compaction_and_can_be_reset_without_a_system, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
