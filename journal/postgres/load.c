/* Loading into PostgreSQL. One transaction makes the tables and fills them, and publishing commits
 * it. So nobody else sees a store before that, and a load that fails or is killed leaves nothing.
 */
#include "journal/postgres/open.h"

#include "base/error.h"
#include "journal/postgres/rows.h"
#include "journal/postgres/upkeep.h"

#include <inttypes.h>

enum {
    BATCH_ROWS = 16384,
    BATCH_BYTES = 4 << 20,
};

struct pg_loader {
    struct loader loader;
    struct pg_store *store;
    struct pg_connection *connection; /* the only one of the store's pool */
    struct pg_record_rows records;
    struct pg_change_rows changes;
    uint64_t position;
    int64_t recorded;
    uint64_t vacant;      /* positions that were skipped */
    uint64_t last_vacant; /* where the record after the last of them ends */
    struct totals folded;
};

static struct pg_loader *loader_of(struct loader *loader)
{
    return CONTAINER_OF(loader, struct pg_loader, loader);
}

static relive_status store_batch(struct pg_loader *loader, relive_error *error)
{
    static const struct pg_statement statement = {
        .purpose = "loading records",
        .text =
            "CALL load_records($1::bigint[], $2::bigint[], $3::bigint[], $4::bigint[], "
            "$5::bigint[], $6::bigint[], $7::bigint[], $8::bigint[], $9::bigint[], $10::text[], "
            "$11::bytea[], $12::bigint[], $13::bigint[], $14::bigint[], $15::bytea[], "
            "$16::bytea[], $17::bytea[])",
        .is_slow = true};
    struct pg_parameters parameters = rl_pg_parameters(loader->store->host.allocator);
    rl_pg_bind_record_rows(&parameters, &loader->records);
    rl_pg_bind_change_rows(&parameters, &loader->changes);
    return rl_pg_write(loader->store, &statement, &parameters, NULL, error);
}

static relive_status add(struct loader *base, const struct record *record, uint64_t position,
                         int64_t recorded, relive_error *error)
{
    struct pg_loader *loader = loader_of(base);
    rl_pg_record_rows_add(&loader->records, record, position, &recorded);
    if (!rl_pg_change_rows_add(&loader->changes, record, position))
        return rl_fail(error, RELIVE_INVALID,
                       "the record at position %" PRIu64 " holds a malformed change to the agenda",
                       position);
    uint64_t skipped = position - rl_record_positions(record) - loader->position;
    loader->vacant += skipped;
    if (skipped)
        loader->last_vacant = position;
    loader->position = position;
    if (loader->recorded < recorded)
        loader->recorded = recorded;
    rl_totals_add(&loader->folded, record, position);
    const struct pg_array *contents = &loader->records.contents;
    return contents->count >= BATCH_ROWS || contents->elements.size >= BATCH_BYTES
               ? store_batch(loader, error)
               : RELIVE_OK;
}

static relive_status seal(struct loader *base, uint64_t last, const struct totals *totals,
                          relive_error *error)
{
    static const struct pg_statement statement = {
        .purpose = "ending the load",
        .text = "CALL seal_load($1::bigint, $2::bigint, $3::bigint, $4::bigint, $5::bigint, "
                "$6::bigint, $7::bigint, $8::bigint, $9::bigint, $10::bigint, $11::bigint, "
                "$12::bigint, $13::bigint, $14::bigint)",
        .is_slow = true};
    struct pg_loader *loader = loader_of(base);
    relive_status status = store_batch(loader, error);
    if (status != RELIVE_OK)
        return status;
    const struct totals *folded = &loader->folded;
    struct totals stored = *totals;
    if (stored.position < folded->position)
        stored.position = folded->position;
    struct pg_parameters parameters = rl_pg_parameters(loader->store->host.allocator);
    rl_pg_bind_bigint(&parameters, (int64_t)last);
    rl_pg_bind_bigint(&parameters, loader->recorded);
    rl_pg_bind_bigint(&parameters, (int64_t)(last > loader->position ? last : loader->last_vacant));
    rl_pg_bind_bigint(&parameters, (int64_t)(loader->vacant + last - loader->position));
    rl_pg_bind_bigint(&parameters, (int64_t)base->forgotten.from);
    rl_pg_bind_bigint(&parameters, (int64_t)base->forgotten.before);
    rl_pg_bind_totals(&parameters, &stored);
    rl_pg_bind_totals(&parameters,
                      &(struct totals){stored.events + PG_EVENTS_BIAS - folded->events,
                                       stored.actors - folded->actors,
                                       stored.deletions - folded->deletions, stored.position});
    return rl_pg_write(loader->store, &statement, &parameters, NULL, error);
}

