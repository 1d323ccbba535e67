/* How each event changes the state of a node's actor. */
#include "runtime/flows/lane.h"

#include "base/error.h"
#include "base/text.h"
#include "runtime/flows/protocol.h"

#include <relive/limits.h>

struct lane *rl_lane_create(const struct role *role, const char *actor)
{
    struct lane *lane = rl_allocate_zeroed(role->allocator, 1, sizeof *lane);
    if (!lane)
        return NULL;
    lane->role = role;
    lane->has_no_group = role->node->group_by && strchr(actor, '/') == strrchr(actor, '/');
    const char *mark = strrchr(actor, '#');
    if (mark && role->node->has_copies)
        lane->copy = (uint32_t)strtoul(mark + 1, NULL, 10);
    lane->panes = lane->held = lane->steps = lane->batches = lane->notes =
        rl_buffer(role->allocator);
    rl_figures_start(role, &lane->figures);
    return lane;
}

static void drop_batches(struct lane *lane)
{
    for (size_t i = lane->batches_done; i < LENGTH(struct closed_batch, &lane->batches); i++)
        rl_release(lane->role->allocator, ITEMS(struct closed_batch, &lane->batches)[i].words);
    lane->batches.size = lane->batches_done = 0;
}

void rl_lane_free(struct lane *lane)
{
    if (!lane)
        return;
    const struct allocator *allocator = lane->role->allocator;
    for (size_t i = 0; i < LENGTH(struct input, &lane->held); i++)
        rl_release(allocator, ITEMS(struct input, &lane->held)[i].text);
    for (size_t i = lane->steps_done; i < LENGTH(struct step, &lane->steps); i++)
        rl_release(allocator, ITEMS(struct step, &lane->steps)[i].input.text);
    drop_batches(lane);
    rl_buffer_free(&lane->panes);
    rl_buffer_free(&lane->held);
    rl_buffer_free(&lane->steps);
    rl_buffer_free(&lane->batches);
    rl_buffer_free(&lane->notes);
    rl_release(allocator, lane);
}

bool rl_inputs_push(struct buffer *list, const struct input *item, size_t size)
{
    struct input *copy = (struct input *)(void *)rl_buffer_reserve(list, size);
    if (!copy)
        return false;
    memcpy(copy, item, size);
    if (item->text && !(copy->text = rl_copy_text(list->allocator, item->text, strlen(item->text))))
        return false;
    list->size += size;
    return true;
}

/* ---- The second stage ---- */

static relive_status compute_held(const struct lane *lane, union figures *figures,
                                  relive_error *error)
{
    return rl_type_batch(lane->role, ITEMS(struct input, &lane->held),
                         LENGTH(struct input, &lane->held), figures, error);
}

static relive_status take_step(struct lane *lane, const struct step *step, relive_error *error)
{
    const struct role *role = lane->role;
    if (lane->is_live && step->triggers) {
        relive_flow_output output = {&lane->notes, step->ordinal, RELIVE_OK,
                                     error,        &lane->excess, role->wrapping};
        const union figures *before = &lane->figures;
        union figures whole;
        relive_status status = RELIVE_OK;
        if (rl_role_holds_all(role) && role->user && !role->user->update) {
            status = compute_held(lane, &whole, error);
            before = &whole;
        }
        if (status == RELIVE_OK)
            status = rl_type_trigger(role, before, &step->input, &output);
        if (status != RELIVE_OK)
            return status;
    }
    return step->rolls ? rl_type_update(role, &lane->figures, &step->input, error) : RELIVE_OK;
}

/* Only once half is done, so that each item moves a bounded number of times on average. */
static void forget_done(struct buffer *queue, size_t *done, size_t item_size)
{
    size_t bytes = *done * item_size;
    if (!bytes || !queue->data || bytes < queue->size / 2)
        return;
    queue->size -= bytes;
    memmove(queue->data, queue->data + bytes, queue->size);
    *done = 0;
    if (!queue->size)
        rl_buffer_free(queue);
}

