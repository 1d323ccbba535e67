/* Loading, whatever the back end: checking the order, counting the totals, batching snapshots. */
#include "journal/load.h"

#include "base/error.h"
#include "base/table.h"
#include "journal/agenda.h"
#include "journal/journal.h"

#include <inttypes.h>

enum {
    SNAPSHOT_BATCH_BYTES = 16 << 20,
};

/* Far from where a sum of positions could wrap. */
#define MAX_POSITION (UINT64_C(1) << 61)

/* Reclaiming in place drops events and rewrites their deletion at different times, so what a
 * deletion says that it takes off the total may not fit the records at hand. */
struct retained {
    struct digest actor;
    uint64_t events;
};

struct load {
    struct host host;
    struct loader *loader;
    relive_journal *journal; /* once it is sealed; it has the back end from then on */
    uint64_t position;
    struct totals totals;
    struct table actors;
    struct arena actor_arena;
    struct buffer changes; /* of struct snapshot_change */
    struct arena change_arena;
    size_t change_bytes;
};

relive_status rl_load_begin(const struct host *host, const char *location,
                            const struct load_plan *plan, struct load **load, relive_error *error)
{
    const struct allocator *allocator = host->allocator;
    struct load *made = *load = rl_allocate(allocator, sizeof *made);
    if (!made)
        return rl_no_memory(error);
    *made = (struct load){.host = *host,
                          .actors = rl_table(allocator),
                          .actor_arena = rl_arena(allocator),
                          .changes = rl_buffer(allocator),
                          .change_arena = rl_arena(allocator)};
    relive_status status = rl_journal_start_loader(
        host, location, plan ? plan : &(struct load_plan){0}, &made->loader, error);
    if (status != RELIVE_OK) {
        rl_load_free(made);
        *load = NULL;
    }
    return status;
}

static struct retained *find_actor(struct load *load, struct slice name)
{
    struct digest actor = rl_digest(name);
    struct table_search search = rl_table_search(&load->actors, actor.low);
    struct retained *retained;
    while ((retained = rl_table_match(&load->actors, &search)))
        if (retained->actor.high == actor.high)
            return retained;
    retained = rl_arena_allocate(&load->actor_arena, sizeof *retained);
    if (!retained || !rl_table_insert(&load->actors, actor.low, retained))
        return NULL;
    *retained = (struct retained){.actor = actor};
    load->totals.actors++;
    return retained;
}

static bool count(struct load *load, const struct record *record, uint64_t position)
{
    if (record->flags & RECORD_SYSTEM)
        return true;
    struct deletion deletion;
    bool is_deletion = rl_record_deletion(record, &deletion);
    load->totals.position = position;
    load->totals.deletions += is_deletion ? 1 + deletion.replaces : 0;
    if (!rl_record_is_history(record) || !(record->seq_before + record->event_count))
        return true;
    struct retained *retained = find_actor(load, record->name);
    if (!retained)
        return false;
    load->totals.events -= retained->events;
    retained->events += record->event_count;
    if (is_deletion && retained->events > record->seq_before - deletion.deleted_to)
        retained->events = record->seq_before - deletion.deleted_to;
    load->totals.events += retained->events;
    return true;
}

relive_status rl_load_record(struct load *load, struct slice bytes, uint64_t position,
                             int64_t recorded, relive_error *error)
{
    struct reader reader = rl_reader(bytes);
    struct record record;
    if (!rl_record_read(&reader, &record) || reader.left)
        return rl_fail(error, RELIVE_INVALID, "the record at position %" PRIu64 " is malformed",
                       position);
    if (position > MAX_POSITION || position < load->position + rl_record_positions(&record))
        return rl_fail(error, RELIVE_INVALID,
                       "the record at position %" PRIu64 " cannot follow the one at %" PRIu64,
                       position, load->position);
    if (!count(load, &record, position))
        return rl_no_memory(error);
    load->position = position;
    return load->loader->table->add(load->loader, &record, position, recorded, error);
}

static relive_status store_snapshots(struct load *load, relive_error *error)
{
    struct backend *backend = load->loader->backend;
    size_t count = load->changes.size / sizeof(struct snapshot_change);
    relive_status status = count ? backend->table->change_snapshots(
                                       backend, (const void *)load->changes.data, count, error)
                                 : RELIVE_OK;
    rl_buffer_clear(&load->changes);
    rl_arena_reset(&load->change_arena);
    load->change_bytes = 0;
    return status;
}

static relive_status add_change(struct load *load, bool remove, const struct snapshot_entry *entry,
                                struct slice content, relive_error *error)
{
    const char *name = rl_arena_copy_text(&load->change_arena, entry->name.data, entry->name.size);
    const char *copy = rl_arena_copy_text(&load->change_arena, content.data, content.size);
    struct snapshot_change change = {
        .remove = remove, .entry = *entry, .content = rl_slice(copy, content.size)};
    change.entry.name = rl_slice(name, entry->name.size);
    rl_buffer_append(&load->changes, &change, sizeof change);
    if (!name || !copy || load->changes.failed)
        return rl_no_memory(error);
    load->change_bytes += sizeof change + entry->name.size + content.size;
    return load->change_bytes >= SNAPSHOT_BATCH_BYTES ? store_snapshots(load, error) : RELIVE_OK;
}

relive_status rl_load_snapshot(struct load *load, const struct snapshot_entry *entry,
                               struct slice content, relive_error *error)
{
    return add_change(load, false, entry, content, error);
}

relive_status rl_load_remove_snapshot(struct load *load, struct slice name, uint64_t seq,
                                      relive_error *error)
{
    struct snapshot_entry entry = {.name = name, .seq = seq};
    return add_change(load, true, &entry, rl_slice_of(""), error);
}

void rl_load_set_forgotten(struct load *load, struct forgotten forgotten)
{
    load->loader->forgotten = forgotten;
}

relive_status rl_load_seal(struct load *load, uint64_t last_position, const struct totals *totals,
                           relive_journal **journal, relive_error *error)
{
    struct totals chosen = totals ? *totals : load->totals;
    uint64_t last = last_position > load->position ? last_position : load->position;
    if (last > MAX_POSITION || chosen.position > last || chosen.events > last)
        return rl_fail(error, RELIVE_INVALID,
                       "the totals do not fit a log that ends at position %" PRIu64, last);
    rl_table_free(&load->actors);
    rl_arena_free(&load->actor_arena);
    relive_status status = store_snapshots(load, error);
    if (status == RELIVE_OK)
        status = load->loader->table->seal(load->loader, last, &chosen, error);
    if (status == RELIVE_OK)
        status = rl_journal_adopt(&load->host, load->loader->backend, RELIVE_READ, NULL,
                                  &load->journal, error);
    if (journal)
        *journal = load->journal;
    return status;
}

relive_status rl_load_publish(struct load *load, relive_error *error)
{
    if (!load->journal)
        return rl_fail(error, RELIVE_MISUSE, "a store must be sealed before it is published");
    return load->loader->table->publish(load->loader, error);
}

void rl_load_free(struct load *load)
{
    if (!load)
        return;
    if (load->loader) {
        struct backend *backend = load->loader->backend;
        load->loader->table->free(load->loader);
        if (load->journal)
            (void)relive_journal_close(load->journal, NULL);
        else
            (void)backend->table->close(backend, NULL);
    }
    rl_table_free(&load->actors);
    rl_arena_free(&load->actor_arena);
    rl_buffer_free(&load->changes);
    rl_arena_free(&load->change_arena);
    rl_release(load->host.allocator, load);
}
