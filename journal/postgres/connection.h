/* One connection to PostgreSQL, and running statements on it.
 *
 * Statements are constant text, prepared on first use. Values travel only as bound parameters, in
 * binary. Each runs as a transaction of its own, and no wait for the server is without an end. No
 * error holds a password. */
#ifndef RELIVE_JOURNAL_POSTGRES_CONNECTION_H
#define RELIVE_JOURNAL_POSTGRES_CONNECTION_H

#include "base/buffer.h"
#include "base/host.h"

#include <libpq-fe.h>

/* A parsed URL. */
struct pg_address;

/* For one thread at a time. It connects when it is first used, and again after it was lost. */
struct pg_connection;

/* NULL if memory runs out. The host and the address outlive it. */
struct pg_connection *rl_pg_connection_create(const struct host *host,
                                              const struct pg_address *address);
/* Takes NULL. */
void rl_pg_connection_free(struct pg_connection *connection);

/* Define each as a static constant: its address names it. Every parameter is cast in the text, as
 * in `$1::bigint`. The search path is the store's schema. */
struct pg_statement {
    const char *purpose; /* for errors: "reading a history" */
    const char *text;
    bool is_slow; /* it may take any time, as long as the server is there */
};

enum {
    PG_MAX_PARAMETERS = 32
};

/* Values for $1, $2 and so on. A lack of memory shows when they are used. */
struct pg_parameters {
    struct buffer bytes;
    size_t offsets[PG_MAX_PARAMETERS];
    int sizes[PG_MAX_PARAMETERS]; /* -1 for NULL */
    int count;
};

static inline struct pg_parameters rl_pg_parameters(const struct allocator *allocator)
{
    return (struct pg_parameters){.bytes = rl_buffer(allocator)};
}

void rl_pg_parameters_free(struct pg_parameters *parameters);
void rl_pg_bind_null(struct pg_parameters *parameters);
void rl_pg_bind_bool(struct pg_parameters *parameters, bool value);
void rl_pg_bind_bigint(struct pg_parameters *parameters, int64_t value);
/* For bytea, text and uuid. */
void rl_pg_bind_bytes(struct pg_parameters *parameters, struct slice value);

/* The types of elements, by their numbers in PostgreSQL's catalogue. */
enum pg_type {
    PG_BYTEA = 17,
    PG_BIGINT = 20,
    PG_TEXT = 25,
    PG_UUID = 2950,
};

/* A column of values, on its way to being one parameter. */
struct pg_array {
    struct buffer elements;
    enum pg_type type;
    uint32_t count;
    bool has_nulls;
};

static inline struct pg_array rl_pg_array(const struct allocator *allocator, enum pg_type type)
{
    return (struct pg_array){.elements = rl_buffer(allocator), .type = type};
}

void rl_pg_array_add_null(struct pg_array *array);
void rl_pg_array_add_bigint(struct pg_array *array, int64_t value);
void rl_pg_array_add_bytes(struct pg_array *array, struct slice value);
/* Copies the elements and frees them, which leaves the array empty. */
void rl_pg_bind_array(struct pg_parameters *parameters, struct pg_array *array);

/* `parameters` and `rows` may be NULL; rows are freed with PQclear. It fails with:
 * - RELIVE_NOT_STORED if the statement surely had no effect, as when the server cannot be reached;
 * - RELIVE_UNKNOWN if the connection was lost or timed out after it was sent;
 * - RELIVE_CONFLICT if the statement raised the SQLSTATE RL001, for an epoch that has passed;
 * - RELIVE_DAMAGED if the server reports corruption, or RELIVE_NO_MEMORY. */
relive_status rl_pg_run(struct pg_connection *connection, const struct pg_statement *statement,
                        const struct pg_parameters *parameters, PGresult **rows,
                        relive_error *error);

/* The same for text that has no parameters and may hold several statements, which is not prepared:
 * for those that name a schema or a channel. They are one transaction, unless they say otherwise.
 */
relive_status rl_pg_run_script(struct pg_connection *connection,
                               const struct pg_statement *statement, relive_error *error);

/* NULL while it is not connected. For its socket and its notifications. */
PGconn *rl_pg_connection_handle(const struct pg_connection *connection);
/* Ends its session, if it has one. The next use begins another. */
void rl_pg_disconnect(struct pg_connection *connection);
/* The same if the server has ended it meanwhile, so that the next statement need not fail. */
void rl_pg_disconnect_if_lost(struct pg_connection *connection);
/* In place of the address's, for connecting and for statements that are not slow. */
void rl_pg_connection_set_timeout(struct pg_connection *connection, uint32_t milliseconds);

/* Of any integer type or a boolean; 0 for NULL. */
int64_t rl_pg_integer(const PGresult *rows, int row, int column);
/* Lent by the rows. A NUL follows it; it is empty for NULL. */
struct slice rl_pg_bytes(const PGresult *rows, int row, int column);

/* A bounded set of connections, for any thread. */
struct pg_pool;

/* NULL if memory runs out. The host and the address outlive it. */
struct pg_pool *rl_pg_pool_create(const struct host *host, const struct pg_address *address);
/* Takes NULL. */
void rl_pg_pool_free(struct pg_pool *pool);

/* Leaves an unused pool with one connection, and lends it, so that all share one transaction. */
struct pg_connection *rl_pg_pool_keep_one(struct pg_pool *pool);

/* As rl_pg_run, on a connection that is free. */
relive_status rl_pg_pool_run(struct pg_pool *pool, const struct pg_statement *statement,
                             const struct pg_parameters *parameters, PGresult **rows,
                             relive_error *error);
/* The same for a statement that changes nothing: it is tried again if an idle connection turns out
 * to be lost, and a server that cannot be reached is RELIVE_IO. */
relive_status rl_pg_pool_read(struct pg_pool *pool, const struct pg_statement *statement,
                              const struct pg_parameters *parameters, PGresult **rows,
                              relive_error *error);

#endif
