/* A pipeline that stays small and quick under any load: parse, validate, sign, store.
 *
 * Each stage forwards the request, so the ledger's answer goes straight to whoever asked, once the
 * payment is on disk. The inner mailboxes are short and hold the stage before them. So the only
 * queue that can grow is the entrance's, which refuses what it could not start on in time. */
#ifndef PIPELINE_H
#define PIPELINE_H

#include "pipeline.pb-c.h"

#include <relive/relive.h>

#define PIPELINE_REQUEST "pay" /* bytes: "NUMBER PAYEE CENTS" */
#define PIPELINE_LEDGER "ledger/main"

enum {
    PIPELINE_TARGET_WAIT_MS = 200
};

struct pipeline {
    relive_system *system; /* to close, even after a failure */
    relive_ref entrance;
    relive_kind ledger; /* which the system borrows */
    const relive_kind *kinds[2];
};

/* Without `is_bounded` every mailbox takes all that comes, for contrast. */
relive_status pipeline_open(struct pipeline *pipeline, const char *store, bool is_bounded,
                            relive_error *error);

#endif
