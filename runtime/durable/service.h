/* A mechanism that works in the background of a system with a store. */
#ifndef RELIVE_RUNTIME_DURABLE_SERVICE_H
#define RELIVE_RUNTIME_DURABLE_SERVICE_H

#include "journal/cluster.h"

struct durables;

/* Each but `open` and `close` may be NULL. `halt` and `close` also run after an `open` that failed
 * or was never reached. */
struct service {
    /* Checks its options, before the store is touched. */
    relive_status (*check)(struct durables *durables, relive_error *error);
    /* The journal is open. It must not wake an actor yet. */
    relive_status (*open)(struct durables *durables, relive_error *error);
    /* Every service is open, and relive_open is about to succeed. */
    void (*begin)(struct durables *durables);
    /* A shutdown begins, perhaps not for the first time. When this returns, the service starts no
     * more work and its task has stopped; but actors still run, and its submissions complete. */
    void (*halt)(struct durables *durables);
    /* Every actor has ended and every submission has completed. The journal is still open. */
    void (*close)(struct durables *durables);

    /* The rest is only for a node of a shared store, between `begin` and `halt`. A service has no
     * shard until it gains it. These are called one at a time, with no lock held, and never wait.
     */

    /* They are open. `unclean` are those whose last holder may have died at work. */
    void (*gain)(struct durables *durables, shard_set shards, shard_set unclean);
    /* They are closed, and may be held no more: it is to begin nothing new in them. */
    void (*lose)(struct durables *durables, shard_set shards);
    /* Asked again and again after `lose`: whether nothing of them is under way any more. */
    bool (*is_quiet)(struct durables *durables, shard_set shards);
    void (*hear)(struct durables *durables, const struct cluster_news *news);
};

#endif
