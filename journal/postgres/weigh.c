/* What the tables take on the server, and samples of the log. */
#include "journal/postgres/upkeep.h"

#include "base/error.h"
#include "journal/postgres/rows.h"
#include "journal/survey.h"

#include <inttypes.h>

relive_status rl_pg_weigh(struct backend *backend, struct space *space, relive_error *error)
{
    static const struct pg_statement statement = {
        .purpose = "weighing the tables",
        .text = "SELECT pg_table_size('records'), pg_indexes_size('records'), "
                "pg_total_relation_size('snapshots') + pg_total_relation_size('snapshot_parts'), "
                "pg_total_relation_size('agenda')"};
    PGresult *rows = NULL;
    relive_status status =
        rl_pg_pool_read(rl_pg_store_of(backend)->pool, &statement, NULL, &rows, error);
    if (status == RELIVE_OK)
        *space = (struct space){.log = (uint64_t)rl_pg_integer(rows, 0, 0),
                                .index = (uint64_t)rl_pg_integer(rows, 0, 1),
                                .snapshots = (uint64_t)rl_pg_integer(rows, 0, 2),
                                .agenda = (uint64_t)rl_pg_integer(rows, 0, 3),
                                .never_compresses = true};
    PQclear(rows);
    return status;
}

relive_status rl_pg_read_near(struct backend *backend, uint64_t after, struct record_list *list,
                              relive_error *error)
{
    static const struct pg_statement statement = {
        .purpose = "sampling the log",
        .text = "SELECT " PG_RECORD_COLUMNS " FROM (SELECT *, sum(length(record)) OVER (ORDER BY "
                "position ROWS UNBOUNDED PRECEDING) - length(record) AS before FROM records WHERE "
                "position > $1::bigint ORDER BY position LIMIT 32) AS near WHERE before < 65536"};
    struct pg_store *store = rl_pg_store_of(backend);
    struct pg_parameters parameters = rl_pg_parameters(store->host.allocator);
    rl_pg_bind_bigint(&parameters, (int64_t)after);
    PGresult *rows = NULL;
    relive_status status = rl_pg_pool_read(store->pool, &statement, &parameters, &rows, error);
    rl_pg_parameters_free(&parameters);
    for (int row = 0; status == RELIVE_OK && row < PQntuples(rows); row++) {
        struct record record;
        uint64_t position;
        int64_t recorded;
        if (!rl_pg_row_record(rows, row, &record, &position, &recorded))
            status = rl_fail(error, RELIVE_DAMAGED,
                             "the record at position %" PRIu64 " is damaged; run `relive verify`",
                             position);
        else if (!rl_record_list_add(list, record.bytes, position, recorded))
            status = rl_no_memory(error);
    }
    PQclear(rows);
    return status;
}
