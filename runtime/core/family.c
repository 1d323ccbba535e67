/* The tree of actors. */
#include "runtime/core/family.h"

#include "base/error.h"
#include "runtime/core/core.h"
#include "runtime/core/failure.h"
#include "runtime/core/mailbox.h"

static bool furnish(relive_system *system, struct cell *cell, const struct birth *birth)
{
    const struct allocator *allocator = system->host.allocator;
    cell->actor_class = birth->actor_class;
    cell->durable = birth->durable;
    cell->parent = rl_cell_at(&system->cells, birth->parent);
    /* Its hooks may own its argument. A durable actor is spared a replay just to be stopped. */
    cell->must_start = !birth->actor_class->extension;
    cell->name_size = (uint16_t)birth->name.size;
    cell->name = cell->short_name;
    if (birth->name.size < SHORT_NAME_BYTES)
        rl_put_slice((uint8_t *)cell->short_name, birth->name);
    else
        cell->name = rl_copy_text(allocator, birth->name.data, birth->name.size);
    cell->owns_argument = birth->argument_size != 0;
    cell->argument = cell->owns_argument
                         ? rl_copy_text(allocator, birth->argument, birth->argument_size)
                         : birth->argument;
    return cell->name && (cell->argument || !cell->owns_argument);
}

static void open_cell(struct cell *cell, const struct cell *parent)
{
    rl_lock(&cell->lock);
    cell->orders = 0;
    cell->until_sample = (uint8_t)((cell->index + cell->generation) % SAMPLE_EVERY);
    cell->closed = false;
    cell->adopting = true;
    cell->is_watchable = true;
    cell->held = cell->holds_children = parent && parent->holds_children;
    cell->depth = (uint8_t)(parent ? parent->depth + 1 : 0);
    rl_unlock(&cell->lock);
}

/* A parent that stops adopting takes its family lock later, and so finds every child it got. */
static bool agrees_to_adopt(relive_system *system, const struct birth *birth, struct cell *parent)
{
    if (birth->is_in_parents_turn && parent->has_adopted)
        return parent->adopting;
    struct cell *cell = rl_cell_lock(&system->cells, birth->parent);
    if (!cell)
        return false;
    bool adopting = cell->adopting;
    if (adopting && !cell->has_adopted)
        cell->has_adopted = true;
    rl_unlock(&cell->lock);
    return adopting;
}

static relive_status adopt(relive_system *system, const struct birth *birth, struct cell *cell,
                           relive_error *error)
{
    struct cell *parent = cell->parent;
    /* Only once its name is known to be free, so that none who loses it takes the last thread. */
    relive_status status = rl_pool_join(system, cell->actor_class->pool, &cell->dispatcher, error);
    if (status != RELIVE_OK)
        return status;
    rl_family_lock(&system->cells, parent);
    if (!agrees_to_adopt(system, birth, parent)) {
        status = atomic_load(&system->state) == SYSTEM_STOPPING
                     ? rl_fail(error, RELIVE_CLOSED, "the system is shut down")
                     : rl_fail(error, RELIVE_STOPPED, "an actor that is stopping cannot spawn");
    } else if (parent->depth == RELIVE_MAX_ACTOR_DEPTH) {
        status = rl_fail(error, RELIVE_INVALID, "actors cannot be nested more than %d deep",
                         RELIVE_MAX_ACTOR_DEPTH);
    } else {
        cell->next_sibling = parent->first_child;
        if (cell->next_sibling)
            cell->next_sibling->previous_sibling = cell;
        parent->first_child = cell;
        open_cell(cell, parent);
    }
    rl_family_unlock(&system->cells, parent);
    return status;
}

static relive_status adopt_by_name(relive_system *system, const struct birth *birth,
                                   struct cell *cell, relive_ref *actor, relive_error *error)
{
    bool is_durable = birth->actor_class->extension != NULL;
    struct name_place place =
        rl_name_lock(&system->names, is_durable ? NULL : cell->parent, birth->name);
    relive_status status;
    if (place.cell) {
        *actor = rl_cell_ref(place.cell);
        status = rl_fail(error, RELIVE_EXISTS, "the name " QUOTED " is taken by %s", cell->name,
                         is_durable ? "a live actor" : "a sibling");
    } else if (!rl_table_insert(&place.shard->table, place.hash, cell)) {
        status = rl_no_memory(error);
    } else {
        status = adopt(system, birth, cell, error);
        if (status != RELIVE_OK)
            rl_table_remove(&place.shard->table, place.hash, cell);
    }
    rl_name_unlock(&place);
    return status;
}

relive_status rl_family_add(relive_system *system, const struct birth *birth, struct cell **born,
                            relive_ref *actor, relive_error *error)
{
    struct cell *cell;
    relive_status status = rl_cell_take(&system->cells, &cell, error);
    if (status != RELIVE_OK)
        return status;
    if (!furnish(system, cell, birth)) {
        status = rl_no_memory(error);
    } else if (!birth->parent.id) {
        cell->dispatcher = birth->actor_class->pool->shared;
        open_cell(cell, NULL);
    } else {
        status = birth->name.size ? adopt_by_name(system, birth, cell, actor, error)
                                  : adopt(system, birth, cell, error);
    }
    if (status != RELIVE_OK) {
        rl_pool_leave(system, cell);
        rl_cell_give_back(&system->cells, cell);
        return status;
    }
    *born = cell;
    *actor = rl_cell_ref(cell);
    return RELIVE_OK;
}

bool rl_family_may_stop(relive_system *system, relive_ref actor)
{
    for (size_t i = 0; i < system->guardian_count; i++)
        if (system->guardians[i].id == actor.id)
            return false;
    return true;
}

