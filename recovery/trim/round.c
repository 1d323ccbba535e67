/* Deleting for many actors at once, without waiting. */
#include "recovery/trim/round.h"

#include "base/error.h"
#include "snapshot/batch.h"
#include "snapshot/stored.h"

struct round_deletion {
    struct submission submission;
    struct round_deletion *next;
    struct trim_round *round;
    struct stream *stream;
    struct slice name;
    uint64_t to_seq;
    struct draft draft; /* it allocates nothing */
    struct turn_request request;
};

relive_status rl_round_begin(struct trim_round *round, relive_journal *journal, shard_set shards,
                             bool is_dry, relive_error *error)
{
    const struct host *host = rl_journal_host(journal);
    *round = (struct trim_round){.journal = journal,
                                 .is_dry = is_dry,
                                 .now = rl_wall_us(host),
                                 .tenure = rl_tenure_begin(journal, shards),
                                 .offsets.arena = rl_arena(host->allocator),
                                 .snapshots = rl_snapshot_list(host->allocator),
                                 .arena = rl_arena(host->allocator),
                                 .end = &round->first};
    relive_status status =
        is_dry ? RELIVE_OK
               : rl_writer_check_ready(rl_journal_writer(journal), &round->failures, error);
    return status == RELIVE_OK ? rl_offsets_load(journal, &round->offsets, error) : status;
}

relive_status rl_round_delete(struct trim_round *round, struct slice name, uint64_t to_seq,
                              relive_error *error)
{
    struct writer *writer = rl_journal_writer(round->journal);
    struct round_deletion *deletion = rl_arena_allocate(&round->arena, sizeof *deletion);
    if (!deletion)
        return rl_no_memory(error);
    *deletion = (struct round_deletion){.round = round, .name = name, .to_seq = to_seq};
    relive_head head;
    uint64_t failures;
    relive_status status = rl_stream_open(writer, name, &deletion->stream, error);
    if (status == RELIVE_OK)
        status = rl_stream_load(writer, deletion->stream, &head, &failures, error);
    if (status != RELIVE_OK) {
        rl_stream_close(writer, deletion->stream);
        return status;
    }
    *round->end = deletion;
    round->end = &deletion->next;
    return RELIVE_OK;
}

static relive_status confirm(struct trim_round *round, relive_error *error)
{
    struct offsets present;
    relive_status status = rl_offsets_load(round->journal, &present, error);
    for (struct round_deletion *each = round->first; each && status == RELIVE_OK;
         each = each->next) {
        struct need need = rl_offsets_needed(&present, each->name);
        if (need.position < rl_offsets_needed(&round->offsets, each->name).position)
            status = rl_fail(error, RELIVE_CONFLICT,
                             "the projection " QUOTED " was started or reset meanwhile; try again",
                             need.projection);
    }
    rl_offsets_free(&present);
    return status;
}

static void count_down(struct trim_round *round)
{
    if (atomic_fetch_sub(&round->outstanding, 1) == 1)
        round->landed(round);
}

static void settle(struct trim_round *round, relive_status status, const char *cause)
{
    if (status != RELIVE_OK && round->failure.status == RELIVE_OK)
        rl_error_set(&round->failure, status, "%s", cause ? cause : "the deletion was refused");
    count_down(round);
}

static void complete(struct submission *first, const char *cause)
{
    for (struct submission *next; first; first = next) {
        next = first->next;
        settle(CONTAINER_OF(first, struct round_deletion, submission)->round, first->status, cause);
    }
}

/* Deletions follow each guard, so it comes alone. */
static void complete_guard(struct submission *guard, const char *cause)
{
    settle(CONTAINER_OF(guard, struct trim_round, guard), guard->status, cause);
}

static void prepare(struct round_deletion *deletion)
{
    struct trim_round *round = deletion->round;
    deletion->draft = rl_draft(round->arena.allocator);
    if (deletion->to_seq == TRIM_ALL)
        rl_draft_set_gone(&deletion->draft);
    else
        rl_draft_set_deletion(&deletion->draft, deletion->to_seq);
    deletion->submission.complete = complete;
    deletion->request =
        (struct turn_request){.stream = deletion->stream,
                              .draft = &deletion->draft,
                              .expected_seq = RELIVE_ANY_SEQ,
                              .failures = round->failures,
                              .mark = round->tenure.mark,
                              .submission = &deletion->submission,
                              .next = deletion->next ? &deletion->next->request : NULL};
    atomic_fetch_add(&round->outstanding, 1);
}

