/* The public calls on snapshots: save, load, delete and list. */
#include <relive/snapshot.h>

#include "base/error.h"
#include "base/options.h"
#include "journal/cluster.h"
#include "journal/handle.h"
#include "journal/writer.h"
#include "snapshot/batch.h"
#include "snapshot/stored.h"

#include <inttypes.h>
#include <relive/limits.h>

struct loaded_snapshot {
    relive_snapshot view;
    struct stored_snapshot stored;
    char actor[];
};

static relive_status check_writing(relive_journal *journal, const char *actor, struct slice *name,
                                   relive_error *error)
{
    relive_status status = rl_journal_check_may_change(journal, error);
    return status == RELIVE_OK ? rl_actor_name_check(actor, name, error) : status;
}

static relive_status explain_spared(relive_journal *journal, const struct snapshot_change *change,
                                    relive_error *error)
{
    unsigned shard = rl_shard_of_name(change->entry.name);
    if (!rl_cluster_has_held_since(rl_journal_cluster(journal), shard, change->mark))
        return rl_fail(error, RELIVE_OWNED,
                       "it is in shard %u, which this node did not hold throughout; make the call "
                       "on the node that holds it",
                       shard);
    return rl_fail(error, RELIVE_CONFLICT,
                   "a trim under way rests on the snapshot at %" PRIu64 ", so it stays",
                   change->entry.seq);
}

/* Pruning can wait for another day, but a change that the caller asked for must not pass as made.
 */
static relive_status commit_unless_pinned(struct snapshot_batch *batch, bool asked_to_remove,
                                          relive_error *error)
{
    relive_status status = rl_snapshot_batch_commit(batch, error);
    for (size_t i = 0; status == RELIVE_OK && i < batch->spared_count; i++)
        if (batch->spared[i].remove == asked_to_remove)
            status = explain_spared(batch->journal, &batch->spared[i], error);
    return status;
}

/* ---- Saving ---- */

relive_status rl_snapshot_store_schema(relive_journal *journal,
                                       const ProtobufCMessageDescriptor *descriptor,
                                       relive_error *error)
{
    if (!descriptor)
        return RELIVE_OK;
    struct writer *writer = rl_journal_writer(journal);
    struct turn_request request = {.failures = rl_writer_failures(writer)};
    relive_status status = rl_writer_note_type(writer, descriptor, request.failures, error);
    if (status != RELIVE_OK)
        return status;
    relive_error cause;
    if (rl_writer_commit(writer, &request, &cause) != RELIVE_OK)
        return rl_fail(error, RELIVE_NOT_STORED, "%s", cause.message);
    return RELIVE_OK;
}

static relive_status store_payload(relive_journal *journal, struct snapshot_entry entry,
                                   const struct payload *payload, uint32_t keep,
                                   relive_error *error)
{
    const struct allocator *allocator = rl_journal_host(journal)->allocator;
    size_t size = rl_payload_stored_size(payload);
    uint8_t *bytes = rl_allocate(allocator, size);
    if (!bytes)
        return rl_no_memory(error);
    rl_payload_store(payload, bytes);
    const struct new_snapshot *snapshot =
        &(struct new_snapshot){.entry = entry, .state = {bytes, size}};
    struct snapshot_batch batch = rl_snapshot_batch(journal);
    relive_status status = rl_snapshot_batch_add(&batch, &snapshot, 1, keep, error);
    rl_release(allocator, bytes);
    if (status == RELIVE_OK)
        status = commit_unless_pinned(&batch, false, error);
    rl_snapshot_batch_free(&batch);
    return status;
}

relive_status relive_snapshot_save(relive_journal *journal, const char *actor, uint64_t seq,
                                   const ProtobufCMessage *state,
                                   const relive_snapshot_options *options, relive_error *error)
{
    struct snapshot_entry entry = {.seq = seq};
    relive_snapshot_options settings;
    relive_status status = check_writing(journal, actor, &entry.name, error);
    if (status == RELIVE_OK)
        status =
            rl_options_read(&settings, sizeof settings, options, "relive_snapshot_options", error);
    if (status != RELIVE_OK)
        return status;
    const struct host *host = rl_journal_host(journal);
    entry.state_version = settings.state_version;
    entry.time = settings.has_time ? settings.time : rl_wall_us(host);

    struct payload payload;
    status =
        seq ? rl_payload_check(&payload, state, RELIVE_MAX_SNAPSHOT_BYTES, host->allocator, error)
            : rl_fail(error, RELIVE_INVALID, "events count from 1");
    if (status == RELIVE_OK)
        status = rl_snapshot_store_schema(journal, payload.descriptor, error);
    if (status == RELIVE_OK)
        status = store_payload(journal, entry, &payload, settings.keep, error);
    if (status != RELIVE_OK)
        return rl_context(error, status, "cannot save a snapshot of " QUOTED " at %" PRIu64, actor,
                          seq);
    return RELIVE_OK;
}

/* ---- Loading ---- */

static bool is_in_range(const struct snapshot_entry *entry, const relive_snapshot_bounds *bounds)
{
    return !bounds || (entry->seq >= bounds->from_seq && entry->seq <= bounds->to_seq);
}

/* A damaged snapshot's time is not sure, so it may lie within any. */
static bool may_match(const struct snapshot_entry *entry, const relive_snapshot_bounds *bounds)
{
    return is_in_range(entry, bounds) &&
           (!bounds || entry->damaged || entry->time <= bounds->until);
}

static bool surely_matches(const struct snapshot_entry *entry, const relive_snapshot_bounds *bounds)
{
    return may_match(entry, bounds) && (!bounds || !entry->damaged || bounds->until == INT64_MAX);
}

