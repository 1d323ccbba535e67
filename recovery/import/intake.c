/* The passes of an intake: check every file, then store each from where its progress stands. */
#include "recovery/import/intake.h"

#include "base/error.h"
#include "base/host.h"
#include "recovery/import/progress.h"

#include <inttypes.h>
#include <relive/limits.h>
#include <sys/stat.h>

enum {
    ROWS_BETWEEN_ASKS = 4096,
    /* A pipe's rows wait this long for company, so a fast one does not pay a sync for each read. */
    LINGER_MS = 20,
};

struct input {
    const char *path;
    const char *label; /* in messages */
    const char *name;  /* that the store knows it by, or NULL */
    struct rows *rows; /* NULL while it is closed */
    struct time_column times;
    bool is_checked;
    bool starts_over; /* its progress does not fit it, so ids alone tell what is stored */
};

struct intake {
    const struct intake_request *request;
    const struct intake_target *target;
    struct intake_counts *counts;
    struct host host;
    struct input *inputs;
    size_t input_count;
};

enum purpose {
    SURVEY, /* a check that lets ambiguous times pass, since later ones may settle them */
    CHECK,
    STORE,
};

struct pass {
    struct intake *intake;
    struct input *input;
    enum purpose purpose;
    uint64_t rows; /* good and bad */
    bool met_ambiguity;

    bool knows_stored;
    struct progress stored;
    uint64_t beyond; /* see rl_progress_get */
    struct progress read;

    bool is_adding;
    int64_t flush_at; /* 0 while nothing waits for a commit */
};

/* ---- Progress ---- */

static bool may_start_over(const struct pass *pass)
{
    return pass->intake->target->has_ids && pass->stored.has_ids;
}

static relive_status look_up_progress(struct pass *pass, relive_error *error)
{
    const struct intake_target *target = pass->intake->target;
    const struct input *input = pass->input;
    relive_status status = target->recall(target->context, &pass->stored, &pass->beyond, error);
    if (may_start_over(pass)) {
        pass->beyond = 0;
        /* A pipe cannot go back for the rows that it has passed, should they turn out to differ. */
        if (input->starts_over || (pass->purpose == STORE && !input->is_checked))
            pass->stored = (struct progress){0};
    }
    pass->read.has_ids =
        target->has_ids && (pass->stored.has_ids || pass->stored.rows + pass->beyond == 0);
    pass->knows_stored = true;
    return status;
}

static relive_status meet_change(struct pass *pass, relive_error *error)
{
    if (may_start_over(pass) && pass->purpose != STORE) {
        pass->input->starts_over = true;
        return RELIVE_OK;
    }
    return rl_fail(error, RELIVE_CONFLICT,
                   "%s: the store has %" PRIu64 " rows from " QUOTED ", and %s. If it is other "
                   "data, give it a name of its own with --source; all its rows are then added",
                   pass->input->label, pass->stored.rows + pass->beyond, pass->input->name,
                   pass->read.rows < pass->stored.rows ? "this has fewer"
                                                       : "this starts with different ones");
}

/* ---- One pass over one input ---- */

static relive_status add(struct pass *pass, const int64_t *time, const struct progress *before,
                         relive_error *error)
{
    struct intake *intake = pass->intake;
    const struct intake_target *target = intake->target;
    intake->counts->has_unnamed_rows |= !pass->input->name && !target->has_ids;
    if (!pass->flush_at)
        pass->flush_at = rl_deadline_in(&intake->host, LINGER_MS);
    bool is_repeat = false;
    relive_status status =
        target->add(target->context, time, before, &pass->read, &is_repeat, error);
    intake->counts->skipped += is_repeat;
    pass->is_adding = status == RELIVE_OK;
    return status;
}

static relive_status flush(struct pass *pass, relive_error *error)
{
    const struct intake_target *target = pass->intake->target;
    relive_status status = pass->is_adding ? target->flush(target->context, error) : RELIVE_OK;
    pass->is_adding &= status == RELIVE_OK;
    pass->flush_at = 0;
    return status;
}

