/* A lease, and the thread that keeps it.
 *
 * Once the node has joined, that thread alone speaks to the database about it, one call at a time.
 * So each answer is newer than the last, and no epoch changes behind its back but by a loss. */
#include "journal/postgres/lease.h"

#include "base/error.h"
#include "journal/postgres/news.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    RENEWALS_PER_LEASE = 5,
    LONGEST_PERIOD_MS = 1000,
    FIRST_BACKOFF_MS = 10,
    /* The server takes a moment to end the session of a process that was killed. */
    JOIN_TRIES = 6,
    JOIN_PAUSE_MS = 50,
    DRIFT_PARTS = 1000, /* two clocks drift apart by less than one in so many */
};

/* The results of tend_lease. */
enum column {
    COLUMN_NODE,
    COLUMN_OBSTACLE,
    COLUMN_EPOCHS,
    COLUMN_SURPLUS,
    COLUMN_UNCLEAN,
    COLUMN_NOW_US,
};

struct listener {
    cluster_news_fn *hear;
    void *context;
};

/* On the stack of whoever waits for it. */
struct rejoining {
    struct latch done;
    relive_status status;
    relive_error *error;
};

struct pg_lease {
    struct cluster cluster;
    struct cluster_table table;
    struct pg_lease_plan plan;
    struct host host; /* the real machine, whatever the plan's is */
    char *sole_reason;
    int64_t node;
    int bell; /* ends the thread's wait */
    struct task *task;
    atomic_bool is_closing;

    /* The thread's own. */
    struct pg_connection *connection;
    int64_t round;
    int64_t renew_at;
    int64_t poll_at;
    int64_t clock_read_us; /* on the monotonic clock; 0 before the first time */
    uint32_t backoff_ms;   /* 0 while its calls succeed */
    bool must_join;        /* the writer has asked for it, and it has not succeeded yet */

    pthread_mutex_t lock; /* for these, and for changing the cluster's fields */
    int64_t epochs[SHARD_COUNT];
    int64_t joined_in;   /* the round */
    shard_set releasing; /* out of `held`, but the database may not know */
    bool is_leaving;
    struct rejoining *rejoining;

    pthread_mutex_t listening; /* held while they are called */
    struct listener listeners[LISTENER_COUNT];
};

/* What one call asks of the database. */
struct errand {
    bool joins;
    bool leaves;
    shard_set released;
};

static struct pg_lease *lease_of(struct cluster *cluster)
{
    return CONTAINER_OF(cluster, struct pg_lease, cluster);
}

static void ring(const struct pg_lease *lease)
{
    eventfd_write(lease->bell, 1);
}

static void tell(struct pg_lease *lease, const struct cluster_news *news)
{
    pthread_mutex_lock(&lease->listening);
    for (size_t i = 0; i < LISTENER_COUNT; i++)
        if (lease->listeners[i].hear)
            lease->listeners[i].hear(lease->listeners[i].context, news);
    pthread_mutex_unlock(&lease->listening);
}

/* ---- Tending ---- */

static relive_status call(struct pg_lease *lease, const struct errand *errand, PGresult **rows,
                          relive_error *error)
{
    static const struct pg_statement statement = {
        .purpose = "renewing the lease",
        .text = "CALL tend_lease($1::bigint, $2::boolean, $3::text, $4::bigint, $5::text, "
                "$6::bigint, $7::boolean, $8::bigint, $9::uuid, nullif($10::bigint, 0))"};
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    for (char *each = host; *each; each++)
        if (*each < ' ' || *each > '~')
            *each = '?';
    struct pg_parameters parameters = rl_pg_parameters(lease->host.allocator);
    rl_pg_bind_bigint(&parameters, ++lease->round);
    rl_pg_bind_bool(&parameters, errand->joins);
    rl_pg_bind_bytes(&parameters, rl_slice_of(host));
    rl_pg_bind_bigint(&parameters, getpid());
    if (lease->sole_reason)
        rl_pg_bind_bytes(&parameters, rl_slice_of(lease->sole_reason));
    else
        rl_pg_bind_null(&parameters);
    rl_pg_bind_bigint(&parameters, lease->plan.lease_ms);
    rl_pg_bind_bool(&parameters, errand->leaves);
    rl_pg_bind_bigint(&parameters, (int64_t)errand->released);
    rl_pg_bind_bytes(&parameters, lease->plan.store_id);
    rl_pg_bind_bigint(&parameters, lease->node);
    relive_status status = rl_pg_run(lease->connection, &statement, &parameters, rows, error);
    rl_pg_parameters_free(&parameters);
    return status;
}

