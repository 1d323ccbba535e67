/* Locks for stretches that take far less time than going to sleep does: they spin a little first.
 */
#ifndef RELIVE_BASE_LOCK_H
#define RELIVE_BASE_LOCK_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

/* For the path of every message, and for what there are millions of: it has a tenth of a mutex's
 * size, and takes a tenth of its instructions. Zeroed, it is free, and it needs no destroying. */
struct lock {
    atomic_uint state;
};

/* Not inline, so that a program can link its own three. Link-time optimisation inlines them. */
void rl_lock(struct lock *lock);
bool rl_try_lock(struct lock *lock);
void rl_unlock(struct lock *lock);

#ifdef PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP
#define BUSY_MUTEX_INITIALIZER PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP
#else
#define BUSY_MUTEX_INITIALIZER PTHREAD_MUTEX_INITIALIZER
#endif

static inline void rl_busy_mutex_init(pthread_mutex_t *mutex)
{
    *mutex = (pthread_mutex_t)BUSY_MUTEX_INITIALIZER;
}

#endif
