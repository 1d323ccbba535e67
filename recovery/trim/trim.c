/* relive_trim: a round of actors at a time, it takes snapshots, judges, archives and deletes. */
#include <relive/retention.h>

#include "base/error.h"
#include "base/options.h"
#include "journal/handle.h"
#include "recovery/replay.h"
#include "recovery/trim/rule.h"
#include "snapshot/batch.h"

#include <inttypes.h>

enum {
    SNAPSHOT_COMMIT_BYTES = 4 << 20
};

struct candidate {
    struct slice name;
    const struct model *model; /* or NULL */
    uint64_t assumed_seq, assumed_need;
    relive_trimmed outcome; /* its texts last as long as the round */
};

struct trim {
    relive_journal *journal;
    relive_trim_options options;
    struct model *models;                            /* one for each kind */
    const ProtobufCMessageDescriptor *stored_schema; /* the last state type that was stored */
    struct trim_round round;
    struct latch landed;
    bool has_unsynced;
    uint64_t deleted;
    uint64_t elsewhere;   /* actors that were left to other nodes */
    relive_error trouble; /* the first actor's */
    relive_error cause;   /* of what ended the trim */
    relive_status ended;
    struct arena names;
    size_t count;
    struct candidate candidates[ROUND_ACTORS];
};

static relive_status note_verdict(struct trim *trim, struct candidate *candidate,
                                  const struct trim_verdict *verdict)
{
    relive_trimmed *outcome = &candidate->outcome;
    outcome->head = verdict->head;
    outcome->head.deleted_to = verdict->to_seq;
    outcome->deleted = verdict->to_seq - verdict->head.deleted_to;
    outcome->kept_for = verdict->kept_for;
    if (verdict->kept_for == RELIVE_KEPT_NOTHING)
        return RELIVE_OK;
    const char *reason = verdict->reason.message;
    if (verdict->kept_for == RELIVE_KEPT_TROUBLE && trim->trouble.status == RELIVE_OK)
        rl_error_set(&trim->trouble, verdict->reason.status, QUOTED " was not trimmed: %s",
                     outcome->actor, reason);
    outcome->projection = verdict->projection;
    outcome->text = rl_arena_copy_text(&trim->round.arena, reason, strlen(reason));
    return outcome->text ? RELIVE_OK : rl_no_memory(&trim->cause);
}

/* ---- Snapshots first ---- */

static relive_status add_snapshot(struct trim *trim, struct snapshot_batch *batch,
                                  const struct candidate *candidate,
                                  const struct replay_result *replayed, relive_error *cause)
{
    const struct host *host = rl_journal_host(trim->journal);
    const relive_kind *kind = &candidate->model->kind;
    struct buffer saved = rl_buffer(host->allocator);
    const ProtobufCMessageDescriptor *descriptor = NULL;
    relive_status status =
        rl_state_save(candidate->model, &replayed->state, &saved, &descriptor, cause);
    if (status != RELIVE_OK && status != RELIVE_NO_MEMORY)
        status = rl_context(cause, RELIVE_INCOMPATIBLE, "its state cannot be saved");
    if (status == RELIVE_OK && descriptor != trim->stored_schema)
        status = rl_snapshot_store_schema(trim->journal, descriptor, cause);
    if (status == RELIVE_OK) {
        trim->stored_schema = descriptor;
        const struct new_snapshot *snapshot =
            &(struct new_snapshot){.entry = {.name = candidate->name,
                                             .seq = replayed->seq,
                                             .time = rl_wall_us(host),
                                             .state_version = kind->state_version},
                                   .state = rl_buffer_slice(&saved)};
        status = rl_snapshot_batch_add(batch, &snapshot, 1, kind->snapshots_kept, cause);
    }
    rl_buffer_free(&saved);
    return status;
}

static relive_status take_snapshot(struct trim *trim, struct snapshot_batch *batch,
                                   struct candidate *candidate)
{
    struct replay_result replayed = {0};
    relive_error cause;
    relive_status status =
        rl_replay_whole(trim->journal, candidate->model, candidate->name, NULL, &replayed, &cause);
    /* A partial one would justify no trim. */
    if (status == RELIVE_OK && replayed.events && !replayed.state.partial) {
        if (trim->options.dry_run) {
            candidate->assumed_seq = replayed.seq;
            candidate->assumed_need = rl_trim_first_needed(candidate->model, &replayed.state);
        } else {
            status = add_snapshot(trim, batch, candidate, &replayed, &cause);
        }
    }
    rl_state_free(candidate->model, &replayed.state);
    if (status == RELIVE_OK ||
        rl_replay_found_gone(trim->journal, candidate->outcome.actor, status))
        return RELIVE_OK;
    struct trim_verdict verdict = {.head = candidate->outcome.head};
    status = rl_trim_note_trouble(&verdict, status, &cause, &trim->cause);
    return status == RELIVE_OK ? note_verdict(trim, candidate, &verdict) : status;
}

