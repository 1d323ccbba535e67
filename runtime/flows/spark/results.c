/* Reads and checks the files of results that a job has left. */
#include "runtime/flows/spark/results.h"

#include "base/array.h"
#include "base/error.h"
#include "base/json.h"
#include "base/number_text.h"
#include "runtime/flows/spark/find.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <relive/limits.h>

enum {
    MAX_RESULT_BYTES = 1 << 30 /* in all files together */
};

static bool read_count(const struct json *object, const char *key, uint64_t *count)
{
    const struct json *member = rl_json_member(object, key);
    struct decimal decimal;
    return member && member->kind == JSON_NUMBER && rl_decimal_parse(member->text, &decimal) &&
           !decimal.negative && rl_decimal_to_integer(&decimal, count) == INTEGER_FITS;
}

/* NaN if it is no number. */
static double number_at(const struct json *object, const char *key)
{
    const struct json *member = rl_json_member(object, key);
    struct decimal decimal;
    if (member && member->kind == JSON_NUMBER && rl_decimal_parse(member->text, &decimal))
        return rl_decimal_to_float(&decimal, WIDTH_DOUBLE);
    if (!member || member->kind != JSON_STRING)
        return NAN;
    if (rl_slice_equal(member->text, rl_slice_of("Infinity")))
        return INFINITY;
    return rl_slice_equal(member->text, rl_slice_of("-Infinity")) ? -INFINITY : NAN;
}

static bool take_numbers(const struct json *given, struct spark_result *result)
{
    uint64_t count;
    if (given->kind != JSON_OBJECT || !read_count(given, "count", &count))
        return false;
    result->sum = number_at(given, "sum");
    result->avg = number_at(given, "avg");
    result->sd = number_at(given, "sd");
    result->min = number_at(given, "min");
    result->max = number_at(given, "max");
    result->median = number_at(given, "median");
    return count == result->count && !isnan(result->sum) && result->sd >= 0 &&
           isfinite(result->min) && isfinite(result->max) && result->min <= result->avg &&
           result->avg <= result->max && result->min <= result->median &&
           result->median <= result->max;
}

static relive_status take_json(struct spark_results *results, const struct json *given,
                               struct spark_result *result, relive_error *error)
{
    struct buffer text = rl_buffer(results->batches.allocator);
    rl_json_write(&text, given);
    char *kept = text.failed ? NULL : rl_arena_copy_text(&results->texts, text.data, text.size);
    result->json = rl_slice(kept, text.size);
    rl_buffer_free(&text);
    return kept ? RELIVE_OK : rl_no_memory(error);
}

static relive_status take_line(struct spark_results *results, struct slice line,
                               struct arena *scratch, relive_error *error)
{
    const struct json *row;
    relive_status status = rl_json_parse(line, RELIVE_MAX_NESTING, scratch, &row, error);
    if (status != RELIVE_OK)
        return status;
    const struct json *given = row->kind == JSON_OBJECT ? rl_json_member(row, "result") : NULL;
    uint64_t number;
    if (!given || !read_count(row, "batch", &number))
        return rl_fail(error, RELIVE_INVALID, "a line lacks 'batch' or 'result'");
    if (number >= LENGTH(struct spark_batch, &results->batches))
        return rl_fail(error, RELIVE_INVALID, "there is no batch %" PRIu64, number);
    struct spark_batch *batch = ITEMS(struct spark_batch, &results->batches) + number;
    if (batch->answered)
        return rl_fail(error, RELIVE_INVALID, "batch %" PRIu64 " has two results", number);
    batch->answered = true;
    if (!results->numbers)
        return take_json(results, given, &batch->result, error);
    if (!take_numbers(given, &batch->result))
        return rl_fail(error, RELIVE_INVALID,
                       "the result of batch %" PRIu64 " is no summary of its %" PRIu64 " values",
                       number, batch->result.count);
    return RELIVE_OK;
}

static relive_status take_file(struct spark_results *results, int folder, const char *name,
                               size_t *room, relive_error *error)
{
    struct buffer text = rl_buffer(results->batches.allocator);
    struct arena scratch = rl_arena(text.allocator);
    bool whole = false;
    relive_status status = rl_spark_read_end(folder, name, *room, &text, &whole, error);
    if (status == RELIVE_OK && !whole)
        status = rl_fail(error, RELIVE_INVALID, "they take more than %d bytes", MAX_RESULT_BYTES);
    *room -= text.size;
    struct slice rest = rl_buffer_slice(&text), line;
    while (status == RELIVE_OK && rl_spark_next_line(&rest, &line)) {
        status = take_line(results, line, &scratch, error);
        rl_arena_reset(&scratch);
    }
    rl_arena_free(&scratch);
    rl_buffer_free(&text);
    return status;
}

relive_status rl_spark_results_read(struct spark_results *results,
                                    const struct spark_folder *folder, relive_error *error)
{
    char path[PATH_MAX];
    DIR *listing = rl_spark_join(path, folder->path, "results") ? opendir(path) : NULL;
    if (!listing)
        return rl_fail_errno(error, errno, "the Spark job left no results");
    relive_status status = RELIVE_OK;
    size_t room = MAX_RESULT_BYTES;
    for (const struct dirent *entry; status == RELIVE_OK && (errno = 0, entry = readdir(listing));)
        if (strncmp(entry->d_name, "part-", strlen("part-")) == 0)
            status = take_file(results, dirfd(listing), entry->d_name, &room, error);
    if (status == RELIVE_OK && errno)
        status = rl_fail_errno(error, errno, "cannot list them");
    closedir(listing);
    if (status != RELIVE_OK)
        return rl_context(error, status, "the Spark job's results cannot be used");

    for (size_t i = 0; i < LENGTH(struct spark_batch, &results->batches); i++)
        if (!ITEMS(struct spark_batch, &results->batches)[i].answered)
            return rl_fail(error, RELIVE_INVALID, "the Spark job left no result for batch %zu", i);
    return RELIVE_OK;
}
