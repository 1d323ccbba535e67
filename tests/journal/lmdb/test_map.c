/* How far LMDB's map grows. Each growth holds readers up, so a large store must need no more. */
#include "journal/lmdb/database.h"
#include "tests/journal/lmdb/rig.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define SMALL_BYTES ((size_t)32 << 20)
#define LARGE_BYTES ((size_t)256 << 20)
#define AMPLE_BYTES (UINT64_C(1) << 40)

static size_t map_bytes_of(const struct database *database)
{
    MDB_envinfo info;
    mdb_env_info(database->environment, &info);
    return info.me_mapsize;
}

static void open_with_map(struct rig *rig, struct database *database, enum database_mode mode,
                          size_t map_bytes)
{
    relive_error error;
    assert_ok(rl_database_open(database, file_path(rig, ""), mode, map_bytes, &error));
    assert_ok(rl_database_open_tables(database, mode != DATABASE_READ, &error));
}

static void create_with_map(struct rig *rig, struct database *database, size_t map_bytes)
{
    open_store(rig, RELIVE_CREATE); /* for its folder */
    close_store(rig);
    open_with_map(rig, database, DATABASE_CREATE, map_bytes);
}

struct filling {
    const struct database *database;
    size_t full_at;
};

static int put_once_grown(void *context, MDB_txn *transaction)
{
    const struct filling *filling = context;
    if (map_bytes_of(filling->database) == filling->full_at)
        return MDB_MAP_FULL;
    struct slice key = rl_slice_of("key");
    return rl_database_put(filling->database, transaction, TABLE_META, key, key, 0);
}

static size_t grow_once(struct database *database)
{
    relive_error error;
    struct filling filling = {database, map_bytes_of(database)};
    assert_ok(rl_database_write(database, put_once_grown, &filling, &error));
    return map_bytes_of(database);
}

static void *reserve(uint64_t bytes)
{
    return bytes > SIZE_MAX ? MAP_FAILED
                            : mmap(NULL, (size_t)bytes, PROT_NONE,
                                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

/* Valgrind and ThreadSanitizer have little, and so has a process under a limit. */
static void need_address_space(void)
{
    void *trial = reserve(17 * AMPLE_BYTES);
    if (trial == MAP_FAILED)
        skip();
    munmap(trial, (size_t)(17 * AMPLE_BYTES));
}

static void a_small_map_doubles(void **state)
{
    struct database database;
    create_with_map(*state, &database, SMALL_BYTES);
    assert_int_equal(grow_once(&database), 2 * SMALL_BYTES);
    rl_database_close(&database);
}

static void a_large_map_leaps_and_asks_nothing_of_readers(void **state)
{
    need_address_space();
    struct database database;
    create_with_map(*state, &database, LARGE_BYTES);
    assert_true(grow_once(&database) > AMPLE_BYTES);
    rl_database_close(&database);
    open_with_map(*state, &database, DATABASE_READ, SMALL_BYTES);
    assert_int_equal(map_bytes_of(&database), SMALL_BYTES);
    rl_database_close(&database);
}

static void an_owner_leaps_before_it_reads(void **state)
{
    need_address_space();
    struct database database;
    create_with_map(*state, &database, SMALL_BYTES);
    rl_database_close(&database);
    open_with_map(*state, &database, DATABASE_WRITE, LARGE_BYTES);
    assert_true(map_bytes_of(&database) > AMPLE_BYTES);
    rl_database_close(&database);
}

static void a_leap_ends_at_the_budget(void **state)
{
    relive_error error;
    struct database database;
    create_with_map(*state, &database, LARGE_BYTES);
    assert_ok(rl_database_limit(&database, LARGE_BYTES + SMALL_BYTES, &error));
    assert_int_equal(grow_once(&database), LARGE_BYTES + SMALL_BYTES);
    rl_database_close(&database);
}

static void a_budget_takes_back_the_leap_of_an_opening(void **state)
{
    need_address_space();
    relive_error error;
    struct database database;
    create_with_map(*state, &database, SMALL_BYTES);
    rl_database_close(&database);
    open_with_map(*state, &database, DATABASE_WRITE, LARGE_BYTES);
    assert_ok(rl_database_limit(&database, 2 * LARGE_BYTES, &error));
    struct filling filling = {&database, 2 * LARGE_BYTES};
    assert_int_equal(rl_database_write(&database, put_once_grown, &filling, &error), RELIVE_IO);
    assert_int_equal(map_bytes_of(&database), 2 * LARGE_BYTES);
    rl_database_close(&database);
}

static size_t address_space_in_use(void)
{
    char text[64];
    FILE *file = fopen("/proc/self/statm", "re");
    assert_non_null(file);
    assert_non_null(fgets(text, sizeof text, file));
    fclose(file);
    return strtoull(text, NULL, 10) * (size_t)sysconf(_SC_PAGESIZE);
}

/* Else each of many stores would take its share of the rest, until next to nothing was left. */
static void the_last_terabytes_are_left_to_the_program(void **state)
{
    struct database database;
    create_with_map(*state, &database, LARGE_BYTES);
    struct rlimit before;
    assert_int_equal(getrlimit(RLIMIT_AS, &before), 0);
    struct rlimit limit = {address_space_in_use() + 15 * AMPLE_BYTES, before.rlim_max};
    if (limit.rlim_cur < before.rlim_cur)
        assert_int_equal(setrlimit(RLIMIT_AS, &limit), 0);
    size_t grown = grow_once(&database);
    assert_int_equal(setrlimit(RLIMIT_AS, &before), 0);
    assert_in_range(grown, LARGE_BYTES + 1, 2 * LARGE_BYTES);
    rl_database_close(&database);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(a_small_map_doubles),
        rig_test(a_large_map_leaps_and_asks_nothing_of_readers),
        rig_test(an_owner_leaps_before_it_reads),
        rig_test(a_leap_ends_at_the_budget),
        rig_test(a_budget_takes_back_the_leap_of_an_opening),
        rig_test(the_last_terabytes_are_left_to_the_program),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
