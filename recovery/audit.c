/* Comparing an actor's snapshots with the replay of its events. */
#include "recovery/audit.h"

#include "base/error.h"
#include "recovery/tail.h"

#include <inttypes.h>

struct audit {
    const struct goal *goal;
    relive_problem_fn *each;
    void *context;
    relive_head head;
    /* Built from events alone, as far as there are any. No value where they break off. */
    struct progress reference;
    uint64_t reference_from; /* the snapshot that it had to start from, or 0 */
    /* The last snapshot, and the events since. It shows what `save` or `load` leave out. */
    struct progress follower;
    uint64_t follower_from;
    struct buffer expected;
    struct buffer found;
    relive_error cause;
};

static void report(struct audit *audit, relive_status status, uint64_t position)
{
    const char *actor = (const char *)audit->goal->name.data;
    rl_error_prefix(&audit->cause, status, "actor " QUOTED, actor);
    audit->each(audit->context, &(relive_problem){.status = status,
                                                  .actor = actor,
                                                  .first_position = position,
                                                  .last_position = position,
                                                  .text = audit->cause.message});
}

static void let_go(const struct audit *audit, struct progress *progress)
{
    rl_state_free(audit->goal->model, &progress->state);
}

/* Ends the follower if it differs from the reference. Where either is partial, other code knew more
 * than this, and a difference is no fault. */
static relive_status compare(struct audit *audit)
{
    const struct model *model = audit->goal->model;
    const struct state *reference = &audit->reference.state, *follower = &audit->follower.state;
    if (!reference->value || !follower->value || reference->partial || follower->partial)
        return RELIVE_OK;
    rl_buffer_clear(&audit->expected);
    rl_buffer_clear(&audit->found);
    relive_status status = rl_state_save(model, reference, &audit->expected, NULL, &audit->cause);
    if (status == RELIVE_OK)
        status = rl_state_save(model, follower, &audit->found, NULL, &audit->cause);
    if (rl_is_about_the_machine(status))
        return status;
    if (status != RELIVE_OK)
        rl_error_prefix(&audit->cause, status, "its state at %" PRIu64 " cannot be encoded",
                        audit->reference.seq);
    else if (rl_slice_equal(rl_buffer_slice(&audit->expected), rl_buffer_slice(&audit->found)))
        return RELIVE_OK;
    else
        rl_error_set(&audit->cause, RELIVE_DAMAGED,
                     "after event %" PRIu64 ", the state from the snapshot at %" PRIu64
                     " differs from the replay of events %" PRIu64 " to %" PRIu64
                     "; if `apply` has changed, raise the state version or drop the snapshots",
                     audit->reference.seq, audit->follower_from, audit->reference_from + 1,
                     audit->reference.seq);
    report(audit, status == RELIVE_OK ? RELIVE_DAMAGED : RELIVE_INCOMPATIBLE,
           audit->reference.position);
    let_go(audit, &audit->follower);
    return RELIVE_OK;
}

static relive_status apply_to_follower(struct audit *audit, const relive_event *event)
{
    if (!audit->follower.state.value)
        return RELIVE_OK;
    relive_status status =
        rl_tail_apply(audit->goal->model, &audit->follower, event, &audit->cause);
    if (status == RELIVE_OK || rl_is_about_the_machine(status))
        return status;
    rl_error_prefix(&audit->cause, status,
                    "the snapshot at %" PRIu64 " fails on an event that full replay applies",
                    audit->follower_from);
    report(audit, RELIVE_DAMAGED, event->position);
    let_go(audit, &audit->follower);
    return RELIVE_OK;
}

