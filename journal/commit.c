/* The writer's step: commit what has gathered, complete it, and reopen after a failure. */
#include "journal/writer_state.h"

#include "base/error.h"

enum {
    FIRST_BACKOFF_MS = 10,
    LONGEST_BACKOFF_MS = 5000,
    PREFETCHED_TURNS = 8,
};

/* Other processors wrote the submissions, and along their chain each would be waited for. */
static void prefetch_waiter(const struct batch *batch, size_t turn)
{
    if (turn < batch->turn_count)
        rl_prefetch(batch->turns[turn].waiter, sizeof(struct submission));
}

/* Hands each run of neighbours with the same function to that function. Positions are filled in on
 * the way, so that a good commit walks its submissions only once. */
static void complete(struct writer *writer, struct submission *next, const struct batch *batch)
{
    const struct commit_turn *turns = batch->turns;
    while (next) {
        struct submission *first = next, *last;
        const char *cause = "the actor is not at the expected sequence number";
        uint64_t count = 0;
        do {
            last = next;
            next = last->next;
            count++;
            if (last->turn != NO_TURN)
                prefetch_waiter(batch, (size_t)last->turn + PREFETCHED_TURNS);
            if (last->status == RELIVE_OK && last->turn != NO_TURN)
                last->position = turns[last->turn].position;
            else if (last->status != RELIVE_OK && last->status != RELIVE_CONFLICT)
                cause = batch->has_strays && last->status == RELIVE_NOT_STORED
                            ? "its shard has left this node; try again"
                            : writer->cause.message;
        } while (next && next->complete == first->complete);
        last->next = NULL;
        first->complete(first, cause);
        atomic_fetch_add(&writer->settled, count);
    }
}

void rl_writer_open_watches(struct writer *writer)
{
    for (struct log_watch *watch = writer->watches; watch; watch = watch->next) {
        rl_latch_open(&watch->latch);
        if (watch->task)
            rl_task_wake(watch->task);
    }
}

/* The first try is at once. Only a commit that succeeds brings the delay down again, so a store
 * that opens but cannot be written to is not reopened in a tight loop. */
static void plan_reopening(struct writer *writer)
{
    writer->reopen_at = rl_deadline_in(writer->host, writer->backoff_ms);
    writer->backoff_ms = writer->backoff_ms ? 2 * writer->backoff_ms : FIRST_BACKOFF_MS;
    if (writer->backoff_ms > LONGEST_BACKOFF_MS)
        writer->backoff_ms = LONGEST_BACKOFF_MS;
}

static void try_reopening(struct writer *writer)
{
    relive_error error;
    relive_status status = writer->backend->table->reopen(writer->backend, &error);
    pthread_mutex_lock(&writer->lock);
    if (status == RELIVE_OK) {
        writer->mode = WRITER_OPEN;
        rl_writer_open_watches(writer); /* the commit that failed may turn out to be there */
    } else {
        writer->cause = error;
    }
    pthread_mutex_unlock(&writer->lock);

    if (status == RELIVE_OK) {
        writer->reopen_at = DEADLINE_NEVER;
        rl_health_note_failure(writer->health, false);
        rl_log(writer->host, RELIVE_LOG_INFO, RELIVE_OK, NULL,
               "the store has reopened, and takes writes again");
        return;
    }
    rl_log(writer->host, RELIVE_LOG_WARNING, status, NULL,
           "the store could not reopen, and will try again in %u ms: %s", writer->backoff_ms,
           error.message);
    plan_reopening(writer);
}

/* Gives the batch's submissions their turns' statuses. One that stores nothing fails if a turn
 * before it did, since its caller has seen that turn's effect. */
static void pass_on_statuses(struct batch *batch, bool all_failed)
{
    bool failed = all_failed;
    for (struct submission *each = batch->first; each; each = each->next) {
        if (each->turn != NO_TURN) {
            each->status = batch->turns[each->turn].status;
            failed = failed || each->status != RELIVE_OK;
        } else if (failed) {
            each->status = RELIVE_NOT_STORED;
        }
    }
}

struct store_meter *rl_writer_meter(struct writer *writer)
{
    return &writer->meter;
}