/* With the lock held. */
static void drop(struct cluster *cluster, shard_set shards)
{
    atomic_fetch_and(&cluster->held, ~shards);
    atomic_fetch_and(&cluster->open, ~shards);
    atomic_fetch_and(&cluster->surplus, ~shards);
    atomic_fetch_and(&cluster->unclean, ~shards);
}

/* With the lock held. */
static void add(struct cluster *cluster, shard_set shards, shard_set unclean)
{
    uint64_t mark = atomic_fetch_add(&cluster->mark, 1) + 1;
    for (unsigned shard = 0; shard < SHARD_COUNT; shard++)
        if (shards & rl_shard_bit(shard))
            atomic_store(&cluster->held_since[shard], mark);
    atomic_fetch_or(&cluster->unclean, shards & unclean);
    atomic_fetch_or(&cluster->held, shards);
}

/* With the lock held. True if the cluster's fields have changed. */
static bool adopt(struct pg_lease *lease, const struct errand *errand, const PGresult *rows)
{
    struct cluster *cluster = &lease->cluster;
    int64_t epochs[SHARD_COUNT];
    bool is_member = rl_pg_read_epochs(rl_pg_bytes(rows, 0, COLUMN_EPOCHS), epochs);
    shard_set held = atomic_load(&cluster->held), granted = 0, taken = 0;
    for (unsigned shard = 0; shard < SHARD_COUNT; shard++) {
        granted |= epochs[shard] ? rl_shard_bit(shard) : 0;
        if (epochs[shard] != lease->epochs[shard] + errand->joins)
            taken |= held & rl_shard_bit(shard);
    }
    lease->releasing &= ~errand->released;

    /* It takes nothing more until the writer has failed what rests on the old shards. */
    if (!is_member || (!errand->joins && (taken || atomic_load(&cluster->is_lost)))) {
        bool was_lost = atomic_exchange(&cluster->is_lost, true);
        drop(cluster, ALL_SHARDS);
        return !was_lost;
    }
    drop(cluster, taken);
    memcpy(lease->epochs, epochs, sizeof epochs);
    shard_set gained = granted & ~(held & ~taken) & ~lease->releasing;
    if (errand->joins)
        lease->joined_in = lease->round;
    /* The call began before it left, and nobody may be there any more to give them up. */
    if (gained && lease->is_leaving) {
        lease->releasing |= gained;
        gained = 0;
        ring(lease);
    }
    if (gained)
        add(cluster, gained, (shard_set)rl_pg_integer(rows, 0, COLUMN_UNCLEAN));
    atomic_store(&cluster->is_lost, false);
    shard_set surplus =
        (shard_set)rl_pg_integer(rows, 0, COLUMN_SURPLUS) & atomic_load(&cluster->held);
    return atomic_exchange(&cluster->surplus, surplus) != surplus || gained || taken;
}

/* The database read its clock at some moment of the call. What earlier calls have shown narrows
 * that down, unless the clock has stepped, so one slow call makes no timer early or late. */
static void note_clock(struct pg_lease *lease, int64_t began_us, int64_t database_us)
{
    struct cluster *cluster = &lease->cluster;
    int64_t now_us = rl_monotonic_ns(&lease->host) / 1000;
    int64_t lowest = database_us - now_us, highest = database_us - began_us;
    int64_t drift = (now_us - lease->clock_read_us) / DRIFT_PARTS + 1;
    int64_t known_lowest = atomic_load(&cluster->clock_offset_us) - drift;
    int64_t known_highest = atomic_load(&cluster->highest_clock_offset_us) + drift;
    if (lease->clock_read_us && known_lowest <= highest && lowest <= known_highest) {
        lowest = lowest > known_lowest ? lowest : known_lowest;
        highest = highest < known_highest ? highest : known_highest;
    }
    lease->clock_read_us = now_us;
    atomic_store(&cluster->clock_offset_us, lowest);
    atomic_store(&cluster->highest_clock_offset_us, highest);
}

