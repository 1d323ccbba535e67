/* One LMDB environment: opening it safely, its transactions, and growing its map. */
#include "journal/lmdb/database.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/quota.h"
#include "journal/lmdb/folder.h"
#include "journal/lmdb/layout.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define MAX_STEP_BYTES ((size_t)1 << 30)
#define LEAP_FROM_BYTES ((size_t)256 << 20)
#define LEAP_BYTES ((size_t)(SIZE_MAX > UINT32_MAX ? UINT64_C(1) << 40 : 0))
/* A file system refuses writes a little before its last block is gone. */
#define FULL_DISK_BYTES ((size_t)1 << 20)

enum {
    MAX_READERS = 1022, /* with LMDB's own header, LOCK_FILE_BYTES */
    TRIES_AT_LIMIT = 4,
    FREE_LEAPS = 16, /* the address space that must be free for one */
};

static const char *const table_names[TABLE_COUNT] = {"meta",      "log",   "sealed",
                                                     "snapshots", "index", "agenda"};

const char *rl_table_name(enum table_id table)
{
    return table_names[table];
}

void rl_database_explain(int code, const char *doing, relive_error *error)
{
    if (code > 0)
        rl_error_set_errno(error, code, "cannot %s " DATA_FILE, doing);
    else if (rl_database_status(code) == RELIVE_DAMAGED)
        rl_error_set(error, RELIVE_DAMAGED,
                     "cannot %s " DATA_FILE ", which is damaged (%s); restore it from a backup",
                     doing, mdb_strerror(code));
    else
        rl_error_set(error, RELIVE_IO, "cannot %s " DATA_FILE ": %s", doing, mdb_strerror(code));
}

/* LMDB would take a missing or empty file for a new one. */
static relive_status check_file(const char *folder, relive_error *error)
{
    struct path path;
    struct stat file;
    snprintf(path.text, sizeof path.text, "%s" DATA_FILE, folder);
    if (stat(path.text, &file) != 0) {
        if (errno != ENOENT && errno != ENOTDIR)
            return rl_fail_errno(error, errno, "cannot open %s", path.text);
        return rl_fail(error, RELIVE_DAMAGED, "%s is missing; restore it from a backup", path.text);
    }
    if (!S_ISREG(file.st_mode) || file.st_size < 2 * (off_t)PAGE_BYTES)
        return rl_fail(error, RELIVE_DAMAGED, "%s is %s; restore it from a backup", path.text,
                       file.st_size ? "truncated" : "empty");
    return RELIVE_OK;
}

