/* A node's shards, each of which is open, closing, or neither.
 *
 * One task moves them between those. A shard closes when the lease has it as surplus, or has lost
 * it. It is done closing when its actors have ended and the services are quiet, or at a deadline:
 * what is still under way then can store nothing, since it rests on an older mark. */
#include "runtime/cluster/node.h"

#include "base/error.h"
#include "runtime/cluster/remote.h"
#include "runtime/durable/residents.h"

enum {
    FIRST_PAUSE_MS = 1,
    LONGEST_PAUSE_MS = 50,
    /* For actors to stop in, once they were told to leave their mail. */
    EVICTION_MS = 1000,
};

struct node {
    struct durables *durables;
    struct cluster *cluster;

    pthread_mutex_t lock;
    struct task *task; /* NULL once it has halted */
    struct cluster_news news;

    atomic_bool has_departed;

    /* The task's own. */
    shard_set open;
    shard_set closing;
    shard_set evicted;              /* of those closing */
    uint64_t marks[SHARD_COUNT];    /* under which each was opened */
    int64_t deadlines[SHARD_COUNT]; /* for the next step of closing it */
    uint32_t pause_ms;
};

const char *rl_node_obstacle(const struct durables *durables)
{
    const relive_system *system = durables->system;
    if (system->host.executor != rl_thread_executor())
        return "it does not run on real threads";
    if (system->options.hold_timers)
        return "it runs a flow, or holds its timers";
    for (size_t i = 0; i < durables->kind_count; i++)
        if (durables->kinds[i].model.kind.spawned)
            return "it has spawned kinds";
    return NULL;
}

static const struct host *host_of(const struct node *node)
{
    return &node->durables->system->host;
}

/* ---- Opening and closing shards ---- */

static void open_shards(struct node *node)
{
    struct cluster *cluster = node->cluster;
    uint64_t mark = atomic_load(&cluster->mark);
    shard_set shards = 0, wanted = ~(node->open | node->closing | atomic_load(&cluster->surplus));
    for (unsigned shard = 0; shard < SHARD_COUNT; shard++) {
        if ((wanted & rl_shard_bit(shard)) && rl_cluster_has_held_since(cluster, shard, mark)) {
            shards |= rl_shard_bit(shard);
            node->marks[shard] = mark;
        }
    }
    if (!shards)
        return;
    node->open |= shards;
    atomic_fetch_or(&cluster->open, shards);
    shard_set unclean = shards & atomic_load(&cluster->unclean);
    for (const struct service *const *each = node->durables->services; *each; each++)
        if ((*each)->gain)
            (*each)->gain(node->durables, shards, unclean);
}

static void set_deadlines(struct node *node, shard_set shards, uint32_t milliseconds)
{
    int64_t deadline = rl_deadline_in(host_of(node), milliseconds);
    for (unsigned shard = 0; shard < SHARD_COUNT; shard++)
        if (shards & rl_shard_bit(shard))
            node->deadlines[shard] = deadline;
}

static void close_shards(struct node *node, shard_set shards)
{
    if (!shards)
        return;
    shard_set were_open = shards & node->open;
    uint64_t mark = rl_cluster_mark(node->cluster);
    for (unsigned shard = 0; shard < SHARD_COUNT; shard++)
        if (shards & ~were_open & rl_shard_bit(shard))
            node->marks[shard] = mark;
    node->open &= ~shards;
    node->closing |= shards;
    node->pause_ms = FIRST_PAUSE_MS;
    set_deadlines(node, shards, node->durables->system->options.stuck_ms);
    if (!were_open)
        return;
    atomic_fetch_and(&node->cluster->open, ~shards);
    for (const struct service *const *each = node->durables->services; *each; each++)
        if ((*each)->lose)
            (*each)->lose(node->durables, were_open);
    rl_residents_move(node->durables, were_open);
}

static void evict(struct node *node, shard_set shards)
{
    if (!shards)
        return;
    node->evicted |= shards;
    set_deadlines(node, shards, EVICTION_MS);
    rl_residents_evict(node->durables, shards);
}

static bool are_services_quiet(const struct node *node, shard_set shards)
{
    for (const struct service *const *each = node->durables->services; *each; each++)
        if ((*each)->is_quiet && !(*each)->is_quiet(node->durables, shards))
            return false;
    return true;
}

static void release(const struct node *node, shard_set shards)
{
    struct durables *durables = node->durables;
    rl_writer_seal_shards(durables->writer, shards);
    rl_snapshotter_flush(durables->snapshotter);
    rl_writer_release_shards(durables->writer, shards);
}

/* Of the open or closing shards, those that have been away since they were opened. */
static shard_set find_lost(const struct node *node)
{
    shard_set lost = 0;
    for (unsigned shard = 0; shard < SHARD_COUNT; shard++)
        if (!rl_cluster_has_held_since(node->cluster, shard, node->marks[shard]))
            lost |= rl_shard_bit(shard);
    return lost & (node->open | node->closing);
}

