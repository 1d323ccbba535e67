/* Reading the agenda, in its two orders and in that of the log. */
#include "journal/postgres/upkeep.h"

#include "base/error.h"
#include "journal/agenda/span.h"
#include "journal/postgres/lease.h"
#include "journal/postgres/rows.h"

enum {
    MOST_ROWS = 4096
};

/* The rows after a page's first megabyte come without their values, and only show that there is
 * more. The length of a value is known without reading it. */
#define PAGE_OF(order)                                                                       \
    "SELECT " PG_ENTRY_COLUMNS ", CASE WHEN sum(length(value)) OVER (ORDER BY " order        \
    " ROWS UNBOUNDED PRECEDING) - length(value) < 1048576 THEN value END FROM agenda WHERE " \
    "($1::bigint >> shard) & 1 = 0 AND "

static const struct pg_statement by_key = {
    .purpose = "reading the agenda",
    .text = PAGE_OF("key") "key >= $3::bytea AND key <= $4::bytea ORDER BY key LIMIT $2::bigint"};

static const struct pg_statement by_due = {
    .purpose = "reading what is due",
    .text = PAGE_OF("due") "due >= $3::bytea AND due <= $4::bytea ORDER BY due LIMIT $2::bigint"};

/* With no entry there is one row of NULLs. Each row ends with the log's end, as of the same moment.
 */
static const struct pg_statement by_place = {
    .purpose = "reading what is new in the agenda",
    .text = "SELECT page.*, store.position FROM store LEFT JOIN (" PAGE_OF(
        "position, put_index") "list = $3::bigint AND (position, put_index) > ($4::bigint, "
                               "$5::bigint) ORDER BY position, put_index LIMIT $2::bigint) AS page "
                               "ON true ORDER BY 1, 2"};

/* A damaged one may have any length. */
static struct rank rank_in(const PGresult *rows, int row, int column)
{
    struct slice bytes = rl_pg_bytes(rows, row, column);
    size_t most = column == PG_ENTRY_DUE ? DUE_RANK_BYTES : KEY_RANK_BYTES;
    struct rank rank = {{0}};
    rl_put_slice(rank.bytes, rl_slice(bytes.data, bytes.size < most ? bytes.size : most));
    return rank;
}

static bool holds_rank(const PGresult *rows, int row, int column, struct rank rank)
{
    return rl_slice_equal(rl_pg_bytes(rows, row, column), rl_rank_slice(&rank));
}

bool rl_pg_row_entry(const PGresult *rows, int row, struct agenda_entry *entry)
{
    struct rank key = rank_in(rows, row, PG_ENTRY_KEY), due = rank_in(rows, row, PG_ENTRY_DUE);
    *entry =
        (struct agenda_entry){.key = rl_rank_key(&key),
                              .place = {(uint64_t)rl_pg_integer(rows, row, PG_ENTRY_POSITION),
                                        (uint32_t)rl_pg_integer(rows, row, PG_ENTRY_PUT_INDEX)},
                              .has_due = !PQgetisnull(rows, row, PG_ENTRY_DUE),
                              .value = rl_pg_bytes(rows, row, PG_ENTRY_VALUE)};
    if (entry->has_due) {
        entry->due = rl_rank_due(&due);
        if (!holds_rank(rows, row, PG_ENTRY_DUE,
                        rl_rank_by_due(entry->key.list, entry->due, entry->place)))
            return false;
    }
    return holds_rank(rows, row, PG_ENTRY_KEY, rl_rank_by_key(&entry->key)) &&
           rl_pg_integer(rows, row, PG_ENTRY_LIST) == entry->key.list &&
           rl_pg_integer(rows, row, PG_ENTRY_SHARD) == rl_shard_of_owner(entry->key.owner) &&
           (uint64_t)rl_pg_integer(rows, row, PG_ENTRY_CHECKSUM) == rl_pg_entry_checksum(entry);
}

/* Binds $1 and $2. One row more than a page takes shows whether there is more. */
static struct pg_parameters begin_page(const struct pg_store *store, struct agenda_span *span)
{
    struct pg_parameters parameters = rl_pg_parameters(store->host.allocator);
    if (span->limit > MOST_ROWS)
        span->limit = MOST_ROWS;
    if (!span->limit)
        span->limit = 1;
    rl_pg_bind_bigint(&parameters, (int64_t)span->skipped_shards);
    rl_pg_bind_bigint(&parameters, (int64_t)span->limit + 1);
    return parameters;
}

