/* Every actor's numbers, and the public listing of them. */
#include "journal/census.h"

#include "base/hash.h"
#include "journal/handle.h"
#include "journal/lookup.h"
#include "journal/walk.h"

#include <stdlib.h>

struct listing {
    struct census census;
    bool damaged;
    relive_error damage; /* the first */
};

struct census_entry *rl_census_find(struct census *census, struct slice name)
{
    uint64_t hash = rl_hash(name, 0);
    struct table_search search = rl_table_search(&census->actors, hash);
    struct census_entry *entry;
    while ((entry = rl_table_match(&census->actors, &search)))
        if (rl_slice_equal(rl_slice(entry->name, entry->name_size), name))
            return entry;
    entry = rl_arena_allocate(&census->arena, sizeof *entry + name.size + 1);
    if (!entry)
        return NULL;
    *entry = (struct census_entry){.name_size = name.size};
    *rl_put_slice((uint8_t *)entry->name, name) = 0;
    return rl_table_insert(&census->actors, hash, entry) ? entry : NULL;
}

void rl_census_count(struct census_entry *entry, const struct record *record, uint64_t position)
{
    struct deletion deletion;
    if (entry->head.seq < record->seq_before + record->event_count)
        entry->head.seq = record->seq_before + record->event_count;
    if (rl_record_deletion(record, &deletion)) {
        entry->head.deleted_to = deletion.deleted_to;
        entry->head.gone = deletion.is_gone;
        entry->head.erased = deletion.is_erased;
    }
    entry->head.finished |= (record->flags & RECORD_FINISHED) != 0;
    entry->is_marked |= (record->flags & RECORD_LOSS) != 0;
    entry->position = position;
}

void rl_census_free(struct census *census)
{
    rl_table_free(&census->actors);
    rl_arena_free(&census->arena);
}

static relive_status on_record(void *context, const struct record *record, uint64_t position,
                               relive_error *error)
{
    struct listing *listing = context;
    if (!rl_census_counts(record))
        return RELIVE_OK;
    struct census_entry *entry = rl_census_find(&listing->census, record->name);
    if (!entry)
        return rl_no_memory(error);
    rl_census_count(entry, record, position);
    return RELIVE_OK;
}

static relive_status on_damage(void *context, const struct scan *scan, const char *cause,
                               relive_error *error)
{
    (void)scan;
    (void)error;
    struct listing *listing = context;
    if (!listing->damaged)
        rl_error_set(&listing->damage, RELIVE_DAMAGED, "%s", cause);
    listing->damaged = true;
    return RELIVE_OK;
}

static int by_name(const void *a, const void *b)
{
    return strcmp((*(const struct census_entry *const *)a)->name,
                  (*(const struct census_entry *const *)b)->name);
}

static relive_status tell(relive_journal *journal, const struct census_entry *entry, bool in_doubt,
                          relive_actor_fn *each, void *context, relive_error *error)
{
    relive_actor_info info = {.actor = entry->name, .head = entry->head};
    relive_error cause;
    if (in_doubt || entry->is_marked) {
        /* The index knows whose newest records the damage held. */
        relive_status status =
            rl_lookup_head(journal->backend, journal->host.allocator,
                           rl_slice(entry->name, entry->name_size), &info.head, &cause);
        if (status == RELIVE_DAMAGED)
            info.damage = cause.message;
        else if (status != RELIVE_OK)
            return rl_fail(error, status, "%s", cause.message);
    }
    relive_status status = each(context, &info);
    if (status != RELIVE_OK)
        return rl_fail(error, status, "the callback ended the listing at " QUOTED, entry->name);
    return RELIVE_OK;
}

static relive_status tell_in_order(relive_journal *journal, const struct listing *listing,
                                   relive_actor_fn *each, void *context, relive_error *error)
{
    const struct table *actors = &listing->census.actors;
    const struct census_entry **sorted =
        rl_allocate_zeroed(journal->host.allocator, actors->count + 1, sizeof *sorted);
    if (!sorted)
        return rl_no_memory(error);
    size_t count = 0;
    for (size_t i = 0; i < actors->capacity; i++) {
        const struct census_entry *entry = actors->slots[i].item;
        if (entry && entry->head.seq) /* one may finish without ever having had an event */
            sorted[count++] = entry;
    }
    qsort(sorted, count, sizeof *sorted, by_name);
    relive_status status = RELIVE_OK;
    for (size_t i = 0; status == RELIVE_OK && i < count; i++)
        status = tell(journal, sorted[i], listing->damaged, each, context, error);
    rl_release(journal->host.allocator, sorted);
    return status;
}

relive_status relive_list_actors(relive_journal *journal, relive_actor_fn *each, void *context,
                                 relive_error *error)
{
    if (!journal || !each)
        return rl_null_argument(error, "a journal and a callback");
    struct listing listing = {.census = rl_census(journal->host.allocator)};
    struct walk walk = {.record = on_record, .damage = on_damage, .context = &listing};
    relive_status status = rl_walk(journal->backend, journal->host.allocator, &walk, error);
    if (status == RELIVE_OK)
        status = tell_in_order(journal, &listing, each, context, error);
    rl_census_free(&listing.census);
    if (status == RELIVE_OK && listing.damaged)
        return rl_fail(error, RELIVE_DAMAGED, "the list of actors may be incomplete: %s",
                       listing.damage.message);
    return status;
}
