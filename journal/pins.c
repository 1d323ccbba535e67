/* Keeping snapshots from under which a trim is deleting events. */
#include "journal/pins.h"

#include "base/hash.h"
#include "journal/cluster.h"
#include "journal/handle.h"
#include "journal/lookup.h"

struct pin_set {
    struct pin_set *next;
    bool is_let_go;
    struct table hashes; /* a collision only keeps another snapshot a little longer */
};

static struct pin_set *add_set(relive_journal *journal)
{
    struct pin_set *set = rl_allocate(journal->host.allocator, sizeof *set);
    if (set) {
        *set = (struct pin_set){.next = journal->pins.sets,
                                .hashes = rl_table(journal->host.allocator)};
        journal->pins.sets = set;
    }
    return set;
}

bool rl_pin(relive_journal *journal, struct pin_set **set, struct slice name, uint64_t seq)
{
    pthread_mutex_lock(&journal->pins.lock);
    if (!*set)
        *set = add_set(journal);
    bool is_pinned = *set && rl_table_insert(&(*set)->hashes, rl_hash(name, seq), *set);
    pthread_mutex_unlock(&journal->pins.lock);
    return is_pinned;
}

static void free_lingering_locked(relive_journal *journal)
{
    for (struct pin_set **link = &journal->pins.sets; *link && !journal->pins.watchers;) {
        struct pin_set *set = *link;
        if (!set->is_let_go) {
            link = &set->next;
            continue;
        }
        *link = set->next;
        rl_table_free(&set->hashes);
        rl_release(journal->host.allocator, set);
    }
}

void rl_unpin(relive_journal *journal, struct pin_set **set)
{
    if (!*set)
        return;
    pthread_mutex_lock(&journal->pins.lock);
    (*set)->is_let_go = true;
    free_lingering_locked(journal);
    pthread_mutex_unlock(&journal->pins.lock);
    *set = NULL;
}

void rl_pins_watch(relive_journal *journal)
{
    pthread_mutex_lock(&journal->pins.lock);
    journal->pins.watchers++;
    pthread_mutex_unlock(&journal->pins.lock);
}

void rl_pins_unwatch(relive_journal *journal)
{
    pthread_mutex_lock(&journal->pins.lock);
    journal->pins.watchers--;
    free_lingering_locked(journal);
    pthread_mutex_unlock(&journal->pins.lock);
}

void rl_trims_hold(relive_journal *journal)
{
    pthread_mutex_lock(&journal->pins.lock);
    journal->pins.holds++;
    pthread_mutex_unlock(&journal->pins.lock);
}

void rl_trims_release(relive_journal *journal)
{
    pthread_mutex_lock(&journal->pins.lock);
    journal->pins.holds--;
    pthread_mutex_unlock(&journal->pins.lock);
}

bool rl_trims_enter(relive_journal *journal)
{
    pthread_mutex_lock(&journal->pins.lock);
    if (!journal->pins.holds)
        return true;
    pthread_mutex_unlock(&journal->pins.lock);
    return false;
}

void rl_trims_leave(relive_journal *journal)
{
    pthread_mutex_unlock(&journal->pins.lock);
}

static bool is_pinned_locked(const struct pins *pins, const struct snapshot_entry *entry)
{
    for (const struct pin_set *set = pins->sets; set; set = set->next) {
        struct table_search search =
            rl_table_search(&set->hashes, rl_hash(entry->name, entry->seq));
        if (rl_table_match(&set->hashes, &search))
            return true;
    }
    return false;
}

/* A snapshot that was on its way when its actor was erased would bring the bytes back. */
static relive_status void_erased_locked(relive_journal *journal, struct snapshot_change *changes,
                                        size_t count, relive_error *error)
{
    for (size_t i = 0; i < count && atomic_load(&journal->has_erased); i++) {
        if (changes[i].remove)
            continue;
        relive_head head;
        relive_status status = rl_lookup_head(journal->backend, journal->host.allocator,
                                              changes[i].entry.name, &head, error);
        if (status != RELIVE_OK)
            return status;
        changes[i].remove = rl_is_snapshot_obsolete(&head, changes[i].entry.seq);
    }
    return RELIVE_OK;
}

bool rl_snapshot_change_is_stale(const struct backend *backend,
                                 const struct snapshot_change *change)
{
    return backend->cluster && change->mark &&
           atomic_load(&backend->cluster->held_since[rl_shard_of_name(change->entry.name)]) >
               change->mark;
}

static shard_set held_shards(const struct backend *backend)
{
    return rl_cluster_is_shared(backend->cluster) ? atomic_load(&backend->cluster->held)
                                                  : ALL_SHARDS;
}

static relive_status change_held_locked(relive_journal *journal, shard_set held,
                                        struct snapshot_change *changes, size_t *count,
                                        relive_error *error)
{
    size_t made = 0;
    for (size_t i = 0; i < *count; i++) {
        struct snapshot_change change = changes[i];
        if (is_pinned_locked(&journal->pins, &change.entry) ||
            rl_snapshot_change_is_stale(journal->backend, &change) ||
            (held != ALL_SHARDS && !(held & rl_shard_bit(rl_shard_of_name(change.entry.name)))))
            continue;
        changes[i] = changes[made];
        changes[made++] = change;
    }
    *count = made;
    relive_status status = void_erased_locked(journal, changes, made, error);
    if (status == RELIVE_OK && made)
        status = journal->backend->table->change_snapshots(journal->backend, changes, made, error);
    return status;
}

relive_status rl_change_unpinned(relive_journal *journal, struct snapshot_change *changes,
                                 size_t count, size_t *made, relive_error *error)
{
    pthread_mutex_lock(&journal->pins.lock);
    *made = count;
    relive_status status;
    /* A shard that goes meanwhile fails them all, so the others' are tried again. */
    shard_set tried, held = held_shards(journal->backend);
    do {
        tried = held;
        status = change_held_locked(journal, tried, changes, made, error);
        held &= held_shards(journal->backend);
    } while (status == RELIVE_NOT_STORED && held != tried);
    pthread_mutex_unlock(&journal->pins.lock);
    return status;
}
