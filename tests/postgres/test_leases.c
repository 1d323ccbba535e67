/* Nodes and their shards: joining, leaving, sharing out, and handing over. */
#include "account.h"
#include "bank.pb-c.h"
#include "journal/postgres/news.h"
#include "journal/writer.h"
#include "tests/postgres/nodes.h"
#include "tests/postgres/patience.h"

#include <stdio.h>

/* The bank's account, but it counts its hooks, and keeps its worker while it is told to. */
static struct {
    atomic_int starts, moves, stops;
    atomic_bool is_blocked, has_blocked, defers;
    _Atomic uint64_t promise;
} seen;

static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    while (atomic_load(&seen.is_blocked)) {
        atomic_store(&seen.has_blocked, true);
        usleep(1000);
    }
    if (atomic_exchange(&seen.defers, false)) {
        relive_promise promise = {0};
        relive_status status = relive_defer(turn, &promise);
        atomic_store(&seen.promise, promise.id);
        return status;
    }
    return bank_account.decide(turn, state, command);
}

static relive_status note_start(relive_turn *turn, void *context)
{
    (void)turn;
    (void)context;
    atomic_fetch_add(&seen.starts, 1);
    return RELIVE_OK;
}

static relive_status note_stop(relive_turn *turn, void *context)
{
    (void)context;
    atomic_fetch_add(relive_is_falling_asleep(turn) ? &seen.moves : &seen.stops, 1);
    return RELIVE_OK;
}

static relive_kind kind;

static int set_up(void **state)
{
    static const relive_kind *const kinds[] = {&kind, NULL};
    kind = bank_account;
    kind.decide = decide;
    kind.pre_start = note_start;
    kind.post_stop = note_stop;
    seen.starts = seen.moves = seen.stops = 0;
    seen.has_blocked = false;
    seen.promise = 0;
    nodes_set_up(state);
    ((struct nodes *)*state)->options.kinds = kinds;
    return 0;
}

static int tear_down(void **state)
{
    atomic_store(&seen.is_blocked, false);
    return nodes_tear_down(state);
}

static shard_set held_by(const struct nodes *nodes, size_t node)
{
    return atomic_load(&nodes_cluster(nodes, node)->held);
}

/* In the last shard, which is the first that a node gives up. */
static struct account_name account_that_moves(size_t index)
{
    for (unsigned number = 0;; number++) {
        struct account_name name;
        snprintf(name.text, sizeof name.text, "account/%u", number);
        if (relive_shard_of(name.text) == RELIVE_SHARD_COUNT - 1 && index-- == 0)
            return name;
    }
}

struct listing {
    size_t count;
    relive_node nodes[MAX_NODES];
};

static relive_status note_node(void *context, const relive_node *node)
{
    struct listing *listing = context;
    assert_true(listing->count < MAX_NODES);
    assert_true(node->host[0] && node->alive && !node->sole_reason);
    listing->nodes[listing->count++] = *node;
    return RELIVE_OK;
}

static relive_status note_one_node(void *context, const relive_node *node)
{
    (void)note_node(context, node);
    return RELIVE_STOPPED;
}

static void nodes_are_listed_with_their_shards_also_for_a_reader(void **state)
{
    struct nodes *nodes = *state;
    relive_error error;
    nodes_open(nodes, 0);
    assert_true(rl_cluster_open_shards(nodes_cluster(nodes, 0)) == ALL_SHARDS);
    nodes_open(nodes, 1);
    nodes_await_shares(nodes);

    struct listing own = {0}, read = {0};
    relive_journal *reader;
    assert_ok(relive_list_nodes(relive_system_journal(nodes->systems[1]), note_node, &own, &error));
    assert_ok(relive_journal_open(nodes->database.url, RELIVE_READ, NULL, &reader, &error));
    assert_ok(relive_list_nodes(reader, note_node, &read, &error));
    struct listing ended = {0};
    assert_status(relive_list_nodes(reader, note_one_node, &ended, &error), RELIVE_STOPPED, &error);
    assert_int_equal(ended.count, 1);
    assert_ok(relive_journal_close(reader, &error));
    assert_int_equal(own.count, 2);
    assert_int_equal(read.count, 2);
    for (size_t node = 0; node < 2; node++) {
        assert_int_equal(own.nodes[node].this_one, node == 1);
        assert_false(read.nodes[node].this_one);
        assert_int_equal(read.nodes[node].pid, getpid());
        assert_in_range(read.nodes[node].lease_left_ms, 1, TEST_LONG_LEASE_MS);
        assert_int_equal(read.nodes[node].shard_count, SHARD_COUNT / 2);
        for (unsigned shard = 0; shard < SHARD_COUNT; shard++)
            assert_int_equal(read.nodes[node].epochs[shard] != 0,
                             held_by(nodes, node) >> shard & 1);
    }
}

