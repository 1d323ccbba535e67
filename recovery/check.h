/* Whether an actor could start, as far as can be told without its code. A tool header. */
#ifndef RELIVE_RECOVERY_CHECK_H
#define RELIVE_RECOVERY_CHECK_H

#include "base/tool.h"

#include <relive/journal.h>

/* Its whole history, or an intact snapshot and the events after it, must be readable. Refuses as
 * relive_replay does. It works with RELIVE_READ. */
RELIVE_TOOL relive_status rl_check_recovery(relive_journal *journal, const char *actor,
                                            relive_error *error);

#endif
