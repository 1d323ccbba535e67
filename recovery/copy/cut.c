/* Copying a store that is in use. No read lasts, so the owner can use its pages again; the price is
 * that the source changes under the copy, which moves its goal until it is consistent:
 *
 * 1. The goal is where the log ended after the last snapshot was read, so none is ahead of it.
 * 2. A rewrite drops only what a later record has made void. So if one has overtaken the copy, the
 *    goal moves to the log's end, and the agendas are compared: see pending.h.
 * 3. A deletion may rest on a snapshot that is newer than those copied, or may void them. That
 *    actor's are then copied again.
 *
 * Each round has only what was committed during the one before to deal with, so rounds shrink.
 * Where they do not, because the owner outruns the copy, it gives up. */
#include "recovery/copy/pending.h"

#include "base/hash.h"
#include "journal/handle.h"
#include "snapshot/stored.h"

enum {
    MOST_ROUNDS = 1000,
    /* How many newer records it will chase: so many for each that it began with, and some more. */
    CHASE_FACTOR = 8,
    CHASE_SLACK = 1 << 20,
};

/* An actor that has snapshots, or needs some. */
struct holder {
    struct slice name;
    uint64_t *seqs; /* of those that are copied, rising */
    size_t count;
    bool is_stale;
    struct holder *next_stale;
};

struct cut {
    struct copy *copy;
    relive_journal *source;
    uint64_t began_at; /* the log's end, before any snapshot was read */
    struct extent goal;
    uint64_t rewrites; /* as of the last that it has allowed for */
    bool was_overtaken;
    uint64_t rounds;
    uint64_t older_records; /* copied, up to `began_at` */
    uint64_t newer_records;
    uint64_t reached;
    int64_t recorded;
    struct table pending;
    struct table holders;
    struct holder *stale;
    struct arena arena;
    struct record_list records;
    struct snapshot_list listed; /* one actor's */
    struct buffer content;
};

static relive_status read_extent(const struct cut *cut, struct extent *extent, relive_error *error)
{
    return cut->source->backend->table->read_extent(cut->source->backend, extent, error);
}

/* Before the goal moves. */
static relive_status check_gaining(const struct cut *cut, relive_error *error)
{
    if (cut->rounds < MOST_ROUNDS &&
        cut->newer_records <= CHASE_FACTOR * cut->older_records + CHASE_SLACK)
        return RELIVE_OK;
    return rl_fail(error, RELIVE_OVERLOADED,
                   "the store deletes history faster than a copy can follow; try again when it is "
                   "less busy, or no trim or compaction is running");
}

static struct holder *find_holder(struct cut *cut, struct slice name)
{
    struct table_search search = rl_table_search(&cut->holders, rl_hash(name, 0));
    struct holder *holder;
    while ((holder = rl_table_match(&cut->holders, &search)))
        if (rl_slice_equal(holder->name, name))
            return holder;
    const char *copied = rl_arena_copy_text(&cut->arena, name.data, name.size);
    holder = copied ? rl_arena_allocate(&cut->arena, sizeof *holder) : NULL;
    if (!holder || !rl_table_insert(&cut->holders, search.hash, holder))
        return NULL;
    *holder = (struct holder){.name = rl_slice(copied, name.size)};
    return holder;
}

/* In the place of those that the copy has. RELIVE_NOT_FOUND if one has been pruned meanwhile. */
static relive_status copy_listed(struct cut *cut, struct holder *holder,
                                 const struct snapshot_entry *entries, size_t count,
                                 relive_error *error)
{
    relive_status status = RELIVE_OK;
    while (holder->count && status == RELIVE_OK)
        status = rl_load_remove_snapshot(cut->copy->load, holder->name,
                                         holder->seqs[--holder->count], error);
    if (count && !(holder->seqs = rl_arena_allocate(&cut->arena, count * sizeof *holder->seqs)))
        return rl_no_memory(error);
    for (size_t i = 0; i < count && status == RELIVE_OK; i++) {
        holder->seqs[holder->count++] = entries[i].seq;
        status = rl_copy_snapshot(cut->copy, cut->source, &entries[i], &cut->content, error);
    }
    return status;
}

static relive_status copy_again(struct cut *cut, struct holder *holder, relive_error *error)
{
    relive_status status = RELIVE_NOT_FOUND;
    for (int tries = 0; status == RELIVE_NOT_FOUND && tries < SNAPSHOT_MOST_LISTINGS; tries++) {
        status = rl_snapshots_list(cut->source, holder->name, &cut->listed, error);
        if (status == RELIVE_OK)
            status = copy_listed(cut, holder, cut->listed.entries, cut->listed.count, error);
    }
    if (status == RELIVE_NOT_FOUND)
        return rl_context(error, RELIVE_DAMAGED, "a snapshot is listed and cannot be read");
    return status;
}

static relive_status copy_snapshots(struct cut *cut, relive_error *error)
{
    struct snapshot_list all = rl_snapshot_list(cut->arena.allocator);
    relive_status status = rl_snapshots_list(cut->source, rl_slice(NULL, 0), &all, error);
    for (size_t first = 0, count; first < all.count && status == RELIVE_OK; first += count) {
        count = rl_snapshots_of_one_actor(&all, first);
        struct holder *holder = find_holder(cut, all.entries[first].name);
        status = holder ? copy_listed(cut, holder, &all.entries[first], count, error)
                        : rl_no_memory(error);
        if (status == RELIVE_NOT_FOUND)
            status = copy_again(cut, holder, error);
    }
    rl_snapshot_list_free(&all);
    return status;
}

