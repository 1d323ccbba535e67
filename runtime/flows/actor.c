/* How a flow's actors decide: each command of protocol.h becomes events, and a reply of notes. */
#include "runtime/flows/actor.h"

#include "base/error.h"
#include "base/text.h"
#include "recovery/state.h"
#include "runtime/flows/protocol.h"

#include <inttypes.h>
#include <relive/effect.h>
#include <relive/schedule.h>

enum {
    STATE_VERSION = 1, /* of what rl_lane_save and rl_ledger_save write; see docs/format.md */
    LEAST_EVENTS_TO_A_SNAPSHOT = 1000,
    LEDGER_EVENTS_TO_A_SNAPSHOT = 16
};

/* One command being decided. Nothing more is persisted once `status` is a failure. */
struct work {
    relive_turn *turn;
    struct lane *lane;
    struct reader command;
    struct buffer event, text;
    relive_status status;
    relive_error error;
};

static struct slice data_of(const relive_message *message)
{
    struct slice data;
    data.data = relive_message_data(message, &data.size);
    return data;
}

/* Persists what `event` holds, and empties it. `time` may be NULL. */
static void persist(struct work *work, const char *type, const int64_t *time)
{
    relive_raw event = relive_bytes(type, work->event.data, work->event.size);
    event.encoding = RELIVE_JSON;
    relive_persist_options options = {RELIVE_PERSIST_OPTIONS_INIT, .has_time = time != NULL,
                                      .time = time ? *time : 0};
    if (work->status == RELIVE_OK && work->event.failed)
        work->status = rl_no_memory(&work->error);
    if (work->status == RELIVE_OK &&
        (work->status = relive_persist_with(work->turn, &event.base, &options)) != RELIVE_OK)
        rl_error_set(&work->error, work->status, "%s", relive_turn_error(work->turn));
    rl_buffer_clear(&work->event);
}

static void persist_empty(struct work *work, const char *type)
{
    rl_buffer_append_text(&work->event, "{}");
    persist(work, type, NULL);
}

/* Its text lasts until the next call. */
static struct arrival read_item(struct work *work)
{
    uint8_t flags = rl_read_u8(&work->command);
    struct arrival item = {.input.place = (int64_t)rl_read_u64(&work->command),
                           .is_skipped = (flags & ITEM_SKIPPED) != 0};
    if (flags & ITEM_VALUE)
        item.input.value = rl_number_load(&work->command);
    if (flags & ITEM_TEXT) {
        struct slice text = rl_read_sized(&work->command);
        rl_buffer_clear(&work->text);
        rl_buffer_append(&work->text, text.data, text.size);
        rl_buffer_append_u8(&work->text, 0);
        if (work->text.failed)
            work->status = rl_no_memory(&work->error);
        else
            item.input.text = (char *)work->text.data;
    }
    return item;
}

static void begin_notes(struct lane *lane, uint64_t first_item, uint64_t stride)
{
    rl_buffer_clear(&lane->notes);
    lane->held_noted = 0;
    lane->excess = 0;
    rl_buffer_append_varint(&lane->notes, lane->ordinal + 1);
    rl_buffer_append_varint(&lane->notes, first_item);
    rl_buffer_append_varint(&lane->notes, stride);
}

/* Inputs that get no event of their own. */
struct tally {
    uint64_t seen, count, passed, skipped;
};

static void take_item(struct work *work, const struct arrival *item, uint64_t ordinal,
                      const int64_t *time, struct tally *tally)
{
    struct lane *lane = work->lane;
    relive_flow_output output = {&lane->notes, ordinal,       RELIVE_OK,
                                 &work->error, &lane->excess, lane->role->wrapping};
    if (lane->role->is_stateful && !lane->has_no_group) {
        rl_arrival_write(&work->event, lane->role, item);
        persist(work, EVENT_INPUT, time);
    } else if (item->is_skipped) {
        tally->seen++;
        tally->skipped++;
    } else if (lane->role->node->type == NODE_LOG) {
        rl_buffer_append_text(&work->event, item->input.text ? item->input.text : "");
        persist(work, EVENT_LOGGED, time);
        rl_output_note(&output, NOTE_PASS);
    } else {
        size_t before = lane->notes.size;
        work->status = rl_type_trigger(lane->role, NULL, &item->input, &output);
        tally->seen++;
        tally->count++;
        tally->passed += lane->notes.size != before;
    }
}

