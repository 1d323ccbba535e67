/* The store's locks, and which generation is behind them. */
#include "journal/lmdb/store.h"

#include "base/error.h"

static void drop_current(struct store *store)
{
    rl_generation_close(store->current);
    store->current = NULL;
}

/* With the gate closed. A rewrite may remove a generation at any moment, so whatever was read, or
 * failed, counts only if CURRENT still names that generation afterwards. */
static relive_status catch_up(struct store *store, struct view *view, relive_error *error)
{
    const struct folder *folder = &store->site.folder;
    struct current current = {.generation = store->current ? store->current->number : 0};
    relive_status status =
        store->current ? RELIVE_OK : rl_folder_read_current(folder, &current, error);
    while (status == RELIVE_OK) {
        uint64_t tried = current.generation;
        if (!store->current)
            status = rl_generation_open(&store->site, &current, false, &store->current, error);
        *view = rl_view(store->current);
        if (store->current) {
            status = rl_generation_follow(view, error);
            /* A rewrite needs an owner, whose first commit says that it has not closed. */
            if (status == RELIVE_OK && store->current->state.clean)
                return RELIVE_OK;
        }
        relive_status named = rl_folder_read_current(folder, &current, error);
        if (status == RELIVE_OK && named == RELIVE_OK && current.generation == tried)
            return RELIVE_OK;
        rl_view_end(view);
        drop_current(store);
        if (named != RELIVE_OK || current.generation != tried)
            status = named;
    }
    return status;
}

/* Whether a view needs nothing but the open gate: this process owns the store, or nobody does and
 * nothing has changed. */
static bool is_up_to_date(struct view *view)
{
    struct generation *generation = view->generation;
    if (!generation || generation->owner)
        return generation != NULL;
    return generation->state.clean &&
           rl_database_begin_read(&generation->database, false, &view->transaction, NULL) ==
               RELIVE_OK &&
           mdb_txn_id(view->transaction) == generation->seen_transaction;
}

/* If it cannot begin a transaction, it cannot tell. */
static bool is_past_fence(const struct store *store, struct view *view)
{
    return store->fence && (rl_database_begin_read(&view->generation->database, false,
                                                   &view->transaction, NULL) != RELIVE_OK ||
                            mdb_txn_id(view->transaction) >= store->fence);
}

static void enter_shared(struct store *store, struct view *view)
{
    for (;;) {
        pthread_rwlock_rdlock(&store->gate);
        *view = rl_view(store->current);
        if (!is_past_fence(store, view))
            return;
        rl_store_leave(store, view);
        pthread_mutex_lock(&store->fence_mutex);
        pthread_mutex_unlock(&store->fence_mutex);
    }
}

/* RELIVE_END if it must be tried again. */
static relive_status try_entering(struct store *store, struct view *view, relive_error *error)
{
    enter_shared(store, view);
    /* After a failed write LMDB may refuse this read, until the mover has reopened it. */
    if (store->mover && view->generation && atomic_load(&view->generation->broken))
        rl_task_wake(store->mover);
    if (is_up_to_date(view))
        return RELIVE_OK;
    rl_store_leave(store, view);

    /* A follower keeps the gate to itself, since what it remembers must fit its transaction. */
    pthread_rwlock_wrlock(&store->gate);
    *view = rl_view(store->current);
    if (store->current && store->current->owner) {
        /* The store has reopened meanwhile. */
        pthread_rwlock_unlock(&store->gate);
        return RELIVE_END;
    }
    relive_status status = catch_up(store, view, error);
    if (status != RELIVE_OK)
        pthread_rwlock_unlock(&store->gate);
    return status;
}

relive_status rl_store_enter(struct store *store, struct view *view, relive_error *error)
{
    relive_status status;
    do
        status = try_entering(store, view, error);
    while (status == RELIVE_END);
    return status;
}

void rl_store_leave(struct store *store, struct view *view)
{
    rl_view_end(view);
    pthread_rwlock_unlock(&store->gate);
}

void rl_store_lock_writes(struct store *store)
{
    atomic_fetch_add(&store->waiting, 1);
    pthread_mutex_lock(&store->write_mutex);
    atomic_fetch_sub(&store->waiting, 1);
}

relive_status rl_store_lock_all(struct store *store, relive_error *error)
{
    if (!store->owning)
        return rl_fail(error, RELIVE_MISUSE, "the store was opened only for reading");
    pthread_mutex_lock(&store->commit_mutex);
    rl_store_lock_writes(store);
    relive_status status = RELIVE_OK;
    if (!rl_store_is_sound(store))
        status = rl_store_take_up(store, false, error);
    if (status != RELIVE_OK)
        rl_store_unlock_all(store);
    return status;
}

void rl_store_unlock_all(struct store *store)
{
    pthread_mutex_unlock(&store->write_mutex);
    pthread_mutex_unlock(&store->commit_mutex);
}

/* With the gate closed. */
static void install(struct store *store, struct generation *generation)
{
    generation->database.gate = &store->gate;
    store->current = store->owned = generation;
    store->installs++;
    rl_task_wake(store->mover);
    rl_reclaimer_wake(store);
}

void rl_store_switch(struct store *store, struct generation *generation)
{
    pthread_rwlock_wrlock(&store->gate);
    struct generation *old = store->current;
    install(store, generation);
    pthread_rwlock_unlock(&store->gate);
    rl_generation_close(old);
}

relive_status rl_store_take_up(struct store *store, bool drop_index, relive_error *error)
{
    struct current current;
    struct generation *generation = NULL;
    /* LMDB cannot have the same files open twice, so reads wait. If this fails they follow the
     * files, as another process would. */
    pthread_rwlock_wrlock(&store->gate);
    if (store->owned)
        store->site.acknowledged = store->owned->head.position;
    drop_current(store);
    store->owned = NULL;
    relive_status status = rl_folder_read_current(&store->site.folder, &current, error);
    /* An index that is given up may have broken pages, which opening would have LMDB read. */
    bool check_pages = store->site.settings.check_pages;
    store->site.settings.check_pages |= drop_index;
    if (status == RELIVE_OK)
        status = rl_generation_open(&store->site, &current, true, &generation, error);
    store->site.settings.check_pages = check_pages;
    if (status == RELIVE_OK) {
        generation->index_lost |= drop_index;
        if (drop_index)
            generation->agenda.health = AGENDA_DROPPED;
        status = rl_mend_if_broken(&store->site.folder, &generation, error);
    }
    if (status == RELIVE_OK)
        status = rl_generation_take_over(generation, error);
    if (status == RELIVE_OK)
        status = rl_folder_keep_only(&store->site.folder, generation->number, error);
    if (status == RELIVE_OK)
        install(store, generation);
    else
        rl_generation_close(generation);
    pthread_rwlock_unlock(&store->gate);
    return status;
}
