/* When a pass is due, its steps, and the task that takes them. */
#include "journal/lmdb/reclaim.h"

#include "base/error.h"
#include "journal/health.h"
#include "journal/lmdb/store.h"
#include "journal/lmdb/stretch.h"

enum {
    WORTH_A_PASS_BYTES = 1 << 20,
    /* Beside its puts, a transaction copies the pages on the way to them, and lists free ones. */
    TRANSACTION_BYTES = 16 * PAGE_BYTES,

    GIVE_WAY_MS = 1,
    RETRY_MS = 1000,
    LOOK_AGAIN_MS = 60000,
    MAX_DOUBLINGS = 6,
};

/* ---- Beginning and ending a pass, with the write mutex ---- */

/* Positions that hold no retained event. It only rises, by deletions and by records without events,
 * which are what can die. */
static uint64_t waste_of(const struct coverage *covered)
{
    return covered->position - covered->totals.events;
}

/* A pass reads all that lives, so it waits until about half as much has died. Under a budget it
 * waits no longer than until half of the room that the last one left is gone. */
static bool is_due(const struct store *store, const struct coverage *covered, bool is_pressed)
{
    const struct generation *generation = store->owned;
    const struct budget *budget = &generation->budget;
    const struct pass *last = &generation->state.pass;
    uint64_t used = atomic_load(&budget->used_bytes), line = budget->lines[CLAIM_TURNS];
    uint64_t dead = waste_of(covered) > last->waste ? waste_of(covered) - last->waste : 0;
    uint64_t live = covered->totals.events + last->residue;
    /* Records differ in size: many small ones that come and go must not count as large ones. */
    bool has_changed = used >= last->used_bytes + last->used_bytes / 4 ||
                       covered->totals.events < last->events - last->events / 4;
    if (dead && dead >= live / 2 && has_changed &&
        (double)used * (double)dead / (double)(dead + live) >= WORTH_A_PASS_BYTES)
        return true;
    bool has_deleted = covered->totals.deletions != last->deletions;
    bool has_grown = used >= last->used_bytes + budget->stretch_bytes;
    /* Sealing compresses, and what is kept for a time expires, so it can pay without a deletion. */
    if (is_pressed)
        return has_deleted || has_grown ||
               rl_monotonic_ns(generation->host) >= store->reclaimer.look_again_at;
    return has_grown && used >= line / 2 + last->used_bytes / 2;
}

static int put_pass(const void *context, const struct database *database, MDB_txn *transaction,
                    struct state *state)
{
    (void)database;
    (void)transaction;
    state->pass = *(const struct pass *)context;
    return 0;
}

static relive_status store_pass(struct generation *generation, const struct pass *pass,
                                relive_error *error)
{
    return rl_generation_advance(generation, &(struct advance){.amend = put_pass, .context = pass},
                                 error);
}

static relive_status begin_if_due(struct store *store, bool is_pressed, enum progress *progress,
                                  relive_error *error)
{
    struct generation *generation = store->owned;
    struct view view = rl_view(generation);
    struct coverage now;
    relive_status status = rl_index_coverage(&view, &now, error);
    rl_view_end(&view);
    if (status != RELIVE_OK || !is_due(store, &now, is_pressed))
        return status;
    if (now.hole.last)
        return rl_fail_damaged(now.hole.first, now.hole.last, error);
    const struct coverage *indexed = &generation->index.manifest.covered;
    while (status == RELIVE_OK && indexed->position < now.position)
        status =
            rl_generation_advance(generation, &(struct advance){.goal = INDEX_CLOSABLE}, error);
    if (status != RELIVE_OK)
        return status;
    struct pass pass = {.end = indexed->position,
                        .waste = waste_of(indexed),
                        .deletions = indexed->totals.deletions,
                        .events = indexed->totals.events,
                        .stretches = generation->state.pass.stretches};
    *progress = PROGRESS_MADE;
    return store_pass(generation, &pass, error);
}

static relive_status end_pass(struct store *store, relive_error *error)
{
    struct generation *generation = store->owned;
    struct pass pass = generation->state.pass;
    pass.at = pass.end = 0;
    pass.used_bytes = atomic_load(&generation->budget.used_bytes);
    /* A store that stays full is read through ever more seldom. */
    struct reclaimer *reclaimer = &store->reclaimer;
    if (!atomic_load(&generation->budget.is_full))
        reclaimer->doublings = 0;
    else if (reclaimer->doublings < MAX_DOUBLINGS)
        reclaimer->doublings++;
    reclaimer->look_again_at =
        rl_deadline_in(generation->host, (uint32_t)LOOK_AGAIN_MS << reclaimer->doublings);
    return store_pass(generation, &pass, error);
}

/* ---- Replacing a stretch, with the write mutex ---- */

