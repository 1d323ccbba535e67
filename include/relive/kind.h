/* A kind of durable actor: how it decides, and how an event changes its state. Room: recovery.
 *
 * The library borrows a kind, and all that it points to, until the system is closed. For one actor
 * its callbacks never run at the same time; for different actors they do, on the library's threads
 * (in relive_replay, relive_verify and with `run_here`, on the caller's). But a trim checks a
 * snapshot on a state of its own, so `init`, `load`, `upgrade` and `release` may run beside the
 * actor's turns. */
#ifndef RELIVE_KIND_H
#define RELIVE_KIND_H

#include <relive/edit.h>

RELIVE_BEGIN_DECLARATIONS

/* One message being handled: see <relive/turn.h>. */
typedef struct relive_turn relive_turn;

/* See <relive/supervision.h>. */
typedef struct relive_failure relive_failure;
typedef struct relive_supervision relive_supervision;

/* See <relive/upcast.h>. */
typedef struct relive_upcaster relive_upcaster;

/* See <relive/overload.h>. */
typedef struct relive_mailbox_policy relive_mailbox_policy;
typedef struct relive_dispatcher relive_dispatcher;
typedef struct relive_item relive_item;

/* Lifecycle hooks, for plain and durable actors alike. `context` is the memory that lives and dies
 * with one instance: a plain actor's state, or a durable one's transient context. `message` is the
 * one that this actor failed on, or NULL. */
typedef relive_status relive_hook_fn(relive_turn *turn, void *context);
typedef relive_status relive_pre_restart_fn(relive_turn *turn, void *context,
                                            const relive_failure *failure,
                                            const relive_message *message);
typedef relive_status relive_post_restart_fn(relive_turn *turn, void *context,
                                             const relive_failure *failure);

/* For `kinds` in relive_options. It needs a name, a state, `apply`, and one way to decide. */
typedef struct relive_kind {
    size_t size;
    const char *name; /* its actors are called "name/id"; no slash in it */

    /* The state is a protobuf message, which starts at its defaults... */
    const ProtobufCMessageDescriptor *state;
    /* ...or a struct of your own of this size. It starts zeroed, is aligned as malloc's memory is,
     * and is never moved or copied. So are a context and a plain actor's state. */
    size_t state_size;

    /* The event types, each list ending in NULL. No other type can be stored, and an actor whose
     * history holds another refuses to start, unless that has an upcaster. */
    const ProtobufCMessageDescriptor *const *events;
    const char *const *raw_events;    /* JSON or bytes */
    const relive_upcaster *upcasters; /* for types that it stored once; ends in {0} */

    /* The command types, each list ending in NULL. Only `relive send` needs them. */
    const ProtobufCMessageDescriptor *const *commands;
    const char *const *json_commands;
    const char *const *bytes_commands;

    /* Records its wishes on the turn. If it rejects or fails, no event is stored. */
    relive_status (*decide)(relive_turn *turn, const void *state, const relive_message *command);
    /* In place of `decide`, for up to `batch_size` commands at once: see relive_item. */
    relive_status (*decide_bulk)(const void *state, const relive_item *items, size_t count);
    /* The only code that changes the state, live and in replay: it must depend on nothing but its
     * arguments. It runs before the write, so an event that it fails on is never stored. */
    relive_status (*apply)(relive_edit *edit, void *state, const relive_message *event);

    /* For a struct of your own. Without `save` and `load` it has no snapshots. */
    relive_status (*init)(relive_edit *edit, void *state); /* optional; also for protobuf */
    /* Optional. Frees what the struct points to, however far it got, even if `init` failed. */
    void (*release)(void *state);
    relive_status (*save)(relive_edit *edit, const void *state); /* calls relive_save_as */
    /* Fills a fresh state. Any status but RELIVE_OK declines the snapshot. */
    relive_status (*load)(relive_edit *edit, void *state, const relive_message *snapshot);

    /* Snapshots are taken by whichever of these comes first, and by relive_take_snapshot. */
    uint32_t snapshot_every;       /* events; 0 for never */
    uint32_t snapshot_interval_ms; /* after the first event that none covers; 0 for never */
    uint32_t snapshots_kept;       /* 2 */
    /* Raise it when older snapshots no longer mean what they did. They are then passed over... */
    uint32_t state_version;
    /* ...unless this fills a fresh state from one of a lower version. Optional. */
    relive_status (*upgrade)(relive_edit *edit, void *state, uint32_t version,
                             const relive_message *snapshot);

    /* Deletes events in the background, by the rule of relive_trim, as snapshots are taken... */
    bool trims;
    uint64_t least_age_ms; /* ...but none that was stored less than this long ago */
    /* For an actor whose own events are read back from the journal: the number of the first that is
     * still needed, or 0. It must never fall. No trim that has the kind deletes from there on. */
    uint64_t (*first_needed)(const void *state);
    /* This long after relive_finish, an actor's events and snapshots go; 0 for never. */
    uint64_t finished_kept_ms;

    /* Its actors are spawned as children of your own, and not woken by name. */
    bool spawned;
    /* One that is woken by name sleeps when it has had no message for this long; 0 for never. Its
     * post_stop runs and its memory is freed, and the next message to its name starts it again. */
    uint32_t sleep_after_ms;
    const relive_supervision *guardian;    /* over those woken by name; restarts without limit */
    const relive_supervision *supervision; /* each actor's, over its own children */

    size_t context_size; /* of relive_context: transient, and zeroed at each start */
    void (*release_context)(void *context); /* optional; at every instance's end */

    /* All optional, and as in relive_props. They can read relive_state, but cannot persist. */
    relive_hook_fn *pre_start;
    relive_hook_fn *post_stop;
    relive_pre_restart_fn *pre_restart;
    relive_post_restart_fn *post_restart;
    /* After each replay, before the next message: at a start or restart, once the hooks above have
     * run, and when the state alone was loaded again after a failed commit or `apply`. */
    relive_hook_fn *recovered;

    uint32_t batch_size;                         /* for `decide_bulk`; 256 */
    uint32_t mailbox_capacity;                   /* messages; 10,000 */
    uint32_t stash_capacity;                     /* messages; 1,000 */
    const relive_mailbox_policy *mailbox_policy; /* refuses when it is full */
    const char *dispatcher;                      /* one that relive_options declares; "default" */

    /* Yours, for a kind that is made at run time: see relive_kind_data and relive_edit_data. */
    const void *data;
} relive_kind;
#define RELIVE_KIND_INIT .size = sizeof(relive_kind)

RELIVE_END_DECLARATIONS
#endif
