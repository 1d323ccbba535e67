/* One party to the exchange: a row of `parties`, and the calls of sql/exchange.sql. */
#include "journal/postgres/exchange.h"

#include "base/error.h"
#include "journal/postgres/lease.h"
#include "journal/postgres/store.h"

enum {
    SWEEP_EVERY_MS = 400,
    /* Autovacuum comes once a minute at best, and each call would wade through all that has been
     * deleted since. */
    VACUUM_AFTER_ROWS = 20000,
    VACUUM_AFTER_BYTES = 256 * 1024 * 1024,
};

struct party {
    struct exchange exchange;
    struct pg_store *store;
    struct pg_connection *connection;
    uint64_t id;     /* 0 until it has joined */
    uint64_t former; /* an id whose rows have to go before it joins again; or 0 */
    int64_t round;
    int64_t seen_round; /* of the last take that succeeded */
    bool has_lost_take;
    int64_t next_sweep;
    size_t spent_rows;
    size_t spent_bytes;

    PGresult *rows;      /* hold the bodies of the last page */
    struct buffer items; /* of that page */
    struct buffer read;  /* uint64_t: the places of the replies that were last handed out */
};

static struct party *party_of(struct exchange *exchange)
{
    return CONTAINER_OF(exchange, struct party, exchange);
}

static const struct allocator *allocator_of(const struct party *party)
{
    return party->store->host.allocator;
}

static void start_over(struct exchange *exchange)
{
    struct party *party = party_of(exchange);
    if (party->id)
        party->former = party->id;
    party->id = 0;
    party->has_lost_take = false;
    rl_buffer_clear(&party->read);
}

static relive_status drop_former(struct party *party, relive_error *error)
{
    static const struct pg_statement leave = {.purpose = "dropping requests to other nodes",
                                              .text = "CALL leave_exchange($1::bigint)"};
    if (!party->former)
        return RELIVE_OK;
    struct pg_parameters parameters = rl_pg_parameters(allocator_of(party));
    rl_pg_bind_bigint(&parameters, (int64_t)party->former);
    relive_status status = rl_pg_run(party->connection, &leave, &parameters, NULL, error);
    rl_pg_parameters_free(&parameters);
    if (status == RELIVE_OK)
        party->former = 0;
    return status;
}

/* A row that a failed call leaves behind has nothing attached to it, and expires. */
static relive_status join(struct party *party, relive_error *error)
{
    static const struct pg_statement enter = {
        .purpose = "getting in touch with other nodes",
        .text = "CALL join_exchange($1::bigint, $2::bigint, $3::bigint)"};
    uint64_t id;
    rl_random(&party->store->host, &id, sizeof id);
    id |= 1;
    struct pg_parameters parameters = rl_pg_parameters(allocator_of(party));
    rl_pg_bind_bigint(&parameters, (int64_t)id);
    rl_pg_bind_bigint(&parameters, party->store->lease ? rl_pg_lease_node(party->store->lease) : 0);
    rl_pg_bind_bigint(&parameters, EXCHANGE_SILENCE_MS);
    relive_status status = rl_pg_run(party->connection, &enter, &parameters, NULL, error);
    rl_pg_parameters_free(&parameters);
    if (status == RELIVE_OK)
        party->id = id;
    return status;
}

/* Binds the two parameters that every call starts with. If it fails, there is nothing to free. */
static relive_status begin_call(struct party *party, struct pg_parameters *parameters,
                                relive_error *error)
{
    relive_status status = drop_former(party, error);
    if (status == RELIVE_OK && !party->id)
        status = join(party, error);
    if (status != RELIVE_OK)
        return status == RELIVE_UNKNOWN ? RELIVE_NOT_STORED : status;
    *parameters = rl_pg_parameters(allocator_of(party));
    rl_pg_bind_bigint(parameters, (int64_t)party->id);
    rl_pg_bind_bigint(parameters, ++party->round);
    return RELIVE_OK;
}

static relive_status end_call(struct party *party, const struct pg_statement *statement,
                              struct pg_parameters *parameters, PGresult **rows,
                              relive_error *error)
{
    relive_status status = rl_pg_run(party->connection, statement, parameters, rows, error);
    rl_pg_parameters_free(parameters);
    if (status == RELIVE_CONFLICT)
        start_over(&party->exchange);
    return status;
}