static bool note_deletion(struct cut *cut, const struct record *record)
{
    struct deletion deletion;
    if (!rl_record_deletion(record, &deletion))
        return true;
    struct holder *holder = find_holder(cut, record->name);
    if (!holder)
        return false;
    /* One that leaves no event may be meant to leave no state. */
    bool is_covered = holder->count && holder->seqs[holder->count - 1] >= deletion.deleted_to &&
                      deletion.deleted_to < record->seq_before;
    if (!is_covered && !holder->is_stale) {
        holder->is_stale = true;
        holder->next_stale = cut->stale;
        cut->stale = holder;
    }
    return true;
}

static relive_status copy_record(struct cut *cut, const struct record *record,
                                 const struct record_place *place, relive_error *error)
{
    if (place->position > cut->began_at && !note_deletion(cut, record))
        return rl_no_memory(error);
    cut->recorded = place->recorded;
    ++*(place->position > cut->began_at ? &cut->newer_records : &cut->older_records);
    relive_status status = rl_pending_fold(&cut->pending, record, place->position, error);
    return status == RELIVE_OK ? rl_load_record(cut->copy->load, record->bytes, place->position,
                                                place->recorded, error)
                               : status;
}

static relive_status copy_log(struct cut *cut, relive_error *error)
{
    struct backend *backend = cut->source->backend;
    struct record_list *records = &cut->records;
    relive_status status = RELIVE_OK;
    while (cut->reached < cut->goal.last && status == RELIVE_OK) {
        struct scan scan = {.after = cut->reached};
        struct extent now;
        rl_record_list_clear(records);
        status = backend->table->read_log(backend, &scan, records, error);
        if (status == RELIVE_OK)
            status = read_extent(cut, &now, error);
        if (status != RELIVE_OK)
            return status;
        /* A goal that was set before the read lies within a log that the read has ended. */
        uint64_t read_to = scan.more || scan.after > cut->goal.last ? scan.after : cut->goal.last;
        if (now.rewrites != cut->rewrites && cut->reached < now.rewritten_to) {
            cut->rewrites = now.rewrites;
            cut->goal = now;
            cut->was_overtaken = true;
            status = check_gaining(cut, error);
        }
        cut->reached = read_to < cut->goal.last ? read_to : cut->goal.last;
        for (size_t i = 0; i < records->count && status == RELIVE_OK; i++) {
            struct record record = rl_record_list_get(records, i);
            if (records->places[i].position <= cut->reached)
                status = copy_record(cut, &record, &records->places[i], error);
        }
    }
    return status;
}

static relive_status catch_up(struct cut *cut, relive_error *error)
{
    relive_status status = RELIVE_OK;
    do {
        status = check_gaining(cut, error);
        cut->rounds++;
        if (status == RELIVE_OK && cut->was_overtaken)
            status = rl_pending_compare(&cut->pending, cut->source, error);
        cut->was_overtaken = false;
        for (; cut->stale && status == RELIVE_OK; cut->stale = cut->stale->next_stale) {
            cut->stale->is_stale = false;
            status = copy_again(cut, cut->stale, error);
        }
        if (status == RELIVE_OK)
            status = read_extent(cut, &cut->goal, error);
        if (status == RELIVE_OK)
            status = copy_log(cut, error);
    } while (status == RELIVE_OK && (cut->was_overtaken || cut->stale));
    return status;
}

static relive_status seal(struct cut *cut, relive_error *error)
{
    struct backend *backend = cut->source->backend;
    struct record_place last = {.position = cut->reached, .recorded = cut->recorded};
    /* Damage that hides the log's true end is told only to a read that gets there. */
    rl_record_list_clear(&cut->records);
    relive_status status = backend->table->read_log(backend, &(struct scan){.after = cut->reached},
                                                    &cut->records, error);
    if (status == RELIVE_OK)
        status = rl_pending_remove_marked(&cut->pending, cut->copy, &last, error);
    if (status != RELIVE_OK)
        return status;
    struct forgotten forgotten = cut->goal.forgotten;
    if (last.position > cut->reached || forgotten.before > last.position)
        forgotten.before = last.position;
    rl_load_set_forgotten(cut->copy->load, forgotten);
    struct totals totals;
    bool are_ours = backend->table->totals(backend, &totals, NULL) == RELIVE_OK &&
                    totals.position <= cut->reached;
    return rl_load_seal(cut->copy->load, last.position, are_ours ? &totals : NULL,
                        &cut->copy->journal, error);
}

relive_status rl_copy_cut(struct copy *copy, relive_journal *source, relive_error *error)
{
    const struct allocator *allocator = copy->host->allocator;
    struct cut cut = {.copy = copy,
                      .source = source,
                      .pending = rl_table(allocator),
                      .holders = rl_table(allocator),
                      .arena = rl_arena(allocator),
                      .records = rl_record_list(allocator),
                      .listed = rl_snapshot_list(allocator),
                      .content = rl_buffer(allocator)};
    relive_status status = rl_copy_begin_like(copy, source, error);
    if (status == RELIVE_OK)
        status = read_extent(&cut, &cut.goal, error);
    cut.began_at = cut.goal.last;
    cut.rewrites = cut.goal.rewrites;
    if (status == RELIVE_OK)
        status = copy_snapshots(&cut, error);
    if (status == RELIVE_OK)
        status = catch_up(&cut, error);
    if (status == RELIVE_OK)
        status = seal(&cut, error);
    rl_table_free_items(&cut.pending);
    rl_table_free(&cut.holders);
    rl_arena_free(&cut.arena);
    rl_record_list_free(&cut.records);
    rl_snapshot_list_free(&cut.listed);
    rl_buffer_free(&cut.content);
    return status;
}
