/* Giving and taking orders about parked letters. */
#include "runtime/mail/orders.h"

#include "base/error.h"
#include "journal/exchange.h"
#include "runtime/mail/news.h"
#include "runtime/mail/post_state.h"

enum {
    PATIENCE_MS = 60000, /* for a holder to take it, and as long again for its reply */
    POLL_MS = 5,
    /* News of requests is mostly of commands, and is not worth a round trip each time. */
    LOOK_EVERY_MS = 50,
    REPLY_TRIES = 3,
};

static relive_status read_reply(const struct exchange_reply *reply, relive_error *error)
{
    if (reply->kind == REPLY_NOT_RUN)
        return rl_fail(error, RELIVE_NOT_STORED, "no node that keeps parked messages took it");
    if (reply->kind != REPLY_LAST || !reply->body.size)
        return rl_fail(error, RELIVE_UNKNOWN, "the node that took it has not answered");
    relive_status status = (relive_status)reply->body.data[0];
    return status == RELIVE_OK ? status
                               : rl_fail(error, status, "%.*s", (int)reply->body.size - 1,
                                         (const char *)reply->body.data + 1);
}

static relive_status await_reply(relive_system *system, struct exchange *exchange,
                                 relive_error *error)
{
    const struct host *host = &system->host;
    int64_t deadline = rl_deadline_in(host, 2 * PATIENCE_MS);
    relive_status status = RELIVE_OK;
    while (status != RELIVE_CONFLICT && rl_monotonic_ns(host) < deadline &&
           rl_system_check_open(system, NULL) == RELIVE_OK) {
        rl_wait(host, &system->ended,
                rl_deadline_in(host, status == RELIVE_OK ? POLL_MS : LOOK_EVERY_MS));
        struct reply_page page;
        status = exchange->table->collect(exchange, 1, &page, NULL);
        if (status == RELIVE_OK && page.count)
            return read_reply(page.replies, error);
    }
    return rl_fail(error, RELIVE_UNKNOWN, "the node that keeps parked messages has not answered");
}

relive_status rl_orders_give(struct post *post, const char *id, bool retries, relive_error *error)
{
    uint8_t body[1 + sizeof(struct place_text)] = {retries};
    struct slice text = rl_slice(id, strnlen(id, sizeof body - 1));
    rl_put_slice(body + 1, text);
    const struct exchange_request request = {.number = 1,
                                             .sort = REQUEST_PARKED,
                                             .shard = PARKED_SHARD,
                                             .patience_ms = PATIENCE_MS,
                                             .body = rl_slice(body, 1 + text.size)};
    struct exchange *exchange;
    relive_status status = rl_exchange_open(post->durables->journal, &exchange, error);
    if (status != RELIVE_OK)
        return status;
    status = exchange->table->post(exchange, &request, 1, error);
    if (status == RELIVE_OK)
        status = await_reply(post->durables->system, exchange, error);
    exchange->table->close(exchange);
    return status;
}

static void obey(struct post *post, const struct exchange_request *request)
{
    struct place_text id = {{0}};
    relive_error error = {0};
    relive_status status;
    if (request->body.size < 2 || request->body.size > sizeof id.text) {
        status = rl_fail(&error, RELIVE_INVALID, "the order is malformed");
    } else {
        memcpy(id.text, request->body.data + 1, request->body.size - 1);
        status = rl_parked_change_here(post, id.text, request->body.data[0], &error);
    }
    uint8_t body[1 + sizeof error.message] = {(uint8_t)status};
    const uint8_t *end = rl_put_slice(body + 1, rl_slice_of(error.message));
    const struct exchange_reply reply = {.asker = request->asker,
                                         .number = request->number,
                                         .kind = status == RELIVE_END ? REPLY_NOT_RUN : REPLY_LAST,
                                         .body = rl_slice(body, (size_t)(end - body))};
    struct exchange *exchange = post->orders.exchange;
    for (unsigned i = 0; i < REPLY_TRIES; i++)
        if (exchange->table->reply(exchange, &reply, 1, NULL) == RELIVE_OK)
            return;
    exchange->table->start_over(exchange);
}

/* True if it has to look again. */
static bool take_one(struct post *post)
{
    struct orders *orders = &post->orders;
    if (!orders->exchange &&
        rl_exchange_open(post->durables->journal, &orders->exchange, NULL) != RELIVE_OK)
        return true;
    const struct exchange_wish wish = {
        .sort = REQUEST_PARKED, .shards = rl_shard_bit(PARKED_SHARD), .limit = 1};
    struct request_page page;
    if (orders->exchange->table->take(orders->exchange, &wish, &page, NULL) != RELIVE_OK)
        return true;
    if (page.count) {
        obey(post, page.requests);
        orders->next_look_at = DEADLINE_NOW;
    }
    return page.has_more;
}

int64_t rl_orders_step(struct post *post)
{
    struct orders *orders = &post->orders;
    const struct host *host = &post->durables->system->host;
    if (atomic_load(&orders->may_be_waiting) && orders->next_look_at <= rl_monotonic_ns(host)) {
        atomic_store(&orders->may_be_waiting, false);
        orders->next_look_at = rl_deadline_in(host, LOOK_EVERY_MS);
        if (rl_post_enter(post, PARKED_SHARD)) {
            if (take_one(post))
                atomic_store(&orders->may_be_waiting, true);
            rl_post_leave(post, PARKED_SHARD);
        }
    }
    return atomic_load(&orders->may_be_waiting) ? orders->next_look_at : DEADLINE_NEVER;
}

void rl_orders_close(struct orders *orders)
{
    if (orders->exchange)
        orders->exchange->table->close(orders->exchange);
}
