/* A small store with every kind of record, and a reader of all that a store holds. */
#ifndef RELIVE_TESTS_FUZZ_SAMPLE_H
#define RELIVE_TESTS_FUZZ_SAMPLE_H

#include "base/manual_host.h"
#include "tests/fuzz/fuzz.h"

#include <relive/relive.h>

/* The kind "s", which takes the commands modern.Node, and "j" in JSON, and "b" in bytes. */
extern const relive_kind *const sample_kinds[];

/* Gives the actors s/1 and s/2 events, ids, snapshots, timers and effects. */
void fill_sample(relive_system *system, unsigned round);

/* A host on one thread, with metered memory. It starts afresh at each call. */
const struct host *fresh_host(void);
/* This process's own folder. It is removed at exit. */
const char *sample_folder(void);
/* The path of a closed store in it, with a sealed range and blocks after that. Made once. */
const char *sample_store(void);

struct inspection {
    bool is_verified;
    uint64_t events; /* a hash of the feed */
};

/* Reads it in every way. Each read must end, and whatever verifies must be readable. */
struct inspection inspect(relive_journal *journal);

#endif
