/* The metrics of several nodes, as one output. */
#ifndef RELIVE_CLI_NODE_METRICS_H
#define RELIVE_CLI_NODE_METRICS_H

#include "base/buffer.h"

/* `texts` holds, for each node, its id as a varint and then its Prometheus text after its size.
 * Appends each family once, with every node's samples under the label `node`. */
void node_metrics_merge(struct buffer *to, struct slice texts);

#endif