static int remove_pieces(MDB_txn *transaction, MDB_dbi table, uint64_t first, uint64_t last)
{
    MDB_cursor *cursor;
    uint8_t from[sizeof first];
    rl_put_u64(from, first);
    int code = mdb_cursor_open(transaction, table, &cursor);
    while (code == 0) {
        MDB_val key = {sizeof from, from}, value;
        code = mdb_cursor_get(cursor, &key, &value, MDB_SET_RANGE);
        if (code != 0 || key.mv_size < sizeof from || rl_get_u64(key.mv_data) > last)
            break;
        code = mdb_cursor_del(cursor, 0);
    }
    return code == MDB_NOTFOUND ? 0 : code;
}

static int put_stretch(const void *context, const struct database *database, MDB_txn *transaction,
                       struct state *state)
{
    const struct stretch *stretch = context;
    struct pass *pass = &state->pass;
    uint64_t first = pass->at + 1;
    pass->at = stretch->last;
    pass->residue += stretch->residue;
    pass->has_spared |= stretch->spares_dead;
    pass->stretches++;
    if (!stretch->puts.size)
        return 0;
    rl_forgotten_widen(&state->forgotten, stretch->forgotten);
    if (state->sealed_to < stretch->last)
        state->sealed_to = stretch->last;
    int code = remove_pieces(transaction, database->tables[TABLE_SEALED], first, stretch->last);
    if (code == 0)
        code = remove_pieces(transaction, database->tables[TABLE_LOG], first, stretch->last);
    return code == 0 ? rl_puts_apply(&stretch->puts, database, transaction) : code;
}

static void set_fence(struct store *store, uint64_t transaction)
{
    pthread_rwlock_wrlock(&store->gate);
    store->fence = transaction;
    pthread_rwlock_unlock(&store->gate);
}

/* While a reader holds on to freed pages a pass only takes room, so it leaves some for opening. */
static bool has_room_to_replace(struct generation *generation, uint64_t bytes)
{
    rl_budget_measure(generation);
    return rl_budget_has_room(generation, CLAIM_UPKEEP, bytes) ||
           (rl_budget_has_room(generation, CLAIM_RECLAIMING, bytes) &&
            !rl_database_held_bytes(&generation->database));
}

static relive_status replace(struct store *store, const struct stretch *stretch,
                             enum progress *progress, relive_error *error)
{
    struct generation *generation = store->owned;
    uint64_t bytes = stretch->puts.size + stretch->entry_count * ENTRY_BYTES + TRANSACTION_BYTES;
    relive_status status = has_room_to_replace(generation, bytes)
                               ? RELIVE_OK
                               : rl_generation_settle(generation, INDEX_TIDY, error);
    if (status != RELIVE_OK || !has_room_to_replace(generation, bytes)) {
        *progress = PROGRESS_STALLED;
        return status;
    }
    struct run_swap swap = {stretch->pass.at + 1, stretch->last, stretch->entries,
                            stretch->entry_count};
    pthread_mutex_lock(&store->fence_mutex);
    set_fence(store, rl_database_last_transaction(&generation->database) + 1);
    status = rl_generation_advance(
        generation, &(struct advance){.swap = &swap, .amend = put_stretch, .context = stretch},
        error);
    set_fence(store, 0);
    pthread_mutex_unlock(&store->fence_mutex);
    /* This frees the runs that were replaced, and merges new ones, however busy the mover is. */
    if (status == RELIVE_OK)
        status = rl_generation_advance(generation, &(struct advance){.goal = INDEX_TIDY}, error);
    return status;
}

/* ---- A step, with the reclaimer's mutex ---- */

/* It comes and goes with the write mutex, and does without it while it prepares. */
static relive_status reclaim_stretch(struct store *store, enum progress *progress,
                                     relive_error *error)
{
    const struct budget *budget = &store->owned->budget;
    uint64_t installs = store->installs, used = atomic_load(&budget->used_bytes);
    uint64_t cap = budget->lines[CLAIM_RECLAIMING];
    struct stretch stretch = {.pass = store->owned->state.pass,
                              .target_bytes = budget->stretch_bytes,
                              .room_bytes = cap > used ? (cap - used) / 2 : 0};
    pthread_mutex_unlock(&store->write_mutex);
    relive_status status = rl_stretch_prepare(store, store->reclaimer.keeper, &stretch, error);
    rl_store_lock_writes(store);
    *progress = PROGRESS_MADE;
    /* After a reopening or a compaction, whatever was read, or failed, is of other files. */
    if (store->installs != installs || !rl_store_is_sound(store))
        status = RELIVE_OK;
    else if (status == RELIVE_OK)
        status = replace(store, &stretch, progress, error);
    rl_stretch_free(store->site.host.allocator, &stretch);
    return status;
}

