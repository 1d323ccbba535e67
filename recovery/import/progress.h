/* How far a source of rows has been stored, as an entry of the agenda. It is put in the commit that
 * stores the rows, and no trim, erasure or compaction touches it.
 *
 * The key is LIST_SOURCES, the digest of the source's name, and that of the scope as its numbers.
 *
 *     progress := u64 rows, u64 hash, u8 flags (1 has_ids, 2 is_followed) */
#ifndef RELIVE_RECOVERY_IMPORT_PROGRESS_H
#define RELIVE_RECOVERY_IMPORT_PROGRESS_H

#include "base/hash.h"
#include "journal/agenda.h"
#include "recovery/import/intake.h"

/* `scope` says where the rows go, such as the kind. Each has its own progress through a source. */
struct agenda_key rl_progress_key(const char *scope, const char *source);

/* `row` is as parsed, so that saving a file in another dialect changes nothing. */
static inline void rl_progress_add(struct progress *progress, struct slice row)
{
    progress->rows++;
    progress->hash = rl_hash(row, progress->hash);
}

relive_status rl_progress_put(struct draft *draft, const struct agenda_key *key,
                              const struct progress *progress, relive_error *error);
/* `beyond` gets how many rows are stored after those counted: 0 unless it `is_followed`. */
relive_status rl_progress_get(relive_journal *journal, const struct agenda_key *key,
                              struct progress *progress, uint64_t *beyond, relive_error *error);

#endif
