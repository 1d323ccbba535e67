/* relive_erase: hold the actors still, look at their pending work, store the erasures in one
 * commit, let the actors go on, and rewrite the store. */
#include "base/hash.h"
#include "base/options.h"
#include "journal/erasure.h"
#include "journal/handle.h"
#include "journal/retention.h"
#include "journal/walk.h"
#include "runtime/erasure/pending.h"

struct erasing {
    relive_journal *journal;
    relive_erase_options options;
    struct erasee *erasees;
    size_t count;
    struct table by_name;
    struct tenure tenure;
    bool is_stored;

    /* The completions', until the latch opens. */
    size_t outstanding;
    relive_error failure;
    struct latch landed;
};

static relive_status stop_at_actor(void *context, const struct record *record, uint64_t position,
                                   relive_error *error)
{
    (void)position;
    (void)error;
    const struct erasee *erasee = context;
    return !(record->flags & RECORD_SYSTEM) && rl_slice_equal(record->name, erasee->name)
               ? RELIVE_END
               : RELIVE_OK;
}

/* One without events may still have stored answers or timers, to which no index leads. */
static relive_status check_known(relive_journal *journal, struct erasee *erasee,
                                 relive_error *error)
{
    relive_head head;
    relive_status status = relive_journal_head(journal, erasee->told.actor, &head, error);
    if (status != RELIVE_OK || head.seq)
        return status;
    const struct walk walk = {.record = stop_at_actor, .context = erasee};
    status = rl_walk(journal->backend, journal->host.allocator, &walk, error);
    if (status == RELIVE_OK)
        return rl_fail(error, RELIVE_NOT_FOUND, "there is no actor " QUOTED " in the store",
                       erasee->told.actor);
    return status == RELIVE_END ? RELIVE_OK : status;
}

static relive_status gather(struct erasing *erasing, relive_error *error)
{
    const struct allocator *allocator = erasing->journal->host.allocator;
    const char *const *actors = erasing->options.actors;
    size_t given = 0;
    while (actors && actors[given])
        given++;
    if (!given)
        return rl_fail(error, RELIVE_INVALID, "relive_erase_options: `actors` names nobody");
    erasing->erasees = rl_allocate_zeroed(allocator, given, sizeof *erasing->erasees);
    relive_status status = erasing->erasees ? RELIVE_OK : rl_no_memory(error);
    for (size_t i = 0; status == RELIVE_OK && i < given; i++) {
        if (rl_erasee_find(&erasing->by_name, actors[i]))
            continue;
        struct erasee *erasee = &erasing->erasees[erasing->count++];
        erasee->told.actor = actors[i];
        erasee->deletion = erasee->notice = rl_draft(allocator);
        status = rl_actor_name_check(actors[i], &erasee->name, error);
        if (status == RELIVE_OK)
            status = check_known(erasing->journal, erasee, error);
        if (status == RELIVE_OK &&
            !rl_table_insert(&erasing->by_name, rl_hash(erasee->name, 0), erasee))
            status = rl_no_memory(error);
    }
    return status;
}

/* All the actors' erasures are one commit, so one node has to hold them all. */
static relive_status begin_tenure(struct erasing *erasing, relive_error *error)
{
    bool is_shared = rl_cluster_is_shared(rl_journal_cluster(erasing->journal));
    shard_set wanted = is_shared ? 0 : ALL_SHARDS;
    for (size_t i = 0; i < erasing->count; i++)
        wanted |= rl_shard_bit(rl_shard_of_name(erasing->erasees[i].name));
    erasing->tenure = rl_tenure_begin(erasing->journal, wanted);
    relive_status status = RELIVE_OK;
    for (size_t i = 0; status == RELIVE_OK && i < erasing->count; i++)
        status = rl_shards_check_name(erasing->tenure.shards, erasing->erasees[i].name, error);
    return status;
}

static relive_status survey(struct erasing *erasing, relive_error *error)
{
    relive_status status = rl_erasees_survey(erasing->journal, &erasing->by_name, error);
    for (size_t i = 0; status == RELIVE_OK && i < erasing->count; i++) {
        relive_erased *told = &erasing->erasees[i].told;
        relive_head head = {0};
        status = relive_journal_head(erasing->journal, told->actor, &head, error);
        told->seq = head.seq;
        told->deleted = head.seq - head.deleted_to;
    }
    return status;
}

static void complete(struct submission *first, const char *cause)
{
    for (struct submission *next; first; first = next) {
        next = first->next;
        struct erasing *erasing =
            CONTAINER_OF(first, struct erasee_submission, submission)->erasing;
        if (first->status != RELIVE_OK)
            rl_error_set(&erasing->failure, first->status, "%s", cause);
        if (--erasing->outstanding == 0)
            rl_latch_open(&erasing->landed);
    }
}