static bool is_sweep_due(struct party *party)
{
    const struct host *host = &party->store->host;
    if (rl_monotonic_ns(host) < party->next_sweep)
        return false;
    party->next_sweep = rl_deadline_in(host, SWEEP_EVERY_MS);
    return true;
}

/* A failure does no harm: autovacuum will come. */
static void vacuum_if_due(struct party *party)
{
    static const struct pg_statement vacuum = {
        .purpose = "vacuuming requests and replies",
        .text = "VACUUM (SKIP_LOCKED, TRUNCATE false) parties, requests, replies"};
    if (party->spent_rows < VACUUM_AFTER_ROWS && party->spent_bytes < VACUUM_AFTER_BYTES)
        return;
    party->spent_rows = party->spent_bytes = 0;
    (void)rl_pg_run_script(party->connection, &vacuum, NULL);
}

static void bind_arrays(struct pg_parameters *parameters, struct pg_array *arrays, size_t count)
{
    for (size_t i = 0; i < count; i++)
        rl_pg_bind_array(parameters, &arrays[i]);
}

/* Columns of numbers, and then one of bodies. */
static void init_arrays(const struct party *party, struct pg_array *arrays, size_t count)
{
    for (size_t i = 0; i < count; i++)
        arrays[i] = rl_pg_array(allocator_of(party), i + 1 < count ? PG_BIGINT : PG_BYTEA);
}

static relive_status post(struct exchange *exchange, const struct exchange_request *requests,
                          size_t count, relive_error *error)
{
    static const struct pg_statement statement = {
        .purpose = "sending requests to other nodes",
        .text = "CALL post_requests($1::bigint, $2::bigint, $3::bigint[], $4::bigint[], "
                "$5::bigint[], $6::bigint[], $7::bigint[], $8::bytea[])"};
    struct party *party = party_of(exchange);
    struct pg_parameters parameters;
    relive_status status = begin_call(party, &parameters, error);
    if (status != RELIVE_OK)
        return status;
    struct pg_array columns[6];
    init_arrays(party, columns, COUNT_OF(columns));
    for (const struct exchange_request *each = requests; each < requests + count; each++) {
        rl_pg_array_add_bigint(&columns[0], (int64_t)each->number);
        rl_pg_array_add_bigint(&columns[1], each->sort);
        rl_pg_array_add_bigint(&columns[2], (int64_t)each->node);
        rl_pg_array_add_bigint(&columns[3], each->shard);
        rl_pg_array_add_bigint(&columns[4], each->patience_ms);
        rl_pg_array_add_bytes(&columns[5], each->body);
        party->spent_bytes += each->body.size;
    }
    bind_arrays(&parameters, columns, COUNT_OF(columns));
    return end_call(party, &statement, &parameters, NULL, error);
}

static relive_status reply(struct exchange *exchange, const struct exchange_reply *replies,
                           size_t count, relive_error *error)
{
    static const struct pg_statement statement = {
        .purpose = "replying to other nodes",
        .text = "CALL add_replies($1::bigint, $2::bigint, $3::bigint[], $4::bigint[], "
                "$5::bigint[], $6::bigint[], $7::bytea[])"};
    struct party *party = party_of(exchange);
    struct pg_parameters parameters;
    relive_status status = begin_call(party, &parameters, error);
    if (status != RELIVE_OK)
        return status;
    struct pg_array columns[5];
    init_arrays(party, columns, COUNT_OF(columns));
    for (const struct exchange_reply *each = replies; each < replies + count; each++) {
        rl_pg_array_add_bigint(&columns[0], (int64_t)each->asker);
        rl_pg_array_add_bigint(&columns[1], (int64_t)each->number);
        rl_pg_array_add_bigint(&columns[2], each->index);
        rl_pg_array_add_bigint(&columns[3], each->kind);
        rl_pg_array_add_bytes(&columns[4], each->body);
    }
    bind_arrays(&parameters, columns, COUNT_OF(columns));
    return end_call(party, &statement, &parameters, NULL, error);
}

