/* What happens in place of queueing, on the sender's thread, when a router is offered a message. */
#include "base/error.h"
#include "runtime/core/mailbox.h"
#include "runtime/routers/router.h"

relive_status rl_router_offer(struct courier *courier, struct copy *copy, struct envelope *envelope,
                              relive_error *error)
{
    relive_ref router = envelope->to;
    envelope->to = copy->ref;
    relive_status status = rl_mailbox_offer(courier, envelope, error);
    if (status != RELIVE_OK)
        envelope->to = router;
    if (status == RELIVE_STOPPED)
        atomic_store(&copy->is_gone, true);
    return status;
}

/* By the user's function, so with no lock held and not in the writer's step. */
static void derive_slot(const struct router *router, struct envelope *envelope)
{
    struct arena arena = rl_arena(router->system->host.allocator);
    relive_message message;
    size_t size = 0;
    const void *key = router->settings.key(rl_envelope_lend(envelope, &message, &arena), &size);
    /* A message that could not be decoded passes for one of another type, with another key. */
    envelope->is_key_unknown = message.decode_failure == RELIVE_NO_MEMORY;
    envelope->key_slot = key ? rl_key_slot(rl_slice(key, size)) : 0;
    envelope->is_key_derived = true;
    rl_arena_free(&arena);
}

static relive_status take_slot(const struct courier *courier, const struct router *router,
                               struct envelope *envelope, uint16_t *slot, relive_error *error)
{
    /* The dead letters of one actor go to one copy. */
    if (envelope->kind == ENVELOPE_DEAD_LETTER) {
        *slot = rl_key_slot(rl_slice(&envelope->number, sizeof envelope->number));
        return RELIVE_OK;
    }
    if (!envelope->key_slot && router->settings.key && !courier->is_writer)
        derive_slot(router, envelope);
    *slot = envelope->key_slot;
    bool is_unknown = envelope->is_key_unknown;
    /* The next pool that it is forwarded to may have another function. */
    if (envelope->is_key_derived)
        envelope->key_slot = 0;
    envelope->is_key_derived = envelope->is_key_unknown = false;
    if (is_unknown)
        return rl_no_memory(error);
    return *slot ? RELIVE_OK
                 : rl_fail(error, RELIVE_INVALID,
                           "the pool routes by key, and this " QUOTED " has none: set `key` in "
                           "relive_send_options, or have the router's `key` give one",
                           envelope->type);
}

static relive_status route(struct courier *courier, struct router *router,
                           struct envelope *envelope, relive_error *error)
{
    if (router->settings.routing == RELIVE_BROADCAST)
        return rl_router_broadcast(courier, router, envelope, error);
    uint16_t slot = 0;
    relive_status status = router->settings.routing == RELIVE_CONSISTENT_HASH
                               ? take_slot(courier, router, envelope, &slot, error)
                               : RELIVE_OK;
    if (status != RELIVE_OK)
        return status;
    status = RELIVE_STOPPED;
    for (struct copy *copy;
         status == RELIVE_STOPPED && (copy = rl_router_choose(router, envelope, slot));)
        status = rl_router_offer(courier, copy, envelope, error);
    return status;
}

static void hold_and_unlock(struct router *router, struct cell *cell)
{
    atomic_fetch_add(&router->holders, 1);
    rl_unlock(&cell->lock);
}

/* The router has no mail of its own to wait for, and stops when the last copy has. */
static relive_status drain_and_unlock(struct courier *courier, struct cell *cell,
                                      struct envelope *request)
{
    struct router *router = cell->durable;
    struct envelope_queue stops = {0};
    rl_queue_append(&stops, &router->stops);
    rl_unlock(&cell->lock);
    rl_envelope_free(request);
    for (struct envelope *stop; (stop = rl_queue_pop(&stops));)
        if (!rl_mailbox_post(courier, stop))
            rl_envelope_free(stop);
    return RELIVE_OK;
}

static relive_status offer(struct courier *courier, struct cell *cell, struct envelope *envelope,
                           relive_error *error)
{
    struct router *router = cell->durable;
    if (router && envelope->kind == ENVELOPE_POISON)
        return drain_and_unlock(courier, cell, envelope);
    if (!rl_envelope_is_bounded(envelope)) {
        rl_mailbox_push_and_unlock(courier, cell, envelope);
        return RELIVE_OK;
    }
    if (!router) { /* it was found by its path */
        rl_unlock(&cell->lock);
        rl_error_set(error, RELIVE_OVERLOADED, "the pool is still being spawned; try again");
        if (error)
            error->retry_after_ms = 1;
        return RELIVE_OVERLOADED;
    }
    bool is_draining = !router->stops.first;
    hold_and_unlock(router, cell);
    relive_status status = is_draining ? RELIVE_STOPPED : route(courier, router, envelope, error);
    rl_router_release(router);
    if (status == RELIVE_STOPPED)
        return rl_fail(error, status, "the pool's copies have stopped, or were told to");
    return status;
}

static void foresee(struct cell *cell, struct envelope *envelope)
{
    struct router *router = cell->durable;
    if (!router || !router->settings.key) {
        rl_unlock(&cell->lock);
        return;
    }
    hold_and_unlock(router, cell);
    derive_slot(router, envelope);
    rl_router_release(router);
}

const struct routing *rl_router_routing(void)
{
    static const struct routing routing = {offer, foresee};
    return &routing;
}
