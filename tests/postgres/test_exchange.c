/* Requests and replies between an owner and a reader, as journal/exchange.h promises them. */
#include "journal/exchange.h"
#include "tests/support/postgres.h"

struct parties {
    struct test_database database;
    relive_journal *owner;
    relive_journal *reader;
    struct exchange *taker;
    struct exchange *asker;
    uint64_t posted;
};

static relive_error error;

static int set_up(void **state)
{
    struct parties *parties = *state = calloc(1, sizeof *parties);
    test_database_create(&parties->database, TEST_LONG_LEASE_MS);
    const char *url = parties->database.url;
    assert_ok(relive_journal_open(url, RELIVE_CREATE, NULL, &parties->owner, &error));
    assert_ok(relive_journal_open(url, RELIVE_READ, NULL, &parties->reader, &error));
    assert_ok(rl_exchange_open(parties->owner, &parties->taker, &error));
    assert_ok(rl_exchange_open(parties->reader, &parties->asker, &error));
    return 0;
}

static void close_exchange(struct exchange **exchange)
{
    if (*exchange)
        (*exchange)->table->close(*exchange);
    *exchange = NULL;
}

static int tear_down(void **state)
{
    struct parties *parties = *state;
    close_exchange(&parties->asker);
    close_exchange(&parties->taker);
    relive_journal_close(parties->reader, NULL);
    relive_journal_close(parties->owner, NULL);
    test_database_remove(&parties->database);
    free(parties);
    return 0;
}

static struct exchange_request post(struct parties *parties, struct exchange_request request)
{
    request.number = ++parties->posted;
    request.sort = request.sort ? request.sort : REQUEST_COMMAND;
    request.body = request.body.data ? request.body : rl_slice_of("body");
    assert_ok(parties->asker->table->post(parties->asker, &request, 1, &error));
    return request;
}

static struct request_page take(struct parties *parties, enum request_sort sort, shard_set shards)
{
    struct request_page page;
    const struct exchange_wish wish = {.sort = sort, .shards = shards, .limit = 100};
    assert_ok(parties->taker->table->take(parties->taker, &wish, &page, &error));
    return page;
}

static void reply(struct parties *parties, struct exchange_request to, enum reply_kind kind,
                  uint32_t index)
{
    const struct exchange_reply one = {to.asker, to.number, index, kind, rl_slice_of("reply")};
    assert_ok(parties->taker->table->reply(parties->taker, &one, 1, &error));
}

static struct reply_page collect(struct parties *parties)
{
    struct reply_page page;
    assert_ok(parties->asker->table->collect(parties->asker, 100, &page, &error));
    return page;
}

static void expect_end(struct parties *parties, uint64_t number, enum reply_kind kind)
{
    test_database_await(&parties->database,
                        "SELECT sweep_exchange(); SELECT count(*) FROM replies");
    struct reply_page page = collect(parties);
    assert_int_equal(page.count, 1);
    assert_int_equal(page.replies[0].number, number);
    assert_int_equal(page.replies[0].kind, kind);
    assert_int_equal(collect(parties).count, 0);
}

static int64_t count_rows(const struct parties *parties)
{
    return test_database_sql(&parties->database, "SELECT (SELECT count(*) FROM requests) + "
                                                 "(SELECT count(*) FROM replies)");
}

static void a_repeated_call_doubles_nothing_and_no_row_is_left(void **state)
{
    struct parties *parties = *state;
    struct exchange_request sent = post(parties, (struct exchange_request){.shard = 63});
    assert_ok(parties->asker->table->post(parties->asker, &sent, 1, &error));
    struct request_page page = take(parties, REQUEST_COMMAND, ALL_SHARDS);
    assert_int_equal(page.count, 1);
    assert_true(rl_slice_equal(page.requests[0].body, sent.body));
    struct exchange_request taken = page.requests[0];
    assert_int_equal(take(parties, REQUEST_COMMAND, ALL_SHARDS).count, 0);

    for (int repeat = 0; repeat < 2; repeat++)
        reply(parties, taken, REPLY_PART, 0);
    uint64_t unread;
    assert_ok(parties->taker->table->count_unread(parties->taker, taken.asker, 1, &unread, &error));
    assert_int_equal(unread, 1);
    for (int repeat = 0; repeat < 2; repeat++)
        reply(parties, taken, REPLY_LAST, 1);
    struct reply_page replies = collect(parties);
    assert_int_equal(replies.count, 2);
    assert_int_equal(replies.replies[0].kind, REPLY_PART);
    assert_int_equal(replies.replies[1].kind, REPLY_LAST);
    assert_true(rl_slice_equal(replies.replies[1].body, rl_slice_of("reply")));
    assert_int_equal(collect(parties).count, 0);
    assert_ok(parties->asker->table->post(parties->asker, &sent, 1, &error));
    assert_int_equal(count_rows(parties), 0);
}

