/* Starting, stopping, resetting and awaiting a system's projections. */
#include "runtime/projections/projections.h"

#include "journal/handle.h"
#include "runtime/projections/elsewhere.h"
#include "runtime/projections/follower.h"
#include "runtime/projections/stored.h"

#include <inttypes.h>
#include <relive/limits.h>

/* A call that waits for its turn to change projections. */
struct queued_call {
    struct queued_call *next;
    struct latch turn;
};

struct projections {
    pthread_mutex_t lock;
    /* These change only under the lock and in the first call of the queue, so either is enough to
     * read them. */
    struct follower *first; /* by name */
    bool is_halted;
    /* Calls that change projections wait for tasks and commits, so a mutex cannot order them. */
    struct queued_call *calls;
};

static void enter(struct projections *all, const struct host *host, struct queued_call *call)
{
    *call = (struct queued_call){0};
    pthread_mutex_lock(&all->lock);
    struct queued_call **link = &all->calls;
    while (*link)
        link = &(*link)->next;
    *link = call;
    pthread_mutex_unlock(&all->lock);
    if (link != &all->calls)
        rl_wait(host, &call->turn, DEADLINE_NEVER);
}

static void leave(struct projections *all)
{
    pthread_mutex_lock(&all->lock);
    all->calls = all->calls->next;
    if (all->calls)
        rl_latch_open(&all->calls->turn);
    pthread_mutex_unlock(&all->lock);
}

/* Where the follower of that name is, or would be. */
static struct follower **place_of(struct projections *all, const char *name)
{
    struct follower **link = &all->first;
    while (*link && strcmp((*link)->plan.settings.name, name) < 0)
        link = &(*link)->next;
    return link;
}

static struct follower *find(struct projections *all, const char *name)
{
    struct follower *found = *place_of(all, name);
    return found && strcmp(found->plan.settings.name, name) == 0 ? found : NULL;
}

static size_t count_followers(const struct projections *all)
{
    size_t count = 0;
    for (const struct follower *each = all->first; each; each = each->next)
        count++;
    return count;
}

static relive_status not_running(const char *name, relive_error *error)
{
    return rl_fail(error, RELIVE_NOT_FOUND, "no projection " QUOTED " is running", name);
}

/* Adds a follower that is paused. */
static relive_status add(struct durables *durables, const relive_projection *given,
                         struct follower **added, relive_error *error)
{
    struct projections *all = durables->projections;
    if (count_followers(all) == RELIVE_MAX_PROJECTIONS)
        return rl_fail(error, RELIVE_INVALID, "a system can run at most %d projections",
                       RELIVE_MAX_PROJECTIONS);
    relive_status status = rl_follower_create(durables, &all->lock, given, added, error);
    if (status != RELIVE_OK)
        return status;
    if (find(all, given->name)) {
        rl_follower_free(*added);
        return rl_fail(error, RELIVE_EXISTS, "there is a projection " QUOTED " already",
                       given->name);
    }
    pthread_mutex_lock(&all->lock);
    struct follower **link = place_of(all, given->name);
    (*added)->next = *link;
    *link = *added;
    pthread_mutex_unlock(&all->lock);
    return RELIVE_OK;
}

/* Takes away a follower that is paused. */
static void discard(struct projections *all, struct follower *follower)
{
    pthread_mutex_lock(&all->lock);
    *place_of(all, follower->plan.settings.name) = follower->next;
    rl_follower_dismiss(follower, RELIVE_STOPPED, "has stopped");
    pthread_mutex_unlock(&all->lock);
    rl_follower_free(follower);
}

static relive_status make_ready(struct follower *follower, relive_error *error)
{
    relive_status status = rl_follower_prepare(follower, error);
    if (status != RELIVE_OK)
        return status;
    relive_journal *journal = follower->durables->journal;
    if (rl_cluster_is_shared(rl_journal_cluster(journal)))
        return rl_projection_claim(journal, &follower->plan, error);
    return rl_projection_enrol(journal, &follower->tenure, &follower->plan, error);
}

/* ---- The service ---- */

