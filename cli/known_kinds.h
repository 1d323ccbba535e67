/* The code that can replay a store's actors: the plug-in's kinds, and those of the stored flows. */
#ifndef RELIVE_CLI_KNOWN_KINDS_H
#define RELIVE_CLI_KNOWN_KINDS_H

#include "cli/verb.h"
#include "runtime/flows/flow.h"

#include <relive/limits.h>

/* Set the first three fields, and zero the rest. */
struct known_kinds {
    const struct invocation *call;
    relive_journal *journal;
    bool lists_only_whole; /* and no flow that lacks a plug-in's type */
    struct known_flow *flows;
    char other[RELIVE_MAX_NAME_BYTES + 1]; /* the last "kind/" that was no flow */
    const relive_kind **list;
};

/* `kind` is NULL if there is no code for the actor, and else lasts until the free. */
relive_status known_kinds_find(struct known_kinds *known, const char *actor,
                               const relive_kind **kind, relive_error *error);
bool known_kinds_is_flow(const struct known_kinds *known, const relive_kind *kind);
/* Whether it is a flow's record of its input, and none of the actors that the flow lists. */
bool known_kinds_is_ledger(struct known_kinds *known, const char *actor);

/* The plug-in's kinds and those of the flows, as a list that ends in NULL; NULL if there are none.
 * With an `actor`, no other flow than its own is looked for. One that cannot be read is left out,
 * with a note. */
const relive_kind *const *known_kinds_list(struct known_kinds *known, const char *actor);

void known_kinds_free(struct known_kinds *known);

#endif
