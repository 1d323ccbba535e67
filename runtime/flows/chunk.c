/* One chunk of rows: stored, taken through the nodes, written to the logs, and marked as done.
 *
 * Up to that mark everything can be done again with the same outcome: the actors answer from their
 * command ids, and a log file is first cut back to the length in the mark before. */
#include "base/error.h"
#include "runtime/flows/driver.h"

#include <relive/limits.h>

relive_status rl_flow_add_row(struct flow *flow, struct slice json, int64_t time,
                              struct passage **added, relive_error *error)
{
    struct passage *row = rl_arena_allocate(&flow->arena, sizeof *row);
    const char *text = rl_arena_copy_text(&flow->arena, json.data, json.size);
    if (!row || !text || !rl_buffer_reserve(&flow->rows, sizeof(void *)))
        return rl_no_memory(error);
    rl_append_pointer(&flow->rows, row);
    *row =
        (struct passage){.json = text, .time = time, .row = (uint32_t)PASSAGE_COUNT(&flow->rows)};
    *added = row;
    return RELIVE_OK;
}

relive_status rl_passage_parse(struct flow *flow, struct passage *passage, relive_error *error)
{
    return passage->tree ? RELIVE_OK
                         : rl_json_parse(rl_slice_of(passage->json), RELIVE_MAX_NESTING,
                                         &flow->arena, &passage->tree, error);
}

/* By row, and within a row after those that are there. So the order does not depend on where
 * chunks end. */
static relive_status merge(struct buffer *into, const struct buffer *from, relive_error *error)
{
    size_t old = PASSAGE_COUNT(into), added = PASSAGE_COUNT(from);
    if (from->failed || !rl_buffer_extend(into, from->size))
        return rl_no_memory(error);
    struct passage **all = PASSAGES(into);
    for (size_t end = old + added; added;)
        if (old && all[old - 1]->row > PASSAGES(from)[added - 1]->row)
            all[--end] = all[--old];
        else
            all[--end] = PASSAGES(from)[--added];
    return RELIVE_OK;
}

static struct outlet *outlet_for(struct flow *flow, const char *file)
{
    for (size_t i = 0; i < flow->outlet_count; i++) {
        const char *other = flow->outlets[i].file;
        if (other && file ? strcmp(other, file) == 0 : other == file)
            return &flow->outlets[i];
    }
    flow->outlets[flow->outlet_count] = (struct outlet){file, rl_buffer(flow->host.allocator)};
    return &flow->outlets[flow->outlet_count++];
}

static void note_length(struct buffer *done, const char *file, struct flow_extent extent)
{
    rl_buffer_append_sized(done, rl_slice_with_nul(file));
    rl_buffer_append_varint(done, extent.length);
    rl_buffer_append_varint(done, extent.seal);
}

relive_status rl_flow_open_outlets(struct flow *flow, relive_error *error)
{
    const struct flow_spec *spec = flow->cast.spec;
    const struct flow_sink *sink = &flow->options.sink;
    for (size_t i = 0; i < spec->node_count; i++)
        if (spec->nodes[i].type == NODE_LOG)
            outlet_for(flow, spec->nodes[i].file);
    struct buffer done = rl_buffer(flow->host.allocator);
    relive_status status = RELIVE_OK;
    for (size_t i = 0; status == RELIVE_OK && i < flow->outlet_count; i++) {
        const char *file = flow->outlets[i].file;
        if (!file)
            continue;
        const struct mark *mark = rl_marks_find(&flow->ledger.files, file);
        struct flow_progress known = mark ? mark->progress : (struct flow_progress){0};
        struct flow_extent extent = {known.rows, known.hash};
        status = sink->open(sink->context, file, mark != NULL, &extent, error);
        if (!mark || extent.length != known.rows || extent.seal != known.hash)
            note_length(&done, file, extent);
    }
    if (status == RELIVE_OK && (done.size || done.failed))
        status = rl_flow_record(flow, EVENT_LENGTHS, &done, error);
    rl_buffer_free(&done);
    return status;
}

static relive_status write_lines(struct flow *flow, relive_error *error)
{
    const struct flow_sink *sink = &flow->options.sink;
    struct buffer lines = rl_buffer(flow->host.allocator), done = lines;
    relive_status status = RELIVE_OK;
    for (size_t i = 0; status == RELIVE_OK && i < flow->outlet_count; i++) {
        struct outlet *outlet = &flow->outlets[i];
        if (!outlet->passages.size)
            continue;
        rl_buffer_clear(&lines);
        for (size_t j = 0; j < PASSAGE_COUNT(&outlet->passages); j++) {
            rl_buffer_append_text(&lines, PASSAGES(&outlet->passages)[j]->json);
            rl_buffer_append_u8(&lines, '\n');
        }
        rl_buffer_clear(&outlet->passages);
        struct flow_extent extent = {0};
        status = lines.failed ? rl_no_memory(error)
                              : sink->write(sink->context, outlet->file, rl_buffer_slice(&lines),
                                            &extent, error);
        if (outlet->file)
            note_length(&done, outlet->file, extent);
    }
    if (status == RELIVE_OK)
        status = rl_flow_record(flow, EVENT_DONE, &done, error);
    rl_buffer_free(&lines);
    rl_buffer_free(&done);
    return status;
}