/* LMDB maps as much as a meta page asks for, so damage there looks like a lack of memory. */
static bool has_absurd_size(const char *folder)
{
    struct path path;
    struct stat file;
    snprintf(path.text, sizeof path.text, "%s" DATA_FILE, folder);
    int descriptor = open(path.text, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    bool is_absurd = false;
    for (off_t page = 0; page < META_PAGES && !is_absurd; page++) {
        struct meta_page meta;
        is_absurd = pread(descriptor, &meta, sizeof meta, page * PAGE_BYTES) == sizeof meta &&
                    fstat(descriptor, &file) == 0 &&
                    (meta.free.page_bytes != PAGE_BYTES ||
                     meta.last_page > (2 * (size_t)file.st_size + MAX_STEP_BYTES) / PAGE_BYTES);
    }
    close(descriptor);
    return is_absurd;
}

/* An owner can die between making a transaction durable and naming it in the lock file. If a reader
 * keeps that file in use, reads go on seeing the transaction before, until the next write finds the
 * dead owner's lock. A new owner must not read one state and then write on top of another. */
static int recover_write_lock(MDB_env *environment)
{
    MDB_txn *transaction;
    int code = mdb_txn_begin(environment, NULL, 0, &transaction);
    if (code == 0)
        mdb_txn_abort(transaction);
    return code;
}

/* LMDB makes its table of readers a sparse file and maps it, so on a full disk the first touch of a
 * page would raise SIGBUS. One that is in use is not opened, since closing it would drop its locks.
 * Failures but for a lack of room are left for LMDB to meet. */
static int reserve_readers_file(const char *folder)
{
    struct path path;
    struct stat file;
    snprintf(path.text, sizeof path.text, "%s" READERS_FILE, folder);
    if (stat(path.text, &file) == 0 && file.st_size > 0)
        return 0;
    int descriptor = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (descriptor < 0)
        return 0;
    int code = posix_fallocate(descriptor, 0, LOCK_FILE_BYTES);
    close(descriptor);
    return code == ENOSPC || code == EDQUOT || code == EFBIG ? code : 0;
}

/* LMDB sets the table up only if it gets the file's exclusive lock. Else it calls it invalid, as it
 * does a damaged data file. */
static bool is_readers_file_blank(const char *folder)
{
    struct path path;
    snprintf(path.text, sizeof path.text, "%s" READERS_FILE, folder);
    int descriptor = open(path.text, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    uint32_t magic;
    bool is_blank = pread(descriptor, &magic, sizeof magic, 0) == sizeof magic && magic == 0;
    close(descriptor);
    return is_blank;
}

static int open_files(MDB_env *environment, const char *folder, unsigned flags)
{
    bool is_held = rl_size_signal_hold();
    int code = flags & MDB_NOLOCK ? 0 : reserve_readers_file(folder);
    if (code == 0)
        code = mdb_env_open(environment, folder, flags, 0600);
    rl_size_signal_drop(is_held);
    if (code == MDB_INVALID && !(flags & MDB_NOLOCK) && is_readers_file_blank(folder))
        return ENOLCK;
    return code;
}

static bool has_address_space(size_t bytes)
{
    void *trial = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (trial == MAP_FAILED)
        return false;
    munmap(trial, bytes);
    return true;
}

static size_t map_bytes_of(const struct database *database)
{
    MDB_envinfo info;
    mdb_env_info(database->environment, &info);
    return info.me_mapsize;
}

/* To map again holds all readers up, the longer the more pages they have read, and then they fault
 * each one in again. So a map that is no longer small grows for good, if address space is plenty.
 * There is no smaller leap for less room: many stores would then use all of it up between them, and
 * under a limit the trial itself could starve another thread. This gives by how much, or 0. */
static size_t find_leap(size_t map_bytes)
{
    bool leaps = map_bytes >= LEAP_FROM_BYTES && has_address_space(LEAP_BYTES * FREE_LEAPS);
    return leaps ? LEAP_BYTES : 0;
}

/* LMDB maps just what the file holds, so the first new page would undo what replay has mapped. */
static int leap_at_once(struct database *database)
{
    size_t map_bytes = map_bytes_of(database), leap = find_leap(map_bytes);
    return leap ? mdb_env_set_mapsize(database->environment, map_bytes + leap) : 0;
}

relive_status rl_database_open(struct database *database, const char *path, enum database_mode mode,
                               size_t map_bytes, relive_error *error)
{
    *database = (struct database){0};
    relive_status status = mode == DATABASE_CREATE ? RELIVE_OK : check_file(path, error);
    if (status != RELIVE_OK)
        return status;
    unsigned flags = MDB_NOTLS | (mode == DATABASE_READ ? MDB_RDONLY : 0) |
                     (mode == DATABASE_READ_UNLISTED ? MDB_RDONLY | MDB_NOLOCK : 0);
    int descriptor = -1;
    int code = mdb_env_create(&database->environment);
    MDB_env *environment = database->environment;
    if (code == 0)
        code = mdb_env_set_maxdbs(environment, TABLE_COUNT);
    if (code == 0)
        code = mdb_env_set_maxreaders(environment, MAX_READERS);
    if (code == 0)
        code = mdb_env_set_mapsize(environment, rl_whole_pages(map_bytes));
    if (code == 0)
        code = open_files(environment, path, flags);
    if (code == ENOMEM && has_absurd_size(path))
        code = MDB_CORRUPTED;
    if (code == 0)
        code = mdb_env_get_fd(environment, &descriptor);
    if (code == 0 && fcntl(descriptor, F_SETFD, FD_CLOEXEC) != 0)
        code = errno;
    if (code == 0 && mode == DATABASE_WRITE)
        code = recover_write_lock(environment);
    if (code == 0 && mode == DATABASE_WRITE)
        code = leap_at_once(database);
    return code == 0 ? RELIVE_OK : rl_database_fail(code, "open", error);
}

void rl_database_close(struct database *database)
{
    if (database->environment)
        mdb_env_close(database->environment);
    database->environment = NULL;
}

static int create_tables(void *context, MDB_txn *transaction)
{
    struct database *database = context;
    int code = 0;
    for (size_t i = 0; i < TABLE_COUNT && code == 0; i++)
        code = mdb_dbi_open(transaction, table_names[i], MDB_CREATE, &database->tables[i]);
    database->has_index = database->has_agenda = code == 0;
    return code;
}

relive_status rl_database_open_tables(struct database *database, bool create, relive_error *error)
{
    if (create)
        return rl_database_write(database, create_tables, database, error);
    MDB_txn *transaction;
    relive_status status = rl_database_begin_read(database, true, &transaction, error);
    if (status != RELIVE_OK)
        return status;
    int code = 0;
    for (size_t i = 0; i < TABLE_INDEX && code == 0; i++)
        code = mdb_dbi_open(transaction, table_names[i], 0, &database->tables[i]);
    if (code != 0) {
        mdb_txn_abort(transaction);
        return rl_database_fail(code, "find the tables of", error);
    }
    int index =
        mdb_dbi_open(transaction, table_names[TABLE_INDEX], 0, &database->tables[TABLE_INDEX]);
    int agenda =
        mdb_dbi_open(transaction, table_names[TABLE_AGENDA], 0, &database->tables[TABLE_AGENDA]);
    /* A table that there was no memory to open is not a lost one. */
    if (index == ENOMEM || agenda == ENOMEM) {
        mdb_txn_abort(transaction);
        return rl_no_memory(error);
    }
    database->has_index = index == 0;
    database->has_agenda = agenda == 0;
    /* Only a commit keeps the handles. */
    code = mdb_txn_commit(transaction);
    return code == 0 ? RELIVE_OK : rl_database_fail(code, "find the tables of", error);
}

void rl_database_close_gate(const struct database *database)
{
    if (database->gate)
        pthread_rwlock_wrlock(database->gate);
}

void rl_database_open_gate(const struct database *database)
{
    if (database->gate)
        pthread_rwlock_unlock(database->gate);
}

/* No transaction may be open. LMDB unmaps before it maps again, so the room is tried out first. */
static relive_status grow_map(struct database *database, relive_error *error)
{
    MDB_envinfo info;
    mdb_env_info(database->environment, &info);
    size_t growth = find_leap(info.me_mapsize);
    if (!growth)
        growth = info.me_mapsize < MAX_STEP_BYTES ? info.me_mapsize : MAX_STEP_BYTES;
    if (database->max_map_bytes && growth > database->max_map_bytes - info.me_mapsize)
        growth = database->max_map_bytes - info.me_mapsize;
    while (!has_address_space(growth)) {
        growth = rl_whole_pages(growth / 2);
        if (growth <= info.me_mapsize / 64 + PAGE_BYTES)
            return rl_fail(error, RELIVE_NO_MEMORY,
                           "there is no address space to map more than %zu bytes of " DATA_FILE
                           "; raise the limit (ulimit -v)",
                           info.me_mapsize);
    }
    int code = mdb_env_set_mapsize(database->environment, info.me_mapsize + growth);
    database->remaps++;
    database->unmapped = code != 0;
    return code == 0 ? RELIVE_OK : rl_database_fail(code, "grow the map of", error);
}

relive_status rl_database_limit(struct database *database, size_t max_bytes, relive_error *error)
{
    database->max_map_bytes = max_bytes;
    if (map_bytes_of(database) <= max_bytes)
        return RELIVE_OK;
    int code = mdb_env_set_mapsize(database->environment, max_bytes);
    database->remaps++;
    database->unmapped = code != 0;
    return code == 0 ? RELIVE_OK : rl_database_fail(code, "shrink the map of", error);
}

relive_status rl_database_begin_read(struct database *database, bool may_remap,
                                     MDB_txn **transaction, relive_error *error)
{
    for (;;) {
        if (database->unmapped)
            return rl_database_fail(ENOMEM, "map", error);
        int freed = 0;
        int code = mdb_txn_begin(database->environment, NULL, MDB_RDONLY, transaction);
        if (code == 0)
            return RELIVE_OK;
        *transaction = NULL;
        if (code == MDB_MAP_RESIZED && may_remap) {
            relive_status status = grow_map(database, error);
            if (status != RELIVE_OK)
                return status;
        } else if (code != MDB_READERS_FULL ||
                   mdb_reader_check(database->environment, &freed) != 0 || freed == 0) {
            return rl_database_fail(code, "read", error);
        }
    }
}

uint64_t rl_database_last_transaction(const struct database *database)
{
    MDB_envinfo info;
    mdb_env_info(database->environment, &info);
    return info.me_last_txnid;
}

static int try_write(const struct database *database, write_fn *fill, void *context)
{
    MDB_txn *transaction;
    int code = mdb_txn_begin(database->environment, NULL, 0, &transaction);
    if (code != 0)
        return code;
    bool is_held = rl_size_signal_hold();
    code = fill(context, transaction);
    if (code == 0)
        code = mdb_txn_commit(transaction);
    else
        mdb_txn_abort(transaction);
    rl_size_signal_drop(is_held);
    return code;
}

/* LMDB reports a short write as EIO, like a failure of the device. */
static int cause_of_failed_write(const struct database *database)
{
    int descriptor = -1;
    struct statvfs disk;
    struct rlimit limit;
    struct stat file;
    mdb_env_get_fd(database->environment, &descriptor);
    if (fstatvfs(descriptor, &disk) == 0 && disk.f_blocks &&
        disk.f_bavail * disk.f_frsize < FULL_DISK_BYTES)
        return ENOSPC;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && fstat(descriptor, &file) == 0 &&
        (rlim_t)file.st_size >= limit.rlim_cur)
        return EFBIG;
    return EIO;
}

/* Pages are used again only by the second transaction after the one that freed them. This one
 * changes nothing, and is there to be the first. */
static int pass_time(void *context, MDB_txn *transaction)
{
    const struct database *database = context;
    struct slice key = rl_slice_of("spacer");
    MDB_val removed = rl_value_of(key);
    int code = rl_database_put(database, transaction, TABLE_META, key, key, 0);
    return code == 0 ? mdb_del(transaction, database->tables[TABLE_META], &removed, NULL) : code;
}

relive_status rl_database_write(struct database *database, write_fn *fill, void *context,
                                relive_error *error)
{
    if (database->unmapped)
        return rl_database_fail(ENOMEM, "map", error);
    /* A reader that died in a transaction would keep every freed page from being used again. */
    mdb_reader_check(database->environment, NULL);
    for (unsigned tries_at_limit = 0;;) {
        int code = try_write(database, fill, context);
        if (code == 0)
            return RELIVE_OK;
        if (code == EIO)
            code = cause_of_failed_write(database);
        if (code != MDB_MAP_FULL && code != MDB_MAP_RESIZED)
            return rl_database_fail(code, "write to", error);
        if (database->max_map_bytes && map_bytes_of(database) >= database->max_map_bytes) {
            if (++tries_at_limit == TRIES_AT_LIMIT || try_write(database, pass_time, database) != 0)
                return rl_fail(error, RELIVE_IO,
                               "cannot write to " DATA_FILE ", which has used up its %zu bytes of "
                               "the budget, reserve and all; end any program that has long been "
                               "reading it, or raise max_bytes",
                               database->max_map_bytes);
            continue;
        }
        rl_database_close_gate(database);
        relive_status status = grow_map(database, error);
        rl_database_open_gate(database);
        if (status != RELIVE_OK)
            return status;
    }
}

int rl_database_put(const struct database *database, MDB_txn *transaction, enum table_id table,
                    struct slice key, struct slice value, unsigned flags)
{
    MDB_val key_value = rl_value_of(key);
    MDB_val data = rl_value_of(value);
    return mdb_put(transaction, database->tables[table], &key_value, &data, flags);
}

static uint64_t checksum_of(struct slice key, const uint8_t *value, size_t size)
{
    return rl_hash(rl_slice(value + CHECKSUM_BYTES, size - CHECKSUM_BYTES), rl_hash(key, 0));
}

void rl_item_seal(struct slice key, uint8_t *value, size_t size)
{
    rl_put_u64(value, checksum_of(key, value, size));
}

struct reader rl_item_open(const struct item *item, size_t max_bytes)
{
    struct slice value = item->value;
    if (value.size < CHECKSUM_BYTES || value.size > max_bytes ||
        rl_get_u64(value.data) != checksum_of(item->key, value.data, value.size))
        return (struct reader){.failed = true};
    return rl_reader(rl_slice(value.data + CHECKSUM_BYTES, value.size - CHECKSUM_BYTES));
}

void rl_puts_add(struct buffer *puts, enum table_id table, struct slice key, struct slice value)
{
    rl_buffer_append_u8(puts, (uint8_t)table);
    rl_buffer_append_sized(puts, key);
    rl_buffer_append_sized(puts, value);
}

int rl_puts_apply(const struct buffer *puts, const struct database *database, MDB_txn *transaction)
{
    int code = puts->failed ? ENOMEM : 0;
    for (struct reader reader = rl_reader(rl_buffer_slice(puts)); reader.left && code == 0;) {
        enum table_id table = (enum table_id)rl_read_u8(&reader);
        struct slice key = rl_read_sized(&reader);
        struct slice value = rl_read_sized(&reader);
        /* Appending fills pages, where a plain put would leave each half empty. */
        code = rl_database_put(database, transaction, table, key, value, MDB_APPEND);
        if (code == MDB_KEYEXIST)
            code = rl_database_put(database, transaction, table, key, value, 0);
    }
    return code;
}
