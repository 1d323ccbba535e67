/* Results for the batches that have closed: from Spark, else the log, else the actor's own. */
#include "base/error.h"
#include "runtime/flows/protocol.h"
#include "runtime/flows/series.h"
#include "runtime/flows/spark.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    RESULTS_IN_A_COMMAND = 8192,
    /* Inputs wait in their actors until the results come. Past this many, a job is started. */
    MAX_DEFERRED_WEIGHT = 4000000,
    CLAIM_WEIGHT = 8,
    /* A Spark that hangs would otherwise hold up each chunk for its whole time limit. */
    REST_AFTER_FAILURE_MS = 60000
};

#define CLAIMS(buffer) ITEMS(struct claim, buffer)
#define CLAIM_COUNT(buffer) LENGTH(struct claim, buffer)
#define BATCHES(claim) ITEMS(struct due_batch, &(claim)->batches)
#define BATCH_COUNT(claim) LENGTH(struct due_batch, &(claim)->batches)

relive_status rl_claims_add(struct buffer *claims, const struct role *role, const char *actor,
                            bool is_for_all_copies, struct slice reply, relive_error *error)
{
    struct reader notes = rl_reader(reply);
    (void)rl_reply_head_read(&notes);
    if (!notes.left)
        return RELIVE_OK;
    struct claim *claim = (struct claim *)(void *)rl_buffer_extend(claims, sizeof *claim);
    if (!claim)
        return rl_no_memory(error);
    *claim = (struct claim){.role = role,
                            .actor = rl_copy_text(role->allocator, actor, strlen(actor)),
                            .is_for_all_copies = is_for_all_copies,
                            .batches = rl_buffer(role->allocator)};
    while (rl_read_u8(&notes) == NOTE_BATCH) {
        struct due_batch batch = {.number = rl_read_varint(&notes)};
        batch.first_seq = rl_read_varint(&notes);
        batch.last_seq = rl_read_varint(&notes);
        batch.start = (int64_t)rl_read_u64(&notes);
        rl_buffer_append(&claim->batches, &batch, sizeof batch);
    }
    return claim->actor && !claim->batches.failed ? RELIVE_OK : rl_no_memory(error);
}

void rl_claims_free(struct buffer *claims)
{
    for (size_t i = 0; i < CLAIM_COUNT(claims); i++) {
        rl_release(claims->allocator, CLAIMS(claims)[i].actor);
        rl_buffer_free(&CLAIMS(claims)[i].batches);
    }
    rl_buffer_free(claims);
}

/* ---- Results ---- */

static relive_status send_results(struct flow *flow, const struct claim *claim,
                                  const struct buffer *results, relive_error *error)
{
    if (!claim->is_for_all_copies)
        return rl_flow_call(flow, claim->actor, COMMAND_RESULTS, results, NULL, error);
    relive_status status = RELIVE_OK;
    for (uint32_t copy = 0; status == RELIVE_OK && copy < claim->role->node->copies; copy++) {
        char actor[RELIVE_MAX_NAME_BYTES + 1];
        (void)snprintf(actor, sizeof actor, "%.*s%" PRIu32, (int)strlen(claim->actor) - 1,
                       claim->actor, copy);
        status = rl_flow_call(flow, actor, COMMAND_RESULTS, results, NULL, error);
    }
    return status;
}

static relive_status read_spark_result(const struct role *role, const struct spark_result *result,
                                       union figures *figures, relive_error *error)
{
    if (!role->user) {
        figures->summary = rl_summary_from(result->count, result->sum, result->avg,
                                           result->sd * result->sd, result->min, result->max);
        figures->median = result->median;
        return RELIVE_OK;
    }
    struct arena arena = rl_arena(role->allocator);
    const struct json *object;
    relive_status status = rl_json_parse(result->json, RELIVE_MAX_NESTING, &arena, &object, error);
    for (size_t i = 0; status == RELIVE_OK && i < role->words; i++) {
        const char *field = role->user->fields[i];
        const struct json *found = rl_object_field(object, field);
        if (found && found->kind == JSON_NULL)
            figures->fields[i] = __builtin_nan("");
        else if (!rl_object_number(object, field, &figures->fields[i]))
            status = rl_fail(error, RELIVE_FAILED, "a result of %.200s has no number " QUOTED,
                             role->user->spark_job, field);
    }
    rl_arena_free(&arena);
    return status;
}

