/* Opening and closing a journal, and the calls that go straight to its back end. */
#include "journal/handle.h"

#include "base/options.h"
#include "base/standard_streams.h"
#include "base/url.h"
#include "journal/erasure.h"
#include "journal/exchange.h"
#include "journal/lmdb/open.h"
#include "journal/lookup.h"
#include "journal/postgres/open.h"
#include "journal/retention.h"
#include "journal/writer.h"

#include <relive/limits.h>
#include <unistd.h>

enum {
    DEFAULT_UNCOMMITTED_BYTES = 8 << 20,
    UNCOMMITTED_SHARE = 64, /* of a budget, which takes or refuses a commit whole */
    DEFAULT_IDS_KEPT_MS = 7 * 24 * 60 * 60 * 1000,
    SMALLEST_RING_BYTES = 64 << 10,
};

/* Reads the options, and puts their log in the host. */
static relive_status read_options(const relive_journal_options *given, relive_access access,
                                  relive_journal_options *options, struct host *host,
                                  relive_error *error)
{
    if (access != RELIVE_READ && access != RELIVE_WRITE && access != RELIVE_CREATE)
        return rl_fail(error, RELIVE_INVALID,
                       "%d is no kind of access; use RELIVE_READ, RELIVE_WRITE or RELIVE_CREATE",
                       (int)access);
    relive_status status =
        rl_options_read(options, sizeof *options, given, "relive_journal_options", error);
    if (status != RELIVE_OK)
        return status;
    if (options->ring_bytes && options->ring_bytes < SMALLEST_RING_BYTES)
        return rl_fail(error, RELIVE_INVALID, "ring_bytes is %zu; it must be at least %d",
                       options->ring_bytes, SMALLEST_RING_BYTES);
    if (!options->max_uncommitted_bytes)
        options->max_uncommitted_bytes = DEFAULT_UNCOMMITTED_BYTES;
    if (!options->ids_kept_ms)
        options->ids_kept_ms = DEFAULT_IDS_KEPT_MS;
    if (options->log) {
        host->log = options->log;
        host->log_context = options->log_context;
    }
    return RELIVE_OK;
}

static relive_status read_store(relive_journal *journal, relive_journal_options *options,
                                relive_error *error)
{
    relive_journal_info info = {RELIVE_JOURNAL_INFO_INIT};
    relive_error cause;
    relive_status status = journal->backend->table->describe(journal->backend, &info, &cause);
    if (status != RELIVE_OK && status != RELIVE_DAMAGED)
        return rl_fail(error, status, "%s", cause.message);
    memcpy(journal->store_id, info.store_id, sizeof journal->store_id);
    journal->max_bytes = info.max_bytes;
    if (info.max_bytes && options->max_uncommitted_bytes > info.max_bytes / UNCOMMITTED_SHARE)
        options->max_uncommitted_bytes = (size_t)(info.max_bytes / UNCOMMITTED_SHARE);
    return RELIVE_OK;
}

/* The back end is told last, since it holds on to the journal from then on. */
static relive_status start_owning(relive_journal *journal, const relive_journal_options *options,
                                  relive_error *error)
{
    struct backend *backend = journal->backend;
    relive_status status = rl_health_start(&journal->health, &journal->host, options->health,
                                           options->health_context, error);
    if (status == RELIVE_OK)
        status = rl_writer_start(&journal->host, backend, options->max_uncommitted_bytes,
                                 &journal->health, &journal->writer, error);
    if (status == RELIVE_OK && backend->table->attend)
        status = rl_keeper_init(&journal->keeper, journal)
                     ? backend->table->attend(backend, &journal->keeper, &journal->health, error)
                     : rl_no_memory(error);
    if (status != RELIVE_OK) {
        rl_writer_stop(journal->writer);
        rl_keeper_free(&journal->keeper);
        rl_health_stop(&journal->health);
    }
    return status;
}

