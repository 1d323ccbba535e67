/* Projections and feeds on the nodes of a shared store. */
#include "tests/postgres/notes.h"

#include <pthread.h>
#include <stdio.h>

enum {
    VIEWS = 8, /* so that some move with every hand-over */
    HOUR_MS = 3600 * 1000
};

struct view {
    char name[16];
    relive_projection projection;
    _Atomic uint64_t position;
    atomic_uint events, repeats, clears;
};

static struct view views[VIEWS];
static const relive_projection *listed[VIEWS + 1];

static relive_status handle(void *context, const relive_event_batch *batch, relive_error *error)
{
    (void)error;
    struct view *view = context;
    for (size_t i = 0; i < batch->count; i++) {
        uint64_t position = batch->events[i]->position;
        view->repeats += atomic_exchange(&view->position, position) >= position;
        view->events++;
    }
    return RELIVE_OK;
}

static relive_status clear(void *context, uint64_t position, relive_error *error)
{
    (void)error;
    struct view *view = context;
    view->position = position;
    view->events = 0;
    view->clears++;
    return RELIVE_OK;
}

static void give_views(struct nodes *nodes, uint32_t save_ms)
{
    for (size_t i = 0; i < VIEWS; i++) {
        struct view *view = &views[i];
        *view = (struct view){.projection = {RELIVE_PROJECTION_INIT, .name = view->name,
                                             .context = view, .handle = handle, .clear = clear,
                                             .save_ms = save_ms}};
        snprintf(view->name, sizeof view->name, "view-%zu", i);
        listed[i] = &view->projection;
    }
    nodes->options.projections = listed;
}

/* One on each open node. Returns how many. */
static unsigned add_notes(const struct nodes *nodes)
{
    unsigned count = 0;
    for (size_t node = 0; node < MAX_NODES; node++) {
        if (!nodes->systems[node])
            continue;
        notes_ask(nodes->systems[node], notes_name_on(nodes, node, "note", 0).text, "add", "x");
        count++;
    }
    return count;
}

static void await(const struct nodes *nodes, size_t node, const char *name)
{
    relive_error error;
    assert_ok(relive_await_projection(nodes->systems[node], name, RELIVE_NEWEST, NODES_PATIENCE_MS,
                                      &error));
}

/* Only a hand-over saves these offsets. */
static void a_callback_sees_each_event_once_as_nodes_join_and_leave(void **state)
{
    struct nodes *nodes = *state;
    give_views(nodes, HOUR_MS);
    unsigned total = 0;
    for (size_t change = 0; change < 5; change++) {
        if (change < 3)
            nodes_open(nodes, change);
        else
            nodes_close(nodes, change - 3);
        nodes_await_shares(nodes);
        total += add_notes(nodes);
        for (size_t i = 0; i < VIEWS; i++)
            AWAIT(views[i].events >= total);
    }
    for (size_t i = 0; i < VIEWS; i++) {
        await(nodes, 2, views[i].name);
        assert_int_equal(views[i].events, total);
        assert_int_equal(views[i].repeats, 0);
    }
}

static relive_status count_caught_up(void *count, const relive_projection_info *projection)
{
    *(unsigned *)count += projection->lag == 0;
    return RELIVE_OK;
}

static unsigned count_at_end_in_metrics(relive_system *system)
{
    relive_error error;
    relive_metrics *metrics;
    assert_ok(relive_metrics_read(system, &metrics, &error));
    unsigned count = 0;
    for (size_t i = 0; metrics->projections[i]; i++)
        count_caught_up(&count, metrics->projections[i]);
    relive_metrics_free(metrics);
    return count;
}

static void any_node_awaits_and_lists_and_the_holder_resets(void **state)
{
    struct nodes *nodes = *state;
    relive_error error;
    give_views(nodes, 10);
    nodes_start(nodes, 2);
    unsigned total = add_notes(nodes), caught_up = 0;
    for (size_t i = 0; i < VIEWS; i++) {
        await(nodes, 1 - notes_holder(nodes, views[i].name), views[i].name);
        assert_int_equal(views[i].events, total);
    }
    assert_ok(
        relive_list_projections(notes_journal(nodes, 1), count_caught_up, &caught_up, &error));
    assert_int_equal(caught_up, VIEWS);
    AWAIT(count_at_end_in_metrics(nodes->systems[1]) == VIEWS);

    const char *name = views[0].name;
    size_t holder = notes_holder(nodes, name), other = 1 - holder;
    assert_status(relive_await_projection(nodes->systems[other], name, 1000000, 1, &error),
                  RELIVE_TIMEOUT, &error);
    assert_status(relive_reset_projection(notes_journal(nodes, other), name, 0, &error),
                  RELIVE_OWNED, &error);
    assert_contains(error.message, name);
    assert_ok(relive_reset_projection(notes_journal(nodes, holder), name, 0, &error));
    await(nodes, other, name);
    assert_int_equal(views[0].clears, 1);
    assert_int_equal(views[0].events, total);
    assert_int_equal(views[0].repeats, 0);
}

