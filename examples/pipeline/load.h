/* Offers the pipeline a load, and accounts for every request. */
#ifndef LOAD_H
#define LOAD_H

#include "pipeline.h"

struct load {
    /* Requests arrive by the clock, however the pipeline fares. With 0 each waits for an earlier
     * one's answer instead, which keeps the pipeline just busy and so finds its capacity. */
    double per_second;
    double seconds;
    bool is_bounded;
};

struct outcome {
    uint64_t offered;
    uint64_t done;
    uint64_t refused;
    uint64_t dropped;        /* accepted, and then expired or still queued at the shutdown */
    uint64_t stored;         /* new events in the store, once it was opened again */
    double done_per_second;  /* while the load lasted */
    uint32_t retry_after_ms; /* of the last refusal */
    /* From the time a request was meant to arrive to its answer, or to its being dropped. */
    uint32_t p99_ms;
    /* The process's anonymous memory, halfway through the load and at its end. */
    uint64_t early_kb;
    uint64_t late_kb;
};

/* Opens the pipeline on the store, and closes it again. It is RELIVE_FAILED unless offered = done +
 * refused + dropped, the library counted the same, and just the requests that were done are stored.
 */
relive_status load_run(const char *store, const struct load *load, struct outcome *outcome,
                       relive_error *error);

#endif
