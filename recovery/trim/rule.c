/* Working out how far one actor may be trimmed. */
#include "recovery/trim/rule.h"

#include "base/age.h"
#include "base/error.h"
#include "recovery/origin.h"

#include <inttypes.h>

/* A walk through an actor's snapshots, from the newest down. */
struct survey {
    uint32_t keep;      /* as pruning will have it, or 0 for all that are there */
    uint32_t kept;      /* good and partial ones */
    uint64_t oldest;    /* good one, or 0 */
    uint64_t needed;    /* by the footing's state, or 0 */
    bool has_footing;   /* a good one loads, and is pinned */
    bool is_stale;      /* one was pruned since the listing */
    relive_error doubt; /* why the newest that cannot be the footing cannot */
};

static void keep_for(struct trim_verdict *verdict, relive_kept_for kept_for, const char *format,
                     ...) RELIVE_PRINTF(3, 4);

static void keep_for(struct trim_verdict *verdict, relive_kept_for kept_for, const char *format,
                     ...)
{
    verdict->kept_for = kept_for;
    va_list arguments;
    va_start(arguments, format);
    rl_error_set_list(&verdict->reason, RELIVE_OK, format, arguments);
    va_end(arguments);
}

relive_status rl_trim_note_trouble(struct trim_verdict *verdict, relive_status status,
                                   const relive_error *cause, relive_error *error)
{
    if (status == RELIVE_OK)
        return status;
    if (status != RELIVE_DAMAGED && status != RELIVE_INCOMPATIBLE && status != RELIVE_FAILED &&
        status != RELIVE_HISTORY_GONE && status != RELIVE_NEWER_FORMAT)
        return rl_fail(error, status, "%s", cause->message);
    verdict->to_seq = verdict->head.deleted_to;
    verdict->kept_for = RELIVE_KEPT_TROUBLE;
    verdict->has_more = false;
    rl_error_set(&verdict->reason, status == RELIVE_FAILED ? RELIVE_INCOMPATIBLE : status, "%s",
                 cause->message);
    return RELIVE_OK;
}

/* ---- Snapshots ---- */

static void doubt(struct survey *survey, const relive_error *reason)
{
    if (survey->doubt.status == RELIVE_OK)
        survey->doubt = *reason;
}

/* Reads it whole. The pin comes first, so that what was read is what stays. */
static relive_status examine(struct trim_round *round, struct goal goal,
                             const struct snapshot_entry *entry, struct survey *survey,
                             relive_error *cause)
{
    if (survey->has_footing)
        goal.model = NULL;
    else if (!round->is_dry && !rl_pin(round->journal, &round->pins, goal.name, entry->seq))
        return rl_no_memory(cause);
    struct progress loaded;
    relive_status status = rl_origin_load(&goal, entry, &loaded, cause);
    if (status != RELIVE_OK && !rl_snapshot_is_unreadable(status))
        return status;
    bool is_partial = entry->partial_for;
    if (status == RELIVE_OK) {
        is_partial |= loaded.state.partial;
        if (goal.model)
            survey->needed = rl_trim_first_needed(goal.model, &loaded.state);
        rl_state_free(goal.model, &loaded.state);
    } else {
        doubt(survey, cause);
    }
    survey->is_stale |= status == RELIVE_NOT_FOUND;
    if (status == RELIVE_DAMAGED || status == RELIVE_NOT_FOUND)
        return RELIVE_OK;
    survey->kept++;
    if (!entry->partial_for)
        survey->oldest = entry->seq;
    survey->has_footing |= status == RELIVE_OK && !is_partial;
    if (status == RELIVE_OK && is_partial) {
        rl_error_set(cause, RELIVE_INCOMPATIBLE,
                     "the snapshot at %" PRIu64 " is partial: it involves fields that the code did "
                     "not know",
                     entry->seq);
        doubt(survey, cause);
    }
    return RELIVE_OK;
}

static relive_status survey_snapshots(struct trim_round *round, const struct goal *goal,
                                      uint64_t assumed_seq, relive_head *head,
                                      struct survey *survey, relive_error *cause)
{
    *survey = (struct survey){.keep = goal->model ? goal->model->kind.snapshots_kept : 0,
                              .kept = assumed_seq != 0,
                              .oldest = assumed_seq,
                              .has_footing = assumed_seq != 0};
    /* The head is read after the list, so that no honest snapshot is ahead of it. */
    struct snapshot_list *list = &round->snapshots;
    relive_status status = rl_snapshots_list(round->journal, goal->name, list, cause);
    if (status == RELIVE_OK)
        status = relive_journal_head(round->journal, (const char *)goal->name.data, head, cause);
    if (status != RELIVE_OK || head->deleted_to == head->seq)
        return status;
    for (size_t i = list->count; status == RELIVE_OK && i-- > 0;) {
        const struct snapshot_entry *entry = &list->entries[i];
        if (entry->seq < head->deleted_to ||
            (survey->has_footing && survey->keep && survey->kept >= survey->keep))
            break;
        if (entry->seq <= head->seq && entry->seq != assumed_seq)
            status = examine(round, *goal, entry, survey, cause);
    }
    return status;
}

