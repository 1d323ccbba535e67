/* Reading the log and its totals. Commits hold the store's row from taking their positions until
 * they are visible, so whoever sees a position sees all before it. */
#include "journal/postgres/store.h"

#include "base/error.h"
#include "journal/postgres/rows.h"

#include <inttypes.h>
#include <unistd.h>

/* A page ends with the row that takes it to these bytes. */
#define PAGE_ROWS 1024
#define PAGE_BYTES 1048576
#define TEXT_OF(number) #number
#define NUMBER(macro) TEXT_OF(macro)

#define COLUMNS PG_RECORD_COLUMNS ", event_count"
enum {
    RECORD_COLUMN = 3,
    EVENT_COUNT_COLUMN,
    IS_DELETION_COLUMN,
};

#define PAGE(condition, order)                                                              \
    "SELECT " COLUMNS " FROM (SELECT " COLUMNS ", sum(octet_length(record)) OVER"           \
    " (ORDER BY " order " ROWS UNBOUNDED PRECEDING) AS bytes FROM records WHERE " condition \
    " ORDER BY " order                                                                      \
    " LIMIT " NUMBER(PAGE_ROWS) ") page"                                                    \
                                " WHERE bytes - octet_length(record) < " NUMBER(PAGE_BYTES)

/* $1 is the key, $2 a position, $3 the subject's bit and $4 the least number. Comparing rows keeps
 * the planner from walking the whole log in the order of its positions. */
#define WANTED " AND subjects & $3::bigint <> 0 AND seq >= $4::bigint"
#define SUBJECT_PAGE(key, index)                                                               \
    PAGE(index " AND (" key ", position) > ($1::bigint, $2::bigint) AND " key " <= $1" WANTED, \
         key ", position")
#define SUBJECT_LAST(key, index)                                                            \
    "SELECT " COLUMNS " FROM records WHERE " index " AND (" key ", position) <"             \
    " ($1::bigint, $2::bigint) AND " key " >= $1" WANTED " ORDER BY " key " DESC, position" \
    " DESC LIMIT 1"
#define INDEX(what, key, index)                                                    \
    {                                                                              \
        .page = {.purpose = "reading " what, .text = SUBJECT_PAGE(key, index)},    \
        .last = {.purpose = "looking up " what, .text = SUBJECT_LAST(key, index)}, \
    }

struct index {
    struct pg_statement page;
    struct pg_statement last;
};

static const struct index *index_of(const struct subject *subject)
{
    static const struct index histories = INDEX("a history", "name_key", "subjects & 2 <> 0");
    static const struct index commands =
        INDEX("a command id", "command_key", "command_key IS NOT NULL");
    static const struct index notes =
        INDEX("deletions, schemas or losses", "name_key", "subjects & 56 <> 0");
    return subject->kind == SUBJECT_HISTORY   ? &histories
           : subject->kind == SUBJECT_COMMAND ? &commands
                                              : &notes;
}

static void bind_bound(struct pg_parameters *parameters, uint64_t number)
{
    rl_pg_bind_bigint(parameters, number < INT64_MAX ? (int64_t)number : INT64_MAX);
}

/* Without a subject, the position is the only parameter. */
static relive_status fetch(struct pg_store *store, const struct pg_statement *statement,
                           const struct subject *subject, uint64_t position, uint64_t from_seq,
                           PGresult **rows, relive_error *error)
{
    struct pg_parameters parameters = rl_pg_parameters(store->host.allocator);
    if (subject)
        rl_pg_bind_bigint(&parameters, (int64_t)rl_pg_subject_key(subject));
    bind_bound(&parameters, position);
    if (subject) {
        rl_pg_bind_bigint(&parameters, 1 << subject->kind);
        bind_bound(&parameters, subject->kind == SUBJECT_HISTORY ? from_seq : 0);
    }
    relive_status status = rl_pg_pool_read(store->pool, statement, &parameters, rows, error);
    rl_pg_parameters_free(&parameters);
    return status;
}

/* Adds the row's record to the list if it is the subject's, and moves the scan to it. */
static relive_status take_row(const PGresult *rows, int row, const struct subject *subject,
                              struct scan *scan, struct record_list *list, relive_error *error)
{
    struct record record;
    uint64_t before = scan->after;
    int64_t recorded;
    if (!rl_pg_row_record(rows, row, &record, &scan->after, &recorded)) {
        int64_t events = rl_pg_integer(rows, row, EVENT_COUNT_COLUMN);
        uint64_t positions = events > 1 ? (uint64_t)events : 1;
        scan->last_damaged = scan->after;
        scan->first_damaged =
            positions < scan->after - before ? scan->after - positions + 1 : before + 1;
        return rl_fail(error, RELIVE_DAMAGED,
                       "positions %" PRIu64 " to %" PRIu64
                       " are damaged: their row of the table `records` fails its checksum",
                       scan->first_damaged, scan->last_damaged);
    }
    if (subject && !rl_record_matches(&record, subject))
        return RELIVE_OK;
    return rl_record_list_add(list, record.bytes, scan->after, recorded) ? RELIVE_OK
                                                                         : rl_no_memory(error);
}