static void only_the_shards_of_a_node_that_joins_or_leaves_move(void **state)
{
    struct nodes *nodes = *state;
    shard_set before[MAX_NODES];
    for (size_t joiner = 0; joiner < MAX_NODES; joiner++) {
        nodes_open(nodes, joiner);
        nodes_await_shares(nodes);
        for (size_t node = 0; node < joiner; node++)
            assert_true((held_by(nodes, node) & ~before[node]) == 0);
        for (size_t node = 0; node <= joiner; node++)
            before[node] = held_by(nodes, node);
    }
    nodes_close(nodes, 0);
    nodes_await_shares(nodes);
    for (size_t node = 1; node < MAX_NODES; node++) {
        assert_true((before[node] & ~held_by(nodes, node)) == 0);
        assert_true(atomic_load(&nodes_cluster(nodes, node)->unclean) == 0);
        assert_int_equal(
            rl_writer_failures(rl_journal_writer(relive_system_journal(nodes->systems[node]))), 0);
    }
    assert_int_equal(test_database_sql(&nodes->database, "SELECT count(*) FROM nodes"), 3);
}

static void a_shutdown_hands_over_before_the_system_is_closed(void **state)
{
    struct nodes *nodes = *state;
    relive_error error;
    nodes_start(nodes, 2);
    struct account_name name = nodes_account_on(nodes, 0, 0);
    assert_ok(bank_deposit(nodes->systems[0], name.text, 5, NULL, &error));
    assert_ok(relive_shutdown(nodes->systems[0], NODES_PATIENCE_MS, &error));
    AWAIT(rl_cluster_open_shards(nodes_cluster(nodes, 1)) == ALL_SHARDS);
    assert_int_equal(bank_balance(nodes->systems[1], name.text), 5);
}

static void a_sole_owner_and_nodes_keep_each_other_out_and_say_why(void **state)
{
    struct nodes *nodes = *state;
    relive_error error;
    relive_system *system;
    relive_journal *journal;
    nodes_open(nodes, 0);
    assert_status(relive_journal_open(nodes->database.url, RELIVE_WRITE, NULL, &journal, &error),
                  RELIVE_OWNED, &error);
    assert_contains(error.message, "this one cannot share it");
    nodes_close(nodes, 0);

    nodes->options.hold_timers = true;
    nodes_open(nodes, 0);
    nodes->options.hold_timers = false;
    assert_status(relive_open(&nodes->options, &system, &error), RELIVE_OWNED, &error);
    assert_contains(error.message, "holds its timers");
    nodes_close(nodes, 0);

    nodes_open(nodes, 0);
    relive_kind spawned = bank_account;
    spawned.spawned = true;
    relive_options options = nodes->options;
    options.kinds = (const relive_kind *const[]){&spawned, NULL};
    assert_status(relive_open(&options, &system, &error), RELIVE_OWNED, &error);
    assert_contains(error.message, "it has spawned kinds");
}

static relive_status append_deposit(relive_system *system, const char *account, relive_error *error)
{
    Bank__Deposited deposited = BANK__DEPOSITED__INIT;
    const relive_new_event event = {RELIVE_NEW_EVENT_INIT, .payload = &deposited.base};
    relive_append append = {RELIVE_APPEND_INIT, .actor = account, .expected_seq = RELIVE_ANY_SEQ,
                            .events = &event, .event_count = 1};
    return relive_journal_append(relive_system_journal(system), &append, 1, error);
}

