/* Opening and closing a flow, and gathering its rows into chunks. */
#include "base/error.h"
#include "runtime/flows/driver.h"
#include "runtime/flows/protocol.h"
#include "runtime/flows/spark.h"
#include "runtime/system.h"

#include <inttypes.h>
#include <relive/schedule.h>
#include <stdio.h>

enum {
    MAX_CHUNK_ROWS = 16384,
    MAX_CHUNK_BYTES = 4 << 20,
    MAX_GROWN_BYTES = 24 << 20, /* what windows and links may make of a chunk at one node */
    MAX_AWAKE = 100000,
    MAX_ALARMS = 4096
};

/* Overlapping windows, broadcasts and links that meet all multiply a chunk, and what it becomes is
 * held in memory. */
static relive_status size_chunks(struct flow *flow, relive_error *error)
{
    const struct flow_spec *spec = flow->cast.spec;
    double *growth = rl_allocate_zeroed(flow->host.allocator, spec->node_count + 1, sizeof *growth);
    if (!growth)
        return rl_no_memory(error);
    double most = (double)MAX_GROWN_BYTES / MAX_CHUNK_BYTES;
    for (size_t i = 0; i < spec->node_count; i++) {
        const struct flow_node *node = &spec->nodes[i];
        double out = (node->source_count ? growth[i] : 1) * (node->broadcast ? node->copies : 1);
        if (node->type == NODE_WINDOW && node->window.size > node->window.slide)
            out *= (double)node->window.size / (double)node->window.slide;
        most = out > most ? out : most;
        for (size_t j = 0; j < node->target_count; j++)
            growth[node->targets[j]] += out;
    }
    flow->max_chunk_bytes = (size_t)(MAX_GROWN_BYTES / most);
    rl_release(flow->host.allocator, growth);
    return RELIVE_OK;
}

static void limit_nesting(struct flow *flow)
{
    unsigned most = 0;
    for (size_t i = 0; i < flow->cast.spec->node_count; i++) {
        unsigned wrapping = rl_role_input_wrapping(&flow->cast.roles[i]);
        most = wrapping > most ? wrapping : most;
    }
    flow->max_nesting = rl_nesting_within(most);
}

static relive_status prepare(struct flow *flow, relive_error *error)
{
    const struct allocator *allocator = flow->host.allocator;
    const struct flow_spec *spec = flow->options.spec;
    flow->ledger = rl_ledger(allocator);
    flow->arena = rl_arena(allocator);
    flow->stored_rows = flow->rows = flow->alarms = flow->answers = flow->deferred =
        flow->errand.claims = rl_buffer(allocator);
    flow->notations = rl_allocate_zeroed(allocator, spec->node_count + 1, sizeof *flow->notations);
    flow->outlets = rl_allocate_zeroed(allocator, spec->node_count + 1, sizeof *flow->outlets);
    flow->inputs = rl_allocate_zeroed(allocator, spec->node_count + 1, sizeof *flow->inputs);
    for (size_t i = 0; flow->inputs && i < spec->node_count; i++)
        flow->inputs[i] = rl_buffer(allocator);
    if (!flow->notations || !flow->outlets || !flow->inputs)
        return rl_no_memory(error);
    relive_status status = rl_cast_init(&flow->cast, spec, allocator, error);
    if (status == RELIVE_OK)
        status = size_chunks(flow, error);
    if (status == RELIVE_OK)
        limit_nesting(flow);
    return status == RELIVE_OK ? rl_batches_prepare(flow, error) : status;
}

/* Waking an actor with a batch of all events reads them all, which at each of its events would be
 * quadratic. */
static bool must_stay_awake(const struct flow *flow)
{
    for (size_t i = 0; i < flow->cast.spec->node_count; i++)
        if (rl_role_holds_all(&flow->cast.roles[i]))
            return true;
    return false;
}

