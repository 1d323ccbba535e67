/* The library's side of an inbox. */
#ifndef RELIVE_RUNTIME_CORE_INBOX_H
#define RELIVE_RUNTIME_CORE_INBOX_H

#include "runtime/core/envelope.h"

/* Takes `count` answered envelopes out of the queue. The inbox may be freed by it. */
void rl_inbox_deliver(relive_inbox *inbox, struct envelope_queue *answers, size_t count);

/* Puts things of its own in an inbox. Both are called as that closes, unless the system has. */
struct inbox_feeder {
    void (*forget)(struct inbox_feeder *feeder); /* it feeds nothing once this has returned */
    /* Then this, for each answer that was not taken. */
    void (*take_back)(struct inbox_feeder *feeder, const relive_answer *answer);
};

/* As rl_system_check_open, for the inbox's system, which may be gone. */
relive_status rl_inbox_check_open(relive_inbox *inbox, relive_system **system, relive_error *error);
void rl_inbox_set_feeder(relive_inbox *inbox, struct inbox_feeder *feeder);
/* For a sender that offers a refused command again, before it sends any. Another node cannot refuse
 * at once, so there such commands wait for room. */
void rl_inbox_make_patient(relive_inbox *inbox);
bool rl_inbox_is_patient(const relive_inbox *inbox);
/* Takes an envelope that was asked, and that no send is waiting for. */
void rl_inbox_feed(relive_inbox *inbox, struct envelope *answer);

#endif
