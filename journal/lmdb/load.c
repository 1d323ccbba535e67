/* Loading into LMDB: generation 1 is built from sealed ranges, and CURRENT is written last. */
#include "journal/lmdb/store.h"

#include "base/error.h"

#include <sys/stat.h>
#include <unistd.h>

enum {
    RANGE_BYTES = 32 << 20,
    /* Under a budget, a range is reclaimed whole and must fit the reserve. */
    BUDGET_RANGE_SHARE = 256,
    BUDGET_RANGE_BYTES = 512 << 10,
    BULK_RUN_FACTOR = 4,
};

struct lmdb_loader {
    struct loader loader;
    struct store *store;
    struct record_list records; /* for the next range */
    size_t range_bytes;
    int64_t recorded;
    struct totals folded; /* as the index will fold them, with a range open */
    bool has_agenda;
    bool must_undo;
    bool has_made_folder;
};

static struct lmdb_loader *loader_of(struct loader *loader)
{
    return CONTAINER_OF(loader, struct lmdb_loader, loader);
}

static relive_status seal_range(struct lmdb_loader *loader, uint64_t last,
                                const struct totals *carried, relive_error *error)
{
    struct generation *generation = loader->store->owned;
    /* No end is given, so that each range links to the next by its own checksum. */
    struct chain log = {.epoch = 1, .position = UINT64_MAX, .recorded = loader->recorded};
    memcpy(log.store_id, generation->store_id, STORE_ID_BYTES);
    relive_status status = rl_range_seal(generation, &loader->records, last, &log, carried, error);
    rl_record_list_clear(&loader->records);
    rl_range_close_totals(&loader->folded);
    loader->folded.events += TOTALS_BIAS;
    return status;
}

/* A full range waits for the next record, so the last one is there to carry the totals. */
static relive_status add(struct loader *base, const struct record *record, uint64_t position,
                         int64_t recorded, relive_error *error)
{
    struct lmdb_loader *loader = loader_of(base);
    struct record_list *records = &loader->records;
    relive_status status = RELIVE_OK;
    if (records->bytes.size >= loader->range_bytes)
        status = seal_range(loader, records->places[records->count - 1].position,
                            &(struct totals){0}, error);
    if (status == RELIVE_OK && !rl_record_list_add(records, record->bytes, position, recorded))
        status = rl_no_memory(error);
    rl_totals_add(&loader->folded, record, position);
    loader->has_agenda |= (record->flags & RECORD_AGENDA) != 0;
    if (loader->recorded < recorded)
        loader->recorded = recorded;
    return status;
}

static relive_status seal(struct loader *base, uint64_t last, const struct totals *totals,
                          relive_error *error)
{
    struct lmdb_loader *loader = loader_of(base);
    struct generation *generation = loader->store->owned;
    const struct totals *folded = &loader->folded;
    struct totals carried = {totals->events + TOTALS_BIAS - folded->events,
                             totals->actors - folded->actors, totals->deletions - folded->deletions,
                             totals->position};
    generation->state.forgotten = base->forgotten;
    relive_status status = last ? seal_range(loader, last, &carried, error) : RELIVE_OK;
    rl_record_list_free(&loader->records);
    if (status == RELIVE_OK)
        status = rl_generation_settle(generation, INDEX_COMPLETE, error);
    if (status == RELIVE_OK && loader->has_agenda)
        status = rl_agenda_derive(generation, error);
    if (status != RELIVE_OK)
        return status;
    if (generation->index.manifest.covered.hole.last || generation->agenda.health != AGENDA_SOUND)
        return rl_fail(error, RELIVE_INVALID, "the new store's records do not read back whole");
    return rl_store_leave_clean(loader->store, error);
}

static relive_status publish(struct loader *base, relive_error *error)
{
    struct lmdb_loader *loader = loader_of(base);
    struct folder *folder = &loader->store->site.folder;
    struct current current = {.generation = 1};
    memcpy(current.store_id, loader->store->current->store_id, STORE_ID_BYTES);
    relive_status status = rl_folder_write_current(folder, &current, error);
    if (status == RELIVE_OK)
        status = rl_folder_put_in_place(folder, error);
    loader->must_undo = status != RELIVE_OK;
    return status;
}

static void free_loader(struct loader *base)
{
    struct lmdb_loader *loader = loader_of(base);
    struct store *store = loader->store;
    store->owning = false; /* so that closing writes nothing */
    if (loader->must_undo)
        rl_folder_undo_creation(&store->site.folder);
    /* It may have been moved into its place already. */
    if (loader->must_undo && loader->has_made_folder && !store->site.folder.destination[0])
        rmdir(store->site.folder.path);
    rl_record_list_free(&loader->records);
    rl_release(store->site.host.allocator, loader);
}

