/* Gathering a projection's batch from a cursor. */
#include "runtime/projections/batch.h"

#include "base/error.h"
#include "journal/cursor.h"
#include "runtime/mail/post.h"
#include "runtime/projections/provenance.h"

#include <inttypes.h>
#include <relive/limits.h>
#include <relive/upcast.h>

enum {
    FULL_BYTES = 1 << 20,
    LOOKS_IN_A_STEP = 16384, /* at records and events that are passed over */
};

struct event_batch rl_event_batch(const struct durables *durables, const struct plan *plan)
{
    return (struct event_batch){
        .durables = durables, .plan = plan, .arena = rl_arena(durables->system->host.allocator)};
}

void rl_event_batch_clear(struct event_batch *batch)
{
    rl_arena_reset(&batch->arena);
    batch->count = batch->bytes = 0;
}

void rl_event_batch_free(struct event_batch *batch)
{
    rl_arena_free(&batch->arena);
    rl_release(batch->arena.allocator, batch->events);
}

static bool is_of_types(const relive_event *event, const char *const *types)
{
    for (size_t i = 0; types && types[i]; i++)
        if (strcmp(types[i], relive_message_type(event->message)) == 0)
            return true;
    return !types;
}

static struct slice copy_slice(struct arena *arena, struct slice bytes)
{
    return rl_slice(rl_arena_copy_text(arena, bytes.data, bytes.size), bytes.size);
}

static relive_status add_copy(struct event_batch *batch, const relive_event *event, const char *to,
                              relive_error *error)
{
    struct arena *arena = &batch->arena;
    const relive_event **events = rl_grow_array(arena->allocator, batch->events, &batch->capacity,
                                                batch->count + 1, sizeof *events);
    if (!events)
        return rl_no_memory(error);
    batch->events = events;
    struct projected_event *copy = rl_arena_allocate(arena, sizeof *copy);
    if (!copy)
        return rl_no_memory(error);
    copy->message = (relive_message){.type = copy_slice(arena, event->message->type),
                                     .data = copy_slice(arena, event->message->data),
                                     .encoding = event->message->encoding,
                                     .descriptor = event->message->descriptor};
    copy->event.message = rl_message_lend(&copy->message, arena);
    copy->provenance = rl_provenance_make(event, batch->generation, arena);
    copy->to = to ? rl_arena_copy_text(arena, to, strlen(to)) : NULL;
    if (!copy->message.type.data || !copy->message.data.data || !copy->provenance.data ||
        (to && !copy->to))
        return rl_no_memory(error);
    uint64_t generation;
    relive_status status =
        rl_provenance_lend(copy->provenance, &generation, &copy->event, arena, error);
    if (status != RELIVE_OK)
        return status;
    events[batch->count++] = &copy->event;
    batch->bytes += copy->message.data.size + copy->provenance.size;
    return RELIVE_OK;
}

static relive_status add_routed(struct event_batch *batch, const relive_event *event,
                                relive_error *error)
{
    const relive_projection *settings = &batch->plan->settings;
    char room[RELIVE_MAX_NAME_BYTES + 1];
    room[0] = '\0';
    const char *to =
        settings->into ? settings->into : settings->route(settings->context, event, room);
    /* Its name may rest on a message that it could not decode. */
    if (event->message->decode_failure == RELIVE_NO_MEMORY)
        return rl_no_memory(error);
    /* What a receiver makes of its messages would come back to it without end. */
    if (!to || strcmp(to, event->actor) == 0)
        return RELIVE_OK;
    relive_status status = rl_mail_check_receiver(batch->durables, to, error);
    if (status != RELIVE_OK)
        return rl_context(error, status, "`route`, for event %" PRIu64 " of " QUOTED, event->seq,
                          event->actor);
    return add_copy(batch, event, to, error);
}

struct adding {
    struct event_batch *batch;
    relive_error failure; /* its status is RELIVE_OK unless the failure is ours */
};

static relive_status add_upcast(void *context, const relive_event *event)
{
    struct adding *adding = context;
    const struct plan *plan = adding->batch->plan;
    if (!is_of_types(event, plan->types) && !relive_message_is(event->message, RELIVE_ERASED))
        return RELIVE_OK;
    return rl_plan_feeds_actors(plan) ? add_routed(adding->batch, event, &adding->failure)
                                      : add_copy(adding->batch, event, NULL, &adding->failure);
}

/* NULL unless the actor is of one of the system's kinds, and that has upcasters. */
static const relive_kind *upcasting_kind(const struct durables *durables, const char *actor)
{
    for (size_t i = 0; i < durables->kind_count; i++) {
        const struct durable_kind *kind = &durables->kinds[i];
        if (kind->model.kind.upcasters &&
            strncmp(actor, (const char *)kind->name.data, kind->name.size) == 0 &&
            actor[kind->name.size] == '/')
            return kind->given;
    }
    return NULL;
}

/* Adds all that the event becomes, or nothing. */
static relive_status add_stored(struct event_batch *batch, const relive_event *event,
                                relive_error *error)
{
    struct adding adding;
    adding.batch = batch;
    adding.failure.status = RELIVE_OK;
    size_t count = batch->count;
    const relive_kind *kind = relive_message_is(event->message, RELIVE_ERASED)
                                  ? NULL
                                  : upcasting_kind(batch->durables, event->actor);
    relive_status status =
        kind ? relive_upcast(kind, event, add_upcast, &adding, error) : add_upcast(&adding, event);
    if (status == RELIVE_OK)
        return RELIVE_OK;
    batch->count = count;
    if (adding.failure.status != RELIVE_OK)
        rl_error_copy(error, &adding.failure);
    return rl_context(error, status, "at position %" PRIu64, event->position);
}

relive_status rl_event_batch_gather(struct event_batch *batch, relive_cursor *cursor, size_t limit,
                                    uint64_t generation, relive_error *error)
{
    batch->generation = generation;
    batch->position = cursor->position;
    batch->is_at_end = false;
    batch->log_end = 0;
    size_t budget = LOOKS_IN_A_STEP + 2 * limit;
    while (batch->count < limit && batch->bytes < FULL_BYTES && budget) {
        const relive_event *event;
        relive_status status = rl_cursor_next_within(cursor, &budget, &event, error);
        if (event && (status = add_stored(batch, event, error)) != RELIVE_OK) {
            batch->position = event->position - 1;
            return status;
        }
        batch->position = cursor->position;
        batch->is_at_end = status == RELIVE_END;
        if (batch->is_at_end)
            batch->log_end = cursor->scan.after;
        if (status != RELIVE_OK)
            return status == RELIVE_END ? RELIVE_OK : status;
    }
    return RELIVE_OK;
}