/* Every copy is sent all of its group's inputs, and counts them, so whose turn it is survives a
 * crash with no router to remember it. */
static void take(struct work *work)
{
    struct lane *lane = work->lane;
    const struct flow_node *node = lane->role->node;
    uint8_t flags = rl_read_u8(&work->command);
    int64_t now = (int64_t)rl_read_u64(&work->command);
    uint64_t turns = node->broadcast || lane->has_no_group ? 1 : node->copies;
    uint64_t first_own = (lane->copy % turns + turns - lane->seen % turns) % turns;
    bool takes_all = lane->role->shares;
    begin_notes(lane, takes_all ? 0 : first_own, takes_all ? 1 : turns);

    int64_t end = rl_lane_window_end(lane);
    lane->timer_at = !(flags & TAKE_RECORDED) ? INT64_MAX : flags & TAKE_TICK ? 0 : end;
    if ((flags & TAKE_TICK) && end && end <= now) {
        rl_buffer_printf(&work->event, "{\"at\":%" PRId64 "}", now);
        persist(work, EVENT_TICK, NULL);
    }
    struct tally tally = {0};
    uint64_t ordinal = lane->ordinal;
    for (uint64_t i = 0; work->command.left && work->status == RELIVE_OK; i++) {
        struct arrival item = read_item(work);
        item.is_own = i % turns == first_own;
        if (work->status == RELIVE_OK && (item.is_own || takes_all))
            take_item(work, &item, ++ordinal, flags & TAKE_RECORDED ? NULL : &item.input.place,
                      &tally);
        else
            tally.seen++;
    }
    if (!tally.seen)
        return;
    rl_buffer_printf(&work->event,
                     "{\"seen\":%" PRIu64 ",\"count\":%" PRIu64 ",\"passed\":%" PRIu64
                     ",\"skipped\":%" PRIu64 "}",
                     tally.seen, tally.count, tally.passed, tally.skipped);
    persist(work, EVENT_TALLY, NULL);
}

/* They come in rising order, so one that is not above the last is a repeat. */
static void take_results(struct work *work)
{
    for (uint64_t least = 0; work->command.left && work->status == RELIVE_OK;) {
        uint64_t number = rl_read_varint(&work->command);
        uint8_t source = rl_read_u8(&work->command);
        struct slice figures = rl_read_sized(&work->command);
        if (number < least || source >= STATE_FUNCTIONS || !rl_lane_unanswered(work->lane, number))
            continue;
        least = number + 1;
        rl_buffer_printf(&work->event, "{\"batch\":%" PRIu64 ",\"source\":\"%s\",\"state\":\"",
                         number, rl_state_function_name((enum state_function)source));
        rl_base64_encode(&work->event, figures);
        rl_buffer_append_text(&work->event, "\"}");
        persist(work, EVENT_RESULT, NULL);
    }
}

static void report(struct work *work)
{
    struct lane *lane = work->lane;
    if (!relive_seq(work->turn))
        persist_empty(work, EVENT_TALLY);
    uint64_t queued = rl_lane_queued_batches(lane);
    for (uint64_t number = lane->batch_count - queued; number < lane->batch_count; number++) {
        const struct closed_batch *batch = rl_lane_unanswered(lane, number);
        if (batch)
            rl_lane_note_batch(lane, number, batch);
    }
    if (rl_read_u8(&work->command) && lane->role->is_remote && lane->role->span.unit == SPAN_ALL &&
        !queued && lane->covered != lane->count)
        persist_empty(work, EVENT_END);
}

/* A snapshot waits for as many events as it has items, so that their total cost stays linear. */
static bool is_snapshot_due(const struct lane *lane)
{
    const struct role *role = lane->role;
    if (rl_role_holds_all(role) && !role->node->enabled[COLLECT_LOCAL])
        return false; /* its batch is the journal's to keep */
    size_t items = LENGTH(struct input, &lane->held) + LENGTH(struct pane, &lane->panes) +
                   LENGTH(struct step, &lane->steps);
    return lane->seq - lane->snapshot_seq >= LEAST_EVENTS_TO_A_SNAPSHOT + items / 2;
}

