/* What each program of a durable row defines for main.c. A failure ends the program. */
#ifndef BENCH_DURABLE_CANDIDATE_H
#define BENCH_DURABLE_CANDIDATE_H

#include "program.h"
#include "work.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    PRELOAD_IN_FLIGHT = 8192, /* below the default capacity of one actor's mailbox */
};

struct settings {
    const char *store; /* a path that does not exist yet */
    uint64_t actors;
    uint64_t preload;    /* events stored before the first run */
    bool ids;            /* each command has an id */
    bool run_here;       /* the option of that name, for a lone ask */
    const char *metrics; /* see ../scraper.h */
};

struct candidate;

struct candidate *candidate_open(const struct settings *settings);

/* Takes the next `count` events of the work, with at most `in_flight` of them not yet durable.
 * That many may remain so when it returns; with an `in_flight` of 1, none does. */
void candidate_store(struct candidate *candidate, struct work *work, uint64_t count,
                     uint64_t in_flight);

/* Returns once every event is durable. */
void candidate_drain(struct candidate *candidate);

/* Closes the store, opens it again and reads it: every event in order into `all`, and the history
 * of `actor` into `history`. Frees the candidate. Returns false if it keeps no events. */
bool candidate_read_back(struct candidate *candidate, const char *actor, struct digest *all,
                         struct digest *history);

/* ---- Only for the programs of reads.c ---- */

/* Closes the store and opens it again as its owner, to be read from here on. With `compact` it is
 * first made as small as it can be. */
void candidate_start_reading(struct candidate *candidate, bool compact);

/* Gives each of the actor's events to digest_add_next. */
void candidate_read_history(struct candidate *candidate, const char *actor, struct digest *digest);

#ifdef __cplusplus
}
#endif
#endif