static void a_taker_gets_only_its_sort_and_the_shards_that_it_holds(void **state)
{
    struct parties *parties = *state;
    uint64_t node = (uint64_t)test_database_sql(&parties->database, "SELECT id FROM nodes");
    post(parties, (struct exchange_request){.shard = 1});
    post(parties, (struct exchange_request){.shard = 2});
    post(parties, (struct exchange_request){.sort = REQUEST_OPERATION, .node = node});
    assert_int_equal(take(parties, REQUEST_COMMAND, 0).count, 0);
    assert_int_equal(take(parties, REQUEST_OPERATION, 0).count, 1);

    test_database_sql(
        &parties->database,
        "INSERT INTO nodes (id, host, pid, lease, expires_at, round, server_started_at)"
        "VALUES (99, '', 0, '1 hour', 'infinity', 0, '-infinity');"
        "UPDATE shards SET node = 99, epoch = epoch + 1 WHERE shard = 1");
    struct request_page page = take(parties, REQUEST_COMMAND, ALL_SHARDS);
    assert_int_equal(page.count, 1);
    assert_int_equal(page.requests[0].shard, 2);
}

static void what_is_given_back_keeps_its_place(void **state)
{
    struct parties *parties = *state;
    post(parties, (struct exchange_request){.shard = 1});
    struct exchange_request first = take(parties, REQUEST_COMMAND, ALL_SHARDS).requests[0];
    post(parties, (struct exchange_request){.shard = 1});
    reply(parties, first, REPLY_NOT_RUN, 0);
    struct request_page page = take(parties, REQUEST_COMMAND, ALL_SHARDS);
    assert_int_equal(page.count, 2);
    assert_int_equal(page.requests[0].number, 1);
    assert_int_equal(collect(parties).count, 0);
}

/* The shard's next holder may have run later requests of the same asker. */
static void what_is_given_back_after_its_shard_was_lost_is_not_run(void **state)
{
    struct parties *parties = *state;
    post(parties, (struct exchange_request){.shard = 1});
    struct exchange_request first = take(parties, REQUEST_COMMAND, ALL_SHARDS).requests[0];
    test_database_sql(&parties->database, "UPDATE shards SET node = NULL WHERE shard = 1");
    reply(parties, first, REPLY_NOT_RUN, 0);
    assert_int_equal(test_database_sql(&parties->database, "SELECT count(*) FROM requests"), 0);
    expect_end(parties, 1, REPLY_NOT_RUN);
}

static void what_a_failed_take_took_is_taken_again(void **state)
{
    struct parties *parties = *state;
    post(parties, (struct exchange_request){.shard = 1});
    /* A first take sweeps, after it has committed. */
    test_database_sql(&parties->database, "ALTER FUNCTION sweep_exchange RENAME TO aside");
    struct request_page page;
    const struct exchange_wish wish = {.sort = REQUEST_COMMAND, .shards = ALL_SHARDS, .limit = 9};
    assert_int_not_equal(parties->taker->table->take(parties->taker, &wish, &page, &error),
                         RELIVE_OK);
    assert_true(test_database_sql(&parties->database,
                                  "ALTER FUNCTION aside RENAME TO sweep_exchange;"
                                  "SELECT taker IS NOT NULL FROM requests"));
    assert_int_equal(take(parties, REQUEST_COMMAND, ALL_SHARDS).count, 1);
    assert_int_equal(take(parties, REQUEST_COMMAND, ALL_SHARDS).count, 0);
}

static void an_asker_vacuums_after_many_replies(void **state)
{
    struct parties *parties = *state;
    post(parties, (struct exchange_request){.shard = 1});
    test_database_sql(&parties->database,
                      "ALTER TABLE replies SET (autovacuum_enabled = false);"
                      "INSERT INTO replies (asker, number, part, kind) "
                      "SELECT id, generate_series(2, 21000), 0, 3 FROM parties");
    struct reply_page page;
    do
        assert_ok(parties->asker->table->collect(parties->asker, 1000, &page, &error));
    while (page.count);
    assert_true(test_database_sql(
        &parties->database, "SELECT relpages > 0 FROM pg_class WHERE oid = 'replies'::regclass"));
}