static relive_status answer(relive_turn *turn, const void *state, const relive_message *command)
{
    (void)command;
    struct lane *lane = ((const struct flow_actor *)state)->lane;
    lane->is_live = false;
    if (lane->excess) {
        rl_buffer_append_u8(&lane->notes, NOTE_EXCESS);
        rl_buffer_append_varint(&lane->notes, lane->excess);
    }
    relive_raw notes = relive_bytes(REPLY_NOTES, lane->notes.data, lane->notes.size);
    relive_status status = lane->notes.failed ? RELIVE_NO_MEMORY : relive_reply(turn, &notes.base);
    rl_buffer_free(&lane->notes);
    int64_t end = rl_lane_window_end(lane);
    if (status == RELIVE_OK && end > lane->timer_at) {
        relive_raw due = relive_json(WINDOW_DUE, "{}");
        status = relive_schedule_at(turn, "window", &due.base, end, 0);
    }
    if (status == RELIVE_OK && is_snapshot_due(lane)) {
        lane->snapshot_seq = lane->seq;
        status = relive_take_snapshot(turn);
    }
    return status;
}

static relive_status decide_for_lane(relive_turn *turn, struct lane *lane,
                                     const relive_message *command)
{
    struct work work = {.turn = turn, .lane = lane, .command = rl_reader(data_of(command))};
    work.event = work.text = rl_buffer(lane->role->allocator);
    lane->seq_offset = relive_seq(turn) - lane->seq;
    lane->timer_at = INT64_MAX;
    begin_notes(lane, 0, 1);
    if (relive_message_is(command, COMMAND_TAKE))
        take(&work);
    else if (relive_message_is(command, COMMAND_RESULTS))
        take_results(&work);
    else if (relive_message_is(command, COMMAND_SCORE))
        persist_empty(&work, EVENT_SCORED);
    else if (relive_message_is(command, COMMAND_REPORT))
        report(&work);
    else
        return relive_unhandled(turn);
    rl_buffer_free(&work.event);
    rl_buffer_free(&work.text);
    /* A rejection would be stored under the command's id, and so could never be tried again. */
    if (work.status != RELIVE_OK)
        return relive_fail(turn, 0, "%s", work.error.message);
    lane->is_live = true;
    return relive_then(turn, answer);
}

static relive_status decide_for_ledger(relive_turn *turn, const struct ledger *ledger,
                                       const relive_message *command)
{
    bool is_done = relive_message_is(command, EVENT_DONE);
    if (!is_done && !relive_message_is(command, EVENT_CHUNK) &&
        !relive_message_is(command, EVENT_DEFINED) && !relive_message_is(command, EVENT_LENGTHS))
        return relive_unhandled(turn);
    relive_raw event = relive_message_raw(command);
    relive_status status = relive_persist(turn, &event.base);
    /* Chunks and their ends alternate, so one of two numbers in a row is an end. */
    uint64_t period = LEDGER_EVENTS_TO_A_SNAPSHOT + ledger->sources.by_name.count / 8;
    if (status == RELIVE_OK && is_done && relive_seq(turn) % period >= period - 2)
        status = relive_take_snapshot(turn);
    return status;
}

static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    const struct flow_actor *actor = state;
    if (relive_turn_effect(turn))
        return RELIVE_OK;
    /* Only the driver closes windows, so that what they emit has its place among the rows. */
    if (relive_turn_timer(turn)) {
        relive_raw due = relive_message_raw(command);
        return relive_request_effect(turn, &due.base, NULL);
    }
    return actor->lane ? decide_for_lane(turn, actor->lane, command)
                       : decide_for_ledger(turn, actor->ledger, command);
}

static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    struct flow_actor *actor = state;
    relive_error error;
    relive_status status = actor->lane ? rl_lane_apply(actor->lane, event, &error)
                                       : rl_ledger_apply(actor->ledger, relive_message_type(event),
                                                         data_of(event), &error);
    if (status == RELIVE_OK || status == RELIVE_NO_MEMORY)
        return status;
    return relive_edit_fail(edit, "%s", error.message);
}