static relive_status commit_and_count(struct writer *writer, struct commit *commit,
                                      relive_error *cause)
{
    struct store_meter *meter = &writer->meter;
    int64_t began = rl_monotonic_ns(writer->host);
    relive_status status = writer->backend->table->commit(writer->backend, commit, cause);
    if (status != RELIVE_OK) {
        rl_counter_add(&meter->failed_commits, 1);
        return status;
    }
    writer->commit_ns = rl_monotonic_ns(writer->host) - began;
    rl_histogram_add(&meter->sync_ns, (uint64_t)writer->commit_ns, 1);
    rl_histogram_add(&meter->batch_turns, commit->turn_count, 1);
    rl_counter_add(&meter->committed_bytes, commit->records.size);
    return RELIVE_OK;
}

uint64_t rl_writer_foreign_position(const struct writer *writer)
{
    return atomic_load(&writer->foreign_position);
}

/* A commit's positions are consecutive, so a gap before them is somebody else's. */
static void note_positions(struct writer *writer, const struct commit *commit)
{
    uint64_t last = commit->turns[commit->turn_count - 1].position, before = last;
    struct reader records = rl_reader(commit->records);
    for (struct record record; records.left && rl_record_read(&records, &record);)
        before -= rl_record_positions(&record);
    if (before != writer->last_position)
        atomic_store(&writer->foreign_position, before);
    writer->last_position = last;
}

/* For a batch without turns. False, with the cause, unless the leases are still held. */
static bool confirm(struct writer *writer, struct batch *batch, relive_error *cause)
{
    if (writer->cluster->table->confirm(writer->cluster, cause) == RELIVE_OK)
        return true;
    cause->status = RELIVE_NOT_STORED;
    pass_on_statuses(batch, true);
    rl_health_note_failure(writer->health, true);
    plan_reopening(writer);
    return false;
}

/* False, with the cause, unless every turn is durable. */
static bool store(struct writer *writer, struct batch *batch, relive_error *cause)
{
    struct commit commit = {.records = rl_buffer_slice(&batch->records),
                            .turns = batch->turns,
                            .turn_count = batch->turn_count,
                            .now = rl_wall_us(writer->host)};
    relive_status status = commit_and_count(writer, &commit, cause);
    if (status != RELIVE_OK) {
        status = status == RELIVE_NOT_STORED ? status : RELIVE_UNKNOWN;
        for (size_t i = 0; i < batch->turn_count; i++)
            batch->turns[i].status = status;
        pass_on_statuses(batch, true);
        if (commit.found_no_room)
            return false;
        rl_error_prefix(cause, status, "a commit failed");
        rl_health_note_failure(writer->health, true);
        plan_reopening(writer);
        return false;
    }
    writer->backoff_ms = 0;
    for (size_t i = 0; i < batch->turn_count; i++) {
        if (batch->turns[i].status != RELIVE_OK) {
            rl_error_set(cause, RELIVE_NOT_STORED, "the back end refused an earlier turn");
            pass_on_statuses(batch, false);
            return false;
        }
    }
    if (writer->backend->cluster)
        note_positions(writer, &commit);
    return true;
}

/* With the lock held. All that has gathered since the failed batch may build on it, so it fails
 * too. Returns those submissions. */
static struct submission *raise_failures(struct writer *writer, const relive_error *cause)
{
    writer->cause = *cause;
    writer->mode = writer->reopen_at == DEADLINE_NEVER ? WRITER_OPEN : WRITER_REOPENING;
    atomic_fetch_add(&writer->failures, 1);
    struct submission *first = writer->open->first;
    for (struct submission *each = first; each; each = each->next)
        each->status = RELIVE_NOT_STORED;
    rl_batch_reset(writer->open);
    return first;
}

/* Puts an empty batch in the open one's place. NULL if there is nothing to do. */
static struct batch *take_batch(struct writer *writer, bool *turn_lost)
{
    pthread_mutex_lock(&writer->lock);
    struct batch *batch = writer->open->first ? writer->open : NULL;
    if (batch) {
        writer->committing = batch;
        writer->open = &writer->batches[batch == &writer->batches[0]];
    }
    *turn_lost = writer->mode == WRITER_TURN_LOST;
    pthread_mutex_unlock(&writer->lock);
    return batch;
}