/* Sets the verdict's head, and its number to as far as snapshots allow. */
static relive_status judge_snapshots(struct trim_round *round, const struct goal *goal,
                                     const struct trim_bounds *bounds, struct trim_verdict *verdict,
                                     relive_error *cause)
{
    struct survey survey = {.is_stale = true};
    relive_status status = RELIVE_OK;
    for (int i = 0; status == RELIVE_OK && survey.is_stale && i < SNAPSHOT_MOST_LISTINGS; i++)
        status = survey_snapshots(round, goal, bounds->assumed_seq, &verdict->head, &survey, cause);
    verdict->to_seq = verdict->head.deleted_to;
    if (status != RELIVE_OK)
        return status;
    uint64_t needed = bounds->assumed_seq ? bounds->assumed_need : survey.needed;
    if (survey.has_footing && needed && needed <= survey.oldest) {
        verdict->to_seq = needed > verdict->to_seq ? needed - 1 : verdict->to_seq;
        keep_for(verdict, RELIVE_KEPT_NEEDED, "it still reads its events from %" PRIu64 " on",
                 verdict->to_seq + 1);
    } else if (survey.has_footing && survey.oldest >= verdict->to_seq) {
        verdict->to_seq = survey.oldest;
        keep_for(verdict, RELIVE_KEPT_SNAPSHOT,
                 "the oldest snapshot that it keeps is at event %" PRIu64, survey.oldest);
    } else if (survey.doubt.status == RELIVE_DAMAGED) {
        return rl_fail(cause, RELIVE_DAMAGED, "%s", survey.doubt.message);
    } else {
        keep_for(verdict, RELIVE_KEPT_NO_SNAPSHOT, "%s",
                 survey.doubt.status == RELIVE_OK ? "it has no snapshot" : survey.doubt.message);
    }
    return RELIVE_OK;
}

/* ---- Events ---- */

static bool holds_back(const relive_event *event, int64_t before, int64_t youngest,
                       struct need need, struct trim_verdict *verdict)
{
    if (before != INT64_MAX && event->time >= before) {
        verdict->kept_for = RELIVE_KEPT_NOTHING;
    } else if (event->recorded > youngest) {
        keep_for(verdict, RELIVE_KEPT_AGE, "event %" PRIu64 " has not reached the least age",
                 event->seq);
    } else if (event->position >= need.position) {
        verdict->projection = need.projection;
        keep_for(verdict, RELIVE_KEPT_PROJECTION,
                 "the projection " QUOTED " has not handled event %" PRIu64, need.projection,
                 event->seq);
    } else {
        return false;
    }
    verdict->to_seq = event->seq - 1;
    verdict->has_more = false;
    verdict->position = event->position;
    verdict->recorded = event->recorded;
    return true;
}

/* Lowers the verdict's number to before the first event, from `from_seq` on, that must stay. */
static relive_status judge_events(struct trim_round *round, struct slice name, uint64_t from_seq,
                                  const struct trim_bounds *bounds, struct trim_verdict *verdict,
                                  relive_error *cause)
{
    struct need need = rl_offsets_needed(&round->offsets, name);
    int64_t youngest =
        bounds->least_age_ms ? rl_time_less_ms(round->now, bounds->least_age_ms) : INT64_MAX;
    if (from_seq > verdict->to_seq ||
        (need.position == UINT64_MAX && youngest == INT64_MAX && bounds->before == INT64_MAX))
        return RELIVE_OK;
    if (verdict->to_seq - from_seq >= bounds->most_events) {
        verdict->to_seq = from_seq + bounds->most_events - 1;
        verdict->has_more = true;
    }
    const relive_range range = {from_seq, verdict->to_seq, UINT64_MAX};
    relive_cursor *cursor = NULL;
    relive_status status =
        rl_journal_read_from(round->journal, name, verdict->head, &range, 0, &cursor, cause);
    /* What another trim has deleted meanwhile holds nothing back. */
    while (cursor && (status == RELIVE_OK || status == RELIVE_HISTORY_GONE)) {
        const relive_event *event;
        status = relive_cursor_next(cursor, &event, cause);
        if (status == RELIVE_OK && holds_back(event, bounds->before, youngest, need, verdict))
            break;
    }
    if (cursor)
        relive_cursor_close(cursor);
    return status == RELIVE_END ? RELIVE_OK : status;
}

relive_status rl_trim_judge(struct trim_round *round, const struct model *model, struct slice name,
                            const struct trim_bounds *bounds, struct trim_verdict *verdict,
                            relive_error *error)
{
    *verdict = (struct trim_verdict){0};
    const struct goal goal = {.journal = round->journal, .model = model, .name = name};
    relive_error cause;
    relive_status status = judge_snapshots(round, &goal, bounds, verdict, &cause);
    const relive_head *head = &verdict->head;
    uint64_t wanted = bounds->to_seq < head->seq ? bounds->to_seq : head->seq;
    if (verdict->to_seq >= wanted) {
        verdict->to_seq = wanted > head->deleted_to ? wanted : head->deleted_to;
        verdict->kept_for = RELIVE_KEPT_NOTHING;
    }
    if (status == RELIVE_OK)
        status = judge_events(round, name, head->deleted_to + 1, bounds, verdict, &cause);
    return rl_trim_note_trouble(verdict, status, &cause, error);
}

relive_status rl_trim_judge_finished(struct trim_round *round, struct slice name,
                                     struct trim_verdict *verdict, relive_error *error)
{
    static const struct trim_bounds none = {.most_events = UINT64_MAX, .before = INT64_MAX};
    *verdict = (struct trim_verdict){0};
    relive_error cause;
    const relive_head *head = &verdict->head;
    relive_status status =
        relive_journal_head(round->journal, (const char *)name.data, &verdict->head, &cause);
    verdict->to_seq = head->seq;
    if (status == RELIVE_OK && !head->finished)
        status = rl_fail(&cause, RELIVE_DAMAGED,
                         "its history lacks the turn that finished it; run `relive verify`");
    /* Positions rise, so the last event speaks for all. */
    if (status == RELIVE_OK && head->seq > head->deleted_to)
        status = judge_events(round, name, head->seq, &none, verdict, &cause);
    return rl_trim_note_trouble(verdict, status, &cause, error);
}
