/* Looking up what a new snapshot covers. */
#include "snapshot/coverage.h"

#include "base/error.h"
#include "snapshot/content.h"
#include "snapshot/stored.h"

/* How far the actor's events are accounted for. */
struct survey {
    uint64_t seq;
    uint64_t position;
    int64_t latest_time;
};

/* The newest stored snapshot up to `seq` has looked at the events before it. */
static relive_status start_from_stored(relive_journal *journal, const struct snapshot_list *stored,
                                       uint64_t seq, struct survey *survey, relive_error *cause)
{
    struct stored_snapshot older = rl_stored_snapshot(stored->arena.allocator);
    relive_status status = RELIVE_NOT_FOUND;
    for (size_t i = stored->count; i-- > 0 && rl_snapshot_is_unreadable(status);)
        if (stored->entries[i].seq <= seq)
            status = rl_stored_snapshot_read(journal, &stored->entries[i], &older, cause);
    if (status == RELIVE_OK)
        *survey = (struct survey){older.entry.seq, older.entry.position, older.latest_time};
    rl_stored_snapshot_free(&older);
    return rl_snapshot_is_unreadable(status) ? RELIVE_OK : status;
}

static relive_status survey_events(relive_journal *journal, const struct snapshot_entry *entry,
                                   relive_head head, struct survey *survey, relive_error *cause)
{
    if (survey->seq == entry->seq)
        return RELIVE_OK;
    relive_range range = {survey->seq + 1, entry->seq, UINT64_MAX};
    relive_cursor *cursor;
    relive_status status =
        rl_journal_read_from(journal, entry->name, head, &range, survey->position, &cursor, cause);
    if (status != RELIVE_OK)
        return status;
    while (status == RELIVE_OK || status == RELIVE_DAMAGED) {
        const relive_event *event;
        status = relive_cursor_next(cursor, &event, cause);
        if (status != RELIVE_OK)
            continue;
        int64_t time = event->seq == survey->seq + 1 ? event->time : LATEST_TIME_UNKNOWN;
        *survey = (struct survey){event->seq, event->position,
                                  time > survey->latest_time ? time : survey->latest_time};
    }
    relive_cursor_close(cursor);
    return status == RELIVE_END || status == RELIVE_HISTORY_GONE ? RELIVE_OK : status;
}

/* For a snapshot whose own event is gone. It stays 0, which is always true, if damage hides it. */
static relive_status find_position_before_next(relive_journal *journal,
                                               const struct snapshot_entry *entry,
                                               uint64_t *position, relive_error *cause)
{
    /* The totals come first, so that an event which the cursor does not see lies after them. */
    struct backend *backend = rl_journal_backend(journal);
    struct totals totals;
    relive_status status = backend->table->totals(backend, &totals, cause);
    relive_range next = {entry->seq + 1, UINT64_MAX, 1};
    relive_cursor *cursor = NULL;
    const relive_event *event = NULL;
    if (status == RELIVE_OK)
        status =
            relive_journal_read(journal, (const char *)entry->name.data, &next, &cursor, cause);
    if (status == RELIVE_OK)
        status = relive_cursor_next(cursor, &event, cause);
    if (status == RELIVE_OK || status == RELIVE_END)
        *position = status == RELIVE_OK ? event->position - 1 : totals.position;
    if (cursor)
        relive_cursor_close(cursor);
    return status == RELIVE_END || status == RELIVE_DAMAGED ? RELIVE_OK : status;
}

relive_status rl_snapshot_coverage(relive_journal *journal, const struct new_snapshot *snapshot,
                                   relive_head head, const struct snapshot_list *stored,
                                   struct coverage *coverage, relive_error *error)
{
    const struct snapshot_entry *entry = &snapshot->entry;
    struct survey survey = {.latest_time = INT64_MIN};
    relive_error cause;
    relive_status status = RELIVE_OK;
    /* Stamps never fall, so the last event speaks for all that have no time of their own. */
    if (snapshot->has_latest_time && entry->seq > head.deleted_to)
        survey = (struct survey){entry->seq - 1, entry->position ? entry->position - 1 : 0,
                                 snapshot->latest_time};
    else
        status = start_from_stored(journal, stored, entry->seq, &survey, &cause);
    if (status == RELIVE_OK)
        status = survey_events(journal, entry, head, &survey, &cause);

    *coverage = (struct coverage){survey.position, survey.latest_time};
    if (status == RELIVE_OK && survey.seq != entry->seq) {
        *coverage = (struct coverage){entry->position, LATEST_TIME_UNKNOWN};
        if (!entry->position)
            status = find_position_before_next(journal, entry, &coverage->position, &cause);
    }
    return status == RELIVE_OK ? RELIVE_OK : rl_fail(error, status, "%s", cause.message);
}
