/* A system: actors, their threads and, for durable ones, a store. Room: runtime.
 *
 * Every call here is safe from any thread of the host. Those that wait return RELIVE_MISUSE inside
 * an actor's callback. The library's threads block asynchronous signals. */
#ifndef RELIVE_SYSTEM_H
#define RELIVE_SYSTEM_H

#include <relive/journal.h>
#include <relive/kind.h>

RELIVE_BEGIN_DECLARATIONS

/* From relive_open until relive_close. */
typedef struct relive_system relive_system;

/* See <relive/effect.h>. */
struct relive_effect;

/* For relive_open. Of all that it points to, only the kinds themselves and the callbacks' contexts
 * must outlast that call. */
typedef struct relive_options {
    size_t size;
    const char *store; /* a folder, made if it is absent, or a PostgreSQL URL; NULL for none */
    const relive_kind *const *kinds; /* of durable actors, which need a store; ends in NULL */
    /* See <relive/projection.h>; ends in NULL. Their offsets are on disk once it is open. */
    const struct relive_projection *const *projections;
    const relive_journal_options *journal; /* without a log of its own, it gets the system's */
    /* Serve no control socket in the store's folder. The `relive` command can then read the store
     * while the system runs, but not change it. */
    bool no_socket;
    /* Durable timers that depend on the wall clock wait for relive_trust_clock. */
    bool hold_timers;

    void *host;         /* what relive_host returns */
    relive_log_fn *log; /* without one, nothing is told */
    void *log_context;

    uint32_t workers;    /* threads that run actors; one a processor, fewer under ulimit -v */
    uint32_t throughput; /* messages that an actor takes before it gives way; 64 */
    uint32_t throughput_deadline_us; /* it also gives way after this long; 0 for no deadline */
    /* A callback that runs this long is named in the log, and a node waits no longer than this for
     * the actors of a shard that it hands over, or for another node to take a message; 10,000. */
    uint32_t stuck_ms;
    const relive_dispatcher *const *dispatchers; /* beside "default"; ends in NULL */

    uint32_t max_actors; /* alive at once; past it, RELIVE_OVERLOADED; 16,000,000 */
    /* Of the durable actors that are woken by name, at most this many are awake: to wake another,
     * the least recently used is put to sleep. Below `max_actors`; 0 for no cap. */
    uint32_t max_awake;
    uint32_t max_recoveries; /* actors replaying at once on each dispatcher; 64 */
    uint32_t max_attempts;   /* failures that park a durable message or timer; 5 */
    uint32_t max_effects;    /* attempts at effects that the host has at once; 64 */

    /* Gets each attempt at an effect: see <relive/effect.h>. It runs on a thread of its own, for
     * one at a time, perhaps before relive_open returns. It may block, but not wait for the
     * system. */
    void (*perform)(void *host, relive_system *system, const struct relive_effect *effect);

    /* Over the actors of relive_spawn; restarts without limit. */
    const relive_supervision *guardian;
    /* A failure went past a guardian, and every actor has stopped. It runs once, on a library
     * thread, and must not wait for the system. relive_shutdown returns the failure too. */
    void (*terminated)(void *host, const relive_failure *failure);
} relive_options;
#define RELIVE_OPTIONS_INIT .size = sizeof(relive_options)

/* Starts a system, for relive_close. With a store it fails as relive_journal_open does. */
RELIVE_API relive_status relive_open(const relive_options *options, relive_system **system,
                                     relive_error *error);

/* Refuses new sends from the host, lets the actors finish their mail, stops them, and stores the
 * snapshots that are due. What is still queued after `timeout_ms` is answered RELIVE_CLOSED, and
 * the call returns RELIVE_TIMEOUT. Either way, every accepted send has its answer by then. It
 * cannot interrupt a callback or a commit, and waits for those that are running. Afterwards the
 * handle stays valid, and calls on it return RELIVE_CLOSED. */
RELIVE_API relive_status relive_shutdown(relive_system *system, uint32_t timeout_ms,
                                         relive_error *error);

/* Shuts down, with 30 seconds to drain, unless that is done; then frees the system, whatever it
 * returns but RELIVE_MISUSE. No other call on it may be running. Inboxes and answers outlive it.
 * Takes NULL. */
RELIVE_API relive_status relive_close(relive_system *system, relive_error *error);

/* The system's journal, or NULL without a store. It is lent until relive_close. */
RELIVE_API relive_journal *relive_system_journal(relive_system *system);

/* One actor, across its restarts. A plain value, safe to keep and use after the actor has stopped:
 * it never reaches another. Zero refers to nobody. A durable actor that sleeps while nobody
 * watches it counts as stopped for this: keep its name instead. */
typedef struct relive_ref {
    uint64_t id;
} relive_ref;

/* Whom a call is for. Make one with relive_to or relive_to_name. */
typedef struct relive_address {
    relive_ref ref;
    const char *name;
} relive_address;

/* The actor that a reference refers to. */
static inline relive_address relive_to(relive_ref ref)
{
    relive_address address = {ref, NULL};
    return address;
}

/* A durable actor, such as "account/25". A message to it wakes it. The name is borrowed. */
static inline relive_address relive_to_name(const char *name)
{
    relive_address address = {{0}, name};
    return address;
}

/* When an actor stops. No number is that of a relive_directive, so RELIVE_STOP is refused here. */
typedef enum relive_stop_mode {
    RELIVE_STOP_NOW = 11,        /* after the message that it is handling */
    RELIVE_STOP_AFTER_MAIL = 12, /* after the mail that is queued now */
    RELIVE_KILL = 13,            /* it fails after that mail; by default its supervisor stops it */
} relive_stop_mode;

/* Stops the actor, children first, and waits until it has stopped, or returns RELIVE_TIMEOUT. With
 * a timeout of 0 it only asks. Mail that is left is answered RELIVE_STOPPED. A durable actor's name
 * then refuses in the same way, until relive_recreate or the next relive_open. */
RELIVE_API relive_status relive_stop(relive_system *system, relive_address actor,
                                     relive_stop_mode mode, uint32_t timeout_ms,
                                     relive_error *error);

/* Lets a stopped name live again: the next message wakes it, and it replays. */
RELIVE_API relive_status relive_recreate(relive_system *system, const char *name,
                                         relive_error *error);

/* Whenever the system is at rest, sent = handled + refused + dead_letters + what is stashed. */
typedef struct relive_counts {
    size_t size;
    uint64_t sent;         /* messages, with timers' messages, notices and answers to actors */
    uint64_t handled;      /* whether that ended in a reply, a rejection or a failure */
    uint64_t refused;      /* the call that sent them said so */
    uint64_t dead_letters; /* sent to a stopped actor, or accepted and never handled */
    uint64_t actors;       /* alive now, with the guardians and stopped names */
    uint64_t restarts;
} relive_counts;
#define RELIVE_COUNTS_INIT .size = sizeof(relive_counts)

/* Fills in `counts`, which starts from its _INIT macro. Works after relive_shutdown too. */
RELIVE_API relive_status relive_count(relive_system *system, relive_counts *counts,
                                      relive_error *error);

RELIVE_END_DECLARATIONS
#endif
