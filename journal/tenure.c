/* Counting the tenures of each shard. */
#include "journal/tenure.h"

#include "journal/handle.h"

static void count(relive_journal *journal, shard_set shards, int change)
{
    for (; shards; shards &= shards - 1)
        atomic_fetch_add(&journal->tenures[__builtin_ctzll(shards)], change);
}

struct tenure rl_tenure_begin(relive_journal *journal, shard_set wanted)
{
    const struct cluster *cluster = rl_journal_cluster(journal);
    if (!rl_cluster_is_shared(cluster))
        return (struct tenure){.shards = wanted, .mark = UINT64_MAX};
    /* It counts and then looks, and a hand-over closes and then looks, so one sees the other. */
    wanted &= rl_cluster_open_shards(cluster);
    count(journal, wanted, 1);
    shard_set open = wanted & rl_cluster_open_shards(cluster);
    count(journal, wanted & ~open, -1);
    return (struct tenure){.shards = open, .mark = rl_cluster_mark(cluster)};
}

void rl_tenure_end(relive_journal *journal, struct tenure *tenure)
{
    if (tenure->shards && rl_cluster_is_shared(rl_journal_cluster(journal)))
        count(journal, tenure->shards, -1);
    tenure->shards = 0;
}

bool rl_tenure_is_intact(const relive_journal *journal, const struct tenure *tenure)
{
    const struct cluster *cluster = rl_journal_cluster(journal);
    for (shard_set rest = rl_cluster_is_shared(cluster) ? tenure->shards : 0; rest;
         rest &= rest - 1)
        if (!rl_cluster_has_held_since(cluster, (unsigned)__builtin_ctzll(rest), tenure->mark))
            return false;
    return true;
}

relive_status rl_shards_check_name(shard_set shards, struct slice name, relive_error *error)
{
    if (rl_shards_have_name(shards, name))
        return RELIVE_OK;
    return rl_fail(error, RELIVE_OWNED,
                   QUOTED " is in shard %u, which this node does not hold; make the call on the "
                          "node that does, or use the `relive` command",
                   (const char *)name.data, rl_shard_of_name(name));
}

bool rl_tenures_have_ended(const relive_journal *journal, shard_set shards)
{
    for (; shards; shards &= shards - 1)
        if (atomic_load(&journal->tenures[__builtin_ctzll(shards)]))
            return false;
    return true;
}
