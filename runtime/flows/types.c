/* The triggers, updates and batch functions of the built-in types, and the calls to users'. */
#include "runtime/flows/types.h"

#include "base/error.h"
#include "runtime/flows/protocol.h"

enum {
    ZSCORE_WARM_UP = 20 /* more values than this must have come before one is scored */
};

void rl_figures_start(const struct role *role, union figures *figures)
{
    memset(figures, 0, role->words * sizeof(uint64_t));
    if (role->node->type == NODE_FSM)
        figures->fsm_state = role->node->fsm.start;
}

/* Figures are stored as their words, so each must keep its place. */
#define IS_WORD(member, index) (offsetof(union figures, member) == (index) * sizeof(uint64_t))
_Static_assert(IS_WORD(summary.count, 0) && IS_WORD(summary.min, 1) && IS_WORD(summary.max, 2) &&
                   IS_WORD(summary.sum, 3) && IS_WORD(summary.sum_error, 4) &&
                   IS_WORD(summary.origin, 5) && IS_WORD(summary.mean, 6) &&
                   IS_WORD(summary.squares, 7) && IS_WORD(median, 8),
               "docs/format.md gives the order of the figures");

void rl_figures_save(struct buffer *to, const struct role *role, const uint64_t *words)
{
    for (size_t i = 0; i < role->words; i++)
        rl_buffer_append_u64(to, words[i]);
}

void rl_figures_load(struct reader *reader, const struct role *role, uint64_t *words)
{
    for (size_t i = 0; i < role->words; i++)
        words[i] = rl_read_u64(reader);
}

void rl_output_note(relive_flow_output *output, uint8_t note)
{
    rl_buffer_append_u8(output->notes, note);
    rl_buffer_append_varint(output->notes, output->ordinal);
}

static bool is_deeper(const char *json, unsigned levels)
{
    int64_t depth = 0;
    for (bool is_text = false; *json && depth <= levels; json++)
        if (*json == '\\' && json[1])
            json++;
        else if (*json == '"')
            is_text = !is_text;
        else if (!is_text)
            depth += (*json == '[' || *json == '{') - (*json == ']' || *json == '}');
    return depth > levels;
}

static void leave_out_deep(relive_flow_output *output, unsigned levels)
{
    if (*output->excess || output->notes->size >= FLOW_MAX_EMITTED_BYTES) {
        ++*output->excess;
        return;
    }
    rl_buffer_append_u8(output->notes, NOTE_TOO_DEEP);
    rl_buffer_append_varint(output->notes, levels);
}

relive_status relive_flow_emit(relive_flow_output *output, const char *json)
{
    if (!output || output->status != RELIVE_OK)
        return output ? output->status : RELIVE_INVALID;
    unsigned levels = rl_nesting_within(output->wrapping);
    if (json && is_deeper(json, levels)) {
        leave_out_deep(output, levels);
        return RELIVE_OK;
    }
    struct arena arena = rl_arena(output->notes->allocator);
    struct buffer line = rl_buffer(output->notes->allocator);
    relive_flow_object event;
    output->status = rl_object_parse(json ? json : "", &arena, &event, output->error);
    if (output->status == RELIVE_OK) {
        rl_json_write(&line, event.tree);
        /* A failure would come again in each later run, which must first finish this chunk. */
        if (*output->excess || output->notes->size + line.size > FLOW_MAX_EMITTED_BYTES) {
            ++*output->excess;
        } else {
            rl_output_note(output, NOTE_EVENT);
            rl_buffer_append_sized(output->notes, rl_buffer_slice(&line));
        }
        output->notes->failed |= line.failed;
    } else {
        rl_error_prefix(output->error, output->status, "what the trigger emitted");
    }
    rl_buffer_free(&line);
    rl_arena_free(&arena);
    return output->status;
}

static relive_status object_of(const struct role *role, const struct input *input,
                               struct arena *arena, relive_flow_object *object, relive_error *error)
{
    relive_status status = rl_object_parse(input->text ? input->text : "", arena, object, error);
    object->number_field = role->node->number_field;
    object->number = input->value;
    return status;
}

static bool compare(double value, enum comparison op, double threshold)
{
    bool less = value<threshold, greater = value> threshold;
    switch (op) {
    case COMPARE_LESS:
        return less;
    case COMPARE_AT_MOST:
        return !greater;
    case COMPARE_GREATER:
        return greater;
    case COMPARE_AT_LEAST:
        return !less;
    case COMPARE_EQUAL:
        return !less && !greater;
    default:
        return less || greater;
    }
}

static bool passes_filters(const struct flow_node *node, const struct json *event)
{
    for (size_t i = 0; i < node->filters.count; i++) {
        const struct prefix_filter *filter = &node->filters.items[i];
        struct slice text = rl_object_text(event, filter->field);
        size_t size = strlen(filter->prefix);
        bool starts = text.data && text.size >= size && !memcmp(text.data, filter->prefix, size);
        if (starts != filter->include)
            return false;
    }
    return true;
}

