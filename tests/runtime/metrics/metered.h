/* Actors whose work takes a known time on the rig's clock, and readings of their metrics. */
#ifndef RELIVE_TESTS_RUNTIME_METRICS_METERED_H
#define RELIVE_TESTS_RUNTIME_METRICS_METERED_H

#include "tests/runtime/durable/tally.h"

#define MS UINT64_C(1000000)

/* `props` gets its handler here. */
relive_ref spawn_worker(struct rig *rig, relive_props props);
/* Queues messages that each take this long; with 0 the actor fails instead. Returns how many of
 * them were accepted. */
size_t give_work(struct rig *rig, relive_ref worker, uint64_t nanoseconds, size_t count);

relive_metrics *read_metrics(struct rig *rig);
const relive_meter *find_meter(const relive_meter *const *list, const char *name);

#endif
