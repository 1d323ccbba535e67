/* Connections that threads take turns on. The one freed last is taken first, so a store connects no
 * more often than it has statements running at once. */
#include "journal/postgres/connection.h"

#include "base/error.h"
#include "journal/postgres/address.h"

#include <time.h>

enum {
    POOL_CONNECTIONS = 8
};

struct pg_pool {
    const struct host *host;
    uint32_t timeout_ms;
    pthread_mutex_t lock;
    pthread_cond_t has_idle;
    struct pg_connection *idle[POOL_CONNECTIONS];
    size_t idle_count;
};

struct pg_pool *rl_pg_pool_create(const struct host *host, const struct pg_address *address)
{
    struct pg_pool *pool = rl_allocate(host->allocator, sizeof *pool);
    if (!pool)
        return NULL;
    *pool = (struct pg_pool){
        .host = host, .timeout_ms = address->timeout_ms, .lock = PTHREAD_MUTEX_INITIALIZER};
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&pool->has_idle, &attributes);
    pthread_condattr_destroy(&attributes);
    for (; pool->idle_count < POOL_CONNECTIONS; pool->idle_count++) {
        pool->idle[pool->idle_count] = rl_pg_connection_create(host, address);
        if (!pool->idle[pool->idle_count]) {
            rl_pg_pool_free(pool);
            return NULL;
        }
    }
    return pool;
}

void rl_pg_pool_free(struct pg_pool *pool)
{
    if (!pool)
        return;
    for (size_t i = 0; i < pool->idle_count; i++)
        rl_pg_connection_free(pool->idle[i]);
    pthread_cond_destroy(&pool->has_idle);
    pthread_mutex_destroy(&pool->lock);
    rl_release(pool->host->allocator, pool);
}

struct pg_connection *rl_pg_pool_keep_one(struct pg_pool *pool)
{
    while (pool->idle_count > 1)
        rl_pg_connection_free(pool->idle[--pool->idle_count]);
    return pool->idle[0];
}

/* It waits for the server and not for a step, so it does not go through the executor. */
static struct pg_connection *take(struct pg_pool *pool)
{
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += pool->timeout_ms / 1000 + 1;
    pthread_mutex_lock(&pool->lock);
    for (int failure = 0; !pool->idle_count && !failure;)
        failure = pthread_cond_timedwait(&pool->has_idle, &pool->lock, &deadline);
    struct pg_connection *connection = pool->idle_count ? pool->idle[--pool->idle_count] : NULL;
    pthread_mutex_unlock(&pool->lock);
    return connection;
}

static void give_back(struct pg_pool *pool, struct pg_connection *connection)
{
    pthread_mutex_lock(&pool->lock);
    pool->idle[pool->idle_count++] = connection;
    pthread_cond_signal(&pool->has_idle);
    pthread_mutex_unlock(&pool->lock);
}

static relive_status refuse_as_busy(const struct pg_statement *statement, relive_status status,
                                    relive_error *error)
{
    return rl_fail(error, status, "%s: all %d connections to the server stayed busy",
                   statement->purpose, POOL_CONNECTIONS);
}

relive_status rl_pg_pool_run(struct pg_pool *pool, const struct pg_statement *statement,
                             const struct pg_parameters *parameters, PGresult **rows,
                             relive_error *error)
{
    if (rows)
        *rows = NULL;
    struct pg_connection *connection = take(pool);
    if (!connection)
        return refuse_as_busy(statement, RELIVE_NOT_STORED, error);
    rl_pg_disconnect_if_lost(connection);
    relive_status status = rl_pg_run(connection, statement, parameters, rows, error);
    give_back(pool, connection);
    return status;
}

relive_status rl_pg_pool_read(struct pg_pool *pool, const struct pg_statement *statement,
                              const struct pg_parameters *parameters, PGresult **rows,
                              relive_error *error)
{
    if (rows)
        *rows = NULL;
    struct pg_connection *connection = take(pool);
    if (!connection)
        return refuse_as_busy(statement, RELIVE_IO, error);
    relive_error cause;
    bool was_connected = rl_pg_connection_handle(connection) != NULL;
    relive_status status = rl_pg_run(connection, statement, parameters, rows, &cause);
    if (status != RELIVE_OK && was_connected && !rl_pg_connection_handle(connection))
        status = rl_pg_run(connection, statement, parameters, rows, &cause);
    give_back(pool, connection);
    if (status == RELIVE_OK)
        return status;
    status = status == RELIVE_NOT_STORED || status == RELIVE_UNKNOWN ? RELIVE_IO : status;
    return rl_fail(error, status, "%s", cause.message);
}
