/* A dispatcher: a queue of actors that are ready, and the workers that run them. */
#ifndef RELIVE_RUNTIME_CORE_DISPATCHER_H
#define RELIVE_RUNTIME_CORE_DISPATCHER_H

#include "runtime/core/bulk.h"
#include "runtime/core/cell.h"
#include "runtime/core/class.h"
#include "runtime/core/courier.h"
#include "runtime/core/spares.h"
#include "runtime/core/turn.h"

struct worker {
    uint8_t apart[CACHE_LINE_BYTES]; /* from its neighbour, which writes as often */
    struct dispatcher *dispatcher;
    struct task *task;
    struct courier courier;
    relive_turn turn;
    struct bulk_room bulk_room;
    struct spares spares;
    struct class_memo class_memo;
    struct tally tally;
    bool may_doze; /* it became the dozer when it last fell asleep */
    bool is_lent;  /* to a thread of the host, while its own sleeps */

    /* The actor that its handler last made ready. It runs next, here, with a warm cache and with no
     * thread to wake. If the handler goes on for long, the watchdog hands it to another worker. */
    _Atomic(struct cell *) next;

    /* For the watchdog, which only reads them. */
    atomic_uint_fast64_t progress; /* rises with each piece of work */
    atomic_uint_fast64_t running;  /* the actor's reference, or 0 */
    /* The watchdog's own. */
    uint64_t seen_progress;
    int64_t seen_at_ns;
    bool is_reported;

    /* Under the dispatcher's lock. */
    struct worker *next_asleep;
    bool is_asleep;
    bool is_waking;
};

/* Where the memory of the durable actors in a queue lies, in their order. It is only prefetched, so
 * a queue that outgrows the ring loses no more than time. */
struct hints {
    uint64_t put;
    uint64_t passed; /* by workers, who took their actors */
    uint64_t fetched;
    const void *ring[1024];
};

struct dispatcher {
    relive_system *system;
    const char *name;
    size_t worker_count;
    struct dispatcher *older;      /* see struct pools */
    struct dispatcher *next_spare; /* the same */

    struct lock lock;
    struct cell *first_ready;
    struct cell *last_ready;
    struct worker *first_asleep;
    struct worker *dozer; /* or NULL. It is asleep, not in that list, and soon wakes by itself */
    bool is_streamed;     /* something was queued unhurried since a worker last began to doze */
    bool is_urgent;       /* something was queued otherwise since the queue was last empty */
    size_t asleep_count;
    size_t waking_count; /* woken, and not yet at the queue: no other need be woken meanwhile */
    struct hints hints;

    struct worker workers[];
};

/* Its workers count in the meters' shards from `first_shard` on. It borrows the settings' name. */
relive_status rl_dispatcher_open(relive_system *system, const relive_dispatcher *settings,
                                 size_t worker_count, unsigned first_shard,
                                 struct dispatcher **opened, relive_error *error);
/* Once it is idle, and nobody will wake its workers. */
void rl_dispatcher_stop(struct dispatcher *dispatcher);
void rl_dispatcher_free(struct dispatcher *dispatcher);

/* Queues a cell, for the caller who set its `scheduled` or had it parked. `worker` is the caller's
 * own, or NULL. */
void rl_schedule(struct worker *worker, struct cell *cell);
/* The same, for the courier's worker. One that `is_streaming` wakes nobody while a worker of the
 * default dispatcher dozes, if the actor is that dispatcher's and its mailbox is not small. */
void rl_schedule_by(const struct courier *courier, struct cell *cell);

enum {
    SENDS_PER_HURRY = 128
};

/* Wakes a worker for what was left that way, unless one is awake. A stream calls it that often. */
void rl_dispatcher_hurry(relive_system *system);
/* As rl_schedule; but if a worker is asleep and nothing is queued, the calling thread takes that
 * worker's place for one turn of the actor. False if it did not. */
bool rl_dispatcher_stand_in(struct cell *cell);
/* Lets any worker take this one's `next`. From any thread. */
void rl_worker_share_next(struct worker *worker);

static inline void rl_worker_note_progress(struct worker *worker)
{
    uint64_t progress = atomic_load_explicit(&worker->progress, memory_order_relaxed);
    atomic_store_explicit(&worker->progress, progress + 1, memory_order_relaxed);
}

/* Whether every worker sleeps, with nothing queued. */
bool rl_dispatcher_is_idle(struct dispatcher *dispatcher);

#endif
