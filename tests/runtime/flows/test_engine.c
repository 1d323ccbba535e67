/* What the command cannot show of flows: the fake clock, failed commits, no memory, users' types.
 */
#include "runtime/flows/flow.h"
#include "tests/runtime/rig.h"

#include <stdio.h>

enum {
    TEXT_BYTES = 16384
};

/* Its state is the sum, and it emits the sum before each value of 100 or more. */
static relive_status total_trigger(const relive_flow_object *params, const double *state,
                                   const relive_flow_object *event, relive_flow_output *output)
{
    double value = 0;
    char json[64];
    relive_flow_number(event, relive_flow_text(params, "field"), &value);
    snprintf(json, sizeof json, value < 0 ? "[%g]" : "{\"before\": %g}", state[0]);
    return value >= 100 || value < 0 ? relive_flow_emit(output, json) : RELIVE_OK;
}

static void total_update(const relive_flow_object *params, double *state,
                         const relive_flow_object *event)
{
    double value = 0;
    relive_flow_number(event, relive_flow_text(params, "field"), &value);
    state[0] += value;
}

static void total_batch(const relive_flow_object *params, double *state,
                        const relive_flow_object *const *events, size_t count)
{
    for (size_t i = 0; i < count; i++)
        total_update(params, state, events[i]);
}

static const char *const total_fields[] = {"total", NULL};
static const relive_flow_type total = {RELIVE_FLOW_TYPE_INIT,  .name = "total",
                                       .fields = total_fields, .trigger = total_trigger,
                                       .update = total_update, .batch = total_batch};
static const relive_flow_type *const types[] = {&total, NULL};

struct bench {
    struct rig rig;
    bool (*wait)(const struct executor *executor, struct latch *latch, int64_t deadline);
    uint64_t failing_commit; /* from 1; 0 for none */
    enum commit_fault fault;
    struct flow_spec *spec;
    struct flow *flow;
    relive_error error;
    char file[TEXT_BYTES];
};

static bool wait_and_break(const struct executor *executor, struct latch *latch, int64_t deadline)
{
    struct bench *bench = CONTAINER_OF(executor, struct bench, rig.manual.executor);
    if (bench->failing_commit &&
        rl_memory_store_commits(bench->rig.store) + 1 >= bench->failing_commit) {
        bench->failing_commit = 0;
        rl_memory_store_fail_commit(bench->rig.store, bench->fault, 0);
    }
    return bench->wait(executor, latch, deadline);
}

static relive_status open_file(void *context, const char *file, bool is_known,
                               struct flow_extent *extent, relive_error *error)
{
    (void)file, (void)error;
    char *text = context;
    if (is_known)
        text[extent->length] = 0;
    extent->length = strlen(text);
    return RELIVE_OK;
}

static relive_status write_file(void *context, const char *file, struct slice lines,
                                struct flow_extent *extent, relive_error *error)
{
    assert_true(strlen(context) + lines.size < TEXT_BYTES);
    strncat(context, (const char *)lines.data, lines.size);
    return open_file(context, file, false, extent, error);
}

/* The actor "a", with these members, links to a log. Quotes are written as apostrophes. */
static void set_up(struct bench *bench, const char *actor)
{
    memset(bench, 0, sizeof *bench);
    rig_init(&bench->rig, 7);
    assert_non_null(bench->rig.store = rl_memory_store_create(&bench->rig.manual.host));
    bench->wait = bench->rig.manual.executor.wait;
    bench->rig.manual.executor.wait = wait_and_break;
    char text[1024];
    snprintf(text, sizeof text,
             "{'name':'f','actors':[{'name':'a',%s},{'name':'out','type':'log','params':{'file':"
             "'out'}}],'links':[{'from':'a','to':'out'}]}",
             actor);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    struct flow_report report = rl_flow_report(rl_system_allocator());
    assert_int_equal(
        rl_flow_parse(rl_slice_of(text), types, rl_system_allocator(), &bench->spec, &report),
        RELIVE_OK);
    rl_flow_report_free(&report);
}

static relive_status open_flow(struct bench *bench)
{
    struct flow_options options = {.spec = bench->spec,
                                   .system = bench->rig.options,
                                   .sink = {open_file, write_file, bench->file},
                                   .host = &bench->rig.manual.host};
    relive_status status =
        rl_memory_open(bench->rig.store, RELIVE_CREATE, &options.backend, &bench->error);
    if (status == RELIVE_OK)
        status = rl_flow_open(&options, &bench->flow, &bench->error);
    return status == RELIVE_OK ? rl_flow_begin_source(bench->flow, "rows", &bench->error) : status;
}

