/* Listing nodes and shards. */
#include "cli/nodes.h"

#include "base/error.h"
#include "base/json.h"
#include "cli/output.h"

#include <inttypes.h>

static const struct column columns[] = {
    {"node", "NODE", true},      {"host", "HOST", false},
    {"pid", "PID", true},        {"state", "STATE", false},
    {"lease", "LEASE MS", true}, {"count", "SHARDS", true},
    {"shards", "WHICH", false},  {0},
};

static const char *keep_text(struct nodes *nodes, const char *text)
{
    return text ? rl_arena_copy_text(&nodes->arena, text, strlen(text)) : NULL;
}

static relive_status keep(void *context, const relive_node *node)
{
    struct nodes *nodes = context;
    const char *host = keep_text(nodes, node->host ? node->host : "");
    const char *sole_reason = keep_text(nodes, node->sole_reason);
    struct listed_node *listed = rl_arena_allocate(&nodes->arena, sizeof *listed);
    if (!host || (node->sole_reason && !sole_reason) || !listed)
        return RELIVE_NO_MEMORY;
    *listed = (struct listed_node){.node = *node};
    listed->node.host = host;
    listed->node.sole_reason = sole_reason;
    *nodes->end = listed;
    nodes->end = &listed->next;
    return RELIVE_OK;
}

relive_status nodes_read(relive_journal *journal, bool is_in_database, struct nodes *nodes,
                         relive_error *error)
{
    *nodes = (struct nodes){.arena = rl_arena(rl_system_allocator()), .end = &nodes->first};
    relive_status status = relive_list_nodes(journal, keep, nodes, error);
    if (status == RELIVE_NO_MEMORY)
        return rl_no_memory(error);
    nodes->has_shards = is_in_database && status == RELIVE_OK;
    return status;
}

void nodes_free(struct nodes *nodes)
{
    rl_arena_free(&nodes->arena);
}

static const char *state_of(const relive_node *node)
{
    return !node->alive ? "dead" : node->leaving ? "leaving" : node->sole_reason ? "sole" : "live";
}

static const relive_node *holder_of(const struct nodes *nodes, unsigned shard)
{
    for (const struct listed_node *each = nodes->first; each; each = each->next)
        if (each->node.epochs[shard])
            return &each->node;
    return NULL;
}

static void write_node(struct buffer *to, const relive_node *node)
{
    rl_buffer_printf(to, "{\"node\":%" PRIu64 ",\"host\":", node->id);
    rl_json_write_string(to, rl_slice_of(node->host));
    rl_buffer_printf(to,
                     ",\"pid\":%" PRId64 ",\"state\":\"%s\",\"lease_left_ms\":%" PRId64
                     ",\"shards\":%" PRIu32,
                     node->pid, state_of(node), node->lease_left_ms, node->shard_count);
    if (node->sole_reason) {
        rl_buffer_append_text(to, ",\"sole_reason\":");
        rl_json_write_string(to, rl_slice_of(node->sole_reason));
    }
    rl_buffer_append_u8(to, '}');
}

void nodes_put(struct listing *listing, const struct nodes *nodes)
{
    struct buffer *to = listing_begin_value(listing);
    rl_buffer_append_u8(to, '[');
    for (const struct listed_node *each = nodes->first; each; each = each->next) {
        write_node(to, &each->node);
        rl_buffer_append_text(to, each->next ? "," : "");
    }
    rl_buffer_append_u8(to, ']');
    listing_end_value(listing);

    to = listing_begin_value(listing);
    rl_buffer_append_u8(to, '[');
    for (unsigned shard = 0; nodes->has_shards && shard < RELIVE_SHARD_COUNT; shard++) {
        const relive_node *holder = holder_of(nodes, shard);
        rl_buffer_printf(to, "%s{\"shard\":%u,\"node\":", shard ? "," : "", shard);
        if (holder)
            rl_buffer_printf(to, "%" PRIu64 ",\"epoch\":%" PRIu64 "}", holder->id,
                             holder->epochs[shard]);
        else
            rl_buffer_append_text(to, "null,\"epoch\":null}");
    }
    rl_buffer_append_u8(to, ']');
    listing_end_value(listing);
}

/* Those of the holder, or with NULL the free ones, as in "0-15,40". */
static void write_shards(struct buffer *to, const struct nodes *nodes, const relive_node *holder)
{
    const char *comma = "";
    for (unsigned shard = 0; shard < RELIVE_SHARD_COUNT; shard++) {
        if (holder_of(nodes, shard) != holder)
            continue;
        unsigned first = shard;
        while (shard + 1 < RELIVE_SHARD_COUNT && holder_of(nodes, shard + 1) == holder)
            shard++;
        rl_buffer_printf(to, "%s%u", comma, first);
        if (shard > first)
            rl_buffer_printf(to, "-%u", shard);
        comma = ",";
    }
    rl_buffer_append_text(to, *comma ? "" : "none");
}

void nodes_print(const struct invocation *call, const struct nodes *nodes)
{
    if (!nodes->has_shards)
        return;
    output_text(nodes->first ? "\n" : "\nNo nodes. ");
    struct listing listing;
    listing_open(&listing, call, LAYOUT_TABLE, columns);
    for (const struct listed_node *each = nodes->first; each; each = each->next) {
        const relive_node *node = &each->node;
        listing_count(&listing, node->id);
        listing_text(&listing, node->host);
        listing_count(&listing, (uint64_t)node->pid);
        listing_text(&listing, state_of(node));
        listing_count(&listing, node->lease_left_ms > 0 ? (uint64_t)node->lease_left_ms : 0);
        listing_count(&listing, node->shard_count);
        write_shards(listing_begin_value(&listing), nodes, node);
        listing_end_value(&listing);
        listing_end_row(&listing);
    }
    listing_close(&listing);
    struct buffer line = rl_buffer(rl_system_allocator());
    rl_buffer_append_text(&line, "Free shards: ");
    write_shards(&line, nodes, NULL);
    output_line(&line);
    rl_buffer_free(&line);
}