/* Goes on until it meets a batch that lacks its result. */
static relive_status drain(struct lane *lane, relive_error *error)
{
    const struct role *role = lane->role;
    relive_status status = RELIVE_OK;
    while (status == RELIVE_OK) {
        size_t queued = LENGTH(struct step, &lane->steps) - lane->steps_done;
        const struct closed_batch *batch =
            rl_lane_queued_batches(lane)
                ? ITEMS(struct closed_batch, &lane->batches) + lane->batches_done
                : NULL;
        if (queued && (!batch || lane->step_count - queued < batch->steps)) {
            const struct step *step = ITEMS(struct step, &lane->steps) + lane->steps_done;
            status = take_step(lane, step, error);
            rl_release(role->allocator, step->input.text);
            lane->steps_done++;
        } else if (batch && batch->source != CALC_LOCAL && batch->words) {
            memcpy(lane->figures.words, batch->words, role->words * sizeof(uint64_t));
            lane->source = batch->source;
            lane->covered = lane->count;
            rl_release(role->allocator, batch->words);
            lane->batches_done++;
        } else {
            break;
        }
    }
    forget_done(&lane->steps, &lane->steps_done, sizeof(struct step));
    forget_done(&lane->batches, &lane->batches_done, sizeof(struct closed_batch));
    return status;
}

static relive_status pass_on(struct lane *lane, const struct step *step, relive_error *error)
{
    if (!step->triggers && !step->rolls)
        return RELIVE_OK;
    if (!lane->role->waits && !rl_lane_queued_batches(lane))
        return take_step(lane, step, error);
    lane->step_count++;
    return rl_inputs_push(&lane->steps, &step->input, sizeof *step) ? RELIVE_OK
                                                                    : rl_no_memory(error);
}

struct closed_batch *rl_lane_unanswered(const struct lane *lane, uint64_t number)
{
    if (number >= lane->batch_count || lane->batch_count - number > rl_lane_queued_batches(lane))
        return NULL;
    size_t index = LENGTH(struct closed_batch, &lane->batches) - (lane->batch_count - number);
    struct closed_batch *batch = &ITEMS(struct closed_batch, &lane->batches)[index];
    return batch->source == CALC_LOCAL ? batch : NULL;
}

static bool keep_figures(const struct role *role, struct closed_batch *batch,
                         const union figures *figures)
{
    size_t size = role->words * sizeof(uint64_t);
    if (!batch->words && !(batch->words = rl_allocate(role->allocator, size)))
        return false;
    memcpy(batch->words, figures->words, size);
    return true;
}

/* ---- The first stage ---- */

void rl_lane_note_batch(struct lane *lane, uint64_t number, const struct closed_batch *batch)
{
    rl_buffer_append_u8(&lane->notes, NOTE_BATCH);
    rl_buffer_append_varint(&lane->notes, number);
    rl_buffer_append_varint(&lane->notes, batch->first_seq + lane->seq_offset);
    rl_buffer_append_varint(&lane->notes, batch->last_seq + lane->seq_offset);
    rl_buffer_append_u64(&lane->notes, (uint64_t)batch->start);
}

static void emit_window(struct lane *lane, uint64_t ordinal)
{
    for (size_t i = lane->held_noted; i < LENGTH(struct input, &lane->held); i++) {
        const struct input *input = &ITEMS(struct input, &lane->held)[i];
        int64_t windows = (input->place - lane->start) / lane->role->span.slide + 1;
        rl_buffer_append_u8(&lane->notes, NOTE_MEMBER);
        rl_buffer_append_varint(&lane->notes, (uint64_t)windows);
        rl_buffer_append_sized(&lane->notes, rl_slice_of(input->text));
    }
    rl_output_note(&(relive_flow_output){.notes = &lane->notes, .ordinal = ordinal}, NOTE_WINDOW);
    lane->held_noted = LENGTH(struct input, &lane->held);
}

/* Never too few: each value but the first follows a comma or opens a container. */
static size_t count_values(const char *json)
{
    size_t count = 1;
    for (bool is_text = false; *json; json++)
        if (*json == '\\')
            json++;
        else if (*json == '"')
            is_text = !is_text;
        else
            count += !is_text && (*json == ',' || *json == '[' || *json == '{');
    return count;
}

/* Whether a reply can carry the open window, and the next actor parse it. */
static bool window_fits(const struct lane *lane)
{
    if (lane->held_bytes > FLOW_MAX_WINDOW_BYTES)
        return false;
    size_t values = 16; /* for what is wrapped around the members */
    if (values + lane->held_bytes / 2 <= RELIVE_MAX_JSON_VALUES)
        return true;
    for (size_t i = 0; i < LENGTH(struct input, &lane->held); i++) {
        const char *text = ITEMS(struct input, &lane->held)[i].text;
        values += text ? count_values(text) : 0;
    }
    return values <= RELIVE_MAX_JSON_VALUES;
}

