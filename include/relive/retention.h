/* Trimming: deleting the events that nothing needs any more. Room: recovery.
 *
 * For trims in the background, see `trims` in relive_kind; for whole actors, relive_finish. */
#ifndef RELIVE_RETENTION_H
#define RELIVE_RETENTION_H

#include <relive/kind.h>
#include <relive/snapshot.h>

RELIVE_BEGIN_DECLARATIONS

/* Why an actor's oldest remaining event stays. */
typedef enum relive_kept_for {
    RELIVE_KEPT_NOTHING = 0,     /* no event remains within the bounds that were asked for */
    RELIVE_KEPT_NO_SNAPSHOT = 1, /* it has no snapshot that is intact, whole and loadable */
    RELIVE_KEPT_SNAPSHOT = 2,    /* it comes after the oldest good snapshot that is kept */
    RELIVE_KEPT_AGE = 3,         /* it is younger than the least age */
    RELIVE_KEPT_PROJECTION = 4,  /* a projection has not handled it */
    RELIVE_KEPT_TROUBLE = 5,     /* the actor is damaged, or its kind cannot replay it */
    RELIVE_KEPT_NEEDED = 6,      /* the kind's `first_needed` asks for it */
} relive_kept_for;

/* What became of one actor. */
typedef struct relive_trimmed {
    const char *actor;
    relive_head head; /* after the trim */
    uint64_t deleted; /* events */
    relive_kept_for kept_for;
    const char *projection; /* with RELIVE_KEPT_PROJECTION; else NULL */
    const char *text;       /* `kept_for` in words; NULL with RELIVE_KEPT_NOTHING */
} relive_trimmed;

/* For relive_trim. */
typedef struct relive_trim_options {
    size_t size;
    const char *actor; /* NULL for all */
    /* Optional, and ending in NULL. Their actors first get a snapshot, and are trimmed only if the
     * kind loads it. The latter also holds for the kinds of a system that runs on the journal. Of
     * any other actor, a snapshot of any state version is taken on trust. */
    const relive_kind *const *kinds;

    bool has_seq; /* no event after `seq` goes */
    uint64_t seq;
    bool has_before; /* nor any from the first whose time is `before` or later */
    int64_t before;
    uint64_t least_age_ms; /* nor any stored less long ago than this, or than the kind's own */
    bool dry_run;          /* changes nothing, and calls neither `archive` nor `sync` */

    /* All optional. They run on the caller's thread, outside any transaction, and are lent their
     * arguments. Any status but RELIVE_OK ends the trim, which then returns it.
     *
     * `archive` sees each event before it goes, each actor's in order. None goes before `sync` has
     * returned after it. An event that a failed trim has shown is shown again by the next. */
    relive_status (*archive)(void *context, const relive_event *event);
    relive_status (*sync)(void *context);
    /* Once for each actor, sorted by name, when its deletion is on disk. */
    relive_status (*each)(void *context, const relive_trimmed *trimmed);
    void *context;

    /* A node of a shared store trims only the shards that it holds, and refuses an `actor` of any
     * other with RELIVE_OWNED. This gets the count of the actors that it left; if it is NULL, the
     * log does. */
    uint64_t *elsewhere;
} relive_trim_options;
#define RELIVE_TRIM_OPTIONS_INIT .size = sizeof(relive_trim_options)

/* Deletes each actor's events up to the least of the bounds, its oldest kept good snapshot, and
 * what projections still need. `deleted`, which may be NULL, gets how many, even after a failure.
 *
 * It is safe on the journal of a running system, but waits, so it is not for the library's threads.
 * A dry run works with RELIVE_READ. An actor in trouble keeps its events and the others go on; the
 * call then ends with the first such status. An unknown `actor` is RELIVE_NOT_FOUND. If a
 * projection is started or reset meanwhile, it may stop with RELIVE_CONFLICT: call it again. */
RELIVE_API relive_status relive_trim(relive_journal *journal, const relive_trim_options *options,
                                     uint64_t *deleted, relive_error *error);

RELIVE_END_DECLARATIONS
#endif
