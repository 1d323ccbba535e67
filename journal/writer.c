/* The submitters' side of group commit: one short lock a turn. */
#include "journal/writer_state.h"

#include "base/error.h"
#include "base/lock.h"

relive_status rl_writer_start(const struct host *host, struct backend *backend,
                              size_t max_uncommitted_bytes, struct health *health,
                              struct writer **writer, relive_error *error)
{
    struct writer *started = rl_allocate_zeroed(host->allocator, 1, sizeof *started);
    if (!started)
        return rl_no_memory(error);
    started->host = host;
    started->backend = backend;
    started->cluster = backend->cluster;
    started->health = health;
    started->max_uncommitted_bytes = max_uncommitted_bytes;
    started->batches[0] = started->batches[1] = rl_batch(host->allocator);
    started->open = &started->batches[0];
    started->reopen_at = DEADLINE_NEVER;
    rl_error_set(&started->cause, RELIVE_NOT_STORED, "the actor's numbers were not loaded");
    rl_busy_mutex_init(&started->lock);
    pthread_mutex_init(&started->types_lock, NULL);
    rl_streams_init(started);
    relive_status status =
        rl_task_start(host, "relive-writer", rl_writer_step, started, &started->task, error);
    if (status != RELIVE_OK) {
        rl_writer_stop(started);
        return status;
    }
    if (started->cluster)
        started->cluster->table->listen(started->cluster, LISTENER_WRITER, rl_writer_hear, started);
    *writer = started;
    return RELIVE_OK;
}

void rl_writer_stop(struct writer *writer)
{
    if (!writer)
        return;
    if (writer->cluster)
        writer->cluster->table->listen(writer->cluster, LISTENER_WRITER, NULL, NULL);
    rl_task_stop(writer->task);
    writer->task = NULL;
    while (rl_writer_commit_batch(writer))
        continue;
    rl_noted_types_free(writer);
    rl_streams_free(writer);
    rl_batch_free(&writer->batches[0]);
    rl_batch_free(&writer->batches[1]);
    pthread_mutex_destroy(&writer->types_lock);
    pthread_mutex_destroy(&writer->lock);
    rl_release(writer->host->allocator, writer);
}

void rl_writer_update_room(struct writer *writer)
{
    size_t bytes = writer->open->bytes + (writer->committing ? writer->committing->bytes : 0);
    bool full = bytes > writer->max_uncommitted_bytes;
    if (full != atomic_load_explicit(&writer->full, memory_order_relaxed))
        atomic_store(&writer->full, full);
}

relive_status rl_writer_check_open(const struct writer *writer, relive_error *error)
{
    if (writer->mode != WRITER_REOPENING)
        return RELIVE_OK;
    return rl_fail(error, RELIVE_NOT_STORED, "the store is reopening, so try again shortly: %s",
                   writer->cause.message);
}

relive_status rl_writer_check_ready(struct writer *writer, uint64_t *failures, relive_error *error)
{
    pthread_mutex_lock(&writer->lock);
    relive_status status = rl_writer_check_open(writer, error);
    *failures = rl_writer_failures(writer);
    pthread_mutex_unlock(&writer->lock);
    return status;
}

static bool is_system_turn(const struct turn_request *request)
{
    return !request->stream && request->draft && (request->draft->flags & RECORD_SYSTEM);
}

static uint64_t command_key(struct slice name, struct slice id)
{
    return rl_subject_hash(&(struct subject){.kind = SUBJECT_COMMAND, .name = name, .id = id});
}