/* One that is too large is told of and left out. A failure would come again in each later run. */
static void close_window(struct lane *lane, uint64_t ordinal)
{
    bool fits = window_fits(lane);
    lane->passed += fits;
    if (lane->is_live && fits) {
        emit_window(lane, ordinal);
    } else if (lane->is_live) {
        rl_buffer_append_u8(&lane->notes, NOTE_OVERSIZE);
        rl_buffer_append_varint(&lane->notes, lane->held_bytes);
        rl_buffer_append_varint(&lane->notes, LENGTH(struct input, &lane->held));
    }
}

static relive_status queue_batch(struct lane *lane, relive_error *error)
{
    const struct role *role = lane->role;
    struct closed_batch batch = {.steps = lane->step_count,
                                 .first_seq = lane->panes.size ? UINT64_MAX : 1,
                                 .last_seq = lane->seq,
                                 .start = lane->start};
    for (size_t i = 0; i < LENGTH(struct pane, &lane->panes); i++)
        if (ITEMS(struct pane, &lane->panes)[i].first_seq < batch.first_seq)
            batch.first_seq = ITEMS(struct pane, &lane->panes)[i].first_seq;
    if (!rl_buffer_reserve(&lane->batches, sizeof batch))
        return rl_no_memory(error);
    if (role->node->enabled[COLLECT_LOCAL]) {
        union figures local;
        relive_status status = compute_held(lane, &local, error);
        if (status != RELIVE_OK)
            return status;
        if (!keep_figures(role, &batch, &local))
            return rl_no_memory(error);
    }
    rl_buffer_append(&lane->batches, &batch, sizeof batch);
    if (lane->is_live)
        rl_lane_note_batch(lane, lane->batch_count, &batch);
    lane->batch_count++;
    return RELIVE_OK;
}

static void slide(struct lane *lane)
{
    lane->start += lane->role->span.slide;
    struct pane *panes = ITEMS(struct pane, &lane->panes);
    if (panes[0].start < lane->start) {
        lane->panes.size -= sizeof *panes;
        memmove(panes, panes + 1, lane->panes.size);
    }
    struct input *held = ITEMS(struct input, &lane->held);
    size_t kept = 0, noted = 0;
    for (size_t i = 0; i < LENGTH(struct input, &lane->held); i++) {
        if (held[i].place >= lane->start) {
            held[kept++] = held[i];
            noted += i < lane->held_noted;
        } else {
            lane->held_bytes -= rl_member_bytes(&held[i]);
            rl_release(lane->role->allocator, held[i].text);
        }
    }
    lane->held.size = kept * sizeof *held;
    lane->held_noted = noted;
}

/* `ordinal` is of the input that closes it, or 0. */
static relive_status close_oldest(struct lane *lane, uint64_t ordinal, relive_error *error)
{
    relive_status status = RELIVE_OK;
    if (lane->role->is_remote) {
        status = queue_batch(lane, error);
    } else if (lane->role->node->type == NODE_WINDOW) {
        close_window(lane, ordinal);
    } else {
        status = compute_held(lane, &lane->figures, error);
        lane->source = COLLECT_LOCAL;
    }
    slide(lane);
    return status;
}

static int64_t round_down(int64_t value, int64_t unit)
{
    int64_t rest = value % unit;
    return value - (rest < 0 ? rest + unit : rest);
}

/* Closes the windows that end by then. Those with nothing in them are passed over. */
static relive_status reach(struct lane *lane, int64_t time, uint64_t ordinal, relive_error *error)
{
    const struct flow_span *span = &lane->role->span;
    relive_status status = RELIVE_OK;
    while (status == RELIVE_OK && lane->panes.size && lane->start + span->size <= time)
        status = close_oldest(lane, ordinal, error);
    if (!lane->has_start || lane->start + span->size <= time)
        lane->start = round_down(time - span->size, span->slide) + span->slide;
    lane->has_start = true;
    return status;
}

/* All the windows that it falls in have closed. Between two windows it falls in none. */
static bool is_late(const struct lane *lane, int64_t time)
{
    const struct flow_span *span = &lane->role->span;
    return lane->has_start && time < lane->start &&
           time - round_down(time, span->slide) < span->size;
}

