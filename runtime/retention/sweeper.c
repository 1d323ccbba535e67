/* The sweeper's task: when it sweeps, and the commits that it waits for on the way.
 *
 * An expiry is removed last, so a sweep that fails or is cut short is simply done again. */
#include "runtime/retention/sweeper.h"

#include "base/error.h"
#include "runtime/durable/actor.h"
#include "runtime/retention/sweep.h"

enum {
    GATHER_MS = 100, /* between sweeps that were not full, so that many actors share their syncs */
    RETRY_MS = 1000,
    LONGEST_SLEEP_MS = 60 * 1000, /* while entries wait for the wall clock, which may jump */
};

/* What it waits for. */
enum stage {
    STAGE_WORK,
    STAGE_GATE, /* the turns that put the expiries have handed their snapshots over */
    STAGE_DELETIONS,
    STAGE_AGENDA,
};

struct sweeper {
    const struct host *host;
    pthread_mutex_t lock;
    struct task *task;    /* under the lock; NULL once it has halted */
    atomic_bool has_news; /* the agenda may have changed since it was read */
    atomic_bool has_landed;
    struct submission submission;
    relive_error failure; /* of that submission */

    /* The step's own. */
    enum stage stage;
    int64_t not_before;
    int64_t look_at; /* even without news */
    bool is_failing;
    bool has_begun;
    struct sweep sweep;
};

static void wake(struct sweeper *sweeper)
{
    pthread_mutex_lock(&sweeper->lock);
    if (sweeper->task)
        rl_task_wake(sweeper->task);
    pthread_mutex_unlock(&sweeper->lock);
}

static void note_news(struct sweeper *sweeper)
{
    if (!atomic_exchange(&sweeper->has_news, true))
        wake(sweeper);
}

/* ---- Waiting for the writer ---- */

static void land(struct sweeper *sweeper)
{
    atomic_store(&sweeper->has_landed, true);
    wake(sweeper);
}

static void round_landed(struct trim_round *round)
{
    land(CONTAINER_OF(round, struct sweeper, sweep.round));
}

static void complete(struct submission *submission, const char *cause)
{
    struct sweeper *sweeper = CONTAINER_OF(submission, struct sweeper, submission);
    if (submission->status != RELIVE_OK)
        rl_error_set(&sweeper->failure, submission->status, "%s", cause ? cause : "it was refused");
    land(sweeper);
}

/* A barrier if `draft` is NULL. */
static void submit(struct sweeper *sweeper, const struct draft *draft, enum stage stage)
{
    const struct turn_request request = {.draft = draft,
                                         .failures = sweeper->sweep.round.failures,
                                         .shards = sweeper->sweep.shards,
                                         .mark = sweeper->sweep.round.tenure.mark};
    sweeper->stage = stage;
    sweeper->submission.complete = complete;
    rl_writer_submit(sweeper->sweep.durables->writer, &request, &sweeper->submission);
}

/* ---- The step ---- */

/* Goes on from what it waited for. RELIVE_END when the sweep is done. */
static relive_status advance(struct sweeper *sweeper, relive_error *error)
{
    struct sweep *sweep = &sweeper->sweep;
    relive_status status = sweeper->submission.status;
    if (sweeper->stage != STAGE_WORK && status != RELIVE_OK)
        return rl_fail(error, status, "%s", sweeper->failure.message);
    switch (sweeper->stage) {
    case STAGE_WORK:
        status = rl_sweep_gather(sweep, error);
        if (status != RELIVE_OK || !sweep->count)
            return status == RELIVE_OK ? RELIVE_END : status;
        submit(sweeper, NULL, STAGE_GATE);
        return RELIVE_OK;
    case STAGE_GATE:
        rl_snapshotter_flush(sweep->durables->snapshotter);
        status = rl_sweep_judge(sweep, error);
        if (status != RELIVE_OK)
            return status;
        sweeper->stage = STAGE_DELETIONS;
        return rl_round_submit(&sweep->round, round_landed, error);
    case STAGE_DELETIONS:
        status = rl_round_conclude(&sweep->round, error);
        if (status == RELIVE_OK)
            submit(sweeper, &sweep->changes, STAGE_AGENDA);
        return status;
    default:
        return RELIVE_END;
    }
}

static int64_t deadline_for(const struct host *host, int64_t wall_time)
{
    if (wall_time == INT64_MAX)
        return DEADLINE_NEVER;
    int64_t now = rl_wall_us(host), longest = LONGEST_SLEEP_MS * (int64_t)1000;
    int64_t wait_us = wall_time <= now ? 0 : wall_time - now;
    return rl_monotonic_ns(host) + (wait_us < longest ? wait_us : longest) * 1000;
}

static void end_sweep(struct sweeper *sweeper, relive_status status, const relive_error *error)
{
    const struct host *host = sweeper->host;
    const struct sweep *sweep = &sweeper->sweep;
    bool has_failed = status != RELIVE_END;
    if (has_failed && !sweeper->is_failing)
        rl_log(host, RELIVE_LOG_WARNING, status, NULL,
               "history that is due to go stays for now, and will be tried again: %s",
               error->message);
    sweeper->is_failing = has_failed;
    uint32_t pause_ms = sweep->count == ROUND_ACTORS ? 0 : GATHER_MS;
    sweeper->not_before = rl_deadline_in(host, has_failed ? RETRY_MS : pause_ms);
    /* What it has put off is not in `next_due` until the agenda has been read again. */
    sweeper->look_at =
        has_failed || sweep->count ? DEADLINE_NOW : deadline_for(host, sweep->next_due);
    sweeper->stage = STAGE_WORK;
    rl_sweep_end(&sweeper->sweep);
}

