/* PostgreSQL as most programs use it for events: 16 connections, each of which commits one prepared
 * INSERT at a time. One thread serves them all, which leaves the server the most processor time. */
#include "candidate.h"

#include <endian.h>
#include <libpq-fe.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

enum {
    CONNECTIONS = 16,
    COLUMNS = 4,
    BINARY = 1,
};

static const char setup[] =
    "CREATE TABLE events (position bigint PRIMARY KEY, actor text, seq bigint, data bytea);"
    "CREATE UNIQUE INDEX histories ON events (actor, seq)";

struct candidate {
    PGconn *connections[CONNECTIONS];
    struct pollfd busy[CONNECTIONS]; /* with a descriptor of -1 while the connection is free */
    size_t busy_count;
};

/* An event's columns, in the server's binary form. It points into itself. */
struct row {
    struct item item;
    uint64_t position;
    uint64_t seq;
    uint8_t data[PACKED_EVENT_BYTES];
    const char *values[COLUMNS];
    int sizes[COLUMNS];
};

static void next_row(struct work *work, struct row *row)
{
    work_next(work, &row->item);
    row->position = htobe64(row->item.position);
    row->seq = htobe64(row->item.seq);
    const char *values[] = {(const char *)&row->position, row->item.actor, (const char *)&row->seq,
                            (const char *)row->data};
    const int sizes[] = {sizeof row->position, (int)row->item.actor_size, sizeof row->seq,
                         (int)ledger__posted__pack(&row->item.event, row->data)};
    memcpy(row->values, values, sizeof values);
    memcpy(row->sizes, sizes, sizeof sizes);
}

static void require(const PGconn *connection, bool is_well)
{
    if (!is_well)
        die("%s", PQerrorMessage(connection));
}

static void require_result(const PGconn *connection, PGresult *result, ExecStatusType expected)
{
    require(connection, PQresultStatus(result) == expected);
    PQclear(result);
}

static void finish_statement(PGconn *connection)
{
    for (PGresult *result; (result = PQgetResult(connection));)
        require_result(connection, result, PGRES_COMMAND_OK);
}

struct candidate *candidate_open(const struct settings *settings)
{
    struct candidate *candidate = allocate(1, sizeof *candidate);
    for (size_t i = 0; i < CONNECTIONS; i++) {
        PGconn *connection = candidate->connections[i] = PQconnectdb(settings->store);
        require(connection, PQstatus(connection) == CONNECTION_OK);
        if (i == 0)
            require_result(connection, PQexec(connection, setup), PGRES_COMMAND_OK);
        require_result(
            connection,
            PQprepare(connection, "insert", "INSERT INTO events VALUES ($1, $2, $3, $4)", 0, NULL),
            PGRES_COMMAND_OK);
        candidate->busy[i] = (struct pollfd){.fd = -1, .events = POLLIN};
    }
    return candidate;
}

static void copy_bytes(PGconn *connection, const void *bytes, int size)
{
    require(connection, PQputCopyData(connection, bytes, size) == 1);
}

/* It ends in the same table in a fraction of the time. */
static void preload(PGconn *connection, struct work *work, uint64_t count)
{
    static const char head[19] = "PGCOPY\n\377\r\n";
    require_result(connection, PQexec(connection, "COPY events FROM STDIN (FORMAT binary)"),
                   PGRES_COPY_IN);
    copy_bytes(connection, head, sizeof head);
    for (uint64_t i = 0; i < count; i++) {
        struct row row;
        next_row(work, &row);
        copy_bytes(connection, &(uint16_t){htobe16(COLUMNS)}, 2);
        for (size_t column = 0; column < COLUMNS; column++) {
            copy_bytes(connection, &(uint32_t){htobe32((uint32_t)row.sizes[column])}, 4);
            copy_bytes(connection, row.values[column], row.sizes[column]);
        }
    }
    require(connection, PQputCopyEnd(connection, NULL) == 1);
    finish_statement(connection);
}

static void await_commits(struct candidate *candidate)
{
    if (poll(candidate->busy, CONNECTIONS, -1) <= 0)
        return;
    for (size_t i = 0; i < CONNECTIONS; i++) {
        if (!candidate->busy[i].revents)
            continue;
        finish_statement(candidate->connections[i]);
        candidate->busy[i].fd = -1;
        candidate->busy_count--;
    }
}

static void insert(struct candidate *candidate, struct work *work)
{
    static const int formats[COLUMNS] = {BINARY, BINARY, BINARY, BINARY};
    while (candidate->busy_count == CONNECTIONS)
        await_commits(candidate);
    size_t i = 0;
    while (candidate->busy[i].fd >= 0)
        i++;
    PGconn *connection = candidate->connections[i];
    struct row row;
    next_row(work, &row);
    require(connection, PQsendQueryPrepared(connection, "insert", COLUMNS, row.values, row.sizes,
                                            formats, BINARY));
    candidate->busy[i].fd = PQsocket(connection);
    candidate->busy_count++;
}

void candidate_store(struct candidate *candidate, struct work *work, uint64_t count,
                     uint64_t in_flight)
{
    (void)in_flight;
    if (work->made == 0) {
        preload(candidate->connections[0], work, count);
        return;
    }
    for (uint64_t i = 0; i < count; i++)
        insert(candidate, work);
}

void candidate_drain(struct candidate *candidate)
{
    while (candidate->busy_count)
        await_commits(candidate);
}

static void read_rows(PGconn *connection, const char *query, const char *actor,
                      struct digest *digest)
{
    PGresult *rows =
        PQexecParams(connection, query, actor != NULL, NULL, &actor, NULL, NULL, BINARY);
    require(connection, PQresultStatus(rows) == PGRES_TUPLES_OK);
    for (int i = 0; i < PQntuples(rows); i++) {
        uint64_t seq;
        memcpy(&seq, PQgetvalue(rows, i, 1), sizeof seq);
        digest_add(digest, PQgetvalue(rows, i, 0), (size_t)PQgetlength(rows, i, 0), be64toh(seq),
                   PQgetvalue(rows, i, 2), (size_t)PQgetlength(rows, i, 2));
    }
    PQclear(rows);
}

bool candidate_read_back(struct candidate *candidate, const char *actor, struct digest *all,
                         struct digest *history)
{
    PGconn *connection = candidate->connections[0];
    read_rows(connection, "SELECT actor, seq, data FROM events ORDER BY position", NULL, all);
    read_rows(connection, "SELECT actor, seq, data FROM events WHERE actor = $1 ORDER BY seq",
              actor, history);
    for (size_t i = 0; i < CONNECTIONS; i++)
        PQfinish(candidate->connections[i]);
    free(candidate);
    return true;
}
