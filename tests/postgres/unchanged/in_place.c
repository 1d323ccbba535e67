/* Puts PostgreSQL in the place of the stores that other folders' tests ask for.
 *
 * Their own object files are linked again with this one, and `--wrap` sends their calls here: a
 * scratch store's path becomes a URL, and a store in memory becomes a schema with the same faults
 * to order. The arguments name the cases to run, or after `--but` those to leave out. */
#include "journal/memory.h"
#include "journal/postgres/open.h"
#include "tests/support/postgres.h"

#include "base/error.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

/* The linker dictates these names. */
#define REAL(name) __real_##name
#define WRAP(name) __wrap_##name
#define WRAPPED(name) __typeof__(name) REAL(name), WRAP(name)

int main(int count, char **words);
WRAPPED(main);
WRAPPED(_cmocka_run_group_tests);
WRAPPED(scratch_create);
WRAPPED(rl_memory_store_create);
WRAPPED(rl_memory_store_free);
WRAPPED(rl_memory_open);
WRAPPED(rl_memory_store_fail_commit);
WRAPPED(rl_memory_store_crash);
WRAPPED(rl_memory_store_damage_snapshot);
WRAPPED(rl_memory_store_damage_record);
WRAPPED(rl_memory_store_commits);

/* ---- Stores ---- */

struct memory_store {
    struct test_database database;
    const struct host *host;
    uint64_t damaged_position;