/* Spark's come from the job, the log's from the series, and with neither the actor has its own. */
static relive_status deliver(struct flow *flow, const struct claim *claim,
                             const struct spark_job *job, struct series *series,
                             relive_error *error)
{
    const struct role *role = claim->role;
    enum state_function source = job ? SPARK_BATCH : series ? LOG_BATCH : COLLECT_LOCAL;
    struct buffer results = rl_buffer(role->allocator);
    relive_status status = RELIVE_OK;
    for (size_t i = 0; status == RELIVE_OK && i < BATCH_COUNT(claim); i++) {
        union figures figures;
        struct members members;
        if (job)
            status = read_spark_result(role, rl_spark_result(job, claim->first_in_job + i),
                                       &figures, error);
        else if (series && !(status = rl_series_pick(series, &BATCHES(claim)[i], &members, error)))
            status = rl_type_batch(role, members.inputs, members.count, &figures, error);
        if (status != RELIVE_OK)
            break;
        rl_buffer_append_varint(&results, BATCHES(claim)[i].number);
        rl_buffer_append_u8(&results, (uint8_t)source);
        rl_buffer_append_varint(&results, job || series ? role->words * sizeof(uint64_t) : 0);
        if (job || series)
            rl_figures_save(&results, role, figures.words);
        if ((i + 1) % RESULTS_IN_A_COMMAND == 0 || i + 1 == BATCH_COUNT(claim)) {
            status = send_results(flow, claim, &results, error);
            rl_buffer_clear(&results);
        }
    }
    rl_buffer_free(&results);
    return status;
}

/* The journal is always there, so it also serves an actor that has only spark-batch. */
static bool reads_log(const struct flow_node *node)
{
    return node->enabled[LOG_BATCH] || !node->enabled[COLLECT_LOCAL];
}

static relive_status serve_without_spark(struct flow *flow, const struct claim *claim,
                                         relive_error *error)
{
    const struct flow_node *node = claim->role->node;
    if (!reads_log(node))
        return deliver(flow, claim, NULL, NULL, error);
    struct series series;
    relive_error cause;
    relive_status status =
        rl_series_read(relive_system_journal(flow->system), claim, &series, &cause);
    if (status == RELIVE_OK) {
        status = deliver(flow, claim, NULL, &series, error);
    } else if (node->enabled[COLLECT_LOCAL] && !flow->options.no_fallback) {
        rl_log(&flow->host, RELIVE_LOG_WARNING, status, claim->actor,
               "log-batch falls back to collect-local: %s", cause.message);
        status = deliver(flow, claim, NULL, NULL, error);
    } else {
        rl_error_copy(error, &cause);
    }
    rl_series_free(&series);
    return status;
}

/* Frees the claims. `job` has succeeded, or is NULL. */
static relive_status serve(struct flow *flow, struct buffer *claims, const struct spark_job *job,
                           relive_error *error)
{
    size_t first_call = rl_flow_call_count(flow);
    relive_status status = RELIVE_OK;
    for (size_t i = 0; status == RELIVE_OK && i < CLAIM_COUNT(claims); i++)
        status = job ? deliver(flow, &CLAIMS(claims)[i], job, NULL, error)
                     : serve_without_spark(flow, &CLAIMS(claims)[i], error);
    if (status == RELIVE_OK)
        status = rl_flow_await(flow, error);
    rl_flow_forget(flow, first_call);
    rl_claims_free(claims);
    return status;
}