static relive_status publish(struct loader *base, relive_error *error)
{
    /* Alone, COMMIT would also succeed after a failure, or on a new connection. */
    static const struct pg_statement statement = {
        .purpose = "publishing the store",
        .text = "SELECT begin_write(NULL, NULL, NULL); COMMIT",
        .is_slow = true};
    /* A store can be seen before a synchronous standby has it. A later commit waits for both. */
    static const struct pg_statement confirmation = {
        .purpose = "confirming the store", .text = "UPDATE store SET id = id", .is_slow = true};
    struct pg_loader *loader = loader_of(base);
    relive_status status = rl_pg_run_script(loader->connection, &statement, error);
    if (status == RELIVE_UNKNOWN && rl_pg_schema_check_same(loader->store, NULL) == RELIVE_OK &&
        rl_pg_run_script(loader->connection, &confirmation, NULL) == RELIVE_OK)
        status = RELIVE_OK;
    loader->store->is_loading = status != RELIVE_OK;
    return status;
}

static void free_loader(struct loader *base)
{
    static const struct pg_statement statement = {
        .purpose = "undoing the load", .text = "ROLLBACK", .is_slow = true};
    struct pg_loader *loader = loader_of(base);
    /* Hanging up would do, but then the names would still be taken for a moment. */
    if (loader->store->is_loading && rl_pg_connection_handle(loader->connection))
        (void)rl_pg_run_script(loader->connection, &statement, NULL);
    rl_pg_record_rows_free(&loader->records);
    rl_pg_change_rows_free(&loader->changes);
    rl_release(loader->store->host.allocator, loader);
}

static relive_status start(struct pg_store *store, const struct load_plan *plan,
                           struct loader **made, relive_error *error)
{
    static const struct loader_table table = {add, seal, publish, free_loader};
    const struct allocator *allocator = store->host.allocator;
    struct pg_connection *connection = rl_pg_pool_keep_one(store->pool);
    store->address->needs_primary = store->is_loading = true;
    if (plan->store_id)
        memcpy(store->id, plan->store_id, sizeof store->id);
    else
        rl_random(&store->host, store->id, sizeof store->id);
    relive_status status = rl_pg_check_server(store, error);
    if (status == RELIVE_OK)
        status = rl_pg_schema_begin(store, connection, error);
    if (status != RELIVE_OK)
        return status;
    struct pg_loader *loader = rl_allocate(allocator, sizeof *loader);
    if (!loader)
        return rl_no_memory(error);
    *loader = (struct pg_loader){.loader = {.table = &table, .backend = &store->backend},
                                 .store = store,
                                 .connection = connection,
                                 .records = rl_pg_record_rows(allocator),
                                 .changes = rl_pg_change_rows(allocator),
                                 .folded.events = PG_EVENTS_BIAS};
    *made = &loader->loader;
    return RELIVE_OK;
}

/* The plan's budget is that of the files which the records come from, and does not come along. */
relive_status rl_pg_start_loader(const struct host *host, const char *url,
                                 const struct load_plan *plan, struct loader **made,
                                 relive_error *error)
{
    struct pg_store *store;
    relive_status status = rl_pg_store_create(host, url, &store, error);
    if (status != RELIVE_OK)
        return status;
    status = start(store, plan, made, error);
    if (status != RELIVE_OK) {
        rl_error_prefix(error, status, "%s", store->address->shown);
        (void)store->backend.table->close(&store->backend, NULL);
    }
    return status;
}