static bool hold(struct lane *lane, const struct input *input)
{
    if (!lane->role->holds)
        return true;
    lane->held_bytes += rl_member_bytes(input);
    return rl_inputs_push(&lane->held, input, sizeof *input);
}

static bool admit(struct lane *lane, const struct input *input)
{
    struct pane pane = {round_down(input->place, lane->role->span.slide), lane->seq};
    if (!rl_buffer_reserve(&lane->panes, sizeof pane))
        return false;
    struct pane *panes = ITEMS(struct pane, &lane->panes);
    size_t count = LENGTH(struct pane, &lane->panes), at = count;
    while (at && panes[at - 1].start > pane.start)
        at--;
    if (!at || panes[at - 1].start != pane.start) {
        memmove(panes + at + 1, panes + at, (count - at) * sizeof pane);
        panes[at] = pane;
        lane->panes.size += sizeof pane;
    }
    return hold(lane, input);
}

static relive_status cut(struct lane *lane, struct input input, relive_error *error)
{
    const struct flow_span *span = &lane->role->span;
    if (span->unit == SPAN_ALL)
        return hold(lane, &input) ? RELIVE_OK : rl_no_memory(error);
    if (span->unit == SPAN_EVENTS)
        input.place = (int64_t)lane->count - 1;
    if (input.place >= lane->start && !admit(lane, &input))
        return rl_no_memory(error);
    if (span->unit == SPAN_EVENTS && input.place + 1 == lane->start + span->size)
        return close_oldest(lane, lane->ordinal, error);
    return RELIVE_OK;
}

/* ---- Events ---- */

void rl_arrival_write(struct buffer *to, const struct role *role, const struct arrival *arrival)
{
    size_t opening = to->size;
    if (arrival->is_skipped) {
        rl_buffer_append_text(to, ",\"skipped\":true");
    } else if (role->node->number_field) {
        rl_buffer_append_text(to, ",\"value\":");
        rl_number_write(to, arrival->input.value);
    }
    if (arrival->input.text && role->node->type == NODE_FSM) {
        rl_buffer_append_text(to, ",\"text\":");
        rl_json_write_string(to, rl_slice_of(arrival->input.text));
    } else if (arrival->input.text) {
        rl_buffer_append_text(to, ",\"event\":");
        rl_buffer_append_text(to, arrival->input.text);
    }
    if (role->span.unit == SPAN_MS) {
        rl_buffer_append_text(to, ",\"at\":");
        rl_json_write_i64(to, arrival->input.place);
    }
    if (!arrival->is_own)
        rl_buffer_append_text(to, ",\"other\":true");
    rl_buffer_append_u8(to, '}');
    if (!to->failed)
        to->data[opening] = '{';
}

static int64_t integer_in(const struct json *event, const char *key)
{
    const struct json *found = rl_json_member(event, key);
    return found && found->kind == JSON_NUMBER ? strtoll((const char *)found->text.data, NULL, 10)
                                               : 0;
}

relive_status rl_arrival_read(struct slice json, struct arena *arena, struct arrival *arrival,
                              relive_error *error)
{
    const struct json *event;
    relive_status status = rl_json_parse(json, RELIVE_MAX_NESTING, arena, &event, error);
    if (status != RELIVE_OK)
        return status;
    *arrival = (struct arrival){.input.place = integer_in(event, "at"),
                                .is_skipped = rl_json_member(event, "skipped") != NULL,
                                .is_own = !rl_json_member(event, "other")};
    rl_object_number(event, "value", &arrival->input.value);
    const struct json *inner = rl_json_member(event, "event");
    struct slice text = rl_object_text(event, "text");
    if (!inner && !text.data)
        return RELIVE_OK;
    struct buffer line = rl_buffer(arena->allocator);
    if (inner) {
        rl_json_write(&line, inner);
        text = rl_buffer_slice(&line);
    }
    arrival->input.text = line.failed ? NULL : rl_arena_copy_text(arena, text.data, text.size);
    rl_buffer_free(&line);
    return arrival->input.text ? RELIVE_OK : rl_no_memory(error);
}

