/* The task that works the exchange for a node's commands, and its life as a service. */
#include "runtime/cluster/remote.h"

#include "base/error.h"
#include "runtime/cluster/remote_state.h"

enum {
    POLL_MS = 200,      /* the net under the news */
    HALTED_POLL_MS = 5, /* no news comes during a shutdown */
    RETRY_LANES_MS = 2,
    RETRY_CALL_MS = 100,
    /* For this long a call is made again, and loses nothing. Then the senders are told. */
    TROUBLE_MS = 2000,
    MAX_IN_LANES = 4096, /* of a shard; past it, that shard's requests stay in the table */
};

/* What a step has found under the lock. */
struct outlook {
    struct errands accepted;
    uint64_t gains;
    bool has_newcomers;
    bool is_halted;
    bool is_finishing;
};

static struct outlook look(struct remote *remote)
{
    pthread_mutex_lock(&remote->lock);
    struct outlook outlook = {.gains = remote->gains,
                              .has_newcomers = atomic_load(&remote->has_newcomers),
                              .is_halted = remote->is_halted,
                              .is_finishing = remote->is_finishing};
    rl_errands_append(&outlook.accepted, &remote->accepted);
    rl_errands_append(&remote->to_reply, &remote->answered);
    remote->accepted_shards = 0;
    if (remote->has_requests)
        remote->next_take = DEADLINE_NOW;
    if (remote->has_replies)
        remote->next_collect = DEADLINE_NOW;
    remote->has_requests = remote->has_replies = false;
    /* While it waits for other nodes it serves them, or two that shut down could wait for ever. */
    bool serves = !remote->is_finishing && (!remote->is_retiring || remote->own_count);
    remote->served = serves ? rl_cluster_open_shards(remote->cluster) : 0;
    if (remote->is_retiring || remote->is_finishing)
        rl_latch_open(&remote->retired);
    remote->busy |= remote->served;
    shard_set gone = remote->lost | ~remote->served;
    remote->lost = 0;
    /* From here on own commands go by way of the table. One that stayed in a lane would be posted
     * after them, if its shard closed. */
    if (outlook.has_newcomers && !remote->posts_all)
        gone = ALL_SHARDS;
    remote->posts_all = outlook.has_newcomers;
    pthread_mutex_unlock(&remote->lock);
    rl_remote_evict(remote, gone);
    return outlook;
}

/* Says where commands may go straight to mailboxes again, and what a hand-over must wait for. */
static void publish(struct remote *remote)
{
    shard_set clear = 0, busy = 0;
    for (unsigned shard = 0; shard < SHARD_COUNT; shard++) {
        const struct shard_traffic *traffic = &remote->shards[shard];
        shard_set bit = rl_shard_bit(shard);
        if (!traffic->held.first && !traffic->unposted && !traffic->in_lanes &&
            (!traffic->posted || (remote->caught_up & bit)))
            clear |= bit;
        if (traffic->in_lanes || traffic->running)
            busy |= bit;
    }
    pthread_mutex_lock(&remote->lock);
    atomic_fetch_or(&remote->clear, clear & ~remote->accepted_shards);
    remote->busy = busy;
    pthread_mutex_unlock(&remote->lock);
}

static int64_t next_poll(const struct remote *remote, const struct outlook *outlook)
{
    return rl_deadline_in(remote->host, outlook->is_halted ? HALTED_POLL_MS : POLL_MS);
}