/* RELIVE_END if none matches, and RELIVE_NOT_FOUND if the listing is out of date. */
static relive_status read_newest(relive_journal *journal, struct slice name,
                                 const relive_snapshot_bounds *bounds,
                                 struct stored_snapshot *stored, relive_error *cause)
{
    struct snapshot_list list = rl_snapshot_list(stored->content.allocator);
    relive_status status = rl_snapshots_list(journal, name, &list, cause);
    size_t end = list.count;
    while (end && !may_match(&list.entries[end - 1], bounds))
        end--;
    if (status == RELIVE_OK)
        status = end ? rl_stored_snapshot_read(journal, &list.entries[end - 1], stored, cause)
                     : RELIVE_END;
    if (status == RELIVE_OK && !may_match(&stored->entry, bounds))
        status = rl_fail(cause, RELIVE_NOT_FOUND, "its snapshots keep changing");
    rl_snapshot_list_free(&list);
    return status;
}

relive_status relive_snapshot_load(relive_journal *journal, const char *actor,
                                   const relive_snapshot_bounds *bounds, relive_snapshot **snapshot,
                                   relive_error *error)
{
    if (snapshot)
        *snapshot = NULL;
    if (!journal || !snapshot)
        return rl_fail(error, RELIVE_MISUSE,
                       "relive_snapshot_load needs a journal and a place for the snapshot");
    struct slice name;
    relive_status status = rl_actor_name_check(actor, &name, error);
    if (status != RELIVE_OK)
        return status;
    const struct allocator *allocator = rl_journal_host(journal)->allocator;
    struct loaded_snapshot *loaded = rl_allocate(allocator, sizeof *loaded + name.size + 1);
    if (!loaded)
        return rl_no_memory(error);
    memcpy(loaded->actor, actor, name.size + 1);
    loaded->stored = rl_stored_snapshot(allocator);

    relive_error cause;
    status = RELIVE_NOT_FOUND;
    for (int i = 0; i < SNAPSHOT_MOST_LISTINGS && status == RELIVE_NOT_FOUND; i++)
        status = read_newest(journal, name, bounds, &loaded->stored, &cause);
    if (status != RELIVE_OK) {
        relive_snapshot_free(&loaded->view);
        return status == RELIVE_END
                   ? RELIVE_OK
                   : rl_fail(error, status, "actor " QUOTED ": %s", actor, cause.message);
    }
    loaded->stored.entry.name = rl_slice(loaded->actor, name.size);
    loaded->view = rl_snapshot_describe(&loaded->stored.entry);
    loaded->view.state = &loaded->stored.state;
    *snapshot = &loaded->view;
    return RELIVE_OK;
}

void relive_snapshot_free(relive_snapshot *snapshot)
{
    if (!snapshot)
        return;
    struct loaded_snapshot *loaded = CONTAINER_OF(snapshot, struct loaded_snapshot, view);
    rl_stored_snapshot_free(&loaded->stored);
    rl_release(loaded->stored.content.allocator, loaded);
}

/* ---- Deleting and listing ---- */

relive_status relive_snapshot_delete(relive_journal *journal, const char *actor,
                                     const relive_snapshot_bounds *bounds, relive_error *error)
{
    struct slice name;
    relive_status status = check_writing(journal, actor, &name, error);
    if (status != RELIVE_OK)
        return status;
    struct snapshot_batch batch = rl_snapshot_batch(journal);
    status = rl_snapshots_list(journal, name, &batch.stored, error);
    for (size_t i = 0; status == RELIVE_OK && i < batch.stored.count; i++)
        if (surely_matches(&batch.stored.entries[i], bounds))
            status = rl_snapshot_batch_remove(&batch, name, batch.stored.entries[i].seq, error);
    if (status == RELIVE_OK)
        status = commit_unless_pinned(&batch, true, error);
    rl_snapshot_batch_free(&batch);
    if (status != RELIVE_OK)
        return rl_context(error, status, "cannot delete snapshots of " QUOTED, actor);
    return RELIVE_OK;
}

/* `status` is that of the listing. */
static relive_status tell_each(const struct snapshot_list *list, relive_status status,
                               relive_snapshot_fn *each, void *context, relive_error *error)
{
    for (size_t i = 0; i < list->count; i++) {
        relive_snapshot snapshot = rl_snapshot_describe(&list->entries[i]);
        bool is_named = list->entries[i].name.size != 0;
        relive_status told = is_named ? each(context, &snapshot) : RELIVE_OK;
        if (told != RELIVE_OK)
            return rl_fail(error, told, "the listing was ended by its callback");
        if (status == RELIVE_OK && !is_named)
            status = rl_fail(error, RELIVE_DAMAGED, "damage hides the actor of a snapshot");
        else if (status == RELIVE_OK && snapshot.damage)
            status = rl_fail(error, RELIVE_DAMAGED,
                             "actor " QUOTED ": the snapshot at %" PRIu64 " is damaged: %s",
                             snapshot.actor, snapshot.seq, snapshot.damage);
    }
    return status;
}

relive_status relive_list_snapshots(relive_journal *journal, const char *actor,
                                    relive_snapshot_fn *each, void *context, relive_error *error)
{
    if (!journal || !each)
        return rl_fail(error, RELIVE_MISUSE,
                       "relive_list_snapshots needs a journal and a callback");
    struct slice name = {0};
    relive_status status = actor ? rl_actor_name_check(actor, &name, error) : RELIVE_OK;
    if (status != RELIVE_OK)
        return status;
    struct snapshot_list list = rl_snapshot_list(rl_journal_host(journal)->allocator);
    status = rl_snapshots_list(journal, name, &list, error);
    if (status == RELIVE_OK || status == RELIVE_DAMAGED)
        status = tell_each(&list, status, each, context, error);
    rl_snapshot_list_free(&list);
    return status;
}
