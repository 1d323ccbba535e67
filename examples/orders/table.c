/* The read model: a SQLite table of orders.
 *
 * Events come at least once. Each batch is one transaction that also stores its position, and
 * events up to the stored position are skipped, so each takes effect once. */
#include "shop.h"

#include <stdio.h>

static const char schema[] =
    "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
    "CREATE TABLE IF NOT EXISTS orders"
    "  (name TEXT PRIMARY KEY, item TEXT, quantity INT, cents INT, status TEXT, steps INT);"
    "CREATE TABLE IF NOT EXISTS progress AS SELECT 0 AS position;";

/* It frees the text, which sqlite3_mprintf has made and quoted. */
static bool run(sqlite3 *database, char *sql)
{
    bool is_done = sql && sqlite3_exec(database, sql, NULL, NULL, NULL) == SQLITE_OK;
    sqlite3_free(sql);
    return is_done;
}

static int64_t number(sqlite3 *database, const char *query)
{
    sqlite3_stmt *statement;
    int64_t result = -1;
    if (sqlite3_prepare_v2(database, query, -1, &statement, NULL) == SQLITE_OK &&
        sqlite3_step(statement) == SQLITE_ROW)
        result = sqlite3_column_int64(statement, 0);
    sqlite3_finalize(statement);
    return result;
}

static bool project(sqlite3 *database, const relive_event *event)
{
    const Orders__Place *terms = relive_message_as(event->message, &orders__place__descriptor);
    if (terms)
        return run(database,
                   sqlite3_mprintf("INSERT INTO orders VALUES (%Q, %Q, %u, %lld, 'RESERVING', 1)",
                                   event->actor, terms->item, terms->quantity,
                                   (long long)terms->cents));
    const Orders__Moved *moved = relive_message_as(event->message, &orders__moved__descriptor);
    const ProtobufCEnumValue *status =
        moved
            ? protobuf_c_enum_descriptor_get_value(&orders__status__descriptor, (int)moved->status)
            : NULL;
    return status &&
           run(database,
               sqlite3_mprintf("UPDATE orders SET status = %Q, steps = steps + 1 WHERE name = %Q",
                               status->name, event->actor));
}

static relive_status finish(sqlite3 *database, bool is_whole, uint64_t position,
                            relive_error *error)
{
    if (is_whole &&
        run(database, sqlite3_mprintf("UPDATE progress SET position = max(position, %lld); COMMIT",
                                      (long long)position)))
        return RELIVE_OK;
    snprintf(error->message, sizeof error->message, "%s", sqlite3_errmsg(database));
    sqlite3_exec(database, "ROLLBACK", NULL, NULL, NULL);
    return RELIVE_IO;
}

relive_status table_handle(void *context, const relive_event_batch *batch, relive_error *error)
{
    sqlite3 *database = context;
    bool is_whole = sqlite3_exec(database, "BEGIN IMMEDIATE", NULL, NULL, NULL) == SQLITE_OK;
    int64_t seen = is_whole ? number(database, "SELECT position FROM progress") : -1;
    is_whole = seen >= 0;
    for (size_t i = 0; is_whole && i < batch->count; i++)
        if (batch->events[i]->position > (uint64_t)seen)
            is_whole = project(database, batch->events[i]);
    return finish(database, is_whole, batch->position, error);
}

relive_status table_clear(void *context, uint64_t position, relive_error *error)
{
    static const char sql[] =
        "BEGIN IMMEDIATE; DELETE FROM orders; UPDATE progress SET position = 0";
    bool is_whole = sqlite3_exec(context, sql, NULL, NULL, NULL) == SQLITE_OK;
    return finish(context, is_whole, position, error);
}

int64_t table_count_unfinished(sqlite3 *database)
{
    return number(database, "SELECT count(*) FROM orders"
                            "  WHERE status NOT IN ('PAID', 'CANCELLED', 'REFUNDED')");
}

sqlite3 *table_open(const char *path)
{
    sqlite3 *database;
    if (sqlite3_open(path, &database) == SQLITE_OK &&
        sqlite3_busy_timeout(database, 10000) == SQLITE_OK &&
        sqlite3_exec(database, schema, NULL, NULL, NULL) == SQLITE_OK)
        return database;
    fprintf(stderr, "shop: %s: %s\n", path, sqlite3_errmsg(database));
    sqlite3_close(database);
    return NULL;
}
