/* Opening, creating, taking over and closing a generation. */
#include "journal/lmdb/generation.h"

#include "base/error.h"
#include "journal/lmdb/permissions.h"

#include <fcntl.h>
#include <unistd.h>

static struct generation *allocate(const struct site *site, uint64_t number,
                                   const uint8_t *store_id, bool owner)
{
    const struct allocator *allocator = site->host.allocator;
    struct generation *generation = rl_allocate_zeroed(allocator, 1, sizeof *generation);
    if (!generation)
        return NULL;
    generation->site = site;
    generation->host = &site->host;
    generation->number = number;
    memcpy(generation->store_id, store_id, STORE_ID_BYTES);
    generation->owner = owner;
    generation->budget = rl_no_budget();
    generation->ring = (struct ring){.allocator = allocator, .descriptor = -1};
    generation->indexer.run_entries = site->settings.index_run_entries;
    generation->indexer.flush_entries = site->settings.index_run_entries;
    rl_index_init(&generation->index, allocator);
    rl_agenda_init(&generation->agenda, allocator);
    rl_ranges_init(&generation->ranges, allocator);
    rl_places_init(&generation->places, allocator);
    return generation;
}

void rl_generation_close(struct generation *generation)
{
    if (!generation)
        return;
    rl_indexer_free(generation);
    rl_index_free(&generation->index);
    rl_agenda_free(&generation->agenda);
    rl_ranges_free(&generation->ranges);
    rl_places_free(&generation->places);
    rl_queue_free(&generation->queue);
    rl_ring_close(&generation->ring);
    rl_database_close(&generation->database);
    rl_release(generation->host->allocator, generation);
}

/* Takes from a state what never changes afterwards, and starts the log where it ends. */
static relive_status start_from(struct generation *generation, const struct state *state,
                                relive_error *error)
{
    generation->state = *state;
    generation->head = state->chain;
    generation->ring_head = (size_t)state->ring_offset;
    generation->ring.bytes = (size_t)state->ring_bytes;
    generation->key_mask = UINT64_MAX << (64 - state->hash_bits);
    generation->indexer.next_run = state->next_run;
    if (!rl_queue_init(&generation->queue, generation->host->allocator, generation->ring.bytes,
                       state->chain.position))
        return rl_no_memory(error);
    return RELIVE_OK;
}

/* For a file that was missing, and has been made anew. */
static void permit_as_data(const struct generation *generation, const char *file)
{
    const struct folder *folder = &generation->site->folder;
    struct path data = rl_folder_path(folder, generation->number, DATA_FILE);
    struct path made = rl_folder_path(folder, generation->number, file);
    rl_permissions_copy(data.text, AT_FDCWD, made.text);
}

static relive_status open_database(struct generation *generation, enum database_mode mode,
                                   relive_error *error)
{
    const struct site *site = generation->site;
    struct database *database = &generation->database;
    struct path path = rl_folder_path(&site->folder, generation->number, "");
    relive_status status = RELIVE_OK;
    if (mode == DATABASE_READ && rl_folder_is_read_only(&site->folder, generation->number)) {
        mode = DATABASE_READ_UNLISTED;
        status = rl_folder_keep_owners_out(&site->folder, error);
    }
    struct path readers = rl_folder_path(&site->folder, generation->number, READERS_FILE);
    bool lacked_readers = access(readers.text, F_OK) != 0;
    if (status == RELIVE_OK)
        status = rl_database_open(database, path.text, mode, site->settings.first_map_bytes, error);
    if (lacked_readers)
        permit_as_data(generation, READERS_FILE);
    if (status == RELIVE_OK)
        status = rl_database_check_length(database, site->host.allocator, error);
    if (status == RELIVE_OK)
        status = rl_database_open_tables(database, mode == DATABASE_CREATE, error);
    return status;
}

