/* The PostgreSQL back end's own state, and the calls that its parts give each other. */
#ifndef RELIVE_JOURNAL_POSTGRES_STORE_H
#define RELIVE_JOURNAL_POSTGRES_STORE_H

#include "base/array.h"
#include "journal/backend.h"
#include "journal/cluster.h"
#include "journal/postgres/address.h"
#include "journal/postgres/connection.h"

enum {
    PG_FORMAT = 1 /* `store.version` */
};

struct pg_store {
    struct backend backend;
    struct host host;
    struct pg_address *address;
    struct pg_pool *pool; /* for reads, and for writes that are not the writer's */
    uint8_t id[16];
    bool is_loading;              /* its tables are only in the pool's one transaction */
    pthread_mutex_t rewriting;    /* for a compaction, a rebuild, or a step of reclaiming */
    pthread_mutex_t snapshotting; /* while snapshots change */

    /* The rest is zero in a reader. */
    struct pg_connection *writing; /* the writer's alone */
    _Atomic bool needs_reopening;  /* a commit has failed, or a write may yet land */
    uint64_t last_position; /* of the last record that it stored since it was opened or reopened */
    uint64_t last_hash;
    struct pg_lease *lease;
    struct pg_reclaimer *reclaimer;
    bool was_unclean; /* set on joining: the last owner had ended without leaving */
};

static inline struct pg_store *rl_pg_store_of(struct backend *backend)
{
    return CONTAINER_OF(backend, struct pg_store, backend);
}

/* ---- open.c ---- */

/* A back end with its table and its pool, which has not connected. The table's `close` frees
 * it. */
relive_status rl_pg_store_create(const struct host *host, const char *url, struct pg_store **store,
                                 relive_error *error);

/* ---- schema.c ---- */

/* Makes the address's schema a store with this id, all or nothing, unless it is one already. Many
 * may try at once; `is_new` says whether this call did it. */
relive_status rl_pg_schema_create(struct pg_store *store, const uint8_t id[16], bool *is_new,
                                  relive_error *error);
/* Makes it a store with the store's id, in a transaction that is left open. The connection is the
 * only one of the store's pool. RELIVE_EXISTS unless the schema is missing or empty. */
relive_status rl_pg_schema_begin(struct pg_store *store, struct pg_connection *connection,
                                 relive_error *error);
/* Checks the version, and sets the store's id. RELIVE_NOT_FOUND if the schema is missing or empty.
 */
relive_status rl_pg_schema_open(struct pg_store *store, relive_error *error);
/* Fails unless the schema still holds the store that was opened. */
relive_status rl_pg_schema_check_same(struct pg_store *store, relive_error *error);
/* Refuses a server that cannot be written to, and warns of settings that break a promise. */
relive_status rl_pg_check_server(struct pg_store *store, relive_error *error);

/* ---- commit.c and reading.c: as in the back end's table ---- */

relive_status rl_pg_commit(struct backend *backend, struct commit *commit, relive_error *error);
relive_status rl_pg_reopen(struct backend *backend, relive_error *error);
relive_status rl_pg_find_last(struct backend *backend, const struct subject *subject,
                              struct record_list *list, relive_error *error);
relive_status rl_pg_find_head(struct backend *backend, struct slice name,
                              struct record_list *history, struct record_list *deletions,
                              relive_error *error);
relive_status rl_pg_read_subject(struct backend *backend, const struct subject *subject,
                                 uint64_t from_seq, struct scan *scan, struct record_list *list,
                                 relive_error *error);
relive_status rl_pg_read_log(struct backend *backend, struct scan *scan, struct record_list *list,
                             relive_error *error);
relive_status rl_pg_totals(struct backend *backend, struct totals *totals, relive_error *error);
relive_status rl_pg_read_extent(struct backend *backend, struct extent *extent,
                                relive_error *error);
relive_status rl_pg_describe(struct backend *backend, relive_journal_info *info,
                             relive_error *error);

#endif