static void close_flow(struct bench *bench)
{
    rl_flow_close(bench->flow, NULL);
    bench->flow = NULL;
}

static void tear_down(struct bench *bench)
{
    close_flow(bench);
    rl_flow_spec_free(bench->spec);
    rig_free(&bench->rig);
}

static relive_status feed(struct bench *bench, int value, uint64_t number)
{
    char json[32];
    snprintf(json, sizeof json, "{\"v\":%d}", value);
    struct flow_row row = {.json = rl_slice_of(json), .progress.rows = number};
    return rl_flow_feed(bench->flow, &row, &bench->error);
}

static void idle(struct bench *bench)
{
    assert_int_equal(rl_flow_idle(bench->flow, NULL, &bench->error), RELIVE_OK);
}

/* Goes on from where the store has got, in chunks of this many rows. */
static relive_status run(struct bench *bench, size_t chunk_rows)
{
    static const int values[] = {1, 2, 100, 3, 4, 200, 300, 5};
    relive_status status = open_flow(bench);
    size_t i = status == RELIVE_OK ? rl_flow_progress(bench->flow, "rows").rows : 0;
    for (; status == RELIVE_OK && i < COUNT_OF(values); i++) {
        status = feed(bench, values[i], i + 1);
        if (status == RELIVE_OK && (i + 1) % chunk_rows == 0)
            status = rl_flow_idle(bench->flow, NULL, &bench->error);
    }
    if (status == RELIVE_OK)
        status = rl_flow_finish(bench->flow, &bench->error);
    close_flow(bench);
    return status;
}

#define TOTAL(function)                                         \
    "'type':'total','params':{'field':'v'},'state':{'" function \
    "':{'update':{'sliding-window':{'size':3,'slide':2}}}}"
#define TOTALS "{\"before\":3}\n{\"before\":107}\n{\"before\":307}\n"

static void a_users_trigger_sees_each_batch_wherever_chunks_end(void **state)
{
    (void)state;
    const char *actors[] = {TOTAL("collect-local"), TOTAL("log-batch"), TOTAL("spark-batch")};
    for (size_t i = 0; i < COUNT_OF(actors); i++)
        for (size_t rows = 1; rows <= 8; rows++) {
            struct bench bench;
            set_up(&bench, actors[i]);
            assert_int_equal(run(&bench, rows), RELIVE_OK);
            assert_string_equal(bench.file, TOTALS);
            assert_int_equal(strstr(bench.rig.log, "has no Spark job") != NULL, i == 2);
            tear_down(&bench);
        }
}

static void a_trigger_that_emits_no_object_ends_the_run_by_name(void **state)
{
    (void)state;
    struct bench bench;
    set_up(&bench, TOTAL("collect-local"));
    assert_int_equal(open_flow(&bench), RELIVE_OK);
    assert_int_equal(feed(&bench, -1, 1), RELIVE_OK);
    assert_int_not_equal(rl_flow_finish(bench.flow, &bench.error), RELIVE_OK);
    assert_non_null(strstr(bench.error.message, "actor 'a'"));
    assert_non_null(strstr(bench.error.message, "must be an object"));
    tear_down(&bench);
}

static void a_run_goes_on_after_any_commit_fails(void **state)
{
    (void)state;
    size_t failures = 0;
    for (enum commit_fault fault = COMMIT_REFUSED; fault <= COMMIT_UNKNOWN_KEPT; fault++)
        for (uint64_t commit = 1; commit <= 24; commit++) {
            struct bench bench;
            set_up(&bench, TOTAL("log-batch"));
            bench.failing_commit = commit;
            bench.fault = fault;
            failures += run(&bench, 3) != RELIVE_OK;
            if (bench.failing_commit) {
                bench.failing_commit = 0;
                assert_int_equal(run(&bench, 2), RELIVE_OK);
            } else if (run(&bench, 2) != RELIVE_OK) {
                assert_int_equal(run(&bench, 2), RELIVE_OK); /* the fault was still to come */
            }
            assert_string_equal(bench.file, TOTALS);
            tear_down(&bench);
        }
    assert_true(failures >= 40);
}

