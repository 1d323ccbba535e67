/* The back ends, as fixtures, so that one suite runs on each:
 *
 *     struct test_store store;
 *     test_store_create(&store, &test_backends[i], &host);
 *     relive_journal *journal = test_store_open(&store, RELIVE_WRITE);
 *     ...
 *     journal = test_store_age(&store, journal);
 *     ...
 *     relive_journal_close(journal, NULL);
 *     test_store_destroy(&store);
 *
 * Each call fails the running test if it cannot do its work. */
#ifndef RELIVE_TESTS_BACKENDS_H
#define RELIVE_TESTS_BACKENDS_H

#include "journal/journal.h"
#include "journal/memory.h"
#include "tests/support/support.h"

struct test_store {
    const struct test_backend *backend;
    struct host host;
    relive_journal_options options; /* may be changed before opening */
    struct memory_store *memory;    /* of a store in memory */
    struct scratch scratch;         /* of a store on disk */
};

struct test_backend {
    const char *name;
    void (*create)(struct test_store *store);
    relive_status (*open)(struct test_store *store, relive_access access, relive_journal **journal,
                          relive_error *error);
    void (*destroy)(struct test_store *store);
    bool compacts; /* test_store_age compacts and reopens it */
};

enum {
    BACKEND_MEMORY,
    BACKEND_MEMORY_COMPACTED,
    BACKEND_LMDB,
    BACKEND_LMDB_COMPACTED,
    BACKEND_COUNT
};

extern const struct test_backend test_backends[BACKEND_COUNT];

/* A NULL host is the real machine. The store comes into being when it is first opened to write. */
void test_store_create(struct test_store *store, const struct test_backend *backend,
                       const struct host *host);
relive_journal *test_store_open(struct test_store *store, relive_access access);
/* Closes the journal, and opens it again for writing. */
relive_journal *test_store_reopen(struct test_store *store, relive_journal *journal);
/* Call it between writing and reading back. It returns the journal to go on with. */
relive_journal *test_store_age(struct test_store *store, relive_journal *journal);
void test_store_destroy(struct test_store *store);

#endif
