/* Taking and dropping the locks of a folder as it opens and closes. folder.h has the other uses. */
#ifndef RELIVE_JOURNAL_LMDB_LOCKS_H
#define RELIVE_JOURNAL_LMDB_LOCKS_H

#include "journal/lmdb/folder.h"

/* RELIVE_OWNED if another handle is in the way. Unlock it whatever this returns. */
relive_status rl_folder_lock(struct folder *folder, bool owning, relive_error *error);
void rl_folder_unlock(const struct folder *folder);

#endif
