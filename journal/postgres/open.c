/* Opening and closing a store in PostgreSQL, and its back end's table. */
#include "journal/postgres/open.h"

#include "base/error.h"
#include "journal/postgres/exchange.h"
#include "journal/postgres/lease.h"
#include "journal/postgres/upkeep.h"

static relive_status list_nodes(struct backend *backend, relive_node_fn *each, void *context,
                                relive_error *error)
{
    struct pg_store *store = rl_pg_store_of(backend);
    return rl_pg_list_nodes(store->pool, store->lease, each, context, error);
}

static relive_status close_store(struct backend *backend, relive_error *error)
{
    (void)error;
    struct pg_store *store = rl_pg_store_of(backend);
    rl_pg_stop_reclaiming(store);
    rl_pg_connection_free(store->writing);
    rl_pg_lease_close(store->lease);
    rl_pg_pool_free(store->pool);
    rl_pg_address_free(store->address);
    pthread_mutex_destroy(&store->rewriting);
    pthread_mutex_destroy(&store->snapshotting);
    rl_release(store->host.allocator, store);
    return RELIVE_OK;
}

static const struct backend_table table = {
    .commit = rl_pg_commit,
    .reopen = rl_pg_reopen,
    .find_last = rl_pg_find_last,
    .find_head = rl_pg_find_head,
    .read_subject = rl_pg_read_subject,
    .read_log = rl_pg_read_log,
    .read_agenda = rl_pg_read_agenda,
    .totals = rl_pg_totals,
    .read_extent = rl_pg_read_extent,
    .describe = rl_pg_describe,
    .list_nodes = list_nodes,
    .weigh = rl_pg_weigh,
    .read_near = rl_pg_read_near,
    .list_snapshots = rl_pg_list_snapshots,
    .read_snapshot = rl_pg_read_snapshot,
    .change_snapshots = rl_pg_change_snapshots,
    .verify = rl_pg_verify,
    .rebuild = rl_pg_rebuild,
    .compact = rl_pg_compact,
    .attend = rl_pg_attend,
    .close = close_store,
};

relive_status rl_pg_store_create(const struct host *host, const char *url, struct pg_store **store,
                                 relive_error *error)
{
    struct pg_address *address;
    relive_status status = rl_pg_address_parse(host->allocator, url, &address, error);
    if (status != RELIVE_OK)
        return status;
    struct pg_store *made = rl_allocate(host->allocator, sizeof *made);
    if (!made) {
        rl_pg_address_free(address);
        return rl_no_memory(error);
    }
    *made = (struct pg_store){.backend = {.table = &table, .exchange = rl_pg_exchange_table()},
                              .host = *host,
                              .address = address,
                              .rewriting = PTHREAD_MUTEX_INITIALIZER,
                              .snapshotting = PTHREAD_MUTEX_INITIALIZER};
    made->pool = rl_pg_pool_create(&made->host, address);
    if (!made->pool) {
        close_store(&made->backend, NULL);
        return rl_no_memory(error);
    }
    *store = made;
    return RELIVE_OK;
}

static relive_status open_to_read(struct pg_store *store, relive_error *error)
{
    /* A standby cannot tell whose session is there. */
    static const struct pg_statement statement = {
        .purpose = "looking for nodes that have died",
        .text = "SELECT NOT pg_is_in_recovery()"
                " AND EXISTS (SELECT FROM nodes n WHERE NOT is_alive(n))"};
    PGresult *rows = NULL;
    relive_status status = rl_pg_schema_open(store, error);
    if (status == RELIVE_OK)
        status = rl_pg_pool_read(store->pool, &statement, NULL, &rows, error);
    store->was_unclean = status == RELIVE_OK && rl_pg_integer(rows, 0, 0);
    PQclear(rows);
    return status;
}

static relive_status join(struct pg_store *store, const char *sole_reason, relive_error *error)
{
    store->writing = rl_pg_connection_create(&store->host, store->address);
    if (!store->writing)
        return rl_no_memory(error);
    struct pg_lease_plan plan = {.host = &store->host,
                                 .address = store->address,
                                 .pool = store->pool,
                                 .store_id = rl_slice(store->id, sizeof store->id),
                                 .lease_ms = store->address->lease_ms,
                                 .sole_reason = sole_reason,
                                 .read_new = rl_pg_read_new,
                                 .exchange = store->backend.exchange,
                                 .owner = store};
    relive_status status = rl_pg_lease_join(&plan, &store->lease, error);
    if (status != RELIVE_OK)
        return status;
    store->backend.cluster = rl_pg_lease_cluster(store->lease);
    store->was_unclean = atomic_load(&store->backend.cluster->unclean) != 0;
    return RELIVE_OK;
}

static relive_status open_to_write(struct pg_store *store, bool may_create, const char *sole_reason,
                                   relive_error *error)
{
    store->address->needs_primary = true;
    relive_status status = rl_pg_check_server(store, error);
    if (status == RELIVE_OK && may_create) {
        uint8_t id[sizeof store->id];
        bool is_new;
        rl_random(&store->host, id, sizeof id);
        status = rl_pg_schema_create(store, id, &is_new, error);
    }
    if (status == RELIVE_OK)
        status = rl_pg_schema_open(store, error);
    return status == RELIVE_OK ? join(store, sole_reason, error) : status;
}

relive_status rl_pg_open(const struct host *host, const char *url, relive_access access,
                         const struct pg_settings *settings, struct backend **backend,
                         relive_error *error)
{
    struct pg_store *store;
    relive_status status = rl_pg_store_create(host, url, &store, error);
    if (status != RELIVE_OK)
        return status;
    status = access == RELIVE_READ
                 ? open_to_read(store, error)
                 : open_to_write(store, access == RELIVE_CREATE, settings->sole_reason, error);
    if (status != RELIVE_OK) {
        status = status == RELIVE_NOT_STORED || status == RELIVE_UNKNOWN ? RELIVE_IO : status;
        rl_error_prefix(error, status, "%s", store->address->shown);
        close_store(&store->backend, NULL);
        return status;
    }
    *backend = &store->backend;
    return RELIVE_OK;
}
