/* Deferred replies. */
#include "runtime/core/promise.h"

#include "base/error.h"
#include "runtime/core/core.h"
#include "runtime/core/mailbox.h"
#include "runtime/core/send.h"

/* It is kept when both halves are there, and they may come in either order. */
struct promise {
    uint64_t id;
    struct extras *owner;
    struct promise *next;
    struct promise *previous;
    struct envelope *request;
    struct envelope *outcome; /* a reply if it has a type, a rejection if it has a note */
};

void rl_promises_init(struct promises *promises, const struct allocator *allocator)
{
    *promises = (struct promises){.lock = PTHREAD_MUTEX_INITIALIZER, .table = rl_table(allocator)};
}

void rl_promises_free(struct promises *promises)
{
    rl_table_free(&promises->table);
}

static struct promise *find_locked(const struct promises *promises, uint64_t id)
{
    struct table_search search = rl_table_search(&promises->table, id);
    return rl_table_match(&promises->table, &search);
}

/* Frees the promise, and returns what it held. */
static struct promise remove_locked(struct promises *promises, struct promise *promise)
{
    struct promise held = *promise;
    if (promise->previous)
        promise->previous->next = promise->next;
    else
        promise->owner->promises = promise->next;
    if (promise->next)
        promise->next->previous = promise->previous;
    promise->owner->promise_count--;
    rl_table_remove(&promises->table, promise->id, promise);
    rl_release(promises->table.allocator, promise);
    return held;
}

static relive_status add_locked(struct promises *promises, struct extras *owner, uint64_t *id,
                                relive_error *error)
{
    if (owner->promise_count >= RELIVE_MAX_PENDING)
        return rl_fail(error, RELIVE_OVERLOADED, "the actor has deferred %d replies already",
                       RELIVE_MAX_PENDING);
    struct promise *promise = rl_allocate(promises->table.allocator, sizeof *promise);
    if (!promise || !rl_table_insert(&promises->table, promises->last_id + 1, promise)) {
        rl_release(promises->table.allocator, promise);
        return rl_no_memory(error);
    }
    *id = ++promises->last_id;
    *promise = (struct promise){.id = *id, .owner = owner, .next = owner->promises};
    if (promise->next)
        promise->next->previous = promise;
    owner->promises = promise;
    owner->promise_count++;
    return RELIVE_OK;
}

relive_status relive_defer(relive_turn *turn, relive_promise *promise)
{
    relive_status status = rl_turn_check_keepable(turn, "relive_defer");
    if (status != RELIVE_OK)
        return status;
    if (!promise || turn->envelope->kind != ENVELOPE_MAIL)
        return rl_fail(&turn->error, RELIVE_MISUSE,
                       "relive_defer needs a place for the promise, and a message that was sent");
    if (turn->cell->actor_class->extension && turn->envelope->note)
        return rl_fail(
            &turn->error, RELIVE_MISUSE,
            "a command with an id cannot be deferred: its answer is stored with its turn");
    struct extras *extras = rl_cell_extras(turn->cell, turn->system->host.allocator);
    if (!extras)
        return rl_no_memory(&turn->error);

    struct promises *promises = &turn->system->promises;
    pthread_mutex_lock(&promises->lock);
    status = add_locked(promises, extras, &turn->promise.id, &turn->error);
    pthread_mutex_unlock(&promises->lock);
    if (status == RELIVE_OK) {
        turn->disposal = DISPOSAL_DEFER;
        *promise = turn->promise;
    }
    return status;
}

void rl_promise_withdraw(relive_system *system, relive_promise promise)
{
    struct promises *promises = &system->promises;
    pthread_mutex_lock(&promises->lock);
    struct promise held = remove_locked(promises, find_locked(promises, promise.id));
    pthread_mutex_unlock(&promises->lock);
    rl_envelope_free(held.outcome);
}

/* Whoever fulfils a promise does not know its request's correlation. Takes the outcome. Without
 * memory, the reply matters more than its correlation. */
static struct envelope *correlate(struct envelope *outcome, const struct envelope *request)
{
    if (!request->is_correlated)
        return outcome;
    struct payload reply = rl_envelope_payload(outcome);
    struct envelope *copy = rl_envelope_create_correlated(outcome->system, &reply, NULL,
                                                          rl_envelope_correlation(request), false);
    if (!copy)
        return outcome;
    rl_envelope_free(outcome);
    return copy;
}

static void keep(struct courier *courier, struct envelope *request, struct envelope *outcome)
{
    struct payload reply = rl_envelope_payload(outcome);
    bool has_reply = !outcome->note && reply.type.size;
    if (request->asking) {
        if (outcome->note)
            rl_answer_set_error(request->asking, RELIVE_REJECTED, outcome->note);
        else if (has_reply && !rl_answer_set_reply(request->asking, &reply))
            rl_answer_set_error(request->asking, RELIVE_UNKNOWN, "out of memory for the reply");
    } else if (has_reply && request->sender.id) {
        outcome = correlate(outcome, request);
        outcome->sender = outcome->origin = request->to;
        rl_send_late(courier, relive_to(request->sender), outcome);
        outcome = NULL;
    }
    rl_envelope_free(outcome);
    rl_courier_answer(courier, request);
}

