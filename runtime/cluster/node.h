/* A system as one node among several: it opens the shards that its lease gains, and hands over
 * those that it is to give up. */
#ifndef RELIVE_RUNTIME_CLUSTER_NODE_H
#define RELIVE_RUNTIME_CLUSTER_NODE_H

#include "runtime/durable/service.h"

/* Why the system cannot be a node, or NULL. Its kinds have been checked. */
const char *rl_node_obstacle(const struct durables *durables);

/* It calls the other services' hooks, so it begins last and halts first. */
extern const struct service rl_node_service;

/* Again and again while the system drains: ends the hand-overs that `halt` cut short, since the
 * last commands may be waiting for those shards' next holder. Takes NULL. */
void rl_node_let_go(struct durables *durables);

/* Once every actor has ended and the snapshots are stored: gives up every shard, so that others
 * take over without waiting for the system to be closed. Does nothing unless it is a node. */
void rl_node_depart(struct durables *durables);

#endif
