/* Reading batches back from the journal. */
#include "runtime/flows/series.h"

#include "base/error.h"
#include "runtime/flows/protocol.h"

#include <inttypes.h>

static relive_status add_event(struct series *series, const relive_event *event,
                               struct arena *scratch, relive_error *error)
{
    if (!relive_message_is(event->message, EVENT_INPUT))
        return RELIVE_OK;
    struct slice json;
    json.data = relive_message_data(event->message, &json.size);
    struct arrival arrival;
    rl_arena_reset(scratch);
    relive_status status = rl_arrival_read(json, scratch, &arrival, error);
    if (status != RELIVE_OK || arrival.is_skipped)
        return status;
    const char *text = arrival.input.text;
    if (text && !(arrival.input.text = rl_arena_copy_text(&series->arena, text, strlen(text))))
        return rl_no_memory(error);
    rl_buffer_append(&series->inputs, &arrival.input, sizeof arrival.input);
    rl_buffer_append(&series->seqs, &event->seq, sizeof event->seq);
    return series->inputs.failed || series->seqs.failed ? rl_no_memory(error) : RELIVE_OK;
}

relive_status rl_series_read(relive_journal *journal, const struct claim *claim,
                             struct series *series, relive_error *error)
{
    struct buffer empty = rl_buffer(claim->role->allocator);
    struct arena scratch = rl_arena(claim->role->allocator);
    *series = (struct series){claim->role, empty, empty, empty, scratch};
    relive_range range = {UINT64_MAX, 0, UINT64_MAX};
    for (size_t i = 0; i < LENGTH(struct due_batch, &claim->batches); i++) {
        const struct due_batch *batch = &ITEMS(struct due_batch, &claim->batches)[i];
        range.from_seq = batch->first_seq < range.from_seq ? batch->first_seq : range.from_seq;
        range.to_seq = batch->last_seq;
    }
    relive_cursor *cursor = NULL;
    relive_status status = relive_journal_read(journal, claim->actor, &range, &cursor, error);
    for (uint64_t seq = range.from_seq; status == RELIVE_OK && seq <= range.to_seq; seq++) {
        const relive_event *event;
        status = relive_cursor_next(cursor, &event, error);
        if (status == RELIVE_END || (status == RELIVE_OK && event->seq != seq))
            status = rl_fail(error, RELIVE_HISTORY_GONE,
                             "a batch of " QUOTED " needs its event %" PRIu64
                             ", which was trimmed; erase that actor, or give the flow a new name",
                             claim->actor, seq);
        if (status == RELIVE_OK)
            status = add_event(series, event, &scratch, error);
    }
    relive_cursor_close(cursor);
    rl_arena_free(&scratch);
    return status;
}

void rl_series_free(struct series *series)
{
    rl_buffer_free(&series->inputs);
    rl_buffer_free(&series->seqs);
    rl_buffer_free(&series->picked);
    rl_arena_free(&series->arena);
}

static size_t count_before(const struct series *series, uint64_t seq)
{
    size_t low = 0, high = LENGTH(uint64_t, &series->seqs);
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (ITEMS(uint64_t, &series->seqs)[middle] < seq)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

relive_status rl_series_pick(struct series *series, const struct due_batch *batch,
                             struct members *members, relive_error *error)
{
    const struct flow_span *span = &series->role->span;
    const struct input *inputs = ITEMS(struct input, &series->inputs);
    size_t first = count_before(series, batch->first_seq);
    size_t end = count_before(series, batch->last_seq + 1), last = first;
    *members = (struct members){inputs ? inputs + first : NULL, end - first, first};
    if (span->unit != SPAN_MS || !inputs)
        return RELIVE_OK;
    rl_buffer_clear(&series->picked);
    for (size_t i = first; i < end; i++) {
        if (inputs[i].place < batch->start || inputs[i].place >= batch->start + span->size)
            continue;
        rl_buffer_append(&series->picked, &inputs[i], sizeof *inputs);
        last = i;
    }
    members->inputs = ITEMS(struct input, &series->picked);
    members->count = LENGTH(struct input, &series->picked);
    if (first + members->count != last + 1)
        members->first = SIZE_MAX;
    return series->picked.failed ? rl_no_memory(error) : RELIVE_OK;
}
