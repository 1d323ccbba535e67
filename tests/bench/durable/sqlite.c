/* SQLite as a peer, tuned: it only stores the events, in one synced transaction a batch. */
#include "candidate.h"

#include <sqlite3.h>
#include <stdlib.h>
#include <string.h>

enum {
    ROWS_AN_INSERT = 64,
    COLUMNS = 4,
};

static const char tuning[] =
    "PRAGMA page_size = 4096;"
    "PRAGMA locking_mode = EXCLUSIVE;"
    "PRAGMA journal_mode = WAL;"
    "PRAGMA synchronous = FULL;"
    "PRAGMA cache_size = -524288;"
    "PRAGMA temp_store = MEMORY;"
    /* 128 MB. The preload grows the log to that size, and it is never cut back, so that a commit
     * overwrites blocks and its sync has no file size to store. */
    "PRAGMA wal_autocheckpoint = 32768;"
    "PRAGMA journal_size_limit = -1;";

static const char tables[] =
    "CREATE TABLE events (position INTEGER PRIMARY KEY, actor TEXT, seq INTEGER, data BLOB);"
    "CREATE UNIQUE INDEX histories ON events (actor, seq);";

struct candidate {
    const struct settings *settings;
    sqlite3 *database;
    sqlite3_stmt *begin, *commit, *insert_one, *insert_many, *history;
    struct item items[ROWS_AN_INSERT]; /* bound without a copy */
    uint8_t data[ROWS_AN_INSERT][PACKED_EVENT_BYTES];
};

static void require(struct candidate *candidate, int code, int expected)
{
    if (code != expected)
        die("%s", sqlite3_errmsg(candidate->database));
}

static void execute(struct candidate *candidate, const char *sql)
{
    require(candidate, sqlite3_exec(candidate->database, sql, NULL, NULL, NULL), SQLITE_OK);
}

static void open_database(struct candidate *candidate)
{
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    require(candidate,
            sqlite3_open_v2(candidate->settings->store, &candidate->database, flags, NULL),
            SQLITE_OK);
    execute(candidate, tuning);
}

static sqlite3_stmt *prepare(struct candidate *candidate, const char *sql)
{
    sqlite3_stmt *statement;
    require(candidate, sqlite3_prepare_v2(candidate->database, sql, -1, &statement, NULL),
            SQLITE_OK);
    return statement;
}

/* OR FAIL spares SQLite a statement journal; any failure ends the program anyway. */
static sqlite3_stmt *prepare_insert(struct candidate *candidate, int rows)
{
    char sql[64 + ROWS_AN_INSERT * sizeof ",(?,?,?,?)"];
    char *end = stpcpy(sql, "INSERT OR FAIL INTO events VALUES (?,?,?,?)");
    for (int row = 1; row < rows; row++)
        end = stpcpy(end, ",(?,?,?,?)");
    return prepare(candidate, sql);
}

static void step(struct candidate *candidate, sqlite3_stmt *statement)
{
    require(candidate, sqlite3_step(statement), SQLITE_DONE);
    sqlite3_reset(statement);
}

struct candidate *candidate_open(const struct settings *settings)
{
    struct candidate *candidate = allocate(1, sizeof *candidate);
    candidate->settings = settings;
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    open_database(candidate);
    execute(candidate, tables);
    candidate->begin = prepare(candidate, "BEGIN");
    candidate->commit = prepare(candidate, "COMMIT");
    candidate->insert_one = prepare_insert(candidate, 1);
    candidate->insert_many = prepare_insert(candidate, ROWS_AN_INSERT);
    return candidate;
}

/* Returns how many of `wanted` rows it inserted. */
static uint64_t insert(struct candidate *candidate, struct work *work, uint64_t wanted)
{
    int rows = wanted >= ROWS_AN_INSERT ? ROWS_AN_INSERT : 1;
    sqlite3_stmt *statement = rows == 1 ? candidate->insert_one : candidate->insert_many;
    for (int row = 0; row < rows; row++) {
        struct item *item = &candidate->items[row];
        work_next(work, item);
        int size = (int)ledger__posted__pack(&item->event, candidate->data[row]);
        int column = row * COLUMNS;
        sqlite3_bind_int64(statement, column + 1, (int64_t)item->position);
        sqlite3_bind_text(statement, column + 2, item->actor, (int)item->actor_size, SQLITE_STATIC);
        sqlite3_bind_int64(statement, column + 3, (int64_t)item->seq);
        sqlite3_bind_blob(statement, column + 4, candidate->data[row], size, SQLITE_STATIC);
    }
    step(candidate, statement);
    return (uint64_t)rows;
}

void candidate_store(struct candidate *candidate, struct work *work, uint64_t count,
                     uint64_t in_flight)
{
    /* The preload is one transaction, which ends in the same tables in a fraction of the time. */
    uint64_t batch = work->made == 0 ? count : in_flight;
    while (count > 0) {
        uint64_t left = count < batch ? count : batch;
        count -= left;
        step(candidate, candidate->begin);
        while (left > 0)
            left -= insert(candidate, work, left);
        step(candidate, candidate->commit);
    }
}

void candidate_drain(struct candidate *candidate)
{
    (void)candidate;
}

static void read_rows(struct candidate *candidate, sqlite3_stmt *query, struct digest *digest)
{
    int code;
    while ((code = sqlite3_step(query)) == SQLITE_ROW) {
        const void *actor = sqlite3_column_text(query, 0);
        const void *data = sqlite3_column_blob(query, 2);
        digest_add(digest, actor, (size_t)sqlite3_column_bytes(query, 0),
                   (uint64_t)sqlite3_column_int64(query, 1), data,
                   (size_t)sqlite3_column_bytes(query, 2));
    }
    require(candidate, code, SQLITE_DONE);
}

static void close_database(struct candidate *candidate)
{
    sqlite3_stmt *statement;
    while ((statement = sqlite3_next_stmt(candidate->database, NULL)))
        sqlite3_finalize(statement);
    require(candidate, sqlite3_close(candidate->database), SQLITE_OK);
}

void candidate_start_reading(struct candidate *candidate, bool compact)
{
    if (compact)
        execute(candidate, "VACUUM");
    close_database(candidate);
    open_database(candidate);
    candidate->history =
        prepare(candidate, "SELECT seq, data FROM events WHERE actor = ? ORDER BY seq");
    execute(candidate, "BEGIN"); /* one transaction for all reads */
}

void candidate_read_history(struct candidate *candidate, const char *actor, struct digest *digest)
{
    sqlite3_stmt *query = candidate->history;
    sqlite3_bind_text(query, 1, actor, -1, SQLITE_STATIC);
    int code;
    while ((code = sqlite3_step(query)) == SQLITE_ROW) {
        const void *data = sqlite3_column_blob(query, 1);
        digest_add_next(digest, (uint64_t)sqlite3_column_int64(query, 0), data,
                        (size_t)sqlite3_column_bytes(query, 1));
    }
    require(candidate, code, SQLITE_DONE);
    sqlite3_reset(query);
}

bool candidate_read_back(struct candidate *candidate, const char *actor, struct digest *all,
                         struct digest *history)
{
    close_database(candidate);
    open_database(candidate);
    read_rows(candidate,
              prepare(candidate, "SELECT actor, seq, data FROM events ORDER BY position"), all);
    sqlite3_stmt *query =
        prepare(candidate, "SELECT actor, seq, data FROM events WHERE actor = ? ORDER BY seq");
    sqlite3_bind_text(query, 1, actor, -1, SQLITE_STATIC);
    read_rows(candidate, query, history);
    close_database(candidate);
    free(candidate);
    return true;
}
