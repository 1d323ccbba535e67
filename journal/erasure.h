/* An erasure, as the journal stores it and carries it out.
 *
 * One commit holds a deletion of all the actor's events that says "erased", and after it a notice:
 * a record with a SECTION_ERASURE, which stays for good. The notice puts an entry in LIST_ERASURES,
 * whose owner is the actor and whose value is its name and a NUL. While that entry is there, the
 * files may still hold what came before it. */
#ifndef RELIVE_JOURNAL_ERASURE_H
#define RELIVE_JOURNAL_ERASURE_H

#include "base/table.h"
#include "journal/draft.h"
#include "journal/tenure.h"

#include <relive/journal.h>

/* Makes the draft, which may have changes to the agenda, the notice. A NUL follows the name. */
relive_status rl_draft_set_notice(struct draft *draft, struct slice name, relive_error *error);

/* With the journal's `rewriting` mutex. Removes the snapshots of all that is pending in those of
 * the shards that are open here, rewrites the store, and then removes the entries. */
relive_status rl_erasures_finish(relive_journal *journal, shard_set shards, relive_error *error);
/* The same within a tenure, whose shards may have been closed since. */
relive_status rl_erasures_finish_in(relive_journal *journal, const struct tenure *tenure,
                                    relive_error *error);
/* For an owner that has just opened. A failure is a warning in the log, and leaves them pending.
 * On a node of a shared store it does nothing. */
void rl_erasures_resume(relive_journal *journal);

/* For that rewrite: whether one of its erasures covers an actor's record. */
bool rl_erasures_cover(const struct table *erasures, const struct record *record,
                       uint64_t position);
/* Leaves of such a record only what is nobody's payload: a hash of its command id, a notice, and
 * changes to the agenda. The new sections, which may be none, are in `scratch`. False if it is
 * malformed, or if `scratch` has failed. */
bool rl_record_scrub(struct record *record, struct buffer *scratch);

#endif
