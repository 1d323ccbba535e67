/* The kinds that actors own, which no import may add to. Each is an entry of LIST_KINDS, under the
 * digest of its name and with that name as its value. None is ever removed: its events stay. */
#ifndef RELIVE_RECOVERY_OWNED_KINDS_H
#define RELIVE_RECOVERY_OWNED_KINDS_H

#include "journal/agenda.h"

#include <relive/kind.h>

/* Commits those that the store does not know yet, if any. The list ends in NULL, or is NULL.
 * A store that is full or damaged must still open, so it logs all but RELIVE_NO_MEMORY. */
relive_status rl_kinds_record(relive_journal *journal, const relive_kind *const *kinds,
                              relive_error *error);
relive_status rl_kind_is_owned(relive_journal *journal, const char *kind, bool *is_owned,
                               relive_error *error);

#endif