static void a_run_goes_on_after_any_allocation_fails(void **state)
{
    (void)state;
    for (long countdown = 1, left = 0; left <= 0; countdown++) {
        struct bench bench;
        set_up(&bench, TOTAL("log-batch") ",'copies':2");
        atomic_store(&bench.rig.memory.countdown, countdown);
        relive_status status = run(&bench, 5);
        left = atomic_exchange(&bench.rig.memory.countdown, 0);
        if (status != RELIVE_OK && run(&bench, 5) != RELIVE_OK)
            fail_msg("after allocation %ld: %s", countdown, bench.error.message);
        /* Between batches, each copy adds only its own values. */
        assert_string_equal(bench.file, "{\"before\":1}\n{\"before\":107}\n{\"before\":107}\n");
        tear_down(&bench);
    }
}

static relive_status feed_nested(struct bench *bench, size_t levels)
{
    char json[256] = "{\"v\":1,\"w\":";
    memset(json + strlen(json), '[', levels - 1);
    memset(json + strlen(json), ']', levels - 1);
    json[strlen(json)] = '}';
    return rl_flow_feed(bench->flow, &(struct flow_row){.json = rl_slice_of(json)}, &bench->error);
}

static void a_row_too_deep_for_the_actors_is_refused_before_it_is_stored(void **state)
{
    (void)state;
    const char *actors[] = {TOTAL("log-batch"),
                            "'type':'window','params':{'method':'count','number':1}"};
    for (size_t i = 0; i < COUNT_OF(actors); i++) {
        struct bench bench;
        set_up(&bench, actors[i]);
        assert_int_equal(open_flow(&bench), RELIVE_OK);
        assert_int_equal(feed_nested(&bench, 100 - i), RELIVE_REJECTED);
        assert_int_equal(feed_nested(&bench, 99 - i), RELIVE_OK);
        assert_int_equal(rl_flow_finish(bench.flow, &bench.error), RELIVE_OK);
        tear_down(&bench);
    }
}

#define MINUTES "'type':'window','params':{'method':'time','number':60000}"

static void go_to_next_minute(struct bench *bench, int64_t plus_ms)
{
    int64_t now_ms = rl_wall_us(&bench->rig.manual.host) / 1000;
    rl_manual_host_advance(&bench->rig.manual, 60000 - now_ms % 60000 + plus_ms);
}

static void a_timer_closes_a_window_in_recorded_time(void **state)
{
    (void)state;
    struct bench bench;
    set_up(&bench, MINUTES);
    assert_int_equal(open_flow(&bench), RELIVE_OK);
    go_to_next_minute(&bench, 0);
    assert_int_equal(feed(&bench, 1, 1), RELIVE_OK);
    idle(&bench);
    go_to_next_minute(&bench, -100);
    assert_int_equal(feed(&bench, 2, 2), RELIVE_OK);
    idle(&bench);
    assert_string_equal(bench.file, "");
    for (int i = 0; i < 2; i++) {
        go_to_next_minute(&bench, 100);
        idle(&bench);
        assert_string_equal(bench.file, "{\"data\":[{\"v\":1},{\"v\":2}]}\n");
    }
    tear_down(&bench);
}

static void a_window_that_ended_between_runs_is_closed_by_the_next(void **state)
{
    (void)state;
    struct bench bench;
    set_up(&bench, MINUTES);
    go_to_next_minute(&bench, 0);
    assert_int_equal(run(&bench, 8), RELIVE_OK);
    assert_string_equal(bench.file, "");
    go_to_next_minute(&bench, 100);
    for (int i = 0; i < 2; i++) {
        assert_int_equal(run(&bench, 8), RELIVE_OK);
        assert_string_equal(bench.file, "{\"data\":[{\"v\":1},{\"v\":2},{\"v\":100},{\"v\":3},"
                                        "{\"v\":4},{\"v\":200},{\"v\":300},{\"v\":5}]}\n");
    }
    tear_down(&bench);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_users_trigger_sees_each_batch_wherever_chunks_end),
        cmocka_unit_test(a_trigger_that_emits_no_object_ends_the_run_by_name),
        cmocka_unit_test(a_row_too_deep_for_the_actors_is_refused_before_it_is_stored),
        cmocka_unit_test(a_timer_closes_a_window_in_recorded_time),
        cmocka_unit_test(a_window_that_ended_between_runs_is_closed_by_the_next),
        cmocka_unit_test(a_run_goes_on_after_any_commit_fails),
        cmocka_unit_test(a_run_goes_on_after_any_allocation_fails),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
