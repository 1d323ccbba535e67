/* spark-submit and all that it starts, as a process group that never outlives its owner. */
#ifndef RELIVE_RUNTIME_FLOWS_SPARK_PROCESS_H
#define RELIVE_RUNTIME_FLOWS_SPARK_PROCESS_H

#include "runtime/flows/spark/folder.h"

#include <sys/types.h>

struct spark_process {
    pid_t id; /* 0 unless it runs */
    int lifeline;
};

/* Runs arguments[0] in the folder. `setting` is NULL, or a NAME=VALUE to add to the environment. */
relive_status rl_spark_process_start(struct spark_process *process,
                                     const struct allocator *allocator,
                                     const struct spark_folder *folder,
                                     const char *const *arguments, const char *setting,
                                     relive_error *error);
/* Never waits for the job. RELIVE_FAILED says how it ended, unless that was well. */
relive_status rl_spark_process_poll(struct spark_process *process, bool *ended,
                                    relive_error *error);
/* Does nothing unless it runs. */
void rl_spark_process_kill(struct spark_process *process);
/* Adds to an error's message the line of the output that best says what went wrong, if any. */
void rl_spark_process_explain(const struct allocator *allocator, const struct spark_folder *folder,
                              relive_error *error);

#endif