/* Brings both states to `seq` and compares them. If it cannot, it ends them and says why. */
static relive_status advance(struct audit *audit, uint64_t seq)
{
    struct progress *reference = &audit->reference;
    if (!reference->state.value || reference->seq == seq)
        return RELIVE_OK;
    relive_cursor *cursor = NULL;
    relive_status status =
        reference->seq < audit->head.deleted_to
            ? RELIVE_HISTORY_GONE
            : rl_tail_open(audit->goal, audit->head, reference, seq, &cursor, &audit->cause);
    while (status == RELIVE_OK && reference->seq < seq) {
        const relive_event *event;
        status = rl_tail_next(cursor, reference->seq + 1, &event, &audit->cause);
        if (status == RELIVE_OK)
            status = rl_tail_apply(audit->goal->model, reference, event, &audit->cause);
        if (status == RELIVE_OK)
            status = apply_to_follower(audit, event);
    }
    if (cursor)
        relive_cursor_close(cursor);
    if (status == RELIVE_END)
        reference->seq = seq;
    if (status == RELIVE_OK || status == RELIVE_END)
        return compare(audit);
    let_go(audit, reference);
    let_go(audit, &audit->follower);
    return status;
}

static relive_status check_snapshot(struct audit *audit, const struct snapshot_entry *entry)
{
    struct progress loaded;
    relive_status status = rl_origin_load(audit->goal, entry, &loaded, &audit->cause);
    if (status != RELIVE_OK)
        return rl_is_about_the_machine(status) ? status : RELIVE_OK;
    status = advance(audit, entry->seq);
    if (rl_is_about_the_machine(status)) {
        let_go(audit, &loaded);
        return status;
    }
    /* The snapshot hides this from recovery, until a new state version asks for the events. */
    if (status == RELIVE_INCOMPATIBLE || status == RELIVE_FAILED) {
        rl_error_prefix(&audit->cause, status,
                        "full replay fails, so the snapshot at %" PRIu64 " cannot be checked",
                        entry->seq);
        report(audit, RELIVE_INCOMPATIBLE, 0);
    }
    if (!audit->reference.state.value) {
        audit->reference = loaded;
        audit->reference_from = entry->seq;
        return RELIVE_OK;
    }
    let_go(audit, &audit->follower);
    audit->follower = loaded;
    audit->follower_from = entry->seq;
    return compare(audit);
}

static relive_status check_each(struct audit *audit, const struct snapshot_list *list)
{
    const struct goal *goal = audit->goal;
    relive_status status = relive_journal_head(goal->journal, (const char *)goal->name.data,
                                               &audit->head, &audit->cause);
    if (status == RELIVE_OK)
        status = rl_state_create(goal->model, (const char *)goal->name.data,
                                 &audit->reference.state, &audit->cause);
    uint64_t erased_to = audit->head.erased ? audit->head.deleted_to : 0;
    audit->reference.seq = audit->reference_from = erased_to;
    for (size_t i = 0; status == RELIVE_OK && i < list->count; i++)
        if (list->entries[i].seq > erased_to && list->entries[i].seq <= audit->head.seq)
            status = check_snapshot(audit, &list->entries[i]);
    if (status == RELIVE_OK && audit->follower.state.value)
        status = advance(audit, audit->head.seq);
    return status;
}

relive_status rl_audit_actor(const struct goal *goal, relive_problem_fn *each, void *context,
                             relive_error *error)
{
    if (!rl_model_can_save(goal->model))
        return RELIVE_OK;
    const struct allocator *allocator = goal->model->allocator;
    struct audit audit = {.goal = goal,
                          .each = each,
                          .context = context,
                          .expected = rl_buffer(allocator),
                          .found = rl_buffer(allocator)};
    struct snapshot_list list = rl_snapshot_list(allocator);
    relive_status status = rl_snapshots_list(goal->journal, goal->name, &list, &audit.cause);
    if (!rl_is_about_the_machine(status) && list.count)
        status = check_each(&audit, &list);
    rl_snapshot_list_free(&list);
    let_go(&audit, &audit.reference);
    let_go(&audit, &audit.follower);
    rl_buffer_free(&audit.expected);
    rl_buffer_free(&audit.found);
    if (rl_is_about_the_machine(status))
        return rl_fail(error, status, "actor " QUOTED ": %s", (const char *)goal->name.data,
                       audit.cause.message);
    return RELIVE_OK;
}
