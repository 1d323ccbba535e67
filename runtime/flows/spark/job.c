/* A job's life: its export, its arguments, its time limit and its end.
 *
 * Items are numbered through all series, so to Spark a batch is just a range of positions. */
#include "runtime/flows/spark.h"

#include "base/array.h"
#include "base/error.h"
#include "base/number_text.h"
#include "runtime/flows/spark/find.h"
#include "runtime/flows/spark/process.h"
#include "runtime/flows/spark/results.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    PARTITION_BYTES = 4 << 20
};

/* Lines of JSON on their way to a folder of files. */
struct partitions {
    const char *folder;
    struct buffer lines;
    size_t written;
};

struct spark_job {
    struct host host;
    struct spark_options options;
    char submit[PATH_MAX], product_job[PATH_MAX], script[PATH_MAX];
    struct spark_folder folder;
    struct partitions items, batches;
    uint64_t item_count, series_start;
    size_t batch_count;
    struct spark_results results;
    struct spark_process process;
    int64_t deadline;
    relive_error failure; /* the first, which is final */
};

static bool has_failed(const struct spark_job *job)
{
    return job->failure.status != RELIVE_OK;
}

static relive_status outcome(const struct spark_job *job, relive_error *error)
{
    if (has_failed(job))
        rl_error_copy(error, &job->failure);
    return job->failure.status;
}

relive_status rl_spark_available(relive_error *error)
{
    char path[PATH_MAX];
    return rl_spark_find_submit(path, error);
}

static relive_status prepare(struct spark_job *job, relive_error *error)
{
    struct spark_options *options = &job->options;
    if (!options->master)
        options->master = "local[*]";
    if (!options->timeout_ms)
        options->timeout_ms = SPARK_DEFAULT_TIMEOUT_MS;
    relive_status status = rl_spark_find_submit(job->submit, error);
    if (status == RELIVE_OK)
        status = rl_spark_find_job(job->product_job, error);
    if (status == RELIVE_OK && options->script && !realpath(options->script, job->script))
        return rl_fail(error, RELIVE_NOT_FOUND, "cannot find the Spark job " QUOTED,
                       options->script);
    return status;
}

relive_status rl_spark_new(const struct host *host, const struct spark_options *options,
                           struct spark_job **job, relive_error *error)
{
    const struct allocator *allocator = host->allocator;
    struct spark_job *made = rl_allocate_zeroed(allocator, 1, sizeof *made);
    if (!made)
        return rl_no_memory(error);
    made->host = *host;
    made->options = *options;
    made->items = (struct partitions){"items", rl_buffer(allocator), 0};
    made->batches = (struct partitions){"batches", rl_buffer(allocator), 0};
    made->results =
        (struct spark_results){rl_buffer(allocator), rl_arena(allocator), !options->script};
    relive_status status = prepare(made, error);
    if (status == RELIVE_OK)
        *job = made;
    else
        rl_spark_free(made);
    return status;
}

void rl_spark_free(struct spark_job *job)
{
    if (!job)
        return;
    rl_spark_process_kill(&job->process);
    rl_spark_folder_remove(&job->folder);
    rl_buffer_free(&job->items.lines);
    rl_buffer_free(&job->batches.lines);
    rl_buffer_free(&job->results.batches);
    rl_arena_free(&job->results.texts);
    rl_release(job->host.allocator, job);
}

/* ---- Export ---- */

static void write_file(struct spark_job *job, const char *name, struct slice bytes)
{
    if (!has_failed(job) && !job->folder.path[0])
        (void)rl_spark_folder_make(&job->folder, job->options.folder, &job->failure);
    if (!has_failed(job))
        (void)rl_spark_folder_write(&job->folder, name, bytes, &job->failure);
}

static void flush(struct spark_job *job, struct partitions *partitions)
{
    if (partitions->lines.failed && !has_failed(job))
        (void)rl_no_memory(&job->failure);
    char name[64];
    snprintf(name, sizeof name, "%s/part-%05zu.json", partitions->folder, partitions->written++);
    write_file(job, name, rl_buffer_slice(&partitions->lines));
    rl_buffer_clear(&partitions->lines);
}

static void end_line(struct spark_job *job, struct partitions *partitions)
{
    rl_buffer_append_text(&partitions->lines, "}\n");
    if (partitions->lines.size >= PARTITION_BYTES)
        flush(job, partitions);
}

