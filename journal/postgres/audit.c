/* Reading the log and the agenda through, in one transaction. */
#include "journal/postgres/audit.h"

#include "base/error.h"
#include "journal/agenda/tree.h"
#include "journal/postgres/rows.h"
#include "journal/postgres/upkeep.h"

#include <inttypes.h>

/* The next rows of a table, up to a few megabytes. */
#define NEXT_ROWS(columns, table, order, large, condition)                                     \
    "SELECT " columns " FROM (SELECT *, sum(length(" large ")) OVER (ORDER BY " order          \
    " ROWS UNBOUNDED PRECEDING) - length(" large ") AS before FROM " table " WHERE " condition \
    " ORDER BY " order " LIMIT 4096) AS page WHERE before < 4194304 ORDER BY " order

enum column {
    SEQ = 4, /* after PG_RECORD_COLUMNS */
    NAME_KEY,
    COMMAND_KEY,
    DELETED_TO,
    EVENT_COUNT,
    SUBJECTS,
    ACTOR,
};

struct work {
    struct pg_store *store;
    struct pg_audit *audit;
    struct pg_connection *connection; /* NULL in a load, which has its own transaction */
    struct totals stored;
    struct totals carried;
    uint64_t stored_vacant;

    uint64_t position; /* of the last row */
    uint64_t vacant;
    bool is_damaged;
    struct totals folded;
    struct agenda_tree agenda;
};

/* Frees the parameters, which may be NULL. */
static relive_status query(struct work *work, const struct pg_statement *statement,
                           struct pg_parameters *parameters, PGresult **rows, relive_error *error)
{
    relive_error cause;
    relive_status status =
        work->connection ? rl_pg_run(work->connection, statement, parameters, rows, &cause)
                         : rl_pg_pool_run(work->store->pool, statement, parameters, rows, &cause);
    if (parameters)
        rl_pg_parameters_free(parameters);
    if (status == RELIVE_NOT_STORED || status == RELIVE_UNKNOWN)
        status = RELIVE_IO;
    return status == RELIVE_OK ? status : rl_fail(error, status, "%s", cause.message);
}

static struct totals totals_in(const PGresult *rows, int column)
{
    return (struct totals){
        (uint64_t)rl_pg_integer(rows, 0, column), (uint64_t)rl_pg_integer(rows, 0, column + 1),
        (uint64_t)rl_pg_integer(rows, 0, column + 2), (uint64_t)rl_pg_integer(rows, 0, column + 3)};
}

static relive_status read_counters(struct work *work, relive_error *error)
{
    static const struct pg_statement statement = {
        .purpose = "reading the store's counters",
        .text = "SELECT position, rewritten_to, rewrites, vacant, s.events, s.actors, s.deletions, "
                "s.turn_position, r.events, r.actors, r.deletions, r.turn_position "
                "FROM store AS s, rewritten AS r"};
    PGresult *rows = NULL;
    relive_status status = query(work, &statement, NULL, &rows, error);
    if (status == RELIVE_OK && PQntuples(rows) != 1)
        status = rl_fail(error, RELIVE_DAMAGED,
                         "the tables store and rewritten must have one row each; restore a backup");
    if (status == RELIVE_OK) {
        work->audit->seen = (struct extent){.last = (uint64_t)rl_pg_integer(rows, 0, 0),
                                            .rewritten_to = (uint64_t)rl_pg_integer(rows, 0, 1),
                                            .rewrites = (uint64_t)rl_pg_integer(rows, 0, 2)};
        work->stored_vacant = (uint64_t)rl_pg_integer(rows, 0, 3);
        work->stored = totals_in(rows, 4);
        work->carried = totals_in(rows, 8);
    }
    PQclear(rows);
    return status;
}

/* ---- The log ---- */

static relive_status tell_damage(struct work *work, uint64_t first, uint64_t last, const char *what,
                                 relive_error *error)
{
    relive_error text;
    rl_error_set(&text, RELIVE_DAMAGED,
                 "positions %" PRIu64 " to %" PRIu64 " of the table records %s", first, last, what);
    struct pg_flaw flaw = {
        .kind = PG_FLAW_LOG, .first_position = first, .last_position = last, .text = text.message};
    work->is_damaged = true;
    return work->audit->found(work->audit, &flaw, error);
}

/* For the positions after the last row, up to `end`. Only rewrites leave any vacant. */
static relive_status pass_gap(struct work *work, uint64_t end, relive_error *error)
{
    if (end <= work->position)
        return RELIVE_OK;
    work->vacant += end - work->position;
    uint64_t rewritten_to = work->audit->seen.rewritten_to;
    uint64_t after = rewritten_to > work->position ? rewritten_to : work->position;
    return end > after ? tell_damage(work, after + 1, end, "are missing", error) : RELIVE_OK;
}

