/* One run: a workload is recorded once, and the power is cut all along the record. */
#ifndef RELIVE_TESTS_POWER_OUTAGE_H
#define RELIVE_TESTS_POWER_OUTAGE_H

#include "workloads.h"

/* It outlives a run that fails or crashes. */
struct findings {
    uint64_t points;
    uint64_t images;
    uint64_t second_images; /* of those, from a power loss during recovery */
    unsigned sights;
    struct phrase doing;
};

struct run_of_work {
    const struct workload *workload;
    uint64_t seed;
    bool is_long; /* its images include the short form's */
    bool is_verbose;
    struct findings *findings;
};

/* Works in the current folder. A record that is in RECORDS_FOLDER already is not made again. */
void outage_run(const struct run_of_work *run);

#endif
