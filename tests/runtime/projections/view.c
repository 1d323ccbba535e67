/* The projection and the kinds that the tests share. */
#include "tests/runtime/projections/view.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct view_world view;

#define APPEND(text, ...) snprintf((text) + strlen(text), sizeof(text) - strlen(text), __VA_ARGS__)

/* Allocates nothing. */
static long number_in(const relive_message *message)
{
    size_t size;
    const char *data = relive_message_data(message, &size);
    char text[24] = {0};
    memcpy(text, data, size < sizeof text ? size : sizeof text - 1);
    return strtol(text, NULL, 10);
}

static void note_facts(const char *projection, uint64_t generation, const relive_event *event)
{
    view.generation = generation;
    snprintf(view.facts, sizeof view.facts, "%s %s#%" PRIu64 "@%" PRIu64 " %s t=%" PRId64 " %s",
             projection, event->actor, event->seq, event->position,
             relive_message_type(event->message), event->time,
             event->correlation ? event->correlation : "-");
    for (size_t i = 0; event->tags[i]; i++)
        APPEND(view.facts, " +%s", event->tags[i]);
    for (size_t i = 0; event->pairs[i].key; i++)
        APPEND(view.facts, " %s=%s", event->pairs[i].key, event->pairs[i].value);
}

static relive_status handle(void *context, const relive_event_batch *batch, relive_error *error)
{
    assert_ptr_equal(context, &view);
    view.calls++;
    if (view.handle_failures > 0) {
        view.handle_failures--;
        snprintf(error->message, sizeof error->message, "the table is locked");
        return RELIVE_IO;
    }
    assert_true(batch->count && batch->events[batch->count - 1]->position <= batch->position);
    for (size_t i = 0; i < batch->count; i++) {
        APPEND(view.seen, "%ld ", number_in(batch->events[i]->message));
        note_facts(batch->projection, batch->generation, batch->events[i]);
    }
    view.batches++;
    if ((long)batch->count > view.largest_batch)
        view.largest_batch = (long)batch->count;
    return RELIVE_OK;
}

static relive_status clear(void *context, uint64_t position, relive_error *error)
{
    (void)context, (void)error;
    if (view.clear_failures > 0) {
        view.clear_failures--;
        return RELIVE_IO;
    }
    APPEND(view.seen, "clear@%" PRIu64 " ", position);
    return RELIVE_OK;
}

static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    (void)state;
    const relive_projected *projected = relive_turn_projected(turn);
    if (!projected)
        return relive_unhandled(turn);
    if (view.failing_sink && strcmp(view.failing_sink, relive_name(turn)) == 0)
        return relive_fail(turn, 1, "it is told to");
    note_facts(projected->projection, projected->generation, projected->event);
    relive_raw event = relive_message_raw(command);
    return relive_persist(turn, &event.base);
}

static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    (void)edit;
    *(long *)state += number_in(event);
    return RELIVE_OK;
}

static relive_status save(relive_edit *edit, const void *state)
{
    relive_raw sum = relive_bytes("sum", state, sizeof(long));
    return relive_save_as(edit, &sum.base);
}

static relive_status load(relive_edit *edit, void *state, const relive_message *snapshot)
{
    (void)edit;
    memcpy(state, relive_message_data(snapshot, NULL), sizeof(long));
    return RELIVE_OK;
}

static relive_status split(relive_upcasting *upcasting, const relive_message *event)
{
    for (long i = 0; i < 2; i++) {
        char text[24];
        snprintf(text, sizeof text, "%ld", number_in(event) + i);
        relive_raw part = relive_json("n", text);
        relive_upcast_emit(upcasting, &part.base);
    }
    return RELIVE_OK;
}

static relive_status spoil(relive_upcasting *upcasting, const relive_message *event)
{
    split(upcasting, event);
    return relive_upcast_fail(upcasting, "it has no unit");
}

static const char *const events[] = {"n", NULL};
static const relive_upcaster upcasters[] = {
    RELIVE_RENAME("old", "n"), RELIVE_UPCAST("pair", split), RELIVE_UPCAST("bad", spoil), {0}};
static const relive_kind sensor = {
    RELIVE_KIND_INIT,       .name = "sensor",    .state_size = sizeof(long), .raw_events = events,
    .upcasters = upcasters, .snapshots_kept = 1, .decide = decide,           .apply = apply,
    .save = save,           .load = load};
static const relive_kind sink = {RELIVE_KIND_INIT,     .name = "sink",   .state_size = sizeof(long),
                                 .raw_events = events, .decide = decide, .apply = apply,
                                 .save = save,         .load = load};

