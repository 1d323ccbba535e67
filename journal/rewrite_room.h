/* The room on disk that compacting or erasing would take. A tool header. */
#ifndef RELIVE_JOURNAL_REWRITE_ROOM_H
#define RELIVE_JOURNAL_REWRITE_ROOM_H

#include "base/tool.h"

#include <relive/journal.h>

struct rewrite_room {
    uint64_t needed;    /* bytes beside the present files, if nothing should shrink */
    uint64_t available; /* on the store's disk; UINT64_MAX if that is not known */
};

/* As of now. It works with RELIVE_READ. */
RELIVE_TOOL relive_status rl_journal_rewrite_room(relive_journal *journal,
                                                  struct rewrite_room *room, relive_error *error);

#endif
