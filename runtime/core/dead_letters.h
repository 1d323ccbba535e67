/* Dead letters: every message that is not handled is counted, shown to subscribers and answered. */
#ifndef RELIVE_RUNTIME_CORE_DEAD_LETTERS_H
#define RELIVE_RUNTIME_CORE_DEAD_LETTERS_H

#include "runtime/core/courier.h"

#include <pthread.h>
#include <relive/limits.h>

struct dead_letters {
    pthread_mutex_t lock;
    relive_ref subscribers[RELIVE_MAX_SUBSCRIBERS];
    atomic_size_t count; /* written under the lock */
};

void rl_dead_letters_init(struct dead_letters *dead_letters);

/* None of these is called with a lock held. */

/* Counts and shows a message that was counted as sent. The caller keeps the envelope. */
void rl_dead_letter_publish(struct courier *courier, const struct envelope *envelope,
                            relive_status reason, const char *text);
/* The same, and tells whoever asked. It takes the envelope. */
void rl_dead_letter(struct courier *courier, struct envelope *envelope, relive_status reason,
                    const char *text);
/* For an answer that its actor never took, and so was not yet counted. It takes the envelope. */
void rl_dead_answer(struct courier *courier, struct envelope *envelope, relive_status reason,
                    const char *text);

bool rl_dead_letters_has_subscriber(relive_system *system, relive_ref actor);

#endif