static relive_status trigger_on_object(const struct role *role, const union figures *figures,
                                       const struct input *input, relive_flow_output *output)
{
    struct arena arena = rl_arena(role->allocator);
    relive_flow_object event;
    relive_status status = object_of(role, input, &arena, &event, output->error);
    if (status == RELIVE_OK && role->user) {
        status =
            role->user->trigger(&role->params, figures ? figures->fields : NULL, &event, output);
        if (output->status != RELIVE_OK)
            status = output->status;
        else if (status != RELIVE_OK)
            rl_error_set(output->error, status,
                         "the trigger of " QUOTED " returned '%s' for %.200s", role->user->name,
                         relive_status_name(status), event.json);
    } else if (status == RELIVE_OK && passes_filters(role->node, event.tree)) {
        rl_output_note(output, NOTE_PASS);
    }
    rl_arena_free(&arena);
    return status;
}

static bool is_outlier(const struct summary *before, double score, double value)
{
    return before->count > ZSCORE_WARM_UP &&
           value > rl_summary_mean(before) + score * rl_summary_sd(before);
}

relive_status rl_type_trigger(const struct role *role, const union figures *figures,
                              const struct input *input, relive_flow_output *output)
{
    const struct flow_node *node = role->node;
    if (node->type == NODE_FILTER || role->user)
        return trigger_on_object(role, figures, input, output);
    if (node->type == NODE_THRESHOLD &&
        compare(input->value, node->threshold.op, node->threshold.value))
        rl_output_note(output, NOTE_PASS);
    if (node->type == NODE_ZSCORE && figures &&
        is_outlier(&figures->summary, node->score, input->value))
        rl_output_note(output, NOTE_OUTLIER);
    return RELIVE_OK;
}

static void move(const struct flow_node *node, uint64_t *at, const char *input)
{
    const struct fsm_state *state = &node->fsm.states[*at];
    for (size_t i = 0; input && i < state->move_count; i++)
        if (strcmp(state->moves[i].input, input) == 0)
            *at = state->moves[i].next;
}

relive_status rl_type_update(const struct role *role, union figures *figures,
                             const struct input *input, relive_error *error)
{
    enum node_type type = role->node->type;
    if (type == NODE_STATS || type == NODE_ZSCORE)
        rl_summary_add(&figures->summary, input->value);
    else if (type == NODE_FSM)
        move(role->node, &figures->fsm_state, input->text);
    if (!role->user || !role->user->update)
        return RELIVE_OK;
    struct arena arena = rl_arena(role->allocator);
    relive_flow_object event;
    relive_status status = object_of(role, input, &arena, &event, error);
    if (status == RELIVE_OK)
        role->user->update(&role->params, figures->fields, &event);
    rl_arena_free(&arena);
    return status;
}

static relive_status run_users_batch(const struct role *role, const struct input *inputs,
                                     size_t count, union figures *figures, relive_error *error)
{
    struct arena arena = rl_arena(role->allocator);
    relive_flow_object *objects = rl_arena_allocate(&arena, count * sizeof *objects);
    const relive_flow_object **events = rl_arena_allocate(&arena, count * sizeof(void *));
    relive_status status = objects && events ? RELIVE_OK : rl_no_memory(error);
    for (size_t i = 0; status == RELIVE_OK && i < count; i++) {
        status = object_of(role, &inputs[i], &arena, &objects[i], error);
        events[i] = &objects[i];
    }
    if (status == RELIVE_OK)
        role->user->batch(&role->params, figures->fields, events, count);
    rl_arena_free(&arena);
    return status;
}

relive_status rl_type_batch(const struct role *role, const struct input *inputs, size_t count,
                            union figures *figures, relive_error *error)
{
    rl_figures_start(role, figures);
    if (!count)
        return RELIVE_OK;
    if (role->user)
        return run_users_batch(role, inputs, count, figures, error);
    double *values = rl_allocate(role->allocator, count * sizeof *values);
    if (!values)
        return rl_no_memory(error);
    for (size_t i = 0; i < count; i++)
        values[i] = inputs[i].value;
    figures->summary = rl_summary_of(values, count);
    figures->median = rl_median_of(values, count);
    rl_release(role->allocator, values);
    return RELIVE_OK;
}

void rl_type_show(const struct role *role, const union figures *figures, enum state_function source,
                  struct buffer *to)
{
    const struct flow_node *node = role->node;
    if (node->type == NODE_FSM) {
        rl_buffer_append_text(to, "\"s\":");
        rl_json_write_string(to, rl_slice_of(node->fsm.states[figures->fsm_state].name));
        rl_buffer_append_u8(to, ',');
    } else if (role->user) {
        for (size_t i = 0; i < role->words; i++) {
            rl_json_write_string(to, rl_slice_of(role->user->fields[i]));
            rl_buffer_append_u8(to, ':');
            rl_number_write(to, figures->fields[i]);
            rl_buffer_append_u8(to, ',');
        }
    } else {
        rl_summary_write(to, &figures->summary);
        if (role->cuts) {
            rl_buffer_append_text(to, ",\"median\":");
            rl_number_write(to, source == CALC_LOCAL ? __builtin_nan("") : figures->median);
        }
        rl_buffer_append_u8(to, ',');
    }
    if (role->cuts && source == CALC_LOCAL)
        rl_buffer_append_text(to, "\"source\":null,");
    else if (role->cuts)
        rl_buffer_printf(to, "\"source\":\"%s\",", rl_state_function_name(source));
}