/* Adds one half. False if the promise is gone, or has its outcome already. */
static bool add_half(struct courier *courier, uint64_t id, struct envelope *request,
                     struct envelope *outcome)
{
    struct promises *promises = &courier->system->promises;
    struct promise held = {0};
    pthread_mutex_lock(&promises->lock);
    struct promise *promise = find_locked(promises, id);
    bool is_added = promise && !(outcome && promise->outcome);
    if (is_added) {
        *(request ? &promise->request : &promise->outcome) = request ? request : outcome;
        if (promise->request && promise->outcome)
            held = remove_locked(promises, promise);
    }
    bool is_awaited = held.request && held.owner->awaits_promises && !held.owner->promises;
    pthread_mutex_unlock(&promises->lock);
    if (is_awaited)
        rl_order_by_ref(courier, held.request->to, ORDER_LOOK);
    if (held.request)
        keep(courier, held.request, held.outcome);
    return is_added;
}

void rl_release_deferred(struct courier *courier, struct envelope *envelope)
{
    if (courier->status != RELIVE_OK) {
        rl_promise_withdraw(courier->system, (relive_promise){envelope->number});
        rl_release_answer(courier, envelope);
        return;
    }
    rl_count(courier, COUNT_HANDLED);
    add_half(courier, envelope->number, envelope, NULL);
}

void rl_promises_break(struct courier *courier, struct cell *cell)
{
    struct promises *promises = &courier->system->promises;
    struct envelope_queue broken = {0};
    if (!cell->extras)
        return;
    pthread_mutex_lock(&promises->lock);
    while (cell->extras->promises)
        rl_queue_push(&broken, remove_locked(promises, cell->extras->promises).request);
    pthread_mutex_unlock(&promises->lock);
    for (struct envelope *request; (request = rl_queue_pop(&broken));) {
        if (request->asking)
            rl_answer_set_error(request->asking, RELIVE_UNKNOWN,
                                "the actor deferred its answer, then restarted or stopped");
        rl_courier_answer(courier, request);
    }
}

bool rl_promises_look_when_kept(relive_system *system, struct cell *cell)
{
    if (!cell->extras)
        return false;
    pthread_mutex_lock(&system->promises.lock);
    bool has_any = cell->extras->awaits_promises = cell->extras->promises != NULL;
    pthread_mutex_unlock(&system->promises.lock);
    return has_any;
}

static relive_status create_outcome(relive_system *system, const ProtobufCMessage *reply,
                                    const char *rejection, struct envelope **outcome,
                                    relive_error *error)
{
    struct payload payload;
    if (reply) {
        relive_status status = rl_payload_check(&payload, reply, RELIVE_MAX_PAYLOAD_BYTES,
                                                system->host.allocator, error);
        if (status != RELIVE_OK)
            return status;
    }
    *outcome = rl_envelope_create(system, reply ? &payload : NULL, rejection, false);
    return *outcome ? RELIVE_OK : rl_no_memory(error);
}

/* Takes the outcome. */
static relive_status fulfil(struct courier *courier, uint64_t id, struct envelope *outcome,
                            relive_error *error)
{
    if (courier->status == RELIVE_OK && add_half(courier, id, NULL, outcome))
        return RELIVE_OK;
    rl_envelope_free(outcome);
    return rl_fail(error, RELIVE_NOT_FOUND,
                   "the promise was kept already, or its actor has restarted or stopped");
}

relive_status relive_fulfil(relive_system *system, relive_promise promise,
                            const ProtobufCMessage *reply, const char *rejection,
                            relive_error *error)
{
    /* It finishes work that was accepted, so it is welcome while the system drains. */
    if (!system || atomic_load(&system->state) == SYSTEM_STOPPING)
        return rl_system_check_open(system, error);
    struct envelope *outcome;
    relive_status status = create_outcome(system, reply, rejection, &outcome, error);
    if (status != RELIVE_OK)
        return status;
    struct courier courier = rl_courier(system);
    status = fulfil(&courier, promise.id, outcome, error);
    rl_courier_flush(&courier);
    return status;
}

static void release_outcome(struct courier *courier, struct envelope *outcome)
{
    fulfil(courier, outcome->number, outcome, NULL);
}

relive_status relive_turn_fulfil(relive_turn *turn, relive_promise promise,
                                 const ProtobufCMessage *reply, const char *rejection)
{
    if (!rl_turn_is_live(turn))
        return RELIVE_MISUSE;
    struct envelope *outcome;
    relive_status status = create_outcome(turn->system, reply, rejection, &outcome, &turn->error);
    if (status != RELIVE_OK)
        return status;
    if (!turn->is_gated) {
        status = fulfil(turn->courier, promise.id, outcome, &turn->error);
        rl_courier_flush(turn->courier);
        return status;
    }
    outcome->number = promise.id;
    rl_turn_output(turn, outcome, release_outcome);
    return RELIVE_OK;
}
