/* One LMDB environment, with its traps closed off: a map that grows behind a gate, a file that is
 * checked before it is mapped into use, and values that carry a checksum of themselves and their
 * key. */
#ifndef RELIVE_JOURNAL_LMDB_DATABASE_H
#define RELIVE_JOURNAL_LMDB_DATABASE_H

#include "journal/lmdb/block.h"

#include <lmdb.h>
#include <pthread.h>

enum table_id {
    TABLE_META,
    TABLE_LOG,
    TABLE_SEALED,
    TABLE_SNAPSHOTS,
    TABLE_INDEX, /* this one and the next are derived, and may be missing */
    TABLE_AGENDA,
    TABLE_COUNT,
};

const char *rl_table_name(enum table_id table);

enum database_mode {
    DATABASE_READ,
    DATABASE_READ_UNLISTED, /* without the table of readers, so no owner may be at work */
    DATABASE_WRITE,
    DATABASE_CREATE,
};

struct database {
    MDB_env *environment;
    MDB_dbi tables[TABLE_COUNT];
    bool has_index;
    bool has_agenda;
    bool unmapped;          /* growing failed, and left the handle unusable */
    uint64_t remaps;        /* each may have moved the map */
    size_t max_map_bytes;   /* under a budget; else 0 */
    pthread_rwlock_t *gate; /* that readers hold; NULL while there can be none */
};

/* `path` is a generation's folder, with a slash at its end. Close it whatever this returns. */
relive_status rl_database_open(struct database *database, const char *path, enum database_mode mode,
                               size_t map_bytes, relive_error *error);
void rl_database_close(struct database *database);
/* RELIVE_DAMAGED if the data file lacks pages that are in use. Reads none through the map. */
relive_status rl_database_check_length(const struct database *database,
                                       const struct allocator *allocator, relive_error *error);
/* Finds the tables, or creates those that are missing. */
relive_status rl_database_open_tables(struct database *database, bool create, relive_error *error);

/* Keeps the map, and so the file, from growing past a size. No transaction may be open. */
relive_status rl_database_limit(struct database *database, size_t max_bytes, relive_error *error);

/* room.c */
uint64_t rl_database_tree_bytes(MDB_txn *transaction, MDB_dbi table);
uint64_t rl_database_file_bytes(const struct database *database);
/* The pages that are in use, as a transaction has them so far. */
uint64_t rl_database_used_bytes(const struct database *database, MDB_txn *transaction);
/* The pages of snapshots that one transaction may have to copy, since their keys are hashes. */
uint64_t rl_database_scattered_bytes(const struct database *database);
/* The free pages that cannot be used again, since a reader lags behind. */
uint64_t rl_database_held_bytes(const struct database *database);

/* Shuts readers out, and lets them in again. */
void rl_database_close_gate(const struct database *database);
void rl_database_open_gate(const struct database *database);

/* With `may_remap` it follows another process's growth, so no other transaction may be open. */
relive_status rl_database_begin_read(struct database *database, bool may_remap,
                                     MDB_txn **transaction, relive_error *error);
uint64_t rl_database_last_transaction(const struct database *database);

/* Returns 0 or LMDB's code. It is run again from the start if the map has to grow. */
typedef int write_fn(void *context, MDB_txn *transaction);

/* One synced transaction. One thread at a time, and not from inside the gate. */
relive_status rl_database_write(struct database *database, write_fn *fill, void *context,
                                relive_error *error);
int rl_database_put(const struct database *database, MDB_txn *transaction, enum table_id table,
                    struct slice key, struct slice value, unsigned flags);

/* Turns one of LMDB's codes into an error. */
void rl_database_explain(int code, const char *doing, relive_error *error);

static inline relive_status rl_database_status(int code)
{
    switch (code) {
    case MDB_CORRUPTED:
    case MDB_PAGE_NOTFOUND:
    case MDB_INVALID:
    case MDB_VERSION_MISMATCH:
    case MDB_INCOMPATIBLE:
    case MDB_CURSOR_FULL:
    case MDB_KEYEXIST:
    case MDB_NOTFOUND:
    case MDB_BAD_TXN:
    case MDB_BAD_VALSIZE: /* our keys have fixed sizes, so a page must have given this one */
        return RELIVE_DAMAGED;
    default:
        return RELIVE_IO;
    }
}

#define rl_database_fail(code, doing, error) \
    (rl_database_explain(code, doing, error), rl_database_status(code))

static inline MDB_val rl_value_of(struct slice bytes)
{
    /* LMDB does not write through it, but has no const. */
    union {
        const void *given;
        void *taken;
    } data = {bytes.data};
    return (MDB_val){bytes.size, data.taken};
}

struct item {
    struct slice key; /* empty if there is no item */
    struct slice value;
};

enum {
    CHECKSUM_BYTES = 8,
    LOCK_FILE_BYTES = 64 << 10,
};

/* Fills in a value's first CHECKSUM_BYTES. */
void rl_item_seal(struct slice key, uint8_t *value, size_t size);
/* A reader of what follows the checksum; it has `failed` set if that is wrong, or if the value is
 * larger than it can be. */
struct reader rl_item_open(const struct item *item, size_t max_bytes);

/* Puts that wait for a transaction are kept in a buffer, so that it can be run again. */
void rl_puts_add(struct buffer *puts, enum table_id table, struct slice key, struct slice value);
int rl_puts_apply(const struct buffer *puts, const struct database *database, MDB_txn *transaction);

#endif
