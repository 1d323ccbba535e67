/* Copying a store as it was at an earlier position, or saying why that can no longer be known. */
#include "recovery/copy/copy.h"

#include "base/hash.h"
#include "journal/handle.h"
#include "recovery/check.h"
#include "snapshot/stored.h"

#include <inttypes.h>
#include <relive/recovery.h>

/* An actor, as of the cut. */
struct past {
    struct slice name;
    uint64_t seq;
    uint64_t position; /* of its last record */
    uint64_t deleted_to;
    uint64_t missing_to; /* its last event that the log lacks */
    uint8_t finished;    /* the flag, or 0 */
    bool goes_on;        /* it has a record after the cut... */
    uint64_t resumes_at; /* ...and this number before that */
    bool is_trimmed_later;
};

struct rewind {
    struct copy *copy;
    relive_journal *source;
    uint64_t asked;
    uint64_t cut;
    struct record_place last; /* that was loaded */
    uint64_t gap;             /* the last position up to the cut whose record is gone, or 0 */
    struct table actors;
    struct arena arena;
};

static struct past *find_past(struct rewind *rewind, struct slice name)
{
    struct table_search search = rl_table_search(&rewind->actors, rl_hash(name, 0));
    struct past *past;
    while ((past = rl_table_match(&rewind->actors, &search)))
        if (rl_slice_equal(past->name, name))
            return past;
    const char *copied = rl_arena_copy_text(&rewind->arena, name.data, name.size);
    past = copied ? rl_arena_allocate(&rewind->arena, sizeof *past) : NULL;
    if (!past || !rl_table_insert(&rewind->actors, search.hash, past))
        return NULL;
    *past = (struct past){.name = rl_slice(copied, name.size)};
    return past;
}

/* A position whose record is gone counts as a turn's end, unless a turn is open there. */
static relive_status find_cut(void *context, const struct record *record,
                              const struct record_place *place, relive_error *error)
{
    (void)error;
    struct rewind *rewind = context;
    if (place->position <= rewind->asked) {
        if (record->flags & RECORD_END)
            rewind->cut = place->position;
        rewind->last = *place;
        return RELIVE_OK;
    }
    if (rewind->cut == rewind->last.position) {
        uint64_t before = place->position - rl_record_positions(record);
        rewind->cut = before < rewind->asked ? before : rewind->asked;
    }
    return RELIVE_END;
}

static void note_history(struct past *past, const struct record *record, uint64_t position,
                         bool is_later)
{
    if (is_later) {
        if (!past->goes_on)
            past->resumes_at = record->seq_before;
        past->goes_on = true;
        past->is_trimmed_later |= (record->flags & RECORD_DELETION) != 0;
        return;
    }
    struct deletion deletion;
    if (rl_record_deletion(record, &deletion))
        past->deleted_to = deletion.deleted_to;
    if (record->seq_before > past->seq)
        past->missing_to = record->seq_before;
    past->seq = record->seq_before + record->event_count;
    past->position = position;
    past->finished |= record->flags & RECORD_FINISHED;
}

static relive_status copy_record(void *context, const struct record *record,
                                 const struct record_place *place, relive_error *error)
{
    struct rewind *rewind = context;
    bool is_later = place->position > rewind->cut;
    uint64_t before = is_later ? rewind->cut : place->position - rl_record_positions(record);
    /* Position 1 is always the first owner's epoch. */
    if (before > rewind->last.position && before > 1)
        rewind->gap = before;
    if (!(record->flags & RECORD_SYSTEM) && rl_record_is_history(record)) {
        struct past *past = find_past(rewind, record->name);
        if (!past)
            return rl_no_memory(error);
        note_history(past, record, place->position, is_later);
    }
    if (is_later)
        return RELIVE_OK;
    rewind->last = *place;
    return rl_load_record(rewind->copy->load, record->bytes, place->position, place->recorded,
                          error);
}

static relive_status copy_snapshots(struct rewind *rewind, relive_error *error)
{
    struct snapshot_list list = rl_snapshot_list(rewind->arena.allocator);
    struct buffer content = rl_buffer(rewind->arena.allocator);
    relive_status status = rl_snapshots_list(rewind->source, rl_slice(NULL, 0), &list, error);
    for (size_t i = 0; i < list.count && status == RELIVE_OK; i++) {
        const struct snapshot_entry *entry = &list.entries[i];
        struct past *past = find_past(rewind, entry->name);
        if (!past) {
            status = rl_no_memory(error);
        } else if (entry->position <= rewind->cut) {
            /* It may be all that says that events which are gone came before the cut. */
            if (entry->position && entry->seq > past->seq && entry->seq == past->resumes_at)
                past->seq = past->missing_to = entry->seq;
            if (entry->seq <= past->seq)
                status = rl_copy_snapshot(rewind->copy, rewind->source, entry, &content, error);
        }
    }
    rl_buffer_free(&content);
    rl_snapshot_list_free(&list);
    return status;
}

