/* A lane as a snapshot, and as users see it. */
#include "runtime/flows/lane.h"

#include <inttypes.h>

static void save_input(struct buffer *to, const struct input *input)
{
    rl_buffer_append_varint(to, (uint64_t)input->place);
    rl_number_save(to, input->value);
    rl_buffer_append_sized(to, rl_slice_with_nul(input->text));
}

/* Its text is borrowed. */
static struct input load_input(struct reader *reader)
{
    struct input input = {.place = (int64_t)rl_read_varint(reader)};
    input.value = rl_number_load(reader);
    input.text = (char *)(uintptr_t)rl_read_text(reader); /* NOLINT(performance-no-int-to-ptr) */
    return input;
}

static void save_numbers(struct buffer *to, const uint64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        rl_buffer_append_varint(to, numbers[i]);
}

static void save_queues(const struct lane *lane, struct buffer *to)
{
    rl_buffer_append_varint(to, LENGTH(struct step, &lane->steps) - lane->steps_done);
    for (size_t i = lane->steps_done; i < LENGTH(struct step, &lane->steps); i++) {
        const struct step *step = &ITEMS(struct step, &lane->steps)[i];
        save_input(to, &step->input);
        save_numbers(to, (uint64_t[]){step->ordinal, step->triggers, step->rolls}, 3);
    }
    rl_buffer_append_varint(to, rl_lane_queued_batches(lane));
    for (size_t i = lane->batches_done; i < LENGTH(struct closed_batch, &lane->batches); i++) {
        const struct closed_batch *batch = &ITEMS(struct closed_batch, &lane->batches)[i];
        uint64_t numbers[] = {batch->steps,           batch->first_seq, batch->last_seq,
                              (uint64_t)batch->start, batch->source,    batch->words != NULL};
        save_numbers(to, numbers, COUNT_OF(numbers));
        if (batch->words)
            rl_figures_save(to, lane->role, batch->words);
    }
}

void rl_lane_save(const struct lane *lane, struct buffer *to)
{
    uint64_t numbers[] = {lane->seq,
                          lane->seen,
                          lane->ordinal,
                          lane->count,
                          lane->passed,
                          lane->skipped,
                          lane->late,
                          lane->covered,
                          lane->batch_count,
                          lane->step_count,
                          (uint64_t)lane->start,
                          lane->has_start,
                          lane->source};
    save_numbers(to, numbers, COUNT_OF(numbers));
    rl_figures_save(to, lane->role, lane->figures.words);
    rl_buffer_append_varint(to, LENGTH(struct pane, &lane->panes));
    for (size_t i = 0; i < LENGTH(struct pane, &lane->panes); i++) {
        const struct pane *pane = &ITEMS(struct pane, &lane->panes)[i];
        save_numbers(to, (uint64_t[]){(uint64_t)pane->start, pane->first_seq}, 2);
    }
    rl_buffer_append_varint(to, LENGTH(struct input, &lane->held));
    for (size_t i = 0; i < LENGTH(struct input, &lane->held); i++)
        save_input(to, &ITEMS(struct input, &lane->held)[i]);
    save_queues(lane, to);
}

static enum state_function load_source(struct reader *reader)
{
    uint64_t source = rl_read_varint(reader);
    reader->failed |= source >= STATE_FUNCTIONS;
    return reader->failed ? CALC_LOCAL : (enum state_function)source;
}

static bool load_batch(struct lane *lane, struct reader *reader)
{
    const struct role *role = lane->role;
    struct closed_batch batch = {.steps = rl_read_varint(reader)};
    batch.first_seq = rl_read_varint(reader);
    batch.last_seq = rl_read_varint(reader);
    batch.start = (int64_t)rl_read_varint(reader);
    batch.source = load_source(reader);
    if (!rl_buffer_reserve(&lane->batches, sizeof batch))
        return false;
    if (rl_read_varint(reader)) {
        batch.words = rl_allocate(role->allocator, role->words * sizeof(uint64_t));
        if (!batch.words)
            return false;
        rl_figures_load(reader, role, batch.words);
    }
    rl_buffer_append(&lane->batches, &batch, sizeof batch);
    return true;
}