static bool holds_number(const PGresult *rows, int row, int column, bool is_given, uint64_t number)
{
    return is_given ? !PQgetisnull(rows, row, column) &&
                          (uint64_t)rl_pg_integer(rows, row, column) == number
                    : PQgetisnull(rows, row, column);
}

static bool has_right_columns(const PGresult *rows, int row, const struct record *record)
{
    struct pg_record_columns right = rl_pg_record_columns(record);
    return holds_number(rows, row, SEQ, true, right.seq) &&
           holds_number(rows, row, NAME_KEY, true, right.name_key) &&
           holds_number(rows, row, COMMAND_KEY, right.has_command, right.command_key) &&
           holds_number(rows, row, DELETED_TO, right.has_deletion, right.deleted_to) &&
           holds_number(rows, row, EVENT_COUNT, true, record->event_count) &&
           holds_number(rows, row, SUBJECTS, true, right.subjects) &&
           rl_slice_equal(rl_pg_bytes(rows, row, ACTOR), right.actor);
}

static relive_status check_record(struct work *work, const PGresult *rows, int row,
                                  relive_error *error)
{
    struct record record;
    struct pg_flaw flaw = {.kind = PG_FLAW_COLUMNS, .record = &record};
    bool is_sound = rl_pg_row_record(rows, row, &record, &flaw.last_position, &flaw.recorded);
    uint64_t position = flaw.last_position;
    if (!is_sound)
        return tell_damage(work, work->position + 1, position, "are damaged", error);
    flaw.first_position = position - rl_record_positions(&record) + 1;
    if (position - work->position < rl_record_positions(&record))
        return tell_damage(work, work->position + 1, position, "hold too many events", error);
    if (position > work->audit->seen.last)
        return tell_damage(work, flaw.first_position, position,
                           "lie past the last that the table store has given out", error);
    relive_status status = pass_gap(work, flaw.first_position - 1, error);
    if (status == RELIVE_OK && !has_right_columns(rows, row, &record))
        status = work->audit->found(work->audit, &flaw, error);
    rl_totals_add(&work->folded, &record, position);
    if (status != RELIVE_OK || work->is_damaged)
        return status;
    status = rl_agenda_tree_fold(&work->agenda, &record, position, NULL);
    if (status == RELIVE_DAMAGED)
        return tell_damage(work, flaw.first_position, position,
                           "hold a malformed change to the agenda", error);
    return status == RELIVE_OK ? status : rl_no_memory(error);
}

static relive_status check_vacancy(struct work *work, relive_error *error)
{
    relive_status status = pass_gap(work, work->audit->seen.last, error);
    if (status != RELIVE_OK || work->is_damaged || work->vacant == work->stored_vacant)
        return status;
    relive_error text;
    rl_error_set(&text, RELIVE_DAMAGED,
                 "rows of the table records are %s: up to position %" PRIu64 ", %" PRIu64
                 " positions have no record, and rewrites have left %" PRIu64 " without",
                 work->vacant > work->stored_vacant ? "missing" : "back that were dropped",
                 work->audit->seen.rewritten_to, work->vacant, work->stored_vacant);
    work->is_damaged = true;
    return work->audit->found(work->audit,
                              &(struct pg_flaw){.kind = PG_FLAW_LOG, .text = text.message}, error);
}

static relive_status check_log(struct work *work, relive_error *error)
{
    static const struct pg_statement statement = {
        .purpose = "checking the log",
        .text = NEXT_ROWS(PG_RECORD_COLUMNS
                          ", seq, name_key, command_key, deleted_to, event_count, subjects, actor",
                          "records", "position", "record", "position > $1::bigint"),
        .is_slow = true};
    relive_status status = RELIVE_OK;
    for (int count = 1; status == RELIVE_OK && count;) {
        struct pg_parameters parameters = rl_pg_parameters(work->store->host.allocator);
        rl_pg_bind_bigint(&parameters, (int64_t)work->position);
        PGresult *rows = NULL;
        status = query(work, &statement, &parameters, &rows, error);
        count = PQntuples(rows);
        for (int row = 0; status == RELIVE_OK && row < count; row++) {
            status = check_record(work, rows, row, error);
            work->position = (uint64_t)rl_pg_integer(rows, row, 0);
        }
        PQclear(rows);
    }
    return status == RELIVE_OK ? check_vacancy(work, error) : status;
}

/* ---- The agenda ---- */