static relive_status apply_input(struct lane *lane, const struct arrival *arrival,
                                 relive_error *error)
{
    const struct role *role = lane->role;
    bool is_timed = role->span.unit == SPAN_MS;
    lane->seen++;
    lane->ordinal++;
    int64_t time = arrival->input.place;
    if (is_timed && is_late(lane, time)) {
        lane->late += arrival->is_own;
        return RELIVE_OK;
    }
    if (arrival->is_skipped) {
        lane->skipped += arrival->is_own;
        return is_timed ? reach(lane, time, lane->ordinal, error) : RELIVE_OK;
    }
    lane->count++;
    if (role->span.unit == SPAN_ALL)
        drop_batches(lane); /* it is no longer all events */
    struct step step = {arrival->input, lane->ordinal, arrival->is_own && role->has_trigger,
                        rl_role_holds_all(role) ||
                            (arrival->is_own && role->node->enabled[CALC_LOCAL])};
    relive_status status = RELIVE_OK;
    if (is_timed) {
        /* It is no part of the windows that it closes, so it is added to their result. */
        struct step trigger = {step.input, step.ordinal, step.triggers, false};
        step.triggers = false;
        status = pass_on(lane, &trigger, error);
        if (status == RELIVE_OK)
            status = reach(lane, time, lane->ordinal, error);
    }
    if (status == RELIVE_OK)
        status = pass_on(lane, &step, error);
    return status == RELIVE_OK && role->cuts ? cut(lane, arrival->input, error) : status;
}

static relive_status apply_result(struct lane *lane, const struct json *event, relive_error *error)
{
    struct closed_batch *batch = rl_lane_unanswered(lane, (uint64_t)integer_in(event, "batch"));
    struct slice name = rl_object_text(event, "source"), text = rl_object_text(event, "state");
    enum state_function source = SPARK_BATCH;
    while (source && !rl_slice_equal(name, rl_slice_of(rl_state_function_name(source))))
        source--;
    uint8_t bytes[2 * sizeof(union figures)];
    size_t size = 0;
    bool fits = batch && source && text.size <= sizeof bytes &&
                (text.size ? rl_base64_decode_into(bytes, &size, text) &&
                                 size == lane->role->words * sizeof(uint64_t)
                           : batch->words != NULL);
    if (!fits)
        return rl_fail(error, RELIVE_INCOMPATIBLE, "a batch's result does not fit the flow");
    if (size) {
        union figures figures;
        struct reader reader = rl_reader(rl_slice(bytes, size));
        rl_figures_load(&reader, lane->role, figures.words);
        if (!keep_figures(lane->role, batch, &figures))
            return rl_no_memory(error);
    }
    batch->source = source;
    return lane->role->waits ? RELIVE_OK : drain(lane, error);
}

static relive_status apply_other(struct lane *lane, const relive_message *message,
                                 const struct json *event, relive_error *error)
{
    if (relive_message_is(message, EVENT_RESULT))
        return apply_result(lane, event, error);
    if (relive_message_is(message, EVENT_SCORED))
        return drain(lane, error);
    if (relive_message_is(message, EVENT_TICK) && lane->role->span.unit == SPAN_MS)
        return reach(lane, integer_in(event, "at"), 0, error);
    if (relive_message_is(message, EVENT_END) && lane->role->is_remote)
        return queue_batch(lane, error);
    if (!relive_message_is(message, EVENT_TALLY))
        return rl_fail(error, RELIVE_INCOMPATIBLE, "this type of actor has no such event");
    lane->seen += (uint64_t)integer_in(event, "seen");
    lane->count += (uint64_t)integer_in(event, "count");
    lane->passed += (uint64_t)integer_in(event, "passed");
    lane->skipped += (uint64_t)integer_in(event, "skipped");
    return RELIVE_OK;
}

relive_status rl_lane_apply(struct lane *lane, const relive_message *event, relive_error *error)
{
    lane->seq++;
    if (relive_message_is(event, EVENT_LOGGED)) {
        lane->seen++;
        lane->count++;
        return RELIVE_OK;
    }
    struct slice json;
    json.data = relive_message_data(event, &json.size);
    struct arena arena = rl_arena(lane->role->allocator);
    relive_status status;
    if (relive_message_is(event, EVENT_INPUT)) {
        struct arrival arrival;
        status = rl_arrival_read(json, &arena, &arrival, error);
        if (status == RELIVE_OK)
            status = apply_input(lane, &arrival, error);
    } else {
        const struct json *tree;
        status = rl_json_parse(json, RELIVE_MAX_NESTING, &arena, &tree, error);
        if (status == RELIVE_OK)
            status = apply_other(lane, event, tree, error);
    }
    rl_arena_free(&arena);
    return status;
}
