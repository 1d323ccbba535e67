/* One reading of a system's metrics, with all the memory that it lends. */
#ifndef RELIVE_RUNTIME_METRICS_READING_H
#define RELIVE_RUNTIME_METRICS_READING_H

#include "base/arena.h"
#include "base/buffer.h"

#include <relive/metrics.h>

struct reading {
    relive_metrics metrics; /* first, so that the caller's pointer is the reading's */
    struct arena arena;
    struct buffer text; /* empty until it is asked for */
};

static inline struct reading *rl_reading_of(relive_metrics *metrics)
{
    return (struct reading *)(void *)metrics;
}

#endif
