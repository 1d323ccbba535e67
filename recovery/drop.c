/* relive_drop_snapshots: deleting the snapshots that replay can do without. */
#include <relive/recovery.h>

#include "base/error.h"
#include "base/options.h"
#include "journal/handle.h"
#include "journal/tenure.h"
#include "journal/writer.h"
#include "snapshot/batch.h"
#include "snapshot/stored.h"

#include <inttypes.h>

enum fate {
    UNMATCHED,
    DROPPED,
    KEPT
};

struct verdict {
    enum fate fate;
    bool stands_in; /* it is intact, and every event after it can be read */
};

/* One actor's snapshots, by rising number. */
struct group {
    const struct snapshot_entry *entries;
    struct verdict *verdicts;
    size_t count;
};

/* `lost_to` gets the highest number that is deleted or damaged, or 0. */
static relive_status find_lost(relive_journal *journal, const char *actor, uint64_t *lost_to,
                               uint64_t *highest, relive_error *cause)
{
    relive_cursor *cursor;
    relive_status status = relive_journal_read(journal, actor, NULL, &cursor, cause);
    if (status != RELIVE_OK) {
        *lost_to = *highest = UINT64_MAX;
        return status == RELIVE_DAMAGED ? RELIVE_OK : status;
    }
    uint64_t seen = relive_cursor_head(cursor).erased ? relive_cursor_head(cursor).deleted_to : 0;
    *lost_to = 0;
    *highest = relive_cursor_head(cursor).seq;
    bool is_gone = relive_cursor_head(cursor).gone;
    while (status == RELIVE_OK || status == RELIVE_DAMAGED || status == RELIVE_HISTORY_GONE) {
        const relive_event *event;
        status = relive_cursor_next(cursor, &event, cause);
        if (status != RELIVE_OK)
            continue;
        if (event->seq != seen + 1)
            *lost_to = event->seq - 1;
        seen = event->seq;
    }
    relive_cursor_close(cursor);
    if (seen != *highest && !is_gone)
        *lost_to = *highest;
    return status == RELIVE_END ? RELIVE_OK : status;
}

/* Whether a snapshot that stays can do the work of this one. Without the kind's code, only one of
 * the same state version is sure to load wherever this one does. */
static bool has_substitute(const struct group *group, size_t index)
{
    const struct snapshot_entry *entry = &group->entries[index];
    for (size_t i = 0; i < group->count; i++) {
        const struct snapshot_entry *other = &group->entries[i];
        if (group->verdicts[i].fate == DROPPED || !group->verdicts[i].stands_in)
            continue;
        if (!group->verdicts[index].stands_in ||
            (other->state_version == entry->state_version &&
             (!other->partial_for || other->partial_for == entry->partial_for)))
            return true;
    }
    return false;
}

/* Takes back the dropping of those that are needed. The oldest are preferred, because the usual
 * reason to drop snapshots is that the newer ones are wrong. */
static relive_status keep_needed(relive_journal *journal, const struct group *group,
                                 relive_error *cause)
{
    uint64_t lost_to, highest;
    relive_status status =
        find_lost(journal, (const char *)group->entries[0].name.data, &lost_to, &highest, cause);
    if (status != RELIVE_OK || !lost_to)
        return status;
    for (size_t i = 0; status == RELIVE_OK && i < group->count; i++) {
        const struct snapshot_entry *entry = &group->entries[i];
        struct verdict *verdict = &group->verdicts[i];
        if (entry->seq >= lost_to && entry->seq <= highest)
            status = rl_snapshot_is_intact(journal, entry, &verdict->stands_in, cause);
    }
    for (size_t i = 0; i < group->count; i++)
        if (group->verdicts[i].fate == DROPPED && group->verdicts[i].stands_in &&
            !has_substitute(group, i))
            group->verdicts[i].fate = KEPT;
    /* If nothing stands in, whatever is left of the actor is all that there is to rescue. */
    for (size_t i = 0; i < group->count; i++)
        if (group->verdicts[i].fate == DROPPED && !has_substitute(group, i))
            group->verdicts[i].fate = KEPT;
    return status;
}

static relive_status judge(struct snapshot_batch *batch, const struct group *group,
                           uint64_t after_position, relive_error *cause)
{
    struct slice name = group->entries[0].name;
    bool any_matches = false;
    for (size_t i = 0; name.size && i < group->count; i++) {
        if (!after_position || group->entries[i].position > after_position) {
            group->verdicts[i].fate = DROPPED;
            any_matches = true;
        }
    }
    relive_status status = any_matches ? keep_needed(batch->journal, group, cause) : RELIVE_OK;
    for (size_t i = 0; status == RELIVE_OK && i < group->count; i++)
        if (group->verdicts[i].fate == DROPPED)
            status = rl_snapshot_batch_remove(batch, name, group->entries[i].seq, cause);
    return status;
}

