/* Running statements on one connection, and telling what a failure means for their effect. */
#include "journal/postgres/connection.h"

#include "base/array.h"
#include "base/error.h"
#include "journal/postgres/dial.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>

enum {
    BINARY = 1,
    BULK_BYTES = 1 << 20,
    MAX_MESSAGE_BYTES = (1 << 30) - (1 << 16), /* the server's limit, less a message's frame */
    BYTES_PER_EXTRA_MS = 1000,                 /* a large statement gets more time */
    NAME_BYTES = 24,
    OLDEST_SERVER = 14,
};

/* Whatever the server, the database or the role has as its defaults. Plans are made once, perhaps
 * while the tables are empty, so they are held to the indexes. */
static const char settings[] =
    "SET statement_timeout = 0; SET lock_timeout = 0; SET idle_session_timeout = 0;"
    "SET idle_in_transaction_session_timeout = 0; SET client_min_messages = warning;"
    "SET default_transaction_isolation = 'read committed'; SET standard_conforming_strings = on;"
    "SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off;"
    "SET enable_bitmapscan = off; SET enable_indexscan = on; SET jit = off;"
    "SET max_parallel_workers_per_gather = 0; SET tcp_keepalives_idle = 10;"
    "SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3; SET tcp_user_timeout = 25000;"
    "SELECT pg_catalog.set_config('transaction_timeout', '0', false)"
    " WHERE pg_catalog.current_setting('transaction_timeout', true) IS NOT NULL;"
    "SELECT pg_catalog.set_config('synchronous_commit',"
    " CASE pg_catalog.current_setting('synchronous_commit') WHEN 'remote_apply'"
    " THEN 'remote_apply' ELSE 'on' END, false);";

struct prepared {
    const struct pg_statement *statement;
};

struct pg_connection {
    const struct host *host;
    const struct pg_address *address;
    PGconn *handle;         /* NULL while it is not connected */
    struct buffer prepared; /* in this session; each is named after its index */
    int timeout_ms;
    bool is_unreplicated; /* the server gave up waiting for its standby during this statement */
};

struct pg_connection *rl_pg_connection_create(const struct host *host,
                                              const struct pg_address *address)
{
    struct pg_connection *connection = rl_allocate(host->allocator, sizeof *connection);
    if (connection)
        *connection = (struct pg_connection){.host = host,
                                             .address = address,
                                             .prepared = rl_buffer(host->allocator),
                                             .timeout_ms = (int)address->timeout_ms};
    return connection;
}

void rl_pg_disconnect(struct pg_connection *connection)
{
    PQfinish(connection->handle);
    connection->handle = NULL;
    rl_buffer_free(&connection->prepared);
}

void rl_pg_connection_free(struct pg_connection *connection)
{
    if (!connection)
        return;
    rl_pg_disconnect(connection);
    rl_release(connection->host->allocator, connection);
}

PGconn *rl_pg_connection_handle(const struct pg_connection *connection)
{
    return connection->handle;
}

void rl_pg_connection_set_timeout(struct pg_connection *connection, uint32_t milliseconds)
{
    connection->timeout_ms = (int)(milliseconds < INT32_MAX / 2 ? milliseconds : INT32_MAX / 2);
}

void rl_pg_disconnect_if_lost(struct pg_connection *connection)
{
    while (connection->handle && rl_pg_await(connection->handle, POLLIN, 0))
        if (!PQconsumeInput(connection->handle))
            rl_pg_disconnect(connection);
}

/* ---- One exchange ---- */

static bool has_field(const PGresult *result, int field, const char *start)
{
    const char *text = PQresultErrorField(result, field);
    return text && strncmp(text, start, strlen(start)) == 0;
}

/* A commit whose wait for a synchronous standby is cancelled succeeds, with only this warning. */
static void hear_notice(void *context, const PGresult *notice)
{
    struct pg_connection *connection = context;
    connection->is_unreplicated |= has_field(notice, PG_DIAG_SOURCE_FUNCTION, "SyncRepWaitForLSN");
}

static relive_status lose(struct pg_connection *connection, relive_error *error)
{
    rl_pg_explain(PQerrorMessage(connection->handle), RELIVE_UNKNOWN, error);
    rl_pg_disconnect(connection);
    return RELIVE_UNKNOWN;
}

static relive_status time_out(struct pg_connection *connection, int timeout_ms, relive_error *error)
{
    rl_pg_disconnect(connection);
    return rl_fail(error, RELIVE_UNKNOWN, "the server did not answer within %d ms", timeout_ms);
}

