/* The world outside the store: it performs effects, and keeps the read models of two projections.
 * The view is a callback that follows every kind; the router feeds one kind's events to the sinks.
 */
#include "tests/simulator/world.h"

static void perform(void *host, relive_system *system, const relive_effect *effect)
{
    (void)system;
    struct world *world = host;
    uint32_t job = token_in(JOB_MARK, bytes_of(effect->request));
    witness_effect(world, job, effect);
    require(world, BOUNDED, world->held_count < world->plan.options.max_effects,
            "the host is given more than %u effects", world->held_count);
    world->held_effects[world->held_count++] = job;
    if (world->system && chance(world, 400))
        outside_end_effect(world);
}

void outside_end_effect(struct world *world)
{
    if (!world->held_count)
        return;
    uint32_t *held = &world->held_effects[below(world, world->held_count)], job = *held;
    *held = world->held_effects[--world->held_count];
    const char *key = world->jobs[job].effect_key;
    relive_error error;
    relive_status status;
    if (fault(world, 250))
        status = relive_effect_retry(world->system, key, below(world, 200), "busy", &error);
    else if (chance(world, 250))
        status = relive_effect_fail(world->system, key, "declined", &error);
    else
        status = relive_effect_complete(world->system, key, NULL, &error);
    trace(world, "effect ended: job, status", job, status);
    require(world, NOT_DROPPED, status == RELIVE_OK || status == RELIVE_CLOSED,
            "the effect of job %u cannot be ended: %s", job, error.message);
}

static relive_status view(void *context, const relive_event_batch *batch, relive_error *error)
{
    (void)error;
    struct world *world = context;
    require(world, BOUNDED, batch->count <= world->plan.view.batch_size,
            "the view gets %zu events at once", batch->count);
    uint32_t last = 0;
    for (size_t i = 0; i < batch->count; i++) {
        if (relive_message_is(batch->events[i]->message, RELIVE_ERASED))
            continue;
        uint32_t number = witness_event(world, batch->events[i]);
        uint32_t before = last ? last : world->viewed;
        require(world, NOT_DROPPED, number > last && ledger_has_none_between(world, before, number),
                "the view gets event %u after %u", number, before);
        if (number <= world->viewed)
            saw(world, events_viewed_again);
        else
            saw(world, events_viewed);
        last = number;
    }
    if (fault(world, world->plan.rates.slow_handler))
        machine_dawdle(world);
    if (fault(world, world->plan.rates.fail_view)) {
        saw(world, failed_views);
        return RELIVE_IO;
    }
    trace(world, "viewed up to event", last, 0);
    if (last > world->viewed)
        world->viewed = last;
    return RELIVE_OK;
}

static const char *route(void *context, const relive_event *event, char *room)
{
    (void)room;
    struct world *world = context;
    if (relive_message_is(event->message, RELIVE_ERASED))
        return NULL;
    return world->nodes[witness_event(world, event) % SINKS].name;
}

void outside_toggle_projection(struct world *world, bool is_view)
{
    const struct plan *plan = &world->plan;
    if (!(is_view ? plan->has_view : plan->has_router) || world->task_count + 2 >= MAX_TASKS)
        return;
    const relive_projection *projection = is_view ? &plan->view : &plan->router;
    bool *is_running = is_view ? &world->is_view_running : &world->is_router_running;
    trace(world, "toggle projection: view, was running", is_view, *is_running);
    if (*is_running) {
        saw(world, projections_stopped);
        (void)relive_stop_projection(world->system, projection->name, NULL);
        *is_running = false;
    } else {
        *is_running = relive_start_projection(world->system, projection, NULL) == RELIVE_OK;
    }
}

static relive_projection draw_projection(struct world *world, const char *name)
{
    relive_projection projection = {RELIVE_PROJECTION_INIT, .name = name, .context = world,
                                    .backoff_max_ms = 2000};
    projection.batch_size = 1 + below(world, 12);
    projection.max_pending = 1 + below(world, 12);
    projection.save_ms = 1 + below(world, 200);
    projection.backoff_min_ms = 1 + below(world, 300);
    return projection;
}

void outside_define(struct world *world)
{
    static const char *const routed_kinds[] = {"named", NULL};
    struct plan *plan = &world->plan;
    plan->view = draw_projection(world, "view");
    plan->view.handle = view;
    plan->routed = (relive_filter){RELIVE_FILTER_INIT, .kinds = routed_kinds};
    plan->router = draw_projection(world, "router");
    plan->router.filter = &plan->routed;
    plan->router.route = route;
    const relive_projection **next = plan->projection_list;
    if (plan->has_view)
        *next++ = &plan->view;
    if (plan->has_router)
        *next = &plan->router;
    plan->options.projections = plan->projection_list;
    plan->options.perform = perform;
}