bool rl_writer_commit_batch(struct writer *writer)
{
    bool turn_lost;
    struct batch *batch = take_batch(writer, &turn_lost);
    if (!batch)
        return false;
    /* A lost turn may be among the early ones, and must not complete before the count rises. */
    if ((batch->turn_count || batch->awaits_lease_check) && !turn_lost)
        complete(writer, rl_batch_take_early(batch), batch);

    relive_error cause;
    struct submission *early = turn_lost ? rl_batch_take_early(batch) : NULL;
    bool failed = batch->turn_count ? !store(writer, batch, &cause)
                                    : batch->awaits_lease_check && !confirm(writer, batch, &cause);
    if (turn_lost && !failed) {
        rl_error_set(&cause, RELIVE_NO_MEMORY, "a turn could not be written down: out of memory");
        failed = true;
    }

    pthread_mutex_lock(&writer->lock);
    if (failed)
        writer->is_outcome_known = cause.status == RELIVE_NOT_STORED;
    struct submission *later = failed ? raise_failures(writer, &cause) : NULL;
    size_t turns_in_flight = batch->turn_count + writer->open->turn_count;
    writer->committing = NULL;
    rl_writer_update_room(writer);
    if (batch->turn_count)
        rl_writer_open_watches(writer);
    pthread_mutex_unlock(&writer->lock);

    if (failed)
        rl_log(writer->host, RELIVE_LOG_ERROR, cause.status, NULL, "%s: %s",
               writer->reopen_at == DEADLINE_NEVER ? "the turns in flight are refused"
                                                   : "the store refuses writes until it reopens",
               cause.message);
    complete(writer, early, batch);
    complete(writer, batch->first, batch);
    complete(writer, later, batch);
    /* A server's commit takes longer with each turn, so there a larger batch saves little. */
    if (batch->turn_count && !failed && !writer->backend->cluster)
        rl_regroup_begin(&writer->regroup, rl_monotonic_ns(writer->host), writer->commit_ns,
                         turns_in_flight);
    rl_batch_reset(batch);
    return true;
}

static void ignore(struct submission *first, const char *cause)
{
    (void)first;
    (void)cause;
}

/* The barrier fails in this step, which raises the count even if nothing else is in flight. */
static void notice_loss(struct writer *writer)
{
    if (writer->reopen_at != DEADLINE_NEVER || !atomic_load(&writer->cluster->is_lost))
        return;
    const struct turn_request barrier = {.failures = rl_writer_failures(writer)};
    writer->backoff_ms = 0;
    writer->probe.complete = ignore;
    rl_writer_submit(writer, &barrier, &writer->probe);
}

/* DEADLINE_NOW, unless the open batch is to wait for more turns. */
static int64_t commit_due(struct writer *writer)
{
    if (!writer->regroup.expected_turns)
        return DEADLINE_NOW;
    pthread_mutex_lock(&writer->lock);
    size_t turns = writer->open->turn_count;
    bool may_grow = writer->mode == WRITER_OPEN && !atomic_load(&writer->full);
    pthread_mutex_unlock(&writer->lock);
    if (!turns || !may_grow)
        return DEADLINE_NOW;
    return rl_regroup_deadline(&writer->regroup, rl_monotonic_ns(writer->host), turns);
}

static int64_t step(struct writer *writer)
{
    if (writer->cluster && atomic_exchange(&writer->is_store_back, false)) {
        writer->backoff_ms = 0;
        if (writer->reopen_at != DEADLINE_NEVER)
            writer->reopen_at = DEADLINE_NOW;
    }
    if (writer->reopen_at != DEADLINE_NEVER && writer->reopen_at <= rl_monotonic_ns(writer->host))
        try_reopening(writer);
    if (writer->cluster)
        notice_loss(writer);
    int64_t due = commit_due(writer);
    if (due != DEADLINE_NOW)
        return due;
    /* Whoever submits first to the next batch wakes the task for it. */
    rl_writer_commit_batch(writer);
    return writer->reopen_at;
}

/* One thread at a time. A call that comes meanwhile makes that one ask for another step. */
int64_t rl_writer_step(void *context)
{
    struct writer *writer = context;
    if (atomic_fetch_add(&writer->step_calls, 1))
        return DEADLINE_NEVER;
    int64_t deadline = step(writer);
    return atomic_exchange(&writer->step_calls, 0) > 1 ? DEADLINE_NOW : deadline;
}

void rl_writer_commit_here(struct writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    bool is_owed = writer->is_wake_owed;
    /* Reopening, and waiting for a server, stay with the task. */
    bool may_step = writer->mode == WRITER_OPEN && !writer->cluster;
    writer->is_wake_owed = false;
    pthread_mutex_unlock(&writer->lock);
    if (is_owed && (!may_step || rl_writer_step(writer) != DEADLINE_NEVER))
        rl_task_wake(writer->task);
}
