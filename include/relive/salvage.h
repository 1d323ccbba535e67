/* Salvage: copying all that is intact out of a damaged store, and going on without the rest. Room:
 * recovery.
 *
 * Both calls block, and need the store to have no owner. */
#ifndef RELIVE_SALVAGE_H
#define RELIVE_SALVAGE_H

#include <relive/journal.h>

RELIVE_BEGIN_DECLARATIONS

/* For relive_salvage to fill in. Start it with its _INIT macro. */
typedef struct relive_salvage_result {
    size_t size;
    uint64_t events; /* retained in the new store */
    uint64_t snapshots;
    uint64_t held; /* actors that refuse until their loss is accepted */
} relive_salvage_result;
#define RELIVE_SALVAGE_RESULT_INIT .size = sizeof(relive_salvage_result)

/* Makes a store with a new id at `destination`, whole or not at all, and changes nothing in
 * `store`. Each loss goes to `each`, on the caller's thread; a loss is no failure. `each` and
 * `result` may be NULL. RELIVE_EXISTS if the destination is taken, and RELIVE_DAMAGED if nothing is
 * intact. */
RELIVE_API relive_status relive_salvage(const char *store, const char *destination,
                                        relive_problem_fn *each, void *context,
                                        relive_salvage_result *result, relive_error *error);

/* Lets an actor of a salvaged store go on with the events that are left. NULL stands for all of
 * them, and for pending work that is held. `accepted` gets how many marks were open; it may be
 * NULL.
 */
RELIVE_API relive_status relive_accept_loss(const char *store, const char *actor,
                                            uint64_t *accepted, relive_error *error);

RELIVE_END_DECLARATIONS

#endif
