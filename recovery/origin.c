/* Choosing where a recovery starts. */
#include "recovery/origin.h"

#include "base/error.h"
#include "journal/lookup.h"

#include <inttypes.h>

enum fact {
    NO,
    YES,
    EITHER
};

enum start {
    FROM_SNAPSHOT,
    FROM_FIRST_EVENT,
    REFUSE
};

/* The first row that fits decides. A snapshot is usable if it is intact, this code loads it, and no
 * event after it is deleted. */
static const struct rule {
    enum fact passed_over; /* a newer one is damaged, of another state version, or declined */
    enum fact usable_snapshot;
    enum fact whole_history;
    enum start start;
    bool warns;
} recovery_table[] = {
    /* clang-format off */
    /* passed over  usable   whole    start             warns */
    {  NO,          YES,     EITHER,  FROM_SNAPSHOT,    false },
    {  YES,         YES,     EITHER,  FROM_SNAPSHOT,    true  },
    {  NO,          NO,      YES,     FROM_FIRST_EVENT, false },
    {  YES,         NO,      YES,     FROM_FIRST_EVENT, true  },
    {  EITHER,      EITHER,  EITHER,  REFUSE,           false },
    /* clang-format on */
};

static bool fits(enum fact fact, bool holds)
{
    return fact == EITHER || (fact == YES) == holds;
}

static const struct rule *rule_for(bool passed_over, bool usable_snapshot, bool whole_history)
{
    const struct rule *rule = recovery_table;
    while (!fits(rule->passed_over, passed_over) || !fits(rule->usable_snapshot, usable_snapshot) ||
           !fits(rule->whole_history, whole_history))
        rule++;
    return rule;
}

static relive_status make_state(const struct goal *goal, const struct stored_snapshot *snapshot,
                                struct state *state, relive_error *error)
{
    const struct model *model = goal->model;
    const struct snapshot_entry *entry = &snapshot->entry;
    relive_status status =
        entry->partial_for && entry->partial_for != model->fingerprint
            ? rl_fail(error, RELIVE_INCOMPATIBLE,
                      "it was taken by other code, which met fields that it did not know")
            : rl_state_load(model, (const char *)goal->name.data, &snapshot->state,
                            entry->state_version, state, error);
    if (status == RELIVE_INCOMPATIBLE || status == RELIVE_NEWER_FORMAT)
        return rl_context(error, status, "the snapshot at %" PRIu64 " cannot be used", entry->seq);
    state->partial |= entry->partial_for != 0;
    state->latest_time = snapshot->latest_time;
    return status;
}

relive_status rl_origin_load(const struct goal *goal, const struct snapshot_entry *listed,
                             struct progress *progress, relive_error *error)
{
    struct stored_snapshot snapshot = rl_stored_snapshot(rl_journal_host(goal->journal)->allocator);
    struct state state = {0};
    relive_status status = rl_stored_snapshot_read(goal->journal, listed, &snapshot, error);
    if (status == RELIVE_OK && goal->options.has_time && snapshot.latest_time > goal->options.time)
        status = RELIVE_END;
    if (status == RELIVE_OK && goal->model)
        status = make_state(goal, &snapshot, &state, error);
    if (status == RELIVE_OK)
        *progress = (struct progress){state, listed->seq, snapshot.entry.position};
    rl_stored_snapshot_free(&snapshot);
    return status;
}

static void pass_over(struct origin *origin, relive_status status, const relive_error *reason)
{
    if (origin->passed_over++ == 0)
        rl_error_set(&origin->reason, status, "%s", reason->message);
}

static relive_status read_head(const struct goal *goal, struct origin *origin, relive_error *error)
{
    relive_status status =
        relive_journal_head(goal->journal, (const char *)goal->name.data, &origin->head, error);
    origin->last_seq = goal->options.has_seq ? goal->options.seq : origin->head.seq;
    return status;
}

static bool is_tail_retained(const struct origin *origin, uint64_t after_seq)
{
    return after_seq >= origin->head.deleted_to || after_seq == origin->last_seq;
}

/* Tries them from the newest down. `stale` is set if one has gone, unless this is the last look. */
static relive_status try_each(const struct goal *goal, const struct snapshot_list *list,
                              struct origin *origin, bool *stale, relive_error *error)
{
    for (size_t i = list->count; i-- > 0;) {
        const struct snapshot_entry *entry = &list->entries[i];
        bool is_ahead = entry->seq > origin->head.seq;
        if ((goal->options.has_seq && entry->seq > origin->last_seq) ||
            !is_tail_retained(origin, entry->seq) ||
            (origin->head.erased && entry->seq <= origin->head.deleted_to))
            continue;
        relive_error reason;
        relive_status status =
            is_ahead ? rl_fail(&reason, RELIVE_DAMAGED,
                               "the snapshot at %" PRIu64 " is ahead of the last event, %" PRIu64,
                               entry->seq, origin->head.seq)
                     : rl_origin_load(goal, entry, &origin->progress, &reason);
        if (status == RELIVE_OK)
            break;
        if (status == RELIVE_NOT_FOUND && stale) {
            *stale = true;
            break;
        }
        if (rl_snapshot_is_unreadable(status))
            pass_over(origin, status == RELIVE_NOT_FOUND ? RELIVE_DAMAGED : status, &reason);
        else if (status != RELIVE_END)
            return rl_fail(error, status, "%s", reason.message);
    }
    return RELIVE_OK;
}

