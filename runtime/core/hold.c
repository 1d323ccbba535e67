/* Who waits for whom. No actor is held where that would close a circle, so none waits for ever. */
#include "runtime/core/hold.h"

#include "runtime/core/core.h"
#include "runtime/core/mailbox.h"
#include "runtime/core/overflow.h"

/* A held actor finishes its turn, runs its hooks, and may stop and make way for another. These keep
 * what gets past a full mailbox in those ways within bounds. */
enum {
    MAX_HELD_SENDS = 10000,
    MAX_ENDED_SENDERS = 1000,
};

struct hold {
    relive_ref receiver;
    relive_ref sender;   /* zero for a thread, whose hold is on its stack */
    relive_ref waiter;   /* its key in `by_sender` */
    struct hold *next;   /* of the same receiver */
    uint32_t count;      /* in the first of a receiver: how many of its holds are on actors */
    uint32_t sends;      /* since the sender was held */
    struct latch latch;  /* a thread's */
    uint64_t search;     /* the last that came by */
    struct hold *to_try; /* that search's stack */
};

void rl_holds_init(struct holds *holds, const struct allocator *allocator)
{
    *holds = (struct holds){.lock = PTHREAD_MUTEX_INITIALIZER,
                            .by_receiver = rl_table(allocator),
                            .by_sender = rl_table(allocator)};
}

void rl_holds_free(struct holds *holds)
{
    rl_table_free(&holds->by_receiver);
    rl_table_free(&holds->by_sender);
}

static struct hold *first_of(const struct holds *holds, relive_ref receiver)
{
    struct table_search search = rl_table_search(&holds->by_receiver, receiver.id);
    return rl_table_match(&holds->by_receiver, &search);
}

/* Those who wait for a stage wait for its performers, so a circle can run through one of them. */
static relive_ref waiter_of(relive_system *system, relive_ref sender)
{
    struct cell *cell = rl_cell_lock(&system->cells, sender);
    if (!cell)
        return sender;
    const struct stage_hooks *hooks = cell->closed ? NULL : cell->actor_class->stage_hooks;
    relive_ref waiter = hooks && !hooks->is_collector ? rl_cell_ref(cell->parent) : sender;
    rl_unlock(&cell->lock);
    return waiter;
}

static struct hold *find_hold(const struct holds *holds, relive_ref waiter, relive_ref sender,
                              relive_ref receiver)
{
    struct table_search search = rl_table_search(&holds->by_sender, waiter.id);
    struct hold *hold;
    while ((hold = rl_table_match(&holds->by_sender, &search)) &&
           (hold->receiver.id != receiver.id || hold->sender.id != sender.id))
        continue;
    return hold;
}

/* Whether `from` is `to`, or waits for it through any number of others. */
static bool waits_for(struct holds *holds, relive_ref from, relive_ref to)
{
    struct hold *stack = NULL;
    holds->searches++;
    while (from.id != to.id) {
        struct table_search search = rl_table_search(&holds->by_sender, from.id);
        for (struct hold *hold; (hold = rl_table_match(&holds->by_sender, &search));) {
            if (hold->search != holds->searches) {
                hold->search = holds->searches;
                hold->to_try = stack;
                stack = hold;
            }
        }
        if (!stack)
            return false;
        from = stack->receiver;
        stack = stack->to_try;
    }
    return true;
}

/* True if the receiver is still too full, and so will release its holds. */
static bool will_release(relive_system *system, relive_ref receiver)
{
    struct cell *cell = rl_cell_lock(&system->cells, receiver);
    if (!cell)
        return false;
    /* A message can be too large for a mailbox that has drained, but never for an empty one. */
    bool will = !cell->closed && cell->mail_count != 0;
    cell->has_held_senders |= will;
    if (will && rl_is_collector(cell)) {
        struct courier courier = rl_courier(system);
        cell->actor_class->stage_hooks->note_full_locked(&courier, cell);
    }
    rl_unlock(&cell->lock);
    return will;
}

static bool link_hold(struct holds *holds, struct hold *hold)
{
    struct hold *first = first_of(holds, hold->receiver);
    if (!first)
        return rl_table_insert(&holds->by_receiver, hold->receiver.id, hold);
    hold->next = first->next;
    first->next = hold;
    return true;
}

