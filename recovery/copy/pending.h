/* Which entries of the agenda a copy has live. A rewrite of the source can drop both a put that is
 * copied already and the remove that is not, and the copy would do that work again. */
#ifndef RELIVE_RECOVERY_COPY_PENDING_H
#define RELIVE_RECOVERY_COPY_PENDING_H

#include "base/table.h"
#include "recovery/copy/copy.h"

/* Free it with rl_table_free_items. */
relive_status rl_pending_fold(struct table *pending, const struct record *record, uint64_t position,
                              relive_error *error);
/* Marks those that the source no longer has. */
relive_status rl_pending_compare(struct table *pending, relive_journal *source,
                                 relive_error *error);
/* Once the log is copied to where it ended after that comparison: removes those that are still
 * marked, in records that follow `last`, which it moves. */
relive_status rl_pending_remove_marked(const struct table *pending, struct copy *copy,
                                       struct record_place *last, relive_error *error);

#endif
