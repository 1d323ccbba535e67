/* How calls end: a status code, and an error that the caller owns. Room: base. */
#ifndef RELIVE_STATUS_H
#define RELIVE_STATUS_H

#include <relive/api.h>

RELIVE_BEGIN_DECLARATIONS

/* Take one that you do not know for a failure. */
typedef enum relive_status {
    RELIVE_OK = 0,

    /* What became of a command. */
    RELIVE_REJECTED = 1,   /* the actor said no; no event was stored */
    RELIVE_FAILED = 2,     /* the actor failed on it; no event was stored */
    RELIVE_OVERLOADED = 3, /* there was no room; it was not handled */
    RELIVE_NOT_STORED = 4, /* the store could not commit it; it had no effect */
    RELIVE_UNKNOWN = 5,    /* it may or may not take effect; resend it under the same id */
    RELIVE_STOPPED = 6,    /* the actor has stopped; it was not handled */
    RELIVE_CLOSED = 7,     /* the system is shutting down; it was not handled */

    /* The caller's side. */
    RELIVE_INVALID = 20,   /* a bad name, payload or setting, or one past a limit */
    RELIVE_MISUSE = 21,    /* a null handle, or a call that is not allowed here or now */
    RELIVE_NOT_FOUND = 22, /* no such store, actor, snapshot or schema */
    RELIVE_EXISTS = 23,    /* the name or path is taken */
    RELIVE_CONFLICT = 24,  /* the actor is not at the expected sequence number */
    RELIVE_END = 25,       /* a cursor has nothing more for now; not an error */
    RELIVE_TIMEOUT = 26,   /* a wait ran out; a command that times out is RELIVE_UNKNOWN */

    /* The store's side. */
    RELIVE_DAMAGED = 40,      /* stored bytes fail their checks */
    RELIVE_HISTORY_GONE = 41, /* the events that are needed were deleted */
    RELIVE_INCOMPATIBLE = 42, /* this code cannot apply a stored event or load a needed snapshot */
    RELIVE_NEWER_FORMAT = 43, /* a later version of Relive wrote the store, or this part */
    RELIVE_NOT_A_STORE = 44,  /* the path holds something else */
    RELIVE_OWNED = 45,        /* the store, or the name's shard, is another writer's */

    /* The machine's side. */
    RELIVE_NO_MEMORY = 60,
    RELIVE_IO = 61,
} relive_status;

/* The room for an error's message, with its NUL. A longer one is cut. */
#define RELIVE_ERROR_BYTES 1024

/* Written only when a call fails. The message names the place first and the cause last. It can
 * hold users' text as it is, so escape it before it goes to a terminal. */
typedef struct relive_error {
    relive_status status;
    uint32_t retry_after_ms; /* with RELIVE_OVERLOADED, when it is worth trying again; else 0 */
    uint64_t reserved[3];
    char message[RELIVE_ERROR_BYTES];
} relive_error;

/* The status in lower case, such as "not_stored". The string is static. */
RELIVE_API const char *relive_status_name(relive_status status);

RELIVE_END_DECLARATIONS
#endif
