/* A writer's lease on shards, which a thread of its own renews. That thread also hears the news.
 *
 * SQL sends news with `announce(text)` (sql/nodes.sql), on a channel of the store's own. It is one
 * of these, with numbers in decimal, and a set of shards as a signed bigint:
 *
 *     commit NODE LIST:SHARDS ...   the log has grown, and these lists got puts in these shards
 *     requests SHARDS NODE          for the holders of the shards, and for the node unless it is 0
 *     replies NODE                  for that node
 *     shards                        nodes or shards have changed
 */
#ifndef RELIVE_JOURNAL_POSTGRES_LEASE_H
#define RELIVE_JOURNAL_POSTGRES_LEASE_H

#include "journal/cluster.h"
#include "journal/postgres/connection.h"

#include <relive/cluster.h>

struct pg_lease;

/* The type of `read_new` in struct cluster_table. */
typedef relive_status pg_read_new_fn(struct cluster *cluster, uint8_t list, shard_set shards,
                                     struct place *after, size_t limit, struct agenda_page *page,
                                     bool *more, relive_error *error);

/* What it points to outlives the lease, but for the reason, which is copied. */
struct pg_lease_plan {
    const struct host *host;
    const struct pg_address *address;
    struct pg_pool *pool;
    struct slice store_id;
    uint32_t lease_ms;
    const char *sole_reason; /* NULL for a node; else why not, as in "it has spawned kinds" */
    pg_read_new_fn *read_new;
    const struct exchange_table *exchange;
    void *owner; /* for rl_pg_lease_owner */
};

/* The schema exists. On return it holds what was free of its share: for a sole owner or a lone
 * node, every shard. RELIVE_OWNED, with the reason, if it cannot be beside those that are there. */
relive_status rl_pg_lease_join(const struct pg_lease_plan *plan, struct pg_lease **joined,
                               relive_error *error);
/* For `reopen`: raises the epochs of what it holds, so that no commit on its way can land, or joins
 * again if it was taken for dead. RELIVE_OWNED as above, and for good if it is a sole owner that
 * was taken for dead, or if another store is in the place of its own. */
relive_status rl_pg_lease_rejoin(struct pg_lease *lease, relive_error *error);
/* Releases every shard, if the server can be reached, and frees it. Takes NULL. */
void rl_pg_lease_close(struct pg_lease *lease);

/* For `backend.cluster`. Its `unclean` is not 0 after a join if the last owner did not close. */
struct cluster *rl_pg_lease_cluster(struct pg_lease *lease);
void *rl_pg_lease_owner(struct cluster *cluster);
/* Above 0. It is the same for as long as the lease is open, and no other node of the store has it.
 */
int64_t rl_pg_lease_node(const struct pg_lease *lease);

/* Binds the three arguments of `fence($1::bigint, $2::bigint[], $3::bigint[])`, for a write to
 * these shards. If one of them is not held, the statement fails with RELIVE_CONFLICT. */
void rl_pg_lease_bind(struct pg_lease *lease, shard_set shards, struct pg_parameters *parameters);
/* The same for the writer's commit, which also fails if any other shard was taken from it, or
 * with `fence_commit` if the node has joined again since. */
void rl_pg_lease_bind_commit(struct pg_lease *lease, shard_set shards,
                             struct pg_parameters *parameters);
/* Binds the text for a commit to `announce`. */
void rl_pg_lease_bind_news(const struct pg_lease *lease, const shard_set puts[AGENDA_LIST_COUNT],
                           struct pg_parameters *parameters);

/* For `list_nodes` in the back end's table. `lease` is NULL for a reader. */
relive_status rl_pg_list_nodes(struct pg_pool *pool, const struct pg_lease *lease,
                               relive_node_fn *each, void *context, relive_error *error);

#endif