static int compare_bytes(struct slice a, struct slice b)
{
    int order = memcmp(a.data, b.data, a.size < b.size ? a.size : b.size);
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

static relive_status tell_entry(struct work *work, struct slice key,
                                const struct agenda_entry *entry, relive_error *error)
{
    struct pg_flaw flaw = {.kind = PG_FLAW_AGENDA, .key = key, .entry = entry};
    return work->audit->found(work->audit, &flaw, error);
}

/* Passes the entries up to a row's key, or all if that is NULL. Those before it have no row. */
static relive_status find_entry(struct work *work, struct agenda_span *left,
                                const struct slice *key, const struct agenda_entry **entry,
                                relive_error *error)
{
    relive_status status = RELIVE_OK;
    *entry = NULL;
    while (status == RELIVE_OK) {
        struct agenda_node *node = rl_agenda_tree_first(&work->agenda, left);
        int order = !node ? 1 : key ? compare_bytes(rl_rank_slice(&node->rank), *key) : -1;
        if (order > 0)
            break;
        rl_span_pass(left, &node->rank);
        if (order == 0)
            *entry = rl_agenda_node_entry(node);
        else
            status =
                tell_entry(work, rl_rank_slice(&node->rank), rl_agenda_node_entry(node), error);
    }
    return status;
}

static relive_status check_entry(struct work *work, struct agenda_span *left, const PGresult *rows,
                                 int row, relive_error *error)
{
    struct slice key = rl_pg_bytes(rows, row, PG_ENTRY_KEY);
    const struct agenda_entry *right;
    struct agenda_entry entry;
    relive_status status = find_entry(work, left, &key, &right, error);
    if (status != RELIVE_OK || (right && rl_pg_row_entry(rows, row, &entry) &&
                                rl_pg_entry_checksum(&entry) == rl_pg_entry_checksum(right)))
        return status;
    return tell_entry(work, key, right, error);
}

static relive_status check_agenda(struct work *work, relive_error *error)
{
    static const struct pg_statement statement = {
        .purpose = "checking the agenda",
        .text = NEXT_ROWS(PG_ENTRY_COLUMNS ", value", "agenda", "key", "value", "key >= $1::bytea"),
        .is_slow = true};
    struct agenda_span left = {.from = {{RANK_BY_KEY}}, .shared = 1};
    struct buffer from = rl_buffer(work->store->host.allocator);
    relive_status status = RELIVE_OK;
    for (int count = 1; status == RELIVE_OK && count;) {
        struct pg_parameters parameters = rl_pg_parameters(from.allocator);
        rl_pg_bind_bytes(&parameters, from.size ? rl_buffer_slice(&from) : rl_slice_of(""));
        PGresult *rows = NULL;
        status = query(work, &statement, &parameters, &rows, error);
        count = PQntuples(rows);
        for (int row = 0; status == RELIVE_OK && row < count; row++)
            status = check_entry(work, &left, rows, row, error);
        if (status == RELIVE_OK && count) {
            /* With the NUL after it, it is the next key that there can be. */
            struct slice last = rl_pg_bytes(rows, count - 1, PG_ENTRY_KEY);
            rl_buffer_clear(&from);
            rl_buffer_append(&from, last.data, last.size + 1);
            status = from.failed ? rl_no_memory(error) : RELIVE_OK;
        }
        PQclear(rows);
    }
    rl_buffer_free(&from);
    const struct agenda_entry *none;
    return status == RELIVE_OK ? find_entry(work, &left, NULL, &none, error) : status;
}

/* ---- The whole ---- */

static relive_status check_totals(struct work *work, relive_error *error)
{
    const struct totals *folded = &work->folded, *carried = &work->carried;
    uint64_t events = folded->events + carried->events;
    struct totals right = {events > PG_EVENTS_BIAS ? events - PG_EVENTS_BIAS : 0,
                           folded->actors + carried->actors, folded->deletions + carried->deletions,
                           folded->position > carried->position ? folded->position
                                                                : carried->position};
    if (memcmp(&right, &work->stored, sizeof right) == 0)
        return RELIVE_OK;
    return work->audit->found(work->audit,
                              &(struct pg_flaw){.kind = PG_FLAW_TOTALS, .totals = right}, error);
}

/* The transaction ends with the connection. */
static relive_status begin(struct work *work, relive_error *error)
{
    static const struct pg_statement statement = {
        .purpose = "beginning a check", .text = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"};
    work->connection = rl_pg_connection_create(&work->store->host, work->store->address);
    return work->connection ? query(work, &statement, NULL, NULL, error) : rl_no_memory(error);
}

relive_status rl_pg_audit(struct pg_store *store, struct pg_audit *audit, relive_error *error)
{
    struct work work = {.store = store,
                        .audit = audit,
                        .folded.events = PG_EVENTS_BIAS,
                        .agenda = rl_agenda_tree(store->host.allocator, true)};
    relive_status status = store->is_loading ? RELIVE_OK : begin(&work, error);
    if (status == RELIVE_OK)
        status = read_counters(&work, error);
    if (status == RELIVE_OK)
        status = check_log(&work, error);
    if (status == RELIVE_OK && !work.is_damaged)
        status = check_agenda(&work, error);
    if (status == RELIVE_OK && !work.is_damaged)
        status = check_totals(&work, error);
    rl_agenda_tree_free(&work.agenda);
    rl_pg_connection_free(work.connection);
    return status;
}
