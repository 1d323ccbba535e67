/* Compacting: a pass over every shard's records, and then a vacuum. An erasure ends with one, since
 * the messages to an actor lie in the records of their senders. */
#include "journal/postgres/upkeep.h"

#include "journal/postgres/pass.h"

/* A write that failed is worth another try if a hand-over came between. */
static bool has_lost_shards(const struct pg_store *store, relive_status status, shard_set *held)
{
    shard_set before = *held;
    *held = atomic_load(&store->backend.cluster->held);
    return status == RELIVE_NOT_STORED && *held && (before & ~*held);
}

static relive_status rewrite(struct pg_store *store, const struct keeper *keeper,
                             relive_error *error)
{
    struct pg_pass pass;
    shard_set held = atomic_load(&store->backend.cluster->held);
    relive_status status = rl_pg_pass_begin(store, ALL_SHARDS, &pass, error);
    for (bool is_done = false; status == RELIVE_OK && !is_done;) {
        is_done = pass.at >= pass.end;
        status = is_done ? rl_pg_pass_end(store, &pass, error)
                         : rl_pg_pass_step(store, &pass, keeper, error);
        if (status == RELIVE_OK && is_done)
            status = rl_pg_remove_stray_parts(store, error);
        if (has_lost_shards(store, status, &held)) {
            status = RELIVE_OK;
            is_done = false;
        }
    }
    return status;
}

/* It holds up no read and no commit. */
static void vacuum(struct pg_store *store)
{
    static const struct pg_statement statement = {
        .purpose = "vacuuming",
        .text = "VACUUM records, agenda, snapshots, snapshot_parts, requests, replies",
        .is_slow = true};
    relive_error error;
    relive_status status = rl_pg_pool_run(store->pool, &statement, NULL, NULL, &error);
    if (status != RELIVE_OK)
        rl_log(&store->host, RELIVE_LOG_WARNING, status, NULL,
               "The store %s is compacted, but keeps the old rows until the server's next vacuum: "
               "%s",
               store->address->shown, error.message);
}

relive_status rl_pg_compact(struct backend *backend, uint64_t range_events, keep_fn *keep,
                            void *context, relive_error *error)
{
    (void)range_events;
    struct pg_store *store = rl_pg_store_of(backend);
    pthread_mutex_lock(&store->rewriting);
    relive_status status =
        rewrite(store, &(struct keeper){.keep = keep, .context = context}, error);
    pthread_mutex_unlock(&store->rewriting);
    if (status == RELIVE_OK)
        vacuum(store);
    return status;
}
