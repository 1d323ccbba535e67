/* Accepting the losses that salvage has marked. */
#include "journal/census.h"
#include "journal/handle.h"
#include "journal/loss.h"
#include "journal/walk.h"

#include <relive/salvage.h>

struct acceptance {
    relive_journal *journal;
    const char *actor; /* or NULL for all */
    struct census census;
    struct record_list scratch;
    struct buffer records;
    uint64_t count;
};

static relive_status note_actor(void *context, const struct record *record, uint64_t position,
                                relive_error *error)
{
    struct acceptance *acceptance = context;
    if (!rl_census_counts(record))
        return RELIVE_OK;
    struct census_entry *entry = rl_census_find(&acceptance->census, record->name);
    if (!entry)
        return rl_no_memory(error);
    rl_census_count(entry, record, position);
    return RELIVE_OK;
}

static relive_status accept_mark(struct acceptance *acceptance, struct slice name,
                                 const relive_head *head, relive_error *error)
{
    struct loss loss;
    rl_record_list_clear(&acceptance->scratch);
    relive_status status =
        rl_loss_find(acceptance->journal->backend, name, &acceptance->scratch, &loss, error);
    if (status != RELIVE_OK || (loss.flags & LOSS_ACCEPTED) || !acceptance->scratch.count)
        return status;
    loss.flags = LOSS_ACCEPTED;
    rl_loss_write(&acceptance->records, name, head, &loss);
    acceptance->count++;
    return RELIVE_OK;
}

/* A name without a record is held by the store's mark, and is let go by one of its own. */
static relive_status accept_unknown(struct acceptance *acceptance, struct slice name,
                                    relive_error *error)
{
    relive_journal *journal = acceptance->journal;
    relive_status status =
        rl_loss_check_store(journal->backend, journal->host.allocator, LOSS_HOLDS, error);
    if (status == RELIVE_OK)
        return rl_fail(error, RELIVE_NOT_FOUND,
                       "there is no actor " QUOTED "; `relive actors --refusing` lists those that "
                       "are held",
                       acceptance->actor);
    if (status != RELIVE_DAMAGED)
        return status;
    rl_loss_write(&acceptance->records, name, &(relive_head){0},
                  &(struct loss){.flags = LOSS_ACCEPTED});
    acceptance->count++;
    return RELIVE_OK;
}

static relive_status gather(struct acceptance *acceptance, relive_error *error)
{
    relive_journal *journal = acceptance->journal;
    struct subject one = {.kind = SUBJECT_HISTORY};
    relive_status status =
        acceptance->actor ? rl_actor_name_check(acceptance->actor, &one.name, error) : RELIVE_OK;
    struct walk walk = {
        .subject = acceptance->actor ? &one : NULL, .record = note_actor, .context = acceptance};
    if (status == RELIVE_OK)
        status = rl_walk(journal->backend, journal->host.allocator, &walk, error);
    const struct table *actors = &acceptance->census.actors;
    for (size_t i = 0; status == RELIVE_OK && i < actors->capacity; i++) {
        const struct census_entry *entry = actors->slots[i].item;
        if (entry && entry->is_marked)
            status = accept_mark(acceptance, rl_slice(entry->name, entry->name_size), &entry->head,
                                 error);
    }
    if (status != RELIVE_OK)
        return status;
    if (!acceptance->actor)
        return accept_mark(acceptance, rl_slice_of(""), &(relive_head){0}, error);
    return actors->count ? RELIVE_OK : accept_unknown(acceptance, one.name, error);
}

/* The writer takes no turn of an actor that refuses. Nobody else has this journal, so the writer is
 * idle, and the marks go straight to the back end. */
static relive_status commit_marks(struct acceptance *acceptance, relive_error *error)
{
    if (acceptance->records.failed)
        return rl_no_memory(error);
    struct backend *backend = acceptance->journal->backend;
    struct commit_turn turn = {.size = acceptance->records.size};
    struct commit commit = {.records = rl_buffer_slice(&acceptance->records),
                            .turns = &turn,
                            .turn_count = 1,
                            .now = rl_wall_us(&acceptance->journal->host)};
    return backend->table->commit(backend, &commit, error);
}

relive_status relive_accept_loss(const char *store, const char *actor, uint64_t *accepted,
                                 relive_error *error)
{
    relive_journal *journal;
    relive_status status = relive_journal_open(store, RELIVE_WRITE, NULL, &journal, error);
    if (status != RELIVE_OK)
        return status;
    const struct allocator *allocator = journal->host.allocator;
    struct acceptance acceptance = {
        journal, actor, rl_census(allocator), rl_record_list(allocator), rl_buffer(allocator), 0};
    status = gather(&acceptance, error);
    if (status == RELIVE_OK && acceptance.count)
        status = commit_marks(&acceptance, error);
    if (accepted)
        *accepted = status == RELIVE_OK ? acceptance.count : 0;
    rl_buffer_free(&acceptance.records);
    rl_record_list_free(&acceptance.scratch);
    rl_census_free(&acceptance.census);
    relive_status closed = relive_journal_close(journal, status == RELIVE_OK ? error : NULL);
    return status == RELIVE_OK ? closed : status;
}