static relive_status take_good(struct pass *pass, const struct row *row, const int64_t *time,
                               relive_error *error)
{
    relive_status status = pass->knows_stored ? RELIVE_OK : look_up_progress(pass, error);
    if (status != RELIVE_OK || (pass->purpose != STORE && pass->read.rows >= pass->stored.rows))
        return status;
    const struct progress before = pass->read;
    rl_progress_add(&pass->read, row->canonical);
    if (pass->read.rows > pass->stored.rows + pass->beyond)
        return add(pass, time, &before, error);
    if (pass->read.rows == pass->stored.rows && pass->read.hash != pass->stored.hash)
        return meet_change(pass, error);
    pass->intake->counts->skipped += pass->purpose == STORE;
    return RELIVE_OK;
}

/* `why` is the reader's or the target's. */
static relive_status take_bad(struct pass *pass, relive_error *why, relive_error *error)
{
    const struct intake_request *request = pass->intake->request;
    if (!request->skips_bad) {
        pass->intake->counts->bad++;
        return rl_fail(error, RELIVE_INVALID, "%s: %s. Mend it, or leave it out with --skip-bad",
                       pass->input->label, why->message);
    }
    if (pass->purpose == STORE) {
        pass->intake->counts->bad++;
        rl_error_prefix(why, RELIVE_INVALID, "%s", pass->input->label);
        request->hooks.left_out(request->hooks.context, why->message);
    }
    return RELIVE_OK;
}

/* RELIVE_INVALID for a bad row. RELIVE_CONFLICT if nothing is wrong but that its time is ambiguous.
 */
static relive_status check_row(struct pass *pass, const struct row *row, int64_t *time,
                               relive_error *error)
{
    const struct intake_target *target = pass->intake->target;
    const char *field = pass->intake->request->time;
    if (row->json.size > RELIVE_MAX_PAYLOAD_BYTES)
        return rl_fail(error, RELIVE_INVALID,
                       "line %" PRIu64 ": as JSON the row is past the limit of %zu bytes",
                       row->line, RELIVE_MAX_PAYLOAD_BYTES);
    struct row rest = *row;
    if (field)
        rest.values++; /* the time was wanted first */
    if (target->check(target->context, &rest, error) != RELIVE_OK)
        return RELIVE_INVALID;
    if (!field)
        return RELIVE_OK;
    relive_status status = rl_time_column_read(&pass->input->times, row->values->text, time, error);
    if (status != RELIVE_OK)
        return rl_context(error, status, "line %" PRIu64 ", column " QUOTED, row->line, field);
    return RELIVE_OK;
}

static relive_status take_row(struct pass *pass, const struct row *row, relive_error *error)
{
    int64_t time = 0;
    relive_error why;
    relive_status status = check_row(pass, row, &time, &why);
    if (status == RELIVE_INVALID)
        return take_bad(pass, &why, error);
    /* Not even --skip-bad passes over an ambiguous time: it would drop good rows by the dozen. */
    if (status != RELIVE_OK && pass->purpose != SURVEY)
        return rl_fail(error, status, "%s: %s", pass->input->label, why.message);
    pass->met_ambiguity |= status != RELIVE_OK;
    return take_good(pass, row, pass->intake->request->time ? &time : NULL, error);
}

static relive_status ask_to_go_on(const struct pass *pass, relive_error *error)
{
    const struct intake_hooks *hooks = &pass->intake->request->hooks;
    const struct input *input = pass->input;
    const struct intake_place place = {pass->purpose != STORE, pass->rows,
                                       rl_rows_bytes_read(input->rows), rl_rows_size(input->rows)};
    if (hooks->goes_on(hooks->context, &place))
        return RELIVE_OK;
    return rl_fail(error, RELIVE_TIMEOUT, "%s: interrupted after %" PRIu64 " rows", input->label,
                   pass->rows);
}