static relive_status tend(struct pg_lease *lease, bool joins, struct cluster_news *news,
                          relive_error *error)
{
    pthread_mutex_lock(&lease->lock);
    const struct errand errand = {
        .joins = joins, .leaves = lease->is_leaving, .released = lease->releasing};
    pthread_mutex_unlock(&lease->lock);
    PGresult *rows = NULL;
    int64_t began_us = rl_monotonic_ns(&lease->host) / 1000;
    relive_status status = call(lease, &errand, &rows, error);
    if (status != RELIVE_OK)
        return status;

    note_clock(lease, began_us, rl_pg_integer(rows, 0, COLUMN_NOW_US));
    if (!lease->node)
        lease->node = rl_pg_integer(rows, 0, COLUMN_NODE);
    pthread_mutex_lock(&lease->lock);
    news->have_shards_changed |= adopt(lease, &errand, rows);
    pthread_mutex_unlock(&lease->lock);
    struct slice obstacle = rl_pg_bytes(rows, 0, COLUMN_OBSTACLE);
    if (obstacle.size)
        status = rl_fail(error, RELIVE_OWNED, "%s", (const char *)obstacle.data);
    PQclear(rows);
    return status;
}

static uint32_t period_ms(const struct pg_lease *lease)
{
    uint32_t period = lease->plan.lease_ms / RENEWALS_PER_LEASE + 1;
    return period < LONGEST_PERIOD_MS ? period : LONGEST_PERIOD_MS;
}

static void renew(struct pg_lease *lease, struct cluster_news *news)
{
    pthread_mutex_lock(&lease->lock);
    struct rejoining *rejoining = lease->rejoining;
    lease->rejoining = NULL;
    pthread_mutex_unlock(&lease->lock);
    lease->must_join |= rejoining != NULL;

    relive_error error;
    relive_status status = tend(lease, lease->must_join, news, &error);
    uint32_t wait_ms = period_ms(lease);
    if (status == RELIVE_OK) {
        news->is_back = lease->backoff_ms != 0;
        lease->must_join = false;
        lease->backoff_ms = 0;
    } else {
        /* Not for the first: a session that has ended is most often just opened again. */
        if (lease->backoff_ms == FIRST_BACKOFF_MS && !lease->must_join)
            rl_log(&lease->host, RELIVE_LOG_WARNING, status, NULL,
                   "node %" PRId64 " cannot renew its lease, and keeps trying: %s", lease->node,
                   error.message);
        lease->backoff_ms = lease->backoff_ms ? 2 * lease->backoff_ms : FIRST_BACKOFF_MS;
        wait_ms = lease->backoff_ms = lease->backoff_ms < wait_ms ? lease->backoff_ms : wait_ms;
    }
    lease->renew_at = rl_deadline_in(&lease->host, wait_ms);
    if (!rejoining)
        return;
    rejoining->status =
        status == RELIVE_OK ? status : rl_fail(rejoining->error, status, "%s", error.message);
    rl_latch_open(&rejoining->done);
}

/* ---- The thread ---- */

static void read_notifications(struct pg_lease *lease, struct cluster_news *news)
{
    PGconn *handle = rl_pg_connection_handle(lease->connection);
    for (PGnotify *each; handle && (each = PQnotifies(handle)); PQfreemem(each))
        if (rl_pg_news_read(each->extra, lease->node, atomic_load(&lease->cluster.held), news))
            lease->renew_at = DEADLINE_NOW;
}

static void wait_for_news(struct pg_lease *lease)
{
    PGconn *handle = rl_pg_connection_handle(lease->connection);
    struct pollfd waits[] = {{.fd = lease->bell, .events = POLLIN},
                             {.fd = handle ? PQsocket(handle) : -1, .events = POLLIN}};
    int64_t left_ns = lease->renew_at - rl_monotonic_ns(&lease->host);
    if (poll(waits, COUNT_OF(waits), left_ns > 0 ? (int)(left_ns / NANOSECONDS_PER_MS) + 1 : 0) <=
        0)
        return;
    eventfd_t rings;
    if (waits[0].revents && eventfd_read(lease->bell, &rings) == 0)
        lease->renew_at = DEADLINE_NOW;
    if (waits[1].revents && !PQconsumeInput(handle)) {
        rl_pg_disconnect(lease->connection);
        lease->renew_at = DEADLINE_NOW;
    }
}