static relive_status open_system(struct flow *flow, relive_error *error)
{
    flow->kind = rl_flow_kind(flow->cast.spec->name, &flow->cast);
    flow->kinds[0] = &flow->kind;
    relive_options options = flow->options.system;
    options.kinds = flow->kinds;
    options.max_awake = must_stay_awake(flow) ? 0 : MAX_AWAKE;
    options.max_effects = MAX_ALARMS;
    options.hold_timers = true; /* no actor may wake under a flow that turns out not to fit */
    struct backend *backend = flow->options.backend;
    flow->options.backend = NULL;
    relive_status status = rl_system_open_on(&flow->host, backend, &options, &flow->system, error);
    if (status == RELIVE_OK)
        status = relive_inbox_open(flow->system, &flow->inbox, error);
    if (status == RELIVE_OK)
        status = rl_ledger_read(relive_system_journal(flow->system), flow->kind.name, &flow->ledger,
                                error);
    return status == RELIVE_NOT_FOUND && flow->inbox ? RELIVE_OK : status;
}

static bool has_time_windows(const struct flow *flow)
{
    for (size_t i = 0; i < flow->cast.spec->node_count; i++)
        if (flow->cast.roles[i].span.unit == SPAN_MS)
            return true;
    return false;
}

static relive_status check_change(struct flow *flow, relive_error *error)
{
    struct flow_report own = rl_flow_report(flow->host.allocator);
    struct flow_spec *stored = NULL;
    relive_status status = rl_flow_parse_stored(rl_buffer_slice(&flow->ledger.definition), NULL,
                                                flow->host.allocator, &stored, error);
    if (status != RELIVE_OK)
        return status;
    status = rl_flow_spec_compare(stored, flow->cast.spec,
                                  flow->options.report ? flow->options.report : &own);
    rl_flow_spec_free(stored);
    rl_flow_report_free(&own);
    if (status == RELIVE_NO_MEMORY)
        return rl_no_memory(error);
    if (status != RELIVE_OK)
        return rl_fail(error, status,
                       "the flow no longer fits the stored " QUOTED
                       "; undo the change, or give the flow a new name",
                       flow->kind.name);
    if (flow->ledger.chunk.size)
        return rl_fail(error, RELIVE_INVALID,
                       "the last run of " QUOTED " was cut short, and the flow has changed; run it "
                       "once as it was (the state of '%s" LEDGER_SUFFIX "' shows it), with no rows",
                       flow->kind.name, flow->kind.name);
    return RELIVE_OK;
}

static bool is_defined(const struct flow *flow)
{
    return rl_slice_equal(rl_slice_of(flow->cast.spec->json),
                          rl_buffer_slice(&flow->ledger.definition));
}

static relive_status define(struct flow *flow, relive_error *error)
{
    struct buffer event = rl_buffer(flow->host.allocator);
    rl_buffer_append_text(&event, flow->cast.spec->json);
    relive_status status = rl_flow_record(flow, EVENT_DEFINED, &event, error);
    rl_buffer_free(&event);
    return status;
}

static relive_status check_clock(const struct flow *flow, relive_error *error)
{
    const struct ledger *ledger = &flow->ledger;
    if (!ledger->has_rows || ledger->is_recorded != flow->options.has_event_time ||
        !has_time_windows(flow))
        return RELIVE_OK;
    return rl_fail(error, RELIVE_INVALID,
                   "the windows of " QUOTED " are in %s time; run it %s --time, or give the flow a "
                   "new name",
                   flow->kind.name, ledger->is_recorded ? "recorded" : "event",
                   ledger->is_recorded ? "without" : "with");
}

static relive_status open_and_check(struct flow *flow, relive_error *error)
{
    relive_status status = prepare(flow, error);
    if (status == RELIVE_OK)
        status = open_system(flow, error);
    if (status == RELIVE_OK)
        status = check_clock(flow, error);
    if (status == RELIVE_OK && flow->ledger.definition.size && !is_defined(flow))
        status = check_change(flow, error);
    return status;
}

