/* Running a workload's steps under the recorder. The current folder is the run's own. */
#ifndef RELIVE_TESTS_POWER_STEPS_H
#define RELIVE_TESTS_POWER_STEPS_H

#include "model.h"
#include "workloads.h"

/* Holds all that a replay needs. */
#define RECORDS_FOLDER "records"
#define ARCHIVE_FILE "archive.jsonl"

/* Runs step `number` on the stores in `root`, and adds it to the record. The process must end as
 * the step says; without `may_kill`, it is never killed. */
void step_run(const struct workload *workload, size_t number, const struct model_of_turns *model,
              const char *root, const char *record, bool may_kill);

#endif