static void a_projection_into_an_actor_delivers_once_across_moves(void **state)
{
    struct nodes *nodes = *state;
    const relive_filter notes = {RELIVE_FILTER_INIT, .kinds = (const char *const[]){"note", NULL}};
    char copies[VIEWS][16];
    give_views(nodes, 10);
    for (size_t i = 0; i < VIEWS; i++) {
        snprintf(copies[i], sizeof copies[i], "copy/%zu", i);
        views[i].projection.handle = NULL;
        views[i].projection.into = copies[i];
        views[i].projection.filter = &notes;
    }
    unsigned total = 0;
    for (size_t change = 0; change < 4; change++) {
        if (change < 3)
            nodes_open(nodes, change);
        else
            nodes_close(nodes, 0);
        nodes_await_shares(nodes);
        for (size_t i = 0; i < 10; i++)
            total += add_notes(nodes);
    }
    for (size_t i = 0; i < VIEWS; i++) {
        await(nodes, 3 - notes_holder(nodes, views[i].name), views[i].name);
        assert_int_equal(notes_head(nodes->systems[1], copies[i]).seq, total);
    }
}

static void a_projection_into_an_actor_delivers_once_across_lost_leases(void **state)
{
    struct nodes *nodes = *state;
    relive_error error;
    nodes_start(nodes, 2);
    unsigned total = 0;
    while (total < 100)
        total += add_notes(nodes);
    const relive_projection copying = {RELIVE_PROJECTION_INIT, .name = "copying", .into = "copy/1",
                                       .batch_size = 1, .max_pending = 4};
    for (size_t node = 0; node < 2; node++)
        assert_ok(relive_start_projection(nodes->systems[node], &copying, &error));
    for (unsigned copied = 10; copied < total; copied += 30) {
        AWAIT(notes_head(nodes->systems[0], copying.into).seq >= copied);
        notes_raise_epochs(nodes);
    }
    for (size_t node = 0; node < 2; node++)
        await(nodes, node, copying.name);
    assert_int_equal(notes_head(nodes->systems[0], copying.into).seq, total);
}

static void a_projection_that_starts_now_starts_where_its_first_node_did(void **state)
{
    struct nodes *nodes = *state;
    relive_error error;
    nodes_start(nodes, 2);
    give_views(nodes, 10);
    views[0].projection.start_after = RELIVE_NEWEST;
    size_t holder = notes_holder(nodes, views[0].name);
    add_notes(nodes);
    assert_ok(relive_start_projection(nodes->systems[1 - holder], listed[0], &error));
    unsigned later = add_notes(nodes);
    assert_status(relive_await_projection(nodes->systems[1 - holder], views[0].name, RELIVE_NEWEST,
                                          1, &error),
                  RELIVE_TIMEOUT, &error);
    assert_contains(error.message, "give it to every node");
    assert_ok(relive_start_projection(nodes->systems[holder], listed[0], &error));
    await(nodes, holder, views[0].name);
    assert_int_equal(views[0].events, later);
    assert_int_equal(test_database_sql(&nodes->database,
                                       "SELECT count(*) FROM agenda WHERE list = %d", LIST_OFFSETS),
                     1);
}

struct reading {
    relive_cursor *cursor;
    atomic_bool is_at_end;
    atomic_bool has_event;
};

/* Its wait outlasts the test's patience, so only a wake ends it in time. */
static void *read_feed(void *context)
{
    struct reading *reading = context;
    const relive_event *event;
    while (relive_cursor_next(reading->cursor, &event, NULL) == RELIVE_END) {
        reading->is_at_end = true;
        (void)relive_cursor_wait(reading->cursor, HOUR_MS, NULL);
    }
    reading->has_event = true;
    return NULL;
}

static void a_feed_is_woken_by_another_nodes_commit(void **state)
{
    struct nodes *nodes = *state;
    relive_error error;
    nodes_start(nodes, 2);
    static struct reading reading;
    assert_ok(relive_journal_feed(notes_journal(nodes, 0), NULL, &reading.cursor, &error));
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, read_feed, &reading), 0);
    AWAIT(reading.is_at_end);
    notes_ask(nodes->systems[1], notes_name_on(nodes, 1, "note", 0).text, "add", "x");
    AWAIT(reading.has_event);
    pthread_join(thread, NULL);
    relive_cursor_close(reading.cursor);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        NOTES_TEST(a_callback_sees_each_event_once_as_nodes_join_and_leave),
        NOTES_TEST(any_node_awaits_and_lists_and_the_holder_resets),
        NOTES_TEST(a_projection_into_an_actor_delivers_once_across_moves),
        NOTES_TEST(a_projection_into_an_actor_delivers_once_across_lost_leases),
        NOTES_TEST(a_projection_that_starts_now_starts_where_its_first_node_did),
        NOTES_TEST(a_feed_is_woken_by_another_nodes_commit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
