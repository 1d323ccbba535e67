/* A mutex for stretches that take far less time than going to sleep does: it spins a little first.
 */
#ifndef RELIVE_BASE_LOCK_H
#define RELIVE_BASE_LOCK_H

#include <pthread.h>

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
