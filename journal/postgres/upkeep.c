/* The writes that are not the writer's: fencing and running them. */
#include "journal/postgres/upkeep.h"

#include "base/error.h"
#include "journal/postgres/lease.h"

relive_status rl_pg_begin_write(struct pg_store *store, shard_set shards,
                                struct pg_parameters *parameters, relive_error *error)
{
    *parameters = rl_pg_parameters(store->host.allocator);
    if (store->is_loading) {
        for (int i = 0; i < 3; i++)
            rl_pg_bind_null(parameters);
        return RELIVE_OK;
    }
    if (!store->lease)
        return rl_fail(error, RELIVE_MISUSE, "the store is open only for reading");
    shard_set lacking = shards & ~atomic_load(&store->backend.cluster->held);
    if (lacking)
        return rl_fail(error, RELIVE_NOT_STORED, "this node does not hold shard %d",
                       __builtin_ctzll(lacking));
    rl_pg_lease_bind(store->lease, shards, parameters);
    return RELIVE_OK;
}

relive_status rl_pg_write(struct pg_store *store, const struct pg_statement *statement,
                          struct pg_parameters *parameters, bool *is_done, relive_error *error)
{
    PGresult *rows = NULL;
    relive_status status = rl_pg_pool_run(store->pool, statement, parameters, &rows, error);
    rl_pg_parameters_free(parameters);
    if (is_done)
        *is_done = status == RELIVE_OK && rl_pg_integer(rows, 0, 0);
    PQclear(rows);
    if (status == RELIVE_CONFLICT)
        return rl_context(error, RELIVE_NOT_STORED, "nothing was changed");
    return status;
}

void rl_pg_bind_totals(struct pg_parameters *parameters, const struct totals *totals)
{
    rl_pg_bind_bigint(parameters, (int64_t)totals->events);
    rl_pg_bind_bigint(parameters, (int64_t)totals->actors);
    rl_pg_bind_bigint(parameters, (int64_t)totals->deletions);
    rl_pg_bind_bigint(parameters, (int64_t)totals->position);
}