static relive_status init(relive_edit *edit, void *state)
{
    struct flow_actor *actor = state;
    const struct cast *cast = relive_edit_data(edit);
    const char *name = relive_edit_actor(edit), *slash = strchr(name, '/');
    if (slash && strcmp(slash, LEDGER_SUFFIX) == 0) {
        actor->ledger = rl_allocate(cast->allocator, sizeof *actor->ledger);
        if (actor->ledger)
            *actor->ledger = rl_ledger(cast->allocator);
        return actor->ledger ? RELIVE_OK : RELIVE_NO_MEMORY;
    }
    const struct role *role = cast->spec ? rl_cast_find(cast, name) : NULL;
    if (!role)
        return relive_edit_fail(edit, "the flow has no such actor");
    if (role->node->type == NODE_USER && !role->user)
        return relive_edit_fail(edit, "its type " QUOTED " is a plug-in's; name that with --plugin",
                                role->node->type_name);
    actor->lane = rl_lane_create(role, name);
    return actor->lane ? RELIVE_OK : RELIVE_NO_MEMORY;
}

static void release(void *state)
{
    struct flow_actor *actor = state;
    rl_lane_free(actor->lane);
    if (actor->ledger) {
        rl_ledger_free(actor->ledger);
        rl_release(actor->ledger->chunk.allocator, actor->ledger);
    }
}

static relive_status save(relive_edit *edit, const void *state)
{
    const struct flow_actor *actor = state;
    struct buffer saved = rl_buffer(((const struct cast *)relive_edit_data(edit))->allocator);
    if (actor->lane)
        rl_lane_save(actor->lane, &saved);
    else
        rl_ledger_save(actor->ledger, &saved);
    relive_raw payload = relive_bytes(FLOW_STATE_TYPE, saved.data, saved.size);
    relive_status status = saved.failed ? RELIVE_NO_MEMORY : relive_save_as(edit, &payload.base);
    rl_buffer_free(&saved);
    return status;
}

static relive_status load(relive_edit *edit, void *state, const relive_message *snapshot)
{
    struct flow_actor *actor = state;
    struct slice saved = data_of(snapshot);
    if (relive_message_is(snapshot, FLOW_STATE_TYPE) &&
        (actor->lane ? rl_lane_load(actor->lane, saved) : rl_ledger_load(actor->ledger, saved)))
        return RELIVE_OK;
    return relive_edit_fail(edit, "it does not fit the flow");
}

/* The journal's numbers are never below the lane's, so this errs towards keeping. */
static uint64_t first_needed(const void *state)
{
    const struct lane *lane = ((const struct flow_actor *)state)->lane;
    if (!lane || lane->role->node->batch < LOG_BATCH)
        return 0;
    if (lane->role->span.unit == SPAN_ALL)
        return 1;
    uint64_t first = lane->seq + 1;
    for (size_t i = 0; i < LENGTH(struct pane, &lane->panes); i++)
        if (ITEMS(struct pane, &lane->panes)[i].first_seq < first)
            first = ITEMS(struct pane, &lane->panes)[i].first_seq;
    for (size_t i = lane->batches_done; i < LENGTH(struct closed_batch, &lane->batches); i++)
        if (ITEMS(struct closed_batch, &lane->batches)[i].first_seq < first)
            first = ITEMS(struct closed_batch, &lane->batches)[i].first_seq;
    return first;
}

relive_kind rl_flow_kind(const char *name, const struct cast *cast)
{
    static const char *const events[] = {EVENT_INPUT, EVENT_LOGGED, EVENT_TALLY,   EVENT_TICK,
                                         EVENT_END,   EVENT_RESULT, EVENT_SCORED,  EVENT_DEFINED,
                                         EVENT_CHUNK, EVENT_DONE,   EVENT_LENGTHS, NULL};
    return (relive_kind){RELIVE_KIND_INIT,
                         .name = name,
                         .data = cast,
                         .state_size = sizeof(struct flow_actor),
                         .state_version = STATE_VERSION,
                         .raw_events = events,
                         .decide = decide,
                         .apply = apply,
                         .init = init,
                         .release = release,
                         .save = save,
                         .first_needed = first_needed,
                         .load = load};
}

void rl_flow_show(const void *state, struct buffer *to)
{
    const struct flow_actor *actor = state;
    if (actor->lane)
        rl_lane_show(actor->lane, to);
    else
        rl_ledger_show(actor->ledger, to);
}
