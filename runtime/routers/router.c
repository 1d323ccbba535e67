/* The life of a pool: checking its settings, spawning the router with its copies, and ending. */
#include "runtime/routers/router.h"

#include "base/error.h"
#include "base/options.h"
#include "runtime/core/mailbox.h"
#include "runtime/core/send.h"
#include "runtime/core/spawn.h"

#include <stdio.h>

void rl_router_release(struct router *router)
{
    if (atomic_fetch_sub(&router->holders, 1) != 1)
        return;
    for (struct envelope *stop; (stop = rl_queue_pop(&router->stops));)
        rl_envelope_free(stop);
    rl_release(router->system->host.allocator, router);
}

/* ---- The router as an actor ---- */

/* Children that this does not stop are restarted, and keep their references and their mail. */
static relive_status keep_copies(relive_turn *turn, void *state, const relive_failure *failure,
                                 const relive_message *message)
{
    (void)turn;
    (void)state;
    (void)failure;
    (void)message;
    return RELIVE_OK;
}

/* In these two there is no table if the spawn failed. */
static void router_ending(struct courier *courier, struct cell *cell)
{
    /* First, so that no sender finds the table. */
    rl_mailbox_close(courier, cell);
    if (cell->durable)
        rl_router_release(cell->durable);
}

static void copy_ending(struct courier *courier, struct cell *cell)
{
    struct router *router = cell->parent->durable;
    if (!router)
        return;
    struct copy *copy = router->copies;
    while (copy->ref.id != rl_cell_ref(cell).id)
        copy++;
    atomic_store(&copy->is_gone, true);
    if (atomic_fetch_sub(&router->alive, 1) == 1)
        rl_family_stop(courier, rl_cell_ref(cell->parent));
}

/* ---- Checking ---- */

struct plan {
    relive_router settings;
    struct birth router;
    struct birth copy;
};

static relive_status read_settings(relive_router *settings, const relive_router *given,
                                   relive_error *error)
{
    if (!given)
        return rl_fail(error, RELIVE_MISUSE, "the relive_router is NULL");
    relive_status status =
        rl_options_read(settings, sizeof *settings, given, "relive_router", error);
    if (status != RELIVE_OK)
        return status;
    if (settings->routing < RELIVE_ROUND_ROBIN || settings->routing > RELIVE_SMALLEST_MAILBOX)
        return rl_fail(error, RELIVE_INVALID, "relive_router: `routing` is no relive_routing");
    if (settings->copies < 1 || settings->copies > RELIVE_MAX_COPIES)
        return rl_fail(error, RELIVE_INVALID, "relive_router: `copies` is %u, not from 1 to %d",
                       settings->copies, RELIVE_MAX_COPIES);
    if (settings->key && settings->routing != RELIVE_CONSISTENT_HASH)
        return rl_fail(error, RELIVE_INVALID, "relive_router: `key` needs RELIVE_CONSISTENT_HASH");
    return RELIVE_OK;
}

static relive_status check_copies(const struct actor_class *actor_class, uint32_t copies,
                                  relive_error *error)
{
    const relive_dispatcher *dispatcher = &actor_class->pool->settings;
    if (actor_class->extension)
        return rl_fail(error, RELIVE_INVALID,
                       "relive_props: a pool cannot have a `kind`, for durable actors are not "
                       "copies; send to them by name");
    if (dispatcher->thread_per_actor && copies > dispatcher->threads)
        return rl_fail(error, RELIVE_INVALID,
                       "relive_router: `copies` is more than the %u `threads` of the "
                       "dispatcher " QUOTED,
                       dispatcher->threads, dispatcher->name);
    return RELIVE_OK;
}

static relive_status add_hooks(relive_system *system, struct birth *birth,
                               const struct routing *routing, ending_fn *ending,
                               relive_error *error)
{
    struct actor_class wanted;
    memcpy(&wanted, birth->actor_class, sizeof wanted); /* with its padding */
    wanted.routing = routing;
    wanted.ending = ending;
    return rl_class_keep(system, &wanted, &birth->actor_class, error);
}

static relive_status make_plan(relive_system *system, const relive_router *given,
                               const relive_props *props, const relive_spawn_options *options,
                               struct plan *plan, relive_error *error)
{
    relive_status status = read_settings(&plan->settings, given, error);
    if (status != RELIVE_OK)
        return status;
    /* With the guardians, so that no dispatcher which is blocked holds up its decisions. */
    const relive_props own = {RELIVE_PROPS_INIT, .receive = rl_receive_nothing,
                              .pre_restart = keep_copies, .supervision = plan->settings.supervision,
                              .dispatcher = system->pools.for_guardians};
    plan->settings.supervision = NULL;
    status = rl_birth_plan(system, &own, options, &plan->router, error);
    plan->copy = plan->router;
    if (status == RELIVE_OK)
        status = rl_class_for_props(system, props, &plan->copy.actor_class, error);
    if (status == RELIVE_OK)
        status = check_copies(plan->copy.actor_class, plan->settings.copies, error);
    if (status == RELIVE_OK)
        status = add_hooks(system, &plan->router, rl_router_routing(), router_ending, error);
    return status == RELIVE_OK ? add_hooks(system, &plan->copy, NULL, copy_ending, error) : status;
}

