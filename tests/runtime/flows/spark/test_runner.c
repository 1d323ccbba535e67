/* The runner of Spark jobs by itself, with shell scripts in the place of spark-submit. */
#include "runtime/flows/spark.h"
#include "tests/support/support.h"

#include <math.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static struct scratch scratch;

/* `condition` is about the exported files, and `result` is that of batch 1. */
static void stand_in(const char *condition, const char *result)
{
    char path[700];
    snprintf(path, sizeof path, "%s/spark-submit", scratch.folder);
    FILE *script = fopen(path, "w");
    assert_non_null(script);
    fprintf(script,
            "#!/bin/sh\nPATH=/usr/bin:/bin\n%s && mkdir results &&\n"
            "echo '{\"batch\":1,\"result\":%s}' > results/part-0\n",
            condition, result);
    assert_int_equal(fclose(script), 0);
    assert_int_equal(chmod(path, 0700), 0);
}

static int set_up(void **state)
{
    (void)state;
    scratch_create(&scratch);
    return setenv("PATH", scratch.folder, 1);
}

static int tear_down(void **state)
{
    (void)state;
    scratch_remove(&scratch);
    return 0;
}

/* Batch 0 is empty, and batch 1 is the one value of the second series. */
static relive_status run(const struct host *host, const char *script, size_t first_series,
                         struct spark_job **job, relive_error *error)
{
    struct spark_options options = {.folder = scratch.store, .script = script};
    *job = NULL;
    relive_status status = rl_spark_new(host, &options, job, error);
    if (status != RELIVE_OK)
        return status;
    rl_spark_begin_series(*job);
    for (size_t i = 0; i < first_series; i++)
        rl_spark_add_value(*job, 1);
    assert_int_equal(rl_spark_add_batch(*job, 0, 0), 0);
    rl_spark_begin_series(*job);
    assert_int_equal(rl_spark_add_batch(*job, 0, 1), 1);
    rl_spark_add_value(*job, 0.1 + 0.2);
    status = rl_spark_start(*job, error);
    return status == RELIVE_OK ? rl_spark_wait(*job, error) : status;
}

static void a_large_export_is_split_and_doubles_cross_exactly(void **state)
{
    (void)state;
    stand_in("test $(cat items/* | wc -l) = 200001 && grep -q '\"start\":200000,' batches/* &&"
             "grep -q ':200000,\"item\":0.30000000000000004}' items/part-00001.json",
             "{\"count\":1,\"sum\":\"Infinity\",\"avg\":1.0E9,\"sd\":0.0,\"min\":4.9E-324,"
             "\"max\":1.7976931348623157E308,\"median\":0.30000000000000004}");
    struct host host = rl_system_host();
    struct spark_job *job;
    relive_error error;
    assert_ok(run(&host, NULL, 200000, &job, &error));
    assert_int_equal(rl_spark_result(job, 0)->count, 0);
    const struct spark_result *result = rl_spark_result(job, 1);
    assert_true(result->median == 0.1 + 0.2 && result->min == 0x1p-1074 && isinf(result->sum));
    rl_spark_free(job);
    assert_int_equal(rmdir(scratch.store), 0);
}

static void a_lack_of_memory_anywhere_is_reported_and_leaves_nothing(void **state)
{
    (void)state;
    stand_in("true", "[1, 2]");
    struct faulty_allocator faulty;
    faulty_allocator_init(&faulty);
    struct host host = rl_system_host();
    host.allocator = &faulty.allocator;
    assert_int_equal(mkdir(scratch.store, 0700), 0);
    for (long fails = 1; faulty.countdown <= 0; fails++) {
        faulty.countdown = fails;
        struct spark_job *job;
        relive_error error;
        relive_status status = run(&host, "/bin/sh", 1, &job, &error);
        assert_status(status, faulty.countdown > 0 ? RELIVE_OK : RELIVE_NO_MEMORY, &error);
        if (status == RELIVE_OK)
            assert_true(rl_slice_equal(rl_spark_result(job, 1)->json, rl_slice_of("[1,2]")));
        rl_spark_free(job);
        assert_int_equal(faulty.live, 0);
    }
    assert_int_equal(rmdir(scratch.store), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_large_export_is_split_and_doubles_cross_exactly),
        cmocka_unit_test(a_lack_of_memory_anywhere_is_reported_and_leaves_nothing),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