void rl_child_order_locked(struct courier *courier, struct cell *child, enum order order)
{
    rl_lock(&child->lock);
    rl_order_locked(courier, child, order);
    rl_unlock(&child->lock);
}

void rl_child_stop_locked(struct courier *courier, struct cell *child)
{
    if (!(child->marks & MARK_ASKED_TO_STOP))
        child->parent->children_stopping++;
    child->marks |= MARK_ASKED_TO_STOP;
    rl_child_order_locked(courier, child, ORDER_STOP);
}

void rl_child_restart_locked(struct courier *courier, struct cell *child, struct failure *cause)
{
    child->marks &= (uint8_t) ~(MARK_SURVIVOR | MARK_UNDECIDED);
    rl_lock(&child->lock);
    if (!child->closed && !child->restart_cause) {
        child->restart_cause = cause;
        cause = NULL;
        rl_order_locked(courier, child, ORDER_RESTART);
    }
    rl_unlock(&child->lock);
    rl_failure_release(courier->system, cause);
}

void rl_family_stop(struct courier *courier, relive_ref actor)
{
    const struct cells *cells = &courier->system->cells;
    struct cell *cell = rl_cell_lock(cells, actor);
    if (!cell)
        return;
    struct cell *parent = cell->closed ? NULL : cell->parent;
    rl_unlock(&cell->lock);
    if (!parent)
        return;

    /* If it is still open now, this is still its parent, and it cannot leave the family. */
    rl_family_lock(&courier->system->cells, parent);
    cell = rl_cell_lock(cells, actor);
    if (cell) {
        bool is_open = !cell->closed;
        rl_unlock(&cell->lock);
        if (is_open)
            rl_child_stop_locked(courier, cell);
    }
    rl_family_unlock(&courier->system->cells, parent);
}

void rl_family_stop_self(struct courier *courier, struct cell *cell)
{
    rl_family_lock(&courier->system->cells, cell->parent);
    rl_child_stop_locked(courier, cell);
    rl_family_unlock(&courier->system->cells, cell->parent);
}

void rl_children_stop(struct courier *courier, struct cell *cell, unsigned spared_marks)
{
    rl_family_lock(&courier->system->cells, cell);
    for (struct cell *child = cell->first_child; child; child = child->next_sibling)
        if (!(child->marks & spared_marks))
            rl_child_stop_locked(courier, child);
    rl_family_unlock(&courier->system->cells, cell);
}

void rl_children_mark(struct courier *courier, struct cell *cell, enum mark mark)
{
    rl_family_lock(&courier->system->cells, cell);
    for (struct cell *child = cell->first_child; child; child = child->next_sibling)
        child->marks |= (uint8_t)mark;
    rl_family_unlock(&courier->system->cells, cell);
}

void rl_children_restart(struct courier *courier, struct cell *cell, struct failure *cause)
{
    rl_family_lock(&courier->system->cells, cell);
    for (struct cell *child = cell->first_child; child; child = child->next_sibling)
        if (child->marks & MARK_SURVIVOR)
            rl_child_restart_locked(courier, child, rl_failure_hold(cause));
    rl_family_unlock(&courier->system->cells, cell);
}

void rl_children_resume(struct courier *courier, struct cell *cell)
{
    rl_family_lock(&courier->system->cells, cell);
    for (struct cell *child = cell->first_child; child; child = child->next_sibling) {
        if (child->marks & MARK_UNDECIDED) {
            child->marks &= (uint8_t)~MARK_UNDECIDED;
            rl_child_order_locked(courier, child, ORDER_RESUME);
        }
    }
    rl_family_unlock(&courier->system->cells, cell);
}

void rl_children_update_hold(struct courier *courier, struct cell *cell)
{
    bool is_suspended = cell->phase == PHASE_FAILING || cell->phase == PHASE_FAILED ||
                        cell->phase == PHASE_RESTARTING || cell->is_restart;
    rl_lock(&cell->lock);
    bool hold = is_suspended || cell->held;
    rl_unlock(&cell->lock);
    /* Children that are being stopped must not get to their mail on the way. */
    if (hold == cell->holds_children || cell->phase >= PHASE_STOPPING)
        return;
    rl_family_lock(&courier->system->cells, cell);
    cell->holds_children = hold;
    for (struct cell *child = cell->first_child; child; child = child->next_sibling) {
        rl_lock(&child->lock);
        child->held = hold;
        rl_order_locked(courier, child, ORDER_LOOK);
        rl_unlock(&child->lock);
    }
    rl_family_unlock(&courier->system->cells, cell);
}

void rl_family_leave(struct courier *courier, struct cell *cell)
{
    struct cell *parent = cell->parent;
    rl_family_lock(&courier->system->cells, parent);
    if (cell->previous_sibling)
        cell->previous_sibling->next_sibling = cell->next_sibling;
    else
        parent->first_child = cell->next_sibling;
    if (cell->next_sibling)
        cell->next_sibling->previous_sibling = cell->previous_sibling;
    struct restart_record *restarts = cell->restarts;
    bool was_awaited = cell->marks & MARK_ASKED_TO_STOP;
    /* Before its parent can go on, so that no actor is counted once a shutdown has returned. */
    rl_cell_give_back(&courier->system->cells, cell);
    bool may_sleep = !parent->first_child && parent->actor_class->sleep_hooks;
    if ((was_awaited && --parent->children_stopping == 0) || may_sleep) {
        rl_lock(&parent->lock);
        if (parent->holds_children || !parent->adopting || may_sleep)
            rl_order_locked(courier, parent, ORDER_LOOK);
        rl_unlock(&parent->lock);
    }
    rl_family_unlock(&courier->system->cells, parent);
    rl_release(courier->system->host.allocator, restarts);
}