static enum progress step(struct store *store, bool is_pressed, relive_error *error)
{
    struct reclaimer *reclaimer = &store->reclaimer;
    enum progress progress = PROGRESS_NONE;
    relive_status status = RELIVE_OK;
    rl_store_lock_writes(store);
    if (rl_store_is_sound(store) && !reclaimer->is_aside &&
        reclaimer->damaged_in != store->installs) {
        const struct pass *pass = &store->owned->state.pass;
        if (!pass->end) {
            is_pressed = is_pressed || atomic_load(&store->owned->budget.is_full);
            status = begin_if_due(store, is_pressed, &progress, error);
        } else if (pass->at < pass->end) {
            status = reclaim_stretch(store, &progress, error);
        } else {
            progress = PROGRESS_PASS_ENDED;
            status = end_pass(store, error);
        }
    }
    if (status == RELIVE_DAMAGED)
        reclaimer->damaged_in = store->installs;
    if (rl_store_is_sound(store))
        rl_budget_review(store);
    pthread_mutex_unlock(&store->write_mutex);
    if (progress != PROGRESS_NONE)
        rl_task_wake(store->mover);
    return status == RELIVE_OK ? progress : PROGRESS_STALLED;
}

static enum progress step_and_tell(struct store *store, bool is_pressed)
{
    struct reclaimer *reclaimer = &store->reclaimer;
    relive_error error = {0};
    atomic_fetch_add(&reclaimer->helpers, is_pressed);
    pthread_mutex_lock(&reclaimer->mutex);
    atomic_fetch_sub(&reclaimer->helpers, is_pressed);
    enum progress progress = PROGRESS_NONE;
    if (reclaimer->keeper && !reclaimer->has_stopped)
        progress = step(store, is_pressed, &error);
    if (is_pressed && progress != PROGRESS_NONE)
        rl_task_wake(reclaimer->task);
    pthread_mutex_unlock(&reclaimer->mutex);
    if (progress == PROGRESS_STALLED && error.status != RELIVE_OK)
        rl_log(&store->site.host, RELIVE_LOG_WARNING, error.status, NULL,
               "The store %s could not reclaim the room of deleted records, and %s; no turn is "
               "lost: %s",
               store->site.folder.path,
               error.status == RELIVE_DAMAGED ? "stops until it is reopened" : "will try again",
               error.message);
    return progress;
}

enum progress rl_reclaimer_help(struct store *store)
{
    return step_and_tell(store, true);
}

static int64_t run_task(void *context)
{
    struct store *store = context;
    const struct host *host = &store->site.host;
    /* A mutex is not fair, and a long pass would take it again and again. */
    if (atomic_load(&store->reclaimer.helpers) || atomic_load(&store->waiting))
        return rl_deadline_in(host, GIVE_WAY_MS);
    enum progress progress = step_and_tell(store, false);
    if (progress == PROGRESS_MADE || progress == PROGRESS_PASS_ENDED)
        return DEADLINE_NOW;
    /* Nothing says when a reader lets go of its pages, or when a record expires. */
    bool waits = progress == PROGRESS_STALLED ||
                 rl_health_check_room(store->reclaimer.health, NULL) != RELIVE_OK;
    return waits ? rl_deadline_in(host, RETRY_MS) : DEADLINE_NEVER;
}

relive_status rl_reclaimer_start(struct backend *backend, const struct keeper *keeper,
                                 struct health *health, relive_error *error)
{
    struct store *store = rl_store_of(backend);
    struct reclaimer *reclaimer = &store->reclaimer;
    struct task *task;
    relive_status status =
        rl_task_start(&store->site.host, "relive-reclaim", run_task, store, &task, error);
    if (status != RELIVE_OK)
        return status;
    pthread_mutex_lock(&reclaimer->mutex);
    rl_store_lock_writes(store);
    reclaimer->keeper = keeper;
    reclaimer->health = health;
    reclaimer->task = task;
    reclaimer->look_again_at = rl_deadline_in(&store->site.host, LOOK_AGAIN_MS);
    if (rl_store_is_sound(store))
        rl_budget_review(store);
    rl_reclaimer_wake(store);
    pthread_mutex_unlock(&store->write_mutex);
    pthread_mutex_unlock(&reclaimer->mutex);
    /* The last owner may have trimmed a full store and closed it. Turns should find that room. */
    for (enum progress progress = PROGRESS_MADE;
         (progress == PROGRESS_MADE || progress == PROGRESS_PASS_ENDED) &&
         rl_health_check_room(health, NULL) != RELIVE_OK;)
        progress = rl_reclaimer_help(store);
    return RELIVE_OK;
}

void rl_reclaimer_halt(struct store *store)
{
    struct reclaimer *reclaimer = &store->reclaimer;
    atomic_fetch_add(&reclaimer->helpers, 1);
    pthread_mutex_lock(&reclaimer->mutex);
    reclaimer->has_stopped = true;
    pthread_mutex_unlock(&reclaimer->mutex);
}

void rl_reclaimer_stand_aside(struct store *store, bool is_aside)
{
    struct reclaimer *reclaimer = &store->reclaimer;
    atomic_fetch_add(&reclaimer->helpers, 1);
    pthread_mutex_lock(&reclaimer->mutex);
    atomic_fetch_sub(&reclaimer->helpers, 1);
    reclaimer->is_aside = is_aside;
    if (!is_aside)
        rl_reclaimer_wake(store);
    pthread_mutex_unlock(&reclaimer->mutex);
}

void rl_reclaimer_wake(struct store *store)
{
    if (store->reclaimer.task)
        rl_task_wake(store->reclaimer.task);
}