static void what_cannot_be_forwarded_is_refused_by_name(void **state)
{
    struct nodes *nodes = *state;
    relive_error error;
    nodes_start(nodes, 2);
    relive_system *system = nodes->systems[0];
    struct account_name name = nodes_account_on(nodes, 1, 0);
    assert_status(append_deposit(system, name.text, &error), RELIVE_OWNED, &error);
    assert_contains(error.message, name.text);
    assert_status(relive_journal_delete(relive_system_journal(system), name.text, 1, &error),
                  RELIVE_OWNED, &error);
    assert_status(relive_stop(system, relive_to_name(name.text), RELIVE_STOP_NOW, 0, &error),
                  RELIVE_OWNED, &error);
    assert_contains(error.message, name.text);
    assert_ok(append_deposit(nodes->systems[1], name.text, &error));
}

static void a_stream_that_outlasts_its_tenure_is_read_again(void **state)
{
    struct nodes *nodes = *state;
    relive_error error;
    struct writer *writer = rl_journal_writer(relive_system_journal(nodes_open(nodes, 0)));
    struct account_name name = account_that_moves(0);
    struct stream *stream;
    relive_head head;
    uint64_t failures;
    assert_ok(rl_stream_open(writer, rl_slice_of(name.text), &stream, &error));
    assert_ok(rl_stream_load(writer, stream, &head, &failures, &error));
    struct turn_request read = {.failures = failures,
                                .shards = rl_shard_bit(SHARD_COUNT - 1),
                                .mark = rl_cluster_mark(nodes_cluster(nodes, 0))};
    assert_ok(rl_writer_commit(writer, &read, &error));

    nodes_open(nodes, 1);
    nodes_await_shares(nodes);
    assert_ok(append_deposit(nodes->systems[1], name.text, &error));
    nodes_close(nodes, 1);
    nodes_await_shares(nodes);

    assert_status(rl_writer_commit(writer, &read, &error), RELIVE_NOT_STORED, &error);
    assert_contains(error.message, "has left this node");
    read = (struct turn_request){.stream = stream, .failures = failures};
    assert_status(rl_writer_commit(writer, &read, &error), RELIVE_NOT_STORED, &error);
    assert_ok(rl_stream_load(writer, stream, &head, &failures, &error));
    assert_int_equal(head.seq, 1);
    rl_stream_close(writer, stream);
}

/* The first of the deposits keeps the worker, and the others wait in the mailbox. */
static relive_inbox *block_behind_deposits(relive_system *system, const char *account, int count)
{
    relive_error error;
    relive_inbox *inbox;
    Bank__Deposit deposit = BANK__DEPOSIT__INIT;
    deposit.cents = 1;
    assert_ok(relive_inbox_open(system, &inbox, &error));
    atomic_store(&seen.is_blocked, true);
    for (int i = 0; i < count; i++)
        assert_ok(relive_send(inbox, relive_to_name(account), &deposit.base, NULL, 0, &error));
    AWAIT(atomic_load(&seen.has_blocked));
    return inbox;
}

static void expect_answers(relive_inbox *inbox, int count, relive_status status)
{
    for (int i = 0; i < count; i++) {
        relive_answer *answer = relive_inbox_take(inbox, NODES_PATIENCE_MS);
        assert_non_null(answer);
        assert_int_equal(answer->status, status);
        relive_answer_free(answer);
    }
    relive_inbox_close(inbox);
}

static void an_actor_finishes_its_mail_and_its_snapshot_before_it_moves(void **state)
{
    struct nodes *nodes = *state;
    nodes->options.stuck_ms = NODES_PATIENCE_MS;
    struct account_name name = account_that_moves(0);
    relive_inbox *inbox = block_behind_deposits(nodes_open(nodes, 0), name.text, 100);
    nodes_open(nodes, 1);
    AWAIT(__builtin_popcountll(held_by(nodes, 1)) == SHARD_COUNT / 2 - 1);
    assert_true(held_by(nodes, 0) & rl_shard_bit(SHARD_COUNT - 1));

    atomic_store(&seen.is_blocked, false);
    expect_answers(inbox, 100, RELIVE_OK);
    nodes_await_shares(nodes);
    assert_int_equal(seen.moves, 1);
    assert_int_equal(test_database_sql(&nodes->database, "SELECT count(*) FROM snapshots"), 1);
    assert_int_equal(bank_balance(nodes->systems[1], name.text), 100);
    assert_int_equal(seen.starts, 2);
    assert_int_equal(seen.stops, 0);
}