    /* Guarded by `lock`. */
    struct memory_store *next;
    struct backend *owner;
    bool has_fault, has_crashed;
    enum commit_fault fault;
    unsigned failed_reopens;
    uint64_t commits;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct memory_store *stores;
static const struct backend_table *real_table;
static struct backend_table faulty_table;

void WRAP(scratch_create)(struct scratch *scratch)
{
    struct test_database database;
    REAL(scratch_create)(scratch);
    test_database_create(&database, TEST_LONG_LEASE_MS);
    snprintf(scratch->store, sizeof scratch->store, "%s", database.url);
}

struct memory_store *WRAP(rl_memory_store_create)(const struct host *host)
{
    struct memory_store *store = calloc(1, sizeof *store);
    assert_non_null(store);
    test_database_create(&store->database, TEST_LONG_LEASE_MS);
    store->host = host;
    pthread_mutex_lock(&lock);
    store->next = stores;
    stores = store;
    pthread_mutex_unlock(&lock);
    return store;
}

void WRAP(rl_memory_store_free)(struct memory_store *store)
{
    pthread_mutex_lock(&lock);
    struct memory_store **link = &stores;
    while (*link && *link != store)
        link = &(*link)->next;
    if (*link)
        *link = (*link)->next;
    pthread_mutex_unlock(&lock);
    free(store);
}

/* Returns with the lock held. */
static struct memory_store *lock_store_of(const struct backend *owner)
{
    pthread_mutex_lock(&lock);
    struct memory_store *store = stores;
    while (store->owner != owner)
        store = store->next;
    return store;
}

static relive_status commit_turns(struct backend *backend, struct commit *commit,
                                  relive_error *error)
{
    struct memory_store *store = lock_store_of(backend);
    bool fails = store->has_fault || store->has_crashed;
    enum commit_fault fault = store->has_crashed ? COMMIT_REFUSED : store->fault;
    store->has_fault = false;
    pthread_mutex_unlock(&lock);

    relive_status status = RELIVE_OK;
    if (!fails || fault == COMMIT_UNKNOWN_KEPT)
        status = real_table->commit(backend, commit, error);
    if (status != RELIVE_OK)
        return status;
    if (fails)
        return rl_fail(error, fault == COMMIT_REFUSED ? RELIVE_NOT_STORED : RELIVE_UNKNOWN,
                       "the store in memory was told to fail");
    lock_store_of(backend)->commits++;
    pthread_mutex_unlock(&lock);
    return RELIVE_OK;
}

static relive_status reopen(struct backend *backend, relive_error *error)
{
    struct memory_store *store = lock_store_of(backend);
    bool fails = store->failed_reopens && !store->has_fault;
    store->failed_reopens -= fails;
    fails |= store->has_crashed;
    pthread_mutex_unlock(&lock);
    return fails ? rl_fail(error, RELIVE_IO, "the store in memory was told not to reopen")
                 : real_table->reopen(backend, error);
}

static relive_status close_owner(struct backend *backend, relive_error *error)
{
    struct memory_store *store = lock_store_of(backend);
    bool has_crashed = store->has_crashed;
    store->has_crashed = false;
    store->owner = NULL;
    pthread_mutex_unlock(&lock);
    relive_status status = real_table->close(backend, error);
    if (has_crashed)
        test_database_sql(
            &store->database,
            "SELECT FROM shards ORDER BY shard FOR UPDATE; UPDATE shards SET is_unclean = true");
    return status;
}

relive_status WRAP(rl_memory_open)(struct memory_store *store, relive_access access,
                                   struct backend **backend, relive_error *error)
{
    const struct pg_settings sole_owner = {.sole_reason = "it stands in for a store in memory"};
    relive_status status = rl_pg_open(store->host, store->database.url,
                                      access == RELIVE_READ ? RELIVE_READ : RELIVE_CREATE,
                                      &sole_owner, backend, error);
    if (status != RELIVE_OK || access == RELIVE_READ)
        return status;
    pthread_mutex_lock(&lock);
    if (!real_table) {
        real_table = (*backend)->table;
        faulty_table = *real_table;
        faulty_table.commit = commit_turns;
        faulty_table.reopen = reopen;
        faulty_table.close = close_owner;
    }
    (*backend)->table = &faulty_table;
    store->owner = *backend;
    pthread_mutex_unlock(&lock);
    return RELIVE_OK;
}

void WRAP(rl_memory_store_fail_commit)(struct memory_store *store, enum commit_fault fault,
                                       unsigned failed_reopens)
{
    pthread_mutex_lock(&lock);
    store->has_fault = true;
    store->fault = fault;
    store->failed_reopens = failed_reopens;
    pthread_mutex_unlock(&lock);
}

void WRAP(rl_memory_store_crash)(struct memory_store *store)
{
    pthread_mutex_lock(&lock);
    store->has_crashed = true;
    pthread_mutex_unlock(&lock);
}

uint64_t WRAP(rl_memory_store_commits)(struct memory_store *store)
{
    pthread_mutex_lock(&lock);
    uint64_t commits = store->commits;
    pthread_mutex_unlock(&lock);
    return commits;
}

bool WRAP(rl_memory_store_damage_snapshot)(struct memory_store *store, const char *actor,
                                           uint64_t seq)
{
    return test_database_sql(&store->database,
                             "UPDATE snapshots SET content = set_byte(content, 0, "
                             "get_byte(content, 0) # 1) WHERE actor = '%s' AND seq = %" PRIu64
                             " RETURNING 1",
                             actor, seq);
}

static void flip_bit_in_record(const struct memory_store *store, uint64_t position)
{
    if (position)
        test_database_sql(&store->database,
                          "UPDATE records SET record = set_byte(record, length(record) - 1, "
                          "get_byte(record, length(record) - 1) # 1) WHERE position = "
                          "(SELECT min(position) FROM records WHERE position >= %" PRIu64 ")",
                          position);
}

void WRAP(rl_memory_store_damage_record)(struct memory_store *store, uint64_t position)
{
    flip_bit_in_record(store, store->damaged_position);
    flip_bit_in_record(store, position);
    store->damaged_position = position;
}

/* ---- Cases ---- */

enum {
    MAX_CASES = 256
};

static struct {
    char **named;
    int named_count;
    bool leaves_named_out;
    bool was_met[MAX_CASES]; /* for each that is named */
    char titles[MAX_CASES][200];
    size_t title_count;
} cases;

static bool is_wanted(const char *name, size_t size)
{
    bool is_named = false;
    for (int i = 0; i < cases.named_count; i++)
        if (strlen(cases.named[i]) == size && memcmp(cases.named[i], name, size) == 0)
            is_named = cases.was_met[i] = true;
    return is_named != cases.leaves_named_out;
}

/* NULL for one that is not wanted, or that has run already in the place of another back end. */
static const char *title_of(const char *name)
{
    size_t size = strcspn(name, " ");
    if (!is_wanted(name, size))
        return NULL;
    if (cases.title_count == MAX_CASES)
        abort();
    char *title = cases.titles[cases.title_count];
    snprintf(title, sizeof cases.titles[0], "%.*s (postgres%s)", (int)size, name,
             strstr(name + size, "compacted") ? ", compacted" : "");
    for (size_t i = 0; i < cases.title_count; i++)
        if (strcmp(cases.titles[i], title) == 0)
            return NULL;
    cases.title_count++;
    return title;
}

int WRAP(_cmocka_run_group_tests)(const char *group, const struct CMUnitTest *const tests,
                                  const size_t count, CMFixtureFunction set_up,
                                  CMFixtureFunction tear_down)
{
    struct CMUnitTest chosen[MAX_CASES + 1];
    size_t chosen_count = 0;
    for (size_t i = 0; i < count; i++) {
        chosen[chosen_count] = tests[i];
        chosen[chosen_count].name = title_of(tests[i].name);
        chosen_count += chosen[chosen_count].name != NULL;
    }
    if (chosen_count == 0)
        return 0;
    return REAL(_cmocka_run_group_tests)(group, chosen, chosen_count, set_up, tear_down);
}

int WRAP(main)(int count, char **words)
{
    int first = count > 1 && strcmp(words[1], "--but") == 0 ? 2 : 1;
    cases.named = words + first;
    cases.named_count = count - first;
    cases.leaves_named_out = first == 2 || count == 1;
    int failures = cases.named_count > MAX_CASES ? 1 : REAL(main)(1, words);
    for (int i = 0; !failures && i < cases.named_count; i++) {
        if (!cases.was_met[i]) {
            fprintf(stderr, "there is no case called %s\n", cases.named[i]);
            failures++;
        }
    }
    const struct test_database any = {.schema = "public"};
    if (!test_database_sql(&any, "SELECT count(*) FROM pg_tables WHERE tablename = 'records'")) {
        fprintf(stderr, "no case has made a store on the server\n");
        failures++;
    }
    return failures != 0;
}
