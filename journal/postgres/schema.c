/* What a schema holds and what the server is like: creating a store, and checking both on opening.
 */
#include "journal/postgres/store.h"

#include "base/error.h"

#include <inttypes.h>

/* The files of sql/, which the build joins. */
extern const unsigned char rl_pg_schema_text[];

enum schema_state {
    SCHEMA_MISSING,
    SCHEMA_EMPTY,
    SCHEMA_STORE,
};

static const char *text_at(const PGresult *rows, int column)
{
    return PQgetvalue(rows, 0, column);
}

static relive_status judge_schema(const struct pg_store *store, const PGresult *rows,
                                  enum schema_state *state, relive_error *error)
{
    const char *encoding = text_at(rows, 0), *schema = store->address->schema;
    if (strcmp(encoding, "UTF8") != 0 && strcmp(encoding, "SQL_ASCII") != 0)
        return rl_fail(error, RELIVE_INVALID,
                       "the database's encoding is %s, which cannot hold every name; use a "
                       "database that was created with ENCODING 'UTF8'",
                       encoding);
    *state = PQgetisnull(rows, 0, 1)     ? SCHEMA_MISSING
             : rl_pg_integer(rows, 0, 2) ? SCHEMA_STORE
                                         : SCHEMA_EMPTY;
    if (*state != SCHEMA_MISSING && !rl_pg_integer(rows, 0, 1))
        return rl_fail(error, RELIVE_IO,
                       "this role may not use the schema " QUOTED "; grant it USAGE", schema);
    if (*state == SCHEMA_EMPTY && !PQgetisnull(rows, 0, 3))
        return rl_fail(error, RELIVE_NOT_A_STORE,
                       "the schema " QUOTED " is no store, and holds " QUOTED
                       "; name another with relive_schema",
                       schema, text_at(rows, 3));
    return RELIVE_OK;
}

/* Every version has the table `store`, with these two columns. */
static relive_status inspect(struct pg_store *store, enum schema_state *state, relive_error *error)
{
    static const struct pg_statement statement = {
        .purpose = "looking for the store",
        .text = "SELECT current_setting('server_encoding'), has_schema_privilege(n.oid, 'USAGE'),"
                " (SELECT count(*) = 2 FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid"
                "  WHERE c.relnamespace = n.oid AND c.relname = 'store'"
                "  AND (a.attname = 'version' AND a.atttypid = 'integer'::regtype"
                "   OR a.attname = 'id' AND a.atttypid = 'uuid'::regtype)),"
                " (SELECT min(c.relname::text) FROM pg_class c WHERE c.relnamespace = n.oid"
                "  AND c.relkind <> 'i')"
                " FROM (SELECT) one LEFT JOIN pg_namespace n ON n.nspname = $1::text"};
    struct pg_parameters parameters = rl_pg_parameters(store->host.allocator);
    rl_pg_bind_bytes(&parameters, rl_slice_of(store->address->schema));
    PGresult *rows;
    relive_status status = rl_pg_pool_read(store->pool, &statement, &parameters, &rows, error);
    rl_pg_parameters_free(&parameters);
    if (status == RELIVE_OK)
        status = judge_schema(store, rows, state, error);
    PQclear(rows);
    return status;
}

static relive_status read_id(struct pg_store *store, uint8_t id[16], relive_error *error)
{
    static const struct pg_statement statement = {.purpose = "reading the store's version",
                                                  .text = "SELECT version, id FROM store"};
    PGresult *rows;
    relive_status status = rl_pg_pool_read(store->pool, &statement, NULL, &rows, error);
    if (status != RELIVE_OK)
        return status;
    int64_t version = PQntuples(rows) == 1 ? rl_pg_integer(rows, 0, 0) : 0;
    if (version > PG_FORMAT)
        status = rl_fail(error, RELIVE_NEWER_FORMAT,
                         "its tables have version %" PRId64
                         ", and this Relive knows version %d; use a newer one",
                         version, PG_FORMAT);
    else if (version < PG_FORMAT || rl_pg_bytes(rows, 0, 1).size != sizeof store->id)
        status = rl_fail(error, RELIVE_DAMAGED,
                         "the table `store` does not have one row with a version and an id; "
                         "restore a backup");
    else
        memcpy(id, rl_pg_bytes(rows, 0, 1).data, sizeof store->id);
    PQclear(rows);
    return status;
}

relive_status rl_pg_schema_open(struct pg_store *store, relive_error *error)
{
    enum schema_state state;
    relive_status status = inspect(store, &state, error);
    if (status == RELIVE_OK && state != SCHEMA_STORE)
        return rl_fail(error, RELIVE_NOT_FOUND,
                       "the schema " QUOTED " %s; check the database and relive_schema",
                       store->address->schema,
                       state == SCHEMA_MISSING ? "does not exist" : "is empty, not a store");
    return status == RELIVE_OK ? read_id(store, store->id, error) : status;
}

