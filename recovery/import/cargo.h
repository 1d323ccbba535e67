/* Takes rows into the journal in loads. A load is one commit: a turn for each row, and the progress
 * of their source. One load fills while the one before it is committed.
 *
 * Nobody else may write under the rows' names meanwhile, since their numbers are remembered. After
 * a failure it can only be closed. */
#ifndef RELIVE_RECOVERY_IMPORT_CARGO_H
#define RELIVE_RECOVERY_IMPORT_CARGO_H

#include "base/host.h"
#include "base/message.h"
#include "recovery/import/progress.h"

/* All of it is checked already. */
struct cargo_row {
    struct slice actor;
    struct payload event;
    const int64_t *time; /* or NULL */
    struct slice id;     /* or empty */
};

struct cargo;

/* With a journal that is only read, or NULL, it stores nothing and counts what it would have.
 * `stored` rises as rows become durable, and outlives it. */
relive_status rl_cargo_open(const struct host *host, relive_journal *journal, uint64_t *stored,
                            struct cargo **cargo, relive_error *error);
/* Waits for what was sent, and drops the rest. Takes NULL. */
void rl_cargo_close(struct cargo *cargo);

/* The rows from here on are of a source that has come so far. `key` is NULL for one with no name.
 * Only when all is flushed. */
void rl_cargo_begin(struct cargo *cargo, const struct agenda_key *key, const struct progress *from);
/* Copies the row, unless its actor has had its id. Either way the source is then at `after`. */
relive_status rl_cargo_add(struct cargo *cargo, const struct cargo_row *row,
                           const struct progress *after, bool *is_repeat, relive_error *error);
/* Returns once all that was added is durable. */
relive_status rl_cargo_flush(struct cargo *cargo, relive_error *error);

#endif
