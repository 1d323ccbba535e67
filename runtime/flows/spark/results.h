/* What a job wrote, read with no trust in it. */
#ifndef RELIVE_RUNTIME_FLOWS_SPARK_RESULTS_H
#define RELIVE_RUNTIME_FLOWS_SPARK_RESULTS_H

#include "base/arena.h"
#include "runtime/flows/spark.h"
#include "runtime/flows/spark/folder.h"

struct spark_batch {
    struct spark_result result; /* its count is set beforehand, and the job must agree */
    bool answered;
};

struct spark_results {
    struct buffer batches; /* of struct spark_batch */
    struct arena texts;
    bool numbers; /* from the product's job, and not a user's */
};

/* Fails unless each batch that is not answered yet gets exactly one result that makes sense. */
relive_status rl_spark_results_read(struct spark_results *results,
                                    const struct spark_folder *folder, relive_error *error);

#endif
