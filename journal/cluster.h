/* A store that several processes write to: which part of it is this one's.
 *
 * Every name belongs to one of a fixed number of shards, and so does every entry of the agenda, by
 * its owner. A process that has the store open for writing is a node, and holds shards by a lease.
 *
 * Invariants:
 * 1. Safety rests on epochs alone, and never on a clock. A shard's epoch rises whenever it changes
 *    hands and whenever its holder reconnects, and a write under an older one stores nothing.
 * 2. A node gives a shard up in three steps: it closes it to new work, waits until nothing of it is
 *    under way, and releases it. That fails no turn, and leaves the other shards' actors alone.
 * 3. A node that finds a shard taken from it has a failed commit: the writer's count rises.
 * 4. What was read of a shard is good only while the shard has been held since before the read. */
#ifndef RELIVE_JOURNAL_CLUSTER_H
#define RELIVE_JOURNAL_CLUSTER_H

#include "journal/agenda.h"

#include <stdatomic.h>

/* Part of the stored format. */
enum {
    SHARD_COUNT = 64,
    AGENDA_LIST_COUNT = 16
};

/* A bit for each shard. */
typedef uint64_t shard_set;
#define ALL_SHARDS UINT64_MAX

static inline unsigned rl_shard_of_owner(struct digest owner)
{
    return (unsigned)(owner.low % SHARD_COUNT);
}

static inline unsigned rl_shard_of_name(struct slice name)
{
    return rl_shard_of_owner(rl_digest(name));
}

static inline shard_set rl_shard_bit(unsigned shard)
{
    return (shard_set)1 << shard;
}

/* What other nodes may have done. News can be late or false, but polling makes up for any loss. */
struct cluster_news {
    bool has_log_grown;
    shard_set puts[AGENDA_LIST_COUNT]; /* for each list, the shards that may have new entries */
    bool has_requests;                 /* for this node or its shards; see journal/exchange.h */
    bool has_replies;
    bool have_shards_changed; /* the fields of struct cluster have */
    bool is_back;             /* the lease is renewed, after a time in which it could not be */
};

void rl_cluster_news_add(struct cluster_news *sum, const struct cluster_news *news);
/* For a poll: others may have done anything. */
void rl_cluster_news_suspect_all(struct cluster_news *news);
bool rl_cluster_news_has_any(const struct cluster_news *news);

enum cluster_listener {
    LISTENER_WRITER,
    LISTENER_RUNTIME, /* which passes it on to its services */
    LISTENER_COUNT
};

/* Runs on a thread of the back end's, and must neither wait nor call `listen`. */
typedef void cluster_news_fn(void *context, const struct cluster_news *news);

/* The back end's, which keeps the fields current. */
struct cluster {
    const struct cluster_table *table;
    const struct exchange_table *exchange;
    bool is_sole; /* it holds every shard for as long as it is open, and keeps other nodes out */

    atomic_bool is_lost;       /* its shards were taken: it holds none until the writer reopens */
    _Atomic shard_set held;    /* it may write to these */
    _Atomic shard_set surplus; /* of those, what it is asked to give up */
    _Atomic shard_set open;    /* of those held, where new work may begin: set by the runtime */
    _Atomic shard_set unclean; /* of those held, what came from a node that did not release it */
    _Atomic uint64_t mark;     /* rises before a shard is added to `held` */
    _Atomic uint64_t held_since[SHARD_COUNT]; /* the mark at that time */
    /* The database's clock, less the monotonic one, lies between these two. */
    _Atomic int64_t clock_offset_us;
    _Atomic int64_t highest_clock_offset_us;
};

struct cluster_table {
    /* For the writer alone, in place of a commit without turns: fails as a commit does, unless the
     * epochs of all that is held were still current after the call began. */
    relive_status (*confirm)(struct cluster *cluster, relive_error *error);
    /* For the writer alone, so that no commit runs meanwhile: takes them out of `held` at once, and
     * tells the database in the background. */
    void (*release)(struct cluster *cluster, shard_set shards);
    /* Takes no more shards, and has the other nodes share them out without it. */
    void (*leave)(struct cluster *cluster);
    /* NULL ends it, and waits for a call that is running. */
    void (*listen)(struct cluster *cluster, enum cluster_listener who, cluster_news_fn *hear,
                   void *context);
    /* Fills an empty page with the list's entries in these shards that were put after a place, in
     * the order of their places. `after` moves on, also past the puts of other shards, but never
     * past the log's end: a damaged entry that lies beyond leaves it there, at index UINT32_MAX. */
    relive_status (*read_new)(struct cluster *cluster, uint8_t list, shard_set shards,
                              struct place *after, size_t limit, struct agenda_page *page,
                              bool *more, relive_error *error);
};

/* NULL for a store that has one owner, and for a reader. The calls below take NULL, which holds
 * everything for ever, and only read atomics. */
struct cluster *rl_journal_cluster(const relive_journal *journal);

/* Whether other nodes may be writing too. */
static inline bool rl_cluster_is_shared(const struct cluster *cluster)
{
    return cluster && !cluster->is_sole;
}

static inline shard_set rl_cluster_open_shards(const struct cluster *cluster)
{
    return rl_cluster_is_shared(cluster) ? atomic_load(&cluster->open) & atomic_load(&cluster->held)
                                         : ALL_SHARDS;
}

/* Take it before reading what a turn is to rest on. */
static inline uint64_t rl_cluster_mark(const struct cluster *cluster)
{
    return cluster ? atomic_load(&cluster->mark) : 0;
}

static inline bool rl_cluster_has_held_since(const struct cluster *cluster, unsigned shard,
                                             uint64_t mark)
{
    /* A sole owner that loses its shards loses all, and the writer's count tells of that. */
    return !rl_cluster_is_shared(cluster) || ((atomic_load(&cluster->held) & rl_shard_bit(shard)) &&
                                              atomic_load(&cluster->held_since[shard]) <= mark);
}

#endif