static void a_page_ends_at_its_size(void **state)
{
    struct parties *parties = *state;
    struct slice big = rl_slice(calloc(1, EXCHANGE_PAGE_BYTES), EXCHANGE_PAGE_BYTES);
    post(parties, (struct exchange_request){.body = big});
    post(parties, (struct exchange_request){.shard = 0});
    struct request_page page = take(parties, REQUEST_COMMAND, ALL_SHARDS);
    assert_true(page.count == 1 && page.has_more && rl_slice_equal(page.requests[0].body, big));
    page = take(parties, REQUEST_COMMAND, ALL_SHARDS);
    assert_true(page.count == 1 && !page.has_more);
    free((void *)big.data);
}

static void requests_that_nobody_will_take_end_as_not_run(void **state)
{
    struct parties *parties = *state;
    post(parties, (struct exchange_request){.patience_ms = 1});
    expect_end(parties, 1, REPLY_NOT_RUN);
    post(parties, (struct exchange_request){.node = 12345});
    expect_end(parties, 2, REPLY_NOT_RUN);
    post(parties, (struct exchange_request){.shard = 3});
    assert_ok(parties->asker->table->withdraw(parties->asker, &error));
    expect_end(parties, 3, REPLY_NOT_RUN);

    close_exchange(&parties->taker);
    assert_ok(relive_journal_close(parties->owner, &error));
    parties->owner = NULL;
    post(parties, (struct exchange_request){.shard = 3});
    expect_end(parties, 4, REPLY_NOT_RUN);
    assert_int_equal(count_rows(parties), 0);
}

static void a_request_whose_taker_is_lost_is_unknown_and_never_runs_again(void **state)
{
    struct parties *parties = *state;
    post(parties, (struct exchange_request){.shard = 1});
    struct exchange_request taken = take(parties, REQUEST_COMMAND, ALL_SHARDS).requests[0];
    test_database_sql(&parties->database, "UPDATE shards SET node = NULL WHERE shard = 1");
    expect_end(parties, 1, REPLY_UNKNOWN);
    reply(parties, taken, REPLY_LAST, 0);

    post(parties, (struct exchange_request){.shard = 2});
    assert_int_equal(take(parties, REQUEST_COMMAND, ALL_SHARDS).count, 1);
    parties->taker->table->start_over(parties->taker);
    assert_int_equal(take(parties, REQUEST_COMMAND, ALL_SHARDS).count, 0);
    expect_end(parties, 2, REPLY_UNKNOWN);
    assert_int_equal(count_rows(parties), 0);
}

static void a_silent_asker_is_swept_and_learns_of_it(void **state)
{
    struct parties *parties = *state;
    post(parties, (struct exchange_request){.shard = 1});
    struct exchange_request taken = take(parties, REQUEST_COMMAND, ALL_SHARDS).requests[0];
    reply(parties, taken, REPLY_PART, 0);
    post(parties, (struct exchange_request){.shard = 1});
    test_database_sql(&parties->database,
                      "UPDATE parties SET heard_at = heard_at - silence WHERE node IS NULL;"
                      "SELECT 0 FROM sweep_exchange()");
    assert_int_equal(count_rows(parties), 0);
    uint64_t unread;
    assert_int_equal(
        parties->taker->table->count_unread(parties->taker, taken.asker, 1, &unread, &error),
        RELIVE_END);
    struct reply_page page;
    assert_int_equal(parties->asker->table->collect(parties->asker, 1, &page, &error),
                     RELIVE_CONFLICT);
    assert_int_equal(collect(parties).count, 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_repeated_call_doubles_nothing_and_no_row_is_left),
        TEST(a_taker_gets_only_its_sort_and_the_shards_that_it_holds),
        TEST(what_is_given_back_keeps_its_place),
        TEST(what_is_given_back_after_its_shard_was_lost_is_not_run),
        TEST(what_a_failed_take_took_is_taken_again),
        TEST(an_asker_vacuums_after_many_replies),
        TEST(a_page_ends_at_its_size),
        TEST(requests_that_nobody_will_take_end_as_not_run),
        TEST(a_request_whose_taker_is_lost_is_unknown_and_never_runs_again),
        TEST(a_silent_asker_is_swept_and_learns_of_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
