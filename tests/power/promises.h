/* What has been promised at a point of a record: by the steps that have begun, and by what they
 * have printed. */
#ifndef RELIVE_TESTS_POWER_PROMISES_H
#define RELIVE_TESTS_POWER_PROMISES_H

#include "model.h"
#include "record.h"
#include "workloads.h"

enum certainty {
    NEVER,
    PERHAPS, /* it was asked for */
    SURELY,  /* it was acknowledged */
};

struct promised_store {
    enum certainty exists;
    uint64_t acknowledged[ACTORS]; /* the highest number, at least */
    uint64_t offered[ACTORS];      /* and at most */
    bool was_sent;                 /* its turns came as commands, with ids and timers */
    uint64_t trim_bound;
    uint64_t deleted; /* events in all, at least */
    bool has_archive;
    enum certainty erased; /* ERASED_ACTOR */
    uint64_t erased_at;
};

struct promises {
    const struct workload *workload;
    const struct model_of_turns *model;
    const struct step_of_work *step; /* the newest; NULL before the first */
    struct promised_store stores[PLACES];
    char line[512]; /* the start of the one that is being printed */
    size_t line_size;
};

void promises_follow(struct promises *promises, const struct call *call);

#endif
