/* The system, as its mechanisms see it. */
#ifndef RELIVE_RUNTIME_CORE_CORE_H
#define RELIVE_RUNTIME_CORE_CORE_H

#include "base/host.h"
#include "runtime/core/class.h"
#include "runtime/core/dead_letters.h"
#include "runtime/core/hold.h"
#include "runtime/core/names.h"
#include "runtime/core/pools.h"
#include "runtime/core/promise.h"
#include "runtime/core/timer_queue.h"
#include "runtime/core/watchdog.h"

#include <relive/limits.h>

/* How the core reaches durable actors, which are built on top of it. */
struct directory {
    /* The actor that has this name, which is woken if need be. The name is not checked yet. One
     * that this call wakes is also put in `woken`, for the caller to schedule. */
    relive_status (*wake)(struct directory *directory, const char *name, relive_ref *actor,
                          struct cell **woken, relive_error *error);
    /* For spawning one. */
    relive_status (*class_of)(struct directory *directory, const relive_kind *kind,
                              const struct actor_class **actor_class, relive_error *error);
    relive_status (*check_name)(const struct actor_class *actor_class, const char *name,
                                struct slice *checked, relive_error *error);
    /* Due after a worker was lent: its turn has not woken the writer. */
    void (*commit_here)(struct directory *directory);
};

/* How the core reaches those that may be on another node. */
struct switchboard {
    /* As rl_send_uncounted, for a name that is not checked yet. */
    relive_status (*send)(struct switchboard *switchboard, struct courier *courier,
                          const char *name, struct envelope *envelope, relive_error *error);
};

enum system_state {
    SYSTEM_OPEN,
    SYSTEM_DRAINING, /* the host can send no more, and timers fire no more */
    SYSTEM_STOPPING, /* the guardians were told to stop */
};

/* Lets an inbox find out that its system is gone. */
struct anchor {
    atomic_size_t holders;
    const struct allocator *allocator;
    relive_system *system; /* NULL once it is closed */
};

struct relive_system {
    struct host host;
    relive_options options; /* with the defaults filled in */
    int64_t process;        /* that opened it */
    atomic_int state;
    bool skips_stop_hooks;           /* the test kit is taking it down as a crash would */
    struct directory *directory;     /* NULL without a store */
    struct switchboard *switchboard; /* NULL unless it is a node of a shared store */
    struct anchor *anchor;
    struct pools pools;

    /* The actors that have no parent: "/user" first, then one for each kind woken by name. */
    relive_ref *guardians;
    size_t guardian_count;
    atomic_size_t guardians_alive;
    struct latch ended;
    _Atomic(struct failure *) fatal; /* the failure that went past a guardian */
    atomic_size_t backing_off;       /* actors that will go on when a timer says so */
    atomic_uint_fast64_t restarts;
    atomic_bool has_key_functions; /* a router that has one was spawned */

    struct cells cells;
    struct names names;
    struct classes classes;
    struct timer_queue timers;
    struct meters meters;
    struct depot depot;
    struct holds holds;
    struct promises promises;
    struct dead_letters dead_letters;
    struct watchdog watchdog;
    struct tally shared_tally; /* for threads that are not workers */
};

/* `options` has its defaults. Whatever it returns, rl_core_free may follow. */
relive_status rl_core_init(relive_system *system, const struct host *host,
                           const relive_options *options, size_t max_guardians,
                           relive_error *error);
/* Once every actor has ended, and the workers are idle. */
void rl_core_free(relive_system *system);

/* For the library's own actors, which leave unhandled whatever gets as far as a handler. */
relive_receive_fn rl_receive_nothing;

/* An actor without a parent, which only supervises. `name` is static. */
relive_status rl_core_add_guardian(relive_system *system, const char *name,
                                   const relive_supervision *supervision, relive_ref *guardian,
                                   relive_error *error);
/* Tells the guardians to stop. `ended` opens when they have. */
void rl_core_stop(relive_system *system, struct courier *courier);
/* By a guardian, as the last thing that it does. */
void rl_core_guardian_ended(relive_system *system);

/* RELIVE_MISUSE for NULL, and RELIVE_CLOSED once it is shutting down. */
relive_status rl_system_check_open(relive_system *system, relive_error *error);
/* RELIVE_MISUSE inside an actor's callback. `call` is the function's name. */
relive_status rl_system_check_may_wait(relive_system *system, const char *call,
                                       relive_error *error);

void rl_anchor_release(struct anchor *anchor);

#endif
