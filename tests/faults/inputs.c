/* Workloads that take rows in: import, and flows. */
#include "recovery/import/import.h"
#include "runtime/flows/flow.h"
#include "tests/faults/tally.h"

/* ---- Import ---- */

static void prepare_rows(void)
{
    write_file("a.csv", "who;id;at;note\nann;1;2024-01-02T03:04:05Z;\"x;y\"\n"
                        "bob;2;2024-01-02T03:04:06Z;caf\xe9\nann;3;2024-01-02T03:04:07Z;z\n");
    write_file("b.jsonl", "{\"who\":\"ann\",\"id\":4,\"at\":\"2024-01-03T00:00:00Z\",\"n\":[1]}\n"
                          "{\"who\":\"bob\",\"id\":5,\"at\":\"2024-01-03T00:00:01Z\"}\n");
}

static relive_status open_store(void *context, relive_access access, relive_journal **journal,
                                relive_error *error)
{
    (void)context;
    return relive_journal_open(STORE, access, &small_journal, journal, error);
}

static bool goes_on(void *context, const struct intake_place *place)
{
    (void)context, (void)place;
    return true;
}

static void refuse_to_leave_out(void *context, const char *why)
{
    (void)context;
    FAIL("a good row is left out: %s", why);
}

static bool import_rows(const char *id)
{
    struct import_request request = {
        .input = {.paths = (char *[]){"a.csv", "b.jsonl", NULL},
                  .time = "at",
                  .skips_bad = true,
                  .hooks = {.goes_on = goes_on, .left_out = refuse_to_leave_out}},
        .kind = "item",
        .actor = "who",
        .id = id,
        .open_store = open_store};
    struct import_counts counts;
    MUST(rl_time_column_init(&request.input.times, NULL, NULL, &last_error));
    DO(rl_import(&request, &counts, &last_error));
    CHECK(counts.imported + counts.rows.skipped == 5);
    return true;
}

static bool import_plainly(void)
{
    return import_rows(NULL);
}

static bool import_by_id(void)
{
    return import_rows("id");
}

static void check_rows_are_there_once(void)
{
    relive_journal_info info = {RELIVE_JOURNAL_INFO_INIT};
    tally_open_journal(RELIVE_READ);
    MUST(relive_journal_describe(trial.journal, &info, &last_error));
    CHECK(info.events == 5 && info.actors == 2);
}

static void check_plain_import(void)
{
    import_plainly();
    check_rows_are_there_once();
}

static void check_import_by_id(void)
{
    import_by_id();
    check_rows_are_there_once();
}

/* ---- Flows ---- */

static relive_status pass_on(const relive_flow_object *params, const double *state,
                             const relive_flow_object *event, relive_flow_output *output)
{
    (void)state;
    double value;
    CHECK(relive_flow_number(event, relive_flow_text(params, "field"), &value));
    return value > 2 ? relive_flow_emit(output, relive_flow_json(event)) : RELIVE_OK;
}

static void count_one(const relive_flow_object *params, double *state,
                      const relive_flow_object *event)
{
    (void)params, (void)event;
    state[0]++;
}

static const relive_flow_type own_type = {RELIVE_FLOW_TYPE_INIT, .name = "own", .trigger = pass_on,
                                          .fields = (const char *const[]){"seen", NULL},
                                          .update = count_one};
static const relive_flow_type *const types[] = {&own_type, NULL};

static const char graph[] =
    "{\"name\":\"f\",\"actors\":["
    "{\"name\":\"own\",\"type\":\"own\",\"params\":{\"field\":\"v\"}},"
    "{\"name\":\"stats\",\"type\":\"stats\",\"params\":{\"field\":\"v\"},\"group\":\"g\","
    "\"state\":{\"log-batch\":{\"update\":{\"event-count\":2}}}},"
    "{\"name\":\"pairs\",\"type\":\"window\",\"params\":{\"method\":\"count\",\"number\":2}},"
    "{\"name\":\"out\",\"type\":\"log\",\"params\":{\"file\":\"out\"}}],"
    "\"links\":[{\"from\":\"own\",\"to\":\"pairs\"},{\"from\":\"pairs\",\"to\":\"out\"}]}";