static relive_status commit(struct erasing *erasing, uint64_t failures, relive_error *error)
{
    relive_journal *journal = erasing->journal;
    const struct turn_request *first = NULL, **end = &first;
    for (size_t i = 0; i < erasing->count; i++) {
        struct erasee *erasee = &erasing->erasees[i];
        relive_head head;
        uint64_t loaded_under;
        relive_status status =
            rl_stream_load(journal->writer, erasee->stream, &head, &loaded_under, error);
        if (status == RELIVE_OK)
            status = rl_draft_set_notice(&erasee->notice, erasee->name, error);
        if (status != RELIVE_OK)
            return status;
        rl_draft_set_deletion(&erasee->deletion, UINT64_MAX);
        erasee->deletion.erases = true;
        for (size_t j = 0; j < COUNT_OF(erasee->requests); j++) {
            erasee->submissions[j] = (struct erasee_submission){{.complete = complete}, erasing};
            *end = &erasee->requests[j];
            erasee->requests[j] =
                (struct turn_request){.stream = erasee->stream,
                                      .draft = j ? &erasee->notice : &erasee->deletion,
                                      .expected_seq = RELIVE_ANY_SEQ,
                                      .failures = failures,
                                      .shards = erasing->tenure.shards,
                                      .mark = erasing->tenure.mark,
                                      .submission = &erasee->submissions[j].submission};
            end = &erasee->requests[j].next;
            erasing->outstanding++;
        }
    }
    atomic_store(&journal->has_erased, true);
    rl_writer_submit_together(journal->writer, first);
    /* There is no giving up: the writer holds this call's memory. */
    while (!rl_wait(&journal->host, &erasing->landed, DEADLINE_NEVER))
        continue;
    if (erasing->failure.status != RELIVE_OK)
        return rl_fail(error, erasing->failure.status, "%s", erasing->failure.message);
    erasing->is_stored = true;
    return RELIVE_OK;
}

/* Takes all the streams a step further, and waits for the turns that were submitted before. */
static relive_status hold(struct erasing *erasing, enum stream_hold step, uint64_t failures,
                          relive_error *error)
{
    struct writer *writer = erasing->journal->writer;
    for (size_t i = 0; i < erasing->count; i++)
        rl_stream_hold(writer, erasing->erasees[i].stream, step);
    return rl_writer_commit(writer, &(struct turn_request){.failures = failures}, error);
}

static relive_status store(struct erasing *erasing, relive_error *error)
{
    struct writer *writer = erasing->journal->writer;
    uint64_t failures;
    relive_status status = rl_writer_check_ready(writer, &failures, error);
    for (size_t i = 0; status == RELIVE_OK && i < erasing->count; i++)
        status =
            rl_stream_open(writer, erasing->erasees[i].name, &erasing->erasees[i].stream, error);
    if (status == RELIVE_OK)
        status = hold(erasing, HOLD_DRAINING, failures, error);
    if (status == RELIVE_OK)
        status = hold(erasing, HOLD_SEALED, failures, error);
    if (status == RELIVE_OK)
        status = survey(erasing, error);
    bool may_be_stored = false;
    if (status == RELIVE_OK) {
        status = commit(erasing, failures, error);
        may_be_stored = status == RELIVE_OK || status == RELIVE_UNKNOWN;
    }
    for (size_t i = 0; i < erasing->count && erasing->erasees[i].stream; i++) {
        rl_stream_hold(writer, erasing->erasees[i].stream, may_be_stored ? HOLD_ERASED : HOLD_NONE);
        rl_stream_close(writer, erasing->erasees[i].stream);
    }
    return status;
}

static relive_status erase(struct erasing *erasing, relive_error *error)
{
    relive_journal *journal = erasing->journal;
    relive_status status = gather(erasing, error);
    if (status == RELIVE_OK)
        status = begin_tenure(erasing, error);
    if (status == RELIVE_OK)
        status = rl_journal_check_may_rewrite(journal, erasing->options.exceed_budget, error);
    if (status == RELIVE_OK)
        status = erasing->options.dry_run ? survey(erasing, error) : store(erasing, error);
    if (status == RELIVE_OK && erasing->is_stored)
        status = rl_erasures_finish_in(journal, &erasing->tenure, error);
    rl_tenure_end(journal, &erasing->tenure);
    if (status == RELIVE_OK)
        return RELIVE_OK;
    return rl_context(error, status, "%s",
                      erasing->is_stored || status == RELIVE_UNKNOWN
                          ? "the erasure is unfinished, and the bytes may still be in the files; "
                            "erase again"
                          : "nothing was erased");
}

relive_status relive_erase(relive_journal *journal, const relive_erase_options *given,
                           uint64_t *deleted, relive_error *error)
{
    if (deleted)
        *deleted = 0;
    if (!journal)
        return rl_null_argument(error, "a journal");
    struct erasing erasing = {.journal = journal};
    const relive_erase_options *options = &erasing.options;
    relive_status status =
        rl_options_read(&erasing.options, sizeof *options, given, "relive_erase_options", error);
    if (status == RELIVE_OK && !options->dry_run)
        status = rl_journal_check_may_change(journal, error);
    if (status != RELIVE_OK)
        return status;
    const struct allocator *allocator = journal->host.allocator;
    erasing.by_name = rl_table(allocator);
    /* A dry run may be on any thread, and must not sit out a rewrite. */
    if (!options->dry_run)
        pthread_mutex_lock(&journal->rewriting);
    status = erase(&erasing, error);
    if (!options->dry_run)
        pthread_mutex_unlock(&journal->rewriting);

    for (size_t i = 0; i < erasing.count; i++) {
        struct erasee *erasee = &erasing.erasees[i];
        if (status == RELIVE_OK && deleted)
            *deleted += erasee->told.deleted;
        if (status == RELIVE_OK && options->each)
            options->each(options->context, &erasee->told);
        rl_draft_free(&erasee->deletion);
        rl_draft_free(&erasee->notice);
    }
    rl_table_free(&erasing.by_name);
    rl_release(allocator, erasing.erasees);
    return status;
}
