/* One Apache Spark job, which computes many batches: export, start, poll, read, free.
 *
 * The values of a series (one group of one node) are exported once, in their order, and a batch is
 * a range over them, so windows that overlap cost nothing more. Nothing touches the disk or starts
 * before the first value or batch. A job is for one thread at a time, which need not be the same
 * one. No signal handler is installed, and if this process dies, so does the job. */
#ifndef RELIVE_RUNTIME_FLOWS_SPARK_H
#define RELIVE_RUNTIME_FLOWS_SPARK_H

#include "base/bytes.h"
#include "base/host.h"

enum {
    SPARK_DEFAULT_TIMEOUT_MS = 10 * 60 * 1000,
    SPARK_POLL_MS = 20 /* a good time between polls */
};

/* The texts are borrowed until the job is freed. */
struct spark_options {
    const char *master;  /* NULL: local[*] */
    const char *folder;  /* shared with the cluster; NULL: TMPDIR or /tmp */
    uint32_t timeout_ms; /* 0: the default */
    const char *script;  /* a user type's own job; NULL: the product's, which summarises numbers */
    const char *params;  /* JSON for that script, or NULL */
};

struct spark_result {
    /* From the product's job. The rest mean nothing if count is 0. A sum or sd that overflows a
     * double is not finite. */
    uint64_t count;
    double sum, avg, sd, min, max, median;
    /* From a user's job: one valid JSON value, which the job owns; null if count is 0. */
    struct slice json;
};

struct spark_job;

/* RELIVE_NOT_FOUND, with what to do, unless there is a spark-submit. Cheap: it starts nothing. */
relive_status rl_spark_available(relive_error *error);

/* RELIVE_NOT_FOUND if spark-submit or the script is missing. */
relive_status rl_spark_new(const struct host *host, const struct spark_options *options,
                           struct spark_job **job, relive_error *error);

/* Exporting, one series after the other. A failure is kept, and rl_spark_start reports it. */
void rl_spark_begin_series(struct spark_job *job);
/* The series' next item: a finite value for the product's job, one line of JSON for a user's. */
void rl_spark_add_value(struct spark_job *job, double value);
void rl_spark_add_event(struct spark_job *job, struct slice json);
/* `count` items of the current series from its item `first`, counted from 0. They may be added
 * before or after. Returns the batch's number in the job: 0, 1, 2... */
size_t rl_spark_add_batch(struct spark_job *job, uint64_t first, uint64_t count);

/* Starts spark-submit, and returns at once. */
relive_status rl_spark_start(struct spark_job *job, relive_error *error);
/* Never waits. RELIVE_OK with `*done` false while the job runs, and with it true once every batch
 * has a result. Any other status is final and names the cause: the job failed, was killed, ran past
 * its time limit (RELIVE_TIMEOUT), or wrote results that are incomplete or make no sense. */
relive_status rl_spark_poll(struct spark_job *job, bool *done, relive_error *error);
/* Polls to the end. Not inside a step. */
relive_status rl_spark_wait(struct spark_job *job, relive_error *error);
/* After success; it lasts as long as the job. */
const struct spark_result *rl_spark_result(const struct spark_job *job, size_t batch);

/* At any time: kills what still runs, and removes the job's files. Takes NULL. */
void rl_spark_free(struct spark_job *job);

#endif