/* ---- Spawning ---- */

/* The router goes last: until it has run, its table stays. */
static void release_all(struct courier *courier, struct cell *cell, const struct router *router,
                        bool is_wanted)
{
    for (uint32_t i = 0; i < router->settings.copies && router->copies[i].ref.id; i++)
        rl_birth_release(courier, rl_cell_at(&courier->system->cells, router->copies[i].ref),
                         is_wanted);
    rl_birth_release(courier, cell, is_wanted);
}

static relive_status add_copy(struct router *router, struct birth birth, uint32_t index,
                              relive_error *error)
{
    struct envelope *stop;
    relive_status status = rl_stop_prepare(router->system, RELIVE_STOP_AFTER_MAIL, &stop, error);
    if (status != RELIVE_OK)
        return status;
    rl_queue_push(&router->stops, stop);
    char name[sizeof "4294967295"];
    snprintf(name, sizeof name, "%u", index);
    birth.name = rl_slice_of(name);
    struct cell *cell;
    status = rl_family_add(router->system, &birth, &cell, &stop->to, error);
    if (status != RELIVE_OK)
        return rl_context(error, status, "the pool's copy %u", index);
    router->copies[index].ref = stop->to;
    return RELIVE_OK;
}

/* All take mail from here on, and run once they are released. */
static relive_status create(struct courier *courier, struct plan *plan, struct cell **cell,
                            relive_error *error)
{
    relive_system *system = courier->system;
    uint32_t count = plan->settings.copies;
    struct router *router =
        rl_allocate_zeroed(system->host.allocator, 1, sizeof *router + count * sizeof(struct copy));
    if (!router)
        return rl_no_memory(error);
    router->system = system;
    router->settings = plan->settings;
    atomic_init(&router->holders, 1);
    atomic_init(&router->alive, count);

    *cell = NULL;
    relive_status status = rl_family_add(system, &plan->router, cell, &plan->copy.parent, error);
    for (uint32_t i = 0; i < count && status == RELIVE_OK; i++)
        status = add_copy(router, plan->copy, i, error);
    if (status != RELIVE_OK) {
        if (*cell)
            release_all(courier, *cell, router, false);
        rl_router_release(router);
        return status;
    }
    if (router->settings.key)
        atomic_store(&system->has_key_functions, true);
    rl_lock(&(*cell)->lock);
    (*cell)->durable = router;
    rl_unlock(&(*cell)->lock);
    return RELIVE_OK;
}

relive_status relive_spawn_router(relive_system *system, const relive_router *router,
                                  const relive_props *props, const relive_spawn_options *options,
                                  relive_ref *actor, relive_error *error)
{
    if (actor)
        *actor = (relive_ref){0};
    relive_status status = rl_system_check_open(system, error);
    if (status != RELIVE_OK)
        return status;
    struct courier courier = rl_courier(system);
    struct plan plan = {.router.parent = system->guardians[0]};
    struct cell *cell;
    status = make_plan(system, router, props, options, &plan, error);
    if (status == RELIVE_OK)
        status = create(&courier, &plan, &cell, error);
    if (status != RELIVE_OK)
        return status;
    if (actor)
        *actor = rl_cell_ref(cell);
    release_all(&courier, cell, cell->durable, true);
    return RELIVE_OK;
}

static void release_pool(struct courier *courier, struct envelope *start)
{
    struct cell *cell = start->pointer;
    rl_envelope_free(start);
    release_all(courier, cell, cell->durable, courier->status == RELIVE_OK);
}

relive_status relive_turn_spawn_router(relive_turn *turn, const relive_router *router,
                                       const relive_props *props,
                                       const relive_spawn_options *options, relive_ref *child)
{
    if (child)
        *child = (relive_ref){0};
    if (!rl_turn_is_live(turn))
        return RELIVE_MISUSE;
    struct plan plan = {.router.parent = rl_cell_ref(turn->cell)};
    relive_status status = make_plan(turn->system, router, props, options, &plan, &turn->error);
    if (status != RELIVE_OK)
        return status;
    struct envelope *start = rl_envelope_create(turn->system, NULL, NULL, false);
    struct cell *cell;
    status = start ? create(turn->courier, &plan, &cell, &turn->error) : rl_no_memory(&turn->error);
    if (status != RELIVE_OK) {
        rl_envelope_free(start);
        return status;
    }
    if (child)
        *child = rl_cell_ref(cell);
    start->pointer = cell;
    rl_turn_output(turn, start, release_pool);
    return RELIVE_OK;
}
