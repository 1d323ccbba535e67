/* Writing and pruning snapshots. */
#include "snapshot/batch.h"

#include "base/error.h"
#include "journal/cluster.h"
#include "journal/meter.h"
#include "journal/pins.h"
#include "journal/writer.h"
#include "snapshot/stored.h"

#include <inttypes.h>

enum {
    KEPT_CONTENT_BYTES = 1 << 20
};

/* A walk through one actor's snapshots, new and stored, from the newest down. */
struct pruning {
    struct snapshot_batch *batch;
    struct slice name;
    relive_head head;
    uint32_t keep;
    size_t kept;
    bool has_whole; /* one that is intact and not partial is among those kept */
    size_t unseen;  /* how many of the stored ones are still to come */
};

struct snapshot_batch rl_snapshot_batch(relive_journal *journal)
{
    const struct allocator *allocator = rl_journal_host(journal)->allocator;
    return (struct snapshot_batch){.journal = journal,
                                   .mark = rl_cluster_mark(rl_journal_cluster(journal)),
                                   .encoder = rl_snapshot_encoder(allocator),
                                   .stored = rl_snapshot_list(allocator),
                                   .contents = rl_buffer(allocator)};
}

void rl_snapshot_batch_free(struct snapshot_batch *batch)
{
    rl_snapshot_encoder_free(&batch->encoder);
    rl_snapshot_list_free(&batch->stored);
    rl_release(batch->contents.allocator, batch->changes);
    rl_buffer_free(&batch->contents);
    *batch = rl_snapshot_batch(batch->journal);
}

static relive_status add_change(struct snapshot_batch *batch, const struct snapshot_change *change,
                                relive_error *error)
{
    struct snapshot_change *changes =
        rl_grow_array(batch->contents.allocator, batch->changes, &batch->capacity, batch->count + 1,
                      sizeof *changes);
    if (!changes)
        return rl_no_memory(error);
    batch->changes = changes;
    changes[batch->count] = *change;
    changes[batch->count++].mark = batch->mark;
    return RELIVE_OK;
}

relive_status rl_snapshot_batch_remove(struct snapshot_batch *batch, struct slice name,
                                       uint64_t seq, relive_error *error)
{
    struct snapshot_change change = {.remove = true, .entry = {.name = name, .seq = seq}};
    return add_change(batch, &change, error);
}

static bool has_place_left(const struct pruning *pruning)
{
    return !pruning->keep || pruning->kept < pruning->keep;
}

/* Whether a healthy snapshot stays. If so, it is counted. */
static bool admit(struct pruning *pruning, const struct snapshot_entry *entry)
{
    bool whole = !entry->partial_for;
    if (!has_place_left(pruning) && (pruning->has_whole || !whole))
        return false;
    pruning->kept++;
    pruning->has_whole |= whole;
    return true;
}

static relive_status judge_stored(struct pruning *pruning, const struct snapshot_entry *entry,
                                  relive_error *error)
{
    if (!pruning->keep)
        return RELIVE_OK;
    /* One from past the end of the history would pass for good once the history had caught up. */
    if (entry->seq > pruning->head.seq)
        return rl_snapshot_batch_remove(pruning->batch, pruning->name, entry->seq, error);

    /* A listing does not see all damage, so those that recovery would turn to are read before
     * older ones go in their favour: the first to fall back on, and the newest whole one. */
    bool is_fallback = pruning->kept <= 1 && has_place_left(pruning) && pruning->unseen;
    bool healthy = !entry->damaged;
    if (healthy && (is_fallback || (!entry->partial_for && !pruning->has_whole))) {
        relive_status status =
            rl_snapshot_is_intact(pruning->batch->journal, entry, &healthy, error);
        if (status != RELIVE_OK)
            return status;
    }
    bool stays = healthy ? admit(pruning, entry) : has_place_left(pruning) || !pruning->has_whole;
    return stays ? RELIVE_OK
                 : rl_snapshot_batch_remove(pruning->batch, pruning->name, entry->seq, error);
}

static const struct snapshot_entry *next_stored(const struct pruning *pruning)
{
    return pruning->unseen ? &pruning->batch->stored.entries[pruning->unseen - 1] : NULL;
}

static relive_status judge_stored_from(struct pruning *pruning, uint64_t lowest_seq,
                                       relive_error *error)
{
    relive_status status = RELIVE_OK;
    for (const struct snapshot_entry *entry;
         status == RELIVE_OK && (entry = next_stored(pruning)) && entry->seq >= lowest_seq;) {
        pruning->unseen--;
        status = judge_stored(pruning, entry, error);
    }
    return status;
}

