/* The command's end of the exchange: which nodes to ask, waiting for them, and merging their rows.
 */
#include "runtime/control/asking.h"

#include "base/error.h"
#include "journal/backend.h"
#include "journal/exchange.h"
#include "journal/journal.h"
#include "runtime/control/link.h"
#include "runtime/control/operation.h"

#include <inttypes.h>
#include <relive/cluster.h>
#include <stdlib.h>

enum {
    PATIENCE_MS = 1000, /* for one request to be taken; then it looks at the nodes again */
    GIVE_UP_MS = 30000, /* on nodes that take nothing, or a server that does not answer */
    MAX_PAUSE_MS = 50,
    PAGE_REPLIES = 16,
};

struct asking {
    relive_journal *journal;
    const struct host *host;
    const struct node_request *request;
    const struct operation *operation;
    struct exchange *exchange;
    uint64_t number;
    struct buffer held; /* rows that are to be sorted, each after its size */
    size_t held_count;
    relive_error trouble; /* the first that lets the other nodes go on */
};

/* What became of one request. */
struct outcome {
    bool has_ended;
    bool was_run;
    shard_set done;
};

struct census {
    struct buffer ids; /* of the live nodes, as varints */
    bool is_sole;
};

static relive_status count_node(void *context, const relive_node *node)
{
    struct census *census = context;
    if (!node->alive)
        return RELIVE_OK;
    rl_buffer_append_varint(&census->ids, node->id);
    census->is_sole |= node->sole_reason != NULL;
    return RELIVE_OK;
}

static relive_status take_census(struct asking *asking, struct census *census, relive_error *error)
{
    *census = (struct census){.ids = rl_buffer(asking->host->allocator)};
    relive_status status = relive_list_nodes(asking->journal, count_node, census, error);
    return status == RELIVE_OK && census->ids.failed ? rl_no_memory(error) : status;
}

static bool is_among(const struct census *census, uint64_t node)
{
    for (struct reader ids = rl_reader(rl_buffer_slice(&census->ids)); ids.left;)
        if (rl_read_varint(&ids) == node)
            return true;
    return false;
}

static relive_status lose(relive_error *error, const char *how)
{
    relive_error cause;
    rl_error_set(&cause, RELIVE_UNKNOWN, "%s; the work may or may not be done, so run this again",
                 how);
    *error = cause;
    return RELIVE_UNKNOWN;
}

static relive_status take_row(struct asking *asking, uint64_t node, struct slice row,
                              relive_error *error)
{
    if (row.data[0] >= 8 || !(asking->operation->sorted_tags & 1U << row.data[0]))
        return asking->request->take(asking->request->context, node, row, error);
    rl_buffer_append_sized(&asking->held, row);
    asking->held_count++;
    return asking->held.failed ? rl_no_memory(error) : RELIVE_OK;
}

static relive_status read_reply(struct asking *asking, uint64_t node,
                                const struct exchange_reply *reply, struct outcome *outcome,
                                relive_error *error)
{
    outcome->has_ended = reply->kind != REPLY_PART;
    if (reply->kind == REPLY_NOT_RUN)
        return RELIVE_OK;
    if (reply->kind == REPLY_UNKNOWN)
        return lose(error, "a node died, or lost its shards, before it answered");
    struct reader body = rl_reader(reply->body);
    for (struct slice row; body.left && (row = rl_read_sized(&body)).size;) {
        relive_status status = take_row(asking, node, row, error);
        if (status != RELIVE_OK)
            return status;
    }
    if (reply->kind == REPLY_PART && !body.failed)
        return RELIVE_OK;
    relive_status status = (relive_status)rl_read_u8(&body);
    const char *message = rl_read_text(&body);
    outcome->done = rl_read_varint(&body);
    if (body.failed || !message)
        return lose(error, "a node ran out of memory, or sent a malformed reply");
    outcome->was_run = node || outcome->done;
    if (status == RELIVE_OK)
        return RELIVE_OK;
    if (!rl_control_is_of_some_actors(status) || !outcome->done)
        return rl_fail(error, status, "%s", message);
    if (asking->trouble.status == RELIVE_OK)
        rl_error_set(&asking->trouble, status, "%s", message);
    return RELIVE_OK;
}