static bool wants_snapshot(const struct goal *goal, const struct origin *origin)
{
    return origin->head.seq && origin->last_seq && !goal->options.no_snapshot &&
           !origin->head.gone && (!goal->model || rl_model_can_save(goal->model));
}

/* One look at the head and the snapshots. `stale`, unless it is NULL, is set if the owner changed
 * them meanwhile in a way that calls for another. */
static relive_status look(const struct goal *goal, struct snapshot_list *list,
                          struct origin *origin, bool *stale, relive_error *error)
{
    origin->passed_over = 0;
    relive_status status = read_head(goal, origin, error);
    if (status != RELIVE_OK || origin->last_seq > origin->head.seq || !wants_snapshot(goal, origin))
        return status;
    relive_error reason;
    status = rl_snapshots_list(goal->journal, goal->name, list, &reason);
    if (status == RELIVE_DAMAGED)
        pass_over(origin, status, &reason);
    else if (status != RELIVE_OK)
        return rl_fail(error, status, "%s", reason.message);

    /* A snapshot is only ahead of a head that was read after it. */
    if (list->count && list->entries[list->count - 1].seq > origin->head.seq) {
        uint64_t deleted_to = origin->head.deleted_to;
        status = read_head(goal, origin, error);
        if (status != RELIVE_OK)
            return status;
        if (stale && origin->head.deleted_to != deleted_to) {
            *stale = true;
            return RELIVE_OK;
        }
    }
    return try_each(goal, list, origin, stale, error);
}

static const char *remedy_for(relive_status passed_over)
{
    if (passed_over == RELIVE_NEWER_FORMAT)
        return ""; /* its reason has one */
    return passed_over == RELIVE_DAMAGED ? "; restore the store from a backup"
                                         : "; run code that can load that snapshot";
}

static relive_status refuse(const struct goal *goal, const struct origin *origin,
                            relive_error *error)
{
    const relive_replay_options *options = &goal->options;
    uint64_t deleted_to = origin->head.deleted_to;
    if (origin->head.gone)
        return rl_fail(error, RELIVE_HISTORY_GONE,
                       "it is finished, and its events and snapshots have gone");
    if (origin->head.erased)
        return rl_fail(error, RELIVE_HISTORY_GONE,
                       "it was erased after event %" PRIu64 ", and has no state before that",
                       deleted_to);
    if (origin->passed_over)
        return rl_fail(error, origin->reason.status,
                       "events 1 to %" PRIu64 " are deleted, and %s%s", deleted_to,
                       origin->reason.message, remedy_for(origin->reason.status));
    const char *lack = "no snapshot covers them; restore the store from a backup";
    if (options->no_snapshot)
        lack = "a replay without a snapshot needs them";
    else if (options->has_seq || options->has_time)
        lack = "no snapshot covers them without going past the point that was asked for";
    else if (!wants_snapshot(goal, origin))
        lack = "the kind has no `load` for a snapshot";
    return rl_fail(error, RELIVE_HISTORY_GONE, "events 1 to %" PRIu64 " are deleted, and %s",
                   deleted_to, lack);
}

/* Whether the replay can start from the empty state that an erasure has left. */
static relive_status check_erasure(const struct goal *goal, const struct origin *origin,
                                   bool *can_start, relive_error *error)
{
    const relive_head *head = &origin->head;
    *can_start = head->erased && !head->gone && origin->last_seq >= head->deleted_to;
    if (!*can_start || !goal->options.has_time)
        return RELIVE_OK;
    struct deletion_cache deletions = rl_deletion_cache(rl_journal_backend(goal->journal),
                                                        rl_journal_host(goal->journal)->allocator);
    struct last_deletion last = {0};
    relive_status status = rl_deletion_cache_refresh(&deletions, error);
    if (status == RELIVE_OK)
        status = rl_deletion_cache_find(&deletions, goal->name, &last, error);
    rl_deletion_cache_free(&deletions);
    *can_start = goal->options.time >= last.recorded;
    return status;
}

relive_status rl_origin_find(const struct goal *goal, struct origin *origin, relive_error *error)
{
    origin->progress = (struct progress){0};
    struct snapshot_list list = rl_snapshot_list(rl_journal_host(goal->journal)->allocator);
    relive_status status = RELIVE_OK;
    bool stale = true;
    for (int looks = 1; stale && status == RELIVE_OK; looks++) {
        stale = false;
        status = look(goal, &list, origin, looks < SNAPSHOT_MOST_LISTINGS ? &stale : NULL, error);
    }
    rl_snapshot_list_free(&list);
    if (status != RELIVE_OK)
        return status;
    if (origin->last_seq > origin->head.seq)
        return rl_fail(error, RELIVE_NOT_FOUND,
                       "there is no event %" PRIu64 ": the highest is %" PRIu64, origin->last_seq,
                       origin->head.seq);

    bool from_erasure = false;
    status = origin->progress.seq ? RELIVE_OK : check_erasure(goal, origin, &from_erasure, error);
    if (status != RELIVE_OK)
        return status;
    const struct rule *rule = rule_for(origin->passed_over != 0, origin->progress.seq != 0,
                                       from_erasure || is_tail_retained(origin, 0));
    if (from_erasure)
        origin->progress.seq = origin->head.deleted_to;
    origin->warns = rule->warns;
    if (rule->start == REFUSE)
        return refuse(goal, origin, error);
    if (rule->start == FROM_FIRST_EVENT && goal->model)
        return rl_state_create(goal->model, (const char *)goal->name.data, &origin->progress.state,
                               error);
    return RELIVE_OK;
}