relive_status rl_pg_find_last(struct backend *backend, const struct subject *subject,
                              struct record_list *list, relive_error *error)
{
    size_t count_before = list->count;
    relive_status status = RELIVE_OK;
    /* It goes round again only for another subject with the same hash. */
    for (uint64_t before = INT64_MAX;
         before && status == RELIVE_OK && list->count == count_before;) {
        PGresult *rows;
        struct scan scan = {0};
        status = fetch(rl_pg_store_of(backend), &index_of(subject)->last, subject, before, 0, &rows,
                       error);
        if (status == RELIVE_OK && PQntuples(rows))
            status = take_row(rows, 0, subject, &scan, list, error);
        PQclear(rows);
        before = scan.after;
    }
    return status;
}

#define NEWEST(is_deletion, index)                                   \
    "(SELECT " COLUMNS ", " is_deletion " FROM records WHERE " index \
    " AND name_key BETWEEN $1::bigint AND $1 ORDER BY name_key DESC, position DESC LIMIT 1)"

relive_status rl_pg_find_head(struct backend *backend, struct slice name,
                              struct record_list *history, struct record_list *deletions,
                              relive_error *error)
{
    static const struct pg_statement statement = {
        .purpose = "looking up a history",
        .text = NEWEST("false", "subjects & 2 <> 0") " UNION ALL " NEWEST(
            "true", "subjects & 56 <> 0 AND subjects & 8 <> 0")};
    struct pg_store *store = rl_pg_store_of(backend);
    struct subject subject = {.kind = SUBJECT_HISTORY, .name = name};
    struct pg_parameters parameters = rl_pg_parameters(store->host.allocator);
    rl_pg_bind_bigint(&parameters, (int64_t)rl_pg_subject_key(&subject));
    PGresult *rows;
    relive_status status = rl_pg_pool_read(store->pool, &statement, &parameters, &rows, error);
    rl_pg_parameters_free(&parameters);
    for (int row = 0; status == RELIVE_OK && row < PQntuples(rows); row++) {
        bool is_deletion = rl_pg_integer(rows, row, IS_DELETION_COLUMN);
        struct record_list *list = is_deletion ? deletions : history;
        size_t count_before = list->count;
        subject.kind = is_deletion ? SUBJECT_DELETION : SUBJECT_HISTORY;
        status = take_row(rows, row, &subject, &(struct scan){0}, list, error);
        if (status == RELIVE_OK && list->count == count_before) /* another name has this hash */
            status = rl_pg_find_last(backend, &subject, list, error);
    }
    PQclear(rows);
    return status;
}

/* Fails, and moves the scan past them, if positions up to `end` have no row and no rewrite can have
 * dropped it. */
static relive_status check_gap(struct scan *scan, uint64_t rewritten_to, uint64_t end,
                               relive_error *error)
{
    uint64_t after = scan->after > rewritten_to ? scan->after : rewritten_to;
    if (end <= after)
        return RELIVE_OK;
    scan->first_damaged = after + 1;
    scan->after = scan->last_damaged = end;
    return rl_fail(error, RELIVE_DAMAGED,
                   "positions %" PRIu64 " to %" PRIu64 " are missing from the table `records`",
                   after + 1, end);
}

/* Only a sound record is believed that there is a gap before it. */
static uint64_t position_before(const PGresult *rows, int row, const struct scan *scan)
{
    uint64_t position = (uint64_t)rl_pg_integer(rows, row, 0);
    struct reader reader = rl_reader(rl_pg_bytes(rows, row, RECORD_COLUMN));
    struct record record;
    int64_t recorded;
    if (position == scan->after + 1 || !rl_record_read(&reader, &record) ||
        rl_record_positions(&record) >= position - scan->after ||
        !rl_pg_row_record(rows, row, &record, &position, &recorded))
        return scan->after;
    return position - rl_record_positions(&record);
}