static int64_t step(void *context)
{
    struct pg_lease *lease = context;
    if (atomic_load(&lease->is_closing))
        return DEADLINE_NEVER;
    struct cluster_news news = {0};
    int64_t now = rl_monotonic_ns(&lease->host);
    if (now >= lease->renew_at) {
        renew(lease, &news);
        /* The net under the notifications, of which none come between two sessions. */
        if (!lease->backoff_ms && (news.is_back || now >= lease->poll_at)) {
            lease->poll_at = now + period_ms(lease) * NANOSECONDS_PER_MS;
            rl_cluster_news_suspect_all(&news);
        }
    }
    read_notifications(lease, &news);
    if (rl_cluster_news_has_any(&news))
        tell(lease, &news);
    wait_for_news(lease);
    return DEADLINE_NOW;
}

/* ---- Fencing ---- */

static void bind_fence(struct pg_lease *lease, shard_set locked, bool checks_all,
                       struct pg_parameters *parameters)
{
    struct pg_array shards = rl_pg_array(parameters->bytes.allocator, PG_BIGINT);
    struct pg_array epochs = rl_pg_array(parameters->bytes.allocator, PG_BIGINT);
    pthread_mutex_lock(&lease->lock);
    shard_set held = atomic_load(&lease->cluster.held);
    bool must_fail = checks_all && atomic_load(&lease->cluster.is_lost);
    /* No shard ever has a negative epoch. */
    for (unsigned shard = 0; shard < SHARD_COUNT; shard++) {
        shard_set bit = rl_shard_bit(shard);
        if (locked & bit)
            rl_pg_array_add_bigint(&shards, shard);
        if (held & bit)
            rl_pg_array_add_bigint(&epochs,
                                   checks_all || (locked & bit) ? lease->epochs[shard] : 0);
        else
            rl_pg_array_add_bigint(&epochs, must_fail || (locked & bit) ? -1 : 0);
    }
    rl_pg_array_add_bigint(&epochs, lease->joined_in);
    pthread_mutex_unlock(&lease->lock);
    rl_pg_bind_bigint(parameters, lease->node);
    rl_pg_bind_array(parameters, &shards);
    rl_pg_bind_array(parameters, &epochs);
}

void rl_pg_lease_bind(struct pg_lease *lease, shard_set shards, struct pg_parameters *parameters)
{
    bind_fence(lease, shards, false, parameters);
}

void rl_pg_lease_bind_commit(struct pg_lease *lease, shard_set shards,
                             struct pg_parameters *parameters)
{
    bind_fence(lease, shards, true, parameters);
}

/* ---- The cluster's table ---- */

static relive_status confirm(struct cluster *cluster, relive_error *error)
{
    static const struct pg_statement statement = {
        .purpose = "checking the lease",
        .text = "SELECT fence($1::bigint, $2::bigint[], $3::bigint[])"};
    struct pg_lease *lease = lease_of(cluster);
    if (atomic_load(&cluster->is_lost))
        return rl_fail(error, RELIVE_NOT_STORED, "node %" PRId64 " has lost its lease",
                       lease->node);
    struct pg_parameters parameters = rl_pg_parameters(lease->plan.host->allocator);
    rl_pg_lease_bind_commit(lease, 0, &parameters);
    relive_status status = rl_pg_pool_read(lease->plan.pool, &statement, &parameters, NULL, error);
    rl_pg_parameters_free(&parameters);
    return status == RELIVE_OK ? status : RELIVE_NOT_STORED;
}

static void release(struct cluster *cluster, shard_set shards)
{
    struct pg_lease *lease = lease_of(cluster);
    pthread_mutex_lock(&lease->lock);
    lease->releasing |= shards & atomic_load(&cluster->held);
    drop(cluster, shards);
    pthread_mutex_unlock(&lease->lock);
    ring(lease);
}

static void leave(struct cluster *cluster)
{
    struct pg_lease *lease = lease_of(cluster);
    pthread_mutex_lock(&lease->lock);
    lease->is_leaving = true;
    pthread_mutex_unlock(&lease->lock);
    ring(lease);
}

static void listen_to(struct cluster *cluster, enum cluster_listener who, cluster_news_fn *hear,
                      void *context)
{
    struct pg_lease *lease = lease_of(cluster);
    pthread_mutex_lock(&lease->listening);
    lease->listeners[who] = (struct listener){hear, context};
    pthread_mutex_unlock(&lease->listening);
}

/* ---- Joining and leaving ---- */

