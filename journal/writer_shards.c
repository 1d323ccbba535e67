/* The writer of a node: which shards it takes turns for, and how it gives them up. */
#include "journal/writer_state.h"

static bool holds(const struct writer *writer, shard_set shards, uint64_t mark)
{
    if (shards & writer->sealed)
        return false;
    for (; shards; shards &= shards - 1)
        if (!rl_cluster_has_held_since(writer->cluster, (unsigned)__builtin_ctzll(shards), mark))
            return false;
    return true;
}

bool rl_writer_holds_shards(const struct writer *writer, const struct turn_request *first)
{
    for (const struct turn_request *each = first; each; each = each->next) {
        const struct stream *stream = each->stream;
        if (!holds(writer, each->shards, each->mark) ||
            (stream && !holds(writer, rl_shard_bit(stream->shard), stream->mark)))
            return false;
    }
    return true;
}

void rl_writer_hear(void *context, const struct cluster_news *news)
{
    struct writer *writer = context;
    if (news->has_log_grown) {
        pthread_mutex_lock(&writer->lock);
        rl_writer_open_watches(writer);
        pthread_mutex_unlock(&writer->lock);
    }
    if (news->is_back)
        atomic_store(&writer->is_store_back, true);
    if (news->is_back || atomic_load(&writer->cluster->is_lost))
        rl_task_wake(writer->task);
}

void rl_writer_seal_shards(struct writer *writer, shard_set shards)
{
    pthread_mutex_lock(&writer->lock);
    writer->sealed |= shards;
    pthread_mutex_unlock(&writer->lock);
    (void)rl_writer_commit(writer, &(struct turn_request){.only_waits = true}, NULL);
}

struct release {
    struct submission submission;
    struct writer *writer;
    shard_set shards;
    struct latch done;
};

/* In the step, and so between commits: one that named a released shard's epoch would fail. */
static void release_now(struct submission *first, const char *cause)
{
    (void)cause;
    for (struct submission *next; first; first = next) {
        next = first->next;
        struct release *release = CONTAINER_OF(first, struct release, submission);
        struct writer *writer = release->writer;
        writer->cluster->table->release(writer->cluster, release->shards);
        pthread_mutex_lock(&writer->lock);
        writer->sealed &= ~release->shards;
        pthread_mutex_unlock(&writer->lock);
        rl_latch_open(&release->done);
    }
}

void rl_writer_release_shards(struct writer *writer, shard_set shards)
{
    struct release release = {
        .submission.complete = release_now, .writer = writer, .shards = shards};
    rl_writer_submit(writer, &(struct turn_request){.only_waits = true}, &release.submission);
    while (!rl_wait(writer->host, &release.done, DEADLINE_NEVER)) /* the writer holds it */
        continue;
}
