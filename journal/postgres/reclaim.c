/* Reclaiming in the background: each node makes passes over the records of its own shards. The
 * server's autovacuum then frees the rows' room. */
#include "journal/postgres/upkeep.h"

#include "base/error.h"
#include "journal/postgres/pass.h"

enum {
    WORTH_A_PASS_BYTES = 1 << 20,
    LOOK_AGAIN_MS = 2000,
    GIVE_WAY_MS = 1, /* a mutex is not fair, and a compaction may be waiting */
};

struct pg_reclaimer {
    struct pg_store *store;
    const struct keeper *keeper;
    struct task *task;
    struct pg_pass pass; /* without shards between passes */
    bool is_failing;     /* and it has said so */
};

/* A pass reads all that lives, so it waits until about half as much has died. */
static bool is_due(const struct pg_pass *pass)
{
    return pass->dead && pass->taken && pass->dead >= pass->taken / 3 &&
           (double)pass->bytes * (double)pass->dead / (double)pass->taken >= WORTH_A_PASS_BYTES;
}

static relive_status advance(struct pg_reclaimer *reclaimer, relive_error *error)
{
    struct pg_store *store = reclaimer->store;
    struct pg_pass *pass = &reclaimer->pass;
    shard_set held = atomic_load(&store->backend.cluster->held);
    relive_status status = RELIVE_OK;
    if (pass->shards & ~held) {
        /* Their next holder goes over them, and this node begins again with the rest. */
        *pass = (struct pg_pass){0};
    } else if (!pass->shards && held) {
        status = rl_pg_pass_begin(store, held, pass, error);
        if (status != RELIVE_OK || !is_due(pass))
            *pass = (struct pg_pass){0};
    } else if (pass->at < pass->end) {
        status = rl_pg_pass_step(store, pass, reclaimer->keeper, error);
    } else if (pass->shards) {
        status = rl_pg_pass_end(store, pass, error);
        if (status == RELIVE_OK)
            *pass = (struct pg_pass){0};
    }
    return status;
}

static int64_t run_task(void *context)
{
    struct pg_reclaimer *reclaimer = context;
    struct pg_store *store = reclaimer->store;
    if (pthread_mutex_trylock(&store->rewriting) != 0)
        return rl_deadline_in(&store->host, LOOK_AGAIN_MS);
    relive_error error;
    relive_status status = advance(reclaimer, &error);
    pthread_mutex_unlock(&store->rewriting);
    /* The lease tells of a server that is away, and of shards that are lost. */
    bool is_news = status == RELIVE_DAMAGED || status == RELIVE_NO_MEMORY;
    if (is_news && !reclaimer->is_failing)
        rl_log(&store->host, RELIVE_LOG_WARNING, status, NULL,
               "The store %s could not reclaim the rows of deleted records, and will try again; no "
               "turn is lost: %s",
               store->address->shown, error.message);
    reclaimer->is_failing = is_news;
    bool goes_on = status == RELIVE_OK && reclaimer->pass.shards;
    return rl_deadline_in(&store->host, goes_on ? GIVE_WAY_MS : LOOK_AGAIN_MS);
}

relive_status rl_pg_attend(struct backend *backend, const struct keeper *keeper,
                           struct health *health, relive_error *error)
{
    (void)health; /* room is the server's concern */
    struct pg_store *store = rl_pg_store_of(backend);
    struct pg_reclaimer *reclaimer = rl_allocate(store->host.allocator, sizeof *reclaimer);
    if (!reclaimer)
        return rl_no_memory(error);
    *reclaimer = (struct pg_reclaimer){.store = store, .keeper = keeper};
    relive_status status =
        rl_task_start(&store->host, "relive-reclaim", run_task, reclaimer, &reclaimer->task, error);
    if (status != RELIVE_OK) {
        rl_release(store->host.allocator, reclaimer);
        return status;
    }
    store->reclaimer = reclaimer;
    rl_task_wake(reclaimer->task);
    return RELIVE_OK;
}

void rl_pg_stop_reclaiming(struct pg_store *store)
{
    if (store->reclaimer)
        rl_task_stop(store->reclaimer->task);
    rl_release(store->host.allocator, store->reclaimer);
    store->reclaimer = NULL;
}