/* Another node may start or reset a projection up to the last moment, which only the database sees.
 */
static relive_status submit_guarded(struct trim_round *round, relive_error *error)
{
    struct draft draft = rl_draft(round->arena.allocator);
    relive_status status = rl_offsets_guard(round->journal, &draft, error);
    if (status == RELIVE_OK)
        status = confirm(round, error);
    if (status == RELIVE_OK) {
        struct turn_request guard = {.draft = &draft,
                                     .failures = round->failures,
                                     .mark = round->tenure.mark,
                                     .submission = &round->guard,
                                     .next = &round->first->request};
        for (struct round_deletion *each = round->first; each; each = each->next) {
            guard.shards |= rl_shard_bit(rl_shard_of_name(each->name));
            prepare(each);
        }
        round->guard.complete = complete_guard;
        atomic_fetch_add(&round->outstanding, 1);
        rl_writer_submit_together(rl_journal_writer(round->journal), &guard);
    }
    rl_draft_free(&draft);
    return status;
}

static relive_status submit_each(struct trim_round *round, relive_error *error)
{
    relive_status status = confirm(round, error);
    for (struct round_deletion *each = round->first; each && status == RELIVE_OK;
         each = each->next) {
        prepare(each);
        rl_writer_submit(rl_journal_writer(round->journal), &each->request, &each->submission);
    }
    return status;
}

static relive_status submit_deletions(struct trim_round *round, relive_error *error)
{
    if (!rl_trims_enter(round->journal))
        return rl_fail(error, RELIVE_CONFLICT, "a projection is being started or reset; try again");
    relive_status status = rl_cluster_is_shared(rl_journal_cluster(round->journal))
                               ? submit_guarded(round, error)
                               : submit_each(round, error);
    rl_trims_leave(round->journal);
    return status;
}

relive_status rl_round_submit(struct trim_round *round, void (*landed)(struct trim_round *round),
                              relive_error *error)
{
    round->landed = landed;
    atomic_store(&round->outstanding, 1);
    relive_status status = round->first ? submit_deletions(round, error) : RELIVE_OK;
    if (status == RELIVE_OK)
        count_down(round);
    return status;
}

static relive_status add_removals(struct trim_round *round, struct snapshot_batch *batch,
                                  struct slice name, relive_error *error)
{
    relive_status status = rl_snapshots_list(round->journal, name, &round->snapshots, error);
    if (status == RELIVE_DAMAGED) /* what it hides is for `relive verify` to find */
        status = RELIVE_OK;
    for (size_t i = 0; status == RELIVE_OK && i < round->snapshots.count; i++)
        status = rl_snapshot_batch_remove(batch, name, round->snapshots.entries[i].seq, error);
    return status;
}

/* Only after the deletions: an actor whose snapshots went first could not be recovered meanwhile.
 */
relive_status rl_round_conclude(struct trim_round *round, relive_error *error)
{
    rl_unpin(round->journal, &round->pins);
    if (round->failure.status != RELIVE_OK)
        return rl_fail(error, round->failure.status, "%s", round->failure.message);
    struct snapshot_batch batch = rl_snapshot_batch(round->journal);
    relive_status status = RELIVE_OK;
    for (struct round_deletion *each = round->first; each && status == RELIVE_OK; each = each->next)
        if (each->to_seq == TRIM_ALL)
            status = add_removals(round, &batch, each->name, error);
    if (status == RELIVE_OK)
        status = rl_snapshot_batch_commit(&batch, error);
    if (status == RELIVE_OK && batch.spared_count)
        status = rl_fail(error, RELIVE_CONFLICT,
                         "another trim still rests on a snapshot of " QUOTED "; try again",
                         (const char *)batch.spared->entry.name.data);
    rl_snapshot_batch_free(&batch);
    return status;
}

void rl_round_end(struct trim_round *round)
{
    for (struct round_deletion *deletion = round->first; deletion; deletion = deletion->next)
        rl_stream_close(rl_journal_writer(round->journal), deletion->stream);
    round->first = NULL;
    rl_unpin(round->journal, &round->pins);
    rl_tenure_end(round->journal, &round->tenure);
    rl_offsets_free(&round->offsets);
    rl_snapshot_list_free(&round->snapshots);
    rl_arena_free(&round->arena);
}
