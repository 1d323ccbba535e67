/* Sums of news, and the public calls about nodes. */
#include "journal/cluster.h"

#include "journal/handle.h"

_Static_assert(SHARD_COUNT == RELIVE_SHARD_COUNT, "the public number of shards is another");

void rl_cluster_news_add(struct cluster_news *sum, const struct cluster_news *news)
{
    sum->has_log_grown |= news->has_log_grown;
    for (size_t list = 0; list < AGENDA_LIST_COUNT; list++)
        sum->puts[list] |= news->puts[list];
    sum->has_requests |= news->has_requests;
    sum->has_replies |= news->has_replies;
    sum->have_shards_changed |= news->have_shards_changed;
    sum->is_back |= news->is_back;
}

void rl_cluster_news_suspect_all(struct cluster_news *news)
{
    news->has_log_grown = news->has_requests = news->has_replies = true;
    for (size_t list = 0; list < AGENDA_LIST_COUNT; list++)
        news->puts[list] = ALL_SHARDS;
}

bool rl_cluster_news_has_any(const struct cluster_news *news)
{
    shard_set puts = 0;
    for (size_t list = 0; list < AGENDA_LIST_COUNT; list++)
        puts |= news->puts[list];
    return puts || news->has_log_grown || news->has_requests || news->has_replies ||
           news->have_shards_changed || news->is_back;
}

relive_status relive_list_nodes(relive_journal *journal, relive_node_fn *each, void *context,
                                relive_error *error)
{
    if (!journal || !each)
        return rl_null_argument(error, "a journal and a function");
    relive_status status = rl_check_process(journal->process, error);
    struct backend *backend = journal->backend;
    if (status != RELIVE_OK || !backend->table->list_nodes)
        return status;
    return backend->table->list_nodes(backend, each, context, error);
}

uint32_t relive_shard_of(const char *actor)
{
    return actor ? rl_shard_of_name(rl_slice_of(actor)) : SHARD_COUNT;
}