static relive_status withdraw(struct exchange *exchange, relive_error *error)
{
    static const struct pg_statement statement = {
        .purpose = "withdrawing requests to other nodes",
        .text = "CALL withdraw_requests($1::bigint, $2::bigint)"};
    struct party *party = party_of(exchange);
    struct pg_parameters parameters;
    relive_status status = begin_call(party, &parameters, error);
    return status == RELIVE_OK ? end_call(party, &statement, &parameters, NULL, error) : status;
}

static relive_status count_unread(struct exchange *exchange, uint64_t asker, uint64_t number,
                                  uint64_t *unread, relive_error *error)
{
    static const struct pg_statement statement = {
        .purpose = "looking for a request's asker",
        .text = "CALL count_unread($1::bigint, $2::bigint, $3::bigint, $4::bigint)"};
    struct party *party = party_of(exchange);
    struct pg_parameters parameters;
    relive_status status = begin_call(party, &parameters, error);
    if (status != RELIVE_OK)
        return status;
    rl_pg_bind_bigint(&parameters, (int64_t)asker);
    rl_pg_bind_bigint(&parameters, (int64_t)number);
    PGresult *rows = NULL;
    status = end_call(party, &statement, &parameters, &rows, error);
    if (status != RELIVE_OK)
        return status;
    *unread = (uint64_t)rl_pg_integer(rows, 0, 0);
    if (PQgetisnull(rows, 0, 0))
        status = rl_fail(error, RELIVE_END, "nobody waits for the request any more");
    PQclear(rows);
    return status;
}

/* ---- Pages ---- */

/* Binds the page's limits, which are the last parameters, and makes the call. */
static relive_status fetch_page(struct party *party, const struct pg_statement *statement,
                                struct pg_parameters *parameters, size_t limit, struct reader *page,
                                relive_error *error)
{
    rl_pg_bind_bigint(parameters, (int64_t)limit);
    rl_pg_bind_bigint(parameters, EXCHANGE_PAGE_BYTES);
    PQclear(party->rows);
    party->rows = NULL;
    rl_buffer_clear(&party->items);
    relive_status status = end_call(party, statement, parameters, &party->rows, error);
    if (status == RELIVE_OK)
        *page = rl_reader(rl_pg_bytes(party->rows, 0, 0));
    return status;
}

static relive_status check_page(const struct party *party, const struct reader *page,
                                relive_error *error)
{
    if (party->items.failed || party->read.failed)
        return rl_no_memory(error);
    if (page->failed)
        return rl_fail(error, RELIVE_DAMAGED, "the server gave a malformed page of requests");
    return RELIVE_OK;
}

static relive_status collect(struct exchange *exchange, size_t limit, struct reply_page *page,
                             relive_error *error)
{
    static const struct pg_statement statement = {
        .purpose = "collecting other nodes' replies",
        .text = "CALL collect_replies($1::bigint, $2::bigint, $3::boolean, $4::bigint[], "
                "$5::bigint, $6::bigint)"};
    struct party *party = party_of(exchange);
    *page = (struct reply_page){0};
    vacuum_if_due(party);
    struct pg_parameters parameters;
    relive_status status = begin_call(party, &parameters, error);
    if (status != RELIVE_OK)
        return status;
    struct pg_array read = rl_pg_array(allocator_of(party), PG_BIGINT);
    for (size_t i = 0; i < LENGTH(uint64_t, &party->read); i++)
        rl_pg_array_add_bigint(&read, (int64_t)ITEMS(uint64_t, &party->read)[i]);
    rl_pg_bind_bool(&parameters, is_sweep_due(party));
    rl_pg_bind_array(&parameters, &read);
    struct reader reader;
    status = fetch_page(party, &statement, &parameters, limit, &reader, error);
    if (status != RELIVE_OK)
        return status;

    size_t bytes = reader.left;
    rl_buffer_clear(&party->read);
    while (reader.left) {
        uint64_t place = rl_read_u64(&reader);
        struct exchange_reply item = {.asker = party->id, .number = rl_read_u64(&reader)};
        item.index = rl_read_u32(&reader);
        item.kind = (enum reply_kind)rl_read_u32(&reader);
        item.body = rl_read_bytes(&reader, rl_read_u32(&reader));
        rl_buffer_append(&party->items, &item, sizeof item);
        rl_buffer_append(&party->read, &place, sizeof place);
    }
    status = check_page(party, &reader, error);
    if (status != RELIVE_OK) {
        rl_buffer_clear(&party->read);
        return status;
    }
    page->replies = ITEMS(struct exchange_reply, &party->items);
    page->count = LENGTH(struct exchange_reply, &party->items);
    page->has_more = page->count == limit || bytes >= EXCHANGE_PAGE_BYTES;
    party->spent_rows += page->count;
    party->spent_bytes += bytes;
    return RELIVE_OK;
}