static relive_status start(struct flow *flow, relive_error *error)
{
    flow->is_started = true;
    /* Logs come first: once the flow is stored, a mistyped path could not be mended. */
    relive_status status = rl_flow_open_outlets(flow, error);
    if (status == RELIVE_OK && !is_defined(flow))
        status = define(flow, error);
    if (status == RELIVE_OK)
        status = rl_flow_resume(flow, error);
    if (status == RELIVE_OK && flow->ledger.has_rows) {
        rl_claims_free(&flow->deferred); /* the actors tell of those again */
        status = rl_batches_gather(flow, false, error);
    }
    if (status == RELIVE_OK && !flow->options.has_event_time && has_time_windows(flow))
        status = relive_inbox_carry_effects(flow->inbox, error);
    return status == RELIVE_OK ? relive_trust_clock(flow->system, error) : status;
}

relive_status rl_flow_open(const struct flow_options *options, struct flow **opened,
                           relive_error *error)
{
    struct host host = options->host ? *options->host : rl_system_host();
    host.log = options->system.log;
    host.log_context = options->system.log_context;
    struct flow *flow = rl_allocate_zeroed(host.allocator, 1, sizeof *flow);
    if (!flow) {
        if (options->backend)
            (void)options->backend->table->close(options->backend, NULL);
        return rl_no_memory(error);
    }
    flow->options = *options;
    flow->host = host;
    relive_status status = open_and_check(flow, error);
    if (status == RELIVE_OK)
        *opened = flow;
    else
        (void)rl_flow_close(flow, NULL);
    return status;
}

relive_status rl_flow_close(struct flow *flow, relive_error *error)
{
    if (!flow)
        return RELIVE_OK;
    const struct allocator *allocator = flow->host.allocator;
    rl_batches_free(flow);
    rl_flow_forget(flow, 0);
    relive_status status = relive_close(flow->system, error);
    relive_inbox_close(flow->inbox);
    if (flow->options.backend)
        (void)flow->options.backend->table->close(flow->options.backend, NULL);
    for (size_t i = 0; flow->inputs && i < flow->options.spec->node_count; i++)
        rl_buffer_free(&flow->inputs[i]);
    for (size_t i = 0; i < flow->outlet_count; i++)
        rl_buffer_free(&flow->outlets[i].passages);
    for (size_t i = 0; i < LENGTH(struct alarm, &flow->alarms); i++)
        rl_release(allocator, ITEMS(struct alarm, &flow->alarms)[i].actor);
    rl_buffer_free(&flow->alarms);
    rl_buffer_free(&flow->answers);
    rl_buffer_free(&flow->rows);
    rl_buffer_free(&flow->stored_rows);
    rl_arena_free(&flow->arena);
    rl_ledger_free(&flow->ledger);
    rl_cast_free(&flow->cast);
    rl_release(allocator, flow->inputs);
    rl_release(allocator, flow->outlets);
    rl_release(allocator, flow->notations);
    rl_release(allocator, flow->source);
    rl_release(allocator, flow);
    return status;
}

struct flow_progress rl_flow_progress(const struct flow *flow, const char *source)
{
    const struct mark *mark = source ? rl_marks_find(&flow->ledger.sources, source) : NULL;
    return mark ? mark->progress : (struct flow_progress){0};
}

relive_status rl_flow_begin_source(struct flow *flow, const char *source, relive_error *error)
{
    relive_status status = flow->is_started ? rl_flow_flush(flow, error) : start(flow, error);
    if (status != RELIVE_OK)
        return status;
    memset(flow->notations, 0, flow->cast.spec->node_count * sizeof *flow->notations);
    rl_release(flow->host.allocator, flow->source);
    flow->source = source ? rl_copy_text(flow->host.allocator, source, strlen(source)) : NULL;
    return source && !flow->source ? rl_no_memory(error) : RELIVE_OK;
}

