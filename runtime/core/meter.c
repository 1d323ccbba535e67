/* The meters of a system. */
#include "runtime/core/meter.h"

#include "base/error.h"
#include "base/hash.h"

void rl_meters_init(struct meters *meters, const struct allocator *allocator)
{
    *meters = (struct meters){.lock = PTHREAD_MUTEX_INITIALIZER, .table = rl_table(allocator)};
}

void rl_meters_free(struct meters *meters)
{
    rl_table_free_items(&meters->table);
}

static relive_status get_locked(struct meters *meters, const struct meter *wanted,
                                struct meter **meter, relive_error *error)
{
    struct table *table = &meters->table;
    struct slice name = rl_slice_of(wanted->name);
    uint64_t hash = rl_hash(name, 0);
    struct table_search search = rl_table_search(table, hash);
    while ((*meter = rl_table_match(table, &search)))
        if ((*meter)->is_kind == wanted->is_kind && (*meter)->dispatcher == wanted->dispatcher &&
            strcmp((*meter)->name, wanted->name) == 0)
            return RELIVE_OK;
    if (table->count == MAX_METERS)
        return rl_fail(error, RELIVE_INVALID,
                       "there are %d stages already: `stage` names a sort of actor, not one actor",
                       MAX_METERS);

    struct meter *made = rl_allocate_zeroed(table->allocator, 1, sizeof *made + name.size + 1);
    if (!made || !rl_table_insert(table, hash, made)) {
        rl_release(table->allocator, made);
        return rl_no_memory(error);
    }
    made->name = memcpy(made + 1, name.data, name.size + 1);
    made->dispatcher = wanted->dispatcher;
    made->is_kind = wanted->is_kind;
    made->older = atomic_load(&meters->newest);
    atomic_store(&meters->newest, made);
    *meter = made;
    return RELIVE_OK;
}

relive_status rl_meter_get(struct meters *meters, bool is_kind, const char *name,
                           const char *dispatcher, struct meter **meter, relive_error *error)
{
    struct meter wanted;
    wanted.name = name;
    wanted.dispatcher = dispatcher;
    wanted.is_kind = is_kind;
    pthread_mutex_lock(&meters->lock);
    relive_status status = get_locked(meters, &wanted, meter, error);
    pthread_mutex_unlock(&meters->lock);
    return status;
}

uint64_t rl_meter_read(const struct meter *meter, enum tick tick)
{
    uint64_t total = 0;
    for (size_t i = 0; i <= OWN_SHARDS; i++)
        total += atomic_load(&meter->shards[i].ticks[tick]);
    return total;
}
