/* A cursor over one actor's events. It accounts for every number up to the head, so damage that the
 * back end reports matters only where it leaves a gap, and a gap is told even if it reports none.
 */
#include "journal/cursor.h"

#include "journal/lookup.h"
#include "journal/loss.h"
#include "journal/record_parse.h"

#include <inttypes.h>

struct history {
    relive_cursor cursor;
    uint64_t next_seq;
    uint64_t last_seq;
    uint64_t limit;   /* how many more may be lent */
    uint64_t read_to; /* the last number of the records that were entered */
    size_t name_size;
    char name[];
};

static struct slice name_of(const struct history *history)
{
    return rl_slice(history->name, history->name_size);
}

/* Tells why the events from the next up to `gap_end` are not there, and moves past them. */
OUT_OF_LINE static relive_status pass_gap(struct history *history, uint64_t gap_end,
                                          relive_error *error)
{
    relive_cursor *cursor = &history->cursor;
    relive_journal *journal = cursor->journal;
    uint64_t first = history->next_seq;
    if (gap_end > history->last_seq)
        gap_end = history->last_seq;

    relive_head now = {0};
    relive_status status =
        rl_lookup_head(journal->backend, journal->host.allocator, name_of(history), &now, error);
    if (status != RELIVE_OK && status != RELIVE_DAMAGED)
        return status;
    bool deleted = now.deleted_to >= first;
    if (deleted && now.deleted_to < gap_end)
        gap_end = now.deleted_to;
    struct marked_hole hole = {0};
    if (!deleted)
        status = rl_loss_find_hole(journal->backend, journal->host.allocator, name_of(history),
                                   first, &hole, error);
    uint64_t lost_to = hole.is_accepted ? hole.end : 0;
    if (status != RELIVE_OK && status != RELIVE_DAMAGED)
        return status;
    if (lost_to && lost_to < gap_end)
        gap_end = lost_to;
    history->next_seq = gap_end + 1;
    cursor->has_passed_loss |= lost_to != 0;
    if (lost_to && hole.is_covered && cursor->is_replay)
        return rl_fail(error, RELIVE_HISTORY_GONE,
                       QUOTED ": salvage lost %s, and only a snapshot stands for that",
                       history->name, rl_span_text(first, gap_end).text);
    if (lost_to)
        return RELIVE_OK;
    struct span_text span = rl_span_text(first, gap_end);
    if (deleted)
        return rl_fail(error, RELIVE_HISTORY_GONE,
                       QUOTED ": %s cannot be read: deleted while the history was being read",
                       history->name, span.text);
    if (hole.end)
        return rl_fail(error, RELIVE_DAMAGED,
                       QUOTED
                       ": salvage lost %s; `relive recover STORE --accept-loss ACTOR` accepts that",
                       history->name, span.text);
    bool has_cause = cursor->has_damage;
    cursor->has_damage = false;
    return rl_fail(
        error, RELIVE_DAMAGED, QUOTED ": %s cannot be read: %s", history->name, span.text,
        has_cause ? cursor->damage.message : "missing from the store; run `relive verify`");
}

static relive_status enter_next_record(struct history *history, relive_error *error)
{
    relive_cursor *cursor = &history->cursor;
    struct record record = rl_record_list_parse(&cursor->list, cursor->next_record);
    uint64_t end = record.seq_before + record.event_count;
    if (record.seq_before >= history->next_seq)
        return pass_gap(history, record.seq_before, error);
    if (record.event_count && record.seq_before < history->read_to) {
        uint64_t position = cursor->list.places[cursor->next_record++].position;
        return rl_fail(error, RELIVE_DAMAGED,
                       QUOTED ": event %" PRIu64 " is stored a second time, in the record at "
                              "position %" PRIu64 "; run `relive verify`",
                       history->name, record.seq_before + 1, position);
    }
    if (end < history->next_seq) {
        cursor->next_record++;
        return RELIVE_OK;
    }
    history->read_to = end;
    rl_cursor_enter(cursor, &record);
    return RELIVE_OK;
}

FLATTENED static relive_status next_in_history(relive_cursor *cursor, relive_error *error)
{
    struct history *history = CONTAINER_OF(cursor, struct history, cursor);
    if (cursor->filter && !rl_filter_takes_actor(cursor->filter, name_of(history)))
        return RELIVE_END;
    relive_status status = RELIVE_OK;
    while (status == RELIVE_OK) {
        if (!history->limit || history->next_seq > history->last_seq)
            return RELIVE_END;
        if (!rl_cursor_spend(cursor))
            return RELIVE_TIMEOUT;
        if (cursor->events_left) {
            status = rl_cursor_take_event(cursor, error);
            if (cursor->seq_before_next < history->next_seq)
                continue;
            history->next_seq = cursor->seq_before_next + 1;
            if (status == RELIVE_OK && !rl_cursor_wants_event(cursor))
                continue;
            history->limit -= status == RELIVE_OK;
            return status;
        }
        if (cursor->next_record < cursor->list.count) {
            status = enter_next_record(history, error);
        } else if (cursor->scan.more) {
            struct subject subject = {.kind = SUBJECT_HISTORY, .name = name_of(history)};
            status = rl_cursor_fetch(cursor, &subject, history->next_seq, error);
        } else {
            status = pass_gap(history, history->last_seq, error);
        }
    }
    return status;
}

relive_status rl_journal_read_from(relive_journal *journal, struct slice name, relive_head head,
                                   const relive_range *range, uint64_t after_position,
                                   relive_cursor **cursor, relive_error *error)
{
    static const struct cursor_kind kind = {.next = next_in_history};
    static const relive_range whole = RELIVE_WHOLE_HISTORY;
    if (!range)
        range = &whole;
    relive_cursor *opened =
        rl_cursor_create(journal, &kind, sizeof(struct history) + name.size + 1, after_position);
    if (!opened)
        return rl_no_memory(error);
    struct history *history = CONTAINER_OF(opened, struct history, cursor);
    opened->head = head;
    history->next_seq = range->from_seq > head.deleted_to ? range->from_seq : head.deleted_to + 1;
    history->last_seq = range->to_seq < head.seq ? range->to_seq : head.seq;
    history->limit = range->limit;
    history->name_size = name.size;
    rl_put_slice((uint8_t *)history->name, name);
    *cursor = opened;
    return RELIVE_OK;
}

relive_status relive_journal_read(relive_journal *journal, const char *actor,
                                  const relive_range *range, relive_cursor **cursor,
                                  relive_error *error)
{
    if (cursor)
        *cursor = NULL;
    if (!journal || !cursor)
        return rl_null_argument(error, "a journal and a place for the cursor");
    relive_head head;
    relive_status status = relive_journal_head(journal, actor, &head, error);
    if (status != RELIVE_OK)
        return status;
    return rl_journal_read_from(journal, rl_slice_of(actor), head, range, 0, cursor, error);
}
