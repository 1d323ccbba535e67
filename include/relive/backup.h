/* A copy of a store, made while it is in use. Room: recovery.
 *
 * The call runs on the caller's thread, which must not be one of Relive's, and has no callbacks. */
#ifndef RELIVE_BACKUP_H
#define RELIVE_BACKUP_H

#include <relive/journal.h>

RELIVE_BEGIN_DECLARATIONS

/* Makes a new store, with a new id, that is this one as it was at one moment during the call. It is
 * synced and verified before it appears at `destination`, whole or not at all. The journal may be
 * the owner's or a reader's; no commit, trim or compaction waits for it.
 *
 * `position` gets that of the copy, and may be NULL. RELIVE_EXISTS unless `destination` is absent
 * or an empty folder; RELIVE_DAMAGED if an event or a snapshot cannot be read; RELIVE_OVERLOADED
 * if history is deleted faster than the copy can follow. */
RELIVE_API relive_status relive_backup(relive_journal *journal, const char *destination,
                                       uint64_t *position, relive_error *error);

RELIVE_END_DECLARATIONS
#endif