static void a_stuck_actor_keeps_its_shard_only_until_the_deadline(void **state)
{
    struct nodes *nodes = *state;
    relive_error error;
    nodes->options.stuck_ms = 50;
    struct account_name name = account_that_moves(0);
    relive_inbox *inbox = block_behind_deposits(nodes_open(nodes, 0), name.text, 3);
    nodes_open(nodes, 1);
    nodes_await_shares(nodes);
    assert_ok(append_deposit(nodes->systems[1], name.text, &error));
    /* Not even once the shard is back. */
    nodes_close(nodes, 1);
    nodes_await_shares(nodes);

    atomic_store(&seen.is_blocked, false);
    expect_answers(inbox, 3, RELIVE_NOT_STORED);
    assert_int_equal(bank_balance(nodes->systems[0], name.text), 0);
}

/* Leaves a reply owed by an actor whose shard is to move. */
static relive_inbox *defer_and_join(struct nodes *nodes)
{
    relive_error error;
    relive_inbox *inbox;
    Bank__GetBalance read = BANK__GET_BALANCE__INIT;
    struct account_name name = account_that_moves(0);
    assert_ok(relive_inbox_open(nodes_open(nodes, 0), &inbox, &error));
    atomic_store(&seen.defers, true);
    assert_ok(relive_send(inbox, relive_to_name(name.text), &read.base, NULL, 0, &error));
    AWAIT(atomic_load(&seen.promise));
    nodes_open(nodes, 1);
    return inbox;
}

static void an_actor_gives_its_deferred_reply_before_it_moves(void **state)
{
    struct nodes *nodes = *state;
    relive_error error;
    nodes->options.stuck_ms = 10 * NODES_PATIENCE_MS;
    relive_inbox *inbox = defer_and_join(nodes);
    AWAIT(__builtin_popcountll(held_by(nodes, 1)) >= SHARD_COUNT / 2 - 1);
    assert_true(held_by(nodes, 0) & rl_shard_bit(SHARD_COUNT - 1));
    assert_ok(relive_fulfil(nodes->systems[0], (relive_promise){seen.promise}, NULL, NULL, &error));
    expect_answers(inbox, 1, RELIVE_OK);
    nodes_await_shares(nodes);
    assert_int_equal(seen.moves, 1);
}

static void a_reply_that_is_still_owed_at_the_deadline_is_unknown(void **state)
{
    struct nodes *nodes = *state;
    relive_error error;
    nodes->options.stuck_ms = 50;
    expect_answers(defer_and_join(nodes), 1, RELIVE_UNKNOWN);
    nodes_await_shares(nodes);
    assert_status(
        relive_fulfil(nodes->systems[0], (relive_promise){seen.promise}, NULL, NULL, &error),
        RELIVE_NOT_FOUND, &error);
}

enum {
    SENDERS = 3,
    ACCOUNTS = 24,
};

struct load {
    relive_system *system;
    atomic_bool is_over;
    atomic_long sent;
    atomic_long failed;
    relive_error first_error;
};

static void *keep_depositing(void *context)
{
    struct load *load = context;
    while (!atomic_load(&load->is_over)) {
        char name[32];
        relive_error error;
        snprintf(name, sizeof name, "account/%ld", atomic_fetch_add(&load->sent, 1) % ACCOUNTS);
        if (bank_deposit(load->system, name, 1, NULL, &error) != RELIVE_OK &&
            atomic_fetch_add(&load->failed, 1) == 0)
            load->first_error = error;
    }
    return NULL;
}

