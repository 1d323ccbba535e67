/* Mending what an audit finds wrong in the plain columns, the agenda and the totals. Only those
 * rows are written, a batch at a time, so readers never miss one that was right. */
#include "journal/postgres/upkeep.h"

#include "base/error.h"
#include "journal/agenda/span.h"
#include "journal/postgres/audit.h"
#include "journal/postgres/rows.h"

enum {
    BATCH_ROWS = 8192,
    BATCH_BYTES = 4 << 20,
    MOST_AUDITS = 5,
};

struct mending {
    struct pg_audit audit;
    struct pg_store *store;
    struct pg_record_rows records;
    struct pg_change_rows entries; /* with whole keys, dues and checksums */
    bool has_totals;
    struct totals totals;
    bool is_overtaken;   /* the log has changed since the audit began */
    relive_error damage; /* the first */
};

static relive_status store_batch(struct mending *mending, relive_error *error)
{
    static const struct pg_statement statement = {
        .purpose = "mending the tables",
        .text = "CALL mend($1::bigint, $2::bigint[], $3::bigint[], $4::bigint, $5::bigint, "
                "$6::bigint, $7::bigint, $8::bigint, $9::bigint, $10::bigint[], $11::bigint[], "
                "$12::bigint[], $13::bigint[], $14::bigint[], $15::bigint[], $16::bigint[], "
                "$17::bigint[], $18::bigint[], $19::text[], $20::bytea[], $21::bigint[], "
                "$22::bigint[], $23::bigint[], $24::bytea[], $25::bytea[], $26::bytea[])",
        .is_slow = true};
    if (!mending->records.positions.count && !mending->entries.keys.count && !mending->has_totals)
        return RELIVE_OK;
    struct pg_parameters parameters;
    relive_status status = rl_pg_begin_write(mending->store, ALL_SHARDS, &parameters, error);
    if (status != RELIVE_OK)
        return rl_context(error, status, "only the holder of every shard can mend the tables");
    rl_pg_bind_bigint(&parameters, (int64_t)mending->audit.seen.last);
    rl_pg_bind_bigint(&parameters, (int64_t)mending->audit.seen.rewrites);
    if (mending->has_totals)
        rl_pg_bind_totals(&parameters, &mending->totals);
    for (size_t i = 0; !mending->has_totals && i < 4; i++)
        rl_pg_bind_null(&parameters);
    rl_pg_bind_record_rows(&parameters, &mending->records);
    rl_pg_bind_change_rows(&parameters, &mending->entries);
    bool is_done;
    status = rl_pg_write(mending->store, &statement, &parameters, &is_done, error);
    mending->is_overtaken = status == RELIVE_OK && !is_done;
    if (mending->is_overtaken)
        return rl_fail(error, RELIVE_OVERLOADED,
                       "the store kept changing while it was being mended; try again while "
                       "nothing writes to it");
    return status;
}

static void add_entry(struct pg_change_rows *rows, struct slice key,
                      const struct agenda_entry *entry)
{
    rl_pg_array_add_bytes(&rows->keys, key);
    rl_pg_array_add_bigint(&rows->positions, entry ? (int64_t)entry->place.position : 0);
    rl_pg_array_add_bigint(&rows->put_indexes, entry ? entry->place.index : 0);
    rl_pg_array_add_bigint(&rows->hashes, entry ? (int64_t)rl_pg_entry_checksum(entry) : 0);
    if (entry && entry->has_due) {
        struct rank due = rl_rank_by_due(entry->key.list, entry->due, entry->place);
        rl_pg_array_add_bytes(&rows->dues, rl_rank_slice(&due));
    } else {
        rl_pg_array_add_null(&rows->dues);
    }
    if (entry)
        rl_pg_array_add_bytes(&rows->contents, entry->value);
    else
        rl_pg_array_add_null(&rows->contents);
}

static relive_status take(struct pg_audit *audit, const struct pg_flaw *flaw, relive_error *error)
{
    struct mending *mending = CONTAINER_OF(audit, struct mending, audit);
    switch (flaw->kind) {
    case PG_FLAW_COLUMNS:
        rl_pg_record_rows_add(&mending->records, flaw->record, flaw->last_position,
                              &flaw->recorded);
        break;
    case PG_FLAW_LOG:
        if (mending->damage.status == RELIVE_OK)
            rl_error_set(&mending->damage, RELIVE_DAMAGED, "%s", flaw->text);
        break;
    case PG_FLAW_AGENDA:
        add_entry(&mending->entries, flaw->key, flaw->entry);
        break;
    case PG_FLAW_TOTALS:
        mending->has_totals = true;
        mending->totals = flaw->totals;
        break;
    }
    const struct pg_array *records = &mending->records.contents;
    const struct pg_array *entries = &mending->entries.contents;
    bool is_full = records->count + entries->count >= BATCH_ROWS ||
                   records->elements.size + entries->elements.size >= BATCH_BYTES;
    return is_full ? store_batch(mending, error) : RELIVE_OK;
}

static relive_status mend(struct pg_store *store, bool *is_overtaken, relive_error *error)
{
    struct mending mending = {.audit.found = take,
                              .store = store,
                              .records = rl_pg_record_rows(store->host.allocator),
                              .entries = rl_pg_change_rows(store->host.allocator)};
    relive_status status = rl_pg_audit(store, &mending.audit, error);
    if (status == RELIVE_OK)
        status = store_batch(&mending, error);
    rl_pg_record_rows_free(&mending.records);
    rl_pg_change_rows_free(&mending.entries);
    *is_overtaken = mending.is_overtaken;
    if (status == RELIVE_OK && mending.damage.status != RELIVE_OK)
        return rl_fail(error, RELIVE_DAMAGED, "%s; restore a backup", mending.damage.message);
    return status;
}

relive_status rl_pg_rebuild(struct backend *backend, relive_error *error)
{
    struct pg_store *store = rl_pg_store_of(backend);
    relive_status status = RELIVE_OK;
    bool is_overtaken = true;
    pthread_mutex_lock(&store->rewriting);
    for (int audits = 0; is_overtaken && audits < MOST_AUDITS; audits++)
        status = mend(store, &is_overtaken, error);
    pthread_mutex_unlock(&store->rewriting);
    return status;
}
