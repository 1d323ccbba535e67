/* All of a projected event but its payload. It is the `extra` of a LETTER_PROJECTED.
 *
 *     provenance := u64 generation, position, seq, time and recorded,
 *                   text actor, text command id, the event's metadata
 *     text       := varint 0 for none, or its size with the NUL; then its bytes and the NUL */
#ifndef RELIVE_RUNTIME_PROJECTIONS_PROVENANCE_H
#define RELIVE_RUNTIME_PROJECTIONS_PROVENANCE_H

#include "base/message.h"

#include <relive/journal.h>

/* In the arena. Its `data` is NULL if memory runs out. */
struct slice rl_provenance_make(const relive_event *event, uint64_t generation,
                                struct arena *arena);

/* Sets all of the event but its message, pointing into `stored` and the arena. RELIVE_DAMAGED or
 * RELIVE_NO_MEMORY. */
relive_status rl_provenance_lend(struct slice stored, uint64_t *generation, relive_event *event,
                                 struct arena *arena, relive_error *error);

#endif
