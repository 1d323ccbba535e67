/* Checks what a store gives back against the work. A difference ends the program. */
#ifndef BENCH_DURABLE_CHECK_H
#define BENCH_DURABLE_CHECK_H

#include "candidate.h"

void require_equal(const char *what, struct digest found, struct digest expected);

/* The store must hold the first `events` of the work, and no others. Frees the candidate. */
void check(struct candidate *candidate, uint64_t actors, uint64_t events);

#endif