/* `passed` gets the place of the last row that was taken, or found damaged. */
static relive_status take_rows(const PGresult *rows, int rank_column, struct agenda_span *span,
                               struct agenda_page *page, struct place *passed, relive_error *error)
{
    int count = PQntuples(rows);
    for (int row = 0; row < count && !PQgetisnull(rows, row, PG_ENTRY_KEY); row++) {
        span->more = rl_span_is_full(span, page) || PQgetisnull(rows, row, PG_ENTRY_VALUE);
        if (span->more)
            break;
        struct rank rank = rank_in(rows, row, rank_column);
        struct agenda_entry entry;
        if (!rl_pg_row_entry(rows, row, &entry)) {
            rl_span_pass(span, &rank);
            span->more = row + 1 < count;
            *passed = entry.place;
            return rl_fail(error, RELIVE_DAMAGED,
                           "a row of the table agenda is damaged; run `relive recover`");
        }
        relive_status status = rl_span_take(span, &rank, &entry, page, error);
        if (status != RELIVE_OK)
            return status;
        *passed = entry.place;
    }
    return RELIVE_OK;
}

relive_status rl_pg_read_agenda(struct backend *backend, struct agenda_span *span,
                                struct agenda_page *page, relive_error *error)
{
    struct pg_store *store = rl_pg_store_of(backend);
    if (span->is_spent)
        return RELIVE_OK;
    bool is_by_due = span->from.bytes[0] == RANK_BY_DUE;
    struct rank last = span->from;
    memset(last.bytes + span->shared, UINT8_MAX, sizeof last.bytes - span->shared);
    struct pg_parameters parameters = begin_page(store, span);
    rl_pg_bind_bytes(&parameters, rl_rank_slice(&span->from));
    rl_pg_bind_bytes(&parameters, rl_rank_slice(&last));
    PGresult *rows = NULL;
    struct place passed;
    relive_status status =
        rl_pg_pool_read(store->pool, is_by_due ? &by_due : &by_key, &parameters, &rows, error);
    rl_pg_parameters_free(&parameters);
    if (status == RELIVE_OK)
        status =
            take_rows(rows, is_by_due ? PG_ENTRY_DUE : PG_ENTRY_KEY, span, page, &passed, error);
    PQclear(rows);
    return status;
}

relive_status rl_pg_read_new(struct cluster *cluster, uint8_t list, shard_set shards,
                             struct place *after, size_t limit, struct agenda_page *page,
                             bool *more, relive_error *error)
{
    struct pg_store *store = rl_pg_lease_owner(cluster);
    struct agenda_span span = {.limit = limit, .skipped_shards = ~shards};
    struct pg_parameters parameters = begin_page(store, &span);
    rl_pg_bind_bigint(&parameters, list);
    rl_pg_bind_bigint(&parameters, (int64_t)after->position);
    rl_pg_bind_bigint(&parameters, after->index);
    rl_arena_reset(&page->arena);
    page->count = 0;
    PGresult *rows = NULL;
    relive_status status = rl_pg_pool_read(store->pool, &by_place, &parameters, &rows, error);
    rl_pg_parameters_free(&parameters);
    struct place passed = *after;
    if (status == RELIVE_OK)
        status = take_rows(rows, PG_ENTRY_KEY, &span, page, &passed, error);
    if ((status == RELIVE_OK || status == RELIVE_DAMAGED) && PQntuples(rows)) {
        uint64_t end = (uint64_t)rl_pg_integer(rows, 0, PG_ENTRY_VALUE + 1);
        /* To follow a damaged row there would skip all that is put until the log gets that far. */
        bool is_past_end = status == RELIVE_DAMAGED && passed.position > end;
        span.more &= !is_past_end;
        if (is_past_end || (status == RELIVE_OK && !span.more && end > passed.position))
            passed = (struct place){end, UINT32_MAX};
    }
    if (status == RELIVE_OK || status == RELIVE_DAMAGED)
        *after = passed;
    *more = span.more;
    PQclear(rows);
    return status;
}