/* ---- Spark ---- */

static relive_status fall_back(struct flow *flow, const struct flow_node *node,
                               const relive_error *cause, relive_error *error)
{
    if (flow->options.no_fallback)
        return rl_fail(error, RELIVE_FAILED, "spark-batch of " QUOTED " may not fall back: %s",
                       node->name, cause->message);
    rl_log(&flow->host, RELIVE_LOG_WARNING, cause->status, NULL,
           "spark-batch of " QUOTED " falls back to %s: %s", node->name,
           rl_state_function_name(reads_log(node) ? LOG_BATCH : COLLECT_LOCAL), cause->message);
    return RELIVE_OK;
}

static bool has_job(const struct role *role)
{
    return role->node->batch == SPARK_BATCH && (!role->user || role->user->spark_job);
}

relive_status rl_batches_prepare(struct flow *flow, relive_error *error)
{
    relive_status status = RELIVE_OK;
    for (size_t i = 0; status == RELIVE_OK && i < flow->cast.spec->node_count; i++) {
        const struct role *role = &flow->cast.roles[i];
        relive_error cause;
        if (role->node->batch != SPARK_BATCH)
            continue;
        if (!has_job(role))
            rl_error_set(&cause, RELIVE_NOT_FOUND, "its type has no Spark job");
        else if (rl_spark_available(&cause) != RELIVE_OK)
            flow->spark_rests_until = INT64_MAX;
        else
            continue;
        status = fall_back(flow, role->node, &cause, error);
    }
    return status;
}

static bool uses_spark(const struct flow *flow, const struct role *role)
{
    return has_job(role) && rl_monotonic_ns(&flow->host) >= flow->spark_rests_until;
}

static void export_inputs(struct spark_job *job, const struct input *inputs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (inputs[i].text)
            rl_spark_add_event(job, rl_slice_of(inputs[i].text));
        else
            rl_spark_add_value(job, inputs[i].value);
}

static relive_status export_claim(struct flow *flow, struct spark_job *job, struct claim *claim,
                                  relive_error *error)
{
    struct series series;
    relive_status status =
        rl_series_read(relive_system_journal(flow->system), claim, &series, error);
    size_t exported = LENGTH(struct input, &series.inputs);
    if (status == RELIVE_OK) {
        rl_spark_begin_series(job);
        export_inputs(job, ITEMS(struct input, &series.inputs), exported);
    }
    for (size_t i = 0; status == RELIVE_OK && i < BATCH_COUNT(claim); i++) {
        struct members members;
        if ((status = rl_series_pick(&series, &BATCHES(claim)[i], &members, error)) != RELIVE_OK)
            break;
        if (members.first == SIZE_MAX) {
            export_inputs(job, members.inputs, members.count);
            members.first = exported;
            exported += members.count;
        }
        claim->first_in_job = rl_spark_add_batch(job, members.first, members.count) - i;
    }
    rl_series_free(&series);
    return status;
}

static void end_errand(struct errand *errand)
{
    rl_spark_free(errand->job);
    errand->job = NULL;
    rl_claims_free(&errand->claims);
}

static relive_status abandon(struct flow *flow, struct errand *errand, const relive_error *cause,
                             relive_error *error)
{
    flow->spark_rests_until = rl_deadline_in(&flow->host, REST_AFTER_FAILURE_MS);
    relive_status status = fall_back(flow, CLAIMS(&errand->claims)->role->node, cause, error);
    if (status == RELIVE_OK)
        status = serve(flow, &errand->claims, NULL, error);
    end_errand(errand);
    return status;
}

