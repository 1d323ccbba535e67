/* The LMDB back end: a log of blocks behind a commit ring, with an index derived from it. */
#ifndef RELIVE_JOURNAL_LMDB_OPEN_H
#define RELIVE_JOURNAL_LMDB_OPEN_H

#include "journal/backend.h"

/* A field left zero takes its default. */
struct lmdb_settings {
    size_t ring_bytes;
    size_t index_run_entries;
    size_t first_map_bytes;
    unsigned index_hash_bits; /* of a new store's index keys; fewer than 64 forces collisions */
    uint64_t max_bytes;
    bool check_pages; /* see relive_journal_options */
};

relive_status rl_lmdb_open(const struct host *host, const char *path, relive_access access,
                           const struct lmdb_settings *settings, struct backend **backend,
                           relive_error *error);

relive_status rl_lmdb_start_loader(const struct host *host, const char *path,
                                   const struct load_plan *plan, struct loader **made,
                                   relive_error *error);

#endif
