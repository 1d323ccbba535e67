/* The library never prints. It tells the host through this callback. Room: base. */
#ifndef RELIVE_LOG_H
#define RELIVE_LOG_H

#include <relive/status.h>

RELIVE_BEGIN_DECLARATIONS

/* How grave an entry is. */
typedef enum relive_log_level {
    RELIVE_LOG_INFO = 1,
    RELIVE_LOG_WARNING = 2,
    RELIVE_LOG_ERROR = 3,
} relive_log_level;

/* One thing that the library has to tell. */
typedef struct relive_log_entry {
    relive_log_level level;
    relive_status status; /* what went wrong, or RELIVE_OK */
    const char *actor;    /* its name or path; NULL if the entry is about the store or the system */
    const char *text;     /* one whole sentence, which names the actor too */

    /* Set for an actor's failure; else 0 and NULL. */
    int cause;
    const char *message_type; /* NULL if it was not handling a message */
    const char *decision;     /* "resume", "restart", "stop", "escalate" or "carry on" */
} relive_log_entry;

/* Runs on any thread, several at once. It must not call into the library. The entry is lent. */
typedef void relive_log_fn(void *context, const relive_log_entry *entry);

RELIVE_END_DECLARATIONS
#endif
