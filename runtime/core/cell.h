/* A cell: what stays of an actor across its restarts, and the table that holds the cells.
 *
 * Cells are recycled but not freed while the system lives, so any reference can be followed to a
 * cell and its lock; the generation then tells whether it is still that actor's.
 *
 * Locks are taken in this order: the timers', the subscribers', the holds' or a name shard's; one
 * family's; one cell's; then a dispatcher's or the table's. No user's code runs under any of them.
 * Nobody holds two cells' locks: a recycled cell may be the parent of its former parent, so they
 * have no order.
 */
#ifndef RELIVE_RUNTIME_CORE_CELL_H
#define RELIVE_RUNTIME_CORE_CELL_H

#include "base/table.h"
#include "runtime/core/envelope.h"

#include <pthread.h>
#include <relive/actor.h>

enum phase {
    PHASE_STARTING,   /* making an instance, or loading its state again */
    PHASE_RUNNING,    /* the only phase that takes mail and decides on children */
    PHASE_FAILING,    /* waiting for its turns in flight, before its parent hears */
    PHASE_FAILED,     /* waiting for its parent's decision */
    PHASE_RESTARTING, /* waiting for children to end, and for the backoff */
    PHASE_ASLEEP,     /* it has no instance, and makes one when it has mail and a seat */
    PHASE_STOPPING,   /* waiting for children to end */
    PHASE_ENDING,     /* waiting for its last outputs to leave */
    PHASE_ENDED,      /* only a name that refuses stays here */
};

/* System messages. They are bits, so they need no memory, and they go before all mail. */
enum order {
    ORDER_LOOK = 1, /* something that the actor waits for has changed */
    ORDER_RESUME = 2,
    ORDER_RESTART = 4,
    ORDER_STOP = 8,
    ORDER_FORGET = 16, /* a name that refuses may live again */
    ORDER_MOVE = 32,   /* one that is moving is to stop without handling the rest of its mail */
};

/* What a parent has noted about a child. */
enum mark {
    MARK_ASKED_TO_STOP = 1,
    MARK_SURVIVOR = 2,  /* kept across the parent's restart, and due for its own */
    MARK_UNDECIDED = 4, /* its failure became the parent's, so it resumes when the parent does */
};

/* What few actors use, allocated when one first does. It belongs to the actor's own turns. */
struct extras {
    struct table timers;  /* by key or id */
    struct table watches; /* of notices, by the watched reference */
    struct envelope_queue stash;
    struct envelope_queue unstashed; /* goes back to the mailbox when the turn or batch ends */
    uint32_t stash_count;
    uint32_t stashing_count; /* by turns that have not ended */
    relive_receive_fn **behaviours;
    size_t behaviour_count;
    size_t behaviour_capacity;
    uint64_t receive_timeout_ms;
    int64_t last_message_ns;
    int64_t finished_ns; /* its last message, with an adaptive bound */
    struct timer *alarm;
    struct promise *promises; /* under the promises' lock */
    size_t promise_count;     /* the same */
    bool awaits_promises;     /* the same: it gets an ORDER_LOOK when the last is kept */
};

enum {
    SHORT_NAME_BYTES = 24
};

struct cell {
    struct lock lock;

    /* Under the lock. */
    uint32_t generation;
    struct envelope_queue mail;
    uint32_t mail_count; /* of those that count against the capacity */
    uint8_t orders;
    bool scheduled;        /* queued, running, or parked with someone who will queue it */
    bool closed;           /* the mailbox takes nothing more */
    bool held;             /* an ancestor has failed */
    bool adopting;         /* it may get new children; its own turns alone change this */
    bool is_watchable : 1; /* it has not yet told its watchers */
    bool is_moving : 1;    /* its name goes to another node, so it stops when it has no more mail */
    bool has_moved : 1;    /* it is stopping for that reason, and takes no more commands */
    bool has_held_senders;
    uint8_t until_sample; /* messages before the next that is timed */
    size_t mail_bytes;
    uint32_t hold_count; /* full mailboxes that it has sent to; it takes no mail meanwhile */

    _Atomic float pace_ns; /* a moving average of its time for a message; 0 if not known */
    _Atomic uint32_t adaptive_bound; /* 0 until a message has been timed */
    atomic_bool has_overflowed;      /* so its next message is timed, sampled or not */

    /* Fixed for the actor's life. */
    uint8_t depth;
    uint16_t name_size; /* 0 if it has no name of its own */
    uint32_t index;

    /* The actor's own turns alone touch these, from here to `extras`. */
    uint8_t phase;
    bool has_context : 1;  /* its release hook is owed */
    bool has_instance : 1; /* its start hook has succeeded, and its stop hook is owed */
    bool is_restart : 1;   /* the start under way follows pre_restart */
    bool is_forgotten : 1; /* its name is free, or is to be as soon as it has ended */
    bool owns_argument : 1;
    bool is_backing_off : 1;  /* and has mail, so a shutdown waits for it */
    bool must_start : 1;      /* it takes no order before its first start */
    bool awaits_own_stop : 1; /* which is behind the gate: it takes no mail meanwhile */
    bool has_stopped_children : 1;
    bool awaits_seat : 1; /* asleep, and mail cannot wake it before it is told to look */

    /* Under its parent's family lock. */
    uint8_t marks;
    uint32_t report_count;

    uint32_t pins; /* under the lock: while it has any, it keeps its cell when it sleeps */

