/* Reading what the database says about nodes: notifications, and lists of epochs. */
#ifndef RELIVE_JOURNAL_POSTGRES_NEWS_H
#define RELIVE_JOURNAL_POSTGRES_NEWS_H

#include "journal/cluster.h"

/* Adds what a notification means for this node; lease.h has their form. True if nodes or shards
 * have changed. Anyone may notify a channel, so other text is passed over. */
bool rl_pg_news_read(const char *text, int64_t node, shard_set held, struct cluster_news *news);

/* From eight bytes for each shard. False, with zeros, if they are not that many. */
bool rl_pg_read_epochs(struct slice bytes, int64_t epochs[SHARD_COUNT]);

#endif
