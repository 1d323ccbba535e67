/* The writer's calls: a group of turns as one statement, and taking the store up after a failure.
 */
#include "journal/postgres/store.h"

#include "base/error.h"
#include "journal/postgres/lease.h"
#include "journal/postgres/rows.h"

#include <inttypes.h>

/* Deletions take events off a total that stops at zero, so a change is counted from here. */
#define EVENTS_BEFORE (UINT64_C(1) << 62)

static const struct pg_statement commit_turns = {
    .purpose = "storing turns",
    .text = "CALL commit_turns($1::bigint, $2::bigint[], $3::bigint[], $4::bigint, $5::bigint,"
            " $6::bigint, $7::bigint, $8::bigint, $9::bigint, $10::text, $11::bigint[],"
            " $12::bigint[], $13::bigint[], $14::bigint[], $15::bigint[], $16::bigint[],"
            " $17::bigint[], $18::bigint[], $19::bigint[], $20::text[], $21::bytea[],"
            " $22::bigint[], $23::bigint[], $24::bigint[], $25::bytea[], $26::bytea[],"
            " $27::bytea[], $28::bigint, NULL)"};

/* Its positions count from the store's last, which only the server knows. */
struct group {
    struct pg_record_rows records;
    struct pg_change_rows changes;
    struct totals totals;
    uint64_t positions;
    shard_set shards; /* that must be held */
    struct slice last_record;
};

static bool add_record(struct group *group, const struct record *record)
{
    group->positions += rl_record_positions(record);
    rl_pg_record_rows_add(&group->records, record, group->positions, NULL);
    rl_totals_add(&group->totals, record, group->positions);
    group->last_record = record->bytes;
    group->changes.replaced = 0;
    if (!rl_pg_change_rows_add(&group->changes, record, group->positions))
        return false;
    group->shards |= record->flags & RECORD_SYSTEM ? group->changes.replaced
                                                   : rl_shard_bit(rl_shard_of_name(record->name));
    return true;
}

static bool add_turns(struct group *group, struct commit *commit)
{
    struct reader records = rl_reader(commit->records);
    for (size_t i = 0; i < commit->turn_count; i++) {
        struct reader turn = rl_reader(rl_read_bytes(&records, commit->turns[i].size));
        for (struct record record; turn.left;)
            if (!rl_record_read(&turn, &record) || !add_record(group, &record))
                return false;
        commit->turns[i].position = group->positions;
    }
    return !records.failed;
}

static void bind_group(struct pg_store *store, struct group *group, int64_t now,
                       struct pg_parameters *parameters)
{
    rl_pg_lease_bind_commit(store->lease, group->shards, parameters);
    rl_pg_bind_bigint(parameters, now);
    rl_pg_bind_bigint(parameters, (int64_t)group->positions);
    rl_pg_bind_bigint(parameters, (int64_t)(group->totals.events - EVENTS_BEFORE));
    rl_pg_bind_bigint(parameters, (int64_t)group->totals.actors);
    rl_pg_bind_bigint(parameters, (int64_t)group->totals.deletions);
    rl_pg_bind_bigint(parameters, (int64_t)group->totals.position);
    rl_pg_lease_bind_news(store->lease, group->changes.puts, parameters);
    rl_pg_bind_record_rows(parameters, &group->records);
    rl_pg_bind_change_rows(parameters, &group->changes);
    if (group->changes.is_guarded)
        rl_pg_bind_bigint(parameters, (int64_t)group->changes.rewound_by);
    else
        rl_pg_bind_null(parameters);
}