    const struct actor_class *actor_class; /* fixed */
    struct cell *next_ready;               /* for whoever has it queued */
    const void *woken_by;                  /* the same; only a hint, for prefetching */
    struct dispatcher *dispatcher;         /* the same */
    char *name;                            /* fixed */
    char short_name[SHORT_NAME_BYTES];
    void *context;
    void *durable; /* for the kind of actor to use */
    void *argument;
    struct failure *failure; /* the latest; read under the lock once the mailbox is closed */
    struct extras *extras;

    /* Under its family lock. */
    struct cell *first_child;
    uint32_t children_stopping;
    bool holds_children; /* it or an ancestor has failed; written in its own turns */

    /* Under the lock. */
    bool has_adopted; /* ever; final, and so read without the lock, once it is not `adopting` */
    bool lacks_alarm; /* see rl_timer_queue_look_later */
    struct failure *reports;       /* of children's failures: the newest, in a ring */
    struct failure *restart_cause; /* with ORDER_RESTART */
    struct envelope *watchers;

    /* Under its parent's family lock. A parent outlives its children. */
    struct cell *parent; /* fixed; NULL for a guardian */
    struct cell *next_sibling;
    struct cell *previous_sibling;
    struct restart_record *restarts;
};

enum {
    FIRST_PAGE_BITS = 6,
    CELL_PAGES = 32 - FIRST_PAGE_BITS + 1,
    FAMILY_LOCKS = 64,
};

/* Each page is twice the size of the one before, and is touched only as far as it is used. */
struct cells {
    const struct allocator *allocator;
    struct cell *pages[CELL_PAGES];
    void *allocations[CELL_PAGES]; /* a page starts on a cache line within its allocation */
    uint32_t capacity;
    uint32_t first_generation; /* random, so that another system's references miss */
    _Atomic(uint32_t) ready;   /* cells that have a lock and a generation */

    uint8_t apart[CACHE_LINE_BYTES]; /* every send reads what is above */
    struct lock lock;
    struct cell *first_free;
    uint32_t used; /* indexes handed out so far */
    uint32_t live;

    /* Shared, so that they cost an actor no memory. */
    struct {
        uint8_t apart[CACHE_LINE_BYTES - sizeof(struct lock)];
        struct lock lock;
    } families[FAMILY_LOCKS];
};

void rl_cells_init(struct cells *cells, const struct host *host, uint32_t capacity);
void rl_cells_free(struct cells *cells);
uint32_t rl_cells_live(struct cells *cells);

/* A blank cell with a closed mailbox, which counts as scheduled: nobody else runs it yet. */
relive_status rl_cell_take(struct cells *cells, struct cell **cell, relive_error *error);
/* Frees its name and argument too. Every reference to it is stale from here on. */
void rl_cell_give_back(struct cells *cells, struct cell *cell);

static inline unsigned rl_cell_page(uint32_t index)
{
    return 31 - (unsigned)__builtin_clz((index >> FIRST_PAGE_BITS) + 1);
}

static inline uint32_t rl_cell_page_start(unsigned page)
{
    return ((UINT32_C(1) << page) - 1) << FIRST_PAGE_BITS;
}

/* The cell that a reference points at, which may be another actor's by now; or NULL. */
static inline struct cell *rl_cell_at(const struct cells *cells, relive_ref ref)
{
    uint32_t index = (uint32_t)ref.id;
    /* Pairs with the release in ready_more. */
    if (ref.id == 0 || index >= atomic_load_explicit(&cells->ready, memory_order_acquire))
        return NULL;
    unsigned page = rl_cell_page(index);
    return &cells->pages[page][index - rl_cell_page_start(page)];
}

/* Among a million actors a cell is never in the cache, and its lines are best fetched at once. */
static inline void rl_cell_prefetch(const struct cell *cell)
{
    rl_prefetch(cell, sizeof *cell);
}

/* Takes a cell that is locked. Returns it, or if the reference is stale, unlocks it. */
static inline struct cell *rl_cell_check(struct cell *cell, relive_ref ref)
{
    if (cell->generation == ref.id >> 32)
        return cell;
    rl_unlock(&cell->lock);
    return NULL;
}

/* The actor's cell, locked; or NULL if the reference is stale. */
static inline struct cell *rl_cell_lock(const struct cells *cells, relive_ref ref)
{
    struct cell *cell = rl_cell_at(cells, ref);
    if (!cell)
        return NULL;
    rl_lock(&cell->lock);
    return rl_cell_check(cell, ref);
}

/* Guards the list of a parent's children, and what it has noted about them. The parent's cell may
 * be anybody's by now. */
static inline struct lock *rl_family_lock_of(struct cells *cells, const struct cell *parent)
{
    return &cells->families[(uintptr_t)parent / sizeof *parent % FAMILY_LOCKS].lock;
}

static inline void rl_family_lock(struct cells *cells, const struct cell *parent)
{
    rl_lock(rl_family_lock_of(cells, parent));
}

static inline void rl_family_unlock(struct cells *cells, const struct cell *parent)
{
    rl_unlock(rl_family_lock_of(cells, parent));
}

/* For a caller that knows the cell cannot be given back meanwhile. */
static inline relive_ref rl_cell_ref(const struct cell *cell)
{
    return (relive_ref){(uint64_t)cell->generation << 32 | cell->index};
}

static inline uint64_t rl_cell_pace_ns(const struct cell *cell)
{
    return (uint64_t)(int64_t)atomic_load_explicit(&cell->pace_ns, memory_order_relaxed);
}

/* In the actor's own turn. NULL if memory runs out. */
struct extras *rl_cell_extras(struct cell *cell, const struct allocator *allocator);

#endif