/* The errand has claims. On return it has a running job, or else nothing. */
static relive_status start(struct flow *flow, struct errand *errand, relive_error *error)
{
    const struct role *role = CLAIMS(&errand->claims)->role;
    if (!uses_spark(flow, role))
        return serve(flow, &errand->claims, NULL, error);
    struct spark_options options = {.master = flow->options.spark_master,
                                    .folder = flow->options.spark_folder,
                                    .timeout_ms = flow->options.spark_timeout_ms,
                                    .script = role->user ? role->user->spark_job : NULL,
                                    .params = role->user ? role->node->params_json : NULL};
    relive_error cause;
    relive_status status = rl_spark_new(&flow->host, &options, &errand->job, &cause);
    for (size_t i = 0; status == RELIVE_OK && i < CLAIM_COUNT(&errand->claims); i++)
        status = export_claim(flow, errand->job, &CLAIMS(&errand->claims)[i], &cause);
    if (status == RELIVE_OK)
        status = rl_spark_start(errand->job, &cause);
    return status == RELIVE_OK ? status : abandon(flow, errand, &cause, error);
}

/* All are checked before any is journaled, so that a bad job can still fall back. */
static relive_status check_results(const struct errand *errand, relive_error *error)
{
    relive_status status = RELIVE_OK;
    for (size_t i = 0; i < CLAIM_COUNT(&errand->claims); i++) {
        const struct claim *claim = &CLAIMS(&errand->claims)[i];
        union figures figures;
        for (size_t j = 0; status == RELIVE_OK && claim->role->user && j < BATCH_COUNT(claim); j++)
            status = read_spark_result(claim->role,
                                       rl_spark_result(errand->job, claim->first_in_job + j),
                                       &figures, error);
    }
    return status;
}

static relive_status follow(struct flow *flow, struct errand *errand, bool waits,
                            relive_error *error)
{
    relive_status status = RELIVE_OK;
    while (status == RELIVE_OK && errand->job) {
        relive_error cause;
        bool is_done = false;
        if (rl_spark_poll(errand->job, &is_done, &cause) != RELIVE_OK ||
            (is_done && check_results(errand, &cause) != RELIVE_OK))
            return abandon(flow, errand, &cause, error);
        if (is_done) {
            status = serve(flow, &errand->claims, errand->job, error);
            end_errand(errand);
        } else if (!waits) {
            break;
        } else if (flow->options.is_interrupted && flow->options.is_interrupted()) {
            status = rl_fail(error, RELIVE_STOPPED,
                             "stopped while Spark was at work; the next run starts its job again");
        } else {
            status = rl_flow_listen(flow, SPARK_POLL_MS, error);
        }
    }
    return status;
}

/* Moves to the errand all the deferred claims that one script serves. */
static relive_status fill_errand(struct flow *flow, relive_error *error)
{
    struct claim *claims = CLAIMS(&flow->deferred);
    const struct role *first = claims->role;
    if (!rl_buffer_reserve(&flow->errand.claims, flow->deferred.size))
        return rl_no_memory(error);
    size_t kept = 0;
    for (size_t i = 0; i < CLAIM_COUNT(&flow->deferred); i++)
        if (claims[i].role == first || (!first->user && !claims[i].role->user))
            rl_buffer_append(&flow->errand.claims, &claims[i], sizeof *claims);
        else
            claims[kept++] = claims[i];
    flow->deferred.size = kept * sizeof *claims;
    if (!kept)
        flow->deferred_weight = 0;
    return RELIVE_OK;
}

relive_status rl_batches_advance(struct flow *flow, bool waits, relive_error *error)
{
    relive_status status = follow(flow, &flow->errand, waits, error);
    while (status == RELIVE_OK && !flow->errand.job && flow->deferred.size) {
        status = fill_errand(flow, error);
        if (status == RELIVE_OK)
            status = start(flow, &flow->errand, error);
        if (status == RELIVE_OK && waits)
            status = follow(flow, &flow->errand, true, error);
    }
    return status;
}