static relive_status take(struct remote *remote, const struct outlook *outlook, relive_error *error)
{
    shard_set wanted = remote->waiting_bytes < REMOTE_MAX_BYTES ? remote->served : 0;
    shard_set all_posted = 0;
    for (unsigned shard = 0; shard < SHARD_COUNT; shard++) {
        if (remote->shards[shard].in_lanes >= MAX_IN_LANES)
            wanted &= ~rl_shard_bit(shard);
        if (!remote->shards[shard].unposted)
            all_posted |= rl_shard_bit(shard);
    }
    /* A node that shuts down leaves requests to the next holder, or it would never come to rest;
     * but two such must not wait for each other. It calls even if it wants none, to show it lives.
     */
    const struct exchange_wish wish = {.sort = REQUEST_COMMAND,
                                       .shards = wanted,
                                       .limit = REMOTE_BATCH,
                                       .only_from_leaving =
                                           outlook->is_halted && !outlook->has_newcomers};
    struct request_page page;
    relive_status status = rl_remote_take(remote, &wish, &page, error);
    if (status != RELIVE_OK)
        return status;
    remote->caught_up = remote->served & all_posted & ~page.own_waiting;
    remote->next_take = page.has_more              ? DEADLINE_NOW
                        : wanted != remote->served ? rl_deadline_in(remote->host, HALTED_POLL_MS)
                                                   : next_poll(remote, outlook);
    bool has_all = !page.has_more && wanted == remote->served && !remote->first_lane;
    if (outlook->has_newcomers && (has_all || outlook->is_halted)) {
        pthread_mutex_lock(&remote->lock);
        if (remote->gains == outlook->gains)
            atomic_store(&remote->has_newcomers, false);
        pthread_mutex_unlock(&remote->lock);
    }
    return RELIVE_OK;
}

static relive_status reply_to_all(struct remote *remote, relive_error *error)
{
    relive_status status = RELIVE_OK;
    while (status == RELIVE_OK && remote->to_reply.first)
        status = rl_remote_reply(remote, error);
    return status;
}

/* In this order, and no further than a failure: what is given back must be in the table before a
 * take, and a post must be known to have landed before its reply is read. */
static relive_status work_exchange(struct remote *remote, const struct outlook *outlook,
                                   relive_error *error)
{
    relive_status status = reply_to_all(remote, error);
    if (status == RELIVE_OK && remote->to_post.first) {
        if (!remote->posted.count)
            remote->next_collect = next_poll(remote, outlook);
        status = rl_remote_post(remote, error);
    }
    int64_t now = rl_monotonic_ns(remote->host);
    if (status == RELIVE_OK && now >= remote->next_take)
        status = take(remote, outlook, error);
    if (status == RELIVE_OK && now >= remote->next_collect) {
        bool has_more;
        size_t awaited = remote->posted.count;
        status = rl_remote_collect(remote, &has_more, error);
        /* The call after the last reply is the one that removes it. */
        if (status == RELIVE_OK)
            remote->next_collect = has_more  ? DEADLINE_NOW
                                   : awaited ? next_poll(remote, outlook)
                                             : DEADLINE_NEVER;
    }
    return status;
}

static void start_over(struct remote *remote, const char *cause, const relive_error *why)
{
    remote->exchange->table->start_over(remote->exchange);
    rl_remote_evict(remote, ALL_SHARDS);
    rl_remote_drop_replies(remote);
    rl_remote_give_up(remote, cause, why);
}

static void bear_trouble(struct remote *remote, int64_t began, relive_status status,
                         const relive_error *error)
{
    /* The first failure may only mean that an idle connection was closed. */
    remote->next_try =
        remote->troubled_since ? rl_deadline_in(remote->host, RETRY_CALL_MS) : DEADLINE_NOW;
    remote->next_take = DEADLINE_NOW;
    if (!remote->troubled_since)
        remote->troubled_since = began;
    if (rl_monotonic_ns(remote->host) >= rl_deadline_after(remote->troubled_since, TROUBLE_MS)) {
        relive_error why;
        rl_error_set(&why, RELIVE_NOT_STORED, "cannot reach the node that holds the actor: %s",
                     error->message);
        start_over(remote, error->message, &why);
    } else if (status == RELIVE_CONFLICT) {
        start_over(remote, error->message, NULL);
    }
}

