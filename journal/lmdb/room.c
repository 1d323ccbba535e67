/* How much of LMDB's file is in use. */
#include "journal/lmdb/database.h"

#include "journal/lmdb/layout.h"

#include <stdlib.h>
#include <sys/stat.h>

enum {
    /* A reader that is no further behind than this is just reading. */
    USUAL_LAG = 2,
    /* Snapshots are changed some thousand at a time. */
    SNAPSHOT_PAGES_AT_ONCE = 4096,
};

uint64_t rl_database_file_bytes(const struct database *database)
{
    int descriptor = -1;
    struct stat file;
    mdb_env_get_fd(database->environment, &descriptor);
    return fstat(descriptor, &file) == 0 ? (uint64_t)file.st_size : 0;
}

uint64_t rl_database_tree_bytes(MDB_txn *transaction, MDB_dbi table)
{
    MDB_stat tree;
    if (mdb_stat(transaction, table, &tree) != 0)
        return 0;
    return (uint64_t)(tree.ms_branch_pages + tree.ms_leaf_pages + tree.ms_overflow_pages) *
           tree.ms_psize;
}

uint64_t rl_database_used_bytes(const struct database *database, MDB_txn *transaction)
{
    uint64_t bytes = (uint64_t)META_PAGES * PAGE_BYTES +
                     rl_database_tree_bytes(transaction, FREE_LIST) +
                     rl_database_tree_bytes(transaction, TABLE_OF_TABLES);
    for (size_t i = 0; i < TABLE_COUNT; i++)
        bytes += rl_database_tree_bytes(transaction, database->tables[i]);
    return bytes;
}

uint64_t rl_database_scattered_bytes(const struct database *database)
{
    MDB_txn *transaction;
    if (mdb_txn_begin(database->environment, NULL, MDB_RDONLY, &transaction) != 0)
        return 0;
    MDB_stat snapshots = {0};
    mdb_stat(transaction, database->tables[TABLE_SNAPSHOTS], &snapshots);
    mdb_txn_abort(transaction);
    uint64_t pages = snapshots.ms_branch_pages + snapshots.ms_leaf_pages;
    if (pages > SNAPSHOT_PAGES_AT_ONCE)
        pages = SNAPSHOT_PAGES_AT_ONCE;
    return pages * snapshots.ms_psize;
}

/* LMDB gives its readers only as text: a line ends with the reader's transaction, or a dash. */
static int note_reader(const char *line, void *context)
{
    uint64_t *oldest = context;
    const char *last_word = strrchr(line, ' ');
    uint64_t transaction = last_word ? strtoull(last_word, NULL, 10) : 0;
    if (transaction && transaction < *oldest)
        *oldest = transaction;
    return 0;
}

/* The list has, under each transaction, a count and the pages that it freed. */
static uint64_t count_freed_since(MDB_txn *transaction, size_t first)
{
    MDB_cursor *cursor;
    if (mdb_cursor_open(transaction, FREE_LIST, &cursor) != 0)
        return 0;
    uint64_t pages = 0;
    MDB_val key = {sizeof first, &first}, value;
    for (MDB_cursor_op move = MDB_SET_RANGE; mdb_cursor_get(cursor, &key, &value, move) == 0;
         move = MDB_NEXT) {
        size_t count = 0;
        if (value.mv_size >= sizeof count)
            memcpy(&count, value.mv_data, sizeof count);
        pages += count;
    }
    mdb_cursor_close(cursor);
    return pages;
}

uint64_t rl_database_held_bytes(const struct database *database)
{
    uint64_t last = rl_database_last_transaction(database), oldest = last;
    mdb_reader_list(database->environment, note_reader, &oldest);
    /* A reader that has died holds nothing, once that is noticed. */
    int dead = 0;
    if (oldest + USUAL_LAG < last && mdb_reader_check(database->environment, &dead) == 0 && dead) {
        oldest = last;
        mdb_reader_list(database->environment, note_reader, &oldest);
    }
    MDB_txn *transaction;
    if (oldest + USUAL_LAG >= last ||
        mdb_txn_begin(database->environment, NULL, MDB_RDONLY, &transaction) != 0)
        return 0;
    MDB_stat tree;
    mdb_env_stat(database->environment, &tree);
    uint64_t pages = count_freed_since(transaction, (size_t)oldest);
    mdb_txn_abort(transaction);
    return pages * tree.ms_psize;
}
