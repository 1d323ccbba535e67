/* The steps of a pass. */
#include "journal/postgres/pass.h"

#include "base/error.h"
#include "journal/postgres/rows.h"
#include "journal/postgres/upkeep.h"

#include <inttypes.h>

/* What one step changes. */
struct step {
    shard_set shards;
    struct pg_array positions;
    struct pg_array checksums;
    struct pg_record_rows kept;
    uint64_t vacated;
    uint64_t forgets_from;
    struct totals before;
    struct totals after;
};

relive_status rl_pg_pass_begin(struct pg_store *store, shard_set shards, struct pg_pass *pass,
                               relive_error *error)
{
    static const struct pg_statement statement = {
        .purpose = "looking for rows to reclaim",
        .text = "SELECT position, position - s.events, position - vacant, "
                "coalesce((SELECT min(position) FROM passes WHERE ($1::bigint >> shard) & 1 = 0), "
                "position), (SELECT min(waste) FROM passes WHERE ($1::bigint >> shard) & 1 = 1), "
                "pg_table_size('records') FROM store AS s, rewritten"};
    struct pg_parameters parameters = rl_pg_parameters(store->host.allocator);
    rl_pg_bind_bigint(&parameters, (int64_t)shards);
    PGresult *rows = NULL;
    relive_status status = rl_pg_pool_read(store->pool, &statement, &parameters, &rows, error);
    rl_pg_parameters_free(&parameters);
    if (status == RELIVE_OK && PQntuples(rows) != 1)
        status = rl_fail(error, RELIVE_DAMAGED,
                         "the tables store and rewritten must have one row each; restore a backup");
    if (status == RELIVE_OK) {
        *pass = (struct pg_pass){.shards = shards,
                                 .end = (uint64_t)rl_pg_integer(rows, 0, 0),
                                 .waste = (uint64_t)rl_pg_integer(rows, 0, 1),
                                 .taken = (uint64_t)rl_pg_integer(rows, 0, 2),
                                 .clean_to = (uint64_t)rl_pg_integer(rows, 0, 3),
                                 .bytes = (uint64_t)rl_pg_integer(rows, 0, 5)};
        uint64_t last_waste = (uint64_t)rl_pg_integer(rows, 0, 4);
        pass->dead = pass->waste > last_waste ? pass->waste - last_waste : 0;
    }
    PQclear(rows);
    return status;
}

/* Fences by those of the shards that are held, or else by some other. */
static relive_status begin_write(struct pg_store *store, shard_set shards,
                                 struct pg_parameters *parameters, relive_error *error)
{
    shard_set held = atomic_load(&store->backend.cluster->held);
    if (held)
        shards = held & shards ? held & shards : rl_shard_bit((unsigned)__builtin_ctzll(held));
    return rl_pg_begin_write(store, shards, parameters, error);
}

static shard_set shard_of(const struct record *record)
{
    return rl_shard_bit(record->flags & RECORD_SYSTEM ? 0 : rl_shard_of_name(record->name));
}

static relive_status add_change(struct step *step, const struct record *record,
                                const struct record_place *place, struct slice kept_bytes,
                                relive_error *error)
{
    step->shards |= shard_of(record);
    rl_pg_array_add_bigint(&step->positions, (int64_t)place->position);
    rl_pg_array_add_bigint(&step->checksums, (int64_t)rl_pg_record_checksum(
                                                 record->bytes, place->position, place->recorded));
    rl_totals_add(&step->before, record, place->position);
    step->vacated += rl_record_positions(record);
    if (!step->forgets_from && (record->flags & RECORD_AGENDA))
        step->forgets_from = place->position;
    if (!kept_bytes.size)
        return RELIVE_OK;
    struct reader reader = rl_reader(kept_bytes);
    struct record kept;
    if (!rl_record_read(&reader, &kept) || reader.left || kept.event_count > record->event_count)
        return rl_fail(error, RELIVE_INVALID,
                       "what is to be kept of the record at position %" PRIu64 " is malformed",
                       place->position);
    rl_pg_record_rows_add(&step->kept, &kept, place->position, &place->recorded);
    rl_totals_add(&step->after, &kept, place->position);
    step->vacated -= rl_record_positions(&kept);
    return RELIVE_OK;
}