static void count_hold(struct courier *courier, relive_ref sender, int change)
{
    struct cell *cell = rl_cell_lock(&courier->system->cells, sender);
    if (!cell)
        return;
    cell->hold_count += (uint32_t)change;
    if (!cell->hold_count)
        rl_order_locked(courier, cell, ORDER_LOOK);
    rl_unlock(&cell->lock);
}

static bool add_locked(relive_system *system, relive_ref waiter, relive_ref sender,
                       relive_ref receiver)
{
    struct holds *holds = &system->holds;
    const struct hold *first = first_of(holds, receiver);
    if (first && first->count >= MAX_ENDED_SENDERS &&
        first->count - MAX_ENDED_SENDERS >= rl_cells_live(&system->cells))
        return false;
    struct hold *hold = rl_allocate(system->host.allocator, sizeof *hold);
    if (!hold)
        return false;
    *hold = (struct hold){.receiver = receiver, .sender = sender, .waiter = waiter};
    if (!rl_table_insert(&holds->by_sender, waiter.id, hold) || !link_hold(holds, hold)) {
        rl_table_remove(&holds->by_sender, waiter.id, hold);
        rl_release(system->host.allocator, hold);
        return false;
    }
    first_of(holds, receiver)->count++;
    struct courier courier = rl_courier(system);
    count_hold(&courier, sender, 1);
    return true;
}

bool rl_hold_actor(const struct courier *courier, relive_ref sender, relive_ref receiver)
{
    relive_system *system = courier->system;
    struct holds *holds = &system->holds;
    pthread_mutex_lock(&holds->lock);
    relive_ref waiter = waiter_of(system, sender);
    struct hold *hold = find_hold(holds, waiter, sender, receiver);
    bool is_held;
    if (hold) {
        /* What the writer brings is within the bound on uncommitted bytes. */
        is_held = !courier->worker || hold->sends < MAX_HELD_SENDS;
        hold->sends += is_held && courier->worker;
    } else {
        is_held = !waits_for(holds, receiver, waiter) &&
                  (!will_release(system, receiver) || add_locked(system, waiter, sender, receiver));
    }
    pthread_mutex_unlock(&holds->lock);
    return is_held;
}

static void unlink_hold(struct holds *holds, const struct hold *hold)
{
    struct hold *before = first_of(holds, hold->receiver);
    if (before != hold) {
        while (before->next != hold)
            before = before->next;
        before->next = hold->next;
    } else if (hold->next) {
        hold->next->count = hold->count;
        rl_table_replace(&holds->by_receiver, hold->receiver.id, hold, hold->next);
    } else {
        rl_table_remove(&holds->by_receiver, hold->receiver.id, hold);
    }
}

void rl_hold_thread(relive_system *system, relive_ref receiver, int64_t deadline)
{
    struct holds *holds = &system->holds;
    struct hold hold = {.receiver = receiver};
    pthread_mutex_lock(&holds->lock);
    bool must_wait = will_release(system, receiver);
    bool is_linked = must_wait && link_hold(holds, &hold);
    pthread_mutex_unlock(&holds->lock);
    if (!must_wait)
        return;
    /* Without memory to be woken by, it looks again shortly. */
    rl_wait(&system->host, &hold.latch, is_linked ? deadline : rl_deadline_in(&system->host, 1));
    pthread_mutex_lock(&holds->lock);
    if (is_linked && !rl_latch_is_open(&hold.latch))
        unlink_hold(holds, &hold);
    pthread_mutex_unlock(&holds->lock);
}

void rl_holds_release(relive_system *system, relive_ref receiver)
{
    struct holds *holds = &system->holds;
    /* Not the worker's: it keeps this actor, and the senders are better off on another. */
    struct courier waker = rl_courier(system);
    pthread_mutex_lock(&holds->lock);
    struct hold *hold = first_of(holds, receiver);
    rl_table_remove(&holds->by_receiver, receiver.id, hold);
    for (struct hold *next; hold; hold = next) {
        next = hold->next;
        if (!hold->sender.id) {
            rl_latch_open(&hold->latch);
            continue;
        }
        count_hold(&waker, hold->sender, -1);
        rl_table_remove(&holds->by_sender, hold->waiter.id, hold);
        rl_release(system->host.allocator, hold);
    }
    pthread_mutex_unlock(&holds->lock);
}