static const char *const rows[] = {"{\"g\":\"a\",\"v\":1}", "{\"g\":\"a\",\"v\":3}",
                                   "{\"g\":\"a\",\"v\":2}", "{\"g\":\"a\",\"v\":5}"};
static char logged[1024];

static relive_status open_log(void *context, const char *file, bool is_known,
                              struct flow_extent *extent, relive_error *error)
{
    (void)context, (void)file, (void)error;
    if (is_known)
        logged[extent->length] = 0;
    extent->length = strlen(logged);
    return RELIVE_OK;
}

static relive_status write_log(void *context, const char *file, struct slice lines,
                               struct flow_extent *extent, relive_error *error)
{
    CHECK(strlen(logged) + lines.size < sizeof logged);
    strncat(logged, (const char *)lines.data, lines.size);
    return open_log(context, file, false, extent, error);
}

static relive_status feed_rows(struct flow *flow)
{
    relive_status status = rl_flow_begin_source(flow, "rows", &last_error);
    for (uint64_t i = rl_flow_progress(flow, "rows").rows; !status && i < COUNT_OF(rows); i++) {
        const struct flow_row row = {.json = rl_slice_of(rows[i]), .progress = {i + 1, i + 1}};
        status = rl_flow_feed(flow, &row, &last_error);
    }
    return status == RELIVE_OK ? rl_flow_finish(flow, &last_error) : status;
}

static relive_status run_flow_once(void)
{
    struct flow_report report = rl_flow_report(rl_system_allocator());
    struct flow_spec *spec = NULL;
    struct flow *flow = NULL;
    relive_status status =
        rl_flow_parse(rl_slice_of(graph), types, rl_system_allocator(), &spec, &report);
    const struct flow_options options = {.spec = spec,
                                         .system = tally_options(),
                                         .sink = {open_log, write_log, NULL},
                                         .report = &report};
    if (status != RELIVE_OK)
        last_error = (relive_error){status, .message = "the flow was not parsed"};
    else if ((status = rl_flow_open(&options, &flow, &last_error)) == RELIVE_OK)
        status = feed_rows(flow);
    relive_status closed = rl_flow_close(flow, status == RELIVE_OK ? &last_error : NULL);
    rl_flow_spec_free(spec);
    rl_flow_report_free(&report);
    return status == RELIVE_OK ? closed : status;
}

static bool run_flow(void)
{
    logged[0] = 0;
    DO(run_flow_once());
    return true;
}

static relive_status check_statistics(void)
{
    struct stored_flow *stored = NULL;
    relive_replayed *replayed = NULL;
    struct buffer shown = rl_buffer(rl_system_allocator());
    relive_status status = rl_stored_flow_open(trial.journal, "f/own", types, &stored, &last_error);
    if (status == RELIVE_OK)
        status = relive_replay(trial.journal, rl_stored_flow_kind(stored), "f/stats/a", NULL,
                               &replayed, &last_error);
    if (status == RELIVE_OK) {
        rl_flow_show(replayed->state, &shown);
        CHECK(shown.failed || memmem(shown.data, shown.size, "\"count\":2,\"sum\":7,", 18));
    }
    rl_buffer_free(&shown);
    relive_replayed_free(replayed);
    rl_stored_flow_close(stored);
    return status;
}

static bool read_flow(void)
{
    if (!tally_open_journal(RELIVE_READ))
        return false;
    DO(check_statistics());
    return true;
}

/* Another run finishes whatever was left, and each line is then there once. */
static void check_flow(void)
{
    MUST(run_flow_once());
    if (strcmp(logged, "{\"data\":[{\"g\":\"a\",\"v\":3},{\"g\":\"a\",\"v\":5}]}\n") != 0)
        FAIL("the log holds %s", logged);
    read_flow();
}

static void prepare_flow(void)
{
    run_flow();
}

const struct workload input_workloads[] = {
    {"inputs", "import", import_plainly, .prepare = prepare_rows, .check = check_plain_import},
    {"inputs", "import_by_id", import_by_id, .prepare = prepare_rows, .check = check_import_by_id},
    {"inputs", "flow", .run = run_flow, .check = check_flow},
    {"inputs", "read_flow", .run = read_flow, .prepare = prepare_flow},
    {0},
};
