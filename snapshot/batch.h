/* One commit's changes to snapshots: the new ones, and those that they make needless.
 *
 * Pruning keeps an actor's newest `keep` that are not known to be damaged. It also keeps the newest
 * that is intact and not partial, however old: once events are deleted, that one is their only
 * trace. The rule does not ask whether any are, so it cannot race with a deletion. */
#ifndef RELIVE_SNAPSHOT_BATCH_H
#define RELIVE_SNAPSHOT_BATCH_H

#include "snapshot/content.h"
#include "snapshot/coverage.h"

/* Reusable. For one thread at a time. */
struct snapshot_batch {
    relive_journal *journal;
    uint64_t mark; /* the cluster's, when it was made: it changes no shard that was gained later */
    struct snapshot_encoder encoder;
    struct snapshot_list stored; /* of the actor that is being added */
    struct buffer contents;      /* of the changes, one after the other */
    struct snapshot_change *changes;
    size_t count;
    size_t capacity;
    /* After a commit, until more is added: those that it left out, for pins or for their shards. */
    const struct snapshot_change *spared;
    size_t spared_count;
};

/* Make it before reading what its changes are to rest on. */
struct snapshot_batch rl_snapshot_batch(relive_journal *journal);
/* Leaves it empty and usable. */
void rl_snapshot_batch_free(struct snapshot_batch *batch);

/* Adds one actor's new snapshots, newest first, and prunes to `keep` (0 for no pruning). One that
 * would be pruned at once is not even compressed. Each actor is added at most once to a commit, and
 * its name is borrowed until then. After a failure the batch is as it was. */
relive_status rl_snapshot_batch_add(struct snapshot_batch *batch,
                                    const struct new_snapshot *const *snapshots, size_t count,
                                    uint32_t keep, relive_error *error);

/* The name is borrowed until the commit. */
relive_status rl_snapshot_batch_remove(struct snapshot_batch *batch, struct slice name,
                                       uint64_t seq, relive_error *error);

/* Makes all the changes durable or none, but for those to pinned snapshots, and empties the batch
 * either way. */
relive_status rl_snapshot_batch_commit(struct snapshot_batch *batch, relive_error *error);

/* Waits until a state's schema is durable, so that a tool can print any snapshot that it finds.
 * `descriptor` may be NULL. */
relive_status rl_snapshot_store_schema(relive_journal *journal,
                                       const ProtobufCMessageDescriptor *descriptor,
                                       relive_error *error);

#endif
