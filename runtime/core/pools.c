/* Declaring dispatchers, and giving each actor one. */
#include "runtime/core/pools.h"

#include "base/error.h"
#include "base/options.h"
#include "runtime/core/core.h"

enum {
    DEFAULT_OWN_THREADS = 256,
    MAX_THREADS = 4096,
};

/* With the lock held, or while the system opens. */
static relive_status add_dispatcher(relive_system *system, const struct pool *pool,
                                    size_t worker_count, struct dispatcher **added,
                                    relive_error *error)
{
    struct pools *pools = &system->pools;
    relive_status status =
        rl_dispatcher_open(system, &pool->settings, worker_count, pools->next_shard, added, error);
    if (status != RELIVE_OK)
        return rl_context(error, status, "the dispatcher " QUOTED, pool->name);
    pools->next_shard += (unsigned)worker_count;
    (*added)->older = atomic_load(&pools->newest);
    atomic_store(&pools->newest, *added);
    return RELIVE_OK;
}

static relive_status check_settings(relive_system *system, relive_dispatcher *settings,
                                    struct slice *name, relive_error *error)
{
    struct pool *twin;
    relive_status status =
        rl_name_check(settings->name, RELIVE_MAX_TYPE_BYTES, "a dispatcher's name", name, error);
    if (status != RELIVE_OK)
        return status;
    if (rl_pool_find(system, settings->name, &twin, NULL) == RELIVE_OK)
        return rl_fail(error, RELIVE_INVALID, "two dispatchers are named " QUOTED, settings->name);
    if (settings->threads > MAX_THREADS)
        return rl_fail(error, RELIVE_INVALID,
                       "the dispatcher " QUOTED ": `threads` is more than %d", settings->name,
                       MAX_THREADS);
    if (settings->cpu && !settings->has_cpu)
        return rl_fail(error, RELIVE_INVALID, "the dispatcher " QUOTED ": `cpu` needs `has_cpu`",
                       settings->name);
    if (!settings->threads)
        settings->threads = settings->thread_per_actor ? DEFAULT_OWN_THREADS : 1;
    return RELIVE_OK;
}

static relive_status add_pool(relive_system *system, const relive_dispatcher *given,
                              relive_error *error)
{
    struct pool *pool = &system->pools.all[system->pools.count];
    struct slice name;
    relive_status status =
        rl_options_read(&pool->settings, sizeof pool->settings, given, "relive_dispatcher", error);
    if (status == RELIVE_OK)
        status = check_settings(system, &pool->settings, &name, error);
    if (status != RELIVE_OK)
        return status;
    pool->settings.name = pool->name = rl_copy_text(system->host.allocator, name.data, name.size);
    if (!pool->name)
        return rl_no_memory(error);
    system->pools.count++;
    if (!pool->settings.thread_per_actor)
        return add_dispatcher(system, pool, pool->settings.threads, &pool->shared, error);
    /* The first thread is started now, so that a processor that is not there is found out now. */
    pool->started = 1;
    return add_dispatcher(system, pool, 1, &pool->first_spare, error);
}

relive_status rl_pools_open(relive_system *system, relive_error *error)
{
    struct pools *pools = &system->pools;
    const relive_dispatcher *const *given = system->options.dispatchers;
    size_t count = 0;
    while (given && given[count])
        count++;
    pthread_mutex_init(&pools->lock, NULL);
    pools->all = rl_allocate_zeroed(system->host.allocator, count + 2, sizeof *pools->all);
    if (!pools->all)
        return rl_no_memory(error);

    const relive_dispatcher own = {RELIVE_DISPATCHER_INIT, .name = "default",
                                   .threads = system->options.workers};
    const relive_dispatcher guardians = {RELIVE_DISPATCHER_INIT, .name = "relive.guardians"};
    relive_status status = add_pool(system, &own, error);
    for (size_t i = 0; i < count && status == RELIVE_OK; i++)
        status = add_pool(system, given[i], error);
    if (status != RELIVE_OK || count == 0)
        return status;
    pools->for_guardians = guardians.name;
    return add_pool(system, &guardians, error);
}

void rl_pools_await_idle(relive_system *system)
{
    struct latch never = {0};
    while (!rl_pools_are_idle(system))
        rl_wait(&system->host, &never, rl_monotonic_ns(&system->host) + NANOSECONDS_PER_MS / 10);
}

void rl_pools_stop(relive_system *system)
{
    for (struct dispatcher *each = atomic_load(&system->pools.newest); each; each = each->older)
        rl_dispatcher_stop(each);
}

void rl_pools_free(relive_system *system)
{
    struct pools *pools = &system->pools;
    for (struct dispatcher *each = atomic_load(&pools->newest), *older; each; each = older) {
        older = each->older;
        rl_dispatcher_free(each);
    }
    for (size_t i = 0; i < pools->count; i++)
        rl_release(system->host.allocator, pools->all[i].name);
    rl_release(system->host.allocator, pools->all);
}

relive_status rl_pool_find(relive_system *system, const char *name, struct pool **pool,
                           relive_error *error)
{
    for (size_t i = 0; i < system->pools.count; i++) {
        *pool = &system->pools.all[i];
        if (!name || strcmp(name, (*pool)->name) == 0)
            return RELIVE_OK;
    }
    return rl_fail(error, RELIVE_INVALID,
                   "`dispatcher` is " QUOTED ", which relive_options does not declare",
                   name ? name : "");
}

relive_status rl_pool_join(relive_system *system, struct pool *pool, struct dispatcher **dispatcher,
                           relive_error *error)
{
    *dispatcher = pool->shared;
    if (pool->shared)
        return RELIVE_OK;
    relive_status status = RELIVE_OK;
    pthread_mutex_lock(&system->pools.lock);
    if (pool->first_spare) {
        *dispatcher = pool->first_spare;
        pool->first_spare = (*dispatcher)->next_spare;
    } else if (pool->started == pool->settings.threads) {
        status = rl_fail(error, RELIVE_OVERLOADED,
                         "all %u threads of the dispatcher " QUOTED " have an actor", pool->started,
                         pool->name);
    } else {
        status = add_dispatcher(system, pool, 1, dispatcher, error);
        pool->started += status == RELIVE_OK;
    }
    pthread_mutex_unlock(&system->pools.lock);
    return status;
}

void rl_pool_leave(relive_system *system, struct cell *cell)
{
    struct pool *pool = cell->actor_class->pool;
    struct dispatcher *own = cell->dispatcher;
    cell->dispatcher = system->pools.all[0].shared;
    if (pool->shared || !own)
        return;
    pthread_mutex_lock(&system->pools.lock);
    own->next_spare = pool->first_spare;
    pool->first_spare = own;
    pthread_mutex_unlock(&system->pools.lock);
}

bool rl_pools_are_idle(relive_system *system)
{
    for (struct dispatcher *each = atomic_load(&system->pools.newest); each; each = each->older)
        if (!rl_dispatcher_is_idle(each))
            return false;
    return true;
}

uint64_t rl_pools_progress(const relive_system *system)
{
    uint64_t total = 0;
    for (struct dispatcher *each = atomic_load(&system->pools.newest); each; each = each->older)
        for (size_t i = 0; i < each->worker_count; i++)
            total += atomic_load(&each->workers[i].progress);
    return total;
}

uint64_t rl_pools_count(const relive_system *system, enum count count)
{
    uint64_t total = 0;
    for (struct dispatcher *each = atomic_load(&system->pools.newest); each; each = each->older)
        for (size_t i = 0; i < each->worker_count; i++)
            total += atomic_load(&each->workers[i].tally.counts[count].value);
    return total;
}
