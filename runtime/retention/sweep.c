/* Reading the expiries that are due, and judging their actors. */
#include "runtime/retention/sweep.h"

#include "base/age.h"
#include "base/error.h"
#include "recovery/trim/rule.h"

#include <relive/recovery.h>
#include <stdlib.h>

enum {
    PAGE_ENTRIES = 64,
    MOST_EVENTS = 1 << 16, /* that are looked at for one actor */
    PROJECTION_POLL_MS = 1000,
    TROUBLE_RETRY_MS = 60 * 60 * 1000,
    /* Events that age holds back are let pile up, or each would get a deletion of its own. */
    AGE_SLACK_SHARE = 16,
    MOST_AGE_SLACK_MS = 60 * 60 * 1000,
};

/* ---- Gathering ---- */

/* When an entry that waits for this is due, on the wall clock; INT64_MAX for never. */
static int64_t due_time(const struct sweep *sweep, const struct durable_kind *kind,
                        enum expiry_queue queue, int64_t waits_for)
{
    const relive_kind *settings = &kind->model.kind;
    uint64_t slack_ms = settings->least_age_ms / AGE_SLACK_SHARE;
    switch (queue) {
    case QUEUE_AGE:
        return rl_time_plus_ms(rl_time_plus_ms(waits_for, settings->least_age_ms),
                               slack_ms < MOST_AGE_SLACK_MS ? slack_ms : MOST_AGE_SLACK_MS);
    case QUEUE_FINISHED:
        return settings->finished_kept_ms ? rl_time_plus_ms(waits_for, settings->finished_kept_ms)
                                          : INT64_MAX;
    case QUEUE_PROJECTIONS:
        return (uint64_t)waits_for < rl_offsets_needed(&sweep->round.offsets, kind->name).position
                   ? INT64_MIN
                   : rl_time_plus_ms(sweep->round.now, PROJECTION_POLL_MS);
    default:
        return waits_for;
    }
}

static relive_status add_job(struct sweep *sweep, const struct durable_kind *kind,
                             const struct agenda_entry *entry, relive_error *error)
{
    struct sweep_job *job = &sweep->jobs[sweep->count];
    *job = (struct sweep_job){.key = entry->key, .expiry.name = rl_slice_of("")};
    if (rl_expiry_read(entry, &job->expiry)) {
        struct slice *name = &job->expiry.name;
        name->data = (uint8_t *)rl_arena_copy_text(&sweep->round.arena, name->data, name->size);
        if (!name->data)
            return rl_no_memory(error);
        const relive_kind *const alone[] = {kind->given, NULL};
        job->kind = relive_kind_of(alone, (const char *)name->data) ? kind : NULL;
    }
    sweep->shards |= rl_shard_bit(rl_shard_of_owner(entry->key.owner));
    sweep->count++;
    return RELIVE_OK;
}

static relive_status gather_queue(struct sweep *sweep, const struct durable_kind *kind,
                                  enum expiry_queue queue, struct agenda_page *page,
                                  relive_error *error)
{
    struct agenda_scan scan = {.order = AGENDA_BY_DUE,
                               .key.list = LIST_EXPIRIES,
                               .due = {rl_expiry_lane(kind->name, queue), INT64_MIN},
                               .skipped_shards = ~sweep->round.tenure.shards,
                               .more = true};
    while (scan.more && sweep->count < ROUND_ACTORS) {
        size_t room = ROUND_ACTORS - sweep->count;
        scan.limit = room < PAGE_ENTRIES ? room : PAGE_ENTRIES;
        relive_status status = rl_agenda_read(sweep->durables->journal, &scan, page, error);
        if (status == RELIVE_DAMAGED) /* it keeps only those actors' events */
            status = RELIVE_OK;
        for (size_t i = 0; status == RELIVE_OK && i < page->count; i++) {
            int64_t due = due_time(sweep, kind, queue, page->entries[i].due.time);
            if (due > sweep->round.now) {
                sweep->next_due = due < sweep->next_due ? due : sweep->next_due;
                return RELIVE_OK;
            }
            status = add_job(sweep, kind, &page->entries[i], error);
        }
        if (status != RELIVE_OK)
            return status;
    }
    return RELIVE_OK;
}

relive_status rl_sweep_gather(struct sweep *sweep, relive_error *error)
{
    const struct durables *durables = sweep->durables;
    const struct allocator *allocator = durables->system->host.allocator;
    sweep->count = 0;
    sweep->shards = 0;
    sweep->next_due = INT64_MAX;
    sweep->changes = rl_draft(allocator);
    sweep->changes.flags = RECORD_SYSTEM;
    relive_status status =
        rl_round_begin(&sweep->round, durables->journal, ALL_SHARDS, false, error);
    struct agenda_page page = rl_agenda_page(allocator);
    size_t queues = durables->kind_count * QUEUE_COUNT;
    for (size_t i = 0; status == RELIVE_OK && i < queues && sweep->count < ROUND_ACTORS; i++) {
        size_t at = sweep->next_queue++ % queues;
        status = gather_queue(sweep, &durables->kinds[at / QUEUE_COUNT],
                              (enum expiry_queue)(at % QUEUE_COUNT), &page, error);
    }
    rl_agenda_page_free(&page);
    return status;
}

/* ---- Judging ---- */

