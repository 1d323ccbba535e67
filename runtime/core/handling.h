/* From the mailbox to the handler: one message, or a batch. */
#ifndef RELIVE_RUNTIME_CORE_HANDLING_H
#define RELIVE_RUNTIME_CORE_HANDLING_H

#include "runtime/core/class.h"
#include "runtime/core/dispatcher.h"

/* Takes an envelope that came out of the mailbox of the worker's actor. With any pace but PACE_DONE
 * it has put the envelope back. The rest of a batch is taken off `turns_left`. */
enum pace rl_handle(struct worker *worker, struct envelope *envelope, uint32_t *turns_left);

#endif
