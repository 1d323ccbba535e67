/* What the LMDB back end's tests share: a store driven through its table, events that can be told
 * from their actor and number alone, child processes, and ways to harm the files. */
#ifndef RELIVE_TESTS_JOURNAL_LMDB_RIG_H
#define RELIVE_TESTS_JOURNAL_LMDB_RIG_H

#include "base/manual_host.h"
#include "journal/lmdb/open.h"
#include "tests/support/support.h"

#include <lmdb.h>
#include <sys/types.h>

#define MOVER "relive-mover"
#define REFUSED UINT64_MAX

enum {
    MAX_ACTORS = 4096,
    SMALL_RING_BYTES = 64 << 10,
};

/* Shared with child processes. */
struct acknowledged {
    _Atomic uint64_t heads[MAX_ACTORS];
    atomic_bool finished;
    atomic_uint rounds;
};

struct rig {
    struct scratch scratch;
    struct manual_host manual;
    struct faulty_allocator faulty;
    struct host host; /* the manual one, with the faulty allocator and a log that counts */
    struct lmdb_settings settings;
    struct backend *backend;
    struct acknowledged *acknowledged;
    size_t event_bytes;
    atomic_uint logged;
    char path[700]; /* what file_path last said */
};

int set_up(void **state);
/* Closes the store, and checks that nothing has leaked. */
int tear_down(void **state);
#define rig_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

void use_real_threads(struct rig *rig);
relive_status try_open(struct rig *rig, relive_access access, relive_error *error);
/* Closes it first if it is open. */
void open_store(struct rig *rig, relive_access access);
void close_store(struct rig *rig);
/* Removes the store and forgets what was acknowledged. */
void start_over(struct rig *rig);

/* One commit of `turns` turns of one event each, for the actors from `first` on in rotation. */
relive_status try_commit(struct rig *rig, size_t first, size_t actors, size_t turns,
                         relive_error *error);
void commit_turns(struct rig *rig, size_t first, size_t actors, size_t turns);
/* Lets the mover empty the ring and finish its merges. */
void let_move(struct rig *rig);
relive_status try_compact(struct rig *rig, uint64_t range_events, relive_error *error);
void compact_store(struct rig *rig, uint64_t range_events);

struct name {
    char text[32];
};

struct name name_of(size_t actor);
/* A snapshot whose content follows from its actor, number and size. */
relive_status try_snapshot(struct rig *rig, size_t actor, uint64_t seq, size_t bytes,
                           relive_error *error);
/* Reads it, and checks the content if it could. */
relive_status check_snapshot(struct rig *rig, size_t actor, uint64_t seq, size_t bytes);

/* These give REFUSED for RELIVE_DAMAGED, and fail the test on any wrong or missing byte. */
uint64_t head_of(struct rig *rig, size_t actor, relive_error *error);
/* The last number read, having read every one from `from_seq` on. */
uint64_t read_history(struct rig *rig, size_t actor, uint64_t from_seq, relive_error *error);
/* The count of events that it could read. `damage` gets the scan as it was at the last damage. */
uint64_t read_whole_log(struct rig *rig, struct scan *damage);

struct findings {
    size_t problems;
    size_t derived;
    size_t spare;
    char text[RELIVE_ERROR_BYTES]; /* of the last */
};

struct findings verify_store(struct rig *rig);
relive_journal_info describe_store(struct rig *rig);
/* The store has exactly what was acknowledged, by every way of reading it, and verifies. */
void assert_whole(struct rig *rig);
/* How many of the first `actors` refuse. The others must be exactly right. */
size_t count_refusing(struct rig *rig, size_t actors);

/* The child is killed with SIGKILL when `work` returns, whatever it has open. */
pid_t start_child(struct rig *rig, void (*work)(struct rig *rig));
/* Fails the test unless SIGKILL ended it. */
void await_child(pid_t child);
void run_and_kill(struct rig *rig, void (*work)(struct rig *rig));

/* A file's path in the store, such as "gen-000001/ring". */
const char *file_path(struct rig *rig, const char *name);
void write_file(const char *path, const char *text);
void flip_byte(const char *path, size_t offset);
size_t file_bytes(const char *path);
size_t count_entries(const char *folder);
/* Of the names and contents of all files in the scratch folder, but for LMDB's table of readers. */
uint64_t fingerprint(struct rig *rig);

/* One of LMDB's tables, opened for writing behind the closed store's back. */
struct raw_table {
    MDB_env *environment;
    MDB_txn *transaction;
    MDB_dbi table;
    size_t items;
};

struct raw_table raw_open(struct rig *rig, const char *generation, const char *table);
/* Leaves a cursor at the item with this index. */
MDB_cursor *raw_item(struct raw_table *raw, size_t index, MDB_val *key, MDB_val *value);
void raw_commit(struct raw_table *raw);
/* Flips a byte of an item's value; both numbers wrap around. A second flip undoes it. */
void flip_in_item(struct rig *rig, const char *generation, const char *table, size_t index,
                  size_t offset);
void remove_item(struct rig *rig, const char *generation, const char *table, size_t index);
size_t count_items(struct rig *rig, const char *generation, const char *table);

#define FIRST "gen-000001"
#define SECOND "gen-000002"

#endif
