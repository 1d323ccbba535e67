/* Commands for durable actors on other nodes, and other nodes' commands for those here.
 *
 * Invariants:
 * 1. A send that was accepted is answered once, and counted once as handled or dead.
 * 2. A command runs at most once. RELIVE_NOT_STORED means that it surely did not.
 * 3. A command goes straight to a mailbox only if no earlier one for its shard is on its way. */
#ifndef RELIVE_RUNTIME_CLUSTER_REMOTE_H
#define RELIVE_RUNTIME_CLUSTER_REMOTE_H

#include "runtime/durable/service.h"

#include <relive/system.h>

/* Its task outlasts `halt`: actors that are finishing their mail still send. */
extern const struct service rl_remote_service;

/* These do nothing on a system that is no node. */

/* Whether every command that was sent here has its answer, or is in a mailbox here. */
bool rl_remote_is_idle(relive_system *system);
/* Before the actors stop: leaves other nodes' commands in the table, for the shards' next holder.
 * Some may have reached mailboxes just before. False on a system that is no node. */
bool rl_remote_stop_taking(relive_system *system);
/* Once every actor has ended: sends their last answers, and ends each command still on its way. */
void rl_remote_finish(relive_system *system);

#endif