static relive_status run_node(struct flow *flow, const struct chunk *chunk, size_t index,
                              relive_error *error)
{
    const struct flow_node *node = &flow->cast.spec->nodes[index];
    struct buffer emitted = rl_buffer(flow->host.allocator);
    relive_status status =
        node->source_count ? RELIVE_OK : merge(&flow->inputs[index], &flow->rows, error);
    if (status == RELIVE_OK)
        status = rl_flow_route(flow, chunk, &flow->cast.roles[index], &emitted, error);
    rl_buffer_free(&flow->inputs[index]);
    if (status == RELIVE_OK && node->type == NODE_LOG)
        status = merge(&outlet_for(flow, node->file)->passages, &emitted, error);
    for (size_t i = 0; !status && node->type != NODE_LOG && i < node->target_count; i++)
        status = merge(&flow->inputs[node->targets[i]], &emitted, error);
    rl_buffer_free(&emitted);
    return status;
}

static relive_status read_rows(struct flow *flow, struct reader *reader, bool is_recorded,
                               relive_error *error)
{
    while (reader->left) {
        int64_t time = is_recorded ? 0 : (int64_t)rl_read_u64(reader);
        struct passage *row;
        relive_status status = rl_flow_add_row(flow, rl_read_sized(reader), time, &row, error);
        if (status != RELIVE_OK)
            return status;
        row->readings = rl_read_sized(reader);
    }
    return reader->failed ? rl_fail(error, RELIVE_INCOMPATIBLE, "the stored input makes no sense")
                          : RELIVE_OK;
}

/* The rows are read back from the stored chunk, unless they are still at hand. */
relive_status rl_flow_resume(struct flow *flow, relive_error *error)
{
    if (!flow->ledger.chunk.size)
        return RELIVE_OK;
    struct reader reader = rl_reader(rl_buffer_slice(&flow->ledger.chunk));
    struct chunk chunk = {.head = rl_chunk_head_read(&reader)};
    chunk.alarms = rl_read_sized(&reader);
    relive_status status =
        flow->rows.size ? RELIVE_OK : read_rows(flow, &reader, chunk.head.is_recorded, error);
    for (size_t i = 0; chunk.head.is_recorded && i < PASSAGE_COUNT(&flow->rows); i++)
        PASSAGES(&flow->rows)[i]->time = chunk.head.now;
    for (size_t i = 0; status == RELIVE_OK && i < flow->cast.spec->node_count; i++)
        status = run_node(flow, &chunk, i, error);
    if (status == RELIVE_OK)
        status = write_lines(flow, error);
    rl_buffer_clear(&flow->rows);
    rl_arena_reset(&flow->arena);
    return status;
}

static relive_status store_chunk(struct flow *flow, size_t alarm_count, relive_error *error)
{
    struct buffer chunk = rl_buffer(flow->host.allocator), names = chunk;
    struct chunk_head head = {.number = flow->ledger.seq + 1,
                              .is_recorded = !flow->options.has_event_time,
                              .now = rl_wall_us(&flow->host),
                              .source = flow->rows.size ? flow->source : NULL,
                              .progress = flow->progress};
    if (head.now < flow->ledger.now)
        head.now = flow->ledger.now; /* so a clock that is set back makes no row late */
    for (size_t i = 0; i < alarm_count; i++)
        rl_buffer_append_sized(&names,
                               rl_slice_with_nul(ITEMS(struct alarm, &flow->alarms)[i].actor));
    rl_chunk_head_write(&chunk, &head);
    rl_buffer_append_sized(&chunk, names.data ? rl_buffer_slice(&names) : rl_slice(NULL, 0));
    rl_buffer_append(&chunk, flow->stored_rows.data, flow->stored_rows.size);
    chunk.failed |= names.failed || flow->stored_rows.failed;
    relive_status status = rl_flow_record(flow, EVENT_CHUNK, &chunk, error);
    rl_buffer_clear(&flow->stored_rows);
    rl_buffer_free(&chunk);
    rl_buffer_free(&names);
    return status;
}

relive_status rl_flow_flush(struct flow *flow, relive_error *error)
{
    size_t count = LENGTH(struct alarm, &flow->alarms);
    if (!flow->rows.size && !count)
        return RELIVE_OK;
    relive_status status = store_chunk(flow, count, error);
    if (status != RELIVE_OK)
        return status;
    struct alarm *alarms = ITEMS(struct alarm, &flow->alarms);
    for (size_t i = 0; i < count; i++) {
        /* If this fails the effect comes again, and finds its window closed. */
        if (alarms[i].effect[0])
            (void)relive_effect_complete(flow->system, alarms[i].effect, NULL, NULL);
        rl_release(flow->host.allocator, alarms[i].actor);
    }
    if (count) {
        flow->alarms.size -= count * sizeof *alarms;
        memmove(alarms, alarms + count, flow->alarms.size);
    }
    return rl_flow_resume(flow, error);
}