/* Without a subject, a row follows the page with the log's end and how far it is rewritten. */
static relive_status read_page(struct backend *backend, const struct pg_statement *statement,
                               const struct subject *subject, uint64_t from_seq, struct scan *scan,
                               struct record_list *list, relive_error *error)
{
    PGresult *rows;
    relive_status status =
        fetch(rl_pg_store_of(backend), statement, subject, scan->after, from_seq, &rows, error);
    /* Damage that the server finds has no positions, so the scan cannot move past it. */
    if (status == RELIVE_DAMAGED)
        return rl_context(error, RELIVE_IO, "the server reports damage");
    if (status != RELIVE_OK)
        return status;
    int count = PQntuples(rows) - !subject, row = 0;
    uint64_t rewritten_to = subject ? UINT64_MAX : (uint64_t)rl_pg_integer(rows, count, 1);
    size_t bytes = 0;
    for (; status == RELIVE_OK && row < count; row++) {
        bytes += rl_pg_bytes(rows, row, RECORD_COLUMN).size;
        if ((uint64_t)rl_pg_integer(rows, row, 0) > rewritten_to)
            status = check_gap(scan, rewritten_to, position_before(rows, row, scan), error);
        if (status != RELIVE_OK)
            break;
        status = take_row(rows, row, subject, scan, list, error);
    }
    scan->more = row < count || count == PAGE_ROWS || bytes >= PAGE_BYTES;
    if (status == RELIVE_OK && !subject && !scan->more)
        status = check_gap(scan, rewritten_to, (uint64_t)rl_pg_integer(rows, count, 0), error);
    PQclear(rows);
    return status;
}

relive_status rl_pg_read_subject(struct backend *backend, const struct subject *subject,
                                 uint64_t from_seq, struct scan *scan, struct record_list *list,
                                 relive_error *error)
{
    return read_page(backend, &index_of(subject)->page, subject, from_seq, scan, list, error);
}

relive_status rl_pg_read_log(struct backend *backend, struct scan *scan, struct record_list *list,
                             relive_error *error)
{
    static const struct pg_statement statement = {
        .purpose = "reading the log",
        .text = PAGE("position > $1::bigint",
                     "position") " UNION ALL SELECT max(position),"
                                 " max(rewritten_to), NULL, NULL, NULL FROM store"};
    return read_page(backend, &statement, NULL, 0, scan, list, error);
}

/* ---- The store's row ---- */

static relive_status read_numbers(struct backend *backend, const struct pg_statement *statement,
                                  uint64_t *const *numbers, int count, relive_error *error)
{
    PGresult *rows;
    relive_status status =
        rl_pg_pool_read(rl_pg_store_of(backend)->pool, statement, NULL, &rows, error);
    if (status == RELIVE_OK && PQntuples(rows) != 1)
        status = rl_fail(error, RELIVE_DAMAGED, "the table `store` has %d rows, and not one",
                         PQntuples(rows));
    for (int i = 0; i < count; i++)
        *numbers[i] = status == RELIVE_OK ? (uint64_t)rl_pg_integer(rows, 0, i) : 0;
    PQclear(rows);
    return status;
}

relive_status rl_pg_totals(struct backend *backend, struct totals *totals, relive_error *error)
{
    static const struct pg_statement statement = {
        .purpose = "reading the totals",
        .text = "SELECT events, actors, deletions, turn_position FROM store"};
    uint64_t *const numbers[] = {&totals->events, &totals->actors, &totals->deletions,
                                 &totals->position};
    return read_numbers(backend, &statement, numbers, COUNT_OF(numbers), error);
}

relive_status rl_pg_read_extent(struct backend *backend, struct extent *extent, relive_error *error)
{
    static const struct pg_statement statement = {
        .purpose = "reading how far the log reaches",
        .text =
            "SELECT position, rewritten_to, rewrites, forgotten_from, forgotten_before FROM store"};
    uint64_t *const numbers[] = {&extent->last, &extent->rewritten_to, &extent->rewrites,
                                 &extent->forgotten.from, &extent->forgotten.before};
    return read_numbers(backend, &statement, numbers, COUNT_OF(numbers), error);
}

relive_status rl_pg_describe(struct backend *backend, relive_journal_info *info,
                             relive_error *error)
{
    static const struct pg_statement statement = {
        .purpose = "describing the store",
        .text = "SELECT events, actors, turn_position, (SELECT count(*) FROM snapshots),"
                " (SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class WHERE relkind ="
                " 'r' AND relnamespace = (SELECT relnamespace FROM pg_class"
                " WHERE oid = 'store'::regclass)),"
                " (SELECT pid FROM nodes n WHERE is_alive(n) ORDER BY id LIMIT 1) FROM store"};
    struct pg_store *store = rl_pg_store_of(backend);
    *info = (relive_journal_info){
        .size = info->size, .format = PG_FORMAT, .unclean = store->was_unclean};
    memcpy(info->store_id, store->id, sizeof info->store_id);
    uint64_t owner;
    uint64_t *const numbers[] = {&info->events,    &info->actors, &info->position,
                                 &info->snapshots, &info->bytes,  &owner};
    relive_status status = read_numbers(backend, &statement, numbers, COUNT_OF(numbers), error);
    info->owner = store->lease ? getpid() : (int64_t)owner;
    info->used_bytes = info->bytes;
    return status;
}
