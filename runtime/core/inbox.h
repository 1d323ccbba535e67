/* The library's side of an inbox. */
#ifndef RELIVE_RUNTIME_CORE_INBOX_H
#define RELIVE_RUNTIME_CORE_INBOX_H

#include "runtime/core/envelope.h"

/* Takes `count` answered envelopes out of the queue. The inbox may be freed by it. */
void rl_inbox_deliver(relive_inbox *inbox, struct envelope_queue *answers, size_t count);

#endif