relive_status rl_journal_adopt(const struct host *host, struct backend *backend,
                               relive_access access, const relive_journal_options *options,
                               relive_journal **journal, relive_error *error)
{
    relive_journal *adopted = rl_allocate(host->allocator, sizeof *adopted);
    if (!adopted)
        return rl_no_memory(error);
    *adopted = (relive_journal){.host = *host,
                                .process = getpid(),
                                .backend = backend,
                                .pins.lock = PTHREAD_MUTEX_INITIALIZER,
                                .rewriting = PTHREAD_MUTEX_INITIALIZER};
    relive_journal_options chosen;
    relive_status status = read_options(options, access, &chosen, &adopted->host, error);
    if (status == RELIVE_OK) {
        adopted->ids_kept_ms = chosen.ids_kept_ms;
        status = read_store(adopted, &chosen, error);
    }
    if (status == RELIVE_OK && access != RELIVE_READ)
        status = start_owning(adopted, &chosen, error);
    if (status != RELIVE_OK) {
        rl_release(host->allocator, adopted);
        return status;
    }
    rl_schema_cache_init(&adopted->schemas, host->allocator);
    if (adopted->writer)
        rl_erasures_resume(adopted);
    *journal = adopted;
    return RELIVE_OK;
}

static relive_status check_path(const char *store, relive_error *error)
{
    if (!*store)
        return rl_fail(error, RELIVE_INVALID, "the store's path is empty; name a folder");
    /* As a folder's name, a mistyped address would be repeated in errors, or made on disk. */
    if (*store != '/' && *store != '.' && !rl_is_database_url(store) && rl_may_hold_password(store))
        return rl_fail(error, RELIVE_INVALID,
                       "the store's path looks like an address, but does not begin with "
                       "postgresql://; for a folder of that name, put ./ before it");
    return RELIVE_OK;
}

static relive_status open_backend(const struct host *host, const char *store, relive_access access,
                                  const relive_journal_options *options, const char *sole_reason,
                                  struct backend **backend, relive_error *error)
{
    if (!rl_is_database_url(store)) {
        struct lmdb_settings settings = {.ring_bytes = options->ring_bytes,
                                         .index_run_entries = options->index_run_entries,
                                         .max_bytes = options->max_bytes,
                                         .check_pages = options->check_pages};
        return rl_lmdb_open(host, store, access, &settings, backend, error);
    }
    if (access != RELIVE_READ && options->max_bytes && options->max_bytes != RELIVE_NO_BUDGET)
        return rl_fail(error, RELIVE_INVALID,
                       "max_bytes bounds a store's files, and one in PostgreSQL has none of its "
                       "own; leave it 0");
    struct pg_settings settings = {.sole_reason = sole_reason};
    relive_status status = rl_hold_standard_streams(error);
    return status == RELIVE_OK ? rl_pg_open(host, store, access, &settings, backend, error)
                               : status;
}

relive_status rl_journal_open_as(const struct host *host, const char *store, relive_access access,
                                 const relive_journal_options *options, const char *sole_reason,
                                 relive_journal **journal, relive_error *error)
{
    if (journal)
        *journal = NULL;
    if (!store || !journal)
        return rl_fail(error, RELIVE_MISUSE,
                       "opening a store needs its path and a place for the handle, and was given "
                       "NULL");
    struct host logging = *host;
    relive_journal_options chosen;
    struct backend *backend;
    relive_status status = check_path(store, error);
    if (status == RELIVE_OK)
        status = read_options(options, access, &chosen, &logging, error);
    if (status == RELIVE_OK)
        status = open_backend(&logging, store, access, &chosen, sole_reason, &backend, error);
    if (status != RELIVE_OK)
        return status;
    status = rl_journal_adopt(host, backend, access, &chosen, journal, error);
    if (status != RELIVE_OK)
        backend->table->close(backend, NULL);
    return status;
}

relive_status rl_journal_open_on(const struct host *host, const char *store, relive_access access,
                                 const relive_journal_options *options, relive_journal **journal,
                                 relive_error *error)
{
    return rl_journal_open_as(host, store, access, options, "it writes to the journal directly",
                              journal, error);
}

relive_status rl_journal_start_loader(const struct host *host, const char *store,
                                      const struct load_plan *plan, struct loader **loader,
                                      relive_error *error)
{
    if (rl_is_database_url(store))
        return rl_pg_start_loader(host, store, plan, loader, error);
    relive_status status = check_path(store, error);
    return status == RELIVE_OK ? rl_lmdb_start_loader(host, store, plan, loader, error) : status;
}

relive_status relive_journal_open(const char *store, relive_access access,
                                  const relive_journal_options *options, relive_journal **journal,
                                  relive_error *error)
{
    struct host host = rl_system_host();
    return rl_journal_open_on(&host, store, access, options, journal, error);
}