static void pause_for(const struct asking *asking, uint32_t ms)
{
    struct latch never = {0};
    rl_wait(asking->host, &never, rl_deadline_in(asking->host, ms));
}

static relive_status await(struct asking *asking, uint64_t node, struct outcome *outcome,
                           relive_error *error)
{
    struct exchange *exchange = asking->exchange;
    int64_t deadline = rl_deadline_in(asking->host, GIVE_UP_MS);
    for (uint32_t pause_ms = 1; !outcome->has_ended;) {
        struct reply_page page = {0};
        relive_status status = exchange->table->collect(exchange, PAGE_REPLIES, &page, error);
        if (status == RELIVE_CONFLICT)
            return lose(error, "the server restarted before a node had answered");
        if (status == RELIVE_OK)
            deadline = rl_deadline_in(asking->host, GIVE_UP_MS);
        else if (rl_monotonic_ns(asking->host) >= deadline)
            return lose(error, error->message);
        else
            page.count = 0;
        for (size_t i = 0; i < page.count; i++)
            if ((status = read_reply(asking, node, &page.replies[i], outcome, error)) != RELIVE_OK)
                return status;
        pause_ms = page.count ? 1 : pause_ms < MAX_PAUSE_MS ? pause_ms + 1 : pause_ms;
        if (!page.count)
            pause_for(asking, pause_ms);
    }
    return RELIVE_OK;
}

/* Asks one node; or with 0, whichever holds the first of the shards, for as many as it holds. */
static relive_status ask(struct asking *asking, uint64_t node, shard_set shards,
                         struct outcome *outcome, relive_error *error)
{
    *outcome = (struct outcome){0};
    struct buffer body = rl_buffer(asking->host->allocator);
    rl_buffer_append_varint(&body, CONTROL_VERSION);
    rl_buffer_append_varint(&body, shards);
    rl_control_append_text(&body, asking->request->operation);
    rl_buffer_append(&body, asking->request->arguments.data, asking->request->arguments.size);
    const struct exchange_request request = {.number = ++asking->number,
                                             .sort = REQUEST_OPERATION,
                                             .node = node,
                                             .shard = node ? 0 : (unsigned)__builtin_ctzll(shards),
                                             .patience_ms = PATIENCE_MS,
                                             .body = rl_buffer_slice(&body)};
    relive_status status =
        body.failed ? rl_no_memory(error)
                    : asking->exchange->table->post(asking->exchange, &request, 1, error);
    rl_buffer_free(&body);
    if (status == RELIVE_UNKNOWN)
        return lose(error, error->message);
    return status == RELIVE_OK ? await(asking, node, outcome, error) : status;
}

/* Asks until it has run. RELIVE_END if whoever was to run it is gone, or is a sole owner, which may
 * be no system and so take nothing. */
static relive_status insist(struct asking *asking, uint64_t node, shard_set shards,
                            struct outcome *outcome, relive_error *error)
{
    for (int64_t deadline = rl_deadline_in(asking->host, GIVE_UP_MS);;) {
        relive_status status = ask(asking, node, shards, outcome, error);
        if (status != RELIVE_OK || outcome->was_run)
            return status;
        struct census census;
        status = take_census(asking, &census, error);
        bool is_gone = !census.ids.size || census.is_sole || (node && !is_among(&census, node));
        rl_buffer_free(&census.ids);
        if (status != RELIVE_OK || is_gone)
            return status == RELIVE_OK ? RELIVE_END : status;
        if (rl_monotonic_ns(asking->host) >= deadline)
            return rl_fail(error, RELIVE_OWNED,
                           "a node that this needs has not answered for %d seconds; "
                           "`relive status` lists the nodes",
                           GIVE_UP_MS / 1000);
    }
}

