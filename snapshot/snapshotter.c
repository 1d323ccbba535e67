/* Snapshots on their way to the disk: they gather for a moment, then share a commit.
 *
 * Whoever sets `storing` owns the batch, and has taken all jobs that were submitted before. */
#include "snapshot/snapshotter.h"

#include "base/error.h"
#include "base/hash.h"
#include "journal/cluster.h"
#include "snapshot/batch.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

enum {
    /* A commit costs syncs that compete with the journal's, and nobody waits for a snapshot. */
    LINGER_MS = 100,
    MOST_HELD_BYTES = 32 << 20,
    HURRY_BYTES = MOST_HELD_BYTES / 2, /* from here on it does not linger */
    /* A commit of snapshots holds up the back end's other work, and its sync the journal's, so a
     * large one is cut. However small a change is, it may rewrite a page of its own. */
    COMMIT_BYTES = 4 << 20,
    COMMIT_CHANGES = COMMIT_BYTES / 4096,
};

struct snapshot_job {
    struct new_snapshot snapshot;
    struct snapshot_job *older;
    uint64_t order; /* of submission */
    uint64_t place; /* among the stored ones; set just before sorting */
    uint64_t mark;  /* the cluster's, when it was taken */
    size_t size;    /* of all of it */
    uint32_t keep;
    uint8_t bytes[]; /* the name, a NUL, the state */
};

struct flush_waiter {
    struct flush_waiter *next;
    struct latch latch;
};

struct snapshotter {
    const struct host *host;
    struct task *task;
    struct snapshot_batch batch;
    atomic_size_t held_bytes;

    pthread_mutex_t mutex; /* guards the rest */
    struct snapshot_job *newest;
    size_t waiting_bytes;
    uint64_t submissions;
    int64_t due;
    bool storing;
    struct flush_waiter *waiters;
};

struct snapshot_job *rl_snapshot_job_create(struct snapshotter *snapshotter,
                                            const struct snapshot_request *request)
{
    size_t size = sizeof(struct snapshot_job) + request->name.size + 1 + request->state.size;
    struct snapshot_job *job = rl_allocate(snapshotter->host->allocator, size);
    if (!job)
        return NULL;
    *job = (struct snapshot_job){
        .mark = rl_cluster_mark(rl_journal_cluster(snapshotter->batch.journal)),
        .size = size,
        .keep = request->keep};
    uint8_t *state = rl_put_slice(job->bytes, request->name);
    *state++ = '\0';
    rl_put_slice(state, request->state);
    job->snapshot = (struct new_snapshot){.entry = {.name = {job->bytes, request->name.size},
                                                    .seq = request->seq,
                                                    .time = rl_wall_us(snapshotter->host),
                                                    .state_version = request->state_version,
                                                    .partial_for = request->partial_for},
                                          .state = {state, request->state.size},
                                          .has_latest_time = request->has_latest_time,
                                          .latest_time = request->latest_time};
    /* Relaxed here and below: the count orders nothing. */
    atomic_fetch_add_explicit(&snapshotter->held_bytes, size, memory_order_relaxed);
    return job;
}

void rl_snapshot_job_discard(struct snapshotter *snapshotter, struct snapshot_job *job)
{
    if (!job)
        return;
    atomic_fetch_sub_explicit(&snapshotter->held_bytes, job->size, memory_order_relaxed);
    rl_release(snapshotter->host->allocator, job);
}

bool rl_snapshotter_has_room(const struct snapshotter *snapshotter)
{
    return atomic_load_explicit(&snapshotter->held_bytes, memory_order_relaxed) <= MOST_HELD_BYTES;
}

void rl_snapshotter_submit(struct snapshotter *snapshotter, struct snapshot_job *job,
                           uint64_t position)
{
    if (!job->snapshot.entry.seq) { /* it covers nothing: a fresh state is as good */
        rl_snapshot_job_discard(snapshotter, job);
        return;
    }
    job->snapshot.entry.position = position;
    pthread_mutex_lock(&snapshotter->mutex);
    int64_t due_before = snapshotter->due;
    job->order = ++snapshotter->submissions;
    job->older = snapshotter->newest;
    snapshotter->newest = job;
    snapshotter->waiting_bytes += job->size;
    if (snapshotter->waiting_bytes >= HURRY_BYTES)
        snapshotter->due = DEADLINE_NOW;
    else if (!job->older)
        snapshotter->due = rl_deadline_in(snapshotter->host, LINGER_MS);
    bool is_sooner = snapshotter->due < due_before;
    pthread_mutex_unlock(&snapshotter->mutex);
    if (is_sooner)
        rl_task_wake(snapshotter->task);
}