static relive_status check_projections(struct durables *durables, relive_error *error)
{
    relive_system *system = durables->system;
    struct projections *all = rl_allocate_zeroed(system->host.allocator, 1, sizeof *all);
    if (!all)
        return rl_no_memory(error);
    pthread_mutex_init(&all->lock, NULL);
    durables->projections = all;
    const relive_projection *const *given = system->options.projections;
    relive_status status = RELIVE_OK;
    struct follower *added;
    for (size_t i = 0; given && given[i] && status == RELIVE_OK; i++)
        status = add(durables, given[i], &added, error);
    return status;
}

static relive_status open_projections(struct durables *durables, relive_error *error)
{
    durables->journal->projections = durables->projections;
    relive_status status = RELIVE_OK;
    for (struct follower *each = durables->projections->first; each && status == RELIVE_OK;
         each = each->next)
        status = make_ready(each, error);
    return status;
}

static void begin_projections(struct durables *durables)
{
    for (struct follower *each = durables->projections->first; each; each = each->next)
        rl_follower_resume(each);
}

/* Each follower sees for itself whether its shard is open. */
static void wake_followers(struct durables *durables, shard_set shards)
{
    struct projections *all = durables->projections;
    pthread_mutex_lock(&all->lock);
    for (struct follower *each = all->first; each; each = each->next)
        if (each->task && rl_shards_have_name(shards, rl_slice_of(each->plan.settings.name)))
            rl_task_wake(each->task);
    pthread_mutex_unlock(&all->lock);
}

static void gain(struct durables *durables, shard_set shards, shard_set unclean)
{
    (void)unclean;
    wake_followers(durables, shards);
}

static bool is_quiet(struct durables *durables, shard_set shards)
{
    return rl_tenures_have_ended(durables->journal, shards);
}

/* The followers stay, for the metrics. */
static void halt_projections(struct durables *durables)
{
    struct projections *all = durables->projections;
    if (!all)
        return;
    struct queued_call call;
    enter(all, &durables->system->host, &call);
    for (struct follower *each = all->first; each; each = each->next) {
        relive_error error;
        if (rl_follower_pause(each, &error) != RELIVE_OK)
            rl_log(&durables->system->host, RELIVE_LOG_WARNING, error.status, NULL,
                   "some events will come again after the next open: %s", error.message);
    }
    pthread_mutex_lock(&all->lock);
    all->is_halted = true;
    for (struct follower *each = all->first; each; each = each->next)
        rl_follower_dismiss(each, RELIVE_CLOSED, "has stopped, as the system is shut down");
    pthread_mutex_unlock(&all->lock);
    leave(all);
}

static void close_projections(struct durables *durables)
{
    struct projections *all = durables->projections;
    if (!all)
        return;
    while (all->first)
        discard(all, all->first);
    if (durables->journal)
        durables->journal->projections = NULL;
    pthread_mutex_destroy(&all->lock);
    rl_release(durables->system->host.allocator, all);
    durables->projections = NULL;
}

const struct service rl_projections_service = {
    .check = check_projections,
    .open = open_projections,
    .begin = begin_projections,
    .halt = halt_projections,
    .close = close_projections,
    .gain = gain,
    .lose = wake_followers,
    .is_quiet = is_quiet,
};

/* ---- Calls on a system ---- */

static relive_status check_call(relive_system *system, const char *call, relive_error *error)
{
    relive_status status = rl_system_check_open(system, error);
    if (status == RELIVE_OK)
        status = rl_system_check_may_wait(system, call, error);
    if (status == RELIVE_OK && !rl_durables(system))
        return rl_fail(error, RELIVE_MISUSE, "%s needs a system with a store", call);
    return status;
}

static relive_status start(struct durables *durables, const relive_projection *projection,
                           relive_error *error)
{
    struct follower *added;
    relive_status status = rl_system_check_open(durables->system, error);
    if (status == RELIVE_OK)
        status = add(durables, projection, &added, error);
    if (status != RELIVE_OK)
        return status;
    status = make_ready(added, error);
    if (status == RELIVE_OK) {
        rl_follower_resume(added);
    } else {
        (void)rl_follower_pause(added, NULL);
        discard(durables->projections, added);
    }
    return status;
}

