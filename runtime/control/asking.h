/* Having the live nodes of a store in a database run an operation. A tool header. */
#ifndef RELIVE_RUNTIME_CONTROL_ASKING_H
#define RELIVE_RUNTIME_CONTROL_ASKING_H

#include "base/buffer.h"

#include <relive/journal.h>

struct node_request {
    const char *operation;
    struct slice arguments;
    /* Gets each row, lent and with its tag. `node` is 0 unless the operation is one that every node
     * runs for itself. Any status but RELIVE_OK ends the asking, which returns it. */
    relive_status (*take)(void *context, uint64_t node, struct slice row, relive_error *error);
    void *context;
};

/* Asks the holders of the shards that the operation concerns, one after another, and merges their
 * rows. The journal may be a reader's.
 *
 * RELIVE_END if nothing was run, because no node lives or because a sole owner did not take it at
 * once. RELIVE_OWNED if a node does not take it, and RELIVE_UNKNOWN if one was lost on the way. */
RELIVE_TOOL relive_status rl_control_ask_nodes(relive_journal *journal,
                                               const struct node_request *request,
                                               relive_error *error);

#endif