/* ---- Storing ---- */

static const struct snapshot_job *job_of(const struct new_snapshot *snapshot)
{
    return (const struct snapshot_job *)(const void *)snapshot; /* its first member */
}

/* LMDB keeps snapshots by this hash. In its order, each page is rewritten by one commit of a round,
 * and not by all. */
static uint64_t place_of(struct slice name)
{
    uint8_t hash[16];
    rl_hash_wide(name, hash);
    return rl_get_u64(hash);
}

static int by_actor_and_newest_first(const void *left, const void *right)
{
    const struct new_snapshot *a = *(const struct new_snapshot *const *)left;
    const struct new_snapshot *b = *(const struct new_snapshot *const *)right;
    if (job_of(a)->place != job_of(b)->place)
        return job_of(a)->place < job_of(b)->place ? -1 : 1;
    int order = strcmp((const char *)a->entry.name.data, (const char *)b->entry.name.data);
    if (order)
        return order;
    if (a->entry.seq != b->entry.seq)
        return a->entry.seq > b->entry.seq ? -1 : 1;
    return (job_of(a)->order < job_of(b)->order) - (job_of(a)->order > job_of(b)->order);
}

static void warn(const struct snapshotter *snapshotter, const struct snapshot_entry *entry,
                 bool with_others, const relive_error *error)
{
    const char *actor = (const char *)entry->name.data;
    rl_log(snapshotter->host, RELIVE_LOG_WARNING, error->status, actor,
           "the snapshot of " QUOTED " at %" PRIu64 "%s was not stored, so recovery will replay "
           "more events: %s",
           actor, entry->seq, with_others ? ", like the others of its commit," : "",
           error->message);
}

static void commit(struct snapshotter *snapshotter)
{
    struct snapshot_batch *batch = &snapshotter->batch;
    if (!batch->count)
        return;
    struct snapshot_entry first = batch->changes[0].entry;
    bool with_others = !rl_slice_equal(first.name, batch->changes[batch->count - 1].entry.name);
    relive_error error;
    if (rl_snapshot_batch_commit(batch, &error) != RELIVE_OK)
        warn(snapshotter, &first, with_others, &error);
}

static void store_sorted(struct snapshotter *snapshotter, const struct new_snapshot **snapshots,
                         size_t count)
{
    struct snapshot_batch *batch = &snapshotter->batch;
    for (size_t first = 0, end; first < count; first = end) {
        const struct snapshot_entry *newest = &snapshots[first]->entry;
        for (end = first + 1; end < count; end++)
            if (!rl_slice_equal(snapshots[end]->entry.name, newest->name))
                break;
        relive_error error;
        if (rl_snapshot_batch_add(batch, snapshots + first, end - first,
                                  job_of(snapshots[first])->keep, &error) != RELIVE_OK)
            warn(snapshotter, newest, false, &error);
        if (batch->contents.size >= COMMIT_BYTES || batch->count >= COMMIT_CHANGES)
            commit(snapshotter);
    }
    commit(snapshotter);
}

/* Another node may have erased the actor since; and the database would refuse the whole commit. */
static bool has_moved(const struct snapshotter *snapshotter, const struct snapshot_job *job)
{
    const struct cluster *cluster = rl_journal_cluster(snapshotter->batch.journal);
    if (!rl_cluster_is_shared(cluster)) /* a sole owner's mark rises only when it was ousted */
        return rl_cluster_mark(cluster) != job->mark;
    return !rl_cluster_has_held_since(cluster, rl_shard_of_name(job->snapshot.entry.name),
                                      job->mark);
}

/* Frees the jobs, whatever becomes of them. */
static void store(struct snapshotter *snapshotter, struct snapshot_job *newest)
{
    const struct allocator *allocator = snapshotter->host->allocator;
    size_t count = 0;
    for (const struct snapshot_job *job = newest; job; job = job->older)
        count++;
    const struct new_snapshot **snapshots = rl_allocate_zeroed(allocator, count, sizeof *snapshots);
    if (snapshots) {
        count = 0;
        snapshotter->batch.mark = rl_cluster_mark(rl_journal_cluster(snapshotter->batch.journal));
        for (struct snapshot_job *job = newest; job; job = job->older) {
            job->place = place_of(job->snapshot.entry.name);
            if (!has_moved(snapshotter, job))
                snapshots[count++] = &job->snapshot;
        }
        qsort(snapshots, count, sizeof *snapshots, by_actor_and_newest_first);
        store_sorted(snapshotter, snapshots, count);
        rl_release(allocator, snapshots);
    } else {
        relive_error error;
        (void)rl_no_memory(&error);
        warn(snapshotter, &newest->snapshot.entry, count > 1, &error);
    }
    for (struct snapshot_job *older; newest; newest = older) {
        older = newest->older;
        rl_snapshot_job_discard(snapshotter, newest);
    }
}