void view_init(struct rig *rig)
{
    view = (struct view_world){
        .rig = rig,
        .projection = {RELIVE_PROJECTION_INIT, .name = "view", .filter = &view.filter,
                       .context = &view, .handle = handle, .clear = clear},
        .filter = {RELIVE_FILTER_INIT},
        .list = {&view.projection},
        .kinds = {&sensor, &sink},
    };
}

int view_set_up(void **state)
{
    rig_set_up(state);
    view_init(*state);
    return 0;
}

static void open_with(const relive_projection *const *projections)
{
    if (view.rig->system)
        rig_close(view.rig);
    view.rig->options.projections = projections;
    rig_open(view.rig, view.kinds);
}

void view_open(void)
{
    open_with(view.list);
}

void view_open_bare(void)
{
    open_with(NULL);
}

relive_journal *view_journal(void)
{
    return relive_system_journal(view.rig->system);
}

void view_into_one(void)
{
    view.projection.handle = NULL;
    view.projection.into = "sink/all";
}

static const char *route(void *context, const relive_event *event, char *room)
{
    (void)context;
    const char *id = strchr(event->actor, '/') + 1;
    snprintf(room, RELIVE_MAX_NAME_BYTES + 1, "%s/%s", strcmp(id, "astray") ? "sink" : "nobody",
             id);
    return strcmp(id, "skipped") ? room : NULL;
}

void view_into_each(void)
{
    view.projection.handle = NULL;
    view.projection.route = route;
}

uint64_t put(const char *actor, const char *type, long number, const char *tag)
{
    relive_error error;
    char text[24];
    snprintf(text, sizeof text, "%ld", number);
    const relive_raw payload = relive_json(type, text);
    const char *const tags[] = {tag, NULL};
    const relive_pair pairs[] = {{tag, "yes"}, {0}};
    const relive_new_event event = {RELIVE_NEW_EVENT_INIT, .payload = &payload.base,
                                    .has_time = true,      .time = number,
                                    .correlation = tag,    .tags = tags,
                                    .pairs = pairs};
    relive_append turn = {RELIVE_APPEND_INIT, .actor = actor, .expected_seq = RELIVE_ANY_SEQ,
                          .events = &event, .event_count = 1};
    assert_ok(relive_journal_append(view_journal(), &turn, 1, &error));
    return turn.position;
}

uint64_t put_run(const char *actor, long first, long last)
{
    uint64_t position = 0;
    for (long number = first; number <= last; number++)
        position = put(actor, "n", number, NULL);
    return position;
}

void view_await(void)
{
    relive_error error;
    assert_ok(relive_await_projection(view.rig->system, "view", RELIVE_NEWEST, 600000, &error));
}

void view_expect(const char *seen)
{
    view_await();
    assert_string_equal(view.seen, seen);
    view.seen[0] = '\0';
}

const char *sunk(const char *name)
{
    static char text[16384];
    relive_error error;
    relive_cursor *cursor;
    const relive_event *event;
    text[0] = '\0';
    assert_ok(relive_journal_read(view_journal(), name, NULL, &cursor, &error));
    while (relive_cursor_next(cursor, &event, &error) == RELIVE_OK)
        APPEND(text, "%ld ", number_in(event->message));
    relive_cursor_close(cursor);
    return text;
}

const char *run_of(long first, long last)
{
    static char text[16384];
    text[0] = '\0';
    for (long number = first; number <= last; number++)
        APPEND(text, "%ld ", number);
    return text;
}

static relive_status keep_info(void *context, const relive_projection_info *info)
{
    static char last_error[RELIVE_ERROR_BYTES];
    if (strcmp(info->name, "view") != 0)
        return RELIVE_OK;
    relive_projection_info *kept = context;
    *kept = *info;
    kept->name = "view";
    snprintf(last_error, sizeof last_error, "%s", info->last_error ? info->last_error : "");
    kept->last_error = last_error;
    return RELIVE_OK;
}

relive_projection_info view_stored(void)
{
    relive_error error;
    relive_projection_info info = {0};
    assert_ok(relive_list_projections(view_journal(), keep_info, &info, &error));
    return info;
}

relive_projection_info view_live(void)
{
    relive_error error;
    relive_projection_info info = {0};
    relive_metrics *metrics;
    assert_ok(relive_metrics_read(view.rig->system, &metrics, &error));
    for (size_t i = 0; metrics->projections[i]; i++)
        keep_info(&info, metrics->projections[i]);
    relive_metrics_free(metrics);
    return info;
}
