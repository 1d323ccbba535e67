/* Death watch. */
#include "runtime/core/watch.h"

#include "base/error.h"
#include "runtime/core/core.h"
#include "runtime/core/mailbox.h"
#include "runtime/core/send.h"

static void deliver(struct courier *courier, struct envelope *notice)
{
    if (notice->asking)
        rl_courier_answer(courier, notice);
    else if (!rl_mailbox_post(courier, notice))
        rl_envelope_free(notice);
}

/* The watched actor's cell, locked, while it keeps its watches. */
static struct cell *lock_watched(relive_system *system, relive_ref actor)
{
    struct cell *cell = rl_cell_lock(&system->cells, actor);
    if (cell && !cell->is_watchable) {
        rl_unlock(&cell->lock);
        return NULL;
    }
    return cell;
}

void rl_watch_attach(struct courier *courier, struct envelope *notice)
{
    struct cell *watched = lock_watched(courier->system, notice->sender);
    if (!watched) {
        deliver(courier, notice);
        return;
    }
    notice->previous = NULL;
    notice->next = watched->watchers;
    if (notice->next)
        notice->next->previous = notice;
    watched->watchers = notice;
    rl_unlock(&watched->lock);
}

static struct envelope *find(const struct cell *cell, relive_ref watched)
{
    if (!cell->extras)
        return NULL;
    struct table_search search = rl_table_search(&cell->extras->watches, watched.id);
    return rl_table_match(&cell->extras->watches, &search);
}

bool rl_watch_withdraw(relive_system *system, struct envelope *notice)
{
    struct cell *watched = lock_watched(system, notice->sender);
    if (!watched)
        return false;
    if (notice->previous)
        notice->previous->next = notice->next;
    else
        watched->watchers = notice->next;
    if (notice->next)
        notice->next->previous = notice->previous;
    /* One that sleeps has kept its cell only for its watchers. */
    if (!watched->watchers && watched->actor_class && watched->actor_class->sleep_hooks) {
        struct courier courier = rl_courier(system);
        rl_order_locked(&courier, watched, ORDER_LOOK);
    }
    rl_unlock(&watched->lock);
    return true;
}

/* A notice that is on its way already is dropped when it is not found in the table. */
static void cancel(relive_system *system, struct cell *cell, struct envelope *notice)
{
    rl_table_remove(&cell->extras->watches, notice->sender.id, notice);
    if (rl_watch_withdraw(system, notice))
        rl_envelope_free(notice);
}

void rl_watch_cancel(relive_system *system, struct cell *cell, relive_ref watched)
{
    struct envelope *notice = find(cell, watched);
    if (notice)
        cancel(system, cell, notice);
}

void rl_watch_cancel_children(relive_system *system, struct cell *cell, unsigned spared_marks)
{
    rl_family_lock(&system->cells, cell);
    for (const struct cell *child = cell->first_child; child; child = child->next_sibling)
        if (!(child->marks & spared_marks))
            rl_watch_cancel(system, cell, rl_cell_ref(child));
    rl_family_unlock(&system->cells, cell);
}

void rl_watch_cancel_all(relive_system *system, struct cell *cell)
{
    if (!cell->extras)
        return;
    const struct table *table = &cell->extras->watches;
    for (size_t i = 0; i < table->capacity; i++)
        while (table->slots[i].item)
            cancel(system, cell, table->slots[i].item);
}

bool rl_watch_take(struct cell *cell, const struct envelope *notice)
{
    if (find(cell, notice->sender) != notice)
        return false;
    rl_table_remove(&cell->extras->watches, notice->sender.id, notice);
    return true;
}

struct envelope *rl_watch_detach_locked(struct cell *cell)
{
    struct envelope *notices = cell->watchers;
    cell->watchers = NULL;
    cell->is_watchable = false;
    return notices;
}

struct envelope *rl_watch_detach(struct cell *cell)
{
    rl_lock(&cell->lock);
    struct envelope *notices = rl_watch_detach_locked(cell);
    rl_unlock(&cell->lock);
    return notices;
}

void rl_watch_notify(struct courier *courier, struct envelope *notices)
{
    while (notices) {
        struct envelope *next = notices->next;
        deliver(courier, notices);
        notices = next;
    }
}

static relive_status create_notice(relive_turn *turn, const ProtobufCMessage *message,
                                   struct envelope **notice)
{
    if (message) {
        struct payload payload;
        relive_status status = rl_turn_check_payload(turn, &payload, message);
        if (status != RELIVE_OK)
            return status;
        *notice = rl_envelope_create(turn->system, &payload, NULL, false);
    } else {
        *notice =
            rl_envelope_create_signal(turn->system, ENVELOPE_NOTICE, RELIVE_TERMINATED, false);
    }
    return *notice ? RELIVE_OK : rl_no_memory(&turn->error);
}

relive_status relive_watch(relive_turn *turn, relive_ref actor, const ProtobufCMessage *message)
{
    if (!rl_turn_is_live(turn))
        return RELIVE_MISUSE;
    struct cell *cell = turn->cell;
    if (!actor.id || actor.id == rl_cell_ref(cell).id)
        return rl_fail(&turn->error, RELIVE_MISUSE, "an actor cannot watch nobody, or itself");
    struct envelope *notice;
    relive_status status = create_notice(turn, message, &notice);
    if (status != RELIVE_OK)
        return status;

    struct envelope *replaced = find(cell, actor);
    struct extras *extras = rl_cell_extras(cell, turn->system->host.allocator);
    if (!extras || !rl_table_insert(&extras->watches, actor.id, notice)) {
        rl_envelope_free(notice);
        return rl_no_memory(&turn->error);
    }
    if (replaced)
        cancel(turn->system, cell, replaced);
    notice->kind = ENVELOPE_NOTICE;
    notice->sender = actor;
    notice->to = rl_cell_ref(cell);
    rl_watch_attach(turn->courier, notice);
    return RELIVE_OK;
}

relive_status relive_watch_name(relive_turn *turn, const char *name,
                                const ProtobufCMessage *message, relive_ref *actor)
{
    relive_ref pinned = {0};
    relive_status status =
        rl_turn_is_live(turn)
            ? rl_address_pin(turn->courier, relive_to_name(name), &pinned, &turn->error)
            : RELIVE_MISUSE;
    if (status == RELIVE_OK) {
        status = relive_watch(turn, pinned, message);
        rl_address_unpin(turn->courier, pinned);
    }
    if (actor)
        *actor = status == RELIVE_OK ? pinned : (relive_ref){0};
    return status;
}

relive_status relive_unwatch(relive_turn *turn, relive_ref actor)
{
    if (!rl_turn_is_live(turn))
        return RELIVE_MISUSE;
    rl_watch_cancel(turn->system, turn->cell, actor);
    return RELIVE_OK;
}