static relive_status take_folder(struct folder *folder, const char *path, relive_error *error)
{
    struct current current;
    relive_error cause;
    relive_status status = rl_folder_open(folder, path, RELIVE_READ, &cause);
    /* Looked at first, since even a moment's lock could keep a store's owner from starting. */
    if (status == RELIVE_OK)
        status = rl_folder_read_current(folder, &current, &cause);
    rl_folder_close(folder);
    struct stat found;
    if (status == RELIVE_NOT_FOUND || lstat(path, &found) != 0) {
        status = rl_folder_open(folder, path, RELIVE_CREATE, error);
        if (status != RELIVE_OK)
            return status;
        status = rl_folder_read_current(folder, &current, &cause);
        if (status == RELIVE_NOT_FOUND)
            return RELIVE_OK;
    }
    if (status == RELIVE_IO)
        return rl_fail(error, status, "%s", cause.message);
    return rl_fail(error, RELIVE_EXISTS,
                   "it exists already, and nothing is ever overwritten; name a new place");
}

static relive_status start(struct lmdb_loader *loader, const char *path,
                           const struct load_plan *plan, relive_error *error)
{
    struct site *site = &loader->store->site;
    relive_status status = take_folder(&site->folder, path, error);
    if (status != RELIVE_OK)
        return status;
    loader->must_undo = true;
    loader->has_made_folder = site->folder.destination[0];
    struct state model = {.ring_bytes =
                              plan->is_scratch ? RING_MIN_BYTES : site->settings.ring_bytes,
                          .hash_bits = (uint8_t)site->settings.index_hash_bits,
                          .max_bytes = plan->max_bytes};
    if (plan->store_id)
        memcpy(model.chain.store_id, plan->store_id, STORE_ID_BYTES);
    else
        rl_random(&site->host, model.chain.store_id, STORE_ID_BYTES);
    struct generation *generation;
    status = rl_folder_begin_store(&site->folder, error);
    if (status == RELIVE_OK)
        status = rl_generation_create(site, 1, &model, &generation, error);
    if (status != RELIVE_OK)
        return status;
    if (!plan->max_bytes)
        generation->indexer.flush_entries *= BULK_RUN_FACTOR;
    loader->store->current = loader->store->owned = generation;
    if (plan->is_scratch) {
        rl_folder_undo_creation(&site->folder);
        rl_folder_close(&site->folder);
        loader->must_undo = false;
    }
    return RELIVE_OK;
}

relive_status rl_lmdb_start_loader(const struct host *host, const char *path,
                                   const struct load_plan *plan, struct loader **made,
                                   relive_error *error)
{
    static const struct loader_table table = {add, seal, publish, free_loader};
    struct lmdb_loader *loader = rl_allocate_zeroed(host->allocator, 1, sizeof *loader);
    if (!loader)
        return rl_no_memory(error);
    struct lmdb_settings settings = {.max_bytes = plan->max_bytes};
    relive_status status = rl_store_allocate(host, &settings, &loader->store, error);
    if (status != RELIVE_OK) {
        rl_release(host->allocator, loader);
        return status;
    }
    struct backend *backend = &loader->store->backend;
    uint64_t share = plan->max_bytes / BUDGET_RANGE_SHARE;
    loader->loader = (struct loader){.table = &table, .backend = backend};
    loader->records = rl_record_list(host->allocator);
    loader->folded.events = TOTALS_BIAS;
    loader->range_bytes = !share                       ? RANGE_BYTES
                          : share < BUDGET_RANGE_BYTES ? (size_t)share
                                                       : BUDGET_RANGE_BYTES;
    status = start(loader, path, plan, error);
    if (status != RELIVE_OK) {
        free_loader(&loader->loader);
        (void)backend->table->close(backend, NULL);
        return rl_context(error, status, "store " QUOTED, path);
    }
    *made = &loader->loader;
    return RELIVE_OK;
}

relive_status rl_store_read_extent(struct backend *backend, struct extent *extent,
                                   relive_error *error)
{
    struct store *store = rl_store_of(backend);
    struct view view;
    struct state state;
    relive_status status = rl_store_enter(store, &view, error);
    if (status != RELIVE_OK)
        return status;
    status = rl_state_read(&view, &state, error);
    if (status == RELIVE_OK) {
        uint64_t committed = atomic_load(&view.generation->queue.committed);
        *extent = (struct extent){
            .last = committed > state.chain.position ? committed : state.chain.position,
            .rewritten_to = state.sealed_to,
            .rewrites = (view.generation->number << 40) + state.pass.stretches,
            .forgotten = state.forgotten};
    }
    rl_store_leave(store, &view);
    return status;
}