static relive_status ask_holders(struct asking *asking, shard_set shards, relive_error *error)
{
    for (shard_set left = shards; left;) {
        struct outcome outcome;
        relive_status status = insist(asking, 0, left, &outcome, error);
        if (status != RELIVE_OK && left == shards)
            return status;
        if (status == RELIVE_END)
            status = rl_fail(error, RELIVE_CONFLICT, "the nodes have gone; run this again");
        if (status != RELIVE_OK)
            return rl_context(error, status, "done for only %d of %d shards",
                              __builtin_popcountll(shards & ~left), __builtin_popcountll(shards));
        left &= ~outcome.done;
    }
    return RELIVE_OK;
}

static relive_status ask_each(struct asking *asking, const struct census *census,
                              relive_error *error)
{
    relive_status overall = RELIVE_END;
    for (struct reader ids = rl_reader(rl_buffer_slice(&census->ids)); ids.left;) {
        uint64_t node = rl_read_varint(&ids);
        struct outcome outcome;
        relive_status status = insist(asking, node, 0, &outcome, error);
        /* One that has gone meanwhile has nothing to say for itself. */
        if (status == RELIVE_OK)
            overall = RELIVE_OK;
        else if (status != RELIVE_END)
            return rl_context(error, status, "node %" PRIu64, node);
    }
    return overall;
}

static const char *name_in(const struct slice *row)
{
    struct reader reader = rl_reader(rl_slice(row->data + 1, row->size - 1));
    const char *name = rl_read_text(&reader);
    return name ? name : "";
}

/* One actor's rows keep their order. */
static int compare_rows(const void *left, const void *right)
{
    const struct slice *first = left, *second = right;
    int order = strcmp(name_in(first), name_in(second));
    return order ? order : (first->data > second->data) - (first->data < second->data);
}

static relive_status give_held(struct asking *asking, relive_error *error)
{
    if (!asking->held_count)
        return RELIVE_OK;
    struct slice *rows = asking->held.failed ? NULL
                                             : rl_allocate_zeroed(asking->host->allocator,
                                                                  asking->held_count, sizeof *rows);
    if (!rows)
        return rl_no_memory(error);
    struct reader held = rl_reader(rl_buffer_slice(&asking->held));
    for (size_t i = 0; i < asking->held_count; i++)
        rows[i] = rl_read_sized(&held);
    qsort(rows, asking->held_count, sizeof *rows, compare_rows);
    relive_status status = RELIVE_OK;
    for (size_t i = 0; i < asking->held_count && status == RELIVE_OK; i++)
        status = asking->request->take(asking->request->context, 0, rows[i], error);
    rl_release(asking->host->allocator, rows);
    return status;
}

relive_status rl_control_ask_nodes(relive_journal *journal, const struct node_request *request,
                                   relive_error *error)
{
    struct asking asking = {.journal = journal,
                            .host = rl_journal_host(journal),
                            .request = request,
                            .operation = rl_control_find(request->operation)};
    if (!asking.operation)
        return rl_fail(error, RELIVE_MISUSE, "there is no operation " QUOTED, request->operation);
    asking.held = rl_buffer(asking.host->allocator);
    struct census census;
    relive_status status = take_census(&asking, &census, error);
    if (status == RELIVE_OK)
        status = census.ids.size ? rl_exchange_open(journal, &asking.exchange, error) : RELIVE_END;
    if (status == RELIVE_OK) {
        shard_set shards = rl_control_shards(request->operation, rl_reader(request->arguments));
        status = shards ? ask_holders(&asking, shards, error) : ask_each(&asking, &census, error);
        asking.exchange->table->close(asking.exchange);
    }
    /* After a failure too: they tell what was done. */
    relive_error unheard;
    if (give_held(&asking, &unheard) != RELIVE_OK && asking.trouble.status == RELIVE_OK)
        asking.trouble = unheard;
    rl_buffer_free(&asking.held);
    rl_buffer_free(&census.ids);
    if (status != RELIVE_OK || asking.trouble.status == RELIVE_OK)
        return status;
    *error = asking.trouble;
    return error->status;
}