static relive_status load(struct generation *generation, relive_error *error)
{
    struct view view = rl_view(generation);
    struct state state;
    relive_status status =
        open_database(generation, generation->owner ? DATABASE_WRITE : DATABASE_READ, error);
    if (status == RELIVE_OK)
        status = rl_database_begin_read(&generation->database, true, &view.transaction, error);
    if (status == RELIVE_OK && generation->site->settings.check_pages)
        status = rl_pages_walk(&view, NULL, NULL, &generation->pages, error);
    if (generation->pages.index_broken)
        generation->database.has_index = generation->database.has_agenda = false;
    if (status == RELIVE_OK)
        status = rl_state_read(&view, &state, error);
    if (status == RELIVE_OK)
        status = start_from(generation, &state, error);
    if (status == RELIVE_OK)
        status = rl_generation_follow(&view, error);
    /* A live owner has its own good copy of the ring, and is about to move it. */
    if (status == RELIVE_OK && !generation->state.clean && !generation->ring_damaged &&
        !rl_folder_owner(&generation->site->folder))
        status = rl_generation_check_ring(&view, error);
    struct agenda_head head = {0};
    if (status == RELIVE_OK && generation->owner)
        status = rl_agenda_read_head(&view, &head, error);
    generation->agenda.health = head.health == AGENDA_BEHIND ? AGENDA_DROPPED : head.health;
    rl_view_end(&view);
    return status;
}

/* Hands the generation out, or closes it after a failure. */
static relive_status hand_out(struct generation *made, relive_status status,
                              struct generation **generation)
{
    if (status != RELIVE_OK)
        rl_generation_close(made);
    *generation = status == RELIVE_OK ? made : NULL;
    return status;
}

relive_status rl_generation_open(const struct site *site, const struct current *current, bool owner,
                                 struct generation **generation, relive_error *error)
{
    struct generation *made = allocate(site, current->generation, current->store_id, owner);
    return hand_out(made, made ? load(made, error) : rl_no_memory(error), generation);
}

static int empty_index(const void *context, const struct database *database, MDB_txn *transaction,
                       struct state *state)
{
    /* The new runs will not end where the pass is. */
    state->pass = (struct pass){.stretches = state->pass.stretches};
    int code = mdb_drop(transaction, database->tables[TABLE_INDEX], 0);
    return code == 0 ? rl_puts_apply(context, database, transaction) : code;
}

static relive_status start_index_over(struct generation *generation, relive_error *error)
{
    struct manifest empty = {0};
    struct buffer puts = rl_buffer(generation->host->allocator);
    rl_manifest_put(&empty, &puts);
    rl_index_adopt(&generation->index, &empty);
    relive_status status = puts.failed ? rl_no_memory(error) : RELIVE_OK;
    if (status == RELIVE_OK && !generation->database.has_index)
        status = rl_database_open_tables(&generation->database, true, error);
    if (status == RELIVE_OK)
        status = rl_generation_advance(
            generation, &(struct advance){.amend = empty_index, .context = &puts}, error);
    rl_buffer_free(&puts);
    return status;
}

static relive_status create_ring(struct generation *generation, relive_error *error)
{
    const struct folder *folder = &generation->site->folder;
    struct path path = rl_folder_path(folder, generation->number, RING_FILE);
    relive_status status = rl_ring_create(&generation->ring, path.text, error);
    permit_as_data(generation, RING_FILE);
    return status == RELIVE_OK ? rl_folder_sync_generation(folder, generation->number, error)
                               : status;
}

