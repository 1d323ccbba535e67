/* relive_verify: the journal's own checks, then every snapshot, then every actor. */
#include <relive/recovery.h>

#include "base/error.h"
#include "recovery/audit.h"
#include "recovery/replay.h"

#include <inttypes.h>

struct verification {
    relive_journal *journal;
    const relive_kind *const *kinds;
    struct model *models; /* one for each kind */
    relive_problem_fn *each;
    void *context;
    uint64_t problems;
    bool has_unmarked;
    bool has_fault;      /* a problem that is not a later version's doing */
    relive_error first;  /* the first problem's text */
    bool met_damage;     /* in the log or the snapshots */
    relive_error cause;  /* of whatever failed last */
    relive_status ended; /* why a check of an actor ended the listing, with `cause` */
};

static void count_problem(void *context, const relive_problem *problem)
{
    struct verification *verification = context;
    bool is_fault = problem->status != RELIVE_NEWER_FORMAT;
    verification->has_unmarked |= is_fault && !problem->marked;
    verification->has_fault |= is_fault;
    if (verification->problems++ == 0)
        rl_error_set(&verification->first, problem->status, "%s", problem->text);
    if (verification->each)
        verification->each(verification->context, problem);
}

static void report(struct verification *verification, relive_status status, const char *actor)
{
    count_problem(
        verification,
        &(relive_problem){.status = status, .actor = actor, .text = verification->cause.message});
}

/* Gives `reading`, the status of reading the snapshot, unless it finds worse. */
static relive_status check_against_log(struct verification *verification,
                                       const struct snapshot_entry *entry, relive_status reading)
{
    relive_head head;
    relive_error error;
    relive_status status =
        relive_journal_head(verification->journal, (const char *)entry->name.data, &head, &error);
    if (status != RELIVE_OK && status != RELIVE_DAMAGED) /* the log's, which is reported already */
        return rl_fail(&verification->cause, status, "%s", error.message);
    if (status == RELIVE_OK && entry->seq > head.seq)
        return rl_fail(&verification->cause, RELIVE_DAMAGED,
                       "the snapshot at %" PRIu64 " is ahead of the last event, %" PRIu64
                       ", so events were lost",
                       entry->seq, head.seq);
    return reading;
}

static relive_status check_snapshot(struct verification *verification,
                                    const struct snapshot_entry *entry,
                                    struct stored_snapshot *scratch)
{
    relive_error *cause = &verification->cause;
    const char *actor = (const char *)entry->name.data;
    if (!entry->name.size) {
        rl_error_set(cause, RELIVE_DAMAGED, "damage hides the actor of a snapshot");
        report(verification, RELIVE_DAMAGED, NULL);
        return RELIVE_OK;
    }
    relive_status status = rl_stored_snapshot_read(verification->journal, entry, scratch, cause);
    if (status == RELIVE_OK || status == RELIVE_NEWER_FORMAT)
        status = check_against_log(verification, entry, status);
    if (status == RELIVE_OK || status == RELIVE_NOT_FOUND) /* the owner has pruned it */
        return RELIVE_OK;
    rl_error_prefix(cause, status, "actor " QUOTED, actor);
    if (rl_is_about_the_machine(status))
        return status;
    report(verification, status, actor);
    return RELIVE_OK;
}

static relive_status check_snapshots(struct verification *verification)
{
    const struct allocator *allocator = rl_journal_host(verification->journal)->allocator;
    struct snapshot_list list = rl_snapshot_list(allocator);
    struct stored_snapshot scratch = rl_stored_snapshot(allocator);
    relive_status status =
        rl_snapshots_list(verification->journal, rl_slice(NULL, 0), &list, &verification->cause);
    if (status == RELIVE_DAMAGED) {
        report(verification, status, NULL);
        status = RELIVE_OK;
    }
    for (size_t i = 0; status == RELIVE_OK && i < list.count; i++)
        status = check_snapshot(verification, &list.entries[i], &scratch);
    rl_stored_snapshot_free(&scratch);
    rl_snapshot_list_free(&list);
    return status;
}

static relive_status check_recovery(struct verification *verification, const struct goal *goal)
{
    struct replay_result result = {0};
    relive_status status = rl_replay_whole(goal->journal, goal->model, goal->name, NULL, &result,
                                           &verification->cause);
    rl_state_free(goal->model, &result.state);
    if (status == RELIVE_OK || rl_is_about_the_machine(status))
        return status;
    /* Whoever uses the journal without actors may delete events that no snapshot covers. */
    if (goal->model ? !rl_replay_found_gone(goal->journal, (const char *)goal->name.data, status)
                    : status != RELIVE_HISTORY_GONE) {
        rl_error_prefix(&verification->cause, status, "cannot recover");
        report(verification, status == RELIVE_FAILED ? RELIVE_INCOMPATIBLE : status,
               (const char *)goal->name.data);
    }
    return RELIVE_OK;
}

static relive_status check_actor(void *context, const relive_actor_info *actor)
{
    struct verification *verification = context;
    struct goal goal = {.journal = verification->journal,
                        .model =
                            rl_models_find(verification->models, verification->kinds, actor->actor),
                        .name = rl_slice_of(actor->actor)};
    relive_status status = RELIVE_OK;
    if (goal.model || verification->met_damage)
        status = check_recovery(verification, &goal);
    if (status == RELIVE_OK && goal.model)
        status = rl_audit_actor(&goal, count_problem, verification, &verification->cause);
    verification->ended = status;
    return status;
}

static relive_status check_actors(struct verification *verification)
{
    /* With no code to run and every byte sound, there is nothing more to learn. */
    verification->met_damage = verification->problems != 0;
    if (!verification->models && !verification->has_unmarked)
        return RELIVE_OK;
    relive_error cause;
    relive_status status =
        relive_list_actors(verification->journal, check_actor, verification, &cause);
    if (status == RELIVE_OK || verification->ended != RELIVE_OK)
        return status;
    verification->cause = cause;
    if (status != RELIVE_DAMAGED)
        return status;
    if (!verification->has_fault)
        report(verification, status, NULL);
    return RELIVE_OK;
}

relive_status relive_verify(relive_journal *journal, const relive_kind *const *kinds,
                            relive_problem_fn *each, void *context, relive_error *error)
{
    if (!journal)
        return rl_fail(error, RELIVE_MISUSE, "relive_verify needs a journal");
    struct verification verification = {
        .journal = journal, .kinds = kinds, .each = each, .context = context};
    relive_status status = rl_models_create(kinds, rl_journal_host(journal)->allocator,
                                            &verification.models, &verification.cause);
    if (status == RELIVE_OK)
        status = rl_journal_verify(journal, count_problem, &verification, &verification.cause);
    if (status == RELIVE_OK)
        status = check_snapshots(&verification);
    if (status == RELIVE_OK)
        status = check_actors(&verification);
    rl_release(rl_journal_host(journal)->allocator, verification.models);
    if (status != RELIVE_OK)
        return rl_fail(error, status, "%s", verification.cause.message);
    status = verification.has_fault ? RELIVE_DAMAGED : RELIVE_NEWER_FORMAT;
    if (verification.problems)
        return rl_fail(error, status, "%" PRIu64 " %s: %s", verification.problems,
                       verification.problems == 1 ? "problem" : "problems, the first",
                       verification.first.message);
    return RELIVE_OK;
}
