/* Projections: following the feed into a read model, with a stored offset. Room: runtime.
 *
 * A projection gets events in commit order, from history into live, as the upcasters of their kind
 * give them. An outside callback gets each at least once; a durable actor, exactly once. Each
 * projection has a thread of its own, on which its callbacks run, one at a time. They may block,
 * but calls of this library that wait give RELIVE_MISUSE there. Trims keep what a projection has
 * not handled, whether it is running or not, until it is forgotten.
 *
 * When an actor of its kinds is erased, it gets an event of the type RELIVE_ERASED, whatever its
 * other filters are, and should forget what it has of that actor. */
#ifndef RELIVE_PROJECTION_H
#define RELIVE_PROJECTION_H

#include <relive/system.h>
#include <relive/turn.h>

RELIVE_BEGIN_DECLARATIONS

/* What `handle` gets. All of it is lent until the callback returns. */
typedef struct relive_event_batch {
    const char *projection;
    /* At least one. What an upcaster makes of one event shares its position, and its batch. */
    const relive_event *const *events;
    size_t count;
    /* The batch's end. Store it with the read model, and skip events that are not past it. */
    uint64_t position;
    uint64_t generation; /* rises with each reset, after which positions come again */
} relive_event_batch;

/* What to follow, and where it goes. It is copied, with all that it points to but `context`. */
typedef struct relive_projection {
    size_t size;
    const char *name;                   /* its offset is stored under this */
    const struct relive_filter *filter; /* NULL for all. Types are those after upcasting */
    uint64_t
        start_after;  /* if it has no offset yet: 0 for the start, a position or RELIVE_NEWEST */
    uint32_t version; /* opening with another one than the last resets it to `start_after` */

    /* Exactly one of the next three. */

    /* Any status but RELIVE_OK brings the events again after a backoff. It may say why in
     * `error->message`. */
    relive_status (*handle)(void *context, const relive_event_batch *batch, relive_error *error);
    /* A durable actor, whose `decide` gets each event as a durable message, except its own. */
    const char *into;
    /* The same, but it names the actor for each event, or gives NULL to skip it. The name is copied
     * at once. `room` has RELIVE_MAX_NAME_BYTES + 1 bytes to write it in, if that helps. */
    const char *(*route)(void *context, const relive_event *event, char *room);

    /* Optional. Empties the read model after a reset, before any event past `position` comes. It is
     * called again if it fails, or if the process ends before its success is on disk. */
    relive_status (*clear)(void *context, uint64_t position, relive_error *error);

    uint32_t batch_size;     /* stored events in a batch; 256 */
    uint32_t max_pending;    /* messages that its actors have yet to handle; 4,096 */
    uint32_t save_ms;        /* how long a callback's offset may go unsaved; 200 */
    uint32_t backoff_min_ms; /* after a failure; 100, and doubling... */
    uint32_t backoff_max_ms; /* ...up to 30,000 */

    void *context; /* for the callbacks */
} relive_projection;
#define RELIVE_PROJECTION_INIT .size = sizeof(relive_projection)

/* Starts one beside those of relive_options. Its offset is on disk when this returns.
 * RELIVE_EXISTS if one of that name is running. */
RELIVE_API relive_status relive_start_projection(relive_system *system,
                                                 const relive_projection *projection,
                                                 relive_error *error);
/* Waits for a callback that is running, and saves the offset, which goes on holding trims back.
 * The projection has stopped even if saving fails. */
RELIVE_API relive_status relive_stop_projection(relive_system *system, const char *name,
                                                relive_error *error);

/* Waits until its callback or its actors have handled all up to the position, and that is on disk.
 * RELIVE_TIMEOUT if the time runs out; if it is stalled, the cause; RELIVE_NOT_FOUND if it is not
 * running. */
RELIVE_API relive_status relive_await_projection(relive_system *system, const char *name,
                                                 uint64_t position, uint32_t timeout_ms,
                                                 relive_error *error);

/* Where a projected message comes from. */
typedef struct relive_projected {
    const char *projection;
    uint64_t generation; /* rises with each reset, after which positions come again */
    const relive_event *event;
} relive_projected;

/* NULL unless a projection sent the turn's message. Lent with the turn. */
RELIVE_API const relive_projected *relive_turn_projected(relive_turn *turn);

/* ---- Stored projections ----
 *
 * These take a system's journal, or one that was opened alone. The first two return once the change
 * is on disk, and give RELIVE_NOT_FOUND if no such projection is stored. On a node of a shared
 * store they give RELIVE_OWNED unless it holds the shard of the projection's name. */

/* Makes it go on after the position (0 for the start, or RELIVE_NEWEST), once `clear` has run: at
 * once if it is running, else when it next does. It waits for a callback that is running. This also
 * accepts a changed filter, and a store with a new id. */
RELIVE_API relive_status relive_reset_projection(relive_journal *journal, const char *name,
                                                 uint64_t position, relive_error *error);
/* Removes its offset, so that it holds no trim back. RELIVE_MISUSE if it is running. */
RELIVE_API relive_status relive_forget_projection(relive_journal *journal, const char *name,
                                                  relive_error *error);

/* How a projection is getting on. These numbers are stored. */
typedef enum relive_projection_state {
    RELIVE_PROJECTION_OK = 1,
    RELIVE_PROJECTION_CLEARING = 2, /* it was reset, and `clear` has yet to succeed */
    RELIVE_PROJECTION_RETRYING = 3, /* a callback or a commit failed */
    RELIVE_PROJECTION_STALLED = 4,  /* it cannot go on without help; the error says which */
} relive_projection_state;

/* In lower case, such as "stalled". The string is static. */
RELIVE_API const char *relive_projection_state_name(relive_projection_state state);

/* A projection in a listing, or in the metrics. */
typedef struct relive_projection_info {
    const char *name;
    relive_projection_state state;
    uint64_t position; /* its offset: all up to here is handled */
    uint64_t lag;      /* positions that it has yet to pass; no more events than that are left */
    uint64_t generation;
    const char *last_error; /* since its last reset, or NULL; `state` says if it still holds */
    int64_t last_error_at;
    /* In the metrics alone, since it started. */
    uint64_t events;
    uint64_t failures;
} relive_projection_info;

/* Runs on the caller's thread, outside any transaction. The projection is lent. Any status but
 * RELIVE_OK ends the listing, which then returns it. */
typedef relive_status relive_projection_fn(void *context, const relive_projection_info *projection);

/* Lists them by name, as they were last saved. It works on a journal opened with RELIVE_READ. If it
 * meets damage it lists what it can, then says so. */
RELIVE_API relive_status relive_list_projections(relive_journal *journal,
                                                 relive_projection_fn *each, void *context,
                                                 relive_error *error);

RELIVE_END_DECLARATIONS
#endif