static relive_status status_of_failure(const PGresult *result)
{
    /* A cancellation or a fault of the server's can come after a procedure's own COMMIT. */
    static const struct {
        const char *state;
        relive_status status;
    } meanings[] = {
        {"RL001", RELIVE_CONFLICT}, {"XX001", RELIVE_DAMAGED}, {"XX002", RELIVE_DAMAGED},
        {"08", RELIVE_UNKNOWN},     {"40003", RELIVE_UNKNOWN}, {"53200", RELIVE_UNKNOWN},
        {"57", RELIVE_UNKNOWN},     {"58", RELIVE_UNKNOWN},    {"XX", RELIVE_UNKNOWN},
    };
    if (!has_field(result, PG_DIAG_SEVERITY_NONLOCALIZED, "ERROR"))
        return RELIVE_UNKNOWN;
    for (size_t i = 0; i < COUNT_OF(meanings); i++)
        if (has_field(result, PG_DIAG_SQLSTATE, meanings[i].state))
            return meanings[i].status;
    return RELIVE_NOT_STORED;
}

/* The server's detail is left out, since it can quote whole rows. */
static relive_status judge(const PGresult *result, relive_error *error)
{
    ExecStatusType kind = PQresultStatus(result);
    if (kind == PGRES_COMMAND_OK || kind == PGRES_TUPLES_OK)
        return RELIVE_OK;
    relive_status status = status_of_failure(result);
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    rl_pg_explain(message ? message : PQresultErrorMessage(result), status, error);
    return status;
}

/* Sends what is left to send, and reads until a result can be taken without waiting. */
static relive_status await_result(struct pg_connection *connection, int timeout_ms,
                                  relive_error *error)
{
    PGconn *handle = connection->handle;
    while (PQisBusy(handle)) {
        int unsent = PQflush(handle);
        if (unsent < 0)
            return lose(connection, error);
        if (!PQisBusy(handle))
            break;
        if (!rl_pg_await(handle, unsent ? POLLIN | POLLOUT : POLLIN, timeout_ms))
            return time_out(connection, timeout_ms, error);
        if (!PQconsumeInput(handle))
            return lose(connection, error);
    }
    return RELIVE_OK;
}

/* Takes all results of what was sent, and keeps the last. The first failure is the one told. */
static relive_status collect(struct pg_connection *connection, int timeout_ms, PGresult **rows,
                             relive_error *error)
{
    PGresult *last = NULL;
    relive_status status = RELIVE_OK;
    while (connection->handle) {
        relive_status waited =
            await_result(connection, timeout_ms, status == RELIVE_OK ? error : NULL);
        status = status == RELIVE_OK ? waited : status;
        PGresult *result = waited == RELIVE_OK ? PQgetResult(connection->handle) : NULL;
        if (!result)
            break;
        PQclear(last);
        last = result;
        status = status == RELIVE_OK ? judge(result, error) : status;
        if (PQstatus(connection->handle) != CONNECTION_OK)
            rl_pg_disconnect(connection);
    }
    if (status == RELIVE_OK && connection->is_unreplicated)
        status = rl_fail(error, RELIVE_UNKNOWN,
                         "the server stopped waiting for its synchronous standby");
    connection->is_unreplicated = false;
    if (status == RELIVE_OK && rows)
        *rows = last;
    else
        PQclear(last);
    return status;
}

static relive_status run_text(struct pg_connection *connection, const char *text, int timeout_ms,
                              relive_error *error)
{
    return PQsendQuery(connection->handle, text) ? collect(connection, timeout_ms, NULL, error)
                                                 : lose(connection, error);
}

/* ---- Before a statement ---- */

static relive_status connect_if_needed(struct pg_connection *connection, relive_error *error)
{
    if (connection->handle)
        return RELIVE_OK;
    relive_status status = rl_pg_dial(connection->address, connection->timeout_ms, hear_notice,
                                      connection, &connection->handle, error);
    if (status != RELIVE_OK)
        return status;
    int version = PQserverVersion(connection->handle) / 10000;
    if (version < OLDEST_SERVER) {
        rl_pg_disconnect(connection);
        return rl_fail(error, RELIVE_NOT_STORED,
                       "the server is PostgreSQL %d, and Relive needs %d or later", version,
                       OLDEST_SERVER);
    }
    char script[sizeof settings + sizeof connection->address->quoted_schema + 64];
    (void)snprintf(script, sizeof script, "%s SET search_path = %s, pg_temp", settings,
                   connection->address->quoted_schema);
    if (run_text(connection, script, connection->timeout_ms, error) == RELIVE_OK)
        return RELIVE_OK;
    rl_pg_disconnect(connection);
    return rl_context(error, RELIVE_NOT_STORED, "setting up a session");
}

