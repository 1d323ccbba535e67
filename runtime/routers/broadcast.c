/* One message for every copy. The sender's own envelope goes to the first copy that takes it, and
 * only then do the others get twins: so a refusal means that no copy has it. */
#include "base/error.h"
#include "runtime/routers/router.h"

struct broadcast {
    struct courier *courier;
    struct envelope_queue twins;  /* not yet used */
    struct envelope_queue missed; /* twins for the copies that refused, each with its `reason` */
    relive_error refusal;         /* the one with the soonest retry */
};

static void free_all(struct envelope_queue *queue)
{
    for (struct envelope *each; (each = rl_queue_pop(queue));)
        rl_envelope_free(each);
}

/* All beforehand, since the envelope is another's once it is taken. */
static bool make_twins(struct envelope_queue *twins, const struct envelope *envelope,
                       uint32_t count)
{
    for (; count; count--) {
        struct envelope *twin = rl_envelope_copy(envelope, envelope->note);
        if (!twin)
            return false;
        twin->kind = envelope->kind;
        twin->origin = envelope->origin;
        twin->key_slot = envelope->key_slot;
        if (envelope->kind == ENVELOPE_DEAD_LETTER) {
            twin->number = envelope->number;
            twin->reason = envelope->reason;
        }
        /* A reply to what was told goes to its sender, who would then have several answers. */
        if (envelope->asking)
            twin->sender = (relive_ref){0};
        rl_queue_push(twins, twin);
    }
    return true;
}

static void note_refusal(struct broadcast *broadcast, const struct copy *copy,
                         const relive_error *why)
{
    if (broadcast->refusal.status == RELIVE_STOPPED ||
        why->retry_after_ms < broadcast->refusal.retry_after_ms)
        rl_error_copy(&broadcast->refusal, why);
    /* There is none for the last copy if all refuse, and then none is needed. */
    struct envelope *twin = rl_queue_pop(&broadcast->twins);
    if (twin) {
        twin->to = copy->ref;
        twin->reason = why->status;
        rl_queue_push(&broadcast->missed, twin);
    }
}

/* Returns whether the envelope was taken. */
static bool offer_to_each(struct broadcast *broadcast, struct router *router,
                          struct envelope *envelope)
{
    bool is_taken = false;
    for (uint32_t i = 0; i < router->settings.copies; i++) {
        struct copy *copy = &router->copies[i];
        struct envelope *offered = is_taken ? broadcast->twins.first : envelope;
        if (!offered || atomic_load(&copy->is_gone))
            continue;
        struct envelope *rest = is_taken ? offered->next : broadcast->twins.first;
        relive_error why;
        relive_status status = rl_router_offer(broadcast->courier, copy, offered, &why);
        if (status == RELIVE_OK) {
            broadcast->twins.first = rest;
            if (is_taken)
                rl_count(broadcast->courier, COUNT_SENT);
            is_taken = true;
        } else if (status != RELIVE_STOPPED) {
            note_refusal(broadcast, copy, &why);
        }
    }
    return is_taken;
}

relive_status rl_router_broadcast(struct courier *courier, struct router *router,
                                  struct envelope *envelope, relive_error *error)
{
    /* Copies that redirect to their own pool would multiply it at each round. */
    bool was_broadcasting = courier->is_broadcasting;
    if (was_broadcasting && envelope->kind == ENVELOPE_MAIL)
        return rl_fail(error, RELIVE_OVERLOADED, "a broadcast that is redirected is not broadcast");
    struct broadcast broadcast = {.courier = courier, .refusal.status = RELIVE_STOPPED};
    if (!make_twins(&broadcast.twins, envelope, router->settings.copies - 1)) {
        free_all(&broadcast.twins);
        return rl_no_memory(error);
    }
    courier->is_broadcasting = true;
    bool is_taken = offer_to_each(&broadcast, router, envelope);
    courier->is_broadcasting = was_broadcasting;
    free_all(&broadcast.twins);
    if (!is_taken) {
        free_all(&broadcast.missed);
        rl_error_copy(error, &broadcast.refusal);
        return broadcast.refusal.status;
    }
    for (struct envelope *twin; (twin = rl_queue_pop(&broadcast.missed));) {
        rl_count(courier, COUNT_SENT);
        rl_dead_letter(courier, twin, twin->reason,
                       "this copy's mailbox refused a broadcast that another copy took");
    }
    return RELIVE_OK;
}
