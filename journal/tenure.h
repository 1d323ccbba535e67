/* A tenure: some shards, kept from being handed over while work on them is under way.
 *
 * It does not keep them from being taken. So what is built on it is submitted under its mark, and
 * the writer refuses that if another node has had one of the shards meanwhile. */
#ifndef RELIVE_JOURNAL_TENURE_H
#define RELIVE_JOURNAL_TENURE_H

#include "journal/cluster.h"

struct tenure {
    shard_set shards;
    uint64_t mark;
};

/* Of the wanted shards that are open here: all of them, unless the store is shared. It never waits.
 */
struct tenure rl_tenure_begin(relive_journal *journal, shard_set wanted);
/* Leaves it without shards. It takes one that has none. */
void rl_tenure_end(relive_journal *journal, struct tenure *tenure);
/* Whether all its shards have been held since it began. */
bool rl_tenure_is_intact(const relive_journal *journal, const struct tenure *tenure);

static inline bool rl_shards_have_name(shard_set shards, struct slice name)
{
    return shards == ALL_SHARDS || (shards & rl_shard_bit(rl_shard_of_name(name)));
}

/* RELIVE_OWNED, naming it, unless the name's shard is among them. A NUL follows the name. */
relive_status rl_shards_check_name(shard_set shards, struct slice name, relive_error *error);

/* For shards that are closed: whether none of them is in a tenure any more. */
bool rl_tenures_have_ended(const relive_journal *journal, shard_set shards);

#endif