relive_status relive_start_projection(relive_system *system, const relive_projection *projection,
                                      relive_error *error)
{
    relive_status status = check_call(system, __func__, error);
    if (status != RELIVE_OK)
        return status;
    if (!projection)
        return rl_null_argument(error, "a projection");
    struct durables *durables = rl_durables(system);
    struct queued_call call;
    enter(durables->projections, &system->host, &call);
    status = start(durables, projection, error);
    leave(durables->projections);
    return status;
}

relive_status relive_stop_projection(relive_system *system, const char *name, relive_error *error)
{
    relive_status status = check_call(system, __func__, error);
    if (status == RELIVE_OK)
        status = rl_projection_check_name(name, error);
    if (status != RELIVE_OK)
        return status;
    struct projections *all = rl_durables(system)->projections;
    struct queued_call call;
    enter(all, &system->host, &call);
    struct follower *follower = find(all, name);
    status = follower ? rl_follower_pause(follower, error) : not_running(name, error);
    if (follower)
        discard(all, follower);
    leave(all);
    return status;
}

/* With the lock held. The waiter has a follower afterwards only if it has to wait. */
static void join_waiters(relive_system *system, struct awaited_projection *awaited,
                         struct progress_waiter *waiter)
{
    struct projections *all = rl_durables(system)->projections;
    const char *name = awaited->name;
    struct follower *follower = find(all, name);
    shard_set open = rl_cluster_open_shards(rl_journal_cluster(rl_durables(system)->journal));
    if (follower) {
        awaited->version = follower->plan.settings.version;
        awaited->feeds_actors = rl_plan_feeds_actors(&follower->plan);
    }
    if (all->is_halted) {
        (void)rl_system_check_open(system, &waiter->answer);
    } else if (!follower) {
        (void)not_running(name, &waiter->answer);
    } else if (!rl_shards_have_name(open, rl_slice_of(name))) {
        waiter->answer.status = RELIVE_OWNED;
    } else if (waiter->position >= follower->shown.awaitable_below) {
        waiter->follower = follower;
        waiter->next = follower->waiters;
        follower->waiters = waiter;
        if (follower->task)
            rl_task_wake(follower->task);
    }
}

/* With the lock held. */
static void give_up(struct progress_waiter *waiter)
{
    struct follower *follower = waiter->follower;
    struct progress_waiter **link = &follower->waiters;
    while (*link != waiter)
        link = &(*link)->next;
    *link = waiter->next;
    const struct progress *shown = &follower->shown;
    bool is_failing = shown->info.state >= RELIVE_PROJECTION_RETRYING;
    rl_error_set(&waiter->answer, RELIVE_TIMEOUT,
                 "projection " QUOTED " did not get to position %" PRIu64
                 " in time, and is at %" PRIu64 "%s%s",
                 follower->plan.settings.name, waiter->position, shown->info.position,
                 is_failing ? ": " : "", is_failing ? shown->last_error : "");
}

/* RELIVE_OWNED if the projection is another node's, or becomes that. */
static relive_status await_here(relive_system *system, struct awaited_projection *awaited,
                                int64_t deadline, relive_error *error)
{
    struct projections *all = rl_durables(system)->projections;
    struct progress_waiter waiter = {.position = awaited->position};
    pthread_mutex_lock(&all->lock);
    join_waiters(system, awaited, &waiter);
    if (waiter.follower) {
        pthread_mutex_unlock(&all->lock);
        rl_wait(&system->host, &waiter.done, deadline);
        pthread_mutex_lock(&all->lock);
    }
    if (waiter.follower)
        give_up(&waiter);
    pthread_mutex_unlock(&all->lock);
    *error = waiter.answer;
    return waiter.answer.status;
}

relive_status relive_await_projection(relive_system *system, const char *name, uint64_t position,
                                      uint32_t timeout_ms, relive_error *error)
{
    relive_status status = check_call(system, __func__, error);
    if (status == RELIVE_OK)
        status = rl_projection_check_name(name, error);
    if (status == RELIVE_OK && position == RELIVE_NEWEST)
        status = rl_store_position(rl_durables(system)->journal, &position, error);
    if (status != RELIVE_OK)
        return status;
    struct awaited_projection awaited = {.name = name, .position = position};
    int64_t deadline = rl_deadline_in(&system->host, timeout_ms);
    relive_error cause;
    do {
        status = await_here(system, &awaited, deadline, &cause);
        if (status == RELIVE_OWNED)
            status = rl_elsewhere_await(rl_durables(system), &awaited, deadline, &cause);
    } while (status == RELIVE_OWNED);
    if (status != RELIVE_OK)
        rl_error_copy(error, &cause);
    return status;
}

