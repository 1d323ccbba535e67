/* The timers of a system, in order of their deadlines, and the task that fires them.
 *
 * Firing allocates nothing: it posts the timer's envelope, or without one, an ORDER_LOOK. A timer
 * belongs to its actor, which alone calls these functions on it. */
#ifndef RELIVE_RUNTIME_CORE_TIMER_QUEUE_H
#define RELIVE_RUNTIME_CORE_TIMER_QUEUE_H

#include "runtime/core/envelope.h"

#include <pthread.h>

struct cell;

enum timer_purpose {
    TIMER_USER,    /* the envelope's note is its key */
    TIMER_SILENCE, /* the receive timeout */
    TIMER_ASK,     /* the envelope is the answer to give if no other comes */
    TIMER_CHORE,
    TIMER_ALARM, /* has no envelope */
};

struct timer {
    relive_ref actor;
    struct envelope *envelope;
    enum timer_purpose purpose;
    uint64_t hash; /* in its actor's table */
    uint64_t period_ms;

    /* Under the queue's lock. */
    int64_t deadline;
    uint64_t number; /* timers with one deadline fire in the order they were set */
    size_t place;    /* in the heap, from 1; 0 when it has fired or was never set */
};

struct timer_queue {
    struct task *task;
    atomic_uint_fast64_t next_id;
    pthread_mutex_t lock;
    struct timer **heap;
    size_t count;
    size_t capacity;
    size_t reserved; /* one place for each timer that exists, so that setting one cannot fail */
    uint64_t next_number;
    int64_t wakes_at;
    int64_t search_at; /* for cells that lack an alarm; 0 if none does */
};

relive_status rl_timer_queue_start(relive_system *system, relive_error *error);
void rl_timer_queue_stop(relive_system *system);

/* It takes the envelope, which may be NULL. NULL if memory runs out, and the envelope is freed. */
struct timer *rl_timer_create(relive_system *system, relive_ref actor, enum timer_purpose purpose,
                              struct envelope *envelope);
/* For a timer that is new, or whose envelope has come out of the mailbox; an alarm at any time. */
void rl_timer_set(relive_system *system, struct timer *timer, int64_t deadline);
/* An envelope that it still has is freed, or if that is in the mailbox, marked as cancelled. */
void rl_timer_free(relive_system *system, struct timer *timer);

/* For an actor that has no memory for an alarm: an ORDER_LOOK comes by the deadline. It costs a
 * search of all cells, which those who ask meanwhile share. */
void rl_timer_queue_look_later(relive_system *system, struct cell *cell, int64_t deadline);

/* Gives every actor that has an alarm set its ORDER_LOOK now as well. From any thread. */
void rl_timer_queue_sound_alarms(relive_system *system);

/* So long after `from`, or never if that is past the clock's end. */
int64_t rl_deadline_after(int64_t from, uint64_t milliseconds);

#endif