static relive_status prepare(struct pg_connection *connection, const struct pg_statement *statement,
                             char name[NAME_BYTES], relive_error *error)
{
    size_t index = 0, count = LENGTH(struct prepared, &connection->prepared);
    while (index < count &&
           ITEMS(struct prepared, &connection->prepared)[index].statement != statement)
        index++;
    (void)snprintf(name, NAME_BYTES, "s%zu", index);
    if (index < count)
        return RELIVE_OK;
    struct prepared added = {statement};
    if (!rl_buffer_reserve(&connection->prepared, sizeof added)) {
        connection->prepared.failed = false;
        return rl_no_memory(error);
    }
    relive_status status = PQsendPrepare(connection->handle, name, statement->text, 0, NULL)
                               ? collect(connection, connection->timeout_ms, NULL, error)
                               : lose(connection, error);
    if (status == RELIVE_UNKNOWN)
        rl_pg_disconnect(connection); /* its name may be taken */
    if (status != RELIVE_OK)
        return RELIVE_NOT_STORED;
    rl_buffer_append(&connection->prepared, &added, sizeof added);
    return RELIVE_OK;
}

/* ---- Statements ---- */

/* After each partial send libpq moves all that is left, which takes time by the square of the size.
 * So the socket blocks while much is sent, though for a second at most. */
static void set_bulk_sending(const PGconn *handle, bool is_bulk)
{
    static const struct timeval second = {.tv_sec = 1}, instant = {.tv_usec = 1};
    int socket = PQsocket(handle), flags = socket < 0 ? -1 : fcntl(socket, F_GETFL);
    if (flags >= 0 && setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &second, sizeof second) == 0 &&
        setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &instant, sizeof instant) == 0)
        (void)fcntl(socket, F_SETFL, is_bulk ? flags & ~O_NONBLOCK : flags | O_NONBLOCK);
}

static relive_status execute(struct pg_connection *connection, const char *name,
                             const struct pg_parameters *parameters, int timeout_ms,
                             PGresult **rows, relive_error *error)
{
    const char *values[PG_MAX_PARAMETERS];
    int formats[PG_MAX_PARAMETERS];
    const char *bytes = parameters->bytes.data ? (const char *)parameters->bytes.data : "";
    for (int i = 0; i < parameters->count; i++) {
        values[i] = parameters->sizes[i] < 0 ? NULL : bytes + parameters->offsets[i];
        formats[i] = BINARY;
    }
    bool is_bulk = parameters->bytes.size > BULK_BYTES;
    if (is_bulk)
        set_bulk_sending(connection->handle, true);
    relive_status status = PQsendQueryPrepared(connection->handle, name, parameters->count, values,
                                               parameters->sizes, formats, BINARY)
                               ? collect(connection, timeout_ms, rows, error)
                               : lose(connection, error);
    if (is_bulk && connection->handle)
        set_bulk_sending(connection->handle, false);
    return status;
}

static int time_for(const struct pg_connection *connection, const struct pg_statement *statement,
                    size_t bytes)
{
    return statement->is_slow ? PG_NO_TIMEOUT
                              : connection->timeout_ms + (int)(bytes / BYTES_PER_EXTRA_MS);
}

relive_status rl_pg_run(struct pg_connection *connection, const struct pg_statement *statement,
                        const struct pg_parameters *parameters, PGresult **rows,
                        relive_error *error)
{
    static const struct pg_parameters none;
    parameters = parameters ? parameters : &none;
    if (rows)
        *rows = NULL;
    size_t size = parameters->bytes.size;
    char name[NAME_BYTES];
    relive_status status = parameters->bytes.failed ? rl_no_memory(error) : RELIVE_OK;
    if (status == RELIVE_OK && size > MAX_MESSAGE_BYTES)
        status = rl_fail(error, RELIVE_NOT_STORED,
                         "its %zu bytes are more than PostgreSQL takes in one statement", size);
    if (status == RELIVE_OK)
        status = connect_if_needed(connection, error);
    if (status == RELIVE_OK)
        status = prepare(connection, statement, name, error);
    if (status == RELIVE_OK)
        status = execute(connection, name, parameters, time_for(connection, statement, size), rows,
                         error);
    return status == RELIVE_OK ? status : rl_context(error, status, "%s", statement->purpose);
}

relive_status rl_pg_run_script(struct pg_connection *connection,
                               const struct pg_statement *statement, relive_error *error)
{
    relive_status status = connect_if_needed(connection, error);
    if (status == RELIVE_OK)
        status = run_text(connection, statement->text, time_for(connection, statement, 0), error);
    return status == RELIVE_OK ? status : rl_context(error, status, "%s", statement->purpose);
}
