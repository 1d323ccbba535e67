/* The work that every candidate of a durable row gets: the same events, in the same order. */
#ifndef BENCH_DURABLE_WORK_H
#define BENCH_DURABLE_WORK_H

#include "ledger.pb-c.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    ACTOR_NAME_BYTES = 32,
    PACKED_EVENT_BYTES = 160,
    REFERENCE_DIGITS = 32,
};

/* One event. It points into itself, so it cannot be copied. */
struct item {
    uint64_t position; /* counts 1, 2, 3 over all actors */
    uint64_t seq;
    uint64_t actor_number;
    char actor[ACTOR_NAME_BYTES];
    size_t actor_size;
    Ledger__Posted event;
    char reference[REFERENCE_DIGITS + 1]; /* random and unique: it serves as a command id */
    char counterparty[24];
};

struct work {
    uint64_t actors;
    uint64_t made;
    uint32_t *seqs; /* of each actor */
};

void work_open(struct work *work, uint64_t actors);
void work_close(struct work *work);

/* The first events go to each actor in turn, which wakes them all; the rest to one at random. */
void work_next(struct work *work, struct item *item);

size_t actor_name(uint64_t actor, char name[ACTOR_NAME_BYTES]);

/* Sums up a set of events, whatever their order. */
struct digest {
    uint64_t events;
    uint64_t sum;
};

void digest_add(struct digest *digest, const void *actor, size_t actor_size, uint64_t seq,
                const void *data, size_t size);
/* For a digest of one history alone, whose events must come in order. */
void digest_add_next(struct digest *digest, uint64_t seq, const void *data, size_t size);

#ifdef __cplusplus
}
#endif
#endif
