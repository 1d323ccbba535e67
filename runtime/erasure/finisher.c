/* The finisher's task, which looks for unfinished erasures whenever shards are gained. */
#include "runtime/erasure/finisher.h"

#include "journal/erasure.h"
#include "journal/handle.h"
#include "runtime/durable/durables.h"

enum {
    FIRST_RETRY_MS = 500,
    LAST_RETRY_MS = 60 * 1000,
};

struct finisher {
    relive_journal *journal;
    pthread_mutex_t lock;
    struct task *task; /* under the lock; NULL once it has halted */
    _Atomic shard_set unseen;
    uint32_t retry_ms; /* the step's own */
};

/* False if it has to be tried again. */
static bool finish(relive_journal *journal, shard_set shards)
{
    /* A user's compaction may take long, and a halt would wait with this task. */
    if (pthread_mutex_trylock(&journal->rewriting) != 0)
        return false;
    relive_error error;
    relive_status status = rl_erasures_finish(journal, shards, &error);
    pthread_mutex_unlock(&journal->rewriting);
    if (status != RELIVE_OK)
        rl_log(&journal->host, RELIVE_LOG_WARNING, status, NULL,
               "an erasure may be unfinished, with its bytes still in the store; it will be tried "
               "again: %s",
               error.message);
    return status == RELIVE_OK;
}

static int64_t step(void *context)
{
    struct finisher *finisher = context;
    shard_set shards = atomic_exchange(&finisher->unseen, 0);
    if (!shards || finish(finisher->journal, shards)) {
        finisher->retry_ms = FIRST_RETRY_MS;
        return DEADLINE_NEVER;
    }
    atomic_fetch_or(&finisher->unseen, shards);
    int64_t deadline = rl_deadline_in(&finisher->journal->host, finisher->retry_ms);
    if (finisher->retry_ms < LAST_RETRY_MS)
        finisher->retry_ms *= 2;
    return deadline;
}

static relive_status open_finisher(struct durables *durables, relive_error *error)
{
    if (!rl_cluster_is_shared(rl_journal_cluster(durables->journal)))
        return RELIVE_OK;
    const struct host *host = &durables->system->host;
    struct finisher *finisher = rl_allocate(host->allocator, sizeof *finisher);
    if (!finisher)
        return rl_no_memory(error);
    *finisher = (struct finisher){.journal = durables->journal,
                                  .lock = PTHREAD_MUTEX_INITIALIZER,
                                  .retry_ms = FIRST_RETRY_MS};
    durables->finisher = finisher;
    return rl_task_start(host, "relive-erasures", step, finisher, &finisher->task, error);
}

/* Also a holder that released its shards may have failed in an erasure, so `unclean` is too few. */
static void gain(struct durables *durables, shard_set shards, shard_set unclean)
{
    (void)unclean;
    struct finisher *finisher = durables->finisher;
    atomic_fetch_or(&finisher->unseen, shards);
    pthread_mutex_lock(&finisher->lock);
    if (finisher->task)
        rl_task_wake(finisher->task);
    pthread_mutex_unlock(&finisher->lock);
}

/* Also for the erasures that users' threads make. */
static bool is_quiet(struct durables *durables, shard_set shards)
{
    return rl_tenures_have_ended(durables->journal, shards);
}

static void halt(struct durables *durables)
{
    if (durables->finisher)
        rl_task_halt(&durables->finisher->task, &durables->finisher->lock);
}

static void close_finisher(struct durables *durables)
{
    if (!durables->finisher)
        return;
    pthread_mutex_destroy(&durables->finisher->lock);
    rl_release(durables->system->host.allocator, durables->finisher);
    durables->finisher = NULL;
}

const struct service rl_finisher_service = {.open = open_finisher,
                                            .halt = halt,
                                            .close = close_finisher,
                                            .gain = gain,
                                            .is_quiet = is_quiet};
