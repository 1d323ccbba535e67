/* A pass goes through the log from its start, up to where it ended when the pass began, and
 * replaces records by what is kept of them. Each step is one short transaction.
 *
 * Any node may rewrite any record, also beside another that does, because:
 * 1. What may be dropped may be dropped for ever, so a judgement is never too old.
 * 2. A step stores nothing unless the records are still as they were read.
 * 3. A remove goes only once the puts that it cancels have: this pass has been over them, or their
 *    shard's row in `passes` is past the remove.
 * A step is fenced all the same, so that a node that has lost its lease stores nothing. */
#ifndef RELIVE_JOURNAL_POSTGRES_PASS_H
#define RELIVE_JOURNAL_POSTGRES_PASS_H

#include "journal/postgres/store.h"

struct pg_pass {
    shard_set shards; /* whose actors' records it rewrites; the store's own are shard 0's */
    uint64_t at;
    uint64_t end;
    uint64_t waste;    /* as in the table `passes` */
    uint64_t clean_to; /* the least position in that table, of the other shards */
    uint64_t dead;     /* how far the waste has risen, at most, since its shards' last passes */
    uint64_t taken;    /* positions that have a record */
    uint64_t bytes;    /* of the table `records` */
};

/* It only reads, so a pass that is not worth making can be dropped. */
relive_status rl_pg_pass_begin(struct pg_store *store, shard_set shards, struct pg_pass *pass,
                               relive_error *error);
/* The keeper's `begin` may be NULL for a pass of all shards. After a failure it can go on. */
relive_status rl_pg_pass_step(struct pg_store *store, struct pg_pass *pass,
                              const struct keeper *keeper, relive_error *error);
/* Once `at` has reached `end`. */
relive_status rl_pg_pass_end(struct pg_store *store, const struct pg_pass *pass,
                             relive_error *error);

#endif