static struct buffer *begin_item(struct spark_job *job)
{
    rl_buffer_printf(&job->items.lines, "{\"position\":%" PRIu64 ",\"item\":", job->item_count++);
    return &job->items.lines;
}

void rl_spark_begin_series(struct spark_job *job)
{
    job->series_start = job->item_count;
}

void rl_spark_add_value(struct spark_job *job, double value)
{
    rl_float_write(begin_item(job), value, WIDTH_DOUBLE);
    end_line(job, &job->items);
}

void rl_spark_add_event(struct spark_job *job, struct slice json)
{
    rl_buffer_append(begin_item(job), json.data, json.size);
    end_line(job, &job->items);
}

size_t rl_spark_add_batch(struct spark_job *job, uint64_t first, uint64_t count)
{
    /* A join has no row for an empty batch, so it is answered here. */
    struct spark_batch batch = {{.count = count, .json = rl_slice_of("null")}, count == 0};
    rl_buffer_append(&job->results.batches, &batch, sizeof batch);
    if (count) {
        uint64_t start = job->series_start + first;
        rl_buffer_printf(&job->batches.lines,
                         "{\"batch\":%zu,\"start\":%" PRIu64 ",\"stop\":%" PRIu64, job->batch_count,
                         start, start + count);
        end_line(job, &job->batches);
    }
    return job->batch_count++;
}

/* ---- Running ---- */

static void submit(struct spark_job *job)
{
    const char *master = job->options.master;
    const char *const common[] = {
        job->submit, "--master", master, "--name", "relive", "--conf", "spark.ui.enabled=false",
    };
    const char *arguments[COUNT_OF(common) + 5] = {0};
    memcpy(arguments, common, sizeof common);
    const char **next = arguments + COUNT_OF(common);
    if (job->options.script) {
        *next++ = "--py-files";
        *next++ = job->product_job;
    }
    *next++ = job->options.script ? job->script : job->product_job;
    *next = job->folder.path;

    /* A local Spark has no reason to listen to the network. */
    bool loopback = strncmp(master, "local", strlen("local")) == 0 && !getenv("SPARK_LOCAL_IP");
    (void)rl_spark_process_start(&job->process, job->host.allocator, &job->folder, arguments,
                                 loopback ? "SPARK_LOCAL_IP=127.0.0.1" : NULL, &job->failure);
    job->deadline = rl_deadline_in(&job->host, job->options.timeout_ms);
}

relive_status rl_spark_start(struct spark_job *job, relive_error *error)
{
    if (!has_failed(job) && (job->results.batches.failed || job->batches.lines.failed))
        (void)rl_no_memory(&job->failure);
    if (!job->batches.written && !job->batches.lines.size)
        return outcome(job, error);
    flush(job, &job->items);
    flush(job, &job->batches);
    write_file(job, "params.json", rl_slice_of(job->options.params ? job->options.params : "{}"));
    if (!has_failed(job))
        submit(job);
    return outcome(job, error);
}

static void watch(struct spark_job *job)
{
    bool ended;
    if (rl_spark_process_poll(&job->process, &ended, &job->failure) == RELIVE_OK && ended)
        (void)rl_spark_results_read(&job->results, &job->folder, &job->failure);
    if (!ended && rl_monotonic_ns(&job->host) >= job->deadline) {
        rl_spark_process_kill(&job->process);
        rl_error_set(&job->failure, RELIVE_TIMEOUT,
                     "the Spark job ran past its time limit of %g s, and was killed",
                     job->options.timeout_ms / 1000.0);
    }
    if (has_failed(job))
        rl_spark_process_explain(job->host.allocator, &job->folder, &job->failure);
}

relive_status rl_spark_poll(struct spark_job *job, bool *done, relive_error *error)
{
    if (job->process.id)
        watch(job);
    *done = !job->process.id;
    return outcome(job, error);
}

relive_status rl_spark_wait(struct spark_job *job, relive_error *error)
{
    struct latch never = {0};
    for (;;) {
        bool done;
        relive_status status = rl_spark_poll(job, &done, error);
        if (done)
            return status;
        (void)rl_wait(&job->host, &never, rl_deadline_in(&job->host, SPARK_POLL_MS));
    }
}

const struct spark_result *rl_spark_result(const struct spark_job *job, size_t batch)
{
    return &ITEMS(struct spark_batch, &job->results.batches)[batch].result;
}