/* Appends the numbers that only this source's notation explains. They are stored with the row, so
 * that it reads the same when its chunk is run again. */
static relive_status read_numbers(struct flow *flow, const struct json *row, char delimiter,
                                  struct buffer *readings, relive_error *error)
{
    relive_status status = RELIVE_OK;
    for (size_t i = 0; i < flow->cast.spec->node_count; i++) {
        const char *field = flow->cast.spec->nodes[i].number_field;
        const struct json *found = field ? rl_object_field(row, field) : NULL;
        if (!found || found->kind != JSON_STRING)
            continue;
        double value;
        flow->notations[i].local = delimiter == ';';
        enum number_reading reading = rl_number_read(found->kind, found->text, &flow->notations[i],
                                                     &value, status ? NULL : error);
        if (reading == NUMBER_AMBIGUOUS && status == RELIVE_OK)
            status = rl_context(error, RELIVE_REJECTED, "field " QUOTED, field);
        if (reading == NUMBER_LOCAL && readings) {
            rl_buffer_append_varint(readings, i);
            rl_number_save(readings, value);
        }
    }
    return status;
}

relive_status rl_flow_survey(struct flow *flow, const struct flow_row *row, relive_error *error)
{
    if (row->delimiter != ';')
        return RELIVE_OK;
    struct arena arena = rl_arena(flow->host.allocator);
    const struct json *tree;
    relive_status status = rl_json_parse(row->json, RELIVE_MAX_NESTING, &arena, &tree, error);
    if (status == RELIVE_OK)
        (void)read_numbers(flow, tree, row->delimiter, NULL, NULL);
    rl_arena_free(&arena);
    return status;
}

relive_status rl_flow_feed(struct flow *flow, const struct flow_row *row, relive_error *error)
{
    struct passage *passage;
    relive_status status = rl_flow_add_row(flow, row->json, row->time, &passage, error);
    if (status != RELIVE_OK)
        return status;
    struct buffer readings = rl_buffer(flow->host.allocator), *stored = &flow->stored_rows;
    status = rl_json_parse(rl_slice_of(passage->json), flow->max_nesting, &flow->arena,
                           &passage->tree, error);
    if (status != RELIVE_OK && status != RELIVE_NO_MEMORY)
        status = rl_context(error, RELIVE_REJECTED, "the flow cannot take this row");
    if (status == RELIVE_OK)
        status = read_numbers(flow, passage->tree, row->delimiter, &readings, error);
    if (readings.size)
        passage->readings =
            rl_slice(rl_arena_copy_text(&flow->arena, readings.data, readings.size), readings.size);
    if (readings.failed || (readings.size && !passage->readings.data))
        status = rl_no_memory(error);
    rl_buffer_free(&readings);
    if (status != RELIVE_OK) {
        flow->rows.size -= sizeof(void *);
        return status;
    }
    if (flow->options.has_event_time)
        rl_buffer_append_u64(stored, (uint64_t)row->time);
    rl_buffer_append_sized(stored, row->json);
    rl_buffer_append_sized(stored, passage->readings);
    flow->progress = row->progress;
    bool is_full = passage->row >= MAX_CHUNK_ROWS || stored->size >= flow->max_chunk_bytes;
    return is_full ? rl_flow_flush(flow, error) : RELIVE_OK;
}

relive_status rl_flow_idle(struct flow *flow, int *wait_ms, relive_error *error)
{
    if (!flow->is_started)
        return RELIVE_OK;
    relive_status status = rl_flow_listen(flow, 0, error);
    if (status == RELIVE_OK)
        status = rl_flow_flush(flow, error);
    /* A caller that will not wait is only making rows durable, and more are about to come. */
    if (status == RELIVE_OK && wait_ms)
        status = rl_batches_advance(flow, false, error);
    if (wait_ms)
        *wait_ms = flow->alarms.size ? 0 : flow->errand.job ? SPARK_POLL_MS : -1;
    return status;
}