static relive_status fail_trimmed(const struct rewind *rewind, const struct past *past,
                                  relive_error *error)
{
    return rl_fail(error, RELIVE_HISTORY_GONE,
                   QUOTED ": the events that its state at position %" PRIu64
                          " needs were trimmed or erased, and no snapshot of that time stands for "
                          "them; choose a later position, or an earlier backup",
                   (const char *)past->name.data, rewind->cut);
}

static bool lacks_deletion(const struct past *past)
{
    return past->is_trimmed_later && past->missing_to > past->deleted_to;
}

/* Events that a later deletion has taken stay gone, so the copy needs a deletion of its own. */
static relive_status account_for(struct rewind *rewind, const struct past *past,
                                 relive_error *error)
{
    if (past->is_trimmed_later && past->resumes_at > past->seq && rewind->gap > past->position)
        return fail_trimmed(rewind, past, error);
    if (!lacks_deletion(past))
        return RELIVE_OK;
    uint8_t section[DELETION_MAX_BYTES];
    struct record record = {
        .flags = RECORD_END | RECORD_DELETION | past->finished,
        .name = past->name,
        .seq_before = past->seq,
        .sections = rl_deletion_put(
            section, &(struct deletion){.deleted_to = past->missing_to, .stands_in = true})};
    return rl_copy_add(rewind->copy, &record, ++rewind->last.position, rewind->last.recorded,
                       error);
}

/* Whoever uses the journal without actors may delete events that no snapshot stands for. */
static relive_status check_recovers(struct rewind *rewind, const struct past *past,
                                    relive_error *error)
{
    const char *name = (const char *)past->name.data;
    if (!past->deleted_to && !lacks_deletion(past))
        return RELIVE_OK;
    relive_status status = rl_check_recovery(rewind->copy->journal, name, error);
    if (status != RELIVE_HISTORY_GONE)
        return status == RELIVE_NO_MEMORY || status == RELIVE_IO ? status : RELIVE_OK;
    if (!lacks_deletion(past))
        status = rl_check_recovery(rewind->source, name, error);
    if (status == RELIVE_NO_MEMORY || status == RELIVE_IO)
        return status;
    return status == RELIVE_OK || past->is_trimmed_later ? fail_trimmed(rewind, past, error)
                                                         : RELIVE_OK;
}

static relive_status for_each_actor(struct rewind *rewind,
                                    relive_status (*each)(struct rewind *, const struct past *,
                                                          relive_error *),
                                    relive_error *error)
{
    relive_status status = RELIVE_OK;
    for (size_t i = 0; i < rewind->actors.capacity && status == RELIVE_OK; i++)
        if (rewind->actors.slots[i].item)
            status = each(rewind, rewind->actors.slots[i].item, error);
    return status;
}

static relive_status choose_cut(struct rewind *rewind, struct forgotten *forgotten,
                                relive_error *error)
{
    struct backend *backend = rewind->source->backend;
    struct extent extent;
    relive_status status = backend->table->read_extent(backend, &extent, error);
    if (status != RELIVE_OK)
        return status;
    if (rewind->asked > extent.last)
        return rl_fail(error, RELIVE_NOT_FOUND,
                       "the backup ends at position %" PRIu64 ", before %" PRIu64
                       "; leave --to-position out to restore all of it",
                       extent.last, rewind->asked);
    status = rl_copy_walk(rewind->source, find_cut, rewind, error);
    if (status == RELIVE_OK)
        rewind->cut = rewind->asked;
    else if (status != RELIVE_END)
        return status;
    rewind->last = (struct record_place){0};
    *forgotten = rewind->cut < extent.forgotten.from ? (struct forgotten){0} : extent.forgotten;
    if (rewind->cut < forgotten->before)
        return rl_fail(error, RELIVE_HISTORY_GONE,
                       "compaction has dropped finished work, so the timers, messages, effects and "
                       "progress that were pending at positions %" PRIu64 " to %" PRIu64
                       " cannot be known; choose a position outside them, or an earlier backup",
                       forgotten->from, forgotten->before - 1);
    return RELIVE_OK;
}

relive_status rl_copy_rewound(struct copy *copy, relive_journal *source, uint64_t position,
                              relive_error *error)
{
    struct rewind rewind = {.copy = copy,
                            .source = source,
                            .asked = position,
                            .actors = rl_table(copy->host->allocator),
                            .arena = rl_arena(copy->host->allocator)};
    struct forgotten forgotten = {0};
    relive_status status = rl_copy_begin_like(copy, source, error);
    if (status == RELIVE_OK)
        status = choose_cut(&rewind, &forgotten, error);
    if (status == RELIVE_OK)
        status = rl_copy_walk(source, copy_record, &rewind, error);
    if (status == RELIVE_OK)
        status = copy_snapshots(&rewind, error);
    rewind.last.position = rewind.cut;
    if (status == RELIVE_OK)
        status = for_each_actor(&rewind, account_for, error);
    if (status == RELIVE_OK) {
        rl_load_set_forgotten(copy->load, forgotten);
        status = rl_load_seal(copy->load, rewind.cut, NULL, &copy->journal, error);
    }
    if (status == RELIVE_OK)
        status = for_each_actor(&rewind, check_recovers, error);
    rl_table_free(&rewind.actors);
    rl_arena_free(&rewind.arena);
    return status;
}
