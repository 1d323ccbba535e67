/* Listing and reading the snapshots that a store holds. */
#include "snapshot/stored.h"

#include "base/error.h"
#include "snapshot/content.h"

#include <inttypes.h>
#include <stdlib.h>

static const char listed_damage[] = "its stored bytes fail their checks";

static int by_name_and_number(const void *left, const void *right)
{
    const struct snapshot_entry *a = left, *b = right;
    int order = strcmp((const char *)a->name.data, (const char *)b->name.data);
    return order ? order : (a->seq > b->seq) - (a->seq < b->seq);
}

relive_status rl_snapshots_list(relive_journal *journal, struct slice name,
                                struct snapshot_list *list, relive_error *error)
{
    struct backend *backend = rl_journal_backend(journal);
    list->count = 0;
    rl_arena_reset(&list->arena);
    relive_status status = backend->table->list_snapshots(backend, name, list, error);
    if (!name.size && list->count > 1)
        qsort(list->entries, list->count, sizeof *list->entries, by_name_and_number);
    return status;
}

size_t rl_snapshots_of_one_actor(const struct snapshot_list *list, size_t first)
{
    size_t end = first + 1;
    while (end < list->count && rl_slice_equal(list->entries[end].name, list->entries[first].name))
        end++;
    return end - first;
}

relive_snapshot rl_snapshot_describe(const struct snapshot_entry *entry)
{
    return (relive_snapshot){.actor = (const char *)entry->name.data,
                             .seq = entry->seq,
                             .position = entry->position,
                             .time = entry->time,
                             .bytes = entry->bytes,
                             .state_version = entry->state_version,
                             .partial = entry->partial_for != 0,
                             .damage = entry->damaged ? listed_damage : NULL};
}

static relive_status read_and_decode(struct backend *backend, const struct snapshot_entry *listed,
                                     struct stored_snapshot *snapshot, relive_error *error)
{
    if (listed->damaged)
        return rl_fail(error, RELIVE_DAMAGED, "%s", listed_damage);
    rl_buffer_clear(&snapshot->content);
    snapshot->entry = *listed;
    relive_status status = backend->table->read_snapshot(
        backend, listed->name, listed->seq, &snapshot->entry, &snapshot->content, error);
    if (status != RELIVE_OK)
        return status;
    snapshot->entry.name = listed->name;

    struct snapshot_content content;
    status = rl_snapshot_decode(rl_buffer_slice(&snapshot->content), listed->name, listed->seq,
                                &snapshot->decompressed, &content, error);
    if (status != RELIVE_OK)
        return status;
    if (!rl_message_parse(&snapshot->state, content.state))
        return rl_fail(error, RELIVE_DAMAGED, "what it holds is not a payload");
    snapshot->latest_time = content.latest_time;
    rl_arena_reset(&snapshot->arena);
    rl_message_lend(&snapshot->state, &snapshot->arena);
    return RELIVE_OK;
}

relive_status rl_stored_snapshot_read(relive_journal *journal, const struct snapshot_entry *listed,
                                      struct stored_snapshot *snapshot, relive_error *error)
{
    relive_status status = read_and_decode(rl_journal_backend(journal), listed, snapshot, error);
    if (status == RELIVE_OK)
        return RELIVE_OK;
    return rl_context(error, status, "the snapshot at %" PRIu64 " %s", listed->seq,
                      status == RELIVE_DAMAGED ? "is damaged" : "cannot be read");
}

void rl_stored_snapshot_free(struct stored_snapshot *snapshot)
{
    rl_buffer_free(&snapshot->content);
    rl_buffer_free(&snapshot->decompressed);
    rl_arena_free(&snapshot->arena);
}

relive_status rl_snapshot_is_intact(relive_journal *journal, const struct snapshot_entry *listed,
                                    bool *intact, relive_error *error)
{
    struct stored_snapshot snapshot = rl_stored_snapshot(rl_journal_host(journal)->allocator);
    relive_error cause;
    relive_status status = rl_stored_snapshot_read(journal, listed, &snapshot, &cause);
    rl_stored_snapshot_free(&snapshot);
    *intact = status == RELIVE_OK;
    if (*intact || rl_snapshot_is_unreadable(status))
        return RELIVE_OK;
    return rl_fail(error, status, "%s", cause.message);
}