static relive_status await_input(struct pass *pass, relive_error *error)
{
    const struct intake_hooks *hooks = &pass->intake->request->hooks;
    int64_t left_ms = (pass->flush_at - rl_monotonic_ns(&pass->intake->host)) / NANOSECONDS_PER_MS;
    relive_status status = left_ms > 0 ? RELIVE_OK : flush(pass, error);
    if (status != RELIVE_OK)
        return status;
    hooks->await_input(hooks->context, rl_rows_descriptor(pass->input->rows),
                       left_ms > 0 ? (int)left_ms : -1);
    return ask_to_go_on(pass, error);
}

static relive_status read_rows(struct pass *pass, relive_error *error)
{
    relive_status status = ask_to_go_on(pass, error);
    while (status == RELIVE_OK) {
        struct row row;
        relive_error why;
        enum rows_outcome outcome = rl_rows_next(pass->input->rows, &row, &why);
        if (outcome == ROWS_END)
            break;
        if (outcome == ROWS_FAILED)
            return rl_fail(error, why.status, "%s: %s", pass->input->label, why.message);
        if (outcome == ROWS_WAITING) {
            status = await_input(pass, error);
            continue;
        }
        status = outcome == ROWS_ROW ? take_row(pass, &row, error) : take_bad(pass, &why, error);
        if (++pass->rows % ROWS_BETWEEN_ASKS == 0 && status == RELIVE_OK)
            status = ask_to_go_on(pass, error);
    }
    return status;
}

/* Takes a pass with its first three fields set. Whatever ends it, the rows before that are kept. */
static relive_status run_pass(struct pass *pass, relive_error *error)
{
    struct input *input = pass->input;
    const struct intake_target *target = pass->intake->target;
    const struct intake_pass shown = {input->name, input->label, input->rows,
                                      pass->purpose == STORE};
    relive_status status = target->begin(target->context, &shown, error);
    if (status != RELIVE_OK)
        return rl_context(error, status, "%s", input->label);
    status = read_rows(pass, error);
    if (status == RELIVE_OK && !pass->knows_stored)
        status = look_up_progress(pass, error);
    if (status == RELIVE_OK && pass->read.rows < pass->stored.rows)
        status = meet_change(pass, error);
    relive_status flushed = flush(pass, error);
    return flushed == RELIVE_OK ? status : flushed;
}

/* ---- Inputs ---- */

static bool is_standard_input(const struct input *input)
{
    return strcmp(input->path, "-") == 0;
}

/* A pipe's path, such as /dev/fd/63, says nothing of what is in it. */
static bool is_stream(const char *path)
{
    struct stat facts;
    return stat(path, &facts) == 0 && !S_ISREG(facts.st_mode) && !S_ISDIR(facts.st_mode);
}

static const char *name_of(const struct intake_request *request, const struct input *input)
{
    if (request->source)
        return request->source;
    if (is_standard_input(input) || is_stream(input->path) ||
        strcmp(input->path, "/dev/stdin") == 0)
        return NULL;
    const char *slash = strrchr(input->path, '/');
    return slash ? slash + 1 : input->path;
}

/* Two inputs of one name would share their progress. */
static relive_status check_name(struct intake *intake, struct input *input, relive_error *error)
{
    for (const struct input *other = intake->inputs; other != input && input->name; other++) {
        if (!other->name || strcmp(other->name, input->name) != 0)
            continue;
        if (!intake->target->has_ids)
            return rl_fail(error, RELIVE_INVALID,
                           QUOTED " and " QUOTED " would both be known as " QUOTED
                                  "; give them one at a time, each with its own --source",
                           other->path, input->path, input->name);
        input->starts_over = true;
    }
    return RELIVE_OK;
}