relive_status rl_generation_create(const struct site *site, uint64_t number,
                                   const struct state *model, struct generation **generation,
                                   relive_error *error)
{
    struct state state = {.ring_bytes = model->ring_bytes,
                          .next_run = 1,
                          .hash_bits = model->hash_bits,
                          .max_bytes = model->max_bytes,
                          .forgotten = model->forgotten};
    memcpy(state.chain.store_id, model->chain.store_id, STORE_ID_BYTES);
    struct generation *made = allocate(site, number, state.chain.store_id, true);
    relive_status status = made ? start_from(made, &state, error) : rl_no_memory(error);
    if (status == RELIVE_OK)
        status = rl_folder_add_generation(&site->folder, number, error);
    if (status == RELIVE_OK)
        status = open_database(made, DATABASE_CREATE, error);
    if (status == RELIVE_OK)
        status = start_index_over(made, error);
    if (status == RELIVE_OK)
        status = rl_agenda_derive(made, error);
    if (status == RELIVE_OK)
        status = create_ring(made, error);
    return hand_out(made, status, generation);
}

/* Straight to LMDB: from then on, nothing that an earlier owner left in the ring can chain on. */
static relive_status commit_epoch(struct generation *generation, relive_error *error)
{
    const struct allocator *allocator = generation->host->allocator;
    struct buffer record = rl_buffer(allocator);
    rl_record_write_epoch(&record);
    struct commit_turn turn = {.size = record.size};
    struct commit commit = {.records = rl_buffer_slice(&record),
                            .turns = &turn,
                            .turn_count = 1,
                            .now = rl_wall_us(generation->host)};
    struct chain chain = generation->head;
    chain.epoch++;
    struct batch *batch = NULL;
    relive_status status = record.failed ? rl_no_memory(error)
                                         : rl_batch_pack(allocator, &chain, &commit, &batch, error);
    if (status == RELIVE_OK)
        status = rl_generation_advance(generation, &(struct advance){.direct = batch}, error);
    rl_release(allocator, batch);
    rl_buffer_free(&record);
    return status;
}

static relive_status mend_agenda(struct generation *generation, relive_error *error)
{
    bool was_asked = generation->agenda.health == AGENDA_DROPPED;
    relive_status status = rl_agenda_derive(generation, error);
    if (status == RELIVE_OK && !was_asked)
        rl_log(generation->host, RELIVE_LOG_WARNING, RELIVE_DAMAGED, NULL,
               "The agenda of pending work of the store %s was missing, damaged or of another "
               "version, and %s",
               generation->site->folder.path,
               generation->agenda.health == AGENDA_SOUND
                   ? "has been derived from the log again"
                   : "cannot be derived from the damaged log; restore a backup");
    return status;
}

/* A closed store needs nothing of its ring, but an open one needs the file, at its size. */
static relive_status take_idle_ring(struct generation *generation, relive_error *error)
{
    const struct folder *folder = &generation->site->folder;
    struct path path = rl_folder_path(folder, generation->number, RING_FILE);
    relive_status status = rl_ring_open(&generation->ring, path.text, true, error);
    if (status == RELIVE_DAMAGED)
        return create_ring(generation, error);
    /* Whoever made it anew may have died before it was durable. */
    if (status == RELIVE_OK)
        status = rl_ring_sync(&generation->ring, error);
    return status == RELIVE_OK ? rl_folder_sync_generation(folder, generation->number, error)
                               : status;
}

relive_status rl_generation_take_over(struct generation *generation, relive_error *error)
{
    if (generation->ring_damaged)
        return rl_fail(error, RELIVE_DAMAGED, "%s", generation->ring_damage.message);
    relive_status status = rl_budget_impose(generation, error);
    if (status == RELIVE_OK)
        status = rl_budget_check_opening(generation, error);
    if (status == RELIVE_OK && generation->state.clean)
        status = take_idle_ring(generation, error);
    generation->indexer.sweep_due = true;
    if (status == RELIVE_OK && generation->index_lost)
        status = start_index_over(generation, error);
    if (status == RELIVE_OK)
        status = commit_epoch(generation, error);
    if (status == RELIVE_OK && generation->agenda.health != AGENDA_SOUND)
        status = mend_agenda(generation, error);
    return status == RELIVE_OK ? rl_generation_settle(generation, INDEX_BOUNDED, error) : status;
}