static relive_status take_snapshots(struct trim *trim)
{
    struct snapshot_batch batch = rl_snapshot_batch(trim->journal);
    relive_status status = RELIVE_OK;
    for (size_t i = 0; status == RELIVE_OK && i < trim->count; i++) {
        struct candidate *candidate = &trim->candidates[i];
        const relive_head *head = &candidate->outcome.head;
        if (candidate->model && rl_model_can_save(candidate->model) && head->deleted_to < head->seq)
            status = take_snapshot(trim, &batch, candidate);
        if (status == RELIVE_OK &&
            (batch.contents.size >= SNAPSHOT_COMMIT_BYTES || i + 1 == trim->count))
            status = rl_snapshot_batch_commit(&batch, &trim->cause);
    }
    rl_snapshot_batch_free(&batch);
    return status;
}

/* ---- Judging and archiving ---- */

/* Events that cannot be read cannot be archived, so the actor keeps them all. */
static relive_status archive(struct trim *trim, struct slice name, struct trim_verdict *verdict)
{
    const relive_range range = {1, verdict->to_seq, UINT64_MAX};
    relive_cursor *cursor = NULL;
    relive_error cause;
    relive_status shown = RELIVE_OK;
    relive_status status =
        rl_journal_read_from(trim->journal, name, verdict->head, &range, 0, &cursor, &cause);
    while (cursor && shown == RELIVE_OK && (status == RELIVE_OK || status == RELIVE_HISTORY_GONE)) {
        const relive_event *event;
        status = relive_cursor_next(cursor, &event, &cause);
        if (status == RELIVE_OK)
            shown = trim->options.archive(trim->options.context, event);
    }
    if (cursor)
        relive_cursor_close(cursor);
    trim->has_unsynced = true;
    if (shown != RELIVE_OK)
        return rl_fail(&trim->cause, shown, "`archive` failed on an event of " QUOTED,
                       (const char *)name.data);
    return status == RELIVE_END ? RELIVE_OK
                                : rl_trim_note_trouble(verdict, status, &cause, &trim->cause);
}

static relive_status judge(struct trim *trim, struct candidate *candidate)
{
    const relive_trim_options *options = &trim->options;
    struct trim_bounds bounds = {.to_seq = options->has_seq ? options->seq : UINT64_MAX,
                                 .most_events = UINT64_MAX,
                                 .before = options->has_before ? options->before : INT64_MAX,
                                 .least_age_ms = options->least_age_ms,
                                 .assumed_seq = candidate->assumed_seq,
                                 .assumed_need = candidate->assumed_need};
    const struct model *model = candidate->model;
    const relive_journal *journal = trim->journal;
    if (!model && journal->running.model_of)
        model = journal->running.model_of(journal->running.context, candidate->outcome.actor);
    if (model && model->kind.least_age_ms > bounds.least_age_ms)
        bounds.least_age_ms = model->kind.least_age_ms;
    struct trim_verdict verdict;
    relive_status status =
        rl_trim_judge(&trim->round, model, candidate->name, &bounds, &verdict, &trim->cause);
    bool is_real = status == RELIVE_OK && !options->dry_run;
    if (is_real && options->archive && verdict.to_seq > verdict.head.deleted_to)
        status = archive(trim, candidate->name, &verdict);
    if (status == RELIVE_OK)
        status = note_verdict(trim, candidate, &verdict);
    if (status != RELIVE_OK || !is_real)
        return status;
    /* It may have gone while its snapshot was being taken, which must not outlast it. */
    if (verdict.head.gone && trim->round.snapshots.count)
        return rl_round_delete(&trim->round, candidate->name, TRIM_ALL, &trim->cause);
    return candidate->outcome.deleted
               ? rl_round_delete(&trim->round, candidate->name, verdict.to_seq, &trim->cause)
               : RELIVE_OK;
}

/* ---- A round ---- */

static void open_latch(struct trim_round *round)
{
    rl_latch_open(&CONTAINER_OF(round, struct trim, round)->landed);
}

static relive_status delete_judged(struct trim *trim)
{
    const relive_trim_options *options = &trim->options;
    relive_status status =
        trim->has_unsynced && options->sync ? options->sync(options->context) : RELIVE_OK;
    trim->has_unsynced = false;
    if (status != RELIVE_OK)
        return rl_fail(&trim->cause, status, "`sync` failed, so the events before it stay");
    atomic_store(&trim->landed.state, 0);
    status = rl_round_submit(&trim->round, open_latch, &trim->cause);
    if (status != RELIVE_OK)
        return status;
    /* There is no giving up: the writer holds the round's memory. */
    while (!rl_wait(rl_journal_host(trim->journal), &trim->landed, DEADLINE_NEVER))
        continue;
    status = rl_round_conclude(&trim->round, &trim->cause);
    return status == RELIVE_CONFLICT ? RELIVE_OK : status; /* the next trim removes that snapshot */
}

static relive_status tell(struct trim *trim)
{
    for (size_t i = 0; i < trim->count; i++)
        trim->deleted += trim->candidates[i].outcome.deleted;
    for (size_t i = 0; trim->options.each && i < trim->count; i++) {
        const relive_trimmed *outcome = &trim->candidates[i].outcome;
        relive_status status = trim->options.each(trim->options.context, outcome);
        if (status != RELIVE_OK)
            return rl_fail(&trim->cause, status, "`each` ended it at " QUOTED, outcome->actor);
    }
    return RELIVE_OK;
}