static shard_set find_overdue(const struct node *node)
{
    int64_t now = rl_monotonic_ns(host_of(node));
    shard_set overdue = 0;
    for (unsigned shard = 0; shard < SHARD_COUNT; shard++)
        if (node->deadlines[shard] <= now)
            overdue |= rl_shard_bit(shard);
    return overdue & node->closing;
}

static void go_on_closing(struct node *node)
{
    shard_set done = 0, vacant = rl_residents_vacant(node->durables, node->closing);
    /* One by one, so that a slow effect holds up only its own shard. */
    for (unsigned shard = 0; shard < SHARD_COUNT; shard++)
        if ((vacant & rl_shard_bit(shard)) && are_services_quiet(node, rl_shard_bit(shard)))
            done |= rl_shard_bit(shard);

    shard_set overdue = find_overdue(node) & ~done, stuck = overdue & node->evicted;
    evict(node, overdue & ~stuck);
    if (stuck)
        rl_log(host_of(node), RELIVE_LOG_WARNING, RELIVE_TIMEOUT, NULL,
               "this node gives up %d shards whose work has not ended in time; that work will "
               "store nothing",
               __builtin_popcountll(stuck));
    done |= stuck;
    if (!done)
        return;
    /* One that was lost and has come back is no longer what was asked for. */
    shard_set released = done & (~find_lost(node) | atomic_load(&node->cluster->surplus));
    if (released)
        release(node, released);
    node->closing &= ~done;
    node->evicted &= ~done;
}

static int64_t step(void *context)
{
    struct node *node = context;
    pthread_mutex_lock(&node->lock);
    struct cluster_news news = node->news;
    node->news = (struct cluster_news){0};
    pthread_mutex_unlock(&node->lock);

    shard_set lost = find_lost(node);
    close_shards(node, lost & node->open);
    evict(node, lost & ~node->evicted);
    close_shards(node, atomic_load(&node->cluster->surplus) & ~node->closing);
    if (node->closing)
        go_on_closing(node);
    open_shards(node);

    if (rl_cluster_news_has_any(&news))
        for (const struct service *const *each = node->durables->services; *each; each++)
            if ((*each)->hear)
                (*each)->hear(node->durables, &news);
    if (!node->closing)
        return DEADLINE_NEVER;
    node->pause_ms += node->pause_ms < LONGEST_PAUSE_MS;
    return rl_deadline_in(host_of(node), node->pause_ms);
}

/* ---- The service ---- */

static void hear(void *context, const struct cluster_news *news)
{
    struct node *node = context;
    pthread_mutex_lock(&node->lock);
    rl_cluster_news_add(&node->news, news);
    if (node->task)
        rl_task_wake(node->task);
    pthread_mutex_unlock(&node->lock);
}

static relive_status open_node(struct durables *durables, relive_error *error)
{
    if (!rl_cluster_is_shared(durables->cluster))
        return RELIVE_OK;
    const struct host *host = &durables->system->host;
    struct node *node = rl_allocate_zeroed(host->allocator, 1, sizeof *node);
    if (!node)
        return rl_no_memory(error);
    node->durables = durables;
    node->cluster = durables->cluster;
    pthread_mutex_init(&node->lock, NULL);
    durables->node = node;
    return rl_task_start(host, "relive-node", step, node, &node->task, error);
}

static void begin(struct durables *durables)
{
    struct node *node = durables->node;
    if (!node)
        return;
    /* Here, so that a lone node serves every name by the time that relive_open returns. */
    open_shards(node);
    node->cluster->table->listen(node->cluster, LISTENER_RUNTIME, hear, node);
    struct cluster_news missed = {0};
    rl_cluster_news_suspect_all(&missed);
    hear(node, &missed);
}

static void halt(struct durables *durables)
{
    struct node *node = durables->node;
    if (!node)
        return;
    node->cluster->table->listen(node->cluster, LISTENER_RUNTIME, NULL, NULL);
    if (rl_task_halt(&node->task, &node->lock))
        node->cluster->table->leave(node->cluster);
}

void rl_node_let_go(struct durables *durables)
{
    const struct node *node = durables ? durables->node : NULL;
    if (!node)
        return;
    shard_set closed = atomic_load(&node->cluster->held) & ~atomic_load(&node->cluster->open);
    shard_set done = rl_residents_vacant(durables, closed);
    for (unsigned shard = 0; shard < SHARD_COUNT; shard++)
        if ((done & rl_shard_bit(shard)) &&
            !rl_remote_service.is_quiet(durables, rl_shard_bit(shard)))
            done &= ~rl_shard_bit(shard);
    if (done)
        release(node, done);
}

void rl_node_depart(struct durables *durables)
{
    struct node *node = durables->node;
    if (node && !atomic_exchange(&node->has_departed, true))
        release(node, ALL_SHARDS);
}

static void close_node(struct durables *durables)
{
    struct node *node = durables->node;
    if (!node)
        return;
    pthread_mutex_destroy(&node->lock);
    rl_release(durables->system->host.allocator, node);
    durables->node = NULL;
}

const struct service rl_node_service = {
    .open = open_node, .begin = begin, .halt = halt, .close = close_node};