static relive_status put_off(struct sweep *sweep, struct expiry expiry, enum expiry_queue queue,
                             int64_t waits_for, relive_error *error)
{
    /* One for each actor, under a key that its own turns never put. */
    if (expiry.cause == EXPIRY_SNAPSHOT)
        expiry = (struct expiry){.name = expiry.name, .cause = EXPIRY_HELD};
    expiry.queue = queue;
    expiry.waits_for = waits_for;
    return rl_expiry_put(&sweep->changes, &expiry, error);
}

static relive_status put_off_for_trouble(struct sweep *sweep, const struct sweep_job *job,
                                         const relive_error *reason, relive_error *error)
{
    const char *actor = (const char *)job->expiry.name.data;
    rl_log(&sweep->durables->system->host, RELIVE_LOG_WARNING, reason->status, actor,
           QUOTED " keeps its events, and is looked at again in an hour: %s", actor,
           reason->message);
    return put_off(sweep, job->expiry, QUEUE_TIME,
                   rl_time_plus_ms(sweep->round.now, TROUBLE_RETRY_MS), error);
}

/* Whatever only a later snapshot can free is left to that snapshot's own expiry. */
static relive_status plan_next_look(struct sweep *sweep, const struct sweep_job *job,
                                    const struct trim_verdict *verdict, relive_error *error)
{
    if (verdict->has_more)
        return put_off(sweep, job->expiry, QUEUE_TIME, 0, error);
    switch (verdict->kept_for) {
    case RELIVE_KEPT_AGE:
        return put_off(sweep, job->expiry, QUEUE_AGE, verdict->recorded, error);
    case RELIVE_KEPT_PROJECTION:
        return put_off(sweep, job->expiry, QUEUE_PROJECTIONS, (int64_t)verdict->position, error);
    case RELIVE_KEPT_TROUBLE:
        return put_off_for_trouble(sweep, job, &verdict->reason, error);
    default:
        return RELIVE_OK;
    }
}

static relive_status judge_trim(struct sweep *sweep, const struct sweep_job *job,
                                relive_error *error)
{
    const struct model *model = &job->kind->model;
    if (!model->kind.trims)
        return RELIVE_OK;
    const struct trim_bounds bounds = {.to_seq = UINT64_MAX,
                                       .most_events = MOST_EVENTS,
                                       .before = INT64_MAX,
                                       .least_age_ms = model->kind.least_age_ms};
    struct trim_verdict verdict;
    relive_status status =
        rl_trim_judge(&sweep->round, model, job->expiry.name, &bounds, &verdict, error);
    if (status == RELIVE_OK && verdict.to_seq > verdict.head.deleted_to)
        status = rl_round_delete(&sweep->round, job->expiry.name, verdict.to_seq, error);
    return status == RELIVE_OK ? plan_next_look(sweep, job, &verdict, error) : status;
}

static relive_status judge_finish(struct sweep *sweep, const struct sweep_job *job,
                                  relive_error *error)
{
    /* It may come from another queue, and the kind's time may have been raised since. */
    int64_t finished_at = job->expiry.finished_at;
    if (due_time(sweep, job->kind, QUEUE_FINISHED, finished_at) > sweep->round.now)
        return put_off(sweep, job->expiry, QUEUE_FINISHED, finished_at, error);
    struct trim_verdict verdict;
    relive_status status = rl_trim_judge_finished(&sweep->round, job->expiry.name, &verdict, error);
    if (status != RELIVE_OK)
        return status;
    return verdict.kept_for == RELIVE_KEPT_NOTHING
               ? rl_round_delete(&sweep->round, job->expiry.name, TRIM_ALL, error)
               : plan_next_look(sweep, job, &verdict, error);
}

static relive_status judge(struct sweep *sweep, const struct sweep_job *job, relive_error *error)
{
    if (job->kind)
        return job->expiry.cause == EXPIRY_FINISH ? judge_finish(sweep, job, error)
                                                  : judge_trim(sweep, job, error);
    /* Two kinds' names can share a queue, and the other kind's code may come back. */
    return job->expiry.name.size
               ? put_off(sweep, job->expiry, QUEUE_TIME,
                         rl_time_plus_ms(sweep->round.now, TROUBLE_RETRY_MS), error)
               : RELIVE_OK;
}

/* Jobs that compare equal ask for the same work. */
static int by_work(const void *left, const void *right)
{
    const struct expiry *a = &((const struct sweep_job *)left)->expiry;
    const struct expiry *b = &((const struct sweep_job *)right)->expiry;
    int order = strcmp((const char *)a->name.data, (const char *)b->name.data);
    return order ? order : (a->cause == EXPIRY_FINISH) - (b->cause == EXPIRY_FINISH);
}

relive_status rl_sweep_judge(struct sweep *sweep, relive_error *error)
{
    qsort(sweep->jobs, sweep->count, sizeof *sweep->jobs, by_work);
    relive_status status = RELIVE_OK;
    /* The removals come first, so that an entry which is put off stays. */
    for (size_t i = 0; status == RELIVE_OK && i < sweep->count; i++)
        status = rl_draft_remove(&sweep->changes, &sweep->jobs[i].key, error);
    for (size_t i = 0; status == RELIVE_OK && i < sweep->count; i++)
        if (i == 0 || by_work(&sweep->jobs[i - 1], &sweep->jobs[i]) != 0)
            status = judge(sweep, &sweep->jobs[i], error);
    return status;
}

void rl_sweep_end(struct sweep *sweep)
{
    rl_round_end(&sweep->round);
    rl_draft_free(&sweep->changes);
}