static relive_status settle_up(struct remote *remote, relive_error *error)
{
    relive_status status = reply_to_all(remote, error);
    bool has_more = remote->posted.count != 0;
    /* A post that may not have landed leaves its errands in both places. */
    if (remote->to_post.first && remote->to_post.first->number)
        return status;
    if (status == RELIVE_OK && has_more)
        status = remote->exchange->table->withdraw(remote->exchange, error);
    while (status == RELIVE_OK && has_more)
        status = rl_remote_collect(remote, &has_more, error);
    return status;
}

static void finish(struct remote *remote)
{
    relive_error error;
    if (!remote->troubled_since && settle_up(remote, &error) != RELIVE_OK)
        (void)settle_up(remote, &error);
    rl_error_set(&error, RELIVE_CLOSED, "the system shut down before the command could be sent");
    start_over(remote, "the system shut down before the answer came", &error);
    remote->exchange->table->close(remote->exchange);
    remote->exchange = NULL;
    publish(remote);
    rl_latch_open(&remote->finished);
}

static int64_t next_step(const struct remote *remote)
{
    int64_t next =
        remote->next_take < remote->next_collect ? remote->next_take : remote->next_collect;
    if (remote->to_post.first || remote->to_reply.first)
        next = DEADLINE_NOW;
    if (next < remote->next_try)
        next = remote->next_try;
    int64_t retry = remote->first_lane ? rl_deadline_in(remote->host, RETRY_LANES_MS) : next;
    return retry < next ? retry : next;
}

static int64_t step(void *context)
{
    struct remote *remote = context;
    if (!remote->exchange)
        return DEADLINE_NEVER;
    struct outlook outlook = look(remote);
    rl_remote_retry_lanes(remote);
    rl_remote_sort(remote, &outlook.accepted, outlook.has_newcomers);
    rl_courier_flush(&remote->courier);
    if (outlook.is_finishing) {
        finish(remote);
        return DEADLINE_NEVER;
    }
    int64_t began = rl_monotonic_ns(remote->host);
    if (began >= remote->next_try) {
        relive_error error;
        relive_status status = work_exchange(remote, &outlook, &error);
        if (status == RELIVE_OK)
            remote->troubled_since = 0;
        else
            bear_trouble(remote, began, status, &error);
    }
    rl_remote_sort(remote, &outlook.accepted, false);
    rl_courier_flush(&remote->courier);
    publish(remote);
    return next_step(remote);
}

/* ---- The service ---- */

static struct remote *remote_of(const relive_system *system)
{
    return system->switchboard ? CONTAINER_OF(system->switchboard, struct remote, switchboard)
                               : NULL;
}

static void wake_and_unlock(struct remote *remote)
{
    if (remote->task)
        rl_task_wake(remote->task);
    pthread_mutex_unlock(&remote->lock);
}

static relive_status open_remote(struct durables *durables, relive_error *error)
{
    struct cluster *cluster = rl_journal_cluster(durables->journal);
    if (!rl_cluster_is_shared(cluster))
        return RELIVE_OK;
    relive_system *system = durables->system;
    const struct allocator *allocator = system->host.allocator;
    struct remote *remote = rl_allocate(allocator, sizeof *remote);
    if (!remote)
        return rl_no_memory(error);
    *remote = (struct remote){.switchboard = {rl_remote_send},
                              .durables = durables,
                              .host = &system->host,
                              .cluster = cluster,
                              .clear = ALL_SHARDS,
                              .lock = BUSY_MUTEX_INITIALIZER,
                              .courier = rl_courier(system),
                              .posted = rl_table(allocator),
                              .lanes = rl_table(allocator),
                              .bodies = rl_buffer(allocator),
                              .items = rl_buffer(allocator),
                              .next_collect = DEADLINE_NEVER};
    relive_status status = rl_exchange_open(durables->journal, &remote->exchange, error);
    if (status == RELIVE_OK)
        status = rl_task_start(remote->host, "relive-remote", step, remote, &remote->task, error);
    if (status == RELIVE_OK) {
        system->switchboard = &remote->switchboard;
        return RELIVE_OK;
    }
    if (remote->exchange)
        remote->exchange->table->close(remote->exchange);
    rl_release(allocator, remote);
    return status;
}