static relive_status leave_to_other_nodes(struct trim *trim)
{
    shard_set held = trim->round.tenure.shards;
    if (trim->options.actor)
        return rl_shards_check_name(held, trim->candidates[0].name, &trim->cause);
    size_t kept = 0;
    for (size_t i = 0; i < trim->count; i++)
        if (rl_shards_have_name(held, trim->candidates[i].name))
            trim->candidates[kept++] = trim->candidates[i];
    trim->elsewhere += trim->count - kept;
    trim->count = kept;
    return RELIVE_OK;
}

static relive_status run_round(struct trim *trim)
{
    shard_set wanted =
        trim->options.actor ? rl_shard_bit(rl_shard_of_name(trim->candidates[0].name)) : ALL_SHARDS;
    relive_status status =
        rl_round_begin(&trim->round, trim->journal, wanted, trim->options.dry_run, &trim->cause);
    if (status == RELIVE_OK)
        status = leave_to_other_nodes(trim);
    if (status == RELIVE_OK)
        status = take_snapshots(trim);
    for (size_t i = 0; status == RELIVE_OK && i < trim->count; i++)
        if (trim->candidates[i].outcome.kept_for != RELIVE_KEPT_TROUBLE)
            status = judge(trim, &trim->candidates[i]);
    if (status == RELIVE_OK)
        status = delete_judged(trim);
    if (status == RELIVE_OK)
        status = tell(trim);
    rl_round_end(&trim->round);
    rl_arena_reset(&trim->names);
    trim->count = 0;
    return status;
}

static relive_status add_candidate(void *context, const relive_actor_info *actor)
{
    struct trim *trim = context;
    const char *name = rl_arena_copy_text(&trim->names, actor->actor, strlen(actor->actor));
    if (!name)
        return trim->ended = rl_no_memory(&trim->cause);
    trim->candidates[trim->count++] =
        (struct candidate){.name = rl_slice_of(name),
                           .model = rl_models_find(trim->models, trim->options.kinds, name),
                           .outcome = {.actor = name, .head = actor->head}};
    return trim->ended = trim->count == ROUND_ACTORS ? run_round(trim) : RELIVE_OK;
}

static relive_status trim_one(struct trim *trim)
{
    relive_actor_info info = {.actor = trim->options.actor};
    relive_status status = relive_journal_head(trim->journal, info.actor, &info.head, &trim->cause);
    if (status == RELIVE_OK && !info.head.seq)
        return rl_fail(&trim->cause, RELIVE_NOT_FOUND, "there is no actor " QUOTED " in the store",
                       info.actor);
    if (status == RELIVE_OK)
        status = add_candidate(trim, &info);
    return status == RELIVE_OK ? run_round(trim) : status;
}

static relive_status trim_all(struct trim *trim)
{
    relive_error cause;
    relive_status status = relive_list_actors(trim->journal, add_candidate, trim, &cause);
    if (trim->ended != RELIVE_OK)
        return trim->ended;
    if (status != RELIVE_OK && status != RELIVE_DAMAGED)
        return rl_fail(&trim->cause, status, "%s", cause.message);
    if (status == RELIVE_DAMAGED && trim->trouble.status == RELIVE_OK)
        trim->trouble = cause;
    return trim->count ? run_round(trim) : RELIVE_OK;
}

relive_status relive_trim(relive_journal *journal, const relive_trim_options *given,
                          uint64_t *deleted, relive_error *error)
{
    if (deleted)
        *deleted = 0;
    relive_trim_options options;
    relive_status status =
        rl_options_read(&options, sizeof options, given, "relive_trim_options", error);
    if (status == RELIVE_OK && !(journal && options.dry_run))
        status = rl_journal_check_may_change(journal, error);
    if (status != RELIVE_OK)
        return status;
    const struct allocator *allocator = rl_journal_host(journal)->allocator;
    struct trim *trim = rl_allocate_zeroed(allocator, 1, sizeof *trim);
    if (!trim)
        return rl_no_memory(error);
    trim->journal = journal;
    trim->options = options;
    trim->names = rl_arena(allocator);

    status = rl_models_create(options.kinds, allocator, &trim->models, &trim->cause);
    if (status == RELIVE_OK)
        status = options.actor ? trim_one(trim) : trim_all(trim);
    if (status != RELIVE_OK)
        rl_error_set(error, status, "cannot trim: %s", trim->cause.message);
    else if (trim->trouble.status != RELIVE_OK)
        status = rl_fail(error, trim->trouble.status, "%s", trim->trouble.message);
    if (deleted)
        *deleted = trim->deleted;
    if (options.elsewhere)
        *options.elsewhere = trim->elsewhere;
    else if (trim->elsewhere)
        rl_log(&journal->host, RELIVE_LOG_INFO, RELIVE_OK, NULL,
               "the trim left %" PRIu64 " actors to the nodes that hold their shards",
               trim->elsewhere);
    rl_arena_free(&trim->names);
    rl_release(allocator, trim->models);
    rl_release(allocator, trim);
    return status;
}