static bool load_lists(struct lane *lane, struct reader *reader)
{
    for (uint64_t left = rl_read_varint(reader); left && !reader->failed; left--) {
        struct pane pane = {.start = (int64_t)rl_read_varint(reader)};
        pane.first_seq = rl_read_varint(reader);
        rl_buffer_append(&lane->panes, &pane, sizeof pane);
    }
    for (uint64_t left = rl_read_varint(reader); left && !reader->failed; left--) {
        struct input input = load_input(reader);
        if (reader->failed || !rl_inputs_push(&lane->held, &input, sizeof input))
            return false;
        lane->held_bytes += rl_member_bytes(&input);
    }
    for (uint64_t left = rl_read_varint(reader); left && !reader->failed; left--) {
        struct step step = {.input = load_input(reader)};
        step.ordinal = rl_read_varint(reader);
        step.triggers = rl_read_varint(reader) != 0;
        step.rolls = rl_read_varint(reader) != 0;
        if (reader->failed || !rl_inputs_push(&lane->steps, &step.input, sizeof step))
            return false;
    }
    for (uint64_t left = rl_read_varint(reader); left && !reader->failed; left--)
        if (!load_batch(lane, reader))
            return false;
    return !lane->panes.failed;
}

bool rl_lane_load(struct lane *lane, struct slice saved)
{
    struct reader reader = rl_reader(saved);
    uint64_t *numbers[] = {&lane->seq,         &lane->seen,      &lane->ordinal, &lane->count,
                           &lane->passed,      &lane->skipped,   &lane->late,    &lane->covered,
                           &lane->batch_count, &lane->step_count};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        *numbers[i] = rl_read_varint(&reader);
    lane->start = (int64_t)rl_read_varint(&reader);
    lane->has_start = rl_read_varint(&reader) != 0;
    lane->source = load_source(&reader);
    lane->snapshot_seq = lane->seq;
    rl_figures_load(&reader, lane->role, lane->figures.words);
    const struct flow_node *node = lane->role->node;
    if (node->type == NODE_FSM && lane->figures.fsm_state >= node->fsm.state_count)
        return false;
    return load_lists(lane, &reader) && !reader.failed && !reader.left;
}

/* A batch of all events is computed only when it is looked at. Inputs that are queued behind a
 * missing result count too, as they would if that batch had not closed. */
static void show_figures(const struct lane *lane, struct buffer *to)
{
    const struct role *role = lane->role;
    union figures figures = lane->figures;
    enum state_function source = lane->source;
    relive_status status = RELIVE_OK;
    if (rl_role_holds_all(role) && lane->covered != lane->count) {
        source = role->node->enabled[LOG_BATCH] ? LOG_BATCH : COLLECT_LOCAL;
        status = rl_type_batch(role, ITEMS(struct input, &lane->held),
                               LENGTH(struct input, &lane->held), &figures, NULL);
    }
    for (size_t i = lane->steps_done; !status && i < LENGTH(struct step, &lane->steps); i++)
        if (ITEMS(struct step, &lane->steps)[i].rolls)
            status =
                rl_type_update(role, &figures, &ITEMS(struct step, &lane->steps)[i].input, NULL);
    to->failed |= status != RELIVE_OK;
    rl_type_show(role, &figures, source, to);
}

void rl_lane_show(const struct lane *lane, struct buffer *to)
{
    const struct role *role = lane->role;
    rl_buffer_append_u8(to, '{');
    if (role->words)
        show_figures(lane, to);
    else
        rl_buffer_printf(to, "\"count\":%" PRIu64 ",", lane->count);
    if (!role->words && role->node->type != NODE_LOG)
        rl_buffer_printf(to, "\"emitted\":%" PRIu64 ",", lane->passed);
    if (role->span.unit == SPAN_MS)
        rl_buffer_printf(to, "\"late\":%" PRIu64 ",", lane->late);
    rl_buffer_printf(to, "\"skipped\":%" PRIu64 "}", lane->skipped);
}