static void halt(struct durables *durables)
{
    struct remote *remote = remote_of(durables->system);
    if (!remote)
        return;
    pthread_mutex_lock(&remote->lock);
    /* What waits for room goes back to the table. */
    if (!remote->is_halted)
        remote->lost = ALL_SHARDS;
    remote->is_halted = remote->has_replies = remote->has_requests = true;
    wake_and_unlock(remote);
}

bool rl_remote_is_idle(relive_system *system)
{
    struct remote *remote = remote_of(system);
    if (!remote)
        return true;
    pthread_mutex_lock(&remote->lock);
    bool is_idle = remote->own_count == 0;
    pthread_mutex_unlock(&remote->lock);
    return is_idle;
}

bool rl_remote_stop_taking(relive_system *system)
{
    struct remote *remote = remote_of(system);
    if (!remote)
        return false;
    pthread_mutex_lock(&remote->lock);
    remote->is_retiring = true;
    wake_and_unlock(remote);
    rl_wait(remote->host, &remote->retired, DEADLINE_NEVER);
    return true;
}

void rl_remote_finish(relive_system *system)
{
    struct remote *remote = remote_of(system);
    if (!remote)
        return;
    pthread_mutex_lock(&remote->lock);
    remote->is_finishing = true;
    wake_and_unlock(remote);
    rl_wait(remote->host, &remote->finished, DEADLINE_NEVER);
}

static void close_remote(struct durables *durables)
{
    struct remote *remote = remote_of(durables->system);
    if (!remote)
        return;
    rl_remote_finish(durables->system);
    rl_task_halt(&remote->task, &remote->lock);
    durables->system->switchboard = NULL;
    rl_errands_append(&remote->to_reply, &remote->answered);
    rl_remote_drop_replies(remote);
    rl_table_free(&remote->lanes);
    rl_buffer_free(&remote->bodies);
    rl_buffer_free(&remote->items);
    pthread_mutex_destroy(&remote->lock);
    rl_release(remote->host->allocator, remote);
}

static void gain(struct durables *durables, shard_set shards, shard_set unclean)
{
    (void)unclean;
    struct remote *remote = remote_of(durables->system);
    pthread_mutex_lock(&remote->lock);
    /* Who starts with every shard has no other node to hear from. */
    if (remote->gains++ || shards != ALL_SHARDS)
        atomic_store(&remote->has_newcomers, true);
    remote->has_requests = true;
    wake_and_unlock(remote);
}

static void lose(struct durables *durables, shard_set shards)
{
    struct remote *remote = remote_of(durables->system);
    pthread_mutex_lock(&remote->lock);
    remote->lost |= shards;
    wake_and_unlock(remote);
}

static bool is_quiet(struct durables *durables, shard_set shards)
{
    struct remote *remote = remote_of(durables->system);
    pthread_mutex_lock(&remote->lock);
    bool is_quiet = !(remote->busy & shards);
    for (unsigned shard = 0; shard < SHARD_COUNT; shard++)
        if (shards & rl_shard_bit(shard))
            is_quiet &= !remote->unposted_from[shard];
    pthread_mutex_unlock(&remote->lock);
    return is_quiet;
}

static void hear(struct durables *durables, const struct cluster_news *news)
{
    if (!news->has_requests && !news->has_replies)
        return;
    struct remote *remote = remote_of(durables->system);
    pthread_mutex_lock(&remote->lock);
    remote->has_requests |= news->has_requests;
    remote->has_replies |= news->has_replies;
    wake_and_unlock(remote);
}

const struct service rl_remote_service = {
    .open = open_remote,
    .halt = halt,
    .close = close_remote,
    .gain = gain,
    .lose = lose,
    .is_quiet = is_quiet,
    .hear = hear,
};