/* Starting Spark takes seconds, so claims gather until the input pauses, or there are too many. */
static relive_status defer(struct flow *flow, struct buffer *claims, relive_error *error)
{
    if (!rl_buffer_reserve(&flow->deferred, claims->size))
        return rl_no_memory(error);
    for (size_t i = 0; i < CLAIM_COUNT(claims); i++) {
        const struct claim *claim = &CLAIMS(claims)[i];
        flow->deferred_weight += CLAIM_WEIGHT + BATCH_COUNT(claim) +
                                 BATCHES(claim)[BATCH_COUNT(claim) - 1].last_seq -
                                 BATCHES(claim)->first_seq;
    }
    rl_buffer_append(&flow->deferred, claims->data, claims->size);
    rl_buffer_free(claims);
    if (flow->deferred_weight <= MAX_DEFERRED_WEIGHT)
        return RELIVE_OK;
    relive_status status = follow(flow, &flow->errand, true, error);
    return status == RELIVE_OK ? rl_batches_advance(flow, false, error) : status;
}

relive_status rl_batches_submit(struct flow *flow, struct buffer *claims, relive_error *error)
{
    if (!claims->size)
        return RELIVE_OK;
    const struct role *role = CLAIMS(claims)->role;
    if (!role->waits && uses_spark(flow, role))
        return defer(flow, claims, error);
    struct errand errand = {.claims = *claims};
    *claims = rl_buffer(claims->allocator);
    relive_status status = start(flow, &errand, error);
    if (status == RELIVE_OK)
        status = follow(flow, &errand, true, error);
    end_errand(&errand);
    return status;
}

struct census {
    struct flow *flow;
    bool has_ended;
    struct buffer names; /* each with its NUL */
};

static bool may_lack(const struct role *role, bool has_ended)
{
    return role && role->node->batch == SPARK_BATCH && !role->waits &&
           (role->span.unit == SPAN_ALL) == has_ended;
}

static relive_status count_actor(void *context, const relive_actor_info *info)
{
    struct census *census = context;
    if (may_lack(rl_cast_find(&census->flow->cast, info->actor), census->has_ended))
        rl_buffer_append(&census->names, info->actor, strlen(info->actor) + 1);
    return census->names.failed ? RELIVE_NO_MEMORY : RELIVE_OK;
}

static relive_status ask_all(struct census *census, relive_error *error)
{
    struct flow *flow = census->flow;
    const char *names = (const char *)census->names.data;
    uint8_t has_ended = census->has_ended;
    struct buffer command = {.data = &has_ended, .size = 1};
    size_t first_call = rl_flow_call_count(flow), call = first_call;
    relive_status status = RELIVE_OK;
    for (size_t at = 0; !status && at < census->names.size; at += strlen(names + at) + 1)
        status = rl_flow_call(flow, names + at, COMMAND_REPORT, &command, NULL, error);
    if (status == RELIVE_OK)
        status = rl_flow_await(flow, error);
    for (size_t at = 0; !status && at < census->names.size; at += strlen(names + at) + 1)
        status = rl_claims_add(&flow->deferred, rl_cast_find(&flow->cast, names + at), names + at,
                               false, rl_flow_reply(flow, call++), error);
    rl_flow_forget(flow, first_call);
    return status;
}

relive_status rl_batches_gather(struct flow *flow, bool has_ended, relive_error *error)
{
    bool is_needed = false;
    for (size_t i = 0; i < flow->cast.spec->node_count; i++)
        is_needed |= may_lack(&flow->cast.roles[i], has_ended);
    if (!is_needed)
        return RELIVE_OK;
    struct census census = {flow, has_ended, rl_buffer(flow->host.allocator)};
    relive_status status =
        relive_list_actors(relive_system_journal(flow->system), count_actor, &census, error);
    if (status == RELIVE_OK)
        status = ask_all(&census, error);
    rl_buffer_free(&census.names);
    return status;
}

void rl_batches_free(struct flow *flow)
{
    end_errand(&flow->errand);
    rl_claims_free(&flow->deferred);
}
