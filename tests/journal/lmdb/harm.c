/* The rig: looking at a store's files, and harming them. */
#include "tests/journal/lmdb/rig.h"

#include "base/hash.h"

#include <dirent.h>
#include <fcntl.h>
#include <fts.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

const char *file_path(struct rig *rig, const char *name)
{
    snprintf(rig->path, sizeof rig->path, "%s/%s", rig->scratch.store, name);
    return rig->path;
}

void write_file(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
}

void flip_byte(const char *path, size_t offset)
{
    int descriptor = open(path, O_RDWR);
    uint8_t byte = 0;
    assert_int_equal(pread(descriptor, &byte, 1, (off_t)offset), 1);
    byte ^= 0x10;
    assert_int_equal(pwrite(descriptor, &byte, 1, (off_t)offset), 1);
    close(descriptor);
}

size_t file_bytes(const char *path)
{
    struct stat file;
    assert_int_equal(stat(path, &file), 0);
    return (size_t)file.st_size;
}

size_t count_entries(const char *folder)
{
    DIR *listing = opendir(folder);
    assert_non_null(listing);
    size_t count = 0;
    for (const struct dirent *entry; (entry = readdir(listing));)
        count += strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
    closedir(listing);
    return count;
}

uint64_t fingerprint(struct rig *rig)
{
    char *roots[] = {rig->scratch.folder, NULL};
    FTS *walk = fts_open(roots, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    assert_non_null(walk);
    uint64_t sum = 0;
    for (const FTSENT *entry; (entry = fts_read(walk));) {
        uint64_t hash = rl_hash(rl_slice_of(entry->fts_path), 0);
        if (entry->fts_info == FTS_F && strcmp(entry->fts_name, "lock.mdb") != 0) {
            uint8_t bytes[4096];
            int descriptor = open(entry->fts_path, O_RDONLY);
            for (ssize_t size; (size = read(descriptor, bytes, sizeof bytes)) > 0;)
                hash = rl_hash(rl_slice(bytes, (size_t)size), hash);
            close(descriptor);
        }
        sum += hash;
    }
    fts_close(walk);
    return sum;
}

struct raw_table raw_open(struct rig *rig, const char *generation, const char *table)
{
    struct raw_table raw;
    MDB_stat tree;
    close_store(rig);
    assert_int_equal(mdb_env_create(&raw.environment), 0);
    assert_int_equal(mdb_env_set_maxdbs(raw.environment, 8), 0);
    assert_int_equal(mdb_env_set_mapsize(raw.environment, (size_t)64 << 20), 0);
    assert_int_equal(mdb_env_open(raw.environment, file_path(rig, generation), MDB_NOSYNC, 0600),
                     0);
    assert_int_equal(mdb_txn_begin(raw.environment, NULL, 0, &raw.transaction), 0);
    assert_int_equal(mdb_dbi_open(raw.transaction, table, 0, &raw.table), 0);
    assert_int_equal(mdb_stat(raw.transaction, raw.table, &tree), 0);
    raw.items = tree.ms_entries;
    return raw;
}

MDB_cursor *raw_item(struct raw_table *raw, size_t index, MDB_val *key, MDB_val *value)
{
    MDB_cursor *cursor;
    assert_int_equal(mdb_cursor_open(raw->transaction, raw->table, &cursor), 0);
    for (size_t i = 0; i <= index; i++)
        assert_int_equal(mdb_cursor_get(cursor, key, value, MDB_NEXT), 0);
    return cursor;
}

void raw_commit(struct raw_table *raw)
{
    assert_int_equal(mdb_txn_commit(raw->transaction), 0);
    mdb_env_close(raw->environment);
}

void flip_in_item(struct rig *rig, const char *generation, const char *table, size_t index,
                  size_t offset)
{
    struct raw_table raw = raw_open(rig, generation, table);
    MDB_val key, value;
    raw_item(&raw, index % raw.items, &key, &value);
    uint8_t *copy = malloc(key.mv_size + value.mv_size);
    assert_non_null(copy);
    key.mv_data = memcpy(copy, key.mv_data, key.mv_size);
    value.mv_data = memcpy(copy + key.mv_size, value.mv_data, value.mv_size);
    copy[key.mv_size + offset % value.mv_size] ^= 0x10;
    assert_int_equal(mdb_put(raw.transaction, raw.table, &key, &value, 0), 0);
    free(copy);
    raw_commit(&raw);
}

void remove_item(struct rig *rig, const char *generation, const char *table, size_t index)
{
    struct raw_table raw = raw_open(rig, generation, table);
    MDB_val key, value;
    assert_int_equal(mdb_cursor_del(raw_item(&raw, index, &key, &value), 0), 0);
    raw_commit(&raw);
}

size_t count_items(struct rig *rig, const char *generation, const char *table)
{
    struct raw_table raw = raw_open(rig, generation, table);
    raw_commit(&raw);
    return raw.items;
}