static relive_status take(struct exchange *exchange, const struct exchange_wish *wish,
                          struct request_page *page, relive_error *error)
{
    static const struct pg_statement statement = {
        .purpose = "taking other nodes' requests",
        .text = "CALL take_requests($1::bigint, $2::bigint, $3::boolean, $4::bigint, $5::bigint, "
                "$6::bigint, $7::boolean, $8::bigint, $9::bigint)"};
    struct party *party = party_of(exchange);
    *page = (struct request_page){0};
    struct pg_parameters parameters;
    relive_status status = begin_call(party, &parameters, error);
    if (status != RELIVE_OK)
        return status;
    rl_pg_bind_bool(&parameters, is_sweep_due(party));
    if (party->has_lost_take)
        rl_pg_bind_bigint(&parameters, party->seen_round);
    else
        rl_pg_bind_null(&parameters);
    rl_pg_bind_bigint(&parameters, wish->sort);
    rl_pg_bind_bigint(&parameters, (int64_t)wish->shards);
    rl_pg_bind_bool(&parameters, wish->only_from_leaving);
    party->has_lost_take = true;
    struct reader reader;
    status = fetch_page(party, &statement, &parameters, wish->limit, &reader, error);
    if (status != RELIVE_OK)
        return status;

    size_t bytes = reader.left;
    while (reader.left) {
        struct exchange_request item = {.sort = wish->sort, .asker = rl_read_u64(&reader)};
        item.number = rl_read_u64(&reader);
        item.node = rl_read_u64(&reader);
        item.shard = rl_read_u32(&reader) % SHARD_COUNT;
        item.body = rl_read_bytes(&reader, rl_read_u32(&reader));
        rl_buffer_append(&party->items, &item, sizeof item);
    }
    status = check_page(party, &reader, error);
    if (status != RELIVE_OK)
        return status;
    party->has_lost_take = false;
    party->seen_round = party->round;
    page->requests = ITEMS(struct exchange_request, &party->items);
    page->count = LENGTH(struct exchange_request, &party->items);
    page->has_more = page->count == wish->limit || bytes >= EXCHANGE_PAGE_BYTES;
    page->own_waiting = (shard_set)rl_pg_integer(party->rows, 0, 1);
    return RELIVE_OK;
}

/* ---- Its life ---- */

static relive_status open_party(struct backend *backend, struct exchange **exchange,
                                relive_error *error)
{
    struct pg_store *store = rl_pg_store_of(backend);
    const struct allocator *allocator = store->host.allocator;
    struct party *party = rl_allocate(allocator, sizeof *party);
    if (!party)
        return rl_no_memory(error);
    *party = (struct party){.exchange = {rl_pg_exchange_table()},
                            .store = store,
                            .connection = rl_pg_connection_create(&store->host, store->address),
                            .items = rl_buffer(allocator),
                            .read = rl_buffer(allocator)};
    if (!party->connection) {
        rl_release(allocator, party);
        return rl_no_memory(error);
    }
    *exchange = &party->exchange;
    return RELIVE_OK;
}

static void close_party(struct exchange *exchange)
{
    struct party *party = party_of(exchange);
    start_over(exchange);
    /* Without a connection it does not wait for one: the others sweep up after it. */
    if (rl_pg_connection_handle(party->connection))
        (void)drop_former(party, NULL);
    rl_pg_connection_free(party->connection);
    PQclear(party->rows);
    rl_buffer_free(&party->items);
    rl_buffer_free(&party->read);
    rl_release(allocator_of(party), party);
}

const struct exchange_table *rl_pg_exchange_table(void)
{
    static const struct exchange_table table = {
        .open = open_party,
        .close = close_party,
        .start_over = start_over,
        .post = post,
        .collect = collect,
        .withdraw = withdraw,
        .take = take,
        .reply = reply,
        .count_unread = count_unread,
    };
    return &table;
}