static relive_status admit(const struct writer *writer, const struct turn_request *request)
{
    const struct stream *stream = request->stream;
    if (request->failures != rl_writer_failures(writer) || writer->mode == WRITER_TURN_LOST)
        return RELIVE_NOT_STORED;
    if (!stream) {
        bool needs_store = is_system_turn(request) || (writer->cluster && !request->only_waits);
        return writer->mode == WRITER_REOPENING && needs_store ? RELIVE_NOT_STORED : RELIVE_OK;
    }
    /* This also refuses turns while the store is reopening, when no stream can be loaded. */
    if (stream->failures != request->failures)
        return RELIVE_NOT_STORED;
    if (request->expected_seq != RELIVE_ANY_SEQ && request->expected_seq != stream->seq)
        return RELIVE_CONFLICT;
    if (request->has_era && rl_stream_era(stream) - request->era > HOLD_DRAINING)
        return RELIVE_CONFLICT;
    if (stream->is_finished && request->draft && request->draft->event_count)
        return RELIVE_CONFLICT;
    return RELIVE_OK;
}

static bool add_deletion(struct batch *batch, struct stream *stream, const struct draft *draft)
{
    uint64_t to_seq = draft->delete_to < stream->seq ? draft->delete_to : stream->seq;
    bool goes = draft->flags & RECORD_FINISHED;
    if (draft->erases)
        goes = stream->is_gone;
    else if (goes ? !stream->is_finished || stream->is_gone : to_seq <= stream->deleted_to)
        return true;
    /* A finished actor that is erased stays so when it goes. */
    bool is_erased = draft->erases || (stream->is_erased && to_seq == stream->deleted_to);
    uint8_t section[DELETION_MAX_BYTES];
    struct deletion deletion = {.deleted_to = to_seq,
                                .events = to_seq - stream->deleted_to,
                                .is_gone = goes,
                                .is_erased = is_erased};
    struct record record = {.flags = RECORD_DELETION | RECORD_END |
                                     (stream->is_finished ? RECORD_FINISHED : 0),
                            .name = rl_stream_name(stream),
                            .seq_before = stream->seq,
                            .sections = rl_deletion_put(section, &deletion)};
    if (!rl_batch_add_record(batch, &record))
        return false;
    stream->deleted_to = to_seq;
    stream->is_gone = goes;
    stream->is_erased = is_erased;
    return true;
}

/* Adds nothing if the draft has nothing to store. False if memory runs out. */
static bool add_turn(struct batch *batch, struct stream *stream, const struct draft *draft)
{
    if (stream && (draft->flags & RECORD_DELETION))
        return add_deletion(batch, stream, draft);
    if (rl_draft_is_empty(draft))
        return true;
    if (!stream)
        return rl_batch_add_draft(batch, draft, rl_slice(NULL, 0), 0, 0);
    uint64_t key =
        draft->flags & RECORD_COMMAND ? command_key(rl_stream_name(stream), draft->command_id) : 0;
    if (!rl_batch_add_draft(batch, draft, rl_stream_name(stream), stream->seq, key))
        return false;
    stream->seq += draft->event_count;
    stream->is_finished |= (draft->flags & RECORD_FINISHED) != 0;
    return true;
}

static relive_status add_request(struct writer *writer, const struct turn_request *request)
{
    struct batch *batch = writer->open;
    struct stream *stream = request->stream;
    const struct draft *draft = stream || is_system_turn(request) ? request->draft : NULL;
    size_t turn = batch->turn_count;
    relive_status status = admit(writer, request);
    if (status != RELIVE_OK)
        return status;
    if (draft && !add_turn(batch, stream, draft)) {
        writer->mode = WRITER_TURN_LOST;
        return RELIVE_NOT_STORED;
    }
    request->submission->turn = batch->turn_count > turn ? (uint32_t)turn : NO_TURN;
    if (batch->turn_count > turn)
        batch->turns[turn].waiter = request->submission;
    return RELIVE_OK;
}

struct receipt rl_writer_submit_together(struct writer *writer, const struct turn_request *first)
{
    struct receipt receipt = {0};
    pthread_mutex_lock(&writer->lock);
    struct batch *batch = writer->open;
    bool needs_step = !batch->first || writer->is_wake_owed;
    bool wakes = needs_step && !first->commits_here;
    writer->is_wake_owed = needs_step && !wakes;
    size_t turns_before = batch->turn_count;
    relive_status status = RELIVE_OK;
    if (writer->cluster && !rl_writer_holds_shards(writer, first)) {
        status = RELIVE_NOT_STORED;
        batch->has_strays = true;
    }
    for (const struct turn_request *each = first; each && status == RELIVE_OK; each = each->next)
        status = add_request(writer, each);
    /* Only a lost turn can fail after others were added, and then every stream is loaded anew. */
    if (status != RELIVE_OK)
        rl_batch_cut_turns(batch, turns_before);

