/* The public calls on cursors, and what histories and feeds share. */
#include "journal/cursor.h"

#include "journal/metadata.h"

#include <inttypes.h>
#include <stdio.h>

OUT_OF_LINE struct span_text rl_span_text(uint64_t first_seq, uint64_t last_seq)
{
    struct span_text span;
    if (first_seq == last_seq)
        (void)snprintf(span.text, sizeof span.text, "event %" PRIu64, first_seq);
    else
        (void)snprintf(span.text, sizeof span.text, "events %" PRIu64 " to %" PRIu64, first_seq,
                       last_seq);
    return span;
}

relive_cursor *rl_cursor_create(relive_journal *journal, const struct cursor_kind *kind,
                                size_t size, uint64_t after_position)
{
    const struct allocator *allocator = journal->host.allocator;
    relive_cursor *cursor = rl_allocate_zeroed(allocator, 1, size);
    if (!cursor)
        return NULL;
    cursor->kind = kind;
    cursor->journal = journal;
    cursor->position = after_position;
    cursor->scan = (struct scan){.after = after_position, .more = true};
    cursor->list = rl_record_list(allocator);
    cursor->decoded = cursor->filter_memory = rl_arena(allocator);
    return cursor;
}

OUT_OF_LINE relive_status rl_cursor_fetch(relive_cursor *cursor, const struct subject *subject,
                                          uint64_t from_seq, relive_error *error)
{
    struct backend *backend = cursor->journal->backend;
    struct scan scan = {.after = cursor->scan.after};
    relive_error cause;
    rl_record_list_clear(&cursor->list);
    cursor->next_record = 0;
    relive_status status =
        subject
            ? backend->table->read_subject(backend, subject, from_seq, &scan, &cursor->list, &cause)
            : backend->table->read_log(backend, &scan, &cursor->list, &cause);
    if (status != RELIVE_OK && status != RELIVE_DAMAGED) {
        rl_record_list_clear(&cursor->list);
        return rl_fail(error, status, "%s", cause.message);
    }
    if (status == RELIVE_DAMAGED) {
        cursor->has_damage = true;
        cursor->damage = cause;
    }
    cursor->scan = scan;
    return RELIVE_OK;
}

relive_status rl_cursor_take_event(relive_cursor *cursor, relive_error *error)
{
    relive_event *event = &cursor->event;
    struct stored_event *stored = &cursor->stored;
    event->seq = ++cursor->seq_before_next;
    event->position = cursor->last_position - --cursor->events_left;
    if (!rl_event_read(&cursor->sections, stored)) {
        cursor->seq_before_next += cursor->events_left;
        cursor->events_left = 0;
        struct span_text span = rl_span_text(event->seq, cursor->seq_before_next);
        return rl_fail(error, RELIVE_DAMAGED,
                       QUOTED ": %s cannot be read: the record at position %" PRIu64
                              " is malformed",
                       event->actor, span.text, cursor->last_position);
    }
    event->time = stored->has_time ? stored->time : event->recorded;
    event->message = rl_message_lend(&stored->message, &cursor->decoded);
    return RELIVE_OK;
}

relive_status rl_cursor_next_within(relive_cursor *cursor, size_t *budget,
                                    const relive_event **event, relive_error *error)
{
    *event = NULL;
    if (cursor->decoded.used)
        rl_arena_reset(&cursor->decoded);
    cursor->budget = *budget;
    relive_status status = cursor->is_event_owed ? RELIVE_OK : cursor->kind->next(cursor, error);
    *budget = cursor->budget;
    if (status != RELIVE_OK)
        return status == RELIVE_TIMEOUT && !*budget ? RELIVE_OK : status;
    cursor->is_event_owed =
        !rl_metadata_lend(cursor->stored.metadata, &cursor->event, &cursor->decoded);
    if (cursor->is_event_owed)
        return rl_no_memory(error);
    cursor->position = cursor->event.position;
    *event = &cursor->event;
    return RELIVE_OK;
}

FLATTENED relive_status relive_cursor_next(relive_cursor *cursor, const relive_event **event,
                                           relive_error *error)
{
    if (!cursor || !event)
        return rl_null_argument(error, "a cursor and a place for the event");
    size_t budget = SIZE_MAX;
    return rl_cursor_next_within(cursor, &budget, event, error);
}

relive_status relive_cursor_filter(relive_cursor *cursor, const relive_filter *filter,
                                   relive_error *error)
{
    if (!cursor)
        return rl_null_argument(error, "a cursor");
    struct arena memory = rl_arena(cursor->journal->host.allocator);
    const relive_filter *copy;
    relive_status status = rl_filter_copy(filter, &memory, &copy, error);
    if (status != RELIVE_OK) {
        rl_arena_free(&memory);
        return status;
    }
    rl_arena_free(&cursor->filter_memory);
    cursor->filter_memory = memory;
    cursor->filter = copy;
    if (copy && (cursor->events_left || cursor->is_event_owed))
        cursor->is_actor_wanted = rl_filter_takes_actor(copy, rl_slice_of(cursor->event.actor));
    cursor->is_event_owed = cursor->is_event_owed && rl_cursor_wants_event(cursor);
    return RELIVE_OK;
}

relive_status relive_cursor_wait(relive_cursor *cursor, uint32_t timeout_ms, relive_error *error)
{
    if (!cursor)
        return rl_null_argument(error, "a cursor");
    if (!cursor->kind->wait)
        return rl_fail(error, RELIVE_MISUSE,
                       "a history ends where it ended when it was opened; wait on a feed");
    relive_status status = rl_journal_check_may_wait(cursor->journal, error);
    if (status != RELIVE_OK)
        return status;
    return cursor->kind->wait(cursor, rl_deadline_in(&cursor->journal->host, timeout_ms), error);
}

relive_head relive_cursor_head(const relive_cursor *cursor)
{
    return cursor ? cursor->head : (relive_head){0};
}

relive_bookmark relive_cursor_bookmark(const relive_cursor *cursor)
{
    relive_bookmark bookmark = {0};
    if (cursor) {
        memcpy(bookmark.store_id, cursor->journal->store_id, sizeof bookmark.store_id);
        bookmark.position = cursor->position;
    }
    return bookmark;
}

void relive_cursor_close(relive_cursor *cursor)
{
    if (!cursor)
        return;
    if (cursor->kind->close)
        cursor->kind->close(cursor);
    rl_arena_free(&cursor->filter_memory);
    rl_arena_free(&cursor->decoded);
    rl_record_list_free(&cursor->list);
    rl_release(cursor->journal->host.allocator, cursor);
}
