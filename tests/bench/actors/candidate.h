/* The work of the plain actors' rows, and what a candidate in C or C++ gives main.c to do it.
 * actors.erl does the same in Erlang.
 *
 * In each batch a new actor, the collector, gets the numbers from 1 to `count` from actors that it
 * spawns, and answers with their sum. A message is one 64-bit number. */
#ifndef BENCH_ACTORS_CANDIDATE_H
#define BENCH_ACTORS_CANDIDATE_H

#include "program.h"

#ifdef __cplusplus
extern "C" {
#endif

enum row {
    PING_PONG,   /* one partner sends each number back before it gets the next */
    FLOOD,       /* SENDERS actors send their shares of the numbers, all at once */
    SPAWN,       /* an actor for each number sends it back, and ends */
    IDLE_MEMORY, /* the same, but it keeps the number and stays, as does the collector */
};

enum {
    SENDERS = 100,
    IDLE_WAVE = 1000, /* idle actors are made this many at a time, so that no mail piles up */
    PATIENCE_SECONDS = 300,
};

/* How many the collector spawns in one turn. */
static inline uint64_t actors_at_once(enum row row, uint64_t count)
{
    const uint64_t of_row[] = {1, SENDERS, count, IDLE_WAVE};
    return of_row[row];
}

struct candidate;

/* `settings` are the candidate's own arguments, and end in NULL. */
struct candidate *candidate_open(char **settings);
/* Returns the collector's sum. */
uint64_t candidate_run_batch(struct candidate *candidate, enum row row, uint64_t count);
/* With those of the system itself. */
uint64_t candidate_live_actors(struct candidate *candidate);

#ifdef __cplusplus
}
#endif
#endif