    for (const struct turn_request *each = first; each; each = each->next) {
        struct submission *submission = each->submission;
        submission->status = status;
        submission->position = 0;
        if (status != RELIVE_OK)
            submission->turn = NO_TURN;
        /* Its effect may lie in another turn of the chain, so its outcome is theirs. */
        else if (submission->turn == NO_TURN && batch->turn_count > turns_before)
            submission->turn = (uint32_t)(batch->turn_count - 1);
        /* A conflict is an answer too. */
        if (writer->cluster && !each->only_waits && status != RELIVE_NOT_STORED)
            batch->awaits_lease_check = true;
        rl_batch_link(batch, submission);
        batch->bytes += each->held_bytes;
        receipt.ticket = ++writer->last_ticket;
        receipt.seq = each->stream ? each->stream->seq : receipt.seq;
    }
    rl_writer_update_room(writer);
    pthread_mutex_unlock(&writer->lock);

    if (wakes && writer->task)
        rl_task_wake(writer->task);
    receipt.accepted = status == RELIVE_OK;
    return receipt;
}

struct receipt rl_writer_submit(struct writer *writer, const struct turn_request *request,
                                struct submission *submission)
{
    struct turn_request alone = *request;
    alone.submission = submission;
    alone.next = NULL;
    return rl_writer_submit_together(writer, &alone);
}

struct awaited {
    struct submission submission;
    struct latch done;
    relive_error *error;
};

static void end_waits(struct submission *first, const char *cause)
{
    for (struct submission *next; first; first = next) {
        next = first->next;
        struct awaited *awaited = CONTAINER_OF(first, struct awaited, submission);
        if (first->status != RELIVE_OK)
            rl_error_set(awaited->error, first->status, "%s", cause ? cause : "the commit failed");
        rl_latch_open(&awaited->done);
    }
}

relive_status rl_writer_commit(struct writer *writer, const struct turn_request *request,
                               relive_error *error)
{
    struct awaited awaited = {.submission.complete = end_waits, .error = error};
    rl_writer_submit(writer, request, &awaited.submission);
    while (!rl_wait(writer->host, &awaited.done, DEADLINE_NEVER)) /* the writer holds it */
        continue;
    return awaited.submission.status;
}

uint64_t rl_writer_failures(const struct writer *writer)
{
    return atomic_load(&writer->failures);
}

uint64_t rl_writer_settled(const struct writer *writer)
{
    return atomic_load(&writer->settled);
}

bool rl_writer_has_room(const struct writer *writer)
{
    return !atomic_load(&writer->full);
}

relive_status rl_writer_check_budget(const struct writer *writer, relive_error *error)
{
    return rl_health_check_room(writer->health, error);
}

bool rl_writer_may_hold_command(struct writer *writer, struct slice name, struct slice id)
{
    uint64_t key = command_key(name, id);
    pthread_mutex_lock(&writer->lock);
    bool may = rl_batch_may_hold_command(writer->open, key) ||
               (writer->committing && rl_batch_may_hold_command(writer->committing, key));
    pthread_mutex_unlock(&writer->lock);
    return may;
}

void rl_writer_watch(struct writer *writer, struct log_watch *watch)
{
    pthread_mutex_lock(&writer->lock);
    watch->next = writer->watches;
    writer->watches = watch;
    pthread_mutex_unlock(&writer->lock);
}

void rl_writer_unwatch(struct writer *writer, struct log_watch *watch)
{
    pthread_mutex_lock(&writer->lock);
    struct log_watch **link = &writer->watches;
    while (*link != watch)
        link = &(*link)->next;
    *link = watch->next;
    pthread_mutex_unlock(&writer->lock);
}
