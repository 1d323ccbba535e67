/* The journal's keeper, for a back end that reclaims in the background, and rewriting with it. */
#ifndef RELIVE_JOURNAL_RETENTION_H
#define RELIVE_JOURNAL_RETENTION_H

#include "base/table.h"
#include "journal/backend.h"

/* False if memory runs out. */
bool rl_keeper_init(struct keeper *keeper, relive_journal *journal);
/* Takes a zeroed one. */
void rl_keeper_free(struct keeper *keeper);

/* RELIVE_NOT_STORED if the disk or the budget lacks room for a second copy. */
relive_status rl_journal_check_may_rewrite(relive_journal *journal, bool exceed_budget,
                                           relive_error *error);
/* With the journal's `rewriting` mutex. Compacts, and carries those erasures out. */
relive_status rl_journal_rewrite(relive_journal *journal, uint64_t range_events,
                                 const struct table *erasures, relive_error *error);

#endif
