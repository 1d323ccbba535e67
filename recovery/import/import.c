/* The passes of an import: check every file, then store each from where its progress stands. */
#include "recovery/import/import.h"

#include "base/error.h"
#include "base/host.h"
#include "recovery/import/mapping.h"
#include "recovery/owned_kinds.h"

#include <inttypes.h>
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

struct import {
    const struct import_request *request;
    struct import_counts *counts;
    struct host host;
    struct input *inputs;
    size_t input_count;
    relive_journal *journal; /* NULL if there is no store yet */
    struct cargo *cargo;     /* NULL until the store is needed for storing */
};

enum purpose {
    SURVEY, /* a check that lets ambiguous times pass, since later ones may settle them */
    CHECK,
    STORE,
};

struct pass {
    struct import *import;
    struct input *input;
    enum purpose purpose;
    struct mapping mapping;
    uint64_t rows; /* good and bad */
    bool met_ambiguity;

    bool knows_stored;
    struct agenda_key key;
    struct progress stored;
    uint64_t beyond; /* see rl_progress_get */
    struct progress read;

    bool is_adding;
    int64_t flush_at; /* 0 while nothing waits for a commit */
};

/* ---- The store ---- */

static relive_status open_store(struct import *import, relive_access access, relive_error *error)
{
    const struct import_request *request = import->request;
    relive_status status =
        request->hooks.open_store(request->hooks.context, access, &import->journal, error);
    if (access == RELIVE_READ && (status == RELIVE_NOT_FOUND || status == RELIVE_NOT_A_STORE))
        return RELIVE_OK; /* creating it decides whether the place will do */
    bool is_owned = false;
    if (status == RELIVE_OK)
        status = rl_kind_is_owned(import->journal, request->kind, &is_owned, error);
    if (is_owned)
        return rl_fail(error, RELIVE_CONFLICT,
                       "actors own the kind " QUOTED ", and rows would bypass their rules; give "
                       "another --kind, or hand them commands with `relive send`",
                       request->kind);
    return status;
}

static relive_status close_store(struct import *import, relive_error *error)
{
    rl_cargo_close(import->cargo);
    relive_status status = relive_journal_close(import->journal, error);
    import->cargo = NULL;
    import->journal = NULL;
    return status;
}

/* As late as can be, so that input which is refused makes no store. */
static relive_status prepare_to_store(struct import *import, relive_error *error)
{
    if (import->cargo)
        return RELIVE_OK;
    relive_status status = RELIVE_OK;
    if (!import->request->is_dry_run) {
        status = close_store(import, error);
        if (status == RELIVE_OK)
            status = open_store(import, RELIVE_CREATE, error);
    }
    if (status == RELIVE_OK)
        status = rl_cargo_open(&import->host, import->journal, &import->counts->imported,
                               &import->cargo, error);
    return status;
}

/* Only to read, unless another process owns it: then it is refused now, not after a long check. */
static relive_status look_at_store(struct import *import, relive_error *error)
{
    relive_status status = open_store(import, RELIVE_READ, error);
    relive_journal_info info = {RELIVE_JOURNAL_INFO_INIT};
    if (status != RELIVE_OK || !import->journal || import->request->is_dry_run)
        return status;
    status = relive_journal_describe(import->journal, &info, error);
    return status == RELIVE_OK && info.owner ? prepare_to_store(import, error) : status;
}

/* ---- Progress ---- */

static bool may_start_over(const struct pass *pass)
{
    return pass->import->request->id && pass->stored.has_ids;
}