static relive_status write_new(struct pruning *pruning, const struct new_snapshot *snapshot,
                               relive_error *error)
{
    struct snapshot_batch *batch = pruning->batch;
    struct coverage coverage;
    relive_status status = rl_snapshot_coverage(batch->journal, snapshot, pruning->head,
                                                &batch->stored, &coverage, error);
    if (status != RELIVE_OK)
        return status;
    size_t start = batch->contents.size;
    struct snapshot_content content = {coverage.latest_time, snapshot->state};
    status = rl_snapshot_encode(&batch->encoder, pruning->name, snapshot->entry.seq, &content,
                                &batch->contents, error);
    if (status != RELIVE_OK)
        return status;
    /* The contents may still move, so the commit fills in where each begins. */
    struct snapshot_change change = {.entry = snapshot->entry,
                                     .content = {.size = batch->contents.size - start}};
    change.entry.position = coverage.position;
    return add_change(batch, &change, error);
}

static relive_status judge_new(struct pruning *pruning, const struct new_snapshot *snapshot,
                               relive_error *error)
{
    const struct snapshot_entry *entry = &snapshot->entry;
    if (entry->seq > pruning->head.seq)
        return rl_fail(error, RELIVE_NOT_FOUND,
                       "event %" PRIu64 " is not stored: the highest is %" PRIu64, entry->seq,
                       pruning->head.seq);
    relive_status status = judge_stored_from(pruning, entry->seq + 1, error);
    const struct snapshot_entry *stored = next_stored(pruning);
    bool replaces = stored && stored->seq == entry->seq;
    bool would_lose_fields = false;
    if (status == RELIVE_OK && replaces && entry->partial_for && !stored->partial_for)
        status = rl_snapshot_is_intact(pruning->batch->journal, stored, &would_lose_fields, error);
    if (status != RELIVE_OK || would_lose_fields || !admit(pruning, entry))
        return status;
    if (replaces)
        pruning->unseen--;
    return write_new(pruning, snapshot, error);
}

static relive_status add_and_prune(struct pruning *pruning,
                                   const struct new_snapshot *const *snapshots, size_t count,
                                   relive_error *error)
{
    struct snapshot_batch *batch = pruning->batch;
    /* Damage that hides stored snapshots is no reason to go without a new one. The head is read
     * after the list, so that no honest snapshot is ahead of it. */
    relive_error cause;
    relive_status status = rl_snapshots_list(batch->journal, pruning->name, &batch->stored, &cause);
    if (status != RELIVE_OK && status != RELIVE_DAMAGED)
        return rl_fail(error, status, "%s", cause.message);
    pruning->unseen = batch->stored.count;
    status = relive_journal_head(batch->journal, (const char *)pruning->name.data, &pruning->head,
                                 error);
    for (size_t i = 0; status == RELIVE_OK && i < count; i++)
        if (i == 0 || snapshots[i]->entry.seq != snapshots[i - 1]->entry.seq)
            status = judge_new(pruning, snapshots[i], error);
    return status == RELIVE_OK ? judge_stored_from(pruning, 0, error) : status;
}

relive_status rl_snapshot_batch_add(struct snapshot_batch *batch,
                                    const struct new_snapshot *const *snapshots, size_t count,
                                    uint32_t keep, relive_error *error)
{
    size_t count_before = batch->count, size_before = batch->contents.size;
    struct pruning pruning = {.batch = batch, .name = snapshots[0]->entry.name, .keep = keep};
    relive_status status = add_and_prune(&pruning, snapshots, count, error);
    if (status != RELIVE_OK) {
        batch->count = count_before;
        batch->contents.size = size_before;
        batch->contents.failed = false; /* a buffer that could not grow keeps what it had */
    }
    return status;
}

static void count_written(const struct snapshot_batch *batch)
{
    struct store_meter *meter = rl_writer_meter(rl_journal_writer(batch->journal));
    for (size_t i = 0; i < batch->count; i++)
        rl_counter_add(&meter->snapshots, !batch->changes[i].remove);
    rl_counter_add(&meter->snapshot_bytes, batch->contents.size);
}

relive_status rl_snapshot_batch_commit(struct snapshot_batch *batch, relive_error *error)
{
    batch->spared_count = 0;
    if (!batch->count)
        return RELIVE_OK;
    struct reader contents = rl_reader(rl_buffer_slice(&batch->contents));
    for (size_t i = 0; i < batch->count; i++)
        batch->changes[i].content = rl_read_bytes(&contents, batch->changes[i].content.size);
    size_t all = batch->count;
    relive_status status =
        rl_change_unpinned(batch->journal, batch->changes, all, &batch->count, error);
    batch->spared = batch->changes + batch->count;
    batch->spared_count = all - batch->count;
    if (status == RELIVE_OK)
        count_written(batch);
    batch->count = 0;
    rl_buffer_reset(&batch->contents, KEPT_CONTENT_BYTES);
    return status;
}
