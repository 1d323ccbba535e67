/* How a verb changes a store: it runs an operation of runtime/control/, as the owner itself or
 * through the live owner's socket, or through a database's live nodes, and gets the same rows. */
#ifndef RELIVE_CLI_OWNER_H
#define RELIVE_CLI_OWNER_H

#include "cli/verb.h"
#include "runtime/control/operation.h"

/* Gets each row, on the main thread, lent. After any status but RELIVE_OK it gets no more, the
 * operation's emits fail, and the run fails with this error. */
typedef relive_status owner_row_fn(void *context, uint8_t tag, struct reader *row,
                                   relive_error *error);

struct owner_request {
    const char *operation;
    const struct buffer *arguments; /* one that ran out of memory is reported */
    bool only_reads;                /* a dry run: with no socket, the journal is opened to read */
    bool needs_system;              /* it fails without a live owner */
    bool replays_flows;             /* as the owner, it has the kinds of the stored flows too */
    const char *actor;              /* if only this one's flow matters; or NULL */
    owner_row_fn *on_row;           /* or NULL */
    void *context;
    uint64_t *node; /* or NULL; before each row of `metrics` from a node, it gets that one's id */
};

/* The store must not be open in this process. RELIVE_OWNED if another process owns it and serves no
 * socket; RELIVE_UNKNOWN if the owner was lost on the way. */
relive_status owner_try(const struct invocation *call, const struct owner_request *request,
                        relive_error *error);
/* The same, but it reports a failure. */
bool owner_run(const struct invocation *call, const struct owner_request *request);

#endif