static relive_status list_inputs(struct intake *intake, relive_error *error)
{
    const struct intake_request *request = intake->request;
    size_t count = 0;
    while (request->paths[count])
        count++;
    intake->inputs = rl_allocate_zeroed(intake->host.allocator, count + 1, sizeof *intake->inputs);
    if (!intake->inputs)
        return rl_no_memory(error);
    intake->input_count = count;
    relive_status status = RELIVE_OK;
    for (size_t i = 0; i < count && status == RELIVE_OK; i++) {
        struct input *input = &intake->inputs[i];
        input->path = request->paths[i];
        input->label = is_standard_input(input) ? "standard input" : input->path;
        input->name = name_of(request, input);
        input->times = request->times;
        status = check_name(intake, input, error);
    }
    return status;
}

static relive_status open_input(struct intake *intake, struct input *input, relive_error *error)
{
    if (input->rows)
        return RELIVE_OK;
    relive_status status = rl_rows_open(input->path, intake->host.allocator, &input->rows, error);
    if (status != RELIVE_OK)
        return rl_context(error, status, "%s", input->label);
    rl_rows_never_wait(input->rows);
    if (intake->request->time)
        status = rl_rows_want(input->rows, intake->request->time, true, error);
    if (status == RELIVE_OK && intake->target->want)
        status = intake->target->want(intake->target->context, input->rows, error);
    return status;
}

static void close_input(struct input *input)
{
    rl_rows_close(input->rows);
    input->rows = NULL;
}

static relive_status check_and_rewind(struct pass *pass, relive_error *error)
{
    relive_status status = run_pass(pass, error);
    return status == RELIVE_OK ? rl_rows_rewind(pass->input->rows, error) : status;
}

static relive_status check_input(struct intake *intake, struct input *input, relive_error *error)
{
    if (!is_standard_input(input) && is_stream(input->path))
        return RELIVE_OK;
    relive_status status = open_input(intake, input, error);
    if (status != RELIVE_OK || !rl_rows_can_rewind(input->rows))
        return status;
    struct pass pass = {.intake = intake, .input = input, .purpose = SURVEY};
    status = check_and_rewind(&pass, error);
    /* What the survey learnt may change how its earlier times read. */
    if (status == RELIVE_OK && (pass.met_ambiguity || input->times.order == ORDER_MIXED)) {
        pass = (struct pass){.intake = intake, .input = input, .purpose = CHECK};
        status = check_and_rewind(&pass, error);
    }
    input->is_checked = true;
    /* There may be more files than descriptors. */
    if (intake->input_count > 1 && !is_standard_input(input))
        close_input(input);
    return status;
}

static relive_status store_input(struct intake *intake, struct input *input, relive_error *error)
{
    struct pass pass = {.intake = intake, .input = input, .purpose = STORE};
    relive_status status = open_input(intake, input, error);
    if (status == RELIVE_OK)
        status = run_pass(&pass, error);
    close_input(input);
    return status;
}

relive_status rl_intake(const struct intake_request *request, const struct intake_target *target,
                        struct intake_counts *counts, relive_error *error)
{
    *counts = (struct intake_counts){0};
    struct intake intake = {
        .request = request, .target = target, .counts = counts, .host = rl_system_host()};
    relive_status status = list_inputs(&intake, error);
    for (size_t i = 0; i < intake.input_count && status == RELIVE_OK; i++)
        status = check_input(&intake, &intake.inputs[i], error);
    for (size_t i = 0; i < intake.input_count && status == RELIVE_OK; i++)
        status = store_input(&intake, &intake.inputs[i], error);

    for (size_t i = 0; i < intake.input_count; i++)
        close_input(&intake.inputs[i]);
    rl_release(intake.host.allocator, intake.inputs);
    return status;
}

struct slice rl_intake_stem(const char *name)
{
    const char *dot = strrchr(name, '.');
    return rl_slice(name, dot && dot != name ? (size_t)(dot - name) : strlen(name));
}
