/* A class: all that actors made from the same props or kind have in common. */
#ifndef RELIVE_RUNTIME_CORE_CLASS_H
#define RELIVE_RUNTIME_CORE_CLASS_H

#include "runtime/core/cell.h"

struct courier;
struct worker;

/* How a piece of an actor's work ended. */
enum pace {
    PACE_DONE,
    PACE_YIELD,   /* there is more: call again when others have had their turn */
    PACE_PARK,    /* it must wait: call `park`, and touch the cell no more */
    PACE_RELOAD,  /* the state in memory cannot be trusted: call `load` */
    PACE_RENEW,   /* from `load`: the actor was erased, so nothing of its instance may stay */
    PACE_NOT_NOW, /* the turn's error says why; no fault of the actor's, so it tries again later */
    PACE_IDLE,    /* nothing to do until an order comes */
    PACE_GONE,    /* the cell was given back */
};

/* What durable actors add to the core. All of it runs in the actor's own turns. */
struct actor_extension {
    /* Brings the state back, in as many calls as it needs. A refusal is PACE_DONE, with the turn
     * failed. */
    enum pace (*load)(relive_turn *turn);
    /* Runs once the start hook has, as a hook itself. */
    relive_status (*loaded)(relive_turn *turn);
    /* Forgets the state, or a load under way. */
    void (*unload)(relive_turn *turn);
    /* Whether the envelope, or with NULL a decision on a child, can be handled now. */
    enum pace (*admit)(struct cell *cell, const struct envelope *envelope);
    /* Whether a delivery is still to be handled. If not, it has ended it. */
    bool (*take)(struct cell *cell, struct envelope *envelope);
    /* With the cell's lock held: this delivery will be turned away, and none may overtake it. */
    void (*doom)(struct cell *cell, const struct envelope *envelope);
    /* Runs the user's handler or a chore, up to the verdict of each turn of the batch. */
    void (*handle)(relive_turn *first);
    /* Stores the turns of the batch, and takes their outputs if they may not leave yet. */
    void (*emit)(relive_turn *first);
    /* Whether every output has left. If not, `park` waits for that. */
    bool (*is_settled)(struct cell *cell);
    /* Hands the cell to whoever will make it ready again. */
    void (*park)(struct cell *cell);
    /* Before post_stop or pre_restart, once it is settled. */
    void (*leaving)(relive_turn *turn);
    /* Whether the user's hooks are to be left out, because there is no state to show them. */
    bool (*is_hollow)(const struct cell *cell);
    /* Frees what the cell holds for it. */
    void (*end)(struct cell *cell);
};

/* What the collector and the performers of a stage add to a plain actor. A collector's mail stays
 * counted against its bound when it is taken, until the collector calls rl_mailbox_count_out. */
struct stage_hooks {
    bool is_collector; /* else its parent is, and waits for whatever it waits for */
    /* In place of rl_handle. */
    enum pace (*handle)(struct worker *worker, struct envelope *envelope, uint32_t *turns_left);
    /* A collector's, after any order, if it is running. */
    void (*look)(relive_turn *turn);
    /* A collector's, from any thread, with the cell's lock held: a message has found no room, or
     * its sender is about to wait for some. */
    void (*note_full_locked)(struct courier *courier, struct cell *cell);
    /* The same: gives up the oldest message that
     * it has taken, if that has expired or the policy drops it. Else NULL. */
    struct envelope *(*evict_locked)(struct courier *courier, struct cell *cell, int64_t now);
};

/* What a router has in place of a mailbox. Both run on the sender's thread, get the router's cell
 * locked and open, and unlock it. */
struct routing {
    /* As rl_mailbox_offer. */
    relive_status (*offer)(struct courier *courier, struct cell *cell, struct envelope *envelope,
                           relive_error *error);
    /* For mail that the writer will offer: runs now what that would need of the user's code. */
    void (*foresee)(struct cell *cell, struct envelope *envelope);
};

/* What an actor that can sleep adds to a durable one. All of it runs in its own turns. */
struct sleep_hooks {
    /* It is about to handle a message. */
    void (*stir)(struct cell *cell);
    /* It is running, and has nothing to do. */
    enum pace (*rest)(relive_turn *turn);
    /* The step of PHASE_ASLEEP. */
    enum pace (*doze)(relive_turn *turn);
    /* Before the extension's. */
    void (*end)(struct cell *cell);
};

/* Runs when the mailbox is about to close, even if the actor never started. Its children are gone,
 * and its parent is still there. */
typedef void ending_fn(struct courier *courier, struct cell *cell);

struct mailbox_rules {
    uint32_t capacity;
    relive_when_full when_full;
    size_t max_bytes;
    int64_t time_to_live_ns;
    int64_t target_wait_ns;
    uint32_t hold_timeout_ms;
    relive_ref redirect_to;
    const char *redirect_path; /* kept with the classes */
};

struct actor_class {
    const struct actor_extension *extension; /* NULL for plain actors */
    const struct stage_hooks *stage_hooks;   /* NULL outside stages */
    const struct routing *routing;           /* NULL but for routers */
    const struct sleep_hooks *sleep_hooks;   /* NULL if it never sleeps */
    ending_fn *ending;                       /* or NULL */
    relive_receive_fn *receive;
    size_t context_size;
    struct mailbox_rules mailbox;
    struct meter *meter;
    struct pool *pool;
    relive_status (*receive_bulk)(void *state, const relive_item *items, size_t count);
    uint32_t batch_size; /* 1 without a bulk handler */
    uint32_t stash_capacity;
    bool lingers; /* once stopped, its name refuses until it is forgotten */
    relive_hook_fn *pre_start;
    relive_hook_fn *post_stop;
    relive_pre_restart_fn *pre_restart;
    relive_post_restart_fn *post_restart;
    void (*release)(void *context);
    relive_supervision supervision;
};

static inline bool rl_is_collector(const struct cell *cell)
{
    return cell->actor_class->stage_hooks && cell->actor_class->stage_hooks->is_collector;
}

/* The plain classes of a system, each kept once, so that an actor costs only a pointer. */
struct classes {
    pthread_mutex_t lock;
    struct table table; /* of classes, and of the texts in them */
};

void rl_classes_init(struct classes *classes, const struct allocator *allocator);
void rl_classes_free(struct classes *classes);

/* Checks the props, and fills in a class whose every byte is defined. For a durable kind, `stage`
 * is its name. `takes_batches` says whether it has a bulk handler. */
relive_status rl_class_from_props(relive_system *system, struct actor_class *actor_class,
                                  const relive_props *props, bool takes_batches,
                                  relive_error *error);
/* The system's one copy of a class whose every byte is defined. */
relive_status rl_class_keep(relive_system *system, const struct actor_class *wanted,
                            const struct actor_class **actor_class, relive_error *error);
/* Finds or makes the class of the props. It lives as long as the system. */
relive_status rl_class_for_props(relive_system *system, const relive_props *given,
                                 const struct actor_class **actor_class, relive_error *error);

/* The props that a worker last spawned from, and their class. Zeroed at first. */
struct class_memo {
    relive_props props;
    const struct actor_class *actor_class;
};

/* As rl_class_for_props, but without a check or a lock for the same props as last time. */
relive_status rl_class_recall(relive_system *system, struct class_memo *memo,
                              const relive_props *given, const struct actor_class **actor_class,
                              relive_error *error);

#endif
