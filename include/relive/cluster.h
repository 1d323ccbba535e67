/* The processes that write to a store in PostgreSQL, and the shards that each holds.
 * Room: journal. */
#ifndef RELIVE_CLUSTER_H
#define RELIVE_CLUSTER_H

#include <relive/journal.h>

RELIVE_BEGIN_DECLARATIONS

/* Durable actors' names are spread over this many shards. */
#define RELIVE_SHARD_COUNT 64

/* One process that writes to the store. */
typedef struct relive_node {
    uint64_t id;
    const char *host;
    int64_t pid;
    int64_t lease_left_ms;   /* on the database's clock; below 0 once it has run out */
    bool alive;              /* false if the next node to look may take its shards */
    bool this_one;           /* it is the journal that was asked */
    bool leaving;            /* it is handing its shards over */
    const char *sole_reason; /* why it keeps other nodes out; NULL if it does not */
    uint32_t shard_count;
    uint64_t epochs[RELIVE_SHARD_COUNT]; /* of each shard that it holds; 0 for the others */
} relive_node;

/* Runs on the caller's thread, outside any transaction. The node is lent. Any status but RELIVE_OK
 * ends the listing, which then returns it. */
typedef relive_status relive_node_fn(void *context, const relive_node *node);

/* Lists the nodes as of one moment, oldest first. A shard that none of them holds is free. It works
 * on a journal opened with RELIVE_READ too. A store in a folder has no nodes. */
RELIVE_API relive_status relive_list_nodes(relive_journal *journal, relive_node_fn *each,
                                           void *context, relive_error *error);

/* The shard that a durable actor's name belongs to. RELIVE_SHARD_COUNT for NULL. */
RELIVE_API uint32_t relive_shard_of(const char *actor);

RELIVE_END_DECLARATIONS

#endif
