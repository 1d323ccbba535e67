/* Finds the actor that a mistyped name most likely meant, without reading a large store whole. */
#ifndef RELIVE_CLI_NEAR_ACTOR_H
#define RELIVE_CLI_NEAR_ACTOR_H

#include "cli/verb.h"

#include <relive/journal.h>

/* If the store has no such actor, but one with a name close to it, says so on standard error. It
 * leaves the exit code alone. Takes NULL for `typed`. */
void near_actor_suggest(relive_journal *journal, const char *typed);
/* The same for the first few operands, for a verb that does not have the store open. */
void near_actor_suggest_for(const struct invocation *call);

#endif
