/* An actor's inputs, read back from the journal for its batches. */
#ifndef RELIVE_RUNTIME_FLOWS_SERIES_H
#define RELIVE_RUNTIME_FLOWS_SERIES_H

#include "runtime/flows/driver.h"

struct series {
    const struct role *role;
    struct buffer inputs; /* struct input, without those that were skipped */
    struct buffer seqs;   /* uint64_t, of each */
    struct buffer picked;
    struct arena arena;
};

/* Reads once what all of the claim's batches need. Free it whatever this returns. */
relive_status rl_series_read(relive_journal *journal, const struct claim *claim,
                             struct series *series, relive_error *error);
void rl_series_free(struct series *series);

/* A batch's inputs, lent until the next call. */
struct members {
    const struct input *inputs;
    size_t count;
    size_t first; /* where they stand in the series; SIZE_MAX if others came between them */
};

relive_status rl_series_pick(struct series *series, const struct due_batch *batch,
                             struct members *members, relive_error *error);

#endif