relive_status relive_journal_close(relive_journal *journal, relive_error *error)
{
    if (!journal)
        return RELIVE_OK;
    relive_status status = journal->writer ? rl_journal_check_may_wait(journal, error)
                                           : rl_check_process(journal->process, error);
    if (status != RELIVE_OK)
        return status;
    bool was_owner = journal->writer != NULL;
    atomic_store(&journal->is_closing, true);
    pthread_mutex_lock(&journal->rewriting);
    pthread_mutex_unlock(&journal->rewriting);
    pthread_mutex_destroy(&journal->rewriting);
    rl_writer_stop(journal->writer);
    status = journal->backend->table->close(journal->backend, error);
    if (was_owner)
        rl_health_stop(&journal->health);
    rl_keeper_free(&journal->keeper);
    rl_schema_cache_free(&journal->schemas);
    pthread_mutex_destroy(&journal->pins.lock);
    rl_release(journal->host.allocator, journal);
    return status;
}

const struct host *rl_journal_host(const relive_journal *journal)
{
    return &journal->host;
}

struct backend *rl_journal_backend(const relive_journal *journal)
{
    return journal->backend;
}

struct cluster *rl_journal_cluster(const relive_journal *journal)
{
    return journal->backend->cluster;
}

relive_status rl_exchange_open(relive_journal *journal, struct exchange **exchange,
                               relive_error *error)
{
    struct backend *backend = journal->backend;
    if (!backend->exchange)
        return rl_fail(error, RELIVE_INVALID, "this store has no nodes to send requests to");
    return backend->exchange->open(backend, exchange, error);
}

struct writer *rl_journal_writer(const relive_journal *journal)
{
    return journal->writer;
}

relive_status rl_journal_check_writable(const relive_journal *journal, relive_error *error)
{
    if (!journal)
        return rl_fail(error, RELIVE_MISUSE, "the journal is NULL; open one first");
    if (!journal->writer)
        return rl_fail(error, RELIVE_MISUSE,
                       "the journal was opened with RELIVE_READ; open it with RELIVE_WRITE to "
                       "change it");
    return RELIVE_OK;
}

relive_status rl_journal_check_may_wait(const relive_journal *journal, relive_error *error)
{
    if (rl_in_step(&journal->host))
        return rl_fail(error, RELIVE_MISUSE,
                       "this call waits, so it cannot be made on one of Relive's threads, such as "
                       "from an actor; make it from a thread of your own");
    return rl_check_process(journal->process, error);
}

relive_status rl_journal_check_may_change(const relive_journal *journal, relive_error *error)
{
    relive_status status = rl_journal_check_writable(journal, error);
    return status == RELIVE_OK ? rl_journal_check_may_wait(journal, error) : status;
}

relive_status rl_actor_name_check(const char *actor, struct slice *name, relive_error *error)
{
    return rl_name_check(actor, RELIVE_MAX_NAME_BYTES, "the actor's name", name, error);
}

relive_status relive_journal_head(relive_journal *journal, const char *actor, relive_head *head,
                                  relive_error *error)
{
    if (!journal || !head)
        return rl_null_argument(error, "a journal and a place for the head");
    struct slice name;
    relive_status status = rl_actor_name_check(actor, &name, error);
    if (status != RELIVE_OK)
        return status;
    return rl_lookup_head(journal->backend, journal->host.allocator, name, head, error);
}

relive_status relive_journal_describe(relive_journal *journal, relive_journal_info *info,
                                      relive_error *error)
{
    if (!journal || !info)
        return rl_null_argument(error, "a journal and a place for the description");
    relive_status status = rl_result_check(info, "relive_journal_info", error);
    if (status != RELIVE_OK)
        return status;
    relive_journal_info ours = {RELIVE_JOURNAL_INFO_INIT};
    status = journal->backend->table->describe(journal->backend, &ours, error);
    if (journal->writer && rl_health_has_failed(&journal->health))
        ours.health = RELIVE_HEALTH_FAILED;
    if (status == RELIVE_OK || status == RELIVE_DAMAGED)
        rl_result_write(info, &ours, sizeof ours);
    return status;
}

relive_status relive_journal_rebuild(relive_journal *journal, relive_error *error)
{
    relive_status status = rl_journal_check_may_change(journal, error);
    if (status != RELIVE_OK)
        return status;
    pthread_mutex_lock(&journal->rewriting);
    status = journal->backend->table->rebuild(journal->backend, error);
    pthread_mutex_unlock(&journal->rewriting);
    return status;
}
