/* Erasing: taking all that some actors have stored out of the store's files. Room: runtime. */
#ifndef RELIVE_ERASE_H
#define RELIVE_ERASE_H

#include <relive/journal.h>

RELIVE_BEGIN_DECLARATIONS

/* What goes of one actor. */
typedef struct relive_erased {
    const char *actor;
    uint64_t seq;     /* its highest number, from which it goes on with an empty state */
    uint64_t deleted; /* events */
    uint64_t timers;  /* durable ones that are cancelled */
    uint64_t parked;  /* letters from or to it that are discarded */
} relive_erased;

/* For relive_erase, which needs them. */
typedef struct relive_erase_options {
    size_t size;
    const char *const *actors; /* at least one, and ending in NULL */
    bool dry_run;              /* changes nothing, and refuses as the real call would */
    bool exceed_budget;        /* as in relive_compact_options */

    /* Optional. Once for each actor, in the order given, when the bytes are gone. It runs on the
     * caller's thread, and is lent its argument. */
    void (*each)(void *context, const relive_erased *erased);
    void *context;
} relive_erase_options;
#define RELIVE_ERASE_OPTIONS_INIT .size = sizeof(relive_erase_options)

/* Removes the actors' events, metadata, snapshots, answers, timers and parked letters in one
 * rewrite of the store, and returns RELIVE_OK only when no file holds them. Their names and numbers
 * stay, and hashes of their command ids. Projections get an event of the type RELIVE_ERASED.
 * `deleted`, which may be NULL, gets the count of events.
 *
 * It erases none of them if one is unknown (RELIVE_NOT_FOUND), if one has an undelivered message
 * from or to it or an unfinished effect (RELIVE_CONFLICT), or if there is no room for a second copy
 * of the store (RELIVE_NOT_STORED). If it fails later or is killed, the next owner to open the
 * store finishes it. A node of a shared store has to hold the shards of all the actors (else
 * RELIVE_OWNED), and what it leaves unfinished is for their next holders.
 *
 * It is safe on the journal of a running system, but waits, so it is not for the library's threads.
 * A dry run works with RELIVE_READ. */
RELIVE_API relive_status relive_erase(relive_journal *journal, const relive_erase_options *options,
                                      uint64_t *deleted, relive_error *error);

RELIVE_END_DECLARATIONS
#endif
