/* The target of an intake that hands the rows to a flow, and keeps it going while a pipe is silent.
 */
#include "cli/feeding.h"

#include "base/error.h"
#include "cli/output.h"
#include "cli/report.h"
#include "cli/stop.h"
#include "cli/store.h"

#include <inttypes.h>
#include <poll.h>
#include <relive/limits.h>

struct feeding {
    const struct invocation *call;
    const struct flow_options *options;
    struct reading *reading;
    struct flow *flow;    /* NULL until it is needed */
    relive_error failure; /* of the flow, which can then only be closed */

    /* Of the pass that is under way. */
    const char *name;
    const char *label;
    struct rows *rows;
    bool is_storing;
    bool is_pipe;
    struct row row;

    const char *field;    /* --filename-field, or NULL */
    struct buffer member; /* "field":"name" */
    size_t key_size;      /* of that, with the colon */
    struct buffer named;  /* the row with that member */
    struct arena arena;
};

static void print_lines(const char *path, const char *level, const struct buffer *lines)
{
    for (struct slice rest = rl_buffer_slice(lines); rest.size;) {
        const uint8_t *end = memchr(rest.data, '\n', rest.size);
        size_t size = end ? (size_t)(end - rest.data) : rest.size;
        report_note("%s%s: %.*s", level, path, (int)size, (const char *)rest.data);
        size += end != NULL;
        rest = rl_slice(rest.data + size, rest.size - size);
    }
}

void print_flow_report(const char *path, struct flow_report *report)
{
    print_lines(path, "", &report->errors);
    print_lines(path, "warning: ", &report->warnings);
    rl_buffer_free(&report->errors);
    rl_buffer_free(&report->warnings);
    *report = rl_flow_report(rl_system_allocator());
}

/* ---- The flow ---- */

static relive_status keep(struct feeding *feeding, relive_status status, const relive_error *error)
{
    if (status != RELIVE_OK)
        rl_error_set(&feeding->failure, status, "%s", error->message);
    return status;
}

static relive_status open_flow(struct feeding *feeding, relive_error *error)
{
    if (feeding->flow)
        return RELIVE_OK;
    progress_clear(&feeding->reading->progress);
    relive_status status = rl_flow_open(feeding->options, &feeding->flow, error);
    print_flow_report(feeding->call->operands[0], feeding->options->report);
    return keep(feeding, status, error);
}

/* A new store is made as late as can be, so that input which is refused makes none. */
static relive_status open_if_stored(struct feeding *feeding, relive_error *error)
{
    relive_journal *journal;
    relive_status status = store_try_open(feeding->call, RELIVE_READ, &journal, error);
    if (status == RELIVE_NOT_FOUND || status == RELIVE_NOT_A_STORE)
        return RELIVE_OK;
    if (status == RELIVE_OK)
        status = relive_journal_close(journal, error);
    return status == RELIVE_OK ? open_flow(feeding, error) : status;
}

static relive_status flush(void *context, relive_error *error)
{
    struct feeding *feeding = context;
    if (feeding->failure.status != RELIVE_OK)
        return rl_fail(error, feeding->failure.status, "%s", feeding->failure.message);
    return keep(feeding, rl_flow_idle(feeding->flow, NULL, error), error);
}

/* ---- Rows ---- */

static relive_status copy_other_members(struct feeding *feeding, relive_error *error)
{
    const struct json *object;
    rl_arena_reset(&feeding->arena);
    relive_status status =
        rl_json_parse(feeding->row.json, RELIVE_MAX_NESTING, &feeding->arena, &object, error);
    if (status != RELIVE_OK)
        return status;
    rl_buffer_append_u8(&feeding->named, '{');
    for (const struct json *member = object->first; member; member = member->next) {
        if (rl_slice_equal(member->key, rl_slice_of(feeding->field)))
            continue;
        if (feeding->named.size > 1)
            rl_buffer_append_u8(&feeding->named, ',');
        rl_json_write_string(&feeding->named, member->key);
        rl_buffer_append_u8(&feeding->named, ':');
        rl_json_write(&feeding->named, member);
    }
    return RELIVE_OK;
}

