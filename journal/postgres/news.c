/* What nodes tell each other, and the list of them. */
#include "journal/postgres/news.h"

#include "base/error.h"
#include "journal/postgres/lease.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

void rl_pg_lease_bind_news(const struct pg_lease *lease, const shard_set puts[AGENDA_LIST_COUNT],
                           struct pg_parameters *parameters)
{
    enum {
        WORD_BYTES = 32
    };
    char text[WORD_BYTES * (1 + AGENDA_LIST_COUNT)];
    int size = snprintf(text, WORD_BYTES, "commit %" PRId64, rl_pg_lease_node(lease));
    for (unsigned list = 0; list < AGENDA_LIST_COUNT; list++)
        if (puts[list])
            size += snprintf(text + size, WORD_BYTES, " %u:%" PRId64, list, (int64_t)puts[list]);
    rl_pg_bind_bytes(parameters, rl_slice(text, (size_t)size));
}

static bool skip(const char **text, const char *prefix)
{
    size_t size = strlen(prefix);
    if (strncmp(*text, prefix, size) != 0)
        return false;
    *text += size;
    return true;
}

static int64_t read_number(const char **text)
{
    char *end;
    int64_t number = strtoll(*text, &end, 10);
    *text = end;
    return number;
}

/* A node's own puts are news too: its services take the same way to them as to any other. */
static void read_commit(const char *text, int64_t node, struct cluster_news *news)
{
    news->has_log_grown |= read_number(&text) != node;
    while (skip(&text, " ")) {
        int64_t list = read_number(&text);
        if (list < 0 || list >= AGENDA_LIST_COUNT || !skip(&text, ":"))
            return;
        news->puts[list] |= (shard_set)read_number(&text);
    }
}

bool rl_pg_news_read(const char *text, int64_t node, shard_set held, struct cluster_news *news)
{
    if (skip(&text, "commit ")) {
        read_commit(text, node, news);
    } else if (skip(&text, "requests ")) {
        shard_set shards = (shard_set)read_number(&text);
        news->has_requests |= (shards & held) || read_number(&text) == node;
    } else if (skip(&text, "replies ")) {
        news->has_replies |= read_number(&text) == node;
    } else {
        return strcmp(text, "shards") == 0;
    }
    return false;
}

bool rl_pg_read_epochs(struct slice bytes, int64_t epochs[SHARD_COUNT])
{
    bool is_whole = bytes.size == SHARD_COUNT * sizeof *epochs;
    for (size_t shard = 0; shard < SHARD_COUNT; shard++) {
        uint64_t epoch = 0;
        for (size_t i = 0; is_whole && i < sizeof epoch; i++)
            epoch = epoch << 8 | bytes.data[shard * sizeof epoch + i];
        epochs[shard] = (int64_t)epoch;
    }
    return is_whole;
}

relive_status rl_pg_list_nodes(struct pg_pool *pool, const struct pg_lease *lease,
                               relive_node_fn *each, void *context, relive_error *error)
{
    static const struct pg_statement statement = {
        .purpose = "listing the nodes",
        .text = "SELECT n.id, n.host, n.pid, "
                "(extract(epoch FROM lease_end(n) - clock_timestamp()) * 1000)::bigint, "
                "is_alive(n), n.is_leaving, n.sole_reason, epochs_of(n.id) "
                "FROM nodes n ORDER BY n.id"};
    PGresult *rows = NULL;
    relive_status status = rl_pg_pool_read(pool, &statement, NULL, &rows, error);
    if (status != RELIVE_OK)
        return status;
    for (int row = 0; status == RELIVE_OK && row < PQntuples(rows); row++) {
        int64_t id = rl_pg_integer(rows, row, 0), epochs[SHARD_COUNT];
        struct slice sole_reason = rl_pg_bytes(rows, row, 6);
        relive_node node = {.id = (uint64_t)id,
                            .host = (const char *)rl_pg_bytes(rows, row, 1).data,
                            .pid = rl_pg_integer(rows, row, 2),
                            .lease_left_ms = rl_pg_integer(rows, row, 3),
                            .alive = rl_pg_integer(rows, row, 4),
                            .this_one = lease && id == rl_pg_lease_node(lease),
                            .leaving = rl_pg_integer(rows, row, 5),
                            .sole_reason =
                                sole_reason.size ? (const char *)sole_reason.data : NULL};
        rl_pg_read_epochs(rl_pg_bytes(rows, row, 7), epochs);
        for (size_t shard = 0; shard < SHARD_COUNT; shard++) {
            node.epochs[shard] = (uint64_t)epochs[shard];
            node.shard_count += epochs[shard] != 0;
        }
        status = each(context, &node);
    }
    PQclear(rows);
    return status == RELIVE_OK ? status : rl_fail(error, status, "the callback ended the listing");
}