/* Called with the mutex held, while nobody is storing. It lets go of the mutex meanwhile. */
static void store_waiting(struct snapshotter *snapshotter)
{
    struct snapshot_job *newest = snapshotter->newest;
    if (!newest)
        return;
    snapshotter->newest = NULL;
    snapshotter->waiting_bytes = 0;
    snapshotter->due = DEADLINE_NEVER;
    snapshotter->storing = true;
    pthread_mutex_unlock(&snapshotter->mutex);
    store(snapshotter, newest);
    pthread_mutex_lock(&snapshotter->mutex);
    snapshotter->storing = false;
    while (snapshotter->waiters) {
        struct flush_waiter *waiter = snapshotter->waiters;
        snapshotter->waiters = waiter->next;
        rl_latch_open(&waiter->latch);
    }
}

static int64_t step(void *context)
{
    struct snapshotter *snapshotter = context;
    pthread_mutex_lock(&snapshotter->mutex);
    if (!snapshotter->storing && snapshotter->due <= rl_monotonic_ns(snapshotter->host))
        store_waiting(snapshotter);
    /* A flush that is storing wakes the task when it is done. */
    int64_t due = snapshotter->storing ? DEADLINE_NEVER : snapshotter->due;
    pthread_mutex_unlock(&snapshotter->mutex);
    return due;
}

/* Called with the mutex held, which it lets go of meanwhile. False if the executor gave up. */
static bool wait_for_storing(struct snapshotter *snapshotter)
{
    struct flush_waiter waiter = {.next = snapshotter->waiters};
    snapshotter->waiters = &waiter;
    pthread_mutex_unlock(&snapshotter->mutex);
    bool done = rl_wait(snapshotter->host, &waiter.latch, DEADLINE_NEVER);
    pthread_mutex_lock(&snapshotter->mutex);
    if (snapshotter->waiters == &waiter) /* only with one thread, so none can be on top of it */
        snapshotter->waiters = waiter.next;
    return done;
}

void rl_snapshotter_flush(struct snapshotter *snapshotter)
{
    pthread_mutex_lock(&snapshotter->mutex);
    /* The round that is under way may have begun before the last submission; the next has not. */
    for (int round = 0; round < 2; round++) {
        if (!snapshotter->storing) {
            store_waiting(snapshotter);
            break;
        }
        if (!wait_for_storing(snapshotter))
            break;
    }
    bool has_more = snapshotter->newest != NULL;
    pthread_mutex_unlock(&snapshotter->mutex);
    if (has_more && snapshotter->task)
        rl_task_wake(snapshotter->task);
}

relive_status rl_snapshotter_open(relive_journal *journal, struct snapshotter **snapshotter,
                                  relive_error *error)
{
    relive_status status = rl_journal_check_writable(journal, error);
    if (status != RELIVE_OK)
        return status;
    const struct host *host = rl_journal_host(journal);
    struct snapshotter *opened = rl_allocate(host->allocator, sizeof *opened);
    if (!opened)
        return rl_no_memory(error);
    *opened = (struct snapshotter){.host = host,
                                   .batch = rl_snapshot_batch(journal),
                                   .mutex = PTHREAD_MUTEX_INITIALIZER,
                                   .due = DEADLINE_NEVER};
    status = rl_task_start(host, "relive-snapshot", step, opened, &opened->task, error);
    if (status != RELIVE_OK) {
        rl_release(host->allocator, opened);
        return status;
    }
    *snapshotter = opened;
    return RELIVE_OK;
}

void rl_snapshotter_close(struct snapshotter *snapshotter)
{
    if (!snapshotter)
        return;
    rl_task_stop(snapshotter->task);
    snapshotter->task = NULL;
    rl_snapshotter_flush(snapshotter);
    rl_snapshot_batch_free(&snapshotter->batch);
    pthread_mutex_destroy(&snapshotter->mutex);
    rl_release(snapshotter->host->allocator, snapshotter);
}