/* It takes the place of a field of that name. */
static relive_status add_file_name(struct feeding *feeding, struct slice *json, relive_error *error)
{
    struct buffer *named = &feeding->named;
    named->size = 0;
    relive_status status = RELIVE_OK;
    if (memmem(json->data, json->size, feeding->member.data, feeding->key_size))
        status = copy_other_members(feeding, error);
    else
        rl_buffer_append(named, json->data, json->size - 1);
    if (named->size > 1)
        rl_buffer_append_u8(named, ',');
    rl_buffer_append(named, feeding->member.data, feeding->member.size);
    rl_buffer_append_u8(named, '}');
    *json = rl_buffer_slice(named);
    return named->failed ? rl_no_memory(error) : status;
}

static relive_status prepare_file_name(struct feeding *feeding, relive_error *error)
{
    if (!feeding->name)
        return rl_fail(error, RELIVE_INVALID,
                       "it has no name for --filename-field; give it one with --source");
    feeding->member.size = 0;
    rl_json_write_string(&feeding->member, rl_slice_of(feeding->field));
    rl_buffer_append_u8(&feeding->member, ':');
    feeding->key_size = feeding->member.size;
    rl_json_write_string(&feeding->member, rl_intake_stem(feeding->name));
    return feeding->member.failed ? rl_no_memory(error) : RELIVE_OK;
}

/* Only there does a row's reading depend on the other rows. */
static bool has_own_notation(const struct feeding *feeding)
{
    return rl_rows_delimiter(feeding->rows) == ';';
}

static relive_status survey(struct feeding *feeding, const struct row *row, relive_error *error)
{
    const struct flow_row shown = {.json = row->json,
                                   .delimiter = rl_rows_delimiter(feeding->rows)};
    return keep(feeding, rl_flow_survey(feeding->flow, &shown, error), error);
}

/* What is wrong with the file is left to the pass that follows. */
static relive_status survey_file(struct feeding *feeding, relive_error *error)
{
    relive_status status = RELIVE_OK;
    while (status == RELIVE_OK && !stop_is_requested()) {
        struct row row;
        enum rows_outcome outcome = rl_rows_next(feeding->rows, &row, error);
        if (outcome == ROWS_ROW && has_own_notation(feeding))
            status = survey(feeding, &row, error);
        else if (outcome != ROWS_BAD)
            break;
    }
    return status == RELIVE_OK ? rl_rows_rewind(feeding->rows, error) : status;
}

static relive_status begin(void *context, const struct intake_pass *pass, relive_error *error)
{
    struct feeding *feeding = context;
    feeding->name = pass->name;
    feeding->label = pass->label;
    feeding->rows = pass->rows;
    feeding->is_storing = pass->is_storing;
    feeding->is_pipe = !rl_rows_can_rewind(pass->rows);
    relive_status status = feeding->field ? prepare_file_name(feeding, error) : RELIVE_OK;
    if (status != RELIVE_OK || !pass->is_storing)
        return status;
    status = open_flow(feeding, error);
    if (status == RELIVE_OK)
        status = keep(feeding, rl_flow_begin_source(feeding->flow, pass->name, error), error);
    return status == RELIVE_OK && !feeding->is_pipe ? survey_file(feeding, error) : status;
}

static relive_status check(void *context, const struct row *row, relive_error *error)
{
    struct feeding *feeding = context;
    feeding->row = *row;
    /* Rows that an earlier run has stored come no further than here. A failure is kept for later.
     */
    if (feeding->is_pipe && has_own_notation(feeding) && feeding->failure.status == RELIVE_OK)
        survey(feeding, row, error);
    return RELIVE_OK;
}

static relive_status recall(void *context, struct progress *stored, uint64_t *beyond,
                            relive_error *error)
{
    (void)error;
    struct feeding *feeding = context;
    *beyond = 0;
    if (feeding->flow && feeding->name) {
        struct flow_progress progress = rl_flow_progress(feeding->flow, feeding->name);
        *stored = (struct progress){.rows = progress.rows, .hash = progress.hash};
    }
    return RELIVE_OK;
}