static int64_t next_sweep(const struct sweeper *sweeper)
{
    return atomic_load(&sweeper->has_news) || sweeper->look_at < sweeper->not_before
               ? sweeper->not_before
               : sweeper->look_at;
}

static int64_t step(void *context)
{
    struct sweeper *sweeper = context;
    if (sweeper->stage == STAGE_WORK) {
        int64_t due = next_sweep(sweeper);
        if (due > rl_monotonic_ns(sweeper->host))
            return due;
        atomic_store(&sweeper->has_news, false);
    } else if (!atomic_exchange(&sweeper->has_landed, false)) {
        return DEADLINE_NEVER;
    }
    relive_error error;
    relive_status status = advance(sweeper, &error);
    if (status == RELIVE_OK)
        return DEADLINE_NEVER;
    end_sweep(sweeper, status, &error);
    return next_sweep(sweeper);
}

/* ---- The service ---- */

static relive_status check_kind(const struct durables *durables, size_t index, relive_error *error)
{
    const struct durable_kind *kind = &durables->kinds[index];
    if (kind->model.kind.trims && !rl_model_can_save(&kind->model))
        return rl_fail(error, RELIVE_INVALID,
                       "the kind " QUOTED
                       " `trims` behind snapshots, so it needs `save` and `load`",
                       kind->model.kind.name);
    for (size_t i = 0; i < index; i++)
        if (rl_expiry_lane(durables->kinds[i].name, QUEUE_TIME) ==
            rl_expiry_lane(kind->name, QUEUE_TIME))
            return rl_fail(error, RELIVE_INVALID,
                           "the names of the kinds " QUOTED " and " QUOTED
                           " have the same hash; rename one",
                           durables->kinds[i].model.kind.name, kind->model.kind.name);
    return RELIVE_OK;
}

static bool is_needed(const struct durables *durables)
{
    for (size_t i = 0; i < durables->kind_count; i++)
        if (durables->kinds[i].model.kind.trims || durables->kinds[i].model.kind.finished_kept_ms)
            return true;
    return false;
}

static relive_status check(struct durables *durables, relive_error *error)
{
    relive_status status = RELIVE_OK;
    size_t count = is_needed(durables) ? durables->kind_count : 0;
    for (size_t i = 0; status == RELIVE_OK && i < count; i++)
        status = check_kind(durables, i, error);
    return status;
}

static relive_status open_sweeper(struct durables *durables, relive_error *error)
{
    if (!is_needed(durables))
        return RELIVE_OK;
    const struct host *host = &durables->system->host;
    struct sweeper *sweeper = rl_allocate_zeroed(host->allocator, 1, sizeof *sweeper);
    if (!sweeper)
        return rl_no_memory(error);
    sweeper->host = host;
    sweeper->sweep.durables = durables;
    pthread_mutex_init(&sweeper->lock, NULL);
    durables->alert_sweeper = note_news;
    durables->sweeper = sweeper;
    return rl_task_start(host, "relive-sweeper", step, sweeper, &sweeper->task, error);
}

static void begin(struct durables *durables)
{
    if (!durables->sweeper)
        return;
    durables->sweeper->has_begun = true;
    wake(durables->sweeper);
}

static void gain(struct durables *durables, shard_set shards, shard_set unclean)
{
    (void)shards;
    (void)unclean;
    rl_durables_note_expiry(durables);
}

/* Also for the trims that users' threads make, with or without a sweeper. */
static bool is_quiet(struct durables *durables, shard_set shards)
{
    return rl_tenures_have_ended(durables->journal, shards);
}

static void halt(struct durables *durables)
{
    struct sweeper *sweeper = durables->sweeper;
    if (!sweeper)
        return;
    rl_task_halt(&sweeper->task, &sweeper->lock);
}

/* On the closing thread. Without it, a process that runs only briefly would never sweep. */
static void sweep_to_the_end(struct sweeper *sweeper)
{
    relive_error error;
    relive_status status;
    while ((status = advance(sweeper, &error)) == RELIVE_OK)
        rl_durables_flush(sweeper->sweep.durables);
    end_sweep(sweeper, status, &error);
}

static void close_sweeper(struct durables *durables)
{
    struct sweeper *sweeper = durables->sweeper;
    if (!sweeper)
        return;
    if (sweeper->stage != STAGE_WORK)
        sweep_to_the_end(sweeper);
    if (sweeper->has_begun && !sweeper->is_failing)
        sweep_to_the_end(sweeper);
    pthread_mutex_destroy(&sweeper->lock);
    durables->sweeper = NULL;
    rl_release(sweeper->host->allocator, sweeper);
}

const struct service rl_sweeper_service = {.check = check,
                                           .open = open_sweeper,
                                           .begin = begin,
                                           .halt = halt,
                                           .close = close_sweeper,
                                           .gain = gain,
                                           .is_quiet = is_quiet};