relive_status rl_pg_schema_check_same(struct pg_store *store, relive_error *error)
{
    uint8_t id[sizeof store->id];
    relive_status status = read_id(store, id, error);
    if (status == RELIVE_OK && memcmp(id, store->id, sizeof id) != 0)
        return rl_fail(error, RELIVE_NOT_A_STORE,
                       "another store has taken the place of the one that was opened; open it "
                       "again");
    return status;
}

/* A schema's name cannot be a parameter. The connection is NULL if memory ran out. */
static relive_status run_creation(struct pg_store *store, struct pg_connection *connection,
                                  enum schema_state state, const uint8_t id[16],
                                  relive_error *error)
{
    struct buffer script = rl_buffer(store->host.allocator);
    if (store->is_loading)
        rl_buffer_append_text(&script, "BEGIN;\n");
    /* Not IF NOT EXISTS, which needs a right that the owner of an empty schema may lack. */
    if (state == SCHEMA_MISSING)
        rl_buffer_printf(&script, "CREATE SCHEMA %s;\n", store->address->quoted_schema);
    rl_buffer_append_text(&script, (const char *)rl_pg_schema_text);
    rl_buffer_printf(
        &script, "\nINSERT INTO store (version, id) VALUES (%d, '%016" PRIx64 "%016" PRIx64 "')",
        PG_FORMAT, rl_get_u64(id), rl_get_u64(id + 8));
    rl_buffer_append_u8(&script, '\0');
    struct pg_statement statement = {.purpose = "creating the store",
                                     .text = (const char *)script.data};
    relive_status status = connection && !script.failed
                               ? rl_pg_run_script(connection, &statement, error)
                               : rl_no_memory(error);
    rl_buffer_free(&script);
    return status;
}

relive_status rl_pg_schema_create(struct pg_store *store, const uint8_t id[16], bool *is_new,
                                  relive_error *error)
{
    *is_new = false;
    enum schema_state state;
    relive_status status = inspect(store, &state, error);
    if (status != RELIVE_OK || state == SCHEMA_STORE)
        return status;
    relive_error cause;
    struct pg_connection *connection = rl_pg_connection_create(&store->host, store->address);
    status = run_creation(store, connection, state, id, &cause);
    rl_pg_connection_free(connection);
    *is_new = status == RELIVE_OK;
    /* Of several at once, the others wait for the first and then find their names taken. */
    if (status == RELIVE_OK || (inspect(store, &state, NULL) == RELIVE_OK && state == SCHEMA_STORE))
        return RELIVE_OK;
    status = status == RELIVE_NO_MEMORY ? status : RELIVE_IO;
    return rl_fail(error, status, "%s", cause.message);
}

static relive_status check_unused(struct pg_store *store, enum schema_state *state,
                                  relive_error *error)
{
    relive_status status = inspect(store, state, error);
    if (status == RELIVE_NOT_A_STORE || (status == RELIVE_OK && *state == SCHEMA_STORE))
        return rl_fail(error, RELIVE_EXISTS,
                       "the schema " QUOTED " holds tables already, and nothing is ever "
                       "overwritten; name another with relive_schema",
                       store->address->schema);
    return status;
}

relive_status rl_pg_schema_begin(struct pg_store *store, struct pg_connection *connection,
                                 relive_error *error)
{
    enum schema_state state;
    relive_error cause;
    relive_status status = check_unused(store, &state, error);
    if (status != RELIVE_OK)
        return status;
    status = run_creation(store, connection, state, store->id, &cause);
    if (status == RELIVE_OK)
        return status;
    rl_pg_disconnect(connection);
    if (check_unused(store, &state, error) == RELIVE_EXISTS)
        return RELIVE_EXISTS;
    status = status == RELIVE_NO_MEMORY ? status : RELIVE_IO;
    return rl_fail(error, status, "%s", cause.message);
}

relive_status rl_pg_check_server(struct pg_store *store, relive_error *error)
{
    static const struct pg_statement statement = {
        .purpose = "reading the server's settings",
        .text = "SELECT current_setting('transaction_read_only')::boolean,"
                " current_setting('fsync')::boolean, current_setting('full_page_writes')::boolean"};
    PGresult *rows;
    relive_status status = rl_pg_pool_read(store->pool, &statement, NULL, &rows, error);
    if (status != RELIVE_OK)
        return status;
    bool is_read_only = rl_pg_integer(rows, 0, 0), syncs = rl_pg_integer(rows, 0, 1),
         writes_pages = rl_pg_integer(rows, 0, 2);
    PQclear(rows);
    if (is_read_only)
        return rl_fail(error, RELIVE_IO,
                       "the server takes no writes: it is a standby, or "
                       "default_transaction_read_only is on");
    if (!syncs)
        rl_log(&store->host, RELIVE_LOG_WARNING, RELIVE_OK, NULL,
               "%s: the server runs with fsync off, so a crash of its machine can lose what was "
               "acknowledged",
               store->address->shown);
    if (!writes_pages)
        rl_log(&store->host, RELIVE_LOG_WARNING, RELIVE_OK, NULL,
               "%s: the server runs with full_page_writes off, so a crash of its machine can "
               "damage the store, unless its file system never tears a page",
               store->address->shown);
    return RELIVE_OK;
}
