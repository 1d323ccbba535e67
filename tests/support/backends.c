/* The back ends, as fixtures. */
#include "tests/support/backends.h"

static void create_in_memory(struct test_store *store)
{
    store->memory = rl_memory_store_create(&store->host);
    assert_non_null(store->memory);
}

static relive_status open_in_memory(struct test_store *store, relive_access access,
                                    relive_journal **journal, relive_error *error)
{
    struct backend *backend;
    relive_status status = rl_memory_open(store->memory, access, &backend, error);
    if (status != RELIVE_OK)
        return status;
    status = rl_journal_adopt(&store->host, backend, access, &store->options, journal, error);
    if (status != RELIVE_OK)
        backend->table->close(backend, NULL);
    return status;
}

static void destroy_in_memory(struct test_store *store)
{
    rl_memory_store_free(store->memory);
}

static void create_on_disk(struct test_store *store)
{
    scratch_create(&store->scratch);
    store->options.ring_bytes = (size_t)256 << 10; /* quick to make */
}

static relive_status open_on_disk(struct test_store *store, relive_access access,
                                  relive_journal **journal, relive_error *error)
{
    return rl_journal_open_on(&store->host, store->scratch.store,
                              access == RELIVE_READ ? RELIVE_READ : RELIVE_CREATE, &store->options,
                              journal, error);
}

static void destroy_on_disk(struct test_store *store)
{
    scratch_remove(&store->scratch);
}

const struct test_backend test_backends[BACKEND_COUNT] = {
    {"memory", create_in_memory, open_in_memory, destroy_in_memory, false},
    {"memory, compacted", create_in_memory, open_in_memory, destroy_in_memory, true},
    {"lmdb", create_on_disk, open_on_disk, destroy_on_disk, false},
    {"lmdb, compacted", create_on_disk, open_on_disk, destroy_on_disk, true},
};

void test_store_create(struct test_store *store, const struct test_backend *backend,
                       const struct host *host)
{
    *store = (struct test_store){.backend = backend,
                                 .host = host ? *host : rl_system_host(),
                                 .options = {RELIVE_JOURNAL_OPTIONS_INIT}};
    backend->create(store);
}

relive_journal *test_store_open(struct test_store *store, relive_access access)
{
    relive_error error;
    relive_journal *journal = NULL;
    assert_ok(store->backend->open(store, access, &journal, &error));
    return journal;
}

relive_journal *test_store_reopen(struct test_store *store, relive_journal *journal)
{
    relive_error error;
    assert_ok(relive_journal_close(journal, &error));
    return test_store_open(store, RELIVE_WRITE);
}

relive_journal *test_store_age(struct test_store *store, relive_journal *journal)
{
    if (!store->backend->compacts)
        return journal;
    relive_error error;
    assert_ok(relive_journal_compact(journal, NULL, &error));
    return test_store_reopen(store, journal);
}

void test_store_destroy(struct test_store *store)
{
    store->backend->destroy(store);
}
