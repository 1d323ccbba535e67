/* A projection's step: load, clear, gather, hand over, save, and tell those who wait. */
#include "runtime/projections/follower.h"

#include "base/error.h"
#include "runtime/mail/post.h"
#include "runtime/projections/elsewhere.h"
#include "runtime/projections/stored.h"

#include <stdio.h>

enum {
    SWEEP_MS = 50,
    SHOW_MS = 1000,
};

static const struct host *host_of(const struct follower *follower)
{
    return &follower->durables->system->host;
}

static int64_t earlier(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static void save_within(struct follower *follower, uint32_t milliseconds)
{
    follower->save_at = earlier(follower->save_at, rl_deadline_in(host_of(follower), milliseconds));
}

static void drop_cursor(struct follower *follower)
{
    relive_cursor_close(follower->cursor);
    follower->cursor = NULL;
}

static void unload(struct follower *follower)
{
    drop_cursor(follower);
    follower->is_loaded = false;
    follower->save_at = DEADLINE_NEVER;
    follower->log_end = 0;
}

/* ---- Failures ---- */

static void note_failure(struct follower *follower, relive_status status, const char *text)
{
    const relive_projection *settings = &follower->plan.settings;
    uint64_t backoff =
        follower->backoff_ms ? 2 * (uint64_t)follower->backoff_ms : settings->backoff_min_ms;
    follower->backoff_ms =
        backoff < settings->backoff_max_ms ? (uint32_t)backoff : settings->backoff_max_ms;
    follower->retry_at = rl_deadline_in(host_of(follower), follower->backoff_ms);
    follower->failures++;
    drop_cursor(follower);

    bool is_news = follower->trouble != status || strcmp(follower->error_text, text) != 0;
    follower->trouble = status;
    if (!is_news)
        return;
    follower->offset.state =
        rl_is_stall(status) ? RELIVE_PROJECTION_STALLED : RELIVE_PROJECTION_RETRYING;
    follower->offset.error_at = rl_wall_us(host_of(follower));
    (void)snprintf(follower->error_text, sizeof follower->error_text, "%s", text);
    if (follower->is_loaded)
        save_within(follower, 0);
    rl_log(host_of(follower), rl_is_stall(status) ? RELIVE_LOG_ERROR : RELIVE_LOG_WARNING, status,
           NULL, "projection " QUOTED " %s: %s", settings->name,
           rl_is_stall(status) ? "is stalled" : "will try again", text);
}

static void note_success(struct follower *follower)
{
    follower->trouble = RELIVE_OK;
    if (follower->offset.state != RELIVE_PROJECTION_OK) {
        follower->offset.state = RELIVE_PROJECTION_OK;
        save_within(follower, 0);
    }
}

/* `said` is what the callback was given to write in, and may hold anything. */
static relive_status callback_failed(const char *callback, relive_status status, relive_error *said,
                                     relive_error *error)
{
    said->message[sizeof said->message - 1] = '\0';
    return rl_fail(error, RELIVE_FAILED, "`%s` returned '%s'%s%s", callback,
                   relive_status_name(status), *said->message ? ": " : "", said->message);
}

/* ---- Commits ---- */

static void completed(struct submission *first, const char *cause)
{
    for (struct submission *next; first; first = next) {
        next = first->next;
        struct follower *follower = CONTAINER_OF(first, struct follower, submission);
        rl_mail_release(follower->durables, &follower->copies, first->status, first->position);
        if (first->status != RELIVE_OK)
            rl_error_set(&follower->commit_failure, first->status, "its offset was not saved: %s",
                         cause ? cause : "its shard has moved");
        pthread_mutex_lock(follower->lock);
        follower->has_completed = true;
        if (follower->task)
            rl_task_wake(follower->task);
        pthread_mutex_unlock(follower->lock);
    }
}

/* Adds the offset to whatever the draft has, and submits it. */
static relive_status commit(struct follower *follower, relive_error *error)
{
    follower->draft.flags = RECORD_SYSTEM;
    relive_status status = rl_offset_put(&follower->draft, &follower->offset, error);
    if (status != RELIVE_OK)
        return status;
    const struct turn_request request = {.draft = &follower->draft,
                                         .failures = follower->failure_count,
                                         .shards = follower->tenure.shards,
                                         .mark = follower->tenure.mark};
    follower->is_committing = true;
    follower->save_at = DEADLINE_NEVER;
    follower->submission = (struct submission){.complete = completed};
    rl_writer_submit(follower->durables->writer, &request, &follower->submission);
    rl_draft_clear(&follower->draft);
    return RELIVE_OK;
}

static void note_unsaved(struct follower *follower, const relive_error *error)
{
    note_failure(follower, error->status, error->message);
    if (follower->is_loaded)
        follower->save_at = follower->retry_at;
}

/* False while the commit is in flight. */
static bool finish_commit(struct follower *follower)
{
    pthread_mutex_lock(follower->lock);
    bool has_completed = follower->has_completed;
    follower->has_completed = false;
    pthread_mutex_unlock(follower->lock);
    if (!has_completed)
        return false;

    size_t letters = follower->letters_committing;
    follower->is_committing = false;
    follower->letters_committing = 0;
    if (follower->submission.status != RELIVE_OK) {
        if (letters)
            unload(follower);
        note_unsaved(follower, &follower->commit_failure);
        return true;
    }
    rl_window_place(&follower->window, letters, follower->submission.position);
    follower->events += letters;
    if (follower->trouble == RELIVE_OK && follower->backoff_ms) {
        follower->backoff_ms = 0;
        rl_log(host_of(follower), RELIVE_LOG_INFO, RELIVE_OK, NULL, "projection " QUOTED " goes on",
               follower->plan.settings.name);
    }
    return true;
}

static void save(struct follower *follower)
{
    relive_error error;
    if (rl_writer_check_ready(follower->durables->writer, &follower->failure_count, &error) !=
            RELIVE_OK ||
        commit(follower, &error) != RELIVE_OK)
        note_unsaved(follower, &error);
}

/* ---- Before the first batch ---- */

static relive_status load(struct follower *follower, relive_error *error)
{
    const struct plan *plan = &follower->plan;
    struct offset stored;
    relive_journal *journal = follower->durables->journal;
    relive_status status = follower->tenure.shards
                               ? rl_projection_enrol(journal, &follower->tenure, plan, error)
                               : RELIVE_OK;
    if (status != RELIVE_OK)
        return status;
    status = rl_offset_get(journal, plan->settings.name, &follower->window.page, &stored, error);
    if (status != RELIVE_OK)
        return rl_context(error, status, "its offset cannot be read");
    if (follower->trouble == RELIVE_OK) {
        (void)snprintf(follower->error_text, sizeof follower->error_text, "%s", stored.error);
    } else {
        stored.state = follower->offset.state;
        stored.error_at = follower->offset.error_at;
    }
    stored.name = plan->settings.name;
    stored.error = follower->error_text;
    if (!stored.fingerprint)
        stored.fingerprint = plan->fingerprint;
    stored.kinds = stored.fingerprint == plan->fingerprint ? plan->kinds : rl_slice(NULL, 0);
    follower->offset = stored;
    follower->is_loaded = true;
    if (rl_plan_feeds_actors(plan))
        rl_window_restart(&follower->window);
    return RELIVE_OK;
}

static relive_status open_cursor(struct follower *follower, relive_error *error)
{
    if (follower->offset.fingerprint != follower->plan.fingerprint)
        return rl_fail(error, RELIVE_CONFLICT,
                       "its filter or its receiver is not the one that its offset was stored for; "
                       "change it back, reset the projection, or give it a new `version`");
    /* Its receivers were copied with its offset, so they cannot be ahead of a restored store. */
    if (rl_plan_feeds_actors(&follower->plan))
        memset(follower->offset.bookmark.store_id, 0, sizeof follower->offset.bookmark.store_id);
    relive_status status = relive_journal_feed(
        follower->durables->journal, &follower->offset.bookmark, &follower->cursor, error);
    if (status == RELIVE_CONFLICT)
        return rl_context(error, status, "it has to be reset");
    if (status != RELIVE_OK)
        return status;
    relive_cursor_tell_erasures(follower->cursor);
    return relive_cursor_filter(follower->cursor, &follower->plan.before_upcasting, error);
}

static relive_status clear(struct follower *follower, relive_error *error)
{
    const relive_projection *settings = &follower->plan.settings;
    relive_error said = {0};
    relive_status status =
        settings->clear
            ? settings->clear(settings->context, follower->offset.bookmark.position, &said)
            : RELIVE_OK;
    if (status != RELIVE_OK)
        return callback_failed("clear", status, &said, error);
    follower->offset.must_clear = false;
    note_success(follower);
    save_within(follower, 0);
    return RELIVE_OK;
}

/* ---- Batches ---- */

static relive_status call_handler(struct follower *follower, relive_error *error)
{
    const relive_projection *settings = &follower->plan.settings;
    const struct event_batch *batch = &follower->batch;
    const relive_event_batch lent = {settings->name, batch->events, batch->count, batch->position,
                                     batch->generation};
    relive_error said = {0};
    relive_status status = settings->handle(settings->context, &lent, &said);
    if (status != RELIVE_OK)
        return callback_failed("handle", status, &said, error);
    /* One that was given NULL for an event cannot have handled it, whatever it says. */
    for (size_t i = 0; i < batch->count; i++)
        if (batch->events[i]->message->decode_failure == RELIVE_NO_MEMORY)
            return rl_no_memory(error);
    follower->events += batch->count;
    return RELIVE_OK;
}

static relive_status add_letter(struct follower *follower, const struct projected_event *projected,
                                relive_error *error)
{
    const relive_message *message = &projected->message;
    const struct letter letter = {.sort = LETTER_PROJECTED,
                                  .to = projected->to,
                                  .correlation = projected->event.correlation,
                                  .label = follower->plan.settings.name,
                                  .extra = projected->provenance,
                                  .payload = {.type = message->type,
                                              .encoding = message->encoding,
                                              .descriptor = message->descriptor,
                                              .data = message->data.data,
                                              .size = message->data.size}};
    if (!rl_window_add(&follower->window, letter.to, follower->draft.put_count,
                       projected->event.position))
        return rl_no_memory(error);
    relive_status status =
        message->descriptor ? rl_writer_note_type(follower->durables->writer, message->descriptor,
                                                  follower->failure_count, error)
                            : RELIVE_OK;
    if (status != RELIVE_OK)
        return status;
    return rl_mail_add(follower->durables, &follower->draft, &letter, &follower->copies, error);
}

/* The offset has moved past the batch already. */
static relive_status send_letters(struct follower *follower, relive_error *error)
{
    relive_status status = RELIVE_OK;
    for (size_t i = 0; i < follower->batch.count && status == RELIVE_OK; i++)
        status = add_letter(follower, rl_event_batch_get(&follower->batch, i), error);
    if (status == RELIVE_OK)
        status = commit(follower, error);
    if (status == RELIVE_OK) {
        follower->letters_committing = follower->batch.count;
        return RELIVE_OK;
    }
    rl_mail_release(follower->durables, &follower->copies, RELIVE_NOT_STORED, 0);
    rl_draft_clear(&follower->draft);
    unload(follower);
    return status;
}

static relive_status hand_over(struct follower *follower, relive_error *error)
{
    const struct event_batch *batch = &follower->batch;
    bool feeds_actors = rl_plan_feeds_actors(&follower->plan);
    /* Nobody could consume its messages, which would lie in the reserve that trims need. The text
     * has no figures, since each new one is saved. */
    if (batch->count && feeds_actors &&
        rl_writer_check_budget(follower->durables->writer, NULL) != RELIVE_OK)
        return rl_fail(error, RELIVE_NOT_STORED,
                       "the store is full: free space, or raise max_bytes");
    relive_status status =
        batch->count && !feeds_actors ? call_handler(follower, error) : RELIVE_OK;
    if (status != RELIVE_OK)
        return status;
    if (batch->position > follower->offset.bookmark.position) {
        follower->offset.bookmark.position = batch->position;
        save_within(follower, follower->plan.settings.save_ms);
    }
    follower->log_end = batch->log_end;
    if (batch->count || batch->is_at_end)
        note_success(follower);
    return batch->count && feeds_actors ? send_letters(follower, error) : RELIVE_OK;
}

static relive_status project(struct follower *follower, size_t limit, int64_t *next,
                             relive_error *error)
{
    struct event_batch *batch = &follower->batch;
    relive_error cause;
    relive_status gathered =
        rl_event_batch_gather(batch, follower->cursor, limit, follower->offset.generation, &cause);
    relive_status status = hand_over(follower, error);
    /* What came before a failure is handed over, and the next step meets the failure first. */
    if (gathered != RELIVE_OK)
        drop_cursor(follower);
    if (status == RELIVE_OK && gathered != RELIVE_OK && !batch->count)
        status = rl_fail(error, gathered, "%s", cause.message);
    *next = batch->is_at_end ? DEADLINE_NEVER : DEADLINE_NOW;
    rl_event_batch_clear(batch);
    return status;
}

/* ---- On a shared store ---- */

static void start_afresh(struct follower *follower)
{
    follower->offset = (struct offset){.state = RELIVE_PROJECTION_OK};
    follower->trouble = RELIVE_OK;
    follower->retry_at = follower->backoff_ms = 0;
    follower->is_parting = false;
    unload(follower);
}

/* Whether it is this node's to run. When its shard is closed, it saves its offset and lets go. */
static bool has_shard(struct follower *follower)
{
    relive_journal *journal = follower->durables->journal;
    const struct cluster *cluster = rl_journal_cluster(journal);
    if (!rl_cluster_is_shared(cluster))
        return true;
    struct tenure *tenure = &follower->tenure;
    bool is_held = tenure->shards && rl_tenure_is_intact(journal, tenure);
    if (is_held && !follower->is_parting) {
        if (rl_cluster_open_shards(cluster) & tenure->shards)
            return true;
        follower->is_parting = true;
        if (follower->save_at != DEADLINE_NEVER)
            save(follower);
        if (follower->is_committing)
            return false;
    }
    rl_tenure_end(journal, tenure);
    start_afresh(follower);
    *tenure = rl_tenure_begin(
        journal, rl_shard_bit(rl_shard_of_name(rl_slice_of(follower->plan.settings.name))));
    pthread_mutex_lock(follower->lock);
    follower->shown.awaitable_below = 0; /* another node may reset it */
    rl_follower_dismiss(follower, RELIVE_OWNED, "runs on another node");
    pthread_mutex_unlock(follower->lock);
    return tenure->shards != 0;
}

static int64_t stand_by(struct follower *follower)
{
    if (follower->is_committing)
        return DEADLINE_NEVER;
    if (rl_monotonic_ns(host_of(follower)) >= follower->show_at) {
        rl_elsewhere_show(follower);
        follower->show_at = rl_deadline_in(host_of(follower), SHOW_MS);
    }
    return follower->show_at;
}

/* ---- The step ---- */

/* Letters are mostly consumed in order. Searching behind one that is not costs a look-up each, so
 * it waits until the window is full, and is not repeated for every commit. */
static relive_status prune_window(struct follower *follower, int64_t *next, relive_error *error)
{
    struct window *window = &follower->window;
    uint32_t max_pending = follower->plan.settings.max_pending;
    relive_status status = rl_window_prune(window, false, error);
    if (status != RELIVE_OK || window->count < max_pending)
        return status;
    if (rl_monotonic_ns(host_of(follower)) < follower->sweep_at) {
        *next = follower->sweep_at;
        return RELIVE_OK;
    }
    status = rl_window_prune(window, true, error);
    if (window->count >= max_pending)
        follower->sweep_at = rl_deadline_in(host_of(follower), SWEEP_MS);
    return status;
}

/* One piece of work. `next` gets when there is more, if the log does not grow before. */
static relive_status work(struct follower *follower, int64_t *next, relive_error *error)
{
    const relive_projection *settings = &follower->plan.settings;
    struct window *window = &follower->window;
    relive_status status =
        rl_writer_check_ready(follower->durables->writer, &follower->failure_count, error);
    if (status == RELIVE_OK && !follower->is_loaded)
        status = load(follower, error);
    if (status != RELIVE_OK)
        return status;
    *next = DEADLINE_NOW;
    if (window->scan.more)
        return rl_window_find(window, settings->name, follower->offset.generation, error);

    *next = DEADLINE_NEVER;
    status = prune_window(follower, next, error);
    if (status == RELIVE_OK && !follower->cursor)
        status = open_cursor(follower, error);
    if (status != RELIVE_OK)
        return status;
    if (follower->offset.must_clear)
        return clear(follower, error);
    /* Under a steady load, this is the only moment at which all is saved. */
    (void)rl_follower_publish(follower);
    if (window->count >= settings->max_pending) {
        note_success(follower);
        return RELIVE_OK;
    }
    size_t room = settings->max_pending - window->count;
    bool is_tight = rl_plan_feeds_actors(&follower->plan) && room < settings->batch_size;
    return project(follower, is_tight ? room : settings->batch_size, next, error);
}

static int64_t step(void *context)
{
    struct follower *follower = context;
    if (follower->is_committing && !finish_commit(follower))
        return DEADLINE_NEVER;
    if (!has_shard(follower))
        return stand_by(follower);
    int64_t next = DEADLINE_NEVER;
    relive_error error;
    if (rl_monotonic_ns(host_of(follower)) >= follower->retry_at) {
        follower->retry_at = 0;
        relive_status status = work(follower, &next, &error);
        if (status != RELIVE_OK)
            note_failure(follower, status, error.message);
    }
    bool is_awaited = rl_follower_publish(follower) && follower->trouble == RELIVE_OK;
    if (!follower->is_committing && follower->save_at != DEADLINE_NEVER &&
        (is_awaited || rl_monotonic_ns(host_of(follower)) >= follower->save_at))
        save(follower);
    if (follower->is_committing)
        return DEADLINE_NEVER;
    return earlier(follower->retry_at ? follower->retry_at : next, follower->save_at);
}

/* ---- Its life ---- */

relive_status rl_follower_create(struct durables *durables, pthread_mutex_t *lock,
                                 const relive_projection *given, struct follower **follower,
                                 relive_error *error)
{
    const struct allocator *allocator = durables->system->host.allocator;
    struct follower *made = rl_allocate_zeroed(allocator, 1, sizeof *made);
    if (!made)
        return rl_no_memory(error);
    made->durables = durables;
    made->lock = lock;
    made->batch = rl_event_batch(durables, &made->plan);
    made->window = rl_window(allocator);
    made->draft = rl_draft(allocator);
    relive_status status = rl_plan_make(&made->plan, durables, given, error);
    if (status == RELIVE_OK)
        *follower = made;
    else
        rl_follower_free(made);
    return status;
}

void rl_follower_free(struct follower *follower)
{
    if (!follower)
        return;
    rl_draft_free(&follower->draft);
    rl_window_free(&follower->window);
    rl_event_batch_free(&follower->batch);
    rl_plan_free(&follower->plan);
    rl_release(host_of(follower)->allocator, follower);
}

relive_status rl_follower_prepare(struct follower *follower, relive_error *error)
{
    follower->watch = (struct log_watch){0};
    return rl_task_start(host_of(follower), "relive-project", step, follower, &follower->watch.task,
                         error);
}

void rl_follower_resume(struct follower *follower)
{
    follower->window.journal = follower->durables->journal;
    start_afresh(follower);
    pthread_mutex_lock(follower->lock);
    follower->task = follower->watch.task;
    follower->shown.info.state = RELIVE_PROJECTION_OK;
    pthread_mutex_unlock(follower->lock);
    rl_writer_watch(follower->durables->writer, &follower->watch);
    rl_task_wake(follower->watch.task);
}

relive_status rl_follower_pause(struct follower *follower, relive_error *error)
{
    pthread_mutex_lock(follower->lock);
    bool was_running = follower->task != NULL;
    follower->task = NULL;
    pthread_mutex_unlock(follower->lock);
    if (was_running)
        rl_writer_unwatch(follower->durables->writer, &follower->watch);
    rl_task_stop(follower->watch.task);
    follower->watch.task = NULL;
    if (!was_running)
        return RELIVE_OK;

    if (follower->is_committing) {
        rl_durables_flush(follower->durables);
        finish_commit(follower);
    }
    relive_status status = RELIVE_OK;
    if (follower->save_at != DEADLINE_NEVER)
        status = rl_projection_save(follower->durables->journal, &follower->tenure,
                                    &follower->offset, error);
    if (status == RELIVE_OK)
        follower->save_at = DEADLINE_NEVER;
    (void)rl_follower_publish(follower);
    unload(follower);
    rl_tenure_end(follower->durables->journal, &follower->tenure);
    return status;
}
