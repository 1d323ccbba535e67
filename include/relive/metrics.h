/* A system's counts and times, as a structure and as Prometheus text. Room: runtime.
 *
 * The library allocates these structures, and later versions add fields at their ends: read them
 * through the pointers that it gives. All counts start at relive_open. */
#ifndef RELIVE_METRICS_H
#define RELIVE_METRICS_H

#include <relive/projection.h>
#include <relive/system.h>

RELIVE_BEGIN_DECLARATIONS

/* Bucket 0 counts the values up to 1, and bucket i those above 2^(i-1) up to 2^i. The last has all
 * that are larger too. */
typedef struct relive_histogram {
    uint64_t count; /* the sum of the buckets */
    uint64_t sum;   /* of the values, modulo 2^64 */
    const uint64_t *buckets;
    size_t bucket_count;
} relive_histogram;

/* An estimate, within the right bucket, of the value that this fraction of the values do not
 * exceed: 0.99 for p99. It is 0 for NULL or an empty histogram. */
RELIVE_API double relive_histogram_quantile(const relive_histogram *histogram, double fraction);

/* The actors of one stage or kind on one dispatcher, or all the actors of a dispatcher. */
typedef struct relive_meter {
    const char *name; /* of the stage, kind or dispatcher; "" for plain actors without a stage */
    const char *dispatcher;
    uint64_t queue_depth; /* messages that count against the mailboxes' bounds now */
    uint64_t handled;     /* given to a handler, whatever came of it; timers' and answers too */
    uint64_t refused;     /* by a full mailbox */
    uint64_t dropped;     /* by RELIVE_DROP_OLDEST or RELIVE_DROP_NEWEST */
    uint64_t expired;
    uint64_t redirected;
    uint64_t restarts;
    /* Of mail. Where handlers are quick these are sampled, so their counts are estimates. */
    const relive_histogram *wait_ns;    /* in the mailbox */
    const relive_histogram *service_ns; /* in the handler; for a batch, each message's share */
} relive_meter;

/* The store, and its durable actors. */
typedef struct relive_store_metrics {
    uint64_t commits; /* that succeeded; the next three are of these */
    const relive_histogram *batch_turns;
    const relive_histogram *sync_ns; /* to write a batch and sync it */
    uint64_t committed_bytes;        /* of records, before compression */
    uint64_t failed_commits;
    /* Of the replays that brought an actor with a history back. */
    const relive_histogram *recovery_ns;
    uint64_t events_replayed;
    uint64_t snapshots;      /* written */
    uint64_t snapshot_bytes; /* written, after compression */
    uint64_t file_bytes;     /* the size of the store now; 0 if it could not be read */
    uint64_t awake;          /* durable actors that are in memory now */
    uint64_t waking;         /* those that wait, under max_awake, for another to fall asleep */
    uint64_t wakes;          /* starts of durable actors, restarts aside */
    uint64_t sleeps;
} relive_store_metrics;

/* Each message is in one stage or kind, and again in that one's dispatcher. The lists are sorted by
 * name and then by dispatcher, and end in NULL. */
typedef struct relive_metrics {
    const relive_meter *const *stages;
    const relive_meter *const *kinds;
    const relive_meter *const *dispatchers;
    const relive_store_metrics *store;                /* NULL without a store */
    const relive_counts *counts;                      /* as from relive_count */
    const relive_projection_info *const *projections; /* those that are running */
} relive_metrics;

/* From any thread, and after relive_shutdown too. It stops no actor, so figures may be a moment
 * apart; at rest they agree exactly. The result is the caller's to free, and outlives the system.
 */
RELIVE_API relive_status relive_metrics_read(relive_system *system, relive_metrics **metrics,
                                             relive_error *error);
/* Takes NULL. */
RELIVE_API void relive_metrics_free(relive_metrics *metrics);

/* The HTTP Content-Type of the text below. */
#define RELIVE_PROMETHEUS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* The same figures in Prometheus's text format, with a NUL after them. The text is freed with
 * `metrics`. `size` may be NULL. For one thread at a time. */
RELIVE_API relive_status relive_metrics_text(relive_metrics *metrics, const char **text,
                                             size_t *size, relive_error *error);

RELIVE_END_DECLARATIONS
#endif