static relive_status sift(struct step *step, const struct pg_pass *pass,
                          const struct record_list *records, const struct keeper *keeper,
                          relive_error *error)
{
    relive_status status = RELIVE_OK;
    bool was_clean = false;
    for (size_t i = 0; status == RELIVE_OK && i < records->count; i++) {
        const struct record_place *place = &records->places[i];
        struct record record = rl_record_list_get(records, i);
        bool is_clean = place->position <= pass->clean_to;
        if (keeper->begin && (i == 0 || is_clean != was_clean))
            keeper->begin(keeper->context, is_clean);
        was_clean = is_clean;
        if (place->position > pass->end || !(shard_of(&record) & pass->shards))
            continue;
        struct slice kept;
        status = keeper->keep(keeper->context, &record, place->position, &kept, error);
        if (status == RELIVE_OK && !rl_slice_equal(kept, record.bytes))
            status = add_change(step, &record, place, kept, error);
    }
    return status;
}

static relive_status replace(struct pg_store *store, struct step *step, bool *is_done,
                             relive_error *error)
{
    static const struct pg_statement statement = {
        .purpose = "rewriting records",
        .text = "CALL replace_records($1::bigint, $2::bigint[], $3::bigint[], $4::bigint[], "
                "$5::bigint[], $6::bigint, $7::bigint, $8::bigint, $9::bigint, $10::bigint, "
                "$11::bigint, $12::bigint[], $13::bigint[], $14::bigint[], $15::bigint[], "
                "$16::bigint[], $17::bigint[], $18::bigint[], $19::bigint[], $20::bigint[], "
                "$21::text[], $22::bytea[])",
        .is_slow = true};
    struct pg_parameters parameters;
    relive_status status = begin_write(store, step->shards, &parameters, error);
    if (status != RELIVE_OK)
        return status;
    const struct totals *before = &step->before, *after = &step->after;
    rl_pg_bind_array(&parameters, &step->positions);
    rl_pg_bind_array(&parameters, &step->checksums);
    rl_pg_bind_bigint(&parameters, (int64_t)step->vacated);
    rl_pg_bind_bigint(&parameters, (int64_t)step->forgets_from);
    rl_pg_bind_totals(&parameters,
                      &(struct totals){before->events - after->events,
                                       before->actors - after->actors,
                                       before->deletions - after->deletions, before->position});
    rl_pg_bind_record_rows(&parameters, &step->kept);
    return rl_pg_write(store, &statement, &parameters, is_done, error);
}

relive_status rl_pg_pass_step(struct pg_store *store, struct pg_pass *pass,
                              const struct keeper *keeper, relive_error *error)
{
    const struct allocator *allocator = store->host.allocator;
    struct record_list records = rl_record_list(allocator);
    struct step step = {.positions = rl_pg_array(allocator, PG_BIGINT),
                        .checksums = rl_pg_array(allocator, PG_BIGINT),
                        .kept = rl_pg_record_rows(allocator),
                        .before.events = PG_EVENTS_BIAS,
                        .after.events = PG_EVENTS_BIAS};
    struct scan scan = {.after = pass->at};
    bool is_done = true;
    relive_status status = rl_pg_read_log(&store->backend, &scan, &records, error);
    if (status == RELIVE_OK)
        status = sift(&step, pass, &records, keeper, error);
    if (status == RELIVE_OK && step.shards)
        status = replace(store, &step, &is_done, error);
    /* Otherwise somebody else has changed one of them, and the next step reads them again. */
    if (status == RELIVE_OK && is_done)
        pass->at = scan.more && scan.after < pass->end ? scan.after : pass->end;
    rl_buffer_free(&step.positions.elements);
    rl_buffer_free(&step.checksums.elements);
    rl_pg_record_rows_free(&step.kept);
    rl_record_list_free(&records);
    return status;
}

relive_status rl_pg_pass_end(struct pg_store *store, const struct pg_pass *pass,
                             relive_error *error)
{
    static const struct pg_statement statement = {
        .purpose = "noting the end of a pass",
        .text = "CALL end_pass($1::bigint, $2::bigint[], $3::bigint[], $4::bigint, $5::bigint, "
                "$6::bigint)"};
    struct pg_parameters parameters;
    relive_status status = begin_write(store, pass->shards, &parameters, error);
    if (status != RELIVE_OK)
        return status;
    rl_pg_bind_bigint(&parameters, (int64_t)pass->shards);
    rl_pg_bind_bigint(&parameters, (int64_t)pass->end);
    rl_pg_bind_bigint(&parameters, (int64_t)pass->waste);
    return rl_pg_write(store, &statement, &parameters, NULL, error);
}