static relive_status add(void *context, const int64_t *time, const struct progress *before,
                         const struct progress *after, bool *is_repeat, relive_error *error)
{
    (void)before;
    struct feeding *feeding = context;
    *is_repeat = false;
    struct flow_row row = {.json = feeding->row.json,
                           .delimiter = rl_rows_delimiter(feeding->rows),
                           .time = time ? *time : 0,
                           .progress = {after->rows, after->hash}};
    relive_status status = feeding->failure.status;
    if (status == RELIVE_OK && feeding->field)
        status = add_file_name(feeding, &row.json, error);
    if (status != RELIVE_OK)
        return status;
    status = rl_flow_feed(feeding->flow, &row, error);
    if (status == RELIVE_REJECTED)
        return rl_context(error, RELIVE_INVALID, "%s: line %" PRIu64, feeding->label,
                          feeding->row.line);
    return keep(feeding, status, error);
}

/* ---- Waiting ---- */

static bool goes_on(void *context, const struct intake_place *place)
{
    struct feeding *feeding = context;
    const struct intake_hooks *plain = &feeding->reading->request.hooks;
    return feeding->failure.status == RELIVE_OK && plain->goes_on(plain->context, place);
}

static void left_out(void *context, const char *why)
{
    const struct intake_hooks *plain = &((struct feeding *)context)->reading->request.hooks;
    plain->left_out(plain->context, why);
}

/* With a time limit, rows are waiting for company, and the flow gets its turn after that. */
static void await_input(void *context, int descriptor, int timeout_ms)
{
    struct feeding *feeding = context;
    struct pollfd watched[] = {{.fd = descriptor, .events = POLLIN},
                               {.fd = stop_descriptor(), .events = POLLIN},
                               {.fd = -1, .events = POLLIN}};
    if (timeout_ms < 0 && feeding->flow) {
        relive_error error;
        if (feeding->failure.status != RELIVE_OK ||
            keep(feeding, rl_flow_idle(feeding->flow, &timeout_ms, &error), &error) != RELIVE_OK)
            return;
        watched[2].fd = rl_flow_descriptor(feeding->flow);
    }
    poll(watched, COUNT_OF(watched), timeout_ms);
}

/* ---- The whole ---- */

static relive_status feed_all(struct feeding *feeding, struct intake_counts *counts,
                              relive_error *error)
{
    struct intake_request request = feeding->reading->request;
    request.hooks = (struct intake_hooks){goes_on, await_input, left_out, feeding};
    const struct intake_target target = {.begin = begin,
                                         .check = check,
                                         .recall = recall,
                                         .add = add,
                                         .flush = flush,
                                         .context = feeding};
    relive_status status = open_if_stored(feeding, error);
    if (status == RELIVE_OK)
        status = rl_intake(&request, &target, counts, error);
    progress_clear(&feeding->reading->progress);
    relive_error later;
    if (feeding->flow && feeding->failure.status == RELIVE_OK) {
        if (status == RELIVE_OK)
            keep(feeding, rl_flow_finish(feeding->flow, &later), &later);
        else
            flush(feeding, &later);
    }
    if (feeding->failure.status == RELIVE_OK) {
        /* A pipe that stays open has no other end. */
        if (status != RELIVE_TIMEOUT || !feeding->is_pipe)
            return status;
        return feeding->flow ? rl_flow_check_whole(feeding->flow, error) : RELIVE_OK;
    }
    *error = feeding->failure;
    return error->status;
}

void feed_flow(const struct invocation *call, const struct flow_options *options,
               struct reading *reading)
{
    struct feeding feeding = {.call = call,
                              .options = options,
                              .reading = reading,
                              .field = call->flags[FLAG_FILENAME_FIELD].text,
                              .member = rl_buffer(rl_system_allocator()),
                              .named = rl_buffer(rl_system_allocator()),
                              .arena = rl_arena(rl_system_allocator())};
    struct intake_counts counts = {0};
    relive_error error;
    relive_status status = feed_all(&feeding, &counts, &error);
    /* A reader that leaves is no news, and a full disk is reported with the output. */
    if (status == RELIVE_STOPPED && !output_is_open())
        status = RELIVE_OK;
    report_check(status, &error);
    if (status != RELIVE_OK && counts.has_unnamed_rows)
        report_note("what the flow has stored is kept; only --source lets it know the rows of a "
                    "pipe again");
    else if (status != RELIVE_OK && feeding.flow && feeding.is_storing)
        report_note("what the flow has stored is kept; run it again to go on from there");
    report_check(rl_flow_close(feeding.flow, &error), &error);
    rl_buffer_free(&feeding.member);
    rl_buffer_free(&feeding.named);
    rl_arena_free(&feeding.arena);
}