static relive_status try_commit(struct pg_store *store, struct commit *commit, relive_error *error)
{
    const struct allocator *allocator = store->host.allocator;
    struct group group = {.records = rl_pg_record_rows(allocator),
                          .changes = rl_pg_change_rows(allocator),
                          .totals.events = EVENTS_BEFORE};
    if (!add_turns(&group, commit)) {
        rl_pg_record_rows_free(&group.records);
        rl_pg_change_rows_free(&group.changes);
        return rl_fail(error, RELIVE_NOT_STORED, "a record is malformed");
    }
    struct pg_parameters parameters = rl_pg_parameters(allocator);
    bind_group(store, &group, commit->now, &parameters);
    PGresult *rows;
    relive_status status = rl_pg_run(store->writing, &commit_turns, &parameters, &rows, error);
    rl_pg_parameters_free(&parameters);
    if (status != RELIVE_OK)
        return status;
    uint64_t base = (uint64_t)rl_pg_integer(rows, 0, 0);
    PQclear(rows);
    for (size_t i = 0; i < commit->turn_count; i++)
        commit->turns[i].position += base;
    if (group.positions) {
        store->last_position = base + group.positions;
        store->last_hash = rl_pg_record_checksum(group.last_record, 0, 0);
    }
    return RELIVE_OK;
}

/* A new session may be on a standby that was promoted without the newest commits. The epochs can be
 * the same there, and turns that build on what it lacks would leave holes in histories. */
static relive_status check_nothing_lost(struct pg_store *store, relive_error *error)
{
    static const struct pg_statement statement = {
        .purpose = "looking for the last commit",
        .text =
            "SELECT FROM store WHERE rewritten_to >= $1::bigint OR EXISTS (SELECT FROM records r"
            " WHERE r.position = $1 AND r.checksum # r.position # r.recorded = $2::bigint)"};
    rl_pg_disconnect_if_lost(store->writing);
    if (rl_pg_connection_handle(store->writing) || !store->last_position)
        return RELIVE_OK;
    struct pg_parameters parameters = rl_pg_parameters(store->host.allocator);
    rl_pg_bind_bigint(&parameters, (int64_t)store->last_position);
    rl_pg_bind_bigint(&parameters, (int64_t)store->last_hash);
    PGresult *rows;
    relive_status status = rl_pg_run(store->writing, &statement, &parameters, &rows, error);
    rl_pg_parameters_free(&parameters);
    if (status == RELIVE_OK && !PQntuples(rows))
        status = rl_fail(error, RELIVE_NOT_STORED,
                         "the server has lost the commit at position %" PRIu64
                         ", as after a failover to a standby that lagged; actors go back to what "
                         "it has",
                         store->last_position);
    PQclear(rows);
    return status == RELIVE_OK ? status : RELIVE_NOT_STORED;
}

static relive_status check_reopened(const struct pg_store *store, relive_error *error)
{
    if (atomic_load(&store->needs_reopening))
        return rl_fail(error, RELIVE_NOT_STORED,
                       "the store has not reopened since a commit failed");
    return RELIVE_OK;
}

relive_status rl_pg_commit(struct backend *backend, struct commit *commit, relive_error *error)
{
    struct pg_store *store = rl_pg_store_of(backend);
    relive_status status = check_reopened(store, error);
    if (status == RELIVE_OK)
        status = check_nothing_lost(store, error);
    if (status == RELIVE_OK)
        status = try_commit(store, commit, error);
    if (status == RELIVE_OK)
        return status;
    atomic_store(&store->needs_reopening, true);
    status = status == RELIVE_UNKNOWN ? status : RELIVE_NOT_STORED;
    return rl_context(error, status, "%s", store->address->shown);
}

relive_status rl_pg_reopen(struct backend *backend, relive_error *error)
{
    struct pg_store *store = rl_pg_store_of(backend);
    rl_pg_disconnect(store->writing);
    relive_status status = rl_pg_schema_check_same(store, error);
    if (status == RELIVE_OK)
        status = rl_pg_lease_rejoin(store->lease, error);
    if (status != RELIVE_OK)
        return rl_context(error, status, "%s", store->address->shown);
    store->last_position = 0;
    atomic_store(&store->needs_reopening, false);
    return RELIVE_OK;
}
