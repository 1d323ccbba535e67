/* The actors of each shard that are in a node's memory. */
#include "runtime/durable/residents.h"

#include "base/error.h"
#include "runtime/core/mailbox.h"

static bool is_open(const struct durables *durables, unsigned shard)
{
    return rl_cluster_open_shards(durables->cluster) & rl_shard_bit(shard);
}

relive_status rl_resident_enter(struct durables *durables, struct slice name, relive_error *error)
{
    unsigned shard = rl_shard_of_name(name);
    atomic_fetch_add(&durables->residents[shard], 1);
    if (is_open(durables, shard))
        return RELIVE_OK;
    atomic_fetch_sub(&durables->residents[shard], 1);
    return rl_fail(error, RELIVE_OWNED,
                   QUOTED " is in shard %u, which this node does not serve; use the node that does",
                   (const char *)name.data, shard);
}

void rl_resident_leave(struct durables *durables, struct slice name)
{
    atomic_fetch_sub(&durables->residents[rl_shard_of_name(name)], 1);
}

/* With the lock of its name held. */
static void move(relive_system *system, struct table *names, uint64_t hash, struct cell *cell)
{
    struct courier courier = rl_courier(system);
    rl_table_remove(names, hash, cell);
    rl_lock(&cell->lock);
    cell->is_moving = true;
    rl_order_locked(&courier, cell, ORDER_FORGET);
    rl_unlock(&cell->lock);
}

void rl_resident_settle(struct durables *durables, struct slice name)
{
    unsigned shard = rl_shard_of_name(name);
    if (is_open(durables, shard))
        return;
    struct name_place place = rl_name_lock(&durables->system->names, NULL, name);
    if (place.cell && !is_open(durables, shard))
        move(durables->system, &place.shard->table, place.hash, place.cell);
    rl_name_unlock(&place);
}

static bool lives_in(const struct cell *cell, shard_set shards)
{
    return cell->actor_class->extension &&
           (shards & rl_shard_bit(rl_shard_of_name(rl_slice(cell->name, cell->name_size))));
}

void rl_residents_move(struct durables *durables, shard_set shards)
{
    for (size_t i = 0; i < NAME_SHARDS; i++) {
        struct name_shard *names = &durables->system->names.shards[i];
        pthread_mutex_lock(&names->lock);
        /* A removal brings a later item into the slot. */
        for (size_t index = 0; index < names->table.capacity; index++)
            for (struct table_slot *slot = &names->table.slots[index];
                 slot->item && lives_in(slot->item, shards);)
                move(durables->system, &names->table, slot->hash, slot->item);
        pthread_mutex_unlock(&names->lock);
    }
}

/* They have no names any more, so they are found by their parents. */
void rl_residents_evict(struct durables *durables, shard_set shards)
{
    struct cells *cells = &durables->system->cells;
    struct courier courier = rl_courier(durables->system);
    for (size_t i = 0; i < durables->kind_count; i++) {
        relive_ref guardian = durables->kinds[i].guardian;
        struct cell *parent = rl_cell_at(cells, guardian);
        rl_family_lock(cells, parent);
        /* After a failure that ended the system, it may be gone. */
        struct cell *child = rl_cell_lock(cells, guardian) ? parent : NULL;
        if (child) {
            child = parent->first_child;
            rl_unlock(&parent->lock);
        }
        for (; child; child = child->next_sibling) {
            rl_lock(&child->lock);
            if (child->is_moving && child->actor_class && lives_in(child, shards))
                rl_order_locked(&courier, child, ORDER_MOVE);
            rl_unlock(&child->lock);
        }
        rl_family_unlock(cells, parent);
    }
}

shard_set rl_residents_vacant(const struct durables *durables, shard_set shards)
{
    for (unsigned shard = 0; shard < SHARD_COUNT; shard++)
        if (atomic_load(&durables->residents[shard]))
            shards &= ~rl_shard_bit(shard);
    return shards;
}
