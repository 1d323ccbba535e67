/* A back end in memory, for tests: no disk, no threads, and commits that fail on request. */
#ifndef RELIVE_JOURNAL_MEMORY_H
#define RELIVE_JOURNAL_MEMORY_H

#include "journal/backend.h"

/* Stands for the disk: it outlives the back ends that are opened on it. */
struct memory_store;

/* NULL if memory runs out. */
struct memory_store *rl_memory_store_create(const struct host *host);
void rl_memory_store_free(struct memory_store *store);

relive_status rl_memory_open(struct memory_store *store, relive_access access,
                             struct backend **backend, relive_error *error);

enum commit_fault {
    COMMIT_REFUSED,      /* RELIVE_NOT_STORED */
    COMMIT_UNKNOWN_LOST, /* RELIVE_UNKNOWN, and the turns are not there after reopening */
    COMMIT_UNKNOWN_KEPT, /* RELIVE_UNKNOWN, and they are */
};

/* The next commit fails in this way, and then so do `failed_reopens` tries to reopen. */
void rl_memory_store_fail_commit(struct memory_store *store, enum commit_fault fault,
                                 unsigned failed_reopens);
/* As if its owner were killed: nothing more is stored until it has another, which finds it unclean.
 */
void rl_memory_store_crash(struct memory_store *store);
/* Makes a snapshot read as damaged. False if there is none. */
bool rl_memory_store_damage_snapshot(struct memory_store *store, const char *actor, uint64_t seq);
/* Makes the record that holds this position read as damaged. One at a time; 0 mends it. */
void rl_memory_store_damage_record(struct memory_store *store, uint64_t position);
/* How many commits have succeeded. */
uint64_t rl_memory_store_commits(struct memory_store *store);

#endif