static relive_status equip(struct pg_lease *lease, relive_error *error)
{
    const struct pg_lease_plan *plan = &lease->plan;
    lease->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (lease->bell < 0)
        return rl_fail(error, RELIVE_IO, "no file descriptor is left for the lease");
    lease->connection = rl_pg_connection_create(&lease->host, plan->address);
    if (plan->sole_reason)
        lease->sole_reason =
            rl_copy_text(plan->host->allocator, plan->sole_reason, strlen(plan->sole_reason));
    if (!lease->connection || (plan->sole_reason && !lease->sole_reason))
        return rl_no_memory(error);
    return rl_task_start(&lease->host, "relive-lease", step, lease, &lease->task, error);
}

static relive_status join_first(struct pg_lease *lease, relive_error *error)
{
    struct cluster_news news = {0};
    relive_status status = tend(lease, true, &news, error);
    for (int tries = 1; status == RELIVE_OWNED && tries < JOIN_TRIES; tries++) {
        struct latch never = {0};
        rl_latch_sleep(&never, rl_deadline_in(&lease->host, JOIN_PAUSE_MS));
        status = tend(lease, true, &news, error);
    }
    lease->renew_at = rl_deadline_in(&lease->host, period_ms(lease));
    return status == RELIVE_NOT_STORED || status == RELIVE_UNKNOWN
               ? rl_context(error, RELIVE_IO, "cannot join the store")
               : status;
}

relive_status rl_pg_lease_join(const struct pg_lease_plan *plan, struct pg_lease **joined,
                               relive_error *error)
{
    struct pg_lease *lease = rl_allocate_zeroed(plan->host->allocator, 1, sizeof *lease);
    if (!lease)
        return rl_no_memory(error);
    lease->plan = *plan;
    lease->host = rl_system_host();
    lease->host.log = plan->host->log;
    lease->host.log_context = plan->host->log_context;
    lease->table = (struct cluster_table){.confirm = confirm,
                                          .release = release,
                                          .leave = leave,
                                          .listen = listen_to,
                                          .read_new = plan->read_new};
    lease->cluster.table = &lease->table;
    lease->cluster.exchange = plan->exchange;
    lease->cluster.is_sole = plan->sole_reason != NULL;
    pthread_mutex_init(&lease->lock, NULL);
    pthread_mutex_init(&lease->listening, NULL);
    relive_status status = equip(lease, error);
    if (status == RELIVE_OK)
        status = join_first(lease, error);
    if (status != RELIVE_OK) {
        rl_pg_lease_close(lease);
        return status;
    }
    rl_task_wake(lease->task);
    *joined = lease;
    return RELIVE_OK;
}

relive_status rl_pg_lease_rejoin(struct pg_lease *lease, relive_error *error)
{
    struct rejoining rejoining = {.error = error};
    pthread_mutex_lock(&lease->lock);
    lease->rejoining = &rejoining;
    pthread_mutex_unlock(&lease->lock);
    ring(lease);
    while (!rl_latch_sleep(&rejoining.done, DEADLINE_NEVER))
        continue;
    return rejoining.status;
}

/* If it fails, the others take the shards all the same, once the session or the lease has ended. */
static void leave_store(struct pg_lease *lease)
{
    static const struct pg_statement statement = {.purpose = "leaving the store",
                                                  .text = "CALL leave_store($1::bigint)"};
    struct pg_parameters parameters = rl_pg_parameters(lease->host.allocator);
    rl_pg_bind_bigint(&parameters, lease->node);
    (void)rl_pg_run(lease->connection, &statement, &parameters, NULL, NULL);
    rl_pg_parameters_free(&parameters);
}

void rl_pg_lease_close(struct pg_lease *lease)
{
    if (!lease)
        return;
    atomic_store(&lease->is_closing, true);
    if (lease->task)
        ring(lease);
    rl_task_stop(lease->task);
    if (lease->node)
        leave_store(lease);
    rl_pg_connection_free(lease->connection);
    if (lease->bell >= 0)
        close(lease->bell);
    pthread_mutex_destroy(&lease->listening);
    pthread_mutex_destroy(&lease->lock);
    rl_release(lease->plan.host->allocator, lease->sole_reason);
    rl_release(lease->plan.host->allocator, lease);
}

struct cluster *rl_pg_lease_cluster(struct pg_lease *lease)
{
    return &lease->cluster;
}

void *rl_pg_lease_owner(struct cluster *cluster)
{
    return lease_of(cluster)->plan.owner;
}

int64_t rl_pg_lease_node(const struct pg_lease *lease)
{
    return lease->node;
}