/* ---- Calls on a journal, which may be a system's ---- */

static relive_status check_change(relive_journal *journal, const char *name, relive_error *error)
{
    relive_status status = rl_journal_check_may_change(journal, error);
    return status == RELIVE_OK ? rl_projection_check_name(name, error) : status;
}

static relive_status reset_running(struct projections *all, struct follower *follower,
                                   uint64_t position, relive_error *error)
{
    const struct plan *plan = &follower->plan;
    (void)rl_follower_pause(follower, NULL);
    pthread_mutex_lock(&all->lock);
    follower->shown.awaitable_below = 0;
    pthread_mutex_unlock(&all->lock);
    relive_status status = rl_projection_reset(follower->durables->journal, plan->settings.name,
                                               plan, position, error);
    relive_error cause;
    if (rl_follower_prepare(follower, &cause) == RELIVE_OK) {
        rl_follower_resume(follower);
        return status;
    }
    rl_error_set(error, cause.status, "projection " QUOTED " has stopped, and %s reset: %s",
                 plan->settings.name, status == RELIVE_OK ? "is" : "may not be", cause.message);
    discard(all, follower);
    return cause.status;
}

relive_status relive_reset_projection(relive_journal *journal, const char *name, uint64_t position,
                                      relive_error *error)
{
    relive_status status = check_change(journal, name, error);
    if (status != RELIVE_OK)
        return status;
    struct projections *all = journal->projections;
    if (!all)
        return rl_projection_reset(journal, name, NULL, position, error);
    struct queued_call call;
    enter(all, &journal->host, &call);
    struct follower *follower = all->is_halted ? NULL : find(all, name);
    status = follower ? reset_running(all, follower, position, error)
                      : rl_projection_reset(journal, name, NULL, position, error);
    leave(all);
    return status;
}

relive_status relive_forget_projection(relive_journal *journal, const char *name,
                                       relive_error *error)
{
    relive_status status = check_change(journal, name, error);
    if (status != RELIVE_OK)
        return status;
    struct projections *all = journal->projections;
    if (!all)
        return rl_projection_forget(journal, name, error);
    struct queued_call call;
    enter(all, &journal->host, &call);
    if (!all->is_halted && find(all, name))
        status = rl_fail(error, RELIVE_MISUSE,
                         "projection " QUOTED " is running: stop it before it is forgotten", name);
    else
        status = rl_projection_forget(journal, name, error);
    leave(all);
    return status;
}

/* ---- Metrics ---- */

static const relive_projection_info *copy_info(const struct follower *follower, uint64_t newest,
                                               struct arena *arena)
{
    const struct progress *shown = &follower->shown;
    const char *name = follower->plan.settings.name;
    relive_projection_info *info = rl_arena_allocate(arena, sizeof *info);
    if (!info)
        return NULL;
    *info = shown->info;
    info->lag = newest > shown->handled ? newest - shown->handled : 0;
    info->name = rl_arena_copy_text(arena, name, strlen(name));
    if (*shown->last_error)
        info->last_error = rl_arena_copy_text(arena, shown->last_error, strlen(shown->last_error));
    return info->name && (info->last_error || !*shown->last_error) ? info : NULL;
}

const relive_projection_info *const *rl_projections_read(const struct durables *durables,
                                                         struct arena *arena)
{
    static const relive_projection_info *const none[] = {NULL};
    if (!durables)
        return none;
    struct projections *all = durables->projections;
    uint64_t newest;
    (void)rl_store_position(durables->journal, &newest, NULL);
    pthread_mutex_lock(&all->lock);
    const relive_projection_info **list =
        rl_arena_allocate(arena, (count_followers(all) + 1) * sizeof *list);
    size_t filled = 0;
    for (const struct follower *each = all->first; list && each; each = each->next)
        if (!(list[filled++] = copy_info(each, newest, arena)))
            list = NULL;
    pthread_mutex_unlock(&all->lock);
    if (list)
        list[filled] = NULL;
    return list;
}