int rl_flow_descriptor(struct flow *flow)
{
    return relive_inbox_fd(flow->inbox);
}

static relive_status note_overdue(void *context, const relive_timer *timer)
{
    struct flow *flow = context;
    return timer->due <= rl_wall_us(&flow->host) && rl_cast_find(&flow->cast, timer->actor)
               ? rl_flow_add_alarm(flow, timer->actor, NULL, NULL)
               : RELIVE_OK;
}

static relive_status note_fired(void *context, const relive_effect *effect)
{
    struct flow *flow = context;
    return rl_cast_find(&flow->cast, effect->actor)
               ? rl_flow_add_alarm(flow, effect->actor, NULL, NULL)
               : RELIVE_OK;
}

/* A short run must not end before the timers that came due while nothing ran. One that fires
 * between the two listings is in the second. */
static relive_status find_overdue(struct flow *flow, relive_error *error)
{
    relive_journal *journal = relive_system_journal(flow->system);
    relive_status status = relive_list_timers(journal, NULL, note_overdue, flow, error);
    if (status == RELIVE_OK)
        status = relive_list_effects(journal, note_fired, flow, error);
    return status == RELIVE_OK ? rl_flow_listen(flow, 0, error) : status;
}

static relive_status store_if_idle(struct flow *flow, const struct flow_node *node, uint32_t copy,
                                   relive_error *error)
{
    char actor[RELIVE_MAX_NAME_BYTES + 1];
    (void)snprintf(actor, sizeof actor, node->has_copies ? "%s/%s#%" PRIu32 : "%s/%s",
                   flow->kind.name, node->name, copy);
    relive_head head = {0};
    relive_status status =
        relive_journal_head(relive_system_journal(flow->system), actor, &head, error);
    if (head.seq || (status != RELIVE_OK && status != RELIVE_NOT_FOUND))
        return status;
    struct buffer command = {.data = &(uint8_t){false}, .size = 1};
    return rl_flow_call(flow, actor, COMMAND_REPORT, &command, NULL, error);
}

/* An actor that nothing reached has a state too, such as a count of 0, but only stored actors can
 * be shown. This comes last, so that the numbers of any other's events start with its first input.
 */
static relive_status store_idle_actors(struct flow *flow, relive_error *error)
{
    size_t first_call = rl_flow_call_count(flow);
    relive_status status = RELIVE_OK;
    for (size_t i = 0; i < flow->cast.spec->node_count; i++) {
        const struct flow_node *node = &flow->cast.spec->nodes[i];
        if (node->group_by || !flow->cast.roles[i].is_stateful)
            continue;
        for (uint32_t copy = 0; status == RELIVE_OK && copy < node->copies; copy++)
            status = store_if_idle(flow, node, copy, error);
    }
    if (status == RELIVE_OK)
        status = rl_flow_await(flow, error);
    rl_flow_forget(flow, first_call);
    return status;
}

relive_status rl_flow_check_whole(const struct flow *flow, relive_error *error)
{
    if (!flow->left_out)
        return RELIVE_OK;
    return rl_fail(error, RELIVE_INVALID,
                   "windows or emitted events that were past a limit, and left out: %" PRIu64
                   "; all else is done, and the next run goes on from here",
                   flow->left_out);
}

relive_status rl_flow_finish(struct flow *flow, relive_error *error)
{
    relive_status status = RELIVE_OK;
    if (!flow->options.has_event_time && has_time_windows(flow))
        status = find_overdue(flow, error);
    if (status == RELIVE_OK)
        status = rl_flow_flush(flow, error);
    if (status == RELIVE_OK)
        status = store_idle_actors(flow, error);
    if (status == RELIVE_OK)
        status = rl_batches_gather(flow, true, error);
    if (status == RELIVE_OK)
        status = rl_batches_advance(flow, true, error);
    return status == RELIVE_OK ? rl_flow_check_whole(flow, error) : status;
}
