/* Each name's numbers, shared by all who write under it. */
#include "journal/writer_state.h"

#include "base/error.h"
#include "base/hash.h"
#include "journal/lookup.h"

#include <relive/limits.h>

_Static_assert(RELIVE_MAX_NAME_BYTES <= UINT16_MAX, "a stream's `name_size` is too narrow");

void rl_streams_init(struct writer *writer)
{
    for (size_t i = 0; i < STREAM_SHARDS; i++) {
        pthread_mutex_init(&writer->shards[i].lock, NULL);
        writer->shards[i].streams = rl_table(writer->host->allocator);
    }
}

void rl_streams_free(struct writer *writer)
{
    for (size_t i = 0; i < STREAM_SHARDS; i++) {
        rl_table_free_items(&writer->shards[i].streams);
        pthread_mutex_destroy(&writer->shards[i].lock);
    }
}

/* By the high bits, because the table goes by the low ones. */
static struct stream_shard *shard_of(struct writer *writer, uint64_t hash)
{
    return &writer->shards[hash >> (64 - STREAM_SHARD_BITS)];
}

static struct stream *find_or_add(const struct writer *writer, struct table *streams, uint64_t hash,
                                  struct slice name)
{
    struct table_search search = rl_table_search(streams, hash);
    struct stream *stream;
    while ((stream = rl_table_match(streams, &search)))
        if (rl_slice_equal(rl_stream_name(stream), name))
            return stream;
    stream = rl_allocate(streams->allocator, sizeof *stream + name.size + 1);
    if (!stream)
        return NULL;
    *stream = (struct stream){.failures = NEVER_LOADED, .name_size = (uint16_t)name.size};
    if (rl_cluster_is_shared(writer->cluster))
        stream->shard = (uint8_t)rl_shard_of_name(name);
    *rl_put_slice((uint8_t *)stream->name, name) = 0;
    if (rl_table_insert(streams, hash, stream))
        return stream;
    rl_release(streams->allocator, stream);
    return NULL;
}

relive_status rl_stream_open(struct writer *writer, struct slice name, struct stream **stream,
                             relive_error *error)
{
    uint64_t hash = rl_hash(name, 0);
    struct stream_shard *shard = shard_of(writer, hash);
    pthread_mutex_lock(&shard->lock);
    struct stream *opened = find_or_add(writer, &shard->streams, hash, name);
    if (opened)
        opened->holders++;
    pthread_mutex_unlock(&shard->lock);
    if (!opened)
        return rl_no_memory(error);
    *stream = opened;
    return RELIVE_OK;
}

void rl_stream_close(struct writer *writer, struct stream *stream)
{
    if (!stream)
        return;
    uint64_t hash = rl_hash(rl_stream_name(stream), 0);
    struct stream_shard *shard = shard_of(writer, hash);
    pthread_mutex_lock(&shard->lock);
    bool is_last = --stream->holders == 0;
    if (is_last)
        rl_table_remove(&shard->streams, hash, stream);
    pthread_mutex_unlock(&shard->lock);
    if (is_last)
        rl_release(writer->host->allocator, stream);
}

static relive_head head_of(const struct stream *stream)
{
    return (relive_head){.seq = stream->seq,
                         .deleted_to = stream->deleted_to,
                         .finished = stream->is_finished,
                         .gone = stream->is_gone,
                         .erased = stream->is_erased};
}

relive_head rl_stream_head(struct writer *writer, const struct stream *stream)
{
    pthread_mutex_lock(&writer->lock);
    relive_head head = head_of(stream);
    pthread_mutex_unlock(&writer->lock);
    return head;
}

void rl_stream_assume(struct writer *writer, struct stream *stream, uint64_t seq, uint64_t failures)
{
    pthread_mutex_lock(&writer->lock);
    if (stream->failures == NEVER_LOADED && failures == rl_writer_failures(writer)) {
        stream->seq = seq;
        stream->failures = failures;
    }
    pthread_mutex_unlock(&writer->lock);
}

static bool is_loaded(const struct writer *writer, const struct stream *stream)
{
    return stream->failures == rl_writer_failures(writer) &&
           rl_cluster_has_held_since(writer->cluster, stream->shard, stream->mark);
}

/* With the lock held. */
static relive_status check_may_load(const struct writer *writer, const struct stream *stream,
                                    relive_error *error)
{
    relive_status status = rl_writer_check_open(writer, error);
    if (status != RELIVE_OK ||
        rl_cluster_has_held_since(writer->cluster, stream->shard, UINT64_MAX))
        return status;
    return rl_fail(error, RELIVE_OWNED,
                   QUOTED " is in shard %u, which this node does not hold; use the node that does",
                   stream->name, stream->shard);
}

/* The back end is read outside the lock. What it says counts only if the failure count stood still
 * and the shard stayed meanwhile, and nobody else loaded the stream first: they may have submitted
 * turns since. */
relive_status rl_stream_load(struct writer *writer, struct stream *stream, relive_head *head,
                             uint64_t *failures, relive_error *error)
{
    relive_head stored = {0};
    relive_status read = RELIVE_OK;
    for (uint64_t read_under = NEVER_LOADED, mark = 0;;) {
        pthread_mutex_lock(&writer->lock);
        uint64_t current = rl_writer_failures(writer);
        relive_status status = check_may_load(writer, stream, error);
        if (!is_loaded(writer, stream) && read_under == current &&
            rl_cluster_has_held_since(writer->cluster, stream->shard, mark)) {
            status = read;
            if (read == RELIVE_OK) {
                stream->seq = stored.seq;
                stream->deleted_to = stored.deleted_to;
                stream->is_finished = stored.finished;
                stream->is_gone = stored.gone;
                stream->is_erased = stored.erased;
                stream->failures = current;
                stream->mark = (uint32_t)mark;
            }
        }
        bool loaded = is_loaded(writer, stream);
        if (loaded) {
            *head = head_of(stream);
            *failures = current;
        }
        pthread_mutex_unlock(&writer->lock);
        if (loaded || status != RELIVE_OK)
            return status;
        read_under = current;
        mark = rl_cluster_mark(writer->cluster);
        read = rl_lookup_head(writer->backend, writer->host->allocator, rl_stream_name(stream),
                              &stored, error);
    }
}

bool rl_writer_only_reads(struct writer *writer, uint64_t *failures)
{
    pthread_mutex_lock(&writer->lock);
    /* Under leases, a read needs the store as much as a write does. */
    bool only_reads =
        writer->mode == WRITER_REOPENING && writer->is_outcome_known && !writer->cluster;
    *failures = rl_writer_failures(writer);
    pthread_mutex_unlock(&writer->lock);
    return only_reads;
}

uint32_t rl_stream_era(const struct stream *stream)
{
    return atomic_load(&stream->era);
}

void rl_stream_hold(struct writer *writer, struct stream *stream, enum stream_hold hold)
{
    pthread_mutex_lock(&writer->lock);
    uint32_t unit = hold == HOLD_ERASED ? HOLD_ERASED : HOLD_STEPS;
    uint32_t era = rl_stream_era(stream) / unit * unit;
    atomic_store(&stream->era, era + (hold == HOLD_NONE ? HOLD_STEPS : hold));
    pthread_mutex_unlock(&writer->lock);
}
