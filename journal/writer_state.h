/* The inside of the writer, shared by its files: writer.c takes submissions, commit.c is the step,
 * stream.c keeps each name's numbers, and noted_types.c puts schemas in the log. */
#ifndef RELIVE_JOURNAL_WRITER_STATE_H
#define RELIVE_JOURNAL_WRITER_STATE_H

#include "journal/batch.h"
#include "journal/health.h"
#include "journal/meter.h"
#include "journal/regroup.h"

#include <pthread.h>

enum {
    STREAM_SHARD_BITS = 6,
    STREAM_SHARDS = 1 << STREAM_SHARD_BITS,
    NOTED_TYPE_BUCKETS = 256,
};

/* No failure count ever reaches it. */
#define NEVER_LOADED UINT64_MAX

struct stream {
    /* Under the writer's lock: a relive_head, without its padding. */
    uint64_t seq;
    uint64_t deleted_to;
    uint64_t failures; /* that the head holds under, or NEVER_LOADED */
    bool is_finished : 1;
    bool is_gone : 1;
    bool is_erased : 1;

    uint8_t shard; /* 0 unless the store is shared */
    uint16_t name_size;
    uint32_t mark;        /* the cluster's when the head was read; under the writer's lock */
    uint32_t holders;     /* under its shard's lock */
    _Atomic uint32_t era; /* written under the writer's lock */
    char name[];
};

struct stream_shard {
    pthread_mutex_t lock;
    struct table streams;
};

enum writer_mode {
    WRITER_OPEN,
    WRITER_TURN_LOST, /* memory ran out: all is refused until the step raises the failure count */
    WRITER_REOPENING,
};

struct writer {
    /* Read on every turn and seldom written, so kept off the lines that the lock moves about. */
    const struct host *host;
    struct backend *backend;
    struct cluster *cluster; /* the back end's */
    struct health *health;
    struct task *task; /* NULL once it has stopped */
    size_t max_uncommitted_bytes;
    _Atomic uint64_t failures;         /* written under the lock */
    atomic_bool full;                  /* written under the lock */
    _Atomic uint64_t settled;          /* written by the step */
    _Atomic uint64_t foreign_position; /* the same */
    char apart[CACHE_LINE_BYTES];

    pthread_mutex_t lock;
    enum writer_mode mode;
    bool is_outcome_known; /* the last failure left nothing in the files */
    shard_set sealed;      /* these are about to be released */
    bool is_wake_owed;     /* the open batch has only submissions with `commits_here` */
    uint64_t last_ticket;
    struct batch *open;
    struct batch *committing; /* or NULL; the step's, but for its commands and bytes */
    struct log_watch *watches;
    struct batch batches[2];
    relive_error cause; /* of the last failure. Only the step writes it, under the lock */

    atomic_uint step_calls; /* since the one that is running began, with it; else 0 */

    /* The step's own. */
    int64_t reopen_at; /* DEADLINE_NEVER unless it is reopening */
    uint32_t backoff_ms;
    int64_t commit_ns; /* how long the last commit took */
    struct regroup regroup;
    struct submission probe; /* with which an idle writer finds its lease lost */

    atomic_bool is_store_back; /* so reopening need not sit out its delay */
    uint64_t last_position;    /* of its last commit to a shared store */

    struct store_meter meter;

    struct stream_shard shards[STREAM_SHARDS];

    pthread_mutex_t types_lock; /* taken before `lock` */
    _Atomic(struct noted_type *) types[NOTED_TYPE_BUCKETS];
};

static inline struct slice rl_stream_name(const struct stream *stream)
{
    return rl_slice(stream->name, stream->name_size);
}

/* With the lock held. */
void rl_writer_update_room(struct writer *writer);
/* With the lock held. RELIVE_NOT_STORED, with the cause, while the store is reopening. */
relive_status rl_writer_check_open(const struct writer *writer, relive_error *error);

/* With the lock held. */
void rl_writer_open_watches(struct writer *writer);

/* writer_shards.c, for a writer that has a cluster. */

/* With the lock held. Whether the chain may be submitted, as far as its shards go. */
bool rl_writer_holds_shards(const struct writer *writer, const struct turn_request *first);
/* The writer's cluster_news_fn. */
void rl_writer_hear(void *context, const struct cluster_news *news);

/* Commits and completes the open batch. False if it was empty. */
bool rl_writer_commit_batch(struct writer *writer);
int64_t rl_writer_step(void *context);

void rl_streams_init(struct writer *writer);
void rl_streams_free(struct writer *writer);
void rl_noted_types_free(struct writer *writer);

#endif