static relive_status tell(const struct snapshot_list *list, const struct verdict *verdicts,
                          const relive_drop_options *options, relive_error *cause)
{
    for (size_t i = 0; i < list->count; i++) {
        relive_snapshot_fn *each = verdicts[i].fate == DROPPED ? options->dropped : options->kept;
        if (verdicts[i].fate == UNMATCHED || !each)
            continue;
        relive_snapshot snapshot = rl_snapshot_describe(&list->entries[i]);
        relive_status status = each(options->context, &snapshot);
        if (status != RELIVE_OK)
            return rl_fail(cause, status, "the listing was ended by its callback");
    }
    return RELIVE_OK;
}

static void keep_spared(const struct snapshot_batch *batch, const struct snapshot_list *list,
                        struct verdict *verdicts)
{
    for (size_t s = 0; s < batch->spared_count; s++) {
        const struct snapshot_entry *spared = &batch->spared[s].entry;
        for (size_t i = 0; i < list->count; i++)
            if (list->entries[i].seq == spared->seq &&
                rl_slice_equal(list->entries[i].name, spared->name))
                verdicts[i].fate = KEPT;
    }
}

static relive_status drop_listed(relive_journal *journal, const struct tenure *tenure,
                                 const struct snapshot_list *list,
                                 const relive_drop_options *options, relive_error *cause)
{
    const struct allocator *allocator = rl_journal_host(journal)->allocator;
    struct verdict *verdicts = rl_allocate_zeroed(allocator, list->count, sizeof *verdicts);
    if (!verdicts)
        return rl_no_memory(cause);
    struct snapshot_batch batch = rl_snapshot_batch(journal);
    /* A trim may come and go between the judging and the commit; and while the store is reopening,
     * a deletion that cannot be seen may turn out to be there. */
    rl_pins_watch(journal);
    uint64_t failures;
    relive_status status =
        options->dry_run ? RELIVE_OK
                         : rl_writer_check_ready(rl_journal_writer(journal), &failures, cause);
    for (size_t first = 0; status == RELIVE_OK && first < list->count;) {
        struct group group = {list->entries + first, verdicts + first,
                              rl_snapshots_of_one_actor(list, first)};
        status = judge(&batch, &group, options->after_position, cause);
        first += group.count;
    }
    if (status == RELIVE_OK && !rl_tenure_is_intact(journal, tenure))
        status =
            rl_fail(cause, RELIVE_CONFLICT, "another node has taken shards meanwhile; try again");
    if (status == RELIVE_OK && !options->dry_run)
        status = rl_snapshot_batch_commit(&batch, cause);
    rl_pins_unwatch(journal);
    keep_spared(&batch, list, verdicts);
    if (status == RELIVE_OK)
        status = tell(list, verdicts, options, cause);
    rl_snapshot_batch_free(&batch);
    rl_release(allocator, verdicts);
    return status;
}

static void leave_to_other_nodes(relive_journal *journal, shard_set held,
                                 struct snapshot_list *list, const relive_drop_options *options)
{
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++)
        if (rl_shards_have_name(held, list->entries[i].name))
            list->entries[kept++] = list->entries[i];
    uint64_t left = list->count - kept;
    list->count = kept;
    if (options->elsewhere)
        *options->elsewhere = left;
    else if (left)
        rl_log(&journal->host, RELIVE_LOG_INFO, RELIVE_OK, NULL,
               "%" PRIu64 " snapshots were left to the nodes that hold their shards", left);
}

relive_status relive_drop_snapshots(relive_journal *journal, const relive_drop_options *options,
                                    relive_error *error)
{
    relive_drop_options settings;
    struct slice name = {0};
    relive_status status =
        rl_options_read(&settings, sizeof settings, options, "relive_drop_options", error);
    if (status == RELIVE_OK && !(journal && settings.dry_run))
        status = rl_journal_check_may_change(journal, error);
    if (status == RELIVE_OK && settings.actor)
        status = rl_actor_name_check(settings.actor, &name, error);
    if (status != RELIVE_OK)
        return status;

    /* A snapshot that damage hides can only make us keep more, so the rest are still judged. */
    struct snapshot_list list = rl_snapshot_list(rl_journal_host(journal)->allocator);
    struct tenure tenure =
        rl_tenure_begin(journal, name.size ? rl_shard_bit(rl_shard_of_name(name)) : ALL_SHARDS);
    status = name.size ? rl_shards_check_name(tenure.shards, name, error) : RELIVE_OK;
    if (status == RELIVE_OK)
        status = rl_snapshots_list(journal, name, &list, error);
    leave_to_other_nodes(journal, tenure.shards, &list, &settings);
    if (list.count && (status == RELIVE_OK || status == RELIVE_DAMAGED)) {
        relive_error cause;
        relive_status dropped = drop_listed(journal, &tenure, &list, &settings, &cause);
        if (dropped != RELIVE_OK)
            status = rl_fail(error, dropped, "cannot drop snapshots: %s", cause.message);
    }
    rl_tenure_end(journal, &tenure);
    rl_snapshot_list_free(&list);
    return status;
}