static void hand_over_under_load(struct nodes *nodes)
{
    nodes->options.stuck_ms = NODES_PATIENCE_MS;
    struct load load = {.system = nodes_open(nodes, 0)};
    pthread_t senders[SENDERS];
    for (size_t i = 0; i < SENDERS; i++)
        assert_int_equal(pthread_create(&senders[i], NULL, keep_depositing, &load), 0);
    static const size_t changes[] = {1, 2, 1, 1, 2, 1};
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        long sent = atomic_load(&load.sent);
        AWAIT(atomic_load(&load.sent) > sent + ACCOUNTS);
        if (nodes->systems[changes[i]])
            nodes_close(nodes, changes[i]);
        else
            nodes_open(nodes, changes[i]);
        nodes_await_shares(nodes);
    }
    atomic_store(&load.is_over, true);
    for (size_t i = 0; i < SENDERS; i++)
        pthread_join(senders[i], NULL);

    if (load.failed)
        fail_msg("%ld commands failed: %s", (long)load.failed, load.first_error.message);
    int64_t total = 0;
    for (int account = 0; account < ACCOUNTS; account++) {
        char name[32];
        snprintf(name, sizeof name, "account/%d", account);
        total += bank_balance(load.system, name);
    }
    assert_int_equal(total, load.sent);
    assert_int_equal(test_database_sql(&nodes->database, "SELECT count(DISTINCT (actor, seq)) "
                                                         "FROM records WHERE event_count > 0"),
                     load.sent);
    assert_true(seen.moves > 0);
}

static void hand_over_under_load_fails_no_command_and_repeats_no_number(void **state)
{
    hand_over_under_load(*state);
}

static void nor_does_it_while_actors_fall_asleep(void **state)
{
    struct nodes *nodes = *state;
    kind.sleep_after_ms = 1;
    nodes->options.max_awake = 8;
    hand_over_under_load(nodes);
}

static void news_reaches_only_whom_it_is_for(void **state)
{
    (void)state;
    static const char *const for_others[] = {
        "commit 7", "requests 2 8", "replies 8", "", "commit 7 16:1", "commit 7 -1:1", "commit 7 1",
    };
    struct cluster_news news = {0};
    for (size_t i = 0; i < COUNT_OF(for_others); i++)
        assert_false(rl_pg_news_read(for_others[i], 7, 1, &news));
    assert_false(rl_cluster_news_has_any(&news));

    assert_true(rl_pg_news_read("shards", 7, 1, &news));
    rl_pg_news_read("commit 8 1:-9223372036854775808 4:3", 7, 1, &news);
    rl_pg_news_read("requests 2 7", 7, 1, &news);
    rl_pg_news_read("replies 7", 7, 1, &news);
    assert_true(news.has_log_grown && news.has_requests && news.has_replies);
    assert_true(news.puts[1] == rl_shard_bit(63) && news.puts[4] == 3);
}

static void stores_in_one_database_keep_apart(void **state)
{
    struct nodes *nodes = *state;
    struct test_database other;
    test_database_create(&other, TEST_LONG_LEASE_MS);
    nodes_open(nodes, 0);
    nodes->options.store = other.url;
    nodes_open(nodes, 1);
    assert_true(held_by(nodes, 0) == ALL_SHARDS && held_by(nodes, 1) == ALL_SHARDS);
    assert_true(test_database_sql(&other, "SELECT hashtext(news_channel())") !=
                test_database_sql(&nodes->database, "SELECT hashtext(news_channel())"));
    nodes_close(nodes, 1);
    test_database_remove(&other);
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(nodes_are_listed_with_their_shards_also_for_a_reader),
        TEST(only_the_shards_of_a_node_that_joins_or_leaves_move),
        TEST(a_shutdown_hands_over_before_the_system_is_closed),
        TEST(a_sole_owner_and_nodes_keep_each_other_out_and_say_why),
        TEST(what_cannot_be_forwarded_is_refused_by_name),
        TEST(a_stream_that_outlasts_its_tenure_is_read_again),
        TEST(an_actor_finishes_its_mail_and_its_snapshot_before_it_moves),
        TEST(a_stuck_actor_keeps_its_shard_only_until_the_deadline),
        TEST(an_actor_gives_its_deferred_reply_before_it_moves),
        TEST(a_reply_that_is_still_owed_at_the_deadline_is_unknown),
        TEST(hand_over_under_load_fails_no_command_and_repeats_no_number),
        TEST(nor_does_it_while_actors_fall_asleep),
        cmocka_unit_test(news_reaches_only_whom_it_is_for),
        TEST(stores_in_one_database_keep_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
