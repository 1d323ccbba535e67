/* Where spark-submit and the jobs are. All paths that come back are absolute. */
#ifndef RELIVE_RUNTIME_FLOWS_SPARK_FIND_H
#define RELIVE_RUNTIME_FLOWS_SPARK_FIND_H

#include <limits.h>
#include <relive/status.h>
#include <stdbool.h>

/* False if it does not fit. */
bool rl_spark_join(char path[PATH_MAX], const char *folder, const char *name);

relive_status rl_spark_find_submit(char path[PATH_MAX], relive_error *error);
/* The product's own. */
relive_status rl_spark_find_job(char path[PATH_MAX], relive_error *error);

#endif