static relive_status look_up_progress(struct pass *pass, relive_error *error)
{
    struct import *import = pass->import;
    const struct input *input = pass->input;
    relive_status status = pass->purpose == STORE ? prepare_to_store(import, error) : RELIVE_OK;
    if (input->name)
        pass->key = rl_progress_key(import->request->kind, input->name);
    if (status == RELIVE_OK && input->name && import->journal)
        status = rl_progress_get(import->journal, &pass->key, &pass->stored, &pass->beyond, error);
    if (may_start_over(pass)) {
        pass->beyond = 0;
        /* A pipe cannot go back for the rows that it has passed, should they turn out to differ. */
        if (input->starts_over || (pass->purpose == STORE && !input->is_checked))
            pass->stored = (struct progress){0};
    }
    pass->read.has_ids =
        import->request->id && (pass->stored.has_ids || pass->stored.rows + pass->beyond == 0);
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

static relive_status add(struct pass *pass, const struct cargo_row *row,
                         const struct progress *before, relive_error *error)
{
    struct import *import = pass->import;
    if (!pass->is_adding)
        rl_cargo_begin(import->cargo, pass->input->name ? &pass->key : NULL, before);
    import->counts->has_unnamed_rows |= !pass->input->name && !row->id.size;
    if (!pass->flush_at)
        pass->flush_at = rl_deadline_in(&import->host, LINGER_MS);
    bool is_repeat;
    relive_status status = rl_cargo_add(import->cargo, row, &pass->read, &is_repeat, error);
    import->counts->skipped += is_repeat;
    pass->is_adding = status == RELIVE_OK;
    return status;
}

static relive_status flush(struct pass *pass, relive_error *error)
{
    relive_status status = pass->is_adding ? rl_cargo_flush(pass->import->cargo, error) : RELIVE_OK;
    pass->is_adding &= status == RELIVE_OK;
    pass->flush_at = 0;
    return status;
}

static relive_status take_good(struct pass *pass, const struct row *row,
                               const struct cargo_row *event, relive_error *error)
{
    relive_status status = pass->knows_stored ? RELIVE_OK : look_up_progress(pass, error);
    if (status != RELIVE_OK || (pass->purpose != STORE && pass->read.rows >= pass->stored.rows))
        return status;
    const struct progress before = pass->read;
    rl_progress_add(&pass->read, row->canonical);
    if (pass->read.rows > pass->stored.rows + pass->beyond)
        return add(pass, event, &before, error);
    if (pass->read.rows == pass->stored.rows && pass->read.hash != pass->stored.hash)
        return meet_change(pass, error);
    pass->import->counts->skipped += pass->purpose == STORE;
    return RELIVE_OK;
}

/* `why` is the reader's or the mapping's. */
static relive_status take_bad(struct pass *pass, relive_error *why, relive_error *error)
{
    const struct import_request *request = pass->import->request;
    if (!request->skips_bad) {
        pass->import->counts->bad++;
        return rl_fail(error, RELIVE_INVALID, "%s: %s. Mend it, or leave it out with --skip-bad",
                       pass->input->label, why->message);
    }
    if (pass->purpose == STORE) {
        pass->import->counts->bad++;
        rl_error_prefix(why, RELIVE_INVALID, "%s", pass->input->label);
        request->hooks.left_out(request->hooks.context, why->message);
    }
    return RELIVE_OK;
}

static relive_status take_row(struct pass *pass, const struct row *row, relive_error *error)
{
    struct cargo_row event;
    relive_error why;
    relive_status status = rl_mapping_apply(&pass->mapping, row, &event, &why);
    if (status == RELIVE_INVALID)
        return take_bad(pass, &why, error);
    /* Not even --skip-bad passes over an ambiguous time: it would drop good rows by the dozen. */
    if (status != RELIVE_OK && pass->purpose != SURVEY)
        return rl_fail(error, status, "%s: %s", pass->input->label, why.message);
    pass->met_ambiguity |= status != RELIVE_OK;
    return take_good(pass, row, &event, error);
}

static relive_status ask_to_go_on(const struct pass *pass, relive_error *error)
{
    const struct import_hooks *hooks = &pass->import->request->hooks;
    const struct input *input = pass->input;
    const struct import_place place = {pass->purpose != STORE, pass->rows,
                                       rl_rows_bytes_read(input->rows), rl_rows_size(input->rows)};
    if (hooks->goes_on(hooks->context, &place))
        return RELIVE_OK;
    return rl_fail(error, RELIVE_TIMEOUT, "%s: interrupted after %" PRIu64 " rows", input->label,
                   pass->rows);
}

static relive_status await_input(struct pass *pass, relive_error *error)
{
    const struct import_hooks *hooks = &pass->import->request->hooks;
    int64_t left_ms = (pass->flush_at - rl_monotonic_ns(&pass->import->host)) / NANOSECONDS_PER_MS;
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
    relive_status status =
        rl_mapping_init(&pass->mapping, pass->import->request, input->name, &input->times, error);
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

static const char *name_of(const struct import_request *request, const struct input *input)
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
static relive_status check_name(struct import *import, struct input *input, relive_error *error)
{
    for (const struct input *other = import->inputs; other != input && input->name; other++) {
        if (!other->name || strcmp(other->name, input->name) != 0)
            continue;
        if (!import->request->id)
            return rl_fail(error, RELIVE_INVALID,
                           QUOTED " and " QUOTED " would both be known as " QUOTED
                                  "; import them one at a time, each with its own --source",
                           other->path, input->path, input->name);
        input->starts_over = true;
    }
    return RELIVE_OK;
}

static relive_status list_inputs(struct import *import, relive_error *error)
{
    const struct import_request *request = import->request;
    size_t count = 0;
    while (request->paths[count])
        count++;
    import->inputs = rl_allocate_zeroed(import->host.allocator, count + 1, sizeof *import->inputs);
    if (!import->inputs)
        return rl_no_memory(error);
    import->input_count = count;
    relive_status status = RELIVE_OK;
    for (size_t i = 0; i < count && status == RELIVE_OK; i++) {
        struct input *input = &import->inputs[i];
        input->path = request->paths[i];
        input->label = is_standard_input(input) ? "standard input" : input->path;
        input->name = name_of(request, input);
        input->times = request->times;
        status = check_name(import, input, error);
    }
    return status;
}

static relive_status open_input(struct import *import, struct input *input, relive_error *error)
{
    if (input->rows)
        return RELIVE_OK;
    relive_status status = rl_rows_open(input->path, import->host.allocator, &input->rows, error);
    if (status != RELIVE_OK)
        return rl_context(error, status, "%s", input->label);
    rl_rows_never_wait(input->rows);
    return rl_mapping_want(import->request, input->rows, error);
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

static relive_status check_input(struct import *import, struct input *input, relive_error *error)
{
    if (!is_standard_input(input) && is_stream(input->path))
        return RELIVE_OK;
    relive_status status = open_input(import, input, error);
    if (status != RELIVE_OK || !rl_rows_can_rewind(input->rows))
        return status;
    struct pass pass = {.import = import, .input = input, .purpose = SURVEY};
    status = check_and_rewind(&pass, error);
    /* What the survey learnt may change how its earlier times read. */
    if (status == RELIVE_OK && (pass.met_ambiguity || input->times.order == ORDER_MIXED)) {
        pass = (struct pass){.import = import, .input = input, .purpose = CHECK};
        status = check_and_rewind(&pass, error);
    }
    input->is_checked = true;
    /* There may be more files than descriptors. */
    if (import->input_count > 1 && !is_standard_input(input))
        close_input(input);
    return status;
}

static relive_status store_input(struct import *import, struct input *input, relive_error *error)
{
    struct pass pass = {.import = import, .input = input, .purpose = STORE};
    relive_status status = open_input(import, input, error);
    if (status == RELIVE_OK)
        status = run_pass(&pass, error);
    close_input(input);
    return status;
}

relive_status rl_import(const struct import_request *request, struct import_counts *counts,
                        relive_error *error)
{
    *counts = (struct import_counts){0};
    struct import import = {.request = request, .counts = counts, .host = rl_system_host()};
    relive_status status = list_inputs(&import, error);
    if (status == RELIVE_OK)
        status = look_at_store(&import, error);
    for (size_t i = 0; i < import.input_count && status == RELIVE_OK; i++)
        status = check_input(&import, &import.inputs[i], error);
    for (size_t i = 0; i < import.input_count && status == RELIVE_OK; i++)
        status = store_input(&import, &import.inputs[i], error);

    for (size_t i = 0; i < import.input_count; i++)
        close_input(&import.inputs[i]);
    rl_release(import.host.allocator, import.inputs);
    relive_status closed = close_store(&import, status == RELIVE_OK ? error : NULL);
    return status == RELIVE_OK ? closed : status;
}
